"""A traced `pallas_call`, read into a Call. Only this file knows how JAX records one."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from tilexplore import dtypes
from tilexplore.errors import Error
from tilexplore.pallas.call import HBM, OTHER, SMEM, VMEM, BlockAxis, Call, Operand, Scratch

# The last two run a kernel that has a grid and no BlockSpecs, as those of Mosaic GPU do.
PRIMITIVES = ("pallas_call", "mpmd_map", "core_map")
_SPACES = {"none": VMEM, "default": VMEM, "vmem": VMEM, "smem": SMEM, "any": HBM, "hbm": HBM}
# From variables of the jaxpr to their values; None for each that the given arrays do not decide.
Values = Callable[[Sequence[Any]], list[Any]]


@contextlib.contextmanager
def reading_jax() -> Iterator[None]:
    try:
        yield
    except (AttributeError, KeyError, IndexError) as error:
        raise Error(
            f"JAX {jax.__version__} records a pallas_call in a way that tilexplore does not know "
            f"({type(error).__name__}: {error}). Use JAX 0.10 to 0.12, or a newer tilexplore."
        ) from error


def opened(jaxpr: Any) -> tuple[Any, Sequence[Any]]:
    """A jaxpr and its constants. Older releases wrap the two in a ClosedJaxpr."""
    return getattr(jaxpr, "jaxpr", jaxpr), getattr(jaxpr, "consts", ())


def inner_jaxprs(eqn: Any) -> list[Any]:
    listed = (each if isinstance(each, tuple) else (each,) for each in eqn.params.values())
    return [each for own in listed for each in own if hasattr(each, "eqns")]


def name_of(eqn: Any) -> str:
    return str(eqn.params.get("name") or opened(inner_jaxprs(eqn)[0])[0].debug_info.func_name)


def _dtype(aval: Any) -> str:
    """A key or a semaphore counts as a word."""
    return (
        "b32"
        if jax.numpy.issubdtype(aval.dtype, jax.dtypes.extended)
        else dtypes.name_of(aval.dtype)
    )


def _space(aval: Any) -> str:
    return _SPACES.get(str(aval.memory_space).lower().rpartition(".")[2], OTHER)


def _axis(extent: int, block: Any) -> BlockAxis:
    if getattr(block, "block_size", 1) < 1:
        raise Error(f"A block has at least one cell along each axis, and not {block.block_size}.")
    match type(block).__name__:
        case "Squeezed":
            return BlockAxis(extent, 1, is_squeezed=True)
        case "Blocked":
            return BlockAxis(extent, int(block.block_size))
        case "Element":
            return BlockAxis(extent, int(block.block_size), False, True, tuple(block.padding))
    raise Error(f"Blocks of whole numbers, None and pl.Element are drawn, and not {block}.")


def _is_sliced(jaxpr: Any, ref: Any) -> bool:
    """Whether any use of the ref is other than a load or a store of all of it."""
    for eqn in jaxpr.eqns:
        for place in (n - len(eqn.invars) for n, each in enumerate(eqn.invars) if each is ref):
            bodies = [opened(each)[0] for each in inner_jaxprs(eqn)]
            if any(_is_sliced(b, b.invars[place]) for b in bodies if len(b.invars) >= -place):
                return True
            is_access = re.search("get|swap|load", eqn.primitive.name) and eqn.outvars
            if not bodies and not (is_access and eqn.outvars[0].aval.size == ref.aval.size):
                return True
    return False


def _names(jaxpr: Any, usual: Sequence[str]) -> list[str]:
    """Those of its arguments, where they are distinct words."""
    given = [re.sub(r"_refs?\b", "", n or "") for n in jaxpr.debug_info.arg_names or ()]
    if len(given) != len(usual):
        return list(usual)
    is_own = [re.match(r"(?!args\b|refs\b)[^\W_]", n) and given.count(n) == 1 for n in given]
    return [name if own else other for name, own, other in zip(given, is_own, usual, strict=True)]


def _numbered(**counts: int) -> list[str]:
    return [f"{word}{n}" for word, count in counts.items() for n in range(count)]


def _grid_names(spec: Any) -> tuple[str, ...]:
    usual = _numbered(axis=len(spec.grid))
    own = [n for n in range(len(usual)) if n not in spec.vmapped_dims]
    maps = [opened(each.index_map_jaxpr)[0].debug_info.arg_names for each in spec.block_mappings]
    for place, axis in enumerate(own):
        words = (names[place] for names in (spec.grid_names, *maps) if len(names or ()) > place)
        usual[axis] = next(
            (w for w in map(str, words) if re.fullmatch(r"[^\W_]\w*", w)), usual[axis]
        )
    return tuple(usual if len(set(usual)) == len(usual) else _numbered(axis=len(usual)))


def _parallel(spec: Any, options: Any) -> tuple[bool | None, ...]:
    said = iter(getattr(options, "dimension_semantics", None) or ())
    kinds = [
        "parallel" if n in spec.vmapped_dims else next(said, None) for n in range(len(spec.grid))
    ]
    return tuple(None if kind is None else "parallel" in str(kind).lower() for kind in kinds)


def _operand(mapping: Any, unknown: Sequence[bool], **known: Any) -> Operand:
    aval, mode = mapping.array_aval, mapping.pipeline_mode
    index_map = opened(mapping.index_map_jaxpr)[0]
    scalars = index_map.invars[len(index_map.invars) - len(unknown) :]
    used = {id(each) for eqn in index_map.eqns for each in eqn.invars}
    usual = 1 if mapping.has_trivial_window() else 2
    return Operand(
        dtype=_dtype(aval),
        axes=tuple(map(_axis, aval.shape, mapping.block_shape)),
        space=_space(mapping.block_aval),
        buffers=int(np.max(mode.buffer_count)) if mode else usual,
        lacks_data=any(id(ref) in used for ref, no in zip(scalars, unknown, strict=True) if no),
        may_revisit="any" in str(mode and mode.revisit).lower(),
        **known,
    )


def _grid(sizes: Sequence[Any], given: Sequence[Any]) -> tuple[int, ...]:
    if any(each is None for each in given):
        raise Error(
            "This call's grid depends on data. Give example arrays, and not shapes, for the "
            "arguments that decide it."
        )
    dynamic = iter(given)
    return tuple(int(n if isinstance(n, int | np.integer) else next(dynamic)) for n in sizes)


def _without_blocks(eqn: Any) -> Call:
    mesh = eqn.params["meshes"][0] if "meshes" in eqn.params else eqn.params["mesh"]
    avals = [each.aval for each in (*eqn.invars, *eqn.outvars)]
    names = _numbered(**{"in": len(eqn.invars), "out": len(eqn.outvars)})
    operands = tuple(
        Operand(name, _dtype(a), tuple(BlockAxis(n, n) for n in a.shape), name[0] == "o", HBM)
        for name, a in zip(names, avals, strict=True)
    )
    is_for_gpu = "gpu" in type(mesh).__module__
    axes = dict(zip(mesh.grid_names, mesh.grid, strict=False)) if is_for_gpu else mesh.shape
    return Call(
        name_of(eqn),
        tuple(map(int, axes.values())),
        tuple(map(str, axes)),
        (True,) * len(axes),
        operands,
        (),
        lambda indices: [[0] * len(each.axes) for each in operands],
        is_for_gpu=is_for_gpu,
    )


def read(eqn: Any, values: Values) -> Call:
    if eqn.primitive.name != "pallas_call":
        return _without_blocks(eqn)
    spec, options = eqn.params["grid_mapping"], eqn.params["compiler_params"]
    kernel = opened(eqn.params["jaxpr"])[0]
    # Its arguments end in the sizes of the grid that are data, the scalars, and the inputs.
    sizes, scalars = spec.num_dynamic_grid_bounds, spec.num_index_operands
    data = eqn.invars[: len(eqn.invars) - spec.num_inputs][-(sizes + scalars) :][: sizes + scalars]
    given = values(data)
    unknown = [each is None for each in given[sizes:]]
    prefetched = [
        np.zeros(var.aval.shape, var.aval.dtype) if value is None else value
        for var, value in zip(data[sizes:], given[sizes:], strict=True)
    ]
    counts = {"scalars": scalars, "in": spec.num_inputs, "out": spec.num_outputs}
    usual = _numbered(**counts, scratch=len(kernel.invars) - sum(counts.values()))
    refs = list(zip(_names(kernel, usual), kernel.invars, strict=True))[scalars:]
    aliased = {spec.num_inputs + output for _, output in eqn.params["input_output_aliases"]}
    operands = tuple(
        _operand(
            mapping,
            unknown,
            name=name,
            is_output=n >= spec.num_inputs,
            is_sliced=_is_sliced(kernel, ref),
            is_aliased=n in aliased,
        )
        for n, (mapping, (name, ref)) in enumerate(zip(spec.block_mappings, refs, strict=False))
    )
    return Call(
        name_of(eqn),
        _grid(spec.grid, given[:sizes]),
        _grid_names(spec),
        _parallel(spec, options),
        operands,
        tuple(
            Scratch(name, _dtype(ref.aval), ref.aval.shape, _space(ref.aval))
            for name, ref in refs[len(operands) :]
        ),
        lambda at: [
            e.compute_start_indices_interpret(at, *prefetched) for e in spec.block_mappings
        ],
        tuple(spec.vmapped_dims),
        bool(re.search("triton|gpu", type(options).__module__)),
        getattr(options, "vmem_limit_bytes", None),
        scalars > 0 and not any(unknown),
    )
