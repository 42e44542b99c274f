"""The tiling explorer for a Pallas kernel: its operands' blocks, step by step."""

import dataclasses
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilexplore import machines
from tilexplore.errors import Error, integer
from tilexplore.machines import Machine
from tilexplore.pallas import bare, keywords
from tilexplore.pallas.faults import UNWRITTEN
from tilexplore.pallas.tiling import Function, PallasTiling
from tilexplore.ui import charts
from tilexplore.ui.charts import READ, WRITTEN, Key, swatch
from tilexplore.ui.controls import Control, Entries, one_of
from tilexplore.ui.drawing import Card, Section
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.explorers.pallas import costs, operands, steps
from tilexplore.ui.explorers.tiling.knobs import Knobs
from tilexplore.ui.explorers.tiling.tensors import TINT
from tilexplore.ui.scene import Scene

# Any other option is a keyword of the function.
OPTIONS = ("call", "machine", "output", "step")


@dataclass(frozen=True)
class PallasExplorer(Explorer):
    """A Pallas call at a `step`, with all that the block of one `output` reads.

    `sizes` are the function's keywords that have sliders.
    """

    value: PallasTiling
    sizes: tuple[str, ...]
    step: int = 0
    output: str = ""

    @classmethod
    def of(cls, *objects: Any, **options: Any) -> "PallasExplorer":
        own = {name: options.pop(name) for name in OPTIONS if name in options}
        if bare.is_bare(objects, options):
            rest = {name: each for name, each in options.items() if name not in bare.KEYWORDS}
            value = PallasTiling(Function(*bare.as_function(objects, options), rest))
        elif isinstance(value := objects[0], PallasTiling):
            value = (
                dataclasses.replace(value, _function=value._function.given(options))
                if options
                else value
            )
        else:
            value = PallasTiling(Function(objects[0], objects[1:], options))
        if "call" in own:  # before all else, as the first call may be one that cannot be shown
            value = dataclasses.replace(value, _number=_number(value._function, own.pop("call")))
        sizes = [n for n in keywords.block_sizes(value._function) if n not in (*OPTIONS, "column")]
        return cls(value, tuple(sizes))._showing(value).changed(own)

    def _showing(self, value: PallasTiling) -> "PallasExplorer":
        outputs = [each.name for each in value._call.operands if each.is_output]
        if not value._call.steps:
            raise Error(f"The grid {value.grid} has no steps, so the kernel never runs.")
        output = self.output if self.output in outputs else next(iter(outputs), "")
        return PallasExplorer(value, self.sizes, min(self.step, value._call.steps - 1), output)

    def _with(self, **fields: Any) -> "PallasExplorer":
        return self._showing(dataclasses.replace(self.value, **fields))

    def _retraced(self, entries: Entries) -> "PallasExplorer":
        function = self.value._function.given(
            {n: integer(x, n, least=1) for n, x in entries.items()}
        )
        return self._with(
            _function=function, _number=min(self.value._number, len(function.sites) - 1)
        )

    def _clicked(self, n: int, entries: Entries) -> "PallasExplorer":
        blocks = self.value._schedule.blocks[n]
        step = operands.nearest_step(blocks, self.step, [entries.get(e, 0) for e in _picks(n)])
        output = blocks.operand.name if blocks.operand.is_output else self.output
        return dataclasses.replace(self, step=step, output=output)

    def _sliders(self) -> list[Control]:
        now = keywords.whole_numbers(self.value._function)
        longest = max((n for each in self.value._call.operands for n in each.shape), default=1)
        powers = [2**n for n in range((2 * longest - 1).bit_length())]
        stops = {name: tuple(sorted({now[name], *powers})) for name in self.sizes}
        return Knobs(stops, {}, {}, ()).controls(now, self._retraced)

    def _clicks(self) -> Iterator[Control]:
        page = steps.page_of(self.value._schedule, self.step)
        yield Control(
            "slider",
            "column",
            "",
            0,
            high=len(page) - 1,
            hidden=True,
            clamps=True,
            change=lambda entries: self.with_fields({"step": page[entries["column"]]}),
        )
        for n in range(len(self.value._call.operands)):
            change = functools.partial(self._clicked, n)
            for name in _picks(n):
                yield Control(
                    "slider", name, "", 0, high=operands.PARTS, hidden=True, change=change
                )

    def declared(self, pending: Entries) -> list[Control]:
        value, calls = self.value, _labels(self.value._function)
        outputs = [each.name for each in value._call.operands if each.is_output]
        return [
            Control(
                "menu",
                "call",
                "",
                calls[value._number],
                "call",
                calls,
                hidden=len(calls) < 2,
                read=functools.partial(_number, value._function),
                change=lambda entries: self._with(_number=entries["call"]),
            ),
            *self._sliders(),
            Control(
                "menu",
                "machine",
                "",
                value.machine.name,
                "model",
                list(dict.fromkeys([*machines.known(), value.machine.name])),
                read=self._machine,
                change=lambda entries: self._with(_chosen=entries["machine"]),
            ),
            Control("menu", "output", "", self.output, "follow", outputs, hidden=len(outputs) < 2),
            Control("timeline", "step", "", self.step, "step", high=value._call.steps - 1),
            *self._clicks(),
        ]

    def _machine(self, entry: Any) -> Machine:
        is_own = isinstance(entry, str) and entry == self.value.machine.name
        return self.value.machine if is_own else machines.machine(entry)

    def _operands(self) -> Iterator[Card]:
        every, faults = self.value._schedule.blocks, self.value.faults
        followed = next((each for each in every if each.operand.name == self.output), None)
        together = np.arange(self.value._call.steps) == self.step
        if followed and not followed.operand.lacks_data:
            together = followed.numbers == followed.numbers[self.step]
        for n, blocks in enumerate(every):
            own = [each for each in faults if each.operand == blocks.operand.name]
            picture = operands.Picture(blocks, self.step, together, own, operands.scale_for(every))
            yield picture.card(_picks(n))

    def _keys(self) -> list[Key]:
        faults, is_on_tpu = self.value.faults, self.value._schedule.is_on_tpu
        return [
            (swatch(READ), "read"),
            (swatch(WRITTEN), "written"),
            *[(swatch("grey"), "kept in VMEM")] * is_on_tpu,
            *[(swatch(READ, opacity=TINT), f"all that this block of {self.output} reads")]
            * bool(self.output),
            *[(swatch(charts.FAULT), "at fault")] * bool(faults),
            *[(swatch(operands.MISSING), UNWRITTEN)] * any(e.kind == UNWRITTEN for e in faults),
        ]

    def scene(self) -> Scene:
        value, cost = self.value, self.value.cost()
        call, schedule = value._call, value._schedule
        at = zip(call.grid_names, schedule.index_at(self.step), strict=True)
        where = ", ".join(f"{name} = {index:,}" for name, index in at) or "its one step"
        return Scene(
            f"{call.name}, grid {call.grid}",
            facts=[
                f"{call.name}",
                f"grid {call.grid}",
                f"{call.steps:,} step{'s' * (call.steps > 1)}",
            ],
            sections=[
                Section(f"Blocks at {where}", [*self._operands(), *costs.faults(value)]),
                Section(
                    "",
                    [
                        steps.card(schedule, self.step, value.faults),
                        *costs.traffic(cost),
                        *costs.vmem(value, cost),
                    ],
                    first=True,
                ),
            ],
            headline=list(costs.headline(value, cost)),
            keys=charts.keys(self._keys()),
        )


def _picks(n: int) -> tuple[str, str]:
    """The controls that a click on an operand sets."""
    return f"down_{n}", f"across_{n}"


def _labels(function: Function) -> list[str]:
    return [f"{n}: {site.name}" for n, site in enumerate(function.sites)]


def _number(function: Function, entry: object) -> int:
    """A call is chosen by its number, its name or both."""
    labels, names = _labels(function), [site.name for site in function.sites]
    if isinstance(entry, str):
        return names.index(entry) if entry in names else labels.index(one_of(entry, labels, "call"))
    if (number := integer(entry, "call", least=0)) >= len(labels):
        raise Error(f"There is no call {number}. The function has {', '.join(labels)}.")
    return number
