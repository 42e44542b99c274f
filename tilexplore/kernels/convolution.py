"""Convolution: a matrix product whose left operand is a view of the image's patches."""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp

from tilexplore import dtypes
from tilexplore.api import arguments
from tilexplore.api.decorator import Kernel
from tilexplore.api.traced import Call, Traced
from tilexplore.errors import Error, brief
from tilexplore.gpu import im2col
from tilexplore.gpu.im2col import Im2colMap
from tilexplore.kernels.matmul import promoted, wide
from tilexplore.language.signature import Spec, parse
from tilexplore.language.tiles import Tile
from tilexplore.language.tracebacks import with_short_traceback
from tilexplore.language.verbs import dot, parallel
from tilexplore.views.view import View

Shape = tuple[int, ...]


def convolution(
    patches: Tile, filters: Tile, out: Tile, *, bp: int = 128, bf: int = 64, bc: int = 64
) -> None:
    """A block has `bp` output pixels and `bf` filters. It walks over taps, and channels."""
    for block in parallel(pixel=bp, f=bf):
        acc = block.zeros("pixel f", wide(patches, filters))
        for step in block.walk("tap", c=bc):
            acc += dot(patches[step].stage(), filters[step].stage(), over="c")
        out[block] = acc


def _patches(
    image: jax.Array | View, taps: Shape, strides: Shape, gaps: Shape, pads: list[Shape]
) -> View:
    """(image, output positions..., taps..., channel), by a sliding window."""
    rank, spans = len(taps), [(n - 1) * gap + 1 for n, gap in zip(taps, gaps, strict=True)]
    view = View(image).pad([(0, 0), *((max(a, 0), max(b, 0)) for a, b in pads), (0, 0)])
    crops = [
        slice(max(-a, 0), n - max(-b, 0)) for (a, b), n in zip(pads, view.shape[1:], strict=False)
    ]
    slid = (
        view[(slice(None), *crops)]
        .transpose(0, rank + 1, *range(1, rank + 1))
        .windows(spans, step=strides)
    )
    dilated = slid[(..., *(slice(None, None, gap) for gap in gaps))]
    return dilated.transpose(0, *range(2, 2 * rank + 2), 1)


class Convolution(Kernel):
    """`convolution(image, filters, stride=1, padding="VALID", dilation=1, bp=128, bf=64, bc=64)`

    `image` is (N, spatial..., C), and `filters` (taps..., C, F). An Im2colMap may stand for the
    image, and then has the stride, padding and dilation itself.
    """

    @with_short_traceback
    def trace(self, *operands: Any, **keywords: Any) -> Traced:
        geometry = {
            name: keywords.pop(name)
            for name in ("stride", "padding", "dilation")
            if name in keywords
        }
        operands += tuple(
            keywords.pop(name) for name in ("image", "filters")[len(operands) :] if name in keywords
        )
        if len(operands) != 2:
            raise Error(
                f"convolution takes an image and its filters, but got {len(operands)} operands."
            )
        image, (spec, filters) = operands[0], arguments.read(operands[1], "filters")
        is_map = isinstance(image, Im2colMap)
        seen, data = arguments.read(image, "image")
        shape = image.shape if is_map else seen.shape
        if (
            len(shape) < 3
            or len(spec.shape) != len(shape)
            or spec.shape[-2] != shape[-1]
            or 0 in spec.shape[:-2]
        ):
            raise Error(
                f"An image of shape {shape} does not go with filters of shape {spec.shape}. They "
                "are (N, spatial..., C) and (taps..., C, F), with at least one tap along each "
                "spatial axis."
            )
        taps = spec.shape[:-2]
        if is_map and (geometry or image._plan.kernel != taps):
            raise Error(
                f"This Im2colMap is for taps {image._plan.kernel} and has its own geometry, but "
                f"got taps {taps} and {brief(geometry)}. Give them all to "
                "Im2colMap.from_convolution."
            )
        patches, pixels = (
            (image, image.output_shape) if is_map else _unfold(data, seen, taps, **geometry)
        )
        flat = (math.prod(taps), *spec.shape[-2:])
        bank = (
            jax.ShapeDtypeStruct(flat, dtypes.numpy_dtype(spec.dtype))
            if filters is None
            else filters.reshape(flat)
        )
        given = keywords.get("out")
        is_shaped = isinstance(given, View) and given.shape == (*pixels, flat[-1])
        out = {"out": View(given).reshape(math.prod(pixels), flat[-1])} if is_shaped else {}
        traced = super().trace(patches, bank, **(keywords | out))
        expected = (
            traced._expected if is_map else functools.partial(_reference, data, filters, **geometry)
        )
        return dataclasses.replace(
            traced,
            _expected=expected,
            _call=Call(self, operands, keywords | geometry),
            _shape=(*pixels, flat[-1]),
        )

    def _for_export(self, traced: Traced) -> Traced:
        def viewed(given: object) -> object:
            spec, data = arguments.read(given, "An operand")
            if data is None and not isinstance(given, Im2colMap):
                return jax.eval_shape(
                    View, jax.ShapeDtypeStruct(spec.shape, dtypes.numpy_dtype(spec.dtype))
                )
            return given if isinstance(given, Im2colMap) else View(data)

        again = self.trace(*map(viewed, traced._call.operands), **traced._call.keywords)
        if not all(isinstance(each, View) for each in again._data):
            raise Error("Cannot export a convolution of no cells, or of an Im2colMap with no data.")
        return again


def _geometry(
    shape: Shape, taps: Shape, stride: object = 1, padding: object = "VALID", dilation: object = 1
) -> tuple[Shape, Shape, list[Shape]]:
    strides, gaps = (
        im2col.per_axis(stride, len(taps), "stride"),
        im2col.per_axis(dilation, len(taps), "dilation"),
    )
    spans = [(n - 1) * gap + 1 for n, gap in zip(taps, gaps, strict=True)]
    return strides, gaps, im2col.read_padding(padding, shape[1:-1], spans, strides)


def _unfold(
    data: arguments.Data, spec: Spec, taps: Shape, **geometry: object
) -> tuple[object, Shape]:
    """The patches as (pixel, tap, channel), and the shape that the pixels have in the output."""
    strides, gaps, pads = _geometry(spec.shape, taps, **geometry)
    axes = zip(spec.shape[1:-1], taps, strides, gaps, pads, strict=True)
    pixels = (
        spec.shape[0],
        *(max((n + sum(pad) - (k - 1) * gap - 1) // step + 1, 0) for n, k, step, gap, pad in axes),
    )
    shape, dtype = (
        (math.prod(pixels), math.prod(taps), spec.shape[-1]),
        dtypes.numpy_dtype(spec.dtype),
    )
    if data is None:
        return jax.ShapeDtypeStruct(shape, dtype), pixels
    if not math.prod(shape):
        return jnp.zeros(shape, dtype), pixels
    return _patches(data, taps, strides, gaps, pads).reshape(shape), pixels


def _reference(image: Any, filters: Any, **geometry: object) -> jax.Array:
    rank, dtype = image.ndim - 2, promoted(image.dtype, filters.dtype)
    strides, gaps, pads = _geometry(image.shape, filters.shape[:-2], **geometry)
    spatial = tuple(range(1, rank + 1))
    outside = (0, rank + 1, *spatial)
    axes = jax.lax.ConvDimensionNumbers(outside, (rank + 1, rank, *range(rank)), outside)
    ends = [(before, after) for before, after in pads]
    out = jax.lax.conv_general_dilated(
        jnp.asarray(image, dtype), jnp.asarray(filters, dtype), strides, ends, None, gaps, axes
    )
    return out.reshape(math.prod(out.shape[:-1]), out.shape[-1])


shipped = Convolution(
    convolution,
    parse("pixel tap c, tap c f -> pixel f"),
    lambda patches, filters: jnp.einsum("ptc,tcf->pf", patches, filters),
    promoted,
)
shipped.__doc__ = Convolution.__doc__
del shipped.__signature__, shipped.__wrapped__  # type: ignore[attr-defined]
