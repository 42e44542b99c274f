"""The element types that NumPy lacks."""

import numpy as np


def from_bf16(bits: np.ndarray) -> np.ndarray:
    """A bf16 is the upper half of an f32."""
    return np.asarray(np.asarray(bits, np.uint32) << 16).view(np.float32)


def to_bf16(x: np.ndarray) -> np.ndarray:
    """To the nearest, with ties to even."""
    bits = np.asarray(x, np.float32).view(np.uint32)
    rounded = (bits + (0x7FFF + (bits >> 16 & 1))) >> 16
    return np.where(np.isnan(x), 0x7FC0, rounded).astype(np.uint16)


def as_bf16(x: np.ndarray) -> np.ndarray:
    return from_bf16(to_bf16(x))


class Float8:
    """A float of one byte. Past the largest lies infinity, or else NaN."""

    def __init__(self, mantissa: int, *, has_infinity: bool) -> None:
        exponent, fraction = np.divmod(np.arange(128), 2**mantissa)
        significand = fraction / 2**mantissa + (exponent > 0)
        sizes = np.ldexp(significand, np.maximum(exponent, 1) + 1 - 2 ** (6 - mantissa))
        overflow = 128 - 2**mantissa if has_infinity else 127
        self.midpoints = (sizes[:overflow] + sizes[1 : overflow + 1]) / 2
        sizes[overflow:] = np.nan
        sizes[overflow] = np.inf if has_infinity else np.nan
        self.values = np.concatenate([sizes, -sizes]).astype(np.float32)

    def decode(self, bits: np.ndarray) -> np.ndarray:
        return np.asarray(self.values[bits])

    def encode(self, x: np.ndarray) -> np.ndarray:
        below = np.searchsorted(self.midpoints, np.abs(x), "left")
        above = np.searchsorted(self.midpoints, np.abs(x), "right")
        code = np.where(np.isnan(x), 127, np.where(below % 2, above, below))
        return np.asarray(code + 128 * np.signbit(x), np.uint8)

    def rounded(self, x: np.ndarray) -> np.ndarray:
        return self.decode(self.encode(x))


F8E4M3 = Float8(3, has_infinity=False)
F8E5M2 = Float8(2, has_infinity=True)


def times_e8m0(levels: np.ndarray, bits: np.ndarray) -> np.ndarray:
    """The scale is 2**(bits - 127), or NaN at 255."""
    return np.where(bits == 255, np.nan, np.ldexp(levels, bits.astype(np.int32) - 127))


def wrapped(x: np.ndarray, bits: int) -> np.ndarray:
    """The low bits of a byte, as an integer of that width."""
    return np.asarray(x << (8 - bits) >> (8 - bits))
