"""The source text of random tiles, positions and tests, in some loop of a kernel."""

import random
from dataclasses import dataclass, field

AXES = "mnk"
# No float in the data is near it, so that rounding never decides a test.
THRESHOLD = 0.137


@dataclass
class Operand:
    """`holds` says what its data is: see `cases.data`."""

    name: str
    axes: list
    dtype: str
    holds: str
    is_output: bool = False
    is_updated: bool = False


@dataclass(frozen=True)
class Scope:
    """A body. `cuts` has the tile size of each axis that is cut, or None if it is bare.

    `tiles` may be read, and `targets` written. Both are (name, axes, type), and a target also has
    whether this iteration is alone in using its cells.
    """

    region: str
    cuts: dict
    parallel: frozenset
    tiles: list = field(default_factory=list)
    targets: list = field(default_factory=list)

    def live(self, axes=AXES):
        return [axis for axis in axes if self.cuts.get(axis, 1)]

    @property
    def bare(self):
        return [axis for axis, tile in self.cuts.items() if tile is None]


class Expressions:
    """Makes up operands as it needs them, and notes the `features` that it uses."""

    def __init__(self, seed):
        self.random, self.features = random.Random(seed), set()
        self.sizes = {axis: self.pick(1, 3, 4, 5, 6, 7, 8, 9, 10) for axis in AXES}
        self.operands, self.finished = [], []

    def pick(self, *options):
        return self.random.choice(options)

    def chance(self, share, feature=None):
        is_taken = self.random.random() < share
        if is_taken and feature:
            self.features.add(feature)
        return is_taken

    def some(self, items, least=0, most=3):
        return self.random.sample(items, self.random.randint(least, min(most, len(items))))

    def operand(self, scope, axes, holds):
        """The name of an input, or of an earlier pass's output, whose tile has these axes."""
        known = [each for each in self.operands if not each.is_output] + self.finished
        fitting = [e for e in known if e.holds == holds and set(scope.live(e.axes)) == set(axes)]
        if fitting and self.chance(0.7):
            if fitting[-1].is_output:
                self.features.add("reads an earlier pass")
            return fitting[-1]
        axes = [*axes, *self.some(scope.bare)]
        self.random.shuffle(axes)
        types = ("f32",) * 5 + ("bf16", "f16") if holds == "floats" else ("i32", "i32", "i8")
        dtype = "i32" if holds == "far" else self.pick(*types)
        self.operands.append(Operand(f"x{len(self.operands)}", axes, dtype, holds))
        self.features.add(dtype)
        return self.operands[-1]

    def plain(self, scope, axes, holds):
        return f"{self.operand(scope, axes, holds).name}[{scope.region}]"

    def scalar(self, scope):
        """A whole number from data."""
        axes = self.some(scope.live(), most=1) if self.chance(0.3) else []
        return self.plain(scope, axes, "integers") + ".max()" * bool(axes)

    def position(self, scope, feature):
        if not scope.cuts or self.chance(0.35):
            self.features.add(f"{feature} from data")
            return self.scalar(scope)
        self.features.add(f"{feature} from positions")
        text = f'{scope.region}.{self.pick("start", "stop", "index")}("{self.pick(*scope.cuts)}")'
        return self.pick(text, text, f"({text} - 2)", f"({text} * 2)", f"({text} % 3)")

    def window(self, scope, axis):
        self.features.add("window")
        if self.chance(0.1, "window from data"):
            start = self.plain(scope, [], "far")
        else:
            start = self.position(scope, "window") if self.chance(0.5) else self.pick(-2, -1, 1, 3)
        until = f", until={self.position(scope, 'window')}" if self.chance(0.35) else ""
        return f'.within("{axis}", {start}{until})'

    def test(self, scope, depth=1):
        if depth and self.chance(0.3):
            left, right = self.test(scope, 0), self.test(scope, 0)
            return self.pick(f"({left}) & ({right})", f"({left}) | ~({right})")
        if self.chance(0.2, "when from data"):
            return f"{self.floats(scope, [], 1)} > {THRESHOLD}"
        other = self.position(scope, "when") if self.chance(0.5) else self.pick(1, 2, 4)
        return f"{self.position(scope, 'when')} {self.pick('<', '<=', '>', '>=', '!=')} {other}"

    def gather(self, scope, axes, holds):
        """Takes along an axis that no loop has cut, and that `axes` may have again."""
        axis = self.pick(*AXES)
        kept = [each for each in axes if each != axis and self.chance(0.7)]
        placed = [each for each in axes if each not in kept or self.chance(0.2)]
        whole = Scope("", {a: None for a in scope.bare if a != axis}, frozenset())
        source = self.operand(whole, [*kept, axis], holds)
        self.features.add("gather")
        if self.chance(0.5):
            at = self.plain(scope, placed, f"inside {axis}")
        else:
            at = f"{self.integers(scope, placed, 1)}, fill={self.pick(0, 2)}"
        return f'{source.name}.rename({axis}="v")[{scope.region}].take("v", {at})', source.dtype

    def load(self, scope, axes, holds):
        """Its text, and its type."""
        if self.chance(0.15):
            return self.gather(scope, axes, holds)
        operand = self.operand(scope, axes, holds)
        before, after = (
            self.window(scope, self.pick(*its)) if its and self.chance(share) else ""
            for its, share in ((operand.axes, 0.2), (axes, 0.07))
        )
        text = f"{operand.name}{before}[{scope.region}]{after}"
        if axes and self.chance(0.2, "stage"):
            text += f".stage({self.pick('', 'pad=1', 'depth=2', 'swizzle=32')})"
        return text, operand.dtype

    def _extra(self, scope, axes):
        others = [axis for axis in scope.live() if axis not in axes]
        return self.pick(*others) if others else None

    def _factors(self, axes, over):
        left = self.some(axes)
        right = [axis for axis in axes if axis not in left or self.chance(0.2)]
        return [*left, over], [over, *right]

    def integers(self, scope, axes, depth):
        """An i32 tile with just these axes."""
        extra, kind = self._extra(scope, axes), self.random.randrange(7) if depth else None
        if kind == 0 and extra:
            self.features.add("argmax")
            tile, _ = self.load(scope, [*axes, extra], self.pick("floats", "integers"))
            return f'{tile}.{self.pick("argmax", "argmin")}("{extra}")'
        if kind == 1 and extra:
            self.features.add("integer dot")
            a, b = (self.load(scope, each, "integers")[0] for each in self._factors(axes, extra))
            return f'(tx.dot({a}, {b}, over="{extra}") % 7)'
        if kind == 2 and axes:
            self.features.add("scan")
            return self._scan(self.integers(scope, axes, depth - 1), axes)
        if kind in (3, 4):
            tile, other = self.integers(scope, axes, depth - 1), self.position(scope, "tile")
            return self.pick(f"({tile} - {other})", f"({tile} // 2)", f"({tile} * 3 % 5)")
        if len(axes) == 1 and self.chance(0.5, "coords"):
            return f'{scope.region}.coords("{axes[0]}")'
        return f'{self.load(scope, axes, "integers")[0]}.astype("i32")'

    def _scan(self, tile, axes):
        function, reverse = self.pick("add", "add", "maximum"), self.chance(0.4)
        return f'{tile}.scan("{self.pick(*axes)}", jnp.{function}, reverse={reverse})'

    def _dot(self, scope, axes, over, depth):
        self.features.add("dot")
        sides = self._factors(axes, over)
        if self.chance(0.6):  # in the operands' own types
            cast = '.astype("tf32")' * self.chance(0.2, "tf32")
            a, b = (self.load(scope, each, "floats")[0] + cast for each in sides)
            return f'tx.dot({a}, {b}, over="{over}")'
        a, b = (self.floats(scope, each, depth - 1) for each in sides)
        semiring = self.pick("min,+", "max,+") if self.chance(0.4, "semiring") else "+,*"
        return f'tx.dot({a}, {b}, over="{over}", semiring="{semiring}")'

    def _leaf(self, scope, axes):
        own = [target[:3] for target in scope.targets if target[3]]
        known = [
            name
            for name, its, dtype in (*scope.tiles, *own)
            if set(scope.live(its)) == set(axes) and dtype == "f32"
        ]
        if known and self.chance(0.6, "reads a buffer"):
            # A low gain, as a recurrence with a high one would magnify rounding without end.
            return f"tx.apply(jnp.sin, {self.pick(*known)}[{scope.region}] / 16)"
        if axes and self.chance(0.08, "random"):
            seed = self.scalar(scope) if self.chance(0.5) else self.pick(0, 7, 2**32 - 1)
            return f'{scope.region}.random("{" ".join(axes)}", {seed})'
        text, dtype = self.load(scope, axes, "floats")
        return text + '.astype("f32")' * (dtype != "f32")

    def floats(self, scope, axes, depth):
        """An f32 tile with just these axes."""

        def inner(axes=axes):
            return self.floats(scope, axes, depth - 1)

        extra, kind = self._extra(scope, axes), self.random.randrange(13) if depth else None
        if kind in (0, 1) and extra:
            return self._dot(scope, axes, extra, depth)
        if kind in (2, 3) and extra:
            self.features.add("reduction")
            tile, how = inner([*axes, extra]), self.pick("sum", "sum", "max", "min", "prod")
            return f'{f"tx.apply(jnp.cos, {tile})" if how == "prod" else tile}.{how}("{extra}")'
        if kind in (4, 5):
            return f"({inner()} {self.pick(*'+-*')} {inner(self.some(axes))})"
        if kind == 6:
            test = f"{self.integers(scope, self.some(axes), 1)} > 1"
            return f"tx.apply(jnp.where, {test}, {inner()}, -0.5)"
        if kind == 7 and axes:
            self.features.add("scan")
            return self._scan(inner(), axes)
        if kind == 8 and axes:
            self.features.add("rename")
            axis = self.pick(*axes)
            other = inner([axis, *self.some([each for each in axes if each != axis])])
            return f'({inner()} * {other}.rename({axis}="s")).{self.pick("sum", "max")}("s")'
        if kind == 9:
            return f'({self.integers(scope, axes, depth)}.astype("f32") * 0.25)'
        if kind == 10 and axes:
            axis = self.pick(*axes)
            if self.chance(0.5):
                return f"tx.apply(jnp.cos, {inner()}){self.window(scope, axis)}"
            self.features.add("gather")
            return f'{inner()}.take("{axis}", {self.integers(scope, [axis], 1)}, fill=0.5)'
        return self._leaf(scope, axes)
