"""Compile a module of Triton kernels. This is a script, and imports nothing of tilexplore's.

It runs in a process of its own, as Triton may abort, cannot be interrupted, and compiles nothing
once its interpreter is on. Its argument is a folder with `kernels.py` and `request.json`, to which
it adds `result.json`.
"""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


def _number(pattern: str, text: str) -> int:
    return sum(map(int, re.findall(pattern, text)))


def _usage(compiled: Any, folder: Path) -> tuple[int, int]:
    """A thread's registers, and how many more of 4 bytes it has spilled to memory."""
    if "amdgcn" in compiled.asm:
        text = compiled.asm["amdgcn"]
        return _number(r"\.vgpr_count: +(\d+)", text), _number(r"\.vgpr_spill_count: +(\d+)", text)
    (binary := folder / "kernel.cubin").write_bytes(compiled.asm["cubin"])
    command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", binary]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return _number(r"REG:(\d+)", text), _number(r"STACK:(\d+)", text) // 4


def _compiled(function: Any, launch: dict[str, Any], request: dict[str, Any], folder: Path) -> Any:
    # A launch tells Triton that its pointers are aligned, which decides the width of each access.
    kinds = enumerate(launch["signature"].values())
    aligned = {(n,): [["tt.divisibility", 16]] for n, kind in kinds if kind.startswith("*")}
    source = ASTSource(function, launch["signature"], launch["constants"], aligned)
    compiled = triton.compile(source, GPUTarget(*request["target"]), request["options"])
    registers, spills = _usage(compiled, folder)
    return {
        "ttgir": compiled.asm["ttgir"],
        "assembly": compiled.asm.get("ptx") or compiled.asm["amdgcn"],
        "registers": registers,
        "spills": spills,
        "shared_bytes": compiled.metadata.shared,
    }


def main(folder: Path) -> None:
    request = json.loads((folder / "request.json").read_text("utf-8"))
    kernels = runpy.run_path(str(folder / "kernels.py"))
    result: dict[str, Any] = {"version": triton.__version__}
    try:
        result["launches"] = [
            _compiled(kernels[each["name"]], each, request, folder) for each in request["launches"]
        ]
    except Exception as error:  # Triton raises many kinds
        while error.__cause__ and isinstance(error.__cause__, Exception):
            error = error.__cause__
        result["error"] = str(error)
    (folder / "result.json").write_text(json.dumps(result), "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
