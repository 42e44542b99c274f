"""A tile that bounces through shared memory, from an opaque fragment to a known one."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tilexplore import online
from tilexplore.display import Shown
from tilexplore.errors import Error, brief, integer, integers
from tilexplore.gpu.banks import BankConflicts, bank_conflicts
from tilexplore.lazy import pytree
from tilexplore.maps.arrays import Array, Ints, canonical, is_kind, namespace, open_grid
from tilexplore.maps.base import Map
from tilexplore.maps.layout import Layout
from tilexplore.maps.threads import Fragment
from tilexplore.notation.instructions.digits import COL, ROW, from_digits
from tilexplore.views.access import as_array

ROWS_PER_LANE = {"contiguous": 1, "split_rows": 2}
LARGEST = 2**16
CMMA, FRAGMENT = "cmma", "fragment"


@dataclass(frozen=True)
class Whitebox:
    """A fragment whose layout is known.

    Each lane holds `height` rows of `width` adjacent cells, and `sharing` lanes share a row.
    """

    shape: tuple[int, int]
    name: str
    lanes: int

    @classmethod
    def of(cls, shape: object, name: object, lanes: object = 32) -> "Whitebox":
        sides, count = integers(shape, "An extent", least=1), integer(lanes, "lanes", least=1)
        if not isinstance(name, str) or name not in ROWS_PER_LANE:
            raise Error(f'A lane layout is "contiguous" or "split_rows", not {brief(name)}.')
        if len(sides) != 2 or sides[0] * sides[1] > LARGEST or count & (count - 1):
            raise Error(
                f"A bounce tile has two axes, up to {LARGEST:,} cells, and a power of two of "
                f"lanes; got shape {sides} and {count} lanes."
            )
        (rows, columns), height = sides, ROWS_PER_LANE[name]
        if rows % height or count * height % rows or columns % (count * height // rows):
            raise Error(
                f"{count} lanes cannot hold a {rows}×{columns} tile as {name!r}. The rows must "
                f"divide {count * height}{', and be even' * (height > 1)}, and the lanes that "
                "share a row must divide its columns. Try (16, 16)."
            )
        return cls((rows, columns), name, count)

    @property
    def height(self) -> int:
        return ROWS_PER_LANE[self.name]

    @property
    def sharing(self) -> int:
        return self.lanes * self.height // self.shape[0]

    @property
    def width(self) -> int:
        return self.shape[1] // self.sharing

    @functools.cached_property
    def map(self) -> Fragment:
        groups = self.lanes // self.sharing
        threads = [(self.sharing, COL, self.width), (groups, ROW, 1)]
        return Fragment(
            *from_digits(threads, [(self.width, COL, 1), (self.height, ROW, groups)]),
            self.lanes,
        )

    @functools.cached_property
    def slots(self) -> Ints:
        """For each (lane, register), its offset in the row-major slot."""
        lane, register = open_grid((self.lanes, self.height * self.width))
        row, column = self.map.apply((register, lane, 0)).outputs
        return np.broadcast_to(row * self.shape[1] + column, (self.lanes, self.height * self.width))

    @property
    def distances(self) -> list[int]:
        """Of the shuffles in a row reduction, in order."""
        return [self.sharing >> n for n in range(1, self.sharing.bit_length())]

    def reduction(self, registers: Array, monoid: str) -> Iterator[Array]:
        """Each lane's result for each of its rows: alone, after each shuffle, once broadcast."""
        xp, lane = namespace(registers), np.arange(self.lanes)
        held = getattr(registers.reshape(self.lanes, self.height, self.width), monoid)(axis=2)
        yield held
        for distance in self.distances:
            held = (xp.maximum if monoid == "max" else xp.add)(held, held[lane ^ distance])
            yield held
        yield held[lane - lane % self.sharing]


@pytree
@dataclass(frozen=True, init=False, eq=False, repr=False)
class BounceTile(Shown):
    """Three copies of a tile: opaque `cmma`, a slot in `shared`, and the lanes' `fragment`.

    >>> tile = BounceTile(np.arange(64.0).reshape(8, 8)).cmma_to_fragment()
    >>> tile.fragment[5].tolist(), tile.row_max()[:2].tolist()
    ([10.0, 11.0], [7.0, 15.0])

    It starts in `cmma`, from a matrix or as zeros of a shape. Each operation gives a new tile.
    """

    _cmma: Any
    _shared: Any
    _fragment: Any
    _box: Whitebox
    # The copy that a write has left behind, if any.
    _stale: str | None

    def __init__(self, values: ArrayLike, layout: str = "contiguous", *, lanes: int = 32) -> None:
        box = Whitebox.of(values, layout, lanes) if isinstance(values, tuple) else None
        array = np.zeros(box.shape, np.float32) if box else as_array(values, "A bounce tile")
        box = box or Whitebox.of(array.shape, layout, lanes)
        is_float = is_kind(array.dtype, np.floating)
        array = array.astype(canonical(array.dtype) if is_float else "float32")
        blank = namespace(array).zeros(array.size, array.dtype)
        vars(self).update(
            _cmma=array, _shared=blank, _fragment=blank[box.slots], _box=box, _stale=FRAGMENT
        )

    def tree_flatten(self) -> tuple[tuple[Any, ...], Any]:
        return (self._cmma, self._shared, self._fragment), (self._box, self._stale)

    @classmethod
    def tree_unflatten(cls, static: Any, copies: Any) -> "BounceTile":
        tile = object.__new__(cls)
        vars(tile).update(
            zip((field.name for field in dataclasses.fields(cls)), (*copies, *static), strict=True)
        )
        return tile

    def _with(self, **changes: object) -> "BounceTile":
        tile = object.__new__(BounceTile)
        vars(tile).update(vars(self) | changes)
        return tile

    def __repr__(self) -> str:
        state = f"{self._stale} is stale" if self._stale else "in sync"
        return f"<BounceTile {self.shape[0]}×{self.shape[1]}, {self._box.name}, {state}>"

    @property
    def shape(self) -> tuple[int, int]:
        return self._box.shape

    @property
    def layout(self) -> Map:
        """From (register, lane) to a cell of the tile."""
        return self._box.map

    @property
    def _accumulator_dtype(self) -> Any:
        """The type that sums, and figures for whole rows, are kept in."""
        return self._cmma.dtype if self._cmma.dtype.itemsize > 4 else np.dtype("float32")

    def _current_copy(self, copy: str) -> Array:
        if self._cmma.shape != self.shape:
            raise Error(f"This is a batch of tiles, {self._cmma.shape}. Use it inside jax.vmap.")
        if self._stale == copy:
            other = CMMA if copy == FRAGMENT else FRAGMENT
            raise Error(
                f"The {copy} copy of this tile is stale, as the {other} copy was written after it. "
                f"Sync first: tile = tile.{other}_to_{copy}()."
            )
        current: Array = (self._cmma if copy == CMMA else self._fragment).copy()
        return current

    @property
    def cmma(self) -> Array:
        """The tensor core's copy, as a matrix. Which lane has which cell is hidden."""
        return self._current_copy(CMMA)

    @property
    def fragment(self) -> Array:
        """By (lane, register)."""
        return self._current_copy(FRAGMENT)

    @property
    def shared(self) -> Array:
        """The flat, row-major slot. It is current only just after a sync."""
        if self._stale:
            self._current_copy(self._stale)
        slot: Array = self._shared.copy()
        return slot

    def conflicts(self) -> BankConflicts:
        """Of the lanes' reading the slot, an element at a time."""
        slot = Layout(self.shape, (self.shape[1], 1), dtype=self._cmma.dtype)
        return bank_conflicts(slot, self.layout, bytes_per_lane=self._cmma.dtype.itemsize)

    def _operand(self, given: object, shape: tuple[int, ...], what: str) -> Any:
        array = as_array(given, what)
        if array.shape not in (shape, ()):
            raise Error(f"{what} must have shape {shape} for this tile, but has {array.shape}.")
        return namespace(array).broadcast_to(array, shape)

    def _in_cmma(self, values: Array) -> "BounceTile":
        return self._with(_cmma=values.astype(self._cmma.dtype), _stale=FRAGMENT)

    def _in_lanes(self, registers: Array) -> "BounceTile":
        return self._with(_fragment=registers.astype(self._cmma.dtype), _stale=CMMA)

    def copy_from(self, values: ArrayLike) -> "BounceTile":
        """Load `cmma` from a matrix."""
        return self._in_cmma(self._operand(values, self.shape, "The matrix"))

    def fill_zero(self) -> "BounceTile":
        return self.copy_from(0)

    init_zero = fill_zero

    def mma(self, a: "ArrayLike | BounceTile", b: "ArrayLike | BounceTile") -> "BounceTile":
        """Add `a @ b` to `cmma`. Either may be a bounce tile, whose `cmma` is used."""
        a, b = (
            each.cmma if isinstance(each, BounceTile) else as_array(each, "A factor")
            for each in (a, b)
        )
        if (
            a.ndim != 2
            or b.ndim != 2
            or (a.shape[0], b.shape[1]) != self.shape
            or a.shape[1] != b.shape[0]
        ):
            raise Error(
                f"Factors of shapes {a.shape} and {b.shape} do not multiply to this tile's "
                f"{self.shape}."
            )
        wide = self._accumulator_dtype
        return self._in_cmma(self.cmma.astype(wide) + a.astype(wide) @ b.astype(wide))

    def cmma_to_fragment(self) -> "BounceTile":
        """Store `cmma` to the slot, from which each lane reads its cells."""
        slot = self.cmma.ravel()
        return self._with(_shared=slot, _fragment=slot[self._box.slots], _stale=None)

    def fragment_to_cmma(self) -> "BounceTile":
        """Each lane writes its cells to the slot, from which `cmma` is loaded."""
        return self.write_fragment_to(self)

    def write_fragment_to(self, destination: "BounceTile") -> "BounceTile":
        """The destination, with these lanes' values in its `cmma`, by way of its own slot."""
        if not isinstance(destination, BounceTile) or destination.shape != self.shape:
            raise Error(
                f"{self!r} can be written to a BounceTile of its shape, not {brief(destination)}."
            )
        slot = self.fragment.ravel()[np.argsort(self._box.slots, axis=None)].astype(
            destination._cmma.dtype
        )
        stale = None if destination is self else FRAGMENT
        return destination._with(_shared=slot, _cmma=slot.reshape(self.shape), _stale=stale)

    def _reduced(self, monoid: str) -> Array:
        *_, held = self._box.reduction(self.fragment.astype(self._accumulator_dtype), monoid)
        rows: Array = held[:: self._box.sharing].T.ravel()
        return rows

    def row_max(self) -> Array:
        """One value per row: each lane reduces its own cells, and shuffles do the rest."""
        return self._reduced("max")

    def row_sum(self) -> Array:
        return self._reduced("sum")

    def _by_row(
        self, function: Callable[[Array, Array], Array], given: object, what: str
    ) -> "BounceTile":
        rows = self._operand(given, self.shape[:1], what).astype(self._accumulator_dtype)
        return self._in_lanes(
            function(
                self.fragment.astype(self._accumulator_dtype),
                rows[self._box.slots // self.shape[1]],
            )
        )

    def exp_diff(self, top: ArrayLike) -> "BounceTile":
        """exp of each cell less its row's `top`."""
        return self._by_row(online.exp_diff, top, "top")

    def rowwise_scale(self, factors: ArrayLike) -> "BounceTile":
        return self._by_row(lambda cell, factor: cell * factor, factors, "factors")

    def scale_and_mask(self, scale: ArrayLike, mask: ArrayLike | None = None) -> "BounceTile":
        """Where the matrix `mask` is False, a cell becomes minus infinity."""
        scaled = self.rowwise_scale(scale)
        if mask is None:
            return scaled
        visible = self._operand(mask, self.shape, "The mask")
        if visible.dtype != bool:
            raise Error(
                f"A mask is boolean, with True to attend, but this is {visible.dtype}. Write mask "
                "!= 0."
            )
        return self._in_lanes(online.masked(scaled.fragment, visible.ravel()[self._box.slots]))

    def softmax(
        self,
        destination: "BounceTile",
        top: ArrayLike = -np.inf,
        total: ArrayLike = 0.0,
        *,
        scale: ArrayLike = 1.0,
        mask: ArrayLike | None = None,
    ) -> tuple["BounceTile", Array, Array, Array]:
        """One online step on the scores in `cmma`.

        Gives the destination with the weights, the new `top` and `total`, and the rescale factor.
        """
        top, total = (
            self._operand(each, self.shape[:1], name).astype(self._accumulator_dtype)
            for each, name in ((top, "top"), (total, "total"))
        )
        scores = self.cmma_to_fragment().scale_and_mask(scale, mask)
        new_top = online.larger(top, scores.row_max())
        weights, factor = scores.exp_diff(new_top), online.exp_diff(top, new_top)
        return (
            weights.write_fragment_to(destination),
            new_top,
            factor * total + weights.row_sum(),
            factor,
        )
