"""One copy by a tiled tensor map: its controls, and its panels in global and shared memory."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilexplore import dtypes
from tilexplore.errors import integers
from tilexplore.gpu import banks, rules
from tilexplore.gpu.tiled import Box, TensorMap
from tilexplore.maps import arrays
from tilexplore.maps.arrays import Extents, Ints, Mask
from tilexplore.maps.base import Map
from tilexplore.maps.slicing import front
from tilexplore.maps.text import Line, Number, dot, point
from tilexplore.ui import board, palette, space
from tilexplore.ui.controls import Change, Control, Entries, whole
from tilexplore.ui.explorers.base import noting
from tilexplore.ui.palette import Coloring
from tilexplore.ui.scene import Handle, Mark, Panel

SWIZZLES = {"none" if mode is None else str(mode): mode for mode in rules.SWIZZLES}
DTYPES = ("f64", "f32", "f16", "bf16", "u8")
MEANINGS: dict[Mark | str, str] = {
    Mark.ELSEWHERE: "not copied",
    Mark.HOLE: "left unwritten",
    Mark.OVERHANG: "outside the tensor: filled",
    "box": "the box, which the widget lets you drag",
}


@dataclass(frozen=True)
class Copy:
    """A load at `at` into shared memory at `base`. Making one checks every rule."""

    tensor: TensorMap
    at: tuple[int, ...]
    base: int
    shared: Map
    notes: Sequence[str]

    @classmethod
    def of(cls, tensor: TensorMap, at: Extents | None, base: int) -> "Copy":
        start = (0,) * len(tensor.shape) if at is None else integers(at, "A coordinate")
        tensor._plan.checked(start, store=False)
        with noting() as notes:
            shared = tensor.shared_layout(base)
        return cls(tensor, start, base, shared, [*tensor._plan.doubts(), *notes])

    def changed(self, entries: Entries) -> "Copy":
        tensor, old = self.tensor, self.tensor.descriptor
        box = tuple(entries.get(f"box{n}", size) for n, size in enumerate(tensor.box))
        dtype = entries.get("dtype", old.dtype)
        swizzle = SWIZZLES[entries["swizzle"]] if "swizzle" in entries else old.swizzle
        new = dataclasses.replace(old, dtype=dtype, swizzle=swizzle)
        if (new, box) != (old, tensor.box):
            rules.refuse("This TensorMap", list(Box(new, box).broken()))
            # Data of another type is not converted: the map then only describes a tensor.
            tensor = TensorMap.tree_unflatten(
                Box(new, box), [tensor._data if dtype == old.dtype else None]
            )
        at = [*self.at[:-1], self.at[-1] - self.at[-1] % new.granule]
        at = [entries.get(f"at{axis}", value) for axis, value in enumerate(at)]
        return Copy.of(tensor, at, entries.get("base_bytes", self.base))

    def _reach(self, axis: int) -> tuple[int, int, int]:
        """Where the box may start on show, from half over one edge to half over the other."""
        size, extent = self.tensor.box[axis], self.tensor.shape[axis]
        step = self.tensor.descriptor.granule if axis == len(self.at) - 1 else 1
        margin = rules.round_up(size // 2, step)
        last = min(max(extent + margin - size, 0), 2**31 - 1) // step * step
        return min(-margin, self.at[axis]), max(last, self.at[axis]), step

    def _slider(self, axis: int, change: Change | None = None) -> Control:
        low, high, step = self._reach(axis)
        slider = Control(
            "slider", f"at{axis}", f"dim{axis}", self.at[axis], "box at", (), low, high
        )
        return dataclasses.replace(slider, step=step, change=change, read=whole("A coordinate"))

    def controls(self, shown_in: Callable[["Copy"], Any], *, resizable: bool) -> list[Control]:
        """`shown_in` gives the explorer of another copy."""

        def change(entries: Entries) -> Any:
            return shown_in(self.changed(entries))

        descriptor, last = self.tensor.descriptor, len(self.at) - 1
        control = functools.partial(Control, change=change)
        found = [self._slider(axis, change) for axis in range(len(self.at))]
        if resizable:
            for axis, size in enumerate(self.tensor.box):
                step = descriptor.granule if axis == last else 1
                found.append(
                    control(
                        "slider",
                        f"box{axis}",
                        f"dim{axis}",
                        size,
                        "box size",
                        low=step,
                        high=min(max(rules.round_up(descriptor.shape[axis], step), 2 * size), 256),
                        step=step,
                        read=whole("An extent of the box"),
                    )
                )
            dtype, options = descriptor.dtype, list(dict.fromkeys([*DTYPES, descriptor.dtype]))
            found.append(control("menu", "dtype", "", dtype, "dtype", options, read=dtypes.name_of))
        swizzle = next(name for name, mode in SWIZZLES.items() if mode == descriptor.swizzle)
        return [
            *found,
            control("menu", "swizzle", "swizzle", swizzle, "shared", list(SWIZZLES)),
            control(
                "slider",
                "base_bytes",
                "address",
                self.base,
                "shared",
                high=max(self.base, 1024),
                step=128,
                read=whole("base_bytes", 0),
            ),
        ]

    def _positions(self, axis: int) -> Ints:
        """All that the box can reach along an axis, or the page of it that holds the box."""
        (low, high, _), size, at = self._reach(axis), self.tensor.box[axis], self.at[axis]
        end, length = max(high + size, self.tensor.shape[axis]), max(size + size // 2, 64)
        if end - low <= max(length, 128):
            return arrays.arange(low, end)
        margin, page = size // 8, length - size
        start = (at + margin) // page * page - margin
        return arrays.arange(start, start + length)

    def real(self, tile: Sequence[Ints]) -> Mask:
        return np.asarray(arrays.inside(self.tensor._plan.cells(self.at, tile), self.tensor.shape))

    def marks(self, tile: Sequence[Ints]) -> Ints:
        return np.where(self.real(tile), Mark.NONE, Mark.OVERHANG)

    def global_panel(self, tile: Sequence[Ints], colors: Ints) -> Panel:
        rank, tensor = len(self.at), self.tensor
        rows = self._positions(rank - 2) if rank > 1 else np.zeros(1, np.int64)
        cols = self._positions(rank - 1)
        shown = board.plain(f"dim{rank - 2}" * (rank > 1), rows, f"dim{rank - 1}", cols)
        places = (*(np.full(len(shown.exists), at) for at in self.at[:-2]), *shown.places[-rank:])
        corner, size = (0, *self.at)[-2:], (1, *tensor.box)[-2:]
        in_box = arrays.inside(
            [at - first for at, first in zip(shown.places, corner, strict=True)], size
        )
        shown = dataclasses.replace(
            shown, places=places, exists=in_box | arrays.inside(places, tensor.shape)
        )
        partial = bool(shown.exists.sum() < math.prod(tensor.shape[-2:]))
        plane = "".join(f", dim{axis} = {at}" for axis, at in enumerate(self.at[:-2]))
        panel = shown.holding(
            "Global memory",
            f"the box on {'a window of ' * partial}the tensor{plane}",
            tensor._plan.cells(self.at, tile),
            colors,
            tile,
            marks=self.marks(tile),
        )
        sliders = (self._slider(rank - 2) if rank > 1 else None, self._slider(rank - 1))
        first = (corner[0] - int(rows[0]), corner[1] - int(cols[0]))
        return dataclasses.replace(panel, handle=Handle(first, (size[0], size[1]), sliders))

    def offsets(self, tile: Sequence[Ints]) -> Ints:
        offsets: Ints = self.shared.apply(tile).outputs[0] + 0 * tile[0]
        return offsets

    def banks(self, tile: Sequence[Ints]) -> Ints:
        found: Ints = palette.bank_of(self.offsets(tile), self.tensor.descriptor.bits, self.base)
        return found

    @property
    def slots(self) -> int:
        shape = self.tensor.tile_shape
        return math.prod(shape[:-1]) * self.tensor.descriptor.pitch(shape[-1])

    def by_chunk(self, tile: Sequence[Ints]) -> Coloring:
        """These are what a swizzle moves, so in shared memory they show its pattern."""
        granule = self.tensor.descriptor.granule
        count = self.tensor.tile_shape[-1] // granule
        return palette.by_category("16-byte chunk of the row", tile[-1] // granule, count)

    def shared_panel(self, tile: Sequence[Ints], colors: Ints) -> Panel:
        offsets, width = self.offsets(tile), 8 * banks.LINE // self.tensor.descriptor.bits
        shown = space.line("offset", offsets, (0, max(self.slots - 1, int(offsets.max()))), width)
        return shown.holding(
            "Shared memory",
            "slots; a row is 128 bytes",
            [offsets],
            colors,
            tile,
            marks=self.marks(tile),
            empty=Mark.HOLE,
            address="slot ",
        )

    def lines(self, tile: Sequence[Ints]) -> list[Line]:
        descriptor, cells, real = (
            self.tensor.descriptor,
            self.tensor._plan.cells(self.at, tile),
            self.real(tile),
        )
        terms, size = list(zip(cells, descriptor.strides, strict=True)), descriptor.bits / 8
        address = descriptor.address + sum(at * step for at, step in terms) * descriptor.bits // 8
        start = f"{descriptor.address} + " * bool(descriptor.address)
        byte = self.base + self.offsets(tile) * descriptor.bits // 8
        plain = self.base + front(self.shared)[0].apply(tile).outputs[0] * descriptor.bits // 8
        swizzled = ("byte ", Number(plain), " before the swizzle, ") if descriptor.swizzle else ()
        return [
            Line(
                "tensor",
                (
                    *point(cells),
                    f" at byte {start}(",
                    *dot(terms),
                    f")×{size:g} = ",
                    Number(address, role="result"),
                ),
                real,
            ),
            Line(
                "tensor", (*point(cells), f" is outside, so it reads as {descriptor.fill}"), ~real
            ),
            Line("tile", point(tile)),
            Line(
                "shared",
                (*swizzled, "byte ", Number(byte, role="result"), *[" after"] * bool(swizzled)),
            ),
            Line("bank", (Number(byte), " / 4 % 32 = ", Number(self.banks(tile), role="result"))),
        ]

    def facts(self, tile: Sequence[Ints]) -> list[str]:
        tensor, filled = self.tensor, int(np.count_nonzero(~self.real(tile)))
        return [
            f"{'×'.join(map(str, tensor.shape))} {tensor.dtype} tensor",
            f"{'×'.join(map(str, tensor.tile_shape))} tile",
            f"{self.slots * tensor.descriptor.bits // 8:,} bytes of shared memory",
            *[f"{filled:,} cells filled"] * bool(filled),
            *self.notes,
        ]
