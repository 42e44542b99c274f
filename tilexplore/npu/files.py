"""A placed tensor's bytes in a safetensors file, with a dimension for each term."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from tilexplore import dtypes
from tilexplore.errors import Error, brief
from tilexplore.maps.digits import size_of
from tilexplore.npu.placement import Placement
from tilexplore.quant.files import load_tensor


def stored_as(placed: Placement) -> tuple[tuple[int, ...], str]:
    """Four-bit elements go as u8, with the last dimension halved, or flat if that is odd."""
    given = [m for m in placed.mappings if m.body != "1"] or placed.mappings[-1:]
    shape = tuple(size_of(term.digits) for m in given for term in m.terms)
    if placed.bits != 4:
        return shape, placed.dtype
    return (placed.whole.size // 2,) if shape[-1] % 2 else (*shape[:-1], shape[-1] // 2), "u8"


def read(path: Any, name: Any, placed: Placement) -> bytes:
    array, (shape, dtype) = load_tensor(path, name), stored_as(placed)
    if not isinstance(array, np.ndarray) or (array.shape, dtypes.name_of(array.dtype)) != (
        shape,
        dtype,
    ):
        raise Error(
            f"{brief(name)} is {dtypes.name_of(array.dtype)} of shape {array.shape}, but "
            f"{placed.dtype} under m![{placed.whole.body}] is stored as {dtype} of shape {shape}. "
            "Bytes are taken as they are; to reorder or cast, pass the array to tx.npu.Tensor."
        )
    return array.tobytes()


def write(path: Any, name: str, placed: Placement, data: bytes, *, overwrite: bool) -> None:
    import safetensors.numpy

    if (
        not isinstance(path, str | os.PathLike)
        or Path(path).suffix != ".safetensors"
        or not isinstance(name, str)
    ):
        raise Error(
            f"Give the path of a .safetensors file and a name, not {brief(path)} and {brief(name)}."
        )
    shape, dtype = stored_as(placed)
    content = safetensors.numpy.save(
        {name: np.frombuffer(data, dtypes.numpy_dtype(dtype)).reshape(shape)}
    )
    try:
        with Path(path).expanduser().open("wb" if overwrite else "xb") as file:
            file.write(content)
    except FileExistsError:
        raise Error(f"{path} exists. Choose another name, or pass overwrite=True.") from None
    except OSError as error:
        raise Error(f"Cannot write {brief(str(path))}: {error.strerror}.") from None
