"""The algebra's public face: read the operands, act on the layout in front, keep the rest."""

import warnings
from collections.abc import Callable
from typing import Any

from tilexplore.algebra.derivation import Derivation
from tilexplore.errors import Error
from tilexplore.maps import tree
from tilexplore.maps.algebra import basic, operands, tiling
from tilexplore.maps.algebra.compose import compose
from tilexplore.maps.algebra.tiling import Tiler
from tilexplore.maps.base import Map
from tilexplore.maps.chain import checked_chain
from tilexplore.maps.fit import fit_layout
from tilexplore.maps.layout import Layout
from tilexplore.maps.slicing import front
from tilexplore.maps.swizzle import Swizzle, Swizzled
from tilexplore.notation import composed, read


def _operand(value: object) -> tuple[Map, Layout, Callable[[Layout], Map]]:
    m = read.as_map(value)
    return m, *operands.acted_on(m)


def read_parts(value: object, depth: int = 0) -> Any:
    """A tiler or a tree, with any text in it read."""
    if isinstance(value, tuple | list):
        tree.check_depth(depth)
        return tuple(read_parts(part, depth + 1) for part in value)
    return read.tiler(value) if isinstance(value, str) else value


def _tiler(value: object) -> Tiler:
    return operands.tiler(read_parts(value))


def as_numbers(value: object, what: str, least: int | None = None) -> Any:
    return operands.numbers(read_parts(value), what, least)


def coalesce(a: object, profile: object = None) -> Map:
    """The same function of a flat index, in the fewest modes. A profile keeps modes apart.

    >>> print(coalesce("(3,1,4):(2,9,6)"), coalesce("(3,(4,5)):(8,(1,4))", (1, 1)))
    12:2 (3,20):(8,1)
    """
    m, layout, rebuild = _operand(a)
    markers = None if profile is None else as_numbers(profile, "A marker in a profile")
    return Derivation("coalesce", m, layout, markers).mark(rebuild(basic.coalesce(layout, markers)))


def composition(a: object, b: object) -> Map:
    """The map R with R(c) = A(B(c)) and B's shape. Refused where no such layout results.

    >>> print(composition("(6,10):(10,1)", "4:3"))
    (2,2):(30,1)
    """
    m = read.as_map(a)
    second = read.tiler(b) if isinstance(b, str) else b
    if isinstance(m, Swizzle):
        return Swizzled(second if isinstance(second, Map) else read.as_map(b), m)
    if isinstance(second, Map) and ((fitted := fit_layout(second)) is None or any(fitted.start)):
        return checked_chain([second, m])
    m, layout, rebuild = _operand(m)
    tiler = _tiler(second)
    result = tiling.by_mode(compose, layout, tiler, keep=False)
    return Derivation("composition", m, layout, tiler).mark(rebuild(result))


def complement(a: object, size: object = None) -> Map:
    """The increasing layout that fills A's gaps and repeats A up to `size` (default: its cosize).

    >>> print(complement("3:4", 36))
    (4,3):(1,12)
    """
    m = read.as_map(a)
    layout = operands.plain(m.layout if isinstance(m, Swizzled) else m, "The operand of complement")
    total = layout.cosize if size is None else tree.size(as_numbers(size, "A size", least=1))
    return Derivation("complement", layout, layout, total).mark(basic.complement(layout, total))


def right_inverse(a: object) -> Map:
    """The longest R that CuTe finds with A(R(i)) = i. It is `1:0` if A never reaches 1.

    >>> print(right_inverse("(6,10):(10,1)"))
    (10,6):(6,1)
    """
    return _inverse("right_inverse", a)


def left_inverse(a: object) -> Map:
    """An R with A(R(A(i))) = A(i), so R(A(i)) = i if A is injective.

    >>> print(left_inverse("(3,2):(1,4)"))
    (4,2):(1,3)
    """
    return _inverse("left_inverse", a)


def _inverse(name: str, a: object) -> Map:
    m = read.as_map(a)
    if isinstance(m, Swizzle):
        return m
    layout = operands.plain(m.layout if isinstance(m, Swizzled) else m, "What is inverted")
    result: Map = getattr(basic, name)(layout)
    if isinstance(m, Swizzled) and m.swizzle.bits:
        result = _unswizzle_first(m, result, name)
    return Derivation(name, m, layout).mark(result)


def _unswizzle_first(m: Swizzled, inverse: Map, name: str) -> Map:
    """The inverse of Sw o L is L's inverse after Sw, which undoes itself block by block."""
    if m.phase:
        raise Error(f"{m} is not at an aligned address, so its offsets do not start at 0.")
    swizzle = m.on_elements[0]
    if name == "left_inverse":
        size = max(m.cosize, inverse.size)
    else:
        whole = Swizzled(Layout(inverse.size), swizzle).cosize == inverse.size
        size = inverse.size if whole else inverse.size - inverse.size % swizzle.block or 1
    return composed.after(inverse, Swizzled(Layout(size), swizzle))


def _divide(style: str, a: object, tile: object) -> Map:
    m, layout, rebuild = _operand(a)
    tiler = _tiler(tile)

    def divide(mode: Layout, part: Layout) -> Layout:
        covering = Layout.of_modes([part, basic.complement(part, mode.size)])
        if covering.has_holes:
            warnings.warn(
                f"Copies of the tile {part} leave gaps, so this divide omits cells of {mode}. "
                "Make each stride of the tile a multiple of what the smaller ones span.",
                stacklevel=2,
            )
        return tiling.divide(mode, part)

    result = tiling.regroup(style, tiling.by_mode(divide, layout, tiler), tiler)
    return Derivation(f"{style}_divide", m, layout, tiler).mark(rebuild(result))


def logical_divide(a: object, tiler: object) -> Map:
    """Cut A into (tile, rest), or each mode into its own. The last tile may overhang A.

    >>> print(logical_divide("(6,10):(10,1)", (2, 5)))
    ((2,3),(5,2)):((10,20),(1,5))
    """
    return _divide("logical", a, tiler)


def zipped_divide(a: object, tiler: object) -> Map:
    """`logical_divide`, grouped as ((tile modes), (rest modes))."""
    return _divide("zipped", a, tiler)


def tiled_divide(a: object, tiler: object) -> Map:
    """`logical_divide`, grouped as ((tile modes), rest modes...)."""
    return _divide("tiled", a, tiler)


def flat_divide(a: object, tiler: object) -> Map:
    """`logical_divide`, grouped as (tile modes..., rest modes...)."""
    return _divide("flat", a, tiler)


def product(style: str, a: object, b: object) -> Map:
    m, layout, rebuild = _operand(a)
    if not isinstance(m, Layout | Swizzled) or isinstance(layout.origin, tuple):
        layout = operands.plain(m, "What a product repeats")
        rebuild = front(layout.with_dtype(m.dtype))[1]
    tiler = _tiler(b)
    result = tiling.multiplied(style, layout, tiler)
    return Derivation(f"{style}_product", m, layout, tiler).mark(rebuild(result))


def logical_product(a: object, b: object) -> Map:
    """Repeat A in the pattern B, as (A, copies).

    >>> print(logical_product("(2,2):(4,1)", "6:1"))
    ((2,2),(2,3)):((4,1),(2,8))
    """
    return product("logical", a, b)


def zipped_product(a: object, b: object) -> Map:
    """`logical_product`, grouped as ((A's modes), (copy modes))."""
    return product("zipped", a, b)


def tiled_product(a: object, b: object) -> Map:
    """`logical_product`, grouped as ((A's modes), copy modes...)."""
    return product("tiled", a, b)


def flat_product(a: object, b: object) -> Map:
    """`logical_product`, grouped as (A's modes..., copy modes...)."""
    return product("flat", a, b)


def blocked_product(a: object, b: object) -> Map:
    """Copies of A side by side: mode i is (A's mode i, copies along i)."""
    return product("blocked", a, b)


def raked_product(a: object, b: object) -> Map:
    """Copies of A interleaved: mode i is (copies along i, A's mode i)."""
    return product("raked", a, b)
