"""A mesh and a partition spec, as text that can be edited."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from tilexplore.errors import Error, brief, integer, integers
from tilexplore.maps.sharding import MeshAxes, Sharded, spec_text
from tilexplore.notation import sharding
from tilexplore.ui.controls import Control


def mesh_text(mesh: MeshAxes) -> str:
    return ", ".join(f"{name if name.isidentifier() else repr(name)}={size}" for name, size in mesh)


def _shape(given: Any) -> tuple[int, ...]:
    words = given.strip("()[] ").replace(",", " ").split() if isinstance(given, str) else None
    if words is not None and not all(word.isdecimal() and len(word) < 20 for word in words):
        raise Error(f"A shape is whole numbers, such as 8, 16; but got {brief(given)}.")
    return integers(given if words is None else list(map(int, words)), "An extent", least=0)


def edited(m: Sharded, changes: Mapping[str, Any], spec: str = "spec") -> Sharded:
    """`spec` is the name of its control."""
    mesh = sharding.read_part(changes["mesh"], "mesh") if "mesh" in changes else m.mesh
    entries = m.spec
    while entries and not entries[-1]:
        entries = entries[:-1]
    return dataclasses.replace(
        m,
        target=_shape(changes.get("shape", m.target)),
        mesh=mesh,
        spec=sharding.read_part(changes[spec], "spec") if spec in changes else entries,
        ids=m.ids if math.prod(size for _, size in mesh) == len(m.ids) else (),
    )


def texts(m: Sharded, **specs: Sharded) -> list[Control]:
    return [
        Control("text", "shape", "shape", ", ".join(map(str, m.target)), "tensor"),
        Control("text", "mesh", "", mesh_text(m.mesh), "mesh"),
        *(
            Control("text", name, "" if name == "spec" else name, spec_text(each.spec), "spec")
            for name, each in specs.items()
        ),
    ]


def chosen_device(changes: Mapping[str, Any], before: int, count: int) -> int:
    if "device" not in changes:
        return min(before, count - 1)
    if (device := integer(changes["device"], "device", least=0)) >= count:
        raise Error(f"device={brief(device)}, but the mesh has devices 0 to {count - 1}.")
    return device
