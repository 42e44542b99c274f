"""The time model: L2 against a simulated cache, laws for every machine, and what it advises."""

import dataclasses
import json
import re
import tomllib
from collections import OrderedDict

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilexplore as tx
from benchmarks import fit
from tilexplore import machines
from tilexplore.analysis import timing

K = tx.kernels
NAMES = [name for name in machines.known() if name != "RNGD"]
LARGE = {"bm": 128, "bn": 256, "bk": 64, "depth": 3}


def shaped(*shape, dtype="float16"):
    return jax.ShapeDtypeStruct(shape, dtype)


def matmul(m, k, n, dtype="float16", **tiles):
    return K.matmul.trace(shaped(m, k, dtype=dtype), shaped(k, n, dtype=dtype), **tiles)


def with_tier(machine, name, **changes):
    tier = dataclasses.replace(machine.tiers[name], **changes)
    return dataclasses.replace(machine, tiers={**machine.tiers, name: tier})


def simulated(launch, k, capacity):
    """The bytes of 64x64 tiles that miss an LRU cache, when each wave walks along k in step."""
    cache, missed = OrderedDict(), 0
    for wave in range(launch.waves):
        blocks = [list(launch.grid.block(n).values()) for n in launch.blocks_of(wave)]
        reads = [e for s in range(k // 64) for m, n in blocks for e in (("a", m, s), ("b", n, s))]
        for tile in [*reads, *(("c", m, n) for m, n in blocks)]:
            missed += cache.pop(tile, 64 * 64 * 2)
            cache[tile] = 0
            if len(cache) * 64 * 64 * 2 > capacity:
                cache.popitem(last=False)
    return missed


@tx.kernel("m k, k n -> m n")
def ordered(a, b, c, *, order):
    for block in order(tx.parallel(m=64, n=64)):
        acc = block.zeros("m n", "f32")
        for step in block.walk(k=64):
            acc += tx.dot(a[step].stage(), b[step].stage(), over="k")
        c[block] = acc


ORDERS = {
    "rows": lambda blocks: blocks,
    "grouped": lambda blocks: blocks.grouped(m=4),
    "columns": lambda blocks: blocks.ordered(tx.Layout((32, 32), (1, 32))),
    "squares": lambda blocks: blocks.ordered(tx.Layout(((4, 8), (4, 8)), ((1, 16), (4, 128)))),
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("l2_mib", [0.5, 64])
def test_hbm_bytes_are_those_of_a_simulated_cache(order, l2_mib):
    small = with_tier(tx.machine("H100"), "shared", count=13)
    small = with_tier(
        dataclasses.replace(small, max_blocks=1), "l2", capacity_bytes=int(l2_mib * 2**20)
    )
    traced = ordered.trace(shaped(2048, 1024), shaped(1024, 2048), order=ORDERS[order])
    cost = traced.cost(small)
    expected = simulated(cost._launches[0], 1024, l2_mib * 2**20)
    assert cost.waves == 79
    # The closed form is a mean over where a wave may start.
    assert cost.hbm_bytes == pytest.approx(expected, rel=0.05 if l2_mib < 1 else 1e-9)


def test_grouping_cuts_hbm_traffic_and_not_the_counts():
    rows, grouped = (matmul(16384, 16384, 16384, **LARGE, group=g).cost() for g in (1, 16))
    assert rows.read == grouped.read
    assert 3 * 2 * 16384**2 < grouped.hbm_bytes < rows.hbm_bytes / 3


def test_a_wave_touches_the_rows_and_columns_of_its_blocks():
    (launch,) = matmul(8192, 512, 8192, **LARGE, group=12).cost()._launches
    a, b, c = launch.touched_by(0)
    assert a.boxes == [(range(128 * n, 128 * n + 128), range(512)) for n in range(12)]
    assert b.boxes == [(range(512), range(256 * n, 256 * n + 256)) for n in range(11)]
    assert (a.bytes, b.bytes) == (12 * 128 * 512 * 2, 11 * 256 * 512 * 2)
    assert c.is_write and len(c.boxes) == 132


SIZES, TILES = st.integers(1, 20_000), st.sampled_from([1, 8, 24, 64, 128, 256])
PEAKS = {"float16": "bf16", "float32": "f32", "int8": "i8"}


@given(
    st.sampled_from(NAMES),
    st.tuples(SIZES, SIZES, SIZES),
    st.sampled_from(list(PEAKS)),
    st.fixed_dictionaries(
        {"bm": TILES, "bn": TILES, "bk": TILES, "depth": st.integers(1, 5), "group": TILES}
    ),
    st.sampled_from([32, 128, 1024]),
)
def test_no_time_beats_a_peak(name, shape, dtype, tiles, threads):
    machine, (m, k, n) = tx.machine(name), shape
    cost = matmul(m, k, n, dtype, **tiles).cost(machine, threads=threads)
    once = (m * k + k * n + m * n) * np.dtype(dtype).itemsize
    assert once <= cost.hbm_bytes <= cost.read["global"] + cost.written["global"]
    assert cost.seconds >= 2 * m * k * n / machine.peak_flops[PEAKS[dtype]]
    assert cost.seconds >= cost.hbm_bytes / machine.tiers["global"].bytes_per_second
    on_chip = cost.read["shared"] + cost.written["shared"]
    assert cost.seconds >= on_chip / timing.bandwidth(machine, "shared")
    # The formulas keep to this themselves, and not by a clamp at the end.
    assert cost._launches[0].seconds >= max(cost.seconds_for.values())
    assert cost.machine.name in repr(cost)
    assert ("l2" in machine.tiers) == (cost.seconds_for["l2"] > 0)


@given(st.sampled_from(NAMES), st.integers(1, 5000), st.integers(1, 5000), TILES, st.booleans())
def test_attention_beats_no_peak_and_reads_each_operand(name, queries, keys, tile, causal):
    machine, q, k = tx.machine(name), shaped(queries, 4, 64), shaped(keys, 2, 64)
    cost = K.attention.trace(q, k, k, bq=max(tile, 8), causal=causal).cost(machine)
    seen = min(queries, keys) if causal else keys
    assert 2 * 64 * (8 * queries + 4 * seen) <= cost.hbm_bytes
    assert cost.hbm_bytes <= cost.read["global"] + cost.written["global"]
    assert cost._launches[0].seconds >= cost.flops / machine.peak_flops["bf16"]
    assert cost._launches[0].seconds >= max(cost.seconds_for.values())


def test_a_large_matmul_is_near_its_published_rate():
    cost = matmul(8192, 16384, 8192, **LARGE, group=8).cost("H100")
    assert cost.bound == "compute"
    assert cost.flops / cost.seconds == pytest.approx(674e12, rel=0.15)


def test_one_block_more_than_a_wave_takes_another():
    full, over = (matmul(128 * m, 4096, 256 * n, **LARGE).cost() for m, n in [(12, 11), (19, 7)])
    assert (full.waves, over.waves) == (1, 2)
    assert over.seconds > 1.5 * full.seconds
    assert over.bound == "parallelism"
    assert "133 blocks take 2 waves on 132 SMs" in repr(over)


def test_depth_and_other_blocks_hide_latency():
    alone = dataclasses.replace(tx.machine("H100"), max_blocks=1)
    shallow, double, deep = (matmul(4096, 4096, 4096, bk=32, depth=d) for d in (1, 2, 4))
    assert shallow.cost(alone).bound == "latency"
    assert "raise depth from 1" in repr(shallow.cost(alone))
    assert shallow.cost(alone).seconds > 1.5 * double.cost(alone).seconds
    assert double.cost(alone).seconds > deep.cost(alone).seconds
    assert shallow.cost(alone).seconds > 1.5 * shallow.cost().seconds


def test_splitting_the_keys_fills_the_machine_and_takes_a_second_launch():
    q, k = shaped(1, 8, 128), shaped(65536, 2, 128)
    one, many = (K.attention_split_kv.trace(q, k, k, splits=n).cost() for n in (1, 64))
    assert one.bound == "parallelism" and one.seconds > 5 * many.seconds
    assert "in launch 1, 2 blocks leave 130 of 132 SMs idle" in repr(one)
    assert [each.grid.blocks for each in many._launches] == [128, 2]
    assert many.seconds == pytest.approx(sum(each.seconds for each in many._launches))


def test_the_longest_block_sets_the_time_of_one_wave():
    q = shaped(8192, 1, 64)
    causal, full = (K.attention.trace(q, q, q, causal=c).cost() for c in (True, False))
    assert causal.flops < 0.52 * full.flops
    assert causal.seconds > 0.9 * full.seconds


def test_a_product_is_padded_to_the_instruction():
    thin, whole = (matmul(4096, 4096, 4096, bk=bk).cost("A100") for bk in (1, 64))
    assert thin.seconds_for["compute"] == pytest.approx(16 * whole.seconds_for["compute"])
    assert thin.seconds > 10 * whole.seconds
    short = matmul(4096, 4096, 4096, bm=32).cost("H100")
    assert short.seconds_for["compute"] == pytest.approx(short.flops / 989e12 / 0.62)


@pytest.mark.parametrize(
    ("name", "left", "right", "peak"),
    [
        ("H100", "uint8", "uint8", 1979e12),
        ("H100", "int4", "int4", 1979e12),
        ("A100", "int4", "int4", 1248e12),
        ("A100", "float8_e4m3fn", "float8_e4m3fn", 312e12),
        ("H100", "bfloat16", "int4", 989e12),
        ("H100", "bfloat16", "float32", 67e12),
        ("H100", "int32", "int8", 67e12),
    ],
)
def test_a_product_is_priced_by_its_types(name, left, right, peak):
    @tx.kernel("m k, k n -> m n", dtype="f32")
    def product(a, b, c):
        c[...] = tx.dot(a.stage(), b.stage(), over="k")

    cost = product.trace(shaped(128, 128, dtype=left), shaped(128, 128, dtype=right)).cost(name)
    assert cost.seconds_for["compute"] == pytest.approx(cost.flops / peak)


@pytest.mark.parametrize(("dtype", "peak"), [("bfloat16", 989e12), ("float32", 67e12)])
def test_quantized_weights_take_the_type_of_their_partner(dtype, peak):
    weights = tx.quantize(np.ones((256, 256), "f4"), "int4")
    cost = K.matmul.trace(shaped(256, 256, dtype=dtype), weights).cost()
    assert cost.seconds_for["compute"] == pytest.approx(cost.flops / peak)
    assert cost.seconds_for["arithmetic"] > 0


def test_exponentials_and_conflicts_take_time():
    cost = K.softmax.trace((4096, 1024)).cost("A100")
    # An exp and a division for each cell.
    assert cost.seconds_for["exponentials"] == pytest.approx(2 * 4096 * 1024 / (108 * 16 * 1.41e9))
    clashing, padded = (K.transpose.trace((8192, 8192), pad=pad).cost() for pad in (0, 1))
    assert clashing.seconds_for["shared"] == pytest.approx(33 / 2 * padded.seconds_for["shared"])
    assert (clashing.bound, padded.bound) == ("shared", "global")
    assert "pad or swizzle" in repr(clashing)


def test_blackwell_keeps_accumulators_in_tensor_memory():
    traced = matmul(4096, 4096, 4096, **LARGE | {"depth": 1})
    cost = traced.cost("B200", threads=128)
    assert not traced.cost("H100", threads=128).fits
    assert cost.footprint["tensor memory"] == 128 * 256 * 4
    assert (cost.occupancy.blocks, cost.occupancy.limited_by) == (2, ("tensor memory",))
    assert "of tensor memory" in repr(matmul(4096, 64, 4096, bm=256, bn=512, bk=16).cost("B200"))


def test_a_machine_that_was_never_measured_says_so():
    traced, words = matmul(1024, 1024, 1024, bk=64), "never compared with a measurement"
    silent = [name for name in NAMES if words not in repr(traced.cost(name))]
    assert silent == ["A100", "B200", "H100"]
    assert words in repr(
        traced.cost(with_tier(tx.machine("H100"), "global", bytes_per_second=1e12))
    )
    assert tx.machine("tpu-v5e") is tx.machine("TPU v5e")


def test_a_machine_of_ones_own_is_timed_like_the_one_that_it_copies():
    known, traced = tx.machine("A100"), matmul(4096, 4096, 4096, bk=32, depth=3)
    mine = tx.Machine("mine", known.tiers, known.peak_flops)
    assert traced.cost(mine).seconds == pytest.approx(traced.cost(known).seconds, rel=0.1)
    bare = traced.cost(tx.Machine("bare", {"global": tx.Tier(2**30, 1e12)}, {"f16": 1e14}))
    assert bare.hbm_bytes == bare.read["global"] + bare.written["global"]
    assert 1 <= bare.seconds / max(bare.hbm_bytes / 1e12, bare.flops / 1e14) < 2


@pytest.mark.parametrize("path", sorted(machines.DATA.glob("machines/*")), ids=lambda p: p.stem)
def test_each_figure_has_a_source_and_each_constant_is_possible(path):
    data = tomllib.loads(path.read_text(encoding="utf-8"))
    tables = [data["limits"], data["peak_flops"], data["processor"], *data["tiers"].values()]
    sources = [source for table in tables for _, source in table.values()]
    assert all(len(each) > 5 for each in [*sources, *(e["source"] for e in data["instructions"])])
    for name, value in tx.machine(data["name"])._sm.constants._asdict().items():
        assert fit.BOUNDS[name][0] <= value <= fit.BOUNDS[name][1]


def test_the_fit_recovers_the_times_that_made_its_file(tmp_path, capsys):
    groups = [
        {"family": "inductor", "machine": "A100", "kernel": "matmul", "dtype": "f16"}
        | {"shape": {"m": size, "k": 1024, "n": size}, "runs": []}
        for size in (256, 512, 1024, 2048, 4096, 8192)
    ]
    for group in groups:
        for side, depth in [(32, 1), (64, 1), (64, 3), (128, 3)]:
            run = {"bm": side, "bn": side, "bk": 32, "depth": depth, "group": 8, "warps": 4}
            seconds = fit.traced(group, run).cost("A100", threads=128).seconds
            group["runs"].append(run | {"us": 1e6 * seconds})
    (path := tmp_path / "timings.json").write_text(json.dumps({"groups": groups}))
    fit.main([str(path)])
    errors = re.findall(r"24 runs, median error ([\d.]+)%", capsys.readouterr().out)
    assert len(errors) == 2 and max(map(float, errors)) < 1
