"""The functions of the kernel language: parallel, when, size, apply and dot."""

import sys
from collections.abc import Callable

from jax.typing import DTypeLike

from tilexplore.errors import Error, brief, flag
from tilexplore.ir import expressions
from tilexplore.ir.ops import Contract
from tilexplore.ir.program import When
from tilexplore.ir.types import accumulator, runnable
from tilexplore.language import axes as by_name
from tilexplore.language import guards
from tilexplore.language.positions import expression_of
from tilexplore.language.recorder import current
from tilexplore.language.regions import Region, Tiling
from tilexplore.language.tiles import Tile, elementwise

_SEMIRINGS = {"+,*": "sum", "min,+": "min", "max,+": "max"}


def parallel(axes: str = "", /, **tiles: int) -> Tiling:
    """Loop over the blocks of a kernel: `for block in tx.parallel("b", m=128, n=128)`.

    A keyword cuts that axis into tiles. A bare name is taken one at a time, and leaves the tile.
    """
    return Tiling(Region(current().scopes[-1].cuts), axes, tiles, parallel=True, grid=True)


class when:
    """`with tx.when(test):` runs its body only for the tiles that pass a test of positions or data.

    `shortcut=True` promises that the body would change nothing in the others.
    """

    def __init__(self, test: object, *, shortcut: bool = False) -> None:
        self._is_shortcut = flag(shortcut, "shortcut")
        self._test = expression_of(test, "The test of tx.when")
        if not expressions.is_test(self._test):
            raise Error(
                f"The test of tx.when is the number {expressions.show(self._test)}, not true or "
                "false. Compare it, as in != 0. Python's ~True is -2: on a plain bool, write not."
            )
        self._recorder = current()
        self._recorder.unused_tests.append(self._recorder.site())

    def __bool__(self) -> bool:
        raise Error("tx.when goes in a with statement: `with tx.when(test):`, not `if`.")

    def __enter__(self) -> None:
        self._recorder.unused_tests[-1:] = []
        frame = sys._getframe(1)
        if self._test is not True:
            guards.refuse_jumps(frame)
        self._watch = guards.Watch(frame, by_identity=True)
        self._scope = self._recorder.open("the body of a tx.when")

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is not None:
            return
        recorder, body = self._recorder, self._recorder.close(self._scope)
        if self._test is True:
            recorder.scopes[-1].body += body
            return
        if name := self._watch.changed():
            raise Error(
                f"{name} is set inside tx.when and read after it, but Python would set it whatever "
                f"the test. Make {name} a buffer with block.full, and write {name}[...] = there."
            )
        if self._test is not False:
            recorder.emit(When(self._test, body, self._scope.site, self._is_shortcut))


def size(axis: str) -> int:
    """The size of a whole axis, as a Python integer."""
    return current().read_size(axis)


def apply(function: Callable[..., object], /, *operands: object, **named: object) -> Tile:
    """Call an elementwise `jax.numpy` function on tiles and numbers, lined up by axis name."""
    return elementwise(function, operands, named)


def dot(
    a: Tile, b: Tile, over: str = "", *, dtype: DTypeLike | None = None, semiring: str = "+,*"
) -> Tile:
    """Multiply two tiles and sum `over` some axes of both, in f32, or in i32 for integers.

    `semiring` is "+,*", or "min,+" or "max,+": add the cells, and keep the least or the greatest.
    """
    monoid = _SEMIRINGS.get(str(semiring).replace(" ", "").strip("()"))
    if monoid is None:
        raise Error(f"semiring={brief(semiring)} is not one of {', '.join(map(repr, _SEMIRINGS))}.")
    has_axes = isinstance(over, str | tuple | list) and len(over) > 0
    if not isinstance(a, Tile) or not isinstance(b, Tile) or not has_axes:
        raise Error(
            f"tx.dot takes two tiles and the axes to sum, as in tx.dot(a[step], b[step], "
            f'over="k"); got {brief(a, 40)}, {brief(b, 40)} and over={brief(over)}.'
        )
    recorder, left, right = current(), a._as_factor(), b._as_factor()
    summed, _ = (by_name.find(each.dims, over, "sum over") for each in (left, right))
    dims = tuple(dim for dim in by_name.align(left.dims, right.dims) if dim not in summed)
    result = recorder.value(
        dims, accumulator(a.dtype, b.dtype) if dtype is None else runnable(dtype)
    )
    return Tile(recorder.define(Contract, result, (left, right), summed, monoid))
