"""Element types and elementwise functions, as generated code.

A type that NumPy lacks lies in memory as an integer. In registers a narrow float is an f32, which
is rounded after each step.
"""

import ast
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tilexplore import dtypes
from tilexplore.backends.export.runtime.entries import DTYPES
from tilexplore.backends.export.scope import Scope
from tilexplore.backends.export.syntax import Code, call, code
from tilexplore.errors import Error
from tilexplore.ir import primitives
from tilexplore.ir.elementwise import Constant, Formula, Step, constant


class Narrow(NamedTuple):
    """Its type in memory and in registers, and templates from one to the other."""

    stored: str
    held: str
    decode: str
    encode: str
    rounded: str


NARROW = {
    "bf16": Narrow("u16", "f32", "from_bf16(_)", "to_bf16(_)", "as_bf16(_)"),
    **{
        name: Narrow(
            "u8", "f32", *(f"{name.upper()}.{f}(_)" for f in ("decode", "encode", "rounded"))
        )
        for name in ("f8e4m3", "f8e5m2")
    },
    **{
        f"{sign}{bits}": Narrow(f"{sign}8", f"{sign}8", wrap, "_", wrap)
        for sign in "iu"
        for bits, wrap in ((2, "wrapped(_, 2)"), (4, "wrapped(_, 4)"))
    },
}
_OPERATORS = {
    **{"add": "+", "add_any": "+", "sub": "-", "mul": "*", "div": "/", "shift_left": "<<"},
    **{"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="},
    **{"and": "&", "or": "|", "xor": "^"},
}
_TEMPLATES = {
    **{name: f"_ {symbol} _" for name, symbol in _OPERATORS.items()},
    "neg": "-_",
    "not": "~_",
    "rem": "np.fmod(_, _)",
    "rsqrt": "1 / np.sqrt(_)",
    "logistic": "1 / (1 + np.exp(-_))",
    "erf": "erf(_)",
    "erfc": "erfc(_)",
}
_ON_BITS = ("shift_right_logical", "shift_right_arithmetic", "population_count")
_NOUNS = {"add": "total", "sub": "difference", "mul": "product", "select_n": "chosen"}


def kind_of(dtype: str) -> Narrow:
    if dtype in DTYPES:
        return Narrow(dtype, dtype, "_", "_", "_")
    if dtype not in NARROW:
        raise Error(
            f"An exported program has no {dtype}. It has {', '.join([*DTYPES, *NARROW])}: cast to "
            "one of those outside the kernel."
        )
    return NARROW[dtype]


def numpy_type(dtype: str) -> Code:
    return code(f"np.{'bool_' if dtype == 'bool' else DTYPES[dtype].name}")


def held_type(dtype: str) -> Code:
    return numpy_type(kind_of(dtype).held)


def odd_bits(dtype: str) -> int:
    """Its bits, if it has fewer than its place in memory; or else 0."""
    bits = dtypes.bits_of(dtype)
    return bits if bits < 8 else 0


def decoded(stored: Any, dtype: str) -> Code:
    return code(kind_of(dtype).decode, stored)


def encoded(held: Any, dtype: str) -> Code:
    kind, node = kind_of(dtype), getattr(held, "node", None)
    # Encoding rounds.
    is_rounding = isinstance(node, ast.Call) and f"{ast.unparse(node.func)}(_)" == kind.rounded
    return code(kind.encode, Code(node.args[0]) if is_rounding and node else held)


def literal(value: Any) -> Any:
    """With the fewest digits that give it back in its own type."""
    value = np.asarray(primitives.widened(value))[()]
    if value.dtype.kind != "f":
        return bool(value) if value.dtype.kind == "b" else int(value)
    if np.isfinite(value):
        return float(str(value)) if value.dtype.type(float(str(value))) == value else float(value)
    return code("np.nan" if np.isnan(value) else "np.inf" if value > 0 else "-np.inf")


def typed(number: Constant) -> Code:
    return call(held_type(number.dtype), literal(number.value))


def cast(value: Code, source: str, target: str) -> Code:
    ours, theirs = kind_of(source), kind_of(target)
    if source == target:
        return value
    if ours.held[0] == "f" and theirs.held[0] in "iu":
        return call("saturated", value, held_type(target), bits=odd_bits(target))
    wide = value if ours.held == theirs.held else code("_.astype(_)", value, held_type(target))
    return code(theirs.rounded, wide)


def _on_bits(step: Step, given: Sequence[Code], source: str) -> Code:
    if odd_bits(source) or odd_bits(step.dtype):
        raise Error(f"An exported program has no {step.primitive} on {source}. Widen it first.")
    if step.primitive == "bitcast_convert_type":
        stored = numpy_type(kind_of(step.dtype).stored)
        return decoded(code("_.view(_)", encoded(given[0], source), stored), step.dtype)
    other = ("i" if step.primitive.endswith("arithmetic") else "u") + source[1:]
    cells = [cast(each, source, other) for each in given]
    if step.primitive == "population_count":
        return cast(code("np.bitwise_count(_)", *cells), "u8", source)
    return cast(code("_ >> _", *cells), other, source)


def _step(step: Step, given: Sequence[Any], source: str, scope: Scope) -> Code:
    name = step.primitive
    if name in primitives.CASTS:
        return cast(given[0], source, step.dtype)
    if name in (*_ON_BITS, "bitcast_convert_type"):
        return _on_bits(step, given, source)
    if name == "select_n":
        if source == "bool" and len(given) == 3:
            return code("np.where(_, _, _)", given[0], given[2], given[1])
        return code("np.choose(_, _, mode='clip')", given[0], given[1:])
    is_whole = kind_of(source).held[0] in "iu"
    if name == "div" and is_whole:
        result = code("quotient(_, _)", *given)
    elif name == "ne" and not is_whole and step.operands[0] == step.operands[1]:
        result = code("np.isnan(_)", given[0])
    elif name == "rem" and is_whole and isinstance(given[1], int):
        result = code("np.fmod(_, _)", *given) if given[1] else given[0]
    elif name == "rem" and is_whole:
        a, b = (scope.bind(each, "operand") for each in given)
        result = code("np.where(_ == 0, _, np.fmod(_, _))", b, a, a, b)
    elif name == "round":
        result = code("np.rint(_)" if step.parameter else "round_away(_)", *given)
    elif name == "reduce_precision":
        result = code("shortened(_, _)", *given, step.parameter)
    elif name == "integer_pow":
        result = code("_ ** _", *given, step.parameter)
    elif name == "clamp":
        result = code("np.minimum(np.maximum(_, _), _)", given[1], given[0], given[2])
    elif name in _TEMPLATES:
        result = code(_TEMPLATES[name], *given)
    else:
        result = call(f"np.{primitives.NUMPY[name].__name__}", *given)
    return result if name in ("max", "min", "abs") else code(kind_of(step.dtype).rounded, result)


def uses_in(formula: Formula, operands: int) -> Counter[int]:
    """How often the result depends on each operand and step."""
    uses = Counter([formula.result] if isinstance(formula.result, int) else [])
    for number, step in reversed(list(enumerate(formula.steps, operands))):
        uses.update(each for each in step.operands if uses[number] and isinstance(each, int))
    return uses


def may_alias(formula: Formula, operands: int) -> bool:
    """Whether its result may be an operand, or a view of one: only casts lie between."""
    last = formula.result
    while isinstance(last, int) and last >= operands:
        step = formula.steps[last - operands]
        if step.primitive not in (*primitives.CASTS, "bitcast_convert_type"):
            return False
        last = step.operands[0]
    return isinstance(last, int)


def folded(formula: Formula, operands: int) -> Formula:
    """With each step that is a constant, or that adds a whole 0, replaced by what it gives."""
    same: dict[int | Constant, int | Constant] = {}
    steps = []
    for number, step in enumerate(formula.steps, operands):
        given = [same.get(each, each) for each in step.operands]
        values = [each.value for each in given if isinstance(each, Constant)]
        if len(values) == len(given):
            dtype = dtypes.numpy_dtype(step.dtype)
            with np.errstate(all="ignore"):
                result = primitives.run(step.primitive, values, step.parameter, dtype)
            same[number] = constant(result, dtype)
        elif step.primitive == "add" and step.dtype[0] in "iu" and values == [0]:
            (same[number],) = (each for each in given if isinstance(each, int))
        steps.append(step._replace(operands=tuple(given)))
    return replace(formula, steps=tuple(steps), result=same.get(formula.result, formula.result))


def formula_code(formula: Formula, operands: Sequence[tuple[Code, str]], scope: Scope) -> Code:
    """Of a folded formula. `operands` come with their types."""
    known, uses = dict(enumerate(operands)), uses_in(formula, len(operands))

    def argument(step: Step, operand: int | Constant) -> Any:
        if isinstance(operand, int):
            return known[operand][0]
        # NumPy gives a Python number the type of the array beside it.
        beside = step.operands[step.primitive == "select_n" :]
        is_weak = step.primitive not in _ON_BITS and any(isinstance(x, int) for x in beside)
        is_short = is_weak and operand.dtype != "bool" and len(beside) <= 2
        return literal(operand.value) if is_short else typed(operand)

    for number, step in enumerate(formula.steps, len(operands)):
        if uses[number]:
            first, wish = step.operands[0], _NOUNS.get(step.primitive, step.primitive)
            source = known[first][1] if isinstance(first, int) else first.dtype
            result = _step(step, [argument(step, each) for each in step.operands], source, scope)
            if number != formula.result:
                result = (scope.bind if uses[number] > 1 else scope.shorten)(result, wish)
            known[number] = result, step.dtype
    last = formula.result
    return typed(last) if isinstance(last, Constant) else known[last][0]
