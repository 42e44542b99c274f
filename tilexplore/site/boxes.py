"""An IPython extension by which ipywidgets' boxes show what they hold, where no widget can run."""

import html
from collections.abc import Iterator
from typing import Any

import ipywidgets

MIME_TYPE = "application/vnd.tilexplore.box+json"


def _contents(widget: Any) -> Iterator[dict[str, Any] | str]:
    """The data of an output for each widget in it, and the HTML between them."""
    if isinstance(widget, ipywidgets.Box):
        titles = (*getattr(widget, "titles", ()), *[""] * len(widget.children))
        # An accordion or a tab may hide a solution.
        folds = isinstance(widget, ipywidgets.Accordion | ipywidgets.Tab | ipywidgets.Stack)
        for n, (title, child) in enumerate(zip(titles, widget.children, strict=False)):
            state = " open" * (folds and widget.selected_index == n)
            yield from [f"<details{state}><summary>{html.escape(title or '…')}</summary>"] * folds
            yield from _contents(child)
            yield from ["</details>"] * folds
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
