"""Every shipped kernel, launched from JAX and from its exported file, against XLA."""

import subprocess
import sys

import numpy as np
import pytest

import tilexplore as tx
from tests.core.test_export import SHIPPED
from tests.on_triton.helpers import assert_close, loaded, normal, run_file, text_of
from tilexplore.api.inside import inside

pytestmark = pytest.mark.usefixtures("triton")


def on_triton(traced):
    kernel, operands, keywords = inside(traced).call
    return kernel.on("triton")(*operands, **keywords)


@pytest.mark.parametrize("name", SHIPPED)
def test_it_agrees_with_xla(name):
    traced = SHIPPED[name](5, 7, 3, 3)
    assert_close(on_triton(traced), inside(traced).run())


@pytest.mark.parametrize("name", SHIPPED)
def test_its_file_serves_other_sizes(name):
    launcher = loaded(SHIPPED[name](3, 4, 5, 2))
    for sizes in (4, 3, 6), (0, 2, 1):
        traced = SHIPPED[name](*sizes, 2)
        operands = inside(inside(traced).kernel._for_export(traced)).data
        replayed = traced.replay().outputs.values()
        results = run_file(traced, operands, launcher)
        for ours, theirs in zip(results if type(results) is tuple else [results], replayed):  # noqa: B905
            assert_close(ours.reshape(theirs.shape), theirs)


def test_no_file_has_a_dead_line_or_needs_tilexplore(tmp_path):
    for name, make in SHIPPED.items():
        text = text_of(make(3, 4, 5, 2), machine="H100")
        assert "import tilexplore" not in text and "from tilexplore" not in text
        (tmp_path / f"{name}.py").write_text(text)
    # Unused imports, variables and arguments, undefined names, and long lines.
    command = ["ruff", "check", "--isolated", "--select=F,ARG,E501", "--line-length=100", tmp_path]
    result = subprocess.run([sys.executable, "-m", *command], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("dtype", ["f2", "i1", "i4", "u1"])
def test_a_product_in_each_type_is_numpys(dtype):
    a, b = (np.abs(3 * normal(*shape)).astype(dtype) for shape in ((20, 37), (37, 9)))
    product = tx.kernels.matmul.on("triton")(a, b, bm=16, bk=16)
    assert_close(
        product,
        (a.astype("f8") @ b.astype("f8")).astype("i8" if dtype != "f2" else dtype).astype(dtype),
        2e-3,
    )


@pytest.mark.parametrize("machine", [None, "H100"])
def test_descriptors_keep_batches_apart_at_a_ragged_edge(machine):
    a, b = normal(3, 20, 40, dtype="f2"), normal(3, 40, 24, dtype="f2")
    a[1] = np.inf
    traced = tx.kernels.matmul.trace(a, b, bm=16, bn=16, bk=16)
    assert ("a_desc.load" in text_of(traced, machine=machine)) == bool(machine)
    product = run_file(traced, [a, b], loaded(traced, machine=machine), bk=32)
    assert_close(product[::2], (a[::2].astype("f4") @ b[::2]).astype("f2"), 2e-3)
