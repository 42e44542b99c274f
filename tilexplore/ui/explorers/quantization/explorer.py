"""The state of the quantization explorer, and its controls."""

import dataclasses
import functools
import math
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from tilexplore import limits
from tilexplore.errors import Error, integers
from tilexplore.maps.arrays import Extents, is_traced
from tilexplore.quant.quantized import Quantized, quantize
from tilexplore.quant.scheme import FORMATS, SCALES, Scheme
from tilexplore.ui.controls import Control, Entries, whole
from tilexplore.ui.drawing import Section
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.explorers.quantization import cards, study
from tilexplore.ui.explorers.quantization.panels import Window
from tilexplore.ui.explorers.quantization.study import CUSTOM, Comparison, Study
from tilexplore.ui.scene import Handle, Mark, Scene
from tilexplore.views.access import as_array

WINDOW = (32, 40)
# The controls that panning sets, down and across.
PANS = ("top", "left")


def _format(entry: str | Scheme) -> Scheme | None:
    """None keeps the present scheme."""
    return None if isinstance(entry, str) and entry == CUSTOM else Scheme.named(entry)


@dataclass(frozen=True)
class QuantizationExplorer(Explorer):
    """A quantized tensor: its values, errors and scales, one block, and the other formats.

    `cell` lies in the chosen block, and `corner` is the window's first row and column. An
    exercise turns `advises` off, which leaves the other formats out.
    """

    study: Study
    compared: Comparison
    cell: tuple[int, ...]
    corner: tuple[int, int] = (0, 0)
    has_original: bool = True
    advises: bool = True

    @classmethod
    def of(
        cls, tensor: Any, scheme: Any = None, *, axis: int | None = None, at: Extents | None = None
    ) -> "QuantizationExplorer":
        if is_traced(*jax.tree.leaves(tensor)):
            raise Error(
                "This tensor is traced, so it has no values to show. Explore it outside jit."
            )
        is_packed = isinstance(tensor, Quantized)
        shape = np.shape(tensor if is_packed else (tensor := as_array(tensor, "The tensor")))
        if not 0 < math.prod(shape) <= limits.TABLE_CELLS:
            raise Error(
                f"A tensor of shape {shape} is not shown: it needs 1 to {limits.TABLE_CELLS:,} "
                "values. Slice it."
            )
        if scheme is not None:
            value = quantize(tensor, scheme, -1 if axis is None else axis)
        elif axis is not None or len(tensor._route.steps) > 1:
            raise Error(
                f"{tensor!r} has its own axis, and only shows whole. Give it alone and uncut, or "
                "name a format after it."
            )
        else:
            value = tensor
        original = np.asarray(tensor).astype(np.float32, copy=False)
        if not np.isfinite(original).all():
            raise Error(
                f"{tensor!r} decodes to NaN or infinity in places, so it has no picture. Check its "
                "scales."
            )
        first = Study.of(original, value)
        cell = (0,) * len(shape) if at is None else integers(at, "at")
        if len(cell) != len(shape):
            raise Error(f"at={cell} must have an entry for each axis of shape {shape}.")
        opened = cls(
            first,
            Comparison.of(original, first.packed.grid.axis),
            (0,) * len(shape),
            has_original=scheme is not None,
        )
        return opened.changed({f"at{n}": position for n, position in enumerate(cell)})

    @property
    def value(self) -> Quantized:
        return self.study.value

    @property
    def block(self) -> tuple[int, ...]:
        """A flat block is taken as a run along its axis."""
        grid = self.study.packed.grid
        run = tuple(
            min(grid.block[0], n) if axis == grid.axis else 1 for axis, n in enumerate(grid.shape)
        )
        return run if grid.is_flat else grid.block

    def _requantize(self, entries: Entries) -> "QuantizationExplorer":
        scheme = entries.get("format") or self.value.scheme
        sides = [f"block{n}" for n in range(len(self.block))]
        if entries.keys() & set(sides):
            block = tuple(map(entries.get, sides, self.block))
            scheme = study.reblocked(scheme, block, self.study.packed.grid.axis)
        if "scale" in entries:
            scheme = study.rescaled(scheme, entries["scale"])
        if scheme == self.value.scheme:
            return self
        return dataclasses.replace(self, study=self.study.under(scheme))

    def _move(self, entries: Entries) -> "QuantizationExplorer":
        """The window follows a cell that leaves it."""
        shape, corner = self.value.shape, []
        cell = tuple(entries.get(f"at{n}", at) for n, at in enumerate(self.cell))
        if any(at >= extent for at, extent in zip(cell, shape, strict=True)):
            raise Error(f"{cell} is outside a tensor of shape {shape}.")
        for side, (pan, size) in enumerate(zip(PANS, WINDOW, strict=True)):
            start, axis = entries.get(pan, self.corner[side]), len(shape) - 2 + side
            if f"at{axis}" in entries and not start <= cell[axis] < start + size:
                start = cell[axis] // 32 * 32
            corner.append(max(min(start, shape[axis] - size), 0) if axis >= 0 else 0)
        return dataclasses.replace(self, cell=cell, corner=(corner[0], corner[1]))

    def _slider(self, axis: int) -> Control:
        extent, step = (
            self.value.shape[axis],
            self.block[axis] if axis >= self.value.ndim - 2 else 1,
        )
        at, high = self.cell[axis] // step * step, (extent - 1) // step * step
        return Control(
            "slider",
            f"at{axis}",
            f"dim{axis}",
            at,
            "follow the block at",
            high=high,
            step=step,
            disabled=not high,
            change=self._move,
            read=whole(f"at{axis}", 0),
        )

    def declared(self, pending: Entries) -> list[Control]:
        scheme, shape = self.value.scheme, self.value.shape
        part = functools.partial(Control, change=self._requantize)
        sides = [
            part(
                "slider",
                f"block{n}",
                f"dim{n}",
                self.block[n],
                "block shape",
                low=1,
                high=extent,
                stops=sorted({extent, *(2**k for k in range(extent.bit_length()))}),
                read=whole("A block's extent", 1),
                hidden=n < len(shape) - 2 and self.block[n] == 1,
            )
            for n, extent in enumerate(shape)
        ]
        return [
            part(
                "menu",
                "format",
                "",
                scheme.name or CUSTOM,
                "format",
                [*FORMATS, CUSTOM],
                read=_format,
                restates=["scale", *(each.name for each in sides)],
            ),
            *sides,
            part("menu", "scale", "", scheme.scale, "scale type", SCALES),
            *map(self._slider, range(len(shape))),
            *(
                Control("slider", pan, pan, at, change=self._move, read=whole(pan), hidden=True)
                for pan, at in zip(PANS, self.corner, strict=True)
            ),
        ]

    def _facts(self) -> list[str]:
        (bits, sqnr, clipped), scheme = self.study.quality, self.value.scheme
        return [
            f"{bits:.4g} bits per value",
            f"SQNR {sqnr:.1f} dB" if math.isfinite(sqnr) else "no error",
            f"{clipped.mean():.2%} clipped",
            f"{self.value.nbytes:,} bytes",
            *([] if scheme.name else [repr(scheme)]),
            *(["blocks run on across lines"] * self.study.packed.grid.is_flat),
            *(["the original is not known, so its decoding stands in"] * (not self.has_original)),
        ]

    def scene(self) -> Scene:
        rank, extents = self.value.ndim, (1, *self.value.shape)[-2:]
        rows, cols = (
            np.arange(start, min(start + size, n))
            for start, size, n in zip(self.corner, WINDOW, extents, strict=True)
        )
        window = Window(self.study, self.cell[:-2], rows, cols)
        panels = window.panels()
        for n, panel in enumerate(panels[:3]):
            down, across = (
                dataclasses.replace(axis, start=start, extent=extent, control=pan)
                if extent > size
                else axis
                for axis, start, extent, pan, size in zip(
                    (panel.rows, panel.cols), self.corner, extents, PANS, WINDOW, strict=True
                )
            )
            panels[n] = dataclasses.replace(panel, rows=down, cols=across)
        sliders = (self._slider(rank - 2) if rank > 1 else None, self._slider(rank - 1))
        # The part of the block that is in the window.
        scales = self.study.packed.grid.locate(self.cell).scale
        inside = np.all(
            [each == at for each, at in zip(window.place.scale, scales, strict=True)], axis=0
        ).reshape(len(rows), -1)
        if self.study.packed.grid.is_flat and rank > 1:
            inside &= (rows == self.cell[-2])[:, None]
        if inside.any():
            downs, acrosses = (np.flatnonzero(inside.any(axis)) for axis in (1, 0))
            box = Handle((int(downs[0]), int(acrosses[0])), (len(downs), len(acrosses)), sliders)
            panels[0] = dataclasses.replace(panels[0], handle=box)
        name = self.value.scheme.name or CUSTOM
        sections = [Section("One block on its levels", [cards.number_line(self.study, self.cell)])]
        if self.advises:
            others = self.compared.beside(self.value.scheme)
            chart = cards.formats(others, name, self.compared.part)
            sections.append(Section("Error against bits", [chart]))
        meanings: dict[Mark | str, str] = {
            Mark.FLAG: "clipped",
            "tile": "edge of a block",
            "box": "the block on the number line",
        }
        title = f"{name}, {'×'.join(map(str, self.value.shape))}"
        return Scene(
            title,
            panels,
            window.shades.legend(),
            list(window.lines()),
            window.coords,
            self._facts(),
            meanings,
            sections=sections,
            in_a_row=True,
        )
