"""A mapping seen from its axes: which range of which axis lies at which stride."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from tilexplore.maps import digits as forms
from tilexplore.maps.digits import Axis, Digit, Digits, Group


class Piece(NamedTuple):
    """A range of one axis in a buffer.

    `extent` values of `key`, `step` apart, lie `stride` positions apart.

    The key is an axis; None for copies; or the digits of a group that is cut across them.
    """

    key: Axis | Digits | None
    step: int
    extent: int
    stride: int
    uncut: int = 0

    @property
    def size(self) -> int:
        """Of all that the key stands for."""
        return self.key.size if isinstance(self.key, Axis) else forms.size_of(self.key or ())

    @property
    def end(self) -> int:
        return min(self.step * self.extent, self.size)


def _inlined(digit: Digit, group: Group) -> Digits | None:
    """A part of a group as its own digits, the outermost of which runs on through the padding."""
    if not group.digits:
        return ()
    first, inner = group.digits[0], forms.size_of(group.digits[1:])
    reach = digit.step * digit.extent
    if reach % inner and inner % reach:
        return None
    outer = Digit(max(reach // inner, 1), first.target, first.step)
    below = forms.split((outer, *group.digits[1:]), reach)
    above = below and forms.split(below[1], digit.step)
    return above and above[0]


def pieces_of(digits: Digits, stride: int = 1) -> Iterator[Piece]:
    for digit, weight in forms.weighted(digits):
        group = digit.target
        if not isinstance(group, Group):
            yield Piece(group, digit.step, digit.extent, stride * weight, digit.uncut)
            continue
        is_all = digit.step == 1 and digit.extent >= group.live
        siblings = [each for each in digits if each.target == group]
        if is_all:
            yield from pieces_of(group.digits, stride * weight)
        elif any(_inlined(each, group) is None for each in siblings):
            yield Piece(group.digits, digit.step, digit.extent, stride * weight, digit.uncut)
        elif digit.step < group.live:
            # What runs on through the padding covers no more than the group does.
            live = -(-group.live // digit.step)
            own = _inlined(digit, group) or ()
            is_short = live < digit.extent and live % forms.size_of(own[1:]) == 0
            is_inner = (
                not isinstance(axis := group.digits[0].target, Axis)
                or group.digits[0].step * group.digits[0].extent < axis.size
            )
            shortened = forms.resized(own, live) if is_short and is_inner else own
            yield from (each._replace(uncut=0) for each in pieces_of(shortened, stride * weight))


def _reached(pieces: Sequence[Piece], key: Hashable, start: int) -> int:
    """How far the pieces of a key run without a gap, from one step."""
    for piece in sorted((each for each in pieces if each.key == key), key=lambda each: each.step):
        if piece.step <= start:
            start = max(start, piece.step * piece.extent)
    return start


def expanded(pieces: Sequence[Piece]) -> list[Piece]:
    """With the insides of each group that is all there. Their strides mean nothing."""
    keys = dict.fromkeys(each.key for each in pieces if each.key and not isinstance(each.key, Axis))
    whole = [key for key in keys if _reached(pieces, key, 1) >= forms.size_of(key)]
    return [*pieces, *(each for key in whole for each in expanded(list(pieces_of(key))))]


def uncovered(wanted: Sequence[Piece], given: Sequence[Piece]) -> tuple[Piece, int] | None:
    """The first piece that `given` lacks some of, and the step at which the lack begins."""
    given = expanded(given)
    for piece in wanted:
        reached = _reached(given, piece.key, piece.step)
        is_short = piece.key and reached < piece.end
        if is_short and (
            isinstance(piece.key, Axis) or uncovered(list(pieces_of(piece.key or ())), given)
        ):
            return piece, reached
    return None


def name_of(key: Axis | Digits | None) -> str:
    return key.name if isinstance(key, Axis) else f"[{', '.join(map(forms.spelt, key or ()))}]"
