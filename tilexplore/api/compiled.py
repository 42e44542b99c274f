"""`Compiled`: what Triton's compiler made of a traced kernel, for one GPU."""

import textwrap
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from tilexplore import figures
from tilexplore.api import on_triton
from tilexplore.backends.triton import compiler, module, targets, ttgir
from tilexplore.backends.triton.compiler import Binary
from tilexplore.backends.triton.features import Feature, features
from tilexplore.backends.triton.launcher import usual_threads
from tilexplore.backends.triton.module import Module
from tilexplore.backends.triton.ttgir import Chosen
from tilexplore.machines import Machine

if TYPE_CHECKING:
    from tilexplore.api.traced import Traced


@dataclass(frozen=True, eq=False, repr=False)
class Compiled:
    """It prints as a report. For a kernel of several launches, each figure is their largest."""

    threads: int
    _traced: "Traced"
    _module: Module
    _binaries: Sequence[Binary]

    @cached_property
    def source(self) -> str:
        """The Triton kernels, for just these shapes."""
        return module.text_of(self._module.lines)

    @property
    def ttgir(self) -> str:
        """Triton's own program, in which each tile has its layout."""
        return "\n".join(each.ttgir for each in self._binaries)

    @property
    def ptx(self) -> str:
        """The assembly: PTX, or for AMD, AMDGCN."""
        return "\n".join(each.assembly for each in self._binaries)

    @property
    def registers(self) -> int:
        """Of 32 bits, for each thread."""
        return max((each.registers for each in self._binaries), default=0)

    @property
    def spills(self) -> int:
        """How many more a thread needs, and keeps in memory."""
        return max((each.spills for each in self._binaries), default=0)

    @property
    def shared_bytes(self) -> int:
        """For each block."""
        return max((each.shared_bytes for each in self._binaries), default=0)

    @cached_property
    def features(self) -> dict[str, Feature]:
        """For "tensor cores", "TMA" and "pipelining": whether it `is_used`, and a `detail`."""
        return features(self._module, self._binaries)

    @cached_property
    def layouts(self) -> list[Chosen]:
        """What Triton chose for each tile: its `name`, its `tier`, and `text` for `tx.layout`."""
        found, first = list[Chosen](), 0
        for launch, made in zip(self._module.launches, self._binaries, strict=True):
            found += ttgir.layouts(launch, made.ttgir, self._module.shared.extents, first)
            first += made.ttgir.count("\n") + 1
        return found

    @property
    def notes(self) -> list[str]:
        """Whether it cannot start, and what Triton decides for itself."""
        target = self._module.shared.target
        excess = (
            f"It cannot start: a block needs {figures.capacity(self.shared_bytes)} of shared "
            f"memory, and {target.name} has {figures.capacity(target.shared_bytes)}. Use smaller "
            "tiles, or less depth."
        )
        return [excess] * (self.shared_bytes > target.shared_bytes) + [*self._module.shared.notes]

    def __repr__(self) -> str:
        shared, count = self._module.shared, len(self._binaries)
        rows = {
            "registers": f"{self.registers} a thread, {self.spills or 'none'} spilled",
            "shared memory": f"{figures.capacity(self.shared_bytes)} a block",
            **{
                name: f"{'yes' if used else 'no'}. {why}"
                for name, (used, why) in self.features.items()
            },
        }
        lines = [
            f"{shared.program.name} for {shared.target.name}, in blocks of {self.threads} threads"
            + f" and {count} launches" * (count > 1),
            *(
                textwrap.fill(text, 96, initial_indent=f"  {name:<15}", subsequent_indent=" " * 17)
                for name, text in rows.items()
            ),
            *(
                textwrap.fill(note, 96, initial_indent="  ", subsequent_indent="  ")
                for note in self.notes
            ),
        ]
        return "\n".join(lines)


def module_for(traced: "Traced", machine: str | Machine) -> Module:
    """What a launch on that machine would run. Triton itself is not needed."""
    traced = traced._call.kernel._for_export(traced)
    program = on_triton.retracer(traced)(traced._program.operands, traced._program.sizes)
    return on_triton.exact_module(program, traced._data, targets.target(machine))


def compiling(
    traced: "Traced", machine: str | Machine, threads: int | None
) -> Generator[None, None, Compiled]:
    """It yields while the compiler works, so that a job can be stopped."""
    made = module_for(traced, machine)
    target = made.shared.target
    if threads is None:
        threads = traced._back_end.threads or usual_threads(traced._program, target)
    warps = target.warps(threads)
    binaries = yield from compiler.compiling(made, module.text_of(made.lines), warps)
    return Compiled(warps * target.lanes, traced, made, binaries)


def compiled(traced: "Traced", machine: str | Machine, threads: int | None) -> Compiled:
    return compiler.finished(compiling(traced, machine, threads))
