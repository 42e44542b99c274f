"""NumPy's and PyTorch's strides, as text or from a live array. Offsets count from element 0."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

import lark
import numpy as np

from tilexplore import dtypes
from tilexplore.errors import Error, brief, integers
from tilexplore.lazy import is_instance
from tilexplore.maps import arrays, tree
from tilexplore.maps.base import Map
from tilexplore.maps.layout import Layout
from tilexplore.maps.xla import XlaLayout
from tilexplore.notation import parsing
from tilexplore.notation.parsing import Reading

GRAMMAR = r"""
    start: _fields | "(" _fields ")" | "{" _fields "}"
    _fields: (field ","?)+
    field: [NAME ("=" | ":")?] (numbers | size | TYPE_NAME) | NAME ("=" | ":")? INT
    numbers: "(" _list{INT}? ")" | "[" _list{INT}? "]"
    size: _SIZE "(" numbers ")"

    _SIZE.3: "torch.Size"
    INT: /-?[0-9]+/
    NAME.2: /["']?(\w+\.)*/ KEY /\b(?!\(["'])(\(\))?["']?/
    KEY: /shape|sizes?|strides?|dtype|itemsize|storage_offset/i
    UNUSED.3: /(device|requires_grad)=[\w':]+,?/
    %ignore UNUSED
    TYPE_NAME.1: /(dtype\()?["']?[<>|]?(?!torch\.Size)[A-Za-z][\w.]*(["']\)|["'])?/
"""
EXAMPLE = "shape=(3, 5), strides=(20, 4), dtype=float32 or torch.Size([3, 5]), stride=(5, 1)"
_SYNONYMS = {"size": "shape", "sizes": "shape"}


def from_bytes(shape: Sequence[int], strides: Sequence[int], dtype: str | None) -> Layout:
    if dtype is None:
        raise Error(
            f"The strides {tuple(strides)} could count bytes, as in NumPy, or elements, as in "
            "PyTorch. For bytes give a dtype; for elements write stride=(...), or shape:stride."
        )
    # NumPy stores even a 4-bit type one to a byte.
    width = -(-dtypes.bits_of(dtype) // 8)
    for extent, stride in zip(shape, strides, strict=False):
        if stride % width and extent > 1:
            raise Error(
                f"NumPy's strides count bytes, but {stride} in {tuple(strides)} is no multiple of "
                f"the {width} bytes of {dtype}. If they count elements, write stride=(...)."
            )
    return Layout(tuple(shape), tuple(stride // width for stride in strides), dtype=dtype)


def _value(node: Any) -> Any:
    if isinstance(node, lark.Tree):
        return (
            _value(node.children[0]) if node.data == "size" else tuple(map(_value, node.children))
        )
    return int(node) if node.type == "INT" else node.removeprefix("dtype(").strip("\"')")


def read(reading: Reading) -> Map:
    source, fields = reading.source, dict[str, Any]()
    for field in parsing.parse(source, GRAMMAR, EXAMPLE).find_data("field"):
        label, node = field.children
        if label is None:
            is_size = getattr(node, "data", "") == "size"
            name = "shape" if is_size or "shape" not in fields else "unlabelled"
            name = name if isinstance(node, lark.Tree) else "dtype"
        else:
            name = str(label).strip("\"'()").rpartition(".")[2].lower()
        name, value = _SYNONYMS.get(name, name), _value(node)
        kind = {"dtype": str, "itemsize": int, "storage_offset": int}.get(name, tuple)
        if name in fields or not isinstance(value, kind):
            problem = "is given twice" if name in fields else f"cannot be {value}"
            raise source.error(field.meta.start_pos, f"{name} {problem}. Write it as {EXAMPLE}")
        fields[name] = value
    spellings = [name for name in ("stride", "strides", "unlabelled") if name in fields]
    if not spellings and reading.shape is not None and "torch" not in source.text:
        fields["unlabelled"], spellings = fields.pop("shape", ()), ["unlabelled"]
    shape = fields.get("shape", None if reading.shape is None else tree.modes(reading.shape))
    if shape is None or len(spellings) != 1:
        raise Error(
            f"{brief(source.text.strip())} needs one shape and one tuple of strides. Write "
            f"(4,8):(8,1), or {EXAMPLE}; or pass shape= and dtype= beside a tuple of byte strides."
        )
    if re.fullmatch("[iu][248]", fields.get("dtype", "")):
        raise Error(
            f"To NumPy, dtype {fields['dtype']} counts bytes; here short names count bits. "
            "Write it out, as in int8 or int64."
        )
    stated = dtypes.optional_name(fields.get("dtype"))
    if "itemsize" in fields:
        stated = stated or dtypes.name_of(f"b{8 * fields['itemsize']}")
    dtype, strides = reading.element_type(stated), fields[spellings[0]]
    if "torch" in source.text or spellings == ["stride"]:
        return Layout(shape, strides, origin=fields.get("storage_offset", 0), dtype=dtype)
    return from_bytes(shape, strides, dtype).moved(fields.get("storage_offset", 0))


def _start(array: Any) -> int:
    """How far into its allocation a NumPy view begins. The allocation is taken to be aligned."""
    whole = array
    while isinstance(getattr(whole, "base", None), np.ndarray):
        whole = whole.base
    return 0 if whole is array else int(array.ctypes.data - whole.ctypes.data) % 2**32


def from_array(array: Any) -> Map | None:
    """None if it is not array-like. No value is read."""
    shape = getattr(array, "shape", None)
    if shape is None and callable(getattr(array, "size", None)):
        shape = array.size()
    stride = getattr(array, "stride", None)
    if shape is None or isinstance(array, type):
        return None
    try:
        dtype = dtypes.optional_name(getattr(array, "dtype", None))
    except Error:
        dtype = None
    if stride is not None:
        return Layout(shape, stride() if callable(stride) else stride, dtype=dtype)
    shape = integers(shape, "An extent")
    if getattr(array, "strides", None) is not None:
        return dataclasses.replace(
            from_bytes(shape, array.strides, dtype), base_bytes=_start(array)
        )
    if not (arrays.is_jax(array) or is_instance(array, "jax:ShapeDtypeStruct")):
        return None
    order = tuple(range(len(shape)))
    placement = None if arrays.is_traced(array) else getattr(array, "format", None)
    if on_device := getattr(placement, "layout", None):
        order = on_device.major_to_minor
        if on_device.tiling and dtype:
            tiled = XlaLayout("pred", shape, order[::-1], on_device.tiling)
            return tiled.with_dtype(dtype)
    steps = tree.row_major([shape[axis] for axis in order])
    return Layout(shape, tuple(steps[order.index(axis)] for axis in range(len(shape))), dtype=dtype)
