"""The usual ways to judge an answer: as a map, as a value, and as a function."""

import copy
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilexplore.course import pictures
from tilexplore.errors import brief
from tilexplore.maps.base import Map
from tilexplore.maps.compare import compare
from tilexplore.maps.mapping import Mapping
from tilexplore.notation.mapping import as_mapping
from tilexplore.notation.read import as_map

TOLERANCE = 1e-4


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
        return Wrong(f"Yours has {noun} {mine}, and the target {theirs}.", yours)
    if verdict := compare(yours, wanted):
        return None
    reason = verdict.reason.replace("the first", "yours").replace("the second", "the target")
    is_plain = verdict.coordinate is not None and wanted.outputs == ("offset",)
    return Wrong(
        f"{reason[0].upper()}{reason[1:]}.",
        pictures.beside(yours, wanted, verdict.coordinate)
        if is_plain
        else pictures.picture(yours, pin=verdict.coordinate),
    )


def _is_numeric(value: Any) -> bool:
    return np.asarray(value).dtype.kind in "biufV"


def same_values(yours: Any, wanted: Any, given: dict[str, Any]) -> Wrong | None:
    """To four digits."""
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
    slack = TOLERANCE * (wanted.dtype.kind not in "biu")
    scale = np.abs(wanted[np.isfinite(wanted)].astype(float)).max(initial=0)
    wrong = ~np.isclose(yours.astype(float), wanted.astype(float), slack, slack * scale, True)
    if not wrong.any():
        return None
    at = np.unravel_index(np.argmax(wrong), wrong.shape)
    place = f"At {list(map(int, at))}, yours" if at else "Yours"
    mine, right = (f"{float(x[at]):.{6 if slack else 17}g}" for x in (yours, wanted))
    reason = f"{place} is {mine}, and should be {right}."
    return Wrong(reason, pictures.numbers(given, yours, wanted, wrong))


def same_value(answer: Any, wanted: Any) -> Wrong | None:
    """It does not give the answer away."""
    if _is_numeric(wanted):
        is_right = same_values(answer, wanted, {}) is None
    elif isinstance(answer, str) and isinstance(wanted, str):
        is_right = "".join(answer.lower().split()) == "".join(wanted.lower().split())
    else:
        is_right = bool(answer == wanted)
    return None if is_right else Wrong(f"It is not {brief(answer, 50)}.")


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
            if wrong := same_values(yours, right, named(wanted, case)):
                return wrong
    return None
