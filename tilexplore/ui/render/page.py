"""One HTML file that works offline."""

import html
from collections.abc import Sequence
from typing import Any

from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.files import SIGNATURE
from tilexplore.ui.render import assets, frames

# Where a picture goes.
PLACE = "<div data-picture></div>"
_PAGE = """<!doctype html>
<html lang="en">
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
const places = document.querySelectorAll("[data-picture]");
for (const [n, picture] of {pictures}.entries()) await entry(places[n], picture);
</script>
</body>
</html>
"""


def document(title: str, body: str, pictures: Sequence[Any], style: str = "") -> str:
    """`body` is HTML, with a PLACE for each of the stored pictures."""
    return _PAGE.format(
        signature=SIGNATURE,
        title=html.escape(title),
        style=assets.source("style.css") + style,
        body=body,
        code=assets.bundle("offline.js"),
        pictures=assets.script_json(pictures),
    )


def page(explorer: Explorer, pin: Sequence[int] | None = None) -> str:
    picture = frames.stored(explorer, pin)
    body = f"<h1>{html.escape(picture['title'])}</h1>\n<main>{PLACE}</main>"
    return document(picture["title"], body, [picture])
