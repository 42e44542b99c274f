"""A kernel on a mesh. Its second view is the tiling explorer, on what one device runs."""

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tilexplore.backends import cost, figures
from tilexplore.errors import Error, brief, integer
from tilexplore.kernels.traced import Plan
from tilexplore.machines import INTERCONNECT
from tilexplore.mesh.placement import Placement
from tilexplore.mesh.ring import Ring
from tilexplore.mesh.sharded import MeshTraced, ring_attention, shard
from tilexplore.notation import sharding
from tilexplore.ui import charts
from tilexplore.ui.charts import READ, WRITTEN, swatch
from tilexplore.ui.controls import Control, one_of, view_choice
from tilexplore.ui.drawing import Section
from tilexplore.ui.explorers.mesh import boards, cards, editing
from tilexplore.ui.explorers.tiling import costs
from tilexplore.ui.explorers.tiling.explorer import TilingExplorer
from tilexplore.ui.scene import Scene

VIEWS = ("mesh", "one device")
# Controls that tx.explore and tx.draw take as options.
OPTIONS = ("view", "device", "link", "step")
LINKS = (3, 6, 12, 25, 50, 100, 200, 300, 450, 900)


def _axes(text: Any) -> dict[str, tuple[str, ...]]:
    """
    >>> _axes("m=x, k=(y, z)")
    {'m': ('x',), 'k': ('y', 'z')}
    """
    entry = r"\s*(\w+)\s*=\s*(\([^()]*\)|[^,()=]+)\s*(?:,|$)"
    if not isinstance(text, str) or len(text) > 2000 or re.sub(entry, "", text).strip():
        raise Error(f"Give kernel axes their mesh axes, as in m=x, k=(y, z); not {brief(text)}.")
    pairs = re.findall(entry, text)
    return {axis: sum(sharding.read_part(names, "spec"), ()) for axis, names in pairs}


@dataclass(frozen=True)
class MeshExplorer:
    """`link` is in GB/s, or None for the machine's own. With no `device`, it is the busiest."""

    value: MeshTraced
    tiling: TilingExplorer
    view: str = VIEWS[0]
    device: int | None = None
    link: int | None = None
    step: int = 1

    @classmethod
    def of(cls, traced: MeshTraced, machine: Any) -> "MeshExplorer":
        return cls(traced, TilingExplorer.scaled(traced._whole, machine, 0))

    @property
    def chosen(self) -> int:
        return self.value._device(self.device)

    def _placed(self, changes: Mapping[str, Any]) -> MeshTraced:
        call, plan = self.value._call, self.value._plan
        if changes.keys() & {"mesh", "axes"}:
            mesh: Any = plan.placement.mesh
            if "mesh" in changes:
                mesh = dict(sharding.read_part(changes["mesh"], "mesh"))
            axes = _axes(changes.get("axes", self._axes_text()))
            if isinstance(plan, Ring):
                call = call._replace(kernel=ring_attention(mesh, axes.pop("ring", None), **axes))
            else:
                call = call._replace(kernel=shard(plan.kernel, mesh, **axes))
        keywords = self.tiling.knobs.keywords(changes)
        found: Any = (
            call.trace(**keywords) if keywords or call is not self.value._call else self.value
        )
        return found  # type: ignore[no-any-return]

    def _axes_text(self) -> str:
        placement = self.value._plan.placement
        if isinstance(self.value._plan, Ring):
            named = (("ring" if a == "q" else a, names) for a, names in placement.named if a != "k")
            placement = Placement(placement.mesh, tuple(named))
        return str(placement)

    def changed(self, changes: Mapping[str, Any]) -> "MeshExplorer":
        value, device, link = self._placed(changes), self.device, self.link
        if device is not None or "device" in changes:
            device = editing.chosen_device(changes, device or 0, value._plan.placement.mesh.size)
        if "link" in changes or "machine" in changes:
            link = (
                integer(changes["link"], "link, in GB/s,", least=1) if "link" in changes else None
            )
        local = value._plan.program_of(value._device(device))
        bare = (None,) * len(local.inputs)
        tiling = dataclasses.replace(
            self.tiling,
            value=dataclasses.replace(value._whole, _plan=Plan(local), _data=bare),
            moment_number=self.tiling.moment_number if value is self.value else None,
        )
        own = [name for name in changes if name in ("moment", "machine") or name.startswith("at_")]
        return MeshExplorer(
            value,
            tiling.changed({name: changes[name] for name in own}),
            one_of(changes.get("view", self.view), VIEWS, "view"),
            device,
            link,
            integer(changes.get("step", self.step), "step", least=0),
        )

    def controls(self, refused: Mapping[str, Any]) -> list[Control]:
        plan, is_inside = self.value._plan, self.view != VIEWS[0]
        groups = {
            "tile sizes",
            "settings",
            "model",
            *(["block", "within it", "timeline"] * is_inside),
        }
        found = [
            view_choice(self.view, VIEWS),
            Control(
                "text",
                "mesh",
                "",
                editing.mesh_text(tuple(plan.placement.mesh.shape.items())),
                "mesh",
            ),
            Control("text", "axes", "axes", self._axes_text(), "mesh"),
            boards.device_slider(self.chosen, plan.placement.mesh.size, "mesh"),
            *(each for each in self.tiling.controls(refused) if each.group in groups),
        ]
        if is_inside:
            return found
        link = self.link or round(min(cost.bandwidth(self.tiling.machine, INTERCONNECT) / 1e9, 900))
        found.append(
            Control(
                "slider",
                "link",
                "link GB/s",
                link,
                "model",
                low=1,
                high=900,
                stops=LINKS,
            )
        )
        if isinstance(plan, Ring):
            last = plan.count - 1
            found.append(Control("timeline", "step", "", min(self.step, last), "ring", high=last))
        return found

    def scene(self) -> Scene:
        plan, device, title = self.value._plan, self.chosen, repr(self.value._call.kernel)[1:-1]
        if self.view != VIEWS[0]:
            inside = self.tiling.scene()
            part = f"device {device}" + ", on its own keys" * isinstance(plan, Ring)
            return dataclasses.replace(inside, title=title, facts=[part, *inside.facts])
        speed = self.link and self.link * 10**9
        counted = self.value.cost(self.tiling.machine, device=device, link_bytes_per_second=speed)
        operands = [
            cards.operand(plan, each, device)
            for each in plan.whole.operands
            if not each.is_workspace
        ]
        keys = [(swatch(READ), f"read by device {device}"), (swatch(WRITTEN), "written")]
        sections = [Section("Blocks, not to scale", operands)]
        if isinstance(plan, Ring):
            sections.append(
                Section("Ring", [cards.ring(plan, device, min(self.step, plan.count - 1))])
            )
            keys.append((swatch(READ, opacity=0.3), "scores that are done"))
            keys += [(swatch("grey"), "hidden by the causal rule")] * plan.is_causal
        shown = [cards.traffic(plan, counted), cards.time(counted), costs.footprint(counted)]
        sections += [
            Section("", charts.keys(keys), first=True),
            Section(f"Cost of device {device}, from shapes alone", shown, first=True),
        ]
        sizes = ", ".join(f"{axis}={n:,}" for axis, n in plan.whole.sizes.items() if n != 1)
        facts = [sizes, f"{figures.flops(counted.flops)} on device {device}"]
        return Scene(title, facts=facts, sections=sections)
