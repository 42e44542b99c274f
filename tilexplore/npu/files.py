"""A placed tensor's bytes in a safetensors file, with a dimension for each term."""

import os

import numpy as np

from tilexplore import dtypes, files
from tilexplore.errors import Error, brief, flag, label
from tilexplore.maps.digits import size_of
from tilexplore.npu.placement import Placement


def stored_as(placed: Placement) -> tuple[tuple[int, ...], str]:
    """Four-bit elements go as u8, with the last dimension halved, or flat if that is odd."""
    given = [m for m in placed.mappings if m.body != "1"] or placed.mappings[-1:]
    shape = tuple(size_of(term.digits) for m in given for term in m.terms)
    if placed.bits != 4:
        return shape, placed.dtype
    return (placed.whole.size // 2,) if shape[-1] % 2 else (*shape[:-1], shape[-1] // 2), "u8"


def read(path: str | os.PathLike[str], name: str | None, placed: Placement) -> bytes:
    from tilexplore.weights.load import load_tensor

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


def write(
    path: str | os.PathLike[str], name: str, placed: Placement, data: bytes, *, overwrite: bool
) -> None:
    import safetensors.numpy

    file = files.path_of(path)
    if file.suffix != ".safetensors":
        raise Error(f"Give the path of a .safetensors file, not {brief(path)}.")
    if label(name, "A tensor's name") == "__metadata__":
        raise Error("safetensors keeps the name __metadata__ for itself. Choose another.")
    if not flag(overwrite, "overwrite") and os.path.lexists(file):
        raise Error(f"{path} exists. Choose another name, or pass overwrite=True.")
    shape, dtype = stored_as(placed)
    array = np.frombuffer(data, dtypes.numpy_dtype(dtype)).reshape(shape)
    try:
        content = safetensors.numpy.save({name: array})
    except safetensors.SafetensorError:
        raise Error(f"safetensors has no type for {dtype}. Write tobytes() to a file.") from None
    files.write(file, content)
