"""The kernel language again, as docs/kernels.md states it: eager NumPy, and Python's own loops.

It shares only the hash of `random` with tilexplore. Floats are complex, and a tiny imaginary part
carries a derivative that is exact to rounding (the complex step).
"""

import functools
import itertools
import operator
from collections import Counter
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from tilexplore.language import randomness

OUTSIDE = -1
WIDE = {"f": complex, "b": complex, "t": complex, "i": np.int64, "u": np.int64}


class Use(NamedTuple):
    """Cells that were read, assigned or added to, and the iteration of each loop around."""

    verb: str
    cells: frozenset
    path: tuple


class Memory:
    """A flat array. That of an operand has a `name`, and its traffic is counted."""

    def __init__(self, run, data, name=None):
        self.run, self.data, self.name, self.uses = run, np.array(data).ravel(), name, []

    def note(self, verb, cells):
        inside = cells[cells != OUTSIDE].tolist()
        use = Use(verb, frozenset(inside), tuple(self.run.path))
        self.run.has_race |= verb == "assign" and len(use.cells) < len(inside)
        for other in self.uses if self.run.finds_races else ():
            if (verb == "assign" or verb != other.verb) and use.cells & other.cells:
                pairs = zip(use.path, other.path, strict=False)
                fork = next(((a, b) for a, b in pairs if a != b), None)
                self.run.has_race |= bool(fork) and fork[0][:2] == fork[1][:2] and fork[0][1]
        self.uses.append(use)


def _aligned(array, own, axes):
    """Ready to broadcast against a tile with these axes."""
    array = np.transpose(array, [own.index(axis) for axis in axes if axis in own])
    return np.expand_dims(array, [n for n, axis in enumerate(axes) if axis not in own])


class Tile:
    """`cells` has an offset into `memory` for each cell, and `starts` each axis's first position.

    `windows` has, for some axes, the cells that are inside. Only those count as traffic.
    """

    __array_ufunc__ = None

    def __init__(self, memory, starts, cells, windows=(), fill=0):
        self.memory, self.starts, self.cells, self.fill = memory, starts, np.asarray(cells), fill
        self.axes, self.run = list(starts), memory.run
        self.windows = dict(windows)

    @property
    def moved(self):
        return int(np.all([np.ones(self.cells.shape, bool), *self.windows.values()], 0).sum())

    def read(self):
        self.memory.note("read", self.cells)
        self.run.read[self.memory.name] += self.moved
        data = self.memory.data
        return np.where(self.cells == OUTSIDE, data.dtype.type(self.fill), data[self.cells])

    def _write(self, source, verb):
        data = source.read() if isinstance(source, Tile) else source
        data = _aligned(data, getattr(source, "axes", []), self.axes)
        inside = self.cells != OUTSIDE
        cells, data = self.cells[inside], np.broadcast_to(data, inside.shape)[inside]
        self.memory.note(verb, cells)
        self.run.written[self.memory.name] += self.moved
        if verb == "add":
            self.run.read[self.memory.name] += self.moved
            np.add.at(self.memory.data, cells, data)
        else:
            self.memory.data[cells] = data

    def __getitem__(self, region):
        key, starts = [], {}
        for axis, first in self.starts.items():
            cut = {} if region is ... else region.cuts
            start, stop, is_single, _ = cut.get(axis, (first, 2**40, False, 0))
            key.append(start - first if is_single else slice(start - first, stop - first))
            starts |= {} if is_single else {axis: start}
        windows = {axis: inside[tuple(key)] for axis, inside in self.windows.items()}
        return Tile(self.memory, starts, self.cells[tuple(key)], windows, self.fill)

    def __setitem__(self, region, source):
        if source is not None:
            self[region]._write(source, "assign")

    def __iadd__(self, source):
        """Gives None, which tells the assignment that Python makes next that all is done."""
        self._write(source, "add")

    def within(self, axis, start, until=None):
        n, length = self.axes.index(axis), self.cells.shape[self.axes.index(axis)]
        at = np.arange(length) + int(start)
        inside = (at >= 0) & (at < (length if until is None else min(int(until), length)))
        inside = _aligned(inside, [axis], self.axes)
        cells = np.where(inside, np.take(self.cells, at, n, mode="clip"), OUTSIDE)
        windows = {a: np.take(each, at, n, mode="clip") for a, each in self.windows.items()}
        windows[axis] = np.broadcast_to(windows.get(axis, True) & inside, cells.shape)
        return Tile(self.memory, self.starts, cells, windows)

    def take(self, axis, positions, fill=None):
        starts = {a: start for a, start in self.starts.items() if a != axis} | positions.starts
        axes, shape = list(starts), dict(zip(self.axes, self.cells.shape, strict=True))
        at = _aligned(positions.read(), positions.axes, axes) - self.starts[axis]
        inside = (at >= 0) & (at < shape[axis])
        assert fill is not None or inside.all()
        key = tuple(
            at * inside if a == axis else _aligned(np.arange(n), [a], axes)
            for a, n in shape.items()
        )
        cells = np.where(inside, self.cells[key], OUTSIDE)
        windows = {a: each[key] for a, each in self.windows.items() if a != axis}
        return Tile(self.memory, starts, cells, windows, fill or 0)

    def rename(self, **names):
        starts = {names.get(axis, axis): start for axis, start in self.starts.items()}
        return Tile(self.memory, starts, self.cells, self.windows, self.fill)

    def load(self, *_, **__):
        return self.run.tile(self.starts, self.read())

    stage = load

    def astype(self, dtype):
        data = self.read().astype(WIDE[dtype[0]])
        if dtype == "tf32":
            fraction, exponent = np.frexp(data.real)
            data = np.ldexp(np.rint(fraction * 2**11), exponent - 11) + 1j * data.imag
        return self.run.tile(self.starts, data)

    def reduced(self, function, *axes):
        axes = " ".join(axes).split() or self.axes
        starts = {axis: start for axis, start in self.starts.items() if axis not in axes}
        return self.run.tile(starts, function(self.read(), tuple(map(self.axes.index, axes))))

    def __getattr__(self, name):
        if name in ("argmax", "argmin"):
            return lambda axis: self.reduced(
                lambda data, n: getattr(np, name)(data.real, *n) + self.starts[axis], axis
            )
        if name in ("sum", "prod", "max", "min"):
            return functools.partial(self.reduced, getattr(np, name))
        raise AttributeError(name)

    def scan(self, axis, function, reverse=False):
        n = self.axes.index(axis)
        flip = functools.partial(np.flip, axis=n if reverse else ())
        return self.run.tile(self.starts, flip(function.accumulate(flip(self.read()), n)))

    def __int__(self):
        return int(self.read())

    def __bool__(self):
        return bool(self.read())


def apply(function, *operands):
    tiles = [each for each in operands if isinstance(each, Tile)]
    starts = {axis: start for each in tiles for axis, start in each.starts.items()}
    arrays = (
        _aligned(x.read(), x.axes, list(starts)) if isinstance(x, Tile) else x for x in operands
    )
    return tiles[0].run.tile(starts, function(*arrays))


def _give_operator(name):
    function = getattr(operator, f"__{name}__")
    setattr(Tile, f"__{name}__", lambda *operands: apply(function, *operands))
    setattr(Tile, f"__r{name}__", lambda own, other: apply(function, other, own))


for _name in "add sub mul truediv floordiv mod and or neg invert lt le gt ge eq ne".split():  # noqa: SIM905
    _give_operator(_name)


class Loop:
    """Iterates over the regions that a loop cuts from another."""

    def __init__(self, region, is_parallel, axes="", **tiles):
        self.region, self.is_parallel, self.step = region, is_parallel, 1
        self.tiles = dict.fromkeys(axes.split()) | tiles

    def _cuts(self, axis, tile):
        start, stop = self.region.ends(axis)
        starts = enumerate(range(start, stop, tile or 1))
        return [(at, min(at + (tile or 1), stop), tile is None, n) for n, at in starts]

    def __iter__(self):
        run, each_axis = self.region.run, itertools.starmap(self._cuts, self.tiles.items())
        number = next(run.numbers)
        for cuts in list(itertools.product(*each_axis))[:: self.step]:
            run.path.append((number, self.is_parallel, cuts))
            yield Region(run, self.region.cuts | dict(zip(self.tiles, cuts, strict=True)))
            run.path.pop()

    def __reversed__(self):
        self.step = -1
        return self

    def grouped(self, *_, **__):
        return self

    ordered = grouped


class Region:
    """`cuts` has, for each axis that is cut: start, stop, whether it is bare, and its index."""

    def __init__(self, run, cuts):
        self.run, self.cuts = run, cuts
        self.walk = functools.partial(Loop, self, False)
        self.parallel = functools.partial(Loop, self, True)

    def ends(self, axis):
        return self.cuts.get(axis, (0, self.run.sizes[axis]))[:2]

    def start(self, axis):
        return np.int64(self.ends(axis)[0])

    def stop(self, axis):
        return np.int64(self.ends(axis)[1])

    def index(self, axis):
        return np.int64(self.cuts[axis][3])

    def coords(self, axis):
        return self.run.tile({axis: 0}, np.arange(self.run.sizes[axis]))[self]

    def full(self, axes, value, dtype="f32", **_):
        shape = [self.run.sizes[axis] for axis in axes.split()]
        whole = np.full(shape, value, WIDE[dtype[0]])
        return self.run.tile(dict.fromkeys(axes.split(), 0), whole)[self]

    def zeros(self, axes, dtype="f32", **_):
        return self.full(axes, 0, dtype)

    scratch = zeros

    def random(self, axes, seed):
        def uniform(seed, *coords):
            seed, *coords = np.broadcast_arrays(seed, *coords)
            flat = [each.ravel() for each in coords]
            found = randomness.uniform(seed.ravel(), flat, lambda f, *x: f(*x))
            return found.reshape(seed.shape).astype(complex)

        return apply(uniform, seed, *map(self.coords, axes.split()))


class Run:
    """What `tx` is to an interpreted kernel. It counts FLOPs, and cells by operand."""

    apply = staticmethod(apply)

    def __init__(self, sizes, finds_races=False):
        self.sizes, self.finds_races, self.has_race = sizes, finds_races, False
        self.read, self.written, self.flops = Counter(), Counter(), 0
        self.path, self.numbers = [], itertools.count()
        self.parallel = Region(self, {}).parallel

    def tile(self, starts, data, name=None):
        cells = np.arange(np.size(data)).reshape(np.shape(data))
        return Tile(Memory(self, data, name), starts, cells)

    def dot(self, a, b, over, semiring="+,*"):
        terms = a * b if semiring == "+,*" else a + b
        self.flops += 2 * terms.cells.size
        return getattr(terms, "sum" if semiring == "+,*" else semiring[:3])(over)

    def function(self, source):
        """Python cannot skip the body of a `with`, so each `tx.when` becomes an `if`."""
        functions = {name: getattr(np, name) for name in dir(np) if name.islower()}
        found = {"tx": self, "jnp": SimpleNamespace(**functions)}
        exec(source.replace("with tx.when(", "if ("), found)
        return found["kernel"]
