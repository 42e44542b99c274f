"""What each device does, for one tracing of a kernel on one placement."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from tilexplore import dtypes
from tilexplore.analysis import cost, counting, scalars, slicing
from tilexplore.analysis.cost import Cost
from tilexplore.api.arguments import Data
from tilexplore.api.traced import Traced
from tilexplore.backends.numpy import probes
from tilexplore.backends.xla import lowering
from tilexplore.backends.xla.loops import can_fault
from tilexplore.ir import expressions, program
from tilexplore.ir.expressions import Expression, Level
from tilexplore.ir.program import Program
from tilexplore.language.recorder import Shard
from tilexplore.machines import Machine
from tilexplore.maps import arrays
from tilexplore.mesh import collectives, locality, merging
from tilexplore.mesh.placement import Placement
from tilexplore.mesh.shares import is_narrow
from tilexplore.notation.sharding import names_in
from tilexplore.views.view import View


class MeshPlan(ABC):
    """The work of each device for one tracing. `whole` is the Program of one that did it all."""

    def __init__(self, traced: Traced, placement: Placement) -> None:
        self.whole, self.placement = traced._program, placement
        self.kernel, self.keywords = traced._call.kernel, traced.keywords
        self.sizes = placement.local_sizes(self.whole)
        self.operands = [placement.local(each, self.sizes) for each in self.whole.operands]
        for axis in placement.axes:
            arrays.check_jax_range(self.whole.sizes[axis], f"Axis {axis}")

    @abstractmethod
    def on_device(self, *inputs: jax.Array | View) -> tuple[Sequence[jax.Array], jax.Array | int]:
        """From a device's blocks of the inputs to those of the results, and a count of faults."""

    @abstractmethod
    def program_of(self, device: int) -> Program: ...

    @abstractmethod
    def cost_of(
        self, device: int, machine: Machine, threads: int | None, data: Sequence[Data]
    ) -> Cost:
        """`data` has each whole input, or None where only its shape is to count."""

    @property
    @abstractmethod
    def busiest(self) -> int: ...

    @property
    @abstractmethod
    def exchanges(self) -> dict[str, int]:
        """The bytes that each device sends, and as many it receives, by what they are for."""

    @cached_property
    def function(self) -> Callable[..., Any]:
        mesh, spec = self.placement.mesh, self.placement.spec
        specs = tuple(spec(each) for each, _ in self.whole.inputs)
        mapped = jax.shard_map(
            self.on_device,
            mesh=mesh,
            in_specs=specs,
            out_specs=([spec(each) for each, _ in self.whole.results], PartitionSpec()),
            check_vma=False,
        )

        def typed(array: Any, spec: PartitionSpec) -> Any:
            """shard_map takes an explicit axis only if the array's type has it already."""
            own = (tuple(n for n in names_in(e) if n in mesh.explicit_axes) or None for e in spec)
            return jax.reshard(array, NamedSharding(mesh, PartitionSpec(*own)))

        def run(*inputs: jax.Array | View) -> Any:
            return mapped(*(map(typed, inputs, specs) if mesh.explicit_axes else inputs))

        return jax.jit(run)


class Split(MeshPlan):
    """A plan in which each device runs the kernel on its own blocks, and results merge last."""

    def __init__(self, traced: Traced, placement: Placement) -> None:
        super().__init__(traced, placement)
        # A mesh is one more level of tiling, whose loop JAX runs.
        self.levels = {
            axis: Level(-1 - n, f"{axis} device", placement.count(axis), 1, False, True, None)
            for n, axis in enumerate(placement.axes)
        }
        # The whole comes first, as a device's sizes may fail to trace for these very reasons.
        for axis in placement.axes:
            locality.check(self.whole, axis)
        self.local = self._traced(self.levels)
        for axis in placement.axes:
            locality.check(self.local, axis)
        self.merges = [
            (name, monoid, axis)
            for axis in placement.axes
            for name, monoid in merging.merges(self.local, axis).items()
        ]
        # Parts stay in f32 until they are merged, so that a narrow result is rounded once.
        summed = {name for name, monoid, _ in self.merges if monoid in ("sum", "prod")}
        self.wide = {e.name for e in self.operands if e.name in summed and is_narrow(e.dtype)}
        added_to = {self.local.name_of(value) for value in merging.only_added_to(self.local)}
        self.from_zero = added_to & {name for name, _, _ in self.merges}

    def _traced(self, positions: Mapping[str, Expression]) -> Program:
        shards = {
            axis: Shard(expressions.combine("*", positions[axis], self.sizes[axis]), size)
            for axis, size in self.whole.sizes.items()
            if axis in self.levels
        }
        found: Program = self.kernel._retrace(
            self.operands, self.sizes, self.keywords, shards=shards
        )
        return found

    def on_device(self, *inputs: jax.Array | View) -> tuple[Sequence[jax.Array], jax.Array | int]:
        placement = self.placement
        names = {level: placement.names(axis) for axis, level in self.levels.items()}
        given = {each.name: x for (each, _), x in zip(self.whole.inputs, inputs, strict=True)}
        old = {name: jnp.asarray(x) for name, x in given.items() if name in self.from_zero}
        for name, x in old.items():
            given[name] = jnp.zeros(x.shape, jnp.float32 if name in self.wide else x.dtype)
        outputs, faults = lowering.lower(self.local, names, self.wide)(*given.values())
        results = {each.name: x for (each, _), x in zip(self.whole.results, outputs, strict=True)}
        for name, monoid, axis in self.merges:
            results[name] = collectives.merged(results[name], monoid, placement.names(axis))
        for name, x in old.items():
            results[name] += x.astype(results[name].dtype)
        if can_fault(self.local.body):
            faults = jax.lax.psum(faults, placement.mesh.axis_names)
        types = {each.name: dtypes.numpy_dtype(each.dtype) for each, _ in self.whole.results}
        return [x.astype(types[name]) for name, x in results.items()], faults

    def program_of(self, device: int) -> Program:
        return self._traced(self.placement.positions(device))

    def cost_of(
        self, device: int, machine: Machine, threads: int | None, data: Sequence[Data]
    ) -> Cost:
        own = self.program_of(device)
        needed = slicing.needed_for(own, [each.result for each in own.variables.values()])
        read = {
            each.value for op, _ in own.ops if id(op) in needed for each in (*op.reads, op.writes)
        }
        blocks = [
            self.placement.block(operand, x, device) if value in read else None
            for (operand, _), (_, value), x in zip(self.whole.inputs, own.inputs, data, strict=True)
        ]
        return cost.cost(own, machine, threads, probes.scalars_of(own, blocks))

    @cached_property
    def busiest(self) -> int:
        """Devices differ only in which tiles pass a test. This one has the most that do."""
        passes = np.zeros([level.tiles for level in self.levels.values()], np.int64)
        own = list(self.levels.values())
        for tests in {program.tests_on(path) for _, path in self.local.ops}:
            involved = {level for test in tests for level in expressions.levels_in(test)}
            if involved.intersection(own):
                levels = [*own, *scalars.innermost(involved.difference(own)).values()]
                passed = scalars.may_pass(tests, counting.grid_of(levels), {})
                passed = np.broadcast_to(passed, [level.tiles for level in levels])
                passes += passed.sum(tuple(range(len(own), len(levels))))
        if not passes.any():
            return 0
        positions = self.placement.positions(arrays.arange(self.placement.mesh.size))
        return int(np.argmax(passes[tuple(positions[axis] for axis in self.levels)]))

    @property
    def exchanges(self) -> dict[str, int]:
        local = {each.name: each for each in self.operands}
        return {
            f"{monoid} of {name} over {axis}": collectives.merge_bytes(
                math.prod(local[name].shape),
                dtypes.numpy_dtype("f32" if name in self.wide else local[name].dtype),
                monoid,
                self.placement.count(axis),
            )
            for name, monoid, axis in self.merges
        }
