"""What runs in a live page's worker: a lesson's cells, the front page's box, and their pictures."""

import ast
import contextlib
import functools
import io
import itertools
import json
import traceback
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tilexplore import lazy
from tilexplore.display import Shown
from tilexplore.errors import Error
from tilexplore.ui import api
from tilexplore.ui.explorers import choose
from tilexplore.ui.render.exchange import Exchange
from tilexplore.ui.session import Session

# What the front page's box opens on.
FIRST_TEXT = "Sw<3,3,3> o 0 o (8,64):(64,1)"
Output = dict[str, Any]
_names: dict[str, Any] = {"__name__": "__main__"}
_pictures: list["PageWidget"] = []


class PageWidget(Exchange):
    """What `tx.explore` returns in a page."""

    def __init__(self, session: Session, opener: object, pin: Sequence[int] | None) -> None:
        self._session, self.pinned = session, pin
        session.item_at(pin)

    @property
    def value(self) -> Any:
        return self._session.value

    @property
    def controls(self) -> dict[str, Any]:
        return self._settings()

    def update(self, **controls: Any) -> None:
        self._update(controls)

    def _reply(self) -> Output:
        reply, self._sent = self._unsent(), self._session.scene
        return reply

    def _output(self) -> Output:
        _pictures.append(self)
        self._sent, pin = None, self.pinned
        places = (
            None if pin is None else list(map(str, pin if isinstance(pin, Sequence) else [pin]))
        )
        number, title = len(_pictures) - 1, self._session.scene.title
        return {"picture": number, "title": title, "pin": places, "reply": self._reply()}


def receive(number: int, batch: dict[str, Any]) -> Output:
    with contextlib.suppress(Exception):  # which the form then reports
        _pictures[number]._enter(batch)
    return _pictures[number]._reply()


def _displayed(value: Any) -> Iterator[Output]:
    """As a notebook shows the value that a cell ends in."""
    if lazy.is_instance(value, "tilexplore.course.exercises:Exercise"):
        value = value.check(...)
    if lazy.is_instance(value, "tilexplore.course.exercises:Verdict"):
        yield {"html": value._html()}
        value = value.picture
    if isinstance(value, Shown):
        value = api.explore(value)
    if value is not None:
        yield value._output() if isinstance(value, PageWidget) else {"text": repr(value)}


def _described(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError):
        return f"{error.name} is not in this page, which has NumPy and tilexplore. Use Jupyter."
    frames = [
        each for each in traceback.extract_tb(error.__traceback__) if each.filename == "<cell>"
    ]
    text = (
        str(error) if isinstance(error, Error) else "".join(traceback.format_exception_only(error))
    )
    return "".join(f"On line {each.lineno}: " for each in frames[-1:]) + text.strip()


def _executed(statement: ast.stmt, is_shown: bool) -> list[Output]:
    if is_shown and isinstance(statement, ast.Expr):
        return list(
            _displayed(eval(compile(ast.Expression(statement.value), "<cell>", "eval"), _names))
        )
    exec(compile(ast.Module([statement], []), "<cell>", "exec"), _names)
    return []


def run(source: str, goes_on: bool) -> list[Output]:
    """A cell's outputs. One that `goes_on` past an error still defines what needs no JAX."""
    printed, outputs = io.StringIO(), list[Output]()
    try:
        statements = ast.parse(source.replace("\xa0", " "), "<cell>").body
    except SyntaxError as error:
        return [{"error": _described(error)}]
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        for statement in statements:
            try:
                outputs += _executed(
                    statement, statement is statements[-1] and source.rstrip()[-1] != ";"
                )
            except (Exception, SystemExit) as error:
                outputs.append({"error": _described(error)})
                if not goes_on:
                    break
    return [*[{"text": printed.getvalue()}] * bool(printed.getvalue()), *outputs]


def keep_verdicts(exercises: Mapping[str, Any]) -> None:
    if exercises:
        lazy.imported("tilexplore.site.verdicts:install")(exercises)


def _box(text: str) -> Session:
    """A link's text goes into the box as if typed, so it is never code, nor the name of a file."""
    session = Session(choose.explorer_for(FIRST_TEXT))
    session.enter({"text": text} if text != FIRST_TEXT else {})
    return session


def _spelt(session: Session) -> dict[str, str]:
    """Each setting that a link can hold, refused ones too."""
    controls = session.explorer.declared(session.refused)
    return {c.name: str(session.refused.get(c.name, c.value)) for c in controls if not c.is_action}


def open_link(link: Mapping[str, str]) -> Output:
    session = _box(link.get("text", FIRST_TEXT))
    # One setting may bring the control for the next.
    for name, text in link.items():
        kinds = {each.name: each.kind for each in session.explorer.declared(session.refused)}
        if name != "text" and _spelt(session).get(name, text) != text:
            with contextlib.suppress(ValueError):
                session.enter({name: int(text) if kinds[name] in ("slider", "timeline") else text})
    with contextlib.suppress(KeyError, ValueError):
        return PageWidget(session, None, tuple(map(int, link["pin"].split(","))))._output()
    return PageWidget(session, None, None)._output()


@functools.lru_cache(maxsize=1)
def _usual(text: str) -> dict[str, str]:
    return _spelt(_box(text))


def link_to(number: int, pin: Sequence[str] | None) -> dict[str, str]:
    """The text, and each setting that the text alone would not give."""
    now = _spelt(_pictures[number]._session)
    changed = {name: text for name, text in now.items() if _usual(now["text"]).get(name) != text}
    return {"text": now["text"], **changed, **({"pin": ",".join(pin)} if pin else {})}


_CALLS: dict[str, Any] = {f.__name__: f for f in (receive, run, keep_verdicts, open_link, link_to)}


def answer(message: str) -> list[str | bytes]:
    """The result of one call as JSON, and then the bytes that it refers to."""
    api.WIDGET = f"{__name__}:PageWidget"
    (name, *parameters), blobs, count = json.loads(message), list[bytes](), itertools.count()

    def apart(value: Any) -> Any:
        blobs.extend([value] * isinstance(value, bytes))
        return {"$blob": next(count)} if isinstance(value, bytes) else value.tolist()

    return [json.dumps(_CALLS[name](*parameters), default=apart), *blobs]
