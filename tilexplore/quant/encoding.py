"""From values to scales and fields. The same lines run in NumPy and under jit, to the same bits."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

import jax
import ml_dtypes
import numpy as np

from tilexplore import dtypes
from tilexplore.maps.arrays import Array
from tilexplore.quant.coded import level_of, power_of_two
from tilexplore.quant.grid import Grid
from tilexplore.quant.packed import Packed
from tilexplore.quant.scheme import Scheme

F32 = np.finfo(np.float32)
# ggml's search for a table's scale tries this many steps to each side.
SEARCHED = 7


class Encoded(NamedTuple):
    """A packed tensor, with what went wrong in encoding it.

    For each block: whether it holds NaN or infinity, and whether its scale could be stored.
    """

    packed: Packed
    is_finite: Any
    fits: Any


@dataclass(frozen=True)
class Encoder:
    """The rules that choose scales and fields, for one tensor under one scheme.

    `x` is blocked, and each block's own figures are shaped to broadcast against it.
    """

    scheme: Scheme
    x: Any
    xp: Any

    def over_block(self, name: str, values: Array) -> Any:
        return getattr(self.xp, name)(values, axis=tuple(range(1, values.ndim, 2)), keepdims=True)

    def finite(self) -> Any:
        """Not every maximum passes a NaN on. A sum does, but may itself overflow."""
        is_finite = self.xp.isfinite(self.over_block("sum", self.x))
        return self.either(
            is_finite.all(),
            lambda: is_finite,
            lambda: self.over_block("all", self.xp.isfinite(self.x)),
        )

    def either(self, test: Any, yes: Callable[[], Any], no: Callable[[], Any]) -> Any:
        return (yes if test else no)() if self.xp is np else jax.lax.cond(test, yes, no)

    def divided(self, values: Any, divisor: Array | float) -> Any:
        """XLA would multiply by the rounded inverse of a divisor that many values share."""
        divisor = self.xp.asarray(divisor, "float32")
        return values / (
            divisor if self.xp is np else self.xp.where(values == values, divisor, values)
        )

    def inverse(self, scale: Array) -> Any:
        # Without the inner choice, XLA turns 1 / (a / b) into b / a.
        inverse = 1 / self.xp.where(scale == 0, np.float32("inf"), scale)
        return self.xp.where(self.xp.isfinite(inverse), inverse, 0)

    def stored(self, ideal: Array, direction: int = 0) -> Any:
        """In the scale's type: the nearest, or the next above (1) or below (-1). It saturates."""
        xp, dtype, most = self.xp, dtypes.numpy_dtype(self.scheme.scale), self.scheme.largest_scale
        near = xp.clip(ideal, -most, most).astype(dtype)
        if not direction or dtype == np.float32:
            return near
        bits = near.view(f"uint{8 * dtype.itemsize}")
        is_short = direction * (xp.clip(ideal, -most, most) - self.widened(near)) > 0
        outward = (ideal > 0) == (direction > 0)
        return xp.where(is_short, xp.where(outward, bits + 1, bits - 1), bits).view(dtype)

    def widened(self, narrow: Array) -> Any:
        """Without the barrier, XLA may drop a cast down and the cast back up."""
        return (narrow if self.xp is np else jax.lax.optimization_barrier(narrow)).astype("float32")

    def nearest(self, y: Array) -> Any:
        """The field of the nearest level. Ties go to even, or in a table to the lower level."""
        xp, scheme = self.xp, self.scheme
        y = xp.clip(y, *scheme.ends)
        if scheme.is_integer:
            return self.field(xp.rint(y))
        if scheme.table is None:
            if scheme.bits == 8:
                return y.astype(dtypes.numpy_dtype(scheme.value)).view("uint8")
            # Not a cast, which some of XLA's compilers round twice, by way of 16 bits.
            sizes, middles = xp.abs(y), (scheme.levels[:7] + scheme.levels[1:8]) / 2
            passed = (sizes >= at if n % 2 else sizes > at for n, at in enumerate(middles))
            return (sum(each.astype("uint8") for each in passed) + 8 * xp.signbit(y)).astype(
                "uint8"
            )
        order = np.argsort(scheme.levels, kind="stable")
        return xp.asarray(order, "uint8")[self.rank(y, scheme.levels[order])]

    def rank(self, y: Array, ascending: Array) -> Any:
        middles = ascending[:-1] / 2 + ascending[1:] / 2
        if len(middles) > 16:
            return self.xp.searchsorted(middles, y)
        return sum((y > middle).astype("uint8") for middle in middles)

    def field(self, level: Array) -> Any:
        return (level.astype("int32") + self.scheme.bias) & (2**self.scheme.bits - 1)

    def reach(self) -> Any:
        """The least scale under which nothing in a block is clipped."""
        xp, (low, high) = self.xp, self.scheme.ends
        sides = [(self.over_block("max", self.x), high), (-self.over_block("min", self.x), -low)]
        above, below = (
            self.divided(xp.maximum(size, 0), end if end > 0 else np.inf) for size, end in sides
        )
        return xp.abs(xp.maximum(above, below))

    def by_powers(self) -> tuple[Any, Any, Any]:
        """Fields, scales and ideal scales, for scales that are powers of two."""
        xp, is_mx = self.xp, self.scheme.rule == "mx"
        size = self.over_block("max", xp.abs(self.x)) if is_mx else self.reach()
        fraction, exponent = xp.frexp(size)
        top = math.frexp(max(map(abs, self.scheme.ends)))[1]
        exponent = (
            exponent - top + (self.scheme.is_integer and not self.scheme.symmetric)
            if is_mx
            else exponent - (fraction == 0.5)
        )
        exponent = xp.clip(xp.where(size == 0, -127, exponent), -127, 127)
        y = self.x * power_of_two(-exponent // 2) * power_of_two(-exponent - -exponent // 2)
        return (
            self.nearest(y),
            (exponent + 127).astype("uint8").view(ml_dtypes.float8_e8m0fnu),
            size * 0,
        )

    def by_division(self) -> tuple[Any, Any, Any, Any, Any]:
        """Fields, scales, ideal scales, offsets and the tensor's scale."""
        xp, scheme, (low, high) = self.xp, self.scheme, self.scheme.ends
        direction, x, offsets, whole = int(scheme.rule == "up"), self.x, None, None
        if scheme.offset:
            least, most = self.over_block("min", x), self.over_block("max", x)
            # The offset is what level 0 stands for.
            centre = (
                least + self.divided(most / 2 - least / 2, (high - low) / -(2 * low))
                if low
                else least
            )
            offsets = self.stored(centre, -direction * (not low))
            x = x - self.widened(offsets)
            ideal = Encoder(scheme, x, xp).reach()
            wanted = xp.maximum(ideal, xp.abs(centre))
        else:
            wanted = ideal = self.reach()
        if scheme.two_level:
            # From the largest value itself, where that sets the scale, so there is one rounding.
            size = max(-low, high)
            is_even = -low == high
            whole = self.divided(
                xp.max(xp.abs(x) if is_even else ideal, initial=0),
                scheme.largest_scale * (size if is_even else 1),
            )
            smallest = float(ml_dtypes.finfo(dtypes.numpy_dtype(scheme.scale)).tiny) * (
                not direction
            )
            wanted = ideal = xp.clip(
                xp.where(whole > 0, self.divided(ideal, whole), 0), smallest, scheme.largest_scale
            )
        scales = self.stored(ideal, direction)
        step = self.widened(scales) if whole is None else self.widened(scales) * whole
        return (
            self.nearest(xp.where(step > 0, self.divided(x, step), 0)),
            scales,
            wanted,
            offsets,
            whole,
        )

    def extreme(self) -> Any:
        """The first value of largest magnitude in each block, with its sign."""
        xp, x = self.xp, self.x
        above, below = self.over_block("max", x), -self.over_block("min", x)
        size = xp.abs(xp.maximum(above, below))

        def first_is_negative() -> Any:
            cells = [1 if axis % 2 == 0 else n for axis, n in enumerate(x.shape)]
            order = 2 * xp.arange(math.prod(cells), dtype="uint32").reshape(cells) + xp.signbit(x)
            return (
                self.over_block("min", xp.where(xp.abs(x) == size, order, ~np.uint32(0))) % 2 == 1
            )

        # Looking for the first is slow, and only matters where both signs are as large.
        is_negative = self.either((above == below).any(), first_is_negative, lambda: below > above)
        return xp.where(is_negative, -size, size)

    def as_ggml(self) -> tuple[Any, Any, Any]:
        """Fields, and unrounded scales and offsets. It multiplies by the unrounded inverse."""
        xp, scheme, x, (low, high), least = self.xp, self.scheme, self.x, self.scheme.ends, None
        if scheme.table is not None:
            scale = self.searched()
            return self.nearest(x * self.inverse(scale)), scale, None
        if scheme.symmetric and not scheme.offset:
            scale = self.divided(self.over_block("max", xp.abs(x)), high)
            y = xp.clip(x * self.inverse(scale), low, high)
            # Adding the float just under a half, and cutting, rounds ties away from zero.
            return (
                self.field(y + xp.copysign(np.nextafter(np.float32(0.5), np.float32(0)), y)),
                scale,
                None,
            )
        if scheme.offset:
            least = self.over_block("min", x)
            scale, x = self.divided(self.over_block("max", x) - least, high - low), x - least
            start, least = 0.0, least - low * scale if low else least
        else:
            scale, start = self.divided(self.extreme(), low), -low
        # The clip also keeps the multiply and the add from being fused into one rounding.
        y = xp.clip(x * self.inverse(scale), -start, high - low - start) + np.float32(start + 0.5)
        return self.field(xp.trunc(y) + low), scale, least

    def searched(self) -> Any:
        """The best of some scales near the extreme's, each refit by least squares with x²."""
        xp, extreme, end = self.xp, self.extreme(), max(self.scheme.ends, key=abs)
        x = xp.where(extreme == 0, 0, self.divided(self.x, extreme))

        def fit(inverse: Any) -> tuple[Any, Any]:
            levels = level_of(self.nearest(x * inverse), self.scheme, xp)
            along, squares = (self.over_block("sum", x * x * levels * each) for each in (x, levels))
            scale = along * self.inverse(squares)
            return scale, scale * along

        def better(number: Any, best: tuple[Any, Any]) -> tuple[Any, Any]:
            scale, merit = fit(end + number * np.float32(abs(end) / 127))
            return xp.where(merit > best[1], scale, best[0]), xp.maximum(merit, best[1])

        best = fit(-end)
        if xp is not np:
            return jax.lax.fori_loop(-SEARCHED, SEARCHED + 1, better, best)[0] * extreme
        for number in range(-SEARCHED, SEARCHED + 1):
            best = better(number, best)
        return best[0] * extreme


def encode(tensor: Array, grid: Grid, xp: ModuleType) -> Encoded:
    """A block that is not finite gets a scale of NaN. A scale that does not fit saturates."""
    scheme, offsets, whole = grid.scheme, None, None
    x = grid.blocked(grid.to_stored(tensor, xp), xp, "edge" if scheme.offset else "constant")
    with np.errstate(all="ignore"):
        clean = xp.where(xp.isfinite(x), x, 0) if scheme.two_level else x
        encoder = Encoder(scheme, clean, xp)
        is_finite = Encoder(scheme, x, xp).finite()
        if scheme.scale == "f8e8m0":
            fields, scales, wanted = encoder.by_powers()
        elif scheme.rule == "ggml":
            fields, ideal, least = encoder.as_ggml()
            scales, offsets = (
                encoder.stored(ideal),
                None if least is None else encoder.stored(least),
            )
            wanted = xp.maximum(xp.abs(ideal), 0 if least is None else xp.abs(least))
        else:
            fields, scales, wanted, offsets, whole = encoder.by_division()
        parts = [
            each if each is None else each.reshape(grid.scales_shape) for each in (scales, offsets)
        ]
        packed = Packed(grid.pack(grid.unblocked(fields), xp), parts[0], parts[1], whole, grid)
        # A value near the top of f32 may round up past it.
        ends = (packed.scaled(np.float32(end), grid.spread, xp) for end in scheme.ends)
        # No f16 scale can do that, which spares the search.
        is_small = (
            scheme.scale == "f16" and not scheme.two_level and scheme.table is None
        ) or encoder.over_block("max", xp.abs(x)) < F32.max / 4
        fits = (wanted <= scheme.largest_scale) & (
            is_small | (xp.isfinite(next(ends)) & xp.isfinite(next(ends)))
        )
        bits, nan = (
            each.view(f"uint{8 * scales.dtype.itemsize}")
            for each in (scales, np.array(np.nan, scales.dtype))
        )
        marked = xp.where(is_finite, bits, nan).view(scales.dtype).reshape(grid.scales_shape)
    return Encoded(
        Packed(packed.words, marked, packed.offsets, whole, grid),
        *(each.reshape(grid.scales_shape) for each in (is_finite, fits)),
    )
