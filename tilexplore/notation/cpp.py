"""CuTe's C++ types and constructor calls: `Layout<Shape<_3,_5>, Stride<_5,_1>>`."""

import re
from dataclasses import dataclass
from typing import Any

from tilexplore.errors import Error
from tilexplore.maps import tree
from tilexplore.maps.base import Map
from tilexplore.maps.layout import Layout
from tilexplore.maps.swizzle import Swizzle
from tilexplore.maps.tree import Tree
from tilexplore.notation import composed, parsing
from tilexplore.notation.composed import Pointer
from tilexplore.notation.parsing import Reading

RECOGNISE = re.compile(
    r"Layout\w*\s*[<(]|\b__shared__\b|\b(make_layout|decltype|composition)\s*\(|Swizzle\s*(\(|<[^>]*>\W*$)"
)
GRAMMAR = r"""
    ?start: map | tree
    ?map: "Layout" "<" tree ["," order] ">" -> layout
        | ("Layout" | "make_layout") "(" _SHAPE? tree ["," _STRIDE? order] ")" -> layout
        | "ComposedLayout" "<" map "," middle "," map ">" -> composed
        | "make_composed_layout" "(" map "," middle "," map ")" -> composed
        | "composition" "(" map "," [middle ","] map ")" -> composed
        | "Swizzle" "<" tree "," tree ["," tree] ">" -> swizzle
        | ("Swizzle" | "make_swizzle") "(" tree "," tree ["," tree] ")" -> swizzle
        | "decltype" "(" map ")"
    ?order: tree | ORDER
    ?middle: tree | "smem_ptr_flag" -> flag | "smem_ptr_flag_bits" "<" INT ">" -> flag
    ?tree: INT -> number
         | ("Int" | "C" | "constant") "<" (_INTEGER ",")? INT ">" -> number
         | ("Shape" | "Stride" | "tuple" | "ArithmeticTuple") "<" _list{tree} ">" -> group
         | ("make_shape" | "make_stride")? "(" _list{tree} ")" -> group
         | "ScaledBasis" "<" tree ("," INT)+ ">" -> basis
         | "E" "<" _list{INT} ">" -> unit_basis
         | UNKNOWN -> unknown

    INT: /_?-?[0-9]+[uUlL]{0,3}/
    ORDER.2: /(Layout|Gen)(Left|Right|ColMajor|RowMajor)/
    UNKNOWN.2: /(unsigned +)?(long +long|long|u?int(32_t|64_t)?)\b( +int\b)?/
    _INTEGER.2: /int(32_t)?\b/
    _SHAPE: /shape\s*=/
    _STRIDE: /stride\s*=/
    %ignore /(cutlass::)?cute::|(cute|tx)\.|\{\s*\}|\bconst\b|\btypename\b|&|\((int|long)\)/
"""
EXAMPLE = (
    "Layout<Shape<_4,_8>, Stride<_8,_1>>. Names, arithmetic and other calls in C++ are not "
    "evaluated: print the layout, and paste that."
)


@dataclass
class _Rules:
    """The builder of a map from a C++ type or call, with a method for each rule of the grammar."""

    reading: Reading

    def number(self, token: str) -> int:
        return int(token.lstrip("_").rstrip("uUlL"))

    def unknown(self, token: str) -> Any:
        return self.reading.value(parsing.unknown(token))

    def group(self, *parts: Tree) -> Tree:
        return parts

    def basis(self, scale: Tree, *path: str) -> str:
        return "@".join([str(scale), *(str(self.number(part)) for part in reversed(path))])

    def unit_basis(self, *path: str) -> str:
        return self.basis(1, *path)

    def flag(self, bits: str = "1") -> Pointer:
        name = f"b{self.number(bits)}"
        return Pointer(name if name == "b1" else self.reading.element_type(name))

    def layout(self, shape: Tree, stride: Tree) -> Layout:
        compact = Layout(shape, dtype=self.reading.dtype)
        if stride is None or str(stride).endswith(("Left", "ColMajor")):
            return compact
        if str(stride).endswith(("Right", "RowMajor")):
            stride = tree.refill(shape, tree.row_major(tree.leaves(shape)))
        return Layout(shape, stride, dtype=compact.dtype)

    def swizzle(self, bits: int, base: int, shift: int | None) -> Swizzle:
        return Swizzle(bits, base, bits if shift is None else shift)

    def composed(self, outer: Map, middle: Any, inner: Map) -> Map:
        if inner.unbounded:
            raise Error(f"the last operand must be a layout, but is {inner}.")
        if middle is None:
            return composed.fused(outer, inner)
        if not isinstance(middle, Pointer):
            return composed.after(outer, composed.shifted(inner, middle))
        if not isinstance(outer, Swizzle):
            raise Error(f"smem_ptr_flag goes with a swizzle, not with {outer}.")
        return composed.behind_pointer(Pointer(middle.dtype, 0, outer), inner, self.reading.dtype)


def read(reading: Reading) -> Map:
    parsed = parsing.parse(reading.source, GRAMMAR, EXAMPLE)
    reading.settle(parsed)
    result: Map = parsing.build(reading, parsed, _Rules(reading))
    return result
