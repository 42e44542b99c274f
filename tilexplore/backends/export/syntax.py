"""Generated code is a syntax tree. Users' text enters it only as names, constants and comments."""

import ast
import builtins
import functools
import keyword
import operator
import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from types import EllipsisType
from typing import Any, NoReturn, TypeAlias

import numpy as np


class Quoted(str):
    """A string that prints in double quotes, where that needs no other escapes."""

    def __repr__(self) -> str:
        usual = str.__repr__(self)
        return usual if '"' in self or "'" in self else f'"{usual[1:-1]}"'


def _operator(symbol: str, *, reflected: bool = False) -> Callable[["Code", object], Any]:
    """The method gives a Code, or the number 0."""

    def operate(self: "Code", other: object) -> Any:
        left, right = (other, self) if reflected else (self, other)
        is_plain = isinstance(other, int | np.integer)
        if (
            is_plain
            and other == 0
            and (symbol in "+|^" or (symbol in ("-", ">>") and not reflected))
        ):
            return self
        if is_plain and other == 1 and (symbol == "*" or (symbol == "//" and not reflected)):
            return self
        if is_plain and other == 0 and symbol == "*":
            return 0
        if symbol == "+" and isinstance(other, int | np.integer) and other < 0:
            return self - -other
        inner = self.node
        if symbol == "//" and is_plain and not reflected and isinstance(inner, ast.BinOp):
            by = getattr(inner.right, "value", None)
            if isinstance(inner.op, ast.FloorDiv) and isinstance(by, int):
                return Code(inner.left) // operator.mul(by, other)
        if other is True and symbol == "&":
            return self
        return code(f"_ {symbol} _", left, right)

    return operate


class Code:
    """An expression. Its operators are those of whole numbers, so a map applies to it too."""

    __array_ufunc__ = None

    def __init__(self, node: ast.expr) -> None:
        self.node = node

    def __str__(self) -> str:
        return ast.unparse(self.node)

    def __bool__(self) -> NoReturn:
        raise TypeError("Generated code has no value yet.")

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("Generated code is no array yet.")

    def __array_function__(
        self, function: object, _: object, arguments: Iterable[object], __: object
    ) -> object:
        return code("np.where(_, _, _)", *arguments) if function is np.where else NotImplemented

    def __divmod__(self, other: "Term") -> tuple["Term", "Term"]:
        return self // other, self % other

    __add__, __radd__ = _operator("+"), _operator("+", reflected=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", reflected=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", reflected=True)
    __and__, __rand__ = _operator("&"), _operator("&", reflected=True)
    __or__, __ror__ = _operator("|"), _operator("|", reflected=True)
    __xor__, __rxor__ = _operator("^"), _operator("^", reflected=True)
    __floordiv__, __rfloordiv__ = _operator("//"), _operator("//", reflected=True)
    __truediv__, __mod__ = _operator("/"), _operator("%")
    __lshift__, __rshift__ = _operator("<<"), _operator(">>")
    __lt__, __le__, __gt__, __ge__ = map(_operator, ("<", "<=", ">", ">="))
    __eq__, __ne__ = _operator("=="), _operator("!=")


# A number, or the code that gives one.
Term: TypeAlias = Code | int


def node_of(value: object) -> ast.expr:
    if isinstance(value, Code):
        # ast.unparse remembers precedence by node, so none may stand in two places.
        copy: ast.expr = _filled(value.node, None)
        return copy
    if isinstance(value, tuple | list):
        items = list(map(node_of, value))
        return (
            ast.Tuple(items, ast.Load())
            if isinstance(value, tuple)
            else ast.List(items, ast.Load())
        )
    if isinstance(value, dict):
        return ast.Dict(list(map(node_of, value)), list(map(node_of, value.values())))
    if isinstance(value, slice):
        return ast.Slice(
            *(None if end is None else node_of(end) for end in (value.start, value.stop))
        )
    value = value.item() if isinstance(value, np.generic | np.ndarray) else value
    if isinstance(value, int | float) and str(value).startswith("-"):
        return ast.UnaryOp(ast.USub(), ast.Constant(-value))
    if not isinstance(value, str | int | float | EllipsisType | None):
        raise TypeError(f"Generated code cannot hold a {type(value).__name__}.")
    return ast.Constant(Quoted(value) if isinstance(value, str) else value)


@functools.cache
def _parsed(template: str) -> ast.stmt:
    return ast.parse(template).body[0]


def _filled(node: Any, parts: Iterator[object] | None) -> Any:
    if isinstance(node, list):
        return [_filled(each, parts) for each in node]
    if parts and isinstance(node, ast.Name) and node.id == "_":
        return node_of(next(parts))
    if isinstance(node, ast.Constant):
        return node_of(node.value)
    if not isinstance(node, ast.AST):
        return node
    fields = {name: _filled(value, parts) for name, value in ast.iter_fields(node)}
    made = type(node)(**fields)
    return ast.copy_location(made, node) if isinstance(node, ast.stmt) else made


def code(template: str, *parts: object) -> Code:
    """Our own text, with each _ replaced by the next part.

    >>> print(code("np.exp(_ * _)", code("a - b"), -0.5))
    np.exp((a - b) * -0.5)
    """
    return Code(_filled(_parsed(template), iter(parts)).value)


def call(function: str | Code, *arguments: object, **named: object) -> Code:
    """Keywords that are 0 or None are left out."""
    keywords = [
        ast.keyword(key, node_of(v)) for key, v in named.items() if isinstance(v, Code) or v
    ]
    callee = code(function) if isinstance(function, str) else function
    return Code(ast.Call(node_of(callee), list(map(node_of, arguments)), keywords))


def table(numbers: Iterable[int]) -> Code:
    """An array of many whole numbers. As a list, each would get a line of its own."""
    return call("listed", " ".join(map(str, numbers)))


def is_simple(value: object) -> bool:
    """Whether it is as cheap, and as short, as a variable."""
    return not isinstance(value, Code) or isinstance(value.node, ast.Name | ast.Attribute)


@dataclass
class Statement:
    """A statement of generated code. A compound one has its own `body`.

    `marks` say which parts of the Program it carries out.
    """

    node: ast.stmt
    body: "list[Statement | Comment] | None" = None
    marks: list[Hashable] = field(default_factory=list)


@dataclass
class Comment:
    """A comment in generated code, or with no text a blank line."""

    text: str


Body = list[Statement | Comment]


def statements_in(body: Body) -> Iterator[Statement]:
    """Those inside compound ones too."""
    for each in body:
        if isinstance(each, Statement):
            yield each
            yield from statements_in(each.body or [])


def statement(template: str, *parts: object, body: Body | None = None) -> Statement:
    text = template if body is None else f"{template} pass"
    return Statement(_filled(_parsed(text), iter(parts)), body)


def definition(name: Code, parameters: Iterable[Code], body: Body) -> Statement:
    made = statement("def f():", body=body)
    assert isinstance(made.node, ast.FunctionDef)
    made.node.name, made.node.args.args = str(name), [ast.arg(str(each)) for each in parameters]
    return made


def docstring(text: str) -> Statement:
    return Statement(ast.Expr(ast.Constant(text)))


class Names:
    """A supply of identifiers that are valid, distinct, and hide nothing that is `taken`."""

    def __init__(self, taken: Iterable[str]) -> None:
        # The last three look like digits.
        self.taken = {*taken, *keyword.kwlist, *dir(builtins), "l", "I", "O"}

    def new(self, wish: str) -> Code:
        """
        >>> names = Names(["np"])
        >>> [str(names.new(wish)) for wish in ("state.top", "state_top", "np", "1);x")]
        ['state_top', 'state_top_2', 'np_', 'v1_x']
        """
        letters = unicodedata.normalize("NFKC", wish)[:60]
        stem = "".join(each if f"a{each}".isidentifier() else "_" for each in letters)
        stem = re.sub(r"__+", "_", stem).strip("_")
        stem = stem if stem.isidentifier() else f"v{stem}"
        is_reserved = keyword.iskeyword(stem) or stem in ("np", *dir(builtins))
        name, count = f"{stem}_" if is_reserved else stem, 1
        while name in self.taken:
            count += 1
            name = f"{stem}_{count}"
        self.taken.add(name)
        return Code(ast.Name(name, ast.Load()))
