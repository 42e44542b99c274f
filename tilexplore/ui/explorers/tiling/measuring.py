"""The last Run and the last Sweep of a tiling explorer, and their buttons."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tilexplore.api.inside import inside
from tilexplore.api.traced import Traced
from tilexplore.machines import Machine
from tilexplore.ui.controls import Change, Control, Entries, whole
from tilexplore.ui.explorers.tiling.jobs import Run, Sweep, spelt

GROUP = "measure"
NAMES = ("run", "sweep", "stop", "progress", "show_run", "show_sweep")


class Subject(NamedTuple):
    """The traced kernel and the machine that a measurement is of."""

    traced: Traced
    machine: Machine

    def unlike(self, job: Run | Sweep) -> dict[str, object]:
        """The job's settings, where they are not these."""
        machine = {} if job.machine.name == self.machine.name else {"machine": job.machine.name}
        return job.keywords_unlike(self.traced) | machine

    def retraced(self, keywords: Mapping[str, object]) -> "Subject":
        return self._replace(traced=inside(self.traced).call.trace(**keywords))


@dataclass(frozen=True)
class Measurements:
    """The last Run and the last Sweep.

    A job outlasts a change of settings. Its results show only while they are the job's own.
    """

    run: Run | None = None
    sweep: Sweep | None = None

    @property
    def running(self) -> Run | Sweep | None:
        return next((job for job in (self.run, self.sweep) if job and job.done < job.total), None)

    def of(self, subject: Subject) -> "Measurements":
        run, sweep = self.run, self.sweep
        return Measurements(
            run if run and not subject.unlike(run) else None,
            sweep if sweep and not subject.unlike(sweep) else None,
        )

    def controls(self, subject: Subject, change: Change, *, has_tiles: bool) -> list[Control]:
        job = self.running
        button = functools.partial(Control, "button", value=False, group=GROUP, change=change)
        found = [
            button("run", "Run", disabled=bool(job)),
            button("sweep", "Sweep", disabled=bool(job) or not has_tiles),
            button("stop", "Stop", hidden=not job),
        ]
        if job:
            bar = Control("progress", "progress", job.task, job.done, GROUP, high=job.total)
            found.append(dataclasses.replace(bar, change=change, read=whole("progress")))
        for name, each in (("run", self.run), ("sweep", self.sweep)):
            if each and (unlike := subject.unlike(each)):
                found.append(
                    button(f"show_{name}", f"Back to the {name.title()} at {spelt(unlike)}")
                )
        return found

    def pressed(
        self, entries: Entries, subject: Subject, stops: Mapping[str, Sequence[int]]
    ) -> tuple["Measurements", Subject]:
        """What the buttons lead to. Some of them move the sliders."""
        for name, each in (("show_run", self.run), ("show_sweep", self.sweep)):
            if each and entries.get(name):
                subject = Subject(subject.traced, each.machine)
                subject = subject.retraced(each.keywords_unlike(subject.traced))
        if (job := self.running) is None:
            if entries.get("run"):
                return dataclasses.replace(self, run=Run(*subject)), subject
            if entries.get("sweep") and stops:
                return dataclasses.replace(self, sweep=Sweep(*subject, stops=stops)), subject
        # Two views of one widget may both ask for the same task.
        elif entries.get("stop") or entries.get("progress") == job.done + 1:
            job = job.stopped() if entries.get("stop") else job.advanced()
            if isinstance(job, Run):
                return dataclasses.replace(self, run=job), subject
            return dataclasses.replace(self, sweep=job), _crowned(job, subject)
        return self, subject


def _crowned(sweep: Sweep, subject: Subject) -> Subject:
    """A sweep ends on its best tiling, unless the user has set something else meanwhile."""
    is_untouched = (
        not subject.unlike(sweep) and sweep.tiles.items() <= subject.traced.keywords.items()
    )
    if sweep.done == sweep.total and sweep.best and is_untouched:
        return subject.retraced(sweep.best.tiles)
    return subject
