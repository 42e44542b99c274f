"""Controls as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from tilexplore.errors import Error, brief

SWITCH = ("off", "on")


@dataclass(frozen=True)
class Control:
    """Those of one `group` stand together.

    While there is a "progress" control, it is set to one more than its value, again and again.
    """

    kind: Literal["text", "slider", "choice", "menu", "button", "timeline", "progress"]
    name: str
    label: str
    value: Any
    group: str = ""
    options: Sequence[str] = ()
    low: int = 0
    high: int = 0
    disabled: bool = False
    lowest: str = ""  # what it says in place of its lowest setting, or of no text
    step: int = 1
    stops: Sequence[int] = ()  # the only settings that a slider's handle has

    @property
    def settings(self) -> Sequence[Any]:
        return self.stops or self.options or range(self.low, self.high + 1, self.step)


def color_choice(color: str, options: Sequence[str]) -> Control:
    return Control("choice", "color", "", color, "colour by", options)


def view_choice(view: str, options: Sequence[str]) -> Control:
    return Control("choice", "view", "", view, "show", options)


def is_on(value: Any, what: str) -> bool:
    return value if isinstance(value, bool) else one_of(value, SWITCH, what) == "on"


def one_of(value: Any, options: Sequence[str], what: str) -> str:
    if not isinstance(value, str) or value not in options:
        raise Error(f"{what} must be one of {', '.join(options)}, but is {brief(value)}.")
    return value
