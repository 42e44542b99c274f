"""What must move to get from one sharding to another."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tilexplore import dtypes, figures
from tilexplore.display import Shown
from tilexplore.errors import Error, brief
from tilexplore.maps import arrays
from tilexplore.maps.arrays import Ints
from tilexplore.maps.sharding import Sharded


@dataclass(frozen=True, repr=False)
class Transfer(Shown):
    """The traffic between devices that turns one sharding into another.

    The least that can move: a device fetches only the cells that it lacks.

    Of the replicas of a block, it asks the one in its own place along the axes that copy.
    """

    source: Sharded
    target: Sharded

    def __post_init__(self) -> None:
        a, b = self.source, self.target
        if a.target != b.target or sorted(a.ids) != sorted(b.ids) or a.dtype != b.dtype:
            raise Error(
                f"{brief(str(a))} and {brief(str(b))} must have the same shape, dtype and devices, "
                "to be one tensor on one machine."
            )

    @cached_property
    def cells(self) -> Ints:
        """By sender and receiver. The diagonal has the cells that stay."""
        devices = arrays.arange(len(self.source.ids))
        pairs = zip(self.source.ends(devices[:, None]), self.target.ends(devices), strict=True)
        shared = math.prod(
            np.maximum(np.minimum(held[1], wanted[1]) - np.maximum(held[0], wanted[0]), 0)
            for held, wanted in pairs
        )
        place = self.source.place(devices)
        for name in self.source.copying:
            shared = shared * (place[name][:, None] == place[name])
        return np.asarray(shared)

    @cached_property
    def bytes(self) -> Ints:
        """By sender and receiver. With no dtype, a cell counts as f32."""
        bits = dtypes.bits_of(self.source.dtype or "f32")
        moved = self.cells * ~np.eye(len(self.cells), dtype=bool)
        if int(moved.sum()) * bits >= 2**63:
            raise Error(f"{self.source} has too many bytes to count in 64 bits. Use a part of it.")
        return -(-moved * bits // 8)

    @property
    def total_bytes(self) -> int:
        return int(self.bytes.sum())

    def __repr__(self) -> str:
        if not self.total_bytes:
            return "Nothing moves: each device has what it needs."
        total, most = map(figures.traffic, (self.total_bytes, int(self.bytes.sum(0).max())))
        count = int(np.count_nonzero(self.bytes))
        return f"{total} in {count:,} message{'s' * (count > 1)}; no device receives over {most}."
