"""A format as data: where each field of a value lies, and the arithmetic that joins the fields.

One formula serves NumPy, JAX, generated code and the text of a hover.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeAlias

from tilexplore.quant.scheme import Scheme

# The sign of x × 2**(y − 127).
TIMES_E8M0 = "e8m0"
_SIGNS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
}


def _operator(sign: str, *, reflected: bool = False) -> Callable[[Any, Any], "Operation"]:
    return lambda a, b: Operation(sign, b, a) if reflected else Operation(sign, a, b)


class Expression:
    """A node of a formula. Its operators build further nodes."""

    __add__, __radd__ = _operator("+"), _operator("+", reflected=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", reflected=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", reflected=True)
    __truediv__, __floordiv__, __mod__ = map(_operator, ("/", "//", "%"))


Term: TypeAlias = Expression | int


@dataclass(frozen=True)
class Coordinate(Expression):
    """The value's position along one `axis`."""

    axis: int


@dataclass(frozen=True)
class Operation(Expression):
    """Two terms, and the `sign` between them."""

    sign: str
    left: Term
    right: Term


@dataclass(frozen=True)
class Field(Expression):
    """A number in the element of a `part` at an `index`: all of it, or `width` bits from `shift`.

    Bits are an unsigned integer, unless a scheme gives their `levels`. One that `is_shared` is the
    same for all the values of a block.
    """

    name: str
    part: str
    index: tuple[Term, ...]
    shift: Term = 0
    width: int = 0
    levels: Scheme | None = None
    is_shared: bool = False


class Part(NamedTuple):
    """One of the arrays in which a tensor is kept."""

    name: str
    dtype: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Format:
    """How a tensor of some `shape` is kept: its `parts`, and the formula for each `value`.

    The first part has the `code` of each value. `scheme` is the nearest in its levels and blocks.
    Along the last axis, each `run` of values shares all but their codes.
    """

    name: str | None
    scheme: Scheme
    shape: tuple[int, ...]
    parts: tuple[Part, ...]
    code: Expression
    value: Expression
    run: int = 1
    # For each part, its tensor's name and file, if it came from one.
    sources: tuple[tuple[str, str], ...] = field(default=(), compare=False)

    def part(self, name: str) -> Part:
        return next(each for each in self.parts if each.name == name)


def coordinates(rank: int) -> list[Coordinate]:
    return list(map(Coordinate, range(rank)))


def fields_in(*terms: Term) -> Iterator[Field]:
    """Each after those that its index needs. One that is used twice comes twice."""
    for term in terms:
        if isinstance(term, Operation):
            yield from fields_in(term.left, term.right)
        elif isinstance(term, Field):
            yield from (*fields_in(*term.index), term)


class Reader(Protocol):
    """What a back end does for a formula."""

    def element(self, field: Field, index: Sequence[Any]) -> Any: ...

    def bits(self, field: Field, word: Any, shift: Any) -> Any: ...

    def as_index(self, stored: Any) -> Any: ...

    def as_f32(self, field: Field, stored: Any) -> Any: ...

    def times_e8m0(self, levels: Any, stored: Any) -> Any: ...


@dataclass(frozen=True)
class Evaluation:
    """A formula's terms at some coordinates. Shared fields may have fewer, `of_blocks`."""

    reader: Reader
    coords: Sequence[Any]
    of_blocks: Sequence[Any] | None = None

    def stored(self, own: Field) -> Any:
        at = Evaluation(self.reader, self.of_blocks) if own.is_shared and self.of_blocks else self
        word = self.reader.element(own, list(map(at.whole, own.index)))
        return self.reader.bits(own, word, at.whole(own.shift)) if own.width else word

    def whole(self, term: Term) -> Any:
        """In integers, as for an index."""
        if isinstance(term, Operation):
            return _SIGNS[term.sign](self.whole(term.left), self.whole(term.right))
        if isinstance(term, Field):
            return self.reader.as_index(self.stored(term))
        return self.coords[term.axis] if isinstance(term, Coordinate) else term

    def real(self, term: Term) -> Any:
        """In f32."""
        if isinstance(term, Field):
            return self.reader.as_f32(term, self.stored(term))
        if not isinstance(term, Operation):
            return term
        if term.sign == TIMES_E8M0 and isinstance(term.right, Field):
            return self.reader.times_e8m0(self.real(term.left), self.stored(term.right))
        return _SIGNS[term.sign](self.real(term.left), self.real(term.right))
