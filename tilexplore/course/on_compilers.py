"""Exercises on what compilers print. None needs a compiler."""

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


def mend_a_blockspec() -> Exercise:
    pallas = lazy.imported("jax.experimental.pallas")

    def column_sums(x: Any, grid: Any, x_map: Any, out_map: Any, **options: Any) -> Any:
        def kernel(x_ref: Any, out_ref: Any) -> None:
            rows = x_map(*map(pallas.program_id, range(2)))[0]
            out_ref[...] = jax.numpy.where(rows == 0, 0, out_ref[...]) + x_ref[...].sum(0)

        return pallas.pallas_call(
            kernel,
            jax.ShapeDtypeStruct((1, 512), x.dtype),
            grid=grid,
            in_specs=[pallas.BlockSpec((8, 128), x_map)],
            out_specs=pallas.BlockSpec((1, 128), out_map),
            **options,
        )(x)

    def mended() -> Any:
        return {"grid": (4, 3), "x_map": lambda j, i: (i, j), "out_map": lambda j, i: (0, j)}

    def judge(answer: Any) -> Wrong | None:
        given = answer() if callable(answer) else answer
        if not isinstance(given, dict):
            return Wrong(
                'Answer with a dict, as in {"grid": (3, 4), "x_map": ..., "out_map": ...}.'
            )
        judging.only(given, "grid", "x_map", "out_map")
        if len(integers(given["grid"], "A size of the grid", least=1)) != 2:
            return Wrong("Keep a grid of two axes.")
        shown = picture(column_sums, x.shape, **given)
        if faults := shown.explorer.value.faults:
            return Wrong(str(faults[0]), shown)
        return judging.same_values(column_sums(x, **given, interpret=True), x.sum(0)[None], {})

    x = np.random.default_rng(0).integers(-9, 10, (24, 512)).astype("f4")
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
        picture=picture(column_sums, x.shape, **broken),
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
