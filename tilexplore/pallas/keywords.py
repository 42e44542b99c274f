"""Which keywords of a function change its blocks. Each is found by changing it."""

import contextlib
import inspect

from tilexplore.errors import Error
from tilexplore.pallas.tiling import Function


def whole_numbers(function: Function) -> dict[str, int]:
    """The keywords that are whole numbers, whether given or left at their defaults."""
    defaults = {}
    with contextlib.suppress(TypeError, ValueError):  # it has no signature, or takes others
        signature = inspect.signature(function.f)
        taken = signature.bind_partial(*function.operands).arguments
        defaults = {n: each.default for n, each in signature.parameters.items() if n not in taken}
    pairs = (defaults | dict(function.keywords)).items()
    return {name: value for name, value in pairs if type(value) is int and value > 0}


def _blocks(function: Function) -> list[object]:
    """Of each call whose grid is known."""
    found: list[object] = []
    for site in function.sites:
        with contextlib.suppress(Error):
            found.append((site.call.grid, [each.block for each in site.call.operands]))
    return found


def _changes_blocks(function: Function, name: str, value: int) -> bool:
    for other in (value // 2, value * 2):
        with contextlib.suppress(Error):
            if other and _blocks(function.given({name: other})) != _blocks(function):
                return True
    return False


def block_sizes(function: Function) -> list[str]:
    return [
        n for n, value in whole_numbers(function).items() if _changes_blocks(function, n, value)
    ]
