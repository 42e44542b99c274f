"""Controls that edit a map itself: its text, its dtype and its swizzle."""

import contextlib
import dataclasses
import functools
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tilexplore import dtypes
from tilexplore.errors import Error, brief, integer, integers
from tilexplore.lazy import DTypeLike
from tilexplore.maps.arrays import Extents
from tilexplore.maps.base import Map
from tilexplore.maps.fit import fit_layout
from tilexplore.maps.swizzle import Swizzle, Swizzled
from tilexplore.notation.parsing import MissingValues
from tilexplore.notation.read import layout
from tilexplore.ui.controls import Change, Control, Entries, whole
from tilexplore.ui.facts import if_quick

DTYPES = ("f64", "f32", "f16", "bf16", "f8e4m3", "i32", "i8", "i4")
NO_DTYPE = "none"
UNITS = ("elements", "bytes")
SWIZZLE = ("bits", "base", "shift", "on")


def text_of(value: object, m: Map | None) -> str:
    return value if isinstance(value, str) else (m and m.notation) or ""


@dataclass(frozen=True)
class Edited:
    """A map and the text that made it. `map` is None until every `?` has a value.

    `idle` holds the swizzle's other settings while it has no bits, and `address` its pointer.
    """

    map: Map | None
    text: str
    values: str = ""
    shape: Extents | None = None
    chosen_dtype: str | None = None
    idle: tuple[int, int, str] = (3, 3, "elements")
    address: int = 0

    @classmethod
    def of(
        cls,
        m: Map,
        text: str,
        values: str = "",
        shape: Extents | None = None,
        dtype: DTypeLike | None = None,
    ) -> "Edited":
        """A dtype that the text does not give stays through edits, as a chosen one does."""
        return cls(m, text, values, shape, dtypes.optional_name(dtype) or m.dtype)

    @property
    def swizzle(self) -> dict[str, Any]:
        m = self.map
        if isinstance(m, Swizzled | Swizzle):
            own = m.swizzle if isinstance(m, Swizzled) else m
            fields = (own.bits, own.base, own.shift, getattr(m, "on", "elements"))
            return dict(zip(SWIZZLE, fields, strict=True))
        return dict(zip(SWIZZLE, (0, *self.idle), strict=True))

    def changed(self, entries: Entries) -> "Edited":
        edited = self
        if "dtype" in entries:
            edited = dataclasses.replace(edited, chosen_dtype=entries["dtype"])
        if "text" in entries or "values" in entries:
            edited = edited._read(
                entries.get("text", self.text), entries.get("values", self.values)
            )
        if edited.map is not None and "dtype" in entries:
            edited = edited._showing(edited.map.with_dtype(entries["dtype"]))
        if edited.map is not None and entries.keys() & set(SWIZZLE):
            edited = edited._swizzled(edited.map, entries)
        return edited

    def _read(self, text: str, values: str) -> "Edited":
        numbers = _read_values(values) if needs_values(text) else []
        try:
            m = layout(text, values=numbers)
        except Error as alone:
            # Text such as a bare tuple of strides needs what was given beside it.
            try:
                m = layout(text, self.shape, self.chosen_dtype, values=numbers)
            except Error:
                raise alone from None
        if m.dtype is None and not m.unbounded:
            m = m.with_dtype(self.chosen_dtype)
        return dataclasses.replace(self, map=m, text=text, values=values, address=0)

    def _swizzled(self, m: Map, entries: Entries) -> "Edited":
        bits, base, shift, on = (entries.get(name, now) for name, now in self.swizzle.items())
        if "shift" not in entries and abs(shift) < bits:  # a longer field pushes the other along
            shift = bits if shift >= 0 else -bits
        swizzle = Swizzle(bits, base, shift)
        if isinstance(m, Swizzle):
            return self._showing(swizzle)
        if not bits and not isinstance(m, Swizzled):
            return dataclasses.replace(self, idle=(base, shift, on))
        inner = m.layout if isinstance(m, Swizzled) else m
        fitted = None if inner.in_cute else if_quick(functools.partial(fit_layout, inner))
        inner = fitted or inner
        address = m.base_bytes or self.address
        shown = (
            Swizzled(inner, swizzle, on=on, base_bytes=address * (on == "bytes")) if bits else inner
        )
        return dataclasses.replace(self._showing(shown), idle=(base, shift, on), address=address)

    def _showing(self, m: Map) -> "Edited":
        """The user's own text stays for as long as it still says what is shown."""
        with contextlib.suppress(Error):
            again = self._read(self.text, self.values).map
            if again == m and again.dtype == m.dtype:
                return dataclasses.replace(self, map=m)
        return dataclasses.replace(self, map=m, text=m.notation or "", values="", shape=None)

    def text_controls(self, pending: Entries, change: Change) -> list[Control]:
        text = str(pending.get("text", self.text))
        is_idle, label = not needs_values(text), "values for ?" if has_unknowns(text) else "values"
        box = functools.partial(Control, "text", change=change)
        return [
            box("text", "layout", self.text, read=_read_text, restates=SWIZZLE),
            box("values", label, self.values, read=values_text, hidden=is_idle),
        ]

    def memory_controls(self, change: Change) -> list[Control]:
        m = self.map
        if m is None or len(m.outputs) != 1:
            return []
        now, dtype = self.swizzle, m.dtype or NO_DTYPE
        options = list(dict.fromkeys([*DTYPES, dtype]))
        with contextlib.suppress(Error):  # an XLA shape, or a swizzle on bytes, must have a dtype
            options = sorted(
                {*options, m.with_dtype(None).dtype or NO_DTYPE}, key=[NO_DTYPE, *options].index
            )
        control = functools.partial(Control, change=change)
        found = [control("menu", "dtype", "", dtype, "dtype", options, read=_read_dtype)]
        for name, top in {"bits": 5, "base": 7, "shift": 7}.items():
            found.append(
                control(
                    "slider",
                    name,
                    name,
                    now[name],
                    "swizzle",
                    low=min(-top, now[name]) if now[name] < 0 else 0,
                    high=max(top, now[name]),
                    disabled=name != "bits" and not now["bits"],
                    read=whole(f"The swizzle's {name}"),
                )
            )
        on = control("choice", "on", "on", now["on"], "swizzle", UNITS, disabled=not now["bits"])
        return found[1:] if m.unbounded else [*found, on]


def _read_text(entry: object) -> str:
    if not isinstance(entry, str):
        raise Error(f"The layout must be text, but got {brief(entry)}. Assign a map to e.value.")
    return entry


def values_text(entry: object) -> str:
    if isinstance(entry, Mapping):
        return ", ".join(f"{name}={integer(value, brief(name))}" for name, value in entry.items())
    return (
        entry if isinstance(entry, str) else ", ".join(map(str, integers(entry, "A value for ?")))
    )


def _read_values(values: str) -> list[int] | dict[str, int]:
    """
    >>> _read_values("(64, 8)"), _read_values("{'M': 64, N=8}")
    ([64, 8], {'M': 64, 'N': 8})
    """
    text = values[:2000].removeprefix("values=")
    pair = r"""['"]?([A-Za-z_][\w.]*+)['"]?\s*[=:]\s*(-?[0-9]{1,19})"""
    if re.fullmatch(rf"[\s{{]*({pair}[\s,;}}]*)+", text):
        return {name: int(number) for name, number in re.findall(pair, text)}
    if not re.fullmatch(r"[\s,(\[]*(-?[0-9]{1,19}([\s,)\]]+|$))*", text):
        raise Error(
            "Values for ? are whole numbers, such as 64, 8, and those of names are pairs, such as "
            f"M=64, N=8; but got {brief(values)}."
        )
    return [int(number) for number in re.findall(r"-?\d+", text)]


def _read_dtype(entry: object) -> str | None:
    return None if entry is None or str(entry) == NO_DTYPE else dtypes.name_of(entry)


def has_unknowns(text: str) -> bool:
    return bool(re.search(r"\?(?!\s*\})|[<,]\s*(int|long|unsigned)\w*\s*[,>]", text))


@functools.lru_cache(maxsize=16)
def needs_values(text: str) -> bool:
    """Whether the text has a `?`, or a named constant that it does not define."""
    if has_unknowns(text) or not re.search(r"[Ll]ayout|[Ss]hape|strid|_tensor|[@{]|\]\[", text):
        return has_unknowns(text)
    with contextlib.suppress(Error), warnings.catch_warnings(action="ignore"):
        try:
            layout(text)
        except MissingValues:
            return True
    return False
