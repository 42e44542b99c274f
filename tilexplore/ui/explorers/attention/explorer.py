"""The state of the attention explorer. It wraps the tiling explorer, which has its last views."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass

import jax
import numpy as np

from tilexplore import dtypes, kernels
from tilexplore.analysis.cost import Cost
from tilexplore.api.traced import Traced
from tilexplore.errors import Error
from tilexplore.gpu.bounce import BounceTile
from tilexplore.kernels.attention.masking import scale_of
from tilexplore.kernels.attention.warps import SIDE
from tilexplore.ui import charts
from tilexplore.ui.charts import GOOD, READ, WRITTEN, swatch
from tilexplore.ui.controls import (
    Control,
    Entries,
    switch,
    view_choice,
    whole,
)
from tilexplore.ui.drawing import Section
from tilexplore.ui.explorers.attention import cards
from tilexplore.ui.explorers.attention.head import Given, Head, arrays_of, exact, telling_row, walk
from tilexplore.ui.explorers.base import Explorer, hidden_unless
from tilexplore.ui.explorers.bounce import BounceExplorer
from tilexplore.ui.explorers.compiled.layouts import Opened
from tilexplore.ui.explorers.tiling import costs, measuring
from tilexplore.ui.explorers.tiling.explorer import VIEWS as TILING_VIEWS
from tilexplore.ui.explorers.tiling.explorer import TilingExplorer
from tilexplore.ui.scene import Scene

VIEWS = ("softmax", "warp", *TILING_VIEWS)
# Controls that tx.explore and tx.draw take as options.
OPTIONS = (
    "view",
    "batch",
    "head",
    "row",
    "column",
    "step",
    "rescale",
    "subtract_max",
    "gain",
    "layout",
    "lane",
    "register",
    "phase",
)
CAUSAL = {"off": False, "top_left": True, "bottom_right": "bottom_right"}
GAINS = (1, 2, 4, 8, 16, 32, 64, 128)
# The most numbers in one head's queries, keys and values, and the most key tiles, for a picture.
LARGEST_HEAD, MOST_STEPS = 2**25, 2**14


def can_show(traced: Traced) -> bool:
    sizes = traced.sizes
    cells = sizes["q"] * sizes["d"] + sizes["k"] * (sizes["d"] + sizes["e"])
    return all(sizes.values()) and cells <= LARGEST_HEAD


def _hidden(control: Control) -> Control:
    return dataclasses.replace(control, hidden=True)


def _causal(entry: object) -> object:
    """The menu's name for a rule, or the kernel's own keyword."""
    return CAUSAL.get(entry, entry) if isinstance(entry, str) else entry


@dataclass(frozen=True)
class AttentionExplorer(Explorer):
    """The shipped attention kernel, with one row followed through its online softmax.

    `place` has the chosen batch, head, row and column, and a key in the chosen tile.
    `given_scale` is the kernel's keyword, before any gain.
    """

    tiling: TilingExplorer
    arrays: Mapping[str, Given]
    head: Head
    place: Mapping[str, int]
    warp: BounceExplorer
    given_scale: float | None
    view: str = "softmax"
    rescale: bool = True
    subtract_max: bool = True

    stored_together = (("rescale", "step"), ("subtract_max", "gain", "step"))

    @classmethod
    def of(cls, tiling: TilingExplorer) -> "AttentionExplorer":
        traced, sizes = tiling.value, tiling.value.sizes
        arrays = arrays_of(traced)
        head = Head.of(arrays, sizes, 0, 0)
        row = telling_row(head, traced.keywords)
        place = {"batch": 0, "head": 0, "row": row, "column": 0, "key": 0}
        warp = BounceExplorer(BounceTile((SIDE, SIDE)), lane=None)
        return cls(tiling, arrays, head, place, warp, traced.keywords["scale"])

    @property
    def value(self) -> Traced:
        return self.tiling.value

    @property
    def counts(self) -> dict[str, int]:
        sizes = self.value.sizes
        batch = math.prod(size for axis, size in sizes.items() if axis.startswith("batch"))
        return {
            "batch": batch,
            "head": sizes["h"] * sizes["g"],
            "row": sizes["q"],
            "column": sizes["e"],
        }

    @property
    def steps(self) -> int:
        return int(-(-self.value.sizes["k"] // self.value.keywords["bk"]))

    @property
    def step(self) -> int:
        return int(self.place["key"] // self.value.keywords["bk"])

    @property
    def _warp(self) -> BounceExplorer:
        return dataclasses.replace(self.warp, row=self.place["row"])

    def _scale(self, keyword: float | None) -> float:
        return scale_of(keyword, lambda: self.value.sizes["d"])

    @property
    def gain(self) -> int:
        given, now = map(self._scale, (self.given_scale, self.value.keywords["scale"]))
        return round(now / given) if now != given and math.isfinite(now / given) else 1

    def declared(self, pending: Entries) -> list[Control]:
        causal = self.value.keywords["causal"]
        causal = causal if isinstance(causal, str) else ("off", "top_left")[bool(causal)]
        rule = Control(
            "menu", "causal", "", causal, "causal", list(CAUSAL), change=self._mask, read=_causal
        )
        is_tiling, is_softmax = self.view in TILING_VIEWS, self.view == "softmax"
        is_warp = self.view == "warp"

        def is_shown(control: Control) -> bool:
            if control.group == measuring.GROUP and self.tiling.measurements.running:
                return True
            return is_tiling or (is_softmax and bool(control.stops))

        tiling = [
            each if is_shown(each) else _hidden(each)
            for each in self.tiling.declared_within(self._around, pending)
            if each.name not in ("causal", "view")
        ]
        return [
            view_choice(self.view, VIEWS, self._show),
            *hidden_unless(is_tiling or is_softmax, [rule]),
            *tiling,
            *(
                each if is_softmax or (is_warp and each.name == "row") else _hidden(each)
                for each in self._softmax_controls()
            ),
            *hidden_unless(is_warp, self._warp.declared_within(self._with_warp, pending)),
        ]

    def _softmax_controls(self) -> list[Control]:
        place = functools.partial(Control, change=self._follow)
        return [
            *(
                place("slider", name, name, self.place[name], "follow", high=n - 1, hidden=n < 2)
                for name, n in self.counts.items()
            ),
            switch("rescale", "rescale", self.rescale, "break it"),
            switch("subtract_max", "subtract max", self.subtract_max, "break it"),
            Control(
                "slider",
                "gain",
                "scores ×",
                self.gain,
                "break it",
                low=1,
                high=GAINS[-1],
                stops=GAINS,
                change=self._amplify,
                read=whole("The factor on the scores", 1),
            ),
            place("timeline", "step", "", self.step, "key tiles", high=self.steps - 1),
        ]

    def _with_tiling(self, tiling: TilingExplorer) -> "AttentionExplorer":
        """Compile turns to its own tab."""
        is_turned = tiling.view != self.tiling.view
        return dataclasses.replace(
            self, tiling=tiling, view=tiling.view if is_turned else self.view
        )

    def _around(self, inner: TilingExplorer | Opened) -> Explorer:
        """A layout of Triton's takes the whole picture, and leads back here."""
        if isinstance(inner, Opened):
            return dataclasses.replace(inner, before=self)
        return self._with_tiling(inner)

    def _with_warp(self, warp: BounceExplorer) -> "AttentionExplorer":
        return dataclasses.replace(self, warp=warp)

    def _show(self, entries: Entries) -> "AttentionExplorer":
        view = entries["view"]
        tiling = self.tiling.with_fields(
            {"view": view if view in TILING_VIEWS else TILING_VIEWS[0]}
        )
        return dataclasses.replace(self, tiling=tiling, view=view)

    def _mask(self, entries: Entries) -> "AttentionExplorer":
        return self._with_tiling(self.tiling.retraced(entries))

    def _amplify(self, entries: Entries) -> "AttentionExplorer":
        gain = min(entries["gain"], 2**64)
        scale = self._scale(self.given_scale) * gain if gain > 1 else self.given_scale
        return self._with_tiling(self.tiling.retraced({"scale": scale}))

    def _follow(self, entries: Entries) -> "AttentionExplorer":
        place, head = {**self.place, **entries}, self.head
        if "step" in entries:
            place["key"] = place.pop("step") * self.value.keywords["bk"]
        if entries.keys() & {"batch", "head"}:
            head = Head.of(self.arrays, self.value.sizes, place["batch"], place["head"])
        return dataclasses.replace(self, place=place, head=head)

    def _naive_cost(self) -> Cost:
        operands = (
            each
            for each, _ in self.tiling.program.inputs
            if each.name in ("query", "key", "value", "mask")
        )
        shapes = (
            jax.ShapeDtypeStruct(each.shape, dtypes.numpy_dtype(each.dtype)) for each in operands
        )
        tiles = {name: self.value.keywords[name] for name in ("bq", "bk")}
        return kernels.attention_naive.trace(*shapes, **tiles).cost(self.tiling.machine)

    def _warp_scene(self) -> Scene:
        """The fragment of scores at the chosen row, where the chosen key tile starts."""
        keywords, sizes = self.value.keywords, self.value.sizes
        row, key = self.place["row"] // SIDE * SIDE, self.step * keywords["bk"]
        rows, keys = (
            np.arange(row, min(row + SIDE, sizes["q"])),
            np.arange(key, min(key + SIDE, sizes["k"])),
        )
        missing = [(0, SIDE - len(rows)), (0, SIDE - len(keys))]
        scores, scale = (
            self.head.scores(keywords, rows, keys),
            scale_of(keywords["scale"], lambda: sizes["d"]),
        )
        products = self.head.query[rows] @ self.head.key[keys].T
        if self.head.bias is not None:  # a bounce tile has no step that adds one
            products, scale = np.where(scores == -np.inf, 0, scores), 1
        tile = BounceTile(np.pad(products, missing), self.warp.value._box.name)
        visible = np.pad(scores != -np.inf, missing)
        scene = dataclasses.replace(self._warp, value=tile, scale=scale, mask=visible).scene()
        return dataclasses.replace(
            scene,
            facts=[f"queries {row} to {rows[-1]}, keys {key} to {keys[-1]}", *scene.facts],
            headline=[*scene.headline, *self.tiling.headline()],
        )

    def scene(self) -> Scene:
        if self.view != "softmax":
            return self.tiling.scene() if self.view in TILING_VIEWS else self._warp_scene()
        if self.steps > MOST_STEPS:
            raise Error(
                f"{self.steps:,} key tiles are too many to follow; the limit is {MOST_STEPS:,}. "
                "Raise bk."
            )
        keywords, head, row, column = (
            self.value.keywords,
            self.head,
            self.place["row"],
            self.place["column"],
        )
        (scores,), values = (
            head.scores(keywords, np.array([row]), np.arange(len(head.key))),
            head.value[:, column],
        )
        switches = {"rescales": self.rescale, "subtracts": self.subtract_max}
        steps, answer = walk(scores, values, keywords["bk"], **switches), exact(scores, values)
        is_skipped = bool(
            head.skipped_tiles(self.tiling.parts, np.array([row // keywords["bq"]]))[0, self.step]
        )
        size = float(np.abs(values).max(where=scores != -np.inf, initial=0))
        keys = [
            (charts.shades, "scores, low to high"),
            (swatch(cards.MASKED, "faint"), "masked"),
            (swatch(cards.SKIPPED, "faint"), "skipped tile"),
            (swatch(stroke=WRITTEN, thickness=2), "this step"),
            (swatch(stroke=READ, thickness=2), "the chosen row"),
            (charts.dashes(GOOD), "the exact answer"),
            *costs.keys(self.tiling.cost),
        ]
        sections = [
            Section("Scores", [cards.matrix(head, self.tiling.parts, row, self.step)]),
            Section(
                f"Row {row}, tile by tile",
                [cards.plots(steps, self.step, answer, f"with column {column} of its output")],
            ),
            Section(
                "The update",
                [cards.update(steps, self.step, answer, size, is_skipped=is_skipped, **switches)],
                first=True,
            ),
            Section(
                "Against naive attention",
                [cards.against_naive(self.tiling.cost, self._naive_cost())],
            ),
        ]
        random = ["random numbers stand in for bare shapes"] * (
            len(self.arrays) < len(self.tiling.parts.data)
        )
        return Scene(
            self.tiling.title,
            facts=[*self.tiling.facts(), *random],
            sections=sections,
            headline=[cards.headline(steps, answer, size), *self.tiling.headline()],
            keys=charts.keys(keys),
        )
