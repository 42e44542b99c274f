"""CuTe's types and calls, in C++ or the DSL: `Layout<Shape<_3,_5>, Stride<_5,_1>>`.

Of several statements the last is read, and each earlier one only if its name is used.
"""

import dataclasses
import functools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from tilexplore import limits
from tilexplore.errors import Error, brief, integer
from tilexplore.maps import tree
from tilexplore.maps.algebra import building
from tilexplore.maps.base import Map
from tilexplore.maps.layout import Layout
from tilexplore.maps.swizzle import Swizzle
from tilexplore.maps.tree import Tree
from tilexplore.notation import calls, composed, parsing
from tilexplore.notation.composed import Pointer
from tilexplore.notation.instructions import names
from tilexplore.notation.parsing import Reading
from tilexplore.notation.source import Source, clean

RECOGNISE = re.compile(
    r"Layout\w*\s*[<(]|\b__shared__\b|Swizzle\s*(\(|<[^>]*>\W*$)|\bTiledMMA\s*<"
    rf"|\b(make_\w*layout\w*|decltype|composition|{'|'.join(calls.FUNCTIONS)})\s*[(<]"
)
_NESTED = r"<([^<>]|<([^<>]|<[^<>]*>)*>)*>"
GRAMMAR = rf"""
    ?start: sum
    ?sum: product | sum "+" product -> plus | sum "-" product -> minus
    ?product: value | product "*" value -> times | product ("/" | "//") value -> over
    ?value: "Layout" "<" sum ["," order] ">" -> layout
        | ("Layout" | "make_layout") "(" _SHAPE? sum ["," _STRIDE? order] ")" -> layout
        | "ComposedLayout" "<" sum "," sum "," sum ">" -> composed
        | ("ComposedLayout" | "make_composed_layout") "(" sum "," sum "," sum ")" -> composed
        | "ComposedLayout" "(" sum "," sum "," _OFFSET sum ")" -> offset_last
        | "composition" "(" sum "," sum ["," sum] ")" -> composition
        | "Swizzle" "<" sum "," sum ["," sum] ">" -> swizzle
        | ("Swizzle" | "make_swizzle") "(" sum "," sum ["," sum] ")" -> swizzle
        | "decltype" "(" sum ")"
        | "smem_ptr_flag" -> flag | "smem_ptr_flag_bits" "<" INT ">" -> flag
        | INT -> number | "-" INT -> negative | UNKNOWN -> unknown | NAME -> name
        | ("Int" | "C" | "constant") "<" (_INTEGER ",")? sum ">" -> constant
        | _TUPLE "<" _list{{sum}} ">" -> group
        | _MAKE_TUPLE? "(" _list{{sum}} ")" -> group
        | "ScaledBasis" "<" sum ("," INT)+ ">" -> basis
        | "E" "<" _list{{INT}} ">" -> unit_basis
        | FUNCTION [template] ["(" arguments ")"] -> call
        | RECAST "(" sum ")" -> recast
        | SHARED_ATOM -> shared_atom | INSTRUCTION -> instruction | COPY_ATOM -> instruction
        | "MMA_Atom" "<" sum ">"
    template: "<" _list{{sum}} ">"
    arguments: _list{{argument}}
    argument: [KEYWORD] order
    ?order: sum | ORDER

    INT.1: /_?-?[0-9]+[uUlL]{{0,3}}/
    NAME: /[A-Za-z_]\w*((::|\.)[A-Za-z_]\w*)*/
    ORDER.2: /(Layout|Gen)(Left|Right|ColMajor|RowMajor)/
    UNKNOWN.2: /(unsigned +)?(long +long|long|u?int(32_t|64_t)?)\b( +int\b)?/
    FUNCTION.2: /({"|".join(calls.FUNCTIONS)})\b(?=\s*[<(])/
    RECAST.3: /recast_layout\s*<[^<>]*>/
    SHARED_ATOM.3: /(\w+::)*Layout_\w+_Atom(_Bits|\s*<[^<>]*>)/
        | /(\w+\.)*make_smem_layout_atom\s*\([^()]*\)/
    INSTRUCTION.3: /{names.CUTE}/
    COPY_ATOM.3: /Copy_Atom\s*{_NESTED}/
    KEYWORD.2: /[a-z_]\w*\s*=/
    _TUPLE.2: /(Shape|Stride|Step|Coord|Tile|tuple|ArithmeticTuple)(?=\s*<)/
    _MAKE_TUPLE.2: /make_(shape|stride|step|coord|tile|tuple)\b/
    _INTEGER.3: /int(32_t)?\b(?=\s*,)/
    _SHAPE.3: /shape\s*=/
    _STRIDE.3: /stride\s*=/
    _OFFSET.3: /offset\s*=/
    NOISE.4: /(cutlass(::|\.))?cute(::|\.)|tx\.(algebra\.)?|\{{\s*\}}/
        | /\bconst\b|\btypename\b|&|\((int|long)\)/
    %ignore NOISE
"""
EXAMPLE = "Layout<Shape<_4,_8>, Stride<_8,_1>> or tile_to_shape(Atom{}, Shape<_128,_64>{})"
_DECLARED = re.compile(
    r"\s*(?:[A-Za-z_](?:\w|::)*\s+){0,5}([A-Za-z_]\w*)\s*(?::\s*[\w.]+\s*)?=(?!=)"
)
_SET = re.compile(r"\b(\w+)\s*(?:(?:[-+*/%|&^]|<<|>>|//)?=(?!=)|\+\+|--)")
_WHOLE_MODE = ("_", "X", "Underscore", "None")


def _statements(text: str) -> Iterator[tuple[int, int]]:
    """Each ends at a semicolon, or at the end of a line on which all that was begun is complete."""
    start = depth = 0
    for mark in re.finditer(r"[(\[<]|[)\]>]|;|(?<![\s=,*+/-])[ \r]*+\n|\Z", text):
        depth += (mark[0] in ("(", "[", "<")) - (mark[0] in (")", "]", ">"))
        if mark[0] in (";", "") or (mark[0].isspace() and depth <= 0):
            if text[start : mark.start()].strip(" \r\n{}"):
                yield start, mark.start()
            start, depth = mark.end(), 0


def _set_again(statements: Iterable[str]) -> set[str]:
    """The names that differing statements set. Which of those holds takes running the code."""
    counts = Counter[str]()
    for statement in {each.strip() for each in statements}:
        for _ in range(limits.NESTING):
            statement = re.sub(r"\([^()]*\)", " ", statement)
        counts.update({*_SET.findall(statement), *_DECLARED.findall(statement)[:1]})
    return {name for name, count in counts.items() if count > 1}


@dataclass
class _Rules(parsing.Arithmetic):
    """The builder of a map from a C++ type or call, with a method for each rule of the grammar."""

    definitions: dict[str, tuple[int, int]] = dataclasses.field(default_factory=dict)
    known: dict[str, Any] = dataclasses.field(default_factory=dict)
    unsettled: set[str] = dataclasses.field(default_factory=set)
    depth: int = 0

    def parse(self, start: int, stop: int) -> Any:
        source = self.reading.source
        piece = Source(source.original, " " * start + source.text[start:stop])
        return parsing.parse(piece, GRAMMAR, EXAMPLE)

    def name(self, token: str) -> Any:
        """What the caller gave comes before what the text defines."""
        if token in self.reading.constants or token not in self.definitions:
            return None if token in _WHOLE_MODE else self.reading.named(token)
        if token in self.unsettled:
            raise Error(
                f"{token} is set more than once, and the code is not run to see which holds. Keep "
                f'one of them, or give a number, as in values={{"{token}": 8}}.'
            )
        if token not in self.known:
            if self.depth >= limits.NESTING // 4:
                raise Error(f"{token} is defined in terms of itself, or through too many names.")
            self.depth += 1
            self.known[token] = parsing.build(
                self.reading, self.parse(*self.definitions[token]), self
            )
            self.depth -= 1
        return self.known[token]

    def negative(self, token: str) -> int:
        return -self.number(token)

    def constant(self, value: object) -> int:
        return integer(parsing.unbracketed(value), "A constant")

    def unknown(self, token: Any) -> Any:
        if token.start_pos not in self.reading.known:
            raise Error(f"{token} is only known at run time. Write its value in its place.")
        return self.reading.value(parsing.unknown(token))

    def group(self, *parts: Tree) -> Tree:
        return parts

    template = arguments = group

    def argument(self, keyword: str | None, value: object) -> tuple[str | None, object]:
        return keyword and keyword.rstrip("= \r\n"), value

    def basis(self, scale: Tree, *path: str) -> str:
        return "@".join([str(scale), *(str(self.number(part)) for part in reversed(path))])

    def unit_basis(self, *path: str) -> str:
        return self.basis(1, *path)

    def flag(self, bits: str = "1") -> Pointer:
        name = f"b{self.number(bits)}"
        return Pointer(name if name == "b1" else self.reading.element_type(name))

    def layout(self, shape: Tree, stride: Tree) -> Layout:
        if isinstance(shape, Layout) and isinstance(stride, Layout):
            return Layout.of_modes([shape, stride])
        compact = Layout(shape, dtype=self.reading.dtype)
        if stride is None or str(stride).endswith(("Left", "ColMajor")):
            return compact
        if str(stride).endswith(("Right", "RowMajor")):
            stride = tree.refill(shape, tree.row_major(tree.leaves(shape)))
        return Layout(shape, stride, dtype=compact.dtype)

    def swizzle(self, bits: int, base: int, shift: int | None) -> Swizzle:
        return Swizzle(bits, base, bits if shift is None else shift)

    def composition(self, outer: Any, second: Any, third: Any) -> Map:
        if third is not None:
            return self.composed(outer, second, third)
        if isinstance(outer, Swizzle) or isinstance(second, Map):
            return self.composed(outer, None, second)
        return calls.composition(outer, second)

    def offset_last(self, outer: Any, inner: Any, offset: Any) -> Map:
        return self.composed(outer, offset, inner)

    def composed(self, outer: Any, middle: Any, inner: Any) -> Map:
        if not isinstance(outer, Map) or not isinstance(inner, Map) or inner.unbounded:
            raise Error(
                f"a layout or a swizzle comes first, and a layout last, not {brief(inner)}."
            )
        if middle is None:
            return composed.fused(outer, inner)
        if not isinstance(middle, Pointer):
            return composed.after(outer, composed.shifted(inner, middle))
        if not isinstance(outer, Swizzle):
            raise Error(f"smem_ptr_flag goes with a swizzle, not with {outer}.")
        return composed.behind_pointer(Pointer(middle.dtype, 0, outer), inner, self.reading.dtype)

    def call(self, name: str, template: Any, arguments: Any) -> Any:
        return calls.apply(name, [*((None, each) for each in template or ()), *(arguments or ())])

    def _element(self, written: str) -> str:
        """A type that the text does not define is the caller's dtype."""
        name = written.strip()
        if name in self.definitions:
            name = self.reading.source.text[slice(*self.definitions[name])].strip()
        if found := calls.element_type(name) or self.reading.dtype:
            return found
        raise Error(f'{name} is not a type that is known here. Say which, as in dtype="f16".')

    def recast(self, written: str, m: Any) -> Map:
        old, _, new = written[written.index("<") + 1 : -1].partition(",")
        return calls.recast_types(m, self._element(old), self._element(new))

    def shared_atom(self, written: str) -> Map:
        name = re.search(r"(K|MN)_(INTER|SW\d+(_32B)?)", written)
        element = re.split(r"[<,=]", written.rstrip(">), \r\n"))[-1]
        dtype = self.reading.element_type(self._element(element))
        return building.shared_atom(name[0] if name else written, str(dtype))

    def instruction(self, written: str) -> calls.Instruction:
        return calls.Instruction(str(written))


def read(reading: Reading) -> Any:
    """A map, or a tree of numbers."""
    original = reading.source.original
    cleaned = functools.partial(clean, original, is_python="cute." in original)
    whole, rules = cleaned(is_labelled=False), _Rules(reading)
    spans = list(_statements(whole.text))
    declared = [_DECLARED.match(whole.text, *span) for span in spans]
    reading.source, subject = cleaned(), (0, len(original))
    if any(declared[:-1]):
        reading.source, last = whole, declared[-1]
        subject = (last.end() if last else spans[-1][0], spans[-1][1])
        pairs = zip(declared[:-1], spans, strict=False)
        rules.definitions = {name[1]: (name.end(), stop) for name, (_, stop) in pairs if name}
        rules.unsettled = _set_again(whole.text[start:stop] for start, stop in spans[:-1])
    parsed = rules.parse(*subject)
    reading.settle(parsed)
    return parsing.build(reading, parsed, rules)
