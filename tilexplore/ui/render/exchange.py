"""Python's end of a picture's channel. Batches of changes come in, and frames and forms go out."""

import json
from typing import Any

from tilexplore.ui.render import encode
from tilexplore.ui.scene import Scene
from tilexplore.ui.session import Session


class Exchange:
    """What a notebook's widget and a live page's share."""

    _session: Session
    # The last batch that the page sent, and what went wrong with it other than a refusal.
    _ticket, _failure = "", ""
    _sent: Scene | None = None

    def _enter(self, message: dict[str, Any]) -> None:
        self._ticket, self._failure = message["ticket"], ""
        try:
            self._session.enter(message["changes"])
        except KeyboardInterrupt:
            self._failure = "The kernel was interrupted."
            raise
        except Exception as error:
            self._failure = f"This could not be drawn ({type(error).__name__}: {error})."
            raise

    def _update(self, controls: dict[str, Any]) -> None:
        self._session.apply(controls)
        self._failure = ""
        self._session.finish()

    def _settings(self) -> dict[str, Any]:
        return {control.name: control.value for control in self._session.controls()}

    def _unsent(self) -> dict[str, Any]:
        session, state = self._session, {}
        if self._sent is not session.scene:
            encoder = encode.Encoder()
            # As text, a scene is spared the walks that the kernel, server and page make over state.
            scene = json.dumps(encoder.scene(session.scene))
            state["_frame"] = {"scene": scene, "blobs": encoder.blobs}
        form = {
            "controls": encode.controls(session.controls()),
            "error": self._failure or session.error,
            "ticket": self._ticket,
        }
        return state | {"_form": form}

    def __repr__(self) -> str:
        return f"<explorer of {self._session.scene.title}>"
