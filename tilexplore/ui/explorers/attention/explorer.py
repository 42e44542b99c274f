"""The state of the attention explorer. It wraps the tiling explorer, which has its last views."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from tilexplore import dtypes, kernels
from tilexplore.backends.cost import Cost
from tilexplore.errors import Error, brief, integer
from tilexplore.gpu.bounce import BounceTile
from tilexplore.kernels.masking import scale_of
from tilexplore.kernels.traced import Traced
from tilexplore.kernels.warps import SIDE
from tilexplore.ui import charts
from tilexplore.ui.charts import GOOD, READ, WRITTEN, swatch
from tilexplore.ui.controls import SWITCH, Control, is_on, one_of, view_choice
from tilexplore.ui.drawing import Section
from tilexplore.ui.explorers.attention import cards
from tilexplore.ui.explorers.attention.head import Head, arrays_of, exact, telling_place, walk
from tilexplore.ui.explorers.bounce import BounceExplorer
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


@dataclass(frozen=True)
class AttentionExplorer:
    """`place` has the chosen batch, head, row and column, and a key in the chosen tile."""

    tiling: TilingExplorer
    arrays: Mapping[str, Any]
    head: Head
    place: Mapping[str, int]
    warp: BounceExplorer
    scale: float
    view: str = "softmax"
    gain: int = 1
    rescale: bool = True
    subtract_max: bool = True

    @classmethod
    def of(cls, tiling: TilingExplorer) -> "AttentionExplorer":
        traced, sizes = tiling.value, tiling.value.sizes
        arrays, scale = arrays_of(traced), scale_of(traced.keywords["scale"], lambda: sizes["d"])
        head = Head.of(arrays, sizes, 0, 0)
        row, key = telling_place(head, traced.keywords)
        place = {"batch": 0, "head": 0, "row": row, "column": 0, "key": key}
        return cls(tiling, arrays, head, place, BounceExplorer.of(BounceTile((SIDE, SIDE))), scale)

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

    def changed(self, changes: Mapping[str, Any]) -> "AttentionExplorer":
        view, gain = one_of(changes.get("view", self.view), VIEWS, "view"), self.gain
        passed = {name: value for name, value in changes.items() if name not in ("causal", "view")}
        tiling = self.tiling.changed(passed | ({"view": view} if view in TILING_VIEWS else {}))
        if "causal" in changes:
            given = changes["causal"]
            tiling = tiling.retraced(
                {"causal": CAUSAL.get(given, given) if isinstance(given, str) else given}
            )
        if "gain" in changes:
            gain = integer(changes["gain"], "The factor on the scores", least=1)
            gain = min(gain, 2**64)
            tiling = tiling.retraced({"scale": self.scale * gain})
        new = dataclasses.replace(self, tiling=tiling)
        place = dict(self.place)
        for name, count in {**new.counts, "step": new.steps}.items():
            if not 0 <= (chosen := integer(changes.get(name, 0), name)) < count:
                raise Error(f"{name} must be 0 to {count - 1}, but is {brief(chosen)}.")
            if name in changes:
                place |= (
                    {"key": chosen * new.value.keywords["bk"]} if name == "step" else {name: chosen}
                )
        moved = changes.keys() & {"batch", "head"}
        return dataclasses.replace(
            new,
            head=Head.of(self.arrays, new.value.sizes, place["batch"], place["head"])
            if moved
            else self.head,
            place=place,
            warp=self.warp.changed(changes),
            view=view,
            gain=gain,
            rescale=is_on(changes.get("rescale", self.rescale), "rescale"),
            subtract_max=is_on(changes.get("subtract_max", self.subtract_max), "subtract_max"),
        )

    def controls(self, refused: Mapping[str, Any]) -> list[Control]:
        view, keywords = view_choice(self.view, VIEWS), self.value.keywords
        causal = (
            keywords["causal"]
            if isinstance(keywords["causal"], str)
            else ("off", "top_left")[bool(keywords["causal"])]
        )
        rule = Control("menu", "causal", "", causal, "causal", list(CAUSAL))
        if self.view in TILING_VIEWS:
            theirs = self.tiling.controls(refused)
            return [view, rule, *(each for each in theirs if each.name not in ("causal", "view"))]
        if self.view == "warp":
            return [view, *self.warp.controls(refused)]
        return [
            view,
            *(each for each in self.tiling.knobs.controls(keywords) if each.stops),
            rule,
            *(
                Control("slider", name, name, self.place[name], "follow", high=count - 1)
                for name, count in self.counts.items()
                if count > 1
            ),
            Control("choice", "rescale", "rescale", SWITCH[self.rescale], "break it", SWITCH),
            Control(
                "choice",
                "subtract_max",
                "subtract max",
                SWITCH[self.subtract_max],
                "break it",
                SWITCH,
            ),
            Control(
                "slider",
                "gain",
                "scores ×",
                self.gain,
                "break it",
                low=1,
                high=GAINS[-1],
                stops=GAINS,
            ),
            Control("timeline", "step", "", self.step, "key tiles", high=self.steps - 1),
        ]

    def _naive_cost(self) -> Cost:
        operands = (
            each
            for each, _ in self.value._program.inputs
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
        scene = dataclasses.replace(self.warp, value=tile, scale=scale, mask=visible).scene()
        return dataclasses.replace(
            scene, facts=[f"queries {row} to {rows[-1]}, keys {key} to {keys[-1]}", *scene.facts]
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
            head.scores(keywords, [row], np.arange(len(head.key))),
            head.value[:, column],
        )
        switches = {"rescales": self.rescale, "subtracts": self.subtract_max}
        steps, answer = walk(scores, values, keywords["bk"], **switches), exact(scores, values)
        is_skipped = bool(
            cards.skipped_tiles(head, keywords, [row // keywords["bq"]])[0, self.step]
        )
        size = float(np.abs(values).max(where=scores != -np.inf, initial=0))
        keys = [
            (charts.shades, "scores, low to high"),
            (swatch(cards.MASKED, "faint"), "masked"),
            (swatch(cards.SKIPPED, "faint"), "skipped tile"),
            (swatch(stroke=WRITTEN, thickness=2), "this step"),
            (swatch(stroke=READ, thickness=2), "the chosen row"),
            (charts.dashes(GOOD), "the exact answer"),
        ]
        sections = [
            Section("Scores", [cards.matrix(head, keywords, row, self.step)]),
            Section(
                f"Row {row}, tile by tile",
                [cards.plots(steps, self.step, answer, f"with column {column} of its output")],
            ),
            Section("", charts.keys(keys), first=True),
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
            len(self.arrays) < len(self.value._data)
        )
        return Scene(self.tiling.title, facts=[*self.tiling.facts(), *random], sections=sections)
