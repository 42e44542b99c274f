"""A fragment from the digits of its threads and registers, and the types that a name gives."""

import re
from collections.abc import Sequence

from tilexplore import dtypes
from tilexplore.errors import Error
from tilexplore.maps.layout import Layout
from tilexplore.maps.strides import Basis, merge
from tilexplore.maps.threads import Fragment

ROW, COL = 0, 1
# (extent, axis, step), from the fastest digit of the thread or of the register.
Digits = Sequence[tuple[int, int, int]]
_TYPE = re.compile(
    r"(?<![a-z])(bf16|[tx]f32|f16|f32|f64|[si]32|i?[siu][48]|[fb][pf]8|e\dm\d)(?!\d)"
)
_SPELLINGS = {
    **{"xf32": "tf32", "iu8": "i8", "iu4": "i4", "fp8": "f8e4m3", "bf8": "f8e5m2"},
    **{"e4m3": "f8e4m3", "e5m2": "f8e5m2", "e3m2": "f6e3m2", "e2m3": "f6e2m3", "e2m1": "f4e2m1"},
}


def from_digits(threads: Digits, registers: Digits) -> tuple[Layout, tuple[int, ...]]:
    def mode(digits: Digits) -> Layout:
        return Layout.of_leaves(merge((n, Basis(step, (axis,))) for n, axis, step in digits))

    values = Layout.of_modes([mode(threads), mode(registers)]).moved((0, 0))
    return values, tuple(high + 1 for _, high in values.bounds)


def stated_type(text: str, operand: str) -> str | None:
    """A full name lists the types of D, A and B, in that order. A short one may give A's."""
    types = _TYPE.findall(text)
    if len(types) >= 3 or (len(types) == 2 and re.search("mfma|wmma", text)):
        found = types[min("cab".index(operand), len(types) - 1)]
    elif types and re.search(rf"(mfma|wmma)\w*_{types[0]}_\d", text):  # before the shape: D's
        found = types[0] if operand == "c" or types[0] == "f64" else None
    else:
        found = types[-1] if types and operand != "c" else None
    return found and dtypes.name_of(_SPELLINGS.get(found, found))


def input_type(text: str, operand: str, dtype: str | None, usual: Sequence[str]) -> str:
    """The type of the factors: one that is as wide as one of the `usual`, or else the first."""
    stated = stated_type(text, "a" if operand == "c" else operand)
    widths = [dtypes.bits_of(each) for each in usual]
    if operand == "c" and (stated or not dtype or dtypes.bits_of(dtype) not in widths):
        dtype = None  # it is the accumulator's
    found = dtype or stated or usual[0]
    if dtypes.bits_of(found) not in widths or dtypes.bits_of(found) != dtypes.bits_of(
        stated or found
    ):
        allowed = " or ".join(map(str, [dtypes.bits_of(stated)] if stated and dtype else widths))
        raise Error(
            f"Operand {operand} of {text} has {allowed}-bit elements, so it cannot be {found}."
        )
    return found


def of_product(
    digits: tuple[Digits, Digits],
    name: str,
    operand: str,
    inputs: str,
    dtype: str | None,
    lanes: int = 32,
) -> Fragment:
    """An accumulator is f32, or f64 for such `inputs`, unless its name or `dtype` differs."""
    values, shape = from_digits(*digits)
    given = (dtype if dtype != "tf32" else None) or stated_type(name, "c")
    element = inputs if operand != "c" else given or ("f64" if inputs == "f64" else "f32")
    return Fragment(values.with_dtype(element), shape, lanes, (name, operand))
