"""From a seed to a random kernel, its operands, and what the interpreter makes of them."""

import functools
import linecache
import math
from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

import tilexplore as tx
from tests.net.generator import Generator
from tests.net.interpreter import WIDE, Run

TYPES = {"f32": "f4", "f16": "f2", "bf16": jnp.bfloat16, "i32": "i4", "i8": "i1"}
# The imaginary step that carries a derivative.
STEP = 1e-30


class Case(NamedTuple):
    """`kernel(*operands, **keywords)` should give the `expected` outputs, which are a list."""

    kernel: object
    operands: list
    keywords: dict
    expected: list


@dataclass
class Example:
    """A case, with all else that is known of it.

    The outputs change by `tangents` as the f32 operands, by number, move in their `directions`.
    """

    case: Case
    source: str
    features: set
    directions: dict
    tangents: list
    read_from: dict
    written_to: dict
    flops: int
    has_race: bool


def data(operand, shape, sizes, rng):
    kind, _, axis = operand.holds.partition(" ")
    if kind == "floats":
        found = rng.normal(size=shape)
    elif kind == "distinct":  # along its one axis, and some are outside it
        found = rng.permuted(
            np.broadcast_to(np.arange(-1, shape[-1] + 1), (*shape[:-1], shape[-1] + 2)), axis=-1
        )
        found = found[..., 2:]
    elif kind == "far":
        found = rng.choice([-(2**31), 2**31 - 1, -1, 0, 2], shape)
    else:
        found = rng.integers(0, sizes[axis], shape) if axis else rng.integers(-2, 8, shape)
    return np.asarray(found).astype(TYPES[operand.dtype])


def _compiled(source, seed):
    """With its lines where tracebacks and back ends look for them."""
    file, found = f"random_kernel_{seed}.py", {"tx": tx, "jnp": jnp}
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    exec(compile(source, file, "exec"), found)
    return found["kernel"]


def _interpreted(made, arrays, batch):
    """The run, and each output. `arrays` has every operand, wide and with the whole batch."""
    run = Run(made.sizes, made.is_reckless)
    function = run.function(made.source)
    for at in np.ndindex(batch):
        tiles = [
            run.tile(dict.fromkeys(each.axes, 0), arrays[each.name][at], each.name)
            for each in made.operands
        ]
        function(*tiles)
        for operand, tile in zip(made.operands, tiles, strict=True):
            arrays[operand.name][at] = tile.memory.data.reshape(tile.cells.shape)
    return run


@functools.cache
def example(seed, is_reckless=False):
    made, rng = Generator(seed, is_reckless), np.random.default_rng(seed)
    batch = made.pick((2,), (3,), (2, 2)) if made.chance(0.2, "batch") else ()
    terms, given, directions, wide, shapes, keywords = {}, [], {}, {}, {}, {}
    known = {
        axis
        for each in made.operands
        if each.is_updated or not each.is_output
        for axis in each.axes
    }
    keywords = {axis: size for axis, size in made.sizes.items() if axis not in known}
    for each in made.operands:
        is_batched = batch and (each.is_output or each is made.operands[0] or made.chance(0.6))
        own, text = batch if is_batched else (), list(each.axes)
        shape = joined = [made.sizes[axis] for axis in each.axes]
        if len(shape) > 1 and made.chance(0.12, "split axis"):
            text[:2], joined = [f"({text[0]} {text[1]})"], [math.prod(shape[:2]), *shape[2:]]
            keywords[each.axes[1]] = shape[1]
        terms[each.name] = " ".join(["..."] * bool(is_batched) + text) + "!" * each.is_updated
        shapes[each.name] = (*own, *joined)
        array = np.zeros((*own, *shape), WIDE[each.dtype[0]])
        if each.is_updated or not each.is_output:
            cells = data(each, array.shape, made.sizes, rng)
            array += cells.astype(array.real.dtype)
            if each.dtype == "f32":
                directions[len(given)] = rng.normal(size=shapes[each.name])
                array += 1j * STEP * directions[len(given)].reshape(array.shape)
            given.append(cells.reshape(shapes[each.name]))
        wide[each.name] = np.array(np.broadcast_to(array, (*batch, *shape)))
    run = _interpreted(made, wide, batch)
    inputs, outputs = ([e for e in made.operands if e.is_output is side] for side in (False, True))
    signature = " -> ".join(", ".join(terms[e.name] for e in side) for side in (inputs, outputs))
    types = [each.dtype for each in outputs if not each.is_updated]
    source = f'# "{signature}", {made.sizes}, batch {batch}\n{made.source}'
    kernel = tx.kernel(signature, dtype=types)(_compiled(source, seed))
    results = {e.name: e for e in outputs if e.name[0] != "_"}
    found = [wide[name].reshape(shapes[name]) for name in results]
    expected = [x.real.astype(TYPES[e.dtype]) for x, e in zip(found, results.values(), strict=True)]
    read_from, written_to = (
        {
            each.name: cells[each.name] * np.dtype(TYPES[each.dtype]).itemsize
            for each in made.operands
        }
        for cells in (run.read, run.written)
    )
    return Example(
        Case(kernel, given, keywords, expected),
        source,
        made.features,
        directions,
        [each.imag / STEP for each in found],
        read_from,
        written_to,
        run.flops,
        run.has_race,
    )


def case(seed):
    """(kernel, operands, keywords, expected outputs)."""
    return example(seed).case


def listed(outputs):
    return list(outputs) if isinstance(outputs, tuple | list) else [outputs]


def assert_outputs(outputs, expected):
    """Integers are equal, and floats within a few roundings of their type."""
    for got, wanted in zip(listed(outputs), expected, strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        error = {"int32": 0, "float32": 2e-5}.get(wanted.dtype.name, 2**-7)
        got, wanted = (np.asarray(each).astype(np.float64) for each in (got, wanted))
        np.testing.assert_allclose(got, wanted, error, error * max(np.abs(wanted).max(), 1))
