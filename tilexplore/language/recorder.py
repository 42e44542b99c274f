"""The state of one tracing: the statements so far, and the loops and tests that are open."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from types import CodeType, FrameType
from typing import NamedTuple

from tilexplore.errors import Error, brief
from tilexplore.ir import sites
from tilexplore.ir.expressions import Edge, Expression, Level, combine, levels_in
from tilexplore.ir.ops import Definition
from tilexplore.ir.program import Statement
from tilexplore.ir.sites import Site
from tilexplore.ir.values import REGISTERS, SHARED, Dim, Stage, Value
from tilexplore.language.free_sizes import SizeUses


@dataclass(eq=False)
class Scope:
    """The body of a loop or test. `cuts` has the innermost open level on each axis."""

    what: str
    site: Site
    cuts: Mapping[str, Level]
    body: list[Statement] = field(default_factory=list)
    is_open: bool = True


class Symbol:
    """What a kernel holds in its variables. It means something only inside its scope."""

    noun = "tile"

    def __init__(self) -> None:
        self._scope = current().scopes[-1]

    def _require_live(self) -> None:
        scope = self._scope
        if not scope.is_open:
            raise Error(
                f"This {self.noun} was made in {scope.what} (line {scope.site.line}) that has "
                "ended. To carry a value on, make a buffer before it with block.zeros or "
                "block.full, and change that with x[...] = or +=, not x =."
            )

    @property
    def _named_value(self) -> Value | None:
        """The value that takes the name of a variable which holds this."""
        return None


class Shard(NamedTuple):
    """One device's part of an axis starts at `origin`, and the whole axis has this `size`."""

    origin: Expression
    size: int


class Recorder:
    """The statements of one tracing so far.

    `sizes` are one device's, but the kernel sees those of the whole mesh.
    """

    def __init__(
        self,
        code: CodeType,
        sizes: Mapping[str, int],
        size_uses: SizeUses | None,
        shards: Mapping[str, Shard],
    ) -> None:
        self.code, self.sizes, self.size_uses, self.shards = code, sizes, size_uses, shards
        self.scopes = [Scope("a kernel", sites.definition(code), {})]
        self.names: dict[int, str] = {}
        # How many stores each buffer has had, to tell when a part of it is out of date.
        self.versions: dict[Value, int] = {}
        # The swizzle of each operand that is a tensor map.
        self.swizzles: dict[Value, int | str | None] = {}
        # The tiles with no axes that are known as expressions too.
        self.expressions: dict[Value, Expression] = {}
        # Results that are recorded in case they are needed, and left out if they are not.
        self.tentative: set[Value] = set()
        self.numbers = 0
        # True while a loop's body is run for the second time.
        self.verifying = False
        self.unfinished: list[Site] = []
        self.unused_tests: list[Site] = []
        self._frame: FrameType | None = None

    def number(self) -> int:
        self.numbers += 1
        return self.numbers

    def extent(self, axis: object) -> int:
        if not isinstance(axis, str) or axis not in self.sizes:
            raise Error(
                f"There is no axis {brief(axis)}. This kernel's signature has "
                f"{', '.join(self.sizes) or 'none'}."
            )
        return self.sizes[axis]

    def read_size(self, axis: str) -> int:
        size = self.extent(axis)
        if self.size_uses:
            self.size_uses.read.add(axis)
        return self.shards[axis].size if axis in self.shards else size

    def edge(self, dim: Dim, *, is_stop: bool) -> Expression:
        expression = dim.stop if is_stop else dim.start
        if shard := self.shards.get(dim.kernel_axis):
            return combine("+", shard.origin, expression) if dim.cut else shard.size * is_stop
        if self.size_uses is None or (dim.cut is None and not is_stop):
            return expression
        edge = Edge("+", expression, 0)
        edge.axis, edge.level, edge.is_stop = dim.kernel_axis, dim.cut, is_stop
        return edge

    def index(self, dim: Dim) -> Expression:
        level, shard = dim.cut, self.shards.get(dim.kernel_axis)
        if level and shard and not level.outer:
            return combine("+", combine("//", shard.origin, level.tile), level)
        return level or 0

    def value(
        self,
        dims: tuple[Dim, ...],
        dtype: str,
        *,
        mutable: bool = False,
        stage: Stage | None = None,
    ) -> Value:
        """A new one in registers, or with a `stage`, in shared memory."""
        return Value(self.number(), dims, dtype, SHARED if stage else REGISTERS, mutable, stage)

    def _varying(self, op: Definition) -> frozenset[Level]:
        """The loops that its result can change with."""
        values = [each.value for each in op.reads]
        if any(each.mutable for each in values):
            return frozenset(level for cut in self.scopes[-1].cuts.values() for level in cut.chain)
        return frozenset(levels_in(*op.expressions).union(*(each.varies_with for each in values)))

    def define(self, kind: type[Definition], like: Value, *fields: object) -> Value:
        """Record an op. Its result is `like` this value, and knows what it varies with."""
        site = self.site()
        result = replace(like, varies_with=self._varying(kind(like, *fields, site=site)))
        self.emit(kind(result, *fields, site=site))
        return result

    def site(self) -> Site:
        """Where the kernel's own function is now."""
        self._frame = self._frame or sites.frame_running(self.code)
        return sites.site_of(self._frame) if self._frame else sites.definition(self.code)

    def learn_names(self) -> None:
        for name, held in self._frame.f_locals.items() if self._frame else ():
            for label, each in [(name, held), *_fields(name, held)]:
                if isinstance(each, Symbol) and each._scope.is_open and each._named_value:
                    self.names.setdefault(each._named_value.number, label)

    def emit(self, statement: Statement) -> None:
        if not self.verifying:
            self.learn_names()
        self.scopes[-1].body.append(statement)

    def open(self, what: str, levels: tuple[Level, ...] = ()) -> Scope:
        cuts = {**self.scopes[-1].cuts, **{level.axis: level for level in levels}}
        self.scopes.append(Scope(what, self.site(), cuts))
        return self.scopes[-1]

    def close(self, scope: Scope) -> tuple[Statement, ...]:
        if self.scopes[-1] is not scope:
            raise self.left_early()
        self.learn_names()
        self.scopes.pop().is_open = False
        return tuple(scope.body)

    def left_early(self) -> Error:
        return sites.refusal(
            "This loop was left by break or return, but its body stands for every tile. To skip "
            "some tiles, put the body under `with tx.when(test):`.",
            self.unfinished[-1] if self.unfinished else self.site(),
        )


def _fields(name: str, held: object) -> list[tuple[str, object]]:
    """Tiles kept in an object, such as a softmax state, are named after its fields."""
    is_plain = hasattr(type(held), "__dataclass_fields__") and hasattr(held, "__dict__")
    return [(f"{name}.{key}", each) for key, each in vars(held).items()] if is_plain else []


_current: ContextVar[Recorder | None] = ContextVar("recorder", default=None)


def current() -> Recorder:
    recorder = _current.get()
    if recorder is None:
        raise Error("Tiles and their loops only exist inside a function that has @tx.kernel(...).")
    return recorder


@contextmanager
def recording(recorder: Recorder) -> Iterator[None]:
    token = _current.set(recorder)
    try:
        yield
    finally:
        _current.reset(token)
        for scope in recorder.scopes:
            scope.is_open = False
