"""An explorer in use: its last good picture, and the entries that it has refused since."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from tilexplore.errors import Error, brief, integers
from tilexplore.ui.controls import Control, Entries
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.explorers.choose import changed


class Session:
    """What a widget shows. `refused` entries stay in their controls, and `error` says why."""

    def __init__(self, explorer: Explorer) -> None:
        self.explorer, self.value, self.scene = explorer, explorer.value, explorer.scene()
        self.refused: dict[str, Any] = {}
        self.error = ""
        if self.value is None:  # text with a ?, which opens on its request for values
            self.enter({"text": explorer.controls({})[0].value})

    def apply(self, entries: Entries) -> None:
        """All of the entries or, if that raises, none. Whatever else goes wrong ends a job."""
        try:
            self._show(changed(self.explorer, entries), entries)
        except Error:
            raise
        except BaseException:
            self.stop()
            raise

    def _show(self, explorer: Explorer, entries: Entries) -> None:
        scene, refused = explorer.scene(), self._still_refused(entries)
        if refused:  # a control that has gone, or was given another setting, has a new story
            before, after = (
                {control.name: control.value for control in each.declared(refused)}
                for each in (self.explorer, explorer)
            )
            kept = refused.keys() & before.keys() & after.keys()
            refused = {name: refused[name] for name in kept if before[name] == after[name]}
        self.explorer, self.value, self.scene = explorer, explorer.value, scene
        self.refused, self.error = refused, self.error if refused else ""

    def _still_refused(self, entries: Entries) -> dict[str, Any]:
        """The refused entries that these do not replace."""
        if not self.refused:
            return {}
        entered = (each for each in self.explorer.declared(self.refused) if each.name in entries)
        replaced = {*entries, *(name for each in entered for name in each.restates)}
        return {name: entry for name, entry in self.refused.items() if name not in replaced}

    def _progress(self) -> Control | None:
        return next((each for each in self.explorer.declared({}) if each.kind == "progress"), None)

    def finish(self) -> None:
        """Do the rest of any job that a button has started."""
        while job := self._progress():
            self.apply({job.name: job.value + 1})

    def stop(self) -> None:
        """End any job, as its Stop button does."""
        if self._progress():
            self._show(self.explorer.changed({"stop": True}), {})

    def enter(self, entries: Entries) -> None:
        """What the user entered. A refused setting is kept, as a later entry may put it right."""
        controls = {each.name: each for each in self.explorer.declared({**self.refused, **entries})}
        # The page may be a frame behind, and send for a control that has gone.
        actions = {n: x for n, x in entries.items() if n in controls and controls[n].is_action}
        if settings := {n: x for n, x in entries.items() if n in controls and n not in actions}:
            self._enter_settings(settings)
        if actions:
            self.error = self._refusal(actions) or self.error

    def _enter_settings(self, settings: Entries) -> None:
        earlier = self._still_refused(settings)
        if not (together := self._refusal({**earlier, **settings})):
            return
        alone = self._refusal(settings) if earlier else together
        if alone:
            self.refused = {**earlier, **settings}
        # Values for a ? mean nothing without the text that asks for them.
        error = alone if alone and "values" not in settings else together
        self.error = error if self.refused else ""

    def _refusal(self, entries: Entries) -> str:
        """Why the entries cannot be applied. If they can, they are, and this is empty."""
        try:
            self.apply(entries)
        except Error as error:
            return str(error)
        return ""

    def controls(self) -> list[Control]:
        return [
            dataclasses.replace(control, value=self.refused.get(control.name, control.value))
            for control in self.explorer.controls(self.refused)
        ]

    def item_at(self, pin: Sequence[int] | None) -> int | None:
        if pin is None:
            return None
        item = self.scene.item_at(integers(pin, "A pinned coordinate"))
        if item is None:
            raise Error(
                f"Cannot pin {brief(pin)}: no such coordinate is on show. Give one entry per axis, "
                "and move the slice or window there with at=."
            )
        return item
