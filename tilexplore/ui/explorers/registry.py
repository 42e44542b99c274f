"""Which explorer suits which objects, of those that a dump may hold too."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from types import UnionType
from typing import Any, NamedTuple, TypeAlias

from tilexplore import lazy
from tilexplore.dumps.found import Found
from tilexplore.errors import Error
from tilexplore.gpu import fragments
from tilexplore.gpu.banks import BankConflicts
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
from tilexplore.ui.explorers import memory, partition
from tilexplore.ui.explorers.base import Explorer
from tilexplore.views.view import View

# A class that an object must be of, or a test that it must pass. A class that is named in text,
# and each explorer, is imported only when it is needed: many of them need JAX.
Pattern: TypeAlias = type | UnionType | str | Callable[[object], bool]
QUANTIZED, TENSOR = "quant.quantized:Quantized", "npu.tensor:Tensor"


def matches(obj: object, pattern: Pattern) -> bool:
    if isinstance(pattern, str):
        return lazy.is_instance(obj, f"tilexplore.{pattern}")
    return isinstance(obj, pattern) if isinstance(pattern, type | UnionType) else pattern(obj)


class Entry(NamedTuple):
    """An explorer, with a pattern for each object that its `of` takes."""

    name: str
    patterns: tuple[Pattern, ...]
    # It also needs this of the options, or else a later entry is used.
    condition: Callable[[Mapping[str, Any]], bool] = lambda options: True

    @property
    def explorer(self) -> Any:
        return lazy.imported(f"tilexplore.ui.explorers.{self.name}")

    def takes(self, objects: Sequence[Any], options: Mapping[str, Any]) -> bool:
        is_alike = len(objects) == len(self.patterns) and all(map(matches, objects, self.patterns))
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


def is_format(obj: object) -> bool:
    """Whether it names a format of quantization."""
    is_word = isinstance(obj, str) and re.fullmatch(r"[A-Za-z][\w-]+", obj) and not is_name(obj)
    names = lazy.imported("tilexplore.quant.samples:NAMES") if is_word and lazy.has_jax() else ()
    return str(obj if is_word else "").lower() in names


def _is_format(obj: object) -> bool:
    """No layout is spelt as one bare word."""
    return (
        matches(obj, "quant.scheme:Scheme")
        or is_format(obj)
        or (isinstance(obj, str) and obj.isidentifier())
    )


def _is_sharding(obj: object) -> bool:
    if isinstance(obj, str):
        return is_sharding(clean(obj))
    return (
        isinstance(obj, Sharded) or sharding.is_named(obj) or sharding.from_array(obj) is not None
    )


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


def _is_stored(obj: Any) -> bool:
    return is_format(obj) or (matches(obj, QUANTIZED) and matches(obj.buffer, "quant.coded:Stored"))


def _is_decoding(obj: object) -> bool:
    return matches(obj, QUANTIZED) or (hasattr(obj, "__array__") and not isinstance(obj, View))


QUANTIZING = (
    Entry("quantization.stored:StoredExplorer", (_is_stored,)),
    Entry("quantization.stored:StoredExplorer", (is_format, is_format)),
    Entry("quantization.stored:StoredExplorer", (QUANTIZED, _is_decoding)),
    Entry("quantization.stored:StoredExplorer", (_is_decoding, QUANTIZED)),
    Entry("quantization.explorer:QuantizationExplorer", (QUANTIZED,)),
    Entry("quantization.explorer:QuantizationExplorer", (_is_tensor, _is_format)),
)
# The first entry that takes the objects is used.
REGISTRY = (
    Entry("descriptor:DescriptorExplorer", (is_descriptor,)),
    *QUANTIZING,
    Entry("mesh.sharding:ShardingExplorer", (_is_sharding,)),
    Entry("mesh.transfer:TransferExplorer", (_is_sharding, object)),
    Entry("mesh.transfer:TransferExplorer", (Transfer,)),
    Entry("npu.hierarchy:HierarchyExplorer", (TENSOR,)),
    Entry("npu.hierarchy:HierarchyExplorer", (TENSOR, object)),
    Entry("npu.hierarchy:AllocatorExplorer", ("npu.allocator:Allocator",)),
    Entry("npu.dma:DmaExplorer", ("npu.dma:Dma",)),
    Entry("npu.mapping:MappingExplorer", (Mapped | Sliding,)),
    Entry("tensor_map:TensorMapExplorer", (TensorMap,)),
    Entry("journey:JourneyExplorer", (TensorMap, object)),
    Entry("im2col:Im2colExplorer", ("gpu.im2col:Im2colMap",)),
    Entry("banks:BanksExplorer", (BankConflicts,)),
    Entry("bounce:BounceExplorer", ("gpu.bounce:BounceTile",)),
    Entry("partition:PartitionExplorer", (partition.is_partition,)),
    Entry("memory:MemoryExplorer", (memory.has_own_memory,), _suit_a_memory),
    Entry("fragment:FragmentExplorer", (_is_in_registers,)),
    Entry("operation:OperationExplorer", (_is_derived,), _suit_an_operation),
    Entry("layout:LayoutExplorer", (object,)),
    Entry("comparison:ComparisonExplorer", (object, object)),
)
# Objects that are explored as another that they hold or name.
STAND_INS: tuple[tuple[Pattern, Callable[[Any], Any]], ...] = (
    ("npu.dma:Refused", lambda error: error.dma),
    ("npu.tile:Tile", lambda tile: tile.read()),
    (Found, lambda found: found.text),
    (View, lambda view: view.map),
    (lambda obj: isinstance(obj, str) and bool(MAPPING.search(obj)), layout),
    (is_name, fragments.fragment),
)


def _stand_in(obj: object) -> Any:
    return next((become(obj) for pattern, become in STAND_INS if matches(obj, pattern)), obj)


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
            return Entry("layout:LayoutExplorer", (object,))  # which asks for them
    return next(each for each in REGISTRY if each.takes(objects, options))


def opened(*objects: Any, **options: Any) -> Explorer:
    if not any(each.takes(objects, options) for each in QUANTIZING):  # which needs a view's data
        objects = tuple(map(_stand_in, objects))
    return entry_for(objects, options).opened(objects, options)
