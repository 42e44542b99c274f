"""Notebooks as a folder of web pages that need no kernel and no network."""

import html
import os
import re
import tempfile
import urllib.parse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import mistune
import nbclient
import nbformat
from jupyter_client.kernelspec import NoSuchKernel
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers.python import PythonLexer
from tqdm import tqdm

from tilexplore.errors import Error
from tilexplore.ui import files
from tilexplore.ui.render import assets, frames, page

CELL_SECONDS = 600
_NOTICE = (
    "Pictures here have hover, timelines and stored slider settings. Moving one control may put "
    "another back. To type, drag a box or check an answer, open the lesson with "
    "<code>tilexplore lab</code>."
)


def _page_name(notebook: str) -> str:
    return urllib.parse.quote(Path(notebook).stem) + ".html"


class _Prose(mistune.HTMLRenderer):
    """HTML in the text stays text, and a link to a notebook leads to its page."""

    def link(self, text: str, url: str, title: str | None = None) -> str:
        is_lesson = url.endswith(".ipynb") and ":" not in url
        return super().link(text, url.removesuffix("ipynb") + "html" if is_lesson else url, title)


_markdown = mistune.create_markdown(renderer=_Prose(escape=True), plugins=["table"])


def _style() -> str:
    light, dark = (
        HtmlFormatter(style=name).get_style_defs(".highlight")
        for name in ("default", "github-dark")
    )
    return (
        f"{light}\n@media (prefers-color-scheme: dark) {{\n{dark}\n}}\n{assets.source('site.css')}"
    )


def _read(path: Path) -> Any:
    try:
        notebook = nbformat.reads(path.read_text("utf-8-sig"), as_version=4)
        nbformat.validate(notebook)
    except Exception as error:  # nbformat raises all kinds, on JSON that is no notebook
        reason = getattr(error, "strerror", "it is not a valid notebook")
        raise Error(f"Cannot read {path}: {reason}. Give .ipynb files.") from None
    return notebook


def _run(path: Path, notebook: Any) -> None:
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = []
    is_shipped = path.parent == assets.shipped("_notebooks", "notebooks")
    client = nbclient.NotebookClient(
        notebook, timeout=CELL_SECONDS, kernel_name="python3", extra_arguments=["--log-level=ERROR"]
    )
    try:
        with tempfile.TemporaryDirectory() as scratch:
            client.execute(
                cwd=scratch if is_shipped else str(path.parent),
                env=os.environ | {frames.WANTED: "1"},
            )
    except CellExecutionError as error:
        code = enumerate((cell for cell in notebook.cells if cell.cell_type == "code"), 1)
        number, failure = [
            (n, each) for n, cell in code for each in cell.outputs if "ename" in each
        ][-1]
        raise Error(
            f"{path} stops at {failure.ename}: {failure.evalue}\nMend its code cell {number}."
        ) from error
    except (CellTimeoutError, DeadKernelError, NoSuchKernel) as error:
        raise Error(f"{path} did not run to its end: {error}") from None


def _output(output: Mapping[str, Any], pictures: list[Any]) -> str:
    data = output.get("data", {})
    if picture := data.get(frames.MIME_TYPE):
        pictures.append(picture)
        caption = html.escape(picture["title"])
        return f"<figure><figcaption>{caption}</figcaption>{page.PLACE}</figure>"
    if "image/png" in data:
        return f'<img alt="A figure" src="data:image/png;base64,{html.escape(data["image/png"])}">'
    if "text/html" in data:
        return str(data["text/html"])
    text = output.get("text") or data.get("text/plain") or output.get("evalue", "")
    return f'<pre class="output">{html.escape(text)}</pre>'


def _title(path: Path, notebook: Any) -> str:
    texts = (cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    found = re.search(r"^# +(.+)", "\n".join(texts), re.MULTILINE)
    return found[1].strip() if found else path.stem


def _link(name: str, text: str) -> str:
    return f'<a href="{name}">{html.escape(text)}</a>'


def _lesson(title: str, notebook: Any, links: Sequence[str]) -> str:
    parts: list[str] = []
    pictures: list[Any] = []
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            parts.append(str(_markdown(cell.source)))
        elif cell.cell_type == "code":
            parts.append(highlight(cell.source, PythonLexer(), HtmlFormatter()))
            parts += (_output(each, pictures) for each in cell.outputs)
    nav = f"<nav>{''.join(links)}</nav>"
    body = f"{nav}<aside>{_NOTICE}</aside><main>{''.join(parts)}</main>{nav}"
    return page.document(title, body, pictures, _style())


def _targets(folder: Path, stems: Sequence[str], *, overwrite: bool) -> list[Path]:
    return [files.target(folder / f"{s}.html", (".html",), overwrite=overwrite) for s in stems]


def write_site(folder: Path, paths: Sequence[Path], *, overwrite: bool = False) -> Path:
    """Run each notebook, and write its page. Gives the index. If one fails, nothing is written."""
    notebooks, stems = list(map(_read, paths)), ["index", *(each.stem for each in paths)]
    if len({stem.lower() for stem in stems}) < len(stems):
        raise Error(f"Pages are named after notebooks, but {', '.join(stems)} clash. Rename one.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"Cannot make {folder}: {error.strerror}. Name another folder.") from None
    _targets(folder, stems, overwrite=overwrite)
    for path, notebook in tqdm(
        list(zip(paths, notebooks, strict=True)), unit="lesson", disable=None
    ):
        _run(path, notebook)
    titles, names = list(map(_title, paths, notebooks)), [_page_name(each.name) for each in paths]
    lessons = []
    for n, notebook in enumerate(notebooks):
        links = [
            _link(names[n - 1], f"← {titles[n - 1]}") if n else "<span></span>",
            _link("index.html", "All lessons"),
            _link(names[n + 1], f"{titles[n + 1]} →") if names[n + 1 :] else "<span></span>",
        ]
        lessons.append(_lesson(titles[n], notebook, links))
    items = "".join(f"<li>{link}</li>" for link in map(_link, names, titles))
    body = f'<main><h1>Layouts and tiling</h1><ul class="contents">{items}</ul></main>'
    index = page.document("Layouts and tiling", f"{body}<aside>{_NOTICE}</aside>", [], _style())
    # Asked again, as a page may have been edited in the minutes that the notebooks ran.
    targets = _targets(folder, stems, overwrite=overwrite)
    for file, text in zip(targets, [index, *lessons], strict=True):
        files.write(file, text.encode())
    return targets[0]
