"""One warp's access to shared memory, phase by phase, with a fix on offer."""

import contextlib
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilexplore.errors import Error
from tilexplore.gpu import banks, fragments, suggest
from tilexplore.gpu.banks import WORD, BankConflicts, bank_conflicts
from tilexplore.gpu.patterns import DIRECTIONS, WIDTHS, holders_in
from tilexplore.gpu.suggest import Suggestion
from tilexplore.machines import WARP, Machine
from tilexplore.maps.arrays import Ints
from tilexplore.maps.base import Map
from tilexplore.maps.swizzle import Swizzled
from tilexplore.maps.text import Line, Number, point
from tilexplore.notation.instructions import names
from tilexplore.ui import board, palette, space
from tilexplore.ui.controls import Control, Entries
from tilexplore.ui.copies import copyables
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.explorers.editing import SWIZZLE, Edited
from tilexplore.ui.facts import swizzle_unit
from tilexplore.ui.scene import Axis, Mark, Panel, Rule, Scene

MEANINGS: dict[Mark | str, str] = {
    Mark.FLAG: "collides: same bank, another word",
    Mark.ELSEWHERE: "not in this request or phase",
    "mode": "between phases",
}
ALL = -1
# One machine for each way of serving a request.
MACHINES = ("H100", "MI300X", "MI355X")


@functools.lru_cache(maxsize=32)
def _best(
    layout: Map, dtype: str | None, access: Any, width: int, store: bool, machine: Machine
) -> Suggestion | None:
    """For this access, and for filling the tile by rows in vectors of the same width."""
    sides = {"write": access, "read": "rows"} if store else {"write": "rows", "read": access}
    with contextlib.suppress(Error):
        return suggest.suggest_layouts(
            layout, **sides, write_bytes_per_lane=width, read_bytes_per_lane=width, machine=machine
        )[0]
    return None


@dataclass(frozen=True)
class BanksExplorer(Explorer):
    """One request of a warp: the cells that it moves, beside the banks that serve it.

    `accesses` are the patterns on offer, by name.
    """

    value: BankConflicts
    edited: Edited
    accesses: Mapping[str, Any]
    request: int
    phase: int = ALL

    @classmethod
    def of(cls, cost: BankConflicts, *, phase: int = ALL) -> "BanksExplorer":
        m, access = cost.layout, cost.asked.access
        offered: dict[str, Any] = {name: name for name in (*DIRECTIONS, "ldmatrix.x4")}
        offered |= {f"m16n8k16 {part}": fragments.fragment("m16n8k16", part) for part in "ab"}
        offered |= {
            f"mfma_32x32x8 {part}": fragments.fragment("mfma_32x32x8", part) for part in "ab"
        }
        if access not in offered.values():
            offered[access if names.is_name(access) else "as given"] = access
        explorer = cls(
            cost, Edited.of(m, m.notation or "") if m else Edited(None, ""), offered, cost.worst
        )
        return explorer.changed({"phase": phase})

    def _fix(self) -> Suggestion | None:
        """The best layout, if it is better than this one."""
        cost, m = self.value, self.value.layout
        if m is None or cost.ways == 1:
            return None
        plain = m.layout if isinstance(m, Swizzled) else m
        asked = cost.asked
        best = _best(plain, m.dtype, asked.access, asked.width, cost.store, asked.machine)
        if best is None or self._cost(best.layout, {}).total_wavefronts >= cost.total_wavefronts:
            return None
        return dataclasses.replace(best, change="no swizzle") if best.layout == plain else best

    def _cost(self, m: Map | None, entries: Entries) -> BankConflicts:
        asked, store = self.value.asked, self.value.store
        access = self.accesses[entries["access"]] if "access" in entries else asked.access
        named = entries.get("machine", asked.machine.name)
        machine = asked.machine if named == asked.machine.name else named
        if "machine" not in entries and "access" in entries:  # it may be another vendor's
            lanes = [each.inputs["lane"] for each in holders_in(access)]
            machine = None if lanes and lanes[0] != asked.addresses.shape[1] else machine
        cost = functools.partial(bank_conflicts, m, access, store=store, machine=machine)
        if "bytes_per_lane" in entries:
            return cost(bytes_per_lane=int(entries["bytes_per_lane"]))
        try:
            return cost(bytes_per_lane=asked.width)
        except Error:  # a width that nobody just asked for may give way
            return cost()

    def _edit(self, entries: Entries) -> "BanksExplorer":
        """The request on show stays for as long as it is one of the worst."""
        edited = self.edited
        if entries.get("fix") and (fix := self._fix()):
            edited = Edited.of(fix.layout, str(fix.layout))
        edited = edited.changed(entries)
        cost = self._cost(edited.map, entries)
        request = min(self.request, cost.requests - 1)
        request = request if cost.counts[1][request] == cost.ways else cost.worst
        return dataclasses.replace(self, value=cost, edited=edited)._turn_to({"request": request})

    def _turn_to(self, entries: Entries) -> "BanksExplorer":
        turned = self.with_fields(entries)
        return dataclasses.replace(turned, phase=min(self.phase, turned._phases() - 1))

    def _phases(self) -> int:
        return len(self.value._service.order) // self._phase_lanes()

    def _phase_lanes(self) -> int:
        return int(self.value._service.phase_lanes(self.value.asked.addresses[[self.request]])[0])

    def declared(self, pending: Entries) -> list[Control]:
        cost, shown = self.value, functools.partial(Control, "slider", group="show", clamps=True)
        last = self._phases() - 1
        phase = shown(
            "phase", "phase", self.phase, low=ALL, high=last, lowest="all", disabled=not last
        )
        if cost.layout is None:
            return [phase]
        access = next(name for name, each in self.accesses.items() if each == cost.asked.access)
        fix, idle = self._fix(), "No conflict" if cost.ways == 1 else "No better layout found"
        label = f"Apply {fix.change}" if fix else idle
        menu = functools.partial(Control, "menu", group="access", change=self._edit)
        widths, machine = list(map(str, WIDTHS)), cost.asked.machine.name
        return [
            *self.edited.text_controls(pending, self._edit),
            menu(
                "access",
                "",
                access,
                options=list(self.accesses),
                restates=["bytes_per_lane", "machine"],
            ),
            menu("bytes_per_lane", "bytes per lane", str(cost.asked.width), options=widths),
            menu("machine", "on", machine, options=list(dict.fromkeys([*MACHINES, machine]))),
            shown("request", "request", self.request, high=cost.requests - 1, change=self._turn_to),
            phase,
            *self.edited.memory_controls(self._edit),
            Control(
                "button",
                "fix",
                label,
                False,
                "fix",
                disabled=fix is None,
                change=self._edit,
                restates=["text", "values", *SWIZZLE],
            ),
        ]

    def scene(self) -> Scene:
        cost, asked = self.value, self.value.asked
        addresses = asked.addresses[self.request]
        turns, collisions = banks.schedule(addresses, cost._service)
        count = cost._service.banks
        # An item is a piece of a lane's vector that is within one element and one word.
        piece = min(asked.tile.bits if asked.tile else 8 * asked.width, 8 * WORD)
        lane, part = board.cross(np.array(sorted(turns)), np.arange(8 * asked.width // piece))
        phase, wavefront = np.array([turns[each] for each in lane.tolist()]).T
        byte = addresses[lane] + part * piece // 8
        bank = byte // WORD % count
        on_show = (phase == self.phase) | (self.phase == ALL)
        collides = np.isin(lane, [each for collision in collisions for each in collision.lanes])
        marks = np.where(on_show, np.where(collides, Mark.FLAG, Mark.NONE), Mark.ELSEWHERE)
        colors, legend = palette.by_bank("bank", bank, count)
        colors = colors * on_show

        starts = [int(wavefront[phase == each].min()) for each in np.unique(phase)[1:]]
        served = board.plain(
            "wavefront",
            np.arange(wavefront.max() + 1),
            "bank",
            np.arange(count),
            [Rule("mode", starts)],
        )
        last = served.holding(
            "Banks",
            "lane served; a row is one cycle",
            (wavefront, bank),
            colors,
            [lane],
            marks=marks,
            empty=Mark.NONE,
            noun="word",
        )
        lines = [
            Line("lane", (Number(lane), ", in phase ", Number(phase))),
            Line(
                "bank", ("byte ", Number(byte), f" / 4 % {count} = ", Number(bank, role="result"))
            ),
            Line("served", ("in wavefront ", Number(wavefront))),
            *(
                Line("collides", (f"lanes {_listed(each.lanes)}",), np.isin(lane, each.lanes))
                for each in collisions
            ),
        ]
        if asked.tile and asked.pattern:
            index = asked.pattern.cells[self.request, lane, part * piece // asked.tile.bits]
            cell = np.divmod(index, asked.tile.shape[1])
            first = _tile_panel(asked.tile.shape, cell, colors, lane, marks)
            lines.insert(1, Line("cell", point(np.unravel_index(index, asked.tile.extents))))
        else:
            first = _lanes_panel(cost._service.order, self._phase_lanes(), colors, lane, marks)
        wavefronts, ways = (int(each[self.request]) for each in cost.counts)
        access = next((name for name, each in self.accesses.items() if each == asked.access), "")
        m = cost.layout
        facts = [
            *(
                [f"{asked.tile.layout.dtype} by {access}".removesuffix(" by as given")]
                if asked.tile
                else []
            ),
            *[f"{asked.machine.name}: {len(addresses)} lanes, {count} banks"]
            * (len(addresses) != WARP),
            f"{wavefronts} wavefront{'s' * (wavefronts > 1)} for {len(set(phase.tolist()))} "
            f"phase{'s' * bool(starts)}",
            f"{ways}-way conflict" if ways > 1 else "no conflict",
            *[f"{cost.total_wavefronts:,} wavefronts for the whole tile"] * (cost.requests > 1),
            *([swizzle_unit(m)] if isinstance(m, Swizzled) and m.on == "bytes" else []),
        ]
        return Scene(
            f"Bank conflicts{f' in {m}' if m else ''}",
            [_once_a_lane(first, lane), _once_a_lane(last, lane)],
            legend,
            lines,
            (lane, part),
            facts,
            MEANINGS,
            ("lane ", Number(lane)),
            copies=copyables(m),
        )


def _listed(lanes: tuple[int, ...]) -> str:
    """
    >>> _listed((0, 1, 2, 3)), _listed(tuple(range(0, 32, 2)))
    ('0–3', '0, 2, …, 30')
    """
    steps = set(np.diff(lanes).tolist())
    is_regular = len(lanes) > 5 and len(steps) == 1 and steps != {1}
    return f"{lanes[0]}, {lanes[1]}, …, {lanes[-1]}" if is_regular else banks.spans(lanes)


def _once_a_lane(panel: Panel, lane: Ints) -> Panel:
    """Where each lane's cells are a run along a row, the run has one label and one flag."""
    cells = panel.cells.reshape(len(np.unique(lane)), -1)
    # Narrow elements share a word, in the same way in every lane.
    cells = cells[:, np.unique(cells[0], return_index=True)[1]]
    if (np.diff(cells) != 1).any() or np.diff(cells // panel.shape[1]).any():
        return panel
    is_first = np.isin(np.arange(len(panel.exists)), cells[:, 0])
    return dataclasses.replace(
        panel,
        labelled=panel.labelled & is_first,
        marks=np.where((panel.marks == Mark.FLAG) & ~is_first, Mark.NONE, panel.marks),
        span=cells.shape[1],
    )


def _tile_panel(
    shape: tuple[int, int], cell: tuple[Ints, Ints], colors: Ints, lane: Ints, marks: Ints
) -> Panel:
    """Just the blocks of 16×16 that the request touches, so that its lanes can be read."""
    near = [
        (int(at.min()) // 16 * 16, min(int(at.max()) | 15, n - 1))
        for at, n in zip(cell, shape, strict=True)
    ]
    shown = space.grid(("row", "column"), cell, near)
    rows, cols = (
        dataclasses.replace(axis, extent=n)
        for axis, n in zip((shown.rows, shown.cols), shape, strict=True)
    )
    shown = shown if shown.packed else dataclasses.replace(shown, rows=rows, cols=cols)
    return shown.holding("Tile", "lane that moves each cell", cell, colors, [lane], marks=marks)


def _lanes_panel(
    order: Sequence[int], per_phase: int, colors: Ints, lane: Ints, marks: Ints
) -> Panel:
    rows = np.array(order[::4])
    shown = board.plain(
        "", rows, "", np.arange(4), [Rule("mode", [*range(len(rows))[:: per_phase // 4][1:]])]
    )
    shown = dataclasses.replace(shown, cols=Axis("", [""] * 4))
    return shown.holding(
        "Lanes",
        "in their phases",
        (lane - lane % 4, lane % 4),
        colors,
        [lane],
        marks=marks,
        empty=Mark.NONE,
    )
