"""Inside `jax.shard_map`, an array's type has the mesh axes along which it differs."""

from typing import TypeVar

import jax

Tree = TypeVar("Tree")


def mesh_axes(tree: object) -> frozenset[str]:
    """Those of any of its arrays."""
    kinds = map(jax.typeof, jax.tree.leaves(tree))
    return frozenset().union(*(each.manual_axis_type.varying for each in kinds))


def varying(tree: Tree, axes: frozenset[str]) -> Tree:
    """The same arrays, marked as differing along these axes."""

    def marked(array: jax.Array) -> object:
        missing = tuple(axes - mesh_axes(array))
        return jax.lax.pcast(array, missing, to="varying") if missing else array

    found: Tree = jax.tree.map(marked, tree) if axes else tree
    return found
