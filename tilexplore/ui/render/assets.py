"""The browser code: plain ES modules, linked in the page through blob URLs, with no build step."""

import functools
import json
import re
import zlib
from pathlib import Path

_PACKAGE = Path(__file__).parents[2]
_IMPORT = re.compile(r'^import .* from "\./(\w+\.js)";$', re.MULTILINE)


def shipped(packaged: str, in_checkout: str) -> Path:
    """A folder that a wheel holds inside the package, and a checkout beside it."""
    folder = _PACKAGE / packaged
    return folder if folder.is_dir() else _PACKAGE.parent / in_checkout


def source(name: str) -> str:
    return (shipped("_static", "widgets") / name).read_text(encoding="utf-8")


def style() -> str:
    return source("style.css") + source("hosts.css")


def modules(entry: str) -> dict[str, str]:
    """The entry and all that it imports, each after its own imports."""
    found: dict[str, str] = {}
    for name in _IMPORT.findall(source(entry)):
        found |= modules(name)
    return found | {entry: source(entry)}


def script_json(value: object) -> str:
    """JSON that cannot end the script element that holds it."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


@functools.cache
def widget_module() -> str:
    """anywidget gives each widget's module two seconds to load, so all share one linking."""
    sources = script_json(modules("main.js"))
    key = f"Symbol.for('tilexplore {zlib.crc32(sources.encode())}')"
    return (
        f"{source('link.js')}\nconst linked = (globalThis[{key}] ??= link({sources}));\n"
        "export default () => {\n"
        "  let host;\n"
        "  return {\n"
        "    initialize: ({ model }) => void (host = linked.then((main) => main.connect(model))),\n"
        "    render: async (view) => (await linked).render(view, await host),\n"
        "  };\n"
        "};\n"
    )


@functools.cache
def bundle(entry: str) -> str:
    """One module in which `entry` is the entry's default export."""
    return f"{source('link.js')}\nconst entry = await link({script_json(modules(entry))});\n"
