"""An instruction by any of its names: a short one, the assembler's, or CuTe's."""

import re
from collections.abc import Callable

from tilexplore.errors import Error, brief
from tilexplore.maps.base import Map
from tilexplore.notation.instructions import amd, blackwell, nvidia

NAMES = (
    "m16n8k8",
    "m16n8k8.tf32",
    "m16n8k16",
    "m16n8k32",
    "m16n8k32.e4m3",
    "m16n8k64.e2m1",
    "wgmma.m64n64k16",
    *(f"ldmatrix.x{count}{flip}" for flip in ("", ".trans") for count in (1, 2, 4)),
    "stmatrix.x4",
    *(f"tcgen05.ld.{shape}.x4" for shape in blackwell.LOADS),
    "mfma_16x16x16",
    "mfma_32x32x8",
    "mfma_16x16x32",
    "mfma_32x32x16",
    "wmma_16x16x16.gfx11",
    "wmma_16x16x16.gfx12",
)
# The name of an atom in CuTe, with its template's arguments.
CUTE = r"(?:\w+::){0,4}(?:SM\d+_|MMA_\d|[CR]DNA\w*_\d)\w+(?:\s*<(?:[^<>]|<[^<>]*>)*>)?"
_INSTRUCTION = re.compile(
    r"\s*(?:(?i:[a-z_.]*(m\d+n\d+|mfma|wmma|(ld|st)matrix|wgmma|tcgen05|mma\b)[\w.:]*)"
    rf"|{CUTE}(\{{\}})?)\s*"
)
_SHAPE = r"(\d+)x(\d+)x(\d+)"
_TYPES = re.compile(r"bf16|tf32|xf32|e\dm\d|bf8|[fsui]\d+")


def _types(written: str) -> str:
    return "".join(f".{'fp8' if each == 'f8' else each}" for each in _TYPES.findall(written))


def _on_sm120(found: re.Match[str]) -> str:
    """Its template takes the types of A and B, and then of C."""
    inputs = re.findall(r"(?<!u)e\dm\d", found[4])[:2]
    return f"m{found[1]}n{found[2]}k{found[3]}" + "".join(
        f".{t}" for t in ["f32"] * (len(inputs) == 2) + inputs
    )


def _on_sm100(found: re.Match[str]) -> str:
    kind = ".cta_group::2" if "2x1sm" in found[0] else ".cta_group::1" + ".ws" * ("_ws" in found[0])
    return f"tcgen05.mma{kind}.m{found[1]}n{found[2]}"


def _tensor_memory(found: re.Match[str]) -> str:
    shape = f"{found[2]}x{found[3]}b".replace("16x32b", "16x32bx2")
    verb, packing = ("ld", ".pack::16b") if found[1] == "load" else ("st", ".unpack::16b")
    return f"tcgen05.{verb}.{shape}.x{found[4]}{packing * bool(found[5])}"


# CuTe's names in lower case, each with how to spell it as the assembler does.
_RESPELT: dict[str, Callable[[re.Match[str]], str]] = {
    r"u32x(\d)_(ld|st)sm_n": lambda m: f"{m[2]}matrix.x{m[1]}",
    r"u16x(\d)_(ld|st)sm_t": lambda m: f"{m[2]}matrix.x{int(m[1]) // 2}.trans",
    r"tmem_(load|store)_(\d+)dp(\d+)b(\d+)x(_16b)?": _tensor_memory,
    r"sm10\d_mma_\w+\s*<.*?\b(\d+)\s*,\s*(\d+)\b": _on_sm100,
    r"sm10\d_(\d+)x(\d+)x\d+\w*": _on_sm100,
    rf"sm12\d_{_SHAPE}_tn\w*(.*)": _on_sm120,
    r"_64x(\d+)x(\d+)_(\w+?)_(rs|ss)": lambda m: f"wgmma.m64n{m[1]}k{m[2]}{_types(m[3])}.{m[4]}",
    rf"sm\d+_{_SHAPE}_(\w+)_tn": lambda m: f"m{m[1]}n{m[2]}k{m[3]}{_types(m[4])}",
    r"(\wdna\d?)\w*?_(\d+x\d+x\d+)_(\w+)_(mfma|wmma)": lambda m: (
        f"{m[4]}_{m[2]}{_types(m[3])}.{m[1]}"
    ),
}


def is_name(value: object) -> bool:
    return isinstance(value, str) and len(value) < 400 and bool(_INSTRUCTION.fullmatch(value))


def spelt(name: str) -> str:
    """
    >>> spelt("SM80_16x8x16_F32BF16BF16F32_TN"), spelt("SM100_TMEM_LOAD_16dp256b8x")
    ('m16n8k16.f32.bf16.bf16.f32', 'tcgen05.ld.16x256b.x8')
    """
    text = " ".join(name.lower().split())
    found = ((re.search(pattern, text), spell) for pattern, spell in _RESPELT.items())
    return next((spell(match) for match, spell in found if match and "sparse" not in text), text)


def read(name: str, operand: str = "c", dtype: str | None = None) -> Map:
    text = spelt(name)
    shape = re.search(r"m\d+n\d+k\d+|\d+x\d+x\d+", text)
    size, wide = shape[0] if shape else "", re.search(r"m64n(\d{1,3})(?:k(\d{1,3}))?\b", text)
    if re.search(r"\.(sp|b1)\b|sparse|smfmac|swmmac|_\d+b_|w64", text) or "C64C64" in name:
        raise Error(
            f"{brief(name)} is not read: "
            "it is sparse, complex, of single bits, or of several blocks."
        )
    if "matrix" in text:
        return nvidia.matrices(text, dtype or "b16")
    if re.search(r"tcgen05\.(ld|st)", text):
        return blackwell.load(text, dtype)
    if "tcgen05" in text:
        return blackwell.accumulator(text, operand)
    if "mfma" in text and size in amd.MFMA_TYPES:
        return amd.mfma(text, size, operand, dtype)
    if "wmma" in text and size in amd.WMMA_TYPES:
        return amd.wmma(text, size, operand, dtype)
    if wide:
        return nvidia.wgmma(text, int(wide[1]), int(wide[2] or 16), operand, dtype)
    if size in nvidia.MMA_TYPES and "wmma" not in text:
        return nvidia.mma(text, size, operand, dtype)
    raise Error(
        f"There is no fragment {brief(name)} for operand {operand}. Some names are "
        f"{', '.join(NAMES)} and tcgen05.mma.m128n64k16."
    )
