"""Exercises on tensor cores, waves, caches and pipelines. None needs a GPU, or Triton."""

from functools import partial
from typing import Any

import jax
import numpy as np

import tilexplore as tx
from tilexplore import figures, kernels
from tilexplore.analysis.units import SCALAR
from tilexplore.api.decorator import Kernel
from tilexplore.course import judging
from tilexplore.course.exercises import Exercise
from tilexplore.course.judging import Wrong
from tilexplore.course.pictures import picture


def _bf16(*shape: int) -> Any:
    return jax.ShapeDtypeStruct(shape, "bfloat16")


def reach_the_tensor_cores() -> Exercise:
    @tx.kernel("m k, k n -> m n", dtype="f32")
    def project(x: Any, w: Any, out: Any) -> None:
        for block in tx.parallel(m=128, n=128):
            acc = block.zeros("m n", "f32")
            for step in block.walk(k=64):
                left = x[step].stage(depth=3)
                right = w[step].stage(depth=3)
                acc += tx.dot(left, right.astype("bf16"), over="k")
            out[block] = acc

    # bf16 holds each of these factors exactly, but few of their sums.
    random = np.random.default_rng(0)
    x, w = random.integers(1, 30, (3, 150)), random.integers(1, 30, (150, 4))
    cases = [(x.astype("bfloat16"), w.astype("f4"))]
    shapes = _bf16(4096, 4096), (4096, 4096)

    def judge(answer: Any) -> Wrong | None:
        if not isinstance(answer, Kernel):
            return Wrong('Answer with a function that has `@tx.kernel("m k, k n -> m n")`.')
        traced = answer.trace(*shapes)
        launches = traced.cost("H100")._launches
        products = [each for launch in launches for each in launch.work.products]
        if not products:
            return Wrong("Only `tx.dot` runs on tensor cores, and this has none.", traced)
        for each in products:
            if each.instruction == SCALAR:
                return Wrong(f"It multiplies in {each.dtype}, which tensor cores do not.", traced)
        return judging.same_function(answer, lambda x, w: x.astype("f4") @ w, cases)

    return Exercise(
        "`x` is bf16 and `w` is f32. Change the kernel so that it multiplies on tensor cores. It "
        "may round `w` to bf16, but no sum.",
        project,
        hints=[
            "A product of mixed types is done in the wider one.",
            'A tile has `.astype("bf16")`. Leave `acc` in f32.',
        ],
        picture=picture(kernels.matmul, *shapes, bk=64, view="Triton"),
        judge=judge,
    )


def fill_the_wave() -> Exercise:
    shapes = _bf16(2432, 4096), _bf16(4096, 1792)

    def judge(answer: Any) -> Wrong | None:
        traced = kernels.matmul.trace(*shapes, bk=64, depth=3, **judging.only(answer, "bm", "bn"))
        cost = traced.cost("H100")
        if excess := next(cost._excesses(), None):
            return Wrong(excess, traced)
        blocks, shown = cost._launches[0].grid.blocks, partial(picture, traced, view="waves")
        if cost.waves > 1:
            return Wrong(f"{blocks:,} blocks take {cost.waves:,} waves.", shown)
        return None if blocks >= 120 else Wrong(f"Only {blocks} SMs have a block.", shown)

    return Exercise(
        "`c` is 2432×1792, with `bk=64` and `depth=3` in bf16. Tile it so that an H100 runs it in "
        "one wave, on at least 120 of its 132 SMs. Answer with a dict of `bm` and `bn`.",
        {"bm": 192, "bn": 192},
        hints=[
            "Tiles of 128×256 make 19×7 blocks: one too many.",
            "A tile's side need not be a power of two, nor divide the matrix. Type it in the box.",
        ],
        picture=picture(kernels.matmul, *shapes, bm=128, bn=256, bk=64, depth=3, view="waves"),
        judge=judge,
    )


def hide_the_waits() -> Exercise:
    square = _bf16(16384, 16384)
    solution = {"bk": 64, "depth": 4, "group": 16}

    def traced(keywords: dict[str, Any]) -> Any:
        return kernels.matmul.trace(square, square, bm=128, bn=256, **keywords)

    # The target follows the model, so that a refit of its constants leaves the task as hard.
    most = float(f"{1.15 * traced(solution).cost('H100').seconds:.2g}")

    def judge(answer: Any) -> Wrong | None:
        found = traced(judging.only(answer, *solution))
        cost = found.cost("H100")
        if excess := next(cost._excesses(), None):
            return Wrong(excess, found)
        reason = f"It takes {figures.seconds(cost.seconds)}, and is {cost.bound}-bound."
        return None if cost.seconds <= most else Wrong(reason, partial(picture, found, view="time"))

    return Exercise(
        f"Bring the modelled time of this 16384³ matmul in bf16 down to {figures.seconds(most)} on "
        "H100, in the same tiles of 128×256. Answer with a dict of `bk`, `depth` and `group`.",
        solution,
        hints=[
            "Cure what binds, and look again: something else binds then.",
            "`bk` and `depth` both hide latency, and both fill shared memory. `group` spares HBM.",
        ],
        picture=picture(traced({"bk": 32, "depth": 1, "group": 1}), view="time"),
        judge=judge,
    )
