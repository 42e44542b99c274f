"""The running state of an online softmax, for use in any kernel."""

from collections.abc import Callable
from dataclasses import dataclass
from types import EllipsisType
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from tilexplore import online
from tilexplore.errors import Error, brief
from tilexplore.language import axes
from tilexplore.language.arithmetic import Number
from tilexplore.language.regions import Region
from tilexplore.language.tiles import Tile
from tilexplore.language.verbs import apply, dot
from tilexplore.views.access import as_array

# Tiles in a kernel, and outside one, arrays or numbers. Which it is, only the caller knows.
Rows: TypeAlias = Any


def _each(function: Callable[..., Rows], *operands: Rows) -> Rows:
    is_tile = any(isinstance(operand, Tile) for operand in operands)
    return apply(function, *operands) if is_tile else function(*operands)


def _by_row(rows: Rows, acc: Rows) -> Rows:
    """Tiles line up by name. Arrays have the value axis last."""
    if isinstance(rows, Tile):
        return rows
    if rows.shape not in ((), acc.shape[:-1]):
        raise Error(
            f"A state has one top and total for each row of acc, but they have shapes {rows.shape} "
            f"and {acc.shape}. The value axis comes last, and only acc has it."
        )
    return rows[..., None]


def like(weights: Tile, values: Tile) -> Tile:
    """Tensor cores take two factors of one type, so weights are rounded to 16-bit values' own."""
    return weights.astype(values.dtype) if values.dtype in (jnp.float16, jnp.bfloat16) else weights


@jax.tree_util.register_dataclass
@dataclass(eq=False)
class SoftmaxState:
    """The running state of an online softmax. For each row it has the `top` score so far, the
    `total` of exp(score - top), and `acc`, the values added up with those weights.

    The three are tiles in a kernel. Outside one, `merge`, `finish` and `lse` work on arrays too.
    `top` has no gradient, as no result depends on it: differentiate `lse()` or `finish()`.
    """

    top: Rows
    total: Rows
    acc: Rows

    @classmethod
    def start(
        cls, region: Region, rows: str, values: str, dtype: DTypeLike = "f32"
    ) -> "SoftmaxState":
        """Buffers for these row axes and value axes, with nothing seen yet."""
        if not isinstance(region, Region):
            raise Error(
                f'A state starts from a region, as in start(block, "q", "e"); got {brief(region)}.'
            )
        both = " ".join(axes.names_in([rows, values]))
        return cls(
            region.full(rows, -jnp.inf, dtype), region.zeros(rows, dtype), region.zeros(both, dtype)
        )

    def __getitem__(self, region: Region) -> "SoftmaxState":
        return SoftmaxState(
            *(x if getattr(x, "ndim", 1) == 0 else x[region] for x in self._fields())
        )

    def __setitem__(self, region: Region | EllipsisType, other: "SoftmaxState") -> None:
        self.top[region], self.total[region], self.acc[region] = other.top, other.total, other.acc

    @staticmethod
    def scale_and_mask(
        scores: Tile,
        scale: Tile | Number = 1,
        mask: Tile | bool | None = None,
        bias: Tile | Number | None = None,
    ) -> Tile:
        """Where `mask` is False, a score becomes minus infinity."""
        scaled: Tile = scores if isinstance(scale, int) and scale == 1 else scores * scale
        scaled = scaled if bias is None else scaled + bias
        if mask is None:
            return scaled
        if isinstance(mask, Tile) and mask.dtype.kind != "b":
            raise Error(
                f"A mask is boolean, with True to attend, but this is {mask.dtype}. Pass numbers "
                "as a bias."
            )
        return apply(online.masked, scaled, mask)

    def row_max(self, scores: Tile, over: str) -> Tile:
        """The top that each row has once these scores are seen."""
        return apply(online.larger, self.top, apply(jax.lax.stop_gradient, scores).max(over))

    @staticmethod
    def exp_diff(scores: Tile, top: Tile) -> Tile:
        """exp(scores - top), and 0 in a row that is all masked."""
        return apply(online.exp_diff, scores, top)

    def rescale(self, top: Tile) -> Tile:
        """Restate the sums against a new top. Gives the factor."""
        factor = self.exp_diff(self.top, top)
        self.total[...] = self.total * factor
        self.acc[...] = self.acc * factor
        self.top[...] = top
        return factor

    def row_sum(self, weights: Tile, over: str) -> None:
        """Add the weights of each row to its total."""
        self.total[...] += weights.sum(over)

    def update(self, scores: Tile, values: Tile, over: str) -> None:
        """One whole step, for a tile of scores and the values that go with them."""
        scores = scores.astype(self.top.dtype)
        top = self.row_max(scores, over)
        weights = self.exp_diff(scores, top)
        self.rescale(top)
        self.row_sum(weights, over)
        self.acc[...] += dot(like(weights, values), values, over)

    def _fields(self) -> list[Rows]:
        fields = (self.top, self.total, self.acc)
        listed = [x if isinstance(x, Tile) else jnp.asarray(as_array(x, "A state")) for x in fields]
        for rows in listed[:2]:
            _by_row(rows, listed[2])
        return listed

    def merge(self, other: "SoftmaxState") -> "SoftmaxState":
        """A new state, of having seen the scores of both. The order does not matter."""
        if not isinstance(other, SoftmaxState):
            raise Error(
                f"Merge takes a state, such as SoftmaxState(lse, 1.0, out), not {brief(other, 40)}."
            )
        (top, total, acc), (other_top, other_total, other_acc) = self._fields(), other._fields()
        if not isinstance(acc, Tile) and acc.shape != other_acc.shape:
            raise Error(
                f"States of shapes {acc.shape} and {other_acc.shape} are not of the same rows."
            )
        both = _each(online.larger, top, other_top)
        ours, theirs = (_each(online.exp_diff, each, both) for each in (top, other_top))
        merged = acc * _by_row(ours, acc) + other_acc * _by_row(theirs, acc)
        return SoftmaxState(both, total * ours + other_total * theirs, merged)

    def finish(self) -> Rows:
        """The weighted mean of the values, or zeros in a row that has seen nothing."""
        _, total, acc = self._fields()
        return _each(online.ratio, acc, _by_row(total, acc))

    def lse(self) -> Rows:
        """The log of the sum of exp(score), or minus infinity in a row that has seen nothing."""
        return _each(online.log_sum_exp, *self._fields()[:2])
