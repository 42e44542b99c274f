"""Loads and stores in JAX, as boxes of an array: a run along some axes, one cell of the rest."""

import functools
import operator
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from tilexplore import dtypes
from tilexplore.backends.reductions import aligned
from tilexplore.backends.xla import tangents
from tilexplore.backends.xla.assigning import assign
from tilexplore.backends.xla.frame import FAULTS, Frame, Lazy, Named, extended, over
from tilexplore.ir.access import Access, Index
from tilexplore.ir.expressions import evaluate, start_of
from tilexplore.ir.values import Dim, axes_of


class Mask(NamedTuple):
    """Where an access is `valid`, and what it reads elsewhere."""

    valid: Named
    fill: ArrayLike


def _positions(index: Index, frame: Frame) -> tuple[Named, list[Mask]]:
    """Absolute, with the masks of its window and then of its gather."""
    dim, window, gather = index
    masks: list[Mask] = []
    if gather:
        at, axes = frame.named(gather.positions)
        at = jnp.minimum(at, 2**31 - 1) if at.dtype == "uint32" else at
        at = at if at.itemsize > 4 else at.astype("int32")
        valid = (at >= evaluate(dim.start, frame.at)) & (at < evaluate(dim.stop, frame.at))
        masks.append(Mask((valid, axes), gather.fill.value if gather.fill else 0))
        at = jnp.where(valid, at, 0).astype("int32")
        if gather.fill is None:
            frame.arrays[FAULTS] = frame.arrays[FAULTS] + jnp.any(~valid)
    else:
        at, axes = (frame.coords(dim)[0], ()) if dim.is_single else (frame.coords(dim), (dim.axis,))
    if window:
        shift, low, high = (evaluate(each, frame.at) for each in window[:3])
        at = at + shift
        masks.insert(0, Mask(((at >= low) & (at < high), axes), 0))
    return (at, axes), masks


class Boxes(NamedTuple):
    """An access, as a box of `sizes` at `starts` for each cell of the `mapped` axes of its tile.

    The tile's other axes are the `runs`, which have the name of each axis of the array, or None.
    `array` is long enough to hold every box.
    """

    array: jax.Array
    starts: list[Named]
    sizes: tuple[int, ...]
    mapped: tuple[Dim, ...]
    runs: list[str | None]
    masks: list[Mask]

    @property
    def corners(self) -> jax.Array:
        axes, shape = axes_of(self.mapped), [dim.length for dim in self.mapped]
        spread = (aligned(jnp.asarray(at, "int32"), own, axes) for at, own in self.starts)
        return jnp.stack([jnp.broadcast_to(each, shape) for each in spread], -1)


def _boxes(access: Access, frame: Frame) -> Boxes:
    value, array = access.value, frame[access.value]
    gathered = {dim for each in access.gathers for dim in each.positions.dims}
    starts: list[Named] = []
    sizes, runs, masks = [], list[str | None](), []
    for n, index in enumerate(access.indices):
        dim, is_repeated = index.dim, access.is_repeated(n)
        is_run = index.is_aligned and dim not in gathered
        if is_run:
            left = () if is_repeated else frame.levels_left(value, n, dim)
            reach = sum((each.count - 1) * each.span for each in left) + dim.length
            array = array if is_repeated else extended(array, n, reach)
            steps = [frame.at[each] * each.span for each in left if each.count > 1]
            starts.append((functools.reduce(operator.add, steps) if steps else 0, ()))
        else:
            (at, axes), own = _positions(index, frame)
            first = evaluate(start_of(frame.base(value, n)), frame.at)
            starts.append((0, ()) if is_repeated else (at - first, axes))
            masks += own
        sizes.append(dim.length if is_run and not is_repeated else 1)
        runs.append(dim.axis if is_run and not dim.is_single else None)
    mapped = tuple(dim for dim in access.dims if any(dim.axis in axes for _, axes in starts))
    return Boxes(array, starts, tuple(sizes), mapped, runs, masks)


def _read_lazily(access: Access, lazy: Lazy, frame: Frame) -> tuple[jax.Array, list[Mask]]:
    if access.is_aligned and not (access.value.repeated or any(d.is_ragged for d in access.box)):
        corner = [evaluate(dim.start, frame.at) for dim in access.box]
        if (box := lazy.box(corner, [dim.length for dim in access.box])) is not None:
            return box.reshape([dim.length for dim in access.dims]), []
    found = [_positions(index, frame) for index in access.indices]
    coords = [
        jnp.clip(aligned(*named, axes_of(access.dims)), 0, dim.extent - 1)
        for (named, _), dim in zip(found, access.box, strict=True)
    ]
    return lazy.read(coords), [mask for _, masks in found for mask in masks]


def _read_boxes(access: Access, frame: Frame) -> tuple[jax.Array, list[Mask]]:
    boxes, token = _boxes(access, frame), -access.value.number
    mapped = axes_of(boxes.mapped)
    if token in frame.arrays and frame.arrays[token].shape == boxes.array.shape:
        frame.arrays[token], found = tangents.read_through(
            frame.arrays[token], boxes.array, boxes.corners, boxes.sizes
        )
    else:
        found = over(
            lambda *at: jax.lax.dynamic_slice(
                boxes.array, at, boxes.sizes, allow_negative_indices=False
            ),
            mapped,
            [(jnp.asarray(at, int), axes) for at, axes in boxes.starts],
        )
    tile = found.squeeze([len(mapped) + n for n, axis in enumerate(boxes.runs) if axis is None])
    return aligned(tile, [*mapped, *filter(None, boxes.runs)], axes_of(access.dims)), boxes.masks


def read(access: Access, frame: Frame) -> jax.Array:
    """Ready to broadcast to the tile's shape."""
    dtype = dtypes.numpy_dtype(access.value.dtype)
    if not all(dim.extent for dim in access.box):
        tile = jnp.zeros((), dtype)
        masks = [mask for index in access.indices for mask in _positions(index, frame)[1]]
    elif lazy := frame.lazy.get(access.value):
        tile, masks = _read_lazily(access, lazy, frame)
    else:
        tile, masks = _read_boxes(access, frame)
    # A gather's fill shows over a window's zero.
    for valid, fill in sorted(masks, key=lambda mask: not isinstance(mask.fill, int)):
        tile = jnp.where(aligned(*valid, axes_of(access.dims)), tile, jnp.asarray(fill, dtype))
    return tile


def scatter(access: Access, tile: Named, frame: Frame, *, add: bool) -> None:
    """Write in place. A box that is not valid is sent past the end of the array, and dropped."""
    value, shape = access.value, frame[access.value].shape
    if not all(dim.extent for dim in access.box):
        for index in access.indices:
            _positions(index, frame)  # which counts the faults
        return
    boxes = _boxes(access, frame)
    mapped, corners = axes_of(boxes.mapped), boxes.corners
    real = [(frame.unclipped(d) < d.extent, (d.axis,)) for d in boxes.mapped if d.is_ragged]
    for valid in [*real, *(mask.valid for mask in boxes.masks)]:
        corners = jnp.where(aligned(*valid, mapped)[..., None], corners, max(boxes.array.shape))
    runs = [n for n, axis in enumerate(boxes.runs) if axis]
    updates = jnp.broadcast_to(
        aligned(*tile, [*mapped, *filter(None, boxes.runs)]).astype(boxes.array.dtype),
        [*corners.shape[:-1], *(boxes.sizes[n] for n in runs)],
    )
    numbers = jax.lax.ScatterDimensionNumbers(
        tuple(range(len(mapped), updates.ndim)),
        tuple(n for n in range(len(shape)) if n not in runs),
        tuple(range(len(shape))),
    )
    write = functools.partial(jax.lax.scatter_add, mode="drop") if add else assign
    array = write(boxes.array, corners, updates, numbers)
    array = jax.lax.slice(array, [0] * len(shape), shape)
    for n, dim in enumerate(value.dims):
        array = frame.mirrored(array, n, dim)
    frame.arrays[value.number] = array
