"""Banks, sectors and occupancy, against a word-by-word count and published examples."""

import collections
import dataclasses
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilexplore as tx

LANES = np.arange(32)
requests = st.lists(st.none() | st.integers(0, 70), min_size=32, max_size=32).filter(any)


@given(requests, st.sampled_from([1, 2, 4, 8, 16]), st.sampled_from([1, 4, 32]))
def test_a_store_costs_the_fullest_bank_of_each_phase(slots, width, spread):
    addresses = [None if slot is None else slot * width * spread for slot in slots]
    size, costs, colliding = min(128 // width, 32), [], set()
    for first in range(0, 32, size):
        words, lanes = collections.defaultdict(set), collections.defaultdict(set)
        for lane in range(first, first + size):
            for byte in range(width * (addresses[lane] is not None)):
                word = (addresses[lane] + byte) // 4
                words[word % 32].add(word)
                lanes[word % 32].add(lane)
        costs.append(max(map(len, words.values()), default=0))
        colliding.update(*(lanes[bank] for bank in words if len(words[bank]) > 1))
    cost = tx.bank_conflicts(addresses, bytes_per_lane=width, store=True)
    assert (cost.wavefronts, cost.ways) == (sum(costs), max(costs))
    assert {lane for collision in cost.collisions for lane in collision.lanes} == colliding


@pytest.mark.parametrize(
    "addresses, width, expected",
    [
        (16 * LANES, 16, (4, 1)),
        (128 * LANES, 16, (32, 8)),
        (tx.Swizzle(3, 4, 3)(128 * LANES), 16, (4, 1)),
        (144 * LANES, 16, (4, 1)),
        (16 * (LANES // 2), 16, (2, 1)),
        (8 * (LANES % 2 + LANES // 4 * 2), 8, (1, 1)),
        (0 * LANES, 4, (1, 1)),
        *((4 * stride * LANES, 4, (math.gcd(stride, 32),) * 2) for stride in (1, 2, 3, 12, 32, 33)),
    ],
)
def test_known_loads(addresses, width, expected):
    cost = tx.bank_conflicts(addresses, bytes_per_lane=width)
    assert (cost.wavefronts, cost.ways) == expected


def test_the_result_names_the_colliding_lanes():
    cost = tx.bank_conflicts(128 * LANES, bytes_per_lane=16)
    assert cost.collisions[1] == (1, (0, 1, 2, 3), tuple(range(8, 16)))
    assert "lanes 8–15 collide on banks 0–3" in repr(cost)


@pytest.mark.parametrize(
    "text, access, width, ways, total",
    [
        ("(32,32):(32,1)", "rows", None, 1, 32),
        ("(32,32):(32,1)", "columns", None, 32, 1024),
        ("(32,32):(33,1)", "columns", None, 1, 32),
        ("(32,32):(1,32)", "rows", 16, 8, 256),
        ("Sw<3,2,3> o 0 o (32,32):(32,1)", "columns", 16, 1, 32),
        ("(16,32):(32,1)", tx.fragment("m16n8k8.tf32", "a"), None, 8, 128),
        ("(16,32):(36,1)", tx.fragment("m16n8k8.tf32", "a"), None, 1, 16),
        ("(16,32):(40,1)", tx.fragment("m16n8k8", "c"), None, 1, 16),
    ],
)
def test_patterns_over_a_layout(text, access, width, ways, total):
    cost = tx.bank_conflicts(tx.layout(text, dtype="f32"), access, bytes_per_lane=width)
    assert (cost.ways, cost.total_wavefronts) == (ways, total)


@pytest.mark.parametrize("name, matrices", [("x1", 1), ("x2.trans", 2), ("x4", 4)])
def test_ldmatrix_takes_a_phase_per_matrix(name, matrices):
    assert tx.bank_conflicts("f16[16,64]", f"ldmatrix.{name}").wavefronts == 8 * matrices
    assert (
        tx.bank_conflicts(tx.layout("(16,64):(72,1)", dtype="f16"), f"ldmatrix.{name}").wavefronts
        == matrices
    )


@pytest.mark.parametrize(
    "source, access, width, message",
    [
        (4 * LANES, None, 16, "Lane 1 moves 16 bytes at address 4"),
        (range(33), None, 1, "up to 32 lanes"),
        ([-4], None, 4, "at least 0"),
        ([0.0], None, 4, "whole number"),
        ([0], None, 3, "not 3"),
        ([None], None, 4, "idle"),
        ("(8,8):(8,1)", "rows", None, "dtype"),
        ("f32[8,8]", "diagonal", None, "access pattern"),
        ("f32[8,8]", None, None, "access pattern"),
        ("f32[8,9]", "rows", 16, "cannot move 16 bytes"),
        ("f32[24,8]", "m16n8k8", None, "whole copies"),
        ("f32[32,32]", tx.fragment("m16n8k16", "a"), None, "holds f16"),
        (
            "f32[32,32]",
            tx.fragment("(128,8):(1,128)", shape=(32, 32), lanes=128),
            None,
            "128 lanes",
        ),
    ],
)
def test_refusals(source, access, width, message):
    for model in (tx.bank_conflicts, tx.coalescing):
        with pytest.raises(tx.Error, match=message):
            model(source, access, bytes_per_lane=width)


@pytest.mark.parametrize(
    "tile, width",
    [
        ("f32[32,32]", 4),
        ("f16[128,128]", 16),
        ("f16[64,32]", 16),
        ("f32[32,24]", 8),
        ("f32[2,32,32]{1,2,0}", 4),
    ],
)
def test_suggestions_are_ranked_and_true(tile, width):
    found = tx.suggest_layouts(
        tile, write_bytes_per_lane=width, read_bytes_per_lane=width, count=100
    )
    scores = [(each.wavefronts, each.size_bytes) for each in found]
    assert scores == sorted(scores)
    assert found[0].ways == 1
    for each in found[:8]:
        write = tx.bank_conflicts(each.layout, "rows", bytes_per_lane=width, store=True)
        read = tx.bank_conflicts(each.layout, "columns", bytes_per_lane=width)
        assert each.wavefronts == write.total_wavefronts + read.total_wavefronts
        assert each.layout.is_injective
        assert each.layout.inputs == tx.layout(tile).inputs


def test_the_classic_fixes_are_found():
    changes = [each.change for each in tx.suggest_layouts("f32[32,32]", count=2)]
    assert changes == ["Sw<5,2,5> on bytes", "pad each row by 1"]
    assert tx.suggest_layouts("f32[32,32]", read="rows")[0].change == "as it is"


@pytest.mark.parametrize(
    "addresses, expected",
    [
        (4 * LANES, (4, 1, 1)),
        (4 * LANES[::-1] + 4, (5, 2, 0.8)),
        (8 * LANES, (8, 2, 0.5)),
        (32 * LANES, (32, 8, 0.125)),
        (0 * LANES, (1, 1, 0.125)),
        ([None, 64, 68], (1, 1, 0.25)),
    ],
)
def test_coalescing(addresses, expected):
    assert dataclasses.astuple(tx.coalescing(addresses, bytes_per_lane=4)) == expected


def test_the_base_address_counts():
    shifted = tx.layout("gmem_ptr[32b](0x7f04) o (32,32):(32,1)")
    for tile in (shifted, shifted[1:], np.zeros((32, 64), np.float32)[:, 1:33]):
        assert tx.coalescing(tile, "rows").sectors == 5
    with pytest.raises(tx.Error, match="aligned"):
        tx.bank_conflicts("smem_ptr[16b](0x402) o (64,64):(64,1)", "ldmatrix.x4")


@pytest.mark.parametrize(
    "tile, wavefronts",
    [
        ("f16[64,64]{0,1}", 32),
        ("s8[16,128]", 32),
        ("f32[16,8]", 8),
        (tx.layout("(16,16):(0,1)", dtype="f16"), 4),
    ],
)
def test_ldmatrix_over_any_width_and_order(tile, wavefronts):
    assert tx.bank_conflicts(tile, "ldmatrix.x4.trans").wavefronts == wavefronts


@pytest.mark.parametrize("cols", [16, 32, 48, 64, 128])
def test_what_is_called_a_tma_mode_is_one(cols):
    found = tx.suggest_layouts(
        f"f16[64,{cols}]", write_bytes_per_lane=16, read="ldmatrix.x4", count=99
    )
    named = [each.layout for each in found if "TMA" in each.change]
    assert len(named) == (cols in (16, 32, 64))
    for layout in named:
        tensor = tx.TensorMap((64, cols), dtype="f16", box=(64, cols), swizzle=2 * cols)
        assert tx.equivalent(layout, tensor.shared_layout())


def test_coalescing_of_a_pattern():
    assert tx.coalescing("f32[64,64]", "rows", bytes_per_lane=16).sectors == 16
    assert tx.coalescing("f32[64,64]", "columns").efficiency == 0.125


@given(
    st.integers(1, 32),
    st.integers(1, 255),
    st.integers(0, 163 * 1024),
    st.sampled_from([("A100", 164), ("H100", 228)]),
)
def test_occupancy_follows_the_calculator(warps, registers, shared, machine):
    name, kib = machine
    by_shared = kib * 1024 // (math.ceil((shared + 1024) / 128) * 128)
    by_registers = 4 * (16384 // (math.ceil(32 * registers / 256) * 256)) // warps
    found = tx.machine(name).occupancy(32 * warps, registers=registers, shared_bytes=shared)
    assert found.blocks == min(32, 64 // warps, by_shared, by_registers)


def test_a_machine_of_ones_own():
    tiers = {"shared": tx.Tier(100 * 1024, count=84), "registers": tx.Tier(256 * 1024, count=84)}
    mine = tx.Machine("mine", tiers, {np.float16: 150e12}, max_warps=48, has_tma=True)
    assert mine.occupancy(512).limited_by == ("warps",)
    assert mine.peak_flops == {"f16": 150e12}
    with pytest.raises(tx.Error, match="101,376"):
        tx.TensorMap((256, 256), dtype="f16", box=(256, 256), machine=mine)
    for bad in (lambda: mine.occupancy(2048), lambda: tx.machine("Z9"), lambda: tx.Tier(0)):
        with pytest.raises(tx.Error):
            bad()


@pytest.mark.parametrize("stages", [1, 3])
def test_a_last_mode_of_stages_is_no_part_of_the_tile(stages):
    m = tx.layout(f"[rank0] sA: (32,32,{stages}):(32,1,1024)", dtype="f32")
    assert [tx.bank_conflicts(m, access).ways for access in ("rows", "columns")] == [1, 32]
    fixed = tx.suggest_layouts(m)[0].layout
    assert fixed.cosize == m.cosize and fixed[:, :, 0].cosize == 1024
    assert tx.bank_conflicts(fixed[:, :, stages - 1], "columns").ways == 1


def test_a_fix_comes_in_the_units_given_and_converts_to_source():
    tile = tx.layout("Sw<2,3,3> o _0 o (_3,_64,_64):(_4096,_64,_1)", dtype="f16")
    fix = tx.suggest_layouts(tile, read="ldmatrix.x4", write_bytes_per_lane=16)[0]
    assert fix.change.startswith("Sw<3,3,3> on elements")
    for notation in ("c++", "triton"):
        assert tx.equivalent(tx.convert(fix, notation), fix.layout)
    on_bytes = "Sw<3,4,3> o smem_ptr[32b](unset) o (8,(8,4)):(32,(1,8))"
    assert tx.equivalent(tx.convert(on_bytes, "c++"), on_bytes)


@pytest.mark.parametrize(
    "address, passes",
    [
        (lambda row, chunk: 128 * row + 16 * chunk, (32, 16)),
        (lambda row, chunk: 144 * row + 16 * chunk, (16, 8)),
        (lambda row, chunk: 128 * row + 16 * (chunk ^ row % 8), (8, 4)),
    ],
)
def test_amd_serves_64_lanes_in_its_own_phases(address, passes):
    addresses = [address(lane % 16, lane // 16) for lane in range(64)]
    found = [tx.bank_conflicts(addresses, machine=name) for name in ("MI300X", "MI355X")]
    assert tuple(each.wavefronts for each in found) == passes
    assert tx.bank_conflicts(addresses).wavefronts == passes[0]
    with pytest.raises(tx.Error, match="H100 takes up to 32 lanes"):
        tx.bank_conflicts(addresses, machine="H100")


def runs_of(size):
    return [range(start, start + size) for start in range(0, 64, size)]


def and_32_on(*phases):
    return [
        [lane + half for run in phase for lane in range(*run)]
        for phase in phases
        for half in (0, 32)
    ]


AMD_PHASES = {
    ("MI300X", False): (
        32,
        runs_of(32),
        runs_of(16),
        and_32_on(
            [(0, 4), (20, 24)], [(4, 8), (16, 20)], [(8, 12), (28, 32)], [(12, 16), (24, 28)]
        ),
    ),
    ("MI355X", False): (
        64,
        runs_of(64),
        runs_of(32),
        and_32_on([(0, 4), (12, 16), (20, 28)], [(4, 12), (16, 20), (28, 32)]),
    ),
    ("MI300X", True): (32, runs_of(32), runs_of(16), runs_of(8)),
    ("MI355X", True): (32, runs_of(32), runs_of(16), runs_of(8)),
}


@given(st.sampled_from(list(AMD_PHASES)), st.integers(0, 2), st.integers(0, 2**32))
def test_amd_matches_a_count_of_every_word(key, size, seed):
    (machine, store), (banks, *phases), width = key, AMD_PHASES[key], 4 << size
    addresses = np.random.default_rng(seed).integers(0, 96, 64) * width
    costs = []
    for lanes in phases[size]:
        words = {addresses[lane] // 4 + n for lane in lanes for n in range(width // 4)}
        costs.append(np.bincount([word % banks for word in words]).max())
    found = tx.bank_conflicts(addresses, bytes_per_lane=width, store=store, machine=machine)
    assert (found.wavefronts, found.ways) == (sum(costs), max(costs))


@pytest.mark.parametrize("machine", ["MI300X", "MI355X"])
def test_a_suggestion_for_amd_has_no_conflict_there(machine):
    read = tx.fragment("mfma_16x16x32", "a")
    assert tx.bank_conflicts("f16[64,64]", read, machine=machine).ways > 1
    best = tx.suggest_layouts("f16[64,64]", write_bytes_per_lane=16, read=read, machine=machine)[0]
    assert tx.bank_conflicts(best, read, machine=machine).ways == 1 and "TMA" not in best.change


def test_an_access_of_three_axes_and_a_tile_over_a_cluster():
    fields = "sizePerThread = [1, 1, 1], threadsPerWarp = [32, 1, 1], warpsPerCTA = [1, 1, 1]"
    down = f"tensor<32x2x16xf32, #ttg.blocked<{{{fields}, order = [0, 1, 2]}}>>"
    cost = tx.bank_conflicts("f32[32,2,16]", down, bytes_per_lane=4)
    assert (cost.ways, cost.requests) == (32, 32)
    best = tx.suggest_layouts("f32[32,2,16]", read=down, read_bytes_per_lane=4)[0]
    assert tx.bank_conflicts(best, down, bytes_per_lane=4).ways == 1
    plain = "vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0], CGALayout = [[0, 1]]"
    halves = f"!ttg.memdesc<32x32xf32, #ttg.swizzled_shared<{{{plain}}}>, #ttg.shared_memory>"
    assert tx.bank_conflicts(halves, "columns").ways == 16
