"""`inside(traced)`: what the explorers and the mesh may know of a traced kernel."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import jax

from tilexplore.analysis import slicing
from tilexplore.analysis.scalars import Scalars
from tilexplore.api.arguments import Data
from tilexplore.api.compiled import Compiled
from tilexplore.api.decorator import Kernel
from tilexplore.api.on_triton import BackEnd
from tilexplore.api.traced import Call, Plan, Traced, parameters_of
from tilexplore.backends.triton.module import Module
from tilexplore.ir.program import Program
from tilexplore.ir.values import Value
from tilexplore.views.view import View


@dataclass(frozen=True, eq=False)
class Inside:
    """The parts of a `Traced` that are no part of its public surface.

    `data` has an entry for each input of the program, which is None for a bare shape.
    `destinations` has the views that outputs are written through.
    """

    traced: Traced
    call: Call
    plan: Plan
    data: tuple[Data, ...]
    destinations: Mapping[str, View]
    has_reference: bool

    @property
    def program(self) -> Program:
        return self.plan.program

    @property
    def kernel(self) -> Kernel:
        return cast(Kernel, self.call.kernel)

    @property
    def function(self) -> Callable[..., object]:
        """The kernel as its author wrote it."""
        return cast(Callable[..., object], self.kernel._function)

    @property
    def defaults(self) -> Mapping[str, object]:
        """The kernel's own keywords."""
        return self.kernel._defaults

    @property
    def stated_back_end(self) -> BackEnd | None:
        """That of `kernel.on(...)`, if any."""
        return self.kernel._back_end

    @property
    def input_names(self) -> Sequence[str]:
        """In the order of a call, with the optional ones."""
        return self.kernel._inputs

    @property
    def scalars(self) -> Scalars:
        """What its tests and windows read, as far as its data is given."""
        return self.traced._scalars

    @property
    def deciding_shapes(self) -> list[str]:
        """The inputs that its tests and windows read, and that are bare shapes."""
        return self._shapes_behind([op.result for op in self.program.variables.values()])

    @property
    def placing_shapes(self) -> list[str]:
        """The inputs that the positions of its gathers come from, and that are bare shapes."""
        accesses = (each for op, _ in self.program.ops for each in (*op.reads, op.writes))
        return self._shapes_behind([each.positions for a in accesses for each in a.gathers])

    def _shapes_behind(self, values: Sequence[Value]) -> list[str]:
        program, needed = self.program, slicing.needed_for(self.program, values)
        read = {each.value for op, _ in program.ops if id(op) in needed for each in op.reads}
        given = zip(program.inputs, self.data, strict=True)
        return [each.name for (each, value), data in given if value in read and data is None]

    @property
    def reference_keywords(self) -> set[str]:
        """The keywords that its reference names, which are thus part of the problem."""
        return self.defaults.keys() & parameters_of(self.kernel._reference).keys()

    def extent_cut_by(self, keyword: str) -> int | None:
        """None unless the keyword is a tile size."""
        return self.traced._extent_cut_by(keyword)

    def inputs(self) -> list[jax.Array | View]:
        """`data`, or a refusal if some input is a bare shape."""
        return self.traced._inputs()

    def outputs(self) -> list[jax.Array]:
        """Run it. There is one array for each result of the program."""
        return self.traced._outputs()

    def run(self) -> object:
        """What a call of the kernel returns."""
        return self.traced._run()

    def finished(self, outputs: Sequence[jax.Array], faults: jax.Array | int) -> object:
        """What a call returns, if something else has run the program. Faults are reported."""
        self.traced._report(faults)
        return self.traced._returned(outputs)

    def checked_against(self, other: Traced) -> Traced:
        """The same call, with the outputs of another as its reference."""
        return dataclasses.replace(self.traced, _expected=other._outputs)

    def on(self, back_end: BackEnd) -> Traced:
        """The same call, for another back end to run."""
        return dataclasses.replace(self.traced, _back_end=back_end)

    def as_part(self, program: Program) -> Traced:
        """A share of this call, such as one device's, on bare shapes."""
        data = (None,) * len(program.inputs)
        return dataclasses.replace(self.traced, _plan=Plan(program), _data=data)


def inside(traced: Traced) -> Inside:
    """
    >>> import tilexplore as tx
    >>> inside(tx.kernels.matmul.trace((256, 8), (8, 8), bm=64)).program.blocks
    4
    """
    return Inside(
        traced,
        traced._call,
        traced._plan,
        traced._data,
        traced._destinations,
        traced._expected is not None,
    )


class Origin(NamedTuple):
    """What a `Compiled` was made from."""

    traced: Traced
    module: Module


def origin(built: Compiled) -> Origin:
    return Origin(built._traced, built._module)
