"""Controls that edit a map itself: its text, its dtype and its swizzle."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tilexplore import dtypes
from tilexplore.errors import Error, brief, integer, integers
from tilexplore.maps.base import Map
from tilexplore.maps.fit import fit_layout
from tilexplore.maps.swizzle import Swizzle, Swizzled
from tilexplore.notation.read import layout
from tilexplore.ui.controls import Control, one_of
from tilexplore.ui.facts import if_quick

DTYPES = ("f64", "f32", "f16", "bf16", "f8e4m3", "i32", "i8", "i4")
NO_DTYPE = "none"
UNITS = ("elements", "bytes")
SWIZZLE = ("bits", "base", "shift", "on")


def text_of(value: Any, m: Map | None) -> str:
    return value if isinstance(value, str) else (m and m.notation) or ""


@dataclass(frozen=True)
class Edited:
    """A map and the text that made it. `map` is None until every `?` has a value.

    `idle` holds the swizzle's other settings while it has no bits, and `address` its pointer.
    """

    map: Map | None
    text: str
    values: str = ""
    shape: Any = None
    chosen_dtype: str | None = None
    idle: tuple[int, int, str] = (3, 3, "elements")
    address: int = 0

    @property
    def swizzle(self) -> dict[str, Any]:
        m = self.map
        if isinstance(m, Swizzled | Swizzle):
            own = m.swizzle if isinstance(m, Swizzled) else m
            fields = (own.bits, own.base, own.shift, getattr(m, "on", "elements"))
            return dict(zip(SWIZZLE, fields, strict=True))
        return dict(zip(SWIZZLE, (0, *self.idle), strict=True))

    def changed(self, changes: Mapping[str, Any]) -> "Edited":
        edited = self
        if "dtype" in changes:
            choice = changes["dtype"]
            dtype = None if choice is None or str(choice) == NO_DTYPE else dtypes.name_of(choice)
            edited = dataclasses.replace(edited, chosen_dtype=dtype)
        if "text" in changes or "values" in changes:
            edited = edited._read(
                changes.get("text", self.text), changes.get("values", self.values)
            )
        if edited.map is not None and "dtype" in changes:
            edited = edited._showing(edited.map.with_dtype(edited.chosen_dtype))
        if edited.map is not None and changes.keys() & set(SWIZZLE):
            edited = edited._swizzled(edited.map, changes)
        return edited

    def _read(self, text: Any, values: Any) -> "Edited":
        if not isinstance(text, str):
            raise Error(f"The layout must be text, but got {brief(text)}. Assign a map to e.value.")
        if not isinstance(values, str):
            values = ", ".join(map(str, integers(values, "A value for ?")))
        if not re.fullmatch(r"(values=)?[\s,(\[]*(-?[0-9]{1,19}([\s,)\]]+|$))*", values[:2000]):
            raise Error(f"Values for ? are whole numbers, such as 64, 8, but got {brief(values)}.")
        numbers = [int(number) for number in re.findall(r"-?\d+", values[:2000])] * has_unknowns(
            text
        )
        try:
            m = layout(text, values=numbers)
        except Error:
            # Text such as a bare tuple of strides needs what was given beside it.
            if self.shape is None and self.chosen_dtype is None:
                raise
            m = layout(text, self.shape, self.chosen_dtype, values=numbers)
        if m.dtype is None and not m.unbounded:
            m = m.with_dtype(self.chosen_dtype)
        return dataclasses.replace(self, map=m, text=text, values=values, address=0)

    def _swizzled(self, m: Map, changes: Mapping[str, Any]) -> "Edited":
        fields = self.swizzle | {name: changes[name] for name in SWIZZLE if name in changes}
        bits, base, shift = (integer(fields[name], f"The swizzle's {name}") for name in SWIZZLE[:3])
        if "shift" not in changes and abs(shift) < bits:  # a longer field pushes the other along
            shift = bits if shift >= 0 else -bits
        swizzle, on = (
            Swizzle(bits, base, shift),
            one_of(fields["on"], UNITS, "What a swizzle acts on"),
        )
        if isinstance(m, Swizzle):
            return self._showing(swizzle)
        inner = m.layout if isinstance(m, Swizzled) else m
        fitted = None if inner.in_cute else if_quick(functools.partial(fit_layout, inner))
        inner = fitted or inner
        address = m.base_bytes or self.address
        unit: Any = on
        shown = (
            Swizzled(inner, swizzle, on=unit, base_bytes=address * (on == "bytes"))
            if bits
            else inner
        )
        return dataclasses.replace(self._showing(shown), idle=(base, shift, on), address=address)

    def _showing(self, m: Map) -> "Edited":
        """The user's own text stays for as long as it still says what is shown."""
        with contextlib.suppress(Error):
            again = self._read(self.text, self.values).map
            if again == m and again.dtype == m.dtype:
                return dataclasses.replace(self, map=m)
        return dataclasses.replace(self, map=m, text=m.notation or "", values="", shape=None)

    def text_controls(self, refused: Mapping[str, Any]) -> list[Control]:
        found = [Control("text", "text", "layout", self.text)]
        if has_unknowns(str(refused.get("text", self.text))):
            found.append(Control("text", "values", "values for ?", self.values))
        return found

    def memory_controls(self) -> list[Control]:
        m = self.map
        if m is None or len(m.outputs) != 1:
            return []
        now, dtype = self.swizzle, m.dtype or NO_DTYPE
        options = list(dict.fromkeys([*DTYPES, dtype]))
        with contextlib.suppress(Error):  # an XLA shape, or a swizzle on bytes, must have a dtype
            options = sorted(
                {*options, m.with_dtype(None).dtype or NO_DTYPE}, key=[NO_DTYPE, *options].index
            )
        ranges = {"bits": (0, 5), "base": (0, 7), "shift": (0, 7)}
        found = [Control("menu", "dtype", "", dtype, "dtype", options)] * (not m.unbounded)
        for name, (low, high) in ranges.items():
            low, high = min(low, -high if now[name] < 0 else 0, now[name]), max(high, now[name])
            idle = name != "bits" and not now["bits"]
            found.append(Control("slider", name, name, now[name], "swizzle", (), low, high, idle))
        on = Control("choice", "on", "on", now["on"], "swizzle", UNITS, disabled=not now["bits"])
        return found + [on] * (not m.unbounded)


def has_unknowns(text: str) -> bool:
    return bool(re.search(r"\?|[<,]\s*(int|long|unsigned)\w*\s*[,>]", text))
