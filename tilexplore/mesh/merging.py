"""Whether devices can each run a part of one axis, and how their outputs then merge.

It follows each value of one device's Program. Where tiles divide the device's part, its iterations
are some of a single device's. Where they do not, nothing may depend on where a tile ends.
The Program has passed `locality.check`, so each access along the axis is a loop's own tile.
"""

from collections.abc import Sequence

from tilexplore import dtypes
from tilexplore.backends import reductions
from tilexplore.ir import program, values
from tilexplore.ir.access import Access
from tilexplore.ir.elementwise import Constant
from tilexplore.ir.expressions import Expression, Level, Operation, Variable
from tilexplore.ir.ops import (
    Contract,
    Elementwise,
    Evaluate,
    Iota,
    Load,
    Op,
    ReadScalar,
    Reduce,
    Scan,
    Store,
)
from tilexplore.ir.program import Loop, Program, Statement, When
from tilexplore.ir.rules import Rules
from tilexplore.ir.sites import refusal
from tilexplore.ir.values import Value
from tilexplore.language.formula import position_if_best
from tilexplore.mesh import shares
from tilexplore.mesh.shares import ALIKE, EDGE, OWN, SAME, SETTLED, ZERO, Share, part


class Unmergeable(Exception):
    """The statement at which no exact merge is known."""

    def __init__(self, statement: Statement) -> None:
        self.statement = statement


RULES = Rules["Follower", Share | None]("A mesh")


def only_added_to(local: Program) -> set[Value]:
    """The outputs updated in place that can start at zero, and have their old cells added last."""
    found = {value for operand, value in local.outputs if operand.is_updated}
    for op, _ in local.ops:
        found -= {each.value for each in op.reads}
        if isinstance(op, Store) and not op.add:
            found.discard(op.target.value)
    return found


class Follower:
    """An abstract interpreter, which finds the Share of each value along one axis.

    `levels` are the open loops along the axis, and `depths` how many were open for a value.
    """

    def __init__(self, local: Program, axis: str, *, as_if_dividing: bool = False) -> None:
        self.axis, self.as_if_dividing = axis, as_if_dividing
        given = {value for _, value in local.inputs} - only_added_to(local)
        self.shares = {
            value: OWN if axis in value.axes else SAME if value in given else ZERO
            for value in local.values
        }
        self.depths = dict.fromkeys(local.values, 0)
        self.scalars: dict[Variable, Share] = {}
        self.levels: list[Level] = []
        self.carried: set[Value] = set()
        self.body(local.body)

    @property
    def is_exact(self) -> bool:
        """Whether this is an iteration that a single device would run too."""
        if not self.levels:
            return False
        return self.as_if_dividing or self.levels[0].extent % self.levels[0].tile == 0

    @property
    def terms(self) -> Sequence[Share]:
        return SETTLED if self.is_exact else [OWN] * any(each.single for each in self.levels)

    def body(self, body: Sequence[Statement]) -> None:
        for each in body:
            if isinstance(each, Loop):
                self.loop(each)
            elif isinstance(each, When):
                if not each.is_shortcut and not self.position(each.test):
                    raise Unmergeable(each)
                self.body(each.body)
            else:
                self.op(each)

    def loop(self, loop: Loop) -> None:
        before = self.levels, self.carried
        for level in loop.levels:
            if level.axis == self.axis:
                targets = [store.target for store in program.stores_in(loop.body)]
                across = {t.value for t in targets if not self.is_exact and not t.is_cut_by(level)}
                self.levels, self.carried = [*self.levels, level], self.carried | across
        # What a later iteration sees settles after a few.
        seen = None
        while seen != self.shares:
            seen = dict(self.shares)
            self.body(loop.body)
        self.levels, self.carried = before

    def is_alike(self, expression: Expression) -> bool:
        """Whether it is the same in every tile along the axis, on every device."""
        if isinstance(expression, Operation):
            return self.is_alike(expression.left) and self.is_alike(expression.right)
        if isinstance(expression, Variable):
            return self.scalars[expression] in ALIKE
        return not isinstance(expression, Level) or expression.axis != self.axis

    def position(self, expression: Expression) -> Share | None:
        if self.is_alike(expression):
            return SAME
        return OWN if self.is_exact else None

    def placing(self, access: Access, op: Op) -> Share | None:
        """Of where an access lies: the ends of its windows, and its gathered positions."""
        windows = (index.window for index in access.indices if index.window)
        ends = [self.position(end) for window in windows for end in window[:3]]
        positions = [self.read(each.positions, op) for each in access.gathers]
        return shares.settled([*positions, *filter(None, ends)]) if all(ends) else None

    def op(self, op: Op) -> None:
        changed = op.writes
        for each in [*op.reads, changed] if self.levels else ():
            cuts = [dim.cut for dim in each.box if dim.axis == self.axis]
            if cuts and (cuts[0] is None or not (self.is_exact or cuts[0] == self.levels[-1])):
                raise Unmergeable(op)
        share, value = RULES(op, self), changed.value
        if share is None or (self.axis in value.axes and share not in SETTLED):
            raise Unmergeable(op)
        self.shares[value] = OWN if self.axis in value.axes else share
        self.depths.setdefault(value, len(self.levels))

    def read(self, value: Value, op: Op) -> Share:
        if value in self.carried:
            return Share("carry", buffer=value)
        share = self.shares[value]
        if share not in SETTLED and self.depths[value] < len(self.levels):
            raise Unmergeable(op)  # it would count once for each tile
        return share

    def given(self, op: Op) -> list[Share]:
        return [self.read(each.value, op) for each in op.reads]


@RULES.of(Iota)
def _iota(op: Iota, follower: Follower) -> Share:
    return OWN if follower.axis in op.result.axes else SAME


@RULES.of(Evaluate)
def _evaluate(op: Evaluate, follower: Follower) -> Share:
    return follower.position(op.expression) or EDGE


@RULES.of(ReadScalar)
def _read_scalar(op: ReadScalar, follower: Follower) -> Share | None:
    (source,) = follower.given(op)
    follower.scalars[op.variable] = source
    return source if source in (*SETTLED, EDGE) else None


@RULES.of(Scan)
def _scan(op: Scan, follower: Follower) -> Share | None:
    if op.along.axis == follower.axis and not follower.is_exact:
        return None
    return shares.settled(follower.given(op))


def _is_in_place(access: Access) -> bool:
    """Whether each cell keeps its coordinates. A carry that moved would move once for each tile."""
    return access.is_aligned and not access.is_renamed


@RULES.of(Load)
def _load(load: Load, follower: Follower) -> Share | None:
    source = follower.read(load.source.value, load)
    if source.kind == "carry":
        return source if _is_in_place(load.source) else None
    if load.source.is_aligned:
        return source
    placing = follower.placing(load.source, load)
    return placing and shares.settled([source, placing])


def _delivered(store: Store, follower: Follower) -> Share | None:
    """Of what arrives in each cell of the buffer."""
    target, axis = store.target, follower.axis
    source = shares.cast(follower.read(store.source, store), store.source.dtype, target.value.dtype)
    placing = follower.placing(target, store)
    if not source or not placing or (source.kind == "carry" and not _is_in_place(target)):
        return None
    # A scatter along positions that run over the axis reduces it, as duplicates add.
    is_reduced = axis in values.axes_of(target.dims) and axis not in target.value.axes
    if is_reduced and not follower.is_exact:
        return part("sum") if store.add and source in SETTLED else None
    if placing == OWN:
        return shares.settled([source, placing])
    is_summed = store.add and bool(target.gathers)
    return None if is_summed and source not in (*SETTLED, part("sum")) else source


@RULES.of(Store)
def _store(store: Store, follower: Follower) -> Share | None:
    buffer, new = store.target.value, _delivered(store, follower)
    if new and store.add:
        new = shares.folded("sum", follower.read(buffer, store), new, follower.terms)
    if new and buffer in follower.carried:
        if new.buffer != buffer:
            return None
        return shares.either(follower.shares[buffer], part(new.monoid)) if new.monoid else None
    return shares.either(follower.shares[buffer], new) if new and new.kind != "carry" else None


@RULES.of(Elementwise)
def _elementwise(apply: Elementwise, follower: Follower) -> Share | None:
    given = follower.given(apply)
    known = list(zip(given, (each.dtype for each in apply.operands), strict=True))

    def look_up(operand: int | Constant) -> tuple[Share, str]:
        if isinstance(operand, Constant):
            return shares.of_constant(operand), operand.dtype
        return known[operand]

    for step in apply.formula.steps:
        found, types = zip(*map(look_up, step.operands), strict=True)
        if not (share := shares.of_step(step, found, types[0], follower.terms)):
            return None
        known.append((share, step.dtype))
    return look_up(apply.formula.result)[0]


def _reduce(op: Contract | Reduce, follower: Follower) -> Share | None:
    given = follower.given(op)
    own, others = part(op.monoid), [each for each in given if each != part(op.monoid)]
    if follower.axis in values.axes_of(op.over) and not follower.is_exact:
        is_partial = bool(shares.settled(given))
    elif found := shares.settled(given):
        return found
    else:
        is_partial = len(others) == len(given) - 1 and shares.settled(others) == SAME
    working = dtypes.name_of(reductions.working_type(op))
    if isinstance(op, Reduce) and op.monoid in ("max", "min"):
        working = op.source.dtype
    return shares.cast(own, working, op.result.dtype) if is_partial else None


RULES.of(Contract)(_reduce)
RULES.of(Reduce)(_reduce)


def merges(local: Program, axis: str) -> dict[str, str]:
    """The monoid of each result that devices hold parts of, by its name."""
    try:
        found = Follower(local, axis).shares
    except Unmergeable as failure:
        raise _refusal(local, axis, failure) from None
    return {each.name: found[value].monoid for each, value in local.results if found[value].monoid}


def _problem(local: Program, axis: str, statement: Statement) -> str:
    lack = f"over all of {axis}, and each device has only a part."
    if isinstance(statement, Scan):
        return f"This scan needs a result {lack}"
    if isinstance(statement, ReadScalar):
        return f"A test or a window from this data needs a result {lack}"
    if isinstance(statement, Elementwise) and statement.word == position_if_best.__name__:
        return f"This argmax or argmin needs a result {lack}"
    if isinstance(statement, Store):
        target, name = statement.target, local.name_of(statement.target.value)
        if not (statement.add or target.is_aligned):
            return (
                f"Devices would each assign their own cells of {name} through take or within, and "
                f"{name} has no axis {axis}. Only += merges across devices."
            )
        if target.value in {value for _, value in local.inputs} - only_added_to(local):
            return (
                f"{name} is updated in place, and each device would count its old cells. It "
                f"merges over {axis} if the kernel only adds to it with +=, or keeps a max or min."
            )
    return (
        f"This needs a result {lack} Parts merge exactly only if they reach the output as a sum, "
        "product, max or min, with at most a scale after it, and no cast but the store's."
    )


def _refusal(local: Program, axis: str, failure: Unmergeable) -> Exception:
    try:
        Follower(local, axis, as_if_dividing=True)
    except Unmergeable as deeper:
        is_attention = axis == "k" and {"q", "d"} <= local.sizes.keys()
        ring = " For attention, use tx.mesh.ring_attention." * is_attention
        way = f"Keep {axis} off the mesh, or do the rest in a second kernel.{ring}"
        return refusal(f"{_problem(local, axis, deeper.statement)} {way}", deeper.statement.site)
    size = local.sizes[axis]
    tiles = {each.tile for each in local.levels if each.axis == axis and not each.outer}
    tile = max(each for each in tiles if size % each)
    return refusal(
        f"This depends on where the tiles of {axis} end, but tiles of {tile} do not divide the "
        f"{size} that each device has. Choose a tile size that divides {size}.",
        failure.statement.site,
    )
