"""A notebook that has been run, as the body of a page. nbconvert does the rendering."""

import functools
import html
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import bs4
import jinja2
import nbformat
from nbconvert import HTMLExporter
from traitlets.config import Config

from tilexplore.machines import DATA
from tilexplore.site import boxes
from tilexplore.site.maths import Maths
from tilexplore.site.prose import Prose
from tilexplore.ui.render import frames, page

SHOWN = ("text/html", "text/markdown", "image/svg+xml", "text/latex", "image/png", "image/jpeg")
# Jupyter Book's tags, in both of their spellings.
_REMOVING = {
    option: {f"remove{dash}{word}" for dash in "-_"}
    for option, word in {
        "remove_cell_tags": "cell",
        "remove_input_tags": "input",
        "remove_all_outputs_tags": "output",
    }.items()
}


@dataclass
class Lesson:
    """The page of one notebook: its `title`, its `body`, and the stored `pictures` in that.

    `cells` has the source of each code cell that is shown, by its number.
    """

    path: Path
    title: str = ""
    body: str = ""
    pictures: list[Any] = field(default_factory=list)
    cells: dict[int, str] = field(default_factory=dict)
    _maths: Maths = field(default_factory=Maths)

    def warn(self, number: int | None, text: str) -> None:
        place = self.path.name + (f", cell {number}" if number else "")
        print(f"tilexplore: warning: in {place}, {text}.", file=sys.stderr)

    def _prose(self, cell: Any, pages: Mapping[str, str]) -> Prose:
        warn = functools.partial(self.warn, cell.metadata.number)
        return Prose(str(self.path.parent), cell.get("attachments", {}), pages, self._maths, warn)

    def _shown(self, data: dict[str, Any], prose: Prose) -> Iterator[dict[str, Any]]:
        if boxes.MIME_TYPE in data:
            for each in data[boxes.MIME_TYPE]:
                is_markup = isinstance(each, str)
                yield from [{"text/html": each}] if is_markup else self._shown(each, prose)
        elif picture := data.get(frames.MIME_TYPE):
            self.pictures.append(picture)
            caption = f"<figcaption data-title>{html.escape(picture['title'])}</figcaption>"
            yield {"text/html": f"<figure>{caption}{page.PLACE}</figure>"}
        elif "text/html" in data:
            yield {"text/html": prose.html(data["text/html"])}
        elif gif := data.get("image/gif"):
            yield {
                "text/html": f'<img alt="A figure" src="data:image/gif;base64,{html.escape(gif)}">'
            }
        elif (kinds := data.keys() - {"text/plain"}) and kinds.isdisjoint(SHOWN):
            what = "a widget" if "widget" in min(kinds) else min(kinds)
            prose.warn(f"an output is {what}, which a page cannot show")
            text = html.escape(f"Not shown, as it is {what}: {str(data.get('text/plain'))[:200]}")
            yield {"text/html": f'<p class="unshown">{text}</p>'}
        else:
            yield data

    def _outputs(self, cell: Any, prose: Prose, *, is_secret: bool) -> Iterator[Any]:
        for output in cell.outputs:
            if is_secret and output.get("name") == "stderr":
                prose.warn("what went to stderr is left out, as it may quote the hidden code")
            elif "data" not in output:
                yield output
            for data in self._shown(output.data, prose) if "data" in output else ():
                yield nbformat.from_dict(
                    {"output_type": "display_data", "data": data, "metadata": {}}
                )

    def _check_anchors(self, soup: bs4.BeautifulSoup) -> None:
        known = {
            unquote(str(each.get("id") or each["name"])) for each in soup.select("[id], a[name]")
        }
        for link in soup.select("a[href^='#']:not(.anchor-link)"):
            if (anchor := unquote(str(link["href"]))[1:]) and anchor not in known:
                self.warn(None, f"the link to #{anchor[:80]} leads to no heading")

    def convert(self, notebook: Any, pages: Mapping[str, str]) -> "Lesson":
        for number, cell in enumerate(notebook.cells, 1):
            tags, cell.metadata.number = set(cell.metadata.get("tags", ())), number
            no_cell, no_input, no_output = (bool(tags & each) for each in _REMOVING.values())
            if cell.cell_type == "raw" and not no_cell:
                self.warn(number, "a raw cell is left out")
            elif cell.cell_type == "code" and not no_cell:
                outputs = self._outputs(cell, self._prose(cell, pages), is_secret=no_input)
                cell.outputs = [] if no_output else list(outputs)
                self.cells |= {} if no_input or no_output else {number: cell.source}

        @jinja2.pass_context
        def markdown(context: Any, source: str) -> str:
            return self._prose(context["cell"], pages).markdown(source)

        config = Config(
            TagRemovePreprocessor={"enabled": True, **_REMOVING},
            NbConvertBase={"display_data_priority": [*SHOWN, "text/plain"]},
            TemplateExporter={"exclude_raw": True},
        )
        template = (DATA / "lesson.html.j2").read_text("utf-8")
        exporter = HTMLExporter(
            config=config, raw_template=template, filters={"markdown2html": markdown}
        )
        body, _ = exporter.from_notebook_node(notebook)
        soup = bs4.BeautifulSoup(body, "html.parser")
        self._check_anchors(soup)
        for formula in soup.select("h1 math"):
            formula.replace_with(str(formula.get("alttext", "")).strip("$"))
        heading = soup.h1 and soup.h1.get_text().removesuffix("¶").strip()
        self.title = heading or notebook.metadata.get("title") or self.path.stem
        self.body = body.replace('<div data-picture=""></div>', page.PLACE)
        return self
