"""One HTML file that works offline."""

import base64
import html
from collections.abc import Sequence
from typing import Any

from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.files import SIGNATURE
from tilexplore.ui.render import assets, frames
from tilexplore.ui.scene import Scene

PREVIEW_WIDTH = 1000
# Where a picture goes.
PLACE = "<div data-picture></div>"
_PAGE = """<!doctype html>
<html lang="en" data-theme="{theme}">
<head>
<meta charset="utf-8">
<meta name="generator" content="{signature}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<link rel="icon" href="data:,">
<style>
{style}
</style>
</head>
<body class="tx-page">
{body}
<script type="module">
{code}
await entry({pictures}, {live});
</script>
</body>
</html>
"""


def preview(scene: Scene, pin: Sequence[int] | None, theme: str = "light") -> str:
    """The PNG, in base64, that stands in for a picture where no script runs."""
    from tilexplore.ui.render import still

    item = None if pin is None else scene.item_at(pin)
    figure = still.figure(scene, item=item, theme=theme, width=PREVIEW_WIDTH)
    png = still.encoded(figure, "png")
    figure.clear()  # it is full of cycles, which would keep megabytes until a full collection
    return base64.b64encode(png).decode()


def _place(picture: dict[str, Any]) -> str:
    """The script replaces the still. A policy can block scripts without showing `<noscript>`."""
    title, png = html.escape(picture["title"]), html.escape(picture["still"])
    return f'<div data-picture><img alt="{title}" src="data:image/png;base64,{png}"></div>'


def document(
    title: str,
    body: str,
    pictures: Sequence[Any],
    style: str = "",
    theme: str = "auto",
    live: Any = None,
) -> str:
    """A whole page. `body` is HTML, with a PLACE for each stored picture, which has a `still`.

    `live` says where the page finds Python, and what to run in it.
    """
    for picture in pictures:
        body = body.replace(PLACE, _place(picture), 1)
    return _PAGE.format(
        signature=SIGNATURE,
        theme=html.escape(theme),
        title=html.escape(title),
        style=assets.style() + style,
        body=body,
        code=assets.bundle("page.js"),
        live=assets.script_json(live),
        pictures=assets.script_json([picture | {"still": None} for picture in pictures]),
    )


def page(explorer: Explorer, pin: Sequence[int] | None = None, theme: str = "light") -> str:
    picture = {"still": preview(explorer.scene(), pin, theme)} | frames.stored(explorer, pin)
    body = f"<h1 data-title>{html.escape(picture['title'])}</h1>\n<main>{PLACE}</main>"
    return document(picture["title"], body, [picture], theme=theme)
