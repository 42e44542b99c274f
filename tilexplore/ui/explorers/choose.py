"""Which explorer suits which objects."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jax.sharding import NamedSharding

from tilexplore import kernels
from tilexplore.errors import Error
from tilexplore.gpu import fragments
from tilexplore.gpu.banks import BankConflicts
from tilexplore.gpu.bounce import BounceTile
from tilexplore.gpu.im2col import Im2colMap
from tilexplore.gpu.tiled import TensorMap
from tilexplore.kernels.decorator import Kernel
from tilexplore.kernels.traced import Traced
from tilexplore.maps.base import Map
from tilexplore.maps.mapping import Mapping as Mapped
from tilexplore.maps.mapping import Sliding
from tilexplore.maps.sharding import Sharded
from tilexplore.maps.threads import is_held
from tilexplore.mesh.sharded import MeshKernel, MeshTraced
from tilexplore.mesh.transfers import Transfer
from tilexplore.notation import sharding, triton
from tilexplore.notation.read import layout
from tilexplore.notation.source import MAPPING
from tilexplore.npu.allocator import Allocator
from tilexplore.npu.dma import Dma, Refused
from tilexplore.npu.tensor import Tensor
from tilexplore.npu.tile import Tile
from tilexplore.quant.quantized import Quantized
from tilexplore.quant.scheme import Scheme
from tilexplore.ui.explorers.attention import explorer as attention
from tilexplore.ui.explorers.banks import BanksExplorer
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.explorers.bounce import BounceExplorer
from tilexplore.ui.explorers.comparison import ComparisonExplorer
from tilexplore.ui.explorers.fragment import FragmentExplorer
from tilexplore.ui.explorers.im2col import Im2colExplorer
from tilexplore.ui.explorers.journey import JourneyExplorer
from tilexplore.ui.explorers.layout import LayoutExplorer
from tilexplore.ui.explorers.mesh import kernel as on_mesh
from tilexplore.ui.explorers.mesh.sharding import ShardingExplorer
from tilexplore.ui.explorers.mesh.transfer import TransferExplorer
from tilexplore.ui.explorers.npu.dma import DmaExplorer
from tilexplore.ui.explorers.npu.hierarchy import AllocatorExplorer, HierarchyExplorer
from tilexplore.ui.explorers.npu.mapping import MappingExplorer
from tilexplore.ui.explorers.operation import OperationExplorer
from tilexplore.ui.explorers.quantization.explorer import QuantizationExplorer
from tilexplore.ui.explorers.tensor_map import TensorMapExplorer
from tilexplore.ui.explorers.tiling.explorer import TilingExplorer
from tilexplore.views.view import View

Opener = Callable[..., Explorer]
BY_TYPE: dict[type, Opener] = {
    TensorMap: TensorMapExplorer.of,
    Im2colMap: Im2colExplorer.of,
    BankConflicts: BanksExplorer.of,
    BounceTile: BounceExplorer.of,
    Mapped: MappingExplorer.of,
    Sliding: MappingExplorer.of,
    Dma: DmaExplorer.of,
    Transfer: TransferExplorer.of,
    Allocator: AllocatorExplorer.of,
}


def _options(opener: Opener) -> list[str]:
    parameters = inspect.signature(opener).parameters.values()
    return [parameter.name for parameter in parameters if parameter.kind == parameter.KEYWORD_ONLY]


def _is_quantizing(objects: Sequence[Any]) -> bool:
    """A quantized tensor, or any tensor and then a format. No layout is spelt as one bare word."""
    if len(objects) == 1 or isinstance(objects[0], str | Map | TensorMap):
        return isinstance(objects[0], Quantized)
    second = objects[1]
    return isinstance(second, Scheme) or (isinstance(second, str) and second.isidentifier())


def _is_sharding(obj: Any) -> bool:
    if isinstance(obj, str):
        return bool(sharding.RECOGNISE.search(obj))
    return isinstance(obj, Sharded | NamedSharding) or sharding.from_array(obj) is not None


def _opener(objects: Sequence[Any], options: Mapping[str, Any]) -> Opener:
    first = objects[0]
    if _is_quantizing(objects):
        return QuantizationExplorer.of
    if _is_sharding(first):
        return TransferExplorer.of if objects[1:] else ShardingExplorer.of
    if isinstance(first, Tensor):
        return HierarchyExplorer.of
    if objects[1:]:
        return JourneyExplorer.of if isinstance(first, TensorMap) else ComparisonExplorer.of
    if type(first) in BY_TYPE:
        return BY_TYPE[type(first)]
    if isinstance(first, str) and triton.RECOGNISE.search(first):
        first = layout(first, options.get("shape"), options.get("dtype"))
    if isinstance(first, Map) and is_held(first):
        return FragmentExplorer.of
    # A result of the algebra is shown as a plain layout if it is given a layout's options.
    plain = options.keys() - set(_options(OperationExplorer.of)) or options.get("color") in (
        "offset",
        "bank",
    )
    derived = isinstance(first, Map) and first.derivation
    return OperationExplorer.of if derived and not plain else LayoutExplorer.of


def _shown(obj: Any) -> Any:
    if isinstance(obj, Refused | Tile):
        return obj.dma if isinstance(obj, Refused) else obj.read()
    if isinstance(obj, str) and MAPPING.search(obj):
        return layout(obj)
    if isinstance(obj, View):
        return obj.map
    return fragments.fragment(obj) if fragments.is_name(obj) else obj


def _for_kernel(first: Any, *operands: Any, **keywords: Any) -> Explorer:
    """Options that the picture does not take are the kernel's, as are those that it names too."""
    kernel = first._call.kernel if isinstance(first, Traced | MeshTraced) else first
    is_on_mesh, is_attention = isinstance(kernel, MeshKernel), kernel is kernels.attention
    names = on_mesh.OPTIONS if is_on_mesh else attention.OPTIONS if is_attention else ("view",)
    taken = (kernel._kernel if is_on_mesh else kernel)._defaults
    own = {n: keywords.pop(n) for n in (*names, "machine") if n in keywords and n not in taken}
    if kernel is not first and operands:
        raise Error("A traced kernel has its operands already. Give it alone, or give the kernel.")
    traced = (first if kernel is first else first._call).trace(*operands, **keywords)
    opener = on_mesh.MeshExplorer.of if is_on_mesh else TilingExplorer.of
    explorer: Any = opener(traced, own.pop("machine", "H100"))
    if is_attention and attention.can_show(traced):
        explorer = attention.AttentionExplorer.of(explorer)
    return explorer.changed(own)  # type: ignore[no-any-return]


def explorer_for(*objects: Any, **options: Any) -> Explorer:
    if objects and isinstance(objects[0], Kernel | Traced | MeshKernel | MeshTraced):
        return _for_kernel(*objects, **options)
    # What a two-object explorer gives as its value opens it again.
    if (
        len(objects) == 1
        and isinstance(objects[0], tuple)
        and any(isinstance(x, Map) for x in objects[0])
    ):
        objects = objects[0]
    if not 0 < len(objects) <= 2:
        raise Error(f"Give one object to explore, or two maps to compare, not {len(objects)}.")
    objects = objects if _is_quantizing(objects) else tuple(map(_shown, objects))
    opener = _opener(objects, options)
    if unknown := options.keys() - set(_options(opener)):
        raise Error(
            f"This picture has no option {', '.join(sorted(unknown))}. "
            f"Its options are {', '.join([*_options(opener), 'pin'])}."
        )
    return opener(*objects, **options)


def suited(explorer: Explorer) -> Explorer:
    """New text may have turned a layout in memory into one in registers, or the reverse."""
    if not isinstance(explorer, LayoutExplorer | FragmentExplorer) or explorer.value is None:
        return explorer
    if isinstance(explorer.value, Mapped | Sliding):
        return MappingExplorer.of(explorer.value)
    if isinstance(explorer.value, Sharded):
        return ShardingExplorer.of(explorer.value)
    if is_held(explorer.value) == isinstance(explorer, FragmentExplorer):
        return explorer
    other = (
        FragmentExplorer.of(explorer.value)
        if is_held(explorer.value)
        else LayoutExplorer.of(explorer.value)
    )
    return dataclasses.replace(other, edited=explorer.edited)
