"""Exercises on what compilers print. None needs a compiler."""

from typing import Any

from tilexplore.course import judging
from tilexplore.course.exercises import Exercise
from tilexplore.course.judging import Wrong
from tilexplore.course.pictures import picture
from tilexplore.errors import integer
from tilexplore.gpu.banks import bank_conflicts
from tilexplore.notation.read import layout

_FIELDS = ("vec", "perPhase", "maxPhase")


def _in_registers(size: str, threads: str, warps: str, order: str) -> str:
    fields = f"sizePerThread = {size}, threadsPerWarp = {threads}, warpsPerCTA = {warps}"
    return f"tensor<64x64xf16, #ttg.blocked<{{{fields}, order = {order}}}>>"


def _in_shared(vec: int, per_phase: int, max_phase: int) -> str:
    fields = f"vec = {vec}, perPhase = {per_phase}, maxPhase = {max_phase}, order = [1, 0]"
    return f"!ttg.memdesc<64x64xf16, #ttg.swizzled_shared<{{{fields}}}>, #ttg.shared_memory>"


def mend_a_dump() -> Exercise:
    written = _in_registers("[1, 8]", "[4, 8]", "[4, 1]", "[1, 0]")
    read = _in_registers("[1, 8]", "[32, 1]", "[2, 2]", "[1, 0]")

    def judge(answer: Any) -> Wrong | None:
        given = judging.only(answer, *_FIELDS)
        stored = layout(_in_shared(*(integer(given[name], name) for name in _FIELDS)))
        for verb, held in (("store", written), ("load", read)):
            cost = bank_conflicts(stored, held, store=verb == "store")
            if cost.ways > 1:
                return Wrong(f"The {verb} has a {cost.ways}-way conflict.", cost)
            if cost.asked.width < 16:
                return Wrong(f"A lane now moves only {cost.asked.width} bytes at a time.", cost)
        return None

    plain = _in_shared(8, 1, 1)
    dump = (
        f"ttg.local_store %x, %s : {written} -> {plain}\n%y = ttg.local_load %s : {plain} -> {read}"
    )
    return Exercise(
        "Choose the fields of `swizzled_shared` so that neither line has a conflict, and each "
        "lane still moves 16 bytes at a time. Answer with a dict of `vec`, `perPhase` and "
        "`maxPhase`.",
        {"vec": 8, "perPhase": 1, "maxPhase": 8},
        hints=[
            "`vec` elements stay together, and an f16 has 2 bytes.",
            "With 16 bytes a lane, a phase has 8 lanes. Here each of them is on a row of its own.",
        ],
        picture=picture(dump),
        judge=judge,
    )
