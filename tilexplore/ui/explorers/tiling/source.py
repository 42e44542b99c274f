"""A kernel's source, with the expression that is running."""

import contextlib
import inspect
from collections.abc import Callable

from tilexplore.analysis.schedule import Moment
from tilexplore.api.inside import Inside
from tilexplore.backends.numpy.replay import show_indices
from tilexplore.ir import expressions, program
from tilexplore.ir.program import Program
from tilexplore.ir.sites import Site
from tilexplore.ui import charts
from tilexplore.ui.drawing import Card, Code

LINES, COLUMNS = 7, 92


def lines_of(function: Callable[..., object], traced: Program) -> dict[int, str]:
    """By number, from the first line that records a statement. Tabs count as one column."""
    with contextlib.suppress(OSError, TypeError):
        lines, first = inspect.getsourcelines(function)
        sites = [each.site for op, path in traced.ops for each in (op, *path)]
        start = min((site.line for site in sites if site.line > first), default=first)
        return {
            n: line.rstrip().replace("\t", " ") for n, line in enumerate(lines, first) if n >= start
        }
    return {}


def doing(parts: Inside, moment: Moment | None) -> str:
    """The running statement, in a few words."""
    if moment is None:
        return "Nothing runs at these sizes."
    where = show_indices(
        {level: moment.at[level] for level in program.levels_on(moment.path) if level.extent > 1}
    )
    if moment.skipped and expressions.variables_in(moment.skipped.test):
        return f"skipped{where}, as this data fails the test"
    if moment.skipped:
        return f"skipped{where}, as {expressions.show(moment.skipped.test)} is false"
    if moment.is_empty:
        return f"nothing: no cells are{where}"
    is_known = expressions.variables_in(*program.tests_on(moment.path)) <= parts.scalars.keys()
    return f"{moment.op.word}{where}" + ", if the data passes the test" * (not is_known)


def _marked(line: str, number: int, site: Site) -> tuple[int, int]:
    """The columns of a line that belong to the expression at `site`."""
    # Python counts columns in bytes.
    low, high = (
        len(line.encode()[:end].decode(errors="ignore")) for end in (site.column, site.last_column)
    )
    low = low if number == site.line else len(line) - len(line.lstrip())
    return low, high if number == site.last_line and high > low else len(line)


def card(parts: Inside, lines: dict[int, str], moment: Moment | None, rows: int = LINES) -> Card:
    traced = parts.program
    site = moment and (moment.skipped or moment.op).site
    if not lines:
        lines = {site.line: moment.op.text(traced.name_of)} if moment and site else {}
    first = min(lines, default=1)
    indent = min((len(line) - len(line.lstrip()) for line in lines.values() if line), default=0)
    running = [
        (number - first, max(low - indent, 0), max(high - indent, 0))
        for number, line in lines.items()
        if site and site.line <= number <= site.last_line
        for low, high in [_marked(line, number, site)]
    ]
    texts = [line[indent:] for line in lines.values()]
    columns = min(max([44, *map(len, texts)]), COLUMNS)
    code = Code(texts, first, running, rows)
    return charts.listing(traced.name, doing(parts, moment), code, columns)
