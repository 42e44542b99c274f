"""Layouts need neither JAX nor ml_dtypes, and JAX knows our classes whenever it is imported."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
HEAVY = "print(sorted({'jax', 'ml_dtypes'} & set(sys.modules)))"


def printed(code):
    command = [sys.executable, "-c", f"import sys\n{code}"]
    return subprocess.check_output(command, text=True, cwd=Path(__file__).parents[1]).strip()


def test_maps_notations_models_and_their_explorers_import_neither():
    code = """
import tilexplore as tx
from tilexplore.site.front import EXAMPLES
from tilexplore.ui.explorers.choose import explorer_for
tensor = tx.TensorMap((64, 64), dtype="bf16", box=(16, 64), swizzle=128)
tile = tx.layout("(16,64):(64,1)", dtype="f8e4m3")
for each in (
    *EXAMPLES.values(),
    tensor,
    tx.algebra.zipped_divide("(4,10):(10,1)", (2, 4)),
    tx.fragment("m16n8k16", "c"),
    tx.bank_conflicts(tile, "columns"),
    tx.suggest_layouts(tile, read="columns")[0].layout,
):
    assert explorer_for(each).scene().title
"""
    assert printed(code + HEAVY) == "[]"


@pytest.mark.parametrize("order", ["{ours}\nimport jax", "import jax\n{ours}"])
def test_a_view_is_a_pytree_whichever_is_imported_first(order):
    ours = "import numpy as np, tilexplore as tx\nview = tx.View(np.arange(4.0), '(2,2):(1,2)')"
    use = "\nprint(jax.jit(lambda v: v.read())(view).tolist())"
    assert printed(order.format(ours=ours) + use) == "[[0.0, 2.0], [1.0, 3.0]]"


def test_without_jax_a_kernel_is_refused_by_name():
    code = """
sys.modules.update(jax=None, ml_dtypes=None)
import tilexplore as tx
try:
    tx.kernels
except tx.Error as error:
    print(tx.layout("(4,6):(6,1)")(1, 2), error)
"""
    assert printed(code).startswith("8 This needs JAX")
