"""The code that a kernel exports to, with the lines that are running."""

import functools

from tilexplore.backends.export.entry import Entry
from tilexplore.backends.export.nest import mark_of
from tilexplore.backends.export.printing import WIDTH, Line, lines_of
from tilexplore.backends.export.syntax import Names
from tilexplore.errors import Error
from tilexplore.kernels.general import generalised
from tilexplore.kernels.traced import Traced
from tilexplore.language import indices, program
from tilexplore.language.program import Dim
from tilexplore.ui import charts
from tilexplore.ui.charts import ROW, code_width
from tilexplore.ui.drawing import Boxes, Card, Label, Shape
from tilexplore.ui.explorers.tiling.source import GUTTER, RUNNING
from tilexplore.ui.explorers.tiling.timeline import Moment

LINES = 32


@functools.lru_cache(maxsize=1)
def listed(traced: Traced) -> list[Line] | Error:
    """The entry point, from its tile sizes on; or why there is none."""
    try:
        name = Names(()).new(traced._program.name)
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
        name = indices.show(level).replace("'", "_inner", 1)
        found.append(f"{name} = {cells.start if level.single else cells}")
    return ", ".join(found)


def card(lines: list[Line] | Error, moment: Moment | None) -> Card:
    width = GUTTER + code_width(WIDTH) + 6
    if isinstance(lines, Error):
        rows = charts.paragraphs([(str(lines), "warning")], width)
        return Card("It cannot be exported", "", width, 16 * len(rows), rows)
    mark = moment and mark_of(moment.skipped or moment.leaf)
    running = [n for n, line in enumerate(lines) if mark in line.marks]
    # The window moves half a page at a time, as that of the source does.
    page = ((running or [0])[-1] - LINES // 2) // (LINES // 2) * (LINES // 2) + LINES // 4
    start = max(min(page, len(lines) - LINES), 0)
    shown = range(start, min(start + LINES, len(lines)))
    shapes: list[Shape] = [Boxes([(0, 0, width, ROW * len(shown))], "blank")]
    for row, n in enumerate(shown):
        text = lines[n].text
        shapes += [Boxes([(0, row * ROW, width, ROW)], RUNNING, opacity=0.3)] * (n in running)
        shapes.append(Label((GUTTER - 7, (row + 0.5) * ROW), str(n + 1), "faint", "end", 10))
        color = "faint" if text.lstrip().startswith("#") else "ink"
        shapes += charts.code([text[:WIDTH]], row * ROW, GUTTER, color)
    caption = _ranges(moment) if moment else "Nothing runs at these sizes."
    return Card("The entry point, after its checks", caption, width, ROW * len(shown), shapes)
