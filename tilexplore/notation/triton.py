"""Triton's layout attributes, alone or as they stand in a TTGIR dump."""

import dataclasses
import re
from dataclasses import dataclass
from typing import Any

from tilexplore import dtypes, limits
from tilexplore.errors import Error, brief, integers
from tilexplore.maps import tree
from tilexplore.maps.base import Map
from tilexplore.notation import parsing, triton_registers, triton_shared
from tilexplore.notation.parsing import Reading
from tilexplore.notation.triton_attribute import Attribute

RECOGNISE = re.compile(r"[#!](ttg|triton_gpu|ttng)\.|\b(tensor|memdesc)<\s*\d+x")
GRAMMAR = r"""
    ?start: typed | attribute | ALIAS -> alias
    typed: _TYPE "<" SHAPE "," encoding ("," (ALIAS | KIND | "mutable" | ALLOCATION))* ">"
    ?encoding: attribute | ALIAS -> alias
    attribute: KIND "<" "{" _list{field}? "}" ("," field)* ">"
    field: NAME "=" value
    ?value: INT -> number | "true" -> yes | "false" -> no
          | "[" _list{value}? "]" -> group | encoding

    _TYPE: /tensor|!(ttg|tt|triton_gpu)\.memdesc/
    SHAPE: /([0-9]+x)+(!tt\.ptr<[^<>]*>|[A-Za-z]\w*)/
    ALLOCATION: /[0-9]+(x[0-9]+)*/
    KIND.2: /#(ttg|triton_gpu|ttng)\.\w+/
    ALIAS: /#\w+/
    NAME: /[A-Za-z]\w*/
    INT: /-?[0-9]+/
"""
EXAMPLE = "tensor<64xf32, #ttg.blocked<{sizePerThread = [2], threadsPerWarp = [32], ...}>>"
_DEFINITION = re.compile(r"(#\w+)\s*=\s*(?=#)")
_TYPED = re.compile(r"(\btensor|!\w+\.memdesc)\s*<\s*(\d+x)+(!tt\.ptr<[^<>]*>|\w+)\s*,")
_ENCODING = re.compile(r"#(?!loc\d*\b)[\w.]+")


def _end(text: str, start: int) -> int:
    """Where the attribute or type that starts here ends."""
    head = re.compile(r"[#!]?[\w.]+(\s*<)?").match(text, start)
    if head is None or head[1] is None:
        return head.end() if head else start
    depth = 1
    for bracket in re.compile("[<>]").finditer(text, head.end()):
        depth += 1 if bracket[0] == "<" else -1
        if not depth:
            return bracket.end()
    return len(text)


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
        piece = " " * start + source.text[start : _end(source.text, start)]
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

    def yes(self) -> bool:
        return True

    def no(self) -> bool:
        return False

    def group(self, *parts: object) -> tuple[object, ...]:
        return parts

    field = group

    def attribute(self, kind: str, *fields: tuple[str, object]) -> Attribute:
        return Attribute(kind.partition(".")[2], {str(name): value for name, value in fields})

    def typed(self, written: str, attribute: Attribute, *rest: Any) -> Map:
        extents, element = re.split(r"x(?=\D)", written, maxsplit=1)
        shape = tuple(map(int, extents.split("x")))
        dtype = self.reading.element_type("b64" if element[0] == "!" else dtypes.name_of(element))
        allocated = [tuple(map(int, part.split("x"))) for part in rest if part.type == "ALLOCATION"]
        whole = allocated[0][-len(shape) :] if allocated else shape
        if any(part > extent for part, extent in zip(shape[::-1], whole[::-1], strict=False)):
            raise Error(f"The shape {shape} does not fit in its allocation, {whole}.")
        if whole == shape or len(whole) != len(shape):
            return _build(attribute, shape, dtype)
        # A view into a larger allocation has that allocation's layout. Its type omits its origin.
        return _build(attribute, whole, dtype)[tuple(map(slice, shape))]


def _build(attribute: Attribute, shape: tuple[int, ...], dtype: str | None) -> Map:
    if not 0 < len(shape) <= 8 or tree.size(shape) > 2**40:
        raise Error(
            f"A Triton tensor may have 1 to 8 axes and 2**40 cells, but got {brief(shape)}."
        )
    if attribute.kind in triton_shared.KINDS:
        return triton_shared.build(attribute, shape, dtype)
    if attribute.kind in triton_registers.KINDS:
        return triton_registers.build(attribute, shape, dtype)
    known = ", ".join([*triton_registers.KINDS, *triton_shared.KINDS])
    raise Error(f"{attribute.kind} is not a layout that tilexplore reads. It reads {known}.")


def _subject(reading: Reading, aliases: dict[str, int]) -> int:
    """Where the layout to read starts: the last type, or attribute, or else the last alias."""
    rest = reading.source.text
    for definition in _DEFINITION.finditer(rest):
        start, end = definition.start(), _end(rest, definition.end())
        rest = rest[:start] + " " * (end - start) + rest[end:]
    if starts := [use.start() for use in _TYPED.finditer(rest)]:
        # An operation's result is the last type on its line. Different results are ambiguous.
        last_on_line = {rest.rfind("\n", 0, start): start for start in starts}.values()
        results = {
            " ".join(rest[start : _end(rest, start)].split()): start for start in last_on_line
        }
        if len(results) > 1:
            raise Error(
                f"This text has {len(results)} layouts, such as "
                f"{' and '.join(map(brief, list(results)[:2]))}. "
                "Keep the alias lines, and only the line or the type that you want."
            )
        return starts[-1]
    if plain := re.search(r"\btensor<\d[^<>,]*>", rest):
        raise reading.source.error(
            plain.start(), "this type has no layout attribute. Use a line of TTGIR."
        )
    if bare := _ENCODING.search(rest):
        return bare.start()
    layouts = [
        at
        for at in aliases.values()
        if reading.source.text[: _end(reading.source.text, at)].endswith(">")
    ]
    if not layouts:
        raise Error(
            f"{brief(reading.source.text.strip())} has no layout attribute. "
            f"One looks like {EXAMPLE}"
        )
    return layouts[-1]


def read(reading: Reading) -> Map:
    definitions = list(_DEFINITION.finditer(reading.source.text))
    if len(definitions) > 1000:
        raise Error(f"A text may define 1,000 aliases, but this has {len(definitions):,}.")
    aliases = {definition[1]: definition.end() for definition in definitions}
    found = _Rules(reading, aliases).read_at(_subject(reading, aliases))
    shape, reading.shape = reading.shape, None
    if isinstance(found, Map):
        given = found.target or found.extents
        if shape is not None and tree.modes(shape) != given:
            raise Error(f"The text has shape {given}, but shape={shape} was given. Drop shape=.")
        return found
    if shape is None:
        raise Error(
            f"A {found.kind} attribute needs the tensor's shape. Pass shape=(128, 64), or write "
            "it inside a type: tensor<128x64xf16, ...>."
        )
    return _build(found, integers(shape, "An extent"), reading.dtype)
