"""What tiled and im2col maps share: their tensor, their tile in shared memory, and each copy."""

from __future__ import annotations

import functools
import inspect
import math
import operator
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tilexplore import dtypes, machines
from tilexplore.display import Shown
from tilexplore.errors import Error, brief, integer, integers
from tilexplore.gpu import rules
from tilexplore.gpu.rules import Descriptor
from tilexplore.lazy import DTypeLike, jax
from tilexplore.maps import arrays, tree
from tilexplore.maps.arrays import Index, Mask
from tilexplore.maps.base import Map
from tilexplore.maps.fit import fit_layout
from tilexplore.maps.layout import Layout
from tilexplore.maps.swizzle import Swizzled
from tilexplore.notation.read import layout
from tilexplore.views import moves
from tilexplore.views.decoded import Decoded
from tilexplore.views.view import View

_SPELLINGS = {0: None, "NONE": None, "32B": 32, "64B": 64, "128B": 128}


def _option(value: Any) -> Any:
    """Hashable, so that a wrong one can be listed with the other broken rules."""
    return value if value is None or isinstance(value, int | str | np.integer) else brief(value)


def _tensor(source: Any) -> tuple[View | None, Layout]:
    """The data, if there is any, and where it lies in memory."""
    is_view = isinstance(source, View)
    if is_view and isinstance(source.buffer, Decoded):
        raise Error(
            "A tensor map copies bytes and cannot decode, so it takes no quantized tensor. Give it "
            "the packed q.values, or q.dequantize()."
        )
    m = layout(
        (source._route.strided() or source.map) if is_view else source,
        dtype=source.dtype if is_view else None,
    )
    has_data = isinstance(source, np.ndarray | View) or arrays.is_jax(source)
    if arrays.is_jax(source) or (
        isinstance(source, np.ndarray) and source.flags.c_contiguous and 0 in source.strides
    ):
        m = Layout(source.shape, tree.row_major(source.shape), dtype=m.dtype)
    found = fit_layout(m)
    if found is None or len(found.leaves) != len(found.extents) or len(found.outputs) != 1:
        raise Error(
            f"A tensor map needs one stride per axis, but got {m}. Give a plain strided tensor."
        )
    return View(source) if has_data else None, found


def describe(
    source: Any,
    *,
    element_strides: Any,
    swizzle: Any,
    fill: Any,
    strides_bytes: Any = None,
    dtype: DTypeLike | None = None,
    address: int = 0,
    interleave_bytes: int | None = None,
    l2_promotion_bytes: int | None = None,
    packing: str | None = None,
    machine: Any = "H100",
    **unknown: Any,
) -> tuple[View | None, Descriptor]:
    if unknown:
        known = [name for name in inspect.signature(describe).parameters if name != "unknown"][1:]
        raise Error(f"A tensor map has no option {min(unknown)}. They are {', '.join(known)}.")
    if isinstance(source, tuple):
        shape = integers(source, "An extent", least=0)
        source = Layout(shape, tree.row_major(shape))
    data, placed = _tensor(source)
    name = dtypes.optional_name(dtype) or placed.dtype
    if name is None or (placed.dtype and dtypes.bits_of(placed.dtype) != dtypes.bits_of(name)):
        raise Error(
            f"A tensor map needs one element width, but got {placed.dtype} and dtype={name}. "
            'Pass dtype="f16".'
        )
    if data is not None and dtypes.numpy_dtype(name) != dtypes.numpy_dtype(placed.dtype):
        raise Error(
            f"The array is {placed.dtype}, but dtype={name!r}. Cast the array, or drop dtype."
        )
    shape, bits = placed.extents, dtypes.bits_of(name)
    strides = tuple(term.step for term in placed.terms)
    if strides_bytes is not None:
        given = integers(strides_bytes, "A stride in bytes")
        if (len(given) != len(shape) - 1 and (len(given) != len(shape) or bits % 8)) or any(
            8 * n % bits for n in given
        ):
            raise Error(
                f"strides_bytes={given} does not fit a {name} tensor of shape {shape}. Give whole "
                "elements' worth for each axis, outermost first; the last may be left out."
            )
        strides = (*(8 * n // bits for n in given), 1)[: len(shape)]
    steps = (
        (1,) * len(shape)
        if element_strides is None
        else integers(element_strides, "An element stride")
    )
    if len(steps) != len(shape):
        raise Error(f"element_strides={steps} must have an entry for each axis of shape {shape}.")
    swizzle = _option(swizzle.upper() if isinstance(swizzle, str) else swizzle)
    start = integer(address, "address", least=0) + placed.base_bytes + placed.start[0] * bits // 8
    options = map(_option, (interleave_bytes, l2_promotion_bytes, packing))
    fields = (shape, strides, name, steps, _SPELLINGS.get(swizzle, swizzle), _option(fill), start)
    return data, Descriptor(*fields, *options, machines.machine(machine))  # type: ignore[call-arg]


def read_coords(coords: object, count: int, what: str) -> list[Index]:
    """Concrete ones as Python integers."""
    listed = [arrays.as_index(at, what) for at in moves.entries(coords)]
    if len(listed) != count or any(map(np.ndim, listed)):
        raise Error(
            f"{what} must be {count} integers, but got {brief(coords)}. For many, use jax.vmap."
        )
    return [at if arrays.is_traced(at) else int(at) for at in listed]


@dataclass
class Checks:
    """The rules of one copy. Concrete values are refused; a traced one that fails voids the
    copy."""

    broken: list[str]
    traced: list[Any]

    def range(self, what: str, value: Index, low: int, high: int) -> None:
        if not arrays.is_traced(value):
            self.broken += rules.in_range(what, value, low, high)
        else:
            self.hold(
                (value >= low) & (value <= min(high, 2**31 - 1)), f"{what} must be {low} to {high}."
            )

    def hold(self, holds: Mask, rule: str) -> None:
        arrays.report(holds, rule)
        self.traced.append(holds)

    def start(self, descriptor: Descriptor, coords: Sequence[Index]) -> None:
        for axis, at in enumerate(coords):
            if not arrays.is_traced(at):
                self.range(f"Coordinate {axis}", at, -(2**31), 2**31 - 1)
        last, granule = coords[-1], descriptor.granule
        if arrays.is_traced(last):
            self.hold(
                last % granule == 0,
                f"The last coordinate must be a multiple of {granule} (16 bytes).",
            )
        elif last % granule:
            self.broken.append(
                f"The last coordinate, {last}, starts {last * descriptor.bits / 8:g} bytes into "
                "its row, "
                "which is no multiple of 16. "
                f"Use {last - last % granule} or {rules.round_up(last, granule)}."
            )

    def verdict(self, what: str) -> Mask | None:
        """A mask for the whole copy, or None if nothing is in doubt."""
        rules.refuse(what, self.broken)
        return functools.reduce(operator.and_, self.traced) if self.traced else None


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Engine(Shown):
    """A tensor, which is a pytree leaf if there is one, and a static plan for copying its tiles."""

    _data: View | None
    _plan: Any

    def tree_flatten(self) -> tuple[tuple[View | None], Any]:
        return (self._data,), self._plan

    @classmethod
    def tree_unflatten(cls, plan: Any, children: Any) -> Self:
        made = object.__new__(cls)
        vars(made).update(_data=children[0], _plan=plan)
        return made

    def _adopt(self, data: View | None, plan: Any) -> None:
        rules.refuse(f"This {type(self).__name__}", list(plan.broken()))
        rules.warn(plan.doubts())
        vars(self).update(_data=data, _plan=plan)

    @property
    def descriptor(self) -> Descriptor:
        descriptor: Descriptor = self._plan.descriptor
        return descriptor

    @property
    def shape(self) -> tuple[int, ...]:
        return self.descriptor.shape

    @property
    def dtype(self) -> str:
        return self.descriptor.dtype

    @property
    def swizzle(self) -> Any:
        return self.descriptor.swizzle

    @property
    def tile_shape(self) -> tuple[int, ...]:
        """The shape of what `load` gives."""
        return tuple(self._plan.tile_shape)

    @property
    def data(self) -> View:
        if self._data is None:
            raise Error(f"{self!r} only describes a tensor. To move data, build it from an array.")
        return self._data

    def shared_layout(self, base_bytes: int = 0) -> Map:
        """From a coordinate of the tile to its offset, in elements, from this shared address."""
        descriptor, shape = self.descriptor, self.tile_shape
        base = integer(base_bytes, "base_bytes", least=0)
        rules.refuse("This copy", list(rules.in_range("The shared address", base, 0, 2**32 - 128)))
        rules.refuse(
            "This copy", list(descriptor.shared_rules(math.prod(shape[:-1]), shape[-1], base))
        )
        require_modelled(descriptor, shared=True)
        strides = tree.row_major((*shape[:-1], descriptor.pitch(shape[-1])))
        m: Map = Layout(shape, strides, dtype=descriptor.dtype)
        swizzles = rules.SWIZZLES[descriptor.swizzle][1]
        for swizzle in swizzles:
            m = Swizzled(m, swizzle, on="bytes", base_bytes=base)
        end, room = base + m.cosize * descriptor.bits // 8, descriptor.machine.capacity("shared")
        if end > room:
            doubt = f"The tile would end at byte {end:,}, past the {room:,} of shared memory."
            warnings.warn(doubt, stacklevel=2)
        if base % (period := max((swizzle.size for swizzle in swizzles), default=1)):
            first = base + m(0) * descriptor.bits // 8
            warnings.warn(
                f"At shared address {base}, element {tree.show((0,) * len(shape))} lands at byte "
                f"{first}: "
                "the swizzle follows the address, so the usual pattern is shifted. "
                f"Align the tile to {period} bytes.",
                stacklevel=2,
            )
        return m


def require_modelled(descriptor: Descriptor, *, shared: bool = False) -> None:
    if descriptor.interleave_bytes or (shared and descriptor.is_spread):
        raise Error(
            "The descriptor is legal, but how interleaved or padded packed tensors are ordered in "
            "shared memory is not modelled. Drop interleave_bytes or packing to see a copy."
        )


def fetch(
    data: View, descriptor: Descriptor, cells: Sequence[Index], legal: Mask | None
) -> jax.Array:
    require_modelled(descriptor)
    return data.load(tuple(cells), checked=True, mask=legal, fill=descriptor.fill_value)


def shown_options(descriptor: Descriptor) -> Iterator[str]:
    if any(step != 1 for step in descriptor.element_strides):
        yield f"element_strides={descriptor.element_strides}"
    for name, usual in {
        "swizzle": None,
        "fill": "zero",
        "interleave_bytes": None,
        "packing": None,
    }.items():
        if getattr(descriptor, name) != usual:
            yield f"{name}={getattr(descriptor, name)!r}"
