"""The dump of a TMA descriptor: what each field means, what is wrong, and the copy it makes."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tilexplore.errors import Error
from tilexplore.gpu import tma_dumps
from tilexplore.gpu.tiled import Box, TensorMap
from tilexplore.gpu.tma_dumps import CODES, LISTS, TmaDump
from tilexplore.ui import charts
from tilexplore.ui.controls import Control, Entries
from tilexplore.ui.drawing import Card, Label, Section, Shape, text_width
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.explorers.tensor_map import TensorMapExplorer
from tilexplore.ui.scene import Headline, Scene

EDITED = ("shape", "strides", "box", "swizzle", "address")
MEANINGS = {
    "rank": "axes; later numbers of a list mean nothing",
    "shape": "elements, innermost first",
    "strides": "bytes",
    "box": "elements in one copy",
    "element_strides": "steps within the box",
}
ROW, VERDICT_WIDTH = 16, 480


def _spelt(name: str, numbers: Sequence[int]) -> str:
    return ", ".join(hex(n) if name == "address" else str(n) for n in numbers)


@dataclass(frozen=True)
class DescriptorExplorer(Explorer):
    """A dump whose fields can be mended in place. Once it breaks no rule, its copy is `shown`."""

    dump: TmaDump
    shown: TensorMapExplorer | Error | None

    @classmethod
    def of(cls, source: str | TmaDump) -> "DescriptorExplorer":
        dump = source if isinstance(source, TmaDump) else TmaDump.of(source)
        plan = Box(dump.descriptor, dump.box)
        if list(plan.broken()):
            return cls(dump, None)
        try:
            shown = TensorMapExplorer.of(TensorMap.tree_unflatten(plan, [None]))
            shown.scene()
        except Error as error:
            return cls(dump, error)
        return cls(dump, shown)

    @property
    def _plan(self) -> Box:
        return Box(self.dump.descriptor, self.dump.box)

    @property
    def value(self) -> TensorMap | TmaDump:
        """The tensor map, or the dump for as long as that breaks a rule."""
        return self.dump if self.shown is None else TensorMap.tree_unflatten(self._plan, [None])

    def declared(self, pending: Entries) -> list[Control]:
        dump = self.dump
        names = {dump.words[name]: name for name in EDITED if name in dump.fields}

        def edit(entries: Entries) -> Explorer:
            return self.of(
                dump.changed({names[word]: numbers for word, numbers in entries.items()})
            )

        def read(entry: Any) -> tuple[int, ...]:
            return tma_dumps.numbers(str(entry).replace(",)", ")"))

        own = [
            Control(
                "text",
                word,
                word,
                _spelt(name, dump.fields[name]),
                "descriptor",
                change=edit,
                read=read,
            )
            for word, name in names.items()
        ]
        if not isinstance(self.shown, Explorer):
            return own
        inner = self.shown.declared_within(
            lambda shown: dataclasses.replace(self, shown=shown), pending
        )
        return [*own, *(each for each in inner if each.group in ("box at", "colour by"))]

    def _meaning(self, name: str) -> str:
        if name == "strides":
            is_listed = self.dump.words[name] == "globalStrides"
            return "bytes; the first is not used" if is_listed else "bytes, from the second axis on"
        if name not in CODES:
            return MEANINGS.get(name, "")
        meaning = self.dump.meaning(name)
        return (
            f"{meaning} bytes" if isinstance(meaning, int) else str(meaning).replace("None", "none")
        )

    def _fields(self, bad: set[str]) -> Card:
        """Options that are off or make no difference are left out, unless they are at fault."""
        dump = self.dump
        listed = [
            n
            for n in dump.fields
            if n in (*EDITED, "dtype", "rank", *bad) or max(dump.fields[n]) > (n in LISTS)
        ]
        listed = [name for name in listed if name != "l2_promotion_bytes" or name in bad]
        table = [(dump.words[n], _spelt(n, dump.fields[n]), self._meaning(n)) for n in listed]
        shapes: list[Shape] = []
        left = 0.0
        for place, column in enumerate(zip(*table, strict=True)):
            for row, (name, text) in enumerate(zip(listed, column, strict=True)):
                color = "warning" if name in bad else "faint" if place == 2 else "ink"
                shapes.append(
                    Label((left, (row + 0.5) * ROW), text, color, bold=name in bad and not place)
                )
            left += max(text_width(text, bold=not place) for text in column) + 14
        return Card("Descriptor", "as it was printed", left, ROW * len(table), shapes)

    def scene(self) -> Scene:
        dump, broken = self.dump, list(self._plan.broken())
        objections = broken or list(self._plan.doubts())
        said = [(dump.reworded(each), "warning") for each in objections]
        if not broken:
            said.insert(0, ("It breaks none of the rules that tilexplore knows.", "ink"))
        if isinstance(self.shown, Error):
            said.append((f"It has no picture. {self.shown}", "faint"))
        title = "Why the driver refuses it" if broken else "Verdict"
        cards = [
            self._fields(set(map(dump.field_of, objections))),
            charts.text_card(title, "", said, VERDICT_WIDTH),
        ]
        first = (
            said[0][0].partition(": ")[0]
            if broken
            else "legal" + ", with doubts" * bool(objections)
        )
        own = self.shown.scene() if isinstance(self.shown, Explorer) else Scene("")
        notes = set(self._plan.doubts()) if not broken else set()
        return dataclasses.replace(
            own,
            title="A TMA descriptor",
            facts=[fact for fact in own.facts if fact not in notes]
            + ["the picture's dim0 is the outermost axis"] * bool(own.panels),
            sections=[Section("", cards)],
            headline=[
                Headline("at fault" if broken else "descriptor", first[:80], bool(objections))
            ],
            cards_first=True,
        )
