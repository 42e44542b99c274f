"""The last Run, Sweep and Compile of a tiling explorer, and their buttons."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from tilexplore.api.inside import inside
from tilexplore.api.traced import Traced
from tilexplore.api.tuning import Sweep, spelt
from tilexplore.machines import Machine
from tilexplore.ui.controls import Change, Control, Entries, whole
from tilexplore.ui.explorers.tiling.jobs import Compile, Run

GROUP = "measure"
KINDS = ("run", "sweep", "compile")
NAMES = (*KINDS, "stop", "progress", *(f"show_{kind}" for kind in KINDS))
AnyJob: TypeAlias = Run | Sweep | Compile


class Subject(NamedTuple):
    """What a measurement is of: a traced kernel, the machine to model, and Triton's target."""

    traced: Traced
    machine: Machine
    target: str

    def unlike(self, job: AnyJob) -> dict[str, object]:
        """The job's settings, where they are not these."""
        found = job.keywords_unlike(self.traced)
        if isinstance(job, Compile):
            return found | ({} if job.target == self.target else {"target": job.target})
        is_same = job.machine.name == self.machine.name
        return found | ({} if is_same else {"machine": job.machine.name})

    def retraced(self, keywords: Mapping[str, object]) -> "Subject":
        return self._replace(traced=inside(self.traced).call.trace(**keywords))

    def as_for(self, job: AnyJob) -> "Subject":
        target = job.target if isinstance(job, Compile) else self.target
        return Subject(self.traced, job.machine, target).retraced(job.keywords_unlike(self.traced))


@dataclass(frozen=True)
class Measurements:
    """The last job of each kind.

    A job outlasts a change of settings. Its results show only while they are the job's own.
    """

    run: Run | None = None
    sweep: Sweep | None = None
    compile: Compile | None = None

    @property
    def jobs(self) -> dict[str, AnyJob]:
        pairs = zip(KINDS, (self.run, self.sweep, self.compile), strict=True)
        return {kind: job for kind, job in pairs if job}

    @property
    def running(self) -> AnyJob | None:
        return next((job for job in self.jobs.values() if job.done < job.total), None)

    def _with(self, job: AnyJob) -> "Measurements":
        change: dict[str, Any] = {type(job).__name__.lower(): job}
        return dataclasses.replace(self, **change)

    def of(self, subject: Subject) -> "Measurements":
        own = (job for job in self.jobs.values() if not subject.unlike(job))
        return functools.reduce(Measurements._with, own, Measurements())

    def controls(self, subject: Subject, change: Change, *, has_tiles: bool) -> list[Control]:
        job = self.running
        button = functools.partial(Control, "button", value=False, group=GROUP, change=change)
        found = [
            button("run", "Run", disabled=bool(job)),
            button("sweep", "Sweep", disabled=bool(job) or not has_tiles),
            button("compile", "Compile", disabled=bool(job)),
            button("stop", "Stop", hidden=not job),
        ]
        if job:
            bar = Control("progress", "progress", job.task, job.done, GROUP, high=job.total)
            found.append(dataclasses.replace(bar, change=change, read=whole("progress")))
        for kind, each in self.jobs.items():
            if unlike := subject.unlike(each):
                found.append(
                    button(f"show_{kind}", f"Back to the {kind.title()} at {spelt(unlike)}")
                )
        return found

    def pressed(
        self, entries: Entries, subject: Subject, stops: Mapping[str, Sequence[int]]
    ) -> tuple["Measurements", Subject]:
        """What the buttons lead to. Some of them move the sliders."""
        for kind, each in self.jobs.items():
            if entries.get(f"show_{kind}"):
                subject = subject.as_for(each)
        if (job := self.running) is None:
            if entries.get("run"):
                return self._with(Run.of(subject.traced, subject.machine)), subject
            if entries.get("sweep") and stops:
                return self._with(Sweep.of(subject.traced, subject.machine, stops)), subject
            if entries.get("compile"):
                return self._with(Compile.of(*subject)), subject
        # Two views of one widget may both ask for the same task.
        elif entries.get("stop") or entries.get("progress") == job.done + 1:
            job = job.stopped() if entries.get("stop") else job.advanced()
            return self._with(job), _crowned(job, subject) if isinstance(job, Sweep) else subject
        return self, subject


def _crowned(sweep: Sweep, subject: Subject) -> Subject:
    """A sweep ends on its best tiling, unless the user has set something else meanwhile."""
    is_untouched = (
        not subject.unlike(sweep) and sweep.tiles.items() <= subject.traced.keywords.items()
    )
    if sweep.done == sweep.total and sweep.best and is_untouched:
        return subject.retraced(sweep.best.tiles)
    return subject
