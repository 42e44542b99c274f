"""Catch the Python that tracing would get wrong: a body is run once, whatever the loop or test."""

import ast
import dis
import functools
import linecache
import re
from collections.abc import Iterator
from numbers import Number
from types import CodeType, FrameType

import jax
import numpy as np

from tilexplore.errors import Error
from tilexplore.ir import sites
from tilexplore.language.recorder import Symbol

_ENDS = re.compile(r"RETURN_(VALUE|CONST)|RAISE|RERAISE|JUMP_(FORWARD|BACKWARD)")


def require_plain_for(frame: FrameType) -> None:
    """`frame` asked for an iterator. A for statement does that itself; enumerate is a call."""
    if re.search("CALL|UNPACK|EXTEND", dis.opname[frame.f_code.co_code[frame.f_lasti]]):
        raise Error(
            "A tile loop runs its body once for all tiles, so it only works in a plain for "
            'statement, not in enumerate, zip or list. For the tile\'s number, use step.index("k").'
        )


def _fingerprint(value: object, by_identity: bool, depth: int = 0) -> object:
    """Equal while a variable means the same. Symbols that have ended are all alike."""
    if isinstance(value, Symbol):
        return id(value) if by_identity and value._scope.is_open else Symbol
    if isinstance(value, tuple | list | dict) and depth < 4:
        entries = value.items() if isinstance(value, dict) else value
        return [_fingerprint(each, by_identity, depth + 1) for each in entries]
    if value is None or isinstance(value, Number | str | set | np.generic | np.ndarray | jax.Array):
        return repr(value)
    return getattr(value, "__code__", None) or getattr(value, "__name__", type(value))


class Watch:
    """The variables of a frame, without those of the functions around it, as they were."""

    def __init__(self, frame: FrameType, *, by_identity: bool) -> None:
        self._frame, self._by_identity = frame, by_identity
        # They are kept, so that no new symbol gets the id of an old one.
        self._kept = self._variables()
        self._before = {name: _fingerprint(each, by_identity) for name, each in self._kept.items()}

    def _variables(self) -> dict[str, object]:
        code, found = self._frame.f_code, self._frame.f_locals
        return {
            name: found[name] for name in (*code.co_varnames, *code.co_cellvars) if name in found
        }

    def changed(self) -> str | None:
        """A variable that now means something else, and will be read."""
        code = self._frame.f_code
        for name, value in self._variables().items():
            now = _fingerprint(value, self._by_identity)
            # A tile that has ended is refused where it is used.
            differs = now is not Symbol and now != self._before.get(name, now)
            if differs and (
                name in code.co_cellvars or _is_read_later(code, self._frame.f_lasti, name)
            ):
                return name
        return None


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
