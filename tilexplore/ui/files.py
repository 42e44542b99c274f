"""Saving pictures. A file that tilexplore did not write is never replaced unasked."""

import os
from pathlib import Path

from tilexplore.errors import Error, brief

SIGNATURE = "Made by tilexplore"


def target(path: str | os.PathLike[str], suffixes: tuple[str, ...], *, overwrite: bool) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise Error(f"A file name must be text or a path, but got {brief(path)}.")
    file = Path(path).expanduser()
    if file.suffix.lower() not in suffixes:
        raise Error(f"Cannot tell a format from {str(file)!r}. End it in {', '.join(suffixes)}.")
    try:
        if not overwrite and file.is_file() and file.stat().st_size and not _is_ours(file):
            raise Error(
                f"{file} exists, and tilexplore did not write it. Choose another name, or replace "
                "it with overwrite=True (--overwrite on the command line)."
            )
    except OSError as error:
        raise _failed(file, error) from error
    return file


def _is_ours(file: Path) -> bool:
    """A PDF names its maker at its end, just before its table of objects."""
    with file.open("rb") as stream:
        if file.suffix.lower() != ".pdf":
            return SIGNATURE.encode() in stream.read(2048)
        stream.seek(max(file.stat().st_size - 2**20, 0))
        return f"<< /Creator ({SIGNATURE})".encode() in stream.read()


def write(file: Path, content: bytes) -> None:
    try:
        file.write_bytes(content)
    except OSError as error:
        raise _failed(file, error) from error


def _failed(file: Path, error: OSError) -> Error:
    return Error(f"Cannot write {file}: {error.strerror}. Choose a file in a folder that exists.")
