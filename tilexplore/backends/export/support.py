"""The parts of the runtime that a piece of code uses, and no others."""

import ast
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tilexplore.ir import numerics

_RUNTIME = "memory stages ranges scatters numbers entries values commands server"
# Each uses only those before it.
SOURCES = [
    Path(numerics.__file__),
    *(Path(__file__).parent / "runtime" / f"{name}.py" for name in _RUNTIME.split()),
]
# Methods that go only where they are called. The others are there for the user too.
OPTIONAL_METHODS = {"part", "picked", "entry_named", "decode", "encode", "rounded"}


class Definition(NamedTuple):
    """A function, class or constant of the runtime, and the words that it uses.

    `methods` has, for each optional one, its text and the words in it.
    """

    name: str
    text: str
    words: set[str]
    methods: dict[str, tuple[str, set[str]]]


def words_in(text: str) -> set[str]:
    """Names, and attributes with their dot."""
    nodes = list(ast.walk(ast.parse(text)))
    return {node.id for node in nodes if isinstance(node, ast.Name)} | {
        f".{node.attr}" for node in nodes if isinstance(node, ast.Attribute)
    }


def _text(lines: list[str], node: ast.stmt) -> str:
    first = min(each.lineno for each in [node, *getattr(node, "decorator_list", ())])
    return "".join(lines[first - 1 : node.end_lineno])


def definitions_in(source: str) -> Iterator[Definition]:
    """Those at the top level of a module's text."""
    lines = source.splitlines(keepends=True)
    for node in ast.parse(source).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Assign):
            name = ast.unparse(node.targets[0]) if isinstance(node, ast.Assign) else node.name
            bare = text = _text(lines, node)
            methods = {}
            for each in node.body if isinstance(node, ast.ClassDef) else ():
                if isinstance(each, ast.FunctionDef) and each.name in OPTIONAL_METHODS:
                    own = "\n" + _text(lines, each)
                    methods[f".{each.name}"] = own, words_in(f"class _:{own}")
                    bare = bare.replace(own, "")
            yield Definition(name, text, words_in(bare), methods)


@functools.cache
def _runtime() -> tuple[list[Definition], dict[str, tuple[str, str]]]:
    """Its definitions, and for each imported name, its module and how it is imported."""
    definitions: list[Definition] = []
    imports = {}
    for path in SOURCES:
        source = path.read_text("utf-8")
        definitions += definitions_in(source)
        for node in ast.parse(source).body:
            if isinstance(node, ast.Import):
                (alias,) = node.names
                imports[alias.asname or alias.name] = alias.name, ast.unparse(node)
            elif isinstance(node, ast.ImportFrom) and "tilexplore" not in str(node.module):
                imports |= {alias.name: (str(node.module), "") for alias in node.names}
    return definitions, imports


def global_names() -> set[str]:
    definitions, imports = _runtime()
    return {*imports, *(each.name for each in definitions)}


def _imports(words: set[str]) -> str:
    used = {name: how for name, how in sorted(_runtime()[1].items()) if name in words}
    plain = [text for module, text in used.values() if text and module != "numpy"]
    listed = [
        f"from {module} import {', '.join(name for name in used if used[name][0] == module)}"
        for module in sorted({module for module, text in used.values() if not text})
    ]
    return "\n".join([*plain, *listed, "", "import numpy as np"])


def support_for(text: str) -> tuple[str, str]:
    """The imports, and the definitions."""
    words, count = words_in(text), 0
    while len(words) > count:
        count = len(words)
        used = [each for each in _runtime()[0] if each.name in words]
        for each in used:
            words |= each.words.union(
                *(own for name, (_, own) in each.methods.items() if name in words)
            )
    found = ""
    for before, each in zip([None, *used], used, strict=False):
        kept = each.text
        for name, (method, _) in each.methods.items():
            kept = kept if name in words else kept.replace(method, "")
        are_constants = before and before.name.isupper() and each.name.isupper()
        found += kept if are_constants else f"\n\n{kept}"
    return _imports(words), found
