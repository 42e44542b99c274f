"""The notebook widget. The browser sends changes, one batch at a time, and gets frames."""

import base64
import json
import os
from collections.abc import Callable
from typing import Any

import anywidget
import traitlets

from tilexplore.errors import Error, integers
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.render import assets, encode, frames
from tilexplore.ui.render.save import save
from tilexplore.ui.session import Session

PREVIEW_WIDTH = 1000


class Widget(anywidget.AnyWidget):
    """What `tx.explore` returns.

    `value` is the object on show, and `pinned` the coordinate that was clicked, or None.
    Both can be assigned to and observed.
    """

    _esm = assets.widget_module()
    _css = assets.source("style.css")

    value = traitlets.Any()
    pinned = traitlets.Any(None)
    _frame = traitlets.Dict().tag(sync=True)
    _form = traitlets.Dict().tag(sync=True)
    # Coordinates travel as text, as JavaScript's numbers stop being exact at 2**53.
    _pin = traitlets.Any(None).tag(sync=True)

    def __init__(self, session: Session, opener: Callable[[Any], Explorer], pin: Any) -> None:
        self._session, self._opener = session, opener
        self._sent = session.scene
        super().__init__(_frame=self._encoded(), _form=self._filled_form())
        self._trait_values["value"] = session.value
        self.pinned = pin
        self.on_msg(self._receive)

    def update(self, **controls: Any) -> None:
        """Set controls from Python, by the names in `controls`. A button takes True."""
        if unknown := controls.keys() - self.controls.keys() - {"values"}:
            raise Error(
                f"There is no control {', '.join(sorted(unknown))}. "
                f"The controls are {', '.join(self.controls)}."
            )
        self._session.apply(controls)
        self._session.finish()
        self._publish()

    @property
    def controls(self) -> dict[str, Any]:
        """The present setting of each control."""
        return {control.name: control.value for control in self._session.controls()}

    def save(
        self, path: str | os.PathLike[str], *, theme: str = "light", overwrite: bool = False
    ) -> None:
        """Write an offline .html page; a .png, .svg or .pdf still; or the timeline as a .gif."""
        save(self._session, path, theme=theme, overwrite=overwrite, pin=self.pinned)

    def _receive(self, _: Any, message: dict[str, Any], __: Any) -> None:
        if "changes" not in message:
            return
        try:
            self._session.enter(message["changes"])
        except Exception as error:
            self._session.error = f"This could not be drawn ({type(error).__name__}: {error})."
            raise
        finally:  # the browser waits for this answer before it sends more
            self._publish(message["ticket"])

    def _encoded(self) -> dict[str, Any]:
        encoder = encode.Encoder()
        # As text, the scene is spared the walks that the kernel, server and page make over state.
        return {"scene": json.dumps(encoder.scene(self._session.scene)), "blobs": encoder.blobs}

    def _filled_form(self, ticket: str = "") -> dict[str, Any]:
        session = self._session
        return {
            "controls": encode.controls(session.controls()),
            "error": session.error,
            "ticket": ticket,
        }

    def _publish(self, ticket: str = "") -> None:
        with self.hold_sync():
            if self._sent is not self._session.scene:
                self._sent, self._frame = self._session.scene, self._encoded()
            self._form = self._filled_form(ticket)
        self.value = self._session.value

    @traitlets.observe("value")
    def _drop_lost_pin(self, _: Any) -> None:
        if self.pinned is not None and self._session.scene.item_at(self.pinned) is None:
            self.pinned = None

    @traitlets.validate("value")
    def _show_value(self, proposal: Any) -> Any:
        if proposal["value"] is not self._session.value:
            self._session = Session(self._opener(proposal["value"]))
            self._publish()
        return self._session.value

    @traitlets.validate("pinned")
    def _read_pinned(self, proposal: Any) -> tuple[int, ...] | None:
        pin = proposal["value"]
        self._session.item_at(pin)
        return None if pin is None else integers(pin, "A pinned coordinate")

    @traitlets.observe("pinned")
    def _send_pin(self, _: Any) -> None:
        self._pin = None if self.pinned is None else list(map(str, self.pinned))

    @traitlets.observe("_pin")
    def _take_pin(self, _: Any) -> None:
        pin = None if self._pin is None else tuple(map(int, self._pin))
        if (
            pin is None or self._session.scene.item_at(pin) is not None
        ):  # the frame may have moved on
            self.pinned = pin

    def __repr__(self) -> str:
        return f"<explorer of {self._session.scene.title}>"

    def _repr_mimebundle_(self, **options: Any) -> Any:
        """The PNG is what a notebook shows before it has been run."""
        from tilexplore.ui.render import still

        if os.environ.get(frames.WANTED):
            return {frames.MIME_TYPE: frames.stored(self._session.explorer, self.pinned)}, {}
        data, metadata = super()._repr_mimebundle_(**options) or ({}, {})
        scene = self._session.scene
        item = None if self.pinned is None else scene.item_at(self.pinned)
        png = still.encoded(still.figure(scene, item=item, width=PREVIEW_WIDTH), "png")
        return {**data, "image/png": base64.b64encode(png).decode()}, metadata
