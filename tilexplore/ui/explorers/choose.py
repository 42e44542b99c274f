"""Which explorer suits which objects."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from types import UnionType
from typing import Any, NamedTuple, TypeAlias

from jax.sharding import NamedSharding

from tilexplore import kernels
from tilexplore.api.compiled import Compiled
from tilexplore.api.decorator import Kernel
from tilexplore.api.traced import Traced
from tilexplore.errors import Error
from tilexplore.gpu import fragments
from tilexplore.gpu.banks import BankConflicts
from tilexplore.gpu.bounce import BounceTile
from tilexplore.gpu.im2col import Im2colMap
from tilexplore.gpu.tiled import TensorMap
from tilexplore.maps.base import Map
from tilexplore.maps.mapping import Mapping as Mapped
from tilexplore.maps.mapping import Sliding
from tilexplore.maps.sharding import Sharded
from tilexplore.maps.threads import is_held
from tilexplore.mesh.sharded import MeshKernel, MeshTraced
from tilexplore.mesh.transfers import Transfer
from tilexplore.notation import sharding
from tilexplore.notation.read import layout
from tilexplore.notation.source import MAPPING
from tilexplore.notation.triton import types as triton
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
from tilexplore.ui.explorers.compiled.explorer import CompiledExplorer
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
from tilexplore.ui.explorers.pasted import Pasted
from tilexplore.ui.explorers.quantization.explorer import QuantizationExplorer
from tilexplore.ui.explorers.tensor_map import TensorMapExplorer
from tilexplore.ui.explorers.tiling import explorer as tiling
from tilexplore.ui.explorers.tiling.explorer import TilingExplorer
from tilexplore.views.view import View

# A class that an object must be of, or a test that it must pass.
Pattern: TypeAlias = type | UnionType | Callable[[object], bool]


def _matches(obj: object, pattern: Pattern) -> bool:
    return isinstance(obj, pattern) if isinstance(pattern, type | UnionType) else pattern(obj)


class Entry(NamedTuple):
    """An explorer, with a pattern for each object that its `of` takes."""

    explorer: Any
    patterns: tuple[Pattern, ...]
    # It also needs this of the options, or else a later entry is used.
    condition: Callable[[Mapping[str, Any]], bool] = lambda options: True

    def takes(self, objects: Sequence[Any], options: Mapping[str, Any]) -> bool:
        is_alike = len(objects) == len(self.patterns) and all(map(_matches, objects, self.patterns))
        return is_alike and self.condition(options)

    @property
    def options(self) -> list[str]:
        parameters = inspect.signature(self.explorer.of).parameters.values()
        return [each.name for each in parameters if each.kind == each.KEYWORD_ONLY]


def _is_tensor(obj: object) -> bool:
    return not isinstance(obj, str | Map | TensorMap)


def _is_format(obj: object) -> bool:
    """No layout is spelt as one bare word."""
    return isinstance(obj, Scheme) or (isinstance(obj, str) and obj.isidentifier())


def _is_sharding(obj: object) -> bool:
    if isinstance(obj, str):
        return bool(sharding.RECOGNISE.search(obj))
    return isinstance(obj, Sharded | NamedSharding) or sharding.from_array(obj) is not None


def _is_in_registers(obj: object) -> bool:
    return isinstance(obj, Map) and is_held(obj)


def _is_derived(obj: object) -> bool:
    return isinstance(obj, Map) and obj.derivation is not None


def _suit_an_operation(options: Mapping[str, Any]) -> bool:
    """A result of the algebra is shown as a plain layout if it is given a layout's options."""
    is_plain = str(options.get("color")) in ("offset", "bank")
    return not is_plain and options.keys() <= {"color", "axes", "at"}


QUANTIZING = (
    Entry(QuantizationExplorer, (Quantized,)),
    Entry(QuantizationExplorer, (_is_tensor, _is_format)),
)
# The first entry that takes the objects is used.
REGISTRY = (
    Entry(CompiledExplorer, (Compiled,)),
    *QUANTIZING,
    Entry(ShardingExplorer, (_is_sharding,)),
    Entry(TransferExplorer, (_is_sharding, object)),
    Entry(TransferExplorer, (Transfer,)),
    Entry(HierarchyExplorer, (Tensor,)),
    Entry(HierarchyExplorer, (Tensor, object)),
    Entry(AllocatorExplorer, (Allocator,)),
    Entry(DmaExplorer, (Dma,)),
    Entry(MappingExplorer, (Mapped | Sliding,)),
    Entry(TensorMapExplorer, (TensorMap,)),
    Entry(JourneyExplorer, (TensorMap, object)),
    Entry(Im2colExplorer, (Im2colMap,)),
    Entry(BanksExplorer, (BankConflicts,)),
    Entry(BounceExplorer, (BounceTile,)),
    Entry(FragmentExplorer, (_is_in_registers,)),
    Entry(OperationExplorer, (_is_derived,), _suit_an_operation),
    Entry(LayoutExplorer, (object,)),
    Entry(ComparisonExplorer, (object, object)),
)
# Objects that are explored as another that they hold or name.
STAND_INS: tuple[tuple[Pattern, Callable[[Any], Any]], ...] = (
    (Refused, lambda error: error.dma),
    (Tile, Tile.read),
    (View, lambda view: view.map),
    (lambda obj: isinstance(obj, str) and bool(MAPPING.search(obj)), layout),
    (fragments.is_name, fragments.fragment),
)


def _stand_in(obj: object) -> Any:
    return next((become(obj) for pattern, become in STAND_INS if _matches(obj, pattern)), obj)


def _entry(objects: Sequence[Any], options: Mapping[str, Any]) -> Entry:
    first = objects[0]
    # Only reading it tells whether a Triton type is in registers or in memory.
    if not objects[1:] and isinstance(first, str) and triton.RECOGNISE.search(first):
        objects = [layout(first, options.get("shape"), options.get("dtype"))]
    return next(each for each in REGISTRY if each.takes(objects, options))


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
    # What a two-object explorer gives as its value opens it again.
    if (
        len(objects) == 1
        and isinstance(objects[0], tuple)
        and any(isinstance(x, Map) for x in objects[0])
    ):
        objects = objects[0]
    if not 0 < len(objects) <= 2:
        raise Error(f"Give one object to explore, or two maps to compare, not {len(objects)}.")
    if not any(each.takes(objects, options) for each in QUANTIZING):  # which needs a view's data
        objects = tuple(map(_stand_in, objects))
    entry = _entry(objects, options)
    if unknown := options.keys() - set(entry.options):
        raise Error(
            f"This picture has no option {', '.join(sorted(unknown))}. "
            f"Its options are {', '.join([*entry.options, 'pin'])}."
        )
    explorer: Explorer = entry.explorer.of(*objects, **options)
    return explorer


def suited(explorer: Explorer, before: Explorer) -> Explorer:
    """New text may be of another kind than `before`, such as a layout in registers."""
    if not isinstance(explorer, LayoutExplorer | FragmentExplorer) or explorer.value is None:
        return explorer
    entry = _entry([explorer.value], {"color": "offset"})
    if type(explorer) is entry.explorer:
        return explorer
    other: Explorer = entry.explorer.of(explorer.value)
    if isinstance(other, LayoutExplorer | FragmentExplorer):
        return dataclasses.replace(other, edited=explorer.edited)
    return Pasted(other, explorer.edited, before.before if isinstance(before, Pasted) else before)
