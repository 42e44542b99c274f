"""The `pallas_call`s in a function, found by tracing it. No kernel is run or compiled."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from tilexplore.errors import Error, integers
from tilexplore.pallas import internals
from tilexplore.pallas.call import Call

# The body of one of these sees other values than the equation is given.
_LOOPS = ("scan", "while", "shard_map", "xla_pmap")


class _Unknown(Exception):
    """A value needs an argument that was given as a shape, or the result of a kernel."""


def _has_kernel(eqn: Any) -> bool:
    inner = (each for jaxpr in internals.inner_jaxprs(eqn) for each in jaxpr.eqns)
    return eqn.primitive.name in internals.PRIMITIVES or any(map(_has_kernel, inner))


@dataclass(frozen=True)
class _Scope:
    """A jaxpr, and how to get some of its arguments, by their places."""

    closed: Any
    arguments: Callable[[Sequence[int]], Sequence[Any]]

    def evaluated(self, wanted: Sequence[Any]) -> Sequence[Any]:
        """By only those equations that lead to them."""
        jaxpr, constants = internals.opened(self.closed)
        needed, eqns = set(map(id, wanted)), list[Any]()
        for eqn in reversed(jaxpr.eqns):
            if not needed.isdisjoint(map(id, eqn.outvars)):
                if _has_kernel(eqn):
                    raise _Unknown
                eqns.append(eqn)
                needed.update(map(id, eqn.invars))
        places = [n for n, each in enumerate(jaxpr.invars) if id(each) in needed]
        given = dict(zip(places, self.arguments(places) if places else (), strict=True))
        part = jaxpr.replace(eqns=eqns[::-1], outvars=list(wanted))
        return jax.core.eval_jaxpr(part, constants, *map(given.get, range(len(jaxpr.invars))))

    def values(self, wanted: Sequence[Any]) -> list[Any]:
        """None for each that is unknown."""
        try:
            return list(jax.jit(lambda: self.evaluated(wanted))()) if wanted else []
        except _Unknown:
            return [self.values([each])[0] for each in wanted] if wanted[1:] else [None]

    def _passed(self, eqn: Any, count: int, places: Sequence[int]) -> Sequence[Any]:
        """A body takes the last arguments of its equation."""
        if eqn.primitive.name in _LOOPS or count > len(eqn.invars):
            raise _Unknown
        return self.evaluated([eqn.invars[place - count] for place in places])

    def sites(self) -> Iterator["Site"]:
        for eqn in self.closed.eqns:
            if eqn.primitive.name in internals.PRIMITIVES:
                yield Site(internals.name_of(eqn), eqn, self)
                continue
            for body in internals.inner_jaxprs(eqn):
                count = len(internals.opened(body)[0].invars)
                yield from _Scope(body, functools.partial(self._passed, eqn, count)).sites()


@dataclass(frozen=True, eq=False)
class Site:
    """A call, where it stands in a function."""

    name: str
    eqn: Any
    scope: _Scope

    @functools.cached_property
    def call(self) -> Call:
        with internals.reading_jax():
            return internals.read(self.eqn, self.scope.values)


def _as_argument(given: object) -> object:
    """A tuple of whole numbers is a shape of f32."""
    if isinstance(given, tuple) and given and all(isinstance(n, int | np.integer) for n in given):
        return jax.ShapeDtypeStruct(integers(given, "An extent", least=0), "float32")
    return given


def sites_in(
    f: Callable[..., Any], operands: Sequence[Any], keywords: Mapping[str, Any]
) -> list[Site]:
    """Arrays and shapes are traced. Any other argument reaches `f` as it is."""
    leaves, structure = jax.tree.flatten((list(map(_as_argument, operands)), dict(keywords)))
    kinds = (np.ndarray, jax.Array, jax.ShapeDtypeStruct)
    traced = {n: leaf for n, leaf in enumerate(leaves) if isinstance(leaf, kinds)}
    arrays = list(traced.values())

    def called(*tracers: Any) -> Any:
        filled = dict(enumerate(leaves)) | dict(zip(traced, tracers, strict=True))
        positional, named = jax.tree.unflatten(structure, filled.values())
        return f(*positional, **named)

    def arguments(places: Sequence[int]) -> Sequence[Any]:
        if any(isinstance(arrays[n], jax.ShapeDtypeStruct) for n in places):
            raise _Unknown
        return [jax.numpy.asarray(arrays[n]) for n in places]

    closed = jax.make_jaxpr(called)(*arrays)
    with internals.reading_jax():
        sites = list(_Scope(closed, arguments).sites())
    if not sites:
        raise Error(
            f"{getattr(f, '__name__', 'This function')} makes no pallas_call with these arguments. "
            "Give one that does, a kernel made with @tx.kernel, or a tx.FunctionMap."
        )
    return sites
