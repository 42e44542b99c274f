"""Notice an operand that JAX would move between devices without a word."""

import warnings
from collections.abc import Callable
from typing import Any

import jax
from jax.sharding import NamedSharding, PartitionSpec

from tilexplore.errors import Error
from tilexplore.maps.sharding import Sharded
from tilexplore.notation import sharding

Objection = Callable[[Sharded], str | None]


def watch(operand: object, objection: Objection, *, is_on_a_mesh: bool = False) -> None:
    """Refuse an operand that is split, if there is an objection to how.

    Under jit, automatic mesh axes are settled only by the compiler, which can warn but not raise.
    """
    for array in jax.tree.leaves(operand):
        found = sharding.from_array(array)
        if found is not None and max(found.cuts) > 1 and (problem := objection(found)):
            raise Error(problem)
        if isinstance(array, jax.core.Tracer):
            mapped = _mapped_axes(array)
            if is_on_a_mesh and any(mapped):
                raise Error(
                    f"vmap runs over an axis that lies on {next(filter(None, mapped))}, and JAX "
                    "would gather it. Give the kernel that axis instead: start its signature with "
                    '"...", and name batch0= with its other axes.'
                )
            mesh = jax.typeof(array).sharding.mesh
            if array.ndim and not mesh.manual_axes and (is_on_a_mesh or mesh.auto_axes):
                _warn_when_compiled(array, len(mapped), objection)


def _mapped_axes(array: Any) -> list[Any]:
    """For each axis that a vmap hides, the explicit mesh axes that it lies on."""
    found = []
    while isinstance(array, jax.core.Tracer):
        if isinstance(axis := getattr(array, "batch_dim", None), int):
            found.append(jax.typeof(array.val).sharding.spec[axis])
        array = getattr(array, "val" if hasattr(array, "batch_dim") else "primal", None)
    return found


def _warn_when_compiled(array: jax.Array, hidden: int, objection: Objection) -> None:
    shape, dtype = array.shape, array.dtype

    def settled(chosen: object) -> None:
        if isinstance(chosen, NamedSharding) and len(chosen.spec) <= hidden + len(shape):
            own = PartitionSpec(*tuple(chosen.spec)[hidden:])
            found = sharding.from_sharding(NamedSharding(chosen.mesh, own), shape, dtype)
            if max(found.cuts) > 1 and (problem := objection(found)):
                warnings.warn(problem, stacklevel=1)

    jax.debug.inspect_array_sharding(array, callback=settled)


def require_whole(operand: object, name: str) -> None:
    watch(
        operand,
        lambda found: (
            f"{name} is split across devices, as {found}, so a plain call gathers all of it on "
            "each. Name the axes with tx.mesh.shard(kernel, mesh, ...), call it inside a "
            "shard_map, or gather it yourself."
        ),
    )
