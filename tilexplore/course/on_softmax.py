"""Exercises on the online softmax, in NumPy."""

from typing import Any

import numpy as np

from tilexplore.course import judging, pictures
from tilexplore.course.exercises import Exercise
from tilexplore.course.judging import Wrong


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
        "exp(score). Write `merge(out_a, lse_a, out_b, lse_b)`, which gives the output for all. "
        "An `lse` may be in the thousands, where `exp` overflows.",
        merge,
        hints="It is a mean weighted by exp(lse). Subtract something first, or exp will overflow.",
        picture=pictures.numbers(judging.named(merge, cases[0]), None, merge(*cases[0])),
        cases=cases,
    )
