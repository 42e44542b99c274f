"""Time a traced kernel on this computer."""

import math
import statistics
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tilexplore import dtypes, figures, limits
from tilexplore.api import arguments
from tilexplore.api.inside import inside
from tilexplore.api.traced import Call, Traced
from tilexplore.errors import TooLarge
from tilexplore.ir.values import GLOBAL


def device() -> str:
    return str(jax.devices()[0].device_kind).replace("cpu", "CPU")


def with_data(traced: Traced) -> Call:
    """Bare shapes become random numbers, or zeros if they are of integers."""
    parts, cost = inside(traced), traced.cost()
    call = parts.call
    size = sum(
        math.prod(each.shape) * dtypes.bits_of(each.dtype) // 8 for each in parts.program.operands
    )
    if size > limits.RUN_BYTES or max(cost.flops, cost.read[GLOBAL]) > limits.RUN_WORK:
        raise TooLarge(
            f"This is {figures.flops(cost.flops)} on {figures.traffic(size)} of operands, and the "
            f"explorer runs up to {figures.flops(limits.RUN_WORK)} on "
            f"{figures.traffic(limits.RUN_BYTES)}. Use smaller shapes."
        )
    random = np.random.default_rng(0)

    def filled(given: Any) -> Any:
        if not isinstance(given, tuple | jax.ShapeDtypeStruct):
            return jnp.asarray(given) if isinstance(given, np.ndarray) else given
        spec, _ = arguments.read(given, "an operand")
        dtype, normal = (
            dtypes.numpy_dtype(spec.dtype),
            random.standard_normal(spec.shape, np.float32),
        )
        return jnp.asarray(
            normal > 0 if spec.dtype == "bool" else normal * jnp.issubdtype(dtype, jnp.inexact),
            dtype,
        )

    named = {
        name: filled(each) if name in parts.input_names else each
        for name, each in call.keywords.items()
    }
    return Call(call.kernel, tuple(map(filled, call.operands)), named)


def once(traced: Traced) -> float:
    start = time.perf_counter()
    for output in inside(traced).outputs():
        output.block_until_ready()
    return time.perf_counter() - start


def timed(traced: Traced) -> float:
    """The median of a few runs, after one that has compiled."""
    times = [once(traced)]
    while len(times) < 9 and sum(times) < 0.5:
        times.append(once(traced))
    return statistics.median(times)
