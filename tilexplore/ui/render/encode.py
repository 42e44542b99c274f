"""A scene as JSON and binary arrays, as `widgets/scene.js` reads it."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tilexplore import dtypes
from tilexplore.maps.text import Number, Text, point
from tilexplore.ui.controls import Control
from tilexplore.ui.drawing import Card, Code, Section
from tilexplore.ui.scene import Axis, Handle, Panel, Scene

_TYPES = {name: np.iinfo(dtypes.numpy_dtype(name)) for name in ("u8", "i16", "u16", "i32", "i64")}


class Encoder:
    """A writer of scenes as JSON.

    Arrays go once each into `blobs`, in the narrowest type that holds them.
    """

    def __init__(self) -> None:
        self._numbers: dict[bytes, int] = {}

    @property
    def blobs(self) -> list[bytes]:
        return list(self._numbers)

    def column(self, values: ArrayLike) -> dict[str, Any]:
        """An array with one value throughout is sent as that value. `sum` shows a change."""
        array, name = np.atleast_1d(values), "f32"
        low, high = (np.asarray(end).item() for end in (array.min(), array.max()))
        if array.dtype != np.float32:
            name = next(n for n, room in _TYPES.items() if room.min <= low and high <= room.max)
        data = (array[:1] if low == high else array).astype(dtypes.numpy_dtype(name)).tobytes()
        return {
            "type": name,
            "blob": self._numbers.setdefault(data, len(self._numbers)),
            "sum": zlib.crc32(data),
        }

    def text(self, text: Text) -> list[Any]:
        return [
            part
            if isinstance(part, str)
            else {"values": self.column(part.values), "bits": part.bits, "role": part.role}
            for part in text
        ]

    def panel(self, panel: Panel) -> dict[str, Any]:
        arrays = ("exists", "colors", "marks", "labelled", "cells")
        return {
            "title": panel.title,
            "caption": panel.caption,
            "noun": panel.noun,
            "span": panel.span,
            "rows": _axis(panel.rows),
            "cols": _axis(panel.cols),
            "label": self.text(panel.label),
            "widest": widest_label(panel),
            "address": self.text(panel.address),
            "rules": [vars(rule) for rule in panel.rules],
            "handle": panel.handle and _handle(panel.handle),
            **{name: self.column(getattr(panel, name)) for name in arrays},
        }

    def scene(self, scene: Scene) -> dict[str, Any]:
        lines = [line for line in scene.lines if np.any(line.when)]
        return {
            "title": scene.title,
            "items": len(scene.panels[0].cells) if scene.panels else 0,
            "panels": [self.panel(panel) for panel in scene.panels],
            "legend": vars(scene.legend),
            "marks": [[int(mark), text] for mark, text in scene.mark_keys().items()],
            "rules": list(scene.rule_keys().items()),
            "lines": [
                {"label": line.label, "text": self.text(line.text), "when": self.column(line.when)}
                for line in lines
            ],
            "coords": [self.column(axis) for axis in scene.coords],
            "name": self.text(scene.name or point(scene.coords)),
            "facts": list(scene.facts),
            "inARow": scene.in_a_row,
            "cardsFirst": scene.cards_first,
            "sections": [_section(section) for section in scene.sections],
            "headline": [each._asdict() for each in scene.headline],
            "keys": list(map(_card, scene.keys)),
            "copies": [each._asdict() for each in scene.copies],
        }


def _axis(axis: Axis) -> dict[str, Any]:
    return {**vars(axis), "heading": axis.heading}


def _card(card: Card) -> dict[str, Any]:
    shapes = [
        {"kind": type(shape).__name__, **vars(shape)}
        | ({"gutter": shape.gutter} if isinstance(shape, Code) else {})
        for shape in card.shapes
    ]
    return {**vars(card), "shapes": shapes}


def _handle(handle: Handle) -> dict[str, Any]:
    return {**vars(handle), "sliders": [each and each.as_data() for each in handle.sliders]}


def _section(section: Section) -> dict[str, Any]:
    return {**vars(section), "cards": list(map(_card, section.cards))}


def widest_label(panel: Panel) -> str:
    def longest(number: Number) -> str:
        if number.is_real:
            return "-0.01234"
        shown = number.values[panel.labelled]
        return max(str(shown.min()), str(shown.max()), key=len) if shown.size else ""

    return "".join(part if isinstance(part, str) else longest(part) for part in panel.label)


def controls(listed: Sequence[Control]) -> list[dict[str, Any]]:
    return [control.as_data() for control in listed]
