"""A format's formula as text: where each field of a value lies, and what is done with them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tilexplore import dtypes
from tilexplore.maps.arrays import Ints
from tilexplore.maps.text import Line, Number, Text, joined
from tilexplore.quant.coded import ArrayReader, Coded
from tilexplore.quant.formula import TIMES_E8M0, Evaluation, Field, Operation, Term, fields_in

# How each sign is written, and how tightly it binds.
_SIGNS = {
    "+": (" + ", 1),
    "-": (" − ", 1),
    "*": (" × ", 2),
    "/": (" ÷ ", 2),
    TIMES_E8M0: (" × ", 2),
}


def real(values: ArrayLike, role: Any = "") -> Number:
    return Number(np.asarray(values, np.float32), role=role)


def indexed(name: str, coords: Sequence[Ints]) -> Text:
    return (f"{name}[", *joined(", ", [(Number(at),) for at in coords]), "]") if coords else (name,)


def spelt(term: Term, spell: Callable[[Field], Text], tightness: int = 0) -> Text:
    if not isinstance(term, Operation):
        return spell(term) if isinstance(term, Field) else (str(term),)
    sign, own = _SIGNS[term.sign]
    inner = (
        *spelt(term.left, spell, own),
        sign,
        *spelt(term.right, spell, own + (term.sign in "-/")),
    )
    return ("(", *inner, ")") if own < tightness else inner


def _meaning(field: Field) -> str:
    scheme = field.levels
    if scheme is None or not (scheme.table or scheme.bias or scheme.value[0] != "u"):
        return ""
    return (
        "in the table"
        if scheme.table
        else f"less {scheme.bias}"
        if scheme.bias
        else f"as {scheme.value}"
    )


def _of_field(field: Field, at: Evaluation, buffer: Coded, count: int) -> Iterator[Line]:
    index = [np.broadcast_to(at.whole(each), count) for each in field.index]
    place, stored = (*indexed(field.part, index), " = "), at.stored(field)
    meaning = (f", {how}: ", real(at.real(field))) if (how := _meaning(field)) else ()
    if not (bits_wide := field.width or 8 * bool(field.levels)):
        yield Line(field.name, (*place, real(stored), *meaning))
        return
    words, shifts = (
        at.reader.element(field, index).astype(np.int64),
        at.whole(field.shift) + 0 * index[0],
    )
    width = dtypes.bits_of(buffer.format.part(field.part).dtype)
    for low in np.unique(shifts).tolist():
        high = low + bits_wide
        own = Number(words >> low & 2**bits_wide - 1, bits_wide, "key")
        bits = [Number(words >> high, width - high)] * (high < width) + [own]
        bits += [Number(words % 2**low, low)] * (low > 0)
        which = f", bits {low}–{high - 1}: " if bits_wide > 1 else f", bit {low}: "
        text = (
            *place,
            *joined(" ", [(each,) for each in bits]),
            which,
            Number(own.values, role="key"),
        )
        yield Line(field.name, (*text, *meaning), shifts == low)


def lines(buffer: Coded, coords: Sequence[Ints]) -> Iterator[Line]:
    """One for each field, and last the arithmetic."""
    at, value = Evaluation(ArrayReader(buffer.parts, np), coords), buffer.format.value
    with np.errstate(all="ignore"):
        for field in dict.fromkeys(fields_in(value)):
            yield from _of_field(field, at, buffer, len(coords[0]))
        sums = spelt(value, lambda field: (real(at.real(field)),))
        yield Line("decoded", (*sums, " = ", real(at.real(value), "result")))
