"""XLA shapes, from HLO dumps and memory reports: `bf16[16,256]{1,0:T(8,128)(2,1)}`."""

import re
import warnings
from dataclasses import dataclass
from typing import Any

from tilexplore import dtypes
from tilexplore.errors import Error
from tilexplore.maps.base import Map
from tilexplore.maps.xla import Tile, XlaLayout
from tilexplore.notation import parsing
from tilexplore.notation.parsing import Reading

RECOGNISE = re.compile(r"\A\s*(?!\w*ptr\b|tmem_|ArithTuple)[A-Za-z]\w*\s*\[")
_TYPES = r"pred|bool|(?:[fsuic]|bf|b?float|u?int|complex)\d++\w*+"
SHAPE = re.compile(
    rf"\b(?P<dtype>{_TYPES})\[(?P<extents>[\d,<= ]*+)\](?:\{{[\d,]*+(?::[^{{}}\n]*+)?\}})?"
)
# The results of an instruction come between its name and its operation.
RESULTS = re.compile(r"= (?P<results>[^\n]*?) [A-Za-z][\w-]*+\(")
SHARDING = re.compile(r"(?<![\w.])sharding=(?=\{)")
_REPORTED = re.compile(rf"(?<=Shape: ){SHAPE.pattern}")
_TUPLE = re.compile(rf"\A\s*\(+\s*{SHAPE.pattern}\s*[,)]")
GRAMMAR = r"""
    ?start: layout _INSTRUCTION?
    layout: TYPE_NAME group ["{" order [":" details] "}"]
    group: "[" _list{extent}? "]"
    ?extent: "<="? INT -> number | UNKNOWN -> unknown
    order: _list{INT}?
    details: tiles ["E" "(" INT ")"] ["S" "(" INT ")"]
    tiles: ("T" tile+)?
    tile: "(" _list{size} ")"
    ?size: INT | STAR

    INT: /[0-9]+/
    STAR: "*"
    UNKNOWN: "?"
    TYPE_NAME: /[A-Za-z]\w*/
    _INSTRUCTION: /([A-Za-z][\w-]*\(|[A-Z][A-Za-z ]+:)((?!\s=\s|Shape:)[\s\S])*/
"""
EXAMPLE = "f32[16,256]{1,0:T(8,128)}"


@dataclass
class _Rules:
    """The builder of a map from an XLA shape, with a method for each rule of the grammar."""

    reading: Reading

    def number(self, token: str) -> int:
        return int(token)

    def unknown(self, token: str) -> Any:
        return self.reading.value(parsing.unknown(token))

    def group(self, *parts: object) -> tuple[object, ...]:
        return parts

    tiles = group

    def order(self, *axes: str) -> tuple[int, ...]:
        return tuple(map(int, axes))

    def tile(self, *sizes: str) -> Tile:
        return tuple(None if size == "*" else int(size) for size in sizes)

    def details(self, tiles: Any, bits: str | None, space: str | None) -> tuple[Any, ...]:
        return tiles, int(bits or 0), int(space or 0)

    def layout(self, dtype: str, shape: tuple[int, ...], order: Any, details: Any) -> XlaLayout:
        self.reading.element_type(dtypes.name_of(dtype))
        order = tuple(reversed(range(len(shape)))) if order is None else order
        return XlaLayout(dtype.lower(), shape, order, *details or ())


def is_shape(text: str) -> bool:
    return bool(RECOGNISE.match(text) or _TUPLE.match(text) or _REPORTED.search(text))


def is_instruction(text: str) -> bool:
    return bool(re.match(rf"\s*\(*{SHAPE.pattern}[^=]*? [A-Za-z][\w-]*+\(%?(?!\{{)", text))


def read(reading: Reading) -> Map:
    source = reading.source
    if _TUPLE.match(source.text):
        raise Error(
            "This result is a tuple of arrays. tx.explore(text) opens each of them, and "
            "tx.layouts(text) lists them."
        )
    if not RECOGNISE.match(source.text):
        source = source.only(_REPORTED, "arrays")
    parsed = parsing.parse(source, GRAMMAR, EXAMPLE)
    if SHARDING.search(source.text):
        warnings.warn(
            "This is the layout of the line's result, without its sharding. tx.explore(text) "
            "opens that too, and tx.layouts(text) lists both.",
            stacklevel=4,
        )
    reading.settle(parsed)
    result: Map = parsing.build(reading, parsed, _Rules(reading))
    return result
