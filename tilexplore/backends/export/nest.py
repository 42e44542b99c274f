"""The loops and tests of a Program, with a comment for each statement of its source."""

from collections import Counter
from collections.abc import Hashable, Sequence

from tilexplore.backends.export import syntax
from tilexplore.backends.export.accesses import Accesses
from tilexplore.backends.export.rules import RULES
from tilexplore.backends.export.sources import statement_at
from tilexplore.backends.export.syntax import Code, Comment, call, code
from tilexplore.backends.export.tiles import Tiles
from tilexplore.ir import sites
from tilexplore.ir.expressions import Level
from tilexplore.ir.ops import Load, Op, Store
from tilexplore.ir.orders import Grouped, Listed
from tilexplore.ir.program import Loop, Statement, When, stores_in
from tilexplore.ir.values import REGISTERS, Dim, Value

# Python allows 20 loops within each other in one function, and 100 levels of indentation.
_LOOPS_IN_A_FUNCTION = 20
_DEEPEST = 90


def mark_of(each: Op | When) -> Hashable:
    """The same in every tracing of one kernel with the same keywords."""
    if isinstance(each, When):
        return each.site
    return (each.site, each.source.number) if isinstance(each, Store) else each.writes.value.number


def _whole_operands(op: Op) -> list[Value]:
    """The tiles in registers that it takes whole, so that an expression can stand for them."""
    if isinstance(op, Load):
        is_staged = op.result.stage and op.source.value.tier == REGISTERS and op.source.is_whole
        return [op.source.value] if is_staged else [each.positions for each in op.source.gathers]
    return [part.value for part in op.reads]


class Nest:
    """The writer of a Program's body, statement by statement."""

    def __init__(self, accesses: Accesses) -> None:
        self.accesses, self.scope, self.program = accesses, accesses.scope, accesses.scope.program
        self._tiles = Tiles(accesses)
        self._uses = Counter(part.value for op, _ in self.program.ops for part in op.reads)
        # The line of source that is being written, and how many loops and tests are open.
        self._line = self._loops = self._tests = 0

    def write(self, body: Sequence[Statement]) -> None:
        copied: Load | None = None
        for n, each in enumerate(body):
            self._comment(each)
            if isinstance(each, Loop | When):
                self._compound(each)
                continue
            start, marks, later = len(self.scope.body), [mark_of(each)], body[n + 1 :]
            self._tiles.marks = marks
            if isinstance(each, Store) and copied:
                self.accesses.copy(each.target, copied.source)
                marks.append(mark_of(copied))
                copied = None
            elif isinstance(each, Load) and self._is_copy(each, later):
                copied = each
            else:
                if self._is_passing(each, later):
                    self._tiles.passing.add(each.writes.value)
                RULES(each, self._tiles)
            for made in syntax.statements_in(self.scope.body[start:]):
                made.marks = marks

    def _comment(self, each: Statement) -> None:
        line, text = statement_at(each.site)
        is_batch = isinstance(each, Loop) and text.startswith(("@", "def "))
        if line != self._line or not text:
            plain = "" if isinstance(each, Loop | When) else each.text(self.program.name_of)
            if comment := "The batch axes" if is_batch else text or plain:
                self.scope.body.append(Comment(comment))
        self._line = line

    def _compound(self, each: Loop | When) -> None:
        scope, outer = self.scope, (self.scope.body, self._loops, self._tests)
        if isinstance(each, When):
            scope.open("if _:", scope.expression(each.test)).marks.append(mark_of(each))
            self._tests += 1
        else:
            for target, items in self._headings(each):
                if self._loops and not self._loops % _LOOPS_IN_A_FUNCTION:
                    self._open_function(each)
                scope.open("for _ in _:", target, items)
                self._loops += 1
        if self._loops + self._tests > _DEEPEST:
            raise sites.refusal(
                f"An exported program nests up to {_DEEPEST} axes of loops and tests, as Python "
                "allows no more. Join some axes.",
                each.site,
            )
        self.write(each.body)
        scope.body, self._loops, self._tests = outer

    def _open_function(self, loop: Loop) -> None:
        """It takes the buffers as parameters, as `+=` would make them local."""
        scope, outer = self.scope, self.scope.body
        buffers = dict.fromkeys(each.target.value for each in stores_in(loop.body))
        name, given = scope.names.new("inner_loops"), [scope.variables[each] for each in buffers]
        scope.body = []
        outer.append(syntax.definition(name, given, scope.body))
        outer.append(syntax.statement("_", call(name, *given)))

    def _cut(self, level: Level, whole: Code | None = None, *, reverse: bool = False) -> Code:
        """The tiles or positions of a level, in `whole` or else in all that it cuts."""
        if whole is None:
            whole = code("_", self.scope.span(Dim(level.axis, level.extent, level.outer)).whole)
        if level.single:
            return call("reversed", whole) if reverse else whole
        return call("tiles_of", whole, self.scope.tile_size(level), reverse=reverse)

    def _headings(self, loop: Loop) -> list[tuple[Code, Code]]:
        """The target and the items of each for statement, outermost first."""
        scope, order = self.scope, loop.order
        found = [(scope.loop(x), self._cut(x, reverse=loop.is_reversed)) for x in loop.levels]
        if isinstance(order, Listed) and len(order.tiles) > 1:
            targets, axes = zip(*found, strict=True)
            tiles = call("in_order", syntax.table(order.tiles), tuple(loop.counts), *axes)
            return [(code("_", targets), tiles)]
        if isinstance(order, Grouped):
            level = loop.levels[order.level]
            whole = scope.span(Dim(level.axis, level.extent, level.outer)).whole
            group, (own, _) = scope.names.new(f"{level.axis}_group"), found.pop(order.level)
            groups = call("tiles_of", whole, order.size * scope.tile_size(level))
            found.insert(order.outer, (group, groups))
            found.append((own, self._cut(level, group)))
        return found

    def _is_passing(self, op: Op, later: Sequence[Statement]) -> bool:
        """Whether it is used just once, by the same source statement, before anything changes."""
        value = op.writes.value
        if value.number in self.program.names or value.mutable or self._uses[value] != 1:
            return False
        for each in later:
            if isinstance(each, Loop | When) or statement_at(each.site)[0] != self._line:
                return False
            if value in _whole_operands(each):
                return True
            if isinstance(each, Store):
                return False
        return False

    def _is_copy(self, load: Load, later: Sequence[Statement]) -> bool:
        """Whether it goes from memory to memory as it is."""
        store, part = later[0] if later else None, load.source
        return (
            isinstance(store, Store)
            and (store.source, store.add, self._uses[load.result]) == (load.result, False, 1)
            and (store.target.dims, store.target.value.dtype) == (part.dims, part.value.dtype)
            and REGISTERS not in (part.value.tier, store.target.value.tier)
            and part.is_aligned
            and store.target.is_aligned
            and part.value not in self.accesses.readers
        )
