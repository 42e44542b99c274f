"""CuTe as C++ and the Python DSL print it: `Sw<3,3,3> o _0 o (_8,_64):(_64,_1)`."""

import dataclasses
import re
from dataclasses import dataclass
from typing import Any

from tilexplore import dtypes, limits
from tilexplore.errors import Error
from tilexplore.maps.base import Map
from tilexplore.maps.layout import Layout
from tilexplore.maps.swizzle import Swizzle
from tilexplore.maps.tree import Tree
from tilexplore.notation import composed, parsing
from tilexplore.notation.composed import Pointer
from tilexplore.notation.parsing import Reading

GRAMMAR = r"""
    ?start: composed
          | _WRAPPER "<" "\"" composed "\"" ">"
          | "!cute.memref" "<" TYPE_NAME "," _SPACE [swizzle ","] "\"" composed "\"" ">" -> memref
          | "tensor" "<" composed ">"
          | "tensor" "(" composed (")" | _DATA)
    composed: factor ("o" factor)*
    ?factor: tree | layout | swizzle | pointer | "ArithTuple" tree | "counting_iter" "(" tree ")"
           | "[" _list{part} "]" -> tiler
           | "[" part (";" part)+ "]" -> tiler
           | "<" _list{part} ">" -> tiler
    ?part: factor | "_" -> whole
    layout: tree ":" tree
    ?tree: LEAF -> leaf | UNKNOWN -> unknown | "(" _list{part}? ")" -> group
    swizzle: ("Sw" | "S" | "Swizzle") "<" LEAF "," LEAF "," LEAF ">"
    pointer: [swizzle "_"] POINTER "(" [ADDRESS] ")"
           | [swizzle "_"] POINTER "(" "unset" ")" -> unset_pointer
           | _ITERATOR -> iterator
           | "ptr" "<" TYPE_NAME "," _SPACE [swizzle] ">" -> typed_pointer
           | "raw_ptr" "(" ADDRESS ":" TYPE_NAME "," _SPACE [swizzle] ")" -> raw_pointer

    LEAF: /_?-?[0-9]+(@[0-9]+)*/
    UNKNOWN: /\?(\{[^{}]*\})?(@[0-9]+)*/
    POINTER.2: /(([gsrt]mem_)?(ptr|subptr)|tmem_)\[[0-9]+b\]/
    ADDRESS: /(0x)?[0-9a-fA-F]{1,16}(\.[0-9a-f]{1,4})?|\(nil\)/
    _ITERATOR: /[GU]MMA::DescriptorIterator/
    TYPE_NAME: /[A-Za-z]\w*/
    _SPACE: /[a-z]+(\s*,\s*align<[0-9]+>)?(\s*,)?/
    _WRAPPER: /!cute\.(composed_layout|layout|tile|shape)/
    _DATA: /,\s*data\s*=[\s\S]*/
"""
# print_tensor ends its layout with a second colon, and lists the values under it.
_PRINTED_VALUES = re.compile(r":[\s(]*_?-?\d[-\s\d_(),@]*(:) *([\r\n]|\Z)")
EXAMPLE = "(4,8):(8,1) or Sw<3,3,3> o 0 o (8,64):(64,1)"


@dataclass
class _Rules:
    """The builder of a map from CuTe's print, with a method for each rule of the grammar."""

    reading: Reading

    def leaf(self, token: str) -> int | str:
        return token.lstrip("_") if "@" in token else int(token.lstrip("_"))

    def unknown(self, token: str) -> Any:
        return self.reading.value(parsing.unknown(token))

    def group(self, *parts: object) -> tuple[object, ...]:
        return parts

    def tiler(self, *parts: object) -> list[object]:
        return list(parts)

    def whole(self) -> None:
        return None

    def layout(self, shape: Tree, stride: Tree) -> Layout:
        return Layout(shape, stride, dtype=self.reading.dtype)

    def swizzle(self, *fields: str) -> Swizzle:
        return Swizzle(*map(self.leaf, fields))  # type: ignore[arg-type]

    def pointer(self, swizzle: Swizzle | None, name: str, address: str | None = None) -> Pointer:
        bits = "b" + name.partition("[")[2].removesuffix("b]")
        dtype = bits if bits == "b1" else self.reading.element_type(dtypes.name_of(bits))
        digits = re.match(r"(0x)?[0-9a-fA-F]+", address or "")
        return Pointer(dtype, int(digits[0], 16) if digits else 0, swizzle)

    unset_pointer = pointer

    def iterator(self) -> Pointer:
        return Pointer(self.reading.dtype)

    def typed_pointer(self, dtype: str, swizzle: Swizzle | None = None) -> Pointer:
        return Pointer(self.reading.element_type(dtypes.name_of(dtype)), 0, swizzle)

    def raw_pointer(self, address: str, dtype: str, swizzle: Swizzle | None) -> Pointer:
        at = self.pointer(None, "[1b]", address).address
        return dataclasses.replace(self.typed_pointer(dtype, swizzle), address=at)

    def memref(self, dtype: str, swizzle: Swizzle | None, layout: Map) -> Any:
        return self.composed(self.typed_pointer(dtype, swizzle), layout)

    def composed(self, *factors: Any) -> Any:
        """The rightmost factor acts first."""
        *outer, result = factors
        if outer and (not isinstance(result, Map) or result.unbounded):
            raise Error("what follows the last 'o' must be a layout, such as (8,64):(64,1).")
        offset_given = False
        while outer:
            factor = outer.pop()
            if isinstance(factor, Pointer):
                if outer and isinstance(outer[-1], Swizzle) and factor.swizzle is None:
                    factor = dataclasses.replace(factor, swizzle=outer.pop())
                result = composed.behind_pointer(factor, result, self.reading.dtype)
            elif isinstance(factor, Map):
                result = (composed.after if offset_given else composed.fused)(factor, result)
            else:
                result = composed.shifted(result, factor)
            offset_given = not isinstance(factor, Map)
        return result


def read_any(reading: Reading) -> Any:
    """A map, a tree of numbers, or a tiler: a list or tuple of those, with None for `_`."""
    if len(re.findall(r"\bo\b", reading.source.text)) > 2 * limits.NESTING:
        raise Error(f"A layout may have {limits.NESTING} stages at most.")
    source = reading.source
    if printed := _PRINTED_VALUES.search(source.text):
        source = dataclasses.replace(source, text=source.text[: printed.start(1)])
    parsed = parsing.parse(source, GRAMMAR, EXAMPLE)
    reading.settle(parsed)
    return parsing.build(reading, parsed, _Rules(reading))
