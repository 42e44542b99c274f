"""im2col tensor maps: one load fetches one filter tap, for a column of output pixels."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tilexplore.errors import Error, brief, integer, integers
from tilexplore.gpu import engine, rules
from tilexplore.gpu.engine import Checks, Engine
from tilexplore.gpu.rules import Descriptor
from tilexplore.lazy import jax, pytree
from tilexplore.maps import arrays, tree
from tilexplore.maps.arrays import Extents, Index
from tilexplore.maps.layout import Layout
from tilexplore.maps.strides import Basis
from tilexplore.views.step import Step, fits
from tilexplore.views.view import View

# The corners and the offsets share 16 bits among the spatial axes.
FIELD_BITS = {1: 16, 2: 8, 3: 5}


@dataclass(frozen=True)
class Column:
    """The plan of an im2col map: its descriptor, and the column of pixels that one copy takes.

    `kernel` and `dilation` are no part of the descriptor. They say which taps there are.
    """

    descriptor: Descriptor
    lower: tuple[int, ...]
    upper: tuple[int, ...]
    channels: int
    pixels: int
    kernel: tuple[int, ...]
    dilation: tuple[int, ...]

    writable = False

    @property
    def tile_shape(self) -> tuple[int, int]:
        return self.pixels, self.channels

    @property
    def steps(self) -> tuple[int, ...]:
        return self.descriptor.element_strides[1:-1]

    @property
    def last(self) -> list[int]:
        """Where the pixel box ends: `upper` counts from the last pixel."""
        return [n - 1 + up for n, up in zip(self.descriptor.shape[1:-1], self.upper, strict=False)]

    @property
    def output_shape(self) -> tuple[int, ...]:
        spans = zip(self.lower, self.last, self.steps, strict=True)
        return self.descriptor.shape[0], *((last - low) // step + 1 for low, last, step in spans)

    def broken(self) -> Iterator[str]:
        descriptor, spatial = self.descriptor, len(self.descriptor.shape) - 2
        yield from descriptor.broken(self.channels, "channels_per_pixel", tiled=False)
        yield from rules.in_range("channels_per_pixel", self.channels, 1, 256)
        yield from rules.in_range("pixels_per_column", self.pixels, 1, 1024)
        if descriptor.machine.has_tma and self.channels > 0:
            yield from descriptor.shared_rules(self.pixels, self.channels)
        if spatial not in FIELD_BITS:
            return
        reach = 1 << FIELD_BITS[spatial] - 1
        for name, corner in (("lower", self.lower), ("upper", self.upper)):
            if len(corner) != spatial:
                yield f"{name}={corner} must have an entry for each of the {spatial} spatial axes."
            for axis, value in enumerate(corner):
                yield from rules.in_range(f"{name}[{axis}]", value, -reach, reach - 1)
        for axis, (low, last) in enumerate(zip(self.lower, self.last, strict=False)):
            if low > last:
                yield (
                    f"The pixel box runs from {low} to {last} on spatial axis {axis}, so it is "
                    "empty. "
                    f"Raise upper[{axis}] to {self.upper[axis] + low - last}."
                )
        for axis, (taps, gap) in enumerate(zip(self.kernel, self.dilation, strict=False)):
            yield from rules.in_range(
                f"The last tap's offset on spatial axis {axis}", (taps - 1) * gap, 0, 2 * reach - 1
            )

    def doubts(self) -> Iterator[str]:
        yield from self.descriptor.doubts()
        if (step := self.descriptor.element_strides[0]) != 1:
            yield (
                f"What an element stride of {step} does to the batch axis is not documented. "
                "It is taken as 1."
            )

    def cells(self, start: Sequence[Index], offsets: Sequence[Index], pixel: Index) -> list[Index]:
        """The (n, spatial...) of each pixel of a column. An axis that ends restarts at `lower`."""
        found, carry = [], pixel
        axes = zip(
            start[1:-1],
            offsets,
            self.lower,
            self.last,
            self.steps,
            self.output_shape[1:],
            strict=True,
        )
        for at, offset, low, last, step, count in reversed(list(axes)):
            past = carry - ((last - at) // step + 1)
            found.append(
                offset + arrays.where(past < 0, at + carry * step, low + past % count * step)
            )
            carry = arrays.where(past < 0, 0, 1 + past // count)
        return [start[0] + carry, *found[::-1]]

    def load(self, data: View, coords: object, offsets: object) -> jax.Array:
        spatial, checks = len(self.lower), Checks([], [])
        start = engine.read_coords(coords, spatial + 2, "The coordinates")
        shifts = engine.read_coords(offsets, spatial, "The offsets")
        checks.start(self.descriptor, start)
        for axis in range(spatial):
            checks.range(
                f"The start on spatial axis {axis}",
                start[1 + axis],
                self.lower[axis],
                self.last[axis],
            )
            checks.range(
                f"The offset on spatial axis {axis}",
                shifts[axis],
                0,
                (1 << FIELD_BITS[spatial]) - 1,
            )
        legal = checks.verdict("This load")
        pixel, channel = arrays.open_grid(self.tile_shape)
        cells = [*self.cells(start, shifts, pixel), start[-1] + channel]
        return engine.fetch(data, self.descriptor, cells, legal)

    def start_of(self, pixel: Index, channel: Index) -> list[Index]:
        """The coordinates that begin a column at this output pixel, counted row-major."""
        image, *at = tree.split(pixel, self.output_shape[::-1])[::-1]
        return [
            image,
            *(low + n * step for low, n, step in zip(self.lower, at, self.steps, strict=True)),
            channel,
        ]

    def offsets_of(self, tap: Index) -> list[Index]:
        return [
            n * gap
            for n, gap in zip(tree.split(tap, self.kernel[::-1])[::-1], self.dilation, strict=True)
        ]

    def patches(self) -> Layout:
        """From (output pixel, tap, channel) to a coordinate of the tensor."""
        last = len(self.lower) + 1
        pixels = [
            (n, Basis(step, (axis,)))
            for axis, (n, step) in enumerate(zip(self.output_shape, (1, *self.steps), strict=True))
        ]
        taps = [
            (n, Basis(gap, (axis,)))
            for axis, (n, gap) in enumerate(zip(self.kernel, self.dilation, strict=True), 1)
        ]
        channels = Layout(self.descriptor.shape[-1], Basis(1, (last,)))
        modes = [Layout.of_leaves(pixels[::-1]), Layout.of_leaves(taps[::-1]), channels]
        return Layout.of_modes(modes).moved((0, *self.lower, 0))

    def load_box(self, patches: View, coords: Sequence[Index]) -> jax.Array:
        pixel, tap, channel = coords
        checks = Checks([], [])
        checks.range("The tap", tap, 0, math.prod(self.kernel) - 1)
        if (legal := checks.verdict("This load")) is not None:
            channel = arrays.where(legal, channel, -self.channels)
        return self.load(
            patches._first_steps(-1), self.start_of(pixel, channel), self.offsets_of(tap)
        )


@pytree
class Im2colMap(Engine):
    """A read-only im2col descriptor over a tensor of shape (N, spatial..., C).

    >>> import numpy as np
    >>> image = np.arange(1, 10, dtype=np.float32).reshape(1, 3, 3, 1).repeat(8, axis=-1)
    >>> i = Im2colMap(image, lower=(-1, -1), upper=(0, 0), pixels_per_column=8)
    >>> i.load((0, -1, -1, 0), (1, 1))[:, 0].astype(int).tolist()
    [1, 2, 3, 0, 4, 5, 6, 0]

    Pixels start from `lower` up to `upper` past the last pixel. Other options are TensorMap's.
    """

    _plan: Column

    def __init__(
        self,
        array: object,
        *,
        lower: Extents,
        upper: Extents,
        channels_per_pixel: int = 8,
        pixels_per_column: int = 16,
        element_strides: Extents | None = None,
        swizzle: int | str | None = None,
        fill: str = "zero",
        **tensor: Any,
    ) -> None:
        data, descriptor = engine.describe(
            array, element_strides=element_strides, swizzle=swizzle, fill=fill, **tensor
        )
        lower, upper = integers(lower, "A corner"), integers(upper, "A corner")
        tile = (
            integer(channels_per_pixel, "channels_per_pixel"),
            integer(pixels_per_column, "pixels_per_column"),
        )
        # The kernel that equal padding on both sides would imply, within what offsets can reach.
        reach = 1 << FIELD_BITS.get(len(lower), 1)
        kernel = tuple(
            min(max(1 - low - up, 1), reach) for low, up in zip(lower, upper, strict=False)
        )
        self._adopt(data, Column(descriptor, lower, upper, *tile, kernel, (1,) * len(kernel)))

    @classmethod
    def from_convolution(
        cls,
        array: object,
        kernel: Extents,
        *,
        stride: Extents = 1,
        padding: Any = 0,
        dilation: Extents = 1,
        channels_per_pixel: int | None = None,
        pixels_per_column: int = 16,
        swizzle: int | str | None = None,
        fill: str = "zero",
        **tensor: Any,
    ) -> Im2colMap:
        """`padding` is "SAME", "VALID", a width, or a width or (before, after) per spatial axis."""
        if "element_strides" in tensor:
            raise Error("A convolution's element strides are its stride. Pass stride= instead.")
        data, plain = engine.describe(
            array, element_strides=None, swizzle=swizzle, fill=fill, **tensor
        )
        spatial = plain.shape[1:-1]
        kernel, stride, dilation = (
            per_axis(value, len(spatial), name)
            for name, value in {"kernel": kernel, "stride": stride, "dilation": dilation}.items()
        )
        spans = [(taps - 1) * gap + 1 for taps, gap in zip(kernel, dilation, strict=True)]
        pads = read_padding(padding, spatial, spans, stride)
        lower = tuple(-before for before, _ in pads)
        upper = tuple(after - span + 1 for (_, after), span in zip(pads, spans, strict=True))
        descriptor = dataclasses.replace(plain, element_strides=(1, *stride, 1)[: len(plain.shape)])
        widest = 8 * (plain.span or 128) // plain.shared_bits
        usual = min(rules.round_up(plain.shape[-1] if plain.shape else 1, plain.granule), widest)
        channels = (
            usual
            if channels_per_pixel is None
            else integer(channels_per_pixel, "channels_per_pixel")
        )
        made = object.__new__(cls)
        made._adopt(
            data,
            Column(
                descriptor,
                lower,
                upper,
                channels,
                integer(pixels_per_column, "pixels_per_column"),
                kernel,
                dilation,
            ),
        )
        return made

    @property
    def lower(self) -> tuple[int, ...]:
        return self._plan.lower

    @property
    def upper(self) -> tuple[int, ...]:
        return self._plan.upper

    @property
    def output_shape(self) -> tuple[int, ...]:
        """(N, output spatial...): the pixels that the columns run through."""
        return self._plan.output_shape

    def load(self, coords: object, offsets: object) -> jax.Array:
        """The (pixels, channels) tile that starts at `coords`, each pixel moved by `offsets`."""
        return self._plan.load(self.data, coords, offsets)

    def store(self, *_: object) -> jax.Array:
        raise Error(
            "An im2col map is read-only, as its patches overlap. Store through a TensorMap."
        )

    def _as_view(self) -> View:
        patches = self._plan.patches()
        step = Step(patches, self.shape, fits(patches, self.shape), title="im2col")
        return self.data._then(step)._copied_by(self._plan)

    def __repr__(self) -> str:
        pixels, channels = self.tile_shape
        own = [f"lower={self.lower}, upper={self.upper}, {pixels} pixels of {channels} channels"]
        return (
            f"<Im2colMap {self.dtype}{list(self.shape)}, "
            f"{', '.join([*own, *engine.shown_options(self.descriptor)])}>"
        )


def per_axis(value: object, count: int, name: str) -> tuple[int, ...]:
    values = integers(value, f"A convolution's {name}", least=1)
    if len(values) not in (1, count):
        raise Error(f"{name}={values} must be one number, or one for each of {count} spatial axes.")
    return values * count if len(values) == 1 else values


def read_padding(
    padding: Any, sizes: Sequence[int], spans: Sequence[int], strides: Sequence[int]
) -> list[tuple[int, ...]]:
    if isinstance(padding, str) and padding.upper() in ("SAME", "SAME_LOWER", "VALID"):
        pairs = jax.lax.padtype_to_pads(sizes, spans, strides, padding.upper())
        return [integers(pair, "A pad width") for pair in pairs]
    each = padding if isinstance(padding, tuple | list) else [padding] * len(sizes)
    pads = [integers(entry, 'A pad width (or "SAME" or "VALID")') for entry in each]
    if len(pads) != len(sizes) or any(len(entry) not in (1, 2) for entry in pads):
        raise Error(
            f"padding={brief(padding)} needs a width, or (before, after), for each of "
            f"{len(sizes)} spatial axes."
        )
    return [(entry[0], entry[-1]) for entry in pads]
