"""The explorer for a kernel: its tiling, its attention, or its mesh."""

from typing import Any

from tilexplore import kernels
from tilexplore.api.traced import Traced
from tilexplore.errors import Error
from tilexplore.mesh.sharded import MeshKernel, MeshTraced
from tilexplore.ui.explorers.attention import explorer as attention
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.explorers.mesh import kernel as on_mesh
from tilexplore.ui.explorers.tiling import explorer as tiling
from tilexplore.ui.explorers.tiling.explorer import TilingExplorer


def for_kernel(first: Any, /, *operands: Any, **keywords: Any) -> Explorer:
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
