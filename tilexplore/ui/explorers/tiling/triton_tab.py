"""The tiling explorer's Triton tab: the code for this tiling, and what Compile found."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from tilexplore.analysis.schedule import Moment
from tilexplore.api import compiled
from tilexplore.api.blame import described
from tilexplore.api.inside import Inside
from tilexplore.api.traced import Traced
from tilexplore.backends.export.nest import mark_of
from tilexplore.backends.export.printing import Line
from tilexplore.backends.triton import compiler, targets
from tilexplore.errors import Error
from tilexplore.machines import Machine
from tilexplore.ui import charts
from tilexplore.ui.drawing import Section
from tilexplore.ui.explorers.compiled import cards, explorer
from tilexplore.ui.explorers.tiling import source
from tilexplore.ui.explorers.tiling.jobs import Compile

INVITATION = (
    "Press Compile for the real registers, spills and shared memory, and the layout of each tile. "
    "It takes a few seconds, and needs no GPU."
)


class Written(NamedTuple):
    """The Triton for one tiling, with what Triton will decide for itself; or a `refusal`."""

    lines: Sequence[Line] = ()
    notes: Sequence[str] = ()
    refusal: str = ""


def target_for(machine: Machine) -> str:
    """The GPU of that name, or else one that is like it."""
    with contextlib.suppress(Error):
        return targets.target(machine).name
    return "H100" if machine.has_tma else "A100"


def written(traced: Traced, target: str) -> Written:
    try:
        module = compiled.module_for(traced, target)
    except Exception as error:
        return Written(refusal=described(error))
    return Written(module.lines, list(module.shared.notes))


def _status(job: Compile | None) -> tuple[str, str]:
    if job:
        return (job.error, "warning") if job.error else ("Triton is compiling it…", "ink")
    try:
        compiler.require_triton()
    except Error as error:
        return f"Compile is not available. {error}", "warning"
    return INVITATION, "ink"


def sections(
    parts: Inside, code: Written, moment: Moment | None, job: Compile | None
) -> list[Section]:
    if code.refusal:
        refused = charts.text_card(
            "It cannot be written in Triton", "", [(code.refusal, "warning")], 620
        )
        return [Section("Code", [refused])]
    mark = moment and mark_of(moment.skipped or moment.op)
    marked = [n for n, line in enumerate(code.lines) if mark in line.marks]
    texts = [line.text for line in code.lines]
    listing = explorer.listing("Triton", source.doing(parts, moment), texts, marked)
    if job and job.built:
        return explorer.sections(job.built, listing)
    status = charts.text_card("Compile", "", [_status(job), *cards.colored(code.notes)], 270)
    return [Section("Code", [listing]), Section("Not compiled", [status])]
