"""A notebook's Markdown and HTML for a page: with maths and images in it, and comments out."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

import bs4
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath

from tilexplore.site.maths import PATTERN, Maths

# As in JupyterLab, maths is lifted out first, so that Markdown sees none of its stars and bars.
_LIFTED = re.compile(
    rf"""(?P<code>(?P<fence>`++|~~~++).*?(?<!`)(?P=fence)(?!`)) | (?P<comment><!--.*?(?:-->|\Z))
    | (?P<fold>(?<=\S)[ ]*+(?=<details)) | {PATTERN}""",
    re.VERBOSE | re.DOTALL,
)
_MARK = re.compile(r"@@(\d+)@@")
_VERBATIM = ("code", "pre", "script", "style")


def _parsed(markup: str) -> bs4.BeautifulSoup:
    return bs4.BeautifulSoup(markup, "html.parser")


@dataclass
class Prose:
    """The text of one cell. `pages` has the address of the page for each notebook's name."""

    folder: str
    attachments: Any
    pages: Mapping[str, str]
    maths: Maths
    warn: Callable[[str], None]

    def markdown(self, source: str) -> str:
        """Its scripts are not run, as JupyterLab runs none in Markdown."""
        lifted = list[re.Match[str]]()
        if re.search(r"^(```|~~~)mermaid", source, re.MULTILINE):
            self.warn("a Mermaid diagram stays as text")
        text = _lift(re.sub(r"(?m)^(```|~~~)mermaid", r"\1", source), lifted)
        renderer = _Renderer(escape=False, attachments=self.attachments)
        soup = _parsed(MarkdownWithMath(renderer=renderer).render(text))
        for script in soup.find_all("script"):
            self.warn("a script in Markdown is shown as text")
            script.replace_with(str(script))
        for tag in soup.find_all(True):
            tag.attrs = {
                name: value
                for name, value in tag.attrs.items()
                if not name.startswith("on")
                and not str(value).strip().lower().startswith("javascript:")
            }
        return self._finished(soup, lifted)

    def html(self, markup: str) -> str:
        soup, lifted = _parsed(markup), list[re.Match[str]]()
        for text in soup.find_all(string=re.compile(r"\$|\\begin")):
            if type(text) is bs4.element.NavigableString and not text.find_parent(_VERBATIM):
                text.replace_with(_lift(text, lifted))
        return self._finished(soup, lifted)

    def _finished(self, soup: bs4.BeautifulSoup, lifted: list[re.Match[str]]) -> str:
        def source(mark: re.Match[str]) -> str:
            return lifted[int(mark[1])][0] if int(mark[1]) < len(lifted) else mark[0]

        for comment in soup.find_all(string=lambda text: isinstance(text, bs4.Comment)):
            comment.extract()
        for tag, name in [(each, name) for each in soup.find_all(True) for name in each.attrs]:
            if isinstance(value := tag[name], str) and _MARK.search(value := unquote(value)):
                tag[name] = _MARK.sub(source, value).replace(" ", "-" if name == "id" else " ")
        for text in soup.find_all(string=_MARK):
            parts: list[Any] = re.split(r"(@@\d+@@)", text)
            for n, part in enumerate(parts):
                if (mark := _MARK.fullmatch(part)) and int(mark[1]) < len(lifted):
                    is_code = text.find_parent(_VERBATIM)
                    parts[n] = source(mark) if is_code else self._formula(lifted[int(mark[1])])
            text.replace_with(*parts)
        self._embed(soup)
        self._link(soup)
        return str(soup)

    def _formula(self, found: re.Match[str]) -> bs4.BeautifulSoup:
        soup = _parsed(self.maths.markup(found, self.warn))
        if soup.math:
            soup.math["alttext"] = found[0]
        return soup

    def _embed(self, soup: bs4.BeautifulSoup) -> None:
        files = _Renderer(attachments=self.attachments, embed_images=True, path=self.folder)
        for each in soup.select(":is(img, iframe, video, audio, source)[src]"):
            each["src"] = source = files._embed_image_or_attachment(str(each["src"]))
            if not source.startswith("data:"):
                is_remote = urlsplit(source).netloc
                where = "needs the network" if is_remote else "is not in the notebook's folder"
                self.warn(f"{source[:80]} {where}")

    def _link(self, soup: bs4.BeautifulSoup) -> None:
        for link in soup.select("a[href]"):
            path, mark, anchor = str(link["href"]).partition("#")
            name, is_own = unquote(path).rpartition("/")[2], not urlsplit(path).scheme
            if is_own and name in self.pages:
                link["href"] = self.pages[name] + mark + anchor
            elif is_own and path:
                self.warn(f"the link to {path[:80]} leads to no page of this site")


def _lift(text: str, lifted: list[re.Match[str]]) -> str:
    """With a mark for each formula. A comment goes whole, as it may hold a solution."""

    def replaced(found: re.Match[str]) -> str:
        if found["code"] or found["comment"]:
            return found["code"] or ""
        if found["fold"] is not None:  # which a paragraph would close
            return "\n\n"
        lifted.append(found)
        return f"@@{len(lifted) - 1}@@"

    return _LIFTED.sub(replaced, text)


class _Renderer(IPythonRenderer):
    """Finds a file whose name has spaces, and leaves a missing attachment for a warning."""

    def _embed_image_or_attachment(self, src: str) -> str:
        name = unquote(src).removeprefix("attachment:")
        if src.startswith("attachment:") and name not in self.attachments:
            return src
        return super()._embed_image_or_attachment(src if urlsplit(src).netloc else unquote(src))
