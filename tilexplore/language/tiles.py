"""`Tile`: what a kernel computes with. Each operation on one records a statement."""

import operator
from collections.abc import Callable, Mapping, Sequence
from types import EllipsisType
from typing import NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from tilexplore import dtypes
from tilexplore.errors import Error
from tilexplore.ir.access import Access
from tilexplore.ir.elementwise import constant
from tilexplore.ir.ops import Load, Store
from tilexplore.ir.types import TF32, runnable
from tilexplore.ir.values import REGISTERS, Stage, Value, axes_of
from tilexplore.language import axes as by_name
from tilexplore.language import cellwise, formula, reductions, stages
from tilexplore.language.arithmetic import Arithmetic, Number, Whole
from tilexplore.language.boxes import Box, Cuts, cuts_of
from tilexplore.language.recorder import current
from tilexplore.maps.base import Map
from tilexplore.views.access import as_values


class NoSuchAttribute(Error, AttributeError):
    """A refusal that hasattr understands too."""

    __module__, __qualname__ = "tilexplore", "Error"


def _negated(given: Arithmetic | Number, dtype: np.dtype) -> Arithmetic:
    """What `-=` adds to a buffer. An integer is cast first, as it would wrap in its own type."""
    is_large = isinstance(given, int) and abs(given) >= 2**31
    tile = as_tile(given, dtypes.name_of(dtype) if is_large else None)
    are_floats = all(jnp.issubdtype(each, jnp.inexact) for each in (tile.dtype, dtype))
    if dtype.kind == "b":  # which the store refuses
        return tile
    return elementwise(operator.neg, [tile if are_floats else tile.astype(dtype)])


def _in_place(function: object) -> Callable[["Tile", Arithmetic | Number], "Tile"]:
    """A buffer changes in place, as an array does. Any other tile is a value, like a number."""

    def update(self: "Tile", other: Arithmetic | Number) -> "Tile":
        if not self._is_mutable:
            return elementwise(function, (self, other))
        if function in (operator.add, operator.sub):
            self._store(
                other if function is operator.add else _negated(other, self.dtype), add=True
            )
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
    def dtype(self) -> np.dtype:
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

    def __matmul__(self, _: object) -> NoReturn:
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

    def _operate(self, function: object, *operands: object) -> "Tile":
        return elementwise(function, operands)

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

    def _to_stage(self) -> Access:
        return self._readable()

    @staticmethod
    def _load(
        access: Access,
        *,
        held: bool = False,
        lanes: str | Map | None = None,
        stage: Stage | None = None,
    ) -> Value:
        recorder = current()
        result = recorder.value(access.dims, access.value.dtype, stage=stage)
        return recorder.define(Load, result, access, held, lanes)

    def _derived(self, access: Access) -> "Tile":
        versions = current().versions
        version = versions.get(access.value, 0) if self._version is None else self._version
        return Tile(access, version=version)

    def _narrowed(self, cuts: Cuts) -> "Tile":
        self._require_live()
        return self._derived(self._access.cut(cuts))

    def __getitem__(self, key: Box | EllipsisType) -> "Tile":
        return self._narrowed(cuts_of(key))

    def _was_changed_in(self, whole: "Tile", cuts: Cuts) -> bool:
        """Python ends x[block] += y by assigning back the part that it has just changed."""
        is_part = self._access == whole._access.cut(cuts)
        return is_part and self._version == current().versions.get(self._root, 0) > 0

    def __setitem__(self, key: Box | EllipsisType, source: Arithmetic | Number) -> None:
        cuts = cuts_of(key)
        if not (isinstance(source, Tile) and source._was_changed_in(self, cuts)):
            self._narrowed(cuts)._store(source, add=False)
        self._catch_up()

    def _catch_up(self) -> None:
        """A part that has been written through means the new cells."""
        self._version = self._version if self._version is None else current().versions[self._root]

    def _store(self, source: Arithmetic | Number, *, add: bool) -> None:
        recorder, buffer, target = current(), self._root, self._target()
        if buffer in recorder.tentative and buffer.dims:
            raise Error(
                "Cells that were taken cannot be written through a window or a rename on the axes "
                "of their positions. Apply that to the positions, and then take."
            )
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

    def astype(self, dtype: DTypeLike) -> "Tile":
        """A cast. "tf32" rounds to 10 bits of mantissa, and a product of two is priced as such."""
        name = TF32 if dtypes.name_of(dtype) == TF32 else runnable(dtype)
        value = self._in_registers()
        if name == value.dtype and not value.mutable:
            return Tile(value)
        if name == TF32:
            return elementwise(formula.tf32, (Tile(value),), dtype=TF32)
        return elementwise(formula.astype, (Tile(value), name))

    def load(self, *, lanes: str | Map | None = None) -> "Tile":
        """Read the tile into registers, once. From a stage, `lanes` says which lane takes what."""
        access = self._readable()
        if lanes is not None and not access.value.stage:
            raise Error(
                "lanes= counts conflicts in shared memory, so it needs a tile from stage()."
            )
        return Tile(self._load(access, held=True, lanes=lanes))

    def stage(
        self,
        layout: stages.GivenLayout = None,
        *,
        swizzle: int | None = None,
        pad: int = 0,
        vector: int | None = None,
        depth: int = 1,
        lanes: str | Map | None = None,
    ) -> "Tile":
        """Copy the tile into shared memory: row-major, or swizzled, padded or under any layout.

        A lane moves `vector` values at once, and `depth` buffers take turns.
        """
        access = self._to_stage()
        is_plain = swizzle is None and layout is None and not pad
        lent = current().swizzles.get(access.value) if is_plain else swizzle
        plan = stages.plan(access.dims, access.value.dtype, layout, lent, pad, vector, depth)
        lanes = "rows" if lanes is None and vector else lanes
        return Tile(self._load(access, held=True, lanes=lanes, stage=plan))

    def within(self, axis: str, start: Whole, until: Whole | None = None) -> "Tile":
        """A window whose cell i is this tile's cell start + i.

        From `until` on, or outside this tile, it reads as 0 and is not written.
        """
        from tilexplore.language.positions import expression_of  # positions become tiles

        access, first = self._readable(), expression_of(start, "A window's start")
        end = None if until is None else expression_of(until, "A window's end")
        return self._derived(by_name.within(access, axis, first, end))

    def take(self, axis: str, positions: Whole, *, fill: Number | None = None) -> "Tile":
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

    def mul(self, scales: "Tile | Number | None") -> "Tile":
        """Attach scales to a tile in memory, to be applied when it is read. Calls stack."""
        from tilexplore.language.scaled import with_scales

        return self if scales is None else with_scales(self, scales)

    def lookup(self, table: "Tile") -> "Tile":
        """Take a tile in memory as indices into a table."""
        from tilexplore.language.scaled import with_table

        return with_table(self, table)

    def _reduce(self, monoid: str, axes: tuple[str, ...], named: Mapping[str, object]) -> "Tile":
        if named:
            raise Error(f'{monoid} takes axis names, as in .{monoid}("k"), and no {min(named)}=.')
        source = self._in_registers()
        over = by_name.find(source.dims, axes, f"take the {monoid} over") if axes else source.dims
        return Tile(reductions.reduce(source, monoid, over))

    def sum(self, *axes: str, **named: object) -> "Tile":
        """Over the named axes, or over all. Cells past the edge do not count."""
        return self._reduce("sum", axes, named)

    def prod(self, *axes: str, **named: object) -> "Tile":
        return self._reduce("prod", axes, named)

    def max(self, *axes: str, **named: object) -> "Tile":
        return self._reduce("max", axes, named)

    def min(self, *axes: str, **named: object) -> "Tile":
        return self._reduce("min", axes, named)

    def argmax(self, axis: str) -> "Tile":
        """The absolute position of the greatest cell: the first of equals, or the first NaN."""
        return Tile(reductions.position_of_best(self._in_registers(), "max", axis))

    def argmin(self, axis: str) -> "Tile":
        """The absolute position of the least cell: the first of equals, or the first NaN."""
        return Tile(reductions.position_of_best(self._in_registers(), "min", axis))

    def scan(
        self,
        axis: str,
        function: Callable[[jax.Array, jax.Array], jax.Array],
        reverse: bool = False,
    ) -> "Tile":
        """Running results along an axis of this tile: `scan("n", jnp.add)` is a cumulative sum.

        `function` is associative and elementwise. Floats narrower than f32 are combined in f32.
        """
        is_narrow = jnp.issubdtype(self.dtype, jnp.floating) and self.dtype.itemsize < 4
        source = (self.astype("f32") if is_narrow else self)._in_registers()
        tile = Tile(reductions.scan(source, axis, function, reverse))
        return tile.astype(self.dtype) if is_narrow else tile


def elementwise(
    function: object,
    arguments: Sequence[object],
    named: Mapping[str, object] | None = None,
    dtype: str | None = None,
) -> Tile:
    return Tile(cellwise.elementwise(function, arguments, named, dtype))


def as_tile(given: object, dtype: str | None = None) -> Tile:
    """A position becomes a tile with no axes, and a plain number one of `dtype`."""
    if isinstance(given, Tile):
        return given
    return Tile(
        given._in_registers() if isinstance(given, Arithmetic) else cellwise.filled(given, dtype)
    )
