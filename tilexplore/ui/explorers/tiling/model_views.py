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


NAMES = Settings._fields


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
                "map",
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
        return [launch, *hidden_unless(view == WAVES, order)]

    def _tried(self, choice: Choice) -> Tried:
        return reordering.tried(self.parts, self.written, self.loop, choice)

    def _other_orders(self) -> dict[str, Launch]:
        choices = {ROWS: Choice(ROWS)}
        if level := self.loop and reordering.grouped_level(self.loop):
            sizes = (size for size in COMPARED_GROUPS if size < 2 * level.count)
            choices |= {f"groups of {size}": Choice(GROUPED, size) for size in sizes}
        return {name: self._tried(e).cost._launches[self.index] for name, e in choices.items()}

    def _waves(self) -> tuple[Cost, list[Section]]:
        now, subject = self.settings, (self.parts.traced, self.written.machine, self.index)
        choice = Choice(now.block_order, now.block_group, now.block_map)
        trial = self.memo.recall("order", (subject, choice), lambda: self._tried(choice))
        launch, wave = trial.cost._launches[self.index], min(now.wave, self.last_wave)
        chart = self.memo.recall("chart", (subject, choice), lambda: wave_view.Chart(launch.grid))
        others = self.memo.recall("orders", subject, self._other_orders)
        touched = launch.touched_by(wave)
        operands = list(wave_view.operands(self.parts.program, launch, touched))
        saved = [
            wave_view.cache(launch, touched),
            wave_view.traffic(launch, others),
            time_view.brief(trial.cost),
        ]
        return trial.cost, [
            Section("Waves", [wave_view.blocks(launch, chart, wave)]),
            Section("What this wave touches", operands),
            Section("What L2 saves", saved, first=True),
            Section("Order of blocks", [wave_view.code(self.loop, trial)], first=True),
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
        cards = [
            pipeline_view.one_step(cost, launch),
            pipeline_view.depths(cost, keyword, traced.keywords.get(keyword or ""), depths),
            time_view.advice(cost, pipeline_view.SMALL),
        ]
        return [
            Section("One block, alone on its SM", [pipeline_view.chart(cost, launch)]),
            Section("What depth hides", cards, first=True),
        ]

    def scene(self, view: str, around: Callable[[Cost], Scene]) -> Scene:
        """`around` gives the title, facts and headline for a cost."""
        cost = self.written
        keys: list[Key]
        if view == TIME or not self.launch:
            sections, keys = time_view.sections(cost), [*time_view.KEYS, *costs.keys(cost)]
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
