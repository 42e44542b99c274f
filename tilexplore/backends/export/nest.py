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
from tilexplore.ir.access import Access
from tilexplore.ir.elementwise import Formula
from tilexplore.ir.ops import Contract, Elementwise, Evaluate, Iota, Load, Op, Reduce, Store
from tilexplore.ir.program import Loop, Statement, When
from tilexplore.ir.rules import Rules
from tilexplore.ir.values import REGISTERS, Dim, Value, axes_of


def mark_of(each: Op | When) -> Hashable:
    """The same in every tracing of one kernel with the same keywords."""
    if isinstance(each, When):
        return each.site
    return (each.site, each.source.number) if isinstance(each, Store) else each.writes.value.number


def _whole_operands(op: Op) -> list[Value]:
    """The tiles in registers that it takes whole, so that an expression can stand for them."""
    if isinstance(op, Load):
        value = op.source.value
        is_staged = op.result.stage and value.tier == REGISTERS
        whole = [value] if is_staged and op.source == Access.whole(value) else []
        return [each.positions for each in op.source.gathers] or whole
    return [part.value for part in op.reads]


RULES = Rules["Nest", Code]("An exported program")


class Nest:
    """A tile with no name, used once and at once, is `pending` until it is written in there."""

    def __init__(self, accesses: Accesses) -> None:
        self.accesses, self.scope, self.program = accesses, accesses.scope, accesses.scope.program
        self.uses = Counter(part.value for op, _ in self.program.ops for part in op.reads)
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
            plain = "" if isinstance(each, Loop | When) else each.text(self.program.name_of)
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

    def _is_passing(self, op: Op, later: Sequence[Statement]) -> bool:
        """Whether it is used just once, by the same source statement, before anything changes."""
        value = op.writes.value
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
            and part.is_aligned
            and part.value not in self.accesses.readers
        )

    def _use(self, value: Value) -> Code:
        if value not in self.pending:
            return self.scope.variables[value]
        expression, marks = self.pending.pop(value)
        self.marks += marks
        return expression

    def _wish(self, op: Op) -> str:
        value = op.writes.value
        if value.number in self.program.names:
            return self.program.names[value.number]
        if isinstance(op, Load):
            source = self.program.names.get(op.source.value.number)
            return f"{source}_tile" if source else "staged" if value.stage else "tile"
        word = op.word
        if isinstance(op, Reduce):
            return f"{word}_over_{'_'.join(axes_of(op.over))}"
        return "buffer" if value.mutable else word if word.isidentifier() else "tile"

    def _define(self, op: Op, is_passing: bool) -> None:
        scope, value, wish = self.scope, op.writes.value, self._wish(op)
        if value.stage:
            sources = [self._use(each) for each in _whole_operands(op)]
            stage = scope.variables[value] = scope.assign(self.accesses.allocated(value), wish)
            if isinstance(op, Load):
                self.accesses.stage(op, stage, sources[0] if sources else None)
            return
        tile = RULES(op, self)
        if is_passing and len(str(tile)) <= LONG:
            self.pending[value] = tile, self.marks
            return
        if value in self.borrowed:
            self.borrowed.remove(value)
            tile = code("_.copy()", tile)
        scope.variables[value] = scope.assign(tile, wish)

    def _applied(self, op: Elementwise) -> Code:
        scope, value = self.scope, op.result
        shape, held = scope.shape(value.dims), elements.held_type(value.dtype)
        if value.mutable:
            start = op.formula.in_numpy()
            if any(start.tobytes()):
                return call("np.full", shape, elements.literal(start), held)
            return call("np.zeros", shape, held)
        formula = elements.folded(op.formula, len(op.operands))
        uses, tiles = elements.uses_in(formula, len(op.operands)), []
        is_long = sum(n >= len(op.operands) for n in +uses) > 3
        for n, each in enumerate(op.operands):
            tile = self._use(each)
            tile = tile if is_long or uses[n] == 1 else scope.bind(tile, "tile")
            tiles.append(aligned(tile, each.axes, value.axes))
        types = tuple(each.dtype for each in op.operands)
        if is_long:
            result = call(self._function(formula, types, op.word), *tiles)
        else:
            result = elements.formula_code(formula, list(zip(tiles, types, strict=True)), scope)
        sources = [each for n, each in enumerate(op.operands) if uses[n]]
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

    def _folded(self, op: Contract | Reduce, working: str) -> Code:
        sources = op.operands if isinstance(op, Contract) else (op.source,)
        tiles = [elements.cast(self._use(each), each.dtype, working) for each in sources]
        over, axes = axes_of(op.over), op.result.axes
        if isinstance(op, Reduce):
            (tile,), axes, own = tiles, op.source.axes, op.source.dtype
        elif op.monoid == "sum":
            return _product(op, *tiles)
        else:
            axes, own = (*over, *axes), op.result.dtype
            terms = (aligned(t, each.axes, axes) for t, each in zip(tiles, sources, strict=True))
            tile = code("_ + _", *terms)
        numbers = tuple(map(axes.index, over))
        along = numbers[0] if len(numbers) == 1 else numbers
        if op.monoid in ("sum", "prod"):
            wider = "" if working[0] == "f" else f", dtype={elements.held_type(working)}"
            return code(f"_.{op.monoid}(axis=_{wider})", tile, along)
        exact = working if elements.kind_of(own).held[0] == "f" else own
        first = reductions.identity(op.monoid, dtypes.numpy_dtype(exact))
        return code(f"_.{op.monoid}(axis=_, initial=_)", tile, along, elements.literal(first))


@RULES.of(Load)
def _load(op: Load, nest: Nest) -> Code:
    if op.source.value.mutable:
        nest.borrowed.add(op.result)
    positions = [nest._use(each.positions) for each in op.source.gathers]
    return nest.accesses.loaded(op, positions[0] if positions else None)


@RULES.of(Elementwise)
def _elementwise(op: Elementwise, nest: Nest) -> Code:
    return nest._applied(op)


@RULES.of(Iota)
def _iota(op: Iota, nest: Nest) -> Code:
    return call("coords_of", nest.scope.span(op.result.dims[0]).whole)


@RULES.of(Evaluate)
def _evaluate(op: Evaluate, nest: Nest) -> Code:
    return call(elements.held_type(op.result.dtype), nest.scope.expression(op.expression))


def _fold(op: Contract | Reduce, nest: Nest) -> Code:
    working = dtypes.name_of(reductions.working_type(op))
    return elements.cast(nest._folded(op, working), working, op.result.dtype)


RULES.of(Contract)(_fold)
RULES.of(Reduce)(_fold)


def _product(op: Contract, a: Code, b: Code) -> Code:
    (left, right), over = (each.axes for each in op.operands), axes_of(op.over)
    rows, columns = ([axis for axis in each if axis not in over] for each in (left, right))
    if len(over) == 1 and len(columns) <= 1 and not set(rows) & set(columns):
        return code("_ @ _", aligned(a, left, [*rows, *over]), aligned(b, right, [*over, *columns]))
    if not set(rows) & set(columns):
        pairs = tuple([each.index(axis) for axis in over] for each in (left, right))
        return call("np.tensordot", a, b, pairs)
    return call("np.einsum", reductions.subscripts(*op.operands, op.result), a, b, optimize=True)
