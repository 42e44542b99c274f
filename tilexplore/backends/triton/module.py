"""A Program as a Triton module: a kernel for each pass, and what each launch passes to it."""

import ast
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tilexplore.analysis import passes
from tilexplore.analysis.passes import Pass
from tilexplore.backends.export import support
from tilexplore.backends.export.entry import General
from tilexplore.backends.export.printing import Line, lines_of
from tilexplore.backends.export.syntax import (
    Body,
    Code,
    Comment,
    Names,
    Statement,
    code,
    docstring,
    node_of,
    statements_in,
)
from tilexplore.backends.triton import grid, tidy
from tilexplore.backends.triton.extents import Constant, Number
from tilexplore.backends.triton.nest import Nest
from tilexplore.backends.triton.shared import Shared, jitted
from tilexplore.backends.triton.storage import Array
from tilexplore.backends.triton.targets import Target
from tilexplore.backends.triton.tma import Descriptor
from tilexplore.errors import Error
from tilexplore.ir import program as ir
from tilexplore.ir.ops import Definition

_IMPORTS = {
    "torch": "import torch",
    "triton": "import triton",
    "tl": "import triton.language as tl",
    "libdevice": "from triton.language.extra import libdevice",
    "TensorDescriptor": "from triton.tools.tensor_descriptor import TensorDescriptor",
}
# Each walk states its own depth. Triton's default for fusing multiply-adds is changing.
OPTIONS = {"num_stages": 1, "enable_fp_fusion": True}
# A launch takes these keywords for itself.
_KEYWORDS = ("num_warps", "num_stages", "num_ctas", "enable_fp_fusion", "grid", "warmup", "debug")

# A pointer, a descriptor, a size that is free, or a constexpr.
Argument = Array | Descriptor | Number | Constant


@dataclass(frozen=True)
class Launch:
    """One Triton kernel, its arguments by name, and its number of blocks.

    `writes` has the arrays that it changes, and `tiles` the user's tile that each variable holds.
    """

    name: str
    definition: Statement
    arguments: Mapping[str, Argument]
    blocks: Number
    writes: Sequence[Array]
    tiles: Mapping[str, Definition]
    body: ir.Body

    @property
    def arrays(self) -> list[Array]:
        """Those that it takes, in the order of its parameters."""
        found = (each for each in self.arguments.values() if isinstance(each, Array | Descriptor))
        return list(dict.fromkeys(e if isinstance(e, Array) else e.array for e in found))


class Module(NamedTuple):
    """The launches of one kernel, in order."""

    shared: Shared
    launches: list[Launch]

    @property
    def definitions(self) -> list[Statement]:
        return [*self.shared.functions, *(each.definition for each in self.launches)]

    @property
    def lines(self) -> list[Line]:
        """Of a file with its kernels alone."""
        heading = f"{self.shared.program.name} in Triton, for {self.shared.target.name}."
        return file_lines(heading, self.definitions)


@functools.cache
def _runtime() -> list[support.Definition]:
    return list(support.definitions_in((Path(__file__).parent / "runtime.py").read_text("utf-8")))


def file_names() -> Names:
    """For the names of a new file."""
    return Names([*_IMPORTS, *_KEYWORDS, "np", *(each.name for each in _runtime())])


def _arguments(shared: Shared, used: set[str]) -> Iterator[tuple[str, Argument]]:
    extents = shared.extents
    known: list[tuple[str, Argument]] = [
        *shared.descriptors.items(),
        *((str(each.pointer), each) for each in shared.arrays),
        *((str(n.code), n) for axis, n in extents.sizes.items() if axis not in extents.fixed),
        *extents.constants.items(),
    ]
    return (pair for pair in known if pair[0] in used)


def _annotated(made: Statement, arguments: Mapping[str, Argument], *, shows_values: bool) -> None:
    assert isinstance(made.node, ast.FunctionDef)
    parameters = made.node.args
    for parameter, argument in zip(parameters.args, arguments.values(), strict=True):
        if isinstance(argument, Constant):
            parameter.annotation = code("tl.constexpr").node
            parameters.defaults += [node_of(argument.value)] * shows_values


def _launch(each: Pass, name: Code, shared: Shared) -> Launch:
    # The first writing names the parameters, so that no variable of the second hides one.
    Nest(each, shared).write()
    (nest := Nest(each, shared)).write()
    scope = nest.scope
    body = tidy.inlined(tidy.without_dead_lines([*scope.preamble, *scope.body]), scope.temporaries)
    tidy.renumbered(body, scope.temporaries, shared.names.taken)
    used = {name for line in statements_in(body) for name in tidy.names_read(line)}
    arguments = dict(_arguments(shared, used))
    made = jitted(name, map(code, arguments), body)
    _annotated(made, arguments, shows_values=shared.extents.fixed >= shared.program.sizes.keys())
    outputs = [e.target.value for e in ir.stores_in(each.body) if e.target.value in shared.storage]
    writes = [shared.storage[value].parts["cells"] for value in dict.fromkeys(outputs)]
    writes += [e for e in arguments.values() if e is shared.faults_if_any]
    blocks = grid.blocks(each.grid, shared.extents)
    if blocks.value >= 2**31:
        raise Error(
            f"A launch has under 2**31 blocks, and this needs {blocks.value:,}. Use larger tiles."
        )
    return Launch(str(name), made, arguments, blocks, writes, nest.tiles, each.body)


def module_of(
    general: General, fixed: Iterable[str], target: Target, name: str, names: Names
) -> Module:
    """The sizes of the `fixed` axes are constants. `names` are those of its file."""
    program = general.program
    if long := [axis for axis, size in program.sizes.items() if size > 10**9]:
        raise Error(
            f"Axis {long[0]} has {program.sizes[long[0]]:,} cells, but Triton's positions have 32 "
            "bits, and room for 10**9. Split it in two."
        )
    found = [each for each in passes.split(program.body) if ir.stores_in(each.body)]
    numbers = [f"_{n + 1}" * (len(found) > 1) for n in range(len(found))]
    own = [names.new(f"{name}_kernel{number}") for number in numbers]
    shared = Shared(general, fixed, target, names)
    return Module(shared, [_launch(*pair, shared) for pair in zip(found, own, strict=True)])


def file_lines(heading: str, definitions: Sequence[Statement]) -> list[Line]:
    """A whole file: its imports, the parts of the runtime that it uses, and these definitions."""
    body: Body = [part for each in definitions for part in (Comment(""), Comment(""), each)]
    lines = list(lines_of(body))
    words = support.words_in("\n".join(line.text for line in lines))
    for each in reversed(_runtime()):  # each uses only those before it
        words |= each.words if each.name in words else set()
    imports = [text for name, text in _IMPORTS.items() if name in words]
    used = "".join(f"\n\n\n{each.text.rstrip()}" for each in _runtime() if each.name in words)
    top = [*(line.text for line in lines_of([docstring(heading)])), "", *imports]
    return [*map(Line, ("\n".join(top) + used).split("\n")), *lines]


def text_of(lines: Iterable[Line]) -> str:
    return "".join(f"{line.text}\n" for line in lines)
