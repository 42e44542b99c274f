"""Reading an operand that is a view, or is quantized: its map and its decoding, cell by cell."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass

from tilexplore import dtypes
from tilexplore.backends.export.syntax import Code, Term, call, code, node_of
from tilexplore.backends.triton import elements
from tilexplore.backends.triton.scope import Scope, all_of
from tilexplore.backends.triton.storage import Array, Storage, origins
from tilexplore.errors import Error
from tilexplore.ir.access import Access
from tilexplore.ir.elementwise import constant
from tilexplore.ir.values import Dim
from tilexplore.maps.base import LIVE
from tilexplore.quant.coded import Coded
from tilexplore.quant.formula import Evaluation, Field, Format
from tilexplore.quant.scheme import Scheme
from tilexplore.views.step import Step
from tilexplore.views.view import View


def can_follow(view: View) -> bool:
    """Whether each of its steps is whole-number arithmetic, and it has a buffer to read."""
    if not view.buffer.size:
        return False
    try:
        for step in view._route.steps:
            step.map.apply([code("at") for _ in step.map.extents])
    except (TypeError, AttributeError, IndexError, Error):
        return False
    return True


def _bound(term: Term, wish: str, scope: Scope) -> Term:
    """A map chooses with `np.where`, which Triton has too."""
    if not isinstance(term, Code):
        return int(term)
    tree = node_of(term)
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id == "np":
            node.id = "tl"
    return scope.bind(Code(tree), wish)


def _followed(
    step: Step, origin: Array | None, coords: Sequence[Term], scope: Scope
) -> tuple[list[Term], list[Code]]:
    """As `step.follow`. Cells that fail a test are never read, so their positions are let be."""
    outputs, status = step.map.apply(coords)
    places = range(len(step.moving))
    start = origin and [scope.bind(call("tl.load", origin.pointer + n), "origin") for n in places]
    shifts, wish = step.shifts(start), step.title or "moved"
    moved = [_bound(at + by, wish, scope) for at, by in zip(outputs, shifts, strict=False)]
    tests = [status == LIVE]
    for n, ((low, high), extent) in enumerate(zip(step.map.bounds, step.source, strict=False)):
        if not step.inside and (n in step.moving or low < 0):
            tests.append(moved[n] >= 0)
        if not step.inside and (n in step.moving or high >= extent):
            tests.append(moved[n] < extent)
    return moved, [code("_", _bound(each, "is_real", scope)) for each in tests if each is not True]


def _offset(coords: Sequence[Term], shape: Sequence[int]) -> Term:
    number: Term = 0
    for at, extent in zip(coords, shape, strict=True):
        number = number * extent + (at if extent > 1 else 0)
    return number


def _small_float(fields: Code, dtype: str) -> Code:
    return call("small_float", fields, *map(int, re.findall(r"[em](\d)", dtype)))


def _levels(fields: Code, scheme: Scheme, storage: Storage) -> Code:
    if scheme.table is not None:
        return code("tl.load(_ + _.to(tl.int32))", storage.parts["levels"].pointer, fields)
    if not scheme.is_integer:
        return _small_float(fields, scheme.value)
    half = 2 ** (scheme.bits - 1)
    if scheme.value[0] == "u":
        return code("_", code("_.to(tl.float32)", fields) - scheme.bias)
    return code("(_ ^ _).to(tl.float32) - _", fields, half, half)


class _Reader:
    """Loads a tile from any of an operand's arrays, under one mask."""

    def __init__(self, dims: Sequence[Dim], mask: Code | None, scope: Scope) -> None:
        self.dims, self.scope = dims, scope
        self.mask = None if mask is None else scope.bind(mask, "mask")

    def load(self, array: Array, offsets: Term, wish: str) -> Code:
        offsets = _bound(offsets, "offsets", self.scope)
        pointers = self.scope.bind(
            self.scope.spread(array.pointer + offsets, (), self.dims), "ptrs"
        )
        other = None if self.mask is None else code("0")
        return self.scope.bind(call("tl.load", pointers, mask=self.mask, other=other), wish)


@dataclass(frozen=True)
class _FieldReader:
    """Writes the code that reads the fields of a format."""

    tiles: _Reader
    format: Format
    storage: Storage

    def element(self, field: Field, index: Sequence[Term]) -> Code:
        array, wish = self.storage.parts[field.part], re.sub(r"\W+", "_", field.name)
        if not index:
            return call("tl.load", array.pointer)
        return self.tiles.load(array, _offset(index, array.shape), "words" if field.width else wish)

    def bits(self, field: Field, word: Code, shift: Term) -> Code:
        scope = self.tiles.scope
        shifted = word >> (scope.assign(shift, "shifts") if isinstance(shift, Code) else shift)
        return scope.assign(shifted & 2**field.width - 1, "fields")

    def as_index(self, stored: Code) -> Code:
        return code("_.to(tl.int32)", stored)

    def as_f32(self, field: Field, stored: Code) -> Code:
        if field.levels:
            return self.tiles.scope.bind(_levels(stored, field.levels, self.storage), "levels")
        dtype = self.format.part(field.part).dtype
        is_small = dtype.startswith("f8")
        return _small_float(stored, dtype) if is_small else elements.cast(stored, dtype, "f32")

    def times_e8m0(self, levels: Code, stored: Code) -> Code:
        return call("times_e8m0", levels, stored)


def read(
    access: Access,
    storage: Storage,
    positions: Sequence[Code],
    mask: Code | None,
    scope: Scope,
) -> Code:
    """The cells at these positions, and 0 where the mask fails."""
    operand, view = storage.operand, storage.view
    assert view is not None
    dims, route, buffer = access.dims, view._route, view.buffer
    has_scalars = bool(origins(view)) or not all(index.dims for index in access.indices)
    coords, tests = operand.joined(positions, scope.extents.program.sizes, view.ndim), []
    steps = list(enumerate(route.steps))[isinstance(buffer, Coded) :]
    if not can_follow(view):
        raise Error(
            f"Triton cannot follow the view {operand.name}: its map is not whole-number "
            "arithmetic, or its buffer is empty. Trace with its read()."
        )
    for number, step in reversed(steps):
        coords, more = _followed(step, storage.parts.get(f"origin_{number}"), coords, scope)
        tests += more
    is_real = all_of(call("as_mask", each) if dims and has_scalars else each for each in tests)
    is_real = None if is_real is None else scope.bind(is_real, "is_real")
    reader = _Reader(dims, all_of([mask, is_real]), scope)
    if isinstance(buffer, Coded):
        fields = _FieldReader(reader, buffer.format, storage)
        tile: Code = Evaluation(fields, coords).real(buffer.format.value)
        if reader.mask is not None:
            tile = call("tl.where", reader.mask, scope.bind(tile, "decoded"), 0.0)
    else:
        tile = reader.load(storage.parts["cells"], sum(coords), "cells")
    fill = constant(view._fill(None), dtypes.numpy_dtype(operand.dtype))
    if is_real is None or not any(fill.data):
        return tile
    is_padding = all_of([mask, code("_ == 0", is_real)])
    return call("tl.where", is_padding, elements.spelt(elements.Typed(fill, operand.dtype)), tile)
