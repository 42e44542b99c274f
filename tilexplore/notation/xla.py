"""XLA shapes, from HLO dumps and memory reports: `bf16[16,256]{1,0:T(8,128)(2,1)}`."""

import re
from dataclasses import dataclass
from typing import Any

from tilexplore import dtypes
from tilexplore.maps.base import Map
from tilexplore.maps.xla import Tile, XlaLayout
from tilexplore.notation import parsing
from tilexplore.notation.parsing import Reading

RECOGNISE = re.compile(r"\A\s*(?!\w*ptr\b|tmem_|ArithTuple)[A-Za-z]\w*\s*\[")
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
    _INSTRUCTION: /([a-z][a-z0-9-]*\(|[A-Z][A-Za-z ]+:)((?!\s=\s|Shape:)[\s\S])*/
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


def read(reading: Reading) -> Map:
    parsed = parsing.parse(reading.source, GRAMMAR, EXAMPLE)
    reading.settle(parsed)
    result: Map = parsing.build(reading, parsed, _Rules(reading))
    return result
