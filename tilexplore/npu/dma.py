"""The layout check of a tensor DMA: its tail, its strides, and a model of its time."""

import contextlib
import math
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from tilexplore import dtypes, limits
from tilexplore.display import Shown
from tilexplore.errors import Error, integer
from tilexplore.lazy import DTypeLike
from tilexplore.maps import arrays
from tilexplore.maps import digits as forms
from tilexplore.maps.arrays import Ints, Mask
from tilexplore.maps.base import LIVE
from tilexplore.maps.digits import TOP, Digits, Group
from tilexplore.maps.mapping import Mapping, merged_axes
from tilexplore.notation.mapping import as_mapping
from tilexplore.npu import sequencer
from tilexplore.npu.sequencer import Loop

COMMAND_CYCLES, REQUEST_BYTES, LARGEST_PACKET_BYTES = 500, 256, 4096


def _first(holds: Callable[[Ints], Mask], start: int, stop: int) -> int:
    """The first position at which a test fails, looking at twice as many each time."""
    count, origin = 64, start
    while start < stop:
        limits.check_table(start - origin, "Finding this transfer's tail")
        positions = arrays.arange(start, min(start + count, stop))
        if not (passed := np.broadcast_to(holds(positions), positions.shape)).all():
            return start + int(np.argmin(passed))
        start, count = start + count, min(2 * count, 2**20)
    return stop


def _without_common_end(ours: Digits, theirs: Digits) -> tuple[Digits, Digits, int]:
    """Innermost digits that agree, and have no padding but top, only multiply the tail."""
    factor = 1
    while (
        ours and theirs and (ours[-1].target, ours[-1].step) == (theirs[-1].target, theirs[-1].step)
    ):
        is_group = isinstance(ours[-1].target, Group)
        if is_group and not (
            ours[-1].is_whole_group
            and ours[-1] == theirs[-1]
            and forms.kinds_in(ours[-1:]) <= {TOP}
        ):
            break
        if (common := math.gcd(ours[-1].extent, theirs[-1].extent)) == 1:
            break
        ours, theirs, factor = (
            forms.strided(ours, common),
            forms.strided(theirs, common),
            factor * common,
        )
    return ours, theirs, factor


def _surely_common(ours: Digits, theirs: Digits) -> int:
    """A number of leading positions that agree, from the digits alone. More may."""
    ours, theirs, factor = _without_common_end(ours, theirs)
    if not ours or not theirs:
        return factor
    for last, other in ((ours[-1], theirs), (theirs[-1], ours)):
        if isinstance(group := last.target, Group) and last.step == 1:
            live = forms.resized(group.digits, min(last.extent, group.live))
            if (opened := forms.normalized(live)) != (last,):
                return factor * _surely_common(opened, other)
    is_same = (ours[-1].target, ours[-1].step) == (theirs[-1].target, theirs[-1].step)
    is_plain = is_same and not isinstance(ours[-1].target, Group)
    return factor * (min(ours[-1].extent, theirs[-1].extent) if is_plain else 1)


def _past_top_padding(digits: Digits, at: int) -> int:
    """If a term's top padding begins at this position, where it ends."""
    for digit, weight in forms.weighted(digits)[::-1]:
        group = digit.target
        is_top = isinstance(group, Group) and digit.is_whole_group and group.kind == TOP
        if isinstance(group, Group) and is_top and at == group.live * weight:
            at = group.size * weight
    return at


def tail_of(source: Mapping, destination: Mapping) -> int:
    """The leading positions that hold the same in both, and the destination's top padding after."""
    axes = merged_axes([source, destination])
    *digits, factor = _without_common_end(source.normal_form, destination.normal_form)
    ours, theirs = (Mapping.of(each, axes) for each in digits)

    def agree(positions: Ints) -> Mask:
        left, right = ours.apply([positions]), theirs.apply([positions])
        return np.asarray(np.logical_not(left.differs(right)) & (left.status <= TOP))

    common = _first(agree, _surely_common(*digits), min(ours.size, theirs.size))
    padded = _past_top_padding(theirs.digits, common)
    return int(factor) * _first(lambda at: theirs.apply([at]).status == TOP, padded, theirs.size)


def _unpadded(term: str) -> str:
    """A term's text without the padding that ends it.

    >>> [_unpadded(term) for term in ("Q #{0} 22", "P # 64", "[A # 4, B]")]
    ['Q', 'P', '[A # 4, B]']
    """
    return re.sub(r" #(\{.\})? \d+$", "", term)


class Fault(NamedTuple):
    """The first packet that breaks a rule, by its position in the destination."""

    position: int
    text: str


class Refused(Error):
    """The error of a transfer that is misaligned. `tx.explore(error)` shows the packet at fault."""

    __module__, __qualname__ = "tilexplore", "Error"
    dma: "Dma"


@dataclass(frozen=True, repr=False)
class Dma(Shown):
    """A transfer. It moves packets of `tail` elements, in the order of the destination."""

    src: Mapping
    dst: Mapping
    src_element: Mapping
    dst_element: Mapping
    dtype: str
    alignment: int
    # If it moves a placed tensor: the same move to another element, refused as the move would be.
    _redirected: "Callable[[Mapping], Dma] | None" = field(default=None, compare=False)

    def _bytes(self, elements: int) -> float:
        return elements * dtypes.bits_of(self.dtype) / 8

    def _is_aligned(self, elements: int) -> bool:
        return elements * dtypes.bits_of(self.dtype) % (8 * self.alignment) == 0

    @cached_property
    def tail(self) -> int:
        return tail_of(self.src_element, self.dst_element)

    @cached_property
    def _loops(self) -> list[Loop]:
        return sequencer.plan(self.src, [self.dst], write=False)[0]

    @property
    def loops(self) -> list[tuple[int, int, int]]:
        """(size, source stride, destination stride) in elements, outermost first."""
        sizes = [loop.size for loop in self._loops]
        return [
            (loop.size, loop.stride, math.prod(sizes[n + 1 :]))
            for n, loop in enumerate(self._loops)
        ]

    def _is_live(self, step: int, counts: Ints) -> Mask:
        return np.asarray(self.dst.apply([counts * step]).status == LIVE)

    @cached_property
    def _outer(self) -> list[tuple[int, int]]:
        """The size and destination stride of each loop over packets. None visits mere padding."""
        found = []
        for size, _, stride in self.loops:
            if size * stride > self.tail:
                step = stride * -(-self.tail // stride)
                count = -(-size * stride // step)
                tried = min(count, 2**16)
                real = _first(partial(self._is_live, step), 1, tried)
                is_rest_padding = real < tried and self.dst((count - 1) * step) is None
                found.append((real if is_rest_padding else count, step))
        return found

    @property
    def packets(self) -> int:
        return math.prod(count for count, _ in self._outer)

    def _packet(self, number: int) -> tuple[int, int]:
        """Where it starts in the source, and in the destination."""
        position = 0
        for count, step in self._outer[::-1]:
            number, position = number // count, position + number % count * step
        return sum(position // out % size * stride for size, stride, out in self.loops), position

    @property
    def cycles(self) -> int:
        """A model, for one engine: a fixed cost, and one request of up to 256 bytes a cycle."""
        whole, rest = divmod(math.ceil(self._bytes(self.tail)), LARGEST_PACKET_BYTES)
        requests = whole * LARGEST_PACKET_BYTES // REQUEST_BYTES + -(-rest // REQUEST_BYTES)
        return COMMAND_CYCLES + self.packets * requests

    @cached_property
    def _fault(self) -> Fault | None:
        rule, length = f"no multiple of {self.alignment}", self._bytes(self.tail)
        if not self._is_aligned(self.tail):
            return Fault(
                0,
                f"Its first packet is {self.tail:,} {self.dtype}, bytes 0 to {length:,.10g} of the "
                f"destination: a length that is {rule}.",
            )
        for _, _, stride in self.loops[::-1]:
            if stride >= self.tail and not self._is_aligned(stride):
                start = self._bytes(stride)
                return Fault(
                    stride,
                    f"A packet would be bytes {start:,.10g} to {start + length:,.10g} of the "
                    f"destination: a start that is {rule}.",
                )
        return None

    def _doubts(self) -> Iterator[str]:
        for size, stride, out in self.loops[::-1]:
            if out >= self.tail and size > 1 and not self._is_aligned(stride):
                yield (
                    f"This passes the library's check, but reads packets {self._bytes(stride):g} "
                    f"bytes apart, and hardware also wants those at multiples of {self.alignment}. "
                    "Pad the source's rows too."
                )
                return

    def _with_element(self, element: Mapping) -> "Dma":
        if self._redirected:
            return self._redirected(element)
        above = forms.strided(self.dst.digits, self.dst_element.size)
        whole = Mapping.joined([Mapping.of(above, self.dst.axes), element])
        return Dma(self.src, whole, self.src_element, element, self.dtype, self.alignment)

    def _paddings(self) -> Iterator[Mapping]:
        """Paddings of the destination's element that align it. Those that keep its outer terms as
        they are come first, and of each kind the smallest."""
        unit = 8 * self.alignment // math.gcd(8 * self.alignment, dtypes.bits_of(self.dtype))
        terms, unplaced = self.dst_element.terms, replace(self, _redirected=None)
        texts = tuple(term.text for term in terms)
        for outer in dict.fromkeys([texts, tuple(map(_unpadded, texts))]):
            options, found = [], []
            for count in range(1, len(texts) + 1):
                size = math.prod(forms.size_of(term.digits) for term in terms[-count:])
                inner = f"[{', '.join(texts[-count:])}]" if count > 1 else texts[-1]
                options += [
                    [*outer[:-count], f"{each} # {-(-size // unit) * unit}"]
                    for each in dict.fromkeys([_unpadded(inner), inner])
                ]
            for option in [*options, [*outer, f"1 # {unit}"]]:
                with contextlib.suppress(Error):
                    candidate = as_mapping(", ".join(option), dict(self.dst.axes))
                    found += [candidate] * (unplaced._with_element(candidate)._fault is None)
            yield from sorted(found, key=lambda each: each.size)

    @cached_property
    def _advice(self) -> tuple[Mapping | None, str]:
        """The first padding that passes as a move, if any does, and what to do in words."""
        obstacles = []
        for padded in self._paddings():
            try:
                if self._with_element(padded)._fault is None:
                    return padded, f"The destination's element m![{padded.body}] passes."
            except Error as error:
                reason = " ".join(str(error).split("\n- "))
                obstacles.append(f"Padding to m![{padded.body}] aligns it, but fails too. {reason}")
        return None, obstacles[0] if obstacles else "Keep the source's innermost terms innermost."

    def _remedy(self) -> Mapping | None:
        return self._advice[0] if self._fault else None

    def _verdict(self) -> str:
        """Empty if it passes."""
        return f"{self._fault.text} {self._advice[1]}" if self._fault else ""

    def __repr__(self) -> str:
        state = (
            "refused"
            if self._fault
            else (
                f"{self.packets:,} × {self._bytes(self.tail):,.10g} bytes, modelled at "
                f"{self.cycles:,} cycles"
            )
        )
        return f"<DMA to m![{self.dst.body}]: {state}>"


def transfer(
    src: Mapping | str,
    dst: Mapping | str,
    src_element: Mapping | str | None,
    dst_element: Mapping | str | None,
    dtype: DTypeLike,
    alignment: int,
) -> Dma:
    source = as_mapping(src)
    destination = as_mapping(dst, dict(source.axes))
    names, elements = dict(merged_axes([source, destination])), []
    for whole, given in ((source, src_element), (destination, dst_element)):
        elements.append(whole if given is None else as_mapping(given, names))
        if whole.size % elements[-1].size:
            raise Error(
                f"m![{elements[-1].body}] cannot be the innermost part of m![{whole.body}], as its "
                "size does not divide."
            )
    return Dma(
        source,
        destination,
        elements[0],
        elements[1],
        dtypes.name_of(dtype),
        integer(alignment, "alignment", least=1),
    )


def check_dma(
    src: Mapping | str,
    dst: Mapping | str,
    *,
    src_element: Mapping | str | None = None,
    dst_element: Mapping | str | None = None,
    dtype: DTypeLike = "bf16",
    alignment: int = 8,
) -> Dma:
    """Refuse a transfer whose packets would not be aligned to `alignment` bytes.

    >>> check_dma("axes![P = 6, Q = 20]; m![P, Q]", "P, Q # 24")
    <DMA to m![P, Q # 24]: 6 × 48 bytes, modelled at 506 cycles>

    `src` and `dst` are whole mappings. Their elements, the part in one memory, are by default all.
    """
    return checked(transfer(src, dst, src_element, dst_element, dtype, alignment))


def checked(dma: Dma) -> Dma:
    if verdict := dma._verdict():
        error = Refused(f"Cannot move m![{dma.src.body}] to m![{dma.dst.body}] by DMA. {verdict}")
        error.dma = dma
        raise error
    for doubt in dma._doubts():
        warnings.warn(doubt, stacklevel=3)
    return dma
