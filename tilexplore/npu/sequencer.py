"""The loops that run through a buffer in the order of a stream."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tilexplore import dtypes
from tilexplore.errors import Error, flag
from tilexplore.lazy import DTypeLike
from tilexplore.maps import digits as forms
from tilexplore.maps import strides
from tilexplore.maps.digits import BOTTOM, ZERO, Axis, Digit, Digits, Group
from tilexplore.maps.mapping import Mapping, merged_axes
from tilexplore.maps.pieces import Piece, expanded, name_of, pieces_of, uncovered
from tilexplore.notation.mapping import as_mapping

MOST_LOOPS, MOST_ITERATIONS = 8, 65536
READ_BYTES = (32, 16, 8, 4, 2, 1)


class Loop(NamedTuple):
    """One loop of a sequencer.

    Its stride counts elements. `copies` if it repeats real data, and not just padding.
    """

    size: int
    stride: int
    copies: bool = False


class Incompatible(Error):
    """The refusal of a stream that no nest of loops can run through a buffer."""

    __module__, __qualname__ = "tilexplore", "Error"


def merged(loops: Sequence[Loop]) -> list[Loop]:
    """Coalesced. Loops are listed outermost first, the reverse of a layout's leaves."""
    kept = [loop for loop in loops[::-1] if loop.size > 1]
    runs = [kept[run] for run in strides.runs([loop[:2] for loop in kept])]
    return [
        Loop(math.prod(each.size for each in run), run[0].stride, any(each.copies for each in run))
        for run in runs[::-1]
    ]


def _loops_along(key: Axis | Digits, step: int, count: int, buffer: Sequence[Piece]) -> list[Loop]:
    """`count` values of a key, `step` apart, cut at the edges of the buffer's pieces."""
    own = [piece for piece in buffer if piece.key == key]
    loops: list[Loop] = []
    if not own and any(
        piece.key == key for piece in expanded([p._replace(step=1, extent=p.size) for p in buffer])
    ):
        raise Incompatible(f"the buffer cuts a pair across {name_of(key)}")
    while count > 1:
        below = max((p for p in own if p.step <= step), key=lambda p: p.step, default=None)
        above = min((p.step for p in own if p.step > step), default=None)
        is_top = below is not None and above is None and below.end == below.size
        if below and (is_top or step < below.step * below.extent):
            edge, stride = (
                None if is_top else below.step * below.extent,
                below.stride * (step // below.step),
            )
            is_aligned, copies = step % below.step == 0, False
        else:
            edge, stride, is_aligned, copies = above, 0, True, True
        fits = edge is None or step * count <= edge
        taken = count if fits or edge is None else edge // step
        if not is_aligned or (not fits and edge and (edge % step or count % taken)):
            at = edge if is_aligned or not below else below.step
            raise Incompatible(
                f"{count} steps of {step} along {name_of(key)} do not divide evenly where the "
                f"buffer cuts it, at {at}"
            )
        loops.insert(0, Loop(taken, stride, copies))
        step, count = step * taken, count // taken
    return loops


def _cut(loops: list[Loop], digit: Digit) -> list[Loop]:
    """Part of a group's loops. The outermost runs on through the padding, at the same stride."""
    if not loops:
        return [Loop(digit.extent, 0)]
    inner = math.prod(loop.size for loop in loops[1:])
    if digit.step == 1 and digit.extent % inner == 0:
        return [loops[0]._replace(size=digit.extent // inner), *loops[1:]]
    key, weights = (
        Axis("the group", inner * loops[0].size),
        [math.prod(each.size for each in loops[n + 1 :]) for n in range(len(loops))],
    )
    pieces = [
        Piece(key, weight, loop.size, loop.stride)
        for loop, weight in zip(loops, weights, strict=True)
    ]
    copies = any(loop.copies for loop in loops)
    try:
        return [
            loop._replace(copies=copies and not loop.stride)
            for loop in _loops_along(key, digit.step, digit.extent, pieces)
        ]
    except Incompatible:
        raise Incompatible(
            f"the members of {forms.spelt(digit)} are not contiguous in the buffer"
        ) from None


def loops_of(stream: Digits, buffer: Sequence[Piece]) -> list[Loop]:
    loops: list[Loop] = []
    for digit in stream:
        target = digit.target
        if not isinstance(target, Group):
            loops += (
                _loops_along(target, digit.step, digit.extent, buffer)
                if target
                else [Loop(digit.extent, 0, True)]
            )
        elif any(piece.key == target.digits for piece in buffer):
            loops += _loops_along(target.digits, digit.step, digit.extent, buffer)
        else:
            try:
                loops += _cut(merged(loops_of(target.digits, buffer)), digit)
            except Incompatible:
                # A padded axis may divide where the axis itself does not.
                if len(target.digits) != 1:
                    raise
                loops += loops_of((target.digits[0].part(digit.step, digit.extent),), buffer)
    return merged(loops)


def plan(buffer: Mapping, parts: Sequence[Mapping], *, write: bool) -> list[list[Loop]]:
    """The loops for each part of a stream."""
    stream, verb = Mapping.joined(parts), "write" if write else "read"
    merged_axes([buffer, stream])  # which refuses an axis of two sizes
    problem = f"Cannot {verb} m![{buffer.body}] in the order m![{stream.body}]"
    try:
        loops = [loops_of(forms.fused(part.digits), buffer.pieces) for part in parts]
    except Incompatible as error:
        raise Error(f"{problem}: {error}. Split both at the same places.") from None
    # A resized term counts as covering what it was cut from.
    given = [
        *stream.pieces,
        *(p._replace(extent=max(p.extent, p.uncut)) for p in pieces_of(stream.digits)),
    ]
    if lack := uncovered(buffer.pieces, given):
        raise Error(
            f"{problem}: nothing covers {name_of(lack[0].key)} from {lack[1]} on, so that would be "
            f"left un{'written' if write else 'read'}. Add it to the stream."
        )
    if write and any(loop.copies for part in loops for loop in part):
        raise Error(
            f"{problem}: the stream has an axis or a number that the buffer lacks, so a cell would "
            "be written many times. Add it to the buffer."
        )
    is_zeroed = ZERO in forms.kinds_in(stream.digits) and stream.size >= buffer.size
    if write and (
        any(p.key is None for p in buffer.pieces)
        or (ZERO in forms.kinds_in(buffer.digits) and not is_zeroed)
    ):
        raise Error(
            f"{problem}: its copies or its zero padding would be left unfilled. Use # padding, or "
            "stream the zeros too."
        )
    return loops


@dataclass(frozen=True, repr=False)
class Sequencer:
    """The nest of loops that runs through a buffer in the order of a stream.

    `loops` are (size, stride in elements), outermost first. One access moves `access_size`.
    """

    loops: list[tuple[int, int]]
    access_size: int
    _time: list[tuple[int, int]]

    def __repr__(self) -> str:
        return (
            f"[{', '.join(f'{size}:{stride}' for size, stride in self.loops)}] : {self.access_size}"
        )

    def _excesses(self) -> Iterator[str]:
        loops = (
            merged([Loop(*each) for each in self.loops])
            if len(self.loops) > MOST_LOOPS
            else self.loops
        )
        if len(loops) > MOST_LOOPS:
            yield (
                f"It needs {len(loops)} loops, and there are {MOST_LOOPS}. Keep more terms in "
                "the buffer's order."
            )
        for size in (loop[0] for loop in loops if loop[0] > MOST_ITERATIONS):
            yield (
                f"A loop runs {size:,} times, and the most is {MOST_ITERATIONS:,}. Use a larger "
                "packet."
            )

    @property
    def excesses(self) -> list[str]:
        """Each of the hardware's limits that these loops pass."""
        return list(self._excesses())

    def cycles(self, dtype: DTypeLike) -> int:
        """A model: one read a cycle, of the largest size that divides an access."""
        bits = dtypes.bits_of(dtype)
        read = next(
            (8 * size for size in READ_BYTES if self.access_size * bits % (8 * size) == 0), bits
        )
        return math.prod(size for size, _ in self.loops) * bits // read


def sequence(
    buffer: str | Mapping, time: str | Mapping, packet: str | Mapping, write: bool = False
) -> Sequencer:
    """The loops that read a buffer as a stream of packets, or write it from one.

    >>> from tilexplore import mapping
    >>> m = lambda text: mapping(text, P=6, Q=20)
    >>> sequence(m("P, Q # 24"), m("Q / 4, 3, P"), m("Q % 4"))
    [5:4, 3:0, 6:24, 4:1] : 4
    """
    held = as_mapping(buffer)
    parts = [as_mapping(each, dict(held.axes)) for each in (time, packet)]
    if any(BOTTOM in forms.kinds_in(part.digits) for part in parts):
        raise Error(
            f"A stream touches all its positions, so m![{Mapping.joined(parts).body}] cannot have "
            f"#{{!}} padding. Use #."
        )
    outer, inner = plan(held, parts, write=flag(write, "write"))
    last = merged([Loop(1, 0), *outer, *inner])[-1:]
    access = math.gcd(parts[1].size, last[0].size) if last and last[0].stride <= 1 else 1
    return Sequencer([loop[:2] for loop in (*outer, *inner)], access, [loop[:2] for loop in outer])
