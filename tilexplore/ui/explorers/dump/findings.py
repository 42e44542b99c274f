"""What is worth a look in a dump, worst first, and the marks that show it on the text."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from tilexplore import figures
from tilexplore.dumps.found import Dump, Found, Move, Statement, first_line
from tilexplore.errors import Error
from tilexplore.gpu.banks import BankConflicts
from tilexplore.gpu.conversions import VERDICTS, Reach
from tilexplore.maps.padding import padding_of
from tilexplore.maps.sharding import Sharded
from tilexplore.maps.transfers import Transfer
from tilexplore.ui import charts
from tilexplore.ui.drawing import Card, Stretch
from tilexplore.ui.padding import WASTED

LAYOUT, CONFLICT, CONVERSION, UNREAD = charts.READ, "#ee3377", charts.WRITTEN, "#888888"
TRANSFER, PADDING = "#aa3377", WASTED
MEANINGS = {
    LAYOUT: "a layout",
    CONFLICT: "bank conflict",
    CONVERSION: "conversion that leaves its thread",
    TRANSFER: "transfer between devices",
    PADDING: "a layout with padding",
    UNREAD: "not read",
}


class Finding(NamedTuple):
    """An entry of the list. It leads to a `line`, and there to one `use`, or to the move."""

    text: str
    color: str
    line: int
    use: int | None = None


def verdict(move: Move) -> str:
    cost = move.cost
    if isinstance(cost, Error):
        return f"{move.kind} not counted: {first_line(cost)}"
    if isinstance(cost, Transfer):
        return f"transfer of {figures.traffic(cost.total_bytes)} between devices"
    if isinstance(cost, Reach):
        return f"conversion {VERDICTS[cost]}"
    # The compiler may load an operand with ldmatrix or a transposing read, which are not counted.
    doubt = ", if read plainly" * ("dot_op" in move.destination.text)
    return (
        f"{cost.ways}-way conflict in a {move.kind}{doubt}"
        if cost.ways > 1
        else f"{move.kind} with no conflict"
    )


def _weight(move: Move) -> tuple[int, ...]:
    """Conflicts by their ways and then by their wavefronts; conversions by how far they reach."""
    cost = move.cost
    if isinstance(cost, BankConflicts):
        return (3, cost.ways, cost.total_wavefronts) if cost.ways > 1 else (0,)
    if isinstance(cost, Transfer):
        return 4, cost.total_bytes
    return (2,) if isinstance(cost, Error) else (1, cost) if cost else (0,)


def _color(move: Move | None) -> str:
    return (LAYOUT, CONVERSION, UNREAD, CONFLICT, TRANSFER)[_weight(move)[0] if move else 0]


def _wasted_bytes(found: Found) -> int:
    padding = padding_of(found.layout)
    return padding.wasted_bytes if padding else 0


def _interest(found: Found) -> tuple[int, bool]:
    return _wasted_bytes(found), isinstance(found.layout, Sharded)


def _own_color(found: Found) -> str:
    return UNREAD if found.reason else PADDING if _wasted_bytes(found) else LAYOUT


@functools.lru_cache(maxsize=4)
def findings(dump: Dump) -> list[Finding]:
    """Conflicts and transfers, padding, what was not read, conversions, and the other layouts."""
    lines: dict[Move, list[int]] = {}
    for number, statement in dump.statements.items():
        if statement.move and statement.move.source.layout and statement.move.destination.layout:
            lines.setdefault(statement.move, []).append(number)
    moves = [
        Finding(verdict(move) + f" (×{len(own)})" * (len(own) > 1), _color(move), own[0])
        for move, own in sorted(lines.items(), key=lambda pair: _weight(pair[0]), reverse=True)
    ]
    layouts = []
    for each in sorted(dump.layouts, key=_interest, reverse=True):
        use = [use.found for use in dump.statements[each.lines[0]].uses].index(each)
        text = f"{each.name}: {each.reason}" if each.reason else each.name
        if wasted := _wasted_bytes(each):
            text = f"{figures.capacity(wasted)} of padding in {text}"
        layouts.append(Finding(text, _own_color(each), each.lines[0], use))
    return sorted(
        [*moves, *layouts],
        key=lambda each: [CONFLICT, TRANSFER, PADDING, UNREAD, CONVERSION, LAYOUT].index(
            each.color
        ),
    )


def marks(row: int, statement: Statement) -> Iterator[Stretch]:
    color = _color(statement.move)
    for n, (found, start, stop) in enumerate(statement.uses):
        is_moved = n < 2 and color not in (LAYOUT, UNREAD)
        yield row, start, stop, color if is_moved else _own_color(found)


def keys(dump: Dump) -> list[Card]:
    used = {each.color for each in findings(dump)}
    return charts.keys(
        [(charts.swatch(c, opacity=0.45), text) for c, text in MEANINGS.items() if c in used]
    )
