"""A traced kernel as a JAX function that Triton runs, with its rules for vmap and grad."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tilexplore.backends.export.entry import General
from tilexplore.backends.triton import launch, module, views
from tilexplore.backends.triton.launcher import usual_threads
from tilexplore.backends.triton.module import Module
from tilexplore.backends.triton.targets import Target
from tilexplore.backends.triton.varying import mesh_axes, varying
from tilexplore.errors import Error, brief
from tilexplore.ir.operands import Operand
from tilexplore.ir.program import Program
from tilexplore.language.free_sizes import SizeUses
from tilexplore.views.view import View

if TYPE_CHECKING:
    from tilexplore.api.traced import Traced

Input = jax.Array | View
Results = tuple[list[jax.Array], jax.Array]
# Gives the program for these operands and sizes.
Retrace = Callable[[Sequence[Operand], Mapping[str, int]], Program]


class BackEnd(NamedTuple):
    """Where a kernel runs: "xla" or "triton", with so many threads in a block."""

    name: str
    threads: int | None = None


# What a plain call chooses. In a backward function, it is the back end of the forward kernel.
USUAL = ContextVar("back_end", default=BackEnd("xla"))  # noqa: B039


def retracer(traced: "Traced") -> Retrace:
    """Its programs keep the edges of tiles apart from other numbers, as Triton's loops need."""
    kernel, keywords = traced._call.kernel, traced.keywords
    return lambda operands, sizes: kernel._retrace(operands, sizes, keywords, size_uses=SizeUses())


def viewed(program: Program, inputs: Sequence[Input | None]) -> dict[str, View]:
    """The inputs that Triton reads through their maps. It is given a copy of any other view."""
    pairs = zip(program.inputs, inputs, strict=True)
    return {
        operand.name: given
        for (operand, _), given in pairs
        if isinstance(given, View) and not operand.is_updated and views.can_follow(given)
    }


def exact_module(program: Program, inputs: Sequence[Input | None], target: Target) -> Module:
    """For just these sizes, so that only a ragged edge has a mask."""
    general = General(program, frozenset(program.sizes), {}, {}, viewed(program, inputs))
    return module.module_of(general, general.fixed, target, program.name, module.file_names())


def _with_batch(operand: Operand, axis: str, size: int, is_batched: bool) -> Operand:
    return dataclasses.replace(
        operand,
        groups=((axis,), *operand.groups),
        shape=(size if is_batched else 1, *operand.shape),
        repeated=operand.repeated | ({axis} if not is_batched else set()),
        packing=None,
        rank=len(operand.groups) + 1,
    )


def _launched(
    retrace: Retrace, program: Program, target: Target, warps: int
) -> Callable[..., Results]:
    """Under vmap it is one launch still, with one more axis of blocks."""

    @jax.custom_batching.custom_vmap
    def run(*inputs: Input) -> Results:
        through, operands = viewed(program, inputs), (each for each, _ in program.inputs)
        plain = [
            x.read() if isinstance(x, View) and operand.name not in through else x
            for operand, x in zip(operands, inputs, strict=True)
        ]
        return launch.run(exact_module(program, plain, target), plain, warps)

    @run.def_vmap
    def batched(size: int, flags: Sequence[Any], *inputs: Input) -> tuple[Results, Any]:
        axis, given, moves = f"vmap{len(program.sizes)}", [], {}
        while axis in program.sizes:
            axis += "_"
        for (operand, _), x, flag in zip(program.inputs, inputs, flags, strict=True):
            is_batched = any(jax.tree.leaves(flag))
            if is_batched and isinstance(x, View):
                x = jax.vmap(View.read, (jax.tree.map(lambda f: 0 if f else None, flag),))(x)
            elif operand.is_updated and not is_batched:
                x = jnp.broadcast_to(x.read() if isinstance(x, View) else x, (size, *x.shape))
            given.append(x)
            moves[operand.name] = is_batched
        operands = [
            _with_batch(each, axis, size, each.output or moves[each.name])
            for each in program.operands
        ]
        wider = retrace(operands, {axis: size, **program.sizes})
        results = _launched(retrace, wider, target, warps)(*given)
        return results, ([True] * len(program.results), False)

    return run


def _own_gradients(
    traced: "Traced", back_end: BackEnd, inputs: Sequence[Input], outputs: Any, cotangents: Any
) -> tuple[jax.Array | None, ...] | None:
    """From the kernel's backward function; or None if it has none, or that declines."""
    kernel, names = traced._call.kernel, [each.name for each, _ in traced._program.inputs]
    if kernel._backward is None or any(isinstance(each, View) for each in inputs):
        return None
    given = dict(zip(names, inputs, strict=True))
    results = (tuple(each) if len(each) > 1 else each[0] for each in (cotangents, outputs))
    token = USUAL.set(back_end)
    try:
        found = kernel._backward(*results, *map(given.get, kernel._inputs), **traced.keywords)
    finally:
        USUAL.reset(token)
    if found is NotImplemented:
        return None
    listed = found if isinstance(found, tuple | list) else [found]
    by_name = dict(zip(kernel._inputs, listed, strict=False))
    floats = {name for name, x in given.items() if jnp.issubdtype(x.dtype, jnp.inexact)}
    stated = {name: each for name, each in by_name.items() if name in floats and each is not None}
    is_shaped = all(np.shape(each) == given[name].shape for name, each in stated.items())
    if len(listed) > len(kernel._inputs) or floats - by_name.keys() or not is_shaped:
        raise Error(
            f"The backward function of {kernel.__name__} must give a gradient or None for each of "
            f"{', '.join(f'{name} {x.shape}' for name, x in given.items())}, but gave "
            f"{brief([np.shape(each) for each in listed], 80)}."
        )
    return tuple(
        stated[name].astype(x.dtype) if name in stated else None for name, x in given.items()
    )


def function_of(traced: "Traced", back_end: BackEnd, target: Target) -> Callable[..., Results]:
    """As `Plan.function`. It keeps no array of the call that it was made for."""
    traced = dataclasses.replace(
        traced,
        _data=(),
        _destinations={},
        _expected=None,
        _call=traced._call._replace(operands=(), keywords={}),
    )
    retrace, usual = retracer(traced), traced._program
    threads = usual_threads(usual, target) if back_end.threads is None else back_end.threads
    launched = _launched(
        retrace, retrace(usual.operands, usual.sizes), target, target.warps(threads)
    )

    @jax.custom_vjp
    def run(*inputs: Input) -> Results:
        results: Results = varying(launched(*inputs), mesh_axes(inputs))
        return results

    def forward(*inputs: Input) -> tuple[Results, Any]:
        results = run(*inputs)
        return results, (inputs, results[0])

    def backward(kept: Any, cotangents: Results) -> Any:
        inputs, outputs = kept
        own = _own_gradients(traced, back_end, inputs, outputs, cotangents[0])
        return own or jax.vjp(lambda *x: traced._plan.function(*x)[0], *inputs)[1](cotangents[0])

    run.defvjp(forward, backward)

    @functools.wraps(traced._plan.function)
    def function(*inputs: Input) -> Results:
        return run(*varying(inputs, mesh_axes(inputs)))

    return jax.jit(function)
