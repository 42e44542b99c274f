"""What the grammars share: running the parser, pointing at mistakes, and values for `?`."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import lark

from tilexplore import dtypes, limits
from tilexplore.errors import Error, integer
from tilexplore.maps import tree
from tilexplore.maps.tree import Tree
from tilexplore.notation.source import Source

COMMON = r"""
    %ignore /\s+/
    _list{item}: item ("," item)* ","?
"""
_WORDS = {"$END": "the end", "INT": "a number", "LEAF": "a number", "UNKNOWN": "a number"}


class MissingValues(Error):
    """The refusal of a text that has a `?` or a named constant, when no value was given."""

    __module__ = "tilexplore"


@dataclass(frozen=True)
class Unknown:
    """A `?`: a number known only at run time, and a multiple of `divisor`."""

    position: int
    divisor: int = 1
    suffix: str = ""


@dataclass
class Reading:
    """One text being read, and what the caller gave beside it."""

    source: Source
    shape: Tree = None
    dtype: str | None = None
    values: Sequence[int] | None = None
    constants: Mapping[str, int] = field(default_factory=dict)
    known: dict[int, int] = field(default_factory=dict)

    def named(self, name: str) -> int:
        """The value that the caller gave for a constant, with or without its namespace."""
        for spelling in (name, re.split(r"\.|::", name)[-1]):
            if spelling in self.constants:
                return self.constants[spelling]
        raise MissingValues(
            f'{name} has no value in this text. Give one, as in values={{"{name}": 64}}.'
        )

    def element_type(self, stated: str | None) -> str | None:
        """The text's own dtype, or the caller's. If both are there they must agree."""
        if stated is None or self.dtype is None:
            return self.dtype or stated
        width_only = re.fullmatch(r"b\d+", stated)
        if stated == self.dtype or (width_only and dtypes.bits_of(self.dtype) == int(stated[1:])):
            return self.dtype
        raise Error(f"The text says {stated}, but dtype={self.dtype!r}. Drop one of the two.")

    def settle(self, parsed: lark.Tree[lark.Token]) -> None:
        """Give each `?` a value: from `shape` where it is an extent, else from `values`."""
        layouts = sorted(parsed.find_data("layout"), key=lambda node: node.meta.start_pos)
        written = [child for last in layouts[-1:] for child in last.children]
        extents = next((_extents(node) for node in written if isinstance(node, lark.Tree)), ())
        if self.shape is not None and tree.congruent(tree.modes(extents), tree.modes(self.shape)):
            pairs = zip(tree.leaves(extents), tree.leaves(self.shape), strict=True)
            self.known |= {e.position: value for e, value in pairs if isinstance(e, Unknown)}
        marks = sorted(map(unknown, parsed.scan_values(_is_unknown)), key=lambda u: u.position)
        missing = [mark for mark in marks if mark.position not in self.known]
        values = self.values or ()
        if missing and len(values) != len(missing):
            example = ", ".join(str(max(mark.divisor, 8)) for mark in missing)
            error = self.source.error(
                missing[0].position,
                f"a ? is only known at run time, so there are no offsets yet. Give {len(missing)} "
                f"value{'s' * (len(missing) > 1)}, left to right, as in values=[{example}] (or "
                "--values).",
            )
            raise MissingValues(*error.args)
        self.known |= {mark.position: value for mark, value in zip(missing, values, strict=False)}
        self.values = None if missing else self.values
        for mark in marks:
            if (value := self.known[mark.position]) % mark.divisor:
                problem = f"this ? is a multiple of {mark.divisor}, and {value} is not."
                raise self.source.error(mark.position, problem)

    def value(self, leaf: Any) -> Any:
        if not isinstance(leaf, Unknown):
            return leaf
        return (
            f"{self.known[leaf.position]}{leaf.suffix}"
            if leaf.suffix
            else self.known[leaf.position]
        )


def unbracketed(value: object) -> object:
    """In CuTe, (4) is a tuple of one. In a sum it is the number."""
    return unbracketed(value[0]) if isinstance(value, tuple) and len(value) == 1 else value


@dataclass
class Arithmetic:
    """The rules for whole numbers that are written as sums and products."""

    reading: Reading

    def number(self, token: str) -> int:
        return int(token.lstrip("_").rstrip("uUlL"))

    def _worked(self, sign: str, left: object, right: object) -> int:
        a, b = (integer(unbracketed(each), f"Each side of {sign}") for each in (left, right))
        if sign == "/" and (not b or min(a, b) < 0):
            raise Error(f"{a} cannot be divided by {b}: both must be positive.")
        value = a // b if sign == "/" else {"+": a + b, "-": a - b, "*": a * b}[sign]
        if abs(value) > limits.MAGNITUDE:
            raise Error(f"{a} {sign} {b} is past the limit of 2**62.")
        return value

    plus = functools.partialmethod(_worked, "+")
    minus = functools.partialmethod(_worked, "-")
    times = functools.partialmethod(_worked, "*")
    over = functools.partialmethod(_worked, "/")


def _extents(node: Any) -> Tree:
    """The nesting of a written shape, with an Unknown for each `?`."""
    if node.data == "group":
        return tuple(map(_extents, node.children))
    return unknown(node.children[0]) if node.data == "unknown" else 0


def _is_unknown(token: object) -> bool:
    return isinstance(token, lark.Token) and token.type == "UNKNOWN"


def unknown(token: Any) -> Unknown:
    divisor = re.search(r"div\s*=\s*([1-9]\d*)", token)
    suffix = re.search(r"(@\d+)*$", token)
    return Unknown(token.start_pos, int(divisor[1]) if divisor else 1, suffix[0] if suffix else "")


@functools.cache
def _parser(grammar: str, start: str) -> lark.Lark:
    return lark.Lark(grammar + COMMON, parser="lalr", start=start, propagate_positions=True)


def parse(
    source: Source, grammar: str, example: str, start: str = "start"
) -> lark.Tree[lark.Token]:
    parser = _parser(grammar, start)
    try:
        return parser.parse(source.text)
    except (lark.UnexpectedToken, lark.UnexpectedCharacters) as failure:
        ended = isinstance(failure, lark.UnexpectedToken) and failure.token.type == "$END"
        position = len(source.text.rstrip()) if ended else failure.pos_in_stream or 0
        word = re.match(r"\w{1,20}|.", source.text[position:])
        found = "the text ends" if ended or not word else f"found {word[0]!r}"
        state: Any = failure.interactive_parser
        options = sorted({_spell(parser, name) for name in state.accepts()})
        wanted = " or ".join(options) if len(options) <= 4 else "more of the layout"
        problem = f"expected {wanted}, but {found}. This notation looks like {example}"
        raise source.error(position, problem) from None


def _spell(parser: lark.Lark, terminal: str) -> str:
    if terminal in _WORDS:
        return _WORDS[terminal]
    pattern = parser.get_terminal(terminal).pattern
    return (
        repr(pattern.value)
        if pattern.type == "str"
        else "the " + terminal.strip("_").lower().replace("_", " ")
    )


def build(reading: Reading, parsed: Any, rules: object, depth: int = 0) -> Any:
    """Evaluate bottom up, by the method of `rules` named for each node. Refusals point at it."""
    if not isinstance(parsed, lark.Tree):
        return parsed
    position = getattr(parsed.meta, "start_pos", 0)
    if depth > 4 * limits.NESTING:  # a long sum nests without brackets
        raise reading.source.error(position, f"a sum may have {limits.NESTING} terms at most.")
    children = [build(reading, child, rules, depth + 1) for child in parsed.children]
    rule: Callable[..., Any] = getattr(rules, parsed.data)
    try:
        return rule(*children)
    except Error as error:
        if str(error).endswith("^"):  # it points at its own place already
            raise
        pointed = reading.source.error(position, str(error))
        raise (MissingValues(*pointed.args) if type(error) is MissingValues else pointed) from None
