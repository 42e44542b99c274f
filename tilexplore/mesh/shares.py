"""What one device's copy of a value is, beside the value that a single device would compute.

The rules are sound and not complete: None means that no merge is known to be exact.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tilexplore.language import primitives
from tilexplore.language.formula import Constant, Step
from tilexplore.language.program import Value


class Share(NamedTuple):
    """A "part" folds, with those of the other devices, to the true value by its `monoid`.

    A "carry" is a `buffer` that a loop along the axis accumulates in, with any terms added to it.
    """

    kind: str
    monoid: str = ""
    buffer: Value | None = None


# The first three are alike on all devices. OWN differs, and is right for the device's own cells.
ZERO, ONE, SAME, OWN = map(Share, ("zero", "one", "same", "own"))
ALIKE, SETTLED = (ZERO, ONE, SAME), (ZERO, ONE, SAME, OWN)
# Folding copies of these gives them back.
_IDEMPOTENT = {"sum": (ZERO,), "prod": (ZERO, ONE), "max": ALIKE, "min": ALIKE}
_MONOIDS = {"add": "sum", "add_any": "sum", "sub": "sum", "mul": "prod", "max": "max", "min": "min"}


def part(monoid: str) -> Share:
    return Share("part", monoid)


def of_constant(number: Constant) -> Share:
    return ZERO if number.value == 0 else ONE if number.value == 1 else SAME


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


def cast(share: Share, source: str, target: str) -> Share | None:
    """Rounding to a float is let through. Whole numbers wrap alike, but lose their order."""
    are_whole = source[0] in "iu" and target[0] in "iu"
    keeps = target[0] in "fc" or target == "bf16" or (are_whole and share.monoid in ("sum", "prod"))
    return share if share in SETTLED or source == target or keeps else None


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
        return cast(first, source, step.dtype)
    if found := settled(given):
        return found
    if name in ("or", "and") and source == "bool":
        name = "max" if name == "or" else "min"
    if name == "sub" and given[1] not in (*SETTLED, part("sum")):
        return None
    if name in _MONOIDS:
        return folded(_MONOIDS[name], first, given[1], terms)
    is_linear = name == "neg" or (name == "div" and source[0] not in "iu" and given[1] in ALIKE)
    if is_linear and first == part("sum"):
        return first
    return either(*given[1:]) if name == "select_n" and first in ALIKE else None
