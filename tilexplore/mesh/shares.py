"""What one device's copy of a value is, beside the value that a single device would compute.

The rules are sound and not complete: None means that no merge is known to be exact.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tilexplore import dtypes
from tilexplore.ir import primitives
from tilexplore.ir.elementwise import Constant, Step
from tilexplore.ir.values import Value


class Share(NamedTuple):
    """How one device's copy of a value relates to the true one.

    A "part" folds, with those of the other devices, to the true value by its `monoid`.
    A "carry" is a `buffer` that a loop along the axis accumulates in, with any terms added to it.
    """

    kind: str
    monoid: str = ""
    buffer: Value | None = None


# The first four are alike on all devices. OWN differs, and is right for the device's own cells.
ZERO, ONE, POSITIVE, SAME, OWN = map(Share, ("zero", "one", "positive", "same", "own"))
ALIKE = (ZERO, ONE, POSITIVE, SAME)
SETTLED = (*ALIKE, OWN)
# It depends on where a tile ends that a single device would not have. Only a shortcut may test it.
EDGE = Share("edge")
# Folding copies of these gives them back.
_IDEMPOTENT = {"sum": (ZERO,), "prod": (ZERO, ONE), "max": ALIKE, "min": ALIKE}
_MONOIDS = {"add": "sum", "add_any": "sum", "sub": "sum", "mul": "prod", "max": "max", "min": "min"}


def part(monoid: str) -> Share:
    return Share("part", monoid)


def of_constant(number: Constant) -> Share:
    if number.value in (0, 1):
        return ONE if number.value else ZERO
    return POSITIVE if number.dtype[0] != "c" and 0 < number.value < float("inf") else SAME


def settled(shares: Sequence[Share]) -> Share | None:
    """Of any function of these."""
    if not all(each in SETTLED for each in shares):
        return None
    return OWN if OWN in shares else SAME


def either(*shares: Share) -> Share | None:
    """Of a tile that has some cells of each."""
    if len(set(shares)) == 1:
        return shares[0]
    for monoid, copies in _IDEMPOTENT.items():
        if part(monoid) in shares and set(shares) <= {part(monoid), *copies}:
            return part(monoid)
    return settled(shares)


def is_narrow(dtype: str) -> bool:
    return (dtype[0] == "f" or dtype == "bf16") and dtypes.bits_of(dtype) < 32


def cast(share: Share, source: str, target: str) -> Share | None:
    """Rounding keeps order, and is let through. Whole numbers wrap alike if they do not widen, and
    signed ones of 32 bits are taken not to overflow."""
    if share in SETTLED or source == target:
        return share
    is_float, is_whole = target[0] in "fc" or target == "bf16", source[0] in "iu"
    if source[0] == "c" or share.monoid in ("max", "min"):
        return share if is_float and source[0] != "c" else None
    if is_whole and target[0] in "iu" and dtypes.bits_of(target) <= dtypes.bits_of(source):
        return share if share.monoid else None
    is_kept = source in ("i32", "i64") and target != "bool" if is_whole else is_float
    return share if is_kept else None


def folded(monoid: str, a: Share, b: Share, terms: Sequence[Share]) -> Share | None:
    """Of a and b joined by a monoid. `terms` are those that a carry may take, besides parts."""
    carry, term = (b, a) if b.kind == "carry" else (a, b)
    if carry.kind == "carry":
        is_term = term in (part(monoid), *terms) or term in _IDEMPOTENT[monoid]
        return carry._replace(monoid=monoid) if is_term and carry.monoid in ("", monoid) else None
    if either(a, b) == part(monoid):
        return part(monoid)
    # What is alike on all devices distributes: a factor over a sum, and a term over an extreme.
    scaled = {"prod": ("sum",), "sum": ("max", "min")}.get(monoid, ())
    for one, other in ((a, b), (b, a)):
        if one in map(part, scaled) and other in ALIKE:
            return one
    return settled([a, b])


def of_step(
    step: Step, given: Sequence[Share], source: str, terms: Sequence[Share]
) -> Share | None:
    """`source` is the type of its first operand."""
    name, first = step.primitive, given[0]
    if name in primitives.CASTS:
        # Rounding each part of a sum could lose all of it, or overflow.
        is_lossy = is_narrow(step.dtype) and source != step.dtype and first == part("sum")
        return None if is_lossy else cast(first, source, step.dtype)
    if found := settled(given):
        return found
    if EDGE in given:
        return EDGE if settled([each for each in given if each != EDGE]) else None
    if name in ("or", "and") and source == "bool":
        name = "max" if name == "or" else "min"
    if name == "sub" and given[1] not in (*SETTLED, part("sum")):
        return None
    extremes = [each for each in given[: 1 + (name == "mul")] if each in (part("max"), part("min"))]
    if name in ("mul", "div") and source[0] not in "iu" and extremes and POSITIVE in given:
        return extremes[0]
    if name in _MONOIDS:
        return folded(_MONOIDS[name], first, given[1], terms)
    is_linear = name == "neg" or (name == "div" and source[0] not in "iu" and given[1] in ALIKE)
    if is_linear and first == part("sum"):
        return first
    if name != "select_n":
        return None
    cases = set(given[1:])
    grown = max(cases, key=lambda each: each.monoid)
    if grown.kind == "carry" and cases <= {grown, grown._replace(monoid="")}:
        return grown if first in (*terms, *ALIKE) else None  # a term is added, or is not
    return either(*cases) if first in ALIKE else None
