"""Tracebacks that show a kernel's author their own lines, and not those of the tracer."""

import functools
import os
import sys
from collections.abc import Callable
from types import TracebackType
from typing import ParamSpec, TypeVar

from tilexplore.errors import Error
from tilexplore.lazy import jax

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")
# Us, and what lies between a kernel's lines and ours.
_MACHINERY = ("tilexplore", "jax", "numpy", "lark", "contextlib", "functools")


def with_short_traceback(
    function: Callable[_Parameters, _Result],
) -> Callable[_Parameters, _Result]:
    """Marks a way in from the user's code. JAX_TRACEBACK_FILTERING=off keeps every frame."""

    @functools.wraps(function)
    def entered(*arguments: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result:
        try:
            return function(*arguments, **keywords)
        except Exception as error:
            if _filtering() != "off":
                _shorten(error)
            raise  # bare, as naming the error would add this frame again

    return entered


def _filtering() -> object:
    if sys.modules.get("jax"):
        return jax.config.values["jax_traceback_filtering"]
    return os.environ.get("JAX_TRACEBACK_FILTERING")


def _package(entry: TracebackType) -> str:
    return str(entry.tb_frame.f_globals.get("__name__")).partition(".")[0]


def _shorten(error: BaseException) -> None:
    entries, entry = [], error.__traceback__
    while entry:
        entries.append(entry)
        entry = entry.tb_next
    users = [each for each in entries if _package(each) not in _MACHINERY]
    below = entries[entries.index(users[-1]) + 1 :] if users else entries
    if isinstance(error, Error):
        below = []
        # The message says all that our own earlier attempts could.
        error.__suppress_context__ = True
    elif any(_package(each) == "tilexplore" for each in below):
        return  # a fault of ours, whose report needs every frame
    shortened = None
    for each in reversed(users + below):
        shortened = TracebackType(shortened, each.tb_frame, each.tb_lasti, each.tb_lineno)
    error.__traceback__ = shortened
