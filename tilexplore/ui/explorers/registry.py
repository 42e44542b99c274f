"""Which explorer suits which objects, of those that a dump may hold too."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from types import UnionType
from typing import Any, NamedTuple, TypeAlias

from jax.sharding import NamedSharding

from tilexplore.dumps.found import Found
from tilexplore.errors import Error
from tilexplore.gpu import fragments
from tilexplore.gpu.banks import BankConflicts
from tilexplore.gpu.bounce import BounceTile
from tilexplore.gpu.im2col import Im2colMap
from tilexplore.gpu.tiled import TensorMap
from tilexplore.gpu.tma_dumps import TmaDump
from tilexplore.maps.base import Map
from tilexplore.maps.mapping import Mapping as Mapped
from tilexplore.maps.mapping import Sliding
from tilexplore.maps.sharding import Sharded
from tilexplore.maps.threads import is_held
from tilexplore.maps.transfers import Transfer
from tilexplore.notation import sharding
from tilexplore.notation.instructions.names import is_name
from tilexplore.notation.parsing import MissingValues
from tilexplore.notation.read import is_sharding, layout
from tilexplore.notation.source import MAPPING, TMA_DUMP, clean
from tilexplore.notation.triton import gluon
from tilexplore.npu.allocator import Allocator
from tilexplore.npu.dma import Dma, Refused
from tilexplore.npu.tensor import Tensor
from tilexplore.npu.tile import Tile
from tilexplore.quant.coded import Stored
from tilexplore.quant.quantized import Quantized
from tilexplore.quant.scheme import Scheme
from tilexplore.ui.explorers import memory, partition
from tilexplore.ui.explorers.banks import BanksExplorer
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.explorers.bounce import BounceExplorer
from tilexplore.ui.explorers.comparison import ComparisonExplorer
from tilexplore.ui.explorers.descriptor import DescriptorExplorer
from tilexplore.ui.explorers.fragment import FragmentExplorer
from tilexplore.ui.explorers.im2col import Im2colExplorer
from tilexplore.ui.explorers.journey import JourneyExplorer
from tilexplore.ui.explorers.layout import LayoutExplorer
from tilexplore.ui.explorers.memory import MemoryExplorer
from tilexplore.ui.explorers.mesh.sharding import ShardingExplorer
from tilexplore.ui.explorers.mesh.transfer import TransferExplorer
from tilexplore.ui.explorers.npu.dma import DmaExplorer
from tilexplore.ui.explorers.npu.hierarchy import AllocatorExplorer, HierarchyExplorer
from tilexplore.ui.explorers.npu.mapping import MappingExplorer
from tilexplore.ui.explorers.operation import OperationExplorer
from tilexplore.ui.explorers.partition import PartitionExplorer
from tilexplore.ui.explorers.quantization.explorer import QuantizationExplorer
from tilexplore.ui.explorers.quantization.stored import StoredExplorer, is_format
from tilexplore.ui.explorers.tensor_map import TensorMapExplorer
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

    def opened(self, objects: Sequence[Any], options: Mapping[str, Any]) -> Explorer:
        if unknown := options.keys() - set(self.options):
            raise Error(
                f"This picture has no option {', '.join(sorted(unknown))}. "
                f"Its options are {', '.join([*self.options, 'pin'])}."
            )
        explorer: Explorer = self.explorer.of(*objects, **options)
        return explorer


def _is_tensor(obj: object) -> bool:
    return not isinstance(obj, str | Map | TensorMap)


def _is_format(obj: object) -> bool:
    """No layout is spelt as one bare word."""
    return (
        isinstance(obj, Scheme) or is_format(obj) or (isinstance(obj, str) and obj.isidentifier())
    )


def _is_sharding(obj: object) -> bool:
    if isinstance(obj, str):
        return is_sharding(clean(obj))
    return isinstance(obj, Sharded | NamedSharding) or sharding.from_array(obj) is not None


def _is_in_registers(obj: object) -> bool:
    return isinstance(obj, Map) and is_held(obj)


def is_descriptor(obj: object) -> bool:
    return isinstance(obj, TmaDump) or (isinstance(obj, str) and bool(TMA_DUMP.search(obj)))


def _suit_a_memory(options: Mapping[str, Any]) -> bool:
    return options.get("color", "row") in ("row", "column") and not options.keys() & {
        "tile",
        "axes",
        "at",
    }


def _is_derived(obj: object) -> bool:
    return isinstance(obj, Map) and obj.derivation is not None


def _suit_an_operation(options: Mapping[str, Any]) -> bool:
    """A result of the algebra is shown as a plain layout if it is given a layout's options."""
    is_plain = str(options.get("color")) in ("offset", "bank")
    return not is_plain and options.keys() <= {"color", "axes", "at"}


def _is_stored(obj: object) -> bool:
    return is_format(obj) or (isinstance(obj, Quantized) and isinstance(obj.buffer, Stored))


def _is_decoding(obj: object) -> bool:
    return isinstance(obj, Quantized) or (hasattr(obj, "__array__") and not isinstance(obj, View))


QUANTIZING = (
    Entry(StoredExplorer, (_is_stored,)),
    Entry(StoredExplorer, (is_format, is_format)),
    Entry(StoredExplorer, (Quantized, _is_decoding)),
    Entry(StoredExplorer, (_is_decoding, Quantized)),
    Entry(QuantizationExplorer, (Quantized,)),
    Entry(QuantizationExplorer, (_is_tensor, _is_format)),
)
# The first entry that takes the objects is used.
REGISTRY = (
    Entry(DescriptorExplorer, (is_descriptor,)),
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
    Entry(PartitionExplorer, (partition.is_partition,)),
    Entry(MemoryExplorer, (memory.has_own_memory,), _suit_a_memory),
    Entry(FragmentExplorer, (_is_in_registers,)),
    Entry(OperationExplorer, (_is_derived,), _suit_an_operation),
    Entry(LayoutExplorer, (object,)),
    Entry(ComparisonExplorer, (object, object)),
)
# Objects that are explored as another that they hold or name.
STAND_INS: tuple[tuple[Pattern, Callable[[Any], Any]], ...] = (
    (Refused, lambda error: error.dma),
    (Tile, Tile.read),
    (Found, lambda found: found.text),
    (View, lambda view: view.map),
    (lambda obj: isinstance(obj, str) and bool(MAPPING.search(obj)), layout),
    (is_name, fragments.fragment),
)


def _stand_in(obj: object) -> Any:
    return next((become(obj) for pattern, become in STAND_INS if _matches(obj, pattern)), obj)


def _is_read_first(obj: object) -> bool:
    is_text = isinstance(obj, str) and not (is_descriptor(obj) or is_format(obj))
    return is_text or gluon.is_object(obj)


def entry_for(objects: Sequence[Any], options: Mapping[str, Any]) -> Entry:
    first = objects[0]
    # Only reading it tells whether a layout is in registers or in memory, and in which.
    if not objects[1:] and _is_read_first(first):
        try:
            given = options.get("shape"), options.get("dtype")
            objects = [layout(first, *given, values=options.get("values"))]
        except MissingValues:
            return Entry(LayoutExplorer, (object,))  # which asks for them
    return next(each for each in REGISTRY if each.takes(objects, options))


def opened(*objects: Any, **options: Any) -> Explorer:
    if not any(each.takes(objects, options) for each in QUANTIZING):  # which needs a view's data
        objects = tuple(map(_stand_in, objects))
    return entry_for(objects, options).opened(objects, options)
