"""`tx.Exercise`: a task, a judge of answers, hints and a solution."""

import contextlib
import html
import inspect
import re
import sys
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tilexplore.course import judging, pictures
from tilexplore.course.judging import Wrong
from tilexplore.course.pictures import Picture
from tilexplore.errors import Error, brief
from tilexplore.lazy import Missing
from tilexplore.maps.base import Map
from tilexplore.notation.read import as_map
from tilexplore.ui.api import widget_of
from tilexplore.ui.charts import GOOD, READ, WRITTEN


def _prose(text: str) -> str:
    """Only backticks mean anything."""
    return re.sub(r"`([^`\n]+)`", r"<code>\1</code>", html.escape(text))


def _box(color: str, inside: str) -> str:
    style = f"border-left: 4px solid {color}; padding: 4px 12px; margin: 6px 0; max-width: 60em"
    return f'<div class="tx-exercise" style="{style}">{inside}</div>'


def _spelt(solution: Any) -> str:
    if callable(solution) and not isinstance(solution, Map):
        with contextlib.suppress(OSError, TypeError):
            return re.sub(
                r"(:| ->) Any\b", "", textwrap.dedent(inspect.getsource(solution))
            ).strip()
    return str(solution) if isinstance(solution, Map) else repr(solution)


def _read(answer: Any, solution: Any) -> Any:
    """Layouts go in quotes, so people put numbers and lists in them too."""
    if isinstance(answer, str) and isinstance(solution, int | float | tuple | list | dict):
        answer = judging.literal(answer)
    if isinstance(solution, dict) and not isinstance(answer, dict):
        raise Error(f"Answer with a dict, as in {{name: value}}, and not {brief(answer, 50)}.")
    return sorted(answer) if isinstance(answer, set) and isinstance(solution, list) else answer


class Exercise:
    """An answer is right if it equals the `solution`: as a map, as a value, or on all `cases`.

    >>> column_major = Exercise("Lay out 2×3, column by column.", "(2,3):(1,2)")
    >>> column_major.check("f32[2,3]{0,1}")
    Right.
    >>> column_major.check("(2,3):(3,1)")
    Not yet. At (1, 0) yours gives 3 and the target 1.

    Or a `judge` decides: a function of the answer that gives None, or a `tx.Wrong`.
    """

    def __init__(
        self,
        task: str,
        solution: Any,
        *,
        hints: str | Sequence[str] = (),
        picture: Any = None,
        cases: Sequence[tuple[Any, ...]] = (),
        judge: Callable[[Any], Wrong | None] | None = None,
    ) -> None:
        listed = list(hints) if isinstance(hints, tuple | list) else [hints]
        if not all(isinstance(text, str) for text in (task, *listed)):
            raise Error(f"A task and its hints are text, but got {brief(task)} and {brief(hints)}.")
        self.task, self.solution, self.hints = task, solution, tuple(map(str, listed))
        self._picture = pictures.as_picture(picture)
        self._judge = self._usual_judge(cases) if judge is None else judge
        if not (verdict := self.check(solution)):
            raise Error(f"This exercise's own solution fails it: {verdict.reason}")

    def _usual_judge(self, cases: Any) -> Callable[[Any], Wrong | None]:
        solution = self.solution
        if isinstance(solution, str):
            with contextlib.suppress(Error):
                solution = as_map(solution)
        if isinstance(solution, Map):
            self._picture = self._picture or pictures.secret(solution)
            return lambda answer: judging.same_map(answer, solution)
        if not callable(solution):
            return lambda answer: judging.same_value(answer, solution)
        if not isinstance(cases, list | tuple) or {type(case) for case in cases} != {tuple}:
            raise Error(
                "To judge a function, give cases=, a list with a tuple of arguments for each call; "
                f"got {brief(cases)}."
            )
        return lambda answer: judging.same_function(answer, solution, cases)

    def _wrong(self, answer: Any) -> Wrong | None:
        try:
            found: Any = self._judge(_read(answer, self.solution))
        except Missing:  # which is no fault of the answer
            raise
        except Error as error:
            found = Wrong(str(error), getattr(error, "dma", None))
        except Exception as error:  # the answer may be any code at all
            found = Wrong(f"Trying it raised {type(error).__name__}: {error}")
        if found is None or (
            isinstance(found, Wrong) and found.reason is not None and str(found.reason)
        ):
            return found
        raise Error(f"A judge gives None, or tx.Wrong(reason), but this gave {brief(found)}.")

    def check(self, answer: Any) -> "Verdict":
        """Truthy if it is right. `...` stands for no answer yet."""
        if answer is ...:
            return Verdict(self, None, self._picture)
        if (found := self._wrong(answer)) is None:
            return Verdict(self, "", None)
        shown = None
        with contextlib.suppress(Error):  # an answer may be too wrong to draw
            shown = pictures.as_picture(found.picture)
            if shown:
                shown.explorer.scene()
            return Verdict(self, str(found.reason), shown or self._picture)
        return Verdict(self, str(found.reason), self._picture)

    def __repr__(self) -> str:
        return f"Exercise: {self.task}"

    def _html(self) -> str:
        folded = [
            (f"Hint {n}" if self.hints[1:] else "Hint", _prose(hint))
            for n, hint in enumerate(self.hints, 1)
        ]
        folded.append(("A solution", f"<pre>{html.escape(_spelt(self.solution))}</pre>"))
        details = "".join(f"<details><summary>{a}</summary>{b}</details>" for a, b in folded)
        return _box(READ, f"<p><b>Exercise.</b> {_prose(self.task)}</p>{details}")

    def _ipython_display_(self) -> None:
        self.check(...)._ipython_display_()

    def _display_(self) -> Any:
        return self.check(...)._display_()


@dataclass(frozen=True, repr=False)
class Verdict:
    """`reason` says what is wrong. It is empty for a right answer, and None for no answer."""

    _exercise: Exercise
    reason: str | None
    _picture: Picture | None

    def __bool__(self) -> bool:
        return self.reason == ""

    def __repr__(self) -> str:
        if self.reason is None:
            return repr(self._exercise)
        return f"Not yet. {self.reason}" if self.reason else "Right."

    @property
    def picture(self) -> Any:
        """A widget of the counterexample, or of the task; or None."""
        return self._picture and widget_of(*pictures.unaided(self._picture))

    def _html(self) -> str:
        text = self._exercise._html()
        if self.reason is not None:
            first, _, rest = self.reason.partition("\n")
            said = f"<b>Not yet.</b> {_prose(first)}" if self.reason else "<b>Right.</b>"
            more = f"<pre>{html.escape(rest)}</pre>" * bool(rest)
            text += _box(GOOD if self else WRITTEN, said + more)
        return text

    def _ipython_display_(self) -> None:
        from IPython.display import display

        show: Any = display
        show({"text/html": self._html(), "text/plain": repr(self)}, raw=True)
        if self._picture:
            show(self.picture)

    def _display_(self) -> Any:
        """What marimo shows. Only marimo calls this."""
        marimo = sys.modules["marimo"]
        return marimo.vstack([marimo.Html(self._html()), self.picture or ""])
