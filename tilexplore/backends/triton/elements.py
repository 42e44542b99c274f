"""Element types and elementwise functions, as Triton code.

A narrow float is widened for each step and rounded after it, as in a replay. An integer of 2 or 4
bits lies in 8.
"""

import math
from collections.abc import Callable, Sequence, Set
from typing import NamedTuple

import ml_dtypes
import numpy as np

from tilexplore import dtypes
from tilexplore.backends.export.syntax import Code, call, code
from tilexplore.errors import Error
from tilexplore.ir import primitives
from tilexplore.ir.elementwise import Constant, Formula, Step, constant
from tilexplore.ir.ops import Contract
from tilexplore.ir.types import TF32


class Spellings(NamedTuple):
    """A type in `triton.language`, in a kernel's signature, and in PyTorch."""

    language: str
    signature: str
    torch: str


TYPES = {
    "bool": Spellings("int1", "i1", "bool"),
    **{f"i{n}": Spellings(f"int{n}", f"i{n}", f"int{n}") for n in (8, 16, 32, 64)},
    **{f"u{n}": Spellings(f"uint{n}", f"u{n}", f"uint{n}") for n in (8, 16, 32, 64)},
    **{f"f{n}": Spellings(f"float{n}", f"fp{n}", f"float{n}") for n in (16, 32, 64)},
    "bf16": Spellings("bfloat16", "bf16", "bfloat16"),
    "f8e4m3": Spellings("float8e4nv", "fp8e4nv", "float8_e4m3fn"),
    "f8e5m2": Spellings("float8e5", "fp8e5", "float8_e5m2"),
}
_HELD_AS = {TF32: "f32", "i2": "i8", "i4": "i8", "u2": "u8", "u4": "u8"}
_NARROW = ("f16", "bf16", "f8e4m3", "f8e5m2")

_INFIX = {
    **{"add": "+", "add_any": "+", "sub": "-", "mul": "*", "and": "&", "or": "|", "xor": "^"},
    **{"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="},
}
_BUILT_IN = "abs ceil cos erf exp exp2 floor log log2 rsqrt sin"
_TEMPLATES = {
    **{name: f"_ {symbol} _" for name, symbol in _INFIX.items()},
    **{name: f"tl.{name}(_)" for name in _BUILT_IN.split()},
    **{name: f"{name}(_)" for name in ("sign", "is_finite")},
    **dict.fromkeys(["real", "conj"], "_"),
    "neg": "-_",
    "not": "~_",
    "div": "_ / _",
    "rem": "fmod(_, _)",
    "sqrt": "tl.sqrt(_)",
    "logistic": "tl.sigmoid(_)",
    "max": "maximum(_, _)",
    "min": "minimum(_, _)",
}
_NOUNS = {
    **{"add": "total", "sub": "difference", "mul": "product", "div": "ratio", "exp": "exponential"},
    **{"max": "larger", "min": "smaller", "select_n": "chosen", "convert_element_type": "cast"},
    "xor": "mixed",
}
# Triton's interpreter has no libdevice, so for f32 the runtime has these.
_PORTABLE = "acosh asinh atanh cbrt cosh erfc expm1 log1p pow sinh tan tanh"
_LIBDEVICE = f"acos asin atan atan2 {_PORTABLE}"


class Typed(NamedTuple):
    """Code, or a constant, with its element type."""

    value: Code | Constant
    dtype: str


def held(dtype: str) -> str:
    """The type that holds this one, in registers and in memory."""
    if (found := _HELD_AS.get(dtype, dtype)) not in TYPES:
        raise Error(f"Triton has no type {dtype}. Use one of {', '.join(TYPES)}.")
    return found


def type_of(dtype: str) -> Code:
    return code(f"tl.{TYPES[held(dtype)].language}")


def is_float(dtype: str) -> bool:
    return dtype[0] in "ft" or dtype == "bf16"


def working(dtype: str) -> str:
    """The type that sums of this one are computed in."""
    return dtype if dtypes.bits_of(dtype) >= 32 else "f32" if is_float(dtype) else "i32"


def literal(number: np.generic | np.ndarray) -> Code:
    plain = np.asarray(number).item()
    if isinstance(plain, float) and not math.isfinite(plain):
        return code("float(_)", str(plain))
    is_short = isinstance(plain, float) and np.asarray(number).itemsize <= 4
    return code("_", float(str(np.float32(plain))) if is_short else plain)


def spelt(given: Typed, *, is_weak: bool = False) -> Code:
    """A bare number has the type of the tile beside it if it `is_weak`, and else is i32 or f32."""
    value, dtype = given
    if isinstance(value, Code):
        return value
    is_tiny = dtype == "f32" and 0 < abs(value.value) <= np.finfo(np.float32).tiny
    is_huge = dtype == "f32" and abs(value.value) == np.finfo(np.float32).max
    if (is_weak or dtype in ("i32", "f32", "bool")) and not (is_tiny or is_huge):
        return literal(value.value)
    return call("tl.full", [], literal(value.value), type_of(dtype))


def zero(dtype: str) -> Code:
    return spelt(Typed(constant(0, dtypes.numpy_dtype(dtype)), dtype))


def _to(tile: Code, dtype: str) -> Code:
    return code("_.to(_)", tile, type_of(dtype))


def _wrapped(tile: Code, dtype: str) -> Code:
    """An integer of 2 or 4 bits, from the 8 that it was computed in."""
    if dtype == TF32 or dtype not in _HELD_AS:
        return tile
    bits = dtypes.bits_of(dtype)
    return code("_ << _ >> _", tile, 8 - bits, 8 - bits)


def cast(tile: Code, old: str, new: str) -> Code:
    """As XLA casts: a float saturates an integer type, and NaN becomes 0."""
    if old == new or {old, new} == {"f32", TF32}:
        return tile
    if old in _NARROW and new != "f32":
        return cast(_to(tile, "f32"), "f32", new)
    if new == "bool":
        return code("_ != 0", tile)
    if is_float(old) and not is_float(new):
        room = ml_dtypes.iinfo(dtypes.numpy_dtype(new))
        return call("saturated", tile, int(room.min), int(room.max), type_of(new))
    if new in _NARROW and held(old) != "f32":
        tile = _to(tile, "f32")
    return _wrapped(_to(tile, new), new)


def _converted(given: Typed, dtype: str) -> Typed:
    if isinstance(given.value, Code):
        return Typed(cast(given.value, given.dtype, dtype), dtype)
    wanted = dtypes.numpy_dtype(dtype)
    return Typed(constant(primitives.cast(given.value.value, wanted), wanted), dtype)


def _power(base: Code, exponent: int, bind: Callable[[Code], Code]) -> Code:
    if exponent < 0:
        return code("1 / _", _power(base, -exponent, bind))
    if exponent <= 1:
        return base if exponent else code("tl.zeros_like(_) + 1", base)
    half = bind(_power(base, exponent // 2, bind))
    return code("_ * _ * _", half, half, base) if exponent % 2 else code("_ * _", half, half)


def _shifted(name: str, value: Typed, by: Typed) -> Code:
    """Past the width, XLA shifts every bit out. In LLVM the result would be undefined."""
    dtype, bits = value.dtype, dtypes.bits_of(value.dtype)
    if dtype in _HELD_AS:
        raise Error(f"Triton cannot shift {dtype}. Cast it to 8 bits first.")
    sign = {"shift_right_logical": "u", "shift_right_arithmetic": "i"}.get(name, dtype[0])
    own, symbol = f"{sign}{bits}", "<<" if name == "shift_left" else ">>"
    tile = spelt(_converted(value, own))
    if isinstance(by.value, Constant) and 0 <= by.value.value < bits:
        return cast(code(f"_ {symbol} _", tile, literal(by.value.value)), own, dtype)
    function = "shift_left" if symbol == "<<" else "shift_right"
    return cast(call(function, tile, spelt(_converted(by, own)), bits), own, dtype)


def _selected(which: Typed, cases: Sequence[Typed]) -> Code:
    test, (found, *rest) = spelt(which), map(spelt, cases)
    for number, case in enumerate(rest, 1):
        chosen = test if which.dtype == "bool" else code("_ == _", test, number)
        found = call("tl.where", chosen, case, found)
    return found


def _on_integers(name: str, given: Sequence[Typed]) -> Code | None:
    if name.startswith("shift"):
        return _shifted(name, *given)
    if name == "population_count":
        return call(name, spelt(given[0]), dtypes.bits_of(given[0].dtype))
    if name in ("max", "min"):
        symbol = "|" if name == "max" else "&"
        template = f"_ {symbol} _" if given[0].dtype == "bool" else f"tl.{name}imum(_, _)"
        return code(template, *map(spelt, given))
    if name not in ("div", "rem"):
        return None
    divisor = given[1].value
    if isinstance(divisor, Constant) and divisor.value > 0:
        symbol = "//" if name == "div" else "%"
        return code(f"_ {symbol} _", spelt(given[0]), literal(divisor.value))
    return call("quotient" if name == "div" else "remainder", *map(spelt, given))


def _computed(step: Step, given: Sequence[Typed], bind: Callable[[Code], Code]) -> Code:
    name, dtype, tiles = step.primitive, given[0].dtype, [spelt(each) for each in given]
    if not is_float(dtype) and (found := _on_integers(name, given)) is not None:
        return found
    if name in ("integer_pow", "square"):
        return _power(bind(tiles[0]), 2 if step.parameter is None else step.parameter, bind)
    if name == "round":
        return call("round_to_even" if step.parameter else "round_away", *tiles)
    if name == "reduce_precision":
        return call("shortened", *tiles, step.parameter)
    if name == "clamp":
        larger, smaller = (f"{'tl.' * (not is_float(dtype))}{w}imum" for w in ("max", "min"))
        return call(smaller, call(larger, tiles[1], tiles[0]), tiles[2])
    if name in _LIBDEVICE.split():
        is_portable = dtype != "f64" and name in _PORTABLE.split()
        return call(name.replace("pow", "power") if is_portable else f"libdevice.{name}", *tiles)
    if name not in _TEMPLATES:
        raise Error(f"Triton has no {name}. Build it from other functions.")
    is_weak = name in _INFIX
    return code(_TEMPLATES[name], *(spelt(each, is_weak=is_weak) for each in given))


def _is_constant(given: Typed) -> bool:
    return isinstance(given.value, Constant)


def _step(step: Step, given: Sequence[Typed], bind: Callable[[Code], Code]) -> Typed:
    name, dtype = step.primitive, step.dtype
    known = [each.value.value for each in given if isinstance(each.value, Constant)]
    if len(known) == len(given):
        with np.errstate(all="ignore"):
            number = primitives.run(name, known, step.parameter, dtype)
        return Typed(constant(number, number.dtype), dtype)
    if name in primitives.CASTS:
        return _converted(given[0], dtype)
    if name == "bitcast_convert_type":
        return Typed(code("_.to(_, bitcast=True)", given[0].value, type_of(dtype)), dtype)
    if name == "select_n" and isinstance(which := given[0].value, Constant):
        return given[1 + int(which.value)]
    if name == "select_n":
        return Typed(_selected(given[0], given[1:]), dtype)
    if name in ("add", "sub") and not is_float(dtype) and known == [0] and _is_constant(given[1]):
        return given[0]
    wide = [_converted(each, "f32") if each.dtype in _NARROW else each for each in given]
    if name == "pow":
        wide[1] = _converted(wide[1], wide[0].dtype)
    result = _computed(step, wide, bind)
    return Typed(_to(result, dtype) if dtype in _NARROW else _wrapped(result, dtype), dtype)


def _noun(step: Step) -> str:
    """A name for its result."""
    return "test" if step.dtype == "bool" else _NOUNS.get(step.primitive, "value")


def applied(
    formula: Formula,
    operands: Sequence[Typed],
    bind: Callable[[Code, str], Code],
    scalars: Set[int] = frozenset(),
) -> tuple[Typed, set[int]]:
    """A formula's result, and the operands that it has the axes of. `bind` names each step.

    `scalars` are the operands with no axes, if others have some.
    """
    known = [(each, {n}) for n, each in enumerate(operands)]

    def read(operand: int | Constant) -> tuple[Typed, set[int]]:
        if isinstance(operand, Constant):
            return Typed(operand, operand.dtype), set()
        return known[operand]

    for step in formula.steps:
        given = list(map(read, step.operands))
        value, dtype = _step(step, [each for each, _ in given], lambda x: bind(x, "factor"))
        passed = [sources for each, sources in given if each.value is value]
        sources = passed[0] if passed else set().union(*(sources for _, sources in given))
        if not passed and isinstance(value, Code):
            is_scalar_test = dtype == "bool" and sources <= scalars
            value = bind(call("as_mask", value) if is_scalar_test else value, _noun(step))
        known.append((Typed(value, dtype), sources))
    return read(formula.result)


def factor_type(op: Contract) -> str | None:
    """The type in which `tl.dot` takes its factors, or None if it cannot do this product."""
    (a, b), types = op.operands, {each.dtype for each in op.operands}
    is_matrix = set(a.axes) - set(b.axes) and set(b.axes) - set(a.axes)
    if op.monoid != "sum" or not is_matrix:
        return None
    if "f64" in (*types, op.result.dtype):
        return "f64"
    if {held(each) for each in types} == {"i8"}:
        return "i8" if op.result.bits <= 32 and not is_float(op.result.dtype) else "f32"
    if not any(map(is_float, (*types, op.result.dtype))):
        return None
    return min(types) if len(types) == 1 and is_float(min(types)) else "f32"


def least_depth(op: Contract) -> int:
    """The fewest cells that `tl.dot` sums over, or 0 if it is not used."""
    dtype = factor_type(op)
    return 0 if dtype is None else 32 if dtypes.bits_of(dtype) == 8 else 16
