"""How each input travels, and the function that reads one which is a view or is quantized."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tilexplore import dtypes
from tilexplore.backends.export import elements
from tilexplore.backends.export.scope import Scope
from tilexplore.backends.export.syntax import Code, Term, call, code, docstring, table
from tilexplore.errors import Error
from tilexplore.ir.operands import Operand
from tilexplore.maps.base import LIVE, Map
from tilexplore.quant.coded import Coded
from tilexplore.quant.formula import Evaluation, Field, Format, fields_in
from tilexplore.quant.scheme import Scheme
from tilexplore.views.step import Step
from tilexplore.views.view import View

_TABLE_CELLS = 2**16


class Parameter(NamedTuple):
    """An array that an entry point takes.

    `dims` are numbers, or the names of axes. An element counts as `bits`, if that is not 0.
    """

    name: Code
    element: str
    dims: tuple[int | str, ...]
    bits: int = 0
    note: str = ""
    within: Code | None = None


def _parameter(
    scope: Scope, name: str, dtype: str, dims: Sequence[int | str], note: str = ""
) -> Parameter:
    stored = "u8" if dtype == "f8e8m0" and note else elements.kind_of(dtype).stored
    notes = [note] * bool(note) + [f"each element holds one {dtype}"] * (stored != dtype)
    bits = elements.odd_bits(dtype)
    low = -(2**bits // 2) * (dtype[0] == "i")
    within = call("range", low, low + 2**bits) if bits else None
    return Parameter(scope.names.new(name), stored, tuple(dims), bits, "; ".join(notes), within)


def parameters_of(scope: Scope, operand: Operand, view: View | None) -> list[Parameter]:
    if view is None:
        named = [
            1 if set(group) & operand.repeated else " ".join(group) for group in operand.groups
        ]
        dims = ([1] * operand.rank + named)[len(named) :]
        return [_parameter(scope, operand.name, operand.dtype, dims)]
    held = view.buffer
    if not isinstance(held, Coded):
        note = f"the buffer under a view of shape {view.shape}"
        return [_parameter(scope, operand.name, operand.dtype, held.shape, note)]
    own = held.format
    label, first = f"of a {own.name or 'quantized'} tensor", next(fields_in(own.code))
    words, *others = (
        _parameter(scope, f"{operand.name}_{part}", dtype, shape, f"the {part} {label}")
        for part, dtype, shape in own.parts
    )
    return [words._replace(bits=first.width or 8), *others]


def _row_major(coords: Sequence[Term], shape: Sequence[int]) -> Term:
    return sum(at * math.prod(shape[n + 1 :]) for n, at in enumerate(coords))


def _levels(fields: Code, scheme: Scheme) -> Code:
    if scheme.table is None and scheme.value in ("f8e4m3", "f8e5m2"):
        return elements.decoded(fields, scheme.value)
    if not scheme.is_integer:
        return code(
            "np.array(_, np.float32)[_]", list(map(elements.literal, scheme.levels)), fields
        )
    half = 2 ** (scheme.bits - 1)
    if scheme.value[0] == "u":
        return code("_.astype(np.float32)", fields) - scheme.bias  # type: ignore[no-any-return]
    return code("(_ ^ _).astype(np.float32) - _", fields, half, half)


@dataclass(frozen=True)
class _FieldReader:
    """Writes the code that reads the fields of a format, from the arrays that are its `parts`."""

    scope: Scope
    format: Format
    parts: Mapping[str, Parameter]
    axes: Sequence[Code]

    def element(self, field: Field, index: Sequence[Term]) -> Code:
        part, wish = self.format.part(field.part), re.sub(r"\W+", "_", field.name)
        at, name = (
            self.scope.bind(_row_major(index, part.shape), f"{wish}_at"),
            self.parts[part.name].name,
        )
        if part != self.format.parts[0]:
            return self.scope.assign(code("read_once(memory, _, _)", name, at), wish)
        cells = code("Scattered(_, _)", name, call("spread_over", at, *self.axes))
        return self.scope.assign(code("memory.read(_)", cells), "words")

    def bits(self, field: Field, word: Code, shift: Term) -> Code:
        return self.scope.assign(word >> shift & 2**field.width - 1, "fields")

    def as_index(self, stored: Code) -> Code:
        return code("_.astype(np.int64)", stored)

    def as_f32(self, field: Field, stored: Code) -> Code:
        if field.levels:
            return self.scope.assign(_levels(stored, field.levels), "levels")
        dtype = self.format.part(field.part).dtype
        return elements.cast(elements.decoded(stored, dtype), dtype, "f32")

    def times_e8m0(self, levels: Code, stored: Code) -> Code:
        return code("times_e8m0(_, _)", levels, stored)


def _followed(
    scope: Scope, step: Step, origin: ArrayLike, coords: Sequence[Term]
) -> tuple[list[Term], Term]:
    """As `step.follow`, with tests only on the axes that can leave the source."""
    outputs, status = step.map.apply(coords)
    shifts, wish = step.shifts(np.asarray(origin).tolist()), f"after_{step.title or 'step'}"
    moved = [scope.bind(at + by, wish) for at, by in zip(outputs, shifts, strict=False)]
    is_real = status == LIVE
    risky: list[int] = []
    if not step.inside:
        for n, ((low, high), extent) in enumerate(zip(step.map.bounds, step.source, strict=False)):
            if low + shifts[n] < 0 or high + shifts[n] >= extent:
                is_real, risky = is_real & (moved[n] >= 0) & (moved[n] < extent), [*risky, n]
    is_real = scope.bind(is_real, "is_real")
    for n in risky:
        moved[n] = scope.assign(call("np.where", is_real, moved[n], 0), "inside")
    return moved, is_real


def reader(scope: Scope, operand: Operand, view: View, blocks: Sequence[Parameter]) -> Code:
    """Define a function from a coordinate on each axis to the operand's values there."""
    inner, route = scope.inner([each.name for each in blocks]), view._route
    axes = [inner.names.new(axis) for axis in operand.axes]
    coords, live = operand.joined(axes, scope.program.sizes, view.ndim), []
    is_packed = isinstance(view.buffer, Coded)
    if route.is_traced or not view.buffer.size:
        raise Error(
            f"Cannot export the view {operand.name}: its origin is traced, or its buffer is empty. "
            "Trace with its read() instead."
        )
    for step, origin in reversed(list(zip(route.steps, route.origins, strict=True))[is_packed:]):
        try:
            coords, is_real = _followed(inner, step, origin, coords)
        except (TypeError, AttributeError, IndexError, Error):
            raise Error(
                f"Cannot export the view {operand.name}: {step.map} is not made of whole-number "
                "arithmetic. Trace with its read() instead."
            ) from None
        live += [] if is_real is True else [is_real]
    if isinstance(view.buffer, Coded):
        own = view.buffer.format
        parts = dict(zip(view.buffer.parts, blocks, strict=True))
        values = Evaluation(_FieldReader(inner, own, parts, axes), coords).real(own.value)
    else:
        cells = code("Scattered(_, _)", blocks[0].name, call("spread_over", sum(coords), *axes))
        values = elements.decoded(code("memory.read(_)", cells), operand.dtype)
    fill = elements.literal(dtypes.numpy_dtype(operand.dtype).type(view._fill(None)))
    for is_real in live:
        values = code("np.where(_, _, _)", is_real, inner.bind(values, "values"), fill)
    inner.emit("return _", values)
    name, note = (
        scope.names.new(f"read_{operand.name}"),
        f"The cells of {operand.name} at these coordinates.",
    )
    scope.define(name, axes, [docstring(note), *inner.body])
    return name


def layout_function(scope: Scope, wish: str, axes: Sequence[str], m: Map) -> Code:
    """Define a function from a tile's coordinates to their offsets: arithmetic, or else a table."""
    inner = scope.inner()
    coords = [inner.names.new(axis) for axis in axes]
    try:
        (offsets,), _ = m.apply(coords)
    except (TypeError, AttributeError, IndexError, Error):
        if m.size > _TABLE_CELLS:
            raise Error(
                f"Cannot export the layout {m}: it is not made of whole-number arithmetic, and has "
                f"over {_TABLE_CELLS:,} cells to list. Use a smaller tile."
            ) from None
        listed = m.offsets().ravel().tolist()
        offsets = code("_[_]", table(listed), _row_major(coords, m.extents))
    inner.emit("return _", offsets)
    name = scope.names.new(wish)
    scope.define(name, coords, [docstring(str(m)[:200]), *inner.body])
    return name
