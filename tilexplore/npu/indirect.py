"""Gather and scatter: rows of a table, chosen by a tensor of indices."""

from __future__ import annotations

import math

import numpy as np

from tilexplore import limits
from tilexplore.errors import Error
from tilexplore.lazy import jax, jnp
from tilexplore.maps import arrays
from tilexplore.maps.arrays import Array
from tilexplore.maps.pieces import name_of, uncovered
from tilexplore.notation.mapping import as_mapping
from tilexplore.npu import storage
from tilexplore.npu.placement import Placement

# A list of rows is held in one processing element.
ROW_LIST_BYTES = 4096


def _require_every_cell(placed: Placement) -> None:
    """A cell that a mapping skips would read as 0, and so name row 0."""
    m = placed.whole
    extents = zip(m.outputs, m.tensor_shape, strict=True)
    dense = as_mapping(", ".join(f"{axis} = {n}" for axis, n in extents) or "1", dict(m.axes))
    if lack := uncovered(dense.pieces, m.pieces):
        raise Error(
            f"m![{m.body}] skips cells of {name_of(lack[0].key)}, but rows and indices are whole. "
            "Tile a leading run of an axis, or reshape first."
        )


def looked_up(table: Placement, index: Placement, other: Placement) -> tuple[str, list[str]]:
    """The table's axis that indices choose along, and the axes of one of its rows."""
    if (
        (table.name, other.name) not in table.machine.moves
        or table.name == other.name
        or not table.tier.units
    ):
        raise Error(
            f"Rows go between a table in device memory and the tier beside it, not {table.name} "
            f"and {other.name}."
        )
    if index.dtype != "i32" or index.name not in (table.name, other.name):
        raise Error(
            f"Indices are i32: byte offsets in {table.name}, or rows in {other.name}. These are "
            f"{index.dtype} in {index.name}."
        )
    if index.name != table.name and index.unit_bytes > ROW_LIST_BYTES:
        raise Error(
            f"A list of rows may take {ROW_LIST_BYTES:,} bytes of a unit, and this takes "
            f"{index.unit_bytes:,}. Tile it, or use byte offsets."
        )
    for each in (table, index, other):
        _require_every_cell(each)
    keys, ours, theirs = (
        dict(zip(p.whole.outputs, p.whole.tensor_shape, strict=True)) for p in (index, table, other)
    )
    payload = [axis for axis in ours if axis in theirs and axis not in keys]
    rest = [axis for axis in ours if axis not in payload]
    if len(rest) != 1 or theirs != keys | {axis: ours[axis] for axis in payload}:
        raise Error(
            f"The {other.name} tensor must have the indices' axes {keys}, and all the table's "
            f"{ours} but the one that is looked up; it has {theirs}."
        )
    return rest[0], payload


def rows_of(
    values: jax.Array, table: Placement, index: Placement, axis: str
) -> tuple[jax.Array, Array]:
    """The row that each index names, and whether it names one."""
    shape = dict(zip(table.whole.outputs, table.whole.tensor_shape, strict=True))
    count, bits = shape[axis], math.prod(shape.values()) // shape[axis] * table.bits
    if index.name == table.name and bits % 8:
        raise Error(
            f"A row is {bits} bits, so no byte offset names every one. Give rows, as a tensor in "
            "another tier."
        )
    unit = bits // 8 if index.name == table.name else 1
    rows = values // unit
    is_valid = (values >= 0) & (rows < count) & (values % unit == 0)
    rule = (
        f"a byte offset of one of {count:,} rows of {unit:,} bytes"
        if index.name == table.name
        else f"one of {count:,} rows"
    )
    if arrays.is_traced(values):
        arrays.report(is_valid, f"An index is not {rule}.")
    elif not is_valid.all():
        at = np.unravel_index(np.argmin(np.asarray(is_valid)), values.shape)
        cell = dict(zip(index.whole.outputs, map(int, at), strict=True))
        raise Error(
            f"The index at {cell} is {values[at]}, which is not {rule}. Nothing is rounded or "
            "wrapped round."
        )
    return rows, is_valid


def _by_row(array: jax.Array, axes: tuple[str, ...], wanted: list[str]) -> jax.Array:
    return array.transpose([axes.index(axis) for axis in wanted])


def gathered(
    array: jax.Array, values: jax.Array, table: Placement, index: Placement, out: Placement
) -> jax.Array:
    axis, payload = looked_up(table, index, out)
    rows, is_valid = rows_of(values, table, index, axis)
    ordered = _by_row(array, table.whole.outputs, [axis, *payload])
    width = ordered[0].size
    limits.check_result((*rows.shape, width), array.size, "This gather", "Gather fewer rows.")
    found = storage.chosen(
        ordered, rows[..., None] * width + jnp.arange(width), is_valid[..., None]
    )
    axes = (*index.whole.outputs, *payload)
    return storage.laid_out(found.reshape(*rows.shape, *ordered.shape[1:]), axes, out.whole)  # type: ignore[no-any-return]


def scattered(
    data: jax.Array,
    rows_data: jax.Array,
    values: jax.Array,
    table: Placement,
    index: Placement,
    source: Placement,
) -> jax.Array:
    """Of two writes to one row, the later stays. Padding, and other rows, keep their bits."""
    axis, payload = looked_up(table, index, source)
    rows, is_valid = rows_of(values, table, index, axis)
    shape = dict(zip(table.whole.outputs, table.whole.tensor_shape, strict=True))
    targets = jnp.where(is_valid, rows, shape[axis]).ravel()
    writer = jnp.full(shape[axis], -1).at[targets].max(jnp.arange(targets.size), mode="drop")
    flat, live = storage.cells(
        table.whole, [axis, *payload], [shape[name] for name in (axis, *payload)]
    )
    width = math.prod(shape[name] for name in payload)
    own = writer.at[flat // width].get(mode="clip")
    given = _by_row(rows_data, source.whole.outputs, [*index.whole.outputs, *payload])
    new = storage.chosen(given, own * width + flat % width, True)
    return storage.packed(jnp.where(live & (own >= 0), new, storage.unpacked(data, table.dtype)))
