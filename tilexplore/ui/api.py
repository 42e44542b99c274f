"""`tx.explore` and `tx.draw`: choose the explorer for an object, and a renderer for its scene."""

import inspect
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tilexplore.errors import Error
from tilexplore.maps.base import Map
from tilexplore.ui.controls import Explorer
from tilexplore.ui.explorers.comparison import ComparisonExplorer
from tilexplore.ui.explorers.layout import LayoutExplorer
from tilexplore.ui.explorers.operation import OperationExplorer
from tilexplore.ui.session import Session
from tilexplore.views.view import View

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from tilexplore.ui.render.widget import Widget


def _options(opener: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(opener).parameters.values()
    return [parameter.name for parameter in parameters if parameter.kind == parameter.KEYWORD_ONLY]


def explorer_for(*objects: Any, **options: Any) -> Explorer:
    if (
        len(objects) == 1
        and isinstance(objects[0], tuple)
        and all(isinstance(m, Map) for m in objects[0])
    ):
        objects = objects[0]
    objects = tuple(obj.map if isinstance(obj, View) else obj for obj in objects)
    if not 0 < len(objects) <= 2:
        raise Error(f"Give one object to explore, or two maps to compare, not {len(objects)}.")
    opener: Callable[..., Explorer] = ComparisonExplorer.of if objects[1:] else LayoutExplorer.of
    derived = len(objects) == 1 and isinstance(objects[0], Map) and objects[0].derivation
    # A result is shown as a plain layout if it is asked for a layout's options.
    if (
        derived
        and options.keys() <= set(_options(OperationExplorer.of))
        and options.get("color") not in ("offset", "bank")
    ):
        opener = OperationExplorer.of
    if unknown := options.keys() - set(_options(opener)):
        raise Error(
            f"This picture has no option {', '.join(sorted(unknown))}. "
            f"Its options are {', '.join(_options(opener))} and pin."
        )
    return opener(*objects, **options)


def explore(*objects: Any, pin: Any = None, **options: Any) -> "Widget":
    """A live picture of a map, a view, an array, any text that `tx.layout` reads, or two maps.

    >>> e = explore("(4,8):(8,1)", tile=(2, 4))
    >>> e.update(bits=2, base=0, shift=3)
    >>> print(e.value)
    Sw<2,0,3> o 0 o (4,8):(8,1)

    Options for a map: `color` ("offset", "tile" or "bank"), `tile`, `axes` and `at` to choose
    the plane and the window, and `shape`, `dtype` and `values` as in `tx.layout`.
    """
    from tilexplore.ui.render.widget import Widget

    return Widget(Session(explorer_for(*objects, **options)), explorer_for, pin)


def draw(*objects: Any, pin: Any = None, theme: str = "light", **options: Any) -> "Figure":
    """The picture that `explore` opens on, as a matplotlib figure. `pin` explains one cell."""
    from tilexplore.ui.render import still

    session = Session(explorer_for(*objects, **options))
    if session.error:
        raise Error(session.error)
    return still.figure(session.scene, item=session.item_at(pin), theme=theme)


def mimebundle(obj: Any) -> Any:
    """What a notebook shows for an object at the end of a cell. A terminal gets only its repr."""
    ipython = sys.modules.get("IPython")
    shell = ipython and ipython.get_ipython()
    if shell is not None and not hasattr(shell, "kernel"):
        return None
    try:
        data, metadata = explore(obj)._repr_mimebundle_()
    except Error as error:
        return {"text/plain": f"{obj!r}\nNo picture: {error}"}
    return {**data, "text/plain": repr(obj)}, metadata
