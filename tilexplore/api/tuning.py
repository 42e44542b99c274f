"""`tx.tune`, and the search for a fast tiling that it shares with the explorer's Sweep."""

import contextlib
import dataclasses
import itertools
import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from tilexplore import figures, machines
from tilexplore.analysis.cost import Cost
from tilexplore.api import timing
from tilexplore.api.blame import described
from tilexplore.api.decorator import Kernel
from tilexplore.api.inside import inside
from tilexplore.api.on_triton import BackEnd
from tilexplore.api.traced import Traced
from tilexplore.api.tunable import depth_keyword, swept, tile_stops
from tilexplore.errors import Error, brief
from tilexplore.ir.values import GLOBAL
from tilexplore.language.tracebacks import with_short_traceback
from tilexplore.machines import Machine
from tilexplore.maps import arrays

MODELLED, MEASURED, FAVOURITES = 125, 8, 4
DEPTHS = (1, 2, 3, 4)


def spelt(settings: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={value}" for name, value in settings.items())


@dataclass(frozen=True)
class Job:
    """Work on `traced`, done one task at a time. An `error` has ended it."""

    traced: Traced
    machine: Machine
    done: int = 0
    error: str = ""

    def keywords_unlike(self, now: Traced) -> dict[str, object]:
        """Its own keywords, where those of `now` would give other results."""
        ours = self.traced.keywords.items()
        return {name: value for name, value in ours if repr(value) != repr(now.keywords[name])}


class Trial(NamedTuple):
    """One tiling of a sweep. Once run, it has `seconds` if it was right, or else a `fault`.

    If Triton refused it or could not start it, `skipped` says why.
    """

    tiles: dict[str, int]
    cost: Cost
    seconds: float | None = None
    fault: str = ""
    skipped: str = ""

    @property
    def name(self) -> str:
        return spelt(self.tiles)


def _merit(trial: Trial) -> tuple[bool, float, int, int]:
    """Of equals, larger tiles take fewer steps, and deeper stages wait less."""
    cost = trial.cost
    return not cost.fits, cost.seconds, cost.read[GLOBAL], -math.prod(trial.tiles.values())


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
        other = {**now, **{name: own[n] for name, own, n in zip(tiles, near, picks, strict=True)}}
        if other != now:
            yield other


@dataclass(frozen=True, kw_only=True)
class Sweep(Job):
    """Model many tilings, and then check and time a few of those that fit.

    `stops` has the tile sizes to try, and `depth` names a keyword to try each of `DEPTHS` for.
    `chosen` numbers the trials to time, and `spare` those that stand in for any that is skipped.
    `refusals` has what the kernel said of tilings that it would not trace.
    """

    stops: Mapping[str, Sequence[int]]
    back_end: BackEnd
    depth: str | None
    trials: tuple[Trial, ...] = ()
    chosen: tuple[int, ...] = ()
    spare: tuple[int, ...] = ()
    refusals: tuple[str, ...] = ()
    is_stopped: bool = False

    @classmethod
    def of(cls, traced: Traced, machine: Machine, stops: Mapping[str, Sequence[int]]) -> "Sweep":
        """XLA ignores stages, so only Triton has a depth to tune."""
        back_end = timing.back_end_for(traced)
        depth = depth_keyword(traced, stops) if back_end.name == "triton" else None
        return cls(traced, machine, stops=stops, back_end=back_end, depth=depth)

    def keywords_unlike(self, now: Traced) -> dict[str, object]:
        unlike = super().keywords_unlike(now)
        return {name: value for name, value in unlike.items() if name not in self.tiles}

    @property
    def tiles(self) -> dict[str, int]:
        """The tiling that it started from."""
        return {name: self.traced.keywords[name] for name in (*self.stops, self.depth) if name}

    @property
    def total(self) -> int:
        return 1 + (len(self.chosen) if self.done else MEASURED)

    @property
    def task(self) -> str:
        if self.done in (0, self.total):
            return "" if self.done else "modelling"
        return f"measuring {self.trials[self.chosen[self.done - 1]].name}"

    @property
    def ran(self) -> list[Trial]:
        """Fastest first, and then those that were ruled out."""
        found = (each for each in self.trials if each.fault or each.seconds is not None)
        return sorted(found, key=lambda each: math.inf if each.seconds is None else each.seconds)

    @property
    def skipped(self) -> list[Trial]:
        return [each for each in self.trials if each.skipped]

    @property
    def best_modelled(self) -> Trial | None:
        usable = (e for e in self.trials if e.cost.fits and not (e.fault or e.skipped))
        return min(usable, key=_merit, default=None)

    @property
    def best(self) -> Trial | None:
        """The fastest that is right. The model decides only if the problem cannot be run."""
        if self.error:
            return self.best_modelled
        return next((each for each in self.ran if not each.fault), None)

    def advanced(self) -> "Sweep":
        if not self.done:
            return self._modelled()
        number, trials = self.chosen[self.done - 1], list(self.trials)
        trials[number] = self._measured(trials[number])
        more = bool(trials[number].skipped)
        after = dataclasses.replace(
            self,
            done=self.done + 1,
            trials=tuple(trials),
            chosen=self.chosen + self.spare[:more],
            spare=self.spare[more:],
        )
        return after._with_depths_of_best() if after.done == after.total else after

    def _with_depths_of_best(self) -> "Sweep":
        """The model chose a depth for each tiling. The winner is timed at the others too."""
        timed = [self.trials[n].tiles for n in self.chosen]
        trials, chosen = list(self.trials), list(self.chosen)
        for each in self._at_other_depths(self.best) if self.best else ():
            if each.cost.fits and each.tiles not in timed:
                known = (n for n, other in enumerate(trials) if other.tiles == each.tiles)
                chosen.append(next(known, len(trials)))
                trials += [each] * (chosen[-1] == len(trials))
        return dataclasses.replace(self, trials=tuple(trials), chosen=tuple(chosen), spare=())

    def stopped(self) -> "Sweep":
        done = max(self.done, 1)
        return dataclasses.replace(self, done=done, chosen=self.chosen[: done - 1], is_stopped=True)

    def _measured(self, trial: Trial) -> Trial:
        start, has_started = inside(self.traced), False
        try:
            traced = inside(start.call.trace(**trial.tiles)).on(self.back_end)
            timing.once(traced)
            has_started = True
            if not start.has_reference:  # then a tiling must not change the result
                traced = inside(traced).checked_against(start.on(timing.XLA))
            if not (report := traced.check(self.machine)):
                fault = report.findings[0]
                if not start.has_reference:
                    fault = fault.replace("the reference", f"the result at {spelt(self.tiles)}")
                return trial._replace(fault=fault)
            return trial._replace(seconds=timing.timed(traced))
        except Exception as error:
            if self.back_end.name == "triton" and not has_started:
                return trial._replace(skipped=described(error))
            return trial._replace(fault=described(error))

    def _trial(self, tiles: dict[str, int]) -> Trial:
        traced = inside(self.traced).call.trace(**tiles)
        return Trial(tiles, traced.cost(self.machine, threads=self.back_end.threads))

    def _at_other_depths(self, trial: Trial) -> list[Trial]:
        found = []
        for depth in DEPTHS:
            if self.depth and depth != trial.tiles[self.depth]:
                with contextlib.suppress(Exception):  # a kernel may refuse in any way it likes
                    found.append(self._trial({**trial.tiles, self.depth: depth}))
        return found

    def _ranked(self) -> "Sweep":
        """It chooses the present tiling, the model's favourites, and a spread of the rest."""
        trials, refusals = list[Trial](), list[str]()
        for tiles in _tilings(self.stops, self.tiles):
            try:
                trial = self._trial(tiles)
            except Exception as error:
                refusals.append(f"{spelt(tiles)}: {described(error)}")
                continue
            best = min([trial, *self._at_other_depths(trial)], key=_merit)
            trials += [trial, best] if tiles == self.tiles and best is not trial else [best]
        fitting = (n for n, each in enumerate(trials) if each.cost.fits)
        ranked = sorted(fitting, key=lambda n: _merit(trials[n]))
        wanted = itertools.chain(
            [0] * (0 in ranked),
            ranked[:FAVOURITES],
            ranked[FAVOURITES :: max(len(ranked) // 4, 1)],
        )
        chosen = tuple(dict.fromkeys(wanted))[:MEASURED]
        spare = tuple(n for n in ranked if n not in chosen)[:MEASURED]
        return dataclasses.replace(
            self, trials=tuple(trials), refusals=tuple(refusals), chosen=chosen, spare=spare
        )

    def _modelled(self) -> "Sweep":
        done = dataclasses.replace(self._ranked(), done=1)
        if bare := " and ".join(inside(self.traced).deciding_shapes):
            why = f"The work depends on the data in {bare}, so pass that and not a shape."
            return dataclasses.replace(done, chosen=(), error=why)
        try:
            traced = timing.with_data(self.traced, self.back_end).trace()
        except Exception as error:
            return dataclasses.replace(done, chosen=(), error=described(error))
        return dataclasses.replace(done, traced=traced)


@dataclass(frozen=True, eq=False, repr=False)
class Tuned:
    """The fastest tiling that is also right. It prints as a table of all that were timed.

    `keywords` has the kernel's other settings too. A call took `seconds` on `back_end`, which is
    "xla" or "triton", as in `kernel.on`.
    """

    keywords: dict[str, Any]
    seconds: float
    back_end: str
    _sweep: Sweep

    def __repr__(self) -> str:
        sweep, parts = self._sweep, inside(self._sweep.traced)
        rows = [[*sweep.tiles, "measured", f"{sweep.machine.name} model"]]
        for each in sweep.ran:
            time = "ruled out" if each.seconds is None else figures.seconds(each.seconds)
            rows.append([*map(str, each.tiles.values()), time, figures.seconds(each.cost.seconds)])
        widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
        check = (
            "It agrees with its reference."
            if parts.has_reference
            else f"With no reference, it is checked only against {spelt(sweep.tiles)}."
        )
        caveat = sweep.ran[0].cost._caveat
        lines = [
            f"{parts.program.name} is fastest at {sweep.ran[0].name} on {timing.device()}, through "
            f"{timing.name_of(sweep.back_end)}.",
            *("".join(map(str.rjust, row, widths)) for row in rows),
            f"{len(sweep.trials)} tilings were modelled. {check}",
            *[f"About the model: {caveat}."] * bool(caveat),
            *(textwrap.shorten(each, 300, placeholder="…") for each in _failures(sweep)),
        ]
        return "\n".join(lines)


def _failures(sweep: Sweep) -> Iterator[str]:
    """The first of each kind."""
    if faulty := [each for each in sweep.ran if each.fault]:
        yield f"{len(faulty)} ruled out, such as {faulty[0].name}: {faulty[0].fault}"
    if skipped := sweep.skipped:
        yield f"{len(skipped)} skipped by Triton, such as {skipped[0].name}: {skipped[0].skipped}"


def _why_none(sweep: Sweep) -> str:
    if sweep.error:
        guess = f" The model alone would choose {sweep.best.name}." if sweep.best else ""
        return sweep.error + guess
    if not sweep.chosen:
        return (
            f"None within a factor of four of {spelt(sweep.tiles)} fits {sweep.machine.name}. "
            "Start from smaller tiles."
        )
    way_out = ['Start from other tiles, or tune kernel.on("xla").'] * (not sweep.ran)
    return "\n".join([*_failures(sweep), *way_out])


def _present_machine() -> Machine:
    """This computer's GPU if there is a model of it, or else the nearest."""
    target = timing.gpu()
    return machines.machine("H100") if target is None else timing.model_of(target)


def _finished(sweep: Sweep) -> Sweep:
    from tqdm.auto import tqdm  # in a notebook, this loads ipywidgets

    with tqdm(total=sweep.total, desc=sweep.task, leave=False, unit="step") as bar:
        while sweep.done < sweep.total:
            sweep = sweep.advanced()
            bar.total = sweep.total
            bar.update()
            bar.set_description(sweep.task)
    return sweep


@with_short_traceback
def tune(
    kernel: Kernel | Traced,
    /,
    *operands: Any,
    machine: str | Machine | None = None,
    **keywords: Any,
) -> Tuned:
    """Rank tilings by the model of `machine`, and then check and time the best few here.

    >>> import tilexplore as tx
    >>> tuned = tune(tx.kernels.softmax, (4, 8), bm=1)
    >>> tuned.keywords["bm"] in (1, 2, 4)
    True

    Operands are arrays or shapes. Tile sizes start from `keywords`, and go up to four times either
    way. On a GPU it times Triton, and tunes the depth of the stages too; elsewhere it times XLA.
    """
    if not isinstance(kernel, Kernel | Traced) or (isinstance(kernel, Traced) and operands):
        raise Error(
            "tx.tune takes a kernel and its operands, or a traced kernel alone, but got "
            f"{brief(kernel)} and {len(operands)} operands."
        )
    model = _present_machine() if machine is None else machines.machine(machine)
    start = inside(kernel).call if isinstance(kernel, Traced) else kernel
    traced = start.trace(*operands, **keywords)
    name = inside(traced).program.name
    if arrays.is_traced(*jax.tree.leaves(inside(traced).data)):
        raise Error("tx.tune times real calls, so call it outside jit, vmap and grad.")
    if not (stops := swept(traced, tile_stops(traced))):
        raise Error(
            f"{name} has no tile size to tune. Give it a keyword that sets one, as in "
            "tx.parallel(m=bm), and that its reference does not take."
        )
    traced.cost(model)  # a machine that cannot model it is refused once, and not for each tiling
    sweep = _finished(Sweep.of(traced, model, stops))
    best = sweep.best
    if best is None or best.seconds is None:
        raise Error(f"No tiling of {name} was both timed and right. {_why_none(sweep)}")
    return Tuned({**traced.keywords, **best.tiles}, best.seconds, sweep.back_end.name, sweep)
