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
from tilexplore.ir.ops import Definition, Load
from tilexplore.ir.program import Program
from tilexplore.ir.values import REGISTERS, SHARED

TENSOR_MEMORY = "tensor memory"
_ALIAS = re.compile(r"^(#\w+) = (.*)$", re.MULTILINE)
_OP = re.compile(r"^ *%[^=\n]+ = (?!scf\.)(.*) loc\((#loc\d*)\)$", re.MULTILINE)
_TYPE = re.compile(r"(?:tensor|!ttg\.memdesc)<((?:\d+x)+)([\w!.]+)(?:<[^<>]*>)?, ")


class Chosen(NamedTuple):
    """The layout of one of the user's tiles, in one tier: `text` is what `tx.layout` reads.

    `kind` is Triton's word for it. In shared memory, so many `buffers` take turns.
    """

    name: str
    line: int
    tier: str
    kind: str
    shape: tuple[int, ...]
    dtype: str
    buffers: int
    text: str


class _Result(NamedTuple):
    """The type of an op's result."""

    shape: tuple[int, ...]
    element: str
    text: str


def _variable(location: str, aliases: dict[str, str]) -> str | None:
    """What is inlined from a function belongs to the line that calls it."""
    text = aliases.get(location, "")
    if called := re.fullmatch(r"loc\(callsite\(#\w+ at (#\w+)\)\)", text):
        return _variable(called[1], aliases)
    named = re.fullmatch(r'loc\("([^"]+)"\(#\w+\)\)', text)
    return named[1] if named else None


def _results(ttgir: str, aliases: dict[str, str]) -> dict[str | None, list[_Result]]:
    found: dict[str | None, list[_Result]] = {}
    for op, location in _OP.findall(ttgir):
        if types := list(_TYPE.finditer(op)):
            last = types[-1]
            depths = (
                op.count("<", last.start(), n) - op.count(">", last.start(), n)
                for n in range(last.end(), len(op) + 1)
            )
            end = last.end() + next(n for n, depth in enumerate(depths) if not depth)
            result = _Result(
                tuple(map(int, last[1].split("x")[:-1])), last[2], op[last.start() : end]
            )
            found.setdefault(_variable(location, aliases), []).append(result)
    return found


def _with_aliases(text: str, aliases: dict[str, str]) -> list[str]:
    """The lines that define what a type refers to, and then the type."""
    used = (name for name in re.findall(r"#\w+\b(?!\.)", text) if name in aliases)
    lines = (
        line
        for name in used
        for line in [*_with_aliases(aliases[name], aliases)[:-1], f"{name} = {aliases[name]}"]
    )
    return [*dict.fromkeys(lines), text]


def _tier(result: _Result) -> str:
    if result.text.startswith("tensor"):
        return REGISTERS
    return TENSOR_MEMORY if "tensor_memory" in result.text else SHARED


def _label(op: Definition, program: Program) -> str:
    """The user's name for a tile, or else for what it is a copy of."""
    source = op.source.value if isinstance(op, Load) else op.result
    return program.names.get(op.result.number) or program.names.get(source.number, op.word)


def layouts(launch: Launch, ttgir: str, extents: Extents) -> Iterator[Chosen]:
    """For each tile that has axes, its last layout in each tier. Triton may fold a tile away."""
    aliases = dict(_ALIAS.findall(ttgir))
    results = _results(ttgir, aliases)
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
            lines = _with_aliases(result.text, aliases)
            encoding = result.text.split(", ", 1)[1]
            kind = re.match(r"#\w+\.(\w+)", aliases.get(re.split("[,>]", encoding)[0], encoding))
            yield Chosen(
                _label(op, extents.program),
                op.site.line,
                tier,
                kind[1] if kind else "unknown",
                result.shape,
                op.result.dtype,
                1 if tier == REGISTERS else max(stacks, default=1),
                "\n".join(lines),
            )
