"""What the launches of one kernel have in common: arrays, descriptors, functions and notes."""

import copy
from collections.abc import Iterable

import numpy as np

from tilexplore.backends.export.entry import General
from tilexplore.backends.export.syntax import Body, Code, Names, Statement, code, definition
from tilexplore.backends.triton import elements, storage, tidy
from tilexplore.backends.triton.extents import Extents
from tilexplore.backends.triton.scope import Scope
from tilexplore.backends.triton.storage import Array
from tilexplore.backends.triton.targets import Target
from tilexplore.backends.triton.tma import Descriptor
from tilexplore.errors import Error
from tilexplore.ir import sites
from tilexplore.ir.elementwise import Formula
from tilexplore.ir.ops import Contract, Definition, Load
from tilexplore.ir.program import Loop


def jitted(name: Code, parameters: Iterable[Code], body: Body) -> Statement:
    made = definition(name, parameters, body)
    vars(made.node).update(decorator_list=[code("triton.jit").node])
    return made


class Shared:
    """`notes` says what Triton decides for itself, and `not_by_tma` why a stage goes by pointers.

    `module_names` gives out the file's own names, and `names` those that its functions share.
    """

    def __init__(
        self, general: General, fixed: Iterable[str], target: Target, module_names: Names
    ) -> None:
        self.program = program = general.program
        self.target, self.module_names = target, module_names
        self.names = names = copy.deepcopy(module_names)
        self.extents = Extents(general, fixed, names)
        self.storage = {}
        for operand, value in zip(program.operands, program.values, strict=True):
            view = general.views.get(operand.name)
            try:
                self.storage[value] = storage.storage_of(
                    program, value, view, self.extents.sizes, names
                )
            except Error as error:
                users = (
                    op for op, _ in program.ops for e in (*op.reads, op.writes) if e.value == value
                )
                raise sites.refusal(error, next(users, program.ops[0][0]).site) from None
        self.arrays = [each for own in self.storage.values() for each in own.parts.values()]
        self.descriptors: dict[str, Descriptor] = {}
        self.faults_if_any: Array | None = None
        self.functions: list[Statement] = []
        self.notes: dict[str, None] = {}
        self.not_by_tma: dict[str, str] = {}
        self._combiners: dict[Formula, Code] = {}

    def require_type(self, dtype: str) -> None:
        if not self.target.has_type(elements.held(dtype)):
            raise Error(f"{self.target.name} has no {dtype}. Use f8e5m2 or f16, or a newer GPU.")

    @property
    def faults(self) -> Array:
        """A flag, which is raised by a position that is outside its tile and has no fill."""
        if self.faults_if_any is None:
            self.faults_if_any = storage.new_array(
                self.names, "faults", "i32", (1,), is_given=False, is_cleared=True
            )
            self.arrays.append(self.faults_if_any)
        return self.faults_if_any

    @property
    def multiplies_bf16(self) -> bool:
        """Which Triton's interpreter does on the raw bits, with no warning."""
        products = (op for op, _ in self.program.ops if isinstance(op, Contract))
        return any(elements.factor_type(op) == "bf16" for op in products)

    def block_order(self, tiles: np.ndarray) -> Code:
        known = (
            e for e in self.arrays if e.contents is not None and np.array_equal(e.contents, tiles)
        )
        if (table := next(known, None)) is None:
            self.arrays.append(table := storage.table(self.names, "block_order", tiles, "i32"))
        return table.pointer

    def descriptor(self, wanted: Descriptor) -> Code:
        def key(each: Descriptor) -> list[str]:
            return [str(n.code) for n in (*each.shape, *each.strides, *each.box)]

        for name, known in self.descriptors.items():
            if known.array is wanted.array and key(known) == key(wanted):
                return code(name)
        made = self.names.new(f"{wanted.array.name}_desc")
        self.descriptors[str(made)] = wanted
        return made

    def combiner(self, formula: Formula) -> Code:
        """A scan's function, defined once above the kernels."""
        if formula not in self._combiners:
            name = self.module_names.new(f"{self.program.name}_scan")
            self.names.taken.add(str(name))
            scope = Scope(self.extents, copy.deepcopy(self.module_names))
            cells = [scope.names.new(wish) for wish in ("earlier", "later")]
            given = [elements.Typed(each, formula.dtype) for each in cells]
            result, _ = elements.applied(formula, given, scope.bind)
            scope.emit("return _", elements.spelt(result))
            body = tidy.inlined(tidy.without_dead_lines(scope.body), scope.temporaries)
            self.functions.append(jitted(name, cells, body))
            self._combiners[formula] = name
        return self._combiners[formula]

    def _note(self, line: int, text: str) -> None:
        self.notes[f"Line {line}: {text}"] = None

    def note_stage(self, op: Definition) -> None:
        stage, has_lanes = op.result.stage, isinstance(op, Load) and op.lanes is not None
        if stage and op.result.mutable:
            self._note(
                op.site.line, "Triton has no scratch memory, so this buffer is in registers."
            )
        elif stage and (stage.is_given or stage.swizzle or stage.pad):
            self._note(
                op.site.line,
                f"Triton lays out shared memory itself, not as {stage.description[:60]}.",
            )
        if has_lanes:
            self._note(op.site.line, "Triton chooses which lane moves which cell.")

    def note_loop(self, loop: Loop) -> None:
        levels = [level for level in loop.levels if level.parallel]
        if any(level in self.extents.merged for level in levels):
            self._note(loop.site.line, "Triton shares out each tile among the warps itself.")
        if apart := [level.axis for level in levels if level not in self.extents.merged]:
            self._note(
                loop.site.line,
                f"one block takes these tiles of {', '.join(apart)} in turn, as Triton cannot give "
                f"{'blocks a buffer to share' if loop.grid else 'a warp work of its own'}.",
            )
