"""The only work that compiles: running one tiling, and sweeping over many."""

import dataclasses
import itertools
import math
import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tilexplore import dtypes, limits
from tilexplore.backends import figures
from tilexplore.backends.check import Report
from tilexplore.backends.cost import Cost
from tilexplore.errors import Error, TooLarge
from tilexplore.kernels import arguments
from tilexplore.kernels.traced import Call, Traced
from tilexplore.language.program import GLOBAL
from tilexplore.machines import Machine

MODELLED, MEASURED = 125, 8


class Trial(NamedTuple):
    tiles: dict[str, int]
    cost: Cost
    seconds: float | None = None

    @property
    def name(self) -> str:
        return ", ".join(f"{name}={size}" for name, size in self.tiles.items())


def device() -> str:
    return str(jax.devices()[0].device_kind).replace("cpu", "CPU")


def with_data(traced: Traced) -> Call:
    """Bare shapes become random numbers, or zeros if they are of integers."""
    call, cost = traced._call, traced.cost()
    size = sum(
        math.prod(each.shape) * dtypes.bits_of(each.dtype) // 8 for each in traced._program.operands
    )
    if size > limits.RUN_BYTES or max(cost.flops, cost.read[GLOBAL]) > limits.RUN_WORK:
        raise TooLarge(
            f"This is {figures.flops(cost.flops)} on {figures.traffic(size)} of operands, and the "
            f"explorer runs up to {figures.flops(limits.RUN_WORK)} on "
            f"{figures.traffic(limits.RUN_BYTES)}. Use smaller shapes."
        )
    random = np.random.default_rng(0)

    def filled(given: Any) -> Any:
        if not isinstance(given, tuple | jax.ShapeDtypeStruct):
            return jnp.asarray(given) if isinstance(given, np.ndarray) else given
        spec, _ = arguments.read(given, "an operand")
        dtype, normal = (
            dtypes.numpy_dtype(spec.dtype),
            random.standard_normal(spec.shape, np.float32),
        )
        return jnp.asarray(
            normal > 0 if spec.dtype == "bool" else normal * jnp.issubdtype(dtype, jnp.inexact),
            dtype,
        )

    named = {
        name: filled(each) if name in call.kernel._inputs else each
        for name, each in call.keywords.items()
    }
    return Call(call.kernel, tuple(map(filled, call.operands)), named)


def _once(traced: Traced) -> float:
    start = time.perf_counter()
    for output in traced._outputs():
        output.block_until_ready()
    return time.perf_counter() - start


def _timed(traced: Traced) -> float:
    """The median of a few runs, after one that has compiled."""
    times = [_once(traced)]
    while len(times) < 9 and sum(times) < 0.5:
        times.append(_once(traced))
    return statistics.median(times)


@dataclass(frozen=True)
class Run:
    """Each call of `advanced` does one of three tasks."""

    traced: Traced
    machine: Machine
    done: int = 0
    first_call: float | None = None
    report: Report | None = None
    seconds: float | None = None
    error: str = ""

    total = 3

    @property
    def task(self) -> str:
        return ("compiling", "checking", "timing", "")[self.done]

    def advanced(self) -> "Run":
        changes: dict[str, Any]
        try:
            if self.done == 0:
                traced = with_data(self.traced).trace()
                changes = {"traced": traced, "first_call": _once(traced)}
            elif self.done == 1:
                changes = {"report": self.traced.check(self.machine)}
            else:
                changes = {"seconds": _timed(self.traced)}
        except Error as error:
            return dataclasses.replace(self, done=self.total, error=str(error))
        return dataclasses.replace(self, done=self.done + 1, **changes)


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
        yield {name: sizes[n] for name, sizes, n in zip(tiles, near, picks, strict=True)}


@dataclass(frozen=True)
class Sweep:
    """Model many tilings, and then measure a few of those that fit, one per call of `advanced`."""

    traced: Traced
    machine: Machine
    stops: Mapping[str, Sequence[int]]
    done: int = 0
    trials: tuple[Trial, ...] = ()
    chosen: tuple[int, ...] = ()
    error: str = ""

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
        return min((each for each in self.trials if each.cost.fits), key=_merit, default=None)

    @property
    def best(self) -> Trial | None:
        measured = [each for each in self.trials if each.seconds is not None]
        return min(measured, key=lambda each: each.seconds or 0, default=self.best_modelled)

    def advanced(self) -> "Sweep":
        if not self.done:
            return self._modelled()
        number, trials = self.chosen[self.done - 1], list(self.trials)
        try:
            traced = self.traced._call.trace(**trials[number].tiles)
            _once(traced)
            trials[number] = trials[number]._replace(seconds=_timed(traced))
        except Error as error:
            return dataclasses.replace(self, done=self.total, error=str(error))
        return dataclasses.replace(self, done=self.done + 1, trials=tuple(trials))

    def _modelled(self) -> "Sweep":
        trials: list[Trial] = []
        for tiles in _tilings(
            self.stops, {name: self.traced.keywords[name] for name in self.stops}
        ):
            if (cost := _cost_of(self.traced, tiles, self.machine)) and all(
                tiles != each.tiles for each in trials
            ):
                trials.append(Trial(tiles, cost))
        done = dataclasses.replace(self, done=1, trials=tuple(trials))
        try:
            traced = with_data(self.traced).trace()
        except Error as error:
            return dataclasses.replace(done, error=str(error))
        # The model's favourites, the present tiling, and a spread of the rest to compare with.
        ranked = sorted(
            (n for n, each in enumerate(trials) if each.cost.fits), key=lambda n: _merit(trials[n])
        )
        spread = ranked[4 :: max(len(ranked) // 4, 1)]
        wanted = dict.fromkeys(itertools.chain([0] * (0 in ranked), ranked[:4], spread))
        return dataclasses.replace(done, traced=traced, chosen=tuple(wanted)[:MEASURED])


def _merit(trial: Trial) -> tuple[float, int, int]:
    """Of equals, larger tiles take fewer steps."""
    return trial.cost.seconds, trial.cost.read[GLOBAL], -math.prod(trial.tiles.values())


def _cost_of(traced: Traced, tiles: Mapping[str, int], machine: Machine) -> Cost | None:
    try:
        return traced._call.trace(**tiles).cost(machine)
    except (Error, AssertionError):  # the kernel refuses this tiling
        return None
