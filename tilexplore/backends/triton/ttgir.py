"""The layouts that Triton chose, read from its TTGIR: each op there has its variable's name."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from tilexplore import dtypes
from tilexplore.backends.export.syntax import statements_in
from tilexplore.backends.triton import elements
from tilexplore.backends.triton.extents import Extents
from tilexplore.backends.triton.module import Launch
from tilexplore.backends.triton.tidy import assigned
from tilexplore.dumps.read import dump_of
from tilexplore.ir.ops import Definition, Load
from tilexplore.ir.program import Program
from tilexplore.ir.values import REGISTERS, SHARED
from tilexplore.notation.triton.types import TYPED

TENSOR_MEMORY = "tensor memory"
_LOCATION = re.compile(r"^(#loc\d*) = (.*)$", re.MULTILINE)
_OP = re.compile(r" *%[^=\n]+ = (?!scf\.).* loc\((#loc\d*)\)")


class Chosen(NamedTuple):
    """The layout of one of the user's tiles, in one tier: `text` is what `tx.layout` reads.

    `kind` is Triton's word for it. In shared memory, so many `buffers` take turns. It is
    the result of the op on the line `ttgir_line` of the TTGIR.
    """

    name: str
    line: int
    tier: str
    kind: str
    shape: tuple[int, ...]
    dtype: str
    buffers: int
    text: str
    ttgir_line: int


class _Result(NamedTuple):
    """The type of an op's result."""

    shape: tuple[int, ...]
    element: str
    text: str
    ttgir_line: int


def _variable(location: str, aliases: dict[str, str]) -> str | None:
    """What is inlined from a function belongs to the line that calls it."""
    text = aliases.get(location, "")
    if called := re.fullmatch(r"loc\(callsite\(#\w+ at (#\w+)\)\)", text):
        return _variable(called[1], aliases)
    named = re.fullmatch(r'loc\("([^"]+)"\(#\w+\)\)', text)
    return named[1] if named else None


def _results(ttgir: str) -> dict[str | None, list[_Result]]:
    found: dict[str | None, list[_Result]] = {}
    dump, locations = dump_of(ttgir), dict(_LOCATION.findall(ttgir))
    for number, statement in dump.statements.items():
        text = statement.uses[-1].found.text
        if (op := _OP.fullmatch(dump.lines[number - 1])) and (head := TYPED.match(text)):
            result = _Result(tuple(map(int, head[1].split("x")[:-1])), head[2], text, number)
            found.setdefault(_variable(op[1], locations), []).append(result)
    return found


def _tier(result: _Result) -> str:
    if result.text.startswith("tensor"):
        return REGISTERS
    return TENSOR_MEMORY if "tensor_memory" in result.text else SHARED


def _label(op: Definition, program: Program) -> str:
    """The user's name for a tile, or else for what it is a copy of."""
    source = op.source.value if isinstance(op, Load) else op.result
    return program.names.get(op.result.number) or program.names.get(source.number, op.word)


def layouts(launch: Launch, ttgir: str, extents: Extents, first: int) -> Iterator[Chosen]:
    """For each tile that has axes, its last layout in each tier. Triton may fold a tile away.

    So many lines of earlier launches come `first`.
    """
    results = _results(ttgir)
    copies = {
        assigned(each): each.node.value.id
        for each in statements_in([launch.definition])
        if isinstance(each.node, ast.Assign) and isinstance(each.node.value, ast.Name)
    }
    for name, op in launch.tiles.items():
        sides = sorted(extents.width(dim).value for dim in op.result.dims)
        element = dtypes.mlir_name(elements.held(op.result.dtype))
        own = [
            e
            for n in (copies.get(name, name), name)
            for e in results.get(n, ())
            if e.element == element
        ]
        whole = {_tier(each): each for each in own if sorted(each.shape) == sides}
        for tier, result in whole.items():
            stacks = (e.shape[0] for e in own if _tier(e) == tier and e.shape[1:] == result.shape)
            kind = re.search(r"#\w+\.(\w+)", result.text)
            yield Chosen(
                _label(op, extents.program),
                op.site.line,
                tier,
                kind[1] if kind else "unknown",
                result.shape,
                op.result.dtype,
                1 if tier == REGISTERS else max(stacks, default=1),
                result.text,
                first + result.ttgir_line,
            )
