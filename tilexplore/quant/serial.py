"""A quantized tensor as bytes: those of the tensor with its packed axis moved last."""

import io
import math
from typing import Any

import numpy as np

from tilexplore import dtypes
from tilexplore.errors import Error, brief
from tilexplore.quant.grid import Grid
from tilexplore.quant.packed import Packed
from tilexplore.quant.slabs import aligned_empty


def _sections(grid: Grid) -> dict[str, tuple[tuple[int, ...], np.dtype[Any]]]:
    """In order. Inline, each block has its own share of each; otherwise they follow each other."""
    scheme = grid.scheme
    words = {"words": (grid.words_shape, dtypes.numpy_dtype(scheme.word))}
    names = ["scales", "offsets"][: 1 + scheme.offset]
    blocks = dict.fromkeys(names, (grid.scales_shape, dtypes.numpy_dtype(scheme.scale)))
    whole: dict[str, Any] = {"tensor_scale": ((), np.dtype(np.float32))} if scheme.two_level else {}
    return blocks | words if scheme.inline else words | blocks | whole


def _records(grid: Grid) -> int:
    return max(math.prod(grid.scales_shape), 1) if grid.scheme.inline else 1


def _record(grid: Grid) -> np.dtype[np.void]:
    """Each section of a record is one opaque field, which NumPy copies at once."""
    sizes = {
        name: math.prod(shape) * dtype.itemsize for name, (shape, dtype) in _sections(grid).items()
    }
    return np.dtype([(name, f"V{size // _records(grid)}") for name, size in sizes.items()])


def to_bytes(packed: Packed) -> bytes:
    grid, host = packed.grid, packed.on_host()
    held = {name: getattr(host, name) for name in _sections(grid)}
    lines = {
        name: np.moveaxis(each, grid.along, -1) if each.ndim else each
        for name, each in held.items()
    }
    if not grid.scheme.inline or not grid.nbytes:
        return b"".join(each.tobytes() for each in lines.values())
    # A BytesIO hands its buffer over without another copy.
    stream = io.BytesIO(bytes(grid.nbytes))
    for name, each in lines.items():
        field = _record(grid)[name]
        np.frombuffer(stream.getbuffer(), _record(grid))[name] = each.ravel().view(field)
    return stream.getvalue()


def as_bytes(data: Any) -> Any:
    try:
        return np.frombuffer(
            np.ascontiguousarray(data) if hasattr(data, "shape") else data, np.uint8
        )
    except (TypeError, ValueError):
        raise Error(f"The data must be bytes, or an array of them, not {brief(data)}.") from None


def from_bytes(raw: Any, grid: Grid) -> Packed:
    if raw.size != grid.nbytes:
        raise Error(
            f"{grid.scheme.name or grid.scheme} of shape {grid.shape} takes {grid.nbytes:,} bytes, "
            f"but got {raw.size:,}. Check the format and the shape, which is outermost first."
        )
    found: dict[str, Any] = {"offsets": None, "tensor_scale": None}
    records, axis = np.ndarray(_records(grid), _record(grid), raw), grid.along
    for name, (shape, dtype) in _sections(grid).items():
        lines = aligned_empty((*shape[:axis], *shape[axis + 1 :], *shape[axis : axis + 1]), dtype)
        if lines.size:
            lines.reshape(-1).view(records.dtype[name])[:] = records[name]
        found[name] = np.moveaxis(lines, -1, axis) if shape else lines
    return Packed(**found, grid=grid)
