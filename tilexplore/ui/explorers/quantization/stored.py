"""How a quantized tensor is stored: each weight beside its word, for one format or for two."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from tilexplore import dtypes, figures
from tilexplore.errors import Error, brief, integers
from tilexplore.maps.arrays import Extents, Ints, is_traced
from tilexplore.maps.text import Line
from tilexplore.quant import samples
from tilexplore.quant.coded import ArrayReader, Coded
from tilexplore.quant.formula import Evaluation, fields_in
from tilexplore.quant.quantized import Quantized, as_quantized
from tilexplore.ui import board, charts
from tilexplore.ui.charts import number
from tilexplore.ui.controls import Control, Entries
from tilexplore.ui.drawing import Card, Section
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.explorers.quantization import arithmetic
from tilexplore.ui.explorers.quantization.arithmetic import indexed, real
from tilexplore.ui.explorers.quantization.shades import Shades
from tilexplore.ui.scene import Axis, Headline, Mark, Panel, Rule, Scene
from tilexplore.views.access import as_array

ROWS, COLUMNS, WIDTH = 8, 32, 1040
# A decoding in bf16 is this near the exact one.
TOLERANCE = 0.01
Reals = NDArray[np.floating]


def _tensor(given: Any) -> Any:
    if is_traced(*jax.tree.leaves(given)):
        raise Error("This tensor is traced, so it has no values to show. Explore it outside jit.")
    if isinstance(given, str):
        return as_quantized(samples.sample(given.lower()))
    if isinstance(given, Quantized):
        given._stored("words to show")
        return given
    return np.asarray(as_array(given, "A decoding to compare with"))


def _name(tensor: Any) -> str:
    return (tensor.format or "custom") if isinstance(tensor, Quantized) else "yours"


def _decoded(tensor: Any, coords: Sequence[Ints]) -> Reals:
    found = tensor.buffer.at(coords, np) if isinstance(tensor, Quantized) else tensor[tuple(coords)]
    return np.asarray(found, np.float32)


def _words(buffer: Coded, coords: Sequence[Ints], colors: Ints) -> Panel:
    """The words that hold these weights, each from its lowest bits, in the order of the file."""
    field = next(fields_in(buffer.format.code))
    part, at = buffer.format.part(field.part), Evaluation(ArrayReader(buffer.parts, np), coords)
    index = [np.broadcast_to(at.whole(each), len(colors)) for each in field.index]
    slots = dtypes.bits_of(part.dtype) // field.width if field.width else 1
    slot = at.whole(field.shift) // (field.width or 1) + 0 * colors
    words, rank = np.unique(np.ravel_multi_index(index, part.shape), return_inverse=True)
    across = max(min(COLUMNS // slots, len(words)), 1)
    if len(words) > across * ROWS:  # each word has values that are not on show
        across = -(-len(words) // ROWS)
    starts = np.transpose(np.unravel_index(words[::across], part.shape)).tolist()
    cells = np.arange(len(starts) * across * slots)
    grid = board.Board(
        Axis("first word", [",".join(map(str, each)) for each in starts]),
        Axis("lowest bit", [str(n % slots * field.width) for n in range(across * slots)]),
        (cells,),
        cells < len(words) * slots,
        [Rule("tile", (), [*range(slots, across * slots, slots)])] * (slots > 1),
    )
    # The axis along which the weights of one word lie.
    axis = int(np.argmax([np.ptp(each[rank == rank[0]]) for each in coords[::-1]]))
    which = "row" if axis else "column"
    panel = grid.holding(
        f"{part.name}",
        f"{part.dtype} words: each field's {which}",
        [rank * slots + slot],
        colors,
        [coords[-1 - axis]],
        noun="field",
    )
    return dataclasses.replace(
        panel, address=indexed(part.name, [e[grid.first_items(panel.cells)] for e in index])
    )


def _verdict(a: Reals, b: Reals, differ: NDArray[np.bool_]) -> str:
    if not differ.any():
        return f"they agree to {TOLERANCE:.0%}"
    count = f"{differ.sum():,} of {len(differ):,} differ"
    with np.errstate(all="ignore"):
        ratios, gaps = (b / a)[a != 0], b - a
        if np.allclose(np.abs(gaps), abs(gaps[0]), TOLERANCE, 0):
            return f"{count}, all by {'±' * bool(np.ptp(np.sign(gaps)))}{number(gaps.max(), 4)}"
        if np.allclose(np.sort(a), np.sort(b), TOLERANCE, 0):
            return f"{count}: the same values, in another order"
        if len(ratios) and np.allclose(ratios, ratios[0], TOLERANCE, 0):
            return f"{count}, all by a factor of {number(ratios[0], 4)}"
        return count


def _recipe(tensor: Quantized, width: int) -> Card:
    own = tensor.buffer.format
    formula = "".join(map(str, arithmetic.spelt(own.value, lambda field: (field.name,))))
    sources = own.sources or [(part.name, "") for part in own.parts]
    parts = "; ".join(
        f"{name} {part.dtype}[{','.join(map(str, part.shape))}]" + f" in {file}" * bool(file)
        for part, (name, file) in zip(own.parts, sources, strict=True)
    )
    return charts.text_card(
        _name(tensor), "", [(f"weight = {formula}", "ink"), (parts, "faint")], width
    )


@dataclass(frozen=True)
class StoredExplorer(Explorer):
    """A window, from a `corner`, on a quantized tensor, and maybe on a second decoding of it."""

    tensors: tuple[Any, ...]
    corner: tuple[int, ...]

    @classmethod
    def of(cls, *objects: Any, at: Extents | None = None) -> "StoredExplorer":
        tensors = tuple(map(_tensor, objects))
        shape, *others = (each.shape for each in tensors)
        if others and others != [shape]:
            raise Error(
                f"The shapes are {shape} and {others[0]}, but must be equal to compare weights. A "
                "layer is [outputs, inputs], so yours may need transposing."
            )
        if not math.prod(shape):
            raise Error(f"A tensor of shape {shape} has no weights to show.")
        cell = (0,) * len(shape) if at is None else integers(at, "at")
        if len(cell) != len(shape):
            raise Error(f"at={brief(cell)} must have an entry for each axis of shape {shape}.")
        return cls(tensors, (0,) * len(shape)).changed({f"at{n}": x for n, x in enumerate(cell)})

    @property
    def value(self) -> Any:
        return self.tensors if self.tensors[1:] else self.tensors[0]

    @property
    def _sides(self) -> tuple[int, ...]:
        rank = len(self.corner)
        return (*[1] * rank, ROWS, COLUMNS)[-rank:]

    def _move(self, entries: Entries) -> "StoredExplorer":
        pairs = enumerate(zip(self.corner, self._sides, strict=True))
        corner = tuple(entries.get(f"at{n}", at) // side * side for n, (at, side) in pairs)
        return dataclasses.replace(self, corner=corner)

    def declared(self, pending: Entries) -> list[Control]:
        axes = zip(self.corner, self._sides, self.tensors[0].shape, strict=True)
        return [
            Control(
                "slider",
                f"at{n}",
                f"dim{n}",
                at,
                "window from",
                high=extent - 1,
                step=side,
                disabled=extent <= side,
                change=self._move,
            )
            for n, (at, side, extent) in enumerate(axes)
        ]

    def _facts(self) -> Iterator[str]:
        yield "×".join(map(str, self.tensors[0].shape))
        for each in self.tensors:
            if isinstance(each, Quantized):
                bits = 8 * each.nbytes / math.prod(each.shape)
                yield f"{_name(each)}: {bits:.3g} bits per weight, {figures.capacity(each.nbytes)}"

    def _lines(self, coords: Sequence[Ints], values: Sequence[Reals]) -> Iterator[Line]:
        yield Line("weight", indexed("w", coords))
        for tensor, own in zip(self.tensors, values, strict=True):
            if not isinstance(tensor, Quantized):
                yield Line("yours", (real(own, "result"),))
                continue
            for line in arithmetic.lines(tensor.buffer, coords):
                is_named = len(values) > 1 and line.label in ("code", "decoded")
                yield dataclasses.replace(line, label=f"{_name(tensor)} " * is_named + line.label)

    def scene(self) -> Scene:
        shape, rank = self.tensors[0].shape, len(self.corner)
        ranges = [
            np.arange(at, min(at + side, n))
            for at, side, n in zip(self.corner, self._sides, shape, strict=True)
        ]
        coords = [each.ravel() for each in np.meshgrid(*ranges, indexing="ij")]
        rows, cols = (np.zeros(1, int), *ranges)[-2:]
        grid = board.plain(f"dim{rank - 2}" * (rank > 1), rows, f"dim{rank - 1}", cols)
        values = [_decoded(each, coords) for each in self.tensors]
        shades, differ = Shades.of(*values), ~np.isclose(values[-1], values[0], TOLERANCE, 0, True)
        panels = []
        for tensor, own in zip(self.tensors, values, strict=True):
            marks, colors = Mark.FLAG * differ * (own is not values[0]), shades.colors(own)
            title = _name(tensor) if values[1:] else "Weights"
            cells = np.arange(len(own))
            panels.append(grid.paint(title, "decoded", cells=cells, colors=colors, marks=marks))
            panels += (
                [_words(tensor.buffer, coords, colors)] if isinstance(tensor, Quantized) else []
            )
        coded = [each for each in self.tensors if isinstance(each, Quantized)]
        recipes = [_recipe(each, WIDTH // len(coded)) for each in coded]
        return Scene(
            f"{' and '.join(map(_name, self.tensors))}, {'×'.join(map(str, shape))}",
            panels,
            shades.legend(),
            list(self._lines(coords, values)),
            coords,
            list(self._facts()),
            {"tile": "edge of a word", Mark.ELSEWHERE: "a weight that is not on show"},
            sections=[Section("", recipes)],
            headline=[
                Headline(
                    "weights on show", _verdict(values[0], values[1], differ), bool(differ.any())
                )
            ]
            if values[1:]
            else [],
        )
