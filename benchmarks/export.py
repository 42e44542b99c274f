"""An exported kernel against NumPy."""

import itertools
import runpy
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import tilexplore as tx
from benchmarks.measure import Result, medians


def _by_hand(a: np.ndarray, b: np.ndarray, tile: int = 128) -> np.ndarray:
    """The same copies and products, with no tables or checks between them."""
    c, tiles = np.zeros_like(a), [slice(n, n + tile) for n in range(0, len(a), tile)]
    for m, n in itertools.product(tiles, tiles):
        acc = np.zeros((tile, tile), a.dtype)
        for k in tiles:
            acc += a[m, k].copy() @ b[k, n].copy()
        c[m, n] = acc
    return c


def exported() -> Iterator[Result]:
    a, b = np.random.default_rng(0).normal(size=(2, 1024, 1024)).astype(np.float32)
    with tempfile.TemporaryDirectory() as folder:
        path = tx.kernels.matmul.trace(a, b).export(Path(folder) / "tiled.py")
        matmul = runpy.run_path(str(path))["tiled"]().matmul
    np.testing.assert_allclose(matmul(a, b), a @ b, atol=1e-3)
    ours, theirs, bare = medians(
        lambda: matmul(a, b), lambda: np.matmul(a, b), lambda: _by_hand(a, b), rounds=25
    )
    yield Result("Exported matmul, 1024³ f32", ours, theirs, "np.matmul", 3)
    yield Result("Exported matmul, 1024³ f32", ours, bare, "the same tiles by hand", 1.5)
