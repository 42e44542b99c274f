"""The rules of a tensor-map descriptor. Every broken one is reported, each with its nearest fix."""

import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tilexplore import dtypes
from tilexplore.errors import Error, brief
from tilexplore.machines import Machine
from tilexplore.maps.swizzle import Swizzle

# Each mode's span in bytes, and the swizzles that it applies to byte addresses.
SWIZZLES: dict[int | str | None, tuple[int, tuple[Swizzle, ...]]] = {
    None: (0, ()),
    32: (32, (Swizzle(1, 4, 3),)),
    64: (64, (Swizzle(2, 4, 3),)),
    128: (128, (Swizzle(3, 4, 3),)),
    "128B_ATOM_32B": (128, (Swizzle(2, 5, 2),)),
    "128B_ATOM_32B_FLIP_8B": (128, (Swizzle(2, 5, 2), Swizzle(1, 3, 4))),
    "128B_ATOM_64B": (128, (Swizzle(1, 6, 1),)),
}
PACKINGS = {"16U4_ALIGN8B": 4, "16U4_ALIGN16B": 4, "16U6_ALIGN16B": 6}
FLOATS = ("f16", "bf16", "tf32", "f32", "f64")
SHARED_ALIGNMENT = 128


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


class Objection(str):
    """What is wrong with a descriptor, and the `field` and the `axis` that it is wrong in."""

    field: str
    axis: int | None


def about(field: str, axis: int | None, texts: Iterable[str]) -> Iterator[str]:
    for text in texts:
        found = Objection(text)
        found.field, found.axis = field, axis
        yield found


def refuse(what: str, broken: Sequence[str]) -> None:
    if broken:
        count = "a hardware rule" if len(broken) == 1 else f"{len(broken)} hardware rules"
        raise Error("\n- ".join([f"{what} breaks {count}:", *broken]))


def warn(doubts: Iterator[str]) -> None:
    for doubt in doubts:
        warnings.warn(doubt, stacklevel=4)


def in_range(what: str, value: int, low: int, high: int) -> Iterator[str]:
    if not low <= value <= high:
        yield (
            f"{what} is {brief(value)}, but must be {low:,} to {high:,}. "
            f"Use {min(max(value, low), high)}."
        )


@dataclass(frozen=True)
class Descriptor:
    """The fields of a TMA descriptor.

    What tiled and im2col maps share. `strides` count elements, and `inner` is the tile's row.
    """

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str
    element_strides: tuple[int, ...]
    swizzle: Any
    fill: Any
    address: int
    interleave_bytes: Any
    l2_promotion_bytes: Any
    packing: Any
    machine: Machine

    @property
    def bits(self) -> int:
        return dtypes.bits_of(self.dtype)

    @property
    def fill_value(self) -> float:
        return math.nan if self.fill == "nan" else 0

    @property
    def span(self) -> int:
        return SWIZZLES.get(self.swizzle, SWIZZLES[None])[0]

    @property
    def is_spread(self) -> bool:
        """Whether 16 packed elements take 16 bytes of shared memory."""
        return self.packing in ("16U4_ALIGN16B", "16U6_ALIGN16B")

    @property
    def shared_bits(self) -> int:
        return 8 if self.is_spread else self.bits

    @property
    def granule(self) -> int:
        """How many elements make 16 bytes."""
        return max(128 // self.shared_bits, 1)

    def pitch(self, inner: int) -> int:
        """Elements from row to row in shared memory. A row narrower than the swizzle is padded."""
        return max(inner, 8 * self.span // self.shared_bits)

    def broken(self, inner: int, name: str, *, tiled: bool) -> Iterator[str]:
        yield from self._options()
        rank, least = len(self.shape), 3 if self.interleave_bytes or not tiled else 1
        if not least <= rank <= 5:
            way = "Merge axes that are contiguous." if rank > 5 else "Add leading axes of 1."
            yield f"The tensor has {rank} axes, but must have {least} to 5. {way}"
        for axis, extent in enumerate(self.shape):
            yield from about(
                "shape", axis, in_range(f"The extent of axis {axis}", extent, 1, 2**32)
            )
        yield from about("address", None, self._address())
        yield from about("strides", rank - 1, self._last_stride())
        yield from self._strides()
        for axis, stride in enumerate(self.element_strides):
            what = f"The element stride of axis {axis}"
            yield from about("element_strides", axis, in_range(what, stride, 1, 8))
        yield from about("box", rank - 1, self._row(inner, name))
        yield from about("dtype", None, self._packed(inner, name))

    def _row(self, inner: int, name: str) -> Iterator[str]:
        row = inner * self.shared_bits / 8
        if not self.interleave_bytes and inner % self.granule:
            widest = 8 * self.span // self.shared_bits or 256
            yield (
                f"{name} is {inner} elements, or {row:g} bytes, which is no multiple of 16. "
                f"Use {min(round_up(inner, self.granule), widest)}."
            )
        if not self.interleave_bytes and row > self.span > 0:
            wider = [f", or swizzle={span}" for span in (64, 128) if row <= span][:1]
            yield (
                f"{name} is {inner} elements, or {row:g} bytes, which is wider than the "
                f"{self.span}-byte "
                "swizzle. Use "
                f"{8 * self.span // self.shared_bits}{''.join(wider) or ', or no swizzle'}."
            )

    def _options(self) -> Iterator[str]:
        choices: dict[str, Sequence[Any]] = {
            "swizzle": list(SWIZZLES),
            "fill": ["zero", "nan"],
            "interleave_bytes": [None, 16, 32],
            "l2_promotion_bytes": [None, 64, 128, 256],
            "packing": [None, *PACKINGS],
        }
        for option, allowed in choices.items():
            if (value := getattr(self, option)) not in allowed:
                yield f"{option} is {brief(value)}. Use one of {', '.join(map(repr, allowed))}."
        if not self.machine.has_tma:
            yield f"{self.machine.name} has no tensor memory accelerator. Use machine='H100'."
        if self.fill == "nan" and self.dtype not in FLOATS:
            yield (
                f"NaN fill needs one of {', '.join(FLOATS)}, but the tensor is {self.dtype}. "
                "Use fill='zero'."
            )
        if self.interleave_bytes == 32 and self.swizzle != 32:
            yield (
                f"32-byte interleave needs the 32-byte swizzle, not {self.swizzle}. Use swizzle=32."
            )
        if self.packing in PACKINGS and self.bits != PACKINGS[self.packing]:
            yield (
                f"{self.packing} packs {PACKINGS[self.packing]}-bit elements, but the tensor is "
                f"{self.dtype}. Drop packing."
            )
        if self.packing is None and self.bits not in (8, 16, 32, 64):
            ways = [f"packing={name!r}" for name, bits in PACKINGS.items() if bits == self.bits]
            yield (
                f"Elements have 8, 16, 32 or 64 bits, but {self.dtype} has {self.bits}. "
                f"Use {(ways or ['a view as u8 or u64'])[0]}."
            )

    @property
    def _alignment(self) -> int:
        return 32 if self.interleave_bytes == 32 or self.is_spread else 16

    def _address(self) -> Iterator[str]:
        if self.address % (align := self._alignment):
            yield (
                f"The tensor's address {self.address} is no multiple of {align}. "
                f"Move it to {round_up(self.address, align)}."
            )

    def _last_stride(self) -> Iterator[str]:
        if self.shape and self.shape[-1] > 1 and self.strides[-1] != 1:
            yield (
                f"The last axis has a stride of {self.strides[-1]} elements, but must be "
                "contiguous. "
                "Transpose it to put the contiguous axis last, or copy it."
            )

    def _strides(self) -> Iterator[str]:
        """From the inside out, as padding one axis may leave the next too short."""
        align = self._alignment
        granule, spanned = 8 * align // math.gcd(self.bits, 8 * align), 0
        for axis, stride in reversed(list(enumerate(self.strides[:-1]))):
            size = stride * self.bits / 8
            unit = "rows" if axis == len(self.shape) - 2 else f"steps of axis {axis}"
            padded = round_up(max(stride, spanned), granule)
            spanned = padded * self.shape[axis] * (padded != stride)
            too_far = (
                f"The stride of axis {axis} is {stride * self.bits // 8} bytes, but must be 0 to "
                "2**40 - 1. Copy the tensor."
            )
            unaligned = (
                f"Its {size:.12g}-byte {unit} are no multiple of {align} bytes. "
                f"Pad them to {padded} elements ({padded * self.bits // 8} bytes)."
            )
            is_in_range = 0 <= size < 2**40
            yield from about(
                "strides", axis, [unaligned] * bool(size % align) if is_in_range else [too_far]
            )

    def _packed(self, inner: int, name: str) -> Iterator[str]:
        if self.packing not in PACKINGS or not self.shape:
            return
        multiple = 128 if self.is_spread else 2
        if self.shape[-1] % multiple:
            yield (
                f"{self.packing} needs a last extent that is a multiple of {multiple}, not "
                f"{self.shape[-1]}. Pad it to {round_up(self.shape[-1], multiple)}."
            )
        if self.is_spread and inner != 128:
            yield f"{self.packing} needs {name.lower()} to be 128, not {inner}. Use 128."
        six = self.packing == "16U6_ALIGN16B"
        if self.is_spread and self.swizzle not in (
            None,
            128,
            "128B_ATOM_32B",
            *["128B_ATOM_64B"] * six,
        ):
            yield f"{self.packing} cannot have swizzle={self.swizzle!r}. Use swizzle=128."
        if six and self.interleave_bytes:
            yield f"{self.packing} cannot be interleaved. Drop interleave_bytes."

    def _overlaps(self) -> Iterator[str]:
        """Outer axes may come in any order, if each steps past all those of smaller stride."""
        row = spanned = self.shape[-1]
        for axis in sorted(range(len(self.shape) - 1), key=self.strides.__getitem__):
            stride = self.strides[axis]
            if self.shape[axis] > 1 and stride < spanned:
                reason = (
                    f"the {row} of a row, so rows overlap"
                    if stride < row
                    else f"the {spanned} that finer axes span, so rows overlap or interleave"
                )
                doubt = (
                    f"The stride of axis {axis} is {stride} elements, less than {reason}. The "
                    f"driver may refuse that; a stride of {round_up(spanned, self.granule)} "
                    f"or more is safe. In bytes, that is {stride * self.bits // 8} against "
                    f"{spanned * self.bits // 8}."
                )
                yield from about("strides", axis, [doubt])
                return
            spanned += stride * (self.shape[axis] - 1)

    def doubts(self) -> Iterator[str]:
        """What may work, though the documents disagree or do not say."""
        yield from self._overlaps()
        if self.swizzle and self.address % 128:
            yield (
                "With a swizzle, CUDA's guide asks for an address that is a multiple of 128, not "
                f"{self.address}."
            )
        if self.element_strides[-1] != 1 and not self.interleave_bytes:
            yield (
                f"The last element stride, {self.element_strides[-1]}, has no effect. "
                "PTX asks for 1."
            )

    def shared_rules(self, rows: int, inner: int, base: int = 0) -> Iterator[str]:
        if base % SHARED_ALIGNMENT:
            yield (
                f"The shared address {base} is no multiple of 128. "
                f"Use {round_up(base, SHARED_ALIGNMENT)}."
            )
        row, room = (
            -(-self.pitch(inner) * self.shared_bits // 8),
            self.machine.shared_bytes_per_block,
        )
        if rows * row > room:
            yield (
                f"The tile takes {rows * row:,} bytes, but a block on {self.machine.name} has "
                f"{room:,} of shared memory. Use at most {room // row} rows in all."
            )
