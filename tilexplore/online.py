"""The arithmetic of online softmax, cell by cell. A masked score is minus infinity.

No size of score is special: only a row with no score at all is treated apart.
"""

from typing import Any

import numpy as np

from tilexplore.lazy import jax, jnp
from tilexplore.maps.arrays import namespace


def exp_diff(score: Any, top: Any) -> Any:
    """exp(score - top), and 0 in a row that is all masked."""
    xp = namespace(score, top)
    shift = xp.where(top == -np.inf, 0, top)
    with np.errstate(all="ignore"):
        difference = score - shift
        if xp is np:
            return np.exp(difference)
    # A compiler may fuse score * scale - top into one rounding. For the largest score of a row that
    # leaves an error in place of 0, and if the score is huge, so is the error.
    zero = difference - jax.lax.stop_gradient(difference)
    return jnp.exp(jnp.where(score == shift, zero, difference))


def larger(top: Any, other: Any) -> Any:
    """The result does not depend on what is subtracted, so no gradient flows through this."""
    xp = namespace(top, other)
    return np.maximum(top, other) if xp is np else jax.lax.stop_gradient(jnp.maximum(top, other))


def masked(score: Any, visible: Any) -> Any:
    return namespace(score, visible).where(visible, score, -np.inf)


def ratio(acc: Any, total: Any) -> Any:
    return acc / namespace(acc, total).where(total == 0, 1, total)


def log_sum_exp(top: Any, total: Any) -> Any:
    xp = namespace(top, total)
    return xp.where(total == 0, -np.inf, top + xp.log(xp.where(total == 0, 1, total)))
