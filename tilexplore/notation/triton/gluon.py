"""Gluon's layouts, as a call in a kernel or as a repr: `gl.BlockedLayout([1, 8], [4, 8], ...)`."""

import dataclasses
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tilexplore import limits
from tilexplore.errors import Error, brief
from tilexplore.maps.base import Map
from tilexplore.notation import parsing
from tilexplore.notation.parsing import Reading
from tilexplore.notation.source import clean, end_of
from tilexplore.notation.triton import build
from tilexplore.notation.triton.attribute import Attribute
from tilexplore.notation.triton.bases import Shape, scaled, share_of

CLUSTER = "cga_layout:CGALayout"
# Each class's attribute, and its parameters in order, each with the attribute's name for it.
CLASSES = {
    "BlockedLayout": (
        "blocked",
        "size_per_thread:sizePerThread threads_per_warp:threadsPerWarp "
        f"warps_per_cta:warpsPerCTA order {CLUSTER}",
    ),
    "SliceLayout": ("slice", "dim parent"),
    "DistributedLinearLayout": (
        "linear",
        "reg_bases:register lane_bases:lane warp_bases:warp block_bases:block shape",
    ),
    "DotOperandLayout": ("dot_op", "operand_index:opIdx parent k_width:kWidth"),
    "NVMMADistributedLayout": (
        "nvidia_mma",
        f"version warps_per_cta:warpsPerCTA instr_shape:instrShape {CLUSTER}",
    ),
    "AMDMFMALayout": (
        "amd_mfma",
        "version instr_shape:instrShape transposed:isTransposed warps_per_cta:warpsPerCTA "
        f"element_bitwidth:elementBitWidth tiles_per_warp:tilesPerWarp {CLUSTER}",
    ),
    "AMDWMMALayout": (
        "amd_wmma",
        "version transposed:isTranspose warp_bases:warp reg_bases:register "
        f"instr_shape:instrShape {CLUSTER} rank",
    ),
    "NVMMASharedLayout": (
        "nvmma_shared",
        "swizzle_byte_width:swizzlingByteWidth element_bitwidth:elementBitWidth rank transposed "
        f"fp4_padded:fp4Padded {CLUSTER}",
    ),
    "SwizzledSharedLayout": (
        "swizzled_shared",
        f"vec per_phase:perPhase max_phase:maxPhase order {CLUSTER}",
    ),
    "PaddedSharedLayout": (
        "padded_shared",
        f"interval_padding_pairs:gaps offset_bases:offset {CLUSTER} shape",
    ),
    "PaddedSharedLayout.with_identity_for": (
        "padded_shared",
        f"interval_padding_pairs:gaps shape order {CLUSTER}",
    ),
    "SharedLinearLayout": ("shared_linear", "offset_bases:offset block_bases:block alignment"),
    "PartitionedSharedLayout": (
        "partitioned_shared",
        "num_partitions:numPartitions num_groups:numGroups partition_dim:partitionDim "
        "partition_layout:partitionLayout",
    ),
    "TensorMemoryLayout": (
        "tensor_memory_encoding",
        f"block col_stride:colStride {CLUSTER} two_ctas:twoCTAs fp4_padded:fp4Padded",
    ),
    "TensorMemoryScalesLayout": ("tensor_memory_scales_encoding", CLUSTER),
    "AutoLayout": ("auto_encoding", ""),
    "CoalescedLayout": ("coalesced_encoding", ""),
}
# Keywords of earlier versions of Gluon, which any class may have.
_EARLIER = {
    "ctas_per_cga": "CTAsPerCGA",
    "cta_split_num": "CTASplitNum",
    "cta_order": "CTAOrder",
    "warps_per_cta": "warpsPerCTA",
    "tiles_per_warp": "tilesPerWarp",
    "unpacked": "unpacked",
}
_NAMES = "|".join(name for name in CLASSES if "." not in name)
_CALL = rf"\b(?:[A-Za-z_]\w{{0,40}}\.){{0,8}}(?:{_NAMES})(?:\.\w+)?(?=\s*\()"
RECOGNISE = re.compile(rf"\b(?:{_NAMES})(?:\.\w+)?\s*\(")
DEFINITION = re.compile(rf"\b([A-Za-z_]\w*+)\s*+(?::\s*+[\w.]++\s*+)?=\s*+(?={_CALL})")
GRAMMAR = rf"""
    ?start: call
    call: CALL "(" _list{{argument}}? ")"
    argument: [KEYWORD] sum
    ?sum: product | sum "+" product -> plus | sum "-" product -> minus
    ?product: value | product "*" value -> times | product "//" value -> over
    ?value: INT -> number | NAME -> name | call
          | "[" _list{{sum}}? "]" -> group | "(" sum ")" | "(" (sum ",")+ sum? ")" -> group
          | "constexpr" "[" sum "]"

    CALL.3: /{_CALL}/
    KEYWORD.2: /[a-z_]\w*\s*=/
    NAME: /[A-Za-z_][\w.]*/
    INT: /[0-9]+/
"""
EXAMPLE = "gl.BlockedLayout([1, 8], [4, 8], [4, 1], [1, 0])"
_WORDS = {"True": True, "False": False, "None": None}


@dataclass
class _Rules(parsing.Arithmetic):
    """The builder of an attribute from Gluon's text, with a method for each rule of the grammar."""

    definitions: dict[str, int] = dataclasses.field(default_factory=dict)
    depth: int = 0
    # The shape that the last class had among its arguments.
    shape: Shape | None = None

    def read_at(self, start: int) -> Attribute:
        source = self.reading.source
        piece = " " * start + source.text[start : end_of(source.text, start, "()")]
        parsed = parsing.parse(dataclasses.replace(source, text=piece), GRAMMAR, EXAMPLE)
        found: Attribute = parsing.build(self.reading, parsed, self)
        return found

    def name(self, token: str) -> Any:
        if token in _WORDS:
            return _WORDS[token]
        if token not in self.definitions:
            return self.reading.named(token)
        self.depth += 1
        if self.depth > limits.NESTING:
            raise Error(f"{token} is defined in terms of itself, or of too many other layouts.")
        return self.read_at(self.definitions[token])

    def group(self, *parts: object) -> tuple[object, ...]:
        return parts

    def argument(self, keyword: str | None, value: object) -> tuple[str | None, object]:
        return keyword and keyword.rstrip("= \r\n"), value

    def call(self, written: str, *arguments: tuple[str | None, Any]) -> Attribute:
        name = written[RECOGNISE.search(written + "(").start() :]  # type: ignore[union-attr]
        if name not in CLASSES:
            raise Error(f"{name} is not evaluated. Print the layout that it gives, and paste that.")
        kind, listed = CLASSES[name]
        spelt = {each.partition(":")[0]: each.rpartition(":")[2] for each in listed.split()}
        positions, fields = iter(spelt), {}
        for keyword, value in arguments:
            field = (_EARLIER | spelt).get(keyword or next(positions, ""))
            if field is None or field in fields:
                raise Error(
                    f"{name} takes {', '.join(spelt) or 'nothing'}, each once, "
                    f"so not {keyword or 'a further argument, ' + brief(value)}."
                )
            fields[field] = value
        given = Attribute(kind, {key: each for key, each in fields.items() if each is not None})
        self.shape = given.get("shape", tuple) if "shape" in given.fields else None
        return _RESPELT.get(kind, lambda same: same)(given)


def _pair(given: Attribute, name: str, first: str, second: str) -> Attribute:
    return given.respelt(name, **dict(zip((first, second), given.numbers(name, 2), strict=True)))


def _wmma(given: Attribute) -> Attribute:
    if "warpsPerCTA" in given.fields:
        return given
    tiles = {name: given.get(name, tuple, ()) for name in ("register", "warp")}
    return given.respelt(*tiles, ctaLayout=Attribute("ctaLayout", tiles))


def _padded(given: Attribute) -> Attribute:
    """Its listed bases count cells, but Gluon's cluster steps in whole blocks."""
    if "offset" not in given.fields:
        return given
    rank = len(given.get("shape", tuple))
    cluster = given.cluster(rank)
    share = share_of(given.numbers("shape", rank), cluster)
    return given.respelt("CGALayout", block=tuple(scaled(vector, share) for vector in cluster))


def _tensor_memory(given: Attribute) -> Attribute:
    if "CTASplitNum" in given.fields:
        given = _pair(given, "CTASplitNum", "CTASplitM", "CTASplitN")
    return _pair(given, "block", "blockM", "blockN") if "block" in given.fields else given


_RESPELT: dict[str, Callable[[Attribute], Attribute]] = {
    "nvidia_mma": lambda given: _pair(given, "version", "versionMajor", "versionMinor"),
    "linear": lambda given: given.respelt("shape"),
    "amd_wmma": _wmma,
    "padded_shared": _padded,
    "tensor_memory_encoding": _tensor_memory,
    "tensor_memory_scales_encoding": _tensor_memory,
}


def is_object(value: object) -> bool:
    """Whether this is one of Gluon's layouts, or a constexpr of one. Its repr says all."""
    return type(value).__module__.startswith("triton.") and bool(RECOGNISE.search(repr(value)))


def read(reading: Reading) -> Map:
    """The last call, in which the names of earlier ones may stand."""
    reading.source = clean(reading.source.original, is_labelled=False, is_python=True)
    text, rules, end, start = reading.source.text, _Rules(reading), 0, 0
    names = {each.end(): each[1] for each in DEFINITION.finditer(text)}
    starts = []
    for call in re.finditer(_CALL, text):
        if call.start() >= end:
            start, end = call.start(), end_of(text, call.start(), "()")
            starts.append(start)
    rules.definitions = {names[at]: at for at in starts[:-1] if at in names}
    return build.with_given_shape(rules.read_at(start), reading, rules.shape)
