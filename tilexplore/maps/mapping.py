"""An NPU mapping: from a position in a buffer to a cell of a tensor, or to padding."""

import dataclasses
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np

from tilexplore import limits
from tilexplore.errors import Error, brief, integer
from tilexplore.maps import digits as forms
from tilexplore.maps.arrays import Index
from tilexplore.maps.base import LIVE, Image, Map
from tilexplore.maps.digits import BOTTOM, TOP, ZERO, Axis, Digit, Digits, Group
from tilexplore.maps.layout import Layout
from tilexplore.maps.pieces import Piece, expanded, pieces_of
from tilexplore.maps.strides import Basis
from tilexplore.maps.text import Line, Number, joined

PADDINGS = {
    TOP: "top padding: may hold anything",
    ZERO: "zero padding: known to be 0",
    BOTTOM: "bottom padding: must not be touched",
}


class Term(NamedTuple):
    """One entry of a mapping's list, as it is written."""

    text: str
    digits: Digits


@dataclass(frozen=True, repr=False)
class Mapping(Map):
    """An NPU mapping: a map from a position in a buffer to a cell of a tensor.

    `axes` are those that it names, in the order in which they were declared.
    """

    terms: tuple[Term, ...]
    axes: tuple[Axis, ...]
    dtype: str | None = field(default=None)

    def __post_init__(self) -> None:
        size = forms.size_of(self.digits)
        if size > limits.MAGNITUDE or len(self.digits) > limits.LEAVES:
            raise Error(
                f"A mapping has up to 2**62 positions in {limits.LEAVES} digits, and "
                f"{brief(self.body)} has more."
            )
        vars(self).update(shape=size)

    @classmethod
    def of(cls, digits: Digits, axes: Sequence[Axis]) -> "Mapping":
        return cls(
            tuple(Term(forms.spelt(digit), (digit,)) for digit in digits) or (Term("1", ()),),
            tuple(axes),
        )

    @classmethod
    def joined(cls, mappings: Sequence["Mapping"]) -> "Mapping":
        """Their pair, with the first slowest."""
        return cls(tuple(term for m in mappings for term in m.terms), merged_axes(mappings))

    @cached_property
    def digits(self) -> Digits:
        return tuple(digit for term in self.terms for digit in term.digits)

    @cached_property
    def normal_form(self) -> Digits:
        return forms.normalized(self.digits)

    @cached_property
    def pieces(self) -> list[Piece]:
        return list(pieces_of(self.normal_form))

    def normalized(self) -> "Mapping":
        """An equivalent mapping with its neighbours fused. It is not unique."""
        return Mapping.of(self.normal_form, self.axes)

    input_names = ("position",)

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(axis.name for axis in self.axes)

    def apply(self, coords: Sequence[Index]) -> Image:
        totals, status = forms.evaluate(self.digits, coords[0])
        return Image(tuple(totals.get(axis, 0) for axis in self.axes), status)

    def pack(self, outputs: Sequence[Any]) -> Any:
        return dict(zip(self.outputs, outputs, strict=True))

    @property
    def magnitude(self) -> int:
        return max([self.size, *(2 * axis.size for axis in self.axes)])

    @property
    def may_pad(self) -> bool:
        reach = {
            axis: sum(p.step * (p.extent - 1) for p in self.pieces if p.key == axis)
            for axis in self.axes
        }
        return any(forms.groups_in(self.normal_form)) or any(
            n >= axis.size for axis, n in reach.items()
        )

    @cached_property
    def tensor_shape(self) -> tuple[int, ...]:
        """One past the last coordinate on each axis."""
        pieces = expanded(self.pieces)
        opaque = [
            each
            for piece in pieces
            if piece.key and not isinstance(piece.key, Axis)
            for each in pieces_of(piece.key)
        ]
        return tuple(
            min(
                axis.size,
                1
                + sum(
                    p.step * (p.extent - 1)
                    for p in {p[:3]: p for p in [*pieces, *opaque]}.values()
                    if p.key == axis
                ),
            )
            for axis in self.axes
        )

    def position_of(self, cell: dict[str, int]) -> int | None:
        """A position that holds a cell, if any does. Axes that it does not name are ignored."""
        wanted = {name: cell.get(name, 0) for name in self.outputs}
        left: dict[Hashable, int] = {axis: wanted[axis.name] for axis in self.axes}

        def placed(pieces: Sequence[Piece]) -> int:
            position = 0
            for key in dict.fromkeys(
                p.key for p in pieces if p.key and not isinstance(p.key, Axis)
            ):
                left[key] = placed(list(pieces_of(key)))
            for piece in sorted((p for p in pieces if p.key), key=lambda p: -p.step):
                digit = min(left[piece.key] // piece.step, piece.extent - 1)
                left[piece.key] -= digit * piece.step
                position += digit * piece.stride
            return position

        if 0 <= (guess := placed(self.pieces)) < self.size and self(guess) == wanted:
            return guess
        # Only overlapping or oddly cut terms defeat the guess.
        found = self.coordinates(*wanted.values()) if self.size <= 2**20 else []
        return found[0][0] if found else None

    def as_layout(self) -> Layout:
        """With an output for each axis, and the fastest digit first, as in CuTe."""
        if self.may_pad:
            raise Error(
                f"{self} has no CuTe form: it has padding, or cuts a pair across its parts."
            )

        def stride(digit: Digit) -> Any:
            if not isinstance(digit.target, Axis):
                return 0
            return (
                Basis(digit.step, (self.axes.index(digit.target),)) if self.axes[1:] else digit.step
            )

        layout = Layout.of_leaves(
            [(digit.extent, stride(digit)) for digit in self.normal_form[::-1]]
        )
        return layout.moved((0,) * len(self.axes)) if self.axes[1:] else layout

    def steps(self, coords: Sequence[Index]) -> list[Line]:
        outputs, status = self.apply(coords)
        sizes = [forms.size_of(term.digits) for term in self.terms]
        places = [
            (f"{term.text} at ", Number(coords[0] // math.prod(sizes[n + 1 :]) % sizes[n]))
            for n, term in enumerate(self.terms)
        ]
        cell = [
            (f"{name} = ", Number(at, role="result"))
            for name, at in zip(self.outputs, outputs, strict=True)
        ]
        return [
            Line("terms", joined(";  ", places)),
            Line("cell", joined(", ", cell) or ("the one cell",), status == LIVE),
            *(Line("cell", (text,), status == kind) for kind, text in PADDINGS.items()),
        ]

    @property
    def body(self) -> str:
        return ", ".join(term.text for term in self.terms)

    @property
    def notation(self) -> str:
        return _declared(self.axes) + f"m![{self.body}]"

    def __repr__(self) -> str:
        return self.notation

    def over(self, axes: Sequence[Axis]) -> "Mapping":
        return dataclasses.replace(self, axes=tuple(axes))

    def boundaries(self) -> list[int]:
        """Positions at which a digit, or its padding, begins: where two mappings tend to part."""

        def within(digits: Digits) -> list[int]:
            found = []
            for digit, weight in forms.weighted(digits):
                group = digit.target
                inner = [group.live, *within(group.digits)] if isinstance(group, Group) else []
                found += [
                    weight * -(-n // digit.step)
                    for n in [digit.step, *inner]
                    if n < digit.step * digit.extent
                ]
            return found

        return within(self.digits)


def _declared(axes: Sequence[Axis]) -> str:
    return f"axes![{', '.join(f'{name} = {size}' for name, size in axes)}]; " * bool(axes)


def merged_axes(mappings: Sequence[Mapping]) -> tuple[Axis, ...]:
    found: dict[str, Axis] = {}
    for axis in (axis for m in mappings for axis in m.axes):
        if found.setdefault(axis.name, axis) != axis:
            raise Error(
                f"Axis {axis.name} has size {found[axis.name].size} in one mapping and {axis.size} "
                "in another. Declare it once."
            )
    return tuple(found.values())


@dataclass(frozen=True, repr=False)
class Sliding(Map):
    """A mapping with a sliding window, in which a position holds a list of cells.

    `choices` lists every choice of a place in each term, and `placement` says where each lands.
    """

    choices: Mapping
    placement: Layout
    body: str
    dtype: str | None = field(default=None)

    input_names = ("position",)

    def __post_init__(self) -> None:
        vars(self).update(shape=self.placement.cosize)

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.choices.outputs

    def __call__(self, /, *position: object, **named: object) -> list[dict[str, int]]:
        at = integer((*position, *named.values(), None)[0], "A position")
        if not 0 <= at < self.size:
            raise Error(f"Position {brief(at)} is out of range: {self} has {self.size:,}.")
        extents = self.placement.extents
        numbers = sorted(
            int(np.ravel_multi_index(choice, extents)) for choice in self.placement.coordinates(at)
        )
        return [cell for cell in map(self.choices, numbers) if cell is not None]

    def apply(self, coords: Sequence[Index]) -> NoReturn:
        raise Error(
            f"{self} has a sliding window, so a position holds several cells. Call it, or explore "
            "it; nothing else takes one."
        )

    @property
    def notation(self) -> str:
        return _declared(self.choices.axes) + f"m![{self.body}]"

    def __repr__(self) -> str:
        return self.notation
