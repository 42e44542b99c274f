"""Whether text is a whole dump, or one layout with things round it."""

import contextlib
import re
from collections.abc import Mapping
from typing import Any

from tilexplore import files, limits
from tilexplore.dumps import read
from tilexplore.dumps.found import Dump
from tilexplore.dumps.shardings import MODULE
from tilexplore.errors import Error
from tilexplore.notation import xla
from tilexplore.notation.parsing import MissingValues
from tilexplore.notation.read import layout
from tilexplore.notation.source import TMA_DUMP

# One line of these may hold several layouts.
_OF_SEVERAL = re.compile(r"[\r\n]|->|[sS]harding|devices=|\d@[A-Za-z(]|[=(] ?\(?[a-z]+\d+\w*\[")


def _is_one_layout(text: str, options: Mapping[str, Any]) -> bool:
    if xla.SHARDING.search(text) and xla.RESULTS.search(text):  # a layout, and its sharding
        return False
    with contextlib.suppress(Error):
        try:
            layout(text, options.get("shape"), options.get("dtype"), values=options.get("values"))
        except MissingValues:
            return len(read.dump_of(text).layouts) < 2
        return True
    return False


def dump_in(text: str, options: Mapping[str, Any], title: str = "") -> Dump | None:
    """A short text with nothing readable in it is more likely one layout with a typo."""
    is_long = len(text) > limits.TEXT_LENGTH
    if options.keys() - {"line"} and not is_long:  # which a dump's picture then refuses by name
        is_several = not _is_one_layout(text, options) and len(read.dump_of(text).layouts) > 1
        return read.dump_of(text, title) if is_several else None
    if not (is_long or options or _OF_SEVERAL.search(text.strip())):
        return None
    dump = read.dump_of(text, title)
    found = dump.layouts
    if len(found) == 1 and TMA_DUMP.search(text) and not is_long:
        return None
    has_move = any(
        each.move and not isinstance(each.move.cost, Error) for each in dump.statements.values()
    )
    if is_long or options or has_move or MODULE.search(text):
        return dump
    is_readable = any(
        each.layout or TMA_DUMP.search(each.text) or each._lacks_values for each in found
    )
    return dump if is_readable and not _is_one_layout(text, options) else None


def dump_or_text(obj: object, options: Mapping[str, Any]) -> object:
    """A dump, if `obj` or the file that it names is one. Otherwise that file's text, or `obj`."""
    if read.is_file(obj):
        text = read.text_of(obj)
        return dump_in(text, options, files.path_of(obj).name) or text
    return (dump_in(obj, options) if isinstance(obj, str) else None) or obj
