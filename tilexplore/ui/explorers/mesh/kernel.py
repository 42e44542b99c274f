"""A kernel on a mesh. Its second view is the tiling explorer, on what one device runs."""

import dataclasses
import re
from dataclasses import dataclass
from typing import cast

from tilexplore import figures
from tilexplore.analysis import timing
from tilexplore.api.blame import as_refusal
from tilexplore.api.inside import inside
from tilexplore.errors import Error, brief
from tilexplore.machines import INTERCONNECT, Machine
from tilexplore.mesh.placement import Placement
from tilexplore.mesh.ring import Ring
from tilexplore.mesh.sharded import MeshTraced, ring_attention, shard
from tilexplore.notation import sharding
from tilexplore.ui import charts
from tilexplore.ui.charts import READ, WRITTEN, swatch
from tilexplore.ui.controls import Control, Entries, view_choice, whole
from tilexplore.ui.drawing import Section
from tilexplore.ui.explorers.base import Explorer, hidden_unless
from tilexplore.ui.explorers.mesh import boards, cards, editing
from tilexplore.ui.explorers.tiling import costs
from tilexplore.ui.explorers.tiling.explorer import TilingExplorer
from tilexplore.ui.scene import Headline, Scene

VIEWS = ("mesh", "one device")
# Controls that tx.explore and tx.draw take as options.
OPTIONS = ("view", "device", "link", "step")
LINKS = (3, 6, 12, 25, 50, 100, 200, 300, 450, 900)


def _axes(text: object) -> dict[str, tuple[str, ...]]:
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
class MeshExplorer(Explorer):
    """A kernel on a mesh, with one device chosen.

    `tiling` shows that device's program. With no `device`, that is the busiest.
    `link` is in GB/s, or None for the machine's own.
    """

    value: MeshTraced
    tiling: TilingExplorer
    view: str = VIEWS[0]
    device: int | None = None
    link: int | None = None
    step: int = 0

    @classmethod
    def of(cls, traced: MeshTraced, machine: str | Machine) -> "MeshExplorer":
        tiling = dataclasses.replace(TilingExplorer.of(traced._whole, machine), is_a_part=True)
        return cls(traced, tiling)._placed(traced, None)

    @property
    def chosen(self) -> int:
        return self.value._device(self.device)

    def _placed(self, value: MeshTraced, device: int | None) -> "MeshExplorer":
        device = device and min(device, value._plan.placement.mesh.size - 1)
        local = value._plan.program_of(value._device(device))
        tiling = dataclasses.replace(self.tiling, value=inside(value._whole).as_part(local))
        return dataclasses.replace(self, value=value, tiling=tiling, device=device)

    def _retrace(self, entries: Entries) -> "MeshExplorer":
        call, plan, keywords = self.value._call, self.value._plan, dict(entries)
        if entries.keys() & {"mesh", "axes"}:
            mesh = dict(keywords.pop("mesh")) if "mesh" in entries else plan.placement.mesh
            axes = _axes(keywords.pop("axes", self._axes_text()))
            if isinstance(plan, Ring):
                call = call._replace(kernel=ring_attention(mesh, axes.pop("ring", None), **axes))
            else:
                call = call._replace(kernel=shard(plan.kernel, mesh, **axes))
        with as_refusal():
            value = cast(MeshTraced, call.trace(**keywords))
        return self._placed(value, self.device)

    def _follow(self, entries: Entries) -> "MeshExplorer":
        return self._placed(self.value, entries["device"])

    def _around(self, tiling: TilingExplorer) -> "MeshExplorer":
        """Another machine brings its own links."""
        link = self.link if tiling.machine is self.tiling.machine else None
        return dataclasses.replace(self, tiling=tiling, link=link)

    def _axes_text(self) -> str:
        placement = self.value._plan.placement
        if isinstance(self.value._plan, Ring):
            named = (("ring" if a == "q" else a, names) for a, names in placement.named if a != "k")
            placement = Placement(placement.mesh, tuple(named))
        return str(placement)

    def declared(self, pending: Entries) -> list[Control]:
        plan, is_inside = self.value._plan, self.view != VIEWS[0]
        mesh, inner = plan.placement.mesh, self.tiling.declared_within(self._around, pending)
        link = self.link or round(
            min(timing.bandwidth(self.tiling.machine, INTERCONNECT) / 1e9, 900)
        )
        last = plan.count - 1 if isinstance(plan, Ring) else 0
        outside = [
            Control(
                "slider",
                "link",
                "link GB/s",
                link,
                "model",
                low=1,
                high=900,
                stops=LINKS,
                read=whole("link, in GB/s,", 1),
            ),
            Control(
                "timeline",
                "step",
                "",
                min(self.step, last),
                "ring",
                high=last,
                clamps=True,
                hidden=not isinstance(plan, Ring),
            ),
        ]
        places = [each for each in inner if each.group in ("block", "within it", "timeline")]
        return [
            view_choice(self.view, VIEWS),
            editing.mesh_box(tuple(mesh.shape.items()), self._retrace),
            Control("text", "axes", "axes", self._axes_text(), "mesh", change=self._retrace),
            dataclasses.replace(
                boards.device_slider(self.chosen, mesh.size, "mesh"), change=self._follow
            ),
            *self.tiling.knobs.controls(self.tiling.value.keywords, self._retrace),
            *(each for each in inner if each.group == "model"),
            *hidden_unless(is_inside, places),
            *hidden_unless(not is_inside, outside),
        ]

    def scene(self) -> Scene:
        plan, device, title = self.value._plan, self.chosen, repr(self.value._call.kernel)[1:-1]
        if self.view != VIEWS[0]:
            own = self.tiling.scene()
            part = f"device {device}" + ", on its own keys" * isinstance(plan, Ring)
            return dataclasses.replace(own, title=title, facts=[part, *own.facts])
        speed = self.link and self.link * 10**9
        counted = self.value.cost(self.tiling.machine, device=device, link_bytes_per_second=speed)
        operands = [
            cards.operand(plan, each, device)
            for each in plan.whole.operands
            if not each.is_workspace
        ]
        keys = [(swatch(READ), f"read by device {device}"), (swatch(WRITTEN), "written or sent")]
        sections = [Section("Blocks, not to scale", operands)]
        if isinstance(plan, Ring):
            sections.append(
                Section("Ring", [cards.ring(plan, device, min(self.step, plan.count - 1))])
            )
            keys.append((swatch(READ, opacity=0.3), "scores that are done"))
            keys += [(swatch("grey"), "hidden by the causal rule")] * plan.is_causal
        shown = [cards.traffic(plan, counted), cards.time(counted), costs.footprint(counted)]
        sections += [
            Section(
                f"Cost of device {device}, {costs.basis(plan.whole, counted)}", shown, first=True
            ),
        ]
        sizes = ", ".join(f"{axis}={n:,}" for axis, n in plan.whole.sizes.items() if n != 1)
        facts = [
            sizes,
            f"{costs.at_most(counted, figures.flops(counted.flops))} on device {device}",
        ]
        sent = Headline("sent", figures.traffic(counted.written[INTERCONNECT]))
        return Scene(
            title,
            facts=facts,
            sections=sections,
            headline=[sent, *costs.headline(counted)],
            keys=charts.keys([*keys, *costs.keys(counted)]),
        )
