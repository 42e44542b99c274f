"""Exercises on tiling, kernels and meshes."""

import math
from typing import Any

import jax
import numpy as np

import tilexplore as tx
from tilexplore import figures, kernels, mesh
from tilexplore.api.decorator import Kernel
from tilexplore.course import judging, pictures
from tilexplore.course.exercises import Exercise
from tilexplore.course.judging import Wrong
from tilexplore.course.pictures import picture

_SQUARE = (4096, 4096)


def _whole_numbers(*shape: int) -> Any:
    return np.random.default_rng(shape).integers(-9, 10, shape).astype("f4")


def traffic_budget() -> Exercise:
    def judge(answer: Any) -> Wrong | None:
        traced = kernels.matmul.trace(_SQUARE, _SQUARE, **answer)
        cost = traced.cost("H100")
        if excess := next(cost._excesses(), None):
            return Wrong(excess, traced)
        read = cost.read["global"]
        return None if read <= 3.5e9 else Wrong(f"It reads {figures.traffic(read)}.", traced)

    return Exercise(
        "Tile a 4096³ matmul in f32 so that it reads at most 3.5 GB of global memory, and a block "
        "fits an H100. Answer with a dict of `bm`, `bn` and `bk`.",
        {"bm": 256, "bn": 128, "bk": 32},
        hints=[
            "`a` is read once for each column of tiles, and `b` once for each row.",
            "`bk` changes no traffic, but it does fill shared memory.",
        ],
        picture=picture(kernels.matmul, _SQUARE, _SQUARE),
        judge=judge,
    )


def row_means() -> Exercise:
    @tx.kernel("m n -> m")
    def means(x: Any, out: Any) -> None:
        for block in tx.parallel(m=2):
            total = block.zeros("m")
            for step in block.walk(n=4):
                total += x[step].sum("n")
            out[block] = total / tx.size("n")

    cases = [(_whole_numbers(*shape),) for shape in ((3, 6), (5, 1), (2, 8), (7, 131))]

    def judge(answer: Any) -> Wrong | None:
        if not isinstance(answer, Kernel):
            return Wrong('Answer with a function that has `@tx.kernel("m n -> m")`.')
        return judging.same_function(answer, lambda x: x.mean(1), cases)

    return Exercise(
        "Write a kernel that gives the mean of each row, at any shape.",
        means,
        hints='The last tile may be short. Add up all the tiles, and divide by `tx.size("n")`.',
        picture=pictures.numbers({"x": cases[0][0]}, None, cases[0][0].mean(1)),
        judge=judge,
    )


def share_a_matmul() -> Exercise:
    shape = jax.ShapeDtypeStruct(_SQUARE, "float32")

    def traced(axes: Any) -> Any:
        return mesh.shard(kernels.matmul, {"x": 4, "y": 4}, **axes).trace(shape, shape)

    def judge(answer: Any) -> Wrong | None:
        found = traced(answer)
        held = sum(4 * math.prod(each.shard_shape(_SQUARE)) for each in found.shardings.values())
        if sent := found.cost().written["interconnect"]:
            return Wrong(f"Each device sends {figures.traffic(sent)}.", found)
        is_small = held <= 40 * 2**20
        return None if is_small else Wrong(f"Each device holds {figures.capacity(held)}.", found)

    return Exercise(
        "Put a 4096³ matmul in f32 on the mesh x=4, y=4, so that nothing is sent and no device "
        'holds over 40 MiB. Answer with a dict, as in `{"m": ("x", "y")}`.',
        {"m": "x", "n": "y"},
        hints="Sharing out k needs a sum. Sharing out only m leaves all of `b` on each device.",
        picture=traced({"m": ("x", "y")}),
        judge=judge,
    )
