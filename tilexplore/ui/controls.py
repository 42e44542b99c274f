"""Controls: each says once how it looks, what it accepts, and what it changes."""

import functools
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, TypeAlias

import numpy as np

from tilexplore.errors import Error, brief, integer

SWITCH = ("off", "on")

# Settings of controls, by name.
Entries: TypeAlias = Mapping[str, Any]
Reader: TypeAlias = Callable[[Any], Any]
# From accepted entries to the next explorer.
Change: TypeAlias = Callable[[Entries], Any]


@dataclass(frozen=True)
class Control:
    """One setting of an explorer, or a button. Those of one `group` stand together.

    An entry must be one of the `options`, or lie from `low` to `high`, unless `read` judges it.
    It then goes to `change`, or with none, into the explorer's field of the same name. Controls
    that share a `change` are changed in one step, so that only their combination need be valid.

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

    change: Change | None = None
    read: Reader | None = None
    clamps: bool = False  # an entry past `high` is taken as `high`
    hidden: bool = False  # set by an option, from Python or by panning, and not drawn
    restates: Sequence[str] = ()  # controls that an entry here sets too

    @property
    def settings(self) -> Sequence[Any]:
        return self.stops or self.options or range(self.low, self.high + 1, self.step)

    @property
    def is_action(self) -> bool:
        """It does something once, and holds no setting."""
        return self.kind in ("button", "progress")

    def as_data(self) -> dict[str, Any]:
        """What a page needs to draw it."""
        own = ("change", "read", "clamps", "hidden", "restates")
        return {
            each.name: getattr(self, each.name) for each in fields(self) if each.name not in own
        }

    def accepted(self, entry: object) -> Any:
        """The entry as its change takes it, or a refusal."""
        if self.read:
            return self.read(entry)
        if self.kind == "text":
            if not isinstance(entry, str):
                raise Error(f"{self.name} must be text, but got {brief(entry)}.")
            return entry
        if self.kind == "button":
            return _is_on(entry, self.name)
        if self.options:
            is_number = isinstance(entry, numbers.Integral | None)
            return one_of(str(entry).lower() if is_number else entry, self.options, self.name)
        number = integer(entry, self.name, least=self.low)
        if number > self.high and not self.clamps:
            raise Error(f"{self.name} must be {self.low} to {self.high}, but is {brief(number)}.")
        return min(number, self.high)


def whole(what: str, least: int | None = None) -> Reader:
    """For a slider whose number box goes past the ends of its track."""
    return functools.partial(integer, what=what, least=least)


def as_given(entry: object) -> object:
    """For a control that takes objects as well as text, which its change then judges."""
    return entry


def switch(name: str, label: str, is_on: bool, group: str, change: Change | None = None) -> Control:
    read = functools.partial(_is_on, what=name)
    return Control(
        "choice", name, label, SWITCH[bool(is_on)], group, SWITCH, change=change, read=read
    )


def color_choice(color: str, options: Sequence[str], change: Change | None = None) -> Control:
    return Control("choice", "color", "", color, "colour by", options, change=change)


def view_choice(view: str, options: Sequence[str], change: Change | None = None) -> Control:
    return Control("choice", "view", "", view, "show", options, change=change)


def _is_on(value: object, what: str) -> bool:
    if isinstance(value, int | np.bool_ | None):
        return bool(value)
    return one_of(value, SWITCH, what) == "on"


def one_of(value: object, options: Sequence[str], what: str) -> str:
    if not isinstance(value, str) or value not in options:
        raise Error(f"{what} must be one of {', '.join(options)}, but is {brief(value)}.")
    return value
