"""The loop nest, and the statements in it that compute."""

from collections import Counter
from collections.abc import Hashable, Sequence

from tilexplore import dtypes
from tilexplore.backends import reductions
from tilexplore.backends.export import elements, syntax
from tilexplore.backends.export.accesses import Accesses
from tilexplore.backends.export.scope import LONG, aligned
from tilexplore.backends.export.sources import statement_at
from tilexplore.backends.export.syntax import Code, Comment, call, code
from tilexplore.ir import printer, program
from tilexplore.ir.elementwise import Formula
from tilexplore.ir.program import (
    REGISTERS,
    Apply,
    Contract,
    Coords,
    Dim,
    Leaf,
    Load,
    Loop,
    Part,
    Reduce,
    Statement,
    Store,
    Value,
    When,
    axes_of,
)


def mark_of(each: Leaf | When) -> Hashable:
    """The same in every tracing of one kernel with the same keywords."""
    if isinstance(each, When):
        return each.site
    return (each.site, each.source.number) if isinstance(each, Store) else each.result.number


def _whole_operands(leaf: Leaf) -> list[Value]:
    """The tiles in registers that it takes whole, so that an expression can stand for them."""
    if isinstance(leaf, Load):
        value = leaf.source.value
        is_staged = leaf.result.stage and value.tier == REGISTERS
        whole = [value] if is_staged and leaf.source == Part(value, value.dims) else []
        return [leaf.pick.positions] if leaf.pick else whole
    return [part.value for part in program.parts_read(leaf)]


class Nest:
    """A tile with no name, used once and at once, is `pending` until it is written in there."""

    def __init__(self, accesses: Accesses) -> None:
        self.accesses, self.scope, self.program = accesses, accesses.scope, accesses.scope.program
        self.uses = Counter(
            part.value for leaf, _ in self.program.leaves for part in program.parts_read(leaf)
        )
        self.pending: dict[Value, tuple[Code, list[Hashable]]] = {}
        # Tiles whose expression may be a view of a buffer that changes.
        self.borrowed: set[Value] = set()
        self.marks: list[Hashable] = []
        self.functions: dict[tuple[Formula, tuple[str, ...]], Code] = {}
        self.line = 0

    def write(self, body: Sequence[Statement]) -> None:
        copied: Load | None = None
        for n, each in enumerate(body):
            self._comment(each)
            if isinstance(each, Loop | When):
                self._compound(each)
                continue
            start, self.marks = len(self.scope.body), [mark_of(each)]
            if isinstance(each, Store) and copied:
                self.accesses.copy(each, copied)
                self.marks.append(mark_of(copied))
                copied = None
            elif isinstance(each, Store):
                self.accesses.store(each, self._use(each.source))
            elif isinstance(each, Load) and self._is_copy(each, body[n + 1 :]):
                copied = each
            else:
                self._define(each, self._is_passing(each, body[n + 1 :]))
            for made in self.scope.body[start:]:
                if isinstance(made, syntax.Statement):
                    made.marks = self.marks

    def _comment(self, each: Statement) -> None:
        line, text = statement_at(each.site)
        is_batch = isinstance(each, Loop) and text.startswith(("@", "def "))
        if line != self.line or not text:
            plain = "" if isinstance(each, Loop | When) else printer.statement(self.program, each)
            if comment := "The batch axes" if is_batch else text or plain:
                self.scope.body.append(Comment(comment))
        self.line = line

    def _compound(self, each: Loop | When) -> None:
        scope, outer = self.scope, self.scope.body
        if isinstance(each, When):
            scope.open("if _:", scope.expression(each.test)).marks.append(mark_of(each))
        for level in each.levels if isinstance(each, Loop) else ():
            whole = scope.span(Dim(level.axis, level.extent, level.outer)).whole
            over = whole if level.single else call("tiles_of", whole, scope.tile_size(level))
            scope.open("for _ in _:", scope.loop(level), over)
        self.write(each.body)
        scope.body = outer

    def _is_passing(self, leaf: Leaf, later: Sequence[Statement]) -> bool:
        """Whether it is used just once, by the same source statement, before anything changes."""
        value = program.changed(leaf).value
        if value.number in self.program.names or value.mutable or self.uses[value] != 1:
            return False
        for each in later:
            if isinstance(each, Loop | When) or statement_at(each.site)[0] != self.line:
                return False
            if value in _whole_operands(each):
                return True
            if isinstance(each, Store):
                return False
        return False

    def _is_copy(self, load: Load, later: Sequence[Statement]) -> bool:
        """Whether it goes from memory to memory as it is."""
        store, part = (*later, None)[0], load.source
        return (
            isinstance(store, Store)
            and (store.source, store.add, self.uses[load.result]) == (load.result, False, 1)
            and (store.target.dims, store.target.value.dtype) == (part.dims, part.value.dtype)
            and REGISTERS not in (part.value.tier, store.target.value.tier)
            and not (load.pick or part.windows or part.value in self.accesses.readers)
        )

    def _use(self, value: Value) -> Code:
        if value not in self.pending:
            return self.scope.variables[value]
        expression, marks = self.pending.pop(value)
        self.marks += marks
        return expression

    def _wish(self, leaf: Leaf) -> str:
        value = program.changed(leaf).value
        if value.number in self.program.names:
            return self.program.names[value.number]
        if isinstance(leaf, Load):
            source = self.program.names.get(leaf.source.value.number)
            return f"{source}_tile" if source else "staged" if value.stage else "tile"
        word = printer.operation(leaf)
        if isinstance(leaf, Reduce):
            return f"{word}_over_{'_'.join(axes_of(leaf.over))}"
        return "buffer" if value.mutable else word if word.isidentifier() else "tile"

    def _define(self, leaf: Leaf, is_passing: bool) -> None:
        assert not isinstance(leaf, Store)
        scope, value, wish = self.scope, leaf.result, self._wish(leaf)
        if value.stage:
            sources = [self._use(each) for each in _whole_operands(leaf)]
            stage = scope.variables[value] = scope.assign(self.accesses.allocated(value), wish)
            if isinstance(leaf, Load):
                self.accesses.stage(leaf, stage, sources[0] if sources else None)
            return
        tile = self._computed(leaf)
        if is_passing and len(str(tile)) <= LONG:
            self.pending[value] = tile, self.marks
            return
        if value in self.borrowed:
            self.borrowed.remove(value)
            tile = code("_.copy()", tile)
        scope.variables[value] = scope.assign(tile, wish)

    def _computed(self, leaf: Leaf) -> Code:
        assert not isinstance(leaf, Store)
        scope, value = self.scope, leaf.result
        if isinstance(leaf, Load):
            if leaf.source.value.mutable:
                self.borrowed.add(value)
            return self.accesses.loaded(leaf, self._use(leaf.pick.positions) if leaf.pick else None)
        if isinstance(leaf, Apply):
            return self._applied(leaf)
        if isinstance(leaf, Coords):
            return call("coords_of", scope.span(value.dims[0]).whole)
        if isinstance(leaf, Contract | Reduce):
            working = dtypes.name_of(reductions.working_type(leaf))
            return elements.cast(self._folded(leaf, working), working, value.dtype)
        return call(elements.held_type(value.dtype), scope.expression(leaf.expression))

    def _applied(self, leaf: Apply) -> Code:
        scope, value = self.scope, leaf.result
        shape, held = scope.shape(value.dims), elements.held_type(value.dtype)
        if value.mutable:
            start = leaf.formula.in_numpy()
            if any(start.tobytes()):
                return call("np.full", shape, elements.literal(start), held)
            return call("np.zeros", shape, held)
        formula = elements.folded(leaf.formula, len(leaf.operands))
        uses, tiles = elements.uses_in(formula, len(leaf.operands)), []
        is_long = sum(n >= len(leaf.operands) for n in +uses) > 3
        for n, each in enumerate(leaf.operands):
            tile = self._use(each)
            tile = tile if is_long or uses[n] == 1 else scope.bind(tile, "tile")
            tiles.append(aligned(tile, each.axes, value.axes))
        types = tuple(each.dtype for each in leaf.operands)
        if is_long:
            result = call(self._function(formula, types, printer.operation(leaf)), *tiles)
        else:
            result = elements.formula_code(formula, list(zip(tiles, types, strict=True)), scope)
        sources = [each for n, each in enumerate(leaf.operands) if uses[n]]
        is_same = elements.may_alias(formula, len(tiles))
        if is_same and any(each.mutable or each in self.borrowed for each in sources):
            self.borrowed.add(value)
        is_whole = {axis for each in sources for axis in each.axes} == set(value.axes)
        return result if is_whole else call("np.broadcast_to", result, shape)

    def _function(self, formula: Formula, types: tuple[str, ...], wish: str) -> Code:
        """A formula of many steps is defined once, above the loops."""
        if (formula, types) not in self.functions:
            inner, name = (
                self.scope.inner(),
                self.scope.names.new(wish if wish.isidentifier() else "cell"),
            )
            cells = [inner.names.new("xyz"[min(n, 2)]) for n in range(len(types))]
            operands = list(zip(cells, types, strict=True))
            inner.emit("return _", elements.formula_code(formula, operands, inner))
            self.functions[formula, types] = name
            self.scope.define(name, cells, inner.body)
        return self.functions[formula, types]

    def _folded(self, leaf: Contract | Reduce, working: str) -> Code:
        sources = leaf.operands if isinstance(leaf, Contract) else (leaf.source,)
        tiles = [elements.cast(self._use(each), each.dtype, working) for each in sources]
        over, axes = axes_of(leaf.over), leaf.result.axes
        if isinstance(leaf, Reduce):
            (tile,), axes, own = tiles, leaf.source.axes, leaf.source.dtype
        elif leaf.monoid == "sum":
            return _product(leaf, *tiles)
        else:
            axes, own = (*over, *axes), leaf.result.dtype
            terms = (aligned(t, each.axes, axes) for t, each in zip(tiles, sources, strict=True))
            tile = code("_ + _", *terms)
        numbers = tuple(map(axes.index, over))
        along = numbers[0] if len(numbers) == 1 else numbers
        if leaf.monoid in ("sum", "prod"):
            wider = "" if working[0] == "f" else f", dtype={elements.held_type(working)}"
            return code(f"_.{leaf.monoid}(axis=_{wider})", tile, along)
        exact = working if elements.kind_of(own).held[0] == "f" else own
        first = reductions.identity(leaf.monoid, dtypes.numpy_dtype(exact))
        return code(f"_.{leaf.monoid}(axis=_, initial=_)", tile, along, elements.literal(first))


def _product(leaf: Contract, a: Code, b: Code) -> Code:
    (left, right), over = (each.axes for each in leaf.operands), axes_of(leaf.over)
    rows, columns = ([axis for axis in each if axis not in over] for each in (left, right))
    if len(over) == 1 and len(columns) <= 1 and not set(rows) & set(columns):
        return code("_ @ _", aligned(a, left, [*rows, *over]), aligned(b, right, [*over, *columns]))
    if not set(rows) & set(columns):
        pairs = tuple([each.index(axis) for axis in over] for each in (left, right))
        return call("np.tensordot", a, b, pairs)
    return call(
        "np.einsum", reductions.subscripts(*leaf.operands, leaf.result), a, b, optimize=True
    )
