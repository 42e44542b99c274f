"""Changes that need only the mappings: the placement of a tile, and of a reshape."""

import math
from collections.abc import Sequence

import numpy as np

from tilexplore.errors import Error, integer
from tilexplore.maps import arrays
from tilexplore.maps import digits as forms
from tilexplore.maps.arrays import Ints
from tilexplore.maps.compare import compare
from tilexplore.maps.digits import Axis, Digit, Digits, Group
from tilexplore.maps.mapping import Mapping
from tilexplore.notation.mapping import as_mapping
from tilexplore.npu.placement import Placement


def _with_tile(
    digits: Digits, wanted: Digit, length: int | None, kind: int
) -> tuple[Digits, int, int] | None:
    """The digits with `wanted` cut to a length, and the stride and extent that it had."""
    for n, (digit, weight) in enumerate(forms.weighted(digits)):
        low, rest = divmod(wanted.step, digit.step)
        if (
            digit.target == wanted.target
            and low
            and not rest
            and low < digit.extent
            and digit.extent % low == 0
        ):
            extent = min(wanted.extent, digit.extent // low)
            if digit.extent % (low * extent) == 0:
                part = digit.part(low, extent)
                tile = forms.padded(
                    forms.busy([part.part(1, min(length or extent, extent))]), extent, kind
                )
                own = (
                    digit.part(low * extent, digit.extent // (low * extent)),
                    *tile,
                    digit.part(1, low),
                )
                return forms.busy((*digits[:n], *own, *digits[n + 1 :])), weight * low, extent
        group = digit.target
        if (
            isinstance(group, Group)
            and digit.is_whole_group
            and (found := _with_tile(group.digits, wanted, length, kind))
        ):
            inner = forms.padded(found[0], group.size, group.kind)
            return (*digits[:n], *inner, *digits[n + 1 :]), weight * found[1], found[2]
    return None


def tiled(
    placed: Placement, term: object, length: int | None, kind: int
) -> tuple[Placement, int, int]:
    """With holes of this kind; and the term's stride in the whole buffer, and its extent."""
    wanted = as_mapping(term, dict(placed.known))
    length = None if length is None else integer(length, "A tile's length", least=1)
    sizes = [m.size for m in placed.mappings]
    for n, (level, m) in enumerate(placed.levels.items()):
        for digits in (
            (m.digits, m.normal_form) if len(own := forms.fused(wanted.digits)) == 1 else ()
        ):
            if own[0].target and (found := _with_tile(digits, own[0], length, kind)):
                return (
                    placed.with_levels(**{level: Mapping.of(found[0], m.axes)}),
                    found[1] * math.prod(sizes[n + 1 :]),
                    found[2],
                )
    raise Error(
        f"m![{wanted.body}] is not an axis, or one digit of one, that lies whole in a level of "
        f"{placed}."
    )


def keeps_padding(m: Mapping, stride: int, order: Sequence[int]) -> bool:
    """Whether padding stays where it is, when the runs of `stride` positions are put in `order`."""
    if not m.may_pad:
        return True
    # A mapping too large to list is judged by each run's ends.
    places: Ints = arrays.arange(len(order))[:, None] * stride + np.array([0, stride - 1])
    places = arrays.arange(m.size) if m.size <= 2**24 else places
    own = places // stride % len(order)
    others = places + (np.asarray(order)[own] - own) * stride
    return bool(np.all(m.apply([places]).status == m.apply([others]).status))


def _projected(digits: Digits, kept: set[Axis]) -> Digits:
    """Other axes become copies, which leaves the padding and the kept axes to compare."""

    def one(digit: Digit) -> Digit:
        target = digit.target
        if isinstance(target, Group):
            return Digit(
                digit.extent,
                Group(forms.fused(_projected(target.digits, kept)), target.size, target.kind),
                digit.step,
            )
        return digit if target in kept else Digit(digit.extent, None)

    return tuple(map(one, digits))


def check_reshape(old: Placement, new: Placement) -> None:
    problem = f"m![{new.whole.body}] is no reshape of m![{old.whole.body}]"
    for level, m in old.levels.items():
        if m.size != new.levels[level].size:
            raise Error(
                f"{problem}: {level} would go from {m.size} positions to {new.levels[level].size}. "
                "Use .to() to move data."
            )
    kept = set(old.whole.axes) & set(new.whole.axes)
    ours, theirs = (
        Mapping.of(_projected(each.whole.normal_form, kept), sorted(kept)) for each in (old, new)
    )
    if not (same := compare(ours, theirs)):
        raise Error(
            f"{problem}: padding and shared axes must keep their places, but {same.reason}. Use "
            ".to() to move data."
        )
    before, after = (
        {(p.extent, p.stride) for p in each.whole.pieces if p.key is None} for each in (old, new)
    )
    if after - before:
        raise Error(
            f"{problem}: a number claims that positions hold copies, which these need not. Name an "
            "axis there."
        )
