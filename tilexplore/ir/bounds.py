"""Turn a test that passes an interval of a walk's steps into the bounds of that walk."""

import functools
from dataclasses import replace
from typing import NamedTuple

from tilexplore.ir.expressions import Expression, Level, Operation, combine, levels_in, magnitude
from tilexplore.ir.ops import Definition
from tilexplore.ir.program import Body, Loop, Statement, When

# Later than any step.
NEVER = 2**30
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "=="}


class Bounds(NamedTuple):
    """The steps of a walk that matter: its last level goes from `start` to `stop` with `body`.

    Either end may lie outside the steps that the level has.
    """

    start: Expression
    stop: Expression
    body: Body


def _first(rising: Expression, level: Level, target: Expression) -> Expression | None:
    """The least index at which an expression that never falls is at least `target`."""
    if magnitude(target) >= NEVER:  # it might wrap in 32 bits
        return None
    if rising == level:
        return target
    if not isinstance(rising, Operation):
        return None
    symbol, own, other = rising
    if level in levels_in(other) and symbol in ("+", "*", "min", "max"):
        own, other = other, own
    if level in levels_in(other):
        return None
    if symbol in ("+", "-"):
        return _first(own, level, combine("-" if symbol == "+" else "+", target, other))
    if symbol in ("*", "//") and isinstance(other, int) and other > 0:
        cap = (NEVER - 1) // other
        if symbol == "//" and magnitude(own) < cap * other and magnitude(target) > cap:
            # It never reaches the cap, so a target past that is as good, and its product fits.
            target = combine("min", combine("max", target, 0), cap)
        ceiling = combine("//", combine("+", target, other - 1), other)
        return _first(own, level, ceiling if symbol == "*" else combine("*", target, other))
    if symbol not in ("min", "max") or (first := _first(own, level, target)) is None:
        return None
    is_short = combine("<", other, target)
    if symbol == "min":  # it never gets there if its cap is short of the target
        return combine("max", first, combine("*", is_short, NEVER))
    return combine("*", first, is_short)  # it starts there unless its floor is


def _interval(test: Expression, level: Level) -> tuple[Expression, Expression] | None:
    if not isinstance(test, Operation) or test.symbol not in _MIRRORED:
        return None
    symbol, own, other = test
    if level in levels_in(other):
        symbol, own, other = _MIRRORED[symbol], other, own
    if level in levels_in(other):
        return None
    reaches, passes = (_first(own, level, combine("+", other, n)) for n in (0, 1))
    if reaches is None or passes is None:
        return None
    ends = {"<": (0, reaches), "<=": (0, passes), ">": (passes, NEVER), ">=": (reaches, NEVER)}
    return ends.get(symbol, (reaches, passes))


def _conjuncts(test: Expression) -> list[Expression]:
    if isinstance(test, Operation) and test.symbol == "&":
        return [*_conjuncts(test.left), *_conjuncts(test.right)]
    return [test]


def _is_invariant(statement: Statement, loop: Loop) -> bool:
    """Whether it gives the same in each step, and may run even where a test would skip it."""
    if not isinstance(statement, Definition) or statement.result.mutable or statement.result.stage:
        return False
    varies = statement.result.varies_with | levels_in(*statement.expressions)
    return varies.isdisjoint(loop.levels) and not any(each.can_fault for each in statement.reads)


def hoisted(loop: Loop) -> tuple[Body, Loop]:
    """The ops that can run once before a loop, so that its tests come first; and the loop without.

    Those are the reads of data that the tests compare with. `walk_bounds` can then solve the tests.
    """

    def split(body: Body) -> tuple[Body, Body]:
        if not body or not isinstance(when := body[-1], When):
            return (), body
        if not all(_is_invariant(each, loop) for each in body[:-1]):
            return (), body
        before, inner = split(when.body)
        return (*body[:-1], *before), (replace(when, body=inner),)

    before, body = split(loop.body)
    return before, replace(loop, body=body)


def walk_bounds(loop: Loop) -> Bounds | None:
    """For a walk whose whole body is under tests, if any of them passes an interval."""
    if not loop.levels or loop.levels[-1].parallel:
        return None
    intervals: list[tuple[Expression, Expression]] = []

    def unguarded(body: Body) -> Body:
        if len(body) != 1 or not isinstance(when := body[0], When):
            return body
        solved = [(each, _interval(each, loop.levels[-1])) for each in _conjuncts(when.test)]
        intervals.extend(interval for _, interval in solved if interval)
        inner, rest = unguarded(when.body), [each for each, interval in solved if not interval]
        if not rest:
            return inner
        test = functools.reduce(functools.partial(combine, "&"), rest)
        return (When(test, inner, when.site, when.is_shortcut),)

    body = unguarded(loop.body)
    if not intervals:
        return None
    starts, stops = zip(*intervals, strict=True)
    start = functools.reduce(functools.partial(combine, "max"), dict.fromkeys((0, *starts)))
    return Bounds(start, functools.reduce(functools.partial(combine, "min"), stops), body)
