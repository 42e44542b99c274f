"""Text in a layout's box that calls for another explorer, such as a mapping or a sharding."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from tilexplore.errors import Error
from tilexplore.ui.controls import Control, Entries
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.explorers.editing import Edited
from tilexplore.ui.scene import Scene


@dataclass(frozen=True)
class Pasted(Explorer):
    """Another kind of explorer, opened by text in a layout's box.

    `shown` is the explorer for what was `edited`. The layout's box stays above it, and new text
    there goes back to the explorer from `before`, so that the paste can be undone.
    """

    shown: Explorer
    edited: Edited
    before: Explorer

    @property
    def value(self) -> Any:
        return self.shown.value

    def scene(self) -> Scene:
        return self.shown.scene()

    def _showing(self, shown: Explorer) -> "Pasted":
        edited = self.edited
        if edited.map is not None and repr(shown.value) != repr(self.value):
            edited = dataclasses.replace(edited, text=shown.value.notation or "")
        return Pasted(shown, edited, self.before)

    def declared(self, pending: Entries) -> list[Control]:
        inner = self.shown.declared_within(self._showing, pending)
        rest = [each for each in inner if each.name not in ("text", "values")]
        box, values = self.edited.text_controls(pending, self._edit)
        return [dataclasses.replace(box, restates=[each.name for each in rest]), values, *rest]

    def _edit(self, entries: Entries) -> Explorer:
        """An explorer with a box of its own reads the text first, as it knows its axes."""
        if "text" not in entries or all(each.name != "text" for each in self.shown.controls({})):
            return self.before.changed({"text": self.edited.text, **entries})
        text = entries["text"]
        try:
            shown = self.shown.changed({"text": text})
        except Error as own:
            try:
                return self.before.changed(entries)
            except Error as other:
                raise (other if ":" in text else own) from None
        return Pasted(shown, dataclasses.replace(self.edited, text=text), self.before)
