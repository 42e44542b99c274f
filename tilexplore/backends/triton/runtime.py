"""What a generated file may need beside its kernels. It takes only the definitions that it uses.

tilexplore reads this as text, and never imports it. Triton's interpreter has no libdevice, so the
f32 functions that Triton lacks are built here from exp and log.
"""

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice
from triton.tools.tensor_descriptor import TensorDescriptor

IS_INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)


@triton.jit
def maximum(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """NaN if either is. By default Triton drops a NaN."""
    return tl.maximum(a, b, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def minimum(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """NaN if either is. By default Triton drops a NaN."""
    return tl.minimum(a, b, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def multiply(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return a * b


@triton.jit
def as_mask(test: tl.tensor) -> tl.tensor:
    """One test, to go with a tile. Triton's interpreter would broadcast it as what was compared."""
    return tl.where(test, True, False)


@triton.jit
def floor_mod(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """Python's %, for b > 0. Triton's has the sign of a."""
    return (a % b + b) % b


@triton.jit
def floor_div(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """Python's //, for b > 0. Triton's rounds toward zero."""
    return (a - floor_mod(a, b)) // b


@triton.jit
def quotient(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """Toward zero, and all ones for b = 0."""
    return tl.where(b == 0, ~(b ^ b), a // tl.where(b == 0, 1, b))


@triton.jit
def remainder(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """With the sign of a, and a itself for b = 0."""
    return tl.where(b == 0, a, a % tl.where(b == 0, 1, b))


@triton.jit
def fmod(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """On a GPU, % rounds the quotient first, and so is far off when that is large."""
    if IS_INTERPRETED:  # noqa: SIM108
        left = a % b
    else:
        left = libdevice.fmod(a, b)
    return left


@triton.jit
def shift_left(a: tl.tensor, by: tl.tensor, bits: tl.constexpr) -> tl.tensor:
    return tl.where((by >= 0) & (by < bits), a << (by & (bits - 1)), 0)


@triton.jit
def shift_right(a: tl.tensor, by: tl.tensor, bits: tl.constexpr) -> tl.tensor:
    return tl.where((by >= 0) & (by < bits), a >> (by & (bits - 1)), a >> (bits - 1) >> 1)


@triton.jit
def population_count(x: tl.tensor, bits: tl.constexpr) -> tl.tensor:
    count = x & 1
    for bit in tl.static_range(1, bits):
        count += (x >> bit) & 1
    return count


@triton.jit
def saturated(
    x: tl.tensor, low: tl.constexpr, high: tl.constexpr, dtype: tl.constexpr
) -> tl.tensor:
    """A float as an integer: held to the type's range, and 0 for NaN."""
    inside = tl.where((x > low * 1.0) & (x < high * 1.0), x, 0).to(dtype)
    capped = tl.where(x >= high * 1.0, tl.full([], high, dtype), inside)
    return tl.where(x <= low * 1.0, tl.full([], low, dtype), capped)


@triton.jit
def shortened(x: tl.tensor, mantissa_bits: tl.constexpr) -> tl.tensor:
    """An f32 with a shorter mantissa: to the nearest, with ties to even."""
    bits = x.to(tl.uint32, bitcast=True)
    bits += (1 << (22 - mantissa_bits)) - 1 + ((bits >> (23 - mantissa_bits)) & 1)
    bits = bits >> (23 - mantissa_bits) << (23 - mantissa_bits)
    return tl.where(x != x, x, bits.to(tl.float32, bitcast=True))


@triton.jit
def small_float(field: tl.tensor, exponent: tl.constexpr, mantissa: tl.constexpr) -> tl.tensor:
    """A float of 8 bits or fewer, as f32: its bits go into an f16, whose bias is then taken off."""
    bits = field.to(tl.uint16)
    size = bits & ((1 << (exponent + mantissa)) - 1)
    half = (bits >> (exponent + mantissa) << 15) | (size << (10 - mantissa))
    value = half.to(tl.float16, bitcast=True).to(tl.float32) * 2.0 ** (16 - 2 ** (exponent - 1))
    return tl.where((size == 127) & (exponent == 4), float("nan"), value)


@triton.jit
def times_e8m0(levels: tl.tensor, field: tl.tensor) -> tl.tensor:
    """levels * 2 ** (field - 127), in two halves that are each a normal f32. 255 is NaN."""
    first = field.to(tl.int32) // 2 + 63
    second = field.to(tl.int32) + 127 - first
    levels *= (first << 23).to(tl.float32, bitcast=True)
    return tl.where(
        field == 255, float("nan"), levels * (second << 23).to(tl.float32, bitcast=True)
    )


@triton.jit
def sign(x: tl.tensor) -> tl.tensor:
    return tl.where(x != x, x, (x > 0).to(x.dtype) - (x < 0).to(x.dtype))


@triton.jit
def is_finite(x: tl.tensor) -> tl.tensor:
    return tl.abs(x) < float("inf")


@triton.jit
def round_away(x: tl.tensor) -> tl.tensor:
    whole = tl.floor(tl.abs(x))
    return sign(x) * tl.where(tl.abs(x) - whole >= 0.5, whole + 1, whole)


@triton.jit
def round_to_even(x: tl.tensor) -> tl.tensor:
    is_tie = x - tl.floor(x) == 0.5
    return tl.where(is_tie, 2 * round_away(x * 0.5), round_away(x))


@triton.jit
def log1p(x: tl.tensor) -> tl.tensor:
    """x / (u - 1) makes up for the rounding of u."""
    u = 1 + x
    return tl.where((u == 1) | (u == float("inf")), x, tl.log(u) * (x / (u - 1)))


@triton.jit
def expm1(x: tl.tensor) -> tl.tensor:
    """x / log(u) makes up for the rounding of u."""
    u = tl.exp(x)
    return tl.where(tl.abs(x) > 1, u - 1, tl.where(u == 1, x, (u - 1) * (x / tl.log(u))))


@triton.jit
def tanh(x: tl.tensor) -> tl.tensor:
    t = expm1(-2 * tl.abs(x))
    return -sign(x) * t / (t + 2)


@triton.jit
def cosh(x: tl.tensor) -> tl.tensor:
    root = tl.exp(0.5 * tl.abs(x))
    return 0.5 * root * root + 0.5 * tl.exp(-tl.abs(x))


@triton.jit
def sinh(x: tl.tensor) -> tl.tensor:
    return tanh(x) * cosh(x)


@triton.jit
def tan(x: tl.tensor) -> tl.tensor:
    return tl.sin(x) / tl.cos(x)


@triton.jit
def asinh(x: tl.tensor) -> tl.tensor:
    a = tl.abs(x)
    near = log1p(a + a * a / (1 + tl.sqrt(a * a + 1)))
    return sign(x) * tl.where(a > 1e8, tl.log(a) + 0.6931472, near)


@triton.jit
def acosh(x: tl.tensor) -> tl.tensor:
    near = log1p(x - 1 + tl.sqrt(x - 1) * tl.sqrt(x + 1))
    return tl.where(x > 1e8, tl.log(x) + 0.6931472, near)


@triton.jit
def atanh(x: tl.tensor) -> tl.tensor:
    return 0.5 * (log1p(x) - log1p(-x))


@triton.jit
def cbrt(x: tl.tensor) -> tl.tensor:
    return sign(x) * tl.exp2(tl.log2(tl.abs(x)) / 3)


@triton.jit
def power(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    x, y = tl.broadcast(tl.cast(x, tl.float32), tl.cast(y, tl.float32))
    size = tl.where((y == 0) | (tl.abs(x) == 1), 1, tl.exp2(y * tl.log2(tl.abs(x))))
    is_whole = tl.floor(y) == y
    is_odd = is_whole & (tl.floor(y * 0.5) != y * 0.5)
    is_real = is_whole | (x == -float("inf"))
    size = tl.where((x < 0) & ~is_real, float("nan"), size)
    return tl.where(is_odd & (x.to(tl.int32, bitcast=True) < 0), -size, size)


@triton.jit
def erfc(x: tl.tensor) -> tl.tensor:
    """1 - erf(x) cancels in the tail, where Laplace's continued fraction takes over."""
    fraction = x
    for term in tl.static_range(24, 0, -1):
        fraction = x + 0.5 * term / fraction
    return tl.where(x > 1.5, 0.5641896 * tl.exp(-x * x) / fraction, 1 - tl.erf(x))


@triton.jit
def take(tile: tl.tensor, numbers: tl.tensor) -> tl.tensor:
    """The cells of a tile that have these row-major numbers, which are held to its range."""
    inside = tl.minimum(tl.maximum(tl.ravel(numbers), 0), tile.numel - 1)
    return tl.reshape(tl.gather(tl.ravel(tile), inside, 0), numbers.shape)


def checked(tensor: torch.Tensor, name: str, dtype: torch.dtype, rank: int) -> torch.Tensor:
    """The argument, in row-major order."""
    if not isinstance(tensor, torch.Tensor) or tensor.dtype != dtype:
        found = tensor.dtype if isinstance(tensor, torch.Tensor) else type(tensor).__name__
        raise TypeError(f"{name} must be a tensor of {dtype}, but is {found}.")
    if tensor.ndim != rank:
        raise ValueError(f"{name} must have {rank} axes, but has shape {tuple(tensor.shape)}.")
    return tensor.contiguous()


def require_shape(tensor: torch.Tensor, name: str, axes: str, shape: tuple[int, ...]) -> None:
    if tensor.shape != shape:
        raise ValueError(f"{name} must have shape {axes} = {shape}, but has {tuple(tensor.shape)}.")


def require_contiguous(tensor: torch.Tensor, name: str) -> None:
    if isinstance(tensor, torch.Tensor) and not tensor.is_contiguous():
        raise ValueError(f"{name} is updated in place, so it must be contiguous.")


def one_device(*tensors: torch.Tensor) -> torch.device:
    usual = torch.device("cpu" if triton.knobs.runtime.interpret else "cuda")
    devices = {each.device for each in tensors} or {usual}
    if len(devices) > 1 or not any(each.type in (usual.type, "cuda") for each in devices):
        raise ValueError(
            f"The tensors must be on one GPU, but are on {', '.join(sorted(map(str, devices)))}. "
            "To run on a CPU, set TRITON_INTERPRET=1 before importing Triton."
        )
    return devices.pop()


def on_device(device: torch.device) -> torch.cuda.device:
    """Triton launches on the current GPU, wherever the tensors are."""
    return torch.cuda.device(device if device.type == "cuda" else -1)


def refuse_interpreter() -> None:
    if triton.knobs.runtime.interpret:
        raise TypeError("Triton's interpreter multiplies bfloat16 wrongly. Export with float16.")


def described(
    tensor: torch.Tensor, name: str, shape: list[int], strides: list[int], box: list[int]
) -> TensorDescriptor:
    """A tensor map, if TMA's rules allow one."""
    steps = [tensor.element_size() * each for each in [*strides[:-1], box[-1]]]
    if not all(shape) or any(each % 16 for each in [tensor.data_ptr(), *steps]):
        raise ValueError(
            f"TMA cannot load {name}, of shape {tuple(tensor.shape)}: it must have cells, and its "
            "address, its rows and its tile's rows must be multiples of 16 bytes."
        )
    return TensorDescriptor(tensor, shape, strides, box)


def require_32_bits(*tensors: torch.Tensor) -> None:
    if (cells := max(each.numel() for each in tensors)) >= 2**31:
        raise ValueError(f"A tensor has {cells:,} cells, but these kernels' offsets have 32 bits.")


def require_tile(name: str, size: int, power_from: int = 0) -> None:
    if not isinstance(size, int) or size < max(power_from, 1) or (power_from and size & (size - 1)):
        kind = "a power of two" if power_from else "a whole number"
        raise ValueError(f"{name} must be {kind}, at least {max(power_from, 1)}, but is {size!r}.")


def require_multiple(axis: str, outer: int, inner: int) -> None:
    if outer % inner:
        raise ValueError(f"On axis {axis}, tiles of {inner} must divide the tile of {outer}.")
