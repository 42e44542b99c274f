"""The explorer of a `Compiled`."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from tilexplore.api.compiled import Compiled
from tilexplore.api.inside import origin
from tilexplore.api.tunable import counts
from tilexplore.api.tuning import spelt
from tilexplore.dumps.read import dump_of
from tilexplore.ui import charts
from tilexplore.ui.controls import Control, Entries, view_choice
from tilexplore.ui.drawing import Card, Code, Section
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.explorers.compiled import cards, layouts
from tilexplore.ui.explorers.dump.explorer import DumpExplorer
from tilexplore.ui.scene import Scene

VIEWS = ("TTGIR", "Triton", "assembly")
ROWS, COLUMNS, MOST_LINES = 10, 88, 4000


def listing(title: str, caption: str, lines: Sequence[str], marked: Sequence[int] = ()) -> Card:
    """Of a long text, only the start."""
    if len(lines) > MOST_LINES:
        caption, lines = f"the first {MOST_LINES:,} of {len(lines):,} lines", lines[:MOST_LINES]
    running = [(n, 0, len(lines[n])) for n in marked if n < len(lines)]
    return charts.listing(title, caption, Code(lines, 1, running, ROWS), COLUMNS)


def sections(built: Compiled, code: Card) -> list[Section]:
    name = origin(built).module.shared.target.name
    return [
        Section("Code", [code]),
        Section(f"Compiled for {name}", [cards.beside_model(built)]),
        Section("What Triton decided", [cards.features(built), layouts.card(built)], first=True),
    ]


@dataclass(frozen=True)
class CompiledExplorer(Explorer):
    """What Triton made of one tiling, with the code at each step of the way.

    The TTGIR is shown as any dump is, in `text`. A kernel with no layouts has none.
    """

    value: Compiled
    text: DumpExplorer | None
    view: str = VIEWS[0]

    @classmethod
    def of(cls, built: Compiled, *, view: str = VIEWS[0]) -> "CompiledExplorer":
        text = layouts.text_of(built) if dump_of(built.ttgir, "TTGIR").statements else None
        return cls(built, text).changed({"view": view})

    @property
    def _shown(self) -> DumpExplorer | None:
        return self.text if self.view == "TTGIR" else None

    def declared(self, pending: Entries) -> list[Control]:
        def showing(text: DumpExplorer) -> Explorer:
            return dataclasses.replace(self, text=text)

        inner = self._shown.declared_within(showing, pending) if self._shown else []
        view = dataclasses.replace(view_choice(self.view, VIEWS), group="code")
        return [view, layouts.menu(self.value, self), *inner]

    def scene(self) -> Scene:
        if self._shown:
            own = self._shown.scene()
            return dataclasses.replace(own, headline=[cards.headline(self.value), *own.headline])
        built = self.value
        traced, module = origin(built)
        target = module.shared.target
        title, caption, text = {
            "Triton": ("Triton", "for just these shapes", built.source),
            "TTGIR": ("TTGIR", "in which each tile has its layout", built.ttgir),
            "assembly": ("PTX" if target.is_nvidia else "AMDGCN", "", built.ptx),
        }[self.view]
        sizes = ", ".join(f"{axis}={size:,}" for axis, size in traced.sizes.items() if size != 1)
        call = f"{module.shared.program.name}({spelt(counts(traced))})"
        launches = len(module.launches)
        return Scene(
            f"{call} for {target.name}",
            facts=[
                call,
                sizes,
                *[f"{launches} launches: each figure is their largest"] * (launches > 1),
            ],
            sections=sections(built, listing(title, caption, text.expandtabs(4).splitlines())),
            headline=[cards.headline(built)],
        )
