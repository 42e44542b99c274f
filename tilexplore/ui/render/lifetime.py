"""How long a widget lives: while Python refers to it, or a notebook shows it.

ipywidgets keeps every widget until it is closed. Ours leave it only weak references, and are
kept here instead. One that nothing keeps is freed, and ipywidgets' finalizer closes it.
"""

import sys
import weakref
from collections import deque
from typing import Any

import ipywidgets

VIEW_TYPE = "application/vnd.jupyter.widget-view+json"
# A callback may add to what it showed before. The page needs time to report those as on screen.
CALLS_KEPT = 4

_on_screen: set[ipywidgets.Widget] = set()
# A cell's output stays in the notebook while no page has it open, until the cell runs again.
# That of a deleted cell stays too, as undo or a paste can bring it back at any time.
_by_cell: dict[str, list[ipywidgets.Widget]] = {}
# For each widget whose callback shows explorers: its latest calls, and what each showed.
_by_callback: dict[str, deque[tuple[str, list[ipywidgets.Widget]]]] = {}
# Shown by a host that names no cell. marimo closes their comms when it runs a cell again.
_by_host: list[ipywidgets.Widget] = []


def weaken(widget: ipywidgets.Widget) -> None:
    """Replace the two references that ipywidgets holds: in its registry, and in the comm."""
    registry = getattr(ipywidgets.widgets.widget, "_instances", None)
    if registry is None:  # ipywidgets 7
        registry = ipywidgets.Widget.widgets
    registry[widget.model_id] = weakref.proxy(widget)
    handler = weakref.WeakMethod(widget._handle_msg)
    widget.comm.on_msg(lambda message: (handle := handler()) and handle(message))


def set_on_screen(widget: ipywidgets.Widget, is_on_screen: bool) -> None:
    (_on_screen.add if is_on_screen else _on_screen.discard)(widget)


def keep_shown(widget: ipywidgets.Widget) -> None:
    """Keep a widget that is going into an output, until that output is replaced."""
    request = _request()
    if cell := request.get("metadata", {}).get("cellId"):
        events = _shell().events
        if _release_replaced not in events.callbacks["pre_run_cell"]:
            events.register("pre_run_cell", _release_replaced)
        _by_cell.setdefault(cell, []).append(widget)
    elif caller := request.get("content", {}).get("comm_id"):
        calls = _by_callback.setdefault(caller, deque(maxlen=CALLS_KEPT))
        if not calls or calls[-1][0] != request["header"]["msg_id"]:
            calls.append((request["header"]["msg_id"], []))
        calls[-1][1].append(widget)
    else:
        _by_host[:] = [each for each in _by_host if each is not widget and _is_open(each)]
        _by_host.append(widget)
        _on_screen.intersection_update(list(filter(_is_open, list(_on_screen))))


def _shell() -> Any:
    """The running IPython, or None."""
    ipython = sys.modules.get("IPython")
    return ipython and ipython.get_ipython()


def _request() -> dict[str, Any]:
    """The message that the kernel is answering, if there is a kernel."""
    return _shell().get_parent() or {} if hasattr(_shell(), "get_parent") else {}


def _is_open(widget: ipywidgets.Widget) -> bool:
    return widget.comm is not None and not getattr(widget.comm, "_closed", False)


def _release_replaced(_: object) -> None:
    """Before a cell runs, let go of its last output."""
    for widget in _by_cell.pop(_request().get("metadata", {}).get("cellId"), ()):
        _forget(_shell(), widget)


def _forget(ipython: Any, widget: ipywidgets.Widget) -> None:
    """IPython keeps a cell's last 1000 results as `Out[n]` and `_n`, and their PNGs for ever."""
    results = ipython.user_ns.get("_oh", {})
    for number in [n for n, result in results.items() if result is widget]:
        del results[number]
        for names in (ipython.user_ns, ipython.user_ns_hidden):
            if names.get(f"_{number}") is widget:
                del names[f"_{number}"]
    for outputs in getattr(ipython.history_manager, "outputs", {}).values():
        outputs[:] = [
            each
            for each in outputs
            if each.bundle.get(VIEW_TYPE, {}).get("model_id") != widget._model_id
        ]
