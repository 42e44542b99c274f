"""Run a kernel's function on symbolic tiles, and keep what it records."""

import re
from collections.abc import Callable, Mapping, Sequence

import jax
from jax.sharding import AbstractMesh, use_abstract_mesh

from tilexplore.errors import Error, brief
from tilexplore.ir import program, sites
from tilexplore.ir.access import Access
from tilexplore.ir.expressions import Level, variables_in
from tilexplore.ir.operands import Operand
from tilexplore.ir.ops import Definition
from tilexplore.ir.program import Body, Loop, Program, Statement
from tilexplore.ir.values import GLOBAL, Dim, Value
from tilexplore.language.free_sizes import SizeUses
from tilexplore.language.recorder import Recorder, Shard, recording
from tilexplore.language.tiles import Tile

_SYMBOL = re.compile(r"<(Tile|Position) |tiles\.Tile|positions\.Position|operand '(Tile|Position)'")


def trace(
    function: Callable[..., object],
    operands: Sequence[Operand],
    sizes: Mapping[str, int],
    batch: Sequence[str],
    keywords: Mapping[str, object],
    size_uses: SizeUses | None = None,
    shards: Mapping[str, Shard] | None = None,
) -> Program:
    """`keywords` has the parameters that are no operands. The `batch` axes loop around it all."""
    code = function.__code__
    recorder = Recorder(code, sizes, size_uses, shards or {})
    values = tuple(
        Value(
            recorder.number(),
            tuple(Dim(axis, sizes[axis]) for axis in each.axes),
            each.dtype,
            tier=GLOBAL,
            mutable=each.output,
            repeated=each.repeated,
            packing=each.packing,
        )
        for each in operands
    )
    for operand, value in zip(operands, values, strict=True):
        recorder.names[value.number], recorder.swizzles[value] = operand.name, operand.swizzle
    levels = tuple(
        Level(recorder.number(), axis, sizes[axis], 1, True, True, None) for axis in batch
    )
    # Outside any jit or mesh around the call, so that jnp.sqrt(64.0) is a plain number.
    no_mesh = use_abstract_mesh(AbstractMesh((), ()))
    with jax.core.eval_context(), no_mesh, recording(recorder):
        scope = recorder.open("a kernel", levels)
        tiles = {
            operand.name: Tile(Access.whole(value).cut(scope.cuts))
            for operand, value in zip(operands, values, strict=True)
        }
        returned = _call(function, {**keywords, **tiles})
        body: tuple[Statement, ...] = recorder.close(scope)
    if returned is not None:
        raise sites.refusal(
            f"A kernel writes to its outputs, but this one returns {brief(returned)}. Write "
            "out[block] = ... in place of return.",
            recorder.site(),
        )
    if recorder.unused_tests:
        message = "tx.when does nothing here. It goes in a with statement: `with tx.when(test):`."
        raise sites.refusal(message, recorder.unused_tests[0])
    for operand, value in zip(operands, values, strict=True):
        if operand.output and value not in recorder.versions:
            raise sites.refusal(
                f"Nothing is written to the output {operand.name}. Write {operand.name}[block] = "
                f"...; a plain {operand.name} = ... only renames.",
                recorder.site(),
            )
    if levels:
        body = (Loop(levels, True, body, scope.site),)
    if recorder.tentative:
        body = _without_unread(recorder.tentative, body)
    return Program(function.__name__, sizes, tuple(operands), values, body, recorder.names)


def _without_unread(tentative: set[Value], body: Body) -> Body:
    """`take` reads a buffer at once, before it can know that it is only to be written through.
    Likewise a test is recorded both as a tile and as an expression."""
    unread: set[int] = set()
    used: set[int] = set()
    for op, path in reversed(list(program.ops_in(body))):
        if isinstance(op, Definition) and op.result in tentative and op.result.number not in used:
            unread.add(id(op))
        else:
            used.update(each.value.number for each in op.reads)
            placing = variables_in(*op.expressions, *program.tests_on(path))
            used.update(each.number for each in placing)
    return program.filtered(body, lambda op: id(op) not in unread) if unread else body


def _call(function: Callable[..., object], arguments: Mapping[str, object]) -> object:
    """Refusals gain the user's own line."""
    try:
        return function(**arguments)
    except sites.Refusal:
        raise
    except (Error, TypeError, ValueError) as error:
        message = str(error)
        if not isinstance(error, Error):
            if not _SYMBOL.search(message):
                raise
            message = (
                "This function takes arrays or numbers, and was given a tile or a position. Call "
                'elementwise functions as tx.apply(jnp.exp, tile), and reduce as tile.sum("k").'
            )
        site = sites.blame(error.__traceback__, function.__code__)
        raise sites.refusal(message, site).with_traceback(error.__traceback__) from None
