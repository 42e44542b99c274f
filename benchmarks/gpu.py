"""The search for a conflict-free layout."""

import functools
from collections.abc import Iterator

import tilexplore as tx
from benchmarks.measure import Result, medians


def suggestions() -> Iterator[Result]:
    """An element per lane leaves the most swizzles and paddings to try."""
    searches = [
        functools.partial(tx.suggest_layouts, f"{name}[128,128]") for name in ("s8", "f16", "f32")
    ]
    yield Result(
        "`suggest_layouts`, 128×128, slowest dtype",
        max(medians(*searches, rounds=3)),
        1000,
        "one second",
        1,
    )
