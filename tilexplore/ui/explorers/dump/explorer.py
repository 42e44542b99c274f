"""The explorer of a whole dump. Each line opens the explorer of its layout, or of its move."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

from tilexplore.dumps.found import LOAD, STORE, Dump, Statement, first_line
from tilexplore.errors import Error, integer
from tilexplore.gpu.banks import BankConflicts
from tilexplore.maps.transfers import Transfer
from tilexplore.notation.source import TMA_DUMP
from tilexplore.ui import charts
from tilexplore.ui.controls import Control, Entries, one_of
from tilexplore.ui.drawing import Card, Code, Section
from tilexplore.ui.explorers import registry
from tilexplore.ui.explorers.banks import BanksExplorer
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.explorers.conversion import ConversionExplorer
from tilexplore.ui.explorers.dump import findings
from tilexplore.ui.explorers.editing import SWIZZLE
from tilexplore.ui.explorers.mesh.transfer import TransferExplorer
from tilexplore.ui.scene import Headline, Scene

ROWS, TEXT_COLUMNS, LIST_COLUMNS = 6, 110, 44
# A frame carries a page of the text, and of each line its start.
PAGE, LONGEST_LINE = 2000, 600
# The text says what the layout is, so these of its own controls are not drawn.
UNDRAWN = ("text", "values", "dtype", "access", *SWIZZLE)


@dataclass(frozen=True)
class DumpExplorer(Explorer):
    """A dump, open at a `line`, with the picture of one of its `uses`, or if None, of its move.

    `shown` is the explorer of that, or why there is none.
    """

    dump: Dump
    line: int
    use: int | None
    shown: Explorer | Error

    @classmethod
    def of(cls, dump: Dump, *, line: int | None = None) -> "DumpExplorer":
        if not dump.statements:
            raise Error(
                f"There is no layout in these {len(dump.lines):,} lines. Triton's are in the "
                "TTGIR, and not yet in the TTIR; CuTe's look like (4,8):(8,1), and XLA's like "
                "f32[4,8]{1,0}."
            )
        first = findings.findings(dump)[0]
        opened = cls(dump, first.line, None, Error())
        return opened.at(first.line, first.use) if line is None else opened.changed({"line": line})

    @property
    def _statement(self) -> Statement:
        return self.dump.statements[self.line]

    @property
    def value(self) -> Any:
        """The layout on show; of a move, the one that it makes; or a transfer."""
        if isinstance(self.shown, TransferExplorer):
            return self.shown.value
        if self.use is not None and isinstance(self.shown, Explorer):
            return self.shown.value or self._statement.uses[self.use].found
        found = self._statement.uses[
            self._statement.subject if self.use is None else self.use
        ].found
        return found.layout or found

    def at(self, line: int, use: int | None = None) -> "DumpExplorer":
        """With no `use`, a line shows its move, or else the layout that it is about."""
        statement = self.dump.statements[line]
        if use is None and statement.move is None:
            use = statement.subject
        try:
            shown: Explorer | Error = self._explorer(statement, use)
            assert isinstance(shown, Explorer)
            shown.scene()
        except Error as error:
            shown = error
        return dataclasses.replace(self, line=line, use=use, shown=shown)

    def _explorer(self, statement: Statement, use: int | None) -> Explorer:
        if use is not None:
            found = statement.uses[use].found
            if found.reason and not TMA_DUMP.search(found.text) and not found._lacks_values:
                raise Error(found.reason)
            return registry.opened(found.text)
        assert statement.move
        if isinstance(cost := statement.move.cost, Error):
            raise cost
        if isinstance(cost, BankConflicts):
            return BanksExplorer.of(cost)
        if isinstance(cost, Transfer):
            return TransferExplorer.of(cost)
        return ConversionExplorer.of(*(each.found.layout for each in statement.uses))

    def _views(self) -> dict[str, int | None]:
        """What the line can show, by name: its move, and then each of its layouts once."""
        uses, _, move = self._statement
        if move:
            both = "banks" if move.kind in (LOAD, STORE) else "both sides"
            rest = {str(self.use + 1): self.use} if self.use and self.use > 1 else {}
            return {both: None, "from": 0, "to": 1, **rest}
        first = {use.found: n for n, use in reversed(list(enumerate(uses)))}
        chosen = first[uses[self.use or 0].found]
        return {str(n + 1): self.use if n == chosen else n for n in sorted(first.values())}

    def _nearest(self, entry: object) -> int:
        """A line with no layout gives the next that has one, or else the last."""
        line = integer(entry, "line", least=1)
        return min(
            (n for n in self.dump.statements if n >= line), default=max(self.dump.statements)
        )

    def declared(self, pending: Entries) -> list[Control]:
        listed, views = findings.findings(self.dump), self._views()
        view = next(name for name, use in views.items() if use == self.use)
        inner = (
            self.shown.declared_within(self._showing, pending)
            if isinstance(self.shown, Explorer)
            else []
        )
        is_asking = (
            isinstance(self.shown, Explorer)
            and self._statement.uses[self.use or 0].found._lacks_values
        )
        undrawn = set(UNDRAWN) - {"values"} if is_asking else UNDRAWN
        return [
            Control(
                "slider",
                "finding",
                "",
                0,
                high=len(listed) - 1,
                hidden=True,
                change=lambda entries: self.at(*listed[entries["finding"]][2:]),
            ),
            Control(
                "slider",
                "line",
                "",
                self.line,
                "line",
                low=1,
                high=len(self.dump.lines),
                read=self._nearest,
                change=lambda entries: self.at(entries["line"]),
            ),
            Control(
                "choice" if len(views) <= 4 else "menu",
                "show",
                "",
                view,
                "show" if self._statement.move else "layout of the line",
                list(views),
                read=lambda entry: one_of(str(entry), list(views), "show"),
                change=lambda entries: self.at(self.line, views[entries["show"]]),
                hidden=len(views) < 2,
            ),
            *(
                dataclasses.replace(each, hidden=each.hidden or each.name in undrawn)
                for each in inner
            ),
        ]

    def changed(self, entries: Entries) -> Self:
        """The controls of a line's own layout can be set while its move is on show."""
        known = {each.name for each in self.declared(entries)}
        if (
            self.use is None
            and not {"line", "finding", "show"} & set(entries)
            and set(entries) - known
        ):
            own: Any = self.at(self.line, self._statement.subject)
            return own.changed(entries)  # type: ignore[no-any-return]
        return super().changed(entries)

    def _showing(self, shown: Explorer) -> "DumpExplorer":
        return dataclasses.replace(self, shown=shown)

    def _text(self) -> Card:
        lines, statements = self.dump.lines, self.dump.statements
        start = (self.line - 1) // PAGE * PAGE
        page = [line[:LONGEST_LINE] for line in lines[start : start + PAGE]]
        marks = [
            mark
            for row in range(len(page))
            if (statement := statements.get(start + row + 1))
            for mark in findings.marks(row, statement)
            if mark[1] < LONGEST_LINE
        ]
        uses = self._statement.uses[:2] if self.use is None else [self._statement.uses[self.use]]
        running = [
            (
                self.line - 1 - start,
                min(LONGEST_LINE, *(use.start for use in uses)),
                min(LONGEST_LINE, max(use.stop for use in uses)),
            )
        ]
        part = f"lines {start + 1:,} to {start + len(page):,} of {len(lines):,}; " * (
            len(lines) > PAGE
        )
        code = Code(page, start + 1, running, ROWS, marks, "line")
        return charts.listing(
            self.dump.title, f"{part}click a line to see its layout", code, TEXT_COLUMNS
        )

    def _list(self) -> Card:
        listed = findings.findings(self.dump)
        rows = [
            f"{each.line:>{len(str(len(self.dump.lines)))}}  {each.text[:LONGEST_LINE]}"
            for each in listed[:PAGE]
        ]
        gutter = len(str(len(self.dump.lines)))
        marks = [(n, 0, gutter, each.color) for n, each in enumerate(listed[:PAGE])]
        running = [
            (n, 0, 0) for n, each in enumerate(listed[:PAGE]) if each[2:] == (self.line, self.use)
        ]
        caption = "by line, worst first" + f"; {PAGE:,} of {len(listed):,}" * (len(listed) > PAGE)
        code = Code(rows, 0, running, ROWS, marks, "finding", is_numbered=False)
        return charts.listing("Findings", caption, code, LIST_COLUMNS)

    def scene(self) -> Scene:
        move = self._statement.move if self.use is None else None
        name = findings.verdict(move) if move else self._statement.uses[self.use or 0].found.name
        if move and isinstance(self.shown, BanksExplorer) and isinstance(move.cost, BankConflicts):
            name += ", as printed" * (self.shown.value.ways != move.cost.ways)
        text = Section("", [self._text(), self._list()])
        if isinstance(self.shown, Error):
            why = charts.text_card(
                "It has no picture", "", [(first_line(self.shown), "warning")], 900
            )
            own, name = Scene("", sections=[Section("", [why], first=True)]), name.partition(":")[0]
        else:
            own = self.shown.scene()
        is_bad = isinstance(self.shown, Error) or "-way" in name
        return dataclasses.replace(
            own,
            title=f"{self.dump.title}, line {self.line}: {name}",
            sections=[
                text,
                *(
                    dataclasses.replace(each, first=each.first or not n)
                    for n, each in enumerate(own.sections)
                ),
            ],
            headline=[Headline(f"line {self.line}", name[:80], is_bad), *own.headline],
            keys=[*findings.keys(self.dump), *own.keys],
            cards_first=True,
        )
