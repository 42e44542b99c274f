"""Statements as lines of text. Black breaks those that are too long."""

import ast
import functools
import re
import textwrap
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from tilexplore.backends.export.syntax import Body, Comment, Statement

WIDTH, INDENT = 100, "    "
# However deep a line is, it has this much room.
_NARROWEST = 40


class Line(NamedTuple):
    """A line of generated code, with the marks of its statement."""

    text: str
    marks: Sequence[Hashable] = ()


def _wrapped(text: str, room: int) -> list[str]:
    printable = "".join(each if each.isprintable() else " " for each in text)
    return textwrap.wrap(printable, max(room, _NARROWEST))


def _docstring(text: str, indent: str) -> list[str]:
    room = WIDTH - len(indent) - 6
    first, *rest = (row for line in text.split("\n") for row in _wrapped(line, room) or [""])
    rows = [first, *(indent + row if row else "" for row in rest), *[indent] * bool(rest)]
    module = ast.Module([ast.Expr(ast.Constant("\n".join(rows)))], [])
    return (indent + ast.unparse(module)).split("\n")


def _table_rows(row: str, room: int) -> list[str]:
    """Black leaves a string whole, so that of a `syntax.table` is broken here."""
    if not (found := re.fullmatch(r'( *)"([\d ]+)"(,?)', row)):
        return [row]
    indent, numbers, comma = found.groups()
    *rows, last = _wrapped(numbers, room - len(indent) - 3)
    return [*(f'{indent}"{each} "' for each in rows), f'{indent}"{last}"{comma}']


@functools.lru_cache(maxsize=1024)
def _formatted(text: str, room: int) -> list[str]:
    import black  # which is slow to import

    rows = black.format_str(text, mode=black.Mode(line_length=room)).splitlines()
    return [part for row in rows for part in _table_rows(row, room)]


def _own_lines(each: Statement, indent: str) -> list[str]:
    node, room = each.node, max(WIDTH - len(indent), _NARROWEST)
    value = node.value if isinstance(node, ast.Expr | ast.Assign | ast.Return) else None
    if isinstance(node, ast.Expr) and isinstance(value, ast.Constant):
        return _docstring(str(value.value), indent)
    text = ast.unparse(node)
    rows = text.split("\n")
    if max(map(len, rows)) > room:
        rows = _formatted(text, room)
    elif isinstance(value, ast.Tuple) and value.elts[1:]:  # which needs no brackets on one line
        spelt = ast.unparse(value)
        rows = [text.removesuffix(spelt) + spelt[1:-1]]
    # A compound statement's node ends in a `pass`.
    return [indent + row for row in (rows if each.body is None else rows[:-1])]


def lines_of(body: Body, indent: str = "") -> Iterator[Line]:
    for each in body:
        if isinstance(each, Comment):
            rows = _wrapped(each.text, WIDTH - len(indent) - 2)
            yield from (Line(row) for row in [f"{indent}# {row}" for row in rows] or [""])
            continue
        yield from (Line(text, each.marks) for text in _own_lines(each, indent))
        if each.body is not None:
            yield from lines_of(each.body, indent + INDENT)
            if not any(isinstance(inner, Statement) for inner in each.body):
                yield Line(f"{indent}{INDENT}pass")
