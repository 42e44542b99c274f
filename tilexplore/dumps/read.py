"""`tx.layouts`: a dump from its text or its file."""

import contextlib
import dataclasses
import functools
import os
import re

from tilexplore import files, limits
from tilexplore.dumps import logs, ttgir
from tilexplore.dumps.found import Dump, Found
from tilexplore.errors import Error, brief
from tilexplore.notation.source import normalized

_FILE_NAME = re.compile(
    r"[^\n<>(){}]{1,500}\.(ttgir|ttir|mlir|log|txt|out|err|hlo|py)", re.IGNORECASE
)
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
# What torchrun, Ray, pytest, a quotation or a CI's clock puts before each line.
_PREFIX = re.compile(
    r"^(?:(?:\[[A-Za-z]+ ?\d+\]:|\([\w ]{1,40} pid=\d+\)|E(?=  )|>"
    r"|\d{4}-\d\d-\d\dT[\d:.]+Z)(?: |$))+",
    re.MULTILINE,
)
_IS_TTGIR = re.compile(r"#(ttg|ttng|triton_gpu)\.|\btensor<\d[^<>]*, #")


def is_file(source: object) -> bool:
    """Whether this names a file: a path, or text that is a file's name, or looks like one."""
    if not isinstance(source, str) or len(source) > 4096:
        return isinstance(source, os.PathLike)
    with contextlib.suppress(Error, OSError):
        return bool(_FILE_NAME.fullmatch(source)) or files.path_of(source).is_file()
    return False


def text_of(source: object) -> str:
    if is_file(source):
        return files.read_text(files.path_of(source), 2 * limits.DUMP_LENGTH + 2)
    if not isinstance(source, str):
        raise Error(f"A dump is text, or the path of a file, and not {brief(source)}.")
    return source


@functools.lru_cache(maxsize=2)
def dump_of(text: str, title: str = "") -> Dump:
    if len(text) > limits.DUMP_LENGTH:
        raise Error(
            f"The dump has {len(text):,} characters, and the limit is {limits.DUMP_LENGTH:,}. "
            "Give the part of it after one pass of the compiler."
        )
    plain = normalized(_COLOURS.sub("", text).expandtabs(4))
    if len(_PREFIX.findall(plain, 0, 2**16)) > 1:
        plain = _PREFIX.sub("", plain)
    dump = Dump(re.split(r"\r\n|\r|\n", plain.rstrip()), title or "Dump")
    if _IS_TTGIR.search(plain):
        ttgir.scan(dump)
    if not dump.statements:
        logs.scan(dump)
    return dump


def layouts(text_or_path: object) -> list[Found]:
    """Every distinct layout in a TTGIR dump or a log, in the order in which they first appear.

    >>> layouts("sA: (_8,_4):(_4,_1)\\nstep 1\\nsB: (_8,_4):(_1,_8)\\nsA: (_8,_4):(_4,_1)")
    [<sA, on lines 1, 4>, <sB, on line 3>]

    Each has a `name`, its `lines`, its `text` and its `layout`. For one that cannot be read,
    that is None, and `reason` says why.
    """
    return [
        dataclasses.replace(each, lines=[*each.lines])
        for each in dump_of(text_of(text_or_path)).layouts
    ]
