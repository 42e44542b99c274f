"""The pictures of exercises: one that keeps its answer secret, and one of wrong numbers."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tilexplore.maps.base import Map
from tilexplore.maps.function import FunctionMap
from tilexplore.ui import charts
from tilexplore.ui.controls import Control, Entries
from tilexplore.ui.drawing import Boxes, Card, Section
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.explorers.choose import explorer_for
from tilexplore.ui.scene import Scene

CELL_WIDTH, CELL_HEIGHT, MOST = 40, 22, 16


class Picture(NamedTuple):
    explorer: Explorer
    pin: Any = None


def picture(*objects: Any, pin: Any = None, **options: Any) -> Picture:
    """As `tx.explore`, but a pin that is not on show is dropped."""
    explorer = explorer_for(*objects, **options)
    is_shown = pin is not None and explorer.scene().item_at(np.atleast_1d(pin).tolist()) is not None
    return Picture(explorer, pin if is_shown else None)


def as_picture(given: Any) -> Picture | None:
    """From a widget, or from anything that `tx.explore` takes."""
    if given is None or isinstance(given, Picture):
        return given
    if isinstance(given, functools.partial):  # one that is slow to make, and may not be wanted
        return as_picture(given())
    if hasattr(given, "_session"):
        return Picture(given._session.explorer, given.pinned)
    return picture(given)


@dataclass(frozen=True)
class Fixed(Explorer):
    """An explorer with one scene, and no controls."""

    shown: Scene
    value: Any = "an exercise"

    def scene(self) -> Scene:
        return self.shown

    def declared(self, pending: Entries) -> list[Control]:
        return []


@dataclass(frozen=True)
class Unaided(Explorer):
    """An explorer without the button that would mend it, and so give an exercise away."""

    shown: Explorer

    @property
    def value(self) -> Any:
        return self.shown.value

    def scene(self) -> Scene:
        return self.shown.scene()

    def declared(self, pending: Entries) -> list[Control]:
        return [e for e in self.shown.declared_within(Unaided, pending) if e.name != "fix"]


def unaided(given: Picture) -> Picture:
    own: Any = given.explorer
    quiet = dataclasses.replace(own, advises=False) if hasattr(own, "advises") else own
    return Picture(Unaided(quiet), given.pin)


def unspelt(m: Map) -> Map:
    """The same offsets, with no strides to read off."""

    def wanted(*coordinate: int) -> Any:
        return m(*coordinate)

    return FunctionMap(wanted, m.extents, dtype=m.dtype)


def secret(m: Map) -> Picture:
    """All of its picture but the text and the arithmetic that spell it."""
    is_plain = m.outputs == ("offset",)
    scene = explorer_for(unspelt(m) if is_plain else m).scene()
    lines = scene.lines if is_plain else scene.lines[:1]
    shown = dataclasses.replace(scene, title="the target", facts=(), lines=lines, copies=())
    return Picture(Fixed(shown))


def _apart(yours: Map, wanted: Map) -> Picture:
    """For maps that cannot be compared cell by cell: the first panels of each, with no link."""
    scenes = [secret(m).explorer.scene() for m in (yours, wanted)]
    counts = [len(scene.panels[0].cells) if scene.panels else 0 for scene in scenes]
    spare = [(0, counts[1]), (counts[0], 0)]
    panels = [
        dataclasses.replace(
            panel,
            title=f"{title}: {panel.title}",
            cells=np.pad(panel.cells, pad, constant_values=-1),
        )
        for scene, title, pad in zip(scenes, ("Yours", "The target"), spare, strict=True)
        for panel in scene.panels[:2]
    ]
    # Each has its own scale of colours.
    legend = dataclasses.replace(scenes[1].legend, ticks=())
    return Picture(
        Fixed(Scene(f"{yours}, beside the target", panels, legend, coords=[np.arange(sum(counts))]))
    )


def beside(yours: Map, wanted: Map, pin: Any = None) -> Picture:
    if pin is None or wanted.outputs != ("offset",):
        return _apart(yours, wanted)
    scene = explorer_for(yours, unspelt(wanted)).scene()
    panels = [
        dataclasses.replace(panel, title=title, caption="")
        for panel, title in zip(scene.panels, ("Yours", "The target"), strict=True)
    ]
    lines = [
        dataclasses.replace(
            line, label=line.label.replace("A: ", "yours: ").replace("B: ", "target: ")
        )
        for line in scene.lines
    ]
    title = f"{yours}, beside the target"
    shown = dataclasses.replace(
        scene, title=title, panels=panels, facts=scene.facts[-1:], lines=lines, copies=()
    )
    return Picture(Fixed(shown), pin if shown.item_at(pin) is not None else None)


def _matrix(values: Any) -> Any:
    array = np.atleast_2d(np.asarray(values))
    return array.reshape(int(np.prod(array.shape[:-1])), array.shape[-1])


def _card(title: str, values: Any, corner: Sequence[int] = (0, 0), wrong: Any = False) -> Card:
    whole = _matrix(values)
    window = tuple(slice(start, start + MOST) for start in corner)
    shown = whole[window] if whole[window].size else whole[:MOST, :MOST]
    width, height = CELL_WIDTH * shown.shape[1], CELL_HEIGHT * shown.shape[0]
    shapes = charts.heat(shown, (1, 1, width, height)) if shown.size else []
    cells = np.argwhere(_matrix(wrong)[window]).tolist()
    boxes = [
        (2 + c * CELL_WIDTH, 2 + r * CELL_HEIGHT, CELL_WIDTH - 2, CELL_HEIGHT - 2) for r, c in cells
    ]
    shapes.append(Boxes(boxes, stroke="warning", thickness=2))
    caption = f"shape {np.shape(values)}" + ", in part" * (shown.shape != whole.shape)
    return Card(title, caption, max(width + 2, 130), height + 2, shapes)


def numbers(
    given: Mapping[str, Any], yours: Any = None, wanted: Any = None, wrong: Any = False
) -> Picture:
    """Small arrays, with the `wrong` cells of yours outlined."""
    corner = (np.argwhere(_matrix(wrong))[:1] // MOST * MOST).ravel().tolist() or (0, 0)
    results = [_card("yours", yours, corner, wrong)] if yours is not None else []
    results += [_card("the target", wanted, corner)] if wanted is not None else []
    keys = [(charts.shades, "values, low to high")]
    keys += [(charts.swatch(stroke="warning", thickness=2), "wrong")] * bool(np.any(wrong))  # type: ignore[list-item]
    sections = [
        Section("Given", [_card(name, values) for name, values in given.items()]),
        Section("Result", results),
        Section("", charts.keys(keys), first=True),
    ]
    title = "a counterexample" if yours is not None else "an example"
    return Picture(Fixed(Scene(title, sections=[each for each in sections if each.cards])))
