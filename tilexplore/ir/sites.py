"""Places in a kernel's source, for messages and for the timeline."""

import functools
import linecache
import os
import re
import sys
from pathlib import Path
from types import CodeType, FrameType, TracebackType
from typing import NamedTuple

import jax
import numpy as np

from tilexplore.errors import Error

_PACKAGE = str(Path(__file__).parents[1]) + os.sep
_LIBRARIES = tuple(str(Path(module.__file__ or "").parent) + os.sep for module in (jax, np))


class Site(NamedTuple):
    """The expression that runs from (line, column) to (last_line, last_column)."""

    file: str
    function: str
    line: int
    last_line: int
    column: int
    last_column: int

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        # A notebook cell is saved under a number, which would tell its author nothing.
        name = Path(self.file).name
        where = f" of {name}" if re.fullmatch(r"(?!\d+\.).*\.py", name) else ""
        return f"line {self.line}{where}, in {self.function}" + f": {self.text}" * bool(self.text)


class Refusal(Error):
    """An Error that already says where in the kernel it is."""

    __module__, __qualname__ = "tilexplore", "Error"


Refusal.__name__ = "Error"  # which is what a notebook's traceback prints


def refusal(message: object, site: Site) -> Refusal:
    return Refusal(f"{message}\n  at {site}")


@functools.lru_cache(maxsize=256)
def _positions(code: CodeType, line: int) -> list[tuple[int | None, ...]]:
    return list(code.co_positions())


def _site(code: CodeType, offset: int) -> Site:
    line, last_line, column, last_column = _positions(code, code.co_firstlineno)[offset // 2]
    line = line or code.co_firstlineno
    ends = (last_line or line, column or 0, last_column or 0)
    return Site(code.co_filename, code.co_name, line, *ends)


def site_of(frame: FrameType) -> Site:
    return _site(frame.f_code, max(frame.f_lasti, 0))


def definition(code: CodeType) -> Site:
    return Site(code.co_filename, code.co_name, code.co_firstlineno, code.co_firstlineno, 0, 0)


def frame_running(code: CodeType) -> FrameType | None:
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code is not code:
        frame = frame.f_back
    return frame


def blame(traceback: TracebackType | None, kernel: CodeType) -> Site:
    """The deepest line of the user's own, from the kernel's function down."""
    found, inside = definition(kernel), False
    while traceback:
        code = traceback.tb_frame.f_code
        inside = inside or code is kernel
        foreign = code.co_filename.startswith((_PACKAGE, *_LIBRARIES, "<frozen"))
        if code is kernel or (inside and not foreign and linecache.getline(code.co_filename, 1)):
            found = _site(code, traceback.tb_lasti)
        traceback = traceback.tb_next
    return found
