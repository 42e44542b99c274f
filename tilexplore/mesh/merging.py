"""Whether devices can each run a part of one axis, and how their outputs then merge.

It follows each value of one device's Program. Where tiles divide the device's part, its iterations
are some of a single device's. Where they do not, nothing may depend on where a tile ends.
"""

from collections.abc import Sequence

from tilexplore import dtypes
from tilexplore.backends import reductions
from tilexplore.ir import expressions, program
from tilexplore.ir.elementwise import Constant
from tilexplore.ir.expressions import Expression, Level
from tilexplore.ir.program import (
    Apply,
    Contract,
    Coords,
    Leaf,
    Load,
    Loop,
    Program,
    Reduce,
    Scalar,
    Statement,
    Store,
    Value,
    When,
)
from tilexplore.ir.sites import Site, refusal
from tilexplore.mesh import shares
from tilexplore.mesh.shares import OWN, SAME, SETTLED, ZERO, Share, part


class Unmergeable(Exception):
    def __init__(self, site: Site, *, is_reading: bool = False) -> None:
        self.site, self.is_reading = site, is_reading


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
                self.leaf(each)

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

    def leaf(self, leaf: Leaf) -> None:
        if isinstance(leaf, Load):
            moved = [each.axis for each in (*leaf.source.windows, leaf.pick) if each]
            if self.axis in moved:
                raise Unmergeable(leaf.site, is_reading=True)
        changed = program.changed(leaf)
        for each in [*program.parts_read(leaf), changed] if self.levels else ():
            cuts = [dim.cut for dim in each.box if dim.axis == self.axis]
            if cuts and (cuts[0] is None or not (self.is_exact or cuts[0] == self.levels[-1])):
                raise Unmergeable(leaf.site)
        share, value = self.made(leaf), changed.value
        if share is None or (self.axis in value.axes and share not in SETTLED):
            raise Unmergeable(leaf.site)
        self.shares[value] = OWN if self.axis in value.axes else share
        self.depths.setdefault(value, len(self.levels))

    def read(self, value: Value, site: Site) -> Share:
        if value in self.carried:
            return Share("carry", buffer=value)
        share = self.shares[value]
        if share not in SETTLED and self.depths[value] < len(self.levels):
            raise Unmergeable(site)  # it would count once for each tile
        return share

    def made(self, leaf: Leaf) -> Share | None:
        if isinstance(leaf, Coords):
            return OWN if self.axis in leaf.result.axes else SAME
        if isinstance(leaf, Scalar):
            return self.position(leaf.expression)
        given = [self.read(each.value, leaf.site) for each in program.parts_read(leaf)]
        if isinstance(leaf, Load):
            return self.loaded(leaf, given)
        if isinstance(leaf, Store):
            return self.stored(leaf, given[0])
        return self.applied(leaf, given) if isinstance(leaf, Apply) else self.reduced(leaf, given)

    def loaded(self, load: Load, given: Sequence[Share]) -> Share | None:
        windows, pick = load.source.windows, load.pick
        if not windows and not pick:
            return given[0]
        ends = [self.position(end) for window in windows for end in window[1:4]]
        return shares.settled([*given, *filter(None, ends)]) if all(ends) else None

    def stored(self, store: Store, source: Share) -> Share | None:
        buffer = store.target.value
        new = shares.cast(source, store.source.dtype, buffer.dtype)
        if new and store.add:
            new = shares.folded("sum", self.read(buffer, store.site), new, self.terms)
        if new and buffer in self.carried:
            if new.buffer != buffer:
                return None
            return shares.either(self.shares[buffer], part(new.monoid)) if new.monoid else None
        return shares.either(self.shares[buffer], new) if new and new.kind != "carry" else None

    def applied(self, apply: Apply, given: Sequence[Share]) -> Share | None:
        known = list(zip(given, (each.dtype for each in apply.operands), strict=True))

        def look_up(operand: int | Constant) -> tuple[Share, str]:
            if isinstance(operand, Constant):
                return shares.of_constant(operand), operand.dtype
            return known[operand]

        for step in apply.formula.steps:
            found, types = zip(*map(look_up, step.operands), strict=True)
            if not (share := shares.of_step(step, found, types[0], self.terms)):
                return None
            known.append((share, step.dtype))
        return look_up(apply.formula.result)[0]

    def reduced(self, leaf: Contract | Reduce, given: Sequence[Share]) -> Share | None:
        own, others = part(leaf.monoid), [each for each in given if each != part(leaf.monoid)]
        if self.axis in program.axes_of(leaf.over) and not self.is_exact:
            is_partial = bool(shares.settled(given))
        elif found := shares.settled(given):
            return found
        else:
            is_partial = len(others) == len(given) - 1 and shares.settled(others) == SAME
        working = dtypes.name_of(reductions.working_type(leaf))
        if isinstance(leaf, Reduce) and leaf.monoid in ("max", "min"):
            working = leaf.source.dtype
        return shares.cast(own, working, leaf.result.dtype) if is_partial else None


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
