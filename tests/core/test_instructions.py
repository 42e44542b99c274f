"""The fragments of each family of instructions, against tensor-layouts, Triton and the manuals."""

import numpy as np
import pytest
from tensor_layouts import MMAAtom, atoms_nv

import tilexplore as tx

# tensor-layouts gives the B of the first no run of 8 along K, and the second 8-bit types in 4 bits.
WRONG_THERE = ("SM80_16x8x32_S32S4S4S32_TN", "SM120_16x8x64")
ATOMS = [
    name
    for name, atom in vars(atoms_nv).items()
    if isinstance(atom, MMAAtom)
    and name.startswith(("SM75", "SM8", "SM9", "SM120"))
    and not name.endswith(("SPARSE", "POPC", "C64_TN"))
    and not name.startswith(WRONG_THERE)
]


def table(m):
    """The cell of each thread and register."""
    registers, lanes, warps = m.extents
    thread, register = np.indices((lanes * warps, registers))
    return m(register=register, lane=thread % lanes, warp=thread // lanes)


def test_cutes_names_match_tensor_layouts():
    assert len(ATOMS) > 40
    for name in ATOMS:
        for operand in "c" if name.endswith("_SS") else "abc":
            m = tx.fragment(name, operand)
            rows, columns = table(m)
            index = columns + 8 * rows if operand == "b" else rows + m.target[0] * columns
            theirs = tx.layout(getattr(getattr(atoms_nv, name), f"{operand}_layout"))
            np.testing.assert_array_equal(index, theirs.offsets(), f"{name}, {operand}")


@pytest.mark.parametrize(
    "name, same, dtype",
    [
        ("SM120_16x8x32_TN<float_e2m1_t, float_e2m1_t, float>", "m16n8k32", "f4e2m1"),
        ("mma.sync.aligned.m16n8k64.row.col.kind::mxf4.f32.e2m1.e2m1.f32", "m16n8k64.s4", "f4e2m1"),
        ("SM90::GMMA::MMA_64x128x32_F32E4M3E4M3_RS_TN<>", "wgmma.m64n8k32", "f8e4m3"),
        ("SM75_U16x8_LDSM_T", "ldmatrix.x4.trans", "b16"),
        ("SM90_U32x4_STSM_N", "ldmatrix.x4", "b16"),
        ("stmatrix.sync.aligned.m8n8.x2.trans.shared.b16", "ldmatrix.x2.trans", "b16"),
        ("__builtin_amdgcn_mfma_f32_32x32x16_bf8_bf8", "mfma_32x32x16", "f8e5m2"),
        ("CDNA3_16x16x32_I32I8I8_MFMA", "mfma_16x16x32", "i8"),
        ("__builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12", "wmma_16x16x16.rdna4", "f16"),
    ],
)
def test_other_names(name, same, dtype):
    m = tx.fragment(name, "a")
    assert tx.equivalent(m, tx.fragment(same, "a")) and m.dtype == dtype


MFMA = "#ttg.amd_mfma<{version = 4, warpsPerCTA = [1, 1], instrShape = [%s]%s}>"
WMMA = "#ttg.amd_wmma<{version = %d, ctaLayout = {}, instrShape = [16, 16, %d]}>"
WGMMA = "#ttg.nvidia_mma<{versionMajor = 3, warpsPerCTA = [4, 1], instrShape = [16, 64, 16]}>"


@pytest.mark.parametrize(
    "name, parent, run",
    [
        ("mfma_32x32x2", MFMA % ("32, 32, 2", ""), 1),
        ("v_mfma_f64_16x16x4_f64", MFMA % ("16, 16, 4", ", elementBitWidth = 64"), 1),
        ("mfma_16x16x8", MFMA % ("16, 16, 8", ""), 2),
        ("mfma_16x16x32", MFMA % ("16, 16, 32", ""), 8),
        ("mfma_32x32x32", MFMA % ("32, 32, 32", ""), 16),
        ("v_mfma_scale_f32_16x16x128_f8f6f4", MFMA % ("16, 16, 128", ""), 16),
        ("wmma_16x16x16", WMMA % (1, 16), 16),
        ("wmma_16x16x16.gfx12", WMMA % (2, 16), 4),
        ("wmma_16x16x32", WMMA % (3, 32), 8),
        ("wgmma.m64n64k8", WGMMA, 1),
        ("wgmma.m64n64k16", WGMMA, 2),
        ("wgmma.m64n64k32", WGMMA, 4),
    ],
)
def test_fragments_are_tritons_layouts_of_one_instruction(name, parent, run):
    for index, operand in enumerate("a" if "wgmma" in name else "ab"):
        m = tx.fragment(name, operand)
        text = f"#ttg.dot_op<{{opIdx = {index}, parent = {parent}, kWidth = {run}}}>"
        assert tx.equivalent(m, tx.layout(text, shape=m.target))
    assert tx.equivalent(tx.fragment(name), tx.layout(parent, shape=tx.fragment(name).target))


@pytest.mark.parametrize(
    "shape, cute, formula",
    [
        ("32x32b", "32dp32b", lambda t, r: (t, r)),
        ("16x64b", "16dp64b", lambda t, r: (t // 4 + 8 * (t % 2), t // 2 % 2 + 2 * r)),
        ("16x128b", "16dp128b", lambda t, r: (t // 4 + 8 * (r % 2), t % 4 + 4 * (r // 2))),
        (
            "16x256b",
            "16dp256b",
            lambda t, r: (t // 4 + 8 * (r // 2 % 2), 2 * (t % 4) + r % 2 + 8 * (r // 4)),
        ),
        ("16x32bx2", "16dp32b", lambda t, r: (t % 16, r + 8 * (t // 16))),
    ],
)
def test_loads_from_tensor_memory(shape, cute, formula):
    for name in (f"tcgen05.ld.sync.aligned.{shape}.x8.b32", f"SM100_TMEM_STORE_{cute}8x"):
        found = table(tx.fragment(name))
        np.testing.assert_array_equal(found, formula(*np.indices(found[0].shape)))
    found = table(tx.fragment(f"SM100_TMEM_LOAD_{cute}8x_16b"))
    thread, element = np.indices(found[0].shape)
    lane, column = formula(thread, element // 2)
    np.testing.assert_array_equal(found, (lane, 2 * column + element % 2))


@pytest.mark.parametrize(
    "name, formula",
    [
        ("tcgen05.mma.m128n48k16", lambda m, n: (m, n)),
        (
            "SM100_MMA_F16BF16_SS<half_t, half_t, float, 64, 48>",
            lambda m, n: (32 * (m // 16) + m % 16, n),
        ),
        ("tcgen05.mma.ws.m64n48k16", lambda m, n: (m + 64 * (n // 24), n % 24)),
        ("SM100_MMA_TF32_2x1SM_SS<a, b, float, 256, 48>", lambda m, n: (m // 128, m % 128, n)),
        (
            "tcgen05.mma.cta_group::2.m128n48k16",
            lambda m, n: (m // 64, m % 64 + 64 * (n // 24), n % 24),
        ),
    ],
)
def test_accumulators_in_tensor_memory(name, formula):
    m = tx.fragment(name)
    np.testing.assert_array_equal(m(*np.indices(m.extents)), formula(*np.indices(m.extents)))


@pytest.mark.parametrize(
    "name, operand, message",
    [
        ("wgmma.m64n64k16", "b", "reads from shared memory"),
        ("SM90_64x64x16_F16F16F16_SS", "a", "reads from shared memory"),
        ("tcgen05.ld.16x256b.x64", "c", "up to 128 registers"),
        ("tcgen05.mma.m96n64k16", "c", "M is 64 or 128"),
        ("v_mfma_f32_32x32x4_2b_f16", "a", "several blocks"),
        ("mma.sync.aligned.m8n8k4.row.col.f32.f16.f16.f32", "a", "64-bit elements"),
    ],
)
def test_refusals(name, operand, message):
    with pytest.raises(tx.Error, match=message):
        tx.fragment(name, operand)
