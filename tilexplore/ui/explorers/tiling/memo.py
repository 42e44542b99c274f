"""What is slow to find, kept from one state of an explorer to the next."""

from collections.abc import Callable
from typing import TypeVar, cast

T = TypeVar("T")


class Memo:
    """The last result under each name. It changes no picture, only how soon one comes."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[object, object]] = {}

    def recall(self, name: str, key: object, find: Callable[[], T]) -> T:
        """`key` has all that the result depends on."""
        last = self._last.get(name)
        if last is None or last[0] != key:
            last = self._last[name] = key, find()
        return cast(T, last[1])
