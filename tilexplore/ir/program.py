"""The Program: a tree of statements over named axes. Back ends read nothing else."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from tilexplore import dtypes
from tilexplore.ir import expressions
from tilexplore.ir.elementwise import Formula
from tilexplore.ir.expressions import Expression, Indices, Level, combine
from tilexplore.ir.operands import Operand, Packing
from tilexplore.ir.sites import Site
from tilexplore.maps.base import Map

GLOBAL, SHARED, REGISTERS = "global", "shared", "registers"


class Dim(NamedTuple):
    """An axis of a tile: all of it, or the current tile of the level that `cut` it."""

    axis: str
    extent: int
    cut: Level | None = None

    @property
    def length(self) -> int:
        return self.cut.span if self.cut else self.extent

    @property
    def allotted(self) -> int:
        """Memory is set aside for the tile size asked for, however small the array is."""
        return self.cut.tile if self.cut else self.extent

    @property
    def is_ragged(self) -> bool:
        return self.cut is not None and self.cut.reach > self.extent

    @property
    def start(self) -> Expression:
        return expressions.start_of(self.cut)

    @property
    def stop(self) -> Expression:
        return expressions.stop_of(self.cut, self.extent)

    def cells(self, at: Indices) -> range:
        return range(expressions.evaluate(self.start, at), expressions.evaluate(self.stop, at))


def axes_of(dims: Sequence[Dim]) -> tuple[str, ...]:
    return tuple(dim.axis for dim in dims)


@dataclass(frozen=True)
class Stage:
    """How a tile lies in shared memory: `depth` buffers, each of `slots` elements.

    The layout `is_given` by the user, or else comes from `swizzle` or `pad`.
    """

    layout: Map
    slots: int
    vector: int | None
    depth: int
    description: str = field(compare=False)
    is_given: bool = False
    swizzle: int | str | None = None
    pad: int = 0


@dataclass(frozen=True)
class Value:
    """An operand, a buffer or the result of a statement. A `repeated` axis has one real cell."""

    number: int
    dims: tuple[Dim, ...]
    dtype: str
    tier: str = REGISTERS
    mutable: bool = False
    stage: Stage | None = None
    repeated: frozenset[str] = frozenset()
    packing: Packing | None = None

    def __hash__(self) -> int:
        return self.number

    @cached_property
    def axes(self) -> tuple[str, ...]:
        return axes_of(self.dims)

    @cached_property
    def bits(self) -> int:
        return dtypes.bits_of(self.dtype)

    @property
    def allotted_bytes(self) -> int:
        if self.stage:
            return -(-self.stage.slots * self.bits // 8) * self.stage.depth
        return -(-math.prod(dim.allotted for dim in self.dims) * self.bits // 8)


class Window(NamedTuple):
    """Position p reads position p + shift, or 0 unless that lies from `low` up to `high`.

    `base` is the level that had cut the axis when the window was placed.
    """

    axis: str
    shift: Expression
    low: Expression
    high: Expression
    base: Level | None


@dataclass(frozen=True)
class Part:
    """The cells of a value that some loops pick out. `box` has a Dim for each axis of the value."""

    value: Value
    box: tuple[Dim, ...]
    windows: tuple[Window, ...] = ()

    @cached_property
    def dims(self) -> tuple[Dim, ...]:
        return tuple(dim for dim in self.box if not (dim.cut and dim.cut.single))

    def window(self, axis: str) -> Window | None:
        return next((window for window in self.windows if window.axis == axis), None)

    def bounds(self, dim: Dim) -> tuple[Expression, Expression]:
        """The positions of the value that are touched. The second may be below the first."""
        window = self.window(dim.axis)
        if window is None:
            return dim.start, dim.stop
        start, stop = (combine("+", end, window.shift) for end in (dim.start, dim.stop))
        return combine("max", start, window.low), combine("min", stop, window.high)

    def is_cut_by(self, level: Level) -> bool:
        """Whether each iteration of that loop keeps to its own tile of the value."""
        for dim in self.box:
            window = self.window(dim.axis)
            cut = window.base if window else dim.cut
            if cut and level in cut.chain:
                return True
        return False


class Pick(NamedTuple):
    """A Load's position on one axis comes from a tile. With no `fill`, out of range is a fault."""

    axis: str
    positions: Value
    fill: Any


class Read(NamedTuple):
    """These bits for each cell of `dims`, or for each block of these `sides` that they touch."""

    bits: Any
    dims: tuple[Dim, ...]
    sides: Mapping[str, int]

    def spans(self, part: Part) -> dict[str, tuple[Expression, Expression]]:
        """Along each axis, the first cell or block, and one past the last."""
        found = {}
        for dim in self.dims:
            (low, high), side = part.bounds(dim), self.sides.get(dim.axis, 1)
            if side > 1:
                touched = combine(
                    "-", combine("//", combine("+", high, side - 1), side), combine("//", low, side)
                )
                low, high = 0, combine("*", touched, combine(">", high, low))
            found[dim.axis] = low, high
        return found


class Lanes(NamedTuple):
    """What one run of a Load costs the banks of shared memory."""

    ways: int
    wavefronts: int


@dataclass(frozen=True)
class Located:
    site: Site = field(compare=False, kw_only=True)


@dataclass(frozen=True)
class Load(Located):
    """Unless it is `held`, the tile streams into the statement that uses it."""

    result: Value
    source: Part
    held: bool = False
    pick: Pick | None = None
    lanes: Lanes | None = None

    @property
    def read_dims(self) -> tuple[Dim, ...]:
        """A cell is read for each cell of these."""
        dims = self.result.dims if self.pick else self.source.box
        own = self.pick.positions.axes if self.pick else ()
        return tuple(d for d in dims if d.axis in own or d.axis not in self.source.value.repeated)

    def reads(self) -> list["Read"]:
        """What one run takes from memory."""
        value, dims = self.source.value, self.read_dims
        if value.packing is None:
            return [Read(value.bits, dims, {})]
        bits, block_bits, block, read_bits = value.packing
        sides = dict(zip(value.axes, block, strict=False))
        scattered = (self.pick.axis, *self.pick.positions.axes) if self.pick else ()
        whole = {axis: side for axis, side in sides.items() if side > 1 and axis not in scattered}
        return [Read(bits, dims, {}), Read(block_bits, dims, whole), Read(read_bits, (), {})]


@dataclass(frozen=True)
class Store(Located):
    target: Part
    source: Value
    add: bool


@dataclass(frozen=True)
class Apply(Located):
    """With no operands, it allocates and fills."""

    result: Value
    formula: Formula
    operands: tuple[Value, ...]


@dataclass(frozen=True)
class Coords(Located):
    """The absolute positions along the result's one axis."""

    result: Value


@dataclass(frozen=True)
class Scalar(Located):
    result: Value
    expression: Expression


@dataclass(frozen=True)
class Contract(Located):
    """`monoid` is "sum" for (+, *), or "min" or "max" for that and +."""

    result: Value
    operands: tuple[Value, Value]
    over: tuple[Dim, ...]
    monoid: str


@dataclass(frozen=True)
class Reduce(Located):
    result: Value
    source: Value
    over: tuple[Dim, ...]
    monoid: str


@dataclass(frozen=True)
class Loop(Located):
    """Nested loops, outermost first. Those of the `grid` number blocks; others run inside one."""

    levels: tuple[Level, ...]
    grid: bool
    body: tuple["Statement", ...]


@dataclass(frozen=True)
class When(Located):
    """A shortcut skips only work that would change nothing."""

    test: Expression
    body: tuple["Statement", ...]
    is_shortcut: bool = False


Leaf: TypeAlias = Load | Store | Apply | Coords | Scalar | Contract | Reduce
Statement: TypeAlias = Leaf | Loop | When
Path: TypeAlias = tuple[Loop | When, ...]


def leaves(body: Sequence[Statement], path: Path = ()) -> Iterator[tuple[Leaf, Path]]:
    """Each simple statement, with the loops and tests around it."""
    for statement in body:
        if isinstance(statement, Loop | When):
            yield from leaves(statement.body, (*path, statement))
        else:
            yield statement, path


def levels_on(path: Path) -> list[Level]:
    return [level for each in path if isinstance(each, Loop) for level in each.levels]


def parts_read(leaf: Leaf) -> list[Part]:
    def whole(*values: Value) -> list[Part]:
        return [Part(value, value.dims) for value in values]

    if isinstance(leaf, Load):
        return [leaf.source, *(whole(leaf.pick.positions) if leaf.pick else ())]
    if isinstance(leaf, Store | Reduce):
        return whole(leaf.source)
    return whole(*leaf.operands) if isinstance(leaf, Apply | Contract) else []


def changed(leaf: Leaf) -> Part:
    return leaf.target if isinstance(leaf, Store) else Part(leaf.result, leaf.result.dims)


def stores_in(body: Sequence[Statement]) -> list[Store]:
    """The stores to buffers that outlive this body."""
    inside = [leaf for leaf, _ in leaves(body)]
    own = {leaf.result for leaf in inside if not isinstance(leaf, Store)}
    return [leaf for leaf in inside if isinstance(leaf, Store) and leaf.target.value not in own]


@dataclass(frozen=True, eq=False)
class Program:
    """`values` has the Value of each operand; `names` has the kernel's own name for some."""

    name: str
    sizes: Mapping[str, int]
    operands: tuple[Operand, ...]
    values: tuple[Value, ...]
    body: tuple[Statement, ...]
    names: Mapping[int, str]

    def name_of(self, value: Value) -> str:
        return self.names.get(value.number, f"%{value.number}")

    @property
    def inputs(self) -> list[tuple[Operand, Value]]:
        return [pair for pair in zip(self.operands, self.values, strict=True) if not pair[0].output]

    @property
    def outputs(self) -> list[tuple[Operand, Value]]:
        return [pair for pair in zip(self.operands, self.values, strict=True) if pair[0].output]

    @property
    def results(self) -> list[tuple[Operand, Value]]:
        return [pair for pair in self.outputs if not pair[0].is_workspace]

    @cached_property
    def leaves(self) -> list[tuple[Leaf, Path]]:
        return list(leaves(self.body))

    @property
    def blocks(self) -> int:
        """In its largest grid."""
        grids = (
            tuple(e for e in path if isinstance(e, Loop) and e.grid) for _, path in self.leaves
        )
        return max(
            (math.prod(level.tiles for level in levels_on(each)) for each in grids), default=0
        )

    @cached_property
    def levels(self) -> list[Level]:
        return list(dict.fromkeys(level for _, path in self.leaves for level in levels_on(path)))
