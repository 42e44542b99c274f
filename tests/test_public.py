"""The public names and their signatures. Programs rely on these: add lines, and change none.

`python -m tests.test_public` prints the present list.
"""

import dataclasses
import inspect
import re
from pathlib import Path

import numpy as np

import tilexplore as tx
from tilexplore.kernels.decorator import Kernel
from tilexplore.language.regions import Region
from tilexplore.language.tiles import Tile

ROOT = Path(__file__).parents[1]


def spelt(function):
    """Without annotations or `self`."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return ""
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return re.sub(r" at 0x\w+", "", str(inspect.Signature(bare)))


def members(name, kind):
    fields = (
        [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    )
    own = [each for each in kind.__mro__ if each.__module__.startswith("tilexplore")]
    for member in sorted({*fields, *(key for each in own for key in vars(each))}):
        if not member.startswith("_"):
            value = getattr(kind, member, None)
            yield f"{name}.{member}{spelt(value) if inspect.isroutine(value) and not hasattr(value, 'attrname') else ''}"


def returned():
    """An object of each class that has no public name."""
    x = np.ones((2, 2), "f4")
    traced, hbm = tx.kernels.copy.trace(x), tx.npu.Tensor(x, "hbm", element="A, B", A=2, B=2)
    on_mesh = tx.mesh.shard(tx.kernels.copy, {"x": 2})
    return {
        "traced": traced,
        "cost": traced.cost(),
        "replay": traced.replay(),
        "report": traced.check(),
        "widget": tx.explore("2:1"),
        "equivalence": tx.equivalent("2:1", "2:1"),
        "explanation": tx.explain("2:1", 0),
        "conflicts": tx.bank_conflicts([0], bytes_per_lane=4),
        "suggestion": tx.suggest_layouts(tx.layout("(32,32):(32,1)", dtype="f32"))[0],
        "coalescing": tx.coalescing([0], bytes_per_lane=4),
        "occupancy": tx.machine("H100").occupancy(32),
        "mapping": hbm.mapping,
        "npu_tile": hbm.tile("A", 1),
        "dma": tx.npu.check_dma(hbm.mapping, hbm.mapping),
        "sequencer": tx.npu.sequence(hbm.mapping, "A", "B"),
        "transfer": tx.mesh.transfer(*["[2] Mesh(x=2) P()"] * 2),
        "on_mesh": on_mesh,
        "mesh_traced": on_mesh.trace(x),
        "verdict": tx.exercise("broadcast").check(...),
    }


def names(module, prefix):
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from names(value, f"{prefix}.{name}")
        else:
            yield f"{prefix}.{name}", value


def documented():
    """Every word that the manual sets as code."""
    text = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    return set(re.findall(r"\w+", " ".join(re.findall(r"`[^`\n]+`|^>>> .*", text, re.MULTILINE))))


def surface(*, all_members=False):
    classes = {"kernel": Kernel, "tile": Tile, "region": Region}
    classes |= {name: type(each) for name, each in returned().items()}
    lines, known = [], documented()
    for name, value in names(tx, "tx"):
        lines.append(name + spelt(value))
        classes |= {name: value} if inspect.isclass(value) else {}
    for name, kind in classes.items():
        listed = members(name, kind)
        lines += [m for m in listed if all_members or m.partition("(")[0].split(".")[-1] in known]
    return lines


def test_names_and_signatures_are_those_listed():
    assert set(surface()) == set((ROOT / "tests" / "public.txt").read_text().splitlines())


def test_the_manual_names_all_that_is_exported():
    reference = (ROOT / "docs" / "reference.md").read_text()
    assert [name for name in tx.__all__ if f"tx.{name}" not in reference] == []
    assert {name.split(".")[-1] for name, _ in names(tx, "tx")} <= documented()


if __name__ == "__main__":
    print("\n".join(surface()))
