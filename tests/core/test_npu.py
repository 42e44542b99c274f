"""Placed tensors: loops that really find their cells, and moves that keep the tensor."""

import itertools
import warnings

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from jax.experimental import checkify

import tilexplore as tx
from tilexplore.npu import Tensor, check_dma, sequence

AXES = {"P": 6, "Q": 20}
X = np.arange(1, 121, dtype="f4").reshape(6, 20)
pytestmark = pytest.mark.filterwarnings("ignore:This passes the library")


def read(text):
    return tx.mapping(text, **AXES)


@st.composite
def terms(draw):
    """Every cell of P and Q once, in any order, with any padding."""
    p = draw(st.sampled_from([["P"], ["P / 2", "P % 2"], ["P # 8"], ["P # 8 / 4", "P # 8 % 4"]]))
    q = draw(
        st.sampled_from(
            [
                ["Q"],
                ["Q / 4", "Q % 4"],
                ["Q # 24"],
                ["Q / 2 # 12", "Q % 2"],
                ["Q # 32 / 8", "Q # 32 % 8"],
            ]
        )
    )
    whole = st.sampled_from([["[P, Q] # 128"], ["[P, Q] # 128 / 16", "[P, Q] # 128 % 16"]])
    listed = draw(whole) if draw(st.integers(0, 5)) == 0 else p + q
    return draw(st.permutations(listed + draw(st.sampled_from([[], [], ["1 # 2"], ["2"]]))))


@given(terms(), terms(), st.integers(0, 4))
def test_the_loops_of_a_sequence_find_each_cell_of_the_stream(buffer, stream, cut):
    held, order = read(", ".join(buffer)), read(", ".join(stream))
    try:
        loops = sequence(
            held, ", ".join(["1", *stream[:cut]]), ", ".join(["1", *stream[cut:]])
        ).loops
    except tx.Error as error:
        assert "Split both" in str(error)
        assert buffer != stream
        return
    addresses = [
        sum(each)
        for each in itertools.product(
            *([n * stride for n in range(size)] for size, stride in loops)
        )
    ]
    assert len(addresses) == order.size
    for position in range(0, order.size, 3):
        assert order(position) is None or held(addresses[position]) == order(position)


@given(terms(), terms())
def test_the_tail_is_the_common_run_and_the_top_padding_after_it(source, destination):
    src, dst = read(", ".join(source)), read(", ".join(destination))
    tail = next(
        (n for n in range(min(src.size, dst.size)) if src(n) != dst(n)), min(src.size, dst.size)
    )
    tail = next((n for n in range(tail, dst.size) if dst(n) is not None), dst.size)
    try:
        assert check_dma(src, dst, dtype="i8", alignment=1).tail == tail
    except tx.Error as error:
        assert "Split both" in str(error)


@pytest.mark.parametrize(
    ("destination", "words", "remedy"),
    [
        ("Q / 2, P, Q % 2", "bytes 0 to 4", "Q / 2, P, Q % 2 # 4"),
        ("Q, P", "bytes 0 to 2", "Q, P, 1 # 4"),
        ("P, Q #{0} 22", "bytes 44 to 84", "P, Q # 24"),
    ],
)
def test_a_refused_dma_names_its_bytes_and_a_padding_that_passes(destination, words, remedy):
    with pytest.raises(tx.Error, match=words) as caught:
        check_dma(read("P, Q"), destination)
    assert f"m![{remedy}] passes" in str(caught.value)
    assert check_dma(read("P, Q"), remedy).tail % 4 == 0


def test_models_of_time_the_four_bit_load_and_the_source_warning():
    src = tx.mapping("A, B", A=4096, B=8)
    dma = check_dma(
        src, "1 # 2, A / 16, A / 8 % 2, A % 8, B", dst_element="A / 8 % 2, A % 8, B", dtype="f4e2m1"
    )
    assert (dma.tail, dma.packets, dma.cycles) == (128, 256, 756)
    assert sequence(read("P, Q"), "P, Q / 4", "Q % 4").cycles("f32") == 30
    assert "65,536" in sequence(tx.mapping("A, B", A=2**17, B=4), "B, A", "1").excesses[0]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        check_dma(tx.mapping("A, B", A=8, B=3), "A, B # 8", dtype="i32")
    assert "12 bytes apart" in str(caught[0].message)


NEXT = {
    "host": ["hbm"],
    "hbm": ["dm", "dm", "dm", "hbm", "host"],
    "dm": ["stream", "dm", "hbm"],
    "stream": ["dm", "stream"],
}


@settings(max_examples=15)
@given(st.data(), st.sampled_from(["float32", "bfloat16", "int4"]))
def test_any_legal_chain_of_moves_returns_the_tensor(data, dtype):
    x = (X % 15 - 7).astype(dtype)
    tensor, moves = Tensor(None, dtype=dtype, element="P, Q", **AXES), []
    for _ in range(12):
        tier, listed = data.draw(st.sampled_from(NEXT[tensor.tier])), data.draw(terms())
        levels = {"element": ", ".join(listed) + data.draw(st.sampled_from(["", ", 1 # 16"]))}
        if tier == "stream":
            levels = {
                "time": ", ".join(listed),
                "packet": "1 # 16" if dtype != "float32" else "1 # 2",
            }
        elif tier == "dm":
            levels["slice"] = "1 # 64"
        try:
            tensor = tensor.to(tier, **levels)
        except tx.Error:
            continue
        moves.append((tier, levels))
    assume(moves)

    def travel(x):
        tensor = Tensor(x, element="P, Q", **AXES)
        for tier, levels in moves[:5]:
            tensor = tensor.to(tier, **levels)
        return tensor.to_array()

    assert np.asarray(jax.jit(travel)(x)).tobytes() == x.tobytes()


@pytest.fixture(scope="module")
def dm():
    return (
        Tensor(X, element="P, Q", **AXES)
        .to("hbm")
        .to("dm", cluster="1 # 2", slice="P # 64", element="Q # 24")
    )


def test_from_host_to_each_register_file_and_back(dm):
    assert dm.data.reshape(128, 24)[:6, :20].tolist() == X.tolist()
    stream = dm.to("stream", time="Q # 24 / 8", packet="Q # 24 % 8")
    assert stream.move.loops == [(3, 8), (8, 1)]
    copied = dm.to("stream", time="2, Q # 24 / 8", packet="Q # 24 % 8")
    for tensor in (
        stream.to("vrf", element="Q # 24"),
        copied.to("trf", lane="2", element="Q # 24", half="second"),
        stream.to("dpe"),
        stream.to("dm", element="Q # 32")
        .to("dm", engine="parallel", element="Q % 2, Q / 2")
        .to("hbm", element="Q, P")
        .to("host"),
    ):
        assert tensor.to_array().tolist() == X.tolist()


@pytest.mark.parametrize(
    ("move", "words"),
    [
        (lambda dm: dm.to("host"), "goes to hbm, dm, stream"),
        (lambda dm: dm.to("hbm", element="P, Q % 4"), "no place for Q from 4"),
        (lambda dm: dm.tile("Q", 4).to("hbm", element="P, Q"), "does not hold Q from 4"),
        (lambda dm: dm.to("dm", slice="P"), 'slice="P # 64"'),
        (lambda dm: dm.to("dm", slice="P # 128"), "number of units"),
        (lambda dm: dm.to("dm", element="Q, 8192"), "655,360 bytes for each slice"),
        (lambda dm: dm.to("stream", time="Q / 5", packet="Q % 5"), r"packet=.\[Q % 5\] # 6"),
        (lambda dm: dm.to("stream", packet="Q # 24").to("dm", element="Q"), "8, 16, 24 or 32"),
        (
            lambda dm: dm.to("stream", time="Q / 2", packet="Q % 2").to(
                "dm", element="Q / 2, Q % 2 # 3"
            ),
            "12 bytes apart",
        ),
        (lambda dm: dm.to("stream", time="Q / 4", packet="Q % 4").to("vrf", element="Q"), "not 32"),
        (
            lambda dm: dm.to("stream", time="Q / 4", packet="Q % 4 # 8").to("trf", element="Q"),
            "stream in order",
        ),
        (lambda dm: Tensor(None, "vrf", dtype="bf16", slice="64"), "only i32 and f32"),
        (
            lambda dm: Tensor(None, "trf", dtype="i8", slice="64", element="40000", half="first"),
            "32,768",
        ),
        (lambda dm: Tensor(None, dtype="i4", element="3"), "middle of a byte"),
        (lambda dm: Tensor(X.T, element="P, Q", **AXES), "in that order"),
        (lambda dm: dm.reshape(element="R", R=24), "padding and shared axes"),
        (lambda dm: Tensor(X, element="P, Q", **AXES).reshape(element="Q, P"), "keep their places"),
        (lambda dm: dm.tile("Q / 4", 2, 4), "within its 5 positions"),
        (lambda dm: dm.shuffle("cluster", [1, 0]), "leave padding"),
        (lambda dm: dm.shuffle("cluster", [0, 0]), "once"),
    ],
)
def test_an_illegal_move_is_refused(dm, move, words):
    with pytest.raises(tx.Error, match=words):
        move(dm)


def test_tiles_read_and_write_on_any_level_from_a_traced_start(dm):
    hbm = Tensor(X, "hbm", element="P, Q", **AXES)
    tile = hbm.tile("Q / 4", 2, 3)
    assert tx.equivalent(tile.mapping, read("P, Q / 4 = 2 # 5, Q % 4"))
    assert (tile.origin, tile.read().to_array().tolist()) == (12, X[:, 12:].tolist())
    assert (
        tile.tile("Q / 4", 1, 1).tile("P", 2, 3).read().to_array().tolist() == X[3:5, 16:].tolist()
    )

    def copy(start):
        return hbm.tile("P", 2, start).write(dm.tile("P", 2, 0)).to_array()

    assert jax.jit(copy)(3).tolist() == X[[0, 1, 2, 0, 1, 5]].tolist()
    error, untouched = checkify.checkify(jax.jit(copy))(5)
    assert "must lie within" in error.get()
    assert untouched.tolist() == X.tolist()


def test_reshape_and_shuffle():
    hbm = Tensor(X, "hbm", chip="P / 2", element="P % 2, Q", **AXES)
    assert (
        hbm.reshape(element="P % 2, U, V", U=4, V=5).to_array().tolist()
        == X.reshape(6, 4, 5).tolist()
    )
    assert hbm.shuffle("chip", [2, 0, 1]).to_array().tolist() == X[[4, 5, 0, 1, 2, 3]].tolist()
    assert hbm.shuffle("Q / 10", [1, 0]).to_array().tolist() == np.roll(X, 10, 1).tolist()


@pytest.mark.parametrize("dtype", ["bfloat16", "int4"])
def test_gather_and_scatter_by_byte_offset_and_by_row(dtype):
    x, rows = (X % 8).astype(dtype), np.array([3, 0, 3, 5])
    table, row_bytes = Tensor(x, "hbm", element="Q, P", **AXES), {"bfloat16": 40, "int4": 10}[dtype]
    offsets = Tensor(rows * row_bytes, "hbm", element="K", K=4)
    for index in (offsets, Tensor(rows, "dm", slice="1 # 64", element="K", K=4)):
        got = jax.jit(lambda t, i: t.gather(i, slice="K # 64", element="Q"))(table, index)
        assert np.array_equal(got.to_array(), x[rows])
        source = Tensor(x[:4], "dm", slice="K # 64", element="Q", K=4, Q=20)
        assert np.array_equal(table.scatter(index, source).to_array(), x[[1, 1, 2, 2, 4, 3]])
    for bad in (1, -row_bytes, 6 * row_bytes):
        with pytest.raises(tx.Error, match=f"is {bad}, which is not a byte offset"):
            table.gather(Tensor([0, bad], "hbm", element="K", K=2), slice="K # 64", element="Q")
    with pytest.raises(tx.Error, match="key"):
        table.scatter(
            offsets,
            Tensor(x[:4], "dm", cluster="K / 2", slice="K % 2 # 64", element="Q", K=4, Q=20),
        )


def test_bytes_and_safetensors(tmp_path):
    codes = Tensor(np.array([5, 10], "u1").view(ml_dtypes.float4_e2m1fn), element="A", A=2)
    assert codes.tobytes() == b"\xa5"
    assert Tensor.frombytes(b"\xa5", dtype="i4", element="A", A=2).to_array().tolist() == [5, -6]
    for dtype in ("bf16", "i4"):
        options, path = (
            {"dtype": dtype, "element": "P, Q # 24", **AXES},
            tmp_path / f"{dtype}.safetensors",
        )
        tensor = Tensor(X % 8, **options)
        tensor.to_safetensors(path, "x")
        assert Tensor.from_safetensors(path, "x", **options).tobytes() == tensor.tobytes()
        with pytest.raises(tx.Error, match="stored as f16"):
            Tensor.from_safetensors(path, "x", **options | {"dtype": "f16"})
        with pytest.raises(tx.Error, match="exists"):
            tensor.to_safetensors(path, "x")


def test_the_allocator_refuses_overlap_and_overflow(dm):
    memory = tx.npu.Allocator()
    assert [
        memory.place(dm, name, address=at).address
        for name, at in [("a", 104), ("b", None), ("c", None)]
    ] == [104, 0, 200]
    for address, words in [(96, "overlap 'a'"), (300, "no multiple of 8"), (2**19 - 8, "overflow")]:
        with pytest.raises(tx.Error, match=f"{words}.*room at 0x128"):
            memory.place(dm, "d", address=address)
    memory.free("a")
    assert memory.place(dm, "d").address == 96


def test_another_accelerator_is_only_data():
    tiers = {
        "dram": tx.Tier(2**30),
        "sram": tx.Tier(256, units=("core",), sizes={"core": (8,)}, alignment_bytes=16),
    }
    toy = tx.Machine("toy", tiers, {}, moves={("dram", "sram"): ("dma",)})
    far = Tensor(jnp.asarray(X), "dram", machine=toy, element="P, Q", **AXES)
    assert far.to("sram", core="P # 8", element="Q").to_array().tolist() == X.tolist()
    with pytest.raises(tx.Error, match="no multiple of 16"):
        far.to("sram", core="P # 8", element="Q % 2, Q / 2")


def _hbm(array, element, **sizes):
    return tx.npu.Tensor(array, "hbm", element=element, **sizes)


def test_gradients_follow_the_moves():
    def total(x):
        return (_hbm(x, "A", A=3).to("hbm", element="2, A # 4").to_array() * np.arange(3)).sum()

    assert jax.grad(total)(np.ones(3, "f4")).tolist() == [0, 1, 2]


def test_a_tile_past_a_ragged_end_reads_zeros():
    data = np.arange(1, 25, dtype="f4").tobytes()
    held = tx.npu.Tensor.frombytes(data, "hbm", dtype="f32", element="Q # 24", Q=20)
    assert held.tile("Q # 24 / 8", 1, 2).read().to_array().tolist() == [17, 18, 19, 20, 0, 0, 0, 0]


def test_moves_that_would_lose_invent_or_trample_cells_are_refused():
    table, row = _hbm(np.ones((6, 20), "f4"), "P, Q", P=6, Q=20), _hbm(np.ones(64, "i1"), "A", A=64)
    index = _hbm(np.array([80, 160, 240, 320]), "K", K=4)
    rows = table.gather(index, slice="K # 64", element="Q")
    dm = table.to("dm", slice="P # 64", element="Q")
    stream = dm.to("stream", time="Q # 24 / 8", packet="Q # 24 % 8")
    ragged = _hbm(np.ones(20, "f4"), "Q # 24 % 12", chip="Q # 24 / 12", Q=20)
    whole_row = row.to("dm", slice="1 # 64", element="A")
    for attempt, words in [
        (lambda: table.scatter(index.tile("K % 2", 1), rows.tile("K % 2", 1)), "skips cells"),
        (lambda: table.gather(index, slice="K # 64", element="Q # 38 / 19"), "skips cells"),
        (lambda: ragged.shuffle("chip", [1, 0]), "leave padding"),
        (lambda: whole_row.tile("A", 8, 3).write(row.tile("A", 8)), "starts at byte 3"),
        (lambda: stream.to("dm", element="Q #{!} 24"), "touching position 20"),
        (lambda: table.tile("Q", None), "whole number"),
    ]:
        with pytest.raises(tx.Error, match=words):
            attempt()
