"""`Tile`: what a kernel computes with. Each operation on one records a statement."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, cast

import jax
import jax.numpy as jnp
import numpy as np

from tilexplore import dtypes
from tilexplore.errors import Error, brief
from tilexplore.ir.elementwise import Formula, constant
from tilexplore.ir.expressions import Level
from tilexplore.ir.program import (
    REGISTERS,
    SHARED,
    Apply,
    Dim,
    Load,
    Part,
    Pick,
    Reduce,
    Store,
    Value,
    axes_of,
)
from tilexplore.language import formula, parts, stages
from tilexplore.language.arithmetic import Arithmetic
from tilexplore.language.recorder import current
from tilexplore.maps import arrays
from tilexplore.views.access import as_values


class NoSuchAttribute(Error, AttributeError):
    __module__, __qualname__ = "tilexplore", "Error"


def _in_place(function: Callable[..., Any]) -> Callable[..., Any]:
    """A buffer changes in place, as an array does. Any other tile is a value, like a number."""

    def update(self: "Tile", other: Any) -> "Tile":
        if not self._part.value.mutable:
            return elementwise(function, (self, other))
        if function in (operator.add, operator.sub):
            self._store(
                self._part, other if function is operator.add else -as_tile(other), add=True
            )
        else:
            self._store(self._part, elementwise(function, (self, other)), add=False)
        return self

    return update


class Tile(Arithmetic):
    """Cells with named axes: part of an operand or a buffer, or the result of an operation."""

    _no_value = (
        "A tile has no value while the kernel is traced, so Python cannot test it, loop over it or "
        "turn it into a number. Choose by cell with tx.apply(jnp.where, test, a, b), join tests "
        "with & and |, and call functions as tx.apply(jnp.exp, tile)."
    )

    def __init__(self, part: Part | Value, *, version: int | None = None) -> None:
        """A part of a buffer has the `version` of the buffer at which it was named."""
        super().__init__()
        self._part = part if isinstance(part, Part) else Part(part, part.dims)
        self._version = version

    @property
    def axes(self) -> tuple[str, ...]:
        return axes_of(self._part.dims)

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtypes.numpy_dtype(self._part.value.dtype)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{dim.axis}={dim.allotted}" for dim in self._part.dims)
        return f"<Tile {self._part.value.dtype}[{sizes}] in {self._part.value.tier}>"

    def __getattr__(self, name: str) -> NoReturn:
        raise NoSuchAttribute(
            f"A tile has no {name}. It has axes, dtype, astype, load, stage, within, take, mul, "
            "lookup, sum, prod, max and min. Tiles line up by axis name, so none needs a "
            'transpose, and tx.size("k") is the size of an axis. The manual has recipes for mean, '
            "argmin and cumsum."
        )

    def __matmul__(self, _: Any) -> NoReturn:
        raise Error('A product of tiles names the axis that it sums: tx.dot(a, b, over="k").')

    @property
    def _named_value(self) -> Value | None:
        return self._part.value if self._part.box == self._part.value.dims else None

    def _operate(self, function: Callable[..., Any], *operands: Any) -> "Tile":
        return elementwise(function, operands)

    def _as_tile(self) -> "Tile":
        return self

    def _readable(self) -> Part:
        self._require_live()
        if self._version not in (None, current().versions.get(self._part.value, 0)):
            raise Error(
                "This part of a buffer was named before the buffer last changed, so it could mean "
                "the old cells or the new. Keep the old with x[...].load(), or index it again."
            )
        return self._part

    def _in_registers(self) -> Value:
        """Each use of a tile that lies in memory reads it again."""
        part = self._readable()
        if part.value.tier == REGISTERS and part == Part(part.value, part.value.dims):
            return part.value
        return self._load(part.dims)

    def _as_factor(self) -> Value:
        return self._in_registers()

    def _load(self, dims: tuple[Dim, ...], **options: Any) -> Value:
        recorder, part = current(), self._readable()
        result = recorder.value(dims, part.value.dtype)
        recorder.emit(Load(result, part, site=recorder.site(), **options))
        return result

    def _cut(self, key: Any) -> Part:
        self._require_live()
        if key is Ellipsis:
            return self._part
        if not isinstance(key, Box):
            raise Error(
                f"A tile is indexed by a loop's region, as in x[block], or by x[...]; got "
                f"{brief(key)}. To read at other positions, use within or take."
            )
        key._require_live()
        return parts.cut(self._part, key._cuts)

    def _derived(self, part: Part) -> "Tile":
        versions = current().versions
        version = versions.get(part.value, 0) if self._version is None else self._version
        return Tile(part, version=version)

    def __getitem__(self, key: Any) -> "Tile":
        return self._derived(self._cut(key))

    def __setitem__(self, key: Any, source: Any) -> None:
        target, now = self._cut(key), current().versions.get(self._part.value, 0)
        # Python ends x[block] += y by assigning back the part that it has just changed.
        if type(source) is Tile and source._part == target and source._version == now > 0:
            self._version = self._version if self._version is None else now
        else:
            self._store(target, source, add=False)

    def _store(self, target: Part, source: Any, *, add: bool) -> None:
        self._require_live()
        recorder, buffer = current(), target.value
        if not buffer.mutable or target.windows:
            what = "A window" if target.windows else recorder.names.get(buffer.number, "This tile")
            raise Error(
                f"{what} is read-only. Only outputs, and buffers from zeros, full and scratch, can "
                "change: write to one of those."
            )
        if add and buffer.dtype == "bool":
            raise Error("Booleans cannot be added to. Count in an i32 buffer, and compare with 0.")
        value = as_tile(source, buffer.dtype)._in_registers()
        if extra := parts.align(target.dims, value.dims)[len(target.dims) :]:
            raise Error(
                f"This tile has axis {extra[0].axis}, and its destination has only "
                f"({' '.join(axes_of(target.dims))}). Reduce it first, as in "
                f'.sum("{extra[0].axis}").'
            )
        recorder.emit(Store(target, value, add, site=recorder.site()))
        version = recorder.versions[buffer] = recorder.versions.get(buffer, 0) + 1
        self._version = self._version if self._version is None else version

    __iadd__, __isub__ = _in_place(operator.add), _in_place(operator.sub)
    __imul__, __itruediv__ = _in_place(operator.mul), _in_place(operator.truediv)
    __ifloordiv__, __imod__ = _in_place(operator.floordiv), _in_place(operator.mod)
    __iand__, __ior__ = _in_place(operator.and_), _in_place(operator.or_)
    __ixor__, __ipow__ = _in_place(operator.xor), _in_place(operator.pow)
    __ilshift__, __irshift__ = _in_place(operator.lshift), _in_place(operator.rshift)

    def astype(self, dtype: Any) -> "Tile":
        name, value = runnable(dtype), self._in_registers()
        is_same = name == value.dtype and not value.mutable
        return Tile(value) if is_same else elementwise(formula.astype, (Tile(value), name))

    def load(self, *, lanes: Any = None) -> "Tile":
        """Read the tile into registers, once. From a stage, `lanes` says which lane takes what."""
        part = self._readable()
        if lanes is not None and not part.value.stage:
            raise Error(
                "lanes= counts conflicts in shared memory, so it needs a tile from stage()."
            )
        cost = (
            None if lanes is None else stages.lanes_cost(part.value, part.dims, lanes, store=False)
        )
        return Tile(self._load(part.dims, held=True, lanes=cost))

    def stage(
        self,
        layout: Any = None,
        *,
        swizzle: int | None = None,
        pad: int = 0,
        vector: int | None = None,
        depth: int = 1,
        lanes: Any = None,
    ) -> "Tile":
        """Copy the tile into shared memory: row-major, or swizzled, padded or under any layout.

        A lane moves `vector` values at once, and `depth` buffers take turns.
        """
        recorder, part = current(), self._readable()
        usual = recorder.swizzles.get(part.value) if layout is None and not pad else None
        plan = stages.plan(
            part.dims,
            part.value.dtype,
            layout,
            usual if swizzle is None else swizzle,
            pad,
            vector,
            depth,
        )
        result = recorder.value(part.dims, part.value.dtype, tier=SHARED, stage=plan)
        lanes = "rows" if lanes is None and vector else lanes
        cost = None if lanes is None else stages.lanes_cost(result, part.dims, lanes, store=True)
        recorder.emit(Load(result, part, True, lanes=cost, site=recorder.site()))
        return Tile(result)

    def within(self, axis: str, start: Any, until: Any = None) -> "Tile":
        """A window whose cell i is this tile's cell start + i. From `until` on, or outside, 0."""
        from tilexplore.language.positions import expression_of  # positions become tiles

        dim = parts.find_one(self._readable().dims, axis, "place a window on")
        end = None if until is None else expression_of(until, "A window's end")
        return self._derived(
            parts.within(self._part, dim, expression_of(start, "A window's start"), end)
        )

    def take(self, axis: str, positions: Any, *, fill: Any = None) -> "Tile":
        """Read at the absolute positions along `axis` that an integer tile holds.

        The axes of `positions` replace `axis`. Outside this tile is `fill`, or else refused.
        """
        part, at = self._readable(), as_tile(positions)._in_registers()
        taken = parts.find_one(part.dims, axis, "take along")
        if not jnp.issubdtype(dtypes.numpy_dtype(at.dtype), jnp.integer):
            raise Error(
                f'Positions are whole numbers, but these are {at.dtype}. Use .astype("i32").'
            )
        if part.windows or part.value.repeated & {taken.axis}:
            return self.load().take(axis, Tile(at), fill=fill)
        dims = parts.align(*(at.dims if dim == taken else [dim] for dim in part.dims))
        filler = (
            None if fill is None else constant(as_values(fill, self.dtype, (), "fill"), self.dtype)
        )
        return Tile(self._load(dims, pick=Pick(taken.axis, at, filler)))

    def mul(self, scales: Any) -> "Tile":
        """Attach scales to a tile in memory, to be applied when it is read. Calls stack."""
        from tilexplore.language.scaled import with_scales

        return self if scales is None else with_scales(self, scales)

    def lookup(self, table: "Tile") -> "Tile":
        """Take a tile in memory as indices into a table."""
        from tilexplore.language.scaled import with_table

        return with_table(self, table)

    def _reduce(self, monoid: str, axes: Sequence[Any], named: Mapping[str, Any]) -> "Tile":
        if named:
            raise Error(f'{monoid} takes axis names, as in .{monoid}("k"), and no {min(named)}=.')
        recorder, source = current(), self._in_registers()
        over = parts.find(source.dims, axes, f"take the {monoid} over") if axes else source.dims
        is_small = monoid in ("sum", "prod") and not jnp.issubdtype(self.dtype, jnp.inexact)
        dtype = accumulator(self.dtype) if is_small else source.dtype
        result = recorder.value(tuple(dim for dim in source.dims if dim not in over), dtype)
        recorder.emit(Reduce(result, source, over, monoid, site=recorder.site()))
        return Tile(result)

    def sum(self, *axes: str, **named: Any) -> "Tile":
        """Over the named axes, or over all. Cells past the edge do not count."""
        return self._reduce("sum", axes, named)

    def prod(self, *axes: str, **named: Any) -> "Tile":
        return self._reduce("prod", axes, named)

    def max(self, *axes: str, **named: Any) -> "Tile":
        return self._reduce("max", axes, named)

    def min(self, *axes: str, **named: Any) -> "Tile":
        return self._reduce("min", axes, named)


class Box(Arithmetic):
    """What a tile is indexed by: the innermost level on each of some axes."""

    noun = "region"
    _no_value = (
        'A region is not a number. Ask it for one by axis, as in step.index("k") or '
        'step.start("k"), and index tiles with it, as in x[step].'
    )
    __getitem__ = Arithmetic._refuse_value

    def __init__(self, cuts: Mapping[str, Level]) -> None:
        super().__init__()
        self._cuts = cuts


def runnable(dtype: Any) -> str:
    """The short name of the dtype that JAX would use."""
    return dtypes.name_of(jax.dtypes.canonicalize_dtype(dtypes.numpy_dtype(dtype)))


def accumulator(*types: np.dtype[Any]) -> str:
    """Sums are kept in at least 32 bits."""
    wide = [
        each
        if each.itemsize >= 4
        else np.dtype("f4" if jnp.issubdtype(each, jnp.floating) else "i4")
        for each in types
    ]
    return dtypes.name_of(jnp.result_type(*wide))


def _argument(given: Any, found: list[Value]) -> Any:
    if isinstance(given, Arithmetic):
        found.append(as_tile(given)._in_registers())
        return formula.Slot(found[-1].dtype)
    if isinstance(given, list | tuple) or arrays.is_traced(given) or np.ndim(given):
        raise Error(
            f"A kernel computes on tiles and plain numbers, but got {brief(given, 50)}. Pass an "
            "array, or a number known only at run time, as an operand."
        )
    if isinstance(given, jax.Array | np.ndarray):
        return given.item() if getattr(given, "weak_type", False) else np.asarray(given)[()]
    return given


def elementwise(
    function: Any, arguments: Sequence[Any], named: Mapping[str, Any] | None = None
) -> Tile:
    recorder = current()
    operands: list[Value] = []
    listed = [_argument(each, operands) for each in arguments]
    keywords = {name: _argument(each, operands) for name, each in (named or {}).items()}
    traced = formula.formula_of(function, listed, keywords)
    dims = parts.align(*sorted((each.dims for each in operands), key=len, reverse=True))
    result = recorder.value(dims, traced.dtype)
    recorder.emit(Apply(result, traced, tuple(operands), site=recorder.site()))
    return Tile(result)


def filling(number: Any, dtype: str | None) -> Formula:
    number = _argument(number, [])
    if not isinstance(number, int | float | complex | np.generic):
        raise Error(f"A tile holds numbers, but got {brief(number)}.")
    return formula.formula_of(
        formula.fill, (number, dtype or runnable(np.asarray(number).dtype)), {}
    )


def as_tile(given: Any, dtype: str | None = None) -> Tile:
    """A plain number becomes a tile of `dtype` with no axes."""
    if isinstance(given, Arithmetic):
        return cast(Tile, given._as_tile())
    recorder, traced = current(), filling(given, dtype)
    result = recorder.value((), traced.dtype)
    recorder.emit(Apply(result, traced, (), site=recorder.site()))
    return Tile(result)
