"""The arithmetic that takes one coordinate through a map."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tilexplore.errors import Error
from tilexplore.maps import coordinates
from tilexplore.maps.arrays import Index
from tilexplore.maps.base import Map, dims
from tilexplore.maps.text import Line, Number, fill, joined, point


@dataclass(frozen=True, repr=False)
class Explanation:
    """The arithmetic of one call of a map.

    Prints as one line per step. `value` is what the map gives.
    """

    steps: tuple[tuple[str, str], ...]
    value: Any

    def __repr__(self) -> str:
        width = max(len(label) for label, _ in self.steps)
        return "\n".join(f"{label:<{width}}  {text}" for label, text in self.steps)


def coordinate_line(m: Map, coords: Sequence[Index]) -> Line:
    if m.input_names == dims(len(coords)):
        return Line("coordinate", point(coords))
    named = [(f"{name} ", Number(at)) for name, at in zip(m.input_names, coords, strict=True)]
    return Line("coordinate", joined(", ", named))


def explanation(m: Map, given: Sequence[object], named: Mapping[str, object]) -> Explanation:
    coords, _ = coordinates.read(m, given, named)
    if not all(isinstance(at, int) for at in coords):
        raise Error("explain follows one coordinate, but got arrays. Give plain integers.")
    lines = [coordinate_line(m, coords), *m.steps(coords)]
    steps = tuple((line.label, fill(line.text)) for line in lines if line.applies(0))
    return Explanation(steps, m(coords))
