"""The explorer for what a user gives: a kernel, a dump, a model, or any object of the registry."""

import dataclasses
import re
from typing import Any

from tilexplore.dumps.found import Dump
from tilexplore.errors import Error, brief
from tilexplore.maps.base import Map
from tilexplore.maps.threads import Fragment
from tilexplore.pallas import bare
from tilexplore.ui.controls import Entries
from tilexplore.ui.explorers import memory, registry
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.explorers.dump import recognising
from tilexplore.ui.explorers.editing import Edited
from tilexplore.ui.explorers.fragment import FragmentExplorer
from tilexplore.ui.explorers.layout import LayoutExplorer
from tilexplore.ui.explorers.memory import MemoryExplorer
from tilexplore.ui.explorers.pasted import Pasted
from tilexplore.ui.explorers.registry import QUANTIZED, Entry, matches
from tilexplore.weights.paths import is_model

# Those whose box takes the text of any layout.
_EDITORS = (LayoutExplorer, FragmentExplorer, MemoryExplorer)
_WORD = re.compile(r"[A-Za-z~./][\w./~-]+")
_KERNELS = (
    "api.decorator:Kernel",
    "api.traced:Traced",
    "mesh.sharded:MeshKernel",
    "mesh.sharded:MeshTraced",
)
_MODEL = Entry(
    "quantization.model:ModelExplorer", (lambda obj: is_model(obj) and not registry.is_format(obj),)
)
_WHOLES = (
    Entry("compiled.explorer:CompiledExplorer", ("api.compiled:Compiled",)),
    Entry("dump.explorer:DumpExplorer", (Dump,)),
)


def _is_pallas(objects: tuple[Any, ...], options: Entries) -> bool:
    """A map is callable too, and so are some of the objects that other libraries have for one."""
    first = objects[0] if objects else None
    if any(isinstance(each, Map) for each in objects[:2]):
        return False
    is_function = callable(first) and not (isinstance(first, type) or hasattr(first, "shape"))
    is_applied = is_function and (len(objects) > 1 or hasattr(first, "__name__"))
    return (
        is_applied or matches(first, "pallas.tiling:PallasTiling") or bare.is_bare(objects, options)
    )


def explorer_for(*objects: Any, **options: Any) -> Explorer:
    if objects and any(matches(objects[0], each) for each in _KERNELS):
        from tilexplore.ui.explorers.kernels import for_kernel

        return for_kernel(*objects, **options)
    if _is_pallas(objects, options):
        from tilexplore.ui.explorers.pallas.explorer import PallasExplorer

        return PallasExplorer.of(*objects, **options)
    if len(objects) == 1 and matches(objects[0], "algebra.building:ThreadValues"):
        objects = (Fragment(objects[0].layout, objects[0].tiler),)
    if len(objects) == 1 and _MODEL.takes(objects, options):
        return _MODEL.opened(objects, options)
    if len(objects) == 1:
        objects = (recognising.dump_or_text(objects[0], options),)
    # What a two-object explorer gives as its value opens it again.
    if (
        len(objects) == 1
        and isinstance(objects[0], tuple)
        and any(isinstance(x, Map) or matches(x, QUANTIZED) for x in objects[0])
    ):
        objects = objects[0]
    if not 0 < len(objects) <= 2:
        raise Error(f"Give one object to explore, or two maps to compare, not {len(objects)}.")
    whole = next((each for each in _WHOLES if each.takes(objects, options)), None)
    try:
        return whole.opened(objects, options) if whole else registry.opened(*objects, **options)
    except Error as error:
        word = next((x for x in objects[::-1] if isinstance(x, str) and _WORD.fullmatch(x)), None)
        if word is None or not str(error).endswith("^"):
            raise
        raise Error(
            f"{brief(word)} is no layout, such as (4,8):(8,1), and names no format, instruction, "
            "file or folder that is here. Check its spelling."
        ) from None


def changed(before: Explorer, entries: Entries) -> Explorer:
    """New text may be of another kind than `before` shows, such as a whole dump."""
    text = entries.get("text")
    base = before.before if isinstance(before, Pasted) else before
    if isinstance(text, str) and isinstance(base, _EDITORS):
        # Text in a box is never the name of a file to read.
        found = recognising.dump_in(text, {}) or (text if registry.is_descriptor(text) else None)
        if found:
            return Pasted(explorer_for(found), Edited(None, text), base)
    explorer = before.changed(entries)
    if not isinstance(explorer, _EDITORS) or explorer.value is None:
        return explorer
    entry = registry.entry_for(
        [explorer.value], {} if memory.has_own_memory(explorer.value) else {"color": "offset"}
    )
    if type(explorer) is entry.explorer or not {"text", "values"} & set(entries):
        return explorer
    other: Explorer = entry.explorer.of(explorer.value)
    if isinstance(other, _EDITORS):
        return dataclasses.replace(other, edited=explorer.edited)
    return Pasted(other, explorer.edited, base)
