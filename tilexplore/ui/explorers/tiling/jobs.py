"""Run and Compile. Like a Sweep, each does one task at a time, so that the page stays live."""

import dataclasses
import time
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field

from tilexplore.api import compiled, timing
from tilexplore.api.blame import described
from tilexplore.api.check import Report
from tilexplore.api.compiled import Compiled
from tilexplore.api.inside import inside
from tilexplore.api.on_triton import BackEnd
from tilexplore.api.traced import Traced
from tilexplore.api.tuning import Job
from tilexplore.machines import Machine

# How long one task of a Compile waits for the compiler, and how many tasks are usual.
WAIT_SECONDS, USUAL_WAITS = 0.25, 8


@dataclass(frozen=True, kw_only=True)
class Run(Job):
    """Compile one tiling, check it, and time it. `made_up` inputs decide how much work that is."""

    back_end: BackEnd
    made_up: Sequence[str] = ()
    first_call: float | None = None
    report: Report | None = None
    seconds: float | None = None

    total = 3

    @classmethod
    def of(cls, traced: Traced, machine: Machine) -> "Run":
        return cls(traced, machine, back_end=timing.back_end_for(traced))

    @property
    def task(self) -> str:
        return ("compiling", "checking", "timing", "")[self.done]

    def advanced(self) -> "Run":
        after = dataclasses.replace(self, done=self.done + 1)
        try:
            if self.done == 0:
                filled = timing.with_data(self.traced, self.back_end).trace()
                traced, bare = inside(filled).on(self.back_end), inside(self.traced).deciding_shapes
                return dataclasses.replace(
                    after, traced=traced, made_up=bare, first_call=timing.once(traced)
                )
            if self.done == 1:
                return dataclasses.replace(after, report=self.traced.check(self.machine))
            return dataclasses.replace(after, seconds=timing.timed(self.traced))
        except Exception as error:
            return dataclasses.replace(self, done=self.total, error=described(error))

    def stopped(self) -> "Run":
        return dataclasses.replace(self, done=self.total, error=f"Stopped before {self.task}.")


@dataclass(frozen=True, kw_only=True)
class Compile(Job):
    """Wait for Triton to compile one tiling for a `target`. Closing `steps` ends its process."""

    target: str
    steps: Generator[None, None, Compiled] = field(compare=False)
    built: Compiled | None = None

    @classmethod
    def of(cls, traced: Traced, machine: Machine, target: str) -> "Compile":
        return cls(traced, machine, target=target, steps=compiled.compiling(traced, target, None))

    @property
    def task(self) -> str:
        return "" if self.built or self.error else f"compiling for {self.target}"

    @property
    def total(self) -> int:
        """Nothing says how long it will take, so the bar only nears its end."""
        return self.done + USUAL_WAITS * bool(self.task)

    def advanced(self) -> "Compile":
        until = time.monotonic() + WAIT_SECONDS
        try:
            next(self.steps)
            while time.monotonic() < until:
                next(self.steps)
        except StopIteration as end:  # which has no value if the steps had ended before
            return dataclasses.replace(self, built=end.value) if end.value else self.stopped()
        except Exception as error:
            return dataclasses.replace(self, error=described(error))
        return dataclasses.replace(self, done=self.done + 1)

    def stopped(self) -> "Compile":
        self.steps.close()
        return dataclasses.replace(self, error="Stopped before Triton had finished.")
