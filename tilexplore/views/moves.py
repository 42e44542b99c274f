"""Each view operation, as the step that it adds to a view of a given shape."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilexplore.errors import Error, brief, integer, integers
from tilexplore.lazy import jnp
from tilexplore.maps import arrays, coordinates, tree
from tilexplore.maps.arrays import Array, Index
from tilexplore.maps.layout import Layout
from tilexplore.views.step import Step, affine

Shape = tuple[int, ...]


def _whole(shape: Shape) -> list[tuple[int, int | None, int]]:
    return [(extent, axis, 1) for axis, extent in enumerate(shape)]


def _with_dynamic_origin(step: Step, start: Sequence[Index]) -> tuple[Step, Any]:
    """Hold the origin as data, on each axis where the slice has room to move."""
    layout = step.map
    assert isinstance(layout, Layout)
    if not layout.size or not step.source:
        return dataclasses.replace(step, inside=True), None
    traced = [arrays.is_traced(at) for at in start]
    spans = [high - low + 1 for low, high in layout.bounds]
    moving = tuple(
        axis for axis, span in enumerate(spans) if span < step.source[axis] or traced[axis]
    )
    fixed = tuple(0 if axis in moving else at for axis, at in enumerate(start))
    step = dataclasses.replace(step, map=layout.moved(fixed), inside=not any(traced), moving=moving)
    if not moving:
        return step, None
    return step, (jnp if any(traced) else np).asarray([start[axis] for axis in moving], int)


def _position(value: object, extent: int, size: int) -> Index:
    """Where a run of `size` starts. It must lie within the axis."""
    at = arrays.as_index(value, "An origin")
    if np.ndim(at):
        raise Error(
            f"A slice starts at one position per axis, but got an array of shape {at.shape}. "
            "Use view.load(coords) to gather, or jax.vmap for many slices."
        )
    if arrays.is_traced(at):
        arrays.report((at >= 0) & (at <= extent - size), f"A slice leaves its axis of {extent}.")
        return at
    if not 0 <= int(at) <= extent - size:
        raise Error(
            f"A slice of {size} starting at {int(at)} does not lie within an axis of {extent}. "
            "Move it inside, or pad the view first."
        )
    return int(at)


def index(shape: Shape, key: object) -> tuple[Step, Array | None]:
    given = key if isinstance(key, tuple) else (key,)
    counted = sum(entry is not None and entry is not Ellipsis for entry in given)
    axes: list[tuple[int, int | None, int]] = []
    start: list[Index] = []
    for entry in coordinates.expand_key(key, len(shape), counted):
        axis = len(start)
        if entry is None:
            axes.append((1, None, 0))
        elif isinstance(entry, slice):
            run = coordinates.read_slice(entry, shape[axis])
            axes.append((len(run), axis, run.step))
            start.append(run.start)
        elif isinstance(entry, list | tuple) or arrays.is_jax(entry) or np.ndim(entry):
            start.append(
                _position(
                    np.zeros(len(entry), int) if isinstance(entry, list | tuple) else entry,
                    shape[axis],
                    1,
                )
            )
        else:
            start.append(coordinates.read_position(entry, shape[axis]))
    return _with_dynamic_origin(affine("slice", shape, axes), start)


def window(shape: Shape, origin: object, size: object) -> tuple[Step, Array | None]:
    sizes, start = integers(size, "A slice's extent", least=0), entries(origin)
    if not len(sizes) == len(start) == len(shape):
        raise Error(
            f"A view of shape {shape} is sliced by {len(shape)} starts and {len(shape)} extents, "
            f"but got {len(start)} and {len(sizes)}."
        )
    return _with_dynamic_origin(
        affine("slice", shape, _whole(sizes)), list(map(_position, start, shape, sizes))
    )


def entries(origin: Any) -> list[Any]:
    several = isinstance(origin, tuple | list) or getattr(origin, "ndim", 0) == 1
    return list(origin) if several else [origin]


def transpose(shape: Shape, order: Sequence[int]) -> Step:
    axes = [coordinates.read_axis(axis, len(shape)) for axis in order]
    if sorted(axes) != list(range(len(shape))):
        raise Error(f"{tuple(order)} must list each of the {len(shape)} axes of {shape} once.")
    return affine("transpose", shape, [(shape[axis], axis, 1) for axis in axes])


def reshape(shape: Shape, new: Shape) -> Layout:
    size, known = math.prod(shape), math.prod(extent for extent in new if extent != -1)
    if new.count(-1) == 1 and known > 0:
        new = tuple(
            size // known if extent == -1 and not size % known else extent for extent in new
        )
    if min(new, default=0) < 0 or math.prod(new) != size:
        raise Error(
            f"Shape {shape} has {size} cells, which do not fill {new}. "
            "Keep the product the same; one extent may be -1."
        )
    return Layout(new, tree.row_major(new))


def broadcast(shape: Shape, new: Shape) -> Step:
    extra = len(new) - len(shape)
    if extra < 0 or any(old not in (1, to) for old, to in zip(shape, new[extra:], strict=True)):
        raise Error(
            f"Shape {shape} does not broadcast to {new}: from the right, each extent must be "
            "equal or 1. Add axes of 1 with view[:, None]."
        )
    sources = [None] * extra + [axis if old != 1 else None for axis, old in enumerate(shape)]
    return affine("broadcast", shape, [(n, axis, 1) for n, axis in zip(new, sources, strict=True)])


def pad(shape: Shape, widths: object) -> Step:
    given = tree.transform(lambda width: integer(width, "A pad width", least=0), widths)
    try:
        pairs = np.broadcast_to(np.array(given), (len(shape), 2)).tolist()
    except ValueError:
        raise Error(
            f"Cannot pad shape {shape} by {brief(widths)}. Give one width, (before, after), "
            "or such a pair for each axis."
        ) from None
    padded = tuple(before + n + after for n, (before, after) in zip(shape, pairs, strict=True))
    return affine("pad", shape, _whole(padded), [-before for before, _ in pairs])


def windows(shape: Shape, size: object, step: object) -> Step:
    """Over the last axes. With no step they are tiles, and the last may overhang."""
    sizes = integers(size, "A tile's or window's extent", least=1)
    steps = sizes if step is None else integers(step, "A window's step", least=1)
    steps = steps * len(sizes) if len(steps) == 1 else steps
    kept = len(shape) - len(sizes)
    if kept < 0 or len(steps) != len(sizes):
        raise Error(
            f"Extents {sizes} and steps {steps} do not fit a view of shape {shape}. "
            "Give one of each for its last axes."
        )
    axes = _whole(shape[:kept])
    for axis, (extent, by) in enumerate(zip(sizes, steps, strict=True), kept):
        if step is not None and extent > shape[axis]:
            raise Error(
                f"A window of {extent} is longer than its axis of {shape[axis]}. Pad first."
            )
        count = -(-shape[axis] // by) if step is None else (shape[axis] - extent) // by + 1
        axes.append((count, axis, by))
    axes += [(extent, axis, 1) for axis, extent in enumerate(sizes, kept)]
    return affine("tile" if step is None else "windows", shape, axes)
