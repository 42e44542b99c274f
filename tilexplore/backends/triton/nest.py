"""One launch's loops and tests, with a comment for each line of the kernel's source."""

import contextlib
import copy
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tilexplore.analysis.passes import Pass
from tilexplore.backends.export.nest import mark_of
from tilexplore.backends.export.sources import statement_at
from tilexplore.backends.export.syntax import Code, Comment, Term, call, code
from tilexplore.backends.triton import grid, memory, positions, reductions, registers
from tilexplore.backends.triton.rules import RULES, Context
from tilexplore.backends.triton.scope import Scope
from tilexplore.backends.triton.shared import Shared
from tilexplore.errors import Error
from tilexplore.ir import program as ir
from tilexplore.ir import sites
from tilexplore.ir.bounds import NEVER, hoisted, walk_bounds
from tilexplore.ir.expressions import Level
from tilexplore.ir.ops import Contract, Definition, Load, Op, Reduce, Store
from tilexplore.ir.program import Body, Loop, Statement, When
from tilexplore.ir.sites import Site
from tilexplore.ir.values import GLOBAL, Dim, axes_of


def depth_of(loop: Loop) -> int:
    """Of the deepest stage that is filled in this loop, and in none inside it."""
    own = (op for op, path in ir.ops_in(loop.body) if not ir.levels_on(path))
    stages = (op.result.stage for op in own if isinstance(op, Load))
    return max((each.depth for each in stages if each), default=1)


@contextlib.contextmanager
def _blaming(site: Site) -> Iterator[None]:
    try:
        yield
    except sites.Refusal:
        raise
    except Error as error:
        raise sites.refusal(error, site) from error


class Nest:
    """Writes one pass. `tiles` has what each variable holds, if the user would know it."""

    def __init__(self, launch: Pass, shared: Shared) -> None:
        self.launch, self.shared, self.program = launch, shared, shared.program
        self.scope = Scope(shared.extents, copy.deepcopy(shared.names))
        levels = ir.levels_on(launch.grid)
        revisited = memory.revisited(launch.body, shared.extents.merged)
        self.context = Context(self.scope, shared, levels, revisited, launch.body)
        self.uses = Counter(each.value for op, _ in ir.ops_in(launch.body) for each in op.reads)
        self.tiles: dict[str, Definition] = {}
        self._line = 0

    def write(self) -> None:
        scope, launch = self.scope, self.launch
        with contextlib.ExitStack() as guards:
            found = grid.indices(launch.grid, scope, self.shared.block_order)
            for loop, indices in zip(launch.grid, found, strict=True):
                self._comment(loop)
                for level, index in zip(loop.levels, indices, strict=True):
                    first = scope.start(Dim(level.axis, level.extent, level.outer))
                    start = first + index * scope.extents.tile(level).code
                    self._open(level, scope.assign(start, self._wish_for(level)))
                    if level.outer and scope.extents.overhangs(level):
                        size = scope.extents.sizes[level.axis].code
                        guards.enter_context(scope.inside("if _ < _:", scope.starts[level], size))
            self._body(positions.tests_in_positions(launch.body, scope))

    def _comment(self, each: Statement) -> None:
        line, text = statement_at(each.site)
        if isinstance(each, Loop) and text.startswith(("@", "def ")):
            text = "The batch axes"
        plain = each.text(self.program.name_of) if isinstance(each, Op) else ""
        if (line != self._line or not text) and (text or plain):
            self.scope.body.append(Comment(text or plain))
        self._line = line

    @staticmethod
    def _wish_for(level: Level) -> str:
        return f"{'index' if level.single else 'start'}_{level.axis}"

    def _open(self, level: Level, start: Code) -> None:
        self.scope.starts[level] = start
        if not level.single:
            self.scope.open(Dim(level.axis, level.extent, level))

    def _body(self, body: Body) -> None:
        scope, fused = self.scope, None
        for each, following in zip(body, (*body[1:], None), strict=False):
            if each is fused:
                continue
            self._comment(each)
            scope.marks = [] if isinstance(each, Loop) else [mark_of(each)]
            with _blaming(each.site):
                if isinstance(each, Loop):
                    self._loop(each)
                elif isinstance(each, When):
                    with scope.inside("if _:", positions.spelt(each.test, scope)):
                        self._body(each.body)
                elif isinstance(following, Store) and self._accumulate(each, following):
                    fused = following
                else:
                    self._op(each)

    def _accumulate(self, op: Op, store: Store) -> bool:
        """A product that is added to a buffer takes that as its accumulator."""
        buffer, scope = store.target.value, self.scope
        if not (
            isinstance(op, Contract)
            and (store.source, store.add, self.uses[op.result]) == (op.result, True, 1)
            and buffer.tier != GLOBAL
            and registers.is_all(store.target, scope)
            and store.target.dims == op.result.dims
            and reductions.accumulator_type(op) == op.result.dtype == buffer.dtype
        ):
            return False
        scope.marks.append(mark_of(store))
        total = scope.variables[buffer]
        scope.emit("_ = _", total, reductions.contracted(op, scope, total))
        return True

    def _op(self, op: Op) -> None:
        scope = self.scope
        for access in (*op.reads, op.writes):
            self.shared.require_type(access.value.dtype)
            if access.value in self.context.revisited:
                scope.emit("tl.debug_barrier()")
        scope.require_room(op.writes.dims)
        tile = RULES(op, self.context)
        if isinstance(op, Definition) and tile is not None:
            self._define(op, tile)

    def _define(self, op: Definition, tile: Code) -> None:
        value, names = op.result, self.program.names
        is_copy = isinstance(op, Load) and op.source.value.tier == GLOBAL
        if value.number in names or value.mutable or value.stage or (is_copy and value.dims):
            source = names.get(op.source.value.number) if isinstance(op, Load) else None
            wish = names.get(
                value.number, f"{source}_tile" if source else "staged" if value.stage else "buffer"
            )
            name = self.scope.assign(tile, wish)
            self.tiles[str(name)] = op
        elif any(each.value.mutable and each.value.tier != GLOBAL for each in op.reads):
            name = self.scope.temporary(tile, self._word(op))
        else:
            name = self.scope.bind(tile, self._word(op))
        self.scope.variables[value] = name

    @staticmethod
    def _word(op: Op) -> str:
        if isinstance(op, Reduce):
            return f"{op.monoid}_over_{'_'.join(axes_of(op.over))}"
        return {"dot": "product", "position": "position"}.get(op.word, "value")

    def _range(self, loop: Loop, level: Level, first: Term, last: Term | None) -> Code:
        """The starts of its tiles: those from `first` on, and before `last`."""
        scope, whole = self.scope, Dim(level.axis, level.extent, level.outer)
        start, stop, tile = scope.start(whole), scope.stop(whole), scope.extents.tile(level).code
        if isinstance(first, Code) or first > 0:
            past = call("tl.maximum", first - start, 0) if isinstance(start, Code) else first
            steps = past if level.single else call("tl.cdiv", past, tile)
            start = scope.bind(code("_", start + steps * tile), f"first_{level.axis}")
        if last is not None:
            stop = scope.bind(call("tl.minimum", last, stop), f"stop_{level.axis}")
        ends: Sequence[Term] = [start, stop, tile][: 2 if level.single else 3]
        if loop.is_reversed:
            steps = stop - start if level.single else call("tl.cdiv", stop - start, tile)
            ends = start + (steps - 1) * tile, start - 1, code("-_", tile)
        depth = depth_of(loop) if level == loop.levels[-1] else 1
        # A load that runs ahead would miss what the steps before it write.
        is_safe = not any(
            each.target.value in self.context.revisited for each in ir.stores_in(loop.body)
        )
        return (
            call("tl.range", *ends, num_stages=depth)
            if depth > 1 and is_safe
            else call("range", *ends)
        )

    def _loop(self, loop: Loop) -> None:
        self.shared.note_loop(loop)
        before, loop = hoisted(loop)
        if before:
            self._body(before)
            self._comment(loop)
        scope, body = self.scope, positions.tests_in_positions(loop.body, self.scope)
        scope.marks = []
        # An if in a loop would keep Triton from running its loads ahead.
        bounds = walk_bounds(replace(loop, body=body))
        with contextlib.ExitStack() as loops:
            for level in (each for each in loop.levels if each not in scope.extents.merged):
                first: Term = 0
                last = None
                if bounds and level == loop.levels[-1]:
                    first, body = positions.spelt(bounds.start, scope), bounds.body
                    last = None if bounds.stop == NEVER else positions.spelt(bounds.stop, scope)
                over, start = (
                    self._range(loop, level, first, last),
                    scope.names.new(self._wish_for(level)),
                )
                loops.enter_context(scope.inside("for _ in _:", start, over))
                self._open(level, start)
            self._body(body)
