"""The tiling explorer's views of the time model: their settings, controls and sections."""

import contextlib
import dataclasses
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tilexplore import figures
from tilexplore.analysis.cost import Cost
from tilexplore.analysis.timing import Launch
from tilexplore.api import tunable
from tilexplore.api.blame import as_refusal
from tilexplore.api.inside import Inside
from tilexplore.errors import Error, brief
from tilexplore.ir.program import Loop
from tilexplore.notation.read import as_map
from tilexplore.ui import charts
from tilexplore.ui.charts import Key
from tilexplore.ui.controls import Control, Entries, whole
from tilexplore.ui.drawing import Section
from tilexplore.ui.explorers.base import Explorer, hidden_unless
from tilexplore.ui.explorers.tiling import costs, pipeline_view, reordering, time_view, wave_view
from tilexplore.ui.explorers.tiling.memo import Memo
from tilexplore.ui.explorers.tiling.reordering import GROUPED, MAP, ORDERS, ROWS, Choice, Tried
from tilexplore.ui.scene import Headline, Scene

TIME, WAVES, PIPELINE = VIEWS = ("time", "waves", "pipeline")
GROUPS, COMPARED_GROUPS, DEPTHS = (1, 2, 4, 8, 16, 32, 64), (4, 8, 16), (1, 2, 3, 4, 5)


class Settings(NamedTuple):
    """Each has a control of its name. Launches count from 1, as in a cost's advice."""

    launch: int = 1
    block_order: str = ORDERS[0]
    block_group: int = 8
    block_map: str = ""
    wave: int = 0


def _map_text(entry: object) -> str:
    """Whether it suits the grid is told in the picture, as the sliders change the grid."""
    if not isinstance(entry, str):
        raise Error(
            f'block_map is the text of a map, such as "(4,8):(8,1)", but got {brief(entry)}. '
            "Give any other map or function to .ordered(...) in the kernel."
        )
    if entry.strip():
        as_map(entry.strip())
    return entry


@dataclass(frozen=True)
class ModelViews:
    """A kernel whose cost is `written` in its own order, seen with these settings."""

    parts: Inside
    written: Cost
    tile_sizes: Collection[str]
    settings: Settings
    memo: Memo

    @property
    def index(self) -> int:
        return min(self.settings.launch, len(self.written._launches)) - 1

    @cached_property
    def launch(self) -> Launch | None:
        return self.written._launches[self.index] if self.written._launches else None

    @cached_property
    def loop(self) -> Loop | None:
        return reordering.loop_of(self.launch.grid) if self.launch else None

    @property
    def last_wave(self) -> int:
        return self.launch.waves - 1 if self.launch else 0

    def controls(self, view: str, put: Callable[[Settings], Explorer]) -> list[Control]:
        now, launches = self.settings, max(len(self.written._launches), 1)

        def change(entries: Entries) -> Explorer:
            return put(now._replace(**entries))

        def choose_launch(entries: Entries) -> Explorer:
            """Apart from the rest, as it decides how many waves there are."""
            return change(entries)

        def click(entries: Entries) -> Explorer:
            return change({"wave": self._wave_at(entries)})

        launch = Control(
            "slider",
            "launch",
            "",
            min(now.launch, launches),
            "launch",
            low=1,
            high=launches,
            change=choose_launch,
            clamps=True,
            hidden=launches < 2 or view not in (WAVES, PIPELINE),
        )
        order = [
            Control("choice", "block_order", "", now.block_order, "order", ORDERS, change=change),
            Control(
                "slider",
                "block_group",
                "in groups of",
                now.block_group,
                "order",
                low=1,
                high=max(GROUPS[-1], now.block_group),
                stops=GROUPS,
                change=change,
                read=whole("block_group", 1),
                hidden=now.block_order != GROUPED,
            ),
            Control(
                "text",
                "block_map",
                "text",
                now.block_map,
                "order",
                lowest=reordering.by_columns(self.loop) if self.loop else "",
                change=change,
                read=_map_text,
                hidden=now.block_order != MAP,
            ),
            Control(
                "timeline",
                "wave",
                "",
                min(now.wave, self.last_wave),
                "wave",
                high=self.last_wave,
                change=change,
                clamps=True,
            ),
        ]
        picks = [
            Control("button", name, "", 0, "wave", change=click, read=whole(name, 0), hidden=True)
            for name in wave_view.PICKS
        ]
        listed = [launch, *hidden_unless(view == WAVES, order), *picks]
        # A keyword of the kernel keeps its name, and its own control.
        return [each for each in listed if each.name not in self.parts.defaults]

    def _tried(self, choice: Choice) -> Tried:
        return reordering.tried(self.parts, self.written, self.loop, choice)

    def _other_orders(self) -> dict[str, Launch]:
        choices = {ROWS: Choice(ROWS)}
        if level := self.loop and reordering.grouped_level(self.loop):
            sizes = (size for size in COMPARED_GROUPS if size < 2 * level.count)
            choices |= {f"groups of {size}": Choice(GROUPED, size) for size in sizes}
        return {name: self._tried(e).cost._launches[self.index] for name, e in choices.items()}

    @property
    def _subject(self) -> object:
        return self.parts.traced, self.written.machine, self.index

    def _in_order(self) -> tuple[Tried, wave_view.Chart]:
        now = self.settings
        choice = Choice(now.block_order, now.block_group, now.block_map)

        def find() -> tuple[Tried, wave_view.Chart]:
            trial = self._tried(choice)
            return trial, wave_view.Chart(trial.cost._launches[self.index].grid)

        return self.memo.recall("order", (self._subject, choice), find)

    def _wave_at(self, entries: Entries) -> int:
        if not self.launch:
            return 0
        number = self._in_order()[1].number_at(*(entries.get(name, 0) for name in wave_view.PICKS))
        return number // self.launch.blocks_per_wave

    def _waves(self) -> tuple[Cost, list[Section]]:
        trial, chart = self._in_order()
        launch, wave = trial.cost._launches[self.index], min(self.settings.wave, self.last_wave)
        others = self.memo.recall("orders", self._subject, self._other_orders)
        touched = launch.touched_by(wave)
        blocks = wave_view.blocks(launch, chart, wave)
        operands = wave_view.operands(self.parts.program, launch, touched)
        saved = [
            wave_view.cache(launch, touched),
            wave_view.traffic(launch, others),
            time_view.brief(trial.cost),
        ]
        return trial.cost, [
            Section(f"Wave {wave:,}, and what it touches", [blocks, *operands]),
            Section(time_view.modelled("What L2 saves", trial.cost), saved, first=True),
            wave_view.code(self.loop, trial),
        ]

    def _depths(self) -> tuple[str | None, dict[int, Cost]]:
        traced, found = self.parts.traced, {}
        if keyword := tunable.depth_keyword(traced, self.tile_sizes):
            for depth in sorted({*DEPTHS, traced.keywords[keyword]}):
                with contextlib.suppress(Error), as_refusal():
                    other = self.parts.call.trace(**{keyword: depth})
                    found[depth] = other.cost(self.written.machine)
        return keyword, found

    def _pipeline(self, launch: Launch) -> list[Section]:
        cost, traced = self.written, self.parts.traced
        keyword, depths = self.memo.recall("depths", (traced, cost.machine), self._depths)
        by_depth = pipeline_view.depths(keyword, traced.keywords.get(keyword or ""), depths)
        cards = [
            pipeline_view.one_step(launch),
            *[by_depth] * bool(depths or round(launch.pipeline.steps) > 1),
            time_view.advice(cost, pipeline_view.SMALL),
        ]
        return [
            Section(
                time_view.modelled("The mean block alone on its SM", cost),
                [pipeline_view.chart(launch)],
            ),
            Section(time_view.modelled("What depth hides", cost), cards, first=True),
        ]

    def scene(self, view: str, around: Callable[[Cost], Scene]) -> Scene:
        """`around` gives the title, facts and headline for a cost."""
        cost = self.written
        keys: list[Key]
        if view == TIME or not self.launch:
            sections, keys = (
                time_view.sections(cost),
                [*time_view.KEYS, *costs.keys(cost), *costs.roofline_keys(cost)],
            )
        elif view == WAVES:
            (cost, sections), keys = self._waves(), [*wave_view.KEYS, time_view.KEYS[0]]
        else:
            sections, keys = self._pipeline(self.launch), pipeline_view.KEYS
        scene = around(cost)
        hbm = Headline("HBM", costs.at_most(cost, figures.traffic(cost.hbm_bytes)))
        headline = [scene.headline[0], hbm, *scene.headline[1:]]
        return dataclasses.replace(
            scene, sections=sections, headline=headline, keys=charts.keys(keys)
        )
