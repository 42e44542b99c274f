"""The source text of a random kernel: passes of loops, tests, buffers and stores."""

import itertools
import re
from dataclasses import replace

from tests.net.expressions import AXES, Expressions, Operand, Scope


class Generator(Expressions):
    """Its kernel has no race, unless it `is_reckless`."""

    def __init__(self, seed, is_reckless=False):
        super().__init__(seed)
        self.is_reckless, self.numbers, self.keywords = is_reckless, itertools.count(), {}
        self.lines = []
        for _ in range(2 if self.chance(0.3, "several passes") else 1):
            self._pass()
        for axis in AXES:  # a loop may cut an axis that nothing else has
            if not any(axis in each.axes for each in self.operands):
                self.operands.append(Operand(f"x{len(self.operands)}", [axis], "f32", "floats"))
        self.operands.sort(key=lambda each: each.is_output)

    @property
    def source(self):
        settings = [f"{name}={size}" for name, size in self.keywords.items()]
        parameters = [each.name for each in self.operands] + ["*"] * bool(settings) + settings
        return "\n".join([f"def kernel({', '.join(parameters)}):", *self.lines, ""])

    def _emit(self, depth, text):
        self.lines.append("    " * depth + text)

    def _output(self, axes, dtype="f32"):
        holds = "integers" if dtype == "i32" else "floats"
        is_updated = self.chance(0.25, "in place")
        self.operands.append(
            Operand(f"y{len(self.operands)}", axes, dtype, holds, True, is_updated)
        )
        return self.operands[-1]

    def _pass(self):
        self.finished = [each for each in self.operands if each.is_output and each.dtype == "f32"]
        if self.finished and not self.finished[0].is_updated and self.chance(0.5, "workspace"):
            name, self.finished[0].name = self.finished[0].name, f"_{self.finished[0].name}"
            self.lines = [re.sub(rf"\b{name}\b", f"_{name}", line) for line in self.lines]
        dtype = "i32" if self.chance(0.15, "integer output") else "f32"
        out = self._output(self.some(list(AXES), least=self.pick(0, 1, 1, 2)), dtype)
        self._loop(Scope("tx", {}, frozenset(), [], [(out.name, out.axes, dtype, True)]), 1)

    def _tile_size(self, scope, axis):
        if self.chance(0.2, "bare axis"):
            return None
        outer = scope.cuts.get(axis)
        size = self.pick(*(n for n in (1, 2, 2, 3, 4, 4, 6, 8) if not outer or outer % n == 0))
        self.features |= {"nested cut"} if outer else set()
        self.features |= (
            {"ragged"} if self.sizes[axis] % size and self.sizes[axis] > size else set()
        )
        return size

    def _heading(self, scope, cuts, is_parallel):
        listed = [f'"{" ".join(a for a in cuts if not cuts[a])}"'] * (None in cuts.values())
        for axis, size in cuts.items():
            if size and scope.region == "tx" and self.chance(0.5):
                self.keywords[size := f"b{axis}{len(self.lines)}"] = cuts[axis]
            listed += [f"{axis}={size}"] * bool(size)
        text = f"{scope.region}.{'parallel' if is_parallel else 'walk'}({', '.join(listed)})"
        if not is_parallel:
            return f"reversed({text})" if self.chance(0.3, "reversed") else text
        if scope.region != "tx":
            self.features.add("inner parallel")
        elif any(cuts.values()) and self.chance(0.2, "grouped"):
            return f"{text}.grouped({self.pick(*(a for a in cuts if cuts[a]))}=2)"
        elif cuts and self.chance(0.15, "ordered"):
            blocks = 1
            for axis, size in cuts.items():
                blocks *= -(-self.sizes[axis] // (size or 1))
            return f"{text}.ordered(lambda block: (block + 1) % {blocks})"
        return text

    def _loop(self, scope, depth):
        is_parallel = depth == 1 or self.chance(0.25)
        least = 0 if depth == 1 and self.chance(0.15) else 1
        axes = self.some(scope.live(), least, 2)
        cuts = {axis: self._tile_size(scope, axis) for axis in axes}
        region, spread = f"r{next(self.numbers)}", frozenset(axes if is_parallel else ())
        self._emit(depth, f"for {region} in {self._heading(scope, cuts, is_parallel)}:")
        targets = [
            (name, its, dtype, is_own and (spread <= set(its) or self._dares()))
            for name, its, dtype, is_own in scope.targets
        ]
        inner = Scope(region, scope.cuts | cuts, scope.parallel | spread, scope.tiles, targets)
        self._body(inner, depth + 1)

    def _dares(self):
        return self.is_reckless and self.chance(0.3)

    def _body(self, scope, depth):
        """It ends by storing its own buffer, so that all that it computes is seen."""
        scope = replace(scope, tiles=list(scope.tiles), targets=list(scope.targets))
        outer, result = scope.targets[-1], None
        if depth < 4 and self.chance(0.5 if depth == 2 else 0.15, "buffer"):
            result = self._buffer(scope, depth)
        if self.chance(0.2):
            name, axes = f"t{next(self.numbers)}", self.some(scope.live())
            self._emit(depth, f"{name} = {self.floats(scope, axes, 1)}.load()")
            scope.tiles.append((name, axes, "f32"))
        for _ in range(2 if depth < 4 and self.chance(0.2) else 1):
            if depth < 5 and scope.live() and self.chance((0.7, 0.35, 0.3)[depth - 2]):
                self._loop(scope, depth)
            elif depth < 6 and self.chance(0.35):
                self._emit(depth, f"with tx.when({self.test(scope)}):")
                self._body(scope, depth + 1)
            else:
                self._store(scope, depth, scope.targets[-1])
        if self.chance(0.5 if self.is_reckless else 0.17):
            self._store_elsewhere(scope, depth)
        if result:
            self._store(scope, depth, outer, result)

    def _buffer(self, scope, depth):
        name, axes = f"acc{next(self.numbers)}", self.some(scope.live())
        listed = f'"{" ".join(axes)}"'
        made = self.pick(f"zeros({listed})", f"full({listed}, 0.5)")
        if axes and self.chance(0.25, "scratch"):
            made = f"scratch({listed}, pad={self.pick(0, 1)})"
        self._emit(depth, f"{name} = {scope.region}.{made}")
        scope.targets.append((name, axes, "f32", True))
        return name, axes

    def _store(self, scope, depth, target, result=None):
        name, its, dtype, is_own = target
        axes = scope.live(its)
        if result:
            extra = " ".join(axis for axis in result[1] if axis not in axes)
            source = result[0] + f'.sum("{extra}")' * bool(extra)
            source = f'({source} > 0.137).astype("i32")' if dtype == "i32" else source
        else:
            make = self.integers if dtype == "i32" else self.floats
            source = make(scope, self.some(axes) if self.chance(0.15) else axes, 2)
        verb = "=" if is_own and self.chance(0.35) else "+="
        self.features |= set() if is_own else {"parallel adds"}
        place = f"{name}[{scope.region}]"
        if axes and self.chance(0.12, "windowed store"):
            place += f"{self.window(scope, self.pick(*axes))}[...]"
        elif axes and self.chance(0.1, "scatter"):
            axis = self.pick(*axes)
            at, verb = self.integers(scope, [axis], 1), verb if self._dares() else "+="
            place += f'.take("{axis}", {at}, fill=0)[...]'
        self._emit(depth, f"{place} {verb} {source}")

    def _store_elsewhere(self, scope, depth):
        """Into an output of its own: across tiles, or in a type that is rounded."""
        axes = self.some(scope.live(), least=min(len(scope.live()), 1), most=2)
        is_own = scope.parallel <= {*axes, *scope.bare} or self._dares()
        source, region = self.floats(scope, axes, 1), scope.region
        if not axes or (is_own and self.chance(0.3)):
            if is_own:
                self.features.add("narrow output")
                out = self._output([*axes, *scope.bare], self.pick("bf16", "f16"))
                self._emit(depth, f"{out.name}[{region}] = tx.apply(jnp.sin, {source})")
            return
        assigns, axis = is_own and self.chance(0.6), axes[0]
        if self.chance(0.4, "windowed store"):
            out = self._output([*axes, *scope.bare * assigns])
            is_fixed = assigns and not self._dares()
            window = (
                f'.within("{axis}", {self.pick(-1, 2)})' if is_fixed else self.window(scope, axis)
            )
            place = f"{out.name}{window}[{region}]"
        else:
            self.features.add("scatter")
            out = self._output([*axes, *scope.bare * assigns])
            if assigns and not self._dares():
                at = (
                    f"{self.operand(Scope('', {}, frozenset()), [axis], 'distinct').name}[{region}]"
                )
            else:
                at = self.integers(scope, [axis], 1)
            place = f'{out.name}.rename({axis}="v")[{region}].take("v", {at}, fill=0)[...]'
        self._emit(depth, f"{place} {'=' if assigns else '+='} {source}")
        if self._dares():
            window = self.window(scope, axis)
            self._emit(depth, f"{place} += tx.apply(jnp.sin, {out.name}{window}[{region}] / 16)")
