"""A grid and BlockSpecs with no kernel, as a function that makes such a call."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tilexplore.errors import Error
from tilexplore.lazy import jax

_SPECS = ("in_specs", "out_specs")
_PASSED = ("compiler_params", "scratch_shapes", "input_output_aliases")
KEYWORDS = ("grid", *_SPECS, "out_shape", *_PASSED)


def _is_a(obj: object, name: str) -> bool:
    """By name, as Pallas takes a while to import, and newer releases warn of `pl.GridSpec`."""
    return any(each.__name__ == name for each in type(obj).__mro__)


def is_bare(objects: Sequence[Any], options: Mapping[str, Any]) -> bool:
    first = objects[0] if objects else None
    is_spec = _is_a(first, "GridSpec") or _is_a(first, "BlockSpec")
    return is_spec or bool(options.keys() & {"in_specs", "out_specs"})


def _listed(specs: Any) -> list[Any]:
    return list(specs) if isinstance(specs, list | tuple) else [specs] * _is_a(specs, "BlockSpec")


def as_function(
    objects: Sequence[Any], options: Mapping[str, Any]
) -> tuple[Callable[..., Any], Sequence[Any]]:
    """The function, and its operands: any prefetched scalars, the inputs, and then the outputs."""
    from jax.experimental import pallas

    given = {name: options[name] for name in KEYWORDS if name in options}
    spec, operands = objects[0] if objects else None, objects[1:]
    if _is_a(spec, "BlockSpec"):
        given["in_specs"] = spec
    elif not _is_a(spec, "GridSpec"):
        operands = objects

    def grid(*arrays: Any) -> Any:
        call: dict[str, Any] = {"grid_spec": spec}
        if not _is_a(spec, "GridSpec"):
            call = {"grid": given.get("grid", ())} | {n: _listed(given.get(n)) for n in _SPECS}
        ins, outs = (call.get(name, getattr(spec, name, ())) for name in _SPECS)
        inputs = getattr(spec, "num_scalar_prefetch", 0) + len(_listed(ins))
        if len(arrays) != (count := inputs + len(_listed(outs))):
            raise Error(
                f"These specs need {count} arrays or shapes, the inputs and then the outputs, "
                f"but got {len(arrays)}."
            )
        shapes = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in arrays[inputs:]]
        results = shapes[0] if _is_a(outs, "BlockSpec") else shapes
        call |= {name: given[name] for name in _PASSED if name in given}
        return pallas.pallas_call(lambda *refs: None, results, name="blocks", **call)(
            *arrays[:inputs]
        )

    return grid, (*operands, *jax.tree.leaves(given.get("out_shape")))
