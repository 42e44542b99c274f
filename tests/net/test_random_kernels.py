"""Random kernels, through every back end, against an interpreter that shares nothing with them."""

import functools
import itertools
import os
import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tilexplore as tx
from tests.core.export_helpers import run_exported
from tests.net.cases import assert_outputs, example, listed
from tests.on_triton.helpers import require_triton, run_file
from tilexplore.api.collisions import collisions
from tilexplore.api.inside import inside

EXAMPLES = int(os.environ.get("TILEXPLORE_EXAMPLES", "150"))


class BackEnd(NamedTuple):
    """`run` takes a kernel, operands and keywords, and gives the outputs.

    It gets a `share` of the seeds, and may refuse a share of those: `refusals`.
    """

    name: str
    run: Callable
    share: float
    refusals: float = 0


def replayed(kernel, operands, keywords):
    outputs = kernel.trace(*operands, **keywords).replay().outputs
    return [array for name, array in outputs.items() if name[0] != "_"]


def called(kernel, operands, keywords):
    return kernel(*operands, **keywords)


def mapped(kernel, operands, keywords):
    """Under vmap, beside zeros, which take other branches."""
    pairs = [np.stack([np.zeros_like(x), x]) for x in operands]
    outputs = jax.jit(jax.vmap(functools.partial(kernel, **keywords)))(*pairs)
    return [np.asarray(each)[1] for each in listed(outputs)]


def sharded(kernel, operands, keywords):
    """Along the first axis that the mesh takes."""
    sizes, refusal = kernel.trace(*operands, **keywords).sizes, tx.Error("No axis can be shared.")
    for axis, devices in itertools.product(sorted(sizes), (2, 3, 5)):
        if sizes[axis] % devices == 0:
            mesh = jax.sharding.Mesh(np.array(jax.devices("cpu")[:devices]), ["x"])
            try:
                return tx.mesh.shard(kernel, mesh, **{axis: "x"})(*operands, **keywords)
            except tx.Error as error:
                refusal = error
    raise refusal


def on_triton(kernel, operands, keywords):
    require_triton()
    return kernel.on("triton")(*operands, **keywords)


BACK_ENDS = [
    BackEnd("replay", replayed, 0.6),
    BackEnd("xla", called, 0.12),
    BackEnd("vmap", mapped, 0.02),
    BackEnd("mesh", sharded, 0.08, refusals=0.7),
    BackEnd("export", lambda kernel, x, keywords: run_exported(kernel.trace(*x, **keywords)), 0.15),
    BackEnd("triton", on_triton, 0.2, refusals=0.05),
    BackEnd(
        "triton_export", lambda k, x, keywords: run_file(k.trace(*x, **keywords), x), 0.15, 0.05
    ),
]


def each_example(share, first=0, **options):
    """Calls a check on each example. A failure shows the kernel and its seed."""

    def run(check):
        for seed in range(first, first + max(round(share * EXAMPLES), 2)):
            try:
                yield check(example(seed, **options))
            except Exception as error:
                error.add_note(f"Seed {seed}:\n{example(seed, **options).source}")
                raise

    return lambda check: list(run(check))


@pytest.mark.parametrize("back_end", BACK_ENDS, ids=lambda each: each.name)
def test_outputs(back_end):
    def is_refused(each):
        *call, expected = each.case
        try:
            outputs = back_end.run(*call)
        except tx.Error:
            if not back_end.refusals:
                raise
            return True
        assert_outputs(outputs, expected)
        return False

    refused = each_example(back_end.share)(is_refused)
    assert sum(refused) <= np.ceil(back_end.refusals * len(refused))


def check_cost(each):
    kernel, operands, keywords, _ = each.case
    exact = kernel.trace(*operands, **keywords).cost()
    assert not exact.is_upper_bound
    counted = (each.read_from, each.written_to, each.flops)
    assert (exact.read_from, exact.written_to, exact.flops) == counted
    shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in operands]
    bound = kernel.trace(*shapes, **keywords).cost()
    ours, most = ([*c.read.values(), *c.written.values(), c.flops] for c in (exact, bound))
    assert np.less_equal(ours, most).all() and (bound.is_upper_bound or ours == most)


def test_cost_is_exact_for_arrays_and_a_bound_for_shapes():
    each_example(0.6)(check_cost)


def check_gradient(each):
    """For any weights w and direction v, grad(w · f) · v is w · (the change of f along v)."""
    kernel, operands, keywords, expected = each.case
    rng = np.random.default_rng(0)
    weights = [rng.choice([-2, -1, 0.5, 1], x.shape) for x in expected]

    def loss(floats):
        outputs = listed(kernel(*(floats.get(n, x) for n, x in enumerate(operands)), **keywords))
        return sum(jnp.vdot(w, x.astype("f4")) for w, x in zip(weights, outputs, strict=True))

    gradients = jax.jit(jax.grad(loss))({n: operands[n] for n in each.directions})
    terms = [np.asarray(gradients[n]) * direction for n, direction in each.directions.items()]
    wanted = sum(np.vdot(w, x) for w, x in zip(weights, each.tangents, strict=True))
    scale = 1 + sum(np.abs(term).sum() for term in terms)
    assert abs(sum(term.sum() for term in terms) - wanted) < 1e-4 * scale
    return wanted != 0


def test_gradients():
    assert np.mean(each_example(0.05, first=40)(check_gradient)) >= 0.5


def test_in_small_chunks_as_large_arrays_go(monkeypatch):
    """XLA takes a few tiles at a time, and adds their gradients in place."""
    monkeypatch.setattr("tilexplore.backends.xla.chunks.BUDGET_BYTES", 200)
    monkeypatch.setattr("tilexplore.backends.xla.loops.TOKEN_CELLS", 1)

    def check(each):
        *call, expected = each.case
        assert_outputs(called(*call), expected)
        check_gradient(each)

    each_example(0.025, first=10**6)(check)  # seeds that nothing else has compiled


def test_the_explorer_shows_each_moment():
    def check(each):
        kernel, operands, keywords, _ = each.case
        widget = tx.explore(kernel, *operands, **keywords)
        length = widget._session.explorer.length
        for moment in {length // 2, max(length - 1, 0)}:
            widget.update(moment=moment)
            assert widget.controls["moment"] == moment
        widget.close()

    each_example(0.06)(check)


def check_race(each):
    """What became of it: tracing refused it, `check` reported it, or it has none."""
    kernel, operands, keywords, expected = each.case
    try:
        traced = inside(kernel.trace(*operands, **keywords))
    except tx.Error as error:
        assert re.search("depend on their order|tile by tile and across tiles", str(error))
        return "refused"
    assert any(collisions(traced.program, traced.data)) == each.has_race
    if not each.has_race:
        assert_outputs(replayed(kernel, operands, keywords), expected)
    return "reported" if each.has_race else "none"


def test_a_race_is_refused_or_reported_and_nothing_else_is_reported():
    found = Counter(each_example(0.25, is_reckless=True)(check_race))
    assert found["none"] >= 0.4 * found.total()
    assert min(found["refused"], found["reported"]) >= found.total() // 20


FEATURES = """
    ragged, nested cut, bare axis, inner parallel, parallel adds, several passes, workspace,
    reads an earlier pass, batch, split axis, in place, buffer, scratch, reads a buffer, stage,
    when from positions, when from data, window from positions, window from data, gather, scatter,
    windowed store, dot, integer dot, semiring, reduction, rename, scan, argmax, coords, random,
    reversed, grouped, ordered, bf16, f16, i8, tf32, integer output, narrow output
"""


def test_every_feature_is_common_and_few_kernels_give_only_zeros():
    examples = [example(seed) for seed in range(90)]
    counts = Counter(feature for each in examples for feature in each.features)
    assert not {name for name in map(str.strip, FEATURES.split(",")) if counts[name] < 3}
    assert sum(any(x.any() for x in each.case.expected) for each in examples) >= 75
