"""`Tile`: what a kernel computes with. Each operation on one records a statement."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, cast

import jax
import jax.numpy as jnp
import numpy as np

from tilexplore import dtypes
from tilexplore.errors import Error, brief, flag
from tilexplore.ir.access import Access
from tilexplore.ir.elementwise import Formula, constant
from tilexplore.ir.expressions import Level
from tilexplore.ir.ops import Elementwise, Evaluate, Iota, Load, Reduce, Scan, Store
from tilexplore.ir.types import TF32, accumulator, runnable
from tilexplore.ir.values import REGISTERS, SHARED, Dim, Value, axes_of
from tilexplore.language import axes as by_name
from tilexplore.language import formula, stages
from tilexplore.language.arithmetic import Arithmetic
from tilexplore.language.recorder import current
from tilexplore.maps import arrays
from tilexplore.views.access import as_values


class NoSuchAttribute(Error, AttributeError):
    __module__, __qualname__ = "tilexplore", "Error"


def _in_place(function: Callable[..., Any]) -> Callable[..., Any]:
    """A buffer changes in place, as an array does. Any other tile is a value, like a number."""

    def update(self: "Tile", other: Any) -> "Tile":
        if not self._is_mutable:
            return elementwise(function, (self, other))
        if function in (operator.add, operator.sub):
            self._store(other if function is operator.add else -as_tile(other), add=True)
        else:
            self._store(elementwise(function, (self, other)), add=False)
        return self

    return update


class Tile(Arithmetic):
    """Cells with named axes: part of an operand or a buffer, or the result of an operation."""

    _no_value = (
        "A tile has no value while the kernel is traced, so Python cannot test it, loop over it or "
        "turn it into a number. Choose by cell with tx.apply(jnp.where, test, a, b), join tests "
        "with & and |, and call functions as tx.apply(jnp.exp, tile)."
    )

    def __init__(self, access: Access | Value, *, version: int | None = None) -> None:
        """A part of a buffer has the `version` of the buffer at which it was named."""
        super().__init__()
        self._access = access if isinstance(access, Access) else Access.whole(access)
        self._version = version

    @property
    def axes(self) -> tuple[str, ...]:
        return axes_of(self._access.dims)

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtypes.numpy_dtype(self._access.value.dtype)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{dim.axis}={dim.allotted}" for dim in self._access.dims)
        return f"<Tile {self._access.value.dtype}[{sizes}] in {self._access.value.tier}>"

    def __getattr__(self, name: str) -> NoReturn:
        raise NoSuchAttribute(
            f"A tile has no {name}. It has axes, dtype, astype, load, stage, within, take, rename, "
            "mul, lookup, sum, prod, max, min, argmax, argmin and scan. Tiles line up by axis "
            'name, so none needs a transpose. A mean is a sum over tx.size("k"), and a cumsum is '
            'scan("k", jnp.add).'
        )

    def __matmul__(self, _: Any) -> NoReturn:
        raise Error('A product of tiles names the axis that it sums: tx.dot(a, b, over="k").')

    @property
    def _named_value(self) -> Value | None:
        return self._access.value if self._access.box == self._access.value.dims else None

    @property
    def _root(self) -> Value:
        """The value that a write would change."""
        return self._access.value

    @property
    def _is_mutable(self) -> bool:
        return self._root.mutable

    def _operate(self, function: Callable[..., Any], *operands: Any) -> "Tile":
        return elementwise(function, operands)

    def _as_tile(self) -> "Tile":
        return self

    def _readable(self) -> Access:
        self._require_live()
        if self._version not in (None, current().versions.get(self._access.value, 0)):
            raise Error(
                "This part of a buffer was named before the buffer last changed, so it could mean "
                "the old cells or the new. Keep the old with x[...].load(), or index it again."
            )
        return self._access

    def _target(self) -> Access:
        self._require_live()
        return self._access

    def _in_registers(self) -> Value:
        """Each use of a tile that lies in memory reads it again."""
        access = self._readable()
        is_there = access.value.tier == REGISTERS and access.is_whole
        return access.value if is_there else self._load(access)

    def _as_factor(self) -> Value:
        return self._in_registers()

    @staticmethod
    def _load(access: Access, *, held: bool = False, lanes: Any = None, **where: Any) -> Value:
        recorder = current()
        result = recorder.value(access.dims, access.value.dtype, **where)
        return recorder.define(Load, result, access, held, lanes)

    def _derived(self, access: Access) -> "Tile":
        versions = current().versions
        version = versions.get(access.value, 0) if self._version is None else self._version
        return Tile(access, version=version)

    def _narrowed(self, cuts: Mapping[str, Level]) -> "Tile":
        self._require_live()
        return self._derived(self._access.cut(cuts))

    def __getitem__(self, key: Any) -> "Tile":
        return self._narrowed(_cuts_of(key))

    def _was_changed_in(self, whole: "Tile", cuts: Mapping[str, Level]) -> bool:
        """Python ends x[block] += y by assigning back the part that it has just changed."""
        is_part = self._access == whole._access.cut(cuts)
        return is_part and self._version == current().versions.get(self._root, 0) > 0

    def __setitem__(self, key: Any, source: Any) -> None:
        cuts = _cuts_of(key)
        if not (isinstance(source, Tile) and source._was_changed_in(self, cuts)):
            self._narrowed(cuts)._store(source, add=False)
        self._catch_up()

    def _catch_up(self) -> None:
        """A part that has been written through means the new cells."""
        self._version = self._version if self._version is None else current().versions[self._root]

    def _store(self, source: Any, *, add: bool) -> None:
        recorder, buffer, target = current(), self._root, self._target()
        if not buffer.mutable:
            raise Error(
                f"{recorder.names.get(buffer.number, 'This tile')} is read-only. Only outputs, and "
                "buffers from zeros, full and scratch, can change: write to one of those. To "
                'update an operand in place, list it among the outputs with a !, as in "-> s d!".'
            )
        if add and buffer.dtype == "bool":
            raise Error("Booleans cannot be added to. Count in an i32 buffer, and compare with 0.")
        value = as_tile(source, buffer.dtype)._in_registers()
        if extra := by_name.align(target.dims, value.dims)[len(target.dims) :]:
            raise Error(
                f"This tile has axis {extra[0].axis}, and its destination has only "
                f"({' '.join(axes_of(target.dims))}). Reduce it first, as in "
                f'.sum("{extra[0].axis}").'
            )
        recorder.emit(Store(target, value, add, site=recorder.site()))
        recorder.versions[buffer] = recorder.versions.get(buffer, 0) + 1
        self._catch_up()

    __iadd__, __isub__ = _in_place(operator.add), _in_place(operator.sub)
    __imul__, __itruediv__ = _in_place(operator.mul), _in_place(operator.truediv)
    __ifloordiv__, __imod__ = _in_place(operator.floordiv), _in_place(operator.mod)
    __iand__, __ior__ = _in_place(operator.and_), _in_place(operator.or_)
    __ixor__, __ipow__ = _in_place(operator.xor), _in_place(operator.pow)
    __ilshift__, __irshift__ = _in_place(operator.lshift), _in_place(operator.rshift)

    def astype(self, dtype: Any) -> "Tile":
        """A cast. "tf32" rounds to 10 bits of mantissa, and a product of two is priced as such."""
        name = TF32 if dtypes.name_of(dtype) == TF32 else runnable(dtype)
        value = self._in_registers()
        if name == value.dtype and not value.mutable:
            return Tile(value)
        if name == TF32:
            return elementwise(formula.tf32, (Tile(value),), dtype=TF32)
        return elementwise(formula.astype, (Tile(value), name))

    def load(self, *, lanes: Any = None) -> "Tile":
        """Read the tile into registers, once. From a stage, `lanes` says which lane takes what."""
        access = self._readable()
        if lanes is not None and not access.value.stage:
            raise Error(
                "lanes= counts conflicts in shared memory, so it needs a tile from stage()."
            )
        return Tile(self._load(access, held=True, lanes=lanes))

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
        access = self._readable()
        if swizzle is None and layout is None and not pad:
            swizzle = current().swizzles.get(access.value)  # type: ignore[assignment]
        plan = stages.plan(access.dims, access.value.dtype, layout, swizzle, pad, vector, depth)
        lanes = "rows" if lanes is None and vector else lanes
        return Tile(self._load(access, held=True, lanes=lanes, tier=SHARED, stage=plan))

    def within(self, axis: str, start: Any, until: Any = None) -> "Tile":
        """A window whose cell i is this tile's cell start + i.

        From `until` on, or outside this tile, it reads as 0 and is not written.
        """
        from tilexplore.language.positions import expression_of  # positions become tiles

        access, first = self._readable(), expression_of(start, "A window's start")
        end = None if until is None else expression_of(until, "A window's end")
        return self._derived(by_name.within(access, axis, first, end))

    def take(self, axis: str, positions: Any, *, fill: Any = None) -> "Tile":
        """The cells at the absolute positions along `axis` that an integer tile holds.

        The axes of `positions` replace `axis`. A position outside this tile is refused, unless
        there is a `fill`: it then reads as that, and is not written.
        """
        from tilexplore.language.gathered import Gathered, gathering  # which is a kind of tile

        at = as_tile(positions)
        if not jnp.issubdtype(at.dtype, jnp.integer):
            raise Error(
                f"Positions are whole numbers, but these are {dtypes.name_of(at.dtype)}. Use "
                '.astype("i32").'
            )
        # A write uses the positions as they are now.
        at = at.load() if at._is_mutable and self._is_mutable else Tile(at._in_registers())
        filler = (
            None if fill is None else constant(as_values(fill, self.dtype, (), "fill"), self.dtype)
        )
        cells = Tile(self._load(gathering(self._readable(), axis, at, filler)))
        return Gathered(cells, self, axis, at, filler) if self._is_mutable else cells

    def rename(self, **names: str) -> "Tile":
        """The same cells under other axis names, as in `rename(t="s")`. Each keeps its cut."""
        return self._derived(by_name.renamed(self._readable(), names))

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
        over = by_name.find(source.dims, axes, f"take the {monoid} over") if axes else source.dims
        is_small = monoid in ("sum", "prod") and not jnp.issubdtype(self.dtype, jnp.inexact)
        dtype = accumulator(self.dtype) if is_small else dtypes.name_of(self.dtype)
        result = recorder.value(tuple(dim for dim in source.dims if dim not in over), dtype)
        return Tile(recorder.define(Reduce, result, source, over, monoid))

    def sum(self, *axes: str, **named: Any) -> "Tile":
        """Over the named axes, or over all. Cells past the edge do not count."""
        return self._reduce("sum", axes, named)

    def prod(self, *axes: str, **named: Any) -> "Tile":
        return self._reduce("prod", axes, named)

    def max(self, *axes: str, **named: Any) -> "Tile":
        return self._reduce("max", axes, named)

    def min(self, *axes: str, **named: Any) -> "Tile":
        return self._reduce("min", axes, named)

    def _position_of(self, monoid: str, axis: Any) -> "Tile":
        cells = Tile(self._in_registers())
        dim = by_name.find_one(cells._access.dims, axis, f"take the arg{monoid} along")
        if not dim.extent or jnp.issubdtype(self.dtype, jnp.complexfloating):
            raise Error(
                f"arg{monoid} needs real numbers and at least one, but this is {self!r}. Give "
                f"axis {dim.axis} a cell, or compare abs(tile)."
            )
        best = cells._reduce(monoid, [dim.axis], {})
        return elementwise(formula.position_if_best, (cells, best, iota(dim))).min(dim.axis)

    def argmax(self, axis: str) -> "Tile":
        """The absolute position of the greatest cell: the first of equals, or the first NaN."""
        return self._position_of("max", axis)

    def argmin(self, axis: str) -> "Tile":
        """The absolute position of the least cell: the first of equals, or the first NaN."""
        return self._position_of("min", axis)

    def scan(self, axis: str, function: Callable[[Any, Any], Any], reverse: bool = False) -> "Tile":
        """Running results along an axis of this tile: `scan("n", jnp.add)` is a cumulative sum.

        `function` is associative and elementwise. Floats narrower than f32 are combined in f32.
        """
        is_narrow = jnp.issubdtype(self.dtype, jnp.floating) and self.dtype.itemsize < 4
        recorder, source = current(), (self.astype("f32") if is_narrow else self)._in_registers()
        along, dtype = by_name.find_one(source.dims, axis, "scan along"), runnable(source.dtype)
        step = formula.formula_of(function, [formula.Slot(dtype)] * 2, {})
        if step.dtype != dtype:
            raise Error(
                f"A scan's function must give the type that it takes, but {step.word} makes "
                f'{step.dtype} of {dtype}. Cast the tile first, with .astype("{step.dtype}").'
            )
        result = recorder.value(source.dims, dtype)
        tile = Tile(recorder.define(Scan, result, source, along, step, flag(reverse, "reverse")))
        return tile.astype(self.dtype) if is_narrow else tile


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


def _cuts_of(key: Any) -> Mapping[str, Level]:
    if key is Ellipsis:
        return {}
    if not isinstance(key, Box):
        raise Error(
            f"A tile is indexed by a loop's region, as in x[block], or by x[...]; got "
            f"{brief(key)}. For other positions, use within or take."
        )
    key._require_live()
    return key._cuts


def iota(dim: Dim) -> Tile:
    """The absolute position of each cell along a dim."""
    recorder = current()
    local = Tile(recorder.define(Iota, recorder.value((dim,), "i32")))
    if shard := recorder.shards.get(dim.kernel_axis):
        origin = recorder.define(Evaluate, recorder.value((), "i32"), shard.origin)
        return elementwise(operator.add, (local, Tile(origin)))
    return local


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
    function: Any,
    arguments: Sequence[Any],
    named: Mapping[str, Any] | None = None,
    dtype: str | None = None,
) -> Tile:
    recorder = current()
    operands: list[Value] = []
    listed = [_argument(each, operands) for each in arguments]
    keywords = {name: _argument(each, operands) for name, each in (named or {}).items()}
    if any(each.dtype == "u32" for each in operands):  # JAX takes a Python int for an i32
        listed = [np.uint32(x) if type(x) is int and 2**31 <= x < 2**32 else x for x in listed]
    traced = formula.formula_of(function, listed, keywords)
    dims = by_name.align(*sorted((each.dims for each in operands), key=len, reverse=True))
    result = recorder.value(dims, dtype or traced.dtype)
    return Tile(recorder.define(Elementwise, result, traced, tuple(operands)))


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
    return Tile(recorder.define(Elementwise, recorder.value((), traced.dtype), traced, ()))
