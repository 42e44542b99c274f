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
# The stored settings of each control.
Stops = dict[str, Sequence[Any]]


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


def _live(controls: Sequence[Control], room: int) -> Stops:
    """The settings of each control that fits. A timeline comes first, and then sliders."""
    kinds, found = ["timeline", "slider", "choice", "menu", "button"], {}
    usable = (c for c in controls if c.kind in kinds and not c.disabled and c.group != "measure")
    for control in sorted(usable, key=lambda each: kinds.index(each.kind)):
        settings = thinned(control, min(MOMENTS, room) if control.kind == "timeline" else STOPS)
        if 0 < len(settings) - 1 <= room:
            found[control.name], room = settings, room - len(settings) + 1
    return found


def _together(
    explorer: Explorer, live: Stops, controls: dict[str, Control], room: int
) -> Iterator[list[str]]:
    """Sets of controls to store in every combination: the explorer's own, and the first few."""
    for names in explorer.stored_together:
        if math.prod(len(live[name]) for name in names if name in live) <= room:
            yield [name for name in names if name in live]
    tiles, first = [name for name in live if controls[name].group == "tile sizes"], list[str]()
    order = sorted(live, key=lambda name: (name != "color", controls[name].group == "tile"))
    for name in tiles or order:
        if math.prod(len(live[each]) for each in [*first, name]) <= min(
            TILINGS if tiles else COMBINED, room
        ):
            first.append(name)
    yield first


def _choices(explorer: Explorer, room: int) -> list[dict[str, Any]]:
    """Each lists its changes from the explorer as it is. The first has none."""
    controls = {each.name: each for each in explorer.controls({})}
    live, found = _live(list(controls.values()), min(room, FRAMES)), {}
    for names in ([], *([name] for name in live), *_together(explorer, live, controls, room)):
        for values in itertools.product(*map(live.__getitem__, names)):
            pairs = zip(names, values, strict=True)
            changes = {name: value for name, value in pairs if value != controls[name].value}
            found[frozenset(changes.items())] = changes
    return list(found.values())


@dataclasses.dataclass(frozen=True)
class _Frame:
    """What some `changes` lead to: a scene and its controls, or a refusal."""

    changes: dict[str, Any]
    scene: str
    controls: dict[str, Control]
    refusal: str = ""

    def without(self, name: str) -> object:
        return name, frozenset(each for each in self.changes.items() if each[0] != name)

    def setting(self, name: str, first: "_Frame") -> Any:
        """A refused frame has no controls, and a button no setting of its own."""
        own = self.controls.get(name)
        if own is None or own.is_action:
            return self.changes.get(name, first.controls[name].value)
        return own.value


def _as_shown(control: Control, reached: dict[Any, int | str]) -> dict[str, Any]:
    """A control that offers only what is stored. `moves` has a frame's number, or a refusal."""
    reached = {True: reached[True]} if control.is_action and True in reached else reached
    settings = sorted({*reached, control.value}) if control.kind in ("slider", "timeline") else []
    moment = {"moment": control.value} if control.kind == "timeline" else {}
    if moment:  # a timeline counts its stored moments
        reached = {settings.index(at): each for at, each in reached.items()}
        control = dataclasses.replace(
            control, value=settings.index(control.value), high=len(settings) - 1
        )
    is_stuck = not reached.keys() - {control.value}
    if control.kind == "slider" and not is_stuck:
        control = dataclasses.replace(control, stops=settings)
    unstored = [each for each in control.options if each not in reached and each != control.value]
    return (
        control.as_data()
        | moment
        | {
            "disabled": control.disabled or is_stuck,
            "unstored": unstored if not is_stuck else not control.disabled,
            "moves": list(reached.items()),
        }
    )


def _packed(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data)).decode()


def stored(explorer: Explorer, pin: Sequence[int] | None) -> dict[str, Any]:
    """A control leads only to frames that keep every other choice, so none is ever undone."""
    encoder, opening = encode.Encoder(), explorer.scene()
    size = len(json.dumps(encoder.scene(opening))) + sum(map(len, encoder.blobs))
    frames = []
    for changes in _choices(explorer, BYTES // size):
        try:
            changed = explorer.changed(changes)
            scene = json.dumps(encoder.scene(changed.scene() if changes else opening))
            frames.append(_Frame(changes, scene, {e.name: e for e in changed.controls({})}))
        except Error as error:
            frames.append(_Frame(changes, "", {}, str(error)))
    first, lines = frames[0], dict[object, dict[Any, int | str]]()
    for (number, frame), name in itertools.product(enumerate(frames), first.controls):
        if first.controls[name].kind != "text":
            line = lines.setdefault(frame.without(name), {})
            line.setdefault(frame.setting(name, first), frame.refusal or number)

    def packed(frame: _Frame) -> str:
        controls = [
            _as_shown(each, lines.get(frame.without(name), {}))
            for name, each in frame.controls.items()
        ]
        return _packed(json.dumps({"scene": frame.scene, "controls": controls}).encode())

    return {
        "title": opening.title,
        "frames": list(map(packed, frames)),
        "blobs": list(map(_packed, encoder.blobs)),
        "pin": None if pin is None else list(map(str, pin)),
    }
