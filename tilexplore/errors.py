"""Refusals. Each gives the values, the rule and a way out."""

import contextlib
import operator
import unicodedata
from collections.abc import Collection
from typing import Any


class Error(ValueError):
    """Every refusal that tilexplore makes."""

    __module__ = "tilexplore"


class TooLarge(Error):
    """The answer would need more cells listed than the limit allows."""

    __module__ = "tilexplore"


def brief(value: object, width: int = 80) -> str:
    """A repr that is short enough to quote in a message."""
    try:
        text = repr(value)
    except (ValueError, RecursionError):  # an integer too long, or a list too deep, to print
        return f"a huge {type(value).__name__}"
    return text if len(text) <= width else text[: width - 1] + "…"


def integer(value: Any, what: str, *, least: int | None = None) -> int:
    """`value` as a Python int. Floats and booleans are refused, not rounded.

    >>> integer(2.5, "A stride")
    Traceback (most recent call last):
    tilexplore.Error: A stride must be a whole number, but is 2.5.
    """
    try:
        number = operator.index(value)
    except TypeError:
        number = None
    if number is None or isinstance(value, bool):
        raise Error(f"{what} must be a whole number, but is {brief(value)}.")
    if least is not None and number < least:
        raise Error(f"{what} must be at least {least}, but is {brief(number)}.")
    return number


def label(value: Any, what: str) -> str:
    """`value` as a name that a picture or a file can hold: text with no control character.

    >>> label("a\\0", "A name")
    Traceback (most recent call last):
    tilexplore.Error: A name must be text with no control characters, but is 'a\\x00'.
    """
    if not isinstance(value, str) or {"Cc", "Cs"} & set(map(unicodedata.category, value)):
        raise Error(f"{what} must be text with no control characters, but is {brief(value)}.")
    return value


def is_among(value: Any, words: Collection[str]) -> bool:
    """`value in words`, which an array would answer cell by cell."""
    return isinstance(value, str) and value in words


def flag(value: Any, what: str) -> bool:
    """`value` as a bool. Text is refused, as "no" would count as true.

    >>> flag([True, False], "store")
    Traceback (most recent call last):
    tilexplore.Error: store must be True or False, but is [True, False].
    """
    if value is None or isinstance(value, int | float) or getattr(value, "shape", None) == ():
        with contextlib.suppress(TypeError):  # which a traced value raises
            return bool(value)
    raise Error(f"{what} must be True or False, but is {brief(value)}.")


def integers(values: Any, what: str, *, least: int | None = None) -> tuple[int, ...]:
    """One whole number or a sequence of them, as a tuple."""
    several = isinstance(values, tuple | list) or getattr(values, "ndim", 0) == 1
    return tuple(integer(value, what, least=least) for value in (values if several else [values]))
