"""The tensors of one layer of a checkpoint, checked one by one against what a format needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tilexplore.errors import Error
from tilexplore.quant.formula import Expression, Field, Format, Part, Term
from tilexplore.quant.scheme import SCALES, Scheme

WORDS, WIDE = ("i32", "u32"), ("f16", "bf16", "f32")


def blocks(extent: int, side: int) -> int:
    return -(-extent // side)


@dataclass
class Layer:
    """The tensors `given` for a layer in a format, and what its config says, where it does.

    A `group` of -1 is all of the inputs. `block` is a tile's rows and columns.
    """

    format: str
    given: Mapping[str, Part]
    shape: tuple[int, ...] | None = None
    bits: int = 4
    group: int | None = None
    block: tuple[int, int] | None = None
    # What bitsandbytes keeps beside its tensors.
    state: Mapping[str, Any] = field(default_factory=dict)
    taken: dict[str, Part] = field(default_factory=dict)

    def misfit(self, name: str, wanted: str) -> Error:
        _, dtype, shape = self.given[name]
        return Error(
            f"As {self.format}, {name} should be {wanted}, but it is {dtype}{list(shape)}. Check "
            "that the format, or the config, is that of these tensors."
        )

    def part(self, name: str) -> Part:
        if name not in self.given:
            raise Error(f"{self.format} needs {name}, but there is only {', '.join(self.given)}.")
        return self.given[name]

    def matrix(self, name: str) -> tuple[int, int]:
        if len(shape := self.part(name).shape) != 2 or 0 in shape:
            raise self.misfit(name, "a matrix")
        return shape[0], shape[1]

    @property
    def per_word(self) -> int:
        if self.bits not in (2, 4, 8):
            raise Error(f"{self.format} is read with 2, 4 or 8 bits, and this has {self.bits}.")
        return 32 // self.bits

    def sized(self, outputs: int, inputs: int) -> tuple[int, int]:
        """Those that were stated, in case a last word is not full."""
        if self.shape is not None and (len(self.shape) != 2 or min(self.shape) < 1):
            raise Error(f"{self.format} holds [outputs, inputs], and not {list(self.shape)}.")
        return (outputs, inputs) if self.shape is None else (self.shape[0], self.shape[1])

    def group_of(self, inputs: int, count: int) -> int:
        """How many inputs share a scale, where there are `count` scales along them."""
        if self.group is not None:
            return inputs if self.group == -1 else self.group
        # Groups are powers of two in practice, and the last may be short: 960 is 7.5 × 128.
        usual = 1 << (blocks(inputs, count) - 1).bit_length()
        fits = count > 1 and blocks(inputs, usual) == count
        return usual if fits or inputs % count else inputs // count

    def take(self, name: str, kinds: Sequence[str], shape: Sequence[int], kept_as: str = "") -> str:
        """Axes of 1 may be missing, or extra."""
        _, dtype, own = self.part(name)
        ours, theirs = ([n for n in each if n != 1] for each in (shape, own))
        if dtype not in kinds or ours != theirs:
            raise self.misfit(name, f"{' or '.join(kinds)} of shape {list(shape)}")
        self.taken[name] = Part(name, kept_as or dtype, tuple(shape))
        return name

    def words(self, name: str, *shape: int) -> str:
        return self.take(name, WORDS, shape, "u32")

    def scale(
        self,
        name: str,
        part: str,
        index: Sequence[Term],
        shape: Sequence[int],
        kinds: Sequence[str] = WIDE,
    ) -> Field:
        """A byte stands for the bits of a scale of 8 bits."""
        small = [each for each in kinds if each.startswith("f8")]
        is_bits = self.part(part).dtype == "u8" and small
        self.take(part, [*kinds, *["u8"] * bool(small)], shape, small[0] if is_bits else "")
        return Field(name, part, tuple(index), is_shared=True)

    def groups(self, part: str, k: Expression, inputs: int, size: int) -> tuple[Term, int]:
        """The group of input `k`, and how many inputs in a row are sure to share one."""
        if part not in self.given:
            return k // size, size
        return Field("group", self.take(part, ("i32",), [inputs]), (k,)), 1

    def done(
        self,
        value: str,
        shape: Sequence[int],
        code: Expression,
        formula: Expression,
        run: int,
        **scheme: Any,
    ) -> Format:
        parts = tuple(self.taken.values())
        scale = parts[1].dtype if parts[1].dtype in SCALES else "f32"
        word = "u32" if parts[0].dtype == "u32" else "u8"
        nearest = Scheme(value, scale=scale, word=word, block=scheme.pop("block", run), **scheme)
        return Format(self.format, nearest, tuple(shape), parts, code, formula, run)
