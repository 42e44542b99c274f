"""`Traced`: a kernel for given shapes and keywords, and each back end's way in."""

import contextlib
import inspect
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import jax

from tilexplore import files, machines
from tilexplore.analysis import cost
from tilexplore.analysis.cost import Cost
from tilexplore.analysis.scalars import Scalars
from tilexplore.api import check, compiled, on_triton, sharded_operands
from tilexplore.api.arguments import Data
from tilexplore.api.check import Report
from tilexplore.api.compiled import Compiled
from tilexplore.api.for_export import generalised
from tilexplore.api.on_triton import BackEnd
from tilexplore.backends.export import module
from tilexplore.backends.numpy import probes
from tilexplore.backends.numpy.replay import Replay
from tilexplore.backends.triton import launch, launcher, targets
from tilexplore.backends.xla import lowering
from tilexplore.backends.xla.loops import can_fault
from tilexplore.errors import Error, brief, is_among
from tilexplore.ir import printer, sites
from tilexplore.ir.ops import Op
from tilexplore.ir.program import Program
from tilexplore.language.tracebacks import with_short_traceback
from tilexplore.machines import Machine
from tilexplore.maps import arrays
from tilexplore.views.view import View

MODES = ("library", "executable", "server", "triton")


@dataclass(frozen=True, eq=False)
class Plan:
    """A program, with the functions that keep its compiled forms: XLA's, and Triton's."""

    program: Program
    on_triton: dict[Hashable, Callable[..., Any]] = field(default_factory=dict)

    @cached_property
    def function(self) -> Callable[..., Any]:
        return jax.jit(lowering.lower(self.program))

    @cached_property
    def strict_takes(self) -> list[Op]:
        return [op for op, _ in self.program.ops if can_fault([op])]


class Call(NamedTuple):
    """What was traced, so that it can be traced again with other tile sizes."""

    kernel: Any
    operands: tuple[Any, ...]
    keywords: Mapping[str, Any]

    def trace(self, **changes: Any) -> "Traced":
        traced: Traced = self.kernel.trace(*self.operands, **{**self.keywords, **changes})
        return traced


@dataclass(frozen=True, eq=False, repr=False)
class Traced:
    """It prints as a loop nest. `keywords` has the tile sizes and other settings, defaults too."""

    keywords: Mapping[str, Any]
    _plan: Plan
    _data: tuple[Data, ...]
    _destinations: Mapping[str, View]
    # Gives what the reference returns, if there is one.
    _expected: Callable[[], Any] | None
    _call: Call
    _back_end: BackEnd
    # The shape to return a sole output in, if not the signature's.
    _shape: tuple[int, ...] | None = None

    @property
    def _program(self) -> Program:
        return self._plan.program

    @property
    def sizes(self) -> dict[str, int]:
        """The size of each axis."""
        return dict(self._program.sizes)

    def __repr__(self) -> str:
        return printer.listing(self._program)

    @with_short_traceback
    def cost(self, machine: str | Machine = "H100", *, threads: int | None = None) -> Cost:
        """Traffic, FLOPs and footprint. `threads` is the size of a block.

        Shapes are enough. If tests or windows read data that is not given, it is an upper bound.
        """
        return cost.cost(self._program, machines.machine(machine), threads, self._scalars)

    @cached_property
    def _scalars(self) -> Scalars:
        return probes.scalars_of(self._program, self._data)

    def _inputs(self, *, concrete: bool = False) -> list[Any]:
        for (operand, _), data in zip(self._program.inputs, self._data, strict=True):
            if data is None:
                raise Error(
                    f"{operand.name} is only a shape, {operand.shape}, so nothing can run. Pass an "
                    "array; a shape is enough for trace(...).cost() and tx.explore."
                )
        if concrete and arrays.is_traced(*jax.tree.leaves(self._data)):
            raise Error("replay and check look at values, so call them outside jit, vmap and grad.")
        return list(self._data)

    def _function(self) -> Callable[..., Any]:
        if self._back_end.name == "xla":
            return self._plan.function
        key = self._back_end, launch.present_target(), launch.is_interpreted()
        if key not in self._plan.on_triton:
            self._plan.on_triton[key] = on_triton.function_of(self, *key[:2])
        return self._plan.on_triton[key]

    def _outputs(self) -> list[jax.Array]:
        for (operand, _), data in zip(self._program.inputs, inputs := self._inputs(), strict=True):
            sharded_operands.require_whole(data, operand.name)
        outputs, faults = self._function()(*inputs)
        self._report(faults)
        return list(outputs)

    def _report(self, faults: Any) -> None:
        if takes := self._plan.strict_takes:
            rule = "A position given to take is outside its tile, and nothing wraps round."
            if arrays.is_traced(faults):
                arrays.report(faults == 0, rule)
            elif faults:
                others = "".join(f"\n  or {take.site}" for take in takes[1:])
                error = sites.refusal(f"{rule} Fix the positions, or pass fill=.", takes[0].site)
                raise type(error)(f"{error}{others}")

    def _run(self) -> Any:
        return self._returned(self._outputs())

    def _returned(self, outputs: Sequence[jax.Array]) -> Any:
        names = [operand.name for operand, _ in self._program.results]
        results = [
            self._destinations[name].write(output) if name in self._destinations else output
            for name, output in zip(names, outputs, strict=True)
        ]
        if self._shape is not None and not self._destinations:
            return results[0].reshape(self._shape)
        return results[0] if len(results) == 1 else tuple(results)

    @with_short_traceback
    def replay(self, **indices: int | tuple[int, ...]) -> Replay:
        """Run in NumPy. `replay(m=3, n=5, k=7)` runs block (3, 5) alone, up to step 7."""
        return Replay(self._program, self._inputs(concrete=True), indices)

    def _extent_cut_by(self, name: str) -> int | None:
        """A tile size is a keyword that changes the tiles of some loop. Gives what that cuts."""
        size = self.keywords[name]
        for other in dict.fromkeys((2 * size, size // 2, 1)).keys() - {size}:
            with contextlib.suppress(Exception):  # a kernel may refuse a size in any way it likes
                levels = self._call.trace(**{name: other})._program.levels
                pairs = zip(self._program.levels, levels, strict=False)
                return max((old.extent for old, new in pairs if old.tile != new.tile), default=None)
        return None

    @with_short_traceback
    def compile(self, machine: str | Machine = "H100", *, threads: int | None = None) -> Compiled:
        """Compile it with Triton for these shapes. It needs no GPU, and nothing runs."""
        return compiled.compiled(self, machine, threads)

    @with_short_traceback
    def export(
        self,
        path: str | os.PathLike[str],
        mode: str = "library",
        *,
        name: str | None = None,
        also: "Sequence[Traced] | Mapping[str, Traced]" = (),
        overwrite: bool = False,
        machine: str | Machine | None = None,
    ) -> Path:
        """Write a Python file that needs only NumPy: a "library", "executable" or "server".

        The mode "triton" writes Triton kernels with a PyTorch launcher: for any GPU, or with TMA
        for a `machine` that has it.

        This is the entry point `name`, by default the kernel's own, and those in `also` join it.
        """
        if not is_among(mode, MODES) or (machine is not None and mode != "triton"):
            raise Error(
                f'mode must be one of {", ".join(MODES)}, and only "triton" takes a machine; got '
                f"mode={brief(mode)} and machine={brief(machine)}."
            )
        others = (
            list(also.values() if isinstance(also, Mapping) else also)
            if isinstance(also, Mapping | list | tuple)
            else [None]
        )
        if not all(isinstance(each, Traced) for each in others):
            raise Error(f"also= is a list of traced kernels, or a dict of them, not {brief(also)}.")
        names = [
            self._program.name if name is None else name,
            *(also if isinstance(also, Mapping) else (each._program.name for each in also)),
        ]
        are_words = all(isinstance(each, str) and each.isidentifier() for each in names)
        if not are_words or len(set(names)) < len(names):
            raise Error(
                f"Entry points have distinct names, each an identifier, but these are "
                f"{brief(names)}. Give name=, and a dict for also=."
            )
        entries = {key: generalised(each) for key, each in zip(names, [self, *others], strict=True)}
        if mode == "triton":
            target = targets.ANY_GPU if machine is None else targets.target(machine)
            file, text = files.path_of(path), launcher.source_of(entries, target)
            return module.write_stamped(file, text, overwrite)
        return module.write(path, entries, mode, overwrite=overwrite)

    def _by_output(self, returned: Any) -> list[Any]:
        """A reference returns the outputs that were asked for, or all that there can be."""
        listed = list(returned) if isinstance(returned, tuple | list) else [returned]
        asked = [operand.name for operand, _ in self._program.results]
        terms = self._call.kernel._terms
        possible = [
            name
            for name, term in terms.items()
            if (term.output or term.is_updated) and name[0] != "_"
        ]
        found = dict(zip(asked if len(listed) == len(asked) else possible, listed, strict=False))
        if len(listed) not in (len(asked), len(possible)) or any(found[n] is None for n in asked):
            raise Error(
                f"The reference must return an array for each of {', '.join(asked)}, but gave "
                f"{brief(returned, 60)}."
            )
        return [found[name] for name in asked]

    @with_short_traceback
    def check(
        self,
        machine: str | Machine = "H100",
        *,
        rtol: float | None = None,
        atol: float | None = None,
    ) -> Report:
        """Run, compare with the reference, and look for NaN, unwritten cells and a bad fit."""
        inputs, fit = self._inputs(concrete=True), self.cost(machine)
        outputs = self._outputs()
        # A kernel multiplies f32 as f32. Unless told to, JAX on a GPU would not for the reference.
        with jax.default_matmul_precision("highest"):
            expected = self._expected and self._by_output(self._expected())
        return check.check(
            self._program, inputs, outputs, expected, fit, {"rtol": rtol, "atol": atol}
        )


def parameters_of(reference: Any) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(reference).parameters
    except (TypeError, ValueError):
        return {}


def call_reference(
    reference: Callable[..., Any], operands: Mapping[str, Any], optional: Mapping[str, Any]
) -> Any:
    """It gets the required operands in order, and by name whatever else it has a parameter for."""
    parameters = parameters_of(reference)
    later = list(parameters)[len(operands) :]
    by_name = [
        name for name, each in parameters.items() if name in later or each.kind is each.KEYWORD_ONLY
    ]
    takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    is_own = not str(getattr(reference, "__module__", "jax")).startswith(("jax", "numpy"))
    named = {
        name: value for name, value in optional.items() if name in by_name or (takes_all and is_own)
    }

    def plain(value: Any) -> Any:
        return value.read() if isinstance(value, View) else value

    return reference(
        *map(plain, operands.values()), **{name: plain(value) for name, value in named.items()}
    )
