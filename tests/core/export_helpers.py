"""Export a traced kernel, and run the file on arrays as they travel."""

import itertools
import runpy
import tempfile
from collections import Counter
from fractions import Fraction
from pathlib import Path

import jax
import ml_dtypes
import numpy as np

import tilexplore as tx

AVERAGED = ("read", "global")


def loaded(traced, **options):
    """The file's globals. Its class is `kernels`, and its entry point `run`."""
    with tempfile.TemporaryDirectory() as folder:
        path = traced.export(Path(folder) / "kernels.py", name="run", **options)
        return runpy.run_path(str(path))


def travelling(operand):
    if isinstance(operand, tx.View):
        return [part for leaf in jax.tree.leaves(operand.buffer) for part in travelling(leaf)]
    array = np.asarray(operand)
    if array.dtype in (ml_dtypes.int4, ml_dtypes.uint4):
        return [array.astype("i1" if array.dtype == ml_dtypes.int4 else "u1")]
    is_foreign = array.dtype.type.__module__ == "ml_dtypes"
    return [array.view(f"u{array.itemsize}") if is_foreign else array]


def run_exported(traced, file=None):
    """Its results, after checking that the bytes that it moved are those of the cost."""
    file, bits = file or loaded(traced), Counter()

    class Counting(file["Space"]):
        def read(self, cells):
            bits["read", cells.block.space] += cells.bits
            return super().read(cells)

        def write(self, cells, values):
            bits["written", cells.block.space] += cells.bits
            super().write(cells, values)

    memory = file["Memory"](spaces={"global": Counting(), "shared": Counting()})
    tiles = {name[4:]: traced.keywords[name[4:]] for name in file["kernels"].tile_sizes}
    inputs = traced._call.kernel._for_export(traced)._data
    arguments = [part for each in inputs for part in travelling(each)]
    results = file["kernels"](tiles).run(*arguments)
    np.testing.assert_equal(file["kernels"](tiles, memory).run(*arguments), results)
    listed, cost = results if isinstance(results, tuple) else [results], traced.cost()
    # Where tiles and quantization blocks do not line up, the cost reads scales on average.
    packings = [each.packing for each in traced._program.operands if each.packing]
    is_average = any(isinstance(packing.value_bits, Fraction) for packing in packings)
    for way, tier in itertools.product(("read", "written"), cost.read):
        if any(each.size for each in listed) and not (is_average and (way, tier) == AVERAGED):
            assert -(-bits[way, tier] // 8) == getattr(cost, way)[tier], (way, tier)
    types = [tx.dtypes.numpy_dtype(each.dtype) for each, _ in traced._program.results]
    typed = [each.view(dtype) for each, dtype in zip(listed, types, strict=True)]
    return tuple(typed) if typed[1:] else typed[0]
