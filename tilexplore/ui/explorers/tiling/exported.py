"""The code that a kernel exports to, with the lines that are running."""

import functools

from tilexplore.analysis.schedule import Moment
from tilexplore.api.for_export import generalised
from tilexplore.api.inside import inside
from tilexplore.api.traced import Traced
from tilexplore.backends.export.entry import Entry
from tilexplore.backends.export.nest import mark_of
from tilexplore.backends.export.printing import WIDTH, Line, lines_of
from tilexplore.backends.export.syntax import Names
from tilexplore.errors import Error
from tilexplore.ir import expressions, program
from tilexplore.ir.values import Dim
from tilexplore.ui import charts
from tilexplore.ui.drawing import Card, Code

LINES = 12


@functools.lru_cache(maxsize=1)
def listed(traced: Traced) -> list[Line] | Error:
    """The entry point, from its tile sizes on; or why there is none."""
    try:
        name = Names(()).new(inside(traced).program.name)
        body = Entry(generalised(traced), name).method().definition.body or []
    except Error as error:
        return error
    lines = list(lines_of(body))
    start = next((n for n, line in enumerate(lines) if line.text == "memory = self.memory"), -1)
    return lines[start + 1 :]


def _ranges(moment: Moment) -> str:
    found = []
    for level in program.levels_on(moment.path):
        cells = Dim(level.axis, level.extent, level).cells(moment.at)
        name = expressions.show(level).replace("'", "_inner", 1)
        found.append(f"{name} = {cells.start if level.single else cells}")
    return ", ".join(found)


def card(lines: list[Line] | Error, moment: Moment | None) -> Card:
    if isinstance(lines, Error):
        width = charts.code_width(WIDTH // 2)
        rows = charts.paragraphs([(str(lines), "warning")], width)
        return Card("It cannot be exported", "", width, 16 * len(rows), rows)
    mark = moment and mark_of(moment.skipped or moment.op)
    running = [(n, 0, len(line.text)) for n, line in enumerate(lines) if mark in line.marks]
    caption = _ranges(moment) if moment else "Nothing runs at these sizes."
    code = Code([line.text for line in lines], 1, running, LINES)
    return charts.listing("The entry point, after its checks", caption, code, WIDTH)
