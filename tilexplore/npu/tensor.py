"""`Tensor`: data in one tier of an NPU, and the moves that keep what it means."""

from __future__ import annotations

import dataclasses
import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tilexplore import dtypes, machines
from tilexplore.display import Shown
from tilexplore.errors import Error, brief, integers, is_among
from tilexplore.lazy import DTypeLike, jax, jnp, pytree
from tilexplore.machines import Machine
from tilexplore.maps import arrays
from tilexplore.maps.arrays import Array
from tilexplore.maps.digits import TOP
from tilexplore.maps.mapping import Mapping
from tilexplore.npu import files, indirect, regions, rules, storage
from tilexplore.npu.dma import Dma, check_dma
from tilexplore.npu.placement import Placement
from tilexplore.npu.sequencer import Sequencer
from tilexplore.npu.tile import Tile
from tilexplore.views import access


def _placement(
    tier: str,
    dtype: DTypeLike | None,
    machine: str | Machine,
    half: str | None,
    options: dict[str, object],
) -> Placement:
    name = dtypes.name_of(dtype)
    # Those of 64 bits are for JAX's x64 mode, and `numpy_dtype` refuses a bare width.
    is_doubtful = dtypes.bits_of(name) > 32 or name.removeprefix("b").isdigit()
    own = dtypes.numpy_dtype(name) if is_doubtful else np.dtype(np.int8)
    if dtypes.bits_of(name) in (2, 6) or arrays.canonical(own) != own:
        raise Error(
            f"A placed tensor has elements of 4, 8, 16 or 32 bits, not {name}. Cast the data first."
        )
    return Placement.of(machines.machine(machine), tier, name, options, half=half)


@pytree
@dataclass(frozen=True, init=False, eq=False, repr=False)
class Tensor(Shown):
    """An array laid out in a tier. Keywords give the mapping of each level, and the axes' sizes.

    >>> host = Tensor(np.arange(6).reshape(2, 3), element="A, B", A=2, B=3)
    >>> hbm = host.to("hbm", element="B, A # 4")
    >>> hbm.data.tolist(), hbm.to_array().tolist()
    ([0, 3, 0, 0, 1, 4, 0, 0, 2, 5, 0, 0], [[0, 1, 2], [3, 4, 5]])

    The array's axes are in the order of their sizes. With None for it, moves are only checked.
    """

    _data: jax.Array | None
    # Where it has been, ending with where it is.
    _chain: tuple[Placement, ...]

    def __init__(
        self,
        array: ArrayLike | None,
        tier: str = "host",
        *,
        dtype: DTypeLike | None = None,
        machine: str | Machine = "RNGD",
        half: str | None = None,
        **options: object,
    ) -> None:
        values = None if array is None else access.as_array(array, "The array")
        if values is not None:
            values = (
                access.as_buffer(values, by_offset=False)
                if dtype is None
                else access.as_values(values, dtypes.numpy_dtype(dtype), values.shape, "The array")
            )
        placed = _placement(tier, dtype if values is None else values.dtype, machine, half, options)
        m = placed.whole
        if values is not None and values.shape != m.tensor_shape:
            raise Error(
                f"m![{m.body}] holds axes {m.pack(m.tensor_shape)}, in that order, but the array "
                f"has shape {values.shape}."
            )
        vars(self).update(
            _data=None if values is None else storage.laid_out(values, m.outputs, m),
            _chain=(placed,),
        )

    @classmethod
    def frombytes(
        cls,
        data: object,
        tier: str = "host",
        *,
        dtype: DTypeLike,
        machine: str | Machine = "RNGD",
        half: str | None = None,
        **options: object,
    ) -> Tensor:
        """From bytes in physical order, padding included."""
        placed = _placement(tier, dtype, machine, half, options)
        size = placed.whole.size * placed.bits // 8
        if not isinstance(data, bytes | bytearray | memoryview) or memoryview(data).nbytes != size:
            raise Error(f"{placed} takes {size:,} bytes, but got {brief(data, 30)}.")
        kind = np.uint8 if placed.bits == 4 else dtypes.numpy_dtype(placed.dtype)
        return cls.tree_unflatten((placed,), [jnp.array(np.frombuffer(bytes(data), kind))])

    @classmethod
    def from_safetensors(
        cls,
        path: str | os.PathLike[str],
        name: str | None,
        tier: str = "host",
        *,
        dtype: DTypeLike,
        **options: Any,
    ) -> Tensor:
        placed = cls(None, tier, dtype=dtype, **options)._placed
        return cls.frombytes(files.read(path, name, placed), tier, dtype=dtype, **options)

    def tree_flatten(self) -> tuple[tuple[Any], tuple[Placement, ...]]:
        return (self._data,), self._chain

    @classmethod
    def tree_unflatten(cls, chain: tuple[Placement, ...], children: Any) -> Tensor:
        tensor = object.__new__(cls)
        vars(tensor).update(_data=children[0], _chain=chain)
        return tensor

    def _with(self, data: jax.Array | None, placed: Placement | None = None) -> Tensor:
        return Tensor.tree_unflatten((*self._chain[:-1], placed or self._placed), [data])

    @property
    def _placed(self) -> Placement:
        return self._chain[-1]

    def __repr__(self) -> str:
        return f"<Tensor {self._placed}>"

    @property
    def tier(self) -> str:
        return self._placed.name

    @property
    def dtype(self) -> str:
        return self._placed.dtype

    @property
    def levels(self) -> dict[str, Mapping]:
        return self._placed.levels

    @property
    def mapping(self) -> Mapping:
        """Of all its levels together."""
        return self._placed.whole

    @property
    def address(self) -> int | None:
        return self._placed.address

    @property
    def move(self) -> Dma | Sequencer | None:
        """The loops that brought it here, if a DMA into aligned memory or a sequencer did."""
        engine = self._placed.engine if len(self._chain) > 1 else ""
        if engine == "dma" and self._placed.tier.alignment_bytes > 1:
            return rules.transfer_of(*self._chain[-2:])
        return rules.sequencer_of(*self._chain[-2:]) if engine in ("fetch", "commit") else None

    @property
    def data(self) -> jax.Array:
        """Flat, in physical order, with 4-bit elements packed into bytes."""
        if self._data is None:
            raise Error(f"{self!r} only describes a tensor. To move data, build it from an array.")
        if self._data.ndim != 1:
            raise Error(f"This is a batch of tensors, {self._data.shape}. Use it inside jax.vmap.")
        return self._data

    def to_array(self) -> jax.Array:
        """With the axes of `mapping.outputs`, which are in the order they were declared in."""
        array: jax.Array = storage.logical(self.data, self.dtype, self.mapping)
        return array

    def tobytes(self) -> bytes:
        if arrays.is_traced(self.data):
            raise Error("This tensor is traced, so it has no bytes yet. Return it from jit first.")
        return np.asarray(self.data).tobytes()

    def to_safetensors(
        self, path: str | os.PathLike[str], name: str, *, overwrite: bool = False
    ) -> None:
        files.write(path, name, self._placed, self.tobytes(), overwrite=overwrite)

    def _target(
        self, tier: str, engine: str | None, half: str | None, options: dict[str, object]
    ) -> Placement:
        source = self._placed
        chosen = rules.engine_for(source, str(tier), engine)
        return dataclasses.replace(
            Placement.of(source.machine, tier, self.dtype, options, source, half), engine=chosen
        )

    def _moved(self, target: Placement) -> Tensor:
        rules.check(self._placed, target)
        data = (
            None
            if self._data is None
            else storage.laid_out(self.to_array(), self.mapping.outputs, target.whole)
        )
        return Tensor.tree_unflatten((*self._chain, target), [data])

    def to(
        self, tier: str, *, engine: str | None = None, half: str | None = None, **options: object
    ) -> Tensor:
        """The same tensor in another tier or layout. A level that is left out stays, or is 1."""
        return self._moved(self._target(tier, engine, half, options))

    def reshape(self, **options: object) -> Tensor:
        """The same bytes under other names."""
        old = self._placed
        new = Placement.of(old.machine, old.name, old.dtype, options, old, old.half)
        regions.check_reshape(old, new)
        return Tensor.tree_unflatten((dataclasses.replace(new, address=old.address),), [self._data])

    def tile(self, term: str | Mapping, length: int, start: int | Array = 0) -> Tile:
        """A view of `length` positions of one axis or digit, from position `start`."""
        return Tile(self, ()).tile(term, length, start)

    def gather(self, index: Tensor, tier: str = "dm", **options: object) -> Tensor:
        """Rows of this table. Indices in its own tier are byte offsets, and in `tier` rows."""
        index = self._given(index)
        table = dataclasses.replace(
            self._placed,
            known=Mapping.joined(
                [Mapping((), each.known) for each in (index._placed, self._placed)]
            ).axes,
        )
        out = dataclasses.replace(
            self._with(None, table)._target(tier, None, None, options), engine="gather"
        )
        indirect.looked_up(table, index._placed, out)
        has_data = self._data is not None and index._data is not None
        data = (
            indirect.gathered(self.to_array(), index.to_array(), self._placed, index._placed, out)
            if has_data
            else None
        )
        return Tensor.tree_unflatten((out,), [data])

    def scatter(self, index: Tensor, source: Tensor) -> Tensor:
        """This table, with the rows that `index` names taken from `source`."""
        index, source = self._given(index), self._given(source)
        key, rows = index._placed, source._placed
        indirect.looked_up(self._placed, key, rows)
        outer = rows.of_levels(rows.tier.units[:-1])
        if rows.dtype != self.dtype or {piece.key for piece in outer.pieces} & set(key.whole.axes):
            raise Error(
                f"Rows must be {self.dtype}, with their key ({' '.join(key.whole.outputs)}) inside "
                f"{' and '.join((*rows.tier.units[-1:], *rows.tier.levels))}, but are {rows}."
            )
        if any(each._data is None for each in (self, index, source)):
            return self._with(None)
        return self._with(
            indirect.scattered(
                self.data, source.to_array(), index.to_array(), self._placed, key, rows
            )
        )

    def shuffle(self, what: str, pattern: Any) -> Tensor:
        """Unit n gets what unit `pattern[n]` had. `what` is a level, or an axis or digit."""
        placed, order = self._placed, integers(pattern, "An entry of a pattern")
        if is_among(what, placed.tier.units):
            count, stride = (
                placed.levels[what].size,
                placed.of_levels(list(placed.levels)[list(placed.levels).index(what) + 1 :]).size,
            )
        elif isinstance(what, str) and what.islower():
            raise Error(
                f"{placed.name} has units {placed.tier.units}, and no {what}. Name the axis that "
                'stands for them, as in "A / 128".'
            )
        else:
            _, stride, count = regions.tiled(placed, what, None, TOP)
        is_permutation = len(order) == count and sorted(order) == list(range(count))
        if not is_permutation or not regions.keeps_padding(self.mapping, stride, order):
            raise Error(
                f"{brief(list(order))} must list each of the {count} positions of {what} once, and "
                "leave padding as padding."
            )
        if placed.tier.alignment_bytes > 1:
            check_dma(
                placed.inner, placed.inner, dtype=self.dtype, alignment=placed.tier.alignment_bytes
            )
        if self._data is None:
            return self
        units = storage.unpacked(self.data, self.dtype)
        positions = jnp.arange(units.size)
        own = positions // stride % count
        moved = storage.chosen(units, positions + (jnp.asarray(order)[own] - own) * stride, True)
        return Tensor.tree_unflatten(
            (dataclasses.replace(placed, address=None),), [storage.packed(moved)]
        )

    @staticmethod
    def _given(given: object) -> Tensor:
        if not isinstance(given, Tensor | Tile):
            raise Error(
                f"This takes a placed tensor, from tx.npu.Tensor, but got {brief(given, 50)}."
            )
        return given if isinstance(given, Tensor) else given.read()
