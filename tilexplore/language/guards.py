"""Catch the Python that tracing would get wrong: a body is run once, whatever the loop or test."""

import ast
import dis
import functools
import linecache
import re
from collections.abc import Callable, Iterator, Mapping
from numbers import Number
from types import CodeType, FrameType
from typing import Any

import jax
import numpy as np

from tilexplore.errors import Error
from tilexplore.language import sites

_ENDS = re.compile(r"RETURN_(VALUE|CONST)|RAISE|RERAISE|JUMP_(FORWARD|BACKWARD)")


def require_plain_for(frame: FrameType) -> None:
    """`frame` asked for an iterator. A for statement does that itself; enumerate is a call."""
    if re.search("CALL|UNPACK|EXTEND", dis.opname[frame.f_code.co_code[frame.f_lasti]]):
        raise Error(
            "A tile loop runs its body once for all tiles, so it only works in a plain for "
            'statement, not in enumerate, zip or list. For the tile\'s number, use step.index("k").'
        )


def variables(frame: FrameType) -> dict[str, Any]:
    """The frame's own variables, without those of the functions around it."""
    code, found = frame.f_code, frame.f_locals
    return {name: found[name] for name in (*code.co_varnames, *code.co_cellvars) if name in found}


def _is_data(value: Any) -> bool:
    return value is None or isinstance(value, Number | str | np.generic | np.ndarray | jax.Array)


def rebound(
    before: Mapping[str, Any], frame: FrameType, is_symbol: Callable[[Any], bool]
) -> Iterator[str]:
    """The variables that now hold other data or another live symbol, and will be read."""
    for name, new in variables(frame).items():
        old = before.get(name, new)
        differs = (
            is_symbol(new) or (_is_data(new) and repr(new) != repr(old))
            if new is not old
            else False
        )
        if differs and _is_read_later(frame.f_code, frame.f_lasti, name):
            yield name


def _is_read_later(code: CodeType, offset: int, name: str) -> bool:
    """Whether some path from this instruction reads the variable before setting it."""
    listed = list(dis.get_instructions(code))
    place = {instruction.offset: n for n, instruction in enumerate(listed)}
    pending, seen = [max(n for at, n in place.items() if at <= offset)], set()
    while pending:
        if (n := pending.pop()) in seen or n >= len(listed):
            continue
        seen.add(n)
        instruction = listed[n]
        if re.search("FAST|DEREF|CLOSURE", instruction.opname):
            names = (
                instruction.argval
                if isinstance(instruction.argval, tuple)
                else [instruction.argval]
            )
            verbs = re.findall("LOAD|STORE|DELETE", instruction.opname)
            if uses := [verb for verb, each in zip(verbs, names, strict=False) if each == name]:
                if uses[0] == "LOAD":
                    return True
                continue
        if instruction.opcode in dis.hasjrel:
            pending.append(place[instruction.argval])
        if not _ENDS.match(instruction.opname):
            pending.append(n + 1)
    return False


@functools.lru_cache(maxsize=64)
def _jumps(source: str) -> list[tuple[range, ast.stmt]]:
    """For each with statement that a jump leaves: the lines of its head, and that jump."""

    def leaving(node: ast.AST, in_loop: bool) -> Iterator[ast.stmt]:
        if isinstance(node, ast.Return) or (
            isinstance(node, ast.Continue | ast.Break) and not in_loop
        ):
            yield node
        elif not isinstance(node, ast.FunctionDef):
            for child in ast.iter_child_nodes(node):
                yield from leaving(child, in_loop or isinstance(node, ast.For | ast.While))

    try:
        blocks = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.With)]
    except SyntaxError:  # a cell with magics
        return []
    return [
        (range(block.lineno, (block.items[-1].context_expr.end_lineno or 0) + 1), jump)
        for block in blocks
        for jump in leaving(block, False)
    ]


def refuse_jumps(frame: FrameType) -> None:
    """A jump out of `with tx.when` would be taken whatever the test is."""
    site = sites.site_of(frame)
    for head, jump in _jumps("".join(linecache.getlines(site.file, frame.f_globals))):
        if site.line in head:
            raise sites.refusal(
                f"{type(jump).__name__.lower()} inside tx.when would be taken for every tile, "
                "whatever the test. Put the rest of the body under the opposite test instead.",
                site._replace(line=jump.lineno),
            )
