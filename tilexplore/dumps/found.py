"""A dump as data: its lines, the layouts on each, and what a line does with them."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tilexplore.errors import Error
from tilexplore.gpu import conversions
from tilexplore.gpu.banks import BankConflicts, bank_conflicts
from tilexplore.gpu.conversions import Reach
from tilexplore.gpu.tiled import TensorMap
from tilexplore.maps import meshes
from tilexplore.maps.base import Map
from tilexplore.maps.transfers import Transfer
from tilexplore.notation.parsing import MissingValues
from tilexplore.notation.read import layout
from tilexplore.notation.source import TMA_DUMP
from tilexplore.notation.verbs import as_sharded

LOAD, STORE, CONVERT, RESHARD = "load", "store", "convert", "transfer"


def first_line(error: Error) -> str:
    """A refusal without the place that it points at, which is in no text that the user has."""
    text = str(error)
    return (
        text.partition("\n")[0].partition(": ")[2] if text.endswith("^") else " ".join(text.split())
    )


@dataclass(eq=False, repr=False)
class Found:
    """A layout in a dump: its `name` there, and the `lines` that have it, counted from 1.

    `text` is all that `tx.layout` needs. If that refuses, `layout` is None, for a `reason`.
    """

    name: str
    text: str
    lines: list[int] = field(default_factory=list)

    @cached_property
    def _outcome(self) -> Map | Error:
        try:
            if not TMA_DUMP.search(self.text):
                return layout(self.text)
            with warnings.catch_warnings(action="ignore"):
                return TensorMap(self.text).shared_layout()
        except Error as error:
            return error

    @property
    def layout(self) -> Map | None:
        return None if isinstance(self._outcome, Error) else self._outcome

    @property
    def _lacks_values(self) -> bool:
        return isinstance(self._outcome, MissingValues)

    @property
    def reason(self) -> str:
        return first_line(self._outcome) if isinstance(self._outcome, Error) else ""

    def __repr__(self) -> str:
        lines = ", ".join(map(str, self.lines[:3])) + ", …" * (len(self.lines) > 3)
        place = f"{self.name}, on line{'s' * (len(self.lines) > 1)} {lines}"
        return f"<{place}{f': {self.reason}' if self.reason else ''}>"


class Print(NamedTuple):
    """A stretch of a log that is one layout. With no `name`, the words before it name it.

    `text` is that layout in full, if the stretch does not say it all.
    """

    start: int
    stop: int
    name: str = ""
    text: str = ""


class Use(NamedTuple):
    """A layout where it stands on a line, between two columns."""

    found: Found
    start: int
    stop: int


@dataclass(frozen=True)
class Move:
    """What a line does with two layouts: a LOAD, STORE or CONVERT on a `target`, or a RESHARD."""

    kind: str
    source: Found
    destination: Found
    target: str = ""

    @cached_property
    def cost(self) -> BankConflicts | Reach | Transfer | Error:
        source, destination = self.source.layout, self.destination.layout
        try:
            if source is None or destination is None:
                raise Error(self.source.reason or self.destination.reason)
            if self.kind == CONVERT:
                return conversions.reach(source, destination)
            if self.kind == RESHARD:
                return Transfer(*meshes.on_one_mesh(as_sharded(source), as_sharded(destination)))
            stored, held = (destination, source) if self.kind == STORE else (source, destination)
            return bank_conflicts(stored, held, store=self.kind == STORE, machine=self._machine)
        except Error as error:
            return error

    @property
    def _machine(self) -> str | None:
        """CDNA parts before the MI300X are taken to be like it."""
        if self.target.startswith("hip:gfx1"):
            raise Error(
                f"The banks of {self.target[4:]} are not modelled, only CDNA's and NVIDIA's."
            )
        return "MI355X" if self.target.startswith("hip:gfx95") else None


class Statement(NamedTuple):
    """A line that has layouts. `subject` is the index of the one that it is about."""

    uses: Sequence[Use]
    subject: int = 0
    move: Move | None = None


@dataclass(eq=False)
class Dump:
    """A text, and the statements of those lines that have layouts, by line number."""

    lines: Sequence[str]
    title: str = "Dump"
    statements: dict[int, Statement] = field(default_factory=dict)
    _distinct: dict[str, Found] = field(default_factory=dict)

    @property
    def layouts(self) -> list[Found]:
        return sorted(self._distinct.values(), key=lambda each: each.lines[0])

    def note(self, name: str, text: str, line: int) -> Found:
        """The one record of this layout, which now has this line too."""
        if (found := self._distinct.get(text)) is None:
            found = self._distinct[text] = Found(name, text)
        if found.lines[-1:] != [line]:
            found.lines.append(line)
        return found
