"""What CuTe and FlashInfer print when the driver refuses a tensor map, read in their own words.

Their lists are innermost first, and may go on past the rank with numbers that mean nothing.
"""

import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tilexplore import dtypes, machines
from tilexplore.errors import Error, brief
from tilexplore.gpu import rules
from tilexplore.gpu.rules import Descriptor

# Each field of a descriptor, as CuTe and as FlashInfer name it.
WORDS = {
    "dtype": ("format", "tmaFormat"),
    "rank": ("dim", "dim"),
    "address": ("gmem_address", "gmem"),
    "shape": ("globalDim", "Shape"),
    "strides": ("globalStrides", "Stride"),
    "box": ("boxDim", "tileShapes"),
    "element_strides": ("elementStrides", "tileStrides"),
    "interleave_bytes": ("interleave", "interleave"),
    "swizzle": ("swizzle", "swizzleType"),
    "l2_promotion_bytes": ("l2Promotion", "l2Promotion"),
    "fill": ("oobFill", "oobFill"),
}
LISTS = ("shape", "strides", "box", "element_strides")
_PACKED = dict(zip(rules.PACKINGS, ("u4", "u4", "b6"), strict=True))
# What the driver's numbers stand for, from 0.
CODES: dict[str, Sequence[Any]] = {
    "dtype": (
        *[
            "u8",
            "u16",
            "u32",
            "i32",
            "u64",
            "i64",
            "f16",
            "f32",
            "f64",
            "bf16",
            "f32",
            "tf32",
            "tf32",
        ],
        *_PACKED,
    ),
    "interleave_bytes": (None, 16, 32),
    "swizzle": tuple(rules.SWIZZLES),
    "l2_promotion_bytes": (None, 64, 128, 256),
    "fill": ("zero", "nan"),
}
START = re.compile(r"TMA Desc Addr|tmaFormat:")
_NUMBER = r"(?:0x[0-9a-fA-F]{1,16}|\d{1,20}|\(nil\))"
_VALUES = rf"[(\[]?{_NUMBER}(?:[^\S\r\n]*+,?[^\S\r\n]*+{_NUMBER}){{0,15}}[)\]]?"
_FIELDS = {word: name for name, words in WORDS.items() for word in words}
FIELD = re.compile(rf"(?:\b|(?<=\\n))({'|'.join(_FIELDS)})\b[:=]?[^\S\r\n]*+({_VALUES})")


def numbers(text: str) -> tuple[int, ...]:
    """
    >>> numbers("(64, 0x10,1)"), numbers("(nil)")
    ((64, 16, 1), (0,))
    """
    if not re.fullmatch(_VALUES, text.strip()):
        raise Error(f"A field of a descriptor has whole numbers, such as 64, 8; not {brief(text)}.")
    found = re.findall(_NUMBER, text.replace("nil", "0"))
    return tuple(int(each, 16 if each.startswith("0x") else 10) for each in found)


def spans(text: str) -> Iterator[tuple[int, int]]:
    """Where each dump in a log is: from its heading, until a field comes that it has already."""
    for heading in START.finditer(text):
        seen, end = set(), heading.end()
        for field in FIELD.finditer(text, heading.start(), heading.start() + 4000):
            if _FIELDS[field[1]] in seen or START.search(text, heading.end(), field.start()):
                break
            seen.add(_FIELDS[field[1]])
            end = field.end()
        yield heading.start(), end


@dataclass(frozen=True, eq=False)
class TmaDump:
    """The numbers of a dump by field, and the `words` that it has for those fields."""

    fields: Mapping[str, tuple[int, ...]]
    words: Mapping[str, str]

    @classmethod
    def of(cls, text: str) -> "TmaDump":
        found = list(spans(text)) or [(0, len(text))]
        listed = [[each.groups() for each in FIELD.finditer(text, *span)] for span in found]
        if any(each != listed[0] for each in listed):
            raise Error(f"This text has {len(found)} descriptors. tx.explore(text) opens them all.")
        fields = {_FIELDS[word]: numbers(values) for word, values in listed[0]}
        style = any(word in ("tmaFormat", "tileShapes") for word, _ in listed[0])
        return cls(fields, {name: words[style] for name, words in WORDS.items()})

    def __post_init__(self) -> None:
        has_strides = self.fields.get("rank") != (1,)
        needed = ("dtype", "rank", "shape", *["strides"] * has_strides, "box", "swizzle")
        if missing := [self.words[name] for name in needed if name not in self.fields]:
            raise Error(
                f"This dump of a TMA descriptor has no {' or '.join(missing)}. Paste all of its "
                "lines. Only a tiled descriptor is read, and not an im2col one."
            )
        if self.rank > 16:
            raise Error(f"dim is {self.rank}, but a tensor map has 1 to 5 axes. Check the dump.")
        for name in LISTS:
            if name in self.fields and len(self.used(name)) < self.rank - self._skipped(name):
                raise Error(
                    f"{self.words[name]} has {len(self.fields[name])} numbers, too few for "
                    f"dim {self.rank}. If it is an address, print the array that it points to."
                )

    def changed(self, fields: Mapping[str, tuple[int, ...]]) -> "TmaDump":
        return dataclasses.replace(self, fields={**self.fields, **fields})

    @property
    def rank(self) -> int:
        return self.fields["rank"][0]

    def _skipped(self, name: str) -> int:
        """FlashInfer lists the strides that reach the driver, so none for the innermost axis."""
        return self.words[name] == "Stride"

    def used(self, name: str) -> tuple[int, ...]:
        return self.fields.get(name, (1,) * self.rank)[: self.rank - self._skipped(name)]

    def meaning(self, name: str) -> Any:
        """A number that stands for nothing is left as text, for the rules to refuse."""
        (code, *_), known = self.fields.get(name, (0,)), CODES[name]
        return known[code] if code < len(known) else f"unknown ({code})"

    @property
    def box(self) -> tuple[int, ...]:
        return self.used("box")[::-1]

    @cached_property
    def descriptor(self) -> Descriptor:
        written = self.meaning("dtype")
        if written.startswith("unknown"):
            raise Error(f"{self.words['dtype']} is {written}. The driver's run from 0 to 15.")
        dtype = _PACKED.get(written, written)
        bits, outer = dtypes.bits_of(dtype), self.used("strides")[1 - self._skipped("strides") :]
        steps: list[Any] = [8 * n / bits if 8 * n % bits else 8 * n // bits for n in outer[::-1]]
        return Descriptor(
            shape=self.used("shape")[::-1],
            strides=(*steps, 1)[: self.rank],
            dtype=dtype,
            element_strides=self.used("element_strides")[::-1],
            address=self.fields.get("address", (0,))[0],
            packing=written if written in _PACKED else None,
            machine=machines.machine("H100"),
            **{name: self.meaning(name) for name in CODES if name != "dtype"},
        )

    def field_of(self, objection: str) -> str:
        named = (name for name in CODES if objection.lower().startswith(name))
        return getattr(objection, "field", None) or next(named, "")

    def reworded(self, objection: str) -> str:
        """A rule's objection, headed by the entry that it is about, and with the dump's axes."""
        text = re.sub(r"axis (\d)", lambda m: f"dimension {self.rank - 1 - int(m[1])}", objection)
        text = re.sub(r"\blast\b", "innermost", text)
        for code, mode in enumerate(CODES["swizzle"]):
            text = re.sub(rf"swizzle={mode!r}(?!\d)", f"{self.words['swizzle']} {code}", text)
        if (name := self.field_of(objection)) not in self.fields:
            return text
        axis = getattr(objection, "axis", None)
        if axis is None:
            return f"{self.words[name]}: {text}"
        index = self.rank - 1 - axis - self._skipped(name)
        return f"{self.words[name]}[{index}] = {self.fields[name][index]}: {text}"
