"""Time a traced kernel on this computer: through Triton if it has a GPU, or else XLA."""

import contextlib
import math
import statistics
import time

import jax
import jax.numpy as jnp
import numpy as np

from tilexplore import dtypes, figures, limits, machines
from tilexplore.analysis import slicing
from tilexplore.api import arguments
from tilexplore.api.inside import inside
from tilexplore.api.on_triton import BackEnd
from tilexplore.api.traced import Call, Traced
from tilexplore.backends.triton import launch
from tilexplore.backends.triton.targets import Target
from tilexplore.errors import Error, TooLarge
from tilexplore.ir.operands import Operand
from tilexplore.ir.program import Program
from tilexplore.ir.values import GLOBAL
from tilexplore.machines import Machine

XLA = BackEnd("xla")


def device() -> str:
    return str(jax.devices()[0].device_kind).replace("cpu", "CPU")


def gpu() -> Target | None:
    """The one that Triton can launch on. Its interpreter's times would say nothing."""
    try:
        return None if launch.is_interpreted() else launch.present_target()
    except Error:
        return None


def model_of(target: Target) -> Machine:
    """The machine of that name, or else one that is like it."""
    with contextlib.suppress(Error):
        return machines.machine(target.name)
    return machines.machine("H100" if target.has_tma else "A100")


def back_end_for(traced: Traced) -> BackEnd:
    """Triton where there is a GPU, unless the kernel was put `on("xla")`."""
    return (inside(traced).stated_back_end or BackEnd("triton")) if gpu() else XLA


def name_of(back_end: BackEnd) -> str:
    return "Triton" if back_end.name == "triton" else "XLA"


def _scattered_extent(program: Program, operand: Operand) -> int:
    """The shortest axis along which a scatter takes its positions from an input, or else 1."""
    value, extents = program.values[program.operands.index(operand)], []
    for op, _ in program.ops:
        for index in op.writes.indices:
            needed = slicing.needed_for(program, [index.gather.positions] if index.gather else [])
            reads = (
                each for other, _ in program.ops if id(other) in needed for each in other.reads
            )
            # Only a tile of positions has one for each cell. A scalar may be an offset.
            if any(each.value == value and each.dims for each in reads):
                extents.append(index.dim.extent)
    return max(min(extents, default=1), 1)


def with_data(traced: Traced, back_end: BackEnd) -> Call:
    """Bare shapes become random numbers. Integers become zeros, or count up if they scatter."""
    parts, cost = inside(traced), traced.cost()
    call = parts.call
    size = sum(
        math.prod(each.shape) * dtypes.bits_of(each.dtype) // 8 for each in parts.program.operands
    )
    most_bytes, most_work = (
        (limits.TRITON_RUN_BYTES, limits.TRITON_RUN_WORK)
        if back_end.name == "triton"
        else (limits.RUN_BYTES, limits.RUN_WORK)
    )
    if size > most_bytes or max(cost.flops, cost.read[GLOBAL]) > most_work:
        raise TooLarge(
            f"This is {figures.flops(cost.flops)} on {figures.traffic(size)} of operands, and a "
            f"trial through {name_of(back_end)} takes up to {figures.flops(most_work)} on "
            f"{figures.traffic(most_bytes)}. Use smaller shapes."
        )
    random = np.random.default_rng(0)
    operands = {operand.name: operand for operand, _ in parts.program.inputs}

    def filled(name: str, given: object) -> object:
        if not isinstance(given, tuple | jax.ShapeDtypeStruct) or name not in operands:
            return jnp.asarray(given) if isinstance(given, np.ndarray) else given
        spec, _ = arguments.read(given, name)
        dtype = dtypes.numpy_dtype(spec.dtype)
        if jnp.issubdtype(dtype, jnp.integer):
            extent = _scattered_extent(parts.program, operands[name])
            return jnp.asarray(
                (np.arange(math.prod(spec.shape)) % extent).reshape(spec.shape).astype(dtype)
            )
        normal = random.standard_normal(spec.shape, np.float32)
        return jnp.asarray(normal > 0 if spec.dtype == "bool" else normal, dtype)

    named = {
        name: filled(name, each) if name in operands else each
        for name, each in call.keywords.items()
    }
    return Call(call.kernel, tuple(map(filled, parts.input_names, call.operands)), named)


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
