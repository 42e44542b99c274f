"""XOR-linear maps: each bit of each input has a basis vector, and those of the set bits XOR."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tilexplore import dtypes, limits
from tilexplore.errors import Error, brief, integers, label
from tilexplore.lazy import DTypeLike
from tilexplore.maps import arrays, tree
from tilexplore.maps.arrays import Extents, Index, Ints
from tilexplore.maps.base import OFFSET, Image, Map, dims
from tilexplore.maps.tables import Preimage
from tilexplore.maps.text import Line, Number, joined, point

Vector = tuple[int, ...]
HARDWARE = ("register", "lane", "warp", "block")


def log2(value: int, what: str) -> int:
    if value < 1 or value & (value - 1):
        below = 1 << max(value.bit_length() - 1, 0)
        raise Error(f"{what} must be a power of two, but is {value}. Use {below} or {2 * below}.")
    return value.bit_length() - 1


def combine(columns: Sequence[int], bits: Index) -> Index:
    """The XOR of the columns whose bits are set."""
    result: Index = 0 * bits
    for place, column in enumerate(columns):
        if column:
            result = result ^ (bits >> place & 1) * column
    return result


@dataclass(frozen=True, init=False, repr=False)
class LinearLayout(Map):
    """A map that is linear under XOR.

    `bases` lists each input's basis vectors, lowest bit first, as Triton's `linear` does.

    >>> m = LinearLayout({"register": [(0, 1)], "lane": [(1, 0), (1, 2)]}, (2, 4))
    >>> m(register=1, lane=3), m.inverse()(0, 3)
    ((0, 3), (1, 3))

    `target` is the shape of what it maps into: extents, `{name: extent}`, or a number of slots.
    """

    _bases: tuple[tuple[str, tuple[Vector, ...]], ...]
    _target: tuple[tuple[str, int], ...]
    dtype: str | None = field(compare=False)

    xor_linear = True
    may_pad = False

    def __init__(
        self,
        bases: Mapping[str, Sequence[Extents]],
        target: Any,
        *,
        dtype: DTypeLike | None = None,
    ):
        named = isinstance(target, Mapping)
        extents = integers(list(target.values()) if named else target, "An extent of the target")
        names = (
            tuple(target)
            if named
            else dims(len(extents))
            if isinstance(target, tuple | list)
            else OFFSET
        )
        if not isinstance(bases, Mapping) or not all(
            isinstance(v, Sequence | np.ndarray) for v in bases.values()
        ):
            raise Error(f'Bases look like {{"lane": [(0, 1), (1, 0)]}}, but got {brief(bases)}.')
        bits = sum(log2(extent, "An extent of the target") for extent in extents)
        if (
            not extents
            or max(bits, sum(map(len, bases.values()))) > 62
            or max(len(bases), len(extents)) > limits.RANK
        ):
            raise Error(
                f"A linear layout may have 62 bits and 1 to {limits.RANK} axes on each side."
            )
        for name in (*bases, *names):
            label(str(name), "The name of an axis")
        listed = {str(k): tuple(integers(v, "A basis") for v in own) for k, own in bases.items()}
        for name, own in listed.items():
            for vector in own:
                if len(vector) != len(extents) or not arrays.inside(vector, extents):
                    raise Error(f"The basis {vector} of {name} is not a coordinate in {extents}.")
        vars(self).update(
            _bases=tuple(listed.items()), _target=tuple(zip(names, extents, strict=True))
        )
        vars(self).update(shape=tuple(1 << len(own) for own in listed.values()))
        vars(self).update(target=extents, dtype=dtypes.optional_name(dtype))

    @classmethod
    def of(cls, m: Map) -> "LinearLayout":
        """The same function as `m`, if it is XOR-linear."""
        if isinstance(m, LinearLayout):
            return m
        rank = len(m.extents)

        def at(axis: int, bit: int) -> list[int]:
            return [int(x) for x in m.apply([(n == axis) << bit for n in range(rank)]).outputs]

        bits = [
            log2(extent, f"In an XOR-linear map, the extent of {name}")
            for name, extent in m.inputs.items()
        ]
        bases = {
            name: [at(axis, bit) for bit in range(bits[axis])] for axis, name in enumerate(m.inputs)
        }
        if not m.outputs:
            raise Error(
                f"{m} has no outputs, and an XOR-linear map has at least one. Name an axis."
            )
        if min(low for low, _ in m.bounds) < 0:
            raise Error(f"{m} gives negative values, and an XOR-linear map gives none.")
        target = m.target or [1 << high.bit_length() for _, high in m.bounds]
        linear = cls(bases, dict(zip(m.outputs, target, strict=True)), dtype=m.dtype)
        if not m.xor_linear:
            limits.check_table(m.size, f"Testing {m} for linearity")
            grid = arrays.open_grid(m.extents)
            if where := arrays.first_where(m.apply(grid).differs(linear.apply(grid)), grid):
                raise Error(
                    f"{m} is not XOR-linear: at {where} it gives {m(where)}, but the XOR of its "
                    f"values at single bits is {linear(where)}. Strides must not carry, so avoid "
                    "padding and origins."
                )
        return linear

    @property
    def bases(self) -> dict[str, list[Vector]]:
        return {name: list(own) for name, own in self._bases}

    @property
    def input_names(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self._bases)

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self._target)

    def with_dtype(self, dtype: DTypeLike | None) -> Self:
        return type(self)(self.bases, dict(self._target), dtype=dtype)

    def _contributions(self, coords: Sequence[Index]) -> list[list[Index]]:
        """What each input adds to each output."""
        return [
            [combine([vector[output] for vector in own], at) for output in range(len(self.target))]
            for (_, own), at in zip(self._bases, coords, strict=True)
        ]

    def apply(self, coords: Sequence[Index]) -> Image:
        totals: list[Index] = [0] * len(self.target)
        for share in self._contributions(coords):
            totals = [total ^ part for total, part in zip(totals, share, strict=True)]
        return Image(tuple(totals))

    def steps(self, coords: Sequence[Index]) -> list[Line]:
        used = [n for n, (_, own) in enumerate(self._bases) if own]
        shares = self._contributions(coords)
        lines = [
            Line(
                name,
                (
                    "bits ",
                    Number(coords[n], len(own)),
                    " pick bases that XOR to ",
                    *point(shares[n]),
                ),
            )
            for n, (name, own) in enumerate(self._bases)
            if own
        ]
        total = joined(" ^ ", [point(shares[n]) for n in used]) or ("0",)
        result = point(self.apply(coords).outputs, "result")
        return [
            *lines,
            Line("offset" if self.outputs == OFFSET else "to", (*total, " = ", *result)),
        ]

    @cached_property
    def columns(self) -> list[int]:
        """Each basis as a flat index of the target, in the order of the flat input's bits."""
        return [tree.join(vector, self.target) for _, own in self._bases for vector in own]

    def matrix(self) -> NDArray[np.uint8]:
        """The matrix over GF(2): a row per output bit and a column per input bit, lowest first."""
        rows = np.arange(tree.size(self.target).bit_length() - 1)[:, None]
        return (np.array(self.columns, np.int64) >> rows & 1).astype(np.uint8)

    @cached_property
    def _row_reduced(self) -> tuple[list[int], list[int]]:
        """By Gauss-Jordan: an input for each output bit, and a basis of the inputs that give 0."""
        pivots: dict[int, tuple[int, int]] = {}
        kernel = []
        for place, value in enumerate(self.columns):
            source = 1 << place
            for bit, (other, origin) in pivots.items():
                if value >> bit & 1:
                    value, source = value ^ other, source ^ origin
            if not value:
                kernel.append(source)
                continue
            top = value.bit_length() - 1
            pivots = {
                b: (v ^ value, s ^ source) if v >> top & 1 else (v, s)
                for b, (v, s) in pivots.items()
            }
            pivots[top] = value, source
        bits = range(tree.size(self.target).bit_length() - 1)
        return [pivots.get(bit, (0, 0))[1] for bit in bits], kernel

    @property
    def is_injective(self) -> bool:
        return not self._row_reduced[1]

    @property
    def reached(self) -> int:
        return self.size >> len(self._row_reduced[1])

    @property
    def has_holes(self) -> bool:
        return self.reached < tree.size(tuple(high + 1 for _, high in self.bounds))

    @cached_property
    def bounds(self) -> tuple[tuple[int, int], ...]:
        def largest(values: list[int]) -> int:
            best = 0
            while top := max(values, default=0):
                best, values = max(best, best ^ top), [min(value, value ^ top) for value in values]
            return best

        vectors = [vector for _, own in self._bases for vector in own]
        return tuple(
            (0, largest([v[output] for v in vectors])) for output in range(len(self.target))
        )

    def preimage(self, targets: Sequence[Ints], enough: int | None = None) -> Preimage:
        solution, kernel = self._row_reduced
        wanted = tree.join(targets, self.target)
        flat = combine(solution, wanted)
        which = np.flatnonzero(
            arrays.inside(targets, self.target) & (combine(self.columns, flat) == wanted)
        )
        count = min(1 << len(kernel), enough or limits.MAGNITUDE)
        run, copy = arrays.ragged_range(np.full_like(which, count))
        return Preimage(
            which[run], tree.split(flat[which[run]] ^ combine(kernel, copy), self.extents)
        )

    def inverse(self) -> "LinearLayout":
        """From the target back to the inputs. Of several that reach a place, it gives the
        lowest."""
        if not self.is_injective and self.reached < tree.size(self.target):
            raise Error(
                f"{self} has no inverse: it reaches {self.reached} of {tree.size(self.target)} "
                f"places, from {self.size} coordinates. Use m.coordinates(...) to look one up."
            )
        sources = iter(self._row_reduced[0])
        bases = {
            name: [tree.split(next(sources), self.extents) for _ in range(extent.bit_length() - 1)]
            for name, extent in self._target
        }
        return LinearLayout(bases, self.inputs, dtype=self.dtype)

    def compose(self, first: Map) -> "LinearLayout":
        """This map after `first`, which must be XOR-linear too and give this one's inputs."""
        if not isinstance(first, Map):
            raise Error(f"compose takes a map, but got {brief(first)}. Read text with tx.layout.")
        inner = LinearLayout.of(first)
        by_name = set(inner.outputs) <= set(self.input_names)
        bases = {
            name: [
                self(**dict(zip(inner.outputs, v, strict=True))) if by_name else self(*v)
                for v in own
            ]
            for name, own in inner.bases.items()
        }
        return LinearLayout(bases, dict(self._target), dtype=self.dtype or inner.dtype)

    @property
    def notation(self) -> str | None:
        """Triton's `linear`, which must cover its tile."""
        bases = self.bases
        usual = self.input_names in (HARDWARE[:3], HARDWARE) and self.outputs == dims(
            len(self.target)
        )
        if not usual or self.reached < tree.size(self.target):
            return None
        fields = ", ".join(f"{name} = {list(map(list, bases.get(name, [])))}" for name in HARDWARE)
        return (
            f"tensor<{'x'.join(map(str, self.target))}x{dtypes.mlir_name(self.dtype)}, "
            f"#ttg.linear<{{{fields}}}>>"
        )

    def __repr__(self) -> str:
        plain = self.target if self.outputs == dims(len(self.target)) else dict(self._target)
        dtype = f", dtype={self.dtype!r}" if self.dtype else ""
        return (
            f"LinearLayout({self.bases}, "
            f"{self.target[0] if self.outputs == OFFSET else plain}{dtype})"
        )
