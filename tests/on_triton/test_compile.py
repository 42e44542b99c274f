"""Compiling ahead of time, with no GPU."""

import jax
import jax.numpy as jnp
import pytest

import tilexplore as tx
from tests.core.test_export import SHIPPED
from tests.net.cases import case
from tests.on_triton.helpers import bf16, normal
from tilexplore import limits
from tilexplore.api.for_export import generalised
from tilexplore.backends.triton import compiler, module, targets
from tilexplore.backends.triton.launcher import Launcher

pytestmark = [pytest.mark.usefixtures("triton"), pytest.mark.slow]
K, SQUARE, HEADS = tx.kernels, bf16(4096, 4096), bf16(4, 4096, 16, 128)
TUNED = {
    "matmul": lambda: K.matmul.trace(SQUARE, SQUARE, bk=64, depth=3, group=8),
    "attention": lambda: K.attention.trace(HEADS, HEADS, HEADS, bk=64, depth=2),
    "causal": lambda: K.attention.trace(HEADS, HEADS, HEADS, causal=True, bk=64, depth=2),
}


def used(built):
    return {name for name, each in built.features.items() if each.is_used}


@pytest.mark.parametrize("machine", ["A100", "H100"])
@pytest.mark.parametrize("name", SHIPPED)
def test_every_shipped_kernel_compiles(name, machine):
    built = SHIPPED[name](5, 8, 4, 2).compile(machine, threads=128)
    assert {"A100": ".target sm_80", "H100": ".target sm_90"}[
        machine
    ] in built.ptx and built.registers > 0


@pytest.mark.parametrize("seed", range(8))
def test_the_file_of_a_random_kernel_compiles_with_its_sizes_free(seed):
    kernel, operands, keywords, _ = case(seed)
    general, names = generalised(kernel.trace(*operands, **keywords)), module.file_names()
    made = Launcher(general, names.new("run"), targets.target("H100"), names).module
    binaries = compiler.finished(compiler.compiling(made, module.text_of(made.lines), warps=1))
    assert [each.registers > 0 for each in binaries] == [True] * len(made.launches)


@pytest.mark.parametrize(
    "machine, product, copy",
    [("A100", "mma.sync", "cp.async.cg"), ("H100", "wgmma.mma_async", "cp.async.bulk.tensor")],
)
@pytest.mark.parametrize("name", TUNED)
def test_bf16_products_use_tensor_cores_and_asynchronous_copies(name, machine, product, copy):
    built = TUNED[name]().compile(machine)
    assert product in built.ptx and copy in built.ptx
    assert built.spills == 0 and not built.notes
    assert used(built) == {"tensor cores", "pipelining", *["TMA"] * (machine == "H100")}


@pytest.mark.parametrize("machine, product", [("B200", "tcgen05.mma"), ("MI300X", "v_mfma")])
def test_newer_and_other_gpus(machine, product):
    built = TUNED["matmul"]().compile(machine)
    assert product in built.ptx and product in built.features["tensor cores"].detail
    assert 0 < built.registers <= 512 and built.spills == 0


def test_the_figures_and_layouts_follow_from_the_tiles():
    built = TUNED["matmul"]().compile("H100", threads=128)
    # Three buffers of two bf16 tiles, and their barriers. The accumulator is 128 f32 a thread.
    assert 0 <= built.shared_bytes - 3 * 2 * 128 * 64 * 2 < 1024 and 128 < built.registers < 200
    acc, a, b = built.layouts
    assert [(each.name, each.tier, each.buffers) for each in (acc, a, b)] == [
        ("acc", "registers", 1),
        ("a", "shared", 3),
        ("b", "shared", 3),
    ]
    assert tx.layout(acc.text)(register=1, lane=5, warp=1) == (17, 3)
    assert tx.equivalent(a.text, "Sw<3,3,3> o 0 o (128,64):(64,1)")
    assert "128 threads" in repr(built) and "BLOCK_K: tl.constexpr = 64" in built.source


def test_it_says_why_a_feature_is_unused():
    built = K.matmul.trace((64, 64), (64, 64), bm=16, bn=16, bk=16).compile("A100")
    assert not used(built)
    reasons = " ".join(each.detail for each in built.features.values())
    assert all(each in reasons for each in ("multiplies in f32", "A100 has none", "depth=3"))


def test_spills_and_a_block_that_cannot_start_are_reported():
    built = K.matmul.trace(SQUARE, SQUARE, bm=256, depth=3).compile("L4", threads=128)
    assert built.spills > 0 and "cannot start" in built.notes[0] and "99 KiB" in repr(built)


def test_a_quantized_operand_and_libdevice_compile():
    @tx.kernel("m k, n k -> m n")
    def layer(x, w, out):
        for block in tx.parallel(m=16, n=32):
            acc = block.zeros("m n")
            for step in block.walk(k=32):
                acc += tx.dot(x[step], w[step].astype("bf16"), over="k")
            out[block] = tx.apply(lambda y: jnp.arctan(jax.nn.gelu(y, False)) ** y, acc)

    for scheme, machine in ("nvfp4", "A100"), ("mxfp4", "MI300X"):
        built = layer.trace(bf16(16, 64), tx.quantize(normal(64, 64), scheme)).compile(machine)
        assert "tensor cores" in used(built)


def test_a_compiler_that_takes_too_long_is_stopped(monkeypatch):
    monkeypatch.setattr(limits, "COMPILE_SECONDS", 0)
    with pytest.raises(tx.Error, match="stopped after 0 seconds"):
        K.copy.trace((8,)).compile()
