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
          | _DESCRIPTOR "o" composed -> descriptor
          | _WRAPPER "<" "\"" composed "\"" ">"
          | "!cute.memref" "<" TYPE_NAME "," SPACE [swizzle ","] "\"" composed "\"" ">" -> memref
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
           | "Swizzle" "(" LEAF "," LEAF "," LEAF ")" | "SW" LEAF LEAF LEAF
    pointer: [swizzle "_"] POINTER [ADDRESS]
           | "ptr" "<" TYPE_NAME "," SPACE [swizzle] ">" -> typed_pointer
           | "raw_ptr" "(" NUMBER ":" TYPE_NAME "," SPACE [swizzle] ")" -> raw_pointer

    LEAF: /_?-?[0-9]+(@[0-9]+)*/
    UNKNOWN: /\?(\{[^{}]*\})?(@[0-9]+)*/
    POINTER.2: /(([gsrt]mem_)?(ptr|subptr)|tmem_)\[[0-9]+b\]/
    ADDRESS: /\(([^()]|\(nil\))*\)/
    NUMBER: /(0x)?[0-9a-fA-F]{1,16}/
    _DESCRIPTOR: /[GU]MMA::DescriptorIterator/
    TYPE_NAME: /[A-Za-z]\w*/
    SPACE: /[a-z]+(\s*,\s*align<[0-9]+>)?(\s*,)?/
    _WRAPPER: /!cute\.(composed_layout|layout|tile|shape)/
    _DATA: /,\s*data\s*=[\s\S]*/
"""
# print_tensor ends its layout with a second colon, and lists the values under it.
_PRINTED_VALUES = re.compile(r":[\s(]*_?-?\d[-\s\d_(),@]*(:) *([\r\n]|\Z)")
# Tensor memory's address is printed as lane.column.
_HEXADECIMAL = re.compile(r"\(\s*(?:0x|(?=\d))([0-9a-fA-F]{1,16})(?:\.([0-9a-fA-F]{4}))?\s*\)")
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
        # What is no number, such as "unset" or a name that a tutorial put there, counts as 0.
        digits = _HEXADECIMAL.fullmatch(address or "")
        at = int(digits[1] + (digits[2] or ""), 16) if digits else 0
        return Pointer(dtype, at, swizzle, name.startswith("tmem"))

    def descriptor(self, inner: Map) -> Map:
        return composed.behind_descriptor(inner, self.reading.dtype)

    def typed_pointer(self, dtype: str, space: str, swizzle: Swizzle | None) -> Pointer:
        name = self.reading.element_type(dtypes.name_of(dtype))
        return Pointer(name, 0, swizzle, space.startswith("tmem"))

    def raw_pointer(self, address: str, *rest: Any) -> Pointer:
        return dataclasses.replace(self.typed_pointer(*rest), address=int(address, 16))

    def memref(self, dtype: str, space: str, swizzle: Swizzle | None, layout: Map) -> Any:
        return self.composed(self.typed_pointer(dtype, space, swizzle), layout)

    def composed(self, *factors: Any) -> Any:
        """The rightmost factor acts first."""
        *outer, result = map(_unwrapped, factors) if factors[1:] else factors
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


def _unwrapped(factor: object) -> Any:
    """tensor-layouts prints each factor in brackets."""
    inner = parsing.unbracketed(factor)
    return inner if isinstance(inner, Map) else factor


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
