"""A user's own map, from a function of coordinates."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from tilexplore import dtypes, limits
from tilexplore.errors import Error, TooLarge, brief, integers, label
from tilexplore.maps import arrays, tree
from tilexplore.maps.arrays import Index, Ints
from tilexplore.maps.base import LIVE, OFFSET, PADDING, Image, Map, dims

# A function that only takes single integers runs once per cell, at about a million a second.
SCALAR_CALLS = 2**22
# Arrays need not act as integers do (True + True is True), so a small map never relies on them.
EXACT_CELLS = 2**16
SAMPLE = 1024


@dataclass(frozen=True, repr=False)
class FunctionMap(Map):
    """A map from a pure function that returns an offset, a tuple, or None for padding.

    >>> def morton(row, col):
    ...     return sum((row >> b & 1) << 2 * b + 1 | (col >> b & 1) << 2 * b for b in range(3))
    >>> z = FunctionMap(morton, (8, 8))
    >>> z(2, 3), z.inputs, z.is_contiguous
    (13, {'row': 8, 'col': 8}, True)

    It is called once per cell; for a large map, on whole arrays if it takes them. JAX reads a
    table of its results, so it need not be traceable.
    """

    function: Callable[..., Any]
    shape: tuple[int, ...]
    _: KW_ONLY
    dtype: Any = field(default=None, compare=False)

    def __post_init__(self) -> None:
        label(getattr(self.function, "__name__", ""), "The name of a map's function")
        if not callable(self.function):
            raise Error(
                f"FunctionMap takes a function, then a shape, but got {brief(self.function)}."
            )
        shape = integers(self.shape, "An extent", least=1)
        if not 0 < len(shape) <= limits.RANK or math.prod(shape) > limits.MAGNITUDE:
            raise Error(f"A map may have 1 to {limits.RANK} axes and 2**62 cells: {brief(shape)}.")
        vars(self).update(shape=shape, dtype=dtypes.optional_name(self.dtype))
        self.outputs  # noqa: B018  (calls the function, so that a broken one is refused here)

    def __repr__(self) -> str:
        return f"FunctionMap({getattr(self.function, '__name__', 'function')}, {self.shape})"

    @cached_property
    def input_names(self) -> tuple[str, ...]:
        try:
            parameters = list(inspect.signature(self.function).parameters.values())
        except (TypeError, ValueError):
            parameters = []
        names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        rank = len(self.shape)
        return tuple(names[:rank]) if len(names) >= rank else dims(rank)

    @cached_property
    def _sample(self) -> tuple[Ints, ...]:
        """Coordinates at random, half of them at the ends of their axis, where cases tend to be."""
        if self.size <= SAMPLE:
            return tree.split(arrays.arange(self.size), self.shape)
        random = np.random.default_rng(0)
        return tuple(
            np.where(
                random.random(SAMPLE) < 0.5,
                random.integers(-2, 2, SAMPLE),
                random.integers(n, size=SAMPLE),
            )
            % n
            for n in self.shape
        )

    @cached_property
    def outputs(self) -> tuple[str, ...]:
        results = [self._call(at) for at in np.transpose(self._sample).tolist()]
        count = max(len(result) for result in results)
        return OFFSET if count <= 1 else dims(count)

    def _call(self, at: Sequence[int]) -> tuple[int, ...]:
        """The outputs at one coordinate; none for padding."""
        try:
            result = self.function(*at)
        except Exception as error:
            raise Error(
                f"{self} raised {type(error).__name__} at {tuple(at)}: {error}. "
                f"It must take {len(at)} integers, and answer for every coordinate of its shape."
            ) from error
        values = () if result is None else integers(result, "What a map's function returns")
        if any(abs(value) > limits.MAGNITUDE for value in values):
            raise Error(f"{self} gives {brief(result)} at {tuple(at)}, past the limit of 2**62.")
        return values

    def _cell_by_cell(self, coords: Sequence[Ints]) -> Image:
        count, shape = len(self.outputs), coords[0].shape
        if coords[0].size > SCALAR_CALLS:
            raise TooLarge(
                f"{self} only takes single integers, and may be called {SCALAR_CALLS:,} times, not "
                f"{coords[0].size:,}. Write it with arithmetic and np.where, so it takes arrays."
            )
        rows = []
        for at in zip(*(axis.ravel().tolist() for axis in coords), strict=True):
            values = self._call(at)
            if values and len(values) != count:
                raise Error(f"{self} gives {values} at {at}, but {count} values elsewhere.")
            rows.append((*values, LIVE) if values else (*[0] * count, PADDING))
        *outputs, status = np.array(rows, np.int64).reshape(-1, count + 1).T
        return Image(tuple(x.reshape(shape) for x in outputs), status.reshape(shape))

    def _at_once(self, coords: Sequence[Ints]) -> Image | None:
        """None if the function cannot take arrays. It gets copies: `row >>= 1` acts in place."""
        try:
            with np.errstate(all="raise"):
                result = self.function(*(axis.copy() for axis in coords))
            parts = result if isinstance(result, tuple | list) else [result]
            whole = [np.asarray(x).astype(np.int64, casting="same_kind") for x in parts]
            return Image(tuple(np.broadcast_to(x, coords[0].shape) for x in whole))
        except Exception:  # the calls on single integers will give the answer, or the real error
            return None

    @cached_property
    def _takes_arrays(self) -> bool:
        """Whether arrays give what single integers do. `row > 3 and ...` or `max` may not."""
        fast, slow = self._at_once(self._sample), self._cell_by_cell(self._sample)
        return fast is not None and not slow.status.any() and np.array_equal(fast[0], slow[0])

    @cached_property
    def _table(self) -> Image:
        limits.check_table(self.size, f"Using {self} under JAX", columns=len(self.outputs))
        return self._evaluate(arrays.open_grid(self.shape))

    def _evaluate(self, coords: Sequence[Index]) -> Image:
        full = np.broadcast_arrays(*coords)
        many = self.size > EXACT_CELLS and full[0].size > 1 and self._takes_arrays
        return (many and self._at_once(full)) or self._cell_by_cell(full)

    def apply(self, coords: Sequence[Index]) -> Image:
        xp = arrays.namespace(*coords)
        if xp is np and self.size > EXACT_CELLS:
            return self._evaluate(coords)
        outputs, status = self._table
        look_up = [xp.asarray(table)[tuple(coords)] for table in outputs]
        return Image(tuple(look_up), xp.asarray(status)[tuple(coords)] if np.any(status) else LIVE)

    @cached_property
    def may_pad(self) -> bool:
        return not self._takes_arrays if self.size > EXACT_CELLS else bool(self._table.status.any())
