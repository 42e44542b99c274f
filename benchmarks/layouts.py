"""Offsets, stills, opening a huge layout, a dump or a grid, and reading views."""

import io
import itertools
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import tensor_layouts
from jax.experimental import pallas as pl
from tensor_layouts import viz

import tilexplore as tx
from benchmarks.measure import Result, medians, once
from tilexplore.machines import DATA


def swizzled(side: int) -> str:
    return f"Sw<3,3,3> o 0 o ({side},{side}):({side},1)"


def peer(side: int) -> Any:
    return tensor_layouts.compose(
        tensor_layouts.Swizzle(3, 3, 3), tensor_layouts.Layout((side, side), (side, 1))
    )


def offsets() -> Iterator[Result]:
    theirs, listed = peer(1024), []
    slow = once(lambda: listed.extend(theirs(row, col) for row, col in np.ndindex(1024, 1024)))
    assert tx.layout(swizzled(1024)).offsets().ravel().tolist() == listed
    (fast,) = medians(lambda: tx.layout(swizzled(1024)).offsets())
    yield Result("All offsets, swizzled 1024×1024", fast, slow, "tensor-layouts", 500, True)


def stills() -> Iterator[Result]:
    (fast,) = medians(lambda: tx.draw(swizzled(64)).savefig(io.BytesIO(), format="png"), rounds=5)
    with tempfile.TemporaryDirectory() as folder:
        slow = once(lambda: viz.draw_layout(peer(64), f"{folder}/peer.png"))
    yield Result("Labelled PNG, swizzled 64×64", fast, slow, "tensor-layouts", 20, True)


def opening() -> Iterator[Result]:
    def opener(side: int) -> Callable[[], object]:
        return lambda: tx.explore(swizzled(side))._repr_mimebundle_()

    def peak(side: int) -> float:
        tracemalloc.start()
        opener(side)()
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most / 2**20

    yield Result("Opening 65536×65536: time", *medians(opener(65536), opener(1024)), "1024×1024", 2)
    yield Result("Opening 65536×65536: memory", peak(65536), peak(1024), "1024×1024", 2, unit="MiB")


def dumps() -> Iterator[Result]:
    """Each copy of the module has sizes and a swizzle of its own, so that it has new layouts."""
    module, fresh = (DATA / "examples/transpose.ttgir").read_text(), itertools.count()

    def opener(copies: int) -> Callable[[], object]:
        kinds = itertools.cycle(itertools.product((32, 64, 128), (32, 64, 128), (1, 4, 8)))
        text = "".join(
            module.replace("32x32x", f"{rows}x{cols}x").replace("maxPhase = 1", f"maxPhase = {n}")
            for rows, cols, n in itertools.islice(kinds, copies)
        )
        return lambda: tx.explore(f"{text}// {next(fresh)}")._repr_mimebundle_()

    small, large = medians(opener(173), opener(1730), rounds=3)
    yield Result("Opening a dump of 5,000 lines", small, 1000, "one second", 1)
    yield Result("Opening a dump of 50,000 lines", large, small, "5,000", 10)


def pallas() -> Iterator[Result]:
    """A matmul's BlockSpecs. Each opening traces them afresh."""

    def opener(side: int) -> Callable[[], object]:
        maps = (lambda i, j, k: (i, k), lambda i, j, k: (k, j), lambda i, j, k: (i, j))
        *inputs, output = (pl.BlockSpec((128, 128), each) for each in maps)
        shapes, specs = [(128 * side, 128 * side)] * 3, {"in_specs": inputs, "out_specs": output}
        return lambda: tx.explore(*shapes, grid=(side,) * 3, **specs)._repr_mimebundle_()

    small, large = medians(opener(46), opener(100), rounds=3)
    yield Result("Opening a Pallas grid of 1,000,000 steps", large, 1000, "one second", 1)
    yield Result("Opening a Pallas grid of 1,000,000 steps", large, small, "100,000", 10)


def views() -> Iterator[Result]:
    buffer = jnp.arange(4096 * 4096, dtype=jnp.float32)
    view, read = tx.View(buffer, "(4096,4096):(4096,1)"), jax.jit(tx.View.read)

    def measure(name: str, ours: tx.View, plain: Callable[[jax.Array], jax.Array]) -> Result:
        theirs = jax.jit(plain)
        assert jnp.array_equal(read(ours), theirs(buffer))
        times = medians(
            lambda: read(ours).block_until_ready(),
            lambda: theirs(buffer).block_until_ready(),
            rounds=21,
        )
        return Result(f"`View.read`, 4096×4096 {name}", *times, "jax.numpy", 1.2)

    yield measure("transposed", view.T, lambda x: x.reshape(4096, 4096).T)
    yield measure(
        "tiled", view.tile((128, 128)), lambda x: x.reshape(32, 128, 32, 128).transpose(0, 2, 1, 3)
    )
    tpu = tx.View(buffer, "f32[4096,4096]{1,0:T(8,128)}")
    yield measure(
        "stored in XLA tiles",
        tpu,
        lambda x: x.reshape(512, 32, 8, 128).transpose(0, 2, 1, 3).reshape(4096, 4096),
    )
