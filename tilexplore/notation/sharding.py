"""JAX's shardings, as objects and as text: `f32[8,16] Mesh('x': 2, 'y': 4) P('x', None)`."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeGuard

import lark

from tilexplore import dtypes
from tilexplore.errors import Error, brief
from tilexplore.lazy import DTypeLike, is_instance, jax
from tilexplore.maps import arrays
from tilexplore.maps.sharding import MeshAxes, Sharded, Spec, checked_mesh, spec_text
from tilexplore.notation import parsing
from tilexplore.notation.parsing import MissingValues, Reading
from tilexplore.notation.source import clean

# JAX's type of an array whose mesh axes are explicit: `float32[8@x,16]`.
TYPE = re.compile(r"\b[A-Za-z]\w*+\[(?=[^\[\]]{0,400}?\d@[\w(])[\w@(), ]{1,400}+\]")
RECOGNISE = re.compile(rf"\b(Abstract)?Mesh\s*\(|{TYPE.pattern}")
GRAMMAR = r"""
    start: [tensor] _sharding [ids] | tensor [mesh] -> typed
    _sharding: "NamedSharding" "(" "mesh" "=" mesh "," "spec" "=" spec ("," _other)* ")" | mesh spec
    tensor: [NAME] "[" _list{extent} "]"
    extent: INT ["@" entry]
    ids: "ids" "=" "[" numbers "]"
    numbers: _list{INT}
    mesh: _MESH "(" axis ("," (axis | _other))* ","? ")"
    axis: name (":" | "=") INT
    _other: _DETAIL
    spec: _SPEC "(" _list{entry}? ")"
    entry: name | "None" | "(" _list{name}? ")"
    name: NAME | QUOTED

    _MESH.2: /(Abstract)?Mesh(?=\s*\()/
    _SPEC.2: /(P|PartitionSpec)(?=\s*\()/
    _DETAIL.2: /(axis_types|memory_kind|device_kind|num_cores|platform)=(\([\w, .]*\)|[\w -]+)/
    INT: /[0-9]+/
    NAME: /[^\W\d]\w*/
    QUOTED: /'([^'\\\n]|\\[\\'"])*'|"([^"\\\n]|\\[\\'"])*"/
"""
EXAMPLE = "f32[8,16] Mesh('x': 2, 'y': 4) P('x', None)"


class _Tensor(NamedTuple):
    dtype: str | None
    shape: tuple[int, ...]
    spec: Spec


@dataclass
class _Rules:
    """The builder of a sharding from its text, with a method for each rule of the grammar."""

    reading: Reading

    def numbers(self, *tokens: str) -> tuple[int, ...]:
        return tuple(map(int, tokens))

    def name(self, token: lark.Token) -> str:
        return str(ast.literal_eval(str(token)) if token.type == "QUOTED" else token)

    def axis(self, name: str, size: str) -> tuple[str, int]:
        return name, int(size)

    def entry(self, *parts: object) -> tuple[object, ...]:
        return parts

    spec = entry

    def extent(self, size: str, names: tuple[str, ...] | None) -> tuple[int, tuple[str, ...]]:
        return int(size), names or ()

    def tensor(self, dtype: str | None, *extents: tuple[int, tuple[str, ...]]) -> _Tensor:
        shape, spec = zip(*extents, strict=True)
        return _Tensor(dtypes.optional_name(dtype and str(dtype)), shape, spec)

    def typed(self, tensor: _Tensor, mesh: MeshAxes | None) -> Sharded:
        names = [name for entry in tensor.spec for name in entry]
        if not names:
            raise Error(f"The mesh needs a partition spec after it, as in {EXAMPLE}.")
        return self.start(tensor, mesh or given_mesh(self.reading, names), tensor.spec, None)

    def mesh(self, *axes: tuple[str, int]) -> MeshAxes:
        return checked_mesh(axes)

    def ids(self, numbers: tuple[int, ...]) -> tuple[int, ...]:
        return numbers

    def start(
        self, tensor: _Tensor | None, mesh: MeshAxes, spec: Spec, ids: tuple[int, ...] | None
    ) -> Sharded:
        dtype, shape, own = tensor or _Tensor(None, given_shape(self.reading.shape), ())
        found = Sharded(shape, mesh, spec, self.reading.element_type(dtype), ids or ())
        if any(own) and own != found.spec:
            raise Error(f"The type says {spec_text(own)}, and not {spec_text(spec)}. Drop one.")
        return found


def given_shape(shape: Any) -> Any:
    if shape is None:
        raise Error("A sharding has no shape of its own. Give the tensor's, as in shape=(8, 16).")
    return shape


def given_mesh(reading: Reading, names: Sequence[str] = ()) -> MeshAxes:
    """The caller's `values`, for a text that uses these axes of a mesh that it does not give."""
    if not reading.constants:
        example = ", ".join(f'"{name}": 2' for name in dict.fromkeys(names or "xy"))
        raise MissingValues(
            "This text does not say what its mesh is. Give the size of each of the mesh's axes, "
            f"in order, as in values={{{example}}}."
        )
    return checked_mesh(reading.constants.items())


def _read(reading: Reading, start: str) -> Any:
    parsed = parsing.parse(reading.source, GRAMMAR, EXAMPLE, start)
    return parsing.build(reading, parsed, _Rules(reading))


def read_whole(reading: Reading) -> Sharded:
    found: Sharded = _read(reading, "start")
    return found


def read_part(text: object, part: str) -> Any:
    """The inside of a "mesh", such as `x=2, y=4`, or of a "spec", such as `x, None`."""
    if not isinstance(text, str):
        raise Error(f"The {part} is text, as in {EXAMPLE}, but got {brief(text)}.")
    is_whole = re.match(r"\s*\w+\s*\(", text)
    whole = text if is_whole else f"{'Mesh' if part == 'mesh' else 'P'}({text})"
    return _read(Reading(clean(whole, is_labelled=False)), part)


def is_named(value: object) -> TypeGuard[jax.sharding.NamedSharding]:
    return is_instance(value, "jax.sharding:NamedSharding")


def mesh_axes(mesh: Any) -> MeshAxes:
    if not isinstance(mesh, Mapping) and not isinstance(
        mesh, jax.sharding.Mesh | jax.sharding.AbstractMesh
    ):
        raise Error(
            f"{brief(mesh)} is not a mesh. Give a jax.sharding.Mesh, or sizes for an imagined one, "
            'as in {"x": 8, "y": 4}.'
        )
    return checked_mesh((mesh if isinstance(mesh, Mapping) else mesh.shape).items())


def names_in(entry: Any) -> tuple[str, ...]:
    """The mesh axes of one entry of a partition spec."""
    return () if entry is None else tuple(entry) if isinstance(entry, tuple | list) else (entry,)


def from_sharding(
    sharding: jax.sharding.NamedSharding, shape: Any, dtype: DTypeLike | None = None
) -> Sharded:
    mesh, spec = sharding.mesh, sharding.spec
    if spec.unreduced:
        raise Error(f"Under {spec}, devices hold partial sums, and no cells. Reduce it first.")
    ids = tuple(mesh.device_ids.ravel().tolist()) if isinstance(mesh, jax.sharding.Mesh) else ()
    entries = tuple(map(names_in, spec))
    return Sharded(given_shape(shape), mesh_axes(mesh), entries, dtypes.optional_name(dtype), ids)


def from_array(array: Any) -> Sharded | None:
    """None unless it lies on a mesh of several devices. Under jit, only explicit axes are known."""
    is_traced = arrays.is_traced(array)
    sharding = getattr(jax.typeof(array) if is_traced else array, "sharding", None)
    if not is_named(sharding) or sharding.mesh.size < 2 or not array.shape:
        return None
    if is_traced and not any(sharding.spec):
        return None
    return from_sharding(sharding, array.shape, array.dtype)
