"""What every explorer offers."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol

from tilexplore.ui.controls import Control
from tilexplore.ui.scene import Scene


class Explorer(Protocol):
    """Frozen. A change that cannot be shown raises a tx.Error, so the old explorer stays."""

    @property
    def value(self) -> Any: ...

    def scene(self) -> Scene: ...

    def controls(self, refused: Mapping[str, Any]) -> list[Control]:
        """`refused` holds what the user has entered and no picture shows yet."""
        ...

    def changed(self, changes: Mapping[str, Any]) -> "Explorer": ...


@contextmanager
def noting() -> Iterator[list[str]]:
    """Collect warnings, to show them in the picture and not under it."""
    notes: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield notes
    notes += dict.fromkeys(str(warning.message) for warning in caught)
