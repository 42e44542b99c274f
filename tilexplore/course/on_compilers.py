"""Exercises on what compilers print. None needs a compiler."""

from functools import partial
from typing import Any

import numpy as np

from tilexplore import lazy
from tilexplore.course import judging
from tilexplore.course.exercises import Exercise
from tilexplore.course.judging import Wrong
from tilexplore.course.pictures import picture
from tilexplore.errors import integer, integers
from tilexplore.gpu.banks import bank_conflicts
from tilexplore.lazy import jax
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
        "The tile is 64×64 of f16. Choose the fields of `swizzled_shared` so that neither line has "
        "a conflict, and each lane still moves 16 bytes at a time. Answer with a dict of `vec`, "
        "`perPhase` and `maxPhase`.",
        {"vec": 8, "perPhase": 1, "maxPhase": 8},
        hints=[
            "`vec` elements stay together, and an f16 has 2 bytes.",
            "With 16 bytes a lane, a phase has 8 lanes. Here each of them is on a row of its own.",
        ],
        picture=picture(dump),
        judge=judge,
    )


def _column_sums(x: Any, grid: Any, x_map: Any, out_map: Any) -> Any:
    """Only its BlockSpecs are drawn, so it needs no body."""
    pallas = lazy.imported("jax.experimental.pallas")
    return pallas.pallas_call(
        lambda x_ref, out_ref: None,
        jax.ShapeDtypeStruct((1, 512), x.dtype),
        grid=grid,
        in_specs=[pallas.BlockSpec((8, 128), x_map)],
        out_specs=pallas.BlockSpec((1, 128), out_map),
        name="column_sums",
    )(x)


def _flaw(grid: tuple[int, ...], x_map: Any, out_map: Any) -> str:
    """Why these steps do not add up 3×4 blocks by columns. It needs no JAX, so a page can tell."""
    steps = [(at, x_map(*at), out_map(*at)) for at in np.ndindex(grid)]
    read, written = list[tuple[int, ...]](), list[tuple[int, ...]]()
    for at, *blocks in steps:
        source, target = (integers(each, "A block's index") for each in blocks)
        for name, block, counts in (("x", source, (3, 4)), ("the output", target, (1, 4))):
            if block not in np.ndindex(counts):
                return f"Step {at} names block {block} of {name}, which has {counts} blocks."
        if target[1] != source[1]:
            return f"Step {at} adds block {source} of x into {target}, which is another column."
        if target in written and target != written[-1]:
            return f"Block {target} of the output is revisited after a gap, at step {at}."
        read.append(source)
        written.append(target)
    counted = ((block, read.count(block)) for block in np.ndindex(3, 4))
    return next((f"Block {at} of x is added {n} times." for at, n in counted if n != 1), "")


def mend_a_blockspec() -> Exercise:
    def mended() -> Any:
        return {"grid": (4, 3), "x_map": lambda j, i: (i, j), "out_map": lambda j, i: (0, j)}

    def judge(answer: Any) -> Wrong | None:
        given = answer() if callable(answer) else answer
        if not isinstance(given, dict):
            return Wrong(
                'Answer with a dict, as in {"grid": (3, 4), "x_map": ..., "out_map": ...}.'
            )
        judging.only(given, "grid", "x_map", "out_map")
        grid = integers(given["grid"], "A size of the grid", least=1)
        if len(grid) != 2 or max(grid) > 12:
            return Wrong("Keep a grid of two axes, with a step for each of the 12 blocks.")
        flaw = _flaw(grid, given["x_map"], given["out_map"])
        return Wrong(flaw, partial(picture, _column_sums, (24, 512), **given)) if flaw else None

    broken = {"grid": (3, 4), "x_map": lambda i, j: (i, j), "out_map": lambda i, j: (0, 128 * j)}
    return Exercise(
        "This call adds up each column of a 24×512 array, in blocks of 8×128. It has "
        "`grid=(3, 4)`, `x_map=lambda i, j: (i, j)` and `out_map=lambda i, j: (0, 128 * j)`. "
        "Mend its two bugs. Answer with a dict of `grid`, `x_map` and `out_map`.",
        mended,
        hints=[
            "An index map counts blocks.",
            "The three steps that add into one block of the output must come one after another.",
        ],
        picture=picture(_column_sums, (24, 512), **broken) if lazy.has_jax() else None,
        judge=judge,
    )


def _accumulator(rows: int, columns: int) -> Any:
    """As Triton lays it out for H100, with a warp for each 16 rows."""
    return layout(
        f"tensor<{rows}x{columns}xf32, #ttg.nvidia_mma<{{versionMajor = 3, versionMinor = 0, "
        f"warpsPerCTA = [{rows // 16}, 1], instrShape = [16, {columns}, 16]}}>>"
    )


def find_the_register() -> Exercise:
    held = _accumulator(128, 128)

    def judge(answer: Any) -> Wrong | None:
        place = judging.only(answer, "warp", "lane", "register")
        cell = held(**{name: integer(index, f"A {name}") for name, index in place.items()})
        return None if cell == (107, 21) else Wrong(f"That one holds {cell}.", held)

    return Exercise(
        "The pattern of this 32×16 corner of an accumulator goes on to 128×128, among 8 warps. "
        "Where is cell (107, 21) then? Answer with a dict of `warp`, `lane` and `register`.",
        {"warp": 6, "lane": 14, "register": 11},
        hints=[
            "A warp has 16 rows, and each 8 columns take 4 more registers.",
            "What is left is cell (11, 5) of the first warp's first 8 columns. Point at it.",
        ],
        picture=_accumulator(32, 16),
        judge=judge,
    )
