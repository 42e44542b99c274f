"""A mesh and a partition spec, as text that can be edited."""

import dataclasses
import functools
import math

from tilexplore.errors import Error, brief, integers
from tilexplore.maps.sharding import MeshAxes, Sharded, spec_text
from tilexplore.notation import sharding
from tilexplore.ui.controls import Change, Control, Entries


def mesh_text(mesh: MeshAxes) -> str:
    return ", ".join(f"{name if name.isidentifier() else repr(name)}={size}" for name, size in mesh)


def _shape(given: object) -> tuple[int, ...]:
    words = given.strip("()[] ").replace(",", " ").split() if isinstance(given, str) else None
    if words is not None and not all(word.isdecimal() and len(word) < 20 for word in words):
        raise Error(f"A shape is whole numbers, such as 8, 16; but got {brief(given)}.")
    return integers(given if words is None else list(map(int, words)), "An extent", least=0)


def _mesh(given: str) -> object:
    return sharding.read_part(given, "mesh")


def _spec(given: str) -> object:
    return sharding.read_part(given, "spec")


def edited(m: Sharded, entries: Entries, spec: str = "spec") -> Sharded:
    """`spec` is the name of its control."""
    mesh, own = entries.get("mesh", m.mesh), m.spec
    while own and not own[-1]:
        own = own[:-1]
    return dataclasses.replace(
        m,
        target=entries.get("shape", m.target),
        mesh=mesh,
        spec=entries.get(spec, own),
        ids=m.ids if math.prod(size for _, size in mesh) == len(m.ids) else (),
    )


def mesh_box(mesh: MeshAxes, change: Change) -> Control:
    return Control("text", "mesh", "", mesh_text(mesh), "mesh", change=change, read=_mesh)


def texts(m: Sharded, change: Change, **specs: Sharded) -> list[Control]:
    box = functools.partial(Control, "text", change=change)
    return [
        box("shape", "shape", ", ".join(map(str, m.target)), "tensor", read=_shape),
        mesh_box(m.mesh, change),
        *(
            box(name, "" if name == "spec" else name, spec_text(each.spec), "spec", read=_spec)
            for name, each in specs.items()
        ),
    ]
