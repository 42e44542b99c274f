"""`Quantized`: a read-only view that decodes on read, and the verbs that make one."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from tilexplore import dtypes
from tilexplore.errors import Error, integers
from tilexplore.maps import arrays, tree
from tilexplore.maps.arrays import Array, Extents
from tilexplore.maps.layout import Layout
from tilexplore.quant import parts, serial, slabs
from tilexplore.quant.encoding import Encoded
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

    To build one from a checkpoint's arrays, give its packed `values`, its `scales` and its scheme.
    """

    buffer: Packed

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
        vars(self).update(
            vars(
                _as_quantized(
                    parts.assemble(values, scales, scheme, shape, axis, offsets, tensor_scale)
                )
            )
        )

    @staticmethod
    def frombytes(
        data: object, scheme: str | Scheme, shape: Extents, *, axis: int = -1
    ) -> "Quantized":
        return _as_quantized(
            serial.from_bytes(data, Grid.of(scheme, integers(shape, "An extent", least=0), axis))
        )

    def __repr__(self) -> str:
        stages = [step.title for step in self._route.steps[1:] if step.title]
        name = self.scheme.name or self.scheme
        return f"<Quantized {name}{list(self.shape)}{''.join(f' → {title}' for title in stages)}>"

    @property
    def scheme(self) -> Scheme:
        return self.buffer.grid.scheme

    def dequantize(self) -> jax.Array:
        return self.read()

    def _stored(self, what: str) -> Packed:
        if len(self._route.steps) > 1:
            raise Error(
                f"{self!r} is a view of another tensor's blocks, so it has no {what} of its own. "
                "Ask the tensor that it came from, or quantize its dequantize() again."
            )
        return self.buffer._checked()

    def tobytes(self) -> bytes:
        """In the format's own layout, with the packed axis last."""
        packed = self._stored("bytes")
        if arrays.is_traced(*jax.tree.leaves(packed)):
            raise Error("This tensor is traced, so it has no bytes yet. Return it from jit first.")
        return serial.to_bytes(packed)

    @property
    def nbytes(self) -> int:
        return self._stored("bytes").grid.nbytes

    @property
    def values(self) -> Any:
        """The packed words."""
        return self._stored("words").words

    @property
    def codes(self) -> Any:
        """The fields, one for each value, as unsigned integers of their own width."""
        grid = self._stored("codes").grid
        fields = grid.from_stored(grid.unpack(self.values, jnp), jnp)
        return fields.astype(dtypes.numpy_dtype(f"u{self.scheme.bits}"))

    @property
    def scales(self) -> Any:
        return self._stored("scales").scales

    @property
    def offsets(self) -> Any:
        return self._stored("offsets").offsets

    @property
    def tensor_scale(self) -> Any:
        return self.buffer.tensor_scale


def _as_quantized(packed: Packed) -> Quantized:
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
    grid = Grid.of(scheme, tensor.shape, axis)
    if arrays.is_traced(tensor):
        encoded = slabs.compiled(jax.lax.stop_gradient(tensor), grid)
        arrays.report(encoded.is_finite, "A value to quantize is NaN or infinite.")
        arrays.report(encoded.fits, f"A block is too large for its {grid.scheme.scale} scale.")
        return _as_quantized(encoded.packed)
    with np.errstate(over="ignore"), jax.ensure_compile_time_eval():
        encoded = slabs.encoded(tensor, grid)
    _refuse(tensor, encoded)
    return _as_quantized(encoded.packed)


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
