"""Races that depend on data, which tracing cannot refuse. `check` follows the positions instead."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from tilexplore.backends.numpy import probes
from tilexplore.backends.numpy.memory import Data
from tilexplore.backends.numpy.probes import Touch
from tilexplore.backends.numpy.replay import show_indices
from tilexplore.errors import TooLarge
from tilexplore.ir import program as ir
from tilexplore.ir.expressions import Level, evaluate
from tilexplore.ir.ops import Store
from tilexplore.ir.program import Program
from tilexplore.ir.values import Value

# What each way of using a cell does not commute with.
_CLASHES = {
    "reads": ("assigns", "adds to"),
    "adds to": ("assigns", "reads"),
    "assigns": ("assigns", "adds to", "reads"),
}


def _verb(touch: Touch) -> str:
    if not isinstance(touch.op, Store) or touch.access is not touch.op.target:
        return "reads"
    return "adds to" if touch.op.add else "assigns"


@dataclass
class _Watch:
    """One parallel level's iterations over one buffer, numbered as they come.

    `first` has, for each verb and cell, the earliest iteration since `began` to do that.
    """

    outer: Sequence[Level]
    level: Level
    cells: int
    place: tuple[int, ...] = ()
    number: int = 0
    began: int = 0
    first: dict[str, np.ndarray] = field(default_factory=dict)

    def clash(self, touch: Touch, cells: np.ndarray) -> tuple[int, str] | None:
        """Which of the cells an earlier iteration has used in a way that matters, and how."""
        place = tuple(touch.at[each] for each in (*self.outer, self.level))
        if place != self.place:
            self.number += 1
            self.began = self.began if self.place and place[:-1] == self.place[:-1] else self.number
            self.place = place
        verb = _verb(touch)
        for other in self.first.keys() & _CLASHES[verb]:
            seen = self.first[other][cells]
            if (clashes := (seen >= self.began) & (seen < self.number)).any():
                return int(np.argmax(clashes)), other
        if verb not in self.first:
            self.first[verb] = np.zeros(self.cells, np.int32)
        own = self.first[verb]
        own[cells[own[cells] < self.began]] = self.number
        return None


def _first_in(program: Program, inputs: Sequence[Data], buffer: Value) -> str | None:
    name, shape = program.name_of(buffer), [dim.length for dim in buffer.dims]
    (born,) = [
        ir.levels_on(p)
        for op, p in program.ops
        if op.writes.value == buffer and not isinstance(op, Store)
    ] or [[]]
    around = {id(op): ir.levels_on(path) for op, path in program.ops}
    watches: dict[Level, _Watch] = {}

    def cell(touch: Touch, number: int) -> str:
        pairs = zip(buffer.axes, touch.positions, strict=True)
        return f"{name}[{', '.join(f'{axis}={at[number]}' for axis, at in pairs)}]"

    for touch in probes.touches(program, inputs, {}, lambda each: each.value == buffer) or ():
        pairs = zip(touch.positions, buffer.dims, strict=True)
        cells = np.ravel_multi_index([at - evaluate(d.start, touch.at) for at, d in pairs], shape)
        where = f"{show_indices(touch.at)} at {touch.op.site}"
        if _verb(touch) == "assigns" and touch.access.gathers:
            order = np.argsort(cells, kind="stable")
            if len(twice := order[1:][np.diff(cells[order]) == 0]):
                return (
                    f"{cell(touch, twice[0])} is assigned twice, by duplicate positions, and "
                    f"either may win. Make them distinct, or add with +=. It is{where}"
                )
        levels = around[id(touch.op)]
        for n, level in enumerate(levels):
            if level.parallel and level not in born and not touch.access.is_cut_by(level):
                watch = watches.setdefault(level, _Watch(levels[:n], level, int(np.prod(shape))))
                if clash := watch.clash(touch, cells):
                    return (
                        f"One parallel tile of {level.axis} {clash[1]} {cell(touch, clash[0])}, "
                        f"and another {_verb(touch)} it, so their order decides the result. Remove "
                        f"the duplicate positions or the overlap, add with +=, or take "
                        f"{level.axis} in order with walk. The second is{where}"
                    )
    return None


def collisions(program: Program, inputs: Sequence[Data]) -> Iterator[str]:
    """The first race on each buffer that is written through a window or a gather."""
    stores = [op for op, _ in program.ops if isinstance(op, Store)]
    read = {each.value for op, _ in program.ops for each in op.reads}
    assigned = {op.target.value for op in stores if not op.add}
    for buffer in dict.fromkeys(op.target.value for op in stores if not op.target.is_aligned):
        if buffer in read or buffer in assigned:
            try:
                yield from filter(None, [_first_in(program, inputs, buffer)])
            except TooLarge as error:
                yield f"Races on {program.name_of(buffer)} could not be ruled out. {error}"
