"""`tx.explore` and `tx.draw`: an explorer joined to a renderer."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tilexplore import lazy
from tilexplore.errors import Error
from tilexplore.language.tracebacks import with_short_traceback
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.explorers.choose import explorer_for
from tilexplore.ui.session import Session

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from tilexplore.ui.render.widget import Widget

# A live page names its own.
WIDGET = "tilexplore.ui.render.widget:Widget"


@with_short_traceback
def explore(*objects: Any, pin: Sequence[int] | None = None, **options: Any) -> "Widget":
    """A live picture of any of tilexplore's objects, or of any text that `tx.layout` reads.

    A whole dump or log, as text or a path, opens on its lines; `line` chooses one.
    Two maps are compared. A TensorMap and a fragment show the whole way from one to the other.
    A kernel takes its operands, as arrays or shapes, its own keywords, and `machine`.
    So does a function that makes a `pallas_call`; `call` chooses among several.
    A tensor and a format, as in `explore(weights, "q4_0")`, show its quantization.
    A model's folder or file lists its weights. Two quantized tensors, or two formats, compare.

    >>> e = explore("(4,8):(8,1)", tile=(2, 4))
    >>> e.update(bits=2, base=0, shift=3)
    >>> print(e.value)
    Sw<2,0,3> o 0 o (4,8):(8,1)

    Options for a map: `color` ("offset", "tile" or "bank"), `tile`, `axes` and `at` to choose
    the plane and the window, and `shape`, `dtype` and `values` as in `tx.layout`.
    """
    return widget_of(explorer_for(*objects, **options), pin)


def widget_of(explorer: Explorer, pin: Sequence[int] | None) -> "Widget":
    widget: Widget = lazy.imported(WIDGET)(Session(explorer), explorer_for, pin)
    return widget


@with_short_traceback
def draw(
    *objects: Any, pin: Sequence[int] | None = None, theme: str = "light", **options: Any
) -> "Figure":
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
