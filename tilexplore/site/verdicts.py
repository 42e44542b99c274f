"""Exercises whose judges need JAX, for a page: each answer of a list is judged in advance."""

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tilexplore.course import catalogue
from tilexplore.course.exercises import Exercise
from tilexplore.course.judging import Wrong
from tilexplore.errors import Error
from tilexplore.lazy import Missing
from tilexplore.quant.scheme import FORMATS, SCALES, Scheme


def _each(**options: Iterable[Any]) -> list[dict[str, Any]]:
    return [
        dict(zip(options, values, strict=True)) for values in itertools.product(*options.values())
    ]


def _schemes() -> Iterable[Any]:
    yield from FORMATS
    for fields in _each(
        value=("i2", "i4", "u4", "f4e2m1"),
        block=(4, 8, 16, 32, 64),
        scale=SCALES,
        symmetric=(False, True),
        offset=(False, True),
    ):
        try:
            yield Scheme(**fields)
        except Error:
            continue


def _shares() -> Iterable[dict[str, Any]]:
    for places in _each(x="mnk-", y="mnk-"):
        own = {axis: tuple(n for n, at in places.items() if at == axis) for axis in "mnk"}
        yield {axis: names for axis, names in own.items() if names}


_POWERS = (8, 16, 32, 64, 128)
# The answers of each exercise, and how to tell a reader which they are.
TRIED: dict[str, tuple[Callable[[], Iterable[Any]], str]] = {
    "traffic-budget": (
        lambda: _each(
            bm=(*range(32, 321, 32), 384, 512), bn=(*range(32, 321, 32), 384, 512), bk=_POWERS
        ),
        "bm and bn that are multiples of 32 up to 320, and bk a power of two from 8 to 128",
    ),
    "fill-the-wave": (
        lambda: _each(bm=range(64, 321, 16), bn=range(64, 321, 16)),
        "multiples of 16 from 64 to 320",
    ),
    "hide-the-waits": (
        lambda: _each(bk=(*_POWERS[1:], 256), depth=range(1, 9), group=(1, 2, 4, *_POWERS)),
        "bk from 16 to 256 and group up to 128, both powers of two, and depth up to 8",
    ),
    "share-a-matmul": (_shares, "the mesh axes x and y on m, n and k"),
    "tame-the-outliers": (
        _schemes,
        "the named formats, and a Scheme with a block of 4, 8, 16, 32 or 64 and a scale",
    ),
}


def _key(answer: Any) -> str:
    """The same for answers that differ only in their order, or in how names are listed."""
    if not isinstance(answer, dict):
        return answer.lower() if isinstance(answer, str) else repr(answer)
    listed = {n: [x] if isinstance(x, str) else x for n, x in answer.items()}
    pairs = (
        (str(n), sorted(map(str, x)) if isinstance(x, tuple | list) else x)
        for n, x in listed.items()
    )
    return repr(sorted(each for each in pairs if each[1] not in ([], None)))


def judged(name: str) -> dict[str, Any]:
    own = catalogue.exercise(name)
    reasons = {_key(answer): own._wrong(answer) for answer in TRIED[name][0]()}
    verdicts = {key: wrong and wrong.reason for key, wrong in reasons.items()}
    return {"task": own.task, "solution": own.solution, "hints": own.hints, "verdicts": verdicts}


def _from_verdicts(
    name: str, task: str, solution: Any, hints: list[str], verdicts: Mapping[str, Any]
) -> Exercise:
    def judge(answer: Any) -> Wrong | None:
        if _key(answer) not in verdicts:
            raise Missing(f"This page can check only {TRIED[name][1]}. Try others in Jupyter.")
        return None if verdicts[_key(answer)] is None else Wrong(verdicts[_key(answer)])

    return Exercise(task, solution, hints=hints, judge=judge)


def install(exercises: Mapping[str, Any]) -> None:
    for name, own in exercises.items():
        catalogue.REPLACED[name] = functools.partial(_from_verdicts, name, **own)
