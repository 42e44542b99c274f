"""What every explorer offers, and how entries change one."""

import dataclasses
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, ClassVar, Self

from tilexplore.errors import Error
from tilexplore.ui.controls import Change, Control, Entries
from tilexplore.ui.scene import Scene


class Explorer(ABC):
    """An object and the settings that it is shown with, as a frozen dataclass.

    The scene depends on those alone, never on the way there. A change that cannot be shown raises
    a tx.Error, so the old explorer stays.
    """

    # Sets of controls that are tried together, so that a stored page has all their combinations.
    stored_together: ClassVar[tuple[tuple[str, ...], ...]] = ()

    if TYPE_CHECKING:  # `value` is a field of some explorers, and a property of others
        __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]

        @property
        def value(self) -> Any: ...

    @abstractmethod
    def scene(self) -> Scene: ...

    @abstractmethod
    def declared(self, pending: Entries) -> list[Control]:
        """Every control, each after those that decide its range.

        `pending` holds entries that no picture shows yet, which may call for further controls.
        """

    def controls(self, pending: Entries) -> list[Control]:
        return [each for each in self.declared(pending) if not each.hidden]

    def changed(self, entries: Entries) -> Self:
        """Entries take effect in the order of their controls, as one may move the next's range."""
        explorer, left, known = self, dict(entries), dict[str, None]()
        while left:
            controls = explorer.declared(left)
            known |= dict.fromkeys(each.name for each in controls if not each.hidden)
            if not (entered := [each for each in controls if each.name in left]):
                break
            change = entered[0].change
            together = {each.name: each for each in entered if each.change == change}
            accepted = {name: each.accepted(left.pop(name)) for name, each in together.items()}
            explorer = (change or explorer.with_fields)(accepted)
        # An entry for a control that an earlier one has removed is moot.
        if unknown := left.keys() - known.keys():
            raise Error(
                f"There is no control {', '.join(sorted(unknown))}. "
                f"The controls are {', '.join(known) or 'none'}."
            )
        return explorer

    def with_fields(self, entries: Entries) -> Self:
        return dataclasses.replace(self, **entries)

    def declared_within(
        self, outer: Callable[[Any], "Explorer"], pending: Entries
    ) -> list[Control]:
        """Its controls, for an explorer that holds this one. `outer` puts a changed one back."""
        controls = self.declared(pending)

        def nested(change: Change) -> Change:
            return lambda entries: outer(change(entries))

        # Those that share a change must still share one.
        changes = {each.change: nested(each.change or self.with_fields) for each in controls}
        return [dataclasses.replace(each, change=changes[each.change]) for each in controls]


def hidden_unless(is_shown: bool, controls: list[Control]) -> list[Control]:
    return controls if is_shown else [dataclasses.replace(each, hidden=True) for each in controls]


@contextmanager
def noting() -> Iterator[list[str]]:
    """Collect warnings, to show them in the picture and not under it."""
    notes: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield notes
    notes += dict.fromkeys(str(warning.message) for warning in caught)
