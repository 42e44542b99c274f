"""TeX in a notebook's text as MathML, which browsers draw with no script or network."""

import html
import re
from collections.abc import Callable
from dataclasses import dataclass, field

from latex2mathml import converter

# What JupyterLab takes for maths. Markdown doubles the backslash of \( and \[.
PATTERN = r"""
      \$\$(?P<block>.+?)\$\$ | \\\\\[(?P<bracketed>.+?)\\\\\]
    | (?P<environment>\\begin\{(?P<name>[a-z]+\*?)\}.+?\\end\{(?P=name)\})
    | (?<![\\$])\$(?P<inline>(?:[^$\\\n]|\\.|\n(?![ \t]*\n))++)\$ | \\\\\((?P<round>.+?)\\\\\)
"""
_BRACED = r"\{[^{}]*+\}"
for _ in range(4):
    _BRACED = rf"\{{(?:[^{{}}]|{_BRACED})*+\}}"
_MACRO = re.compile(rf"\\(?:re)?newcommand\s*\{{?\\\w+\}}?(?:\[\d\])?\s*{_BRACED}")
# JupyterLab numbers no equation, so the environments that align all look alike.
_ALIGNING = re.compile(r"(\\begin|\\end)\{(?:align|aligned|split|eqnarray|gather|gathered)\*?\}")
_UNSEEN = re.compile(r"\\label\{[^{}]*\}|\\(?:begin|end)\{(?:equation|displaymath)\*?\}|(?<!\\)%.*")


@dataclass
class Maths:
    """The maths of one notebook, whose `macros` hold from their cell on."""

    macros: list[str] = field(default_factory=list)

    def markup(self, found: re.Match[str], warn: Callable[[str], None]) -> str:
        is_inline = bool(found["inline"] or found["round"])
        kinds = ("block", "bracketed", "environment", "inline", "round")
        tex = _UNSEEN.sub("", next(filter(None, found.group(*kinds))))
        self.macros += _MACRO.findall(tex)
        if not (tex := _ALIGNING.sub(r"\1{align*}", _MACRO.sub("", tex)).strip()):
            return ""
        try:
            made = converter.convert(
                "".join([*self.macros, tex]), display="inline" if is_inline else "block"
            )
        except Exception:  # it raises all kinds, on TeX that it cannot parse
            made = ""
        unknown = re.search(r"<m[io][^>]*>(\\[A-Za-z]+|&)<", made)
        if made and not unknown:
            return made.replace("\\_", "_")
        why = f": {unknown[1]} is not known" if unknown else ""
        warn(f"the maths {' '.join(tex.split())[:60]} stays as text{why}")
        return f"<code>{html.escape(found[0])}</code>"
