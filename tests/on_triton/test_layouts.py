"""Every kind of Triton layout, with random attributes, against the bases that Triton gives it."""

import functools

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import tilexplore as tx

gl = pytest.importorskip("triton.experimental.gluon.language", reason="needs Triton: make triton")
from triton._C.libtriton import amd, gluon_ir, ir, linear_layout, nvidia  # noqa: E402
from triton.experimental.gluon.language.amd import AMDMFMALayout, AMDWMMALayout  # noqa: E402
from triton.experimental.gluon.language.amd.gfx1250 import PartitionedSharedLayout  # noqa: E402
from triton.experimental.gluon.language.nvidia.blackwell import (  # noqa: E402
    TensorMemoryLayout,
    TensorMemoryScalesLayout,
)


@functools.cache
def context():
    made = ir.context()
    for dialects in (ir, amd, nvidia):
        dialects.load_dialects(made)
    return made


def builder():
    return gluon_ir.GluonOpBuilder(context(), "sm90")


def powers(low, high):
    return st.sampled_from([1 << bit for bit in range(11) if low <= 1 << bit <= high])


def lists(rank, low, high):
    return st.lists(powers(low, high), min_size=rank, max_size=rank)


@st.composite
def steps(draw, rank, most=2, copies=True):
    """Bases that each double one axis, or else are copies."""
    reach, found = [1] * rank, []
    for axis in draw(st.lists(st.integers(-copies, rank - 1), max_size=most)):
        found.append([reach[n] * (n == axis) for n in range(rank)])
        reach[axis] *= 2 if axis >= 0 else 1
    return found


def splits(cluster, rank):
    return [1 << max([v[n] for v in cluster], default=0).bit_length() for n in range(rank)]


def over(cluster, share):
    return [a * b for a, b in zip(share, splits(cluster, len(share)), strict=True)]


@st.composite
def blocked(draw, rank, lanes=32):
    threads = splits(draw(steps(rank, 5, copies=False)), rank)
    threads[-1] *= lanes // np.prod(threads).item()
    sizes, warps, order = draw(lists(rank, 1, 8)), draw(lists(rank, 1, 2)), range(rank)
    return gl.BlockedLayout(sizes, threads, warps, draw(st.permutations(order)), draw(steps(rank)))


@st.composite
def mma(draw, rank):
    if rank == 2 and draw(st.booleans()):
        version, instruction = [3, 0], [16, draw(powers(8, 256)), 16]
    else:
        version, instruction = [2, 0], [1] * (rank - 2) + [draw(powers(8, 16)), 8]
    return gl.NVMMADistributedLayout(
        version, draw(lists(rank, 1, 4)), instruction, draw(steps(rank))
    )


@st.composite
def mfma(draw, rank):
    tile = draw(st.sampled_from([[32, 32, 8], [16, 16, 16], [4, 64, 4], [64, 4, 4]]))
    flipped, bits = draw(st.booleans()) or tile[0] == 64, draw(st.sampled_from([32, 64]))
    tiles = [1] * (rank - 2) + draw(lists(2, 1, 4))
    warps, bits = draw(lists(rank, 1, 4)), bits if tile[0] == 16 else 32
    return AMDMFMALayout(
        draw(st.integers(2, 4)), tile, flipped, warps, bits, tiles, draw(steps(rank))
    )


@st.composite
def wmma(draw, rank):
    version, tiles = draw(st.integers(1, 3)), draw(steps(rank, 4, copies=False))
    shapes = [[16, 16, 32], [16, 16, 128], [32, 16, 128]] if version == 3 else [[16, 16, 16]]
    is_warp = draw(st.lists(st.booleans(), min_size=len(tiles), max_size=len(tiles)))
    warps, registers = ([t for t, w in zip(tiles, is_warp, strict=True) if w == x] for x in (1, 0))
    assume(warps or (rank == 2 and not registers))
    flipped, shape = draw(st.booleans()), draw(st.sampled_from(shapes))
    return AMDWMMALayout(version, flipped, warps, registers, shape, draw(steps(rank)), rank)


@st.composite
def linear(draw, rank):
    bases = draw(st.permutations(draw(steps(rank, 12))))
    assume(len(bases) >= 7)
    return gl.DistributedLinearLayout(bases[7:], bases[:5], bases[5:7], [], splits(bases, rank))


def operand_of(parents):
    @st.composite
    def operand(draw, rank):
        parent, index = draw(parents(rank)), draw(st.integers(0, 1))
        run = 0 if parents is blocked else draw(powers(1, 16))
        if parents is mma and parent.version[0] == 3:
            index = 0  # B comes from shared memory
        if parents is wmma:
            allowed = {1: [8, 16], 2: [4, 8], 3: [2, 8, 16]}[parent.version]
            run = draw(st.sampled_from(allowed))
        return gl.DotOperandLayout(index, parent, run)

    return operand


PARENTS = {"blocked": blocked, "mma": mma, "mfma": mfma, "wmma": wmma}
HELD = PARENTS | {f"{name} operand": operand_of(each) for name, each in PARENTS.items()}
HELD["linear"] = linear


@st.composite
def swizzled(draw):
    rank = draw(st.integers(1, 3))
    cluster, order = draw(steps(rank)), draw(st.permutations(range(rank)))
    layout = gl.SwizzledSharedLayout(*draw(lists(3, 1, 8)), order, cluster)
    return layout, over(cluster, [*draw(lists(rank - 1, 1, 64)), draw(powers(2, 64))])


@st.composite
def nvmma(draw):
    rank, span, bits = draw(st.integers(2, 4)), draw(st.sampled_from([0, 32, 64, 128])), 8
    is_padded, flipped = span == 128 and draw(st.booleans()), draw(st.booleans())
    bits = 8 if is_padded else draw(powers(8, 64))
    share, cluster = draw(lists(rank, 1, 1024 if rank < 4 else 16)), draw(steps(rank))
    flipped, inner = (False, -1) if not flipped or (rank > 2 and not span) else (True, 0)
    share[inner] = max(share[inner], 8 * max(span, 16) // bits)
    share[-1 - inner] = max(share[-1 - inner], 8)
    assume(np.prod(over(cluster, share)) < 2**28)
    return gl.NVMMASharedLayout(span, bits, rank, flipped, is_padded, cluster), over(cluster, share)


@st.composite
def shared_linear(draw):
    rank = draw(st.integers(1, 3))
    bases = draw(st.permutations(draw(steps(rank, 10, copies=False))))
    assume(len(bases) > 2)
    blocks, shape = draw(st.integers(0, 1)), splits(bases, rank)
    bases[-1] = [a ^ b for a, b in zip(bases[-1], bases[1], strict=True)]
    return gl.SharedLinearLayout(bases[blocks:], bases[:blocks]), shape


@st.composite
def tensor_memory(draw):
    rows, is_pair = draw(powers(64, 128)), draw(st.booleans())
    cluster = [[1, 0]] if is_pair else draw(steps(2))
    stride, is_padded = draw(st.sampled_from([(1, False), (2, False), (4, False), (1, True)]))
    layout = TensorMemoryLayout((rows, draw(powers(8, 256))), stride, cluster, is_pair, is_padded)
    return layout, over(cluster, [draw(powers(rows, 256)), draw(powers(2, 256))])


@st.composite
def scales(draw):
    cluster = draw(steps(2))
    share = [draw(powers(16, 512)), draw(powers(1, 32))]
    return TensorMemoryScalesLayout(cluster), over(cluster, share)


STORED = [swizzled, nvmma, shared_linear, tensor_memory, scales]


def bases_of(layout, shape):
    """Triton's own. Of tensor memory, it leaves out the block."""
    built = builder()
    found = built.to_linear_layout(layout._to_ir(built), shape)
    names = {"reg_bases": "register", "rows": "row", "cols": "col"}
    return {
        names.get(name, name.removesuffix("_bases")): list(map(tuple, own))
        for name, own in vars(found).items()
        if name not in ("shape", "alignment")
    }


def type_of(layout, shape, bits=8):
    """The text of a type, as Triton prints it."""
    built = builder()
    element, attribute = getattr(built, f"get_int{bits}_ty")(), layout._to_ir(built)
    if isinstance(layout, gl._layouts.DistributedLayout):
        return str(built.get_distributed_ty(element, shape, attribute))
    # A memdesc checks its size against the hardware, so the text is made from a tensor's.
    text = str(built.get_distributed_ty(element, shape, attribute)).removeprefix("tensor")
    return f"!ttg.memdesc{text[:-1]}, #ttg.shared_memory, mutable>"


def check(layout, shape):
    expected = bases_of(layout, shape)
    text = type_of(layout, shape, getattr(layout, "element_bitwidth", 8))
    for m in (tx.layout(text), tx.layout(layout, shape=tuple(shape))):
        if m.outputs == ("offset",):
            assert not any(map(any, expected["block"]))
            assert m.extents == tuple(shape) and m.size == 1 << len(expected["offset"])
            found = [m(*cell) for cell in expected["offset"]]
            assert found == [1 << bit for bit in range(len(found))], text
        else:
            assert {name: m.bases.get(name, []) for name in expected} == expected, text
            assert m.target == tuple(shape)


@pytest.mark.parametrize("kind", HELD)
@given(st.data(), st.integers(2, 3), st.booleans())
def test_a_layout_in_registers_and_its_slices(kind, data, rank, is_sliced):
    layout, shape = data.draw(HELD[kind](rank)), data.draw(lists(rank, 1, 256))
    if is_sliced:
        axis = data.draw(st.integers(0, rank - 1))
        layout, shape = gl.SliceLayout(axis, layout), shape[:axis] + shape[axis + 1 :]
    check(layout, shape)


@pytest.mark.parametrize("kind", STORED)
@given(st.data())
def test_a_layout_in_memory(kind, data):
    check(*data.draw(kind()))


@given(shared_linear(), st.dictionaries(powers(1, 256), powers(1, 16), min_size=1, max_size=2))
def test_padded_shared_as_triton_prints_it(inner, gaps):
    """Triton has no linear form of it, so the padding is added to its linear part here."""
    linear, shape = inner
    bases = [*linear.block_bases, *linear.offset_bases]
    bases[-1] = [a ^ b for a, b in zip(bases[-1], bases[1], strict=True)]
    padded = gl.PaddedSharedLayout([list(pair) for pair in gaps.items()], bases, [], shape)
    plain = tx.layout(gl.SharedLinearLayout(bases), shape=tuple(shape)).offsets()
    expected = plain + sum(plain // interval * padding for interval, padding in gaps.items())
    for m in (tx.layout(type_of(padded, shape)), tx.layout(padded)):
        np.testing.assert_array_equal(m.offsets(), expected)


@given(swizzled(), powers(2, 4), powers(1, 4), st.data())
def test_partitioned_shared(inner, partitions, groups, data):
    layout, shape = inner
    assume(not layout.cga_layout)
    axis = data.draw(st.integers(0, len(shape) - 1))
    shape[axis] *= partitions * groups
    check(PartitionedSharedLayout(partitions, groups, axis, layout), shape)


@given(st.integers(2, 3).flatmap(linear))
def test_the_print_of_a_linear_layout(layout):
    bases = {"register": layout.reg_bases, "lane": layout.lane_bases, "warp": [], "block": []}
    names = [f"dim{axis}" for axis in range(len(layout.shape))]
    printed = linear_layout.LinearLayout.from_bases(list(bases.items()), names, layout.shape, False)
    m = tx.layout(str(printed))
    assert m.target == tuple(layout.shape)
    assert m.bases == {name: list(map(tuple, bases[name])) for name in ("register", "lane", "warp")}


@given(st.data(), st.integers(2, 3), powers(8, 32), st.booleans())
def test_bank_conflicts_are_those_that_triton_counts(data, rank, bits, store):
    """Triton misses conflicts where a swizzle moves less than a word, so those are left out."""
    kinds = [blocked, mma, operand_of(mma), linear]
    held, shape = data.draw(data.draw(st.sampled_from(kinds))(rank)), data.draw(lists(rank, 16, 32))
    assume(not getattr(held, "cga_layout", []))
    order = data.draw(st.permutations(range(rank)))
    vec = data.draw(powers(32 // bits, 8))
    stored, built = gl.SwizzledSharedLayout(vec, *data.draw(lists(2, 1, 8)), order), builder()
    module = built.create_module()  # it asks the module round it which GPU this is
    module.set_attr("ttg.target", built.get_string_attr("cuda:90"))
    function = built.get_or_insert_function(
        module, "f", built.get_function_ty([], []), "public", False
    )
    module.push_back(function)
    built.set_insertion_point_to_start(function.add_entry_block())
    extra = built.get_shared_bank_conflicts(held._to_ir(built), stored._to_ir(built), shape, bits)
    texts = (type_of(each, shape, bits) for each in (stored, held))
    assert tx.bank_conflicts(*texts, store=store).ways == 1 + extra
