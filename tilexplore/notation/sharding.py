"""JAX's shardings, as objects and as text: `f32[8,16] Mesh('x': 2, 'y': 4) P('x', None)`."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import lark
from jax.sharding import AbstractMesh, Mesh, NamedSharding
from jax.typing import DTypeLike

from tilexplore import dtypes
from tilexplore.errors import Error, brief
from tilexplore.maps.sharding import MeshAxes, Sharded, Spec, checked_mesh
from tilexplore.notation import parsing
from tilexplore.notation.parsing import Reading
from tilexplore.notation.source import clean

RECOGNISE = re.compile(r"\b(Abstract)?Mesh\s*\(")
GRAMMAR = r"""
    start: [tensor] _sharding [ids]
    _sharding: "NamedSharding" "(" "mesh" "=" mesh "," "spec" "=" spec ("," _other)* ")" | mesh spec
    tensor: [NAME] "[" numbers "]"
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

    spec = tensor = entry

    def mesh(self, *axes: tuple[str, int]) -> MeshAxes:
        return checked_mesh(axes)

    def ids(self, numbers: tuple[int, ...]) -> tuple[int, ...]:
        return numbers

    def start(
        self,
        tensor: tuple[str | None, tuple[int, ...]] | None,
        mesh: MeshAxes,
        spec: Spec,
        ids: tuple[int, ...] | None,
    ) -> Sharded:
        dtype, shape = tensor or (None, _given_shape(self.reading.shape))
        element = self.reading.element_type(dtypes.optional_name(dtype and str(dtype)))
        return Sharded(shape, mesh, spec, element, ids or ())


def _given_shape(shape: Any) -> Any:
    if shape is None:
        raise Error("A sharding has no shape of its own. Give the tensor's, as in shape=(8, 16).")
    return shape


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


def mesh_axes(mesh: object) -> MeshAxes:
    if not isinstance(mesh, Mesh | AbstractMesh | Mapping):
        raise Error(
            f"{brief(mesh)} is not a mesh. Give a jax.sharding.Mesh, or sizes for an imagined one, "
            'as in {"x": 8, "y": 4}.'
        )
    return checked_mesh((mesh if isinstance(mesh, Mapping) else mesh.shape).items())


def names_in(entry: Any) -> tuple[str, ...]:
    """The mesh axes of one entry of a partition spec."""
    return () if entry is None else tuple(entry) if isinstance(entry, tuple | list) else (entry,)


def from_sharding(sharding: NamedSharding, shape: Any, dtype: DTypeLike | None = None) -> Sharded:
    mesh, spec = sharding.mesh, sharding.spec
    if spec.unreduced:
        raise Error(f"Under {spec}, devices hold partial sums, and no cells. Reduce it first.")
    ids = tuple(mesh.device_ids.ravel().tolist()) if isinstance(mesh, Mesh) else ()
    entries = tuple(map(names_in, spec))
    return Sharded(_given_shape(shape), mesh_axes(mesh), entries, dtypes.optional_name(dtype), ids)


def from_array(array: Any) -> Sharded | None:
    """None unless it lies on a mesh of several devices. Under jit, only explicit axes are known."""
    is_traced = isinstance(array, jax.core.Tracer)
    sharding = getattr(jax.typeof(array) if is_traced else array, "sharding", None)
    if not isinstance(sharding, NamedSharding) or sharding.mesh.size < 2 or not array.shape:
        return None
    if is_traced and not any(sharding.spec):
        return None
    return from_sharding(sharding, array.shape, array.dtype)
