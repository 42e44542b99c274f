"""A notebook that has been run, as the body of a page. nbconvert does the rendering."""

import html
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import bs4
import jinja2
import nbformat
from nbconvert import HTMLExporter
from traitlets.config import Config

from tilexplore.machines import DATA
from tilexplore.site import boxes, prose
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

    def warn(self, number: int, text: str) -> None:
        print(f"tilexplore: warning: in {self.path.name}, cell {number}, {text}.", file=sys.stderr)

    def _shown(self, data: dict[str, Any], number: int) -> Iterator[dict[str, Any]]:
        if boxes.MIME_TYPE in data:
            for each in data[boxes.MIME_TYPE]:
                yield from self._shown(each, number)
        elif picture := data.get(frames.MIME_TYPE):
            self.pictures.append(picture)
            caption = f"<figcaption data-title>{html.escape(picture['title'])}</figcaption>"
            yield {"text/html": f"<figure>{caption}{page.PLACE}</figure>"}
        elif (kinds := data.keys() - {"text/plain"}) and kinds.isdisjoint(SHOWN):
            what = "a widget" if "widget" in min(kinds) else min(kinds)
            self.warn(number, f"an output is {what}, which a page cannot show")
            text = html.escape(f"Not shown, as it is {what}: {str(data.get('text/plain'))[:200]}")
            yield {"text/html": f'<p class="unshown">{text}</p>'}
        else:
            yield data

    def _outputs(self, cell: Any, number: int) -> Iterator[Any]:
        for output in cell.outputs:
            if "data" not in output:
                yield output
                continue
            for data in self._shown(output.data, number):
                yield nbformat.from_dict(
                    {"output_type": "display_data", "data": data, "metadata": {}}
                )

    def convert(self, notebook: Any, pages: Mapping[str, str]) -> "Lesson":
        for number, cell in enumerate(notebook.cells, 1):
            tags, cell.metadata.number = set(cell.metadata.get("tags", ())), number
            no_cell, no_input, no_output = (bool(tags & each) for each in _REMOVING.values())
            if cell.cell_type == "raw" and not no_cell:
                self.warn(number, "a raw cell is left out")
            elif cell.cell_type == "code" and not no_cell:
                cell.outputs = [] if no_output else list(self._outputs(cell, number))
                self.cells |= {} if no_input or no_output else {number: cell.source}

        @jinja2.pass_context
        def markdown(context: Any, source: str) -> str:
            cell, folder = context["cell"], str(self.path.parent)
            return prose.rendered(
                source,
                cell.get("attachments", {}),
                folder,
                pages,
                lambda text: self.warn(cell.metadata.number, text),
            )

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
        heading = soup.h1 and soup.h1.get_text().removesuffix("¶").strip()
        self.title = heading or notebook.metadata.get("title") or self.path.stem
        self.body = body.replace('<div data-picture=""></div>', page.PLACE)
        return self
