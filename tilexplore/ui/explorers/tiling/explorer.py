"""The state of the tiling explorer, its controls, and the scene that they give."""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tilexplore import machines
from tilexplore.backends import figures, footprint
from tilexplore.backends.cost import Cost
from tilexplore.errors import integer
from tilexplore.kernels.traced import Traced
from tilexplore.language import indices, program
from tilexplore.language.indices import Level
from tilexplore.language.program import GLOBAL, REGISTERS, SHARED, Loop, Program, Store, Value
from tilexplore.machines import Machine
from tilexplore.ui import charts
from tilexplore.ui.charts import READ, WRITTEN, swatch
from tilexplore.ui.controls import Control, one_of, view_choice
from tilexplore.ui.drawing import Card, Section
from tilexplore.ui.explorers.tiling import costs, exported, results, source
from tilexplore.ui.explorers.tiling.knobs import Knobs
from tilexplore.ui.explorers.tiling.tensors import TINT, Painter, control_of
from tilexplore.ui.explorers.tiling.timeline import Moment, Timeline
from tilexplore.ui.explorers.tiling.trials import Run, Sweep
from tilexplore.ui.scene import Scene

SHOWN_TILES = 8
VIEWS = ("tiles", "exported code")


@dataclass(frozen=True)
class TilingExplorer:
    """`positions` has, by control, a cell of the chosen tile, which outlasts a change of tiling."""

    value: Traced
    knobs: Knobs
    machine: Machine
    machines: Mapping[str, Machine]
    lines: dict[int, str]
    traffic_scale: float
    positions: Mapping[str, int] = field(default_factory=dict)
    moment_number: int | None = None
    run: Run | None = None
    sweep: Sweep | None = None
    view: str = VIEWS[0]

    @classmethod
    def of(cls, traced: Traced, machine: Any = "H100") -> "TilingExplorer":
        cost = traced.cost(machine)
        return cls.scaled(
            traced, machine, max(2 * costs.moved(cost), 1.2 * costs.moved(cost, SHARED))
        )

    @classmethod
    def scaled(cls, traced: Traced, machine: Any, traffic_scale: float) -> "TilingExplorer":
        chosen = machines.machine(machine)
        known = {each.name: each for each in (*map(machines.machine, ("A100", "H100")), chosen)}
        lines = source.lines_of(traced._call.kernel._function, traced._program)
        return cls(traced, Knobs.of(traced), chosen, known, lines, traffic_scale)

    @property
    def program(self) -> Program:
        return self.value._program

    @cached_property
    def cost(self) -> Cost:
        return self.value.cost(self.machine)

    @cached_property
    def grid(self) -> list[Level]:
        loops = (
            each
            for _, path in self.program.leaves
            for each in path
            if isinstance(each, Loop) and each.grid
        )
        return list(dict.fromkeys(level for loop in loops for level in loop.levels))

    @cached_property
    def timeline(self) -> Timeline:
        chosen = {
            level: max(
                min(self.positions.get(control_of(level), 0) // level.span, level.count - 1), 0
            )
            for level in self.program.levels
            if level.parallel
        }
        return Timeline(self.program, chosen)

    @cached_property
    def length(self) -> int:
        return len(self.timeline)

    @property
    def now(self) -> int:
        number = self.timeline.busiest() if self.moment_number is None else self.moment_number
        return max(min(number, self.length - 1), 0)

    @property
    def job(self) -> Run | Sweep | None:
        return next(
            (each for each in (self.run, self.sweep) if each and each.done < each.total), None
        )

    def changed(self, changes: Mapping[str, Any]) -> "TilingExplorer":
        new = dataclasses.replace(self, view=one_of(changes.get("view", self.view), VIEWS, "view"))
        if "machine" in changes:
            machine = self.machines[one_of(changes["machine"], list(self.machines), "machine")]
            new = dataclasses.replace(new, machine=machine, run=None, sweep=None)
        if keywords := self.knobs.keywords(changes):
            keeps = (
                new.sweep
                and new.job is not new.sweep
                and keywords.keys() <= self.knobs.stops.keys()
            )
            new = dataclasses.replace(new.retraced(keywords), sweep=new.sweep if keeps else None)
        positions = {
            control_of(level): integer(changes[control_of(level)], control_of(level), least=0)
            * level.span
            for level in new.timeline.chosen
            if control_of(level) in changes
        }
        number = (
            integer(changes["moment"], "moment", least=0)
            if "moment" in changes
            else new.moment_number
        )
        return dataclasses.replace(
            new, positions={**new.positions, **positions}, moment_number=number
        )._worked(changes)

    def retraced(self, keywords: Mapping[str, Any]) -> "TilingExplorer":
        return dataclasses.replace(
            self, value=self.value._call.trace(**keywords), moment_number=None, run=None
        )

    def _worked(self, changes: Mapping[str, Any]) -> "TilingExplorer":
        """A job goes on by one task whenever its progress control asks, so the page stays live."""
        job = self.job
        if job and changes.get("stop"):
            stopped = (
                dataclasses.replace(job, chosen=job.chosen[: job.done - 1])
                if isinstance(job, Sweep) and job.done
                else None
            )
            return dataclasses.replace(self, run=None, sweep=stopped)
        if changes.get("run"):
            return dataclasses.replace(self, run=Run(self.value, self.machine))
        if changes.get("sweep") and self.knobs.stops:
            return dataclasses.replace(
                self, sweep=Sweep(self.value, self.machine, self.knobs.stops)
            )
        if not job or changes.get("progress") != job.done + 1:
            return self
        if isinstance(job, Run):
            return dataclasses.replace(self, run=job.advanced())
        sweep = job.advanced()
        picked = (
            self.retraced(sweep.best.tiles) if sweep.done == sweep.total and sweep.best else self
        )
        return dataclasses.replace(picked, sweep=sweep)

    def controls(self, refused: Mapping[str, Any]) -> list[Control]:
        places = {
            control_of(level): Control(
                "slider",
                control_of(level),
                indices.show(level),
                index,
                "block" if level in self.grid else "within it",
                high=level.count - 1,
            )
            for level, index in self.timeline.chosen.items()
            if level.count > 1
        }
        job, group = self.job, "measure"
        work = [
            Control("button", "run", "Run", False, group, disabled=bool(job)),
            Control(
                "button", "sweep", "Sweep", False, group, disabled=bool(job) or not self.knobs.stops
            ),
        ]
        if job:
            work.append(Control("button", "stop", "Stop", False, group))
            work.append(Control("progress", "progress", job.task, job.done, group, high=job.total))
        return [
            view_choice(self.view, VIEWS),
            *self.knobs.controls(self.value.keywords),
            Control("choice", "machine", "", self.machine.name, "model", list(self.machines)),
            *work,
            *places.values(),
            Control("timeline", "moment", "", self.now, "timeline", high=max(self.length - 1, 0)),
        ]

    def _painter(self, moment: Moment | None) -> Painter:
        stores = [leaf.target for leaf, _ in self.program.leaves if isinstance(leaf, Store)]
        cutting = {
            control_of(level)
            for level in self.grid
            for part in stores
            if part.value.tier == GLOBAL and part.is_cut_by(level)
        }
        pinned = {
            level: self.timeline.chosen[level]
            for level in self.grid
            if control_of(level) in cutting
        }
        has_data = moment is not None and all(each is not None for each in self.value._data)
        memory = (
            self.timeline.memory(self.value._inputs(concrete=True), moment)
            if has_data and moment
            else None
        )
        return Painter(self.program, moment, pinned, memory)

    def _on_chip(self, painter: Painter) -> Iterator[Section]:
        moment, leaves = painter.moment, self.program.leaves
        kept = dict(reversed(footprint.lifetimes(self.program).items()))
        now = next((n for n, (leaf, _) in enumerate(leaves) if moment and leaf is moment.leaf), -1)

        def is_held(value: Value) -> bool:
            life = kept[value]
            if not moment or moment.is_empty or not life.start + bool(moment.skipped) <= now:
                return False
            path = leaves[life.start][1]
            return path == moment.path[: len(path)] and (value.tier == SHARED or now <= life.stop)

        longest = max((dim.length for value in kept for dim in value.dims), default=1)
        for tier, title in ((SHARED, "Shared memory"), (REGISTERS, "Registers")):
            values = [value for value in kept if value.tier == tier]
            if len(values) > SHOWN_TILES:
                values = [value for value in values if is_held(value)][-SHOWN_TILES:]
            cards = [
                painter.on_chip(value, is_held=is_held(value), longest=longest) for value in values
            ]
            result = program.changed(moment.leaf).value if moment and moment.runs else None
            if tier == REGISTERS and result and result.tier == tier and result not in kept:
                longest = max([longest, *(dim.length for dim in result.dims)])
                passing = painter.on_chip(result, is_held=True, longest=longest)
                cards.append(
                    dataclasses.replace(
                        passing, caption="passing through", width=max(passing.width, 100)
                    )
                )
            nothing = Card("", "nothing is kept here", 130, 1, [])
            yield Section(title, cards or [nothing], first=tier == SHARED)

    @property
    def title(self) -> str:
        tiles = ", ".join(f"{name}={self.value.keywords[name]}" for name in self.knobs.stops)
        return f"{self.program.name}({tiles})"

    def facts(self) -> list[str]:
        blocks = self.program.blocks
        sizes = ", ".join(
            f"{axis}={size:,}" for axis, size in self.program.sizes.items() if size != 1
        )
        return [sizes, f"{blocks:,} block{'s' * (blocks != 1)}", figures.flops(self.cost.flops)]

    def scene(self) -> Scene:
        moment = self.timeline[self.now] if self.length else None
        if self.view != VIEWS[0]:
            listings = [
                Section("Source", [source.card(self.program, self.lines, moment)]),
                Section("As NumPy", [exported.card(exported.listed(self.value), moment)]),
            ]
            return Scene(self.title, facts=self.facts(), sections=listings)
        painter, cost = self._painter(moment), self.cost
        keys = [
            (swatch(READ), "read"),
            (swatch(WRITTEN), "written"),
            (swatch(WRITTEN, opacity=TINT), "the chosen output tile"),
            (swatch(READ, opacity=TINT), "all that it reads"),
            (swatch(stroke="faint", dashed=True), "no cells here now"),
            (charts.shades, "values, low to high")
            if painter.memory
            else (swatch("grey", "faint"), "held; small arrays show values"),
        ]
        measured = [
            *([results.of_run(self.run)] if self.run else []),
            *(results.of_sweep(self.sweep) if self.sweep else []),
        ]
        sections = [
            Section("Global memory", painter.operands()),
            Section("Source", [source.card(self.program, self.lines, moment)]),
            *self._on_chip(painter),
            Section("", charts.keys(keys), first=True),
            Section(
                "Cost, from shapes alone",
                [
                    costs.traffic(self.program, cost, self.traffic_scale),
                    costs.footprint(cost),
                    costs.roofline(cost),
                ],
                first=True,
            ),
            *([Section("Trials", measured, first=True)] if measured else []),
        ]
        return Scene(self.title, facts=self.facts(), sections=sections)
