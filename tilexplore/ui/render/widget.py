"""The notebook widget. The browser sends changes, one batch at a time, and gets frames."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import anywidget
import traitlets

from tilexplore.errors import integers
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.render import assets, frames, interrupts, lifetime
from tilexplore.ui.render.exchange import Exchange
from tilexplore.ui.render.page import preview
from tilexplore.ui.render.save import save
from tilexplore.ui.session import Session


class _Derived(traitlets.Any):
    """A trait that is read off the session. Assigning to it calls the widget's `_set_<name>`."""

    def set(self, obj: Any, value: Any) -> None:
        getattr(obj, f"_set_{self.name}")(value)


def _is_same(old: object, new: object) -> bool:
    """Maps with the same offsets are equal whatever their dtype, which their reprs do show."""
    if old is new or repr(old) != repr(new):
        return old is new
    try:
        return bool(old == new)
    except ValueError:  # arrays have no one answer
        return False


class Widget(Exchange, anywidget.AnyWidget):
    """What `tx.explore` returns.

    `value` is the object on show, and `pinned` the coordinate that was clicked, or None while
    the picture has no such cell. Both can be assigned to and observed, from any thread.
    """

    _esm = assets.widget_module()
    _css = assets.style()
    # IPython would prefer ipywidgets 7's method of this name to `_repr_mimebundle_`.
    _ipython_display_ = None

    value = _Derived()
    pinned = _Derived(None)
    _frame = traitlets.Dict().tag(sync=True)
    _form = traitlets.Dict().tag(sync=True)
    # The pin, on show or not. It travels as text, as JavaScript's numbers are inexact past 2**53.
    _pin = traitlets.Any(None).tag(sync=True)

    def __init__(
        self, session: Session, opener: Callable[[Any], Explorer], pin: Sequence[int] | None
    ) -> None:
        self._session, self._opener, self._lock = session, opener, threading.RLock()
        interrupts.listen()
        self._interrupts = interrupts.missed()
        super().__init__(_pin=self._spelt(pin), **self._unsent())
        self._sent = session.scene
        self._trait_values.update(self._derived())
        lifetime.weaken(self)
        lifetime.weaken(self.layout)

    def update(self, **controls: Any) -> None:
        """Set controls from Python, by the names in `controls`. A button takes True."""
        with self._changing():
            self._update(controls)

    @property
    def controls(self) -> dict[str, Any]:
        """The present setting of each control."""
        with self._lock:
            return self._settings()

    def save(
        self, path: str | os.PathLike[str], *, theme: str = "light", overwrite: bool = False
    ) -> None:
        """Write an offline .html page; a .png, .svg or .pdf still; or the timeline as a .gif."""
        with self._lock:
            save(self._session, path, theme=theme, overwrite=overwrite, pin=self.pinned)

    def _set_value(self, value: Any) -> None:
        with self._changing():
            if value is not self._session.value:
                self._session, self._failure = Session(self._opener(value)), ""

    def _set_pinned(self, pin: Sequence[int] | None) -> None:
        with self._changing():
            self._pin = self._spelt(pin)

    def _spelt(self, pin: Sequence[int] | None) -> list[str] | None:
        if self._session.item_at(pin) is None:
            return None
        return list(map(str, integers(pin, "A pinned coordinate")))

    def set_state(self, sync_data: dict[str, Any]) -> None:
        """The page has moved the pin."""
        with self._changing():
            super().set_state(sync_data)

    def _handle_custom_msg(self, content: Any, buffers: Any) -> None:
        # With `on_msg`, the widget would refer to itself, and wait for the cycle collector.
        self._receive(content)
        super()._handle_custom_msg(content, buffers)

    def _receive(self, message: dict[str, Any]) -> None:
        if "views" in message:
            lifetime.set_on_screen(self, message["views"] > 0)
        if "changes" not in message:
            return
        with self._changing():
            seen, self._interrupts = self._interrupts, interrupts.missed()
            if seen != self._interrupts:
                self._session.stop()
            self._enter(message)

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        """One change at a time. However it ends, the page and the observers learn the result."""
        news: list[traitlets.Bunch] = []
        try:
            with self._lock:
                try:
                    try:
                        yield
                    finally:
                        self._publish(news)
                except KeyboardInterrupt:  # maybe between a job's steps, or while answering
                    self._session.stop()
                    self._publish(news)
                    raise
        finally:
            # With the lock held, two widgets that observe each other could deadlock.
            for change in news:
                super().notify_change(change)

    def _publish(self, news: list[traitlets.Bunch]) -> None:
        """Bring the page and the traits up to the session. It is safe to repeat from any point."""
        state = self._unsent()
        self._trait_values.update(state)
        self.send_state(list(state))
        self._sent = self._session.scene
        for name, new in self._derived().items():
            old = self._trait_values[name]
            if not _is_same(old, new):
                news.append(traitlets.Bunch(name=name, old=old, new=new, owner=self, type="change"))
            self._trait_values[name] = new

    def _derived(self) -> dict[str, Any]:
        pin = None if self._pin is None else tuple(map(int, self._pin))
        is_on_show = pin is not None and self._session.scene.item_at(pin) is not None
        return {"value": self._session.value, "pinned": pin if is_on_show else None}

    def _repr_mimebundle_(self, **options: Any) -> Any:
        """The PNG is what a notebook shows while it is untrusted, or where no script runs."""
        with self._lock:
            explorer, scene, pin = self._session.explorer, self._session.scene, self.pinned
        png = preview(scene, pin)
        if os.environ.get(frames.WANTED):
            return {frames.MIME_TYPE: frames.stored(explorer, pin) | {"still": png}}, {}
        lifetime.keep_shown(self)
        data, metadata = super()._repr_mimebundle_(**options) or ({}, {})
        return {**data, "image/png": png}, metadata
