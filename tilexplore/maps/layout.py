"""CuTe's layout: a nested shape, and a stride for each of its leaves."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tilexplore import dtypes, limits
from tilexplore.errors import Error, brief, integer
from tilexplore.lazy import DTypeLike
from tilexplore.maps import arrays, strides, tables, tree
from tilexplore.maps.arrays import Index, Ints
from tilexplore.maps.base import OFFSET, Image, Map
from tilexplore.maps.strides import Basis, Leaf, path_of, scale_of
from tilexplore.maps.tables import Preimage
from tilexplore.maps.text import Line, Number, dot, joined, point
from tilexplore.maps.tree import Tree


class Term(NamedTuple):
    """One leaf of a layout, with its place.

    Digit `coords[axis] // weight % extent` adds `step` each to output number `output`.
    """

    axis: int
    weight: int
    extent: int
    output: int
    step: int

    @property
    def reach(self) -> int:
        return self.step * max(self.extent - 1, 0)


@dataclass(frozen=True, init=False, repr=False)
class Layout(Map):
    """CuTe's layout: a nested shape, and a stride for each of its leaves.

    Offset = origin + the sum of digit × stride. An integer splits leftmost digit fastest.

    >>> m = Layout((5, (2, 3)), (6, (3, 1)))
    >>> m(2, 3), m(2, (1, 1)), m(17), str(m)
    (16, 16, 16, '(5,(2,3)):(6,(3,1))')

    With no stride it is compact, leftmost fastest. A stride such as "1@0" is a basis stride.
    `dtype` and `base_bytes` only inform addresses: equality ignores them.
    """

    shape: Tree
    stride: Tree
    origin: Tree
    dtype: str | None = field(compare=False)
    base_bytes: int = field(compare=False)

    def __init__(
        self,
        shape: Tree,
        stride: Tree = None,
        *,
        origin: Tree = 0,
        dtype: DTypeLike | None = None,
        base_bytes: int = 0,
    ):
        shape = tree.transform(lambda extent: integer(extent, "An extent", least=0), shape)
        if len(tree.leaves(shape)) > limits.LEAVES or len(tree.modes(shape)) > limits.RANK:
            raise Error(
                f"A layout may have {limits.RANK} modes and {limits.LEAVES} leaves, but "
                f"{brief(shape)} has more. Merge or drop some."
            )
        if stride is None:
            stride = tree.refill(shape, tree.weights(tree.leaves(shape)))
        stride = tree.transform(strides.read_stride, stride)
        if not tree.congruent(shape, stride):
            raise Error(
                f"Shape {brief(shape)} and stride {brief(stride)} nest differently. "
                "Give one stride for each extent, in the same brackets."
            )
        origin = tree.transform(lambda value: integer(value, "An origin"), origin)
        # Nonzero plain strides count as 1 here, so that mixing them with basis strides shows.
        used = [(path_of(d), int(d != 0 and not path_of(d))) for d in tree.leaves(stride)]
        terms = strides.origin_terms(origin)
        strides.result_tree([*used, *terms])
        used = [(path, 0) for path, _ in used]
        origin = strides.result_tree([*used, *terms])
        vars(self).update(shape=shape, stride=stride, origin=origin)
        vars(self).update(dtype=dtypes.optional_name(dtype))
        vars(self).update(base_bytes=integer(base_bytes, "base_bytes", least=0) % limits.ADDRESSES)
        vars(self).update(_plain_origin=origin == strides.result_tree(used))
        largest = [math.prod(max(s, 1) for s, _ in self.leaves), self.magnitude]
        if max(largest + [abs(scale_of(d)) for _, d in self.leaves]) > limits.MAGNITUDE:
            raise Error(f"Sizes and offsets may reach 2**62, but {brief(self)} goes further.")

    @classmethod
    def of_leaves(cls, leaves: Sequence[Leaf]) -> "Layout":
        """A flat layout: `1:0` from no leaves, `s:d` from one."""
        return cls(*zip(*leaves, strict=True)) if len(leaves) > 1 else cls(*[*leaves, (1, 0)][0])

    @classmethod
    def of_modes(cls, modes: Iterable["Layout"]) -> "Layout":
        listed = list(modes)
        return cls(tuple(mode.shape for mode in listed), tuple(mode.stride for mode in listed))

    @classmethod
    def identity(cls, shape: Tree) -> "Layout":
        """Gives back its coordinate, one output per top-level mode."""
        modes = [cls(mode) for mode in tree.modes(shape)]
        stride = tuple(
            tree.refill(mode.shape, [Basis(scale_of(d), (axis,)) for _, d in mode.leaves])
            for axis, mode in enumerate(modes)
        )
        return cls(shape, stride if isinstance(shape, tuple) else stride[0])

    @property
    def modes(self) -> list["Layout"]:
        """The top-level modes, without the origin."""
        return list(map(Layout, tree.modes(self.shape), tree.modes(self.stride)))

    @cached_property
    def leaves(self) -> list[Leaf]:
        return list(zip(tree.leaves(self.shape), tree.leaves(self.stride), strict=True))

    @cached_property
    def terms(self) -> list[Term]:
        places = strides.paths(self.origin)
        found = []
        for axis, (shape, stride) in enumerate(
            zip(tree.modes(self.shape), tree.modes(self.stride), strict=True)
        ):
            extents = tree.leaves(shape)
            for extent, weight, d in zip(
                extents, tree.weights(extents), tree.leaves(stride), strict=True
            ):
                if scale_of(d) and path_of(d) not in places:
                    raise Error(f"In {self}, stride {d} adds a number to a tuple. Name its part.")
                output = places.index(path_of(d)) if path_of(d) in places else 0
                found.append(Term(axis, weight, extent, output, scale_of(d)))
        return found

    @property
    def start(self) -> list[int]:
        """The origin, one number per output."""
        return tree.leaves(self.origin)

    @property
    def given_origin(self) -> Tree:
        """The origin, or 0 where the strides alone would imply it."""
        return 0 if vars(self)["_plain_origin"] else self.origin

    def moved(self, by: Tree) -> "Layout":
        terms = [*strides.origin_terms(self.origin), *strides.origin_terms(by)]
        return replace(self, origin=strides.result_tree(terms))

    @property
    def outputs(self) -> tuple[str, ...]:
        if not isinstance(self.origin, tuple):
            return OFFSET
        return tuple("dim" + "_".join(map(str, path)) for path in strides.paths(self.origin))

    def pack(self, outputs: Sequence[Any]) -> Any:
        return tree.refill(self.origin, outputs)

    def digits(self, coords: Sequence[Index]) -> list[Index]:
        pairs = zip(coords, tree.modes(self.shape), strict=True)
        return [digit for at, mode in pairs for digit in tree.split(at, tree.leaves(mode))]

    def apply(self, coords: Sequence[Index]) -> Image:
        # Summing within each axis first keeps the arrays of an open grid thin until the end.
        sums: list[dict[int, Index]] = [{} for _ in self.start]
        for term, digit in zip(self.terms, self.digits(coords), strict=True):
            if term.reach:
                sums[term.output][term.axis] = (
                    sums[term.output].get(term.axis, 0) + digit * term.step
                )
        return Image(tuple(map(sum, map(dict.values, sums), self.start)))

    def steps(self, coords: Sequence[Index]) -> list[Line]:
        digits, lines = self.digits(coords), []
        splits = []
        for axis, mode in enumerate(tree.modes(self.shape)):
            own = [d for d, term in zip(digits, self.terms, strict=True) if term.axis == axis]
            if len(own) > 1:
                splits.append((Number(coords[axis]), f" in {tree.show(mode)} is ", *point(own)))
        if splits:
            lines.append(Line("digits", joined(";  ", splits)))
        pairs = list(zip(digits, self.terms, strict=True))
        sums = [
            dot([(digit, term.step) for digit, term in pairs if term.output == output], start)
            for output, start in enumerate(self.start)
        ]
        text = sums[0] if len(sums) == 1 else ("(", *joined(", ", sums), ")")
        result = point(self.apply(coords).outputs, "result")
        return [*lines, Line("offset" if self.outputs == OFFSET else "to", (*text, " = ", *result))]

    @property
    def body(self) -> str:
        return f"{tree.show(self.shape)}:{tree.show(self.stride)}"

    @property
    def notation(self) -> str:
        if self.given_origin == 0:
            return self.body
        return (
            f"{'ArithTuple' * isinstance(self.origin, tuple)}{tree.show(self.origin)} o {self.body}"
        )

    def __repr__(self) -> str:
        origin = "" if self.given_origin == 0 else f", origin={self.origin}"
        dtype = f", dtype={self.dtype!r}" if self.dtype else ""
        base = f", base_bytes={self.base_bytes}" * bool(self.base_bytes)
        return f"Layout({self.shape}, {self.stride}{origin}{dtype}{base})"

    @property
    def normal_form(self) -> Hashable:
        leaves = [(t.extent, Basis(t.step, (t.output,)) if t.step else 0) for t in self.terms]
        return tuple(strides.merge(leaves)), tuple(self.start)

    @cached_property
    def xor_linear(self) -> bool:
        """Adding is XOR when no two bits of the index ever set the same bit of an output."""
        used = [0] * len(self.start)
        for term in self.terms:
            for bit in range(term.extent.bit_length() - 1):
                if term.step < 0 or used[term.output] & (term.step << bit):
                    return False
                used[term.output] |= term.step << bit
        return self.size.bit_count() == 1 and not any(self.start)

    in_cute = True
    separable = True
    may_pad = False

    @cached_property
    def bounds(self) -> tuple[tuple[int, int], ...]:
        def end(output: int, pick: Callable[[int, int], int]) -> int:
            reaches = (pick(term.reach, 0) for term in self.terms if term.output == output)
            return int(self.start[output] + sum(reaches))

        outputs = range(len(self.start))
        return tuple((end(n, min), end(n, max)) if self.size else (0, -1) for n in outputs)

    @property
    def magnitude(self) -> int:
        reach = sum(abs(term.reach) for term in self.terms)
        return max([*self.extents, reach + max(map(abs, self.start))])

    def ladder(self, output: int) -> list[tuple[Term, int]]:
        """An output's terms from the smallest step up, each with the reach of those before it."""
        own = [term for term in self.terms if term.output == output and term.reach]
        own.sort(key=lambda term: abs(term.step))
        return [(term, sum(abs(t.reach) for t in own[:n])) for n, term in enumerate(own)]

    def preimage(self, targets: Sequence[Ints], enough: int | None = None) -> Preimage:
        """Choose digits from the largest step down, keeping those the smaller steps can finish."""
        which = np.arange(len(targets[0]) if self.size else 0)
        flat, weights = np.zeros_like(which, np.int64), tree.weights(self.extents)

        def branch(term: Term, first: Ints, counts: Ints) -> tuple[Ints, Ints]:
            nonlocal which, flat
            run, position = arrays.ragged_range(counts)
            digit = first[run] + position
            own = term.extent - 1 - digit if term.step < 0 else digit
            which, flat = which[run], flat[run] + own * (term.weight * weights[term.axis])
            return run, digit

        for output, (low, _) in enumerate(self.bounds):
            rest = targets[output][which] - low
            for term, below in reversed(self.ladder(output)):
                step = abs(term.step)
                first = np.maximum(-((below - rest) // step), 0)
                last = np.minimum(rest // step, term.extent - 1)
                run, digit = branch(term, first, np.maximum(last - first + 1, 0))
                rest = rest[run] - digit * step
            which, flat = which[rest == 0], flat[rest == 0]
        copies = 1
        for term in self.terms:
            if not term.step and (enough is None or copies < enough):
                count = min(term.extent, enough or term.extent)
                branch(term, np.zeros_like(which), np.full_like(which, count))
                copies *= count
        return Preimage(which, tree.split(flat, self.extents))

    @cached_property
    def is_injective(self) -> bool:
        if self.size and any(term.extent > 1 and not term.step for term in self.terms):
            return False
        for output in range(len(self.start) if self.size else 0):
            # A step beyond the reach of all smaller ones cannot be part of a collision.
            tangled = self.ladder(output)
            while tangled and abs(tangled[-1][0].step) > tangled[-1][1]:
                tangled.pop()
            core = Layout.of_leaves([(term.extent, abs(term.step)) for term, _ in tangled])
            if core.size > core.cosize or tables.count_distinct(core.live_table()[1]) < core.size:
                return False
        return True

    @cached_property
    def has_holes(self) -> bool:
        rungs = [rung for output in range(len(self.start)) for rung in self.ladder(output)]
        return bool(self.size) and any(abs(term.step) > below + 1 for term, below in rungs)

    def width_along(self, axis: int) -> int:
        own = strides.merge((term.extent, term.step) for term in self.terms if term.axis == axis)
        if not own or own[0][1] != 1:
            return 1
        others = [term.step for term in self.terms if term.axis != axis and term.reach]
        common = math.gcd(own[0][0], *self.start, *others, *(scale_of(d) for _, d in own[1:]))
        return common & -common
