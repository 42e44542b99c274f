"""The statement of a kernel's source that a site lies in."""

import ast
import contextlib
import functools
import linecache

from tilexplore.ir.sites import Site


@functools.lru_cache(maxsize=16)
def _statements(source: str) -> dict[int, tuple[int, str]]:
    """By line: where the innermost statement there starts, and its text or its heading."""
    found: dict[int, tuple[int, str]] = {}
    lines = source.split("\n")
    with contextlib.suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.stmt):
                last = node.body[0].lineno - 1 if hasattr(node, "body") else node.end_lineno
                numbers = range(node.lineno, max(last or 0, node.lineno) + 1)
                rows = [lines[n - 1].strip() for n in numbers]
                text = " ".join(row for row in rows if not row.startswith("#"))
                text = text.replace("( ", "(").replace(" )", ")") if rows[1:] else text
                found |= dict.fromkeys(numbers, (node.lineno, text))
    return found


def statement_at(site: Site) -> tuple[int, str]:
    """Its first line, and its text; which is empty if Python does not have the source."""
    known = _statements("".join(linecache.getlines(site.file)))
    return known.get(site.line, (site.line, site.text))
