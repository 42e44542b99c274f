"""Whether devices can each run a part of one axis, and how their outputs then merge.

It follows each value of one device's Program. Where tiles divide the device's part, its iterations
are some of a single device's. Where they do not, nothing may depend on where a tile ends.
"""

from collections.abc import Sequence

from tilexplore import dtypes
from tilexplore.backends import reductions
from tilexplore.ir import expressions, program, values
from tilexplore.ir.elementwise import Constant
from tilexplore.ir.expressions import Expression, Level
from tilexplore.ir.ops import Contract, Elementwise, Evaluate, Iota, Load, Op, Reduce, Store
from tilexplore.ir.program import Loop, Program, Statement, When
from tilexplore.ir.rules import Rules
from tilexplore.ir.sites import Site, refusal
from tilexplore.ir.values import Value
from tilexplore.mesh import shares
from tilexplore.mesh.shares import OWN, SAME, SETTLED, ZERO, Share, part


class Unmergeable(Exception):
    def __init__(self, site: Site, *, is_reading: bool = False) -> None:
        self.site, self.is_reading = site, is_reading


RULES = Rules["Follower", Share | None]("A mesh")


class Follower:
    """`levels` are the open loops along the axis, and `depths` how many were open for a value."""

    def __init__(self, local: Program, axis: str, *, as_if_dividing: bool = False) -> None:
        self.axis, self.as_if_dividing = axis, as_if_dividing
        self.shares = {
            value: OWN if axis in value.axes else ZERO if value.mutable else SAME
            for value in local.values
        }
        self.depths = dict.fromkeys(local.values, 0)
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
                    raise Unmergeable(each.site)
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

    def position(self, expression: Expression) -> Share | None:
        if all(level.axis != self.axis for level in expressions.levels_in(expression)):
            return SAME
        return OWN if self.is_exact else None

    def op(self, op: Op) -> None:
        for access in (*op.reads, op.writes):
            pairs = zip(access.indices, access.value.dims, strict=True)
            if any(
                self.axis in (index.dim.axis, own.kernel_axis)
                and not (index.is_aligned and index.dim.axis == own.kernel_axis)
                for index, own in pairs
            ):
                raise Unmergeable(op.site, is_reading=True)
        changed = op.writes
        for each in [*op.reads, changed] if self.levels else ():
            cuts = [dim.cut for dim in each.box if dim.axis == self.axis]
            if cuts and (cuts[0] is None or not (self.is_exact or cuts[0] == self.levels[-1])):
                raise Unmergeable(op.site)
        share, value = RULES(op, self), changed.value
        if share is None or (self.axis in value.axes and share not in SETTLED):
            raise Unmergeable(op.site)
        self.shares[value] = OWN if self.axis in value.axes else share
        self.depths.setdefault(value, len(self.levels))

    def read(self, value: Value, site: Site) -> Share:
        if value in self.carried:
            return Share("carry", buffer=value)
        share = self.shares[value]
        if share not in SETTLED and self.depths[value] < len(self.levels):
            raise Unmergeable(site)  # it would count once for each tile
        return share

    def given(self, op: Op) -> list[Share]:
        return [self.read(each.value, op.site) for each in op.reads]


@RULES.of(Iota)
def _counted(op: Iota, follower: Follower) -> Share:
    return OWN if follower.axis in op.result.axes else SAME


@RULES.of(Evaluate)
def _evaluated(op: Evaluate, follower: Follower) -> Share | None:
    return follower.position(op.expression)


@RULES.of(Load)
def _loaded(load: Load, follower: Follower) -> Share | None:
    given = follower.given(load)
    if load.source.is_aligned:
        return given[0]
    windows = (index.window for index in load.source.indices if index.window)
    ends = [follower.position(end) for window in windows for end in window[:3]]
    return shares.settled([*given, *filter(None, ends)]) if all(ends) else None


@RULES.of(Store)
def _stored(store: Store, follower: Follower) -> Share | None:
    buffer, source = store.target.value, follower.given(store)[0]
    if not store.target.is_aligned:
        return None
    new = shares.cast(source, store.source.dtype, buffer.dtype)
    if new and store.add:
        new = shares.folded("sum", follower.read(buffer, store.site), new, follower.terms)
    if new and buffer in follower.carried:
        if new.buffer != buffer:
            return None
        return shares.either(follower.shares[buffer], part(new.monoid)) if new.monoid else None
    return shares.either(follower.shares[buffer], new) if new and new.kind != "carry" else None


@RULES.of(Elementwise)
def _applied(apply: Elementwise, follower: Follower) -> Share | None:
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


def _reduced(op: Contract | Reduce, follower: Follower) -> Share | None:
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


RULES.of(Contract)(_reduced)
RULES.of(Reduce)(_reduced)


def merges(local: Program, axis: str) -> dict[str, str]:
    """The monoid of each result that devices hold parts of, by its name."""
    try:
        found = Follower(local, axis).shares
    except Unmergeable as failure:
        raise refusal(*_explained(local, axis, failure)) from None
    return {each.name: found[value].monoid for each, value in local.results if found[value].monoid}


def _explained(local: Program, axis: str, failure: Unmergeable) -> tuple[str, Site]:
    try:
        Follower(local, axis, as_if_dividing=True)
    except Unmergeable as deeper:
        if deeper.is_reading:
            problem = f"This may read any position along {axis}, and another device may hold it."
        else:
            problem = (
                f"This needs a result over all of {axis}, and each device has only a part. Parts "
                "merge exactly only if they reach the output as a sum, product, max or min, "
                "with at most a scale after it, and no cast but the store's."
            )
        is_attention = axis == "k" and {"q", "d"} <= local.sizes.keys()
        ring = " For attention, use tx.mesh.ring_attention." * is_attention
        way = f"Keep {axis} off the mesh, or do the rest in a second kernel.{ring}"
        return f"{problem} {way}", deeper.site
    size = local.sizes[axis]
    tiles = {each.tile for each in local.levels if each.axis == axis and not each.outer}
    tile = max(each for each in tiles if size % each)
    return (
        f"This depends on where the tiles of {axis} end, but tiles of {tile} do not divide the "
        f"{size} that each device has. Choose a tile size that divides {size}.",
        failure.site,
    )
