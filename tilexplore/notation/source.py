"""Pasted text, with what surrounds the layout blanked out, so that columns stay where they were."""

import re
import unicodedata
from dataclasses import dataclass

from tilexplore import limits
from tilexplore.errors import Error

_LOOKALIKES = {
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-"),
    **dict.fromkeys("\u201c\u201d", '"'),
    **dict.fromkeys("\u2018\u2019", "'"),
    **dict.fromkeys("\u2218\u25e6\u25cb", "o"),
    "\u27e8": "<",
    "\u27e9": ">",
}
_UNUSUAL = re.compile(r"[^ -~\r\n]")
_NOISE = re.compile(
    r"""
      \x1b\[[0-9;]*m                                    # terminal colours
    | ```[A-Za-z][\w+]*(?=[ \t]*[\r\n]) | `                 # Markdown
    | //[^\r\n]* | /\*.*?(\*/|\Z) | (?<!\S)\#[ ][^\r\n]*  # comments
    | \\(?=[\r\n])                                      # continued lines
    | \A\s*[\[(][A-Za-z][\w .:-]{0,40}[\])](?=[ ]+[A-Za-z]\w*\s*[:=])  # a log's prefix
    | \A\s*(>>>|>\?\?|>(?=[ ])|\$(?=[ ]))               # prompts
    | (?<=\n)[ \d]*\r?\n[ ]*\+-{2,}.*                   # the table of CuTe's print_layout
    """,
    re.VERBOSE | re.DOTALL,
)
_MAPPING_NOISE = re.compile(r"\x1b\[[0-9;]*m|```\w*|`|//[^\r\n]*|/\*.*?(\*/|\Z)", re.DOTALL)
# In Python, // divides if a value stands on each side of it, and # always starts a comment.
_PYTHON_NOISE = re.compile(
    r"(?P<kept>(?<=[\w)])[ ]*//[ ]*[\w(][\w.]*+(?=[ ]*[-+*/,)\]\r\n]))|\#[^\r\n]*|"
    + _NOISE.pattern,
    _NOISE.flags,
)
_FLOOR_DIVISION = re.compile(r"\w *(//) *(\d+|\{\w+\}) *([,\]%#/=]|\Z)")
MAPPING = re.compile(r"\b(m|axes)\s*!\s*\[")
TMA_DUMP = re.compile(r"globalDim\b|tileShapes:|TMA Desc Addr|tmaFormat:")
# A name, then ":" or "=". In `_8:_1`, `f32[2]{0:` and `ptr o 8:1` the colon is the layout's own.
_LABEL = re.compile(r"""\s*(?!_-?\d)(?=[^\W\d]|[%!])(?:(?!\bo\b)[^:=<>{}"']){1,80}[:=](?!:)""")
# Words alone are a label too, where a whole layout follows them.
_TREE = r"[-\d_(?][-\d_(),@?\s]*+"
_WORDS = re.compile(
    rf"""\s*+(\[\w+\]:|[A-Za-z](\ o\ [A-Za-z])+:|typedef\b
    | (?:(?!o\b|ArithTuple)[A-Za-z][\w.]*+\s++){{1,4}}
      (?={_TREE}:\s*+{_TREE}(\Z|o\b)|Sw?<|\w*ptr\[))""",
    re.VERBOSE,
)
_FIELD = re.compile(r"\s*([\w.]*\.)?(shape|sizes?|strides?|dtype)(\(\))?\s*[:=]", re.IGNORECASE)
NAMES_STRIDES = re.compile(r"torch\.Size|\bstrides?\b(\(\))?\s*[:=(\[]", re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    """Pasted text, cleaned for parsing.

    `text` has the length of `original`, and blanks where there is nothing to read.
    """

    original: str
    text: str

    def error(self, position: int, problem: str) -> Error:
        """A refusal that points at a character."""
        before = re.split(r"\r\n|\r|\n", self.original[:position])
        after = re.split(r"[\r\n]", self.original[position:], maxsplit=1)[0]
        left = before[-1] if len(before[-1]) <= 60 else "…" + before[-1][-59:]
        right = after if len(after) <= 30 else after[:29] + "…"
        shown = "".join(c if c.isprintable() else " " for c in left + right)
        place = f"line {len(before)}, column" if len(before) > 1 else "column"
        return Error(
            f"At {place} {len(before[-1]) + 1}: {problem}\n  {shown}\n  {' ' * len(left)}^"
        )

    def only(self, pattern: re.Pattern[str], what: str) -> "Source":
        """With all blanked out but the one match, as of a print among other lines."""
        found = list(pattern.finditer(self.text))
        if len(found) > 1:
            raise Error(
                f"This text has {len(found)} {what}. "
                "tx.explore(text) opens them all, and tx.layouts(text) lists them."
            )
        return Source(self.original, " " * found[0].start() + found[0][0]) if found else self


def end_of(text: str, start: int, brackets: str = "<>") -> int:
    """Where the name that starts here ends, or else the brackets that follow it."""
    head = re.compile(rf"[#!]?[\w.]+(\s*[{brackets[0]}])?").match(text, start)
    if head is None or head[1] is None:
        return head.end() if head else start
    depth = 1
    for bracket in re.compile(f"[{brackets}]").finditer(text, head.end()):
        depth += 1 if bracket[0] == brackets[0] else -1
        if not depth:
            return bracket.end()
    return len(text)


def _normalized(character: str) -> str:
    if character in "\r\n\x1b":
        return character
    if character.isspace() or unicodedata.category(character) == "Cf":
        return " "
    # Full-width forms read as ASCII; superscripts and the like do not, as 2² is not 22.
    if "\uff01" <= character <= "\uff5e":
        return unicodedata.normalize("NFKC", character)
    return _LOOKALIKES.get(character, character)


def normalized(text: str) -> str:
    """With plain characters for their look-alikes, each where it was."""
    return _UNUSUAL.sub(lambda found: _normalized(found[0]), text)


def _blank(text: str, start: int, stop: int) -> str:
    return text[:start] + " " * (stop - start) + text[stop:]


def clean(
    original: str, *, is_mapping: bool = False, is_labelled: bool = True, is_python: bool = False
) -> Source:
    """In a mapping, # pads and = resizes, so neither starts a comment or ends a label.

    In Python, // divides.

    >>> clean("sA: `(4,8):(1,4)`;").text
    '     (4,8):(1,4)  '
    """
    if len(original) > limits.TEXT_LENGTH:
        raise Error(
            f"The text has {len(original):,} characters, and the limit is {limits.TEXT_LENGTH:,}. "
            "Paste the layout alone, or give a whole dump to tx.explore or tx.layouts."
        )
    plain = normalized(original)
    is_mapping = is_mapping or bool(MAPPING.search(plain))
    if is_mapping and (floor := _FLOOR_DIVISION.search(plain)):
        problem = "a mapping divides with /, and // would start a comment. Write /."
        raise Source(original, plain).error(floor.start(1), problem)
    noise = _MAPPING_NOISE if is_mapping else _PYTHON_NOISE if is_python else _NOISE
    text = noise.sub(lambda found: found.groupdict().get("kept") or " " * len(found[0]), plain)
    for _ in range(4 if is_labelled and not is_mapping else 0):
        text = text.rstrip(" \r\n;,.").ljust(len(original))
        body, start = text.strip(), len(text) - len(text.lstrip())
        label = _WORDS.match(text) or _LABEL.match(text)
        if body.startswith("typedef ") and (name := re.search(r"(?<=[>)\s])\w+\Z", body)):
            text = _blank(text, start + name.start(), len(text))
        if len(body) > 1 and body[0] == body[-1] and body[0] in "\"'":
            text = _blank(_blank(text, 0, start + 1), start + len(body) - 1, len(text))
        elif label and not _is_content(text, label.end()):
            text = _blank(text, 0, label.end())
    source = Source(original, text)
    depth = 0
    for bracket in re.finditer(r"[(\[<{]|[)\]}]|(?<!-)>", text):
        depth = depth + 1 if bracket[0] in "([<{" else max(depth - 1, 0)
        if depth > limits.NESTING:
            raise source.error(bracket.start(), f"brackets may nest {limits.NESTING} deep at most.")
    if long := re.search(r"(?<![\w.])_?\d{20}|(?<=\dx)\d{20}|\d{100}", text):
        raise source.error(long.start(), "this number is past the limit of 2**62.")
    return source


def _is_content(text: str, end: int) -> bool:
    """Whether what looks like a label is inside brackets, or part of `shape=..., strides=...`."""
    if text.count("(", 0, end) != text.count(")", 0, end):
        return True
    if "torch.Size" in text[:end] or NAMES_STRIDES.search(text, 0, end):
        return True
    return bool(_FIELD.match(text) and NAMES_STRIDES.search(text))
