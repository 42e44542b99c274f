"""Ahead-of-time compilation, which needs no GPU."""

import contextlib
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Generator
from pathlib import Path
from typing import NamedTuple, TypeVar, cast

from tilexplore import limits
from tilexplore.backends.triton import elements, module
from tilexplore.backends.triton.extents import Constant, Number
from tilexplore.backends.triton.module import Argument, Module
from tilexplore.backends.triton.storage import Array
from tilexplore.errors import Error, TooLarge

# How long the compiler is waited for at a time.
_PAUSE_SECONDS = 0.1

Result = TypeVar("Result")


class Binary(NamedTuple):
    """What the compiler made of one launch. `assembly` is PTX, or AMDGCN."""

    ttgir: str
    assembly: str
    registers: int
    spills: int
    shared_bytes: int


def require_triton() -> None:
    if importlib.util.find_spec("triton") is None:
        raise Error(
            "This needs Triton, which is not installed. On Linux, run: pip install "
            '"tilexplore[gpu]". Exporting with mode="triton" works without it.'
        )


def _kind(argument: Argument) -> str:
    if isinstance(argument, Constant | Number):
        return "constexpr" if isinstance(argument, Constant) else "i32"
    array = argument if isinstance(argument, Array) else argument.array
    element = elements.TYPES[array.dtype].signature
    if isinstance(argument, Array):
        return f"*{element}"
    return f"tensordesc<{element}{[each.value for each in argument.box]}>"


def _request(made: Module, warps: int) -> dict[str, object]:
    target = made.shared.target
    launches = [
        {
            "name": each.name,
            "signature": {name: _kind(argument) for name, argument in each.arguments.items()},
            "constants": {
                name: argument.value
                for name, argument in each.arguments.items()
                if isinstance(argument, Constant)
            },
        }
        for each in made.launches
    ]
    return {
        "target": ["cuda" if target.is_nvidia else "hip", target.arch, target.lanes],
        "options": {"num_warps": warps, **module.OPTIONS},
        "launches": launches,
    }


def _waited_for(process: "subprocess.Popen[bytes]") -> Generator[None, None, None]:
    deadline = time.monotonic() + limits.COMPILE_SECONDS
    try:
        while process.poll() is None:
            if time.monotonic() > deadline:
                raise TooLarge(
                    f"Triton was stopped after {limits.COMPILE_SECONDS} seconds. It unrolls each "
                    "thread's share of a tile, so use smaller tiles, or more threads."
                )
            try:
                process.wait(_PAUSE_SECONDS)
            except subprocess.TimeoutExpired:
                yield
    finally:
        process.kill()
        process.wait()


def compiling(made: Module, source: str, warps: int) -> Generator[None, None, list[Binary]]:
    """It yields while the compiler works, and stops the compiler if it is closed."""
    require_triton()
    environment = {name: x for name, x in os.environ.items() if name != "TRITON_INTERPRET"}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "kernels.py").write_text(source, "utf-8")
        (folder / "request.json").write_text(json.dumps(_request(made, warps)), "utf-8")
        command = [sys.executable, "-P", str(Path(__file__).parent / "worker.py"), name]
        with (folder / "log").open("wb") as log:
            yield from _waited_for(
                subprocess.Popen(command, stdout=log, stderr=log, env=environment)
            )
        printed = (folder / "log").read_text("utf-8", "replace")
        has_ended = (folder / "result.json").exists()
        result = json.loads((folder / "result.json").read_text("utf-8")) if has_ended else {}
    if "launches" not in result:
        errors = [line for line in printed.splitlines() if "error" in line.lower()]
        said = "\n".join([result.get("error", ""), *errors[:3]]).strip() or printed
        raise Error(
            f"Triton could not compile {made.shared.program.name} for {made.shared.target.name}. "
            f"Try other tile sizes or types. It said:\n{said[-1500:]}"
        )
    return [Binary(**each) for each in result["launches"]]


def finished(steps: Generator[None, None, Result]) -> Result:
    """What `compiling` gives in the end. An interrupt closes it."""
    with contextlib.closing(steps):
        while True:
            try:
                next(steps)
            except StopIteration as end:
                return cast(Result, end.value)
