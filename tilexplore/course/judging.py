"""The usual ways to judge an answer: as a map, as a value, and as a function."""

import ast
import contextlib
import copy
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Rational
from typing import Any

import numpy as np

from tilexplore.course import pictures
from tilexplore.errors import Error, brief
from tilexplore.maps.base import Map
from tilexplore.maps.compare import compare
from tilexplore.maps.mapping import Mapping
from tilexplore.notation.mapping import as_mapping
from tilexplore.notation.read import as_map

TOLERANCE = 1e-4
# What rounding leaves where terms cancel: of an array's largest number in 32 bits, and of 1 in 64.
_NOISE_32, _NOISE_64 = 2e-6, 1e-12


@dataclass(frozen=True)
class Wrong:
    """What a judge gives for a wrong answer. `picture` is a widget, or anything to explore."""

    reason: str
    picture: Any = None


def same_map(answer: Any, wanted: Map) -> Wrong | None:
    """In any notation, and however its modes nest."""
    is_mapping = isinstance(wanted, Mapping)
    yours = as_mapping(answer, dict(wanted.axes)) if isinstance(wanted, Mapping) else as_map(answer)
    if yours.extents != wanted.extents:
        noun = "the size" if is_mapping else "the shape"
        mine, theirs = (m.size if is_mapping else m.extents for m in (yours, wanted))
        return Wrong(
            f"Yours has {noun} {mine}, and the target {theirs}.", pictures.beside(yours, wanted)
        )
    if verdict := compare(yours, wanted):
        return None
    reason = verdict.reason.replace("the first", "yours").replace("the second", "the target")
    return Wrong(
        f"{reason[0].upper()}{reason[1:]}.", pictures.beside(yours, wanted, verdict.coordinate)
    )


def _is_numeric(value: Any) -> bool:
    try:
        return np.asarray(value).dtype.kind in "biufV"
    except ValueError:  # it is ragged
        return False


def _differing(yours: Any, wanted: Any) -> Any:
    """Where two arrays differ: whole numbers at all, and others within their own four digits."""
    if wanted.dtype.kind in "biu":
        return np.asarray(yours != wanted)
    is_narrow = any(x.dtype.kind in "fV" and x.dtype.itemsize < 8 for x in (yours, wanted))
    yours, wanted = yours.astype(float), wanted.astype(float)
    largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0) or 1
    noise = _NOISE_32 * largest if is_narrow else _NOISE_64 * min(largest, 1)
    return ~np.isclose(yours, wanted, TOLERANCE, noise, equal_nan=True)


def same_values(yours: Any, wanted: Any, given: dict[str, Any]) -> Wrong | None:
    """Compares two arrays, and points to the first difference."""
    if not _is_numeric(yours):
        return Wrong(
            f"Yours gives {brief(yours, 50)}, where numbers are wanted.",
            pictures.numbers(given, None, wanted),
        )
    yours, wanted = np.asarray(yours), np.asarray(wanted)
    yours = yours.reshape(wanted.shape) if yours.size == wanted.size == 1 else yours
    if yours.shape != wanted.shape:
        reason = f"Yours has shape {yours.shape}, and should have {wanted.shape}."
        return Wrong(reason, pictures.numbers(given, yours, wanted))
    wrong = _differing(yours, wanted)
    if not wrong.any():
        return None
    at = np.unravel_index(np.argmax(wrong), wrong.shape)
    place = f"At {list(map(int, at))}, yours" if at else "Yours"
    digits = 17 if wanted.dtype.kind in "biu" else 6
    mine, right = (f"{float(x[at]):.{digits}g}" for x in (yours, wanted))
    reason = f"{place} is {mine}, and should be {right}."
    reason += " That comes of an overflow, or of 0 / 0." * (mine in ("nan", "inf", "-inf"))
    return Wrong(reason, pictures.numbers(given, yours, wanted, wrong))


def literal(text: str) -> Any:
    """The Python value that some text spells, or else the text."""
    with contextlib.suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return ast.literal_eval(text[:2000].strip())
    return text


def _equal(answer: Any, wanted: Any) -> bool:
    """Part by part, so that no number borrows the tolerance of a larger one beside it."""
    if isinstance(answer, str) and isinstance(wanted, str):
        return "".join(answer.lower().split()) == "".join(wanted.lower().split())
    answer, wanted = (literal(x) if isinstance(x, str) else x for x in (answer, wanted))
    if isinstance(wanted, dict):
        is_alike = isinstance(answer, dict) and answer.keys() == wanted.keys()
        return is_alike and all(_equal(answer[key], wanted[key]) for key in wanted)
    if isinstance(wanted, tuple | list) or (_has_parts(wanted) and not _is_numeric(wanted)):
        parts = list(answer) if _has_parts(answer) else [answer]
        return len(parts) == len(wanted) and all(map(_equal, parts, wanted))
    if isinstance(answer, Rational) and not _is_numeric(answer) and isinstance(wanted, float):
        answer = float(answer)
    if _is_numeric(wanted) and _is_numeric(answer):
        yours, right = np.asarray(answer), np.asarray(wanted)
        is_alike = yours.shape == right.shape or yours.size == right.size == 1
        return is_alike and not _differing(yours, right).any()
    return not _has_parts(answer) and not _has_parts(wanted) and bool(answer == wanted)


def _has_parts(value: Any) -> bool:
    return isinstance(value, tuple | list | range) or getattr(value, "ndim", 0) > 0


def same_value(answer: Any, wanted: Any) -> Wrong | None:
    """Compares values, however they nest. The reason does not give the answer away."""
    return None if _equal(answer, wanted) else Wrong(f"It is not {brief(answer, 50)}.")


def named(function: Callable[..., Any], case: Sequence[Any]) -> dict[str, Any]:
    """The arrays among some arguments, by name."""
    pairs = zip(inspect.signature(function).parameters, case, strict=False)
    return {name: value for name, value in pairs if _is_numeric(value)}


def same_function(answer: Any, wanted: Any, cases: Sequence[Sequence[Any]]) -> Wrong | None:
    for case in cases:
        with np.errstate(all="ignore"):
            ours, theirs = (f(*copy.deepcopy(case)) for f in (answer, wanted))
        ours, theirs = ((x if isinstance(theirs, tuple) else (x,)) for x in (ours, theirs))
        if not isinstance(ours, tuple | list) or len(ours) != len(theirs):
            return Wrong(f"Return {len(theirs)} results, not {brief(ours, 50)}.")
        for yours, right in zip(ours, theirs, strict=True):
            if _is_numeric(right):
                if wrong := same_values(yours, right, named(wanted, case)):
                    return wrong
            elif not _equal(yours, right):
                return Wrong(f"Yours gives {brief(yours, 50)}, and not {brief(right, 50)}.")
    return None


def only(answer: dict[Any, Any], *names: str) -> dict[str, Any]:
    if set(answer) != set(names):
        raise Error(f"The keys must be {', '.join(names)}, but are {brief(list(answer), 50)}.")
    return answer
