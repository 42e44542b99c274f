"""The variable, or the expression, that stands for each tile of a Program."""

from collections.abc import Hashable

from tilexplore.backends.export import elements
from tilexplore.backends.export.accesses import Accesses
from tilexplore.backends.export.scope import LONG
from tilexplore.backends.export.syntax import Code, code
from tilexplore.ir.elementwise import Formula
from tilexplore.ir.expressions import variables_in
from tilexplore.ir.ops import Definition, Load, Reduce
from tilexplore.ir.values import Value, axes_of


class Tiles:
    """The tiles that have been computed so far: what the rule of an op works on.

    A tile that is `passing` gets no variable, and is written out where it is used. `marks` has the
    ops whose code has gone into the present statement, and `in_ranges` the scalars from data
    that place a window.
    """

    def __init__(self, accesses: Accesses) -> None:
        self.accesses, self.scope, self.program = accesses, accesses.scope, accesses.scope.program
        self.passing: set[Value] = set()
        self.marks: list[Hashable] = []
        self.in_ranges = variables_in(*(e for op, _ in self.program.ops for e in op.expressions))
        self._pending: dict[Value, tuple[Code, list[Hashable]]] = {}
        # Those whose expression may be a view of a buffer that changes.
        self._views: set[Value] = set()
        self._functions: dict[tuple[Formula, tuple[str, ...]], Code] = {}
        self._makers = {op.result: op for op, _ in self.program.ops if isinstance(op, Definition)}

    def name_of(self, value: Value) -> str:
        """The kernel's name for it, or else one that says what made it."""
        names, op = self.program.names, self._makers.get(value)
        if op is None or value.number in names:
            return self.program.name_of(value)
        if isinstance(op, Load):
            source = names.get(op.source.value.number)
            return f"{source}_tile" if source else "staged" if value.stage else "tile"
        if isinstance(op, Reduce):
            return f"{op.word}_over_{'_'.join(axes_of(op.over))}"
        plain = "holds" if value.dtype == "bool" else "tile"
        return "buffer" if value.mutable else op.word if op.word.isidentifier() else plain

    def use(self, value: Value) -> Code:
        if value not in self._pending:
            return self.scope.variables[value]
        expression, marks = self._pending.pop(value)
        self.marks += marks
        return expression

    def may_change(self, value: Value) -> bool:
        return value.mutable or value in self._views

    def define(self, op: Definition, tile: Code, *, is_view: bool = False) -> None:
        """A view of a buffer is copied, unless it is used before the buffer can change."""
        value = op.result
        if value in self.passing and len(str(tile)) <= LONG:
            self._pending[value] = tile, self.marks
            self._views.update([value] * is_view)
        else:
            tile = code("_.copy()", tile) if is_view else tile
            self.scope.variables[value] = self.scope.assign(tile, self.name_of(value))

    def allocate(self, op: Definition) -> Code:
        """A result in shared memory."""
        stage = self.scope.assign(self.accesses.allocated(op.result), self.name_of(op.result))
        self.scope.variables[op.result] = stage
        return stage

    def function(self, formula: Formula, types: tuple[str, ...]) -> Code:
        """A folded formula, defined once above the loops."""
        if (formula, types) not in self._functions:
            inner, wish = self.scope.inner(), formula.word
            name = self.scope.names.new(
                wish if wish.isidentifier() and wish != "lambda" else "cell"
            )
            cells = [inner.names.new("xyz"[min(n, 2)]) for n in range(len(types))]
            operands = list(zip(cells, types, strict=True))
            inner.emit("return _", elements.formula_code(formula, operands, inner))
            self._functions[formula, types] = name
            self.scope.define(name, cells, inner.body)
        return self._functions[formula, types]
