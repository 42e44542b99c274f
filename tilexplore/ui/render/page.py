"""One HTML file that works offline. It holds a frame for each setting of a few cheap controls."""

import base64
import dataclasses
import html
import itertools
import json
import math
import zlib
from collections.abc import Sequence

from tilexplore.errors import Error
from tilexplore.ui.controls import Control
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.files import SIGNATURE
from tilexplore.ui.render import assets, encode

FRAMES = 48
CELLS = 2**20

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
<h1>{title}</h1>
<main></main>
<script type="module">
{code}
await entry(document.querySelector("main"), {data});
</script>
</body>
</html>
"""


def _affordable(controls: Sequence[Control], cells: int) -> list[Control]:
    """In order, a timeline first, each offline control that keeps the page within limits."""
    chosen: list[Control] = []
    for control in sorted(controls, key=lambda each: each.kind != "timeline"):
        frames = math.prod(len(each.settings) for each in [*chosen, control])
        if control.offline and frames <= FRAMES and frames * cells <= CELLS:
            chosen.append(control)
    return chosen


def page(explorer: Explorer, pin: Sequence[int] | None = None) -> str:
    first, encoder = explorer.scene(), encode.Encoder()
    live = _affordable(explorer.controls({}), sum(len(panel.exists) for panel in first.panels))
    frames: list[dict[str, object]] = []
    for settings in itertools.product(*(control.settings for control in live)):
        pairs = list(zip(live, settings, strict=True))
        changes = {control.name: value for control, value in pairs if value != control.value}
        try:
            scene = explorer.changed(changes).scene() if changes else first
        except Error:
            continue
        shown = [dataclasses.replace(control, value=value) for control, value in pairs]
        frame: dict[str, object] = {
            "scene": json.dumps(encoder.scene(scene)),
            "controls": encode.controls(shown),
        }
        frames.insert(len(frames) if changes else 0, frame)
    data = {
        "frames": frames,
        "blobs": [base64.b64encode(zlib.compress(blob, 3)).decode() for blob in encoder.blobs],
        "pin": None if pin is None else list(map(str, pin)),
    }
    return _PAGE.format(
        signature=SIGNATURE,
        title=html.escape(first.title),
        style=assets.source("style.css"),
        code=assets.bundle("offline.js"),
        data=assets.script_json(data),
    )
