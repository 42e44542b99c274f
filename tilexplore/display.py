"""The one hook by which objects show themselves. It loads the display libraries on first use."""

from typing import Any


class Shown:
    """Left at the end of a notebook cell, such an object shows its picture."""

    def _repr_mimebundle_(self, **_: Any) -> Any:
        from tilexplore.ui.api import mimebundle

        return mimebundle(self)
