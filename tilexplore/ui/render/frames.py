"""An explorer without its kernel: a frame for each of some settings of its controls."""

import base64
import dataclasses
import itertools
import json
import math
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

from tilexplore.errors import Error
from tilexplore.ui.controls import Control
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.render import encode

# With this variable set, a notebook's pictures come as stored frames, under this type.
WANTED, MIME_TYPE = "TILEXPLORE_FRAMES", "application/vnd.tilexplore.frames+json"
# The most settings of a slider and of a timeline, and the most frames that combine controls.
STOPS, MOMENTS, COMBINED = 12, 64, 48
# Tile sizes matter together, so more of their combinations are kept.
TILINGS = 144
FRAMES, BYTES = 160, 2**25


def thinned(control: Control, most: int) -> Sequence[Any]:
    """Evenly spaced settings, among them the present one."""
    settings = control.settings
    if control.kind == "button":
        return (False, True)
    if control.options:
        return settings
    count = min(len(settings), most)
    picks = (settings[n * (len(settings) - 1) // max(count - 1, 1)] for n in range(count))
    return sorted({*picks, control.value})


def _live(controls: Sequence[Control], room: int) -> dict[str, Sequence[Any]]:
    """The settings of each control that fits. A timeline comes first, and then sliders."""
    kinds, found = ["timeline", "slider", "choice", "menu", "button"], {}
    usable = (c for c in controls if c.kind in kinds and not c.disabled and c.group != "measure")
    for control in sorted(usable, key=lambda each: kinds.index(each.kind)):
        settings = thinned(control, min(MOMENTS, room) if control.kind == "timeline" else STOPS)
        if 0 < len(settings) - 1 <= room:
            found[control.name], room = settings, room - len(settings) + 1
    return found


def _choices(
    live: dict[str, Sequence[Any]], controls: dict[str, Control], room: int
) -> Iterator[Any]:
    """The first few controls in every combination, and each of the others alone."""
    usual, together = {name: controls[name].value for name in live}, list[str]()
    tiles = [name for name in live if controls[name].group == "tile sizes"]
    most = min(TILINGS if tiles else COMBINED, room)
    order = sorted(live, key=lambda name: (name != "color", controls[name].group == "tile"))
    for name in tiles or order:
        if math.prod(len(live[each]) for each in [*together, name]) <= most:
            together.append(name)
    yield usual
    for name, settings in live.items():
        yield from (usual | {name: each} for each in settings)
    for values in itertools.product(*map(live.__getitem__, together)):
        yield usual | dict(zip(together, values, strict=True))


def _as_shown(control: Control, settings: Sequence[Any], value: Any) -> Control:
    """A slider has only the stored stops, and a timeline counts its stored moments."""
    if control.kind == "timeline":
        return dataclasses.replace(control, value=settings.index(value), high=len(settings) - 1)
    stops = settings if control.kind == "slider" and len(settings) != len(control.settings) else ()
    return dataclasses.replace(control, value=value, stops=stops or control.stops)


def _packed(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data)).decode()


def stored(explorer: Explorer, pin: Sequence[int] | None) -> dict[str, Any]:
    encoder, controls = encode.Encoder(), {each.name: each for each in explorer.controls({})}
    first = explorer.scene()
    size = len(json.dumps(encoder.scene(first))) + sum(map(len, encoder.blobs))
    room = min(FRAMES, BYTES // size)
    live = _live(list(controls.values()), room)
    usual, frames = {name: controls[name].value for name in live}, {}
    for choice in _choices(live, controls, room):
        if (key := tuple(choice.values())) in frames:
            continue
        changes, refusal = {name: x for name, x in choice.items() if x != usual[name]}, ""
        try:
            changed = explorer.changed(changes) if changes else explorer
            scene = changed.scene() if changes else first
        except Error as error:
            changed, scene, refusal = explorer, first, str(error)
        shown = {name: _as_shown(controls[name], live[name], choice[name]) for name in live}
        present = [shown[each.name] for each in changed.controls({}) if each.name in live]
        whole = {
            "scene": json.dumps(encoder.scene(scene)),
            "controls": encode.controls(present),
            "error": refusal,
        }
        frames[key] = {
            "packed": _packed(json.dumps(whole).encode()),
            "settings": {name: each.value for name, each in shown.items()},
        }
    return {
        "title": first.title,
        "frames": list(frames.values()),
        "blobs": list(map(_packed, encoder.blobs)),
        "pin": None if pin is None else list(map(str, pin)),
    }
