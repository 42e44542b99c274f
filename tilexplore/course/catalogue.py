"""The course's exercises, by name. Each is a function that makes it."""

import difflib
import inspect
from collections.abc import Callable, Iterator

from tilexplore import lazy
from tilexplore.course.exercises import Exercise
from tilexplore.errors import Error, brief

Maker = Callable[[], Exercise]
# Those that need JAX come last, and are imported only if the exercise is in none before them.
_MODULES = ("on_layouts", "on_hardware", "on_softmax", "on_compilers", "on_kernels", "on_speed")
# A live page has its own makers of the exercises that it cannot judge.
REPLACED: dict[str, Maker] = {}


def makers() -> Iterator[tuple[str, Maker]]:
    yield from REPLACED.items()
    for module in (lazy.imported(f"tilexplore.course.{name}") for name in _MODULES):
        for name, each in vars(module).items():
            if inspect.isfunction(each) and each.__module__ == module.__name__ and name[0] != "_":
                yield name.replace("_", "-"), each


def exercise(name: str) -> Exercise:
    """One of the course's exercises. At the end of a cell it shows its task, hints and picture.

    >>> exercise("column-major").check("(4,6):(1,4)")
    Right.
    """
    known = []
    for own, maker in makers():
        if isinstance(name, str) and name == own:
            return maker()
        known.append(own)
    near = difflib.get_close_matches(name, known) if isinstance(name, str) else []
    raise Error(f"There is no exercise {brief(name)}. Try {', '.join(near or known)}.")
