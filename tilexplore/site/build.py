"""Notebooks as a folder of web pages that need only static hosting, or not even that."""

import urllib.parse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pygments.formatters.html import HtmlFormatter
from tqdm import tqdm

from tilexplore import files as plain_files
from tilexplore.errors import Error
from tilexplore.site import front, running, verdicts
from tilexplore.site.converting import Lesson
from tilexplore.site.runtime import Runtime, runtime
from tilexplore.ui import files
from tilexplore.ui.render import assets, page

# A live page replaces this, once it is served.
_NOTICE = (
    "<aside data-status role=status>Pictures here have hover, timelines and stored settings. To "
    "type, drag a box or check an answer, open the lesson with <code>tilexplore lab</code>{}."
    "</aside>"
)


def _style() -> str:
    light, dark = (
        HtmlFormatter(style=name).get_style_defs(".highlight")
        for name in ("default", "github-dark")
    )
    return (
        f"{light}\n@media (prefers-color-scheme: dark) {{\n{dark}\n}}\n{assets.source('site.css')}"
    )


def _targets(folder: Path, stems: Sequence[str], *, overwrite: bool) -> list[Path]:
    return [files.target(folder / f"{s}.html", (".html",), overwrite=overwrite) for s in stems]


def _check_room(folder: Path, python: Runtime, *, overwrite: bool) -> None:
    for name, data in python.contents.items():
        with plain_files.writing(file := folder / name):
            if not overwrite and file.exists() and file.read_bytes() != data:
                raise Error(
                    f"{file} exists, and is not the one fetched. Move it, or pass --overwrite."
                )


def _live(lesson: Lesson, python: Runtime) -> dict[str, Any]:
    code = "".join(lesson.cells.values())
    exercises = {name: verdicts.judged(name) for name in verdicts.TRIED if name in code}
    return {"files": python.files, "cells": lesson.cells, "exercises": exercises}


def _pages(lessons: Mapping[str, Lesson], python: Runtime | None) -> list[str]:
    """The index, and then each lesson."""
    titles = {name: each.title for name, each in lessons.items()}
    notice = _NOTICE.format(", or these pages from a web server" if python else "")
    box, *shown = front.box() if python else ("",)
    title = front.TITLE if python else "Lessons"
    body = f"{notice}<main><h1>{title}</h1>{box}{front.contents(titles)}</main>"
    pages = [page.document(title, body, shown, _style(), live=python and {"files": python.files})]
    names = ["", *lessons, ""]
    for before, lesson, after in zip(names, lessons.values(), names[2:], strict=False):
        links = [
            front.link(before, f"← {titles[before]}") if before else "<span></span>",
            front.link("index.html", "All lessons"),
            front.link(after, f"{titles[after]} →") if after else "<span></span>",
        ]
        nav, live = (
            f"<nav>{''.join(links)}</nav>",
            _live(lesson, python) if python and lesson.cells else None,
        )
        body = f"{nav}{notice * bool(lesson.cells)}<main>{lesson.body}</main>{nav}"
        pages.append(page.document(lesson.title, body, lesson.pictures, _style(), live=live))
    return pages


def write_site(
    folder: Path, paths: Sequence[Path], *, overwrite: bool = False, live: bool = False
) -> Path:
    """Run each notebook, and write its page. Gives the index. If one fails, nothing is written."""
    notebooks, stems = list(map(running.read, paths)), ["index", *(each.stem for each in paths)]
    if len({stem.lower() for stem in stems}) < len(stems):
        raise Error(f"Pages are named after notebooks, but {', '.join(stems)} clash. Rename one.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"Cannot make {folder}: {error.strerror}. Name another folder.") from None
    _targets(folder, stems, overwrite=overwrite)
    if python := runtime() if live else None:
        _check_room(folder, python, overwrite=overwrite)
    addresses, lessons = {each.name: f"{urllib.parse.quote(each.stem)}.html" for each in paths}, {}
    for path, notebook in tqdm(
        list(zip(paths, notebooks, strict=True)), unit="lesson", disable=None
    ):
        running.run(path, notebook)
        lessons[addresses[path.name]] = Lesson(path).convert(notebook, addresses)
    pages = _pages(lessons, python)
    # Asked again, as a page may have been edited in the minutes that the notebooks ran.
    targets = _targets(folder, stems, overwrite=overwrite)
    for name, data in python.contents.items() if python else ():
        with plain_files.writing(file := folder / name):
            file.parent.mkdir(parents=True, exist_ok=True)
        plain_files.write(file, data)
    for file, text in zip(targets, pages, strict=True):
        files.write(file, text.encode())
    return targets[0]
