"""Composition of two layouts: R(c) = A(B(c)), proved or refused."""

from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from tilexplore import limits
from tilexplore.errors import Error
from tilexplore.maps import arrays, strides, tree
from tilexplore.maps.arrays import Ints
from tilexplore.maps.layout import Layout
from tilexplore.maps.strides import Leaf, Path, Stride, path_of, scale_of

WAY_OUT = "Choose B's extents and strides to divide A's modes, or keep both stages: tx.chain(B, A)."
SEARCH = 2**16


class Piece(NamedTuple):
    """Part of a leaf of B: `extent` steps of `step` each, on the digit of A's leaf `digit`."""

    extent: int
    step: int
    digit: int


def _mode(a: Layout, path: Path) -> list[Leaf]:
    """The coalesced leaves of the mode of A that a basis stride selects."""
    mode = a
    for index in path:
        if index >= len(mode.extents):
            raise Error(f"A basis stride selects mode {index} of {mode}, which has no such mode.")
        mode = mode.modes[index]
    return strides.merge(mode.leaves, keep_last=True) or [(1, 0)]


def _cut(leaves: list[Leaf], extent: int, step: int) -> tuple[list[Piece], str]:
    """CuTe's rule for one leaf of B. Where it breaks, the reason, and the pieces as they began."""
    sign, step = (1 if step > 0 else -1), abs(step)
    pieces: list[Piece] = []
    for digit, (room, _) in enumerate(leaves[:-1]):
        if extent > 1 and step % room and step > room:
            return pieces, f"a step of {step} is no multiple of the extent {room} that it jumps"
        fit = min(-(-room // step), extent)
        if fit > 1:
            pieces.append(Piece(fit, sign * step, digit))
            if extent % fit:
                return (
                    pieces,
                    f"only {fit} steps fit A's extent {room}, which leaves {extent} ragged",
                )
            extent //= fit
        step = -(-step // room)
    if extent > 1 or not pieces:
        pieces.append(Piece(extent, sign * step, len(leaves) - 1))
    return pieces, ""


def compose(a: Layout, b: Layout) -> Layout:
    """Both without an origin. A's last leaf takes any overflow."""
    replaced: list[Layout] = []
    pieces: list[tuple[Path, Piece]] = []
    uneven = False
    for place, (extent, stride) in enumerate(b.leaves):
        if not scale_of(stride):
            replaced.append(Layout(extent, 0))
            continue
        leaves = _mode(a, path_of(stride))
        own, broken = _cut(leaves, extent, scale_of(stride))
        if broken:
            _refuse_leaf(a, b, place, broken)
        # A leaf that leaves a mode of A must have filled it exactly, or a remainder carries.
        uneven |= any(abs(p.step) * p.extent != leaves[p.digit][0] for p in own[:-1])
        pieces += [(path_of(stride), piece) for piece in own]
        replaced.append(Layout.of_leaves([(p.extent, leaves[p.digit][1] * p.step) for p in own]))
    shape = tree.refill(b.shape, [leaf.shape for leaf in replaced])
    result = Layout(shape, tree.refill(b.shape, [leaf.stride for leaf in replaced]))
    if uneven or _may_carry(a, pieces):
        _verify(a, b, result)
    return result


def _may_carry(a: Layout, pieces: list[tuple[Path, Piece]]) -> bool:
    """A is linear for as long as no digit overflows into the next, or borrows from it."""
    moving = [(path, piece) for path, piece in pieces if piece.extent > 1]
    for path in {path for path, _ in moving}:
        own = [piece for other, piece in moving if other == path]
        for digit, (room, _) in enumerate(_mode(a, path)[:-1]):
            reach = sum(abs(p.step) * (p.extent - 1) for p in own if p.digit == digit)
            if reach >= room or len({piece.step > 0 for piece in own}) > 1:
                return True
    return False


def _values(leaves: Sequence[tuple[Any, Stride]]) -> dict[Path, Any]:
    """The sum of digit × stride, by component."""
    sums: dict[Path, Any] = {}
    for digit, stride in leaves:
        if scale_of(stride):
            sums[path_of(stride)] = sums.get(path_of(stride), 0) + digit * scale_of(stride)
    return sums


def _digits(leaves: list[Leaf], index: Any) -> list[tuple[Any, Stride]]:
    # C++ divides toward zero, so A(-i) = -A(i).
    digits = tree.split(np.abs(index), [extent for extent, _ in leaves])
    return [(np.sign(index) * d, stride) for d, (_, stride) in zip(digits, leaves, strict=True)]


def _composed_at(a: Layout, b: Layout, flat: Any) -> dict[Path, Any]:
    indices = _values(_digits(b.leaves, flat))
    return _values([d for path, at in indices.items() for d in _digits(_mode(a, path), at)])


def _mismatches(truth: dict[Path, Ints | int], claim: dict[Path, Ints | int], flat: Ints) -> Ints:
    wrong = np.zeros(flat.shape, bool)
    for path in truth.keys() | claim.keys():
        wrong |= truth.get(path, 0) != claim.get(path, 0)
    return flat[wrong]


def _describe(values: dict[Path, Any]) -> str:
    return tree.show(strides.result_tree([(path, int(value)) for path, value in values.items()]))


def _counterexample(a: Layout, b: Layout, flat: int) -> str:
    coordinate = tree.split(flat, b.extents)
    where = coordinate[0] if len(coordinate) == 1 else coordinate
    truth = _describe(_composed_at(a, b, flat))
    return f"at coordinate {where}, B gives {b(flat)} and A(B(c)) is {truth}"


def _verify(a: Layout, b: Layout, result: Layout) -> None:
    """Carries can cancel, so look for a coordinate where they do not."""
    likely = np.r_[: min(b.size, SEARCH), np.random.default_rng(0).integers(b.size, size=SEARCH)]
    _refuse_mismatches(a, b, result, np.r_[likely, b.size - 1])
    if b.size > SEARCH:
        limits.check_table(b.size, f"Proving {a} o {b}")
        for start in range(SEARCH, b.size, SEARCH):
            _refuse_mismatches(a, b, result, arrays.arange(start, min(start + SEARCH, b.size)))


def _refuse_mismatches(a: Layout, b: Layout, result: Layout, flat: Ints) -> None:
    misses = _mismatches(_composed_at(a, b, flat), _values(_digits(result.leaves, flat)), flat)
    if misses.size:
        first = int(misses.min())
        example = _counterexample(a, b, first)
        raise Error(
            f"Cannot compose A = {a} with B = {b}: {example}, but CuTe's rule gives "
            f"{result}, which is {result(first)} there. B's steps carry from one mode of A into "
            f"the next. {WAY_OUT}"
        )


def _refuse_leaf(a: Layout, b: Layout, place: int, reason: str) -> NoReturn:
    extent, stride = b.leaves[place]
    weight = tree.weights(tree.leaves(b.shape))[place]
    steps = arrays.arange(min(extent, SEARCH))
    steady = {path: steps * value for path, value in _composed_at(a, b, weight).items()}
    breaks = _mismatches(_composed_at(a, b, steps * weight), steady, steps)
    example = ""
    if breaks.size:
        even = _describe({path: values[breaks[0]] for path, values in steady.items()})
        found = _counterexample(a, b, int(breaks[0]) * weight)
        example = f" So {found}, where even steps would give {even}."
    raise Error(
        f"Cannot compose A = {a} with B = {b}: in B's mode {extent}:{stride}, {reason}.{example} "
        f"{WAY_OUT}"
    )
