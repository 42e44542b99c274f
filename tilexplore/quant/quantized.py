"""`Quantized`: a read-only view that decodes on read, and the verbs that make one."""

import math
import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from tilexplore import dtypes
from tilexplore.errors import Error, integer, integers
from tilexplore.maps import arrays, tree
from tilexplore.maps.arrays import Array, Extents
from tilexplore.maps.layout import Layout
from tilexplore.quant import from_checkpoints, k_quants, parts, serial, slabs
from tilexplore.quant.checkpoints import CHECKPOINTS
from tilexplore.quant.coded import ArrayReader, Coded, Stored
from tilexplore.quant.encoding import Encoded
from tilexplore.quant.formula import Evaluation
from tilexplore.quant.grid import Grid
from tilexplore.quant.packed import Packed
from tilexplore.quant.scheme import Scheme
from tilexplore.views.access import as_array
from tilexplore.views.route import Route
from tilexplore.views.step import Step
from tilexplore.views.view import View


@jax.tree_util.register_pytree_node_class
class Quantized(View):
    """Packed words and their scales, seen as f32. Slices and transposes decode nothing.

    >>> q = quantize(np.arange(-16.0, 16), "q4_0")
    >>> q.tobytes()[:4].hex(), q[30:].dequantize().tolist()
    ('00408091', [14.0, 14.0])

    To build one from a checkpoint's arrays, give its packed `values`, its `scales` and its format.
    """

    buffer: Coded

    def __init__(
        self,
        values: ArrayLike,
        scales: ArrayLike,
        scheme: str | Scheme,
        *,
        shape: Extents | None = None,
        axis: int = -1,
        offsets: ArrayLike | None = None,
        tensor_scale: ArrayLike | None = None,
    ) -> None:
        buffer = _assembled(values, scales, scheme, shape, axis, offsets, tensor_scale)
        vars(self).update(vars(as_quantized(buffer)))

    @staticmethod
    def frombytes(
        data: object, scheme: str | Scheme, shape: Extents, *, axis: int = -1
    ) -> "Quantized":
        raw, extents = serial.as_bytes(data), integers(shape, "An extent", least=0)
        if (name := _lowered(scheme)) not in k_quants.RECORDS:
            return as_quantized(serial.from_bytes(raw, Grid.of(_scheme(scheme), extents, axis)))
        _check_last(name, axis, len(extents))
        return as_quantized(k_quants.from_bytes(raw, name, extents))

    def __repr__(self) -> str:
        stages = [step.title for step in self._route.steps[1:] if step.title]
        name = self.format or self.scheme
        return f"<Quantized {name}{list(self.shape)}{''.join(f' → {title}' for title in stages)}>"

    @property
    def scheme(self) -> Scheme:
        return self.buffer.format.scheme

    @property
    def format(self) -> str | None:
        """The name of its format, if it has one."""
        return self.buffer.format.name

    def dequantize(self) -> jax.Array:
        return self.read()

    def _stored(self, what: str) -> Coded:
        if len(self._route.steps) > 1:
            raise Error(
                f"{self!r} is a view of another tensor's blocks, so it has no {what} of its own. "
                "Ask the tensor that it came from, or quantize its dequantize() again."
            )
        return self.buffer._checked()

    def tobytes(self) -> bytes:
        """In the format's own layout, with the packed axis last."""
        buffer = self._stored("bytes")
        if arrays.is_traced(*jax.tree.leaves(buffer)):
            raise Error("This tensor is traced, so it has no bytes yet. Return it from jit first.")
        if isinstance(buffer, Packed):
            return serial.to_bytes(buffer)
        if not isinstance(buffer, Stored) or self.format not in k_quants.RECORDS:
            raise Error(
                f"{self.format} keeps several arrays, and has no one run of bytes. Take its "
                "values, scales, offsets and tensor_scale."
            )
        return k_quants.to_bytes(buffer)

    @property
    def nbytes(self) -> int:
        return self._stored("bytes").nbytes

    def _part(self, role: str) -> Any:
        return _part(self._stored(role), role)

    @property
    def values(self) -> Any:
        """The packed words."""
        return self._part("values")

    @property
    def codes(self) -> Any:
        """The fields, one for each value, as unsigned integers of the scheme's width."""
        buffer = self._stored("codes")
        at = Evaluation(ArrayReader(buffer.parts, jnp), arrays.open_grid(self.shape, jnp))
        return at.whole(buffer.format.code).astype(dtypes.numpy_dtype(f"u{self.scheme.bits}"))

    @property
    def scales(self) -> Any:
        return self._part("scales")

    @property
    def offsets(self) -> Any:
        return self._part("offsets")

    @property
    def tensor_scale(self) -> Any:
        return _part(self.buffer, "tensor_scale")


def _part(buffer: Coded, role: str) -> Any:
    """Of a checkpoint, the tensor that has this role in it."""
    names, place = list(buffer.parts), from_checkpoints.ROLES.index(role)
    if place < 2:
        return buffer.parts[names[place]]
    known = (tensor for each in CHECKPOINTS.values() for tensor in each.tensors[place : place + 1])
    return next((buffer.parts[name] for name in (role, *known) if name in names), None)


def _lowered(scheme: object) -> str:
    return scheme.lower() if isinstance(scheme, str) else ""


def _scheme(given: str | Scheme) -> Scheme:
    if (name := _lowered(given)) in k_quants.RECORDS:
        raise Error(
            f"{name} is only read, by tx.Quantized.frombytes or tx.load_tensor. To encode, use "
            "llama.cpp, or a format such as q4_0."
        )
    if name in CHECKPOINTS:
        raise Error(
            f"{name} is only read, from its arrays, by tx.Quantized or tx.load_tensor. To encode, "
            "use its own library, or a format such as int4."
        )
    return Scheme.named(given)


def _check_last(name: str, axis: int, rank: int) -> None:
    if integer(axis, "axis") not in (-1, rank - 1):
        raise Error(f"{name} has its own axes. Drop axis={axis}, and transpose the result.")


def _assembled(
    values: ArrayLike,
    scales: ArrayLike,
    scheme: str | Scheme,
    shape: Extents | None,
    axis: int,
    offsets: ArrayLike | None,
    whole: ArrayLike | None,
) -> Coded:
    given = parts.copied(values, "The values"), parts.copied(scales, "scales")
    if (name := _lowered(scheme)) in CHECKPOINTS:
        _check_last(name, axis, 2)
        rest = [
            each if each is None else parts.copied(each, "Each part") for each in (offsets, whole)
        ]
        extents = None if shape is None else integers(shape, "An extent", least=1)
        return from_checkpoints.assemble(name, [*given, *rest], extents)
    doubt = from_checkpoints.lookalike(*given, _scheme(scheme), whole)
    try:
        packed = parts.assemble(*given, scheme, shape, axis, offsets, whole)
    except Error as error:
        raise Error(f"{error} {doubt}".strip()) from None
    if doubt:
        warnings.warn(doubt, stacklevel=3)
    return packed


def as_quantized(packed: Coded) -> Quantized:
    whole = Layout(packed.shape, tree.row_major(packed.shape))
    route = Route().then(Step(whole, (math.prod(packed.shape),), True, title="buffer"))
    # What is made from constants inside jit stays concrete, so that it can still be looked at.
    with jax.ensure_compile_time_eval():
        return Quantized.tree_unflatten(None, (jax.tree.map(_on_device, packed), route))


def _on_device(array: Any) -> Any:
    return array if isinstance(array, jax.Array) else jax.device_put(np.asarray(array))


def _refuse(tensor: Array, encoded: Encoded) -> None:
    grid = encoded.packed.grid
    if not np.all(encoded.is_finite):
        with np.errstate(over="ignore"):
            bad = ~np.isfinite(np.asarray(tensor).astype(np.float32))
        at = tuple(map(int, np.unravel_index(np.argmax(bad), bad.shape)))
        raise Error(
            f"The value at {at} is {np.asarray(tensor)[at]}, and only finite f32 values can be "
            f"quantized; there are {bad.sum():,} such. Replace them first, as with np.nan_to_num."
        )
    if not np.all(encoded.fits):
        block = tuple(
            map(int, np.unravel_index(np.argmin(np.asarray(encoded.fits)), grid.scales_shape))
        )
        cells = tuple(
            slice(n * side, (n + 1) * side) for n, side in zip(block, grid.block, strict=True)
        )
        size = np.abs(grid.to_stored(np.asarray(tensor), np)[cells].astype(float)).max()
        raise Error(
            f"Block {block} holds a value of size {size:.4g}, too large for "
            f"{grid.scheme.name or grid.scheme}: its {grid.scheme.scale} scales stop at "
            f"{grid.scheme.largest_scale:.4g}, and what they decode to must fit f32. Scale the "
            "tensor down, or use wider or two-level scales."
        )


def _tensor(x: ArrayLike) -> Any:
    tensor = as_array(x.read() if isinstance(x, View) else x, "The tensor")
    if jnp.issubdtype(tensor.dtype, jnp.complexfloating):
        raise Error(
            f"Only real numbers are quantized, but got {tensor.dtype}. Take each part alone."
        )
    return tensor


def quantize(x: ArrayLike, scheme: str | Scheme, axis: int = -1) -> Quantized:
    """Encode a tensor in a named format or a scheme. Blocks and words run along `axis`."""
    tensor = _tensor(x)
    grid = Grid.of(_scheme(scheme), tensor.shape, axis)
    if arrays.is_traced(tensor):
        encoded = slabs.compiled(jax.lax.stop_gradient(tensor), grid)
        arrays.report(encoded.is_finite, "A value to quantize is NaN or infinite.")
        arrays.report(encoded.fits, f"A block is too large for its {grid.scheme.scale} scale.")
        return as_quantized(encoded.packed)
    with np.errstate(over="ignore"), jax.ensure_compile_time_eval():
        encoded = slabs.encoded(tensor, grid)
    _refuse(tensor, encoded)
    return as_quantized(encoded.packed)


def fake_quantize(x: ArrayLike, scheme: str | Scheme, axis: int = -1) -> jax.Array:
    """`x`, quantized and decoded again. Gradients pass straight through, as if nothing was done."""
    tensor = _tensor(x)
    is_float = jnp.issubdtype(tensor.dtype, jnp.floating)
    dtype = jax.dtypes.canonicalize_dtype(tensor.dtype) if is_float else np.dtype("float32")
    most = float(min(jnp.finfo(dtype).max, np.finfo(np.float32).max))
    # A narrow type's largest values may round up past it.
    rounded = jnp.clip(quantize(tensor, scheme, axis).dequantize(), -most, most).astype(dtype)
    return (
        rounded + (tensor - jax.lax.stop_gradient(tensor))
        if is_float and arrays.is_traced(tensor)
        else rounded
    )
