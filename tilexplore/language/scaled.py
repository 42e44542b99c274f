"""Tiles in memory with scales or a table attached, which are applied when they are read."""

from collections.abc import Sequence

import numpy as np

from tilexplore import dtypes
from tilexplore.errors import Error
from tilexplore.ir.access import Access
from tilexplore.ir.values import REGISTERS, Value
from tilexplore.language.boxes import Cuts
from tilexplore.language.recorder import current
from tilexplore.language.tiles import Tile, as_tile


class Scaled(Tile):
    """A tile that decodes: `raw` is looked up in `table`, if any, and multiplied by `scales`."""

    def __init__(self, raw: Tile, table: Tile | None, scales: Sequence[Tile]) -> None:
        super().__init__(raw._access)
        self._raw, self._table, self._scales = raw, table, tuple(scales)

    @property
    def dtype(self) -> np.dtype:
        return dtypes.numpy_dtype("f32")

    @property
    def _named_value(self) -> Value | None:
        return None

    def _narrowed(self, cuts: Cuts) -> "Scaled":
        scales = [each._narrowed(cuts) for each in self._scales]
        return Scaled(self._raw._narrowed(cuts), self._table, scales)

    def _was_changed_in(self, whole: Tile, cuts: Cuts) -> bool:
        return False

    def _decoded(self) -> Tile:
        self._require_live()
        values = self._raw
        if self._table is not None:
            values = self._table.load().take(self._table.axes[0], values, fill=0)
        # The scales are multiplied together first, in f32.
        factors = [each.astype("f32") for each in self._scales]
        for factor in factors[1:]:
            factors[0] = factors[0] * factor
        decoded: Tile = values.astype("f32") * factors[0] if factors else values.astype("f32")
        return decoded

    def _in_registers(self) -> Value:
        return self._decoded()._in_registers()

    def _as_factor(self) -> Value:
        stage = self._access.value.stage
        if self._table is not None:
            raise Error("A product cannot read table indices. Decode them first, with .stage().")
        if (
            stage
            and (stage.vector or 1) > 1
            and any(self.axes[-1] in each.axes for each in self._scales)
        ):
            raise Error(
                f"A vector of {stage.vector} values takes one scale, but the scales vary along "
                f"{self.axes[-1]}, the innermost axis. Use vector=1, or decode with .stage()."
            )
        return self._in_registers()

    def _readable(self) -> Access:
        raise Error(
            "A tile with scales or a table attached can only be cut, staged, stored or computed "
            "with. For anything else, decode it into shared memory first, with .stage()."
        )

    def _store(self, source: object, *, add: bool) -> None:
        raise Error("A tile with scales or a table attached is read-only.")

    def _to_stage(self) -> Access:
        return self._decoded()._readable()


def _opened(tile: Tile, verb: str) -> tuple[Tile, Tile | None, tuple[Tile, ...]]:
    tile._require_live()
    if tile._access.value.tier == REGISTERS:
        raise Error(
            f"{verb} attaches to a tile in global or shared memory. In registers, use * or take."
        )
    return (
        (tile._raw, tile._table, tile._scales)
        if isinstance(tile, Scaled)
        else (tile._derived(tile._access), None, ())
    )


def with_scales(tile: Tile, scales: object) -> Tile:
    raw, table, earlier = _opened(tile, "mul")
    factor = as_tile(scales)
    if extra := [axis for axis in factor.axes if axis not in tile.axes]:
        raise Error(
            f"The scales have axis {extra[0]}, and the values only ({' '.join(tile.axes)}). Scales "
            'broadcast by leaving axes out: for blocks, split the axis, as in "(g i), g".'
        )
    return Scaled(
        raw, table, [*earlier, factor._derived(factor._access) if type(factor) is Tile else factor]
    )


def with_table(tile: Tile, table: object) -> Tile:
    raw, earlier, scales = _opened(tile, "lookup")
    value = raw._access.value
    if earlier is not None:
        raise Error("This tile has a table already. Stage it, or look one table up in the other.")
    if value.dtype not in ("u2", "u4", "u8"):
        raise Error(
            f"Table indices are fields of u2, u4 or u8, but these are {value.dtype}. Pass q.codes."
        )
    if not isinstance(table, Tile) or len(table.axes) != 1:
        raise Error(f"A table is a tile with one axis, but got {table!r}.")
    (dim,) = table._access.dims
    if dim.cut or dim.extent < 2**value.bits:
        raise Error(
            f"A table for {value.dtype} needs {2**value.bits} entries, uncut, but this has "
            f"{dim.length}. Pad it, or use narrower indices."
        )
    current().read_size(dim.axis)
    return Scaled(raw, table, scales)
