"""Maps in sequence: the outputs of each stage are the inputs of the next."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from tilexplore import limits
from tilexplore.errors import Error, TooLarge
from tilexplore.lazy import DTypeLike
from tilexplore.maps import arrays, tree
from tilexplore.maps.arrays import Index, Ints
from tilexplore.maps.base import LIVE, PADDING, Image, Map
from tilexplore.maps.layout import Layout
from tilexplore.maps.swizzle import Swizzle, behind_offset
from tilexplore.maps.tables import Preimage
from tilexplore.maps.text import Line, point


def domain(stage: Map, count: int) -> tuple[int, ...]:
    """The extents that `count` incoming values must lie in. A lone value is a flat index."""
    return stage.extents if count == len(stage.extents) else (stage.size,)


def enter(stage: Map, image: Image) -> tuple[tuple[Index, ...], Index]:
    """The coordinates at which `image` enters `stage`. What falls outside becomes padding."""
    values, status = image
    if stage.unbounded:
        return values, status
    within = arrays.inside(values, domain(stage, len(values)))
    status = worst(status, arrays.where(within, LIVE, PADDING))
    values = tuple(arrays.where(within, value, 0) for value in values)
    flat = len(values) != len(stage.extents)
    return tree.split(values[0], stage.extents) if flat else values, status


def worst(earlier: Index, later: Index) -> Index:
    """The first padding on the way decides."""
    return arrays.where(earlier == LIVE, later, earlier)


@dataclass(frozen=True, repr=False)
class Chain(Map):
    """A map made of other maps, applied in turn.

    The first stage acts first and gives the shape. `titles` name the stages in pictures.
    """

    stages: tuple[Map, ...]
    titles: tuple[str, ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        vars(self).update(shape=self.stages[0].shape)
        known = [stage.dtype for stage in self.stages if stage.dtype]
        vars(self).update(dtype=known[-1] if known else None)
        for before, after in zip(self.stages, self.stages[1:], strict=False):
            if len(before.outputs) not in (1, len(after.extents)):
                raise Error(
                    f"{before} gives {len(before.outputs)} values, but {after} takes "
                    f"{len(after.extents)}. Each stage must give one value per input of the next, "
                    "or one flat index."
                )

    @property
    def input_names(self) -> tuple[str, ...]:
        return self.stages[0].input_names

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.stages[-1].outputs

    def pack(self, outputs: Sequence[Any]) -> Any:
        return self.stages[-1].pack(outputs)

    def walk(self, coords: Sequence[Index]) -> list[tuple[Image, Image]]:
        """What enters each stage and what leaves it, each with the status so far."""
        hops: list[tuple[Image, Image]] = []
        for stage in self.stages:
            entry = Image(*enter(stage, hops[-1][1])) if hops else Image(tuple(coords))
            outputs, status = stage.apply(entry.outputs)
            hops.append((entry, Image(outputs, worst(entry.status, status))))
        return hops

    def apply(self, coords: Sequence[Index]) -> Image:
        return self.walk(coords)[-1][1]

    def steps(self, coords: Sequence[Index]) -> list[Line]:
        lines: list[Line] = []
        hops = self.walk(coords)
        for place, (stage, (entry, _)) in enumerate(zip(self.stages, hops, strict=True)):
            name = self.titles[place] if self.titles else f"stage {place + 1}"
            if place:
                values, status = hops[place - 1][1]
                extents = tree.show(domain(stage, len(values)))
                fell = (status == LIVE) & (entry.status != LIVE)
                lines.append(Line("padding", (*point(values), f" is outside {extents}"), fell))
                if len(values) != len(entry.outputs):
                    text = (
                        *point(values),
                        f" in {tree.show(stage.extents)} is ",
                        *point(entry.outputs),
                    )
                    lines.append(Line(f"{name}: split", text, entry.status == LIVE))
            lines += [
                Line(
                    f"{name}: {line.label}".removesuffix(": to"),
                    line.text,
                    line.when & (entry.status == LIVE),
                )
                for line in stage.steps(entry.outputs)
            ]
        return lines

    def preimage(self, targets: Sequence[Ints], enough: int | None = None) -> Preimage:
        which, coords = self.stages[-1].preimage(targets)
        for before, after in zip(self.stages[-2::-1], self.stages[:0:-1], strict=True):
            if len(before.outputs) != len(coords):
                coords = (np.broadcast_to(tree.join(coords, after.extents), which.shape),)
            found, coords = before.preimage(coords)
            which = which[found]
        return Preimage(which, coords)

    def with_dtype(self, dtype: DTypeLike | None) -> Self:
        last = max((n for n, stage in enumerate(self.stages) if not stage.unbounded), default=0)
        stages = (
            *self.stages[:last],
            self.stages[last].with_dtype(dtype),
            *self.stages[last + 1 :],
        )
        return dataclasses.replace(self, stages=stages)

    @property
    def in_cute(self) -> bool:
        # CuTe's `A o k o B` lets B overflow A, so it cannot spell a chain with padding.
        plain = all(
            isinstance(stage, Swizzle) or (isinstance(stage, Layout) and stage.given_origin == 0)
            for stage in self.stages[1:]
        )
        return plain and self.stages[0].in_cute and not self.may_pad

    @property
    def notation(self) -> str | None:
        if not self.in_cute:
            return None
        later = " o 0 o ".join(map(str, self.stages[:0:-1]))
        return f"{later} o {behind_offset(self.stages[0])}"

    def __str__(self) -> str:
        return " → ".join(self.titles) or super().__str__()

    def __repr__(self) -> str:
        return f"chain({', '.join(map(repr, self.stages))})"

    def fits(self, place: int) -> bool:
        """Whether all that stage `place` could give lies within the stage after it."""
        before, after = self.stages[place : place + 2]
        if after.unbounded:
            return True
        try:
            bounds = before.bounds if not before.unbounded else self.prefix(place).bounds
        except TooLarge:
            return False
        extents = domain(after, len(bounds))
        return all(low >= 0 and high < n for (low, high), n in zip(bounds, extents, strict=True))

    def prefix(self, last: int) -> Map:
        return Chain(self.stages[: last + 1]) if last else self.stages[0]

    @cached_property
    def may_pad(self) -> bool:
        joints = range(len(self.stages) - 1)
        return any(stage.may_pad for stage in self.stages) or not all(map(self.fits, joints))

    @cached_property
    def is_injective(self) -> bool:
        return all(stage.is_injective for stage in self.stages) or super().is_injective

    @cached_property
    def bounds(self) -> tuple[tuple[int, int], ...]:
        last = self.stages[-1]
        onto = self.size == last.size and not last.unbounded and not self.may_pad
        if onto and all(stage.is_injective for stage in self.stages[:-1]):
            return last.bounds
        return super().bounds

    @property
    def magnitude(self) -> int:
        flat = [
            after.size
            for before, after in zip(self.stages, self.stages[1:], strict=False)
            if len(before.outputs) != len(after.extents)
        ]
        return max(flat + [stage.magnitude for stage in self.stages])


def checked_chain(stages: Sequence[Map]) -> Map:
    """A chain in which no stage leaves the next: that would be a mistake, not padding."""
    flat = [part for m in stages for part in (m.stages if isinstance(m, Chain) else [m])]
    if not 0 < len(flat) <= limits.NESTING:
        raise Error(f"A chain takes 1 to {limits.NESTING} maps, but got {len(flat)}.")
    for place, after in enumerate(stages[1:], 1):
        joint = Chain(tuple(stages[: place + 1]))
        if not joint.fits(place - 1):
            _refuse_escape(joint.prefix(place - 1), after)
    return Chain(tuple(flat)) if len(flat) > 1 else flat[0]


def _refuse_escape(before: Map, after: Map) -> None:
    extents = domain(after, len(before.outputs))
    for output, (ends, extent) in enumerate(zip(before.bounds, extents, strict=True)):
        for end in ends:
            if before.size and not 0 <= end < extent:
                at = ""
                if len(extents) == 1:
                    _, coords = before.preimage([np.array([end], np.int64)], enough=1)
                    at = f" at {tuple(int(x[0]) for x in coords)}"
                raise Error(
                    f"{before} gives {before.outputs[output]} {end}{at}, but the next stage, "
                    f"{after}, takes 0 to {extent - 1} there. The first map listed acts first: "
                    "check the order, or enlarge the later stage."
                )
