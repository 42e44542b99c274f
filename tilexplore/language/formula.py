"""Trace an elementwise function once, on scalars, into a Formula."""

import functools
import operator
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jax.extend import core

from tilexplore import dtypes
from tilexplore.errors import Error, brief
from tilexplore.ir import primitives
from tilexplore.ir.elementwise import Constant, Formula, Step, constant
from tilexplore.language import randomness
from tilexplore.maps import arrays

_PROBE = (2, 3)
_CALLS = (
    "jit",
    "pjit",
    "closed_call",
    "custom_jvp_call",
    "custom_vjp_call",
    "checkpoint",
    "remat2",
)
_ELEMENTWISE = (
    "Each cell may depend on that cell alone. Across cells, use the tile's own sum, prod, max, "
    "min, argmax, scan and take, or tx.dot."
)


class Slot(NamedTuple):
    """A stand-in for a tile among the arguments of a function."""

    dtype: str


def _type_of(atom: core.Var | core.Literal) -> jax.core.ShapedArray:
    assert isinstance(atom.aval, jax.core.ShapedArray)
    return atom.aval


def _is_plain(equation: core.JaxprEqn) -> bool:
    """Precision can be reduced only in the mantissa of an f32."""
    if equation.primitive.name != "reduce_precision":
        return True
    params, dtype = equation.params, _type_of(equation.outvars[0]).dtype
    return bool(
        dtype == np.float32 and params["exponent_bits"] == 8 and params["mantissa_bits"] < 23
    )


def _flatten(
    closed: core.ClosedJaxpr | core.Jaxpr,
    given: Sequence[int | Constant],
    steps: list[Step],
    first: int,
) -> list[int | Constant]:
    """Append the steps of a jaxpr, and of all that it calls. Gives its results."""
    jaxpr = closed.jaxpr if isinstance(closed, core.ClosedJaxpr) else closed
    known = dict(zip(jaxpr.invars, given, strict=True))
    for variable, value in zip(jaxpr.constvars, getattr(closed, "consts", ()), strict=True):
        known[variable] = constant(value, _type_of(variable).dtype)

    def read(atom: core.Var | core.Literal) -> int | Constant:
        aval = _type_of(atom)
        return constant(atom.val, aval.dtype) if isinstance(atom, core.Literal) else known[atom]

    for equation in jaxpr.eqns:
        name, params = equation.primitive.name, equation.params
        results = operands = list(map(read, equation.invars))
        if name in _CALLS:
            called = params["jaxpr"] if "jaxpr" in params else params["call_jaxpr"]
            results = _flatten(called, operands, steps, first)
        elif name in primitives.NUMPY and _is_plain(equation):
            key, dtype = primitives.PARAMETERS.get(name), _type_of(equation.outvars[0]).dtype
            parameter = int(params[key]) if key else None
            steps.append(Step(name, tuple(operands), parameter, dtypes.name_of(dtype)))
            results = [first + len(steps) - 1]
        elif name in ("polynomial", "fmuladd"):
            # Newer JAX has these as primitives. Both are Horner's rule: a * b + c is c + a * (b).
            x, *terms = operands if name == "polynomial" else [operands[n] for n in (0, 2, 1)]
            total, kind = terms.pop(), dtypes.name_of(_type_of(equation.outvars[0]).dtype)
            for term in reversed(terms):
                product = first + len(steps)
                steps += [
                    Step("mul", (total, x), None, kind),
                    Step("add", (product, term), None, kind),
                ]
                total = product + 1
            results = [total]
        elif name != "broadcast_in_dim" or _type_of(equation.invars[0]).shape:
            is_elementwise = not re.search(
                "reduce_(?!precision)|cum|dot|sort|arg|slice|gather|shape|dim|rev|iota", name
            )
            advice = (
                "Build it from others, such as exp and log." if is_elementwise else _ELEMENTWISE
            )
            raise Error(f"This function uses {name}, which kernels do not have. {advice}")
        known.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def _trace(
    function: Callable[..., object],
    arguments: Sequence[object],
    names: Sequence[str],
    shape: tuple[int, ...],
) -> tuple[core.ClosedJaxpr, tuple[Step, ...], int | Constant]:
    """The last arguments are passed under `names`."""

    def call(*cells: jax.Array) -> object:
        rest = iter(cells)
        filled = [next(rest) if isinstance(each, Slot) else each for each in arguments]
        split = len(filled) - len(names)
        return function(*filled[:split], **dict(zip(names, filled[split:], strict=True)))

    slots = [each for each in arguments if isinstance(each, Slot)]
    jaxpr = jax.make_jaxpr(call)(
        *(jax.ShapeDtypeStruct(shape, dtypes.numpy_dtype(s.dtype)) for s in slots)
    )
    steps: list[Step] = []
    results = _flatten(jaxpr, range(len(slots)), steps, len(slots))
    if [aval.shape for aval in jaxpr.out_avals] not in ([shape], [()]):
        raise Error(
            f"This function gives {brief(jaxpr.out_avals)} for one cell. It must give one number."
        )
    return jaxpr, tuple(steps), results[0]


def _constants(steps: Sequence[Step], result: int | Constant) -> set[str]:
    used = [result, *(operand for step in steps for operand in step.operands)]
    return {repr(complex(each.value)) for each in used if isinstance(each, Constant)}


def _make(
    function: Callable[..., object], arguments: Sequence[object], names: Sequence[str]
) -> Formula:
    template = _template(function, arguments, names)
    try:
        # On a scalar, t - t.max() is just 0. Only an array shows what else a function looks at.
        probe = None if function in _SYMBOLS else _trace(function, arguments, names, _PROBE)
        jaxpr, steps, result = _trace(function, arguments, names, ())
    except Error:
        raise
    except jax.errors.ConcretizationTypeError as error:
        raise Error(
            "Python cannot branch on the cells of a tile. Use jnp.where(test, a, b)."
        ) from error
    except jax.errors.TracerArrayConversionError as error:
        raise Error(
            "NumPy cannot be traced. Give tx.apply a function made of jax.numpy."
        ) from error
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        call = template.format(*(each.dtype for each in arguments if isinstance(each, Slot)))
        raise Error(
            f"JAX cannot compute {call} cell by cell: {str(error).splitlines()[0]}"
        ) from error
    if probe and _constants(*probe[1:]) != _constants(steps, result):
        raise Error(f"This function depends on the shape of its argument. {_ELEMENTWISE}")
    return Formula(steps, result, dtypes.name_of(jaxpr.out_avals[0].dtype), template, jaxpr)


def fill(value: complex, dtype: str) -> np.ndarray:
    kind = dtypes.numpy_dtype(dtype)
    with np.errstate(all="ignore"):
        held = primitives.cast(value, kind)
    if not jax.numpy.issubdtype(kind, np.inexact) and held != value:
        raise Error(f"{value} is no value of {dtype}. Use a wider type, or a float one.")
    return held


def astype(cell: jax.Array, dtype: str) -> jax.Array:
    return cell.astype(dtypes.numpy_dtype(dtype))


def tf32(cell: jax.Array) -> jax.Array:
    return jax.lax.reduce_precision(cell.astype(np.float32), exponent_bits=8, mantissa_bits=10)


def position_if_best(cell: jax.Array, best: jax.Array, position: jax.Array) -> jax.Array:
    """A NaN is the best, as it is for max and min."""
    return jax.numpy.where((cell == best) | (cell != cell), position, np.iinfo(np.int32).max)


_BINARY = {
    **{"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%"},
    **{"pow": "**", "and_": "&", "or_": "|", "xor": "^", "lshift": "<<", "rshift": ">>"},
    **{"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="},
}
_SYMBOLS: dict[object, str] = {
    **{getattr(operator, name): f"{{}} {symbol} {{}}" for name, symbol in _BINARY.items()},
    operator.neg: "-{}",
    operator.pos: "+{}",
    operator.invert: "~{}",
    operator.abs: "abs({})",
    fill: "fill({})",
    astype: "cast({})",
    tf32: "tf32({})",
}


def _template(function: object, arguments: Sequence[object], names: Sequence[str]) -> str:
    """How the call is written, with {} for each tile."""

    def quoted(value: object) -> str:
        text = f"{value:g}" if isinstance(value, float | np.floating) else str(value)
        return text[:30].replace("{", "{{").replace("}", "}}")

    shown = ["{}" if isinstance(each, Slot) else quoted(each) for each in arguments]
    if function in _SYMBOLS:
        return _SYMBOLS[function].format(*shown)
    labels = [""] * (len(shown) - len(names)) + [f"{name}=" for name in names]
    name = quoted(getattr(function, "__name__", "function")).strip("<>")
    return f"{name}({', '.join(map(operator.add, labels, shown))})"


@functools.lru_cache(maxsize=4096)
def _remembered(
    function: Callable[..., object],
    arguments: tuple[object, ...],
    names: tuple[str, ...],
    *_: Hashable,
) -> Formula:
    return _make(function, arguments, names)


def formula_of(
    function: object, arguments: Sequence[object], named: Mapping[str, object]
) -> Formula:
    """Only JAX's functions and ours are remembered: a user's may read variables that change."""
    if not callable(function) or type(function).__hash__ is None:
        raise Error(f"tx.apply takes a function first, such as jnp.exp, but got {brief(function)}.")
    given = (*arguments, *named.values())
    name = getattr(function, "__name__", "")
    homes = (jax.numpy, jax.nn, jax.lax, randomness)
    is_pure = function in _SYMBOLS or any(vars(home).get(name) is function for home in homes)
    if is_pure and all(isinstance(each, Slot | int | float | str | np.generic) for each in given):
        return _remembered(function, given, tuple(named), repr(given), arrays.largest_jax_index())
    return _make(function, given, tuple(named))
