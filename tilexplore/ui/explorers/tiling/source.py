"""A kernel's source, with the expression that is running."""

import contextlib
import inspect
from typing import Any

from tilexplore.backends.hazards import show_indices
from tilexplore.language import indices, listing, program
from tilexplore.language.program import Program
from tilexplore.ui import charts
from tilexplore.ui.charts import ROW, code_width
from tilexplore.ui.drawing import Boxes, Card, Label, Shape
from tilexplore.ui.explorers.tiling.timeline import Moment

LINES, COLUMNS, GUTTER = 10, 92, 30
RUNNING = "#eedd88"


def lines_of(function: Any, traced: Program) -> dict[int, str]:
    """By number, from the first line that records a statement. Tabs count as one column."""
    with contextlib.suppress(OSError, TypeError):
        lines, first = inspect.getsourcelines(function)
        sites = [each.site for leaf, path in traced.leaves for each in (leaf, *path)]
        start = min((site.line for site in sites if site.line > first), default=first)
        return {
            n: line.rstrip().replace("\t", " ") for n, line in enumerate(lines, first) if n >= start
        }
    return {}


def _doing(traced: Program, moment: Moment | None) -> str:
    if moment is None:
        return "Nothing runs at these sizes."
    where = show_indices(
        {level: moment.at[level] for level in program.levels_on(moment.path) if level.extent > 1}
    )
    if moment.skipped:
        return f"skipped{where}, as {indices.show(moment.skipped.test)} is false"
    return (
        f"{'nothing: no cells are' if moment.is_empty else listing.operation(moment.leaf)}{where}"
    )


def card(traced: Program, lines: dict[int, str], moment: Moment | None) -> Card:
    site = moment and (moment.skipped or moment.leaf).site
    if not lines:
        lines = {site.line: listing.statement(traced, moment.leaf)} if moment and site else {}
    numbers = list(lines)
    middle = numbers.index(site.line) if site and site.line in lines else 0
    # The window moves half a page at a time, so that the eye can follow the running line.
    start = max(min((middle - 2) // (LINES // 2) * (LINES // 2), len(numbers) - LINES), 0)
    indent = min((len(line) - len(line.lstrip()) for line in lines.values() if line), default=0)
    columns = min(max([44, *(len(line) - indent for line in lines.values())]), COLUMNS)
    width, shown = GUTTER + code_width(columns) + 6, numbers[start : start + LINES]
    shapes: list[Shape] = [Boxes([(0, 0, width, ROW * len(shown))], "blank")]
    for row, number in enumerate(shown):
        line = lines[number]
        if site and site.line <= number <= site.last_line:
            # Python counts columns in bytes.
            low, high = (
                len(line.encode()[:end].decode(errors="ignore"))
                for end in (site.column, site.last_column)
            )
            low = low if number == site.line else len(line) - len(line.lstrip())
            high = high if number == site.last_line and high > low else len(line)
            left, right = (code_width(min(max(end - indent, 0), columns)) for end in (low, high))
            shapes.append(Boxes([(0, row * ROW, width, ROW)], RUNNING, opacity=0.14))
            shapes.append(
                Boxes(
                    [(GUTTER + left - 1, row * ROW + 1, right - left + 2, ROW - 2)],
                    RUNNING,
                    opacity=0.3,
                )
            )
        text = line[indent:]
        shapes.append(Label((GUTTER - 7, (row + 0.5) * ROW), str(number), "faint", "end", 10))
        shapes += charts.code(
            [text if len(text) <= columns else text[: columns - 1] + "…"], row * ROW, GUTTER
        )
    return Card(traced.name, _doing(traced, moment), width, ROW * len(shown), shapes)
