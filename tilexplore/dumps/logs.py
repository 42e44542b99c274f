"""The layouts that a program has printed among its other lines, in whichever notations."""

import bisect
import itertools
import re
from collections.abc import Callable, Iterator

from tilexplore.dumps import shardings
from tilexplore.dumps.found import Dump, Print, Statement, Use
from tilexplore.gpu import tma_dumps
from tilexplore.notation import inductor, partitions, xla
from tilexplore.notation.triton import printed

_LEAF = r"(?:_?-?\d++|\?(?:\{[^{}\n]*+\})?)(?:@\d++)*+"
_TUPLE = r"\((?:[-\d_,@ \n]|\?(?:\{[^{}\n]*+\})?)*+\)"
for _ in range(7):
    _TUPLE = rf"\((?:[-\d_,@ \n]++|\?(?:\{{[^{{}}\n]*+\}})?|{_TUPLE})*+\)"
_TREE = rf"(?:{_TUPLE}|{_LEAF})"
_SWIZZLE = r"(?:(?:Sw|S|Swizzle)<[-\d, ]++>|SW_\d+_\d+_-?\d+)"
_POINTER = (
    r"(?:\w{0,12}\[\d+b\](?:\([^()\n]{0,80}\))?|[GU]MMA::DescriptorIterator"
    r"|ptr<(?:[^<>\n]|<[^<>\n]*+>){0,80}>|raw_ptr\([^()\n]{0,120}\))"
)
_FACTOR = (
    rf"(?:{_SWIZZLE}(?:_{_POINTER})?|{_POINTER}|(?:ArithTuple|counting_iter)?{_TREE}(?::{_TREE})?)"
)
# A bare 12:30 is more likely a time than a layout, unless it is all that follows a label.
_CUTE = re.compile(
    rf"(?<![\w.@-])(?:(?:{_FACTOR}\s+o\s+){{1,8}}{_TREE} ?:\s*+{_TREE}|{_TUPLE} ?:\s*+{_TUPLE}"
    rf"|_\d++:{_LEAF}|(?<=[:=] )\d++:\d++(?= *$))",
    re.MULTILINE,
)
_CUT_SHORT = re.compile(
    rf"(?<![\w.@-])(?:{_FACTOR} +o +){{0,8}}{_TUPLE} ?: ?\([-\d_,@ ()]*+$", re.MULTILINE
)


def _cut_short(text: str) -> Iterator[Print]:
    return (Print(*each.span()) for each in _CUT_SHORT.finditer(text))


def _cute(text: str) -> Iterator[Print]:
    return (Print(*each.span()) for each in _CUTE.finditer(text))


def _partitions(text: str) -> Iterator[Print]:
    """Fields belong together until one comes again, or a line between them is not theirs."""
    start, stop, seen = 0, 0, set[str | None]()
    for field in partitions.FIELD.finditer(text):
        between = text[stop : field.start()] if field.start() - stop < 400 else "Tiled MMA"
        is_new = field.lastgroup in seen or re.search(r"Tiled ?(MMA|Copy)", between)
        if not seen or is_new or between.count("\n") > 2:
            yield from [Print(start, stop, _kind(seen))] * bool(seen)
            start, seen = field.start(), set()
        seen.add(field.lastgroup)
        value = partitions.VALUE.match(text, field.end())
        stop = text.find("\n", value.end() if value else field.end()) % (len(text) + 1)
    yield from [Print(start, stop, _kind(seen))] * bool(seen)


def _kind(fields: set[str | None]) -> str:
    return "TiledMMA" if "Shape_MNK" in fields else "TiledCopy"


def _descriptors(text: str) -> Iterator[Print]:
    return (Print(*span, "TMA descriptor") for span in tma_dumps.spans(text))


def _linear(text: str) -> Iterator[Print]:
    return (Print(*each.span(), "linear layout") for each in printed.WHOLE.finditer(text))


def _tensors(text: str) -> Iterator[Print]:
    found = inductor.RECOGNISE.finditer(text)
    return (
        Print(*each.span(), each[0])
        for each in found
        if "[]" not in each[0] and "()" not in each[0]
    )


def _shapes(text: str) -> Iterator[Print]:
    return (Print(*each.span(), each[0]) for each in xla.SHAPE.finditer(text) if each["extents"])


# Where two overlap, the earlier in this list has the stretch.
FINDERS: tuple[Callable[[str], Iterator[Print]], ...] = (
    _descriptors,
    _partitions,
    _linear,
    shardings.prints,
    _tensors,
    _shapes,
    _cute,
    _cut_short,
)


def _label(before: str) -> str:
    """
    >>> _label(">?? sA:  "), _label("[0] tCgC = tensor<")
    ('sA', '[0] tCgC')
    """
    words = re.sub(r"(tensor[<(]|!cute\.\w+<.*)$", "", before[-60:].rstrip())
    return words.strip(" \t:=>?,;/\"'")[-40:]


def scan(dump: Dump) -> None:
    text = "\n".join(dump.lines)
    starts = [0, *itertools.accumulate(len(line) + 1 for line in dump.lines)]
    taken, uses = bytearray(len(text) + 1), dict[int, list[Use]]()
    prints = []
    for finder in FINDERS:
        for each in finder(text):
            if 1 not in taken[each.start : each.stop]:
                taken[each.start : each.stop] = b"\1" * (each.stop - each.start)
                prints.append(each)
    previous = 0
    for start, stop, name, whole in sorted(prints):
        first, last = (bisect.bisect_right(starts, at) for at in (start, stop - 1))
        name = name or _label(text[max(starts[first - 1], previous) : start])
        written, previous = whole or text[start:stop], stop
        found = dump.note(name or written, written, first)
        for number in range(first, last + 1):
            left, length = starts[number - 1], len(dump.lines[number - 1])
            uses.setdefault(number, []).append(
                Use(found, max(start - left, 0), min(stop - left, length))
            )
    dump.statements |= {n: Statement(own, shardings.subject(own)) for n, own in uses.items()}
    shardings.link(dump)
