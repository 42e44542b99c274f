"""Exercises on tiling, kernels, online softmax, exported code and meshes."""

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
from tilexplore.errors import integer, integers
from tilexplore.maps.layout import Layout
from tilexplore.notation.read import layout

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


def _softmax_cases() -> list[tuple[Any, Any]]:
    """Scores and values. Some scores would overflow exp, and some vanish in it."""
    scores, values = np.array([1.0, 0, 3, 2, -1, 4]), np.array([3.0, 6, 9, 1, 5, 2])
    return [
        (each, values)
        for each in (scores, scores[::-1], 900 * scores, np.linspace(5000, 0, 6), scores - 2000)
    ]


def _attended(scores: Any, values: Any) -> tuple[Any, Any]:
    weights = np.exp(scores - scores.max())
    return weights @ values / weights.sum(), scores.max() + np.log(weights.sum())


def softmax_update() -> Exercise:
    def update(top: Any, total: Any, acc: Any, scores: Any, values: Any) -> Any:
        new_top = max(top, scores.max())
        decay, weights = np.exp(top - new_top), np.exp(scores - new_top)
        return new_top, decay * total + weights.sum(), decay * acc + weights @ values

    def exact(scores: Any, values: Any) -> Any:
        return np.array([_attended(scores[:n], values[:n])[0] for n in (2, 4, 6)])

    def judge(answer: Any) -> Wrong | None:
        def streamed(scores: Any, values: Any) -> Any:
            state, outputs = (-np.inf, 0.0, 0.0), []
            for start in (0, 2, 4):
                state = answer(*state, scores[start : start + 2], values[start : start + 2])
                outputs.append(np.divide(state[2], state[1]))
            return np.array(outputs)

        wrong = judging.same_function(streamed, exact, _softmax_cases())
        return wrong and Wrong(f"Take acc / total after each tile. {wrong.reason}", wrong.picture)

    return Exercise(
        "Complete the update, which gets two keys at a time. After each tile, `acc / total` must "
        "be the softmax-weighted mean of the values so far, however large the scores are.",
        update,
        hints="The old sums were measured against the old top. Scale both by exp(top − new_top).",
        picture=pictures.numbers(
            judging.named(exact, _softmax_cases()[0]), None, exact(*_softmax_cases()[0])
        ),
        judge=judge,
    )


def merge_two_halves() -> Exercise:
    def merge(out_a: Any, lse_a: Any, out_b: Any, lse_b: Any) -> Any:
        lse = np.logaddexp(lse_a, lse_b)
        return out_a * np.exp(lse_a - lse) + out_b * np.exp(lse_b - lse)

    cases = [(*_attended(s[:3], v[:3]), *_attended(s[3:], v[3:])) for s, v in _softmax_cases()]
    return Exercise(
        "Two halves of the keys each give one number as output, and `lse`, the log of their sum of "
        "exp(score). Write `merge(out_a, lse_a, out_b, lse_b)`, which gives the output for all.",
        merge,
        hints="It is a mean weighted by exp(lse). Subtract something first, or exp will overflow.",
        picture=pictures.numbers(judging.named(merge, cases[0]), None, merge(*cases[0])),
        cases=cases,
    )


def strided_tile() -> Exercise:
    wanted = layout("(6,8):(8,1)")[2:5, 4:6]
    turned = Layout((2, 3), (1, 8), origin=wanted(0, 0))

    def judge(answer: Any) -> Wrong | None:
        offset, sizes, strides = answer
        sizes, strides = integers(sizes, "A size"), integers(strides, "A stride")
        return judging.same_map(
            Layout(sizes, strides, origin=integer(offset, "The offset")), turned
        )

    return Exercise(
        "`a` is 6×8, row-major. Give the `(offset, sizes, strides)` of `a[2:5, 4:6].T`.",
        (20, (2, 3), (1, 8)),
        hints="The offset is that of the first cell. A transpose swaps both sizes and strides.",
        picture="(6,8):(8,1)",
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
