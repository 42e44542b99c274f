"""Run Triton's kernels: in its interpreter, or with TILEXPLORE_GPU set, on the GPU."""

import importlib.util
import os
import runpy
import tempfile
from pathlib import Path

import jax
import ml_dtypes
import numpy as np
import pytest

import tilexplore as tx

HAS_GPU = bool(os.environ.get("TILEXPLORE_GPU"))
DEVICE = "cuda" if HAS_GPU else "cpu"


def require_triton():
    """CI installs both, so there a missing one fails."""
    if not os.environ.get("CI") and not all(map(importlib.util.find_spec, ["triton", "torch"])):
        pytest.skip("Triton and PyTorch are not installed: run make triton")


def normal(*shape, dtype="f4"):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(dtype)


def bf16(*shape):
    return jax.ShapeDtypeStruct(shape, "bfloat16")


def text_of(traced, **options):
    with tempfile.TemporaryDirectory() as folder:
        return traced.export(Path(folder) / "kernels.py", "triton", **options).read_text()


def loaded(traced, **options):
    """The launcher that it exports to."""
    require_triton()
    with tempfile.TemporaryDirectory() as folder:
        path = traced.export(Path(folder) / "kernels.py", "triton", name="run", **options)
        names = runpy.run_path(str(path))
        for each in names.values():  # the interpreter reads a function's file when first called
            getattr(each, "rewrite", lambda: None)()
        return names["run"]


def tensor(array):
    import torch

    array = np.array(array)
    if array.dtype in (ml_dtypes.int4, ml_dtypes.uint4):
        array = array.astype(f"{array.dtype.name[0]}1")
    cells = torch.from_numpy(array.reshape(-1).view("u1").copy())
    dtype = getattr(torch, array.dtype.name)
    return (cells.view(dtype) if array.size else cells.to(dtype)).reshape(array.shape).to(DEVICE)


def tensors(operand):
    """As a launcher takes it. Scales of 8 bits go as their bits."""
    if not isinstance(operand, tx.View):
        return [tensor(operand)]
    leaves = list(map(np.asarray, jax.tree.leaves(operand.buffer)))
    is_packed = len(leaves) > 1
    return [tensor(x.view("u1") if is_packed and x.itemsize == 1 else x) for x in leaves]


def array(result):
    import torch

    dtype = np.dtype(str(result.dtype).removeprefix("torch."))
    if not result.numel():
        return np.zeros(tuple(result.shape), dtype)
    return result.cpu().reshape(-1).view(torch.uint8).numpy().view(dtype).reshape(result.shape)


def run_file(traced, operands, launcher=None, **keywords):
    launcher = launcher or loaded(traced)
    results = launcher(*(part for each in operands for part in tensors(each)), **keywords)
    return tuple(map(array, results)) if isinstance(results, tuple) else array(results)


def assert_close(ours, theirs, error=2e-5):
    for got, wanted in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        got, wanted = (np.asarray(each).astype("f8") for each in (got, wanted))
        np.testing.assert_allclose(got, wanted, error, error)
