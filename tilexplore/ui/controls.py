"""Controls as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from tilexplore.errors import Error, brief


@dataclass(frozen=True)
class Control:
    """Those of one `group` stand together. An `offline` one also works in a saved page."""

    kind: Literal["text", "slider", "choice", "menu", "button"]
    name: str
    label: str
    value: Any
    group: str = ""
    options: Sequence[str] = ()
    low: int = 0
    high: int = 0
    disabled: bool = False
    offline: bool = False
    lowest: str = ""  # what a slider says in place of its lowest setting
    step: int = 1

    @property
    def settings(self) -> Sequence[Any]:
        return range(self.low, self.high + 1, self.step) if self.kind == "slider" else self.options


def one_of(value: Any, options: Sequence[str], what: str) -> str:
    if not isinstance(value, str) or value not in options:
        raise Error(f"{what} must be one of {', '.join(options)}, but is {brief(value)}.")
    return value
