"""One tensor from a file of weights, read through the format's own library."""

import difflib
import os
import re
import tokenize
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from tilexplore import dtypes, files
from tilexplore.errors import Error, brief
from tilexplore.quant.quantized import Quantized
from tilexplore.quant.scheme import FORMATS

_AS_BITS = (
    "NumPy saves ml_dtypes that way: for bf16, use np.load(path).view(ml_dtypes.bfloat16), or "
    "save the array as .safetensors."
)


def _chosen(name: str | None, names: Collection[str], path: Path) -> str:
    if name is None and len(names) == 1:
        return next(iter(names))
    if isinstance(name, str) and name in names:
        return name
    text = "" if name is None else str(name)[:200]
    near = [each for each in names if text in each][:5] or difflib.get_close_matches(
        text, names, 5, 0.3
    )
    listed = ", ".join(brief(each) for each in near or list(names)[:5]) or "none"
    problem = "Name one" if name is None else f"None is called {brief(name)}"
    raise Error(f"{path.name} has {len(names):,} tensors. {problem}; try {listed}.")


def _outdated_library(path: Path, what: str, library: str) -> Error:
    return Error(
        f"{path.name} has {what}, which the installed {library} does not know, so it opens none of "
        f"the file. Try pip install --upgrade {library}, or save the tensors in another type."
    )


def _safetensors(path: Path, name: str | None) -> Any:
    import safetensors

    try:
        with safetensors.safe_open(path, "numpy") as file:
            chosen = _chosen(name, file.keys(), path)
            kind = file.get_slice(chosen).get_dtype()
            if not kind.startswith(("F4", "F6_", "F8_")):
                return file.get_tensor(chosen)
    except safetensors.SafetensorError as error:
        if unknown := re.search(r"unknown variant `(.*?)`", str(error)):
            raise _outdated_library(
                path, f"a tensor of type {brief(unknown[1])}", "safetensors"
            ) from None
        raise ValueError(error) from error
    return _small_floats(path, chosen, kind)


def _small_floats(path: Path, name: str, kind: str) -> Any:
    """safetensors has checked the file, but gives NumPy no 8-bit floats. The header says where."""
    import json

    if not kind.startswith("F8"):
        raise Error(
            f"{brief(name)} is of packed type {kind}, which is not read. Save its bytes as U8."
        )
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        entry = json.loads(file.read(length))[name]
        start, stop = entry["data_offsets"]
        data = np.fromfile(file, np.uint8, stop - start, offset=start)
    return data.view(dtypes.numpy_dtype(kind.lower().replace("_", ""))).reshape(entry["shape"])


def _gguf(path: Path, name: str | None) -> Any:
    import gguf

    try:
        reader = gguf.GGUFReader(path)
    except ValueError as error:
        if unknown := re.search(r"(\d+)\)? is not a valid GGMLQuantizationType", str(error)):
            raise _outdated_library(path, f"a tensor of type {unknown[1]}", "gguf") from None
        if unknown := re.search(r"appears to be (version \d+)", str(error)):
            raise _outdated_library(path, f"{unknown[1]} of the format", "gguf") from None
        raise
    tensors = {tensor.name: tensor for tensor in reader.tensors}
    tensor = tensors[_chosen(name, tensors, path)]
    kind, shape = tensor.tensor_type.name, tuple(map(int, tensor.shape[::-1]))
    data = np.array(tensor.data)
    if data.dtype != np.uint8:
        return data.astype(data.dtype.newbyteorder("=")).reshape(shape)
    if reader.byte_order != "I":
        raise Error(
            f"{path.name} is big-endian, and its {kind} blocks are not read. Convert it with "
            "gguf-convert-endian."
        )
    if kind == "BF16":
        return data.view(dtypes.numpy_dtype("bf16")).reshape(shape)
    if kind.lower() in FORMATS and FORMATS[kind.lower()].inline:
        return Quantized.frombytes(data, kind, shape)
    try:
        values = gguf.quants.dequantize(data, tensor.tensor_type).reshape(shape)
    except NotImplementedError:
        raise Error(
            f"{brief(tensor.name)} is {kind}, which neither tilexplore nor gguf can decode."
        ) from None
    warnings.warn(
        f"{brief(tensor.name)} is {kind}, whose bits tilexplore does not model. gguf has decoded "
        "it, so this is a plain f32 array.",
        stacklevel=3,
    )
    return values


def _npy(path: Path, name: str | None) -> Any:
    """The file's one tensor. It is copied: a map would change, or crash, with the file."""
    if name is not None:
        raise Error(f"{path.name} holds one array, with no name. Leave {brief(name)} out.")
    try:
        # Mapping checks the header against the file's size before anything is allocated.
        mapped = np.lib.format.open_memmap(path, "r")
    except ValueError as error:
        if "Python objects" in str(error):
            raise Error(
                f"{path.name} holds pickled Python objects, which are not read, as they can run "
                "code. Save an array of numbers."
            ) from None
        if "not a valid dtype descriptor" in str(error):
            raise Error(f"{path.name} holds a type that NumPy cannot name. {_AS_BITS}") from None
        raise
    if mapped.dtype.kind not in "biufc":
        raise Error(f"{path.name} holds {mapped.dtype}, not numbers. {_AS_BITS}")
    return np.array(mapped, mapped.dtype.newbyteorder("="))


_READERS = {".safetensors": _safetensors, ".gguf": _gguf, ".npy": _npy}


def load_tensor(path: str | os.PathLike[str], name: str | None = None) -> Any:
    """A NumPy array, or a `tx.Quantized` for a GGUF format that has a scheme. No other is read."""
    file = files.path_of(path)
    if file.suffix.lower() not in _READERS:
        raise Error(f"{brief(path)} is not the path of a {', '.join(_READERS)} file.")
    if not os.path.isfile(file):  # noqa: PTH113  (False for a name that is too long)
        raise Error(f"There is no file {brief(str(file), 200)}.")
    try:
        return _READERS[file.suffix.lower()](file, name)
    except Error:
        raise
    except PermissionError:
        raise Error(f"You may not read {file}. Change its permissions.") from None
    except MemoryError:
        raise Error(
            f"There is no room in memory for that tensor of {file.name}. Save a part."
        ) from None
    except (
        OSError,
        ValueError,
        IndexError,
        KeyError,
        EOFError,
        OverflowError,
        SyntaxError,
        tokenize.TokenError,
        TypeError,
    ) as error:
        raise Error(
            f"{file.name}, of {file.stat().st_size:,} bytes, cannot be read: it may be cut short, "
            f"or not a {file.suffix} file. Download it again. Its library says: {str(error)[:200]}"
        ) from error
