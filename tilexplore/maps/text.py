"""Text with numbers left open, so one template explains one coordinate or a whole grid of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from tilexplore.maps.arrays import Index


@dataclass(frozen=True, eq=False)
class Number:
    """A number in a line of arithmetic.

    One value, or one per item. With `bits` it prints in binary, at least that wide.

    It is whole, unless it is f32: then it prints to four digits.
    """

    values: Index
    bits: int = 0
    role: Literal["", "key", "flipped", "result"] = ""

    def at(self, item: int) -> str:
        value = self.values.flat[item] if np.ndim(self.values) else self.values
        if self.is_real:
            return f"{float(value):z.4g}"
        return format(int(value), f"0{self.bits}b") if self.bits else str(int(value))

    @property
    def is_real(self) -> bool:
        return getattr(self.values, "dtype", None) == np.float32


Text: TypeAlias = tuple[str | Number, ...]


@dataclass(frozen=True, eq=False)
class Line:
    """One step of arithmetic. `when` says for which items it applies."""

    label: str
    text: Text
    when: Any = True

    def passing(self, label: str) -> "Line":
        """The same step on the way to a later result, so with nothing stressed."""
        parts = [
            part if isinstance(part, str) else Number(part.values, part.bits) for part in self.text
        ]
        return Line(label, tuple(parts), self.when)

    def applies(self, item: int) -> bool:
        return bool(self.when[item] if np.ndim(self.when) else self.when)


def joined(separator: str, texts: Iterable[Text]) -> Text:
    parts: list[str | Number] = []
    for text in texts:
        parts += [separator, *text] if parts else text
    return tuple(parts)


def point(values: Sequence[Index], role: Literal["", "result"] = "") -> Text:
    """
    >>> fill(point([2, 3])), fill(point([7]))
    ('(2, 3)', '7')
    """
    inner = joined(", ", [(Number(value, role=role),) for value in values])
    return inner if len(values) == 1 else ("(", *inner, ")")


def dot(terms: Iterable[tuple[Index, int]], constant: int = 0) -> Text:
    """
    >>> fill(dot([(2, 6), (1, -3)], 5))
    '5 + 2×6 + 1×(-3)'
    """
    products = [(Number(at), f"×{step}" if step >= 0 else f"×({step})") for at, step in terms]
    return joined(" + ", [(str(constant),), *products] if constant or not products else products)


def fill(text: Text, item: int = 0) -> str:
    return "".join(part if isinstance(part, str) else part.at(item) for part in text)
