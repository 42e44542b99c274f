"""The bits that a Program moves, and the FLOPs that it does."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tilexplore.ir.access import Span
from tilexplore.ir.ops import Op
from tilexplore.ir.program import Program
from tilexplore.ir.values import GLOBAL, REGISTERS, SHARED, Value


@dataclass
class Traffic:
    """Bits read and written, by the value in memory, and FLOPs by the dtype of the factors."""

    program: Program
    bits_read: Counter[Value] = field(default_factory=Counter)
    bits_written: Counter[Value] = field(default_factory=Counter)
    flops: Counter[str] = field(default_factory=Counter)

    def add(self, op: Op, count: Callable[[Sequence[Span]], int]) -> None:
        """`count` gives the product of some spans: for one run of the op, or summed over all."""
        for access, is_write in op.transfers:
            if access.value.tier != REGISTERS:
                bits: Any = sum(bits * count(spans) for bits, spans in access.volumes if bits)
                (self.bits_written if is_write else self.bits_read)[access.value] += bits
        if op.flops:
            self.flops[op.flops.dtype] += op.flops.each * count(list(map(Span, op.flops.dims)))

    def by_tier(self, bits: Mapping[Value, int]) -> dict[str, int]:
        return {
            tier: sum(-(-count // 8) for value, count in bits.items() if value.tier == tier)
            for tier in (GLOBAL, SHARED)
        }

    def by_operand(self, bits: Mapping[Value, int]) -> dict[str, int]:
        return {self.program.name_of(v): -(-bits.get(v, 0) // 8) for v in self.program.values}
