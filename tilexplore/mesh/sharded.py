"""`tx.mesh.shard` and `tx.mesh.ring_attention`: a kernel on a mesh, and its tracing."""

import dataclasses
import re
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
from jax.sharding import Mesh, NamedSharding

from tilexplore import machines
from tilexplore.analysis import timing
from tilexplore.analysis.cost import Cost
from tilexplore.api import sharded_operands
from tilexplore.api.decorator import Kernel
from tilexplore.api.traced import Call, Plan, Traced
from tilexplore.errors import Error, brief, integer
from tilexplore.ir.operands import Operand
from tilexplore.kernels.attention.flash import attention
from tilexplore.language.tracebacks import with_short_traceback
from tilexplore.machines import INTERCONNECT, Machine
from tilexplore.maps import arrays
from tilexplore.maps.sharding import Sharded
from tilexplore.maps.transfers import Transfer
from tilexplore.mesh.placement import MeshLike, MeshNames, Placement
from tilexplore.mesh.plans import MeshPlan, Split
from tilexplore.mesh.ring import Ring
from tilexplore.views.view import View

# Compiled for as long as the kernel remembers that tracing.
_PLANS: "weakref.WeakKeyDictionary[Plan, dict[Any, MeshPlan]]" = weakref.WeakKeyDictionary()


@dataclass(frozen=True, repr=False)
class MeshKernel:
    """A kernel on a mesh. Call it, or `trace` it, as you would the kernel."""

    _kernel: Kernel
    _placement: Placement
    _method: type[MeshPlan]

    @with_short_traceback
    def __call__(self, *operands: object, **keywords: object) -> Any:
        return self.trace(*operands, **keywords)._run()

    @with_short_traceback
    def trace(self, *operands: object, **keywords: object) -> "MeshTraced":
        whole, key = self._kernel.trace(*operands, **keywords), (self._method, self._placement)
        if whole._destinations:
            raise Error(
                f"On a mesh, {min(whole._destinations)} cannot be written through a view. Let the "
                "kernel return it."
            )
        for (operand, _), data in zip(whole._program.inputs, whole._data, strict=True):
            if isinstance(data, View) and any(self._placement.spec(operand)):
                raise Error(
                    f"{operand.name} is a view, as a convolution's patches are, so devices cannot "
                    "share it out. Pass an array, or keep its axes "
                    f"({', '.join(operand.axes)}) off the mesh."
                )
        known = _PLANS.setdefault(whole._plan, {})
        if key not in known:
            known[key] = self._method(whole, self._placement)
        return MeshTraced(whole, known[key], Call(self, operands, keywords))

    def __repr__(self) -> str:
        name = "ring attention" if self._method is Ring else self._kernel.__name__
        return f"<{name} on {self._placement.mesh.size} devices: {self._placement}>"


@dataclass(frozen=True, eq=False, repr=False)
class MeshTraced:
    """A kernel on a mesh, for given shapes and keywords. It prints its shardings and traffic."""

    _whole: Traced
    _plan: MeshPlan
    _call: Call

    @property
    def keywords(self) -> Mapping[str, Any]:
        return self._whole.keywords

    @property
    def sizes(self) -> dict[str, int]:
        return self._whole.sizes

    @property
    def shardings(self) -> dict[str, NamedSharding]:
        """Where each input is wanted, and where each result will be."""
        operands = (each for each in self._plan.whole.operands if not each.is_workspace)
        return {each.name: self._plan.placement.sharding(each) for each in operands}

    def __repr__(self) -> str:
        lines = [f"{name}: {each.spec}" for name, each in self.shardings.items()]
        sent = [f"sends {count:,} bytes: {what}" for what, count in self._plan.exchanges.items()]
        return "\n  ".join([repr(self._call.kernel), *lines, *(sent or ["sends nothing"])])

    def _device(self, device: int | None) -> int:
        chosen = self._plan.busiest if device is None else integer(device, "device", least=0)
        if chosen >= (count := self._plan.placement.mesh.size):
            raise Error(f"device={chosen}, but the mesh has devices 0 to {count - 1}.")
        return chosen

    def cost(
        self,
        machine: str | Machine = "H100",
        *,
        threads: int | None = None,
        device: int | None = None,
        link_bytes_per_second: float | None = None,
    ) -> Cost:
        """That of one device, by default the busiest, with the interconnect as one more tier.

        Tests and windows from data count exactly for a named `device`, and else as an upper bound.
        """
        model, sent = machines.machine(machine), sum(self._plan.exchanges.values())
        data = [None if device is None else each for each in self._whole._data]
        own = self._plan.cost_of(self._device(device), model, threads, data)
        speed = timing.bandwidth(model, INTERCONNECT)
        if link_bytes_per_second is not None:
            speed = machines.rate(link_bytes_per_second, "link_bytes_per_second")
        # A link carries both ways at once.
        return dataclasses.replace(
            own,
            read=own.read | {INTERCONNECT: sent},
            written=own.written | {INTERCONNECT: sent},
            seconds_for=own.seconds_for | {INTERCONNECT: sent / speed},
        )

    def _placed(self, operand: Operand, data: Any) -> Any:
        placement = self._plan.placement
        wanted = placement.sharding(operand)

        def objection(found: Sharded) -> str | None:
            needed = dataclasses.replace(placement.map(operand), dtype=found.dtype)
            if found.ids == tuple(range(len(needed.ids))) and arrays.is_traced(data):
                found = dataclasses.replace(found, ids=needed.ids)  # a type has no devices
            is_alike = (found.target, set(found.ids)) == (needed.target, set(needed.ids))
            if found == needed or (is_alike and not Transfer(found, needed).total_bytes):
                return None
            return (
                f"{operand.name} lies as {brief(str(found))}, but is needed as {wanted.spec}, so "
                "it must move between devices. Choose axes to match, or move it yourself: "
                f'jax.device_put(x, kernel.trace(...).shardings["{operand.name}"]).'
            )

        sharded_operands.watch(data, objection, is_on_a_mesh=True)
        return data if arrays.is_traced(*jax.tree.leaves(data)) else jax.device_put(data, wanted)

    def _run(self) -> Any:
        whole, mesh = self._whole, self._plan.placement.mesh
        if not isinstance(mesh, Mesh):
            raise Error(
                f"The mesh {dict(mesh.shape)} is imagined, which is enough for trace(...).cost() "
                "and tx.explore. To run, give one from jax.make_mesh."
            )
        operands = (each for each, _ in whole._program.inputs)
        outputs, faults = self._plan.function(*map(self._placed, operands, whole._inputs()))
        whole._report(faults)
        return whole._returned(outputs)


def shard(kernel: Kernel, mesh: MeshLike, /, **axes: str | tuple[str, ...]) -> MeshKernel:
    """Run a kernel on a mesh, with some of its axes shared out: `shard(matmul, mesh, m="x")`.

    >>> import tilexplore as tx
    >>> shard(tx.kernels.matmul, {"x": 2, "y": 4}, m="x", k="y").trace((8, 16), (16, 4))
    <matmul on 8 devices: m=x, k=y>
      a: P('x', 'y')
      b: P('y', None)
      c: P('x', None)
      sends 96 bytes: sum of c over k
    """
    if not isinstance(kernel, Kernel):
        raise Error(f"shard takes a function with @tx.kernel, then a mesh; got {brief(kernel)}.")
    return MeshKernel(kernel, Placement.of(mesh, axes), Split)


def ring_attention(mesh: MeshLike, /, ring: MeshNames, **axes: str | tuple[str, ...]) -> MeshKernel:
    """Attention with its queries and keys both shared out along the mesh axis `ring`.

    `axes` may also share out the key heads `h`, and the batch axes `batch0` and so on.
    """
    if other := [axis for axis in axes if not re.fullmatch(r"h|batch\d+", axis)]:
        raise Error(f"Beside its ring, attention shares out h and batch0, but not {other[0]}.")
    placement = Placement.of(mesh, {"q": ring, **axes})
    if not (names := placement.names("q")):
        raise Error('A ring needs a mesh axis, as in ring_attention(mesh, "x").')
    return MeshKernel(attention, Placement(placement.mesh, (*placement.named, ("k", names))), Ring)
