"""Furiosa's mapping expressions: `axes![A = 16, B = 5]; m![A / 4, B # 8, A % 4]`."""

import math
import operator
import re
from collections.abc import Callable
from collections.abc import Mapping as Names
from typing import Any, NamedTuple

from tilexplore import limits
from tilexplore.errors import Error, brief, integer
from tilexplore.maps import digits as forms
from tilexplore.maps.digits import BOTTOM, TOP, ZERO, Axis, Digit
from tilexplore.maps.layout import Layout
from tilexplore.maps.mapping import Mapping, Sliding, Term
from tilexplore.notation import parsing
from tilexplore.notation.parsing import Reading
from tilexplore.notation.source import clean

EXAMPLE = "axes![A = 16, B = 5]; m![A / 4, B # 8, A % 4]"
GRAMMAR = r"""
    start: _statement* (_M "[" terms "]" | terms) ";"?
    index: _statement* _I "[" [entry ("," entry)* ","?] "]" ";"?
    _statement: axes ";"? | constant ";" | alias ";"
    axes: _AXES "[" _list{declared}? "]"
    declared: NAME "=" LITERAL
    constant: _CONST NAME ":" _TYPE_NAME "=" sum
    alias: _TYPE NAME "=" _M "[" terms "]"
    entry: term ("," term)* ":" sum
    terms: _list{term}
    ?term: atom | term OPERATOR count -> cut
    ?atom: NAME -> axis | INT -> copies | "(" terms ")" | "[" terms "]" | "{" NAME "}" -> escape
         | "$" "(" _list{slide} ")" -> window
    slide: term ":" count
    ?count: INT -> literal | "{" sum "}"
    ?sum: product | sum "+" product -> add | sum "-" product -> sub
    ?product: factor | product "*" factor -> mul | product "/" factor -> div
            | product "%" factor -> mod
    ?factor: LITERAL -> literal | NAME -> named | NAME "::" "SIZE" -> size | "(" sum ")"
    OPERATOR: /#\s*\{\s*[*!0]\s*\}|[\/%=#]/
    NAME: /[A-Z]\w*/
    INT: /[0-9]{1,19}(?!\w)/
    LITERAL: /(0[xob][0-9a-fA-F_]{1,80}|[0-9][0-9_]{0,24})([ui](8|16|32|64|size))?/
    _M: /m\s*!/
    _I: /i\s*!/
    _AXES: /axes\s*!/
    _CONST: /(pub\s+)?const\b/
    _TYPE: /(pub\s+)?type\b/
    _TYPE_NAME: /[ui](8|16|32|64|size)/
"""
_PADDINGS = {"#": TOP, "#{*}": TOP, "#{0}": ZERO, "#{!}": BOTTOM}


class Slid(NamedTuple):
    """A window, with the stride of each of its terms."""

    text: str
    parts: tuple[tuple[Term, int], ...]

    @property
    def size(self) -> int:
        return 1 + sum((forms.size_of(term.digits) - 1) * stride for term, stride in self.parts)


Terms = tuple[Term | Slid, ...]


def _one(terms: Terms) -> Term:
    plain = [term for term in terms if isinstance(term, Term)]
    if len(plain) < len(terms):
        raise Error("a sliding window cannot be cut, padded or slid. Do that to its terms.")
    text = ", ".join(term.text for term in plain)
    return Term(
        f"[{text}]" if len(plain) > 1 else text, tuple(d for term in plain for d in term.digits)
    )


class Rules:
    """The builder of an NPU mapping from its text, with a method for each rule of the grammar.

    Each rule for a mapping gives its list of terms. `used` collects the axes that it names.
    """

    def __init__(self, names: Names[str, object]) -> None:
        self.sizes = {
            name: integer(value, f"The size of {name}", least=1)
            for name, value in names.items()
            if not isinstance(value, Mapping | str)
        }
        self.constants = dict(self.sizes)
        self.given = {name: value for name, value in names.items() if name not in self.sizes}
        self.aliases: dict[str, tuple[Terms, set[str]]] = {}
        self.used: set[str] = set()

    def _declare(self, name: str, size: int) -> None:
        if size < 1 or self.sizes.setdefault(name, size) != size:
            raise Error(f"{name} = {size}, but an axis has one size, of at least 1.")

    def declared(self, name: str, literal: str) -> str:
        self._declare(str(name), self.literal(literal))
        return str(name)

    def axes(self, *names: str) -> None:
        if twice := [name for name in names if names.count(name) > 1]:
            raise Error(f"{twice[0]} is declared twice. Declare it once.")

    def constant(self, name: str, value: int) -> None:
        self.constants[str(name)] = value

    def alias(self, name: str, terms: Terms) -> None:
        self.aliases[str(name)], self.used = (terms, self.used), set()

    def literal(self, text: str) -> int:
        digits = re.sub(r"[ui](8|16|32|64|size)$|_", "", text)
        try:
            return int(digits, 0 if digits[1:2].isalpha() else 10)
        except ValueError:
            raise Error(f"{text} is not a number.") from None

    def named(self, name: str) -> int:
        if name not in self.constants:
            raise Error(
                f"{name} is no constant. Pass {name}=4; the size of an axis is {name}::SIZE."
            )
        return self.constants[name]

    def size(self, name: str) -> int:
        used = set(self.used)
        size, self.used = forms.size_of(_one(self.escape(name)).digits), used
        return size

    @staticmethod
    def _arithmetic(function: Callable[[int, int], int], a: int, b: int) -> int:
        result = function(a, b) if b or function not in (operator.floordiv, operator.mod) else -1
        if not 0 <= result <= limits.MAGNITUDE:
            raise Error("this constant is negative, too large, or divided by 0.")
        return int(result)

    def add(self, a: int, b: int) -> int:
        return self._arithmetic(operator.add, a, b)

    def sub(self, a: int, b: int) -> int:
        return self._arithmetic(operator.sub, a, b)

    def mul(self, a: int, b: int) -> int:
        return self._arithmetic(operator.mul, a, b)

    def div(self, a: int, b: int) -> int:
        return self._arithmetic(operator.floordiv, a, b)

    def mod(self, a: int, b: int) -> int:
        return self._arithmetic(operator.mod, a, b)

    def axis(self, name: str) -> Terms:
        if name not in self.sizes:
            way = (
                f"write {{{name}}}"
                if name in {*self.given, *self.aliases}
                else f"pass {name}=8, or start with axes![{name} = 8];"
            )
            raise Error(f"the axis {name} is not declared. To use it, {way}")
        self.used.add(str(name))
        size = self.sizes[name]
        return (Term(str(name), forms.busy([Digit(size, Axis(str(name), size))])),)

    def copies(self, count: str) -> Terms:
        if not int(count):
            raise Error("a mapping has at least one position. The identity is 1.")
        return (Term(str(int(count)), forms.busy([Digit(int(count), None)])),)

    def escape(self, name: str) -> Terms:
        if name in self.given:
            m = self.given.pop(name)
            m = m if isinstance(m, Mapping) else as_mapping(m, self.given | self.sizes)
            for axis in m.axes:
                self._declare(*axis)
            self.aliases[str(name)] = m.terms, set(m.outputs)
        if name not in self.aliases:
            return self.axis(name)
        self.used |= self.aliases[name][1]
        return self.aliases[name][0]

    def terms(self, *lists: Terms) -> Terms:
        terms = tuple(term for each in lists for term in each)
        longest = limits.TEXT_LENGTH // 10
        if len(terms) > limits.LEAVES or sum(len(term.text) for term in terms) > longest:
            raise Error(
                f"a mapping may have {limits.LEAVES} terms and {longest:,} characters, written out."
            )
        return terms

    def cut(self, operand: Terms, symbol: str, count: int) -> Terms:
        (text, digits), symbol = _one(operand), "".join(symbol.split())
        size = forms.size_of(digits)
        if symbol in "/%" and (not count or size % count):
            raise Error(
                f"{count} does not divide {text}, which has size {size}. Pad it first, as in "
                f"{text} # {-(-size // (count or 1)) * (count or 1)}."
            )
        if not count or (symbol == "=" and count > size) or (symbol in _PADDINGS and count < size):
            rule = (
                f"the number after # is the total with the padding, so at least {size}"
                if symbol in _PADDINGS
                else f"= only shortens, to between 1 and {size}"
            )
            raise Error(f"{text} has size {size}, so it cannot become {count}: {rule}.")
        cuts = {"/": forms.strided, "%": forms.modulo, "=": forms.resized}
        result = (
            cuts[symbol](digits, count)
            if symbol in cuts
            else forms.padded(digits, count, _PADDINGS[symbol])
        )
        if any(group.depth > limits.NESTING for group in forms.groups_in(result)):
            raise Error(f"paddings and cuts may nest {limits.NESTING} deep.")
        return (Term(f"{text} {symbol.replace('{*}', '')} {count}", forms.busy(result)),)

    def slide(self, terms: Terms, stride: int) -> tuple[Term, int]:
        return _one(terms), stride

    def window(self, *parts: tuple[Term, int]) -> Terms:
        return (Slid(f"$({', '.join(f'{term.text}:{stride}' for term, stride in parts)})", parts),)

    def _axes(self) -> tuple[Axis, ...]:
        return tuple(Axis(*each) for each in self.sizes.items() if each[0] in self.used)

    def start(self, *statements: Any) -> Mapping | Sliding:
        terms: Terms = statements[-1]
        if all(isinstance(term, Term) for term in terms):
            return Mapping(terms, self._axes())  # type: ignore[arg-type]
        windows = [
            each if isinstance(each, Slid) else Slid(each.text, ((each, 1),)) for each in terms
        ]
        weights = [math.prod(each.size for each in windows[n + 1 :]) for n in range(len(windows))]
        parts = [
            (term, stride * weight)
            for each, weight in zip(windows, weights, strict=True)
            for term, stride in each.parts
        ]
        placement = Layout(
            tuple(forms.size_of(term.digits) for term, _ in parts),
            tuple(stride for _, stride in parts),
        )
        return Sliding(
            Mapping(tuple(term for term, _ in parts), self._axes()),
            placement,
            ", ".join(each.text for each in terms),
        )

    def entry(self, *children: Any) -> tuple[Term, int]:
        term, value = _one(self.terms(*children[:-1])), children[-1]
        if value >= forms.size_of(term.digits):
            raise Error(
                f"{term.text} has {forms.size_of(term.digits)} positions, so none is {value}."
            )
        return term, value

    def index(self, *children: Any) -> Any:
        entries, position = [each for each in children if each], 0
        for term, value in entries:
            position = position * forms.size_of(term.digits) + value
        return Mapping(tuple(term for term, _ in entries), self._axes())(position)


def read(reading: Reading, names: Names[str, object] | None = None, start: str = "start") -> Any:
    if len(re.findall(r"[/%=#*+-]", reading.source.text)) > limits.LEAVES:
        raise Error(
            f"A mapping's text may have {limits.LEAVES} operators. Leave out what it does not use."
        )
    parsed = parsing.parse(reading.source, GRAMMAR, EXAMPLE, start)
    result = parsing.build(reading, parsed, Rules(names or {}))
    return result.with_dtype(reading.dtype) if reading.dtype else result


def _text(text: object, names: Names[str, object]) -> Reading:
    if not isinstance(text, str):
        raise Error(f'A mapping is text, such as "A / 4, B # 8", not {brief(text)}.')
    if lower := [name for name in names if not re.fullmatch(r"[A-Z]\w*", name)]:
        raise Error(f"{lower[0]} is no name for an axis: those start with an upper-case letter.")
    return Reading(clean(text, is_mapping=True))


def mapping(text: str, /, **names: object) -> Mapping | Sliding:
    """Read an NPU mapping: from a position in a buffer to a cell, or to None for padding.

    >>> p = mapping("A / 4, B # 8, A % 4", A=16, B=5)
    >>> p.size, p(9), p(21)
    (128, {'A': 1, 'B': 2}, None)

    A number among `names` is an axis's size or a constant. Text or a mapping is for `{Name}`.
    """
    found: Mapping | Sliding = read(_text(text, names), names)
    return found


def index(text: str, /, **names: object) -> dict[str, int] | None:
    """The cell that an `i![...]` names.

    >>> index("i![A / 4: 3, A % 4: 1]", A=16)
    {'A': 13}
    """
    cell: dict[str, int] | None = read(_text(text, names), names, "index")
    return cell


def as_mapping(given: Any, names: Names[str, object] | None = None) -> Mapping:
    m = given if isinstance(given, Mapping | Sliding) else mapping(given, **(names or {}))
    if isinstance(m, Sliding):
        raise Error(
            f"{m} has a sliding window, so a position holds several cells, and no buffer can be "
            "laid out by it."
        )
    return m
