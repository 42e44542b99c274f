"""The explorer of a model's folder or file: its weights as a list, and the one that is chosen."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tilexplore import figures
from tilexplore.errors import Error, brief
from tilexplore.quant.scheme import FORMATS
from tilexplore.ui import charts
from tilexplore.ui.controls import Control, Entries, whole
from tilexplore.ui.drawing import Card, Code, Section
from tilexplore.ui.explorers.base import Explorer, noting
from tilexplore.ui.explorers.quantization.explorer import QuantizationExplorer
from tilexplore.ui.explorers.quantization.stored import StoredExplorer
from tilexplore.ui.scene import Headline, Scene
from tilexplore.weights import files, ranking
from tilexplore.weights.load import model_at
from tilexplore.weights.model import Model, Summary
from tilexplore.weights.ranking import Ranking

ROWS, PAGE = 5, 2000
# Of a weight with no scheme of its own, the first rows are shown, up to so many values.
SHOWN_CELLS = 2**22
# The list has the format, so these controls of a plain weight's own explorer are not drawn.
UNDRAWN = ("format", "scale", "block")


def _summaries(model: Model) -> Iterator[tuple[str, Summary | Error]]:
    for name in model.names:
        try:
            yield name, model.summary(name)
        except Error as error:
            yield name, error


def _opened(model: Model, name: str, scheme: str) -> Explorer:
    if name in model.layers or (entry := model.entry(name)).has_scheme:
        return StoredExplorer.of(model.load(name))
    with noting():  # that gguf has decoded it, which the list says too
        is_large = len(entry.shape) > 1 and math.prod(entry.shape) > SHOWN_CELLS
        values = next(ranking.slabs(entry, SHOWN_CELLS)) if is_large else files.read(entry)
    return QuantizationExplorer.of(values, scheme)


@dataclass(frozen=True)
class ModelExplorer(Explorer):
    """A model, open at the weight `name`. `shown` is the explorer of that, or why there is none.

    A weight that is not quantized is shown under a `scheme`.
    """

    model: Model
    summaries: Mapping[str, Summary | Error]
    name: str
    scheme: str
    shown: Explorer | Error
    ranked: Ranking | None = None

    @classmethod
    def of(cls, path: Any, *, tensor: str | None = None, format: str = "q4_0") -> "ModelExplorer":
        model = model_at(path)
        if not (summaries := dict(_summaries(model))):
            raise Error(f"{model.path.name} holds no tensors.")
        known = [(name, each) for name, each in summaries.items() if isinstance(each, Summary)]

        def interest(pair: tuple[str, Summary]) -> tuple[bool, ...]:
            return (
                pair[1].is_quantized,
                "embed" not in pair[0] and "embd" not in pair[0],
                len(pair[1].shape) > 1,
            )

        name = max(known, key=interest)[0] if known else model.names[0]
        blank = cls(model, summaries, name, "", Error())
        return blank.changed({"tensor": name if tensor is None else tensor, "format": format})

    @property
    def value(self) -> Any:
        """The quantized weight on show, or else the model's path."""
        return self.shown.value if isinstance(self.shown, Explorer) else self.model.path

    @property
    def _ranking(self) -> Ranking | None:
        return self.ranked if self.ranked and self.ranked.scheme == self.scheme else None

    @functools.cached_property
    def _order(self) -> list[str]:
        return (
            sorted(self.summaries, key=self._ranking.place) if self._ranking else [*self.summaries]
        )

    def _open(self, entries: Entries) -> "ModelExplorer":
        name = self._order[entries["row"]] if "row" in entries else entries.get("tensor", self.name)
        scheme = entries.get("format", self.scheme)
        try:
            shown: Explorer | Error = _opened(self.model, name, scheme)
        except Error as error:
            shown = error
        return dataclasses.replace(self, name=name, scheme=scheme, shown=shown)

    def _press(self, entries: Entries) -> "ModelExplorer":
        job = self.ranked
        if not (job and job.waiting):
            job = Ranking.of(self.model, self.scheme) if entries.get("rank") else job
        elif entries.get("stop"):
            job = job.stopped()
        elif entries.get("progress") == len(job.sqnr) + 1:  # two views may ask for the same task
            job = job.advanced()
        return dataclasses.replace(self, ranked=job)

    def _ranking_controls(self, is_plain: bool) -> Iterator[Control]:
        job = self.ranked if self.ranked and self.ranked.waiting else None
        own = functools.partial(
            Control, group="try a format", change=self._press, hidden=not is_plain
        )
        yield own("menu", "format", "", self.scheme, options=[*FORMATS], change=self._open)
        yield own("button", "rank", "Rank by error", False, disabled=bool(job))
        yield own("button", "stop", "Stop", False, hidden=not job)
        if job:
            done, task = len(job.sqnr), brief(job.waiting[0].name, 40).strip("'")
            yield own(
                "progress",
                "progress",
                task,
                done,
                high=done + len(job.waiting),
                read=whole("progress"),
            )

    def declared(self, pending: Entries) -> list[Control]:
        known = [each for each in self.summaries.values() if isinstance(each, Summary)]
        is_plain = not isinstance(self.shown, StoredExplorer) or not any(
            e.is_quantized for e in known
        )
        showing = lambda shown: dataclasses.replace(self, shown=shown)  # noqa: E731
        inner = (
            self.shown.declared_within(showing, pending) if isinstance(self.shown, Explorer) else []
        )
        return [
            Control(
                "text", "tensor", "tensor", self.name, change=self._open, read=self.model.chosen
            ),
            Control(
                "slider", "row", "", 0, high=len(self._order) - 1, hidden=True, change=self._open
            ),
            *self._ranking_controls(is_plain),
            *(each for each in inner if not each.name.startswith(UNDRAWN)),
        ]

    def _row(self, name: str, width: int) -> str:
        own, text = self.summaries[name], "".join(c if c.isprintable() else " " for c in name[:200])
        if isinstance(own, Error):
            return f"{text:<{width}}  {' '.join(str(own).split())[:300]}"
        shape = "×".join(map(str, own.shape)) or "scalar"
        sqnr = self._ranking.sqnr.get(name) if self._ranking else None
        error = (
            ""
            if sqnr is None
            else "  cannot be held"
            if math.isnan(sqnr)
            else f"  SQNR {sqnr:.1f} dB"
        )
        return f"{text:<{width}}  {shape:>13}  {own.bits:5.2f} bits  {own.format:<5}{error}"

    def _list(self) -> Card:
        chosen = self._order.index(self.name)
        start = chosen // PAGE * PAGE
        names = self._order[start : start + PAGE]
        width = min(max(map(len, names)), 70)
        known = [each for each in self.summaries.values() if isinstance(each, Summary)]
        caption = (
            f"{len(self._order):,} weights, {figures.capacity(sum(e.nbytes for e in known))}; "
        )
        caption += f"the worst under {self.scheme} first; " * bool(self._ranking)
        caption += f"{start + 1:,} to {start + len(names):,} listed; " * (len(self._order) > PAGE)
        # While the order changes, the top of the list stays in view.
        running = [(chosen - start, 0, len(self.name))] * (not self._ranking or chosen < ROWS)
        code = Code([self._row(n, width) for n in names], start, running, ROWS, (), "row", False)
        return charts.listing(self.model.path.name, f"{caption}click one", code, 140)

    def scene(self) -> Scene:
        if isinstance(self.shown, Error):
            why = charts.text_card("It has no picture", "", [(str(self.shown), "warning")], 900)
            own = Scene("", sections=[Section("", [why])])
        else:
            own = self.shown.scene()
        summary, headline = self.summaries[self.name], [*own.headline]
        if isinstance(self.shown, QuantizationExplorer) and isinstance(summary, Summary):
            rows = f", its first {self.value.shape[0]:,} rows" * (self.value.shape != summary.shape)
            headline = [Headline(f"{summary.format} weights{rows}", f"if they were {self.scheme}")]
        sections = () if isinstance(self.shown, QuantizationExplorer) else own.sections
        return dataclasses.replace(
            own,
            title=f"{self.model.path.name}: {self.name}",
            sections=[
                Section("", [self._list()]),
                *(dataclasses.replace(e, first=True) for e in sections),
            ],
            headline=headline,
            cards_first=True,
        )
