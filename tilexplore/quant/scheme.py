"""`Scheme`: how values become fields, how blocks get scales, and how fields lie in words."""

import dataclasses
import difflib
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tilexplore import dtypes, limits
from tilexplore.errors import Error, brief, integer, is_among
from tilexplore.lazy import ml_dtypes
from tilexplore.views.access import as_array

INTEGERS = ("i8", "i4", "i2", "u8", "u4", "u2")
FLOATS = ("f8e4m3", "f8e5m2", "f4e2m1")
SCALES = ("f32", "f16", "bf16", "f8e8m0", "f8e4m3")
RULES = ("up", "nearest", "mx", "ggml")
_SHORT = {name[2:]: name for name in (*FLOATS, "f8e8m0")} | {"ue8m0": "f8e8m0", "ue4m3": "f8e4m3"}


def _type(given: object, known: tuple[str, ...], what: str) -> str:
    name = _SHORT.get(str(given).lower()) or dtypes.name_of(given)
    if name not in known:
        raise Error(f"A scheme's {what} is one of {', '.join(known)}, not {brief(given)}.")
    return name


def _block(given: Any) -> Any:
    if isinstance(given, str):
        if given not in ("tensor", "channel"):
            raise Error(f'block is a length, a shape, "channel" or "tensor", not {brief(given)}.')
        return given
    if not isinstance(given, tuple | list):
        return integer(given, "A block's length", least=1)
    return tuple(None if n is None else integer(n, "A block's extent", least=1) for n in given)


@dataclass(frozen=True, repr=False)
class Scheme:
    """A quantization format.

    A value is `level × scale`, plus its block's offset if there is one.

    >>> Scheme("i4", block=(2, 16), scale="f16").levels[[0, 7, 8, 15]].tolist()
    [0.0, 7.0, -8.0, -1.0]
    >>> Scheme.named("q4_0").levels[[0, 15]].tolist()
    [-8.0, 7.0]
    """

    value: str = "i8"
    _: KW_ONLY
    block: Any = "tensor"
    scale: str = "f32"
    symmetric: bool = False
    offset: bool = False
    table: Any = None
    two_level: bool = False
    rule: str = "up"
    word: str = "u8"
    order: str = "low"
    inline: bool = False
    flat: bool = False

    def __post_init__(self) -> None:
        for name in ("symmetric", "offset", "two_level", "inline", "flat"):
            if not isinstance(given := getattr(self, name), bool):
                raise Error(f"A scheme's {name} is True or False, not {brief(given)}.")
        for name, known in (("rule", RULES), ("order", ("low", "high", "split"))):
            if not is_among(given := getattr(self, name), known):
                raise Error(f"A scheme's {name} is one of {', '.join(known)}, not {brief(given)}.")
        table = None if self.table is None else np.asarray(as_array(self.table, "A table"), "f4")
        vars(self).update(
            value=_type(self.value, INTEGERS + FLOATS, "value"),
            scale=_type(self.scale, SCALES, "scale"),
            word=_type(self.word, ("u8", "u32"), "word"),
            block=_block(self.block),
        )
        if table is not None:
            if table.shape != (2**self.bits,) or not np.isfinite(table).all() or not table.any():
                raise Error(
                    f"A table for {self.value} has exactly {2**self.bits} finite entries, not all "
                    f"zero, but got {brief(self.table)}."
                )
            vars(self).update(table=tuple(table.tolist()))
        if broken := list(self._violations()):
            raise Error(f"{self!r} is not a scheme: {'; '.join(broken)}.")

    def _violations(self) -> Iterator[str]:
        is_wide = self.scale in ("f32", "f16", "bf16")
        is_run = isinstance(self.block, int) and self.block <= limits.BLOCK
        rules = [
            (self.table is None or self.value[0] == "u", "a table is indexed by u2, u4 or u8"),
            (
                self.is_integer or not (self.symmetric or self.offset),
                "only integers are symmetric or have an offset",
            ),
            (
                not self.offset or (is_wide and not self.two_level),
                "an offset is stored like its scale, in one level of f32, f16 or bf16",
            ),
            (
                not self.two_level or self.scale in ("f8e4m3", "f16"),
                "a second level only widens the range of f8e4m3 or f16 scales",
            ),
            (self.rule != "mx" or self.scale == "f8e8m0", "the mx rule gives f8e8m0 scales"),
            (
                self.scale != "f8e8m0" or self.rule in ("up", "mx"),
                "f8e8m0 scales take the rule up or mx",
            ),
            (
                self.scale != "f8e8m0" or self.table is None or 0 in self.table,
                "f8e8m0 has no zero, so the table needs one",
            ),
            (
                self.rule != "ggml" or (is_wide and not self.two_level),
                "the ggml rule needs one level of f32, f16 or bf16 scales",
            ),
            (
                self.rule != "ggml" or self.value in INTEGERS,
                "the ggml rule is for integers and tables",
            ),
            (not self.flat or isinstance(self.block, int), "flat blocks have a plain length"),
            (
                not self.inline or not (self.two_level or self.flat),
                "inline scales have one level, and are not flat",
            ),
            (
                not (self.inline or self.order == "split")
                or (is_run and self.block % self.per_word == 0),
                "inline scales and the split order need blocks of a plain length that is a "
                f"multiple of {self.per_word}",
            ),
        ]
        return (rule for holds, rule in rules if not holds)

    @staticmethod
    def named(name: "str | Scheme") -> "Scheme":
        if isinstance(name, Scheme):
            return name
        if not isinstance(name, str) or name.lower() not in FORMATS:
            near = difflib.get_close_matches(str(name)[:40].lower(), FORMATS, n=1)
            raise Error(
                f"{brief(name)} is not a format.{''.join(f' Did you mean {n}?' for n in near)} "
                f"They are {', '.join(FORMATS)}; for any other, build a tx.Scheme."
            )
        return FORMATS[name.lower()]

    @property
    def name(self) -> str | None:
        return next((name for name, scheme in FORMATS.items() if scheme == self), None)

    def __repr__(self) -> str:
        changed = [
            f"{field.name}={brief(getattr(self, field.name), 30)}"
            for field in dataclasses.fields(self)[1:]
            if getattr(self, field.name) != field.default
        ]
        return f"Scheme({', '.join([repr(self.value), *changed])})"

    @property
    def bits(self) -> int:
        return dtypes.bits_of(self.value)

    @property
    def per_word(self) -> int:
        return dtypes.bits_of(self.word) // self.bits

    @property
    def is_integer(self) -> bool:
        return self.value in INTEGERS and self.table is None

    @property
    def bias(self) -> int:
        """With no offset, an unsigned field is centred by taking this away."""
        return (1 << self.bits - 1) * (self.value[0] == "u" and not self.offset)

    @cached_property
    def levels(self) -> Any:
        """What each field stands for, before it is scaled."""
        fields = np.arange(2**self.bits, dtype=np.uint8)
        if self.table is not None:
            found = np.array(self.table, np.float32)
        elif self.value[0] == "u":
            found = fields.astype(np.float32) - self.bias
        else:
            found = fields.view(dtypes.numpy_dtype(self.value)).astype(np.float32)
        found.flags.writeable = False
        return found

    @cached_property
    def ends(self) -> tuple[float, float]:
        """The lowest and highest level that encoding uses."""
        usable = self.levels[np.isfinite(self.levels)]
        return float(usable.min() + self.symmetric), float(usable.max())

    @property
    def largest_scale(self) -> float:
        return float(ml_dtypes.finfo(dtypes.numpy_dtype(self.scale)).max)


_IQ4_NL = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
_NF4 = (
    *(-1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453),
    *(-0.28444138169288635, -0.18477343022823334, -0.09105003625154495, 0.0),
    *(0.07958029955625534, 0.16093020141124725, 0.24611230194568634, 0.33791524171829224),
    *(0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1.0),
)
_GGML: dict[str, Any] = {"block": 32, "scale": "f16", "rule": "ggml", "inline": True}
_MX: dict[str, Any] = {"block": 32, "scale": "f8e8m0", "rule": "mx"}
FORMATS = {
    "q4_0": Scheme("u4", order="split", **_GGML),
    "q4_1": Scheme("u4", offset=True, order="split", **_GGML),
    "q8_0": Scheme("i8", symmetric=True, **_GGML),
    "iq4_nl": Scheme("u4", table=_IQ4_NL, order="split", **_GGML),
    "mxfp4": Scheme("f4e2m1", order="split", inline=True, **_MX),
    "mxfp8": Scheme("f8e4m3", **_MX),
    "nvfp4": Scheme("f4e2m1", block=16, scale="f8e4m3", two_level=True, rule="nearest"),
    "nf4": Scheme("u4", table=_NF4, block=64, order="high", flat=True),
    "fp8": Scheme("f8e4m3"),
    "int8": Scheme("i8", symmetric=True, block="channel"),
    "int4": Scheme("i4", symmetric=True, block=128, scale="f16", word="u32"),
}
