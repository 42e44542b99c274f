"""What JAX, XLA and PyTorch print: shardings, modules, warnings, reports and strides."""

import itertools
import math

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from jaxlib.xla_client import HloSharding

import tilexplore as tx
from tilexplore.dumps.read import dump_of
from tilexplore.maps import meshes
from tilexplore.maps.padding import least_padded, padding_of

SPECS = [P("x", None, "y"), P(None, ("y", "x")), P("y"), P(None, None, "x"), P()]
SHAPE = (16, 32, 8)
LINE = "%p = f32[16,16,16]{2,1,0} parameter(0), sharding={devices=[2,1,4]<=[4,2]T(1,0)}"
REPORT = """  1. Size: 4.00G
     Shape: bf16[2048,1,2048,128]{0,1,3,2:T(4,128)(2,1)}
     Unpadded size: 1.00G
     Extra memory due to padding: 3.00G (4.0x expansion)"""
TUPLE = "%f = (bf16[4,8,16]{2,0,1}, f32[4,8,16]{2,0,1}) fusion(f32[8]{0} %a)"


def on_mesh(spec, kind=AxisType.Auto, order=range(8)):
    devices = np.array(jax.devices("cpu"))[list(order)].reshape(2, 4)
    return NamedSharding(Mesh(devices, ("x", "y"), axis_types=(kind, kind)), spec)


def corners(m):
    return [m(device=n) for n in range(len(m.ids))], m.block


def as_jax_has(sharding):
    slices = sorted(sharding.devices_indices_map(SHAPE).items(), key=lambda pair: pair[0].id)
    return [tuple(s.start or 0 for s in own) for _, own in slices], sharding.shard_shape(SHAPE)


@st.composite
def hlo_shardings(draw, count=None):
    digits = count or draw(st.lists(st.sampled_from([2, 3, 4]), min_size=1, max_size=4))
    tiles = [1, 1, 1]
    for size in digits:
        tiles[draw(st.integers(0, 2))] *= size
    if draw(st.integers(0, 3)):
        order = draw(st.permutations(range(len(digits))))
        turned = f"T({','.join(map(str, order))})" * (len(order) > 1)
        devices = f"<={draw(st.permutations(digits))}{turned}"
    else:
        devices = ",".join(map(str, draw(st.permutations(range(math.prod(digits))))))
    copies = draw(st.sampled_from([" last_tile_dim_replicate", " last_tile_dims={replicated}"]))
    return f"{{devices={tiles}{devices}{copies}}}".replace(", ", ","), tiles


@given(hlo_shardings())
def test_an_hlo_sharding_deals_blocks_as_xla_s_parser_does(drawn):
    text, tiles = drawn
    m = tx.layout(text, (5 * tiles[0], 7 * tiles[1]))
    devices = HloSharding.from_string(text).tile_assignment_devices() or range(tiles[2])
    places = np.ndindex(*tiles)
    if tiles[:2] == [1, 1]:
        devices = range(tiles[2])
    for device, (row, column, _) in zip(devices, places, strict=True):
        assert m(device=device) == (5 * row, 7 * column)
    assert tx.layout(str(m)) == m
    # Powers of two in XLA's short form always have a mesh with its devices in order.
    assert "ids=" not in str(m) or "<=" not in text or math.prod(tiles) % 3 == 0


@given(hlo_shardings([2, 2, 3]), hlo_shardings([2, 2, 3]))
def test_two_shardings_stay_as_they_are_on_a_common_mesh(first, second):
    pair = [tx.layout(text, (12, 12)) for text, _ in (first, second)]
    assert list(map(corners, meshes.on_one_mesh(*pair))) == list(map(corners, pair))


@pytest.mark.parametrize("order", [range(8), [3, 1, 0, 2, 7, 5, 4, 6]])
@pytest.mark.parametrize("spec", SPECS, ids=str)
def test_jax_s_own_modules_give_the_sharding_of_their_parameter(spec, order):
    sharding = on_mesh(spec, order=order)
    lowered = jax.jit(lambda x: x + 1).lower(jax.ShapeDtypeStruct(SHAPE, "f4", sharding=sharding))
    # A module numbers devices by their place in the mesh.
    wanted = as_jax_has(on_mesh(spec))
    compiled = lowered.compile().as_text()  # from which newer releases drop the shardings
    for text in (
        lowered.as_text(),
        lowered.as_text("hlo"),
        *[compiled] * ("sharding=" in compiled),
    ):
        found = tx.layouts(text)
        assert not [each for each in found if each.reason]
        first = next(each.layout for each in found if hasattr(each.layout, "mesh"))
        assert (corners(first), first.target, first.dtype) == (wanted, SHAPE, "f32")


@pytest.mark.parametrize("spec", SPECS[:-1], ids=str)
def test_a_type_with_an_at_sign_needs_only_its_mesh(spec):
    sharding = on_mesh(spec, AxisType.Explicit)
    text = str(jax.typeof(jax.device_put(np.zeros(SHAPE, "f4"), sharding)))
    assert corners(tx.layout(text, values={"x": 2, "y": 4})) == as_jax_has(sharding)
    assert corners(tx.layout(f"{text} {sharding.mesh}")) == as_jax_has(sharding)
    with pytest.raises(tx.Error, match="what its mesh is"):
        tx.layout(text)


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ('<@m, [{"y", ?}p1, {?}], replicated={"x"}>', "Mesh(x=2, y=4) P(y)"),
        ('<@m, [{"y":(2)2}, {"x", "y":(1)2}]>', "Mesh(x=2, a=2, b=2) P(b, (x, a))"),
        (
            '<mesh<["a"=8], device_ids=[7,6,5,4,3,2,1,0]>, [{}, {"a"}]>',
            "{devices=[1,8]7,6,5,4,3,2,1,0}",
        ),
        ("{mesh['x'=2,'y'=4], [{'y'}, {'x'}]}", "{devices=[4,2]<=[2,4]T(1,0)}"),
        ('{devices=[2,4]<=[8] metadata={op_name="a"}}', "Mesh(x=2, y=4) P(x, y)"),
        ("GSPMDSharding({devices=[2,4]<=[8]}, memory_kind=device)", "Mesh(x=2, y=4) P(x, y)"),
    ],
)
def test_other_spellings(text, same):
    m = tx.layout(f'sdy.mesh @m = <["x"=2, "y"=4]>\n{text}', (8, 16))
    assert corners(m) == corners(tx.layout(same, (8, 16)))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{maximal device=0}", "on one device"),
        ("{manual}", "shard_map"),
        ("{devices=[2,1,4]<=[8] last_tile_dims={manual}}", "shard_map"),
        ('<@m, [{}, {}], unreduced={"x"}>', "partial sums"),
        ("{replicated}", "what its mesh is"),
        ("{devices=[2,2]<=[8]}", "4 places"),
        ("{devices=[2,2]0,1,1,2}", "distinct"),
        ("{devices=[2,2,2]<=[8]}", "3 axes"),
        ("{devices=[2,4]<=[2,4]T(0,0)}", "once"),
        ("{devices=[2,4]<=[8]", "the text ends"),
        ("{devices=[99999,99999]<=[9999800001]}", "4,096 devices"),
        ('<mesh<["x"=4]>, [{"x":(1)3}, {}]>', "must divide"),
        ('<mesh<["x"=4]>, [{"x":(1)2}, {"x"}]>', "twice"),
        ("f32[8@x,16] Mesh(x=2) P(None, x)", "The type says"),
    ],
)
def test_what_has_no_blocks_is_refused_by_name(text, words):
    with pytest.raises(tx.Error, match=words):
        tx.layout(text, (8, 16))


def test_the_sharding_on_a_line_is_never_dropped_in_silence():
    with pytest.warns(UserWarning, match="without its sharding"):
        assert tx.layout(LINE)(1, 2, 3) == 291
    assert tx.layouts(LINE)[1].layout(device=3) == (8, 0, 4)


def transfers(text):
    return [each.move.cost for each in dump_of(text).statements.values() if each.move]


def test_xla_s_warning_is_the_transfer_of_the_whole_array(capfd):
    source, target = map(on_mesh, SPECS[:2])
    moved = jax.jit(lambda x: jax.lax.with_sharding_constraint(x, target) + 1)
    moved.lower(jax.ShapeDtypeStruct(SHAPE, "f4", sharding=source)).compile()
    found, *_ = transfers(capfd.readouterr().err)
    assert (corners(found.source), corners(found.target)) == tuple(
        map(as_jax_has, (source, target))
    )
    assert found.source.mesh == found.target.mesh


def test_jax_s_error_is_the_transfer_from_the_argument_to_what_jit_wants():
    source, target = map(on_mesh, SPECS[:2])
    with pytest.raises(ValueError, match="arg sharding") as caught:
        jax.jit(lambda x: x, in_shardings=target)(jax.device_put(np.zeros(SHAPE, "f4"), source))
    (found,) = transfers(str(caught.value))
    assert (corners(found.source), corners(found.target)) == tuple(
        map(as_jax_has, (source, target))
    )


def test_what_a_message_leaves_out_is_assumed_aloud():
    (found,) = transfers("cannot go from sharding {replicated} to {devices=[4,2]<=[8]} well")
    assert found.total_bytes == 0 and len(found.source.ids) == 8
    text = "the input carry has type float32[8@x,16] but the output carry has float32[8,16@x]"
    assert [each.name for each in tx.layouts(text)] == [
        "float32[8@x,16], if x=2",
        "float32[8,16@x], if x=2",
    ]
    assert transfers(text)[0].total_bytes == 2 * 4 * 8 * 4


def test_a_tuple_lists_its_members():
    with pytest.raises(tx.Error, match="tuple of arrays"):
        tx.layout(TUPLE)
    assert [each.layout(1, 2, 3) for each in tx.layouts(TUPLE)[:2]] == [147, 147]


def test_a_memory_report_has_its_cause_and_its_cure():
    m = tx.layout(REPORT)
    assert padding_of(m) == (2**30, 2**32, [(1, 1, 4)])
    assert str(least_padded(m)) == "bf16[2048,1,2048,128]{0,3,1,2:T(8,128)(2,1)}"


@given(st.lists(st.sampled_from([1, 3, 8, 20, 128, 200]), min_size=2, max_size=4))
def test_no_order_of_axes_beats_the_least_padded(shape):
    def room(*order):
        *rest, rows, columns = order
        return math.prod(rest) * -(-rows // 8) * 8 * -(-columns // 128) * 128

    order = ",".join(map(str, reversed(range(len(shape)))))
    m = tx.layout(f"f32{shape}{{{order}:T(8,128)}}")
    assert m.allocated == room(*shape)
    assert least_padded(m).allocated == min(room(*each) for each in itertools.permutations(shape))


@pytest.mark.parametrize(
    ("text", "same", "dtype"),
    [
        ("assert_size_stride(buf0, (2, 6), (1, 2), 'torch.ops.aten.mm')", "(2,6):(1,2)", None),
        ("buf1 = empty_strided_cuda((2, 6), (6, 1), torch.float16)", "(2,6):(6,1)", "f16"),
        ("empty_strided((6, ), (1, ), device='cuda', dtype=torch.int64)", "(6):(1)", "i64"),
        ("rand_strided((2, 6), (8, 1), device='cuda:0', dtype=torch.bool)", "(2,6):(8,1)", "bool"),
        (
            "empty_strided_cpu((s0, (s1 + 1) // 2), (Max(1, s1**2), 1), torch.uint8)",
            "(4,3):(25,1)",
            "u8",
        ),
        ('add: "f32[2, 6][6, 1]cuda:0" = torch.ops.aten.add.Tensor(x, 1)', "(2,6):(6,1)", "f32"),
        ("b8[s0, 2*s1][2*s1, 1]cpu", "(4,10):(10,1)", "bool"),
        ("bf16[6, 6][6, 6]", "(6,6):(6,6)", "bf16"),
    ],
)
def test_torch_compile_s_strides_count_elements(text, same, dtype):
    m = tx.layout(text, values={"s0": 4, "s1": 5})
    assert tx.equivalent(m, same) and m.dtype == dtype


def test_inductor_s_code_lists_each_tensor():
    code = """def call(args):
    assert_size_stride(arg0_1, (s0, 6), (6, 1))
    buf0 = empty_strided_cuda((2, 6), (1, 2), torch.float32)
    extern_kernels.mm(reinterpret_tensor(buf0, (6, 2), (2, 1), 4), out=buf1)"""
    found = tx.layouts(code)
    assert "s0 has no value" in found[0].reason
    assert [each.layout(1, 1) for each in found[1:]] == [3, 7]
