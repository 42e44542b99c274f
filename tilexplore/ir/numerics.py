"""Arithmetic that NumPy lacks, or does otherwise than XLA.

A replay calls these, and an exported file copies those that it uses. So they need only NumPy and
the standard library.
"""

import math
from collections.abc import Callable

import numpy as np


def saturated(x: np.ndarray, dtype: type[np.integer], bits: int = 0) -> np.ndarray:
    """A float as an integer: the nearest end if it is too large, and 0 for NaN."""
    spare = 8 - bits if bits else 0
    low, high = np.iinfo(dtype).min >> spare, np.iinfo(dtype).max >> spare
    wide = np.nan_to_num(np.asarray(x, np.float64))
    inside = np.where(wide >= high, 0, np.maximum(wide, low)).astype(dtype)
    return np.where(wide >= high, dtype(high), inside)


def shortened(x: np.ndarray, mantissa: int) -> np.ndarray:
    """An f32 with so many bits of mantissa: to the nearest, with ties to even."""
    dropped, bits = 23 - mantissa, np.asarray(x, np.float32).view(np.uint32)
    rounded = (bits + (2 ** (dropped - 1) - 1 + (bits >> dropped & 1))) >> dropped << dropped
    kept: np.ndarray = np.where(np.isnan(x), x, np.asarray(rounded, np.uint32).view(np.float32))
    return kept


def round_away(x: np.ndarray) -> np.ndarray:
    """To the nearest whole number, with ties away from zero."""
    whole = np.trunc(x)
    rounded: np.ndarray = np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)
    return rounded


def quotient(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Of integers, towards zero. Dividing by 0 sets every bit."""
    whole = (a - np.fmod(a, b)) // b
    found: np.ndarray = np.where(b == 0, ~np.zeros_like(whole), whole)
    return found


def leftover(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The remainder of integers, with the sign of `a`. Dividing by 0 leaves all of it."""
    return np.where(b == 0, a, np.fmod(a, b))


def rsqrt(x: np.ndarray) -> np.ndarray:
    return np.asarray(1 / np.sqrt(x))


def logistic(x: np.ndarray) -> np.ndarray:
    return np.asarray(1 / (1 + np.exp(-x)))


def erf(x: np.ndarray) -> np.ndarray:
    return np.asarray(np.vectorize(math.erf, otypes=[x.dtype])(x))


def erfc(x: np.ndarray) -> np.ndarray:
    return np.asarray(np.vectorize(math.erfc, otypes=[x.dtype])(x))


def clamp(low: np.ndarray, x: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.asarray(np.minimum(np.maximum(x, low), high))


def select(which: np.ndarray, *cases: np.ndarray) -> np.ndarray:
    """The case with this number, or the nearest that there is."""
    found = cases[0]
    for number, case in enumerate(cases[1:], 1):
        found = np.where(which >= number, case, found)
    return found


def shift_in_zeros(x: np.ndarray, count: np.ndarray) -> np.ndarray:
    """A logical shift to the right, of a signed integer."""
    unsigned = f"u{x.itemsize}"
    return np.asarray(x.view(unsigned) >> count.view(unsigned)).astype(x.dtype)


def shift_in_top_bit(x: np.ndarray, count: np.ndarray) -> np.ndarray:
    """An arithmetic shift to the right, of an unsigned integer."""
    signed = f"i{x.itemsize}"
    return np.asarray(x.view(signed) >> count.view(signed)).astype(x.dtype)


def count_ones(x: np.ndarray) -> np.ndarray:
    return np.asarray(np.bitwise_count(x.view(f"u{x.itemsize}")), x.dtype)


def scan(
    join: Callable[..., np.ndarray], tile: np.ndarray, axis: int, *, reverse: bool = False
) -> np.ndarray:
    """Running results along an axis. Each round doubles how many cells a result has joined."""
    results = np.array(tile)
    line, distance = np.moveaxis(results, axis, 0)[:: -1 if reverse else 1], 1
    while distance < len(line):
        line[distance:] = join(line[:-distance], line[distance:])
        distance *= 2
    return results


def best_sums(best: np.ufunc, a: np.ndarray, b: np.ndarray, over: int, worst: float) -> np.ndarray:
    """The best of a + b along their first `over` axes, from about 2**22 sums at a time."""
    a, b = (x.reshape(math.prod(x.shape[:over]), *x.shape[over:]) for x in (a, b))
    found = np.full(np.broadcast_shapes(a.shape[1:], b.shape[1:]), worst, a.dtype)
    step = max(2**22 // max(found.size, 1), 1)
    for first in range(0, len(a), step):
        best(found, best.reduce(a[first : first + step] + b[first : first + step]), out=found)
    return found
