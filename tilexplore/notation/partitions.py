"""The prints of CuTe's TiledMMA and TiledCopy, from C++ or from the DSL."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

from tilexplore import dtypes
from tilexplore.errors import Error, brief, integers
from tilexplore.maps import partition, tree
from tilexplore.maps.layout import Layout
from tilexplore.maps.partition import Atom, K, M, N, TiledCopy, TiledMma
from tilexplore.maps.threads import Fragment
from tilexplore.notation import cute
from tilexplore.notation.parsing import Reading
from tilexplore.notation.source import Source, clean

# Each field by its name in C++, with how C++ and the DSL print that.
FIELDS = {
    "ThrLayoutVMNK": r"Thr ?Layout ?VMNK",
    "PermutationMNK": r"Permutation ?MNK",
    "ThrID": r"ThrID",
    "Shape_MNK": r"Shape[ _]MNK",
    **{f"Layout{x}_TV": rf"Layout{x}_TV|TV Layout {x}" for x in "ABC"},
    "Tiler_MN": r"Tiler[ _]MN",
    "TiledLayout_TV": r"TiledLayout_TV|TV Layout tiled",
    **{f"ValLayout{x}": rf"ValLayout{x}|TV Layout {x}" for x in ("Src", "Dst", "Ref")},
    "ValueType": r"Value ?[Tt]ype",
}
_ANY = "|".join(f"(?P<{name}>{spelt})" for name, spelt in FIELDS.items())
FIELD = re.compile(rf"\b(?:{_ANY}) *:")
RECOGNISE = FIELD
# A value ends with its line, unless a bracket or a colon is still open.
VALUE = re.compile(r" *(?:[-\d_(),:@? ]|(?<=[(,:])\s++(?=[-\d_(])|\s++(?=[),:]))+")
_TYPE = re.compile(r" *([\w.]+)")


def _each(given: object, sizes: Sequence[int | None], what: str) -> tuple[Layout, ...]:
    """A tiler's layout for each axis. A number n is n:1, and `_` takes the size in `sizes`."""
    parts = [*given] if isinstance(given, tuple | list) else [given]
    if len(parts) > len(sizes):
        raise Error(f"{what} may have {len(sizes)} entries, but is {brief(given)}.")
    listed = (
        size if part is None else part
        for part, size in zip(parts + [None] * 3, sizes, strict=False)
    )
    return tuple(each if isinstance(each, Layout) else Layout(each) for each in listed)


def tiled_mma(atoms: Sequence[Atom], threads: Layout, permutation: object = ()) -> TiledMma:
    a, b, c = atoms
    shape = (*c.held.target, a.held.target[1])
    reach = [n * count for n, count in zip(shape, (*threads.extents[1:], 1, 1, 1), strict=False)]
    return TiledMma((a, b, c), shape, threads, _each(permutation, reach, "A permutation"))


@dataclasses.dataclass
class _Fields:
    """Where each field's value starts in a print, read as it is asked for."""

    reading: Reading
    starts: dict[str, int]

    def _needed(self, name: str) -> int:
        if name not in self.starts:
            raise Error(
                f"This print of a TiledMMA or a TiledCopy has no {name} line. Paste all of it, "
                "with the atom's lines."
            )
        return self.starts[name]

    def get(self, name: str) -> Any:
        source, start = self.reading.source, self._needed(name)
        value = VALUE.match(source.text, start)
        piece = Source(source.original, " " * start + (value[0] if value else ""))
        return cute.read_any(Reading(piece))

    def layout(self, name: str) -> Layout:
        if not isinstance(found := self.get(name), Layout):
            problem = f"{name} must be a layout, such as (32,2):(1,32)."
            raise self.reading.source.error(self.starts[name], problem)
        return found

    def dtype(self) -> str | None:
        """C++ prints a width, as in 16b, and the DSL a type."""
        written = _TYPE.match(self.reading.source.text, self.starts.get("ValueType", 2**31))
        stated = written and dtypes.name_of(re.sub(r"^(\d+)b$", r"b\1", written[1]))
        return self.reading.element_type(stated)

    def mma(self) -> TiledMma:
        shape = integers(self.get("Shape_MNK"), "An extent of Shape_MNK", least=1)
        if len(shape) != 3:
            raise Error(f"Shape_MNK needs three extents, but is {shape}.")
        atoms = []
        for name, axes in {"A": (M, K), "B": (N, K), "C": (M, N)}.items():
            values = self.layout(f"Layout{name}_TV").with_dtype(self.reading.dtype)
            atoms.append(Atom(Fragment(values, tuple(shape[axis] for axis in axes)), axes))
        if "ThrLayoutVMNK" in self.starts or "PermutationMNK" in self.starts:
            return tiled_mma(atoms, self.layout("ThrLayoutVMNK"), self.get("PermutationMNK"))
        return tiled_mma(atoms, Layout.of_modes([self.layout("ThrID"), *[Layout(1, 0)] * 3]))

    def copy(self) -> TiledCopy:
        sides = self.layout("ValLayoutSrc"), self.layout("ValLayoutDst")
        has_reference = "ValLayoutRef" in self.starts
        reference = self.layout("ValLayoutRef") if has_reference else partition.in_registers(*sides)
        if "Tiler_MN" not in self.starts and "TiledLayout_TV" not in self.starts:
            return TiledCopy(reference, (Layout(reference.size),), sides, reference, self.dtype())
        given = self.get("Tiler_MN")
        tiler = _each(given, [None] * len(tree.modes(given)), "Tiler_MN")
        return TiledCopy(self.layout("TiledLayout_TV"), tiler, sides, reference, self.dtype())


def read(reading: Reading) -> Fragment:
    """C of an MMA, or the registers of a copy. Either knows the whole that it is part of."""
    reading.source = clean(reading.source.original, is_labelled=False)
    found = [(str(each.lastgroup), each.end()) for each in FIELD.finditer(reading.source.text)]
    if len(starts := dict(found)) < len(found):
        raise Error(
            "This text has several prints of a TiledMMA or a TiledCopy. "
            "tx.explore(text) opens them all, and tx.layouts(text) lists them."
        )
    is_mma = any("MNK" in name or name.startswith("Layout") for name in starts)
    fields = _Fields(reading, starts)
    held = (fields.mma() if is_mma else fields.copy()).operands["c"]
    if reading.shape == held.target:
        reading.shape = None
    return held
