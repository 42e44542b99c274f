"""The course's exercises, by name. Each is a function that makes it."""

import difflib
import inspect

from tilexplore.course import on_compilers, on_hardware, on_kernels, on_layouts, on_speed
from tilexplore.course.exercises import Exercise
from tilexplore.errors import Error, brief

MAKERS = {
    name.replace("_", "-"): function
    for module in (on_layouts, on_hardware, on_kernels, on_speed, on_compilers)
    for name, function in vars(module).items()
    if inspect.isfunction(function) and function.__module__ == module.__name__ and name[0] != "_"
}


def exercise(name: str) -> Exercise:
    """One of the course's exercises. At the end of a cell it shows its task, hints and picture.

    >>> exercise("column-major").check("(4,6):(1,4)")
    Right.
    """
    if not isinstance(name, str) or name not in MAKERS:
        near = difflib.get_close_matches(name, MAKERS) if isinstance(name, str) else []
        raise Error(f"There is no exercise {brief(name)}. Try {', '.join(near or MAKERS)}.")
    found: Exercise = MAKERS[name]()
    return found
