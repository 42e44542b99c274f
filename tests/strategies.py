"""Random layouts, and a slow evaluator that shares no code with the library."""

import itertools
import math

from hypothesis import strategies as st

import tilexplore as tx


def flatten(tree):
    return [x for part in tree for x in flatten(part)] if isinstance(tree, tuple) else [tree]


def nest_like(tree, values):
    return (
        tuple(nest_like(part, values) for part in tree) if isinstance(tree, tuple) else next(values)
    )


def evaluate(layout, index):
    """CuTe's definition: leftmost digit fastest, and the last takes the overflow."""
    total, pairs = 0, list(zip(flatten(layout.shape), flatten(layout.stride), strict=True))
    for extent, stride in pairs[:-1]:
        index, digit = divmod(index, extent)
        total += digit * stride
    return total + index * pairs[-1][1] + layout.origin


def table(m):
    """What the map gives at each flat index, one call at a time."""
    return [m(index) for index in range(m.size)]


def coordinates(m):
    """Every coordinate, in flat order."""
    return [at[::-1] for at in itertools.product(*map(range, list(m.inputs.values())[::-1]))]


extents = st.sampled_from([1, 2, 2, 3, 4, 4, 6])
modes = st.one_of(extents, extents, st.lists(extents, min_size=1, max_size=2).map(tuple))
shapes = st.one_of(extents, st.lists(modes, min_size=1, max_size=3).map(tuple)).filter(
    lambda shape: math.prod(flatten(shape)) <= 200
)


@st.composite
def layouts(draw, negative=False):
    shape = draw(shapes)
    steps = st.sampled_from([0, 1, 1, 2, 3, 4, 5, 6, 8, 12, 16, 24] + [-1, -2, -4, -7] * negative)
    return tx.Layout(shape, nest_like(shape, iter([draw(steps) for _ in flatten(shape)])))


@st.composite
def nestable(draw, gaps=True):
    """Injective layouts in which each stride is a multiple of what the smaller ones span."""
    shape = draw(shapes)
    sizes = flatten(shape)
    steps, span = [0] * len(sizes), 1
    for leaf in draw(st.permutations(range(len(sizes)))):
        steps[leaf] = span * draw(st.sampled_from([1, 1, 2, 3] if gaps else [1]))
        span = steps[leaf] * sizes[leaf]
    return tx.Layout(shape, nest_like(shape, iter(steps)))


@st.composite
def swizzles(draw):
    bits = draw(st.integers(0, 2))
    shift = draw(st.integers(bits, 3)) * draw(st.sampled_from([1, 1, -1]))
    return tx.Swizzle(bits, draw(st.integers(0, 2)), shift)


@st.composite
def swizzled(draw):
    layout, swizzle = draw(st.one_of(layouts(), nestable(gaps=False))), draw(swizzles())
    if swizzle.base and draw(st.booleans()):
        base = 2 * draw(st.integers(0, 9))
        return tx.Swizzled(layout.with_dtype("f16"), swizzle, on="bytes", base_bytes=base)
    return tx.Swizzled(layout, swizzle)


@st.composite
def xla_texts(draw):
    dims = draw(st.lists(st.integers(1, 7), min_size=1, max_size=3))
    order = draw(st.permutations(range(len(dims))))
    tiles = draw(st.lists(st.lists(st.integers(1, 4), min_size=1, max_size=len(dims)), max_size=2))
    if tiles and len(tiles[0]) > 1 and draw(st.booleans()):
        tiles = [["*", *tiles[0][1:]]]
    spelt = "".join(f"({','.join(map(str, tile))})" for tile in tiles)
    return (
        f"f32[{','.join(map(str, dims))}]{{{','.join(map(str, order))}{':T' * bool(tiles)}{spelt}}}"
    )


@st.composite
def chains(draw):
    first = draw(layouts())
    return tx.chain(first, tx.Layout((2, first.cosize), (draw(st.integers(0, 9)), 2)))


@st.composite
def functions(draw):
    a, b, gap = draw(st.integers(0, 5)), draw(st.integers(1, 9)), draw(st.integers(3, 12))
    return tx.FunctionMap(lambda r, c: None if r + c == gap else (a * r + c) % b + r, (3, 4))


any_map = st.one_of(
    layouts(negative=True),
    nestable(),
    swizzled(),
    xla_texts().map(tx.layout),
    chains(),
    functions(),
)
