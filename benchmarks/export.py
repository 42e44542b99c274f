"""An exported kernel against NumPy."""

import runpy
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import tilexplore as tx
from benchmarks.measure import Result, medians


def exported() -> Iterator[Result]:
    a, b = np.random.default_rng(0).normal(size=(2, 1024, 1024)).astype(np.float32)
    with tempfile.TemporaryDirectory() as folder:
        path = tx.kernels.matmul.trace(a, b).export(Path(folder) / "tiled.py")
        matmul = runpy.run_path(str(path))["tiled"]().matmul
    np.testing.assert_allclose(matmul(a, b), a @ b, atol=1e-3)
    ours, theirs = medians(lambda: matmul(a, b), lambda: np.matmul(a, b), rounds=25)
    yield Result("Exported matmul, 1024³ f32", ours, theirs, "np.matmul", 3)
