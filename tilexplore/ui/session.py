"""An explorer in use: its last good picture, and the entries that it has refused since."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from tilexplore.errors import Error, brief, integers
from tilexplore.ui.controls import Control
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.explorers.choose import suited


class Session:
    def __init__(self, explorer: Explorer) -> None:
        self.explorer, self.value, self.scene = explorer, explorer.value, explorer.scene()
        self.refused: dict[str, Any] = {}
        self.error = ""
        if self.value is None:  # text with a ?, which opens on its request for values
            self.enter({"text": explorer.controls({})[0].value})

    def apply(self, changes: Mapping[str, Any]) -> None:
        """All of the changes or, if that raises, none."""
        explorer = suited(self.explorer.changed(changes))
        self.explorer, self.value, self.scene = explorer, explorer.value, explorer.scene()
        self.refused = {name: value for name, value in self.refused.items() if name not in changes}
        self.error = self.error if self.refused else ""

    def finish(self) -> None:
        """Do the rest of any job that a button has started."""
        while jobs := [each for each in self.controls() if each.kind == "progress"]:
            self.apply({jobs[0].name: jobs[0].value + 1})

    def enter(self, changes: Mapping[str, Any]) -> None:
        """What the user entered. A refused entry is kept, as a later one may put it right."""
        try:
            self.apply({**self.refused, **changes})
        except Error as error:
            self.error = str(error)
            if self.refused.keys() - changes.keys():
                try:
                    self.apply(changes)
                    return
                except Error as own:
                    self.error = self.error if "values" in changes else str(own)
            self.refused.update(changes)

    def controls(self) -> list[Control]:
        return [
            dataclasses.replace(control, value=self.refused.get(control.name, control.value))
            for control in self.explorer.controls(self.refused)
        ]

    def item_at(self, pin: Any) -> int | None:
        if pin is None:
            return None
        item = self.scene.item_at(integers(pin, "A pinned coordinate"))
        if item is None:
            raise Error(
                f"Cannot pin {brief(pin)}: no such coordinate is on show. Give one entry per axis, "
                "and move the slice or window there with at=."
            )
        return item
