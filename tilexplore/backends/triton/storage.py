"""How each operand lies in global memory: its arrays, and their strides or their view."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, cast

import jax
import numpy as np

from tilexplore.backends.export.syntax import Code, Names
from tilexplore.backends.triton import elements
from tilexplore.backends.triton.extents import Number, product
from tilexplore.ir import program as ir
from tilexplore.ir.operands import Groups, Operand
from tilexplore.ir.ops import Store
from tilexplore.ir.program import Program
from tilexplore.ir.values import Value
from tilexplore.maps import arrays, tree
from tilexplore.quant.coded import Coded
from tilexplore.quant.formula import fields_in
from tilexplore.views.view import View


@dataclass(frozen=True, eq=False)
class Array:
    """An argument of a launcher, or what it makes: an output, a table, or the flag for faults.

    `groups` has the axes of each of its own, unless its shape is fixed. What is not given starts
    as `contents`, or at zero if it `is_cleared`.
    """

    name: Code
    pointer: Code
    dtype: str
    shape: tuple[int, ...]
    groups: Groups | None = None
    is_given: bool = True
    is_cleared: bool = False
    contents: np.ndarray | None = None
    note: str = ""

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def new_array(names: Names, wish: str, dtype: str, shape: tuple[int, ...], **rest: object) -> Array:
    name = names.new(wish)
    return Array(name, names.new(f"{name}_ptr"), elements.held(dtype), shape, **rest)  # type: ignore[arg-type]


def table(names: Names, wish: str, contents: np.ndarray, dtype: str) -> Array:
    return new_array(names, wish, dtype, contents.shape, is_given=False, contents=contents)


class Storage(NamedTuple):
    """An operand's arrays, by their part: "cells", or those of a quantized tensor.

    With `strides`, one for each axis, a cell's offset is their sum. Otherwise the `view` has it.
    """

    operand: Operand
    parts: Mapping[str, Array]
    strides: list[Number] | None
    view: View | None = None


def _is_overwritten(program: Program, value: Value) -> bool:
    """Whether one store writes every cell of an output before anything else touches it."""
    uses = [
        (op, path)
        for op, path in program.ops
        if any(each.value == value for each in (*op.reads, op.writes))
    ]
    if not uses:
        return False
    (first, path), *later = uses
    if not isinstance(first, Store) or first.add or not first.target.is_aligned:
        return False
    # A loop that takes one position at a time may hold several passes, such as a batch's.
    tiled = [e for e in path if not all(level.single for level in ir.levels_on((e,)))]
    around = (tiled or path)[:1]
    return (
        not ir.tests_on(path)
        and all(map(first.target.is_cut_by, ir.levels_on(path)))
        and not any(each is own for _, other in later for each in other for own in around)
    )


def _row_major(operand: Operand, sizes: Mapping[str, Number]) -> list[Number]:
    axes, repeated = operand.axes, operand.repeated
    return [
        Number(0, 0)
        if axis in repeated
        else product(sizes[each] for each in axes[n + 1 :] if each not in repeated)
        for n, axis in enumerate(axes)
    ]


def _steps(view: View) -> tuple[int, ...] | None:
    """The stride of each of its axes, if those alone give its offsets."""
    if origins(view):
        return None
    _, *later = view._route.steps
    if later and all(step.title in ("", "reshape") for step in later):
        under = view._first_steps(1)
        return tree.row_major(view.shape) if _steps(under) == tree.row_major(under.shape) else None
    layout = view._route.strided()
    if layout is None or not layout.size or layout(0):
        return None
    return tuple(cast(int, stride) for _, stride in layout.leaves)


def _strided(operand: Operand, view: View, sizes: Mapping[str, int]) -> list[Number] | None:
    if (steps := _steps(view)) is None:
        return None
    found = []
    for axis in operand.axes:
        coords = operand.joined([int(each == axis) for each in operand.axes], sizes, view.ndim)
        stride = sum(at * step for at, step in zip(coords, steps, strict=False))
        found.append(Number(stride, stride))
    return found


def packed_parts(packed: Coded) -> dict[str, tuple[str, jax.Array]]:
    """The type in which each of its arrays travels, and the array. Scales of 8 bits go as bits."""
    return {
        name: ("u8" if dtype.startswith("f8") else dtype, packed.parts[name])
        for name, dtype, _ in packed.format.parts
    }


def _quantized(operand: Operand, packed: Coded, names: Names) -> Iterator[tuple[str, Array]]:
    own = packed.format
    for part, (dtype, array) in packed_parts(packed).items():
        note = f"the {part} of a {own.name or 'quantized'} tensor"
        yield part, new_array(names, f"{operand.name}_{part}", dtype, np.shape(array), note=note)
    if (scheme := next(fields_in(own.code)).levels) and scheme.table is not None:
        yield "levels", table(names, f"{operand.name}_levels", scheme.levels, "f32")


def origins(view: View) -> dict[str, jax.Array]:
    """Where each slicing step starts, by its part. As data, a new one compiles nothing."""
    return {f"origin_{n}": x for n, x in enumerate(view._route.origins) if x is not None}


def _viewed(operand: Operand, view: View, names: Names) -> Iterator[tuple[str, Array]]:
    if isinstance(view.buffer, Coded):
        yield from _quantized(operand, view.buffer, names)
    else:
        note = f"the buffer under a view of shape {view.shape}"
        yield "cells", new_array(names, operand.name, operand.dtype, view.buffer.shape, note=note)
    for part, origin in origins(view).items():
        wish = f"{operand.name}_origin"
        if arrays.is_traced(origin):
            yield part, new_array(names, wish, "i32", origin.shape, note="where a slice starts")
        else:
            yield part, table(names, wish, np.asarray(origin, np.int32), "i32")


def storage_of(
    program: Program,
    value: Value,
    view: View | None,
    sizes: Mapping[str, Number],
    names: Names,
) -> Storage:
    operand = program.operands[program.values.index(value)]
    if view is not None:
        strides = None if isinstance(view.buffer, Coded) else _strided(operand, view, program.sizes)
        return Storage(operand, dict(_viewed(operand, view, names)), strides, view)
    is_given = operand.is_updated or not operand.output
    groups = tuple(() if {*each} & operand.repeated else each for each in operand.groups)
    rank = operand.rank if is_given and not operand.output else len(groups)
    array = new_array(
        names,
        operand.name,
        operand.dtype,
        ((1,) * rank + operand.shape)[len(groups) :],
        groups=(((),) * rank + groups)[len(groups) :],
        is_given=is_given,
        is_cleared=not is_given and not _is_overwritten(program, value),
    )
    return Storage(operand, {"cells": array}, _row_major(operand, sizes))
