"""Statements as lines of text, broken only inside brackets, where that cannot change them."""

import ast
import io
import itertools
import textwrap
import tokenize
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from tilexplore.backends.export.syntax import Body, Comment, Statement

WIDTH, INDENT = 100, "    "


class Line(NamedTuple):
    text: str
    marks: Sequence[Hashable] = ()


def _outermost(text: str) -> Iterator[tuple[str, int]]:
    """The tokens outside all brackets, and those brackets, each with where it starts."""
    depth = 0
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        depth -= token.string in (")", "]", "}")
        if not depth and token.string.strip():
            yield token.string, token.start[1]
        depth += token.string in ("(", "[", "{")


def _pieces(text: str, ends: Sequence[int]) -> list[str]:
    found = (text[start:stop].strip() for start, stop in itertools.pairwise([0, *ends, None]))
    return list(filter(None, found))


def _broken(text: str, indent: str, *, is_inside: bool = False) -> list[str]:
    if len(indent + text) <= WIDTH:
        return [indent + text]
    tokens = list(_outermost(text))
    for symbols, after in ((",", 1), ("| &", 0), ("< <= > >= == !=", 0), ("+ -", 0), ("* @ /", 0)):
        ends = [
            at + after
            for token, at in tokens
            if at and token in symbols.split() and text[at + len(token) :][:1] == " "
        ]
        if is_inside and ends:
            items = _pieces(text + "," * (after and not text.endswith(",")), ends)
            if max(map(len, items)) <= 14:
                count = max((WIDTH - len(indent)) // (max(map(len, items)) + 1), 1)
                items = [" ".join(items[n : n + count]) for n in range(0, len(items), count)]
            return [line for item in items for line in _broken(item, indent, is_inside=True)]
    pairs = [(a + 1, b) for (opening, a), (_, b) in itertools.pairwise(tokens) if opening in "([{"]
    start, stop = max(pairs, key=lambda pair: pair[1] - pair[0], default=(0, 0))
    if stop - start < 4:
        return [indent + text]
    return [
        indent + text[:start],
        *_broken(text[start:stop], indent + INDENT, is_inside=True),
        indent + text[stop:],
    ]


def printable(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text)


def _own_lines(each: Statement, indent: str) -> list[str]:
    node = each.node
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        room = WIDTH - len(indent) - 6
        rows = [
            row
            for line in str(node.value.value).split("\n")
            for row in textwrap.wrap(printable(line), room) or [""]
        ]
        text = "\n".join([rows[0], *(indent + row if row else "" for row in rows[1:])])
        text += f"\n{indent}" * (len(rows) > 1)
        return (indent + ast.unparse(ast.Module([ast.Expr(ast.Constant(text))], []))).split("\n")
    rows = ast.unparse(node).split("\n")
    lines: list[str] = []
    for row in rows if each.body is None else rows[:-1]:
        value = node.test if isinstance(node, ast.If) else getattr(node, "value", None)
        before, spelt, after = row.rpartition(ast.unparse(value)) if value else (row, "", "")
        is_long = len(indent + row) > WIDTH
        if is_long and isinstance(value, ast.BinOp | ast.Compare):
            inner = _broken(spelt, indent + INDENT, is_inside=True)
            lines += [f"{indent}{before}(", *inner, f"{indent}){after}"]
        elif not is_long and isinstance(value, ast.Tuple) and value.elts[1:]:
            lines.append(indent + before + spelt[1:-1])
        else:
            lines += _broken(row, indent)
    return lines


def lines_of(body: Body, indent: str = "") -> Iterator[Line]:
    for each in body:
        if isinstance(each, Comment):
            rows = textwrap.wrap(printable(each.text), max(WIDTH - len(indent) - 2, 40))
            yield from (Line(row) for row in [f"{indent}# {row}" for row in rows] or [""])
            continue
        yield from (Line(text, each.marks) for text in _own_lines(each, indent))
        if each.body is not None:
            yield from lines_of(each.body, indent + INDENT)
            if not any(isinstance(inner, Statement) for inner in each.body):
                yield Line(f"{indent}{INDENT}pass")
