"""Notice an operand that JAX would move between devices without a word."""

import warnings
from collections.abc import Callable
from typing import Any

import jax
from jax.sharding import NamedSharding, PartitionSpec

from tilexplore.errors import Error
from tilexplore.maps.sharding import Sharded
from tilexplore.notation import sharding


def watch(operand: Any, objection: Callable[[Sharded], str | None]) -> None:
    """Refuse an operand that is split, if there is an objection to how.

    Under jit, automatic mesh axes are settled only by the compiler, which can warn but not raise.
    """
    for array in jax.tree.leaves(operand):
        if (found := sharding.from_array(array)) is not None:
            if max(found.cuts) > 1 and (problem := objection(found)):
                raise Error(problem)
        elif isinstance(array, jax.core.Tracer) and array.ndim:
            mesh = jax.typeof(array).sharding.mesh
            if mesh.size > 1 and mesh.are_all_axes_auto:
                _warn_when_compiled(array, objection)


def _warn_when_compiled(array: Any, objection: Callable[[Sharded], str | None]) -> None:
    shape, dtype = array.shape, array.dtype

    def settled(chosen: Any) -> None:
        if isinstance(chosen, NamedSharding):
            own = PartitionSpec(*tuple(chosen.spec)[-len(shape) :])  # vmap adds leading axes
            found = sharding.from_sharding(NamedSharding(chosen.mesh, own), shape, dtype)
            if max(found.cuts) > 1 and (problem := objection(found)):
                warnings.warn(problem, stacklevel=1)

    jax.debug.inspect_array_sharding(array, callback=settled)


def require_whole(operand: Any, name: str) -> None:
    watch(
        operand,
        lambda found: (
            f"{name} is split across devices, as {found}, so a plain call gathers all of it on "
            "each. Name the axes with tx.mesh.shard(kernel, mesh, ...), or gather it yourself."
        ),
    )
