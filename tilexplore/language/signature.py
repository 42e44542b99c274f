"""A kernel's signature, and the sizes that its operands give to the axes."""

import math
import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from tilexplore import limits
from tilexplore.errors import Error, brief
from tilexplore.ir.operands import Groups, Operand, Packing

BATCH = "..."
_NAME = r"[^\W\d]\w*+"
_ENTRY = re.compile(rf"\.\.\.|{_NAME}|\(\s*{_NAME}(?:\s+{_NAME})*\s*\)")


class Term(NamedTuple):
    """One operand's axes. Each group is one axis of the array, split as in einops.

    One that `is_updated` stands among the outputs, but is given as an input is.
    """

    text: str
    groups: Groups
    batched: bool
    optional: bool
    output: bool
    is_updated: bool = False

    @property
    def axes(self) -> list[str]:
        return [axis for group in self.groups for axis in group]


class Spec(NamedTuple):
    """All that tracing knows of an argument. `swizzle` is that of a tensor map."""

    shape: tuple[int, ...]
    dtype: str
    swizzle: int | str | None = None
    packing: Packing | None = None


def _term(text: str, output: bool, signature: str) -> Term:
    is_updated, is_optional = text.strip().endswith("!"), text.strip().endswith("?")
    body = text.strip()[: -1 if is_updated or is_optional else None].strip()
    if is_updated and not output:
        raise Error(
            f"{brief(text.strip())} is among the inputs of {brief(signature)}. What is updated in "
            'place is listed once, after the arrow, as in "t d, t -> s d!".'
        )
    entries = _ENTRY.findall(body)
    named = [entry for entry in entries if entry != BATCH]
    groups = tuple(tuple(entry.strip("()").split()) for entry in named)
    term = Term(
        body, groups, len(named) < len(entries), is_optional, output and not is_updated, is_updated
    )
    if _ENTRY.sub("", body).strip() or BATCH in entries[1:] or len(term.axes) > limits.RANK:
        raise Error(
            f"Cannot read {brief(text.strip())} in the signature {brief(signature)}. An operand is "
            f'up to {limits.RANK} axis names, after an optional "...", as in "... m (g i)".'
        )
    if twice := [axis for axis in term.axes if term.axes.count(axis) > 1]:
        raise Error(f"{brief(body)} names axis {twice[0]} twice. Give each axis its own name.")
    if taken := [axis for axis in term.axes if re.fullmatch(r"batch\d+", axis)]:
        raise Error(f'The name {taken[0]} is kept for the axes of "...". Choose another.')
    return term


def parse(signature: object) -> list[Term]:
    """
    >>> [term.groups for term in parse("m (g i), g -> m")]
    [(('m',), ('g', 'i')), (('g',),), (('m',),)]
    """
    if not isinstance(signature, str) or signature.count("->") != 1 or len(signature) > 2000:
        raise Error(
            f"{brief(signature)} is not a signature. List the axes of the inputs, then of the "
            'outputs, as in @tx.kernel("m k, k n -> m n").'
        )
    inputs, outputs = (side.split(",") for side in signature.split("->"))
    return [
        *(_term(text, False, signature) for text in inputs if inputs[1:] or text.strip()),
        *(_term(text, True, signature) for text in outputs),
    ]


def _spelt(group: Sequence[str]) -> str:
    return group[0] if len(group) == 1 else f"({' '.join(group)})"


def _by_axis(packing: Packing, groups: Groups, sizes: Mapping[str, int]) -> Packing:
    """With an extent for each named axis. Blocks that straddle a split are counted on average."""
    block = ((1,) * len(groups) + packing.block)[len(packing.block) :]
    sides: list[int] = []
    for group, side in zip(groups, block, strict=True):
        own: list[int] = []
        for axis in group[:0:-1]:
            size = max(sizes[axis], 1)
            if side % size and size % side:
                shared = Fraction(packing.block_bits, math.prod(block))
                return Packing(packing.value_bits + shared, read_bits=packing.read_bits)
            own, side = [min(side, size), *own], -(-side // size)
        sides += [side, *own]
    return packing._replace(block=tuple(sides))


class Sizes:
    """The size of each axis in one call, and the operand or keyword that gave it."""

    def __init__(
        self, terms: Mapping[str, Term], specs: Mapping[str, Spec], given: Mapping[str, int]
    ):
        self.terms, self.ranks = terms, {name: len(spec.shape) for name, spec in specs.items()}
        self.sizes = dict(given)
        self.witness = {axis: f"{axis}={size}" for axis, size in given.items()}
        batched = [name for name in specs if terms[name].batched]
        setting = [name for name in batched if not terms[name].optional] or batched
        rank = max([0, *(len(specs[name].shape) - len(terms[name].groups) for name in setting)])
        self.batch = tuple((f"batch{n}",) for n in range(rank))
        # An optional operand adds no batch axes, but may have spare leading axes of 1.
        self.specs = specs = dict(specs)
        for name in set(batched) - set(setting):
            shape = specs[name].shape
            spare = max(len(shape) - rank - len(terms[name].groups), 0)
            if set(shape[:spare]) == {1}:
                specs[name] = specs[name]._replace(shape=shape[spare:])
        claims = [
            (name, group, size)
            for name, spec in specs.items()
            for group, size in zip(self.groups(name), spec.shape, strict=True)
        ]
        firm = [claim for claim in claims if not self._may_repeat(*claim)]
        while firm:
            claim = min(firm, key=lambda each: (len(self._unknown(each[1])), len(each[1])))
            firm.remove(claim)
            self._settle(*claim)
        for name, group, _ in claims:
            for axis in self._unknown(group):
                self.sizes[axis], self.witness[axis] = 1, self._described(name)

    def groups(self, name: str) -> Groups:
        """Leading axes that an operand lacks are broadcast, where it may lack any."""
        term = self.terms[name]
        groups = self.batch * term.batched + term.groups
        if name not in self.specs:
            return groups
        rank = len(self.specs[name].shape)
        least = (
            len(groups)
            if term.output or term.is_updated
            else 0
            if term.optional
            else len(term.groups)
        )
        if not least <= rank <= len(groups):
            raise Error(
                f"{self._described(name)} has {rank} axes, but the signature gives it "
                f'"{term.text}". Reshape it, or start its axes with "..." to allow batch axes.'
            )
        return groups[len(groups) - rank :]

    def _described(self, name: str) -> str:
        return f"{name} of shape {self.specs[name].shape}"

    def _may_repeat(self, name: str, group: tuple[str, ...], size: int) -> bool:
        term = self.terms[name]
        is_written = term.output or term.is_updated
        return size == 1 and not is_written and (term.optional or group in self.batch)

    def _unknown(self, group: Sequence[str]) -> list[str]:
        return [axis for axis in group if axis not in self.sizes]

    def _settle(self, name: str, group: tuple[str, ...], size: int) -> None:
        unknown, known = self._unknown(group), [axis for axis in group if axis in self.sizes]
        product = math.prod(self.sizes[axis] for axis in known)
        if len(unknown) > 1:
            raise Error(
                f"{_spelt(group)} is {size} in {self._described(name)}, but nothing says how it "
                f"splits. Pass one size by keyword, as in {unknown[-1]}=4."
            )
        quotient = size // product if unknown and product else 1
        if quotient * product != size:
            others = " and ".join(
                f"{axis + ' is ' if len(group) > 1 else ''}{self.sizes[axis]} in "
                f"{self.witness[axis]}"
                for axis in known
            )
            rule = (
                "A split axis is the product of its parts"
                if len(group) > 1
                else "An axis has one size"
            )
            raise Error(
                f"Axis {_spelt(group)} is {size} in {self._described(name)}, but {others}. "
                f"{rule}: check the shapes, and their order."
            )
        for axis in unknown:
            self.sizes[axis], self.witness[axis] = quotient, self._described(name)

    def operand(self, name: str, dtype: str) -> Operand:
        """`dtype` is for an output that was not passed."""
        term, groups, spec = self.terms[name], self.groups(name), self.specs.get(name)
        everything = self.batch * term.batched + term.groups
        if unknown := self._unknown([axis for group in everything for axis in group]):
            raise Error(
                f"No input has axis {unknown[0]} of the output {name}, so its size is unknown. "
                f"Pass it by keyword, as in {unknown[0]}=8."
            )
        full = tuple(math.prod(self.sizes[axis] for axis in group) for group in everything)
        spec = spec or Spec(full, dtype)
        shape = (1,) * (len(everything) - len(groups)) + spec.shape
        repeated = frozenset(
            axis
            for group, size, whole in zip(everything, shape, full, strict=True)
            for axis in group
            if size != whole
        )
        packing = spec.packing and _by_axis(spec.packing, everything, self.sizes)
        rank = self.ranks.get(name, len(shape))
        is_output = term.output or term.is_updated
        return Operand(
            name,
            everything,
            shape,
            spec.dtype,
            is_output,
            repeated,
            spec.swizzle,
            packing,
            rank,
            term.is_updated,
        )
