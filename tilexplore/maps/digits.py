"""The one form of every NPU mapping: a tree of masked layouts.

A position is split into digits, leftmost slowest. Each adds `digit × step` to its target: an axis,
nothing, or a group, which is decoded in turn once all that add to it have done so.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from tilexplore.maps import arrays, strides
from tilexplore.maps.arrays import Index
from tilexplore.maps.base import LIVE
from tilexplore.maps.strides import Basis, Leaf

TOP, ZERO, BOTTOM = 1, 2, 3
KINDS = {TOP: "#", ZERO: "#{0}", BOTTOM: "#{!}"}


class Axis(NamedTuple):
    """A named axis of a tensor, with its size."""

    name: str
    size: int


@dataclass(frozen=True)
class Group:
    """Digits that are decoded together, padded up to `size` with padding of this `kind`."""

    digits: "Digits"
    size: int
    kind: int = TOP

    @cached_property
    def live(self) -> int:
        return size_of(self.digits)

    @cached_property
    def depth(self) -> int:
        return 1 + max(
            (d.target.depth for d in self.digits if isinstance(d.target, Group)), default=0
        )


@dataclass(frozen=True)
class Digit:
    """One digit of a position: `extent` values, each `step` further along its `target`.

    `uncut` is the extent before a resize.
    """

    extent: int
    target: Axis | Group | None
    step: int = 1
    uncut: int = field(default=0, compare=False)

    @property
    def is_whole_group(self) -> bool:
        return isinstance(self.target, Group) and (self.step, self.extent) == (1, self.target.size)

    def part(self, step: int, extent: int) -> "Digit":
        return Digit(extent, self.target, self.step * step if self.target else 1)


Digits: TypeAlias = tuple[Digit, ...]


def size_of(digits: Sequence[Digit]) -> int:
    return math.prod(digit.extent for digit in digits)


def weighted(digits: Digits) -> list[tuple[Digit, int]]:
    """Each digit, with the number of positions to its right."""
    return [(digit, size_of(digits[n + 1 :])) for n, digit in enumerate(digits)]


def busy(digits: Sequence[Digit]) -> Digits:
    return tuple(digit for digit in digits if digit.extent > 1 or digit.uncut > 1)


def as_one(digits: Digits) -> Digit:
    return digits[0] if len(digits) == 1 else Digit(size_of(digits), Group(digits, size_of(digits)))


def split(digits: Digits, at: int) -> tuple[Digits, Digits] | None:
    """The digits above and below a divisor of the size, unless it falls across two."""
    for n, (digit, weight) in enumerate(weighted(digits)):
        if at == weight:
            return digits[: n + 1], digits[n + 1 :]
        if weight < at <= weight * digit.extent:
            low = at // weight
            if at % weight or digit.extent % low:
                return None
            upper, lower = digit.part(low, digit.extent // low), digit.part(1, low)
            return busy((*digits[:n], upper)), (lower, *digits[n + 1 :])
    return digits, ()


def strided(digits: Digits, by: int) -> Digits:
    halves = split(digits, by)
    return halves[0] if halves else (as_one(digits).part(by, size_of(digits) // by),)


def modulo(digits: Digits, by: int) -> Digits:
    halves = split(digits, by)
    return halves[1] if halves else (as_one(digits).part(1, by),)


def resized(digits: Digits, size: int) -> Digits:
    if size == size_of(digits):
        return digits
    first, inner = digits[0], size_of(digits[1:])
    if size % inner and size > inner:
        first, digits, inner = as_one(digits), (), 1
    shorter = Digit(max(size // inner, 1), first.target, first.step, max(first.extent, first.uncut))
    return (shorter, *resized(digits[1:], min(size, inner)))


def padded(digits: Digits, size: int, kind: int) -> Digits:
    """[E, F] # k·|F| is E # k, F."""
    if size == size_of(digits):
        return digits
    if len(digits) > 1 and size % digits[-1].extent == 0:
        return (*padded(digits[:-1], size // digits[-1].extent, kind), digits[-1])
    inner = digits[0].target if len(digits) == 1 and digits[0].is_whole_group else None
    is_same = isinstance(inner, Group) and (inner.kind == kind or inner.live == inner.size)
    return (
        Digit(
            size,
            Group(inner.digits if is_same and isinstance(inner, Group) else digits, size, kind),
        ),
    )


def groups_in(digits: Digits) -> Iterator[Group]:
    for digit in digits:
        if isinstance(digit.target, Group):
            yield digit.target
            yield from groups_in(digit.target.digits)


def kinds_in(digits: Digits) -> set[int]:
    return {group.kind for group in groups_in(digits) if group.live < group.size}


def fused(digits: Sequence[Digit]) -> Digits:
    """Coalesced, with each target as a basis of its own. A whole group stays a digit apart."""
    rising = digits[::-1]
    targets = [digit.target for digit in rising]

    def leaf(place: int, digit: Digit) -> Leaf:
        basis = -1 - place if digit.is_whole_group else targets.index(digit.target)
        return digit.extent, Basis(digit.step, (basis,)) if digit.target else 0

    def joined(run: Sequence[Digit]) -> Digit:
        return Digit(size_of(run), run[0].target, run[0].step, run[-1].uncut * size_of(run[:-1]))

    runs = strides.runs([leaf(*each) for each in enumerate(rising)])
    return tuple(joined(rising[run]) for run in runs[::-1])


def normalized(digits: Digits) -> Digits:
    """Fuse neighbours, and open each group that is used once, until nothing changes."""

    def once(level: Digits) -> Digits:
        found: list[Digit] = []
        for digit in fused([each for each in level if each.extent > 1]):
            group = digit.target
            if isinstance(group, Group) and (
                digit.is_whole_group or (digit.step == 1 and uses[group] == 1)
            ):
                inner = once(group.digits)
                found += (
                    resized(inner, digit.extent)
                    if digit.extent <= group.live
                    else padded(inner, digit.extent, group.kind)
                )
            else:
                found.append(digit)
        return tuple(each for each in found if each.extent > 1)

    while True:
        uses = Counter(groups_in(digits))
        if (simpler := once(digits)) == digits:
            return digits
        digits = simpler


def evaluate(digits: Digits, position: Index) -> tuple[dict[Axis, Index], Index]:
    """The total on each axis, and the status. Of several paddings, the leftmost gives its kind."""
    totals: dict[Any, Index] = {}
    statuses: dict[Any, Index] = {}

    def spread(level: Digits, at: Index, path: tuple[int, ...]) -> None:
        for n, (digit, weight) in enumerate(weighted(level)):
            if digit.target:
                # A group that is not cut has nothing to share.
                key = (digit.target, (*path, n)) if digit.is_whole_group else (digit.target, ())
                totals[key] = totals.get(key, 0) + at // weight % digit.extent * digit.step
                places.setdefault(key, (*path, n))

    places: dict[Any, tuple[int, ...]] = {}
    spread(digits, position, ())
    while waiting := [key for key in totals if isinstance(key[0], Group) and key not in statuses]:
        key = max(waiting, key=lambda each: each[0].depth)
        group, at = key[0], totals[key]
        statuses[key] = arrays.where(at < group.live, LIVE, group.kind)
        spread(group.digits, arrays.where(at < group.live, at, 0), places[key])
    found = {key[0]: total for key, total in totals.items() if isinstance(key[0], Axis)}
    status: Index = LIVE
    for axis, total in found.items():
        status = arrays.where(total >= axis.size, TOP, status)
    for key in sorted(statuses, key=places.__getitem__, reverse=True):
        status = arrays.where(statuses[key] != LIVE, statuses[key], status)
    return found, status


def spelt(digit: Digit) -> str:
    target, reach = digit.target, digit.extent * digit.step
    if target is None:
        return str(digit.extent)
    if isinstance(target, Axis):
        text = target.name
    else:
        inner = ", ".join(map(spelt, target.digits)) or "1"
        text = f"[{inner}]" if len(target.digits) > 1 else inner
        text += f" {KINDS[target.kind]} {target.size}" * (target.size > target.live)
    stride = f" / {digit.step}" * (digit.step > 1)
    if target.size % digit.step:
        return f"{text} = {reach}{stride}"
    return (
        text
        + stride
        + f" {'=' if target.size % reach else '%'} {digit.extent}" * (reach < target.size)
    )
