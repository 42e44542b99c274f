"""The simple statements of a Program. Each says what it reads and writes, and how it prints."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from types import ModuleType
from typing import NamedTuple, TypeAlias, TypeVar

import jax
import numpy as np

from tilexplore.ir import expressions
from tilexplore.ir.access import Access
from tilexplore.ir.elementwise import Formula
from tilexplore.ir.expressions import Expression, Variable
from tilexplore.ir.sites import Site
from tilexplore.ir.values import GLOBAL, Dim, Value, axes_of
from tilexplore.maps.base import Map

# Gives a value's name in a listing.
Namer: TypeAlias = Callable[[Value], str]
Array = TypeVar("Array", np.ndarray, jax.Array)


class Transfer(NamedTuple):
    """Cells that an op takes from memory, or puts there."""

    access: Access
    is_write: bool


class Flops(NamedTuple):
    """Operations on `dtype`: so many for `each` cell of `dims`."""

    each: int
    dtype: str
    dims: tuple[Dim, ...]


@dataclass(frozen=True)
class Op(ABC):
    """A statement with no body. `site` is its place in the kernel's source."""

    site: Site = field(compare=False, kw_only=True)

    @property
    @abstractmethod
    def reads(self) -> tuple[Access, ...]:
        """What it takes as input, gathered positions included."""

    @property
    @abstractmethod
    def writes(self) -> Access: ...

    @property
    @abstractmethod
    def word(self) -> str:
        """A word or two for what it does."""

    @abstractmethod
    def text(self, name: Namer) -> str:
        """Its line in a listing."""

    @property
    def expressions(self) -> tuple[Expression, ...]:
        return tuple(each for access in (*self.reads, self.writes) for each in access.expressions)

    @property
    def transfers(self) -> tuple[Transfer, ...]:
        return ()

    @property
    def flops(self) -> Flops | None:
        return None

    @property
    def is_a_step(self) -> bool:
        """Whether a timeline shows it, and not just the statement that uses its result."""
        return True


@dataclass(frozen=True)
class Definition(Op):
    """An op that makes a new value."""

    result: Value

    @property
    def inputs(self) -> tuple[Value, ...]:
        """The tiles in registers that it takes whole."""
        return ()

    @cached_property
    def reads(self) -> tuple[Access, ...]:
        return tuple(map(Access.whole, self.inputs))

    @cached_property
    def writes(self) -> Access:
        return Access.whole(self.result)

    def text(self, name: Namer) -> str:
        return f"{name(self.result)} = {self.right_side(name)}"

    @abstractmethod
    def right_side(self, name: Namer) -> str: ...


def _spelt(access: Access, name: Namer) -> str:
    text, cuts, takes = name(access.value), [], ""
    for (dim, window, gather), own in zip(access.indices, access.value.dims, strict=True):
        text += f".rename({own.axis}={dim.axis})" * (dim.axis != own.axis)
        text += f".within({dim.axis}, {expressions.show(window.shift)})" if window else ""
        cuts += [expressions.show(dim.cut)] if dim.cut and dim.cut != own.cut else []
        takes += f".take({dim.axis}, {name(gather.positions)})" if gather else ""
    return text + f"[{', '.join(cuts)}]" * bool(cuts) + takes


def _positions(access: Access) -> tuple[Value, ...]:
    return tuple(gather.positions for gather in access.gathers)


@dataclass(frozen=True)
class Load(Definition):
    """A copy of some cells, in registers or in a stage.

    Unless it is `held`, it streams into the statement that uses it. `lanes` says which lane moves
    which cell of a stage: "rows", "columns" or a fragment.
    """

    source: Access
    held: bool = False
    lanes: str | Map | None = field(default=None, compare=False)

    @cached_property
    def reads(self) -> tuple[Access, ...]:
        return self.source, *map(Access.whole, _positions(self.source))

    @property
    def transfers(self) -> tuple[Transfer, ...]:
        return Transfer(self.source, is_write=False), Transfer(self.writes, is_write=True)

    @property
    def word(self) -> str:
        return "take" if self.source.gathers else "stage" if self.result.stage else "load"

    @property
    def is_a_step(self) -> bool:
        return self.held or bool(self.source.gathers) or self.source.value.tier == GLOBAL

    def right_side(self, name: Namer) -> str:
        return f"{'stage' if self.result.stage else 'load'} {_spelt(self.source, name)}"


@dataclass(frozen=True)
class Store(Op):
    """A tile put into some cells of a buffer, or with `add`, added to them."""

    target: Access
    source: Value
    add: bool

    @cached_property
    def reads(self) -> tuple[Access, ...]:
        return tuple(map(Access.whole, (self.source, *_positions(self.target))))

    @property
    def writes(self) -> Access:
        return self.target

    @property
    def transfers(self) -> tuple[Transfer, ...]:
        written = Transfer(self.target, is_write=True)
        return (Transfer(self.target, is_write=False), written) if self.add else (written,)

    @property
    def word(self) -> str:
        return "add" if self.add else "store"

    def text(self, name: Namer) -> str:
        return f"{_spelt(self.target, name)} {'+=' if self.add else '='} {name(self.source)}"


@dataclass(frozen=True)
class Elementwise(Definition):
    """An elementwise function of tiles. With no operands it fills a new buffer."""

    formula: Formula
    operands: tuple[Value, ...]

    @property
    def inputs(self) -> tuple[Value, ...]:
        return self.operands

    @property
    def word(self) -> str:
        return self.formula.word

    def right_side(self, name: Namer) -> str:
        return self.formula.template.format(*map(name, self.operands))


@dataclass(frozen=True)
class Iota(Definition):
    """The absolute positions along the result's one dim."""

    @property
    def word(self) -> str:
        return "coords"

    def right_side(self, name: Namer) -> str:
        return f"coords({self.result.axes[0]})"


@dataclass(frozen=True)
class Evaluate(Definition):
    """An expression, as a tile with no axes."""

    expression: Expression

    @property
    def expressions(self) -> tuple[Expression, ...]:
        return (self.expression,)

    @property
    def word(self) -> str:
        return "position"

    def right_side(self, name: Namer) -> str:
        return expressions.show(self.expression)


def variable_of(scalar: Value) -> Variable:
    """How expressions refer to the result of a ReadScalar."""
    return Variable(scalar.number, scalar.dtype == "bool", scalar.varies_with)


@dataclass(frozen=True)
class ReadScalar(Definition):
    """A tile with no axes, as a `variable` for expressions. An integer saturates on the way."""

    source: Value

    @cached_property
    def variable(self) -> Variable:
        return variable_of(self.result)

    def saturated(self, cell: Array, xp: ModuleType) -> Array:
        """The variable's value, in NumPy or JAX."""
        if self.variable.is_test:
            return cell
        most = expressions.LARGEST_VARIABLE
        wide = cell.astype("int32") if self.source.bits < 32 else cell
        clipped: Array = xp.clip(wide, 0 if wide.dtype.kind == "u" else -most, most)
        return clipped.astype("int32")

    @property
    def inputs(self) -> tuple[Value, ...]:
        return (self.source,)

    @property
    def word(self) -> str:
        return "scalar"

    @property
    def is_a_step(self) -> bool:
        return False

    def right_side(self, name: Namer) -> str:
        return f"scalar({name(self.source)})"


@dataclass(frozen=True)
class Contract(Definition):
    """A product of two tiles. `monoid` is "sum" for (+, *), or "min" or "max" for that and +."""

    operands: tuple[Value, Value]
    over: tuple[Dim, ...]
    monoid: str

    @property
    def inputs(self) -> tuple[Value, ...]:
        return self.operands

    @property
    def flops(self) -> Flops:
        widest = max(self.operands, key=lambda value: (value.bits, value.dtype == "f32")).dtype
        # Tensor cores only multiply and add.
        return Flops(2, widest if self.monoid == "sum" else "f32", (*self.result.dims, *self.over))

    @property
    def word(self) -> str:
        return "dot"

    def right_side(self, name: Namer) -> str:
        semiring = "" if self.monoid == "sum" else f" ({self.monoid},+)"
        factors = ", ".join(map(name, self.operands))
        return f"dot({factors}) over {' '.join(axes_of(self.over))}{semiring}"


@dataclass(frozen=True)
class Reduce(Definition):
    """A sum, product, max or min over some dims."""

    source: Value
    over: tuple[Dim, ...]
    monoid: str

    @property
    def inputs(self) -> tuple[Value, ...]:
        return (self.source,)

    @property
    def word(self) -> str:
        return self.monoid

    def right_side(self, name: Namer) -> str:
        return f"{self.monoid}({name(self.source)}) over {' '.join(axes_of(self.over))}"


@dataclass(frozen=True)
class Scan(Definition):
    """Running results along a dim, each including its own cell.

    `formula` is associative, and takes the result so far and then the next cell.
    """

    source: Value
    along: Dim
    formula: Formula
    reverse: bool

    @property
    def inputs(self) -> tuple[Value, ...]:
        return (self.source,)

    @property
    def word(self) -> str:
        return "scan"

    def right_side(self, name: Namer) -> str:
        way = f"{self.formula.word}{', reversed' * self.reverse}"
        return f"scan({name(self.source)}) along {self.along.axis} by {way}"


OPS = (Load, Store, Elementwise, Iota, Evaluate, ReadScalar, Contract, Reduce, Scan)
