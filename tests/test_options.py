"""Every public option takes an array or a name with a control character, or refuses it properly."""

import dataclasses
import inspect
import re
import warnings
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.pallas import BlockSpec

import tilexplore as tx
from tests.on_triton.helpers import require_triton
from tests.test_public import LISTED

K = tx.kernels
X, Q = np.ones((4, 32), "f4"), np.ones((1, 4, 1, 16), "f4")
IMAGE = np.ones((1, 4, 4, 8), "f4")
ARRAYS = [np.array([1, 0]), np.array(["a", "b"]), np.zeros(0), jnp.ones((2, 2), bool)]
CONTROLS = ["\0", "\x1b", "\r"]
PLACED = {"element": "A, B", "A": 4, "B": 32}
ON_SLICES = {"cluster": "1", "slice": "1 # 64", "element": "A, B"}


def hbm():
    return tx.npu.Tensor(X, "hbm", **PLACED)


def saved():
    hbm().to_safetensors("saved.safetensors", "x", overwrite=True)
    return "saved.safetensors"


def call(function, *arguments, **keywords):
    return function, arguments, keywords


def in_a_kernel(method, *arguments, **keywords):
    """`method` finds the function, given a block and its tile."""

    def traced(*arguments, **keywords):
        @tx.kernel("m n -> m n")
        def kernel(x, out):
            for block in tx.parallel(m=4):
                found = method(block, x[block])(*arguments, **keywords)
                if inspect.isgenerator(found) or hasattr(found, "__next__"):
                    list(found)
                elif hasattr(found, "__enter__"):
                    with found:
                        pass
                out[block] = x[block]

        return kernel.trace(X).cost()

    return traced, arguments, keywords


def state(block):
    return tx.SoftmaxState.start(block, "m", "n")


def view():
    return tx.View(X)


def tile():
    return tx.BounceTile(np.ones((16, 16), "f4")).cmma_to_fragment()


def attention(kernel, **keywords):
    return call(kernel.trace, Q, Q, Q, causal=False, scale=None, mask=None, **keywords)


DESCRIPTOR = dict.fromkeys(["dtype", "packing", "interleave_bytes", "l2_promotion_bytes"])
# A good call of each. Its text, boolean and None arguments, defaults included, are then spoilt.
CALLS = {
    "kernel.check": lambda: call(K.copy.check, X, machine="H100"),
    "kernel.trace": lambda: call(K.copy.trace, X, out=True),
    "kernel.on": lambda: call(K.copy.on, "xla"),
    "mesh_traced.cost": lambda: call(tx.mesh.shard(K.copy, {"x": 2}, n="x").trace(X).cost),
    "npu_tile.tile": lambda: call(hbm().tile("A", 2).tile, "B", 8),
    "npu_tile.to": lambda: call(hbm().tile("A", 4).to, "hbm", element="A, B", engine=None),
    "npu_tile.write": lambda: call(hbm().tile("A", 4).write, hbm()),
    "region.coords": lambda: in_a_kernel(lambda b, _: b.coords, "m"),
    "region.full": lambda: in_a_kernel(lambda b, _: b.full, "m n", 1, "f32"),
    "region.parallel": lambda: in_a_kernel(lambda b, _: b.parallel, "n"),
    "region.scratch": lambda: in_a_kernel(
        lambda b, _: b.scratch, "m n", "f32", layout=None, swizzle=None
    ),
    "region.walk": lambda: in_a_kernel(lambda b, _: b.walk, "n"),
    "region.zeros": lambda: in_a_kernel(lambda b, _: b.zeros, "m n", "f32"),
    "sequencer.cycles": lambda: call(tx.npu.sequence(hbm().mapping, "A", "B").cycles, "f32"),
    "tile.astype": lambda: in_a_kernel(lambda _, t: t.astype, "f16"),
    "tile.load": lambda: in_a_kernel(lambda _, t: t.load, lanes=None),
    "tile.scan": lambda: in_a_kernel(lambda _, t: t.scan, "n", jax.numpy.add, reverse=False),
    "tile.stage": lambda: in_a_kernel(lambda _, t: t.stage, None, swizzle=None, lanes=None),
    "tile.sum": lambda: in_a_kernel(lambda _, t: t.sum, "n"),
    "tile.take": lambda: in_a_kernel(lambda _, t: t.take, "n", 0, fill=None),
    "tile.within": lambda: in_a_kernel(lambda _, t: t.within, "n", 0, 4),
    "traced.check": lambda: call(K.copy.trace(X).check),
    "traced.compile": lambda: require_triton() or call(K.copy.trace(X).compile),
    "pallas.cost": lambda: call(tx.explore(BlockSpec((8,), lambda i: i), (8,), grid=1).value.cost),
    "traced.cost": lambda: call(K.copy.trace(X).cost),
    "traced.export": lambda: call(K.copy.trace(X).export, "a.py", name="copy"),
    "tx.BounceTile": lambda: call(tx.BounceTile, np.ones((16, 16), "f4")),
    "tx.BounceTile.scale_and_mask": lambda: call(tile().scale_and_mask, 1.0),
    "tx.BounceTile.softmax": lambda: call(tile().softmax, tile()),
    "tx.Exercise": lambda: call(tx.Exercise, "Which?", "rows", hints="Not columns."),
    "tx.Exercise.check": lambda: call(tx.exercise("broadcast").check, "4:1"),
    "tx.FunctionMap": lambda: call(tx.FunctionMap, lambda i: i, (4,)),
    "tx.Im2colMap": lambda: call(tx.Im2colMap, IMAGE, lower=(0, 0), upper=(0, 0), **DESCRIPTOR),
    "tx.Im2colMap.from_convolution": lambda: call(
        tx.Im2colMap.from_convolution, IMAGE, 2, padding="SAME"
    ),
    "tx.Layout": lambda: call(tx.Layout, (4, 8)),
    "tx.LinearLayout": lambda: call(tx.LinearLayout, {"lane": [(1,), (2,)]}, (4,)),
    "tx.Machine": lambda: call(tx.Machine, "Mine", tx.machine("H100").tiers, {"f32": 1e12}),
    "tx.Map.vector_width": lambda: call(tx.layout("(4,8):(8,1)").vector_width),
    "tx.Quantized": lambda: call(
        tx.Quantized, np.ones((4, 32), "i1"), np.ones((), "f4"), tx.Scheme()
    ),
    "tx.Quantized.frombytes": lambda: call(tx.Quantized.frombytes, bytes(18), "q4_0", (32,)),
    "tx.Scheme": lambda: call(tx.Scheme),
    "tx.Scheme.named": lambda: call(tx.Scheme.named, "q4_0"),
    "tx.SoftmaxState.row_max": lambda: in_a_kernel(
        lambda b, t: lambda over: state(b).row_max(t, over), "n"
    ),
    "tx.SoftmaxState.scale_and_mask": lambda: in_a_kernel(
        lambda _, t: lambda *rest: tx.SoftmaxState.scale_and_mask(t, *rest), 1, None, None
    ),
    "tx.SoftmaxState.start": lambda: in_a_kernel(
        lambda b, _: lambda *rest: tx.SoftmaxState.start(b, *rest), "m", "n", "f32"
    ),
    "tx.Swizzled": lambda: call(tx.Swizzled, tx.layout("f16[8,8]"), tx.Swizzle(1, 0, 3)),
    "tx.TensorMap": lambda: call(tx.TensorMap, X, (2, 8), machine="H100", **DESCRIPTOR),
    "tx.Tier": lambda: call(tx.Tier, 1024),
    "tx.View": lambda: call(tx.View, X.ravel(), "(4,8):(8,1)"),
    "tx.View.load": lambda: call(view().load, (0, 0)),
    "tx.View.read": lambda: call(view().pad(1).read),
    "tx.View.store": lambda: call(view().store, (0, 0), 1.0),
    "tx.Wrong": lambda: call(
        lambda *given: repr(
            tx.Exercise("?", 1, judge=lambda n: None if n else tx.Wrong(*given)).check(0)
        ),
        "No.",
        None,
    ),
    "tx.algebra.coalesce": lambda: call(tx.algebra.coalesce, "(4,8):(1,4)"),
    "tx.algebra.complement": lambda: call(tx.algebra.complement, "4:2"),
    "tx.algebra.composition": lambda: call(tx.algebra.composition, "8:1", "4:2"),
    "tx.algebra.local_partition": lambda: call(tx.algebra.local_partition, "8:1", "4:1", 1),
    "tx.algebra.local_tile": lambda: call(tx.algebra.local_tile, "8:1", 4, 1),
    "tx.algebra.recast_layout": lambda: call(
        tx.algebra.recast_layout, "gmem_ptr[16b] o 8:1", "f32"
    ),
    "tx.algebra.tile_to_shape": lambda: call(tx.algebra.tile_to_shape, "4:1", (8, 2)),
    "tx.algebra.logical_divide": lambda: call(tx.algebra.logical_divide, "8:1", "4:2"),
    "tx.bank_conflicts": lambda: call(tx.bank_conflicts, "f16[64,64]", "ldmatrix.x4"),
    "tx.chain": lambda: call(tx.chain, "4:1", "4:1"),
    "tx.coalescing": lambda: call(tx.coalescing, "f32[32,32]", "rows"),
    "tx.convert": lambda: call(tx.convert, "(4,8):(8,1)", "c++"),
    "tx.dot": lambda: in_a_kernel(
        lambda _, t: lambda **rest: tx.dot(t, t, **rest), over="n", dtype=None, semiring="+,*"
    ),
    "tx.equivalent": lambda: call(tx.equivalent, "4:1", "4:1"),
    "tx.exercise": lambda: call(tx.exercise, "broadcast"),
    "tx.explain": lambda: call(tx.explain, "4:1", 1),
    "tx.fake_quantize": lambda: call(tx.fake_quantize, X, "q4_0"),
    "tx.fragment": lambda: call(tx.fragment, "mma.m16n8k16"),
    "tx.kernel": lambda: call(
        lambda *given: tx.kernel(*given)(K.copy.__wrapped__).trace(X[0]), "n -> n", None, "f32"
    ),
    "tx.kernels.attention": lambda: attention(K.attention, local_window_size=None, lse=False),
    "tx.kernels.attention_block_sparse": lambda: call(
        K.attention_block_sparse.trace, Q, Q, Q, np.zeros((1, 1), "i4"), causal=False
    ),
    "tx.kernels.attention_keys_outer": lambda: attention(K.attention_keys_outer),
    "tx.kernels.attention_naive": lambda: attention(K.attention_naive),
    "tx.kernels.attention_paged": lambda: call(
        K.attention_paged.trace, Q, Q, Q, np.zeros((1, 1), "i4"), causal=False, scale=None
    ),
    "tx.kernels.attention_simple": lambda: call(K.attention_simple.trace, Q, Q, Q, causal=False),
    "tx.kernels.attention_split_kv": lambda: attention(K.attention_split_kv),
    "tx.kernels.attention_warps": lambda: attention(
        K.attention_warps, route="mma", layout="contiguous"
    ),
    "tx.kernels.convolution": lambda: call(
        K.convolution.trace, IMAGE, np.ones((2, 2, 8, 8), "f4"), padding="SAME"
    ),
    "tx.kernels.layer_norm": lambda: call(K.layer_norm.trace, X, None, None),
    "tx.layout": lambda: call(tx.layout, "(4,8):(8,1)"),
    "tx.load_tensor": lambda: call(tx.load_tensor, saved(), "x"),
    "tx.machine": lambda: call(tx.machine, "H100"),
    "tx.mapping": lambda: call(tx.mapping, "A", A=4),
    "tx.mesh.ring_attention": lambda: call(tx.mesh.ring_attention, {"x": 2}, "x", h=None),
    "tx.mesh.shard": lambda: call(tx.mesh.shard, K.copy, {"x": 2}, n="x"),
    "tx.mesh.transfer": lambda: call(tx.mesh.transfer, *["[2] Mesh(x=2) P()"] * 2),
    "tx.npu.Allocator.free": lambda: call(
        lambda name: (memory := tx.npu.Allocator()).place(hbm(), "x") and memory.free(name), "x"
    ),
    "tx.npu.Allocator.place": lambda: call(tx.npu.Allocator().place, hbm(), "x"),
    "tx.npu.Tensor": lambda: call(tx.npu.Tensor, X, **PLACED),
    "tx.npu.Tensor.from_safetensors": lambda: call(
        tx.npu.Tensor.from_safetensors, saved(), "x", dtype="f32", **PLACED
    ),
    "tx.npu.Tensor.frombytes": lambda: call(
        tx.npu.Tensor.frombytes, X.tobytes(), dtype="f32", **PLACED
    ),
    "tx.npu.Tensor.gather": lambda: call(
        hbm().gather,
        tx.npu.Tensor(np.zeros(2, "i4"), "hbm", element="K", K=2),
        **ON_SLICES | {"element": "K, B"},
    ),
    "tx.npu.Tensor.reshape": lambda: call(hbm().reshape, element="C", C=128),
    "tx.npu.Tensor.shuffle": lambda: call(hbm().to("dm", **ON_SLICES).shuffle, "cluster", [0]),
    "tx.npu.Tensor.tile": lambda: call(hbm().tile, "A", 2),
    "tx.npu.Tensor.to": lambda: call(hbm().to, "dm", **ON_SLICES),
    "tx.npu.Tensor.to_safetensors": lambda: call(hbm().to_safetensors, "a.safetensors", "x"),
    "tx.npu.check_dma": lambda: call(tx.npu.check_dma, hbm().mapping, "A, B"),
    "tx.npu.index": lambda: call(tx.npu.index, "i![A: 1]", A=4),
    "tx.npu.sequence": lambda: call(tx.npu.sequence, hbm().mapping, "A", "B"),
    "tx.parallel": lambda: in_a_kernel(lambda *_: tx.parallel, "n"),
    "tx.quantize": lambda: call(tx.quantize, X, "q4_0"),
    "tx.size": lambda: in_a_kernel(lambda *_: tx.size, "n"),
    "tx.suggest_layouts": lambda: call(tx.suggest_layouts, "f32[32,8]", count=1),
    "tx.tune": lambda: call(tx.tune, K.copy, X[0, :2], bn=1),
    "tx.when": lambda: in_a_kernel(
        lambda b, _: lambda **rest: tx.when(b.start("m") > 0, **rest), shortcut=False
    ),
    "widget.save": lambda: call(tx.explore("2:1").save, "a.html"),
}


def spoilt_calls(function, arguments, keywords):
    """Each call that differs from the good one in one option."""
    bound = inspect.signature(function).bind(*arguments, **keywords)
    bound.apply_defaults()
    given = dict(enumerate(bound.args)) | bound.kwargs
    for key, good in given.items():
        if isinstance(good, str | bool | None):
            text = good if isinstance(good, str) else "a"
            texts = [f"{text[:1]}{each}{text[1:]}" for each in CONTROLS]
            for bad in [*ARRAYS, np.array(good), np.array([good]), *texts]:
                changed = given | {key: bad}
                listed = [changed.pop(n) for n in range(len(bound.args))]
                yield f"{key}={bad!r}", listed, changed


@pytest.mark.parametrize("name", CALLS)
def test_a_spoilt_option_works_or_is_refused(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    function, arguments, keywords = CALLS[name]()
    function(*arguments, **keywords)
    crashes, attempts = {}, list(spoilt_calls(function, arguments, keywords))
    for what, arguments, keywords in attempts:
        for made in Path().glob("a.*"):
            made.unlink()
        try:
            with warnings.catch_warnings(action="ignore"):
                repr(function(*arguments, **keywords))
        except tx.Error:
            pass
        except Exception as error:
            crashes[what] = repr(error)[:100]
    assert attempts and not crashes


def test_every_listed_option_is_swept():
    with_options = {
        line.partition("(")[0] for line in LISTED if re.search(r"=('|None|True|False)", line)
    }
    assert with_options - CALLS.keys() == {"tx.draw", "tx.explore"}


def function_named(name, function):
    function.__name__ = name
    return function


# These names reach pictures and files, and a control character would make an SVG unreadable.
NAMED = {
    "allocation": lambda name: tx.npu.Allocator().place(hbm(), name),
    "input": lambda name: tx.LinearLayout({name: [(1,)]}, (2,)),
    "output": lambda name: tx.LinearLayout({"lane": [(1,)]}, {name: 2}),
    "machine": lambda name: dataclasses.replace(tx.machine("H100"), name=name),
    "tier": lambda name: tx.Machine("Mine", {name: tx.Tier(8)}, {}),
    "level": lambda name: tx.Tier(8, levels=(name,)),
    "mesh axis": lambda name: tx.mesh.shard(K.copy, {name: 2}),
    "function": lambda name: tx.FunctionMap(function_named(name, lambda i: i), (4,)),
    "kernel": lambda name: tx.kernel("n -> n")(function_named(name, lambda x, out: None)),
    "tensor in a file": lambda name: hbm().to_safetensors("a.safetensors", name),
}


@pytest.mark.parametrize("make", NAMED.values(), ids=NAMED)
def test_a_name_may_be_any_text_but_control_characters(make, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make("größe 2")
    for each in [*CONTROLS, "\ud800"]:
        with pytest.raises(tx.Error, match=re.escape(repr(f"a{each}"))):
            make(f"a{each}")


def test_a_switch_takes_what_is_plainly_true_or_false():
    for value in (True, 1, np.True_, jnp.array(True)):
        assert view().load((9, 0), checked=value, fill=7) == 7
    for value in ("no", np.ones(1, bool)):
        with pytest.raises(tx.Error, match="checked must be True or False"):
            view().load((9, 0), checked=value)
