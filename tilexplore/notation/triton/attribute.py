"""One parsed Triton attribute, whose fields are checked as they are asked for."""

from dataclasses import dataclass
from typing import Any

from tilexplore.errors import Error, brief
from tilexplore.maps.linear import log2

CLUSTER_FIELDS = ("CGALayout", "CTAsPerCGA", "CTASplitNum", "CTAOrder")


@dataclass(frozen=True, eq=False)
class Attribute:
    """A Triton layout attribute, such as `#ttg.blocked<{...}>`: its kind and its fields."""

    kind: str
    fields: dict[str, Any]

    def only(self, *names: str) -> None:
        """A field that is not understood might move every element, so it is not ignored."""
        if unknown := self.fields.keys() - {*names, *CLUSTER_FIELDS}:
            raise Error(
                f"{self.kind} has the field {min(unknown)}, which is not read. "
                f"Its fields are {', '.join(names)}."
            )

    def respelt(self, *dropped: str, **added: Any) -> "Attribute":
        kept = {name: value for name, value in self.fields.items() if name not in dropped}
        return Attribute(self.kind, kept | added)

    def get(self, name: str, kind: type, default: Any = None) -> Any:
        value = self.fields.get(name, default)
        if type(value) is not kind:
            wanted = {int: "a number", bool: "true or false", tuple: "a list"}.get(
                kind, "an attribute"
            )
            raise Error(f"{self.kind} needs {name} = {wanted}, but has {brief(value)}.")
        return value

    def bits(self, name: str, default: int | None = None) -> int:
        return log2(self.get(name, int, default), name)

    def numbers(self, name: str, rank: int, values: Any = None) -> tuple[int, ...]:
        values = self.get(name, tuple) if values is None else values
        if (
            not isinstance(values, tuple)
            or len(values) != rank
            or not all(type(v) is int and v >= 0 for v in values)
        ):
            raise Error(
                f"In {self.kind}, {name} needs {rank} numbers, one per axis, but has "
                f"{brief(values)}."
            )
        return values

    def order(self, name: str, rank: int) -> tuple[int, ...]:
        order = self.numbers(name, rank)
        if sorted(order) != list(range(rank)):
            raise Error(
                f"In {self.kind}, {name} must list each of the {rank} axes once, but is "
                f"{list(order)}."
            )
        return order

    def vectors(self, name: str, rank: int) -> list[tuple[int, ...]]:
        return [self.numbers(name, rank, vector) for vector in self.get(name, tuple, ())]

    def cluster(self, rank: int) -> list[tuple[int, ...]]:
        """For each bit of the block index, a step counted in whole blocks."""
        if "CTAsPerCGA" not in self.fields:
            return self.vectors("CGALayout", rank)
        counts, splits = self.numbers("CTAsPerCGA", rank), self.numbers("CTASplitNum", rank)
        return [
            tuple((1 << bit) * (n == axis and 1 << bit < splits[axis]) for n in range(rank))
            for axis in self.order("CTAOrder", rank)
            for bit in range(log2(counts[axis], "CTAsPerCGA"))
        ]
