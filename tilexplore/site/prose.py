"""Markdown as nbconvert renders it, with maths that needs no script, and links to pages."""

import html
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

import bs4
from latex2mathml import converter
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath

Warn = Callable[[str], None]


class _Renderer(IPythonRenderer):
    """Writes maths as MathML, which browsers draw themselves."""

    warn: Warn

    def _mathml(self, tex: str, display: str) -> str:
        try:
            made = converter.convert(tex, display=display)
            unknown = re.search(r"<m[io][^>]*>(\\[A-Za-z]+)<", made)
        except Exception:  # it raises all kinds, on TeX that it cannot parse
            made, unknown = "", None
        if made and not unknown:
            return made
        self.warn(
            f"the maths {tex.strip()[:60]} stays as text"
            + (f": {unknown[1]} is not known" if unknown else "")
        )
        return f"<code>{html.escape(tex)}</code>"

    def inline_math(self, body: str) -> str:
        return self._mathml(body, "inline")

    def block_math(self, body: str) -> str:
        return self._mathml(body, "block")

    def latex_environment(self, name: str, body: str) -> str:
        is_plain = name.rstrip("*") in ("equation", "displaymath")
        return self._mathml(body if is_plain else rf"\begin{{{name}}}{body}\end{{{name}}}", "block")

    def block_mermaidjs(self, code: str) -> str:
        self.warn("a Mermaid diagram stays as text")
        return self.block_code(code)

    def _embed_image_or_attachment(self, src: str) -> str:
        name = unquote(src).removeprefix("attachment:")
        if src.startswith("attachment:") and name not in self.attachments:
            return src
        return super()._embed_image_or_attachment(src if urlsplit(src).netloc else unquote(src))


def _tidied(soup: bs4.BeautifulSoup, renderer: _Renderer, pages: Mapping[str, str]) -> None:
    """Comments may hold solutions. Scripts are not run, as JupyterLab runs none in Markdown."""
    for comment in soup.find_all(string=lambda text: isinstance(text, bs4.Comment)):
        comment.extract()
    for script in soup.find_all("script"):
        renderer.warn("a script in Markdown is shown as text")
        script.replace_with(str(script))
    for tag in soup.find_all(True):
        tag.attrs = {
            name: value
            for name, value in tag.attrs.items()
            if not name.startswith("on")
            and not str(value).strip().lower().startswith("javascript:")
        }
    for image in soup.select("img[src], iframe[src], video[src]"):
        image["src"] = source = renderer._embed_image_or_attachment(str(image["src"]))
        if not source.startswith("data:"):
            where = "needs the network" if urlsplit(source).netloc else "was not found"
            renderer.warn(f"{source[:80]} {where}")
    for link in soup.select("a[href]"):
        path, mark, anchor = str(link["href"]).partition("#")
        if (name := unquote(path).rpartition("/")[2]) in pages and not urlsplit(path).scheme:
            link["href"] = pages[name] + mark + anchor
        elif path and not urlsplit(path).scheme:
            renderer.warn(f"the link to {path[:80]} leads to no page of this site")


def rendered(
    source: str, attachments: Any, folder: str, pages: Mapping[str, str], warn: Warn
) -> str:
    """`pages` has the address of the page for each notebook's name."""
    renderer = _Renderer(escape=False, attachments=attachments, path=folder)
    renderer.warn = warn
    soup = bs4.BeautifulSoup(MarkdownWithMath(renderer=renderer).render(source), "html.parser")
    # Any sooner, nbconvert would close each HTML tag on the spot, and so empty it.
    renderer.embed_images = True
    _tidied(soup, renderer, pages)
    return str(soup)
