"""Kernels across a mesh of devices, and what moves between them."""

from tilexplore.mesh.sharded import ring_attention, shard
from tilexplore.notation.verbs import transfer

__all__ = ["ring_attention", "shard", "transfer"]
