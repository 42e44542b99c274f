"""Run and Sweep. Each does one task for each call of `advanced`, so that the page stays live."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tilexplore.analysis.cost import Cost
from tilexplore.api.check import Report
from tilexplore.api.inside import inside
from tilexplore.api.traced import Traced
from tilexplore.ir.values import GLOBAL
from tilexplore.machines import Machine
from tilexplore.ui.explorers.tiling.blame import described
from tilexplore.ui.explorers.tiling.timing import once, timed, with_data

MODELLED, MEASURED = 125, 8


def spelt(settings: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={value}" for name, value in settings.items())


@dataclass(frozen=True)
class Job:
    """Work on `traced` as it was when the button was pressed. An `error` has ended it."""

    traced: Traced
    machine: Machine
    done: int = 0
    error: str = ""

    def keywords_unlike(self, now: Traced) -> dict[str, object]:
        """Its own keywords, where those of `now` would give other results."""
        ours = self.traced.keywords.items()
        return {name: value for name, value in ours if repr(value) != repr(now.keywords[name])}


@dataclass(frozen=True)
class Run(Job):
    """Compile one tiling, check it, and time it. `made_up` inputs decide how much work that is."""

    made_up: Sequence[str] = ()
    first_call: float | None = None
    report: Report | None = None
    seconds: float | None = None

    total = 3

    @property
    def task(self) -> str:
        return ("compiling", "checking", "timing", "")[self.done]

    def advanced(self) -> "Run":
        after = dataclasses.replace(self, done=self.done + 1)
        try:
            if self.done == 0:
                traced, bare = with_data(self.traced).trace(), inside(self.traced).deciding_shapes
                return dataclasses.replace(
                    after, traced=traced, made_up=bare, first_call=once(traced)
                )
            if self.done == 1:
                return dataclasses.replace(after, report=self.traced.check(self.machine))
            return dataclasses.replace(after, seconds=timed(self.traced))
        except Exception as error:
            return dataclasses.replace(self, done=self.total, error=described(error))

    def stopped(self) -> "Run":
        return dataclasses.replace(self, done=self.total, error=f"Stopped before {self.task}.")


class Trial(NamedTuple):
    """One tiling of a sweep. Once run, it has `seconds` if it was right, or else a `fault`."""

    tiles: dict[str, int]
    cost: Cost
    seconds: float | None = None
    fault: str = ""

    @property
    def name(self) -> str:
        return spelt(self.tiles)


def _tilings(
    tiles: Mapping[str, Sequence[int]], now: Mapping[str, int]
) -> Iterator[dict[str, int]]:
    """The present one, and then others: within a factor of four, and evenly thinned out."""
    near = [
        [size for size in stops if now[name] <= 4 * size <= 16 * now[name]]
        for name, stops in tiles.items()
    ]
    count = math.prod(map(len, near))
    yield dict(now)
    for number in (
        np.random.default_rng(0).choice(count, min(count, MODELLED), replace=False).tolist()
    ):
        picks = np.unravel_index(number, list(map(len, near)))
        other = {name: sizes[n] for name, sizes, n in zip(tiles, near, picks, strict=True)}
        if other != now:
            yield other


@dataclass(frozen=True, kw_only=True)
class Sweep(Job):
    """Model many tilings, and then check and time a few of those that fit.

    `chosen` numbers the trials to time. `refusals` has what the kernel said of tilings that it
    would not trace.
    """

    stops: Mapping[str, Sequence[int]]
    trials: tuple[Trial, ...] = ()
    chosen: tuple[int, ...] = ()
    refusals: tuple[str, ...] = ()
    is_stopped: bool = False

    def keywords_unlike(self, now: Traced) -> dict[str, object]:
        unlike = super().keywords_unlike(now)
        return {name: value for name, value in unlike.items() if name not in self.stops}

    @property
    def tiles(self) -> dict[str, int]:
        """The tiling that it started from."""
        return {name: self.traced.keywords[name] for name in self.stops}

    @property
    def total(self) -> int:
        return 1 + (len(self.chosen) if self.done else MEASURED)

    @property
    def task(self) -> str:
        if self.done in (0, self.total):
            return "" if self.done else "modelling"
        return f"measuring {self.trials[self.chosen[self.done - 1]].name}"

    @property
    def best_modelled(self) -> Trial | None:
        usable = (each for each in self.trials if each.cost.fits and not each.fault)
        return min(usable, key=_merit, default=None)

    @property
    def best(self) -> Trial | None:
        """The fastest that is right. The model decides only if the problem cannot be run."""
        if self.error:
            return self.best_modelled
        measured = [each for each in self.trials if each.seconds is not None]
        return min(measured, key=lambda each: each.seconds or 0, default=None)

    def advanced(self) -> "Sweep":
        if not self.done:
            return self._modelled()
        number, trials = self.chosen[self.done - 1], list(self.trials)
        trials[number] = self._measured(trials[number])
        return dataclasses.replace(self, done=self.done + 1, trials=tuple(trials))

    def stopped(self) -> "Sweep":
        done = max(self.done, 1)
        return dataclasses.replace(self, done=done, chosen=self.chosen[: done - 1], is_stopped=True)

    def _measured(self, trial: Trial) -> Trial:
        try:
            traced = inside(self.traced).call.trace(**trial.tiles)
            if not inside(traced).has_reference:  # then a tiling must not change the result
                traced = inside(traced).checked_against(self.traced)
            if not (report := traced.check(self.machine)):
                fault = report.findings[0]
                if not inside(self.traced).has_reference:
                    fault = fault.replace("the reference", f"the result at {spelt(self.tiles)}")
                return trial._replace(fault=fault)
            once(traced)
            return trial._replace(seconds=timed(traced))
        except Exception as error:
            return trial._replace(fault=described(error))

    def _modelled(self) -> "Sweep":
        trials, refusals = list[Trial](), list[str]()
        for tiles in _tilings(self.stops, self.tiles):
            try:
                trials.append(
                    Trial(tiles, inside(self.traced).call.trace(**tiles).cost(self.machine))
                )
            except Exception as error:
                refusals.append(f"{spelt(tiles)}: {described(error)}")
        done = dataclasses.replace(self, done=1, trials=tuple(trials), refusals=tuple(refusals))
        if bare := " and ".join(inside(self.traced).deciding_shapes):
            why = f"The work depends on the data in {bare}, so pass that and not a shape."
            return dataclasses.replace(done, error=why)
        try:
            traced = with_data(self.traced).trace()
        except Exception as error:
            return dataclasses.replace(done, error=described(error))
        # The present tiling, the model's favourites, and a spread of the rest to compare with.
        ranked = sorted(
            (n for n, each in enumerate(trials) if each.cost.fits), key=lambda n: _merit(trials[n])
        )
        spread = ranked[4 :: max(len(ranked) // 4, 1)]
        wanted = dict.fromkeys(itertools.chain([0] * (0 in ranked), ranked[:4], spread))
        return dataclasses.replace(done, traced=traced, chosen=tuple(wanted)[:MEASURED])


def _merit(trial: Trial) -> tuple[float, int, int]:
    """Of equals, larger tiles take fewer steps."""
    return trial.cost.seconds, trial.cost.read[GLOBAL], -math.prod(trial.tiles.values())
