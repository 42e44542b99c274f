"""Write an explorer's picture to a file, in the format that its name asks for."""

import os
from collections.abc import Sequence

from tilexplore.errors import Error
from tilexplore.ui import files
from tilexplore.ui.render.page import page
from tilexplore.ui.session import Session

SUFFIXES = (".html", ".png", ".svg", ".pdf", ".gif")


def save(
    session: Session,
    path: str | os.PathLike[str],
    *,
    theme: str = "light",
    overwrite: bool = False,
    pin: Sequence[int] | None = None,
) -> None:
    file = files.target(path, SUFFIXES, overwrite=overwrite)
    if session.value is None:
        raise Error(session.error)
    kind = file.suffix[1:].lower()
    if kind == "html":
        files.write(file, page(session.explorer, pin, theme).encode())
        return
    from tilexplore.ui.render import animation, still

    if kind == "gif":
        files.write(file, animation.gif(session.explorer, pin, theme))
        return
    item = None if pin is None else session.scene.item_at(pin)
    files.write(file, still.encoded(still.figure(session.scene, item=item, theme=theme), kind))
