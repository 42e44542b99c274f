"""`tx.layout`: work out which notation a text is in, and read it."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tilexplore import dtypes
from tilexplore.errors import Error, brief, integer, integers
from tilexplore.lazy import DTypeLike
from tilexplore.maps import tree
from tilexplore.maps.base import Map
from tilexplore.maps.sharding import Sharded
from tilexplore.notation import (
    cpp,
    cute,
    inductor,
    mapping,
    partitions,
    sharding,
    strided,
    xla,
    xla_sharding,
)
from tilexplore.notation.parsing import Reading
from tilexplore.notation.source import MAPPING, NAMES_STRIDES, TMA_DUMP, Source, clean, normalized
from tilexplore.notation.triton import gluon, printed, types

# Tuples of plain numbers and nothing else: a shape and its strides.
_BARE_TUPLES = re.compile(r"\A\s*[(\[][-\d\s,()\[\]]*+(\Z|dtype|[a-z]+\d+\W*\Z)")


def layout(
    text_or_array: object,
    shape: object = None,
    dtype: DTypeLike | None = None,
    *,
    values: Sequence[int] | Mapping[str, int] | None = None,
) -> Map:
    """Read a layout in any notation, or take it from a live array.

    >>> layout("Sw<3,4,3> o smem_ptr[16b](unset) o (_8,_64):(_64,_1)")(1, 0)
    72
    >>> layout("bf16[16,256]{1,0:T(8,128)(2,1)}")(11, 130)
    3333
    >>> print(layout("(?,2):(1,?)", values=[6, 8]))
    (6,2):(1,8)

    `shape` and `dtype` supply what the text lacks. `values` fills each `?`, left to right, or
    gives named constants, as in `{"BLOCK_M": 128}`, or the mesh of a sharding that has none.
    """
    if gluon.is_object(text_or_array) or _is_composed(text_or_array):
        text_or_array = repr(text_or_array)
    text = text_or_array if isinstance(text_or_array, str) else ""
    if shape is not None:
        shape = tree.transform(lambda extent: integer(extent, "An extent", least=0), shape)
    reading = Reading(clean(text), shape, dtypes.optional_name(dtype))
    if isinstance(values, Mapping):
        reading.constants = {name: integer(each, brief(name)) for name, each in values.items()}
    elif values is not None:
        reading.values = integers(values, "A value for ?")
    m = (
        _from_text(reading)
        if isinstance(text_or_array, str)
        else _from_object(text_or_array, reading)
    )
    if reading.values:
        raise Error(f"values={list(reading.values)} was given, but {m} has no ? left to fill.")
    extents = m.target if isinstance(m, Sharded) else m.extents
    if reading.shape is not None and tuple(map(tree.size, tree.modes(shape))) != extents:
        raise Error(
            f"{m} has shape {extents}, but shape={shape} was given. Drop shape=; "
            "or, for a thread-value layout, use tx.fragment(text, shape=...)."
        )
    return m


def _is_composed(value: object) -> bool:
    """A swizzle or a swizzled layout of pycute or tensor-layouts, whose repr is a call."""
    return not isinstance(value, Map) and type(value).__name__ in ("ComposedLayout", "Swizzle")


def as_map(value: object) -> Map:
    return value if isinstance(value, Map) else layout(value)


def is_sharding(source: Source) -> bool:
    """An HLO instruction that has a sharding is read as the layout of its result."""
    if sharding.RECOGNISE.search(source.text):
        return True
    is_of_xla = xla_sharding.RECOGNISE.search(normalized(source.original))
    return bool(is_of_xla) and not xla.is_instruction(source.text)


def _from_text(reading: Reading) -> Map:
    text = reading.source.text
    if not text.strip():
        raise Error(f"There is no layout in {brief(reading.source.original)}. Try (4,8):(8,1).")
    if TMA_DUMP.search(text):
        raise Error(
            "This is the dump of a TMA descriptor, and no layout. "
            "tx.explore(text) and tx.TensorMap(text) check it."
        )
    if MAPPING.search(text):
        found: Map = mapping.read(reading)
        return found
    if is_sharding(reading.source):
        is_of_jax = sharding.RECOGNISE.search(text)
        return sharding.read_whole(reading) if is_of_jax else xla_sharding.read(reading)
    for notation in (types, gluon, printed, partitions, inductor):
        if notation.RECOGNISE.search(reading.source.original if notation is not types else text):
            read: Callable[[Reading], Map] = notation.read
            return read(reading)
    if xla.is_instruction(text):
        return xla.read(reading)
    is_code = bool(cpp.RECOGNISE.search(text)) and not re.search(r"\)\s*o\s*[(\d]", text)
    if not is_code and (NAMES_STRIDES.search(text) or _BARE_TUPLES.match(text)):
        return strided.read(reading)
    if not is_code and xla.is_shape(text):
        return xla.read(reading)
    result = cpp.read(reading) if is_code else cute.read_any(reading)
    if not isinstance(result, Map):
        end = len(text.rstrip())
        raise reading.source.error(end, f"a layout needs a shape and strides, as in {cute.EXAMPLE}")
    return result


def _from_object(value: object, reading: Reading) -> Map:
    if not isinstance(value, Map) and isinstance(own := getattr(value, "layout", None), Map):
        value = own  # that of a suggestion, or of a count of conflicts
    if sharding.is_named(value):
        return sharding.from_sharding(value, reading.shape, reading.dtype)
    m = value if isinstance(value, Map) else sharding.from_array(value) or strided.from_array(value)
    if m is None and isinstance(value, tuple | list) and reading.shape is not None:
        shape, strides = tree.modes(reading.shape), integers(value, "A stride")
        m = strided.from_bytes(integers(shape, "An extent"), strides, reading.dtype)
    if m is None:
        raise Error(
            f"Cannot read a layout from {brief(value)}. Give text such as '(4,8):(8,1)', an array, "
            "or a map; tx.Layout(shape, stride) takes tuples, and tx.FunctionMap a function."
        )
    dtype = reading.element_type(m.dtype)
    return m if dtype == m.dtype else m.with_dtype(dtype)


def tiler(text: str) -> Any:
    """A layout, a shape such as `(2,5)`, or a by-mode tiler such as `[2:1;_]`."""
    source = clean(text)
    if re.match(r"\s*[-\d_(\[<]|\s*!cute\.(tile|shape)", source.text):
        return cute.read_any(Reading(source))
    if re.match(r"\s*(cute::)?((Shape|Step|Tile)\s*<|make_(shape|coord|tile))", source.text):
        return cpp.read(Reading(source))
    return layout(text)
