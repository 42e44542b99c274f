"""The functions of CuTe that pasted code may call, each on what the grammar has built."""

import contextlib
import functools
import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tilexplore import dtypes
from tilexplore.errors import Error, brief, integer
from tilexplore.maps import tree
from tilexplore.maps.algebra import basic, building, operands, tiling
from tilexplore.maps.algebra.compose import compose
from tilexplore.maps.base import Map
from tilexplore.maps.layout import Layout
from tilexplore.maps.partition import AXES, Atom, TiledCopy
from tilexplore.maps.threads import Fragment
from tilexplore.notation import partitions
from tilexplore.notation.instructions import names

_TYPES = {
    **dict.fromkeys(["float", "f32"], "f32"),
    **{"tfloat32": "tf32", "nv_bfloat16": "bf16", "int": "i32", "uint128": "b128", "char": "i8"},
    **{"float_e4m3": "f8e4m3", "float_e5m2": "f8e5m2", "float_e2m1": "f4e2m1"},
    **{"float8e4m3fn": "f8e4m3", "float8e5m2": "f8e5m2", "float4e2m1fn": "f4e2m1"},
    **{"int4b": "i4", "uint4b": "u4"},
}


class Instruction(NamedTuple):
    """An atom, as CuTe names it."""

    name: str


def element_type(written: str) -> str | None:
    """
    >>> [element_type(name) for name in ("cutlass::half_t", "cutlass.BFloat16", "Element")]
    ['f16', 'bf16', None]
    """
    name = re.split(r"::|\.", written)[-1].lower().strip("_").removesuffix("_t")
    with contextlib.suppress(Error):
        return _TYPES.get(name) or dtypes.name_of(name)
    return None


def _map(value: object) -> Map:
    if not isinstance(value, Map):
        raise Error(f"a layout is needed here, such as Layout<Shape<_4,_8>>, not {brief(value)}.")
    return value


def _plain(value: object) -> Layout:
    return operands.plain(_map(value), "This operand")


def _in_front(value: object, operation: Callable[[Layout], Layout]) -> Map:
    layout, rebuild = operands.acted_on(_map(value))
    return rebuild(operation(layout))


def _order(order: Any, rank: int) -> Any:
    """LayoutLeft and LayoutRight stand for orders."""
    if isinstance(order, str):
        return tuple(range(rank))[:: -1 if order.endswith(("Right", "RowMajor")) else 1]
    return order if order is None else operands.numbers(order, "An order")


def composition(a: object, tiler: object) -> Map:
    return _in_front(a, lambda x: tiling.by_mode(compose, x, operands.tiler(tiler), keep=False))


def _divide(style: str, target: object, tiler: object) -> Map:
    return _in_front(target, lambda x: tiling.divided(style, x, operands.tiler(tiler)))


def _product(style: str, block: object, tiler: object) -> Map:
    return _in_front(block, lambda x: tiling.multiplied(style, x, operands.tiler(tiler)))


def _coalesce(layout: object, target_profile: Any = 1) -> Map:
    return _in_front(layout, lambda x: basic.coalesce(x, target_profile))


def _complement(layout: object, cotarget: object = None) -> Map:
    a = _plain(layout)
    size = a.cosize if cotarget is None else tree.size(operands.numbers(cotarget, "A size", 1))
    return basic.complement(a, size)


def _ordered(shape: Any, order: Any) -> Map:
    extents = operands.numbers(shape, "An extent", 1)
    return building.ordered(extents, _order(order, len(tree.modes(extents))))


def _tile_to_shape(atom: object, trg_shape: Any, order: Any = None) -> Map:
    shape = operands.numbers(trg_shape, "An extent", 1)
    ranks = _order(order, len(tree.modes(shape)))
    return _in_front(atom, lambda x: building.tile_to_shape(x, shape, ranks))


def _local_tile(input: object, tiler: object, coord: Any, proj: Any = None) -> Map:
    tiler, coord = operands.tile_at(tiler, coord, proj)
    return _in_front(input, lambda x: building.local_tile(x, tiler, coord))


def _local_partition(target: object, tiler: object, index: Any, proj: Any = None) -> Map:
    threads, place = operands.thread_at(_plain(tiler), index, proj)
    return _in_front(target, lambda x: building.local_partition(x, threads, place))


def _recast(new_type_bits: object, old_type_bits: object, src_layout: object) -> Map:
    new, old = (integer(n, "A width", least=1) for n in (new_type_bits, old_type_bits))
    return building.recast(_map(src_layout), new, old)


def recast_types(m: object, old: str, new: str) -> Map:
    return building.recast(_map(m), dtypes.bits_of(new), dtypes.bits_of(old), new)


def _thread_values(thr_layout: object, val_layout: object) -> Map:
    tile, values = building.thread_values(_plain(thr_layout), _plain(val_layout))
    return Fragment(values, tile)


def _tiled_copy(atom: object, thr_layout: object, val_layout: object = Layout(1)) -> Map:
    """For an atom of one thread, such as cp.async, which writes the cells that it reads."""
    if not isinstance(atom, Instruction) or re.search(r"LDSM|STSM|TMEM|TMA", atom.name):
        raise Error("only a Copy_Atom of one thread is evaluated. Print the copy, and paste that.")
    tile, values = building.thread_values(_plain(thr_layout), _plain(val_layout))
    one = Layout((1, 1))
    return TiledCopy(values, tuple(map(Layout, tile)), (one, one), one).operands["c"]


def _atom(name: str, operand: str) -> Atom:
    """What wgmma reads from shared memory, CuTe gives whole to each of its threads."""
    spelt = names.spelt(name)
    is_shared = spelt.startswith("wgmma") and operand in ("ab" if spelt.endswith(".ss") else "b")
    held = names.read(name, "c" if is_shared else operand)
    if not isinstance(held, Fragment) or held.matrices or "tcgen05" in spelt:
        raise Error(f"{name} is not evaluated in a TiledMMA. Print that, and paste the print.")
    if is_shared:
        sizes = [int(n) for n in re.findall(r"\d+", spelt.split(".")[1])]
        axes = min(AXES[operand]), max(AXES[operand])
        tile = tuple(sizes[axis] for axis in axes)
        return Atom(Fragment(Layout((held.values.extents[0], tile), (0, (1, tile[0]))), tile), axes)
    return Atom(held, AXES[operand])


def _tiled_mma(
    op: object, atom_layout_mnk: object = (1, 1, 1), permutation_mnk: object = ()
) -> Map:
    if not isinstance(op, Instruction):
        raise Error("a TiledMMA starts with an atom, such as SM80_16x8x16_F32F16F16F32_TN.")
    atoms = [_atom(op.name, operand) for operand in AXES]
    given = atom_layout_mnk
    copies = _plain(given) if isinstance(given, Map) else Layout(given)
    copies = Layout.of_modes([*copies.modes, *[Layout(1, 0)] * (3 - len(copies.extents))])
    threads = tiling.multiplied("tiled", Layout(atoms[2].held.values.extents[0]), copies)
    return partitions.tiled_mma(atoms, threads, permutation_mnk).operands["c"]


_STYLES = ("logical", "zipped", "tiled", "flat")
# Their parameters have the DSL's names, for calls by keyword.
FUNCTIONS: dict[str, Callable[..., Map]] = {
    **{f"{style}_divide": functools.partial(_divide, style) for style in _STYLES},
    **{f"{s}_product": functools.partial(_product, s) for s in (*_STYLES, "blocked", "raked")},
    "coalesce": _coalesce,
    "complement": _complement,
    "left_inverse": lambda layout: basic.left_inverse(_plain(layout)),
    "right_inverse": lambda layout: basic.right_inverse(_plain(layout)),
    "make_ordered_layout": _ordered,
    "tile_to_shape": _tile_to_shape,
    "local_tile": _local_tile,
    "local_partition": _local_partition,
    "upcast": lambda factor, layout: _recast(factor, 1, layout),
    "downcast": lambda factor, layout: _recast(1, factor, layout),
    "recast_layout": _recast,
    "make_layout_tv": _thread_values,
    "make_tiled_copy": _tiled_copy,
    "make_tiled_mma": _tiled_mma,
    "TiledMMA": _tiled_mma,
}


def apply(name: str, arguments: Sequence[tuple[str | None, object]]) -> Map:
    """`arguments` pairs each value with its keyword, if it has one."""
    signature = inspect.signature(FUNCTIONS[name])
    named = {keyword: value for keyword, value in arguments if keyword}
    try:
        bound = signature.bind(*(value for keyword, value in arguments if not keyword), **named)
    except TypeError as error:
        raise Error(f"{name} takes ({', '.join(signature.parameters)}): {error}.") from None
    return FUNCTIONS[name](*bound.args, **bound.kwargs)
