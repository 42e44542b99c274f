"""Two maps side by side, with the cells where they differ marked."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilexplore.errors import Error
from tilexplore.maps import arrays, tree
from tilexplore.maps.arrays import Extents
from tilexplore.maps.base import LIVE, Map
from tilexplore.maps.compare import compare
from tilexplore.maps.explain import coordinate_line
from tilexplore.maps.text import Line, point
from tilexplore.notation.read import as_map
from tilexplore.ui import operands, palette
from tilexplore.ui.controls import Control, Entries, as_given
from tilexplore.ui.copies import copyables
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.explorers.editing import text_of
from tilexplore.ui.facts import if_quick
from tilexplore.ui.scene import Mark, Scene
from tilexplore.ui.stages import spread
from tilexplore.ui.window import Window


@dataclass(frozen=True)
class ComparisonExplorer(Explorer):
    """Two maps side by side, with the cells that differ marked."""

    value: tuple[Map, Map]
    texts: tuple[str, str]
    window: Window

    @classmethod
    def of(
        cls, first: Any, second: Any, *, axes: Extents | None = None, at: Extents | None = None
    ) -> "ComparisonExplorer":
        a, b = as_map(first), as_map(second)
        return cls((a, b), (text_of(first, a), text_of(second, b)), Window.given(a, axes, at))

    def declared(self, pending: Entries) -> list[Control]:
        texts = [
            Control(
                "text", name, name.upper(), text, change=self._edit, read=as_given, hidden=not text
            )
            for name, text in zip("ab", self.texts, strict=True)
        ]
        return texts + self.window.controls(
            self.value[0], lambda window: dataclasses.replace(self, window=window)
        )

    def _edit(self, entries: Entries) -> "ComparisonExplorer":
        a, b = (as_map(entries.get(name, m)) for name, m in zip("ab", self.value, strict=True))
        left, right = (
            text_of(entries.get(name, text), m)
            for name, text, m in zip("ab", self.texts, (a, b), strict=True)
        )
        return ComparisonExplorer((a, b), (left, right), self.window.kept_for(self.value[0], a))

    def scene(self) -> Scene:
        a, b = self.value
        if len(a.outputs) != len(b.outputs) or not a.size or not b.size:
            raise Error(
                f"Cannot compare {a} with {b}: both need cells, and the same number of outputs. "
                "Explore them one at a time."
            )
        grid = self.window.board(a)
        count = int(grid.exists.sum())
        left = tuple(axis[grid.exists] for axis in grid.places)
        # Equal sizes pair up by flat index, as in tx.equivalent; unequal ones by coordinate.
        if a.size != b.size and len(a.extents) == len(b.extents):
            paired = np.broadcast_to(arrays.inside(left, b.extents), count)
            right = tuple(np.where(paired, axis, 0) for axis in left)
        else:
            flat = np.broadcast_to(tree.join(left, a.extents), count)
            paired = flat < b.size
            right = operands.unflatten(b, flat, paired, count)
        first, second = a.apply(left), b.apply(right)
        marks = np.where(first.differs(second) | ~paired, Mark.FLAG, Mark.NONE)
        values = np.concatenate(spread([first.outputs[0], second.outputs[0]], count))
        counted = np.concatenate(
            spread([first.status == LIVE, paired & (second.status == LIVE)], count)
        )
        colors, legend = palette.by_value(a.outputs[0], values, counted)
        other = (
            self.window.board(b)
            if a.extents == b.extents
            else operands.board_around(b, right, paired)
        )
        panels = [
            operands.operand_panel("A", a, grid, left, True, colors[:count], marks),
            operands.operand_panel("B", b, other, right, paired, colors[count:], marks),
        ]
        lines = [coordinate_line(a, left), *operands.named_steps("A", a, left)]
        lines += [Line("B: coordinate", point(right), paired)] * (a.extents != b.extents)
        lines += operands.named_steps("B", b, right, paired)
        verdict = if_quick(lambda: compare(a, b))
        facts = [repr(verdict).rstrip(".")] * (verdict is not None)
        facts.append(f"{np.count_nonzero(marks):,} of the {count:,} cells on show differ")
        meanings: dict[Mark | str, str] = {Mark.ELSEWHERE: "no partner on show"}
        title, texts = f"{a}  and  {b}", [*copyables(a, "A"), *copyables(b, "B")]
        return Scene(title, panels, legend, lines, left, facts, meanings, copies=texts)
