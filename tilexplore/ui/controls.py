"""Controls as plain data, and what every explorer offers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, Self

from tilexplore.errors import Error, brief
from tilexplore.ui.scene import Scene


@dataclass(frozen=True)
class Control:
    """Those of one `group` stand together. An `offline` one also works in a saved page."""

    kind: Literal["text", "slider", "choice", "menu"]
    name: str
    label: str
    value: Any
    group: str = ""
    options: Sequence[str] = ()
    low: int = 0
    high: int = 0
    disabled: bool = False
    offline: bool = False
    zero: str = ""  # what a slider says in place of 0

    @property
    def settings(self) -> Sequence[Any]:
        return range(self.low, self.high + 1) if self.kind == "slider" else self.options


class Explorer(Protocol):
    """Frozen. A change that cannot be shown raises a tx.Error, so the old explorer stays."""

    @property
    def value(self) -> Any: ...

    def scene(self) -> Scene: ...

    def controls(self, refused: Mapping[str, Any]) -> list[Control]:
        """`refused` holds what the user has entered and no picture shows yet."""
        ...

    def changed(self, changes: Mapping[str, Any]) -> Self: ...


def one_of(value: Any, options: Sequence[str], what: str) -> str:
    if not isinstance(value, str) or value not in options:
        raise Error(f"{what} must be one of {', '.join(options)}, but is {brief(value)}.")
    return value
