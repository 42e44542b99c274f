"""The explorer for what a user gives: a kernel, a dump, or any object of the registry."""

import dataclasses
from typing import Any

from tilexplore import kernels
from tilexplore.algebra.building import ThreadValues
from tilexplore.api.compiled import Compiled
from tilexplore.api.decorator import Kernel
from tilexplore.api.traced import Traced
from tilexplore.dumps.found import Dump
from tilexplore.errors import Error
from tilexplore.maps.base import Map
from tilexplore.maps.threads import Fragment
from tilexplore.mesh.sharded import MeshKernel, MeshTraced
from tilexplore.quant.quantized import Quantized
from tilexplore.ui.controls import Entries
from tilexplore.ui.explorers import memory, registry
from tilexplore.ui.explorers.attention import explorer as attention
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.explorers.compiled.explorer import CompiledExplorer
from tilexplore.ui.explorers.dump import recognising
from tilexplore.ui.explorers.dump.explorer import DumpExplorer
from tilexplore.ui.explorers.editing import Edited
from tilexplore.ui.explorers.fragment import FragmentExplorer
from tilexplore.ui.explorers.layout import LayoutExplorer
from tilexplore.ui.explorers.memory import MemoryExplorer
from tilexplore.ui.explorers.mesh import kernel as on_mesh
from tilexplore.ui.explorers.pallas import explorer as pallas
from tilexplore.ui.explorers.pasted import Pasted
from tilexplore.ui.explorers.quantization.model import ModelExplorer
from tilexplore.ui.explorers.quantization.stored import is_format
from tilexplore.ui.explorers.tiling import explorer as tiling
from tilexplore.ui.explorers.tiling.explorer import TilingExplorer
from tilexplore.weights.load import is_model

# Those whose box takes the text of any layout.
_EDITORS = (LayoutExplorer, FragmentExplorer, MemoryExplorer)
_MODEL = registry.Entry(ModelExplorer, (lambda obj: is_model(obj) and not is_format(obj),))
_WHOLES = (registry.Entry(CompiledExplorer, (Compiled,)), registry.Entry(DumpExplorer, (Dump,)))


def _for_kernel(first: Any, /, *operands: Any, **keywords: Any) -> Explorer:
    """Options that the picture does not take are the kernel's, as are those that it names too."""
    kernel = first._call.kernel if isinstance(first, Traced | MeshTraced) else first
    is_on_mesh, is_attention = isinstance(kernel, MeshKernel), kernel is kernels.attention
    names: tuple[str, ...] = (
        on_mesh.OPTIONS if is_on_mesh else attention.OPTIONS if is_attention else ()
    )
    names += () if is_on_mesh else tiling.OPTIONS
    taken = (kernel._kernel if is_on_mesh else kernel)._defaults
    own = {n: keywords.pop(n) for n in (*names, "machine") if n in keywords and n not in taken}
    if kernel is not first and operands:
        raise Error("A traced kernel has its operands already. Give it alone, or give the kernel.")
    traced = (first if kernel is first else first._call).trace(*operands, **keywords)
    opener = on_mesh.MeshExplorer.of if is_on_mesh else TilingExplorer.of
    explorer: Any = opener(traced, own.pop("machine", "H100"))
    if is_attention and attention.can_show(traced):
        explorer = attention.AttentionExplorer.of(explorer)
    elif is_attention:  # which then has only the tiling explorer's views
        own = {name: entry for name, entry in own.items() if name in tiling.OPTIONS}
    return explorer.changed(own)  # type: ignore[no-any-return]


def explorer_for(*objects: Any, **options: Any) -> Explorer:
    if objects and isinstance(objects[0], Kernel | Traced | MeshKernel | MeshTraced):
        return _for_kernel(*objects, **options)
    if not any(isinstance(each, Map) for each in objects[:2]) and pallas.takes(objects, options):
        return pallas.PallasExplorer.of(*objects, **options)
    if len(objects) == 1 and isinstance(objects[0], ThreadValues):
        objects = (Fragment(objects[0].layout, objects[0].tiler),)
    if len(objects) == 1 and _MODEL.takes(objects, options):
        return _MODEL.opened(objects, options)
    if len(objects) == 1:
        objects = (recognising.dump_or_text(objects[0], options),)
    # What a two-object explorer gives as its value opens it again.
    if (
        len(objects) == 1
        and isinstance(objects[0], tuple)
        and any(isinstance(x, Map | Quantized) for x in objects[0])
    ):
        objects = objects[0]
    if not 0 < len(objects) <= 2:
        raise Error(f"Give one object to explore, or two maps to compare, not {len(objects)}.")
    whole = next((each for each in _WHOLES if each.takes(objects, options)), None)
    return whole.opened(objects, options) if whole else registry.opened(*objects, **options)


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
