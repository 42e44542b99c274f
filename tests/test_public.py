"""Programs rely on the names and signatures in public.txt: add lines to it, and change none."""

import inspect
import re
from pathlib import Path

import numpy as np
from jax.experimental import pallas

import tilexplore as tx
from tilexplore.api.compiled import Compiled
from tilexplore.api.decorator import Kernel
from tilexplore.language.regions import Region, Tiling
from tilexplore.language.tiles import Tile

ROOT = Path(__file__).parents[1]
LISTED = (ROOT / "tests" / "public.txt").read_text().splitlines()


def spelt(function):
    """Without annotations or `self`. Classes that only annotate have no public constructor."""
    if function in (Tile, Region):
        return ""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return ""
    public = (p for p in parameters if p.name not in ("self", "_processor"))
    bare = [p.replace(annotation=p.empty) for p in public]
    return re.sub(r" at 0x\w+", "", str(inspect.Signature(bare)))


def returned():
    """An object of each class that has no public name, or whose attributes need one."""
    x = np.ones((2, 2), "f4")
    traced, hbm = tx.kernels.copy.trace(x), tx.npu.Tensor(x, "hbm", element="A, B", A=2, B=2)
    on_mesh = tx.mesh.shard(tx.kernels.copy, {"x": 2})
    blocks = tx.explore(pallas.BlockSpec((1,), lambda i: i), (2,), grid=2).value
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
        "pallas": blocks,
        "pallas_cost": blocks.cost(),
        "fault": blocks.faults[0],
        "found": tx.layouts("(2,2):(1,2)")[0],
        "thread_values": tx.algebra.make_layout_tv("2:1", "2:1"),
        "coalescing": tx.coalescing([0], bytes_per_lane=4),
        "occupancy": tx.machine("H100").occupancy(32),
        "mapping": hbm.mapping,
        "npu_tile": hbm.tile("A", 1),
        "dma": tx.npu.check_dma(hbm.mapping, hbm.mapping),
        "sequencer": tx.npu.sequence(hbm.mapping, "A", "B"),
        "transfer": tx.mesh.transfer(*["[2] Mesh(x=2) P()"] * 2),
        "on_mesh": on_mesh,
        "mesh_traced": on_mesh.trace(x),
        "tx.Exercise": tx.exercise("broadcast"),
        "verdict": tx.exercise("broadcast").check(...),
    }


def names(module, prefix):
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from names(value, f"{prefix}.{name}")
        else:
            yield f"{prefix}.{name}", value


def test_every_exported_name_is_listed_with_its_signature():
    exported = {name + spelt(value) for name, value in names(tx, "tx")}
    assert exported == {line for line in LISTED if not is_a_member(line)}


def is_a_member(line):
    owner = line.partition("(")[0].rpartition(".")[0]
    return owner not in ("tx", "tx.algebra", "tx.kernels", "tx.mesh", "tx.npu")


def test_every_listed_member_is_there_with_its_signature():
    owners = {
        "kernel": Kernel,
        "compiled": Compiled,
        "tile": Tile,
        "region": Region,
        "tiling": Tiling,
        **dict(names(tx, "tx")),
        **returned(),
    }
    for line in filter(is_a_member, LISTED):
        owner, _, name = line.partition("(")[0].rpartition(".")
        if "(" in line:
            assert f"{owner}.{name}{spelt(getattr(owners[owner], name))}" == line
        else:
            assert name in {
                *dir(owners[owner]),
                *getattr(owners[owner], "__dataclass_fields__", ()),
            }, line


def test_the_manual_has_every_listed_name():
    manual = {path.stem: path.read_text() for path in (ROOT / "docs").glob("*.md")}
    assert [name for name in tx.__all__ if f"tx.{name}" not in manual["reference"]] == []
    words = set(re.findall(r"\w+", "".join(manual.values())))
    assert [line for line in LISTED if line.partition("(")[0].split(".")[-1] not in words] == []
