"""Triton's layout attributes, alone or as they stand in a TTGIR dump."""

import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tilexplore import dtypes, limits
from tilexplore.errors import Error, brief
from tilexplore.maps import slots, tree
from tilexplore.maps.base import Map
from tilexplore.notation import parsing
from tilexplore.notation.parsing import Reading
from tilexplore.notation.source import end_of
from tilexplore.notation.triton import build, tensor_memory
from tilexplore.notation.triton.attribute import Attribute

RECOGNISE = re.compile(r"[#!](ttg|triton_gpu|ttng|gluon)\.|\b(tensor|memdesc|tensordesc)<\s*\d+x")
GRAMMAR = r"""
    ?start: typed | attribute | ALIAS -> alias
    typed: _TYPE "<" SHAPE "," encoding ("," (ALIAS | KIND | "mutable" | ALLOCATION))* ">"
    ?encoding: attribute | ALIAS -> alias
    attribute: KIND ("<" gaps? ("{" _list{field}? "}" ("," field)* | _list{field})? ">")?
    gaps: "[" _list{gap} "]"
    gap: INT ":" "+" INT
    field: NAME "=" value | NAME "=" "{" _list{field}? "}" -> nested
    ?value: INT -> number | NAME -> word | "[" _list{value}? "]" -> group | encoding

    _TYPE: /tensor|!\w+\.(memdesc|tensordesc\w*)/
    SHAPE: /([0-9]+x)+(!tt\.ptr<[^<>]*>|[A-Za-z]\w*)/
    ALLOCATION: /[0-9]+(x[0-9]+)*/
    KIND.2: /#(ttg|triton_gpu|ttng|gluon)\.\w+/
    ALIAS: /#\w+/
    NAME: /[A-Za-z]\w*/
    INT: /-?[0-9]+/
"""
EXAMPLE = "tensor<64xf32, #ttg.blocked<{sizePerThread = [2], threadsPerWarp = [32], ...}>>"
DEFINITION = re.compile(r"(#\w+)\s*=\s*(?=#)")
# The start of a type that has a layout, with its extents and its element.
TYPED = re.compile(
    r"(?:\btensor|!\w+\.(?:memdesc|tensordesc\w*))\s*<\s*((?:\d+x)+)(!tt\.ptr<[^<>]*>|\w+)\s*,"
)
_ENCODING = re.compile(r"#(?!loc\d*\b)[\w.]+")
_BARRIER = re.compile(r"!\w+\.memdesc<(\d{1,2}x){1,2}i64\b")


def subject_of(operation: str, types: Sequence[str]) -> int:
    """Which of the types on an operation's line is the one that it makes, or works on."""
    if "tc_gen5_mma" in operation and len(types) > 2:
        return 2  # the accumulator, after A and B
    tiles = [n for n, each in enumerate(types) if not _BARRIER.match(each)]
    return tiles[-1] if tiles else len(types) - 1


@dataclass
class _Rules:
    """The builder of a map from Triton's text, with a method for each rule of the grammar.

    An alias is read only when it is used, so the rest of a dump may be anything.
    """

    reading: Reading
    aliases: dict[str, int]
    seen: dict[str, Any] = dataclasses.field(default_factory=dict)

    def read_at(self, start: int) -> Any:
        source = self.reading.source
        piece = " " * start + source.text[start : end_of(source.text, start)]
        parsed = parsing.parse(dataclasses.replace(source, text=piece), GRAMMAR, EXAMPLE)
        return parsing.build(self.reading, parsed, self)

    def alias(self, name: str) -> Any:
        if name not in self.aliases:
            raise Error(
                f"{name} is not defined. "
                f"Paste its line, '{name} = #ttg...', from the top of the dump."
            )
        if name not in self.seen:
            if len(self.seen) >= limits.NESTING:
                raise Error(f"A layout may use {limits.NESTING} aliases at most.")
            self.seen[name] = None
            self.seen[name] = self.read_at(self.aliases[name])
        if self.seen[name] is None:
            raise Error(f"{name} is defined in terms of itself.")
        return self.seen[name]

    def number(self, token: str) -> int:
        return int(token)

    def word(self, token: str) -> bool | str:
        return {"true": True, "false": False}.get(token, str(token))

    def group(self, *parts: object) -> tuple[object, ...]:
        return parts

    field = group

    def nested(self, name: str, *fields: tuple[str, object]) -> tuple[str, Attribute]:
        return name, self.attribute(f".{name}", *fields)

    def gap(self, *numbers: str) -> tuple[int, ...]:
        return tuple(map(int, numbers))

    def gaps(self, *pairs: object) -> tuple[str, object]:
        return "gaps", pairs

    def attribute(self, kind: str, *fields: tuple[str, object]) -> Attribute:
        return Attribute(kind.partition(".")[2], {str(name): value for name, value in fields})

    def typed(self, written: str, attribute: Attribute, *rest: Any) -> Map:
        extents, element = re.split(r"x(?=\D)", written, maxsplit=1)
        shape = tuple(map(int, extents.split("x")))
        dtype = self.reading.element_type(element_name(element))
        allocated = [tuple(map(int, part.split("x"))) for part in rest if part.type == "ALLOCATION"]
        whole = allocated[0][-len(shape) :] if allocated else shape
        if any(part > extent for part, extent in zip(shape[::-1], whole[::-1], strict=False)):
            raise Error(f"The shape {shape} does not fit in its allocation, {whole}.")
        if whole == shape or len(whole) != len(shape) or attribute.kind in tensor_memory.KINDS:
            return build.build(attribute, shape, dtype)
        # A view into a larger allocation has that allocation's layout. Its type omits its origin.
        found = build.build(attribute, whole, dtype)
        return found if slots.is_memory(found) else found[tuple(map(slice, shape))]


def element_name(element: str) -> str:
    """MLIR's name of an element as a dtype. Pointers and indices have 64 bits."""
    if element[0] == "!" or element == "index":
        return "b64"
    if (width := re.fullmatch(r"i(\d+)", element)) and int(width[1]) > 64:
        return f"b{width[1]}"
    return dtypes.name_of(re.sub(r"^(u)i|^s(i)", r"\1\2", element))


def _subject(reading: Reading, aliases: dict[str, int]) -> int:
    """Where the layout to read starts: the last type, or attribute, or else the last alias."""
    rest = reading.source.text
    for definition in DEFINITION.finditer(rest):
        start, end = definition.start(), end_of(rest, definition.end())
        rest = rest[:start] + " " * (end - start) + rest[end:]
    lines: dict[int, list[int]] = {}
    for use in TYPED.finditer(rest):
        lines.setdefault(rest.rfind("\n", 0, use.start()) + 1, []).append(use.start())
    if lines:
        chosen = (
            starts[subject_of(rest[line : starts[0]], [rest[at : at + 40] for at in starts])]
            for line, starts in lines.items()
        )
        results = {" ".join(rest[start : end_of(rest, start)].split()): start for start in chosen}
        if len(results) > 1:
            raise Error(
                f"This text has {len(results)} layouts, such as "
                f"{' and '.join(map(brief, list(results)[:2]))}. "
                "tx.explore(text) opens them all, and tx.layouts(text) lists them."
            )
        return results.popitem()[1]
    if plain := re.search(r"\btensor<\d[^<>,]*>", rest):
        raise reading.source.error(
            plain.start(), "this type has no layout attribute. Use a line of TTGIR."
        )
    if bare := _ENCODING.search(rest):
        return bare.start()
    layouts = [
        at
        for at in aliases.values()
        if reading.source.text[: end_of(reading.source.text, at)].endswith(">")
    ]
    if not layouts:
        raise Error(
            f"{brief(reading.source.text.strip())} has no layout attribute. "
            f"One looks like {EXAMPLE}"
        )
    return layouts[-1]


def read(reading: Reading) -> Map:
    definitions = list(DEFINITION.finditer(reading.source.text))
    if len(definitions) > 1000:
        raise Error(f"A text may define 1,000 aliases, but this has {len(definitions):,}.")
    aliases = {definition[1]: definition.end() for definition in definitions}
    found = _Rules(reading, aliases).read_at(_subject(reading, aliases))
    if not isinstance(found, Map):
        own = found.fields.get("shape")
        return build.with_given_shape(found, reading, own if isinstance(own, tuple) else None)
    given, shape, reading.shape = found.target or found.extents, reading.shape, None
    if shape is not None and tree.modes(shape) != given:
        raise Error(f"The text has shape {given}, but shape={shape} was given. Drop shape=.")
    return found
