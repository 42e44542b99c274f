"""Reading text, and writing a file whole or not at all, so that a failure spares the old one."""

import contextlib
import errno
import os
import secrets
import stat
from collections.abc import Iterator
from pathlib import Path

from tilexplore.errors import Error, brief


def path_of(name: object) -> Path:
    """A file's name as a Path, with `~` expanded."""
    text = os.fspath(name) if isinstance(name, os.PathLike) else name
    if not isinstance(text, str):
        raise Error(f"A file name must be text or a path, but got {brief(name)}.")
    try:
        is_possible = b"\0" not in os.fsencode(text)
    except UnicodeEncodeError:
        is_possible = False
    if not is_possible:
        raise Error(f"{brief(text)} has a character that no file name can have. Take it out.")
    return Path(os.path.expanduser(text))  # noqa: PTH111  (which never raises)


def decoded(data: bytes) -> str:
    """Text as editors and shells save it, Windows's among them."""
    import charset_normalizer

    found = charset_normalizer.from_bytes(
        data, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"]
    ).best()
    return str(found or "")


def read_text(file: Path, most_bytes: int) -> str:
    try:
        with file.open("rb") as stream:
            data = stream.read(most_bytes + 1)
    except OSError as error:
        raise Error(f"Cannot read {file}: {error.strerror}. Check its name.") from error
    if len(data) > most_bytes:
        raise Error(f"{file} is over the limit of {most_bytes:,} bytes. Give a part of it.")
    return decoded(data)


@contextlib.contextmanager
def writing(file: Path) -> Iterator[None]:
    """Turns the system's objections to a file that is about to be written into refusals."""
    try:
        yield
    except OSError as error:
        raise Error(
            f"Cannot write {file}: {error.strerror}. Nothing was changed. Choose a file that you "
            "may write, in a folder that exists, that you may write in and that has room."
        ) from error


def write(file: Path, content: bytes, *, executable: bool | None = None) -> None:
    """Replace `file`, or what it links to, in one step. It keeps its owner and permissions.

    `executable` sets or clears the right to run it, for all who may read it.
    """
    with writing(file):
        try:
            old = file.stat()
        except FileNotFoundError:
            old = None
        if old and not stat.S_ISREG(old.st_mode):
            # A pipe or a device has no content to lose, and must stay what it is.
            file.write_bytes(content)
        elif old and not os.access(file, os.W_OK):
            # Renaming asks only the folder, and would go past a file's own protection.
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        else:
            _replace(file.resolve(), content, old, executable)


def _replace(
    file: Path, content: bytes, old: os.stat_result | None, executable: bool | None
) -> None:
    # Beside the file, as a rename is one step only within a file system. tempfile's would be
    # private to its owner, where a new file should follow the umask.
    draft = file.with_name(f".tilexplore-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as stream:
            _set_permissions(draft, old, executable)
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def _set_permissions(draft: Path, old: os.stat_result | None, executable: bool | None) -> None:
    if old and hasattr(os, "chown"):
        # A member may keep the group, but only root may keep another's ownership.
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with contextlib.suppress(OSError):
                os.chown(draft, owner, group)
    mode = stat.S_IMODE((old or draft.stat()).st_mode)
    if executable is not None:
        mode = mode & ~0o111 | ((mode & 0o444) >> 2 if executable else 0)
    # Some file systems have no permissions, and refuse to be given any.
    if mode != stat.S_IMODE(draft.stat().st_mode):
        draft.chmod(mode)
