"""An IPython extension by which ipywidgets' boxes show what they hold, where no widget can run."""

import html
from collections.abc import Iterator
from typing import Any

import ipywidgets

MIME_TYPE = "application/vnd.tilexplore.box+json"


def _contents(widget: Any) -> Iterator[dict[str, Any]]:
    """The data of an output for each widget in it."""
    if isinstance(widget, ipywidgets.Box):
        for title, child in zip(
            (*getattr(widget, "titles", ()), *[""] * len(widget.children)),
            widget.children,
            strict=False,
        ):
            yield from [{"text/html": f"<h4>{html.escape(title)}</h4>"}] * bool(title)
            yield from _contents(child)
    elif isinstance(widget, ipywidgets.HTML | ipywidgets.HTMLMath):
        yield {"text/markdown": widget.value}
    elif isinstance(widget, ipywidgets.Label):
        yield {"text/html": f"<p>{html.escape(widget.value)}</p>"}
    else:
        bundle = widget._repr_mimebundle_()
        yield bundle[0] if isinstance(bundle, tuple) else bundle


def load_ipython_extension(shell: Any) -> None:
    for kind in (ipywidgets.Box, ipywidgets.HTML, ipywidgets.HTMLMath, ipywidgets.Label):
        shell.display_formatter.mimebundle_formatter.for_type(
            kind, lambda box: {MIME_TYPE: list(_contents(box))}
        )
