"""Saving pictures. Each carries a checksum, and is replaced unasked only while that holds."""

import hashlib
import os
import zlib
from pathlib import Path

from tilexplore import files
from tilexplore.errors import Error, flag

SIGNATURE = "Made by tilexplore"
# How each format closes. The checksum goes just before that, where it moves no offset.
_ENDINGS = {
    ".html": b"</html>",
    ".svg": b"</svg>",
    ".png": b"\0\0\0\0IEND",
    ".pdf": b"startxref",
    ".gif": b";",
}
_LARGEST_BYTES = 2**30


def target(path: str | os.PathLike[str], suffixes: tuple[str, ...], *, overwrite: bool) -> Path:
    """The file that `path` names, if a picture may be written there."""
    file = files.path_of(path)
    if file.suffix.lower() not in suffixes:
        raise Error(f"Cannot tell a format from {str(file)!r}. End it in {', '.join(suffixes)}.")
    with files.writing(file):
        if not flag(overwrite, "overwrite") and (objection := _objection(file)):
            raise Error(
                f"{file} exists, and {objection}. Choose another name, or replace it with "
                "overwrite=True (--overwrite on the command line)."
            )
    return file


def write(file: Path, content: bytes) -> None:
    files.write(file, _stamped(content, file.suffix.lower()))


def _objection(file: Path) -> str | None:
    """Why replacing this file might lose someone's work."""
    if not file.is_file() or not (size := file.stat().st_size):
        return None
    content = file.read_bytes() if size <= _LARGEST_BYTES else b""
    if SIGNATURE.encode() not in content:
        return "tilexplore did not write it"
    suffix = file.suffix.lower()
    before, ending, after = content.rpartition(_ENDINGS[suffix])
    unstamped = before[: -len(_stamp(b"", suffix))] + ending + after
    if content == _stamped(unstamped, suffix):
        return None
    return "has been edited since tilexplore saved it, or was saved with no checksum to tell by"


def _stamped(content: bytes, suffix: str) -> bytes:
    before, ending, after = content.rpartition(_ENDINGS[suffix])
    return before + _stamp(content, suffix) + ending + after


def _stamp(content: bytes, suffix: str) -> bytes:
    """The checksum of `content`, as a comment in its format. Its length is fixed."""
    text = f"{SIGNATURE}; checksum {hashlib.sha256(content).hexdigest()[:16]}".encode()
    if suffix == ".png":
        chunk = b"tEXtComment\0" + text
        return (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)
    if suffix == ".gif":
        return b"!\xfe%c%b\0" % (len(text), text)
    return (b"%% %b\n" if suffix == ".pdf" else b"<!-- %b -->\n") % text
