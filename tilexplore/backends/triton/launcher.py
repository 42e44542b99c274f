"""What `export(mode="triton")` writes: the kernels, and a PyTorch function to launch them."""

import ast
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tilexplore.analysis.footprint import footprint
from tilexplore.backends.export.entry import General
from tilexplore.backends.export.syntax import (
    Body,
    Code,
    Comment,
    Names,
    Statement,
    Term,
    call,
    code,
    definition,
    docstring,
    node_of,
    statement,
)
from tilexplore.backends.triton import elements, module, tidy
from tilexplore.backends.triton.extents import Constant, Number, power_of_two
from tilexplore.backends.triton.memory import is_wide
from tilexplore.backends.triton.module import Argument, Launch
from tilexplore.backends.triton.storage import Array
from tilexplore.backends.triton.targets import Target
from tilexplore.ir.operands import Operand
from tilexplore.ir.program import Program


class Source(NamedTuple):
    """Where a size is read: on axis `number` of an operand, which has the `others` too."""

    operand: Operand
    number: int
    others: tuple[str, ...]


def usual_threads(program: Program, target: Target) -> int:
    """As many as the cost assumes, in whole warps of this target."""
    return max(power_of_two(footprint(program).threads), target.lanes)


def _sources(general: General) -> dict[str, Source]:
    """The free sizes, each after those that it is worked out from."""
    inputs = [each for each, _ in general.program.inputs]
    viewed = (each for each in inputs if each.name in general.views)
    known = {*general.fixed, *(axis for e in viewed for axis in e.axes if axis not in e.repeated)}
    groups = [
        (operand, number, group)
        for operand in inputs
        for number, group in enumerate(operand.groups, -len(operand.groups))
        if operand.name not in general.views and not operand.repeated & set(group)
    ]
    found: dict[str, Source] = {}
    while solved := [each for each in groups if len(set(each[2]) - known) == 1]:
        operand, number, group = min(solved, key=lambda each: len(each[2]))
        (axis,) = set(group) - known
        found[axis] = Source(operand, number, tuple(each for each in group if each != axis))
        known.add(axis)
    return found


def _torch_type(array: Array) -> Code:
    return code(f"torch.{elements.TYPES[array.dtype].torch}")


class Launcher:
    """One entry point. The sizes that no argument gives are fixed."""

    def __init__(self, general: General, name: Code, target: Target, names: Names) -> None:
        self.general, self.name, self.program = general, name, general.program
        self.sources = _sources(general)
        fixed = [axis for axis in self.program.sizes if axis not in self.sources]
        self.module = module.module_of(general, fixed, target, str(name), names)
        self.shared, self.extents = self.module.shared, self.module.shared.extents
        self.given = [each for each in self.shared.arrays if each.is_given]
        self.device = self.shared.names.new("device")
        self.warps = usual_threads(self.program, target) // target.lanes

    def _array(self, operand: Operand) -> Array:
        value = self.program.values[self.program.operands.index(operand)]
        return self.shared.storage[value].parts["cells"]

    def _shape(self, array: Array) -> tuple[Term, ...]:
        if array.groups is None:
            return array.shape
        sizes = self.extents.sizes
        return tuple(math.prod(sizes[axis].code for axis in group) for group in array.groups)

    def _axes(self, array: Array) -> str:
        return str(code("_", self._shape(array)))

    def _described(self, array: Array) -> str:
        note = f", {array.note}" * bool(array.note)
        return f"{array.name}: {elements.TYPES[array.dtype].torch} {self._axes(array)}{note}"

    def _doc(self) -> Statement:
        results = [
            f"-> {self._described(self._array(each))}{', updated in place' * each.is_updated}"
            for each, _ in self.program.results
        ]
        sizes = [n for axis, n in self.extents.sizes.items() if axis in self.extents.fixed]
        notes = [*self.shared.notes]
        if sizes:
            notes.insert(
                0, f"Fixed at export: {', '.join(f'{n.code} = {n.value}' for n in sizes)}."
            )
        if self.shared.descriptors:
            notes.append("It loads by TMA, which needs rows that are multiples of 16 bytes.")
        heading = self.general.doc or f"The kernel {self.program.name}."
        lines = [heading, "", *map(self._described, self.given), *results, *[""] * bool(notes)]
        return docstring("\n".join([*lines, *notes]))

    def _checks(self) -> Iterator[Statement]:
        updated = [self._array(each) for each, _ in self.program.inputs if each.is_updated]
        for each in self.given:
            arguments = each.name, str(each.name), _torch_type(each), len(each.shape)
            if each in updated:
                yield statement("require_contiguous(_, _)", *arguments[:2])
            yield statement("_ = checked(_, _, _, _)", each.name, *arguments)
        device = call("one_device", *(each.name for each in self.given))
        yield statement("_ = _", self.device, device)
        if self.shared.multiplies_bf16:
            yield statement("refuse_interpreter()")
        for name, (value, formula) in self.extents.constants.items():
            if formula is None and not self.extents.is_keyword(name):
                yield statement("_ = _", code(name), value)
        for axis, (operand, number, others) in self.sources.items():
            size = code(
                "_.shape[_]", (array := self._array(operand)).name, number % len(array.shape)
            )
            by = math.prod(self.extents.sizes[each].code for each in others)
            size = code("_ // max(_, 1)", size, by) if others else size
            yield statement("_ = _", self.extents.sizes[axis].code, size)
        for each in self.given:
            if each.shape:
                parts = each.name, str(each.name), self._axes(each), self._shape(each)
                yield statement("require_shape(_, _, _, _)", *parts)

    def _tile_checks(self) -> Iterator[Statement]:
        extents = self.extents
        for keyword in (str(each.code) for each in extents.keywords.values()):
            least = extents.least.get(keyword)
            yield statement("_", call("require_tile", keyword, code(keyword), power_from=least))
        for level in self.program.levels:
            tiles = [extents.tile(each) for each in level.chain[-2:]]
            if level.outer and not level.single and any(map(extents.is_tuned, tiles)):
                yield statement("require_multiple(_, _, _)", level.axis, *(n.code for n in tiles))
        for name, (_, formula) in extents.constants.items():
            if formula is not None:
                yield statement("_ = _", code(name), formula)

    def _made(self) -> Iterator[Statement]:
        for each in self.shared.arrays:
            options = {"dtype": _torch_type(each), "device": self.device}
            if each.contents is not None:
                yield statement(
                    "_ = _", each.name, call("torch.tensor", each.contents.tolist(), **options)
                )
            elif not each.is_given:
                function = "torch.zeros" if each.is_cleared else "torch.empty"
                yield statement("_ = _", each.name, call(function, self._shape(each), **options))
        narrow = [e for e in self.shared.storage.values() if e.view is None and not is_wide(e)]
        if narrow and self.sources:
            yield statement("_", call("require_32_bits", *(e.parts["cells"].name for e in narrow)))

    @staticmethod
    def _argument(name: str, argument: Argument) -> Code:
        if isinstance(argument, Array):
            return argument.name
        if isinstance(argument, Number | Constant):
            return code(name)
        lists = (
            [n.code for n in each] for each in (argument.shape, argument.strides, argument.box)
        )
        return call("described", argument.array.name, str(argument.array.name), *lists)

    def _launch(self, launch: Launch) -> list[Statement]:
        arguments = (self._argument(*each) for each in launch.arguments.items())
        options = {"num_warps": code("num_warps"), **module.OPTIONS}
        started = statement("_", call(code("_[grid]", code(launch.name)), *arguments, **options))
        return [
            statement("grid = _", (launch.blocks.code,)),
            statement("with on_device(_):", self.device, body=[started]),
        ]

    def _ending(self) -> Iterator[Statement]:
        if faults := self.shared.faults_if_any:
            text = "A position given to take is outside its tile, and nothing wraps round."
            yield statement(
                "if _.item():", faults.name, body=[statement("raise IndexError(_)", text)]
            )
        results = [self._array(each).name for each, _ in self.program.results]
        if self.general.shape is not None:
            results = [code("_.reshape(_)", results[0], self.general.shape)]
        yield statement("return _", results[0] if len(results) == 1 else tuple(results))

    def function(self) -> Statement:
        launches = (line for each in self.module.launches for line in self._launch(each))
        work: Body = [*self._made(), *launches, *self._ending()]
        tile_checks = [*self._tile_checks()]  # which may name more constants
        body = tidy.without_dead_lines([*self._checks(), *tile_checks, Comment(""), *work])
        made = definition(self.name, [each.name for each in self.given], [self._doc(), *body])
        assert isinstance(made.node, ast.FunctionDef)
        keywords = {str(name): value for name, value in self.extents.keywords.values()}
        keywords["num_warps"] = self.warps
        made.node.args.kwonlyargs = list(map(ast.arg, keywords))
        made.node.args.kw_defaults = list(map(node_of, keywords.values()))
        return made


def source_of(entries: Mapping[str, General], target: Target) -> str:
    names = module.file_names()
    functions = [names.new(wish) for wish in entries]
    definitions: Sequence[Statement] = []
    for name, general in zip(functions, entries.values(), strict=True):
        launcher = Launcher(general, name, target, names)
        definitions = [*definitions, *launcher.module.definitions, launcher.function()]
    heading = (
        f"Triton kernels for {target.name}.\n\nCall {', '.join(map(str, functions))} on PyTorch "
        "tensors. Tile sizes go by keyword."
    )
    return module.text_of(module.file_lines(heading, definitions))
