"""Compare a kernel's outputs with its reference, and say what is wrong and why."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
from jax.typing import ArrayLike

from tilexplore.analysis.cost import Cost
from tilexplore.api import hazards
from tilexplore.api.collisions import collisions
from tilexplore.backends.numpy.memory import Data
from tilexplore.backends.numpy.replay import show_indices
from tilexplore.errors import Error, brief
from tilexplore.ir.expressions import Level
from tilexplore.ir.operands import Operand
from tilexplore.ir.program import Program
from tilexplore.ir.values import Value


@dataclass(frozen=True, repr=False)
class Report:
    """The result of a check: true if it has no `findings`, each a sentence or two."""

    findings: tuple[str, ...]
    _summary: str

    def __bool__(self) -> bool:
        return not self.findings

    def __repr__(self) -> str:
        return "\n".join([self._summary, *(f"- {finding}" for finding in self.findings)])


def _usual_tolerance(*types: np.dtype) -> float:
    """A long sum in f32, or two roundings of a narrower result. Inputs are exact as they are."""
    steps = [
        float(ml_dtypes.finfo(each).eps) for each in types if jnp.issubdtype(each, jnp.inexact)
    ]
    step = max(steps, default=0)
    return min(max(2 * step if step < 2**-6 else step, min(1e3 * step, 1e-4)), 0.25)


def _tolerance(value: object, name: str) -> float | None:
    if value is not None and (
        isinstance(value, bool)
        or not isinstance(value, int | float | np.floating)
        or not value >= 0
    ):
        raise Error(f"{name} must be a number, zero or above, but is {brief(value)}.")
    return None if value is None else float(value)


@dataclass(frozen=True)
class Output:
    """One output, with its axes split. `got` and `wanted` are wide enough to compare.

    `other_type` is the reference's, if only one of the two is whole numbers.
    """

    program: Program
    inputs: Sequence[Data]
    operand: Operand
    value: Value
    got: np.ndarray
    other_type: np.dtype | None

    def _first(self, where: np.ndarray) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(np.argmax(where), self.got.shape)))

    def _cell(self, at: tuple[int, ...]) -> str:
        listed = ", ".join(f"{axis}={n}" for axis, n in zip(self.value.axes, at, strict=True))
        return f"{self.operand.name}[{listed}]"

    def _block(self, at: tuple[int, ...]) -> dict[Level, int]:
        return hazards.block_of(
            self.program, self.value, dict(zip(self.value.axes, at, strict=True))
        )

    def _some(self, where: np.ndarray) -> str:
        return f"{np.count_nonzero(where):,} of the {self.got.size:,} cells of {self.operand.name}"

    def findings(self, wanted: np.ndarray | None, rtol: float, atol: float | None) -> Iterator[str]:
        unwritten = np.broadcast_to(
            ~hazards.written_cells(self.program, self.value), self.got.shape
        )
        unwritten = unwritten & np.array(not self.operand.is_updated)
        if unwritten.any():
            first = self._cell(self._first(unwritten))
            yield f"{self._some(unwritten)} are never written, and stay 0. The first is {first}."
        nans = np.isnan(self.got)
        if nans.any():
            at = self._first(nans)
            origin = hazards.first_nan(self.program, self.inputs, self._block(at))
            yield f"{self._some(nans)} are NaN, from {self._cell(at)} on. {origin or ''}".strip()
        if wanted is None:
            return
        wrong = _differing(self.got, wanted, rtol, atol) & ~nans
        if wrong.any():
            at = self._first(wrong)
            digits = 7 if f"{self.got[at]:.7g}" != f"{wanted[at]:.7g}" else 17
            yield (
                f"{self._some(wrong)} differ from the reference. The first is {self._cell(at)}"
                f"{show_indices(self._block(at))}: {self.got[at]:.{digits}g}, not "
                f"{wanted[at]:.{digits}g}. "
                + (
                    "That cell is never written."
                    if unwritten[at]
                    else next(self._causes(wanted, wrong, rtol, atol))
                )
                + "".join(f"\n  {each}" for each in islice(hazards.diagonals(self.program), 1))
            ).strip()

    def _causes(
        self, wanted: np.ndarray, wrong: np.ndarray, rtol: float, atol: float | None
    ) -> Iterator[str]:
        if self.other_type is not None:
            yield (
                f"{self.operand.name} is {self.operand.dtype}, and the reference "
                f"{self.other_type}. "
                "An output has the first input's type, unless @tx.kernel has dtype=."
            )
        yield from hazards.overwrites(self.program)
        got, at = self.got, self._first(wrong)
        if (
            got.ndim > 1
            and got.shape[-1] == got.shape[-2]
            and not _differing(got.swapaxes(-1, -2), wanted, rtol, atol).any()
        ):
            yield "It is the reference transposed. Check the order of the axes in the signature."
        top = np.unravel_index(np.argmax(np.abs(np.nan_to_num(wanted))), wanted.shape)
        ratio = got[top] / wanted[top] if wanted[top] and got.size > 1 else 0
        if ratio and np.isfinite(ratio) and not _differing(got / ratio, wanted, rtol, atol).any():
            yield f"Every cell is {ratio:.5g} times the reference: look for a scale or a count."
        for level in self._block(at):
            edge = level.extent // level.span * level.span
            others = tuple(n for n, axis in enumerate(self.value.axes) if axis != level.axis)
            if 0 < edge < level.extent and not np.asarray(wrong.any(others))[:edge].any():
                yield (
                    f"Only the last tile along {level.axis} is wrong. It has {level.extent - edge} "
                    f"real cells, not {level.tile}: is the tile size used as a count?"
                )
        yield from hazards.narrow_sums(self.program)
        yield f"The tolerance is rtol={rtol:.2g}; pass rtol= or atol= to change it."


def _typical(wanted: np.ndarray) -> float:
    """The root mean square, without zeros, and without large cells far above all the others, such
    as a mask's -1e9."""
    sizes = np.sort(np.abs(wanted[np.isfinite(wanted) & (wanted != 0)].astype(complex)))
    gaps = np.flatnonzero((sizes[1:] >= 1e4) & (sizes[1:] / 100 > sizes[:-1]))
    gaps = gaps[gaps + 1 >= sizes.size // 100]
    usual = sizes[: gaps[0] + 1] if gaps.size else sizes if sizes.size else [0]
    return math.sqrt(np.mean(np.square(usual)))


def _differing(got: np.ndarray, wanted: np.ndarray, rtol: float, atol: float | None) -> np.ndarray:
    """With no `atol`, errors are measured against a typical cell too."""
    if atol is None and {got.dtype.kind, wanted.dtype.kind}.isdisjoint("fc"):
        return np.asarray(got != wanted)
    floor = rtol * _typical(wanted) if atol is None else atol
    return np.asarray(~np.isclose(got, wanted, rtol, floor, equal_nan=True))


def _wide(given: ArrayLike) -> np.ndarray:
    array = np.asarray(given)
    is_float = jnp.issubdtype(array.dtype, jnp.floating)
    return array.astype(np.float64 if is_float else np.int64 if array.itemsize < 8 else array.dtype)


def check(
    traced: Program,
    inputs: Sequence[Data],
    outputs: Sequence[jax.Array],
    expected: Sequence[ArrayLike] | None,
    cost: Cost,
    tolerances: Mapping[str, object],
) -> Report:
    """`expected` has what the reference gave for each output, or is None if there is none."""
    rtol, atol = (_tolerance(tolerances[name], name) for name in ("rtol", "atol"))
    findings = list(collisions(traced, inputs))
    for n, ((operand, value), got) in enumerate(zip(traced.results, outputs, strict=True)):
        wanted, shape = expected[n] if expected else None, operand.split_shape(traced.sizes)
        types = [got.dtype, *([] if wanted is None else [np.asarray(wanted).dtype])]
        own = _usual_tolerance(*types) if rtol is None else rtol
        # Whole numbers on either side leave no room for rounding, but that of a float reference.
        is_mixed = len({bool(jnp.issubdtype(each, jnp.inexact)) for each in types}) > 1
        own = 2**-22 if is_mixed and rtol is None else own
        if wanted is not None and np.shape(wanted) != operand.shape:
            findings.append(
                f"{operand.name} has shape {operand.shape}, but the reference gives "
                f"{np.shape(wanted)}. {next(hazards.diagonals(traced), '')}".strip()
            )
            wanted = None
        output = Output(
            traced,
            inputs,
            operand,
            value,
            _wide(got).reshape(shape),
            types[-1] if is_mixed else None,
        )
        findings += output.findings(
            None if wanted is None else _wide(wanted).reshape(shape), own, atol
        )
    findings += cost._excesses()
    if findings:
        return Report(
            tuple(findings),
            f"{traced.name} has {len(findings)} problem{'s' * (len(findings) > 1)}:",
        )
    verdict = (
        "has no reference to compare with, but shows no hazard"
        if expected is None
        else "agrees with its reference"
    )
    return Report((), f"{traced.name} {verdict}, and fits {cost.machine.name}.")
