"""Whether a compiled kernel uses tensor cores, TMA and a pipeline; and if not, why."""

import ast
import re
from collections.abc import Sequence
from typing import NamedTuple

from tilexplore.backends.export.syntax import statements_in
from tilexplore.backends.triton import elements
from tilexplore.backends.triton.compiler import Binary
from tilexplore.backends.triton.module import Module
from tilexplore.backends.triton.nest import depth_of
from tilexplore.ir import program as ir
from tilexplore.ir.ops import Contract

_PRODUCT = re.compile(
    r"\b(tcgen05\.mma|wgmma\.mma_async[\w.]*?\.m\d+n\d+k\d+|mma\.sync[\w.]*?\.m\d+n\d+k\d+|"
    r"v_[mw]f?mm?a_\w+)"
)
_TMA = "cp.async.bulk.tensor"
# A pipeline takes its turn's buffer from a stack of them.
_BUFFER = re.compile(r"ttg\.memdesc_index .*: !ttg\.memdesc<(\d+)x(?!1xi64)[^>]*#smem")


class Feature(NamedTuple):
    """`detail` says how it is used, or why it is not."""

    is_used: bool
    detail: str


def _tensor_cores(made: Module, assembly: str) -> Feature:
    found = (re.sub(r"\..*(?=\.m\d)", "", each) for each in _PRODUCT.findall(assembly))
    products = [op for op, _ in made.shared.program.ops if isinstance(op, Contract)]
    plain = [op.site.line for op in products if elements.factor_type(op) == "f32"]
    if instructions := ", ".join(dict.fromkeys(found)):
        is_missed = plain and made.shared.target.is_nvidia
        rest = f" Line {plain[0]} multiplies f32, without them." if is_missed else ""
        return Feature(True, f"By {instructions}.{rest}")
    if not products:
        return Feature(False, "The kernel has no tx.dot.")
    if plain:
        return Feature(
            False,
            f'Line {plain[0]} multiplies in f32. Give both factors one type of "bf16", "f16" or '
            '"tf32", with astype.',
        )
    if not any(map(elements.factor_type, products)):
        return Feature(
            False,
            f"They multiply two matrices of floats or i8, and line {products[0].site.line} "
            "is another kind of product.",
        )
    return Feature(False, "Triton has none for this type and shape. Try sides of 16 or more.")


def _tma(made: Module, assembly: str) -> Feature:
    shared = made.shared
    missed = [
        f"Not for {name}: {why[0].lower()}{why[1:]}" for name, why in shared.not_by_tma.items()
    ]
    if _TMA in assembly:
        loaded = dict.fromkeys(str(each.array.name) for each in shared.descriptors.values())
        return Feature(True, " ".join([f"Loads {', '.join(loaded)}.", *missed]))
    if not shared.target.has_tma:
        return Feature(False, f"{shared.target.name} has none. NVIDIA's GPUs do, from H100 on.")
    return Feature(False, " ".join(missed) or "No tile goes straight from global to shared memory.")


def _pipeline(made: Module, ttgir: str) -> Feature:
    loops = [loop for each in made.launches for loop in ir.loops_in(each.body)]
    depth = max(map(depth_of, loops), default=1)
    if buffers := max(map(int, _BUFFER.findall(ttgir)), default=0):
        return Feature(True, f"Loads run ahead, in {buffers} buffer{'s' * (buffers > 1)} a stage.")
    if not loops:
        return Feature(False, "The kernel has no walk.")
    if depth == 1:
        return Feature(False, "No stage in a walk has a depth above 1. Try .stage(depth=3).")
    written = (each for launch in made.launches for each in statements_in([launch.definition]))
    deep = [e for e in written if e.body is not None and "num_stages" in ast.unparse(e.node)]
    if not deep:
        return Feature(False, "The walk comes back to an output, so no load may run ahead.")
    if any(isinstance(e.node, ast.If) for each in deep for e in statements_in([each])):
        return Feature(
            False,
            "A tx.when in the walk is an if. One that holds the whole step, and compares its "
            "start or stop with a limit, would be the walk's bounds.",
        )
    return Feature(
        False,
        "Triton declined. It needs more than one step, and rows that are multiples of 4 bytes.",
    )


def features(made: Module, binaries: Sequence[Binary]) -> dict[str, Feature]:
    assembly = "\n".join(each.assembly for each in binaries)
    return {
        "tensor cores": _tensor_cores(made, assembly),
        "TMA": _tma(made, assembly),
        "pipelining": _pipeline(made, "\n".join(each.ttgir for each in binaries)),
    }
