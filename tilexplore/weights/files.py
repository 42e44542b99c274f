"""What a file of weights holds, from its header alone, and the reading of one of its tensors."""

import contextlib
import functools
import json
import math
import re
import struct
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from tilexplore import dtypes
from tilexplore.errors import Error, brief
from tilexplore.quant.k_quants import RECORDS
from tilexplore.quant.quantized import Quantized
from tilexplore.quant.scheme import FORMATS
from tilexplore.quant.slabs import aligned_empty

_AS_BITS = (
    "NumPy saves ml_dtypes that way: for bf16, use np.load(path).view(ml_dtypes.bfloat16), or "
    "save the array as .safetensors."
)
_DAMAGE = (
    *(OSError, ValueError, LookupError, EOFError, OverflowError, SyntaxError, TypeError),
    *(tokenize.TokenError, zipfile.BadZipFile, zlib.error, struct.error),
)


class Entry(NamedTuple):
    """A tensor in a file. Its `kind` is a dtype, or a GGUF type whose values lie `in_blocks`."""

    name: str
    file: Path
    kind: str
    shape: tuple[int, ...]
    nbytes: int
    start: int = 0
    in_blocks: bool = False
    is_swapped: bool = False

    @property
    def has_scheme(self) -> bool:
        return self.kind in RECORDS or (self.kind in FORMATS and FORMATS[self.kind].inline)


@contextlib.contextmanager
def reading(file: Path) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except PermissionError:
        raise Error(f"You may not read {file}. Change its permissions.") from None
    except FileNotFoundError:
        raise Error(f"There is no file {brief(str(file), 200)}.") from None
    except MemoryError:
        raise Error(
            f"There is no room in memory for that tensor of {file.name}. Save a part."
        ) from None
    except _DAMAGE as error:
        raise Error(
            f"{file.name}, of {file.stat().st_size:,} bytes, cannot be read: it may be cut short, "
            f"a Git LFS pointer, or not a {file.suffix} file. Download it again. Its library "
            f"says: {str(error)[:200]}"
        ) from error


def _outdated_library(path: Path, what: str, library: str) -> Error:
    return Error(
        f"{path.name} has {what}, which the installed {library} does not know, so it opens none "
        f"of the file. Try pip install --upgrade {library}, or save the tensors in another type."
    )


def _safetensors(path: Path) -> Iterator[Entry]:
    """safetensors checks the file. It gives NumPy no 8-bit floats, so the header is used too."""
    import safetensors

    with path.open("rb") as file:
        try:
            safetensors.safe_open(path, "numpy")
        except safetensors.SafetensorError as error:
            if unknown := re.search(r"unknown variant `(.*?)`", str(error)):
                what = f"a tensor of type {brief(unknown[1])}"
                raise _outdated_library(path, what, "safetensors") from None
            raise ValueError(error) from error
        length = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(length))
    header.pop("__metadata__", None)
    for name, each in header.items():
        (start, stop), kind = each["data_offsets"], each["dtype"].lower().replace("_", "")
        yield Entry(name, path, kind, tuple(each["shape"]), stop - start, 8 + length + start)


def _gguf(path: Path) -> Iterator[Entry]:
    import gguf

    class Reader(gguf.GGUFReader):
        def _get_field_parts(self, orig_offs: int, raw_type: int) -> Any:
            """gguf makes arrays of each word of a vocabulary. Only where they end is needed."""
            if raw_type != gguf.GGUFValueType.ARRAY:
                return super()._get_field_parts(orig_offs, raw_type)
            order, data = "<" if self.byte_order == "I" else ">", self.data.data
            (kind, count), at = struct.unpack_from(f"{order}IQ", data, orig_offs), orig_offs + 12
            if kind == gguf.GGUFValueType.STRING:
                for _ in range(count):
                    at += 8 + struct.unpack_from(f"{order}Q", data, at)[0]
            elif kind in self.gguf_scalar_to_np:
                at += count * np.dtype(self.gguf_scalar_to_np[kind]).itemsize
            else:
                return super()._get_field_parts(orig_offs, raw_type)
            return at - orig_offs, [], [], [gguf.GGUFValueType.ARRAY]

    try:
        reader = Reader(path)
    except ValueError as error:
        if unknown := re.search(r"(\d+)\)? is not a valid GGMLQuantizationType", str(error)):
            raise _outdated_library(path, f"a tensor of type {unknown[1]}", "gguf") from None
        if unknown := re.search(r"appears to be (version \d+)", str(error)):
            raise _outdated_library(path, f"{unknown[1]} of the format", "gguf") from None
        raise
    for each in reader.tensors:
        kind, shape = each.tensor_type.name.lower(), tuple(map(int, each.shape[::-1]))
        in_blocks, place = (
            gguf.GGML_QUANT_SIZES[each.tensor_type][0] > 1,
            (int(each.n_bytes), int(each.data_offset)),
        )
        yield Entry(each.name, path, kind, shape, *place, in_blocks, reader.byte_order != "I")


def _array_header(stream: IO[bytes], name: str, path: Path, size: int) -> Entry:
    npy = np.lib.format
    header = (
        npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    )
    try:
        shape, _, dtype = header(stream)
    except ValueError as error:
        if "not a valid dtype descriptor" in str(error):
            return Entry(name, path, f"a type that NumPy cannot name. {_AS_BITS}", (), 0)
        raise
    if dtype.hasobject:
        why = "pickled Python objects, which are not read, as they can run code. Save numbers."
        return Entry(name, path, why, shape, 0)
    if dtype.kind not in "biufc":
        return Entry(name, path, f"{dtype}, not numbers. {_AS_BITS}", shape, 0)
    if (nbytes := math.prod(shape) * dtype.itemsize) > size:
        raise EOFError(f"{nbytes:,} bytes are needed")
    return Entry(name, path, dtypes.name_of(dtype), shape, nbytes)


def _npy(path: Path) -> Iterator[Entry]:
    with path.open("rb") as stream:
        yield _array_header(stream, path.stem, path, path.stat().st_size)


def _npz(path: Path) -> Iterator[Entry]:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if member.filename.endswith(".npy"):
                with archive.open(member) as stream:
                    yield _array_header(stream, member.filename[:-4], path, member.file_size)


HEADERS = {".safetensors": _safetensors, ".gguf": _gguf, ".npy": _npy, ".npz": _npz}


@functools.lru_cache(maxsize=256)
def _header(path: Path, version: object) -> dict[str, Entry]:
    return {each.name: each for each in HEADERS[path.suffix.lower()](path)}


def entries(path: Path) -> dict[str, Entry]:
    """A header is read once, and again if the file has changed."""
    with reading(path):
        now = path.stat()
        return _header(path, (now.st_ino, now.st_size, now.st_mtime_ns, now.st_ctime_ns))


def _in_blocks(entry: Entry, raw: Any, shape: tuple[int, ...]) -> Any:
    import gguf

    kind, name = entry.kind, brief(entry.name)
    if entry.is_swapped:
        raise Error(
            f"{entry.file.name} is big-endian, and its {kind.upper()} blocks are not read. Convert "
            "it with gguf-convert-endian."
        )
    if entry.has_scheme:
        return Quantized.frombytes(raw, kind, shape)
    try:
        values = gguf.quants.dequantize(
            raw.reshape(*shape[:-1], -1), gguf.GGMLQuantizationType[kind.upper()]
        )
    except NotImplementedError:
        raise Error(
            f"{name} is {kind.upper()}, which neither tilexplore nor gguf can decode."
        ) from None
    warnings.warn(
        f"{name} is {kind.upper()}, whose bits tilexplore does not model. gguf has decoded it, so "
        "this is a plain f32 array.",
        stacklevel=5,
    )
    return values


def _of_numpy(entry: Entry) -> Any:
    if entry.kind.endswith("."):
        raise Error(f"{entry.file.name} holds {entry.kind}")
    with entry.file.open("rb") as stream:
        loaded = np.load(stream)
        array = loaded if isinstance(loaded, np.ndarray) else loaded[entry.name]
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def read(entry: Entry, rows: range | None = None) -> Any:
    """A copy, as a map would change, or crash, with the file. `rows` are of its first axis."""
    with reading(entry.file):
        if entry.file.suffix.lower() in (".npy", ".npz"):
            array = _of_numpy(entry)
            return array if rows is None else array[rows.start : rows.stop]
        if entry.kind.startswith(("f4", "f6e")):
            raise Error(
                f"{brief(entry.name)} is of packed type {entry.kind.upper()}, which is not read. "
                "Save its bytes as U8."
            )
        shape, skipped, size = entry.shape, 0, entry.nbytes
        if rows is not None:
            row = size // shape[0]
            shape, skipped, size = (len(rows), *shape[1:]), rows.start * row, len(rows) * row
        raw = aligned_empty((size,), np.dtype(np.uint8))
        with entry.file.open("rb") as stream:
            stream.seek(entry.start + skipped)
            if stream.readinto(raw) != size:
                raise EOFError(f"{size:,} bytes are needed")
        if entry.in_blocks:
            return _in_blocks(entry, raw, shape)
        array = raw.view(dtypes.numpy_dtype(entry.kind)).reshape(shape)
        return array.byteswap() if entry.is_swapped else array
