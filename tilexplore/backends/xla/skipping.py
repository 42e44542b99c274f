"""A `cond` whose gradient costs nothing where its test fails.

JAX transposes a `cond` into two: one hands the other all that the gradient needs, even whole arrays
that a loop reads tiles of, and makes zeros in their place where the test fails. This one is never
split. Its transpose is one `cond`, which computes the body again and then its gradient.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax.extend import core
from jax.interpreters import ad, batching, mlir, partial_eval

from tilexplore.backends.xla.frame import Arrays, Axes, Flat

_evaluate: Callable[..., Flat] = jax.core.eval_jaxpr


@dataclass(frozen=True)
class Branch:
    """A function with no closure. Its first `count` operands are the state, which it gives anew."""

    run: Callable[..., Flat]
    count: int


class Spy:
    """Learns which of some arrays the innermost `jvp` or `vmap` has reached."""

    def __init__(self, count: int) -> None:
        self.reached = [False] * count

    def __call__(self, arrays: Flat) -> Flat:
        same: Flat = _spy_p.bind(*arrays, spy=self)
        return same


def _spy_jvp(primals: Flat, tangents: Sequence[object], *, spy: Spy) -> tuple[Flat, object]:
    spy.reached = [not isinstance(each, ad.Zero) for each in tangents]
    return primals, tangents


def _spy_batch(arrays: Flat, axes: Axes, *, spy: Spy) -> tuple[Flat, Axes]:
    spy.reached = [axis is not None for axis in axes]
    return arrays, axes


def _hoisted(function: Callable[..., Flat], state: Flat) -> tuple[Branch, Flat]:
    """The function, and its operands: the state, and what it uses of its closure."""
    traced, count = jax.make_jaxpr(function)(*state), len(state)
    operands = [*state, *traced.consts]

    def opened(*operands: jax.Array) -> Flat:
        return _evaluate(traced.jaxpr, operands[count:], *operands[:count])

    # An unused operand would get a cotangent of zeros, however large it is.
    whole = jax.make_jaxpr(opened)(*operands)
    is_state = [n < count for n in range(len(operands))]
    jaxpr, used = partial_eval.dce_jaxpr(whole.jaxpr, [True] * count, instantiate=is_state)
    run = functools.partial(_evaluate, jaxpr, whole.consts)
    return Branch(run, count), list(itertools.compress(operands, used))


def _cond(test: jax.Array, *operands: jax.Array, branch: Branch) -> Flat:
    found: Flat = jax.lax.cond(
        test, lambda *x: list(branch.run(*x)), lambda *x: list(x[: branch.count]), *operands
    )
    return found


def _replaced(operands: Flat, places: Sequence[int], new: Flat) -> Flat:
    return list((dict(enumerate(operands)) | dict(zip(places, new, strict=True))).values())


def _jvp(primals: Flat, tangents: Flat, *, branch: Branch) -> tuple[Flat, Flat]:
    (test, *operands), given, count = primals, tangents[1:], branch.count
    moving = [n for n, each in enumerate(given) if not isinstance(each, ad.Zero)]

    def both(operands: Flat, given: Flat, then: Callable[[Flat], Flat] = list) -> tuple[Flat, Flat]:
        def of_moving(*new: jax.Array) -> Flat:
            return then(branch.run(*_replaced(operands, moving, new)))

        return jax.jvp(of_moving, [operands[n] for n in moving], [given[n] for n in moving])

    jax.eval_shape(functools.partial(both, operands, given, spy := Spy(count)))
    live = [n for n in range(count) if n in moving or spy.reached[n]]

    def tangent(*state: jax.Array) -> Flat:
        found = both(operands, _replaced(given, live, state))[1]
        return [found[n] for n in live]

    # A plain cond, so that JAX can drop the results that a gradient does not need.
    primal, needed = _hoisted(
        lambda *state: both([*state, *operands[count:]], given)[0], operands[:count]
    )
    moved = _when(test, tangent, [ad.instantiate_zeros(given[n]) for n in live])
    return _cond(test, *needed, branch=primal), _replaced(given[:count], live, moved)


def _transpose(
    cotangents: Flat, test: jax.Array, *operands: jax.Array, branch: Branch
) -> list[jax.Array | None]:
    shapes = {
        n: jax.ShapeDtypeStruct(each.aval.shape, each.aval.dtype)
        for n, each in enumerate(operands)
        if ad.is_undefined_primal(each)
    }

    def linear(*new: jax.Array) -> Flat:
        return list(branch.run(*_replaced(operands, list(shapes), new)))

    def skipped(state: Flat) -> Flat:
        return tuple(state[n] if n < branch.count else jnp.zeros_like(x) for n, x in shapes.items())

    found = jax.lax.cond(
        test,
        lambda state: jax.linear_transpose(linear, *shapes.values())(state),
        skipped,
        list(map(ad.instantiate_zeros, cotangents)),
    )
    return [None, *map(dict(zip(shapes, found, strict=True)).get, range(len(operands)))]


def _batch(given: Flat, axes: Axes, *, branch: Branch) -> tuple[Flat, Axes]:
    count = branch.count
    if axes[0] is not None:
        return jax.vmap(functools.partial(_cond, branch=branch), tuple(axes))(*given), [0] * count
    (test, *operands), own = given, list(axes[1:])
    size = next(x.shape[axis] for x, axis in zip(operands, own, strict=True) if axis is not None)
    # The state has one shape whichever way the test goes.
    while True:
        spy = Spy(count)
        jax.eval_shape(jax.vmap(lambda *x, spy=spy: spy(branch.run(*x)), tuple(own)), *operands)
        if not (spread := [n for n in range(count) if spy.reached[n] and own[n] is None]):
            break
        for n in spread:
            operands[n], own[n] = jnp.broadcast_to(operands[n], (size, *operands[n].shape)), 0
    mapped: Callable[..., Flat] = jax.vmap(
        lambda *x: tuple(branch.run(*x)), tuple(own), tuple(own[:count])
    )
    return _when(test, lambda *state: mapped(*state, *operands[count:]), operands[:count]), own[
        :count
    ]


_spy_p, _when_p = core.Primitive("spy"), core.Primitive("when")
_spy_p.multiple_results = _when_p.multiple_results = True
_spy_p.def_abstract_eval(lambda *arrays, spy: arrays)
ad.primitive_jvps[_spy_p] = _spy_jvp
batching.primitive_batchers[_spy_p] = _spy_batch

_when_p.def_impl(_cond)
_when_p.def_abstract_eval(lambda test, *operands, branch: operands[: branch.count])
mlir.register_lowering(_when_p, mlir.lower_fun(_cond, multiple_results=True))
ad.primitive_jvps[_when_p] = _jvp
ad.primitive_transposes[_when_p] = _transpose
batching.primitive_batchers[_when_p] = _batch


def _when(test: jax.Array, taken: Callable[..., Flat], state: Flat) -> Flat:
    branch, operands = _hoisted(taken, state)
    found: Flat = _when_p.bind(test, *operands, branch=branch) if state else []
    return found


def when(test: jax.Array, taken: Callable[[Arrays], Arrays], state: Arrays) -> Arrays:
    """`taken(state)` if the test passes, and else the state."""

    def flat(*arrays: jax.Array) -> Flat:
        after = taken(dict(zip(state, arrays, strict=True)))
        return [after[n] for n in state]

    return dict(zip(state, _when(test, flat, list(state.values())), strict=True))
