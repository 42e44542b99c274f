"""`@tx.kernel`: joins the language to its back ends."""

import copy
import functools
import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import FunctionType
from typing import Any, Self, TypeVar

import numpy as np

from tilexplore import dtypes
from tilexplore.analysis import banks, races
from tilexplore.api import arguments
from tilexplore.api.check import Report
from tilexplore.api.on_triton import USUAL, BackEnd
from tilexplore.api.traced import Call, Plan, Traced, call_reference, parameters_of
from tilexplore.errors import Error, brief, integer, is_among, label
from tilexplore.ir.operands import Operand
from tilexplore.ir.program import Program
from tilexplore.ir.types import runnable
from tilexplore.language import tracing
from tilexplore.language.signature import Sizes, Spec, Term, parse
from tilexplore.language.tracebacks import with_short_traceback
from tilexplore.maps.arrays import largest_jax_index

# How many shapes and tilings of one kernel stay traced and compiled.
REMEMBERED = 128
_CHECK_OPTIONS = ("machine", "rtol", "atol")

Backward = TypeVar("Backward", bound=Callable[..., object])


class Kernel:
    """A function over tiles, with its signature. Call it on arrays, as any JAX function.

    Its keywords are static.
    """

    __name__: str
    __signature__: inspect.Signature

    def __init__(self, function: Any, terms: Sequence[Term], reference: Any, dtype: Any) -> None:
        is_plain = isinstance(function, FunctionType) and not inspect.isgeneratorfunction(function)
        if not is_plain or not (reference is None or callable(reference)):
            raise Error(
                f"@tx.kernel goes right above a def, and reference= is a function; got "
                f"{brief(function)} and {brief(reference)}."
            )
        label(function.__name__, "A kernel's name")
        parameters = list(inspect.signature(function, follow_wrapped=False).parameters.values())
        operands, settings = parameters[: len(terms)], parameters[len(terms) :]
        if (
            len(operands) < len(terms)
            or any(each.kind is not each.POSITIONAL_OR_KEYWORD for each in operands)
            or any(
                each.kind is not each.KEYWORD_ONLY and each.default is each.empty
                for each in settings
            )
        ):
            raise Error(
                f"The signature lists {len(terms)} operands, so {function.__name__} needs that "
                "many parameters, inputs then outputs, and then only keywords; it has "
                f"{inspect.signature(function)}."
            )
        functools.update_wrapper(self, function)
        self._function, self._reference, self._dtype = function, reference, dtype
        self._terms = {each.name: term for each, term in zip(operands, terms, strict=True)}
        self._inputs = [name for name, term in self._terms.items() if not term.output]
        self._defaults = {each.name: each.default for each in settings}
        self._plans: dict[Hashable, Plan] = {}
        self._back_end: BackEnd | None = None
        self._backward: Callable[..., Any] | None = None
        self.__signature__ = self._call_signature()

    def _call_signature(self) -> inspect.Signature:
        """As callers see it. jit reads this to find static_argnames."""
        made = inspect.Parameter
        listed: list[inspect.Parameter] = []
        for name in self._inputs:
            is_late = all(self._terms[each].optional for each in self._inputs[len(listed) :])
            listed.append(
                made(name, made.POSITIONAL_OR_KEYWORD, default=None if is_late else made.empty)
            )
        listed += [
            made(name, made.KEYWORD_ONLY, default=value) for name, value in self._defaults.items()
        ]
        return inspect.Signature([*listed, made("outputs_and_sizes", made.VAR_KEYWORD)])

    def __repr__(self) -> str:
        sides = (
            [
                t.text + "?" * t.optional + "!" * t.is_updated
                for t in self._terms.values()
                if (t.output or t.is_updated) is side
            ]
            for side in (False, True)
        )
        return f"<kernel {self.__name__}: {' -> '.join(map(', '.join, sides))}>"

    @with_short_traceback
    def __call__(self, *operands: Any, **keywords: Any) -> Any:
        return self.trace(*operands, **keywords)._run()

    def on(self, back_end: str, *, threads: int | None = None) -> Self:
        """The same kernel, run by "xla" or "triton". `threads` is the size of Triton's blocks."""
        if not is_among(back_end, ("xla", "triton")):
            raise Error(f'A kernel runs on "xla" or "triton", not {brief(back_end)}.')
        placed = copy.copy(self)
        count = None if threads is None else integer(threads, "threads", least=1)
        placed._back_end = BackEnd(back_end, count)
        return placed

    def backward(self, function: Backward) -> Backward:
        """Decorates the function that gives this kernel's gradient on Triton.

        It is called as `function(gradient, output, *inputs, **keywords)`, and gives a gradient or
        None for each input; or NotImplemented, for XLA's. Kernels that it calls run on Triton.
        """
        if not callable(function):
            raise Error(f"@{self.__name__}.backward goes above a def, but got {brief(function)}.")
        self._backward = function
        self._plans.clear()
        return function

    @with_short_traceback
    def check(self, *operands: Any, **keywords: Any) -> Report:
        """`trace(...).check()`, which also takes `machine`, `rtol` and `atol` from here."""
        options = {
            name: keywords.pop(name)
            for name in _CHECK_OPTIONS
            if name in keywords and name not in self._defaults
        }
        return self.trace(*operands, **keywords).check(**options)

    @with_short_traceback
    def trace(self, *operands: Any, **keywords: Any) -> Traced:
        """Record the loops for these arrays, or bare shapes. Nothing is compiled."""
        given, settings, sizes = self._sort(operands, keywords)
        specs, data, destinations = {}, {}, {}
        for name, value in given.items():
            if value is not True or not self._terms[name].output:
                specs[name], data[name] = arguments.read(value, name)
                if (view := arguments.destination(value, name, self._terms[name])) is not None:
                    destinations[name] = view
        key = (
            tuple(given),
            tuple(specs.items()),
            arguments.static_key(settings | sizes),
            largest_jax_index(),
        )
        plan = self._plans.pop(key, None) or self._plan(list(given), specs, settings, sizes)
        self._plans[key] = plan
        if len(self._plans) > REMEMBERED:
            del self._plans[next(iter(self._plans))]
        inputs = {name: data[name] for name in self._inputs if name in given}
        required = {name: each for name, each in inputs.items() if self._is_positional(name)}
        flags = {
            name: name in given
            for name, term in self._terms.items()
            if term.output and term.optional
        }
        others = (
            {name: inputs.get(name) for name in self._inputs if name not in required}
            | flags
            | settings
        )
        expected = self._reference and functools.partial(
            call_reference, self._reference, required, others
        )
        return Traced(
            settings | sizes,
            plan,
            tuple(inputs.values()),
            destinations,
            expected,
            Call(self, operands, keywords),
            self._back_end or USUAL.get(),
        )

    def _is_positional(self, name: str) -> bool:
        """Whether the reference gets this input in order, and not by name."""
        term = self._terms[name]
        return not term.optional and not (
            term.is_updated and name in parameters_of(self._reference)
        )

    def _for_export(self, traced: Traced) -> Traced:
        """The same call, with a view for each operand that `trace` rearranges."""
        return traced

    def _sort(
        self, operands: Sequence[Any], keywords: Mapping[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any], dict[str, int]]:
        """The operands that are present, the settings, and the sizes of axes. An output that is
        wanted, with no destination, is True."""
        axes = {axis for term in self._terms.values() for axis in term.axes}
        named = dict(zip(self._inputs, operands, strict=False))
        if len(operands) > len(self._inputs) or named.keys() & keywords.keys():
            raise Error(
                f"{self.__name__} takes {', '.join(self._inputs)}, each once, and returns its "
                f"outputs; got {len(operands)} operands and "
                f"{', '.join(keywords) or 'no keywords'}. Tile sizes go by keyword."
            )
        if unknown := keywords.keys() - self._terms.keys() - self._defaults.keys() - axes:
            raise Error(
                f"{self.__name__} has no keyword {min(unknown)}. It has "
                f"{', '.join(self._defaults) or 'none'}."
            )
        named |= keywords
        given = {}
        for name, term in self._terms.items():
            value = named.get(name)
            value = bool(value) if term.output and isinstance(value, int | np.bool_) else value
            if value is None and not term.optional and not term.output:
                raise Error(f'{self.__name__} needs the operand {name}, with axes "{term.text}".')
            if term.output and not term.optional and (value is None or value is False):
                value = True
            if value is not None and not (term.output and value is False):
                given[name] = value
        settings = {name: named.get(name, default) for name, default in self._defaults.items()}
        if missing := [
            name for name, value in settings.items() if value is inspect.Parameter.empty
        ]:
            raise Error(f"{self.__name__} needs the keyword {missing[0]}, which has no default.")
        stated = {
            axis: size
            for axis, size in (named | settings).items()
            if axis in axes
            and axis not in self._terms
            and size is not None
            and self._is_a_size(axis)
        }
        return (
            given,
            settings,
            {
                axis: integer(size, f"The size of axis {axis}", least=0)
                for axis, size in stated.items()
            },
        )

    def _is_a_size(self, axis: str) -> bool:
        """A keyword of the kernel's own gives an axis its size only where no input does."""
        inputs = [self._terms[name] for name in self._inputs]
        return axis not in self._defaults or not any((axis,) in term.groups for term in inputs)

    def _plan(
        self,
        present: Sequence[str],
        specs: Mapping[str, Spec],
        settings: Mapping[str, Any],
        stated: Mapping[str, int],
    ) -> Plan:
        sizes = Sizes(self._terms, specs, stated)
        types = self._output_types([specs[name].dtype for name in present if name in self._inputs])
        operands = [sizes.operand(name, types.get(name, "")) for name in present]
        return Plan(self._retrace(operands, sizes.sizes, settings))

    def _retrace(
        self,
        operands: Sequence[Operand],
        sizes: Mapping[str, int],
        keywords: Mapping[str, Any],
        **options: Any,
    ) -> Program:
        """`options` are those of `tracing.trace`."""
        settings = {name: keywords[name] for name in self._defaults}
        absent = dict.fromkeys(self._terms.keys() - {each.name for each in operands})
        batch = {axis for each in operands for axis in each.axes} - {
            axis for term in self._terms.values() for axis in term.axes
        }
        ordered = sorted(batch, key=lambda axis: (len(axis), axis))
        program = tracing.trace(
            self._function, operands, sizes, ordered, settings | absent, **options
        )
        races.check(program)
        banks.conflicts(program)
        return program

    def _output_types(self, inputs: Sequence[str]) -> dict[str, str]:
        outputs, stated = [name for name in self._terms if name not in self._inputs], self._dtype
        if isinstance(stated, FunctionType):
            stated = stated(*map(dtypes.numpy_dtype, inputs))
        listed = stated if isinstance(stated, tuple | list) else [stated] * len(outputs)
        if len(listed) != len(outputs):
            raise Error(
                f"dtype={brief(stated)} must be one dtype, or one for each of {', '.join(outputs)}."
            )
        usual = inputs[0] if inputs else "f32"
        return {
            name: runnable(usual if each is None else each)
            for name, each in zip(outputs, listed, strict=True)
        }


def kernel(
    signature: str, reference: Callable[..., Any] | None = None, dtype: Any = None
) -> Callable[[Callable[..., Any]], Kernel]:
    """Make a kernel of a function over tiles.

    >>> import tilexplore as tx
    >>> @tx.kernel("n -> n")
    ... def tile_sums(x, out, *, size=4):
    ...     for block in tx.parallel(n=size):
    ...         out[block] = x[block].sum("n")
    >>> tile_sums([1, 1, 1, 1, 1, 1]).tolist()
    [4, 4, 4, 4, 2, 2]

    `signature` names the axes of the inputs and outputs. `check` compares with `reference`.
    Outputs have the first input's dtype, or `dtype`: one, one each, or a function of the inputs'.
    """
    terms = parse(signature)
    return lambda function: Kernel(function, terms, reference, dtype)
