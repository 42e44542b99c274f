"""Which keys each query attends to, by position. The rules serve tiles and NumPy arrays alike."""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import cast

import jax.numpy as jnp
import numpy as np

from tilexplore.errors import Error, brief, integers
from tilexplore.kernels.types import DType, clipped
from tilexplore.language.regions import Region
from tilexplore.language.softmax_state import SoftmaxState
from tilexplore.language.tiles import Tile
from tilexplore.language.verbs import apply, size
from tilexplore.maps.arrays import Index

# A comparison of positions: of numbers, of arrays or of tiles.
Test = Index
# A window this wide could overflow a position, so it is cut to the sequences.
_WIDE = 2**24


def all_of(tests: Iterable[Test | None]) -> Test | None:
    """None stands for no test, and is the result if there is none."""
    listed = [test for test in tests if test is not None]
    return functools.reduce(operator.and_, listed) if listed else None


@dataclass(frozen=True)
class Band:
    """Query i sees keys from i + shift - left to i + shift + right, among those that exist."""

    left: int | None
    right: int | None
    shift: Index
    queries: Index | None
    keys: Index | None

    @classmethod
    def of(
        cls,
        causal: bool | str,
        window: int | tuple[int, int] | None,
        sizes: Callable[[], tuple[int, int]],
        lengths: tuple[Index | None, Index | None] = (None, None),
    ) -> "Band":
        """Each pair is of the queries and the keys. A length is None if it is the size.

        `sizes` is called only if they matter, as reading one fixes it in an exported kernel.
        """
        if not isinstance(causal, bool | np.bool_) and causal not in ("top_left", "bottom_right"):
            raise Error(
                'causal must be False, True (which is "top_left") or "bottom_right", not '
                f"{brief(causal)}."
            )
        sides = (
            (None,) if window is None else integers(window, "A side of local_window_size", least=0)
        )
        if len(sides) not in (1, 2):
            raise Error(f"local_window_size is one number or (left, right), not {brief(window)}.")
        left, right = (
            side if side is None or side < _WIDE else min(side, sum(sizes()))
            for side in (sides[0], sides[-1])
        )
        shift = 0
        if causal == "bottom_right":
            queries, keys = (sizes()[n] if own is None else own for n, own in enumerate(lengths))
            shift = keys - queries
        return cls(left, 0 if causal else right, shift, *lengths)

    def allows(self, query: Index, key: Index) -> Test | None:
        """None if it allows everything."""
        return all_of(
            [
                None if self.right is None else query + (self.shift + self.right) >= key,
                None if self.left is None else query + (self.shift - self.left) <= key,
                None if self.queries is None else query < self.queries,
                None if self.keys is None else key < self.keys,
            ]
        )

    def meets(
        self, query_start: Index, query_stop: Index, key_start: Index, key_stop: Index
    ) -> Test:
        """False for a tile that it hides entirely, as far as positions alone can tell."""
        edges = self._edges(query_start, query_stop, key_start, key_stop)
        test = all_of(edges) if isinstance(self.shift, int) else None
        return True if test is None else test

    def meets_lengths(
        self, query_start: Index, query_stop: Index, key_start: Index, key_stop: Index
    ) -> Test:
        """False for a tile that the lengths hide entirely. Unlike `meets`, this is data."""
        edges = self._edges(query_start, query_stop, key_start, key_stop)
        test = all_of(
            [
                None if self.keys is None else key_start < self.keys,
                None if self.queries is None else query_start < self.queries,
                None if isinstance(self.shift, int) else all_of(edges),
            ]
        )
        return True if test is None else test

    def _edges(
        self, query_start: Index, query_stop: Index, key_start: Index, key_stop: Index
    ) -> Iterator[Test]:
        if self.right is not None:
            yield key_start < query_stop + (self.shift + self.right)
        if self.left is not None:
            yield key_stop > query_start + (self.shift - self.left)


def scale_of(scale: object, head_size: Callable[[], int]) -> float:
    if scale is None:
        return 1 / math.sqrt(max(head_size(), 1))
    is_real = isinstance(scale, int | float) or (
        getattr(scale, "ndim", 1) == 0 and np.asarray(scale).dtype.kind in "biufV"
    )
    number = cast(float, scale)
    if isinstance(scale, bool) or not is_real or not abs(number) < 3e38:
        raise Error(f"scale must be a finite number, or None for 1/√d, but is {brief(scale)}.")
    return float(number)


def length_of(lengths: Tile | None, most: Callable[[], int]) -> Tile | None:
    return None if lengths is None else clipped(lengths, "Sequence lengths", 0, most()).load()


class Masking:
    """Turns products of queries and keys into scores, in a kernel with axes q, k and d."""

    def __init__(
        self,
        mask: Tile | None,
        causal: bool | str,
        scale: float | None,
        bias: Tile | None = None,
        window: int | tuple[int, int] | None = None,
        lengths: tuple[Tile | None, Tile | None] = (None, None),
        *,
        prescale: DType | None = None,
    ) -> None:
        if mask is not None and mask.dtype != bool:
            raise Error(
                f"A mask is boolean, with True to attend, but this is {mask.dtype}. Pass numbers "
                "as bias=."
            )
        if bias is not None and bias.dtype == bool:
            raise Error("A bias is added to the scores, but this is boolean. Pass it as mask=.")
        self.mask, self.bias, self.scale = mask, bias, scale_of(scale, lambda: size("d"))
        # There are fewer queries than scores to scale, but 16 bits would round them too much.
        self.is_early = prescale in (np.float32, np.float64) and abs(self.scale) <= 1
        self.band = Band.of(
            causal,
            window,
            lambda: (size("q"), size("k")),
            (length_of(lengths[0], lambda: size("q")), length_of(lengths[1], lambda: size("k"))),
        )

    def reaches(self, tile: Region) -> Test:
        return self.band.meets(tile.start("q"), tile.stop("q"), tile.start("k"), tile.stop("k"))

    def is_real(self, tile: Region) -> Test:
        """Whether the lengths leave anything of a tile."""
        if self.band.queries is None and self.band.keys is None:
            return True
        ends = tile.start("q"), tile.stop("q"), tile.start("k"), tile.stop("k")
        return self.band.meets_lengths(*ends)

    def real(self, rows: Tile, region: Region, axis: str) -> Tile:
        """Zeros past a sequence's length, as what is stored there may be anything, even NaN."""
        length = self.band.queries if axis == "q" else self.band.keys
        return rows if length is None else apply(jnp.where, region.coords(axis) < length, rows, 0)

    def queries(self, rows: Tile, region: Region) -> Tile:
        """With `prescale`, the dtype of the queries, they must come through here."""
        rows = self.real(rows, region, "q")
        return rows * self.scale if self.is_early else rows

    def scores(self, products: Tile, tile: Region) -> Tile:
        band = self.band
        is_open = all(each is None for each in (band.left, band.right, band.queries, band.keys))
        by_position = None if is_open else band.allows(tile.coords("q"), tile.coords("k"))
        visible = all_of([by_position, None if self.mask is None else self.mask[tile]])
        bias = None if self.bias is None else self.bias[tile]
        return SoftmaxState.scale_and_mask(
            products, 1 if self.is_early else self.scale, visible, bias
        )
