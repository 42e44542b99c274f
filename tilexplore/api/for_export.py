"""Trace a kernel again, to learn which sizes and tile sizes its program does not depend on."""

import contextlib
import inspect
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from tilexplore.analysis import races
from tilexplore.backends.export.entry import General
from tilexplore.errors import Error
from tilexplore.ir import printer
from tilexplore.ir.expressions import Level
from tilexplore.ir.ops import Definition
from tilexplore.ir.program import Program
from tilexplore.language.free_sizes import SizeUses, TileSize
from tilexplore.views.view import View

if TYPE_CHECKING:
    from tilexplore.api.traced import Traced


def _retraced(traced: "Traced", changes: Mapping[str, TileSize]) -> tuple[Program, SizeUses]:
    program, size_uses, keywords = traced._program, SizeUses(), {**traced.keywords, **changes}
    again = traced._call.kernel._retrace(
        program.operands, program.sizes, keywords, size_uses=size_uses
    )
    return again, size_uses


def _levels_cut_by(traced: "Traced", name: str, usual: Program) -> list[int] | None:
    """The levels whose tile size a keyword is, or None if the kernel does more with it."""
    size = TileSize(name, traced.keywords[name])
    with contextlib.suppress(Exception):  # whatever the kernel makes of a non-number
        program, size_uses = _retraced(traced, {name: size})
        is_same = program.body == usual.body and printer.listing(program) == printer.listing(usual)
        return list(size_uses.tuned) if is_same and not size.was_used else None
    return None


def _laid_out(program: Program) -> Iterator[tuple[str | None, Level | None]]:
    """The axes and levels whose sizes a user's own layout was made for."""
    for op, _ in program.ops:
        if isinstance(op, Definition) and (stage := op.result.stage) and stage.is_given:
            for dim, room in zip(op.result.dims, stage.layout.extents, strict=True):
                yield dim.kernel_axis if not dim.cut or room < dim.allotted else None, dim.cut


def _lined_up(program: Program) -> Iterator[str]:
    """The axes that a rename puts in step with another, so that their sizes must stay equal."""
    for op, _ in program.ops:
        dims = {(dim, dim.kernel_axis) for each in (*op.reads, op.writes) for dim in each.dims}
        counts = Counter(dim for dim, _ in dims)
        yield from (axis for dim, axis in dims if counts[dim] > 1)


def generalised(traced: "Traced") -> General:
    kernel = traced._call.kernel
    traced = kernel._for_export(traced)
    if traced._destinations:
        raise Error(
            f"Cannot export a kernel that writes {min(traced._destinations)} through a view. Trace "
            "it without one, so that it returns that output."
        )
    program, size_uses = _retraced(traced, {})
    fixed = size_uses.fixed | races.check(program)
    tied = [*_laid_out(program), *((x.axis, each) for x in fixed for each in x.chain)]
    stuck = {level.number for _, level in tied if level}
    tuned: dict[int, str] = {}
    tile_sizes = {}
    for name in kernel._defaults:
        if type(size := traced.keywords[name]) is int:
            levels = _levels_cut_by(traced, name, program)
            if levels or (levels is None and traced._extent_cut_by(name) is not None):
                tile_sizes[name] = size
            if levels and not stuck.intersection(levels):
                tuned |= dict.fromkeys(levels, name)
    stated = {axis for axis in program.sizes if axis in traced.keywords}
    inputs = zip(program.inputs, traced._data, strict=True)
    return General(
        program,
        frozenset(
            size_uses.read | stated | set(_lined_up(program)) | {axis for axis, _ in tied if axis}
        ),
        tuned,
        tile_sizes,
        {operand.name: data for (operand, _), data in inputs if isinstance(data, View)},
        " ".join((inspect.getdoc(kernel._function) or "").split("\n\n")[0].split()),
        traced._shape,
    )
