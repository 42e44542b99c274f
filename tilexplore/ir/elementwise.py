"""An elementwise function, as a list of steps over primitives."""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import numpy as np
from jax.extend import core
from numpy.typing import ArrayLike, DTypeLike

from tilexplore import dtypes
from tilexplore.errors import Error
from tilexplore.ir import primitives
from tilexplore.maps import arrays


class Constant(NamedTuple):
    """A typed number, kept as bytes so that NaN equals NaN and 0.0 differs from -0.0."""

    data: bytes
    dtype: str

    @property
    def value(self) -> np.ndarray:
        return np.frombuffer(self.data, dtypes.numpy_dtype(self.dtype)).reshape(())


class Step(NamedTuple):
    """One primitive. An integer operand counts the formula's operands, then the earlier steps."""

    primitive: str
    operands: tuple[int | Constant, ...]
    parameter: int | None
    dtype: str


@dataclass(frozen=True)
class Formula:
    """A function of one cell of each operand. `template` spells it, with {} for each.

    `steps` are for generated code and NumPy. The jaxpr is for JAX, as it keeps custom derivatives.
    """

    steps: tuple[Step, ...]
    result: int | Constant
    dtype: str
    template: str = field(compare=False)
    jaxpr: core.ClosedJaxpr = field(compare=False, repr=False)

    @property
    def word(self) -> str:
        """The function's name, or an operator between x and y."""
        template = self.template
        return template.partition("(")[0] if "(" in template else template.format(*"xy")

    def in_numpy(self, *operands: np.ndarray) -> np.ndarray:
        known = list(operands)

        def value(operand: int | Constant) -> np.ndarray:
            return operand.value if isinstance(operand, Constant) else known[operand]

        for name, inputs, parameter, dtype in self.steps:
            given = list(map(value, inputs))
            known.append(primitives.run(name, given, parameter, dtype))
        return value(self.result)

    def in_jax(self, *scalars: jax.Array) -> jax.Array:
        result: jax.Array = core.jaxpr_as_fun(self.jaxpr)(*scalars)[0]
        return result


def constant(value: ArrayLike, dtype: DTypeLike) -> Constant:
    if arrays.is_traced(value) or np.ndim(value):
        kind = "a traced value" if arrays.is_traced(value) else f"an array of {np.shape(value)}"
        raise Error(f"This function uses {kind} from outside. Pass it to the kernel as an operand.")
    return Constant(np.asarray(value).astype(dtype).tobytes(), dtypes.name_of(dtype))
