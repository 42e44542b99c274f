"""Element types and elementwise functions, as generated code.

A type that NumPy lacks lies in memory as an integer. In registers a narrow float is an f32, which
is rounded after each step.
"""

import ast
import operator
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tilexplore import dtypes
from tilexplore.backends.export.runtime.entries import DTYPES
from tilexplore.backends.export.scope import Scope
from tilexplore.backends.export.syntax import Code, Term, call, code
from tilexplore.errors import Error
from tilexplore.ir import expressions, numerics, primitives
from tilexplore.ir.elementwise import Constant, Formula, Step, constant
from tilexplore.ir.types import TF32


class Kind(NamedTuple):
    """An element type: its NumPy types in memory and in registers, and templates between them."""

    stored: str
    held: str
    decode: str
    encode: str
    rounded: str


NARROW = {
    "bf16": Kind("u16", "f32", "from_bf16(_)", "to_bf16(_)", "as_bf16(_)"),
    **{
        name: Kind(
            "u8", "f32", *(f"{name.upper()}.{f}(_)" for f in ("decode", "encode", "rounded"))
        )
        for name in ("f8e4m3", "f8e5m2")
    },
    **{
        f"{sign}{bits}": Kind(f"{sign}8", f"{sign}8", wrap, "_", wrap)
        for sign in "iu"
        for bits, wrap in ((2, "wrapped(_, 2)"), (4, "wrapped(_, 4)"))
    },
}
_OPERATORS: dict[object, str] = {
    **{f: f"_ {symbol} _" for symbol, f in expressions.OPERATORS.items() if not symbol.isalpha()},
    **{operator.truediv: "_ / _", operator.pow: "_ ** _", operator.neg: "-_"},
    **{operator.lshift: "_ << _", operator.rshift: "_ >> _", operator.invert: "~_"},
}
# These view their operands' bytes, so each must be an array of its own width.
_ON_BYTES = (numerics.shift_in_zeros, numerics.shift_in_top_bit, numerics.count_ones)
_NOUNS = {"add": "total", "sub": "difference", "mul": "product", "select_n": "chosen"}


def kind_of(dtype: str) -> Kind:
    dtype = "f32" if dtype == TF32 else dtype  # which was rounded when it was made
    if dtype in DTYPES:
        return Kind(dtype, dtype, "_", "_", "_")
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


def decoded(stored: Code, dtype: str) -> Code:
    return code(kind_of(dtype).decode, stored)


def encoded(held: Code, dtype: str) -> Code:
    kind, node = kind_of(dtype), held.node
    if isinstance(node, ast.Call) and f"{ast.unparse(node.func)}(_)" == kind.rounded:
        held = Code(node.args[0])  # as encoding rounds
    return code(kind.encode, held)


def literal(given: ArrayLike) -> Term:
    """With the fewest digits that give it back in its own type."""
    value = primitives.widened(given)[()]
    if value.dtype.kind != "f":
        return bool(value) if value.dtype.kind == "b" else int(value)
    if not np.isfinite(value):
        return code("np.nan" if np.isnan(value) else "np.inf" if value > 0 else "-np.inf")
    short = float(str(value))
    return code("_", short if value.dtype.type(short) == value else float(value))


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


def _step(step: Step, given: Sequence[Term], source: str) -> Code:
    """The function that a replay calls, as text. `source` is the first operand's dtype."""
    name, kind = step.primitive, kind_of(step.dtype)
    function, extra = primitives.rule(name, step.parameter, step.dtype)
    is_bitcast, first = name == "bitcast_convert_type", code("_", given[0])
    if (is_bitcast or function in _ON_BYTES) and (odd_bits(source) or odd_bits(step.dtype)):
        raise Error(f"An exported program has no {name} on {source}. Widen it first.")
    if name in primitives.CASTS:
        return cast(first, source, step.dtype)
    if is_bitcast:
        stored = code("_.view(_)", encoded(first, source), numpy_type(kind.stored))
        return decoded(stored, step.dtype)
    # Two cases have a plainer spelling.
    if name == "select_n" and source == "bool" and len(given) == 3:
        return code("np.where(_, _, _)", first, given[2], given[1])
    if name == "ne" and step.operands[0] == step.operands[1]:
        return code("np.isnan(_)", first)
    if function in _OPERATORS:
        result = code(_OPERATORS[function], *given, *extra)
    else:
        home = "np." * (getattr(np, function.__name__, None) is function)
        result = call(home + function.__name__, *given, *extra)
    return result if name in ("max", "min", "abs", "select_n") else code(kind.rounded, result)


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
            with np.errstate(all="ignore"):
                result = primitives.run(step.primitive, values, step.parameter, step.dtype)
            same[number] = constant(result, result.dtype)
        elif step.primitive == "add" and step.dtype[0] in "iu" and values == [0]:
            (same[number],) = (each for each in given if isinstance(each, int))
        steps.append(step._replace(operands=tuple(given)))
    return replace(formula, steps=tuple(steps), result=same.get(formula.result, formula.result))


def formula_code(formula: Formula, operands: Sequence[tuple[Code, str]], scope: Scope) -> Code:
    """Of a folded formula. `operands` come with their types."""
    known, uses = dict(enumerate(operands)), uses_in(formula, len(operands))

    def argument(step: Step, operand: int | Constant) -> Term:
        if isinstance(operand, int):
            return known[operand][0]
        # NumPy gives a Python number the type of the array beside it.
        beside = step.operands[step.primitive == "select_n" :]
        function, _ = primitives.rule(step.primitive, step.parameter, step.dtype)
        is_weak = function not in _ON_BYTES and any(isinstance(x, int) for x in beside)
        is_short = is_weak and operand.dtype != "bool" and len(beside) <= 2
        return literal(operand.value) if is_short else typed(operand)

    for number, step in enumerate(formula.steps, len(operands)):
        if uses[number]:
            first, wish = step.operands[0], _NOUNS.get(step.primitive, step.primitive)
            source = known[first][1] if isinstance(first, int) else first.dtype
            result = _step(step, [argument(step, each) for each in step.operands], source)
            if number != formula.result:
                result = (scope.bind if uses[number] > 1 else scope.shorten)(result, wish)
            known[number] = result, step.dtype
    last = formula.result
    return typed(last) if isinstance(last, Constant) else known[last][0]
