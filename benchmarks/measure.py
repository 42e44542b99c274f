"""Timing, and one row of results."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np


@dataclass(frozen=True)
class Result:
    """With `faster`, the peer must cost `target` times ours; without, ours at most that of the
    peer."""

    work: str
    ours: float
    peer: float
    peer_name: str
    target: float
    faster: bool = False
    unit: str = "ms"

    @property
    def ratio(self) -> float:
        return self.peer / self.ours if self.faster else self.ours / self.peer

    @property
    def met(self) -> bool:
        return self.ratio >= self.target if self.faster else self.ratio <= self.target

    def __str__(self) -> str:
        ratio = (
            f"{self.ratio:,.{int(self.ratio < 10)}f}x faster"
            if self.faster
            else f"{self.ratio:.2f}x"
        )
        target = f"{self.target:g}x faster" if self.faster else f"within {self.target:g}x"
        costs = f"{self.ours:,.1f} {self.unit} | {self.peer_name}: {self.peer:,.1f} {self.unit}"
        return f"| {self.work} | {costs} | {ratio} | {target}{'' if self.met else ', MISSED'} |"


def normal(*shape: int) -> jax.Array:
    return jnp.asarray(np.random.default_rng(shape).standard_normal(shape, np.float32))


def ready(work: Callable[[], object]) -> Callable[[], object]:
    """The same work, which waits until JAX has done it."""
    return lambda: jax.block_until_ready(work())  # type: ignore[no-untyped-call]


def once(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - start)


def medians(*works: Callable[[], object], rounds: int = 9) -> list[float]:
    """Milliseconds for each, taking turns so that a busy spell hits all alike. One warm-up."""
    times = [[once(work) for work in works] for _ in range(rounds + 1)][1:]
    return [statistics.median(column) for column in zip(*times, strict=True)]
