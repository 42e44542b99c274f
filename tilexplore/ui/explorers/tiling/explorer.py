"""The state of the tiling explorer, its controls, and the scene that they give."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from tilexplore import figures, machines
from tilexplore.analysis import footprint
from tilexplore.analysis.cost import Cost
from tilexplore.analysis.schedule import Moment, Schedule
from tilexplore.api.blame import as_refusal
from tilexplore.api.inside import Inside, inside
from tilexplore.api.traced import Traced
from tilexplore.backends.triton.targets import TARGETS
from tilexplore.errors import Error
from tilexplore.ir import expressions
from tilexplore.ir.expressions import Level
from tilexplore.ir.ops import Store
from tilexplore.ir.program import Loop, Program
from tilexplore.ir.values import GLOBAL, REGISTERS, SHARED, Value
from tilexplore.machines import Machine
from tilexplore.ui import charts
from tilexplore.ui.controls import Control, Entries, view_choice
from tilexplore.ui.drawing import Card, Section
from tilexplore.ui.explorers.base import Explorer, hidden_unless
from tilexplore.ui.explorers.compiled import layouts
from tilexplore.ui.explorers.tiling import (
    costs,
    exported,
    model_views,
    order,
    results,
    source,
    time_view,
    triton_tab,
)
from tilexplore.ui.explorers.tiling.knobs import Knobs
from tilexplore.ui.explorers.tiling.measuring import Measurements, Subject
from tilexplore.ui.explorers.tiling.memo import Memo
from tilexplore.ui.explorers.tiling.places import cells_per_stop, control_of, levels_moving
from tilexplore.ui.explorers.tiling.reach import Reach
from tilexplore.ui.explorers.tiling.tensors import Painter
from tilexplore.ui.explorers.tiling.timeline import memory_after
from tilexplore.ui.scene import Headline, Scene

SHOWN_TILES = 8
TRITON = "Triton"
VIEWS = ("tiles", *model_views.VIEWS, "exported code", TRITON)
# Controls that tx.explore and tx.draw take as options.
OPTIONS = ("view", *model_views.Settings._fields)


@dataclass(frozen=True)
class TilingExplorer(Explorer):
    """A traced kernel, with a chosen block and a moment of its timeline.

    `positions` has, by control, a cell of the chosen tile, which outlasts a change of tiling.
    `target` is the GPU that Triton compiles for, which follows the machine when that changes.
    If it `is_a_part`, its value is one device's share of a kernel, and cannot be traced again.
    """

    value: Traced
    knobs: Knobs
    machine: Machine
    machines: Mapping[str, Machine]
    lines: dict[int, str]
    target: str
    positions: Mapping[str, int] = field(default_factory=dict)
    moment: int = 0
    measurements: Measurements = field(default_factory=Measurements)
    view: str = VIEWS[0]
    settings: model_views.Settings = field(default_factory=model_views.Settings)
    is_a_part: bool = False
    memo: Memo = field(default_factory=Memo, compare=False, repr=False)

    @classmethod
    def of(cls, traced: Traced, machine: str | Machine = "H100") -> "TilingExplorer":
        chosen = machines.machine(machine)
        with_sms = (each for each in machines.known().values() if SHARED in each.tiers)
        known = {each.name: each for each in (*with_sms, chosen)}
        lines = source.lines_of(inside(traced).function, inside(traced).program)
        return cls(traced, Knobs.of(traced), chosen, known, lines, triton_tab.target_for(chosen))

    @cached_property
    def parts(self) -> Inside:
        return inside(self.value)

    @property
    def program(self) -> Program:
        return self.parts.program

    @cached_property
    def cost(self) -> Cost:
        return self.memo.recall(
            "cost", (self.value, self.machine), lambda: self.value.cost(self.machine)
        )

    @cached_property
    def model(self) -> model_views.ModelViews:
        tile_sizes = self.knobs.stops
        return model_views.ModelViews(self.parts, self.cost, tile_sizes, self.settings, self.memo)

    @cached_property
    def grid(self) -> list[Level]:
        loops = (
            each
            for _, path in self.program.ops
            for each in path
            if isinstance(each, Loop) and each.grid
        )
        return list(dict.fromkeys(level for loop in loops for level in loop.levels))

    @cached_property
    def timeline(self) -> Schedule:
        chosen = {
            level: max(
                min(self.positions.get(control_of(level), 0) // level.span, level.count - 1), 0
            )
            for level in self.program.levels
            if level.parallel
        }
        return Schedule(self.program, chosen, self.parts.scalars)

    @cached_property
    def length(self) -> int:
        return len(self.timeline)

    @property
    def now(self) -> int:
        return max(min(self.moment, self.length - 1), 0)

    @property
    def subject(self) -> Subject:
        return Subject(self.value, self.machine, self.target)

    @property
    def traffic_scale(self) -> float:
        """The length of the traffic bars' track, from a tiling that the sliders do not move."""
        settings = [(k, v) for k, v in self.value.keywords.items() if k not in self.knobs.stops]
        return self.memo.recall("scale", repr(settings), self._usual_traffic)

    def _usual_traffic(self) -> float:
        quarter = 1 << (max(max(self.program.sizes.values(), default=0) // 4, 1).bit_length() - 1)
        defaults = {name: n for name, n in self.parts.defaults.items() if isinstance(n, int) and n}
        with contextlib.suppress(Error), as_refusal():
            if not self.is_a_part:
                tiles = {
                    name: min(defaults.get(name, quarter), quarter) for name in self.knobs.stops
                }
                usual = self.parts.call.trace(**tiles).cost(self.machine)
                return max(2 * costs.moved(usual), 1.2 * costs.moved(usual, SHARED))
        return 0

    def declared(self, pending: Entries) -> list[Control]:
        # Of the levels that share a control, that with the most tiles stands for them all.
        levels = sorted(self.timeline.chosen, key=lambda level: level.count)
        finest = {control_of(level): level for level in levels}
        names = dict.fromkeys(map(control_of, self.timeline.chosen))
        machine, last = self.machine.name, max(self.length - 1, 0)
        places = [
            *(self._place_control(finest[name]) for name in names),
            Control("timeline", "moment", "", self.now, "timeline", high=last, clamps=True),
        ]
        return [
            view_choice(self.view, VIEWS),
            *self.knobs.controls(self.value.keywords, self.retraced),
            Control(
                "menu", "machine", "", machine, "model", list(self.machines), change=self._model
            ),
            *self.measurements.controls(
                self.subject, self._press, has_tiles=bool(self.knobs.swept)
            ),
            *hidden_unless(self.view == TRITON, self._triton_controls()),
            *hidden_unless(self.view not in model_views.VIEWS, places),
            *self.model.controls(self.view, lambda new: self.with_fields({"settings": new})),
        ]

    def _triton_controls(self) -> list[Control]:
        job = self.measurements.of(self.subject).compile
        target = Control(
            "menu", "triton_target", "for", self.target, TRITON, list(TARGETS), change=self._aim
        )
        return [target, *([layouts.menu(job.built, self)] if job and job.built else [])]

    def _place_control(self, level: Level) -> Control:
        name = control_of(level)
        unit = cells_per_stop(self.program, name)
        last = max((level.count - 1) * level.span, 0) // unit
        if unit < level.span and not level.outer:  # a coarser pass may start a tile further on
            last = max(level.extent - 1, 0) // unit
        return Control(
            "slider",
            name,
            expressions.show(level),
            min(self.positions.get(name, 0) // unit, last),
            "block" if level in self.grid else "within it",
            high=last,
            change=self._place,
            clamps=True,
            hidden=level.count < 2,
        )

    def retraced(self, keywords: Entries) -> "TilingExplorer":
        with as_refusal():
            return dataclasses.replace(self, value=self.parts.call.trace(**keywords))

    def _model(self, entries: Entries) -> "TilingExplorer":
        machine = self.machines[entries["machine"]]
        return dataclasses.replace(self, machine=machine, target=triton_tab.target_for(machine))

    def _aim(self, entries: Entries) -> "TilingExplorer":
        return dataclasses.replace(self, target=entries["triton_target"])

    def _place(self, entries: Entries) -> "TilingExplorer":
        cells = {name: n * cells_per_stop(self.program, name) for name, n in entries.items()}
        return dataclasses.replace(self, positions={**self.positions, **cells})

    def _press(self, entries: Entries) -> "TilingExplorer":
        measurements, (value, machine, target) = self.measurements.pressed(
            entries, self.subject, self.knobs.swept
        )
        view = TRITON if entries.get("compile") or entries.get("show_compile") else self.view
        return dataclasses.replace(
            self, value=value, machine=machine, target=target, view=view, measurements=measurements
        )

    def _painter(self, moment: Moment | None) -> Painter:
        stores = [op.target for op, _ in self.program.ops if isinstance(op, Store)]
        cutting = {
            control_of(level)
            for level in self.grid
            for part in stores
            if part.value.tier == GLOBAL and level in levels_moving(part)
        }
        pinned = {
            level: self.timeline.chosen[level]
            for level in self.grid
            if control_of(level) in cutting
        }
        has_data = moment is not None and all(each is not None for each in self.parts.data)
        memory = (
            memory_after(moment, self.timeline, self.parts.data) if has_data and moment else None
        )
        reach = self.memo.recall(
            "reach", (self.value, self.timeline.chosen), lambda: Reach(self.parts)
        )
        return Painter(reach, moment, pinned, memory)

    def _on_chip(self, painter: Painter) -> Iterator[Section]:
        moment, ops = painter.moment, self.program.ops
        kept = dict(reversed(footprint.lifetimes(self.program).items()))
        now = next((n for n, (op, _) in enumerate(ops) if moment and op is moment.op), -1)

        def is_held(value: Value) -> bool:
            life = kept[value]
            if not moment or moment.is_empty or not life.start + bool(moment.skipped) <= now:
                return False
            path = ops[life.start][1]
            return path == moment.path[: len(path)] and (value.tier == SHARED or now <= life.stop)

        longest = max((dim.length for value in kept for dim in value.dims), default=1)
        for tier, title in ((SHARED, "Shared memory"), (REGISTERS, "Registers")):
            values = [value for value in kept if value.tier == tier]
            if len(values) > SHOWN_TILES:
                values = [value for value in values if is_held(value)][-SHOWN_TILES:]
            cards = [
                painter.on_chip(value, is_held=is_held(value), longest=longest) for value in values
            ]
            result = moment.op.writes.value if moment and moment.runs else None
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
        flops = costs.at_most(self.cost, figures.flops(self.cost.flops))
        facts = [sizes, f"{blocks:,} block{'s' * (blocks != 1)}", flops]
        if self.cost.is_upper_bound and not self.is_a_part:
            missing = " and ".join(self.parts.deciding_shapes)
            why = f"pass data for {missing}" if missing else "the data could not be followed"
            facts.append(f"an upper bound: {why}")
        elif (bare := self.parts.placing_shapes) and not self.is_a_part:
            facts.append(f"positions are not known: pass data for {' and '.join(bare)}")
        return facts

    def headline(self, cost: Cost | None = None) -> list[Headline]:
        shown = self.measurements.of(self.subject)
        return [
            *costs.headline(cost or self.cost),
            *([results.run_verdict(shown.run)] if shown.run else []),
            *(results.sweep_verdicts(shown.sweep) if shown.sweep else []),
            *([results.compile_verdict(shown.compile)] if shown.compile else []),
        ]

    def _code_sections(self, moment: Moment | None) -> list[Section]:
        if self.view == TRITON:
            key = self.value, self.target
            code = self.memo.recall("triton", key, lambda: triton_tab.written(*key))
            job = self.measurements.of(self.subject).compile
            return triton_tab.sections(self.parts, code, moment, job)
        numpy = exported.card(exported.listed(self.value), moment)
        return [
            Section("Source", [source.card(self.parts, self.lines, moment, rows=5)]),
            Section("As NumPy", [numpy], first=True),
        ]

    def scene(self) -> Scene:
        if self.view in model_views.VIEWS:
            return self.model.scene(
                self.view,
                lambda cost: Scene(self.title, facts=self.facts(), headline=self.headline(cost)),
            )
        moment = self.timeline[self.now] if self.length else None
        if self.view != VIEWS[0]:
            listings = self._code_sections(moment)
            return Scene(
                self.title, facts=self.facts(), sections=listings, headline=self.headline()
            )
        painter, cost = self._painter(moment), self.cost
        on_chip = list(self._on_chip(painter))
        operands, orders = painter.operands(), list(order.cards(self.program, self.timeline.chosen))
        keys = painter.keys(operands, [card for section in on_chip for card in section.cards])
        keys += [(charts.shades, "blocks, first to last")] * bool(orders)
        shown = self.measurements.of(self.subject)
        measured = [
            *([results.of_run(shown.run)] if shown.run else []),
            *(results.of_sweep(shown.sweep) if shown.sweep else []),
        ]
        time = Section(time_view.modelled("Time", cost), [time_view.strip(cost)])
        sections = [
            Section("Global memory", [*operands, *orders]),
            Section("Source", [source.card(self.parts, self.lines, moment)]),
            *on_chip,
            *([] if self.is_a_part else [time]),  # a mesh has its own, with the links
            Section(
                f"Cost, {costs.basis(self.program, cost)}",
                [
                    costs.traffic(self.program, cost, self.traffic_scale),
                    costs.footprint(cost),
                    costs.roofline(cost),
                ],
                first=True,
            ),
            *([Section("Trials", measured, first=True)] if measured else []),
        ]
        return Scene(
            self.title,
            facts=self.facts(),
            sections=sections,
            headline=self.headline(),
            keys=charts.keys([*keys, *costs.keys(cost), *costs.roofline_keys(cost)]),
        )
