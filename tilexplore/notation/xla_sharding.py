"""XLA's shardings: HLO's `{devices=[2,4]<=[8]}`, and Shardy's `<@mesh, [{"x"}, {}]>`."""

import math
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tilexplore import dtypes, limits
from tilexplore.errors import Error, brief, is_among
from tilexplore.maps import meshes
from tilexplore.maps.arrays import Ints
from tilexplore.maps.meshes import Digit
from tilexplore.maps.sharding import MeshAxes, Sharded, check_spec, checked_mesh
from tilexplore.notation import parsing, xla
from tilexplore.notation.parsing import Reading
from tilexplore.notation.sharding import given_mesh, given_shape
from tilexplore.notation.source import Source, normalized

_INSIDE = r"(?:[^{}]++|\{(?:[^{}]++|\{[^{}]*+\})*+\})*+"
HLO = re.compile(
    r"\{\s*+(?:devices\s*=|(?:replicated|maximal|manual|unknown|unreduced)\b|(?:maximal_)?mesh\[)"
    rf"{_INSIDE}\}}?"
)
SHARDY = re.compile(r"<\s*+(?:@[\w.$-]++|mesh<[^<>\\]*+>)\s*+,\s*+\[[^<>\\]*+(?:>|\Z)")
RECOGNISE = re.compile(f"{HLO.pattern}|{SHARDY.pattern}")
MESH = re.compile(r"sdy\.mesh\s+(@[\w.$-]+)\s*=\s*(<[^<>]*+>?)")
TENSOR = re.compile(r"\btensor<((?:\d+x)++)(\w+)>")
GRAMMAR = r"""
    ?start: tiled | whole | named
    tiled: "{" "devices" "=" numbers devices [copies] _METADATA? "}"
    devices: "<=" iota -> same | _list{INT} -> listed
    iota: numbers ["T" "(" order ")"]
    order: _list{INT}
    copies: "last_tile_dim_replicate" | "last_tile_dims" "=" "{" _list{WORD} "}"
    whole: "{" WORD ("device" "=" INT)? _METADATA? "}"
    numbers: "[" _list{INT}? "]"

    named: "<" (SYMBOL | "mesh" mesh) "," _cuts ">" | "{" "mesh" own_mesh "," _cuts _METADATA? "}"
    mesh: "<" axes [_IDS "=" numbers] ">"
    own_mesh: axes [_IDS "=" "(" (iota | listed) ")"]
    listed: _list{INT}
    axes: "[" _list{axis}? "]"
    axis: QUOTED "=" INT
    _cuts: ("[" _list{entry}? "]" | WORD) ("," others)*
    entry: "{" _list{_member}? "}" _PRIORITY?
    _member: part | "?"
    part: QUOTED [":" "(" INT ")" INT]
    others: WORD "=" entry

    _METADATA.2: /,?\s*metadata\s*=\s*\{.*\}(?=\s*\})/s
    _IDS.2: /,?\s*device_ids/
    _PRIORITY: /p[0-9]+/
    SYMBOL: /@[\w.$-]+/
    WORD: /[a-z_]+/
    QUOTED: /'[^'\n]*'|"[^"\n]*"/
    INT: /[0-9]{1,18}/
"""
EXAMPLE = '{devices=[2,1,4]<=[4,2]T(1,0)} or #sdy.sharding<@mesh, [{"x"}, {}]>'
_REFUSED = {
    "maximal": "A maximal sharding puts the whole array on one device, so there are no blocks.",
    "manual": "Under a manual sharding, as in a shard_map, each device has an array of its own. "
    "Take the sharding from outside the shard_map.",
    "unreduced": "Under an unreduced sharding, devices hold partial sums, and no cells.",
    "unknown": "This sharding is not chosen yet. Take one from the compiled module.",
}


class _Part(NamedTuple):
    """A mesh axis, or the `size` values of it that come after a slower part of `before`."""

    name: str
    before: int | None
    size: int | None


def _only_copies(*words: str) -> None:
    for word in words:
        if word != "replicated":
            raise Error(_REFUSED.get(word, f"{word} is no kind of sharding, as replicated is."))


def _device_count(extents: tuple[int, ...]) -> int:
    if not 0 < (count := math.prod(extents)) <= limits.DEVICES or len(extents) > limits.RANK:
        raise Error(f"A mesh has 1 to {limits.DEVICES:,} devices, not {brief(list(extents))}.")
    return count


@dataclass
class _Rules:
    """The builder of a sharding of this `shape`, with a method for each rule of the grammar."""

    reading: Reading
    shape: Any = None
    dtype: str | None = None

    def numbers(self, *tokens: str) -> tuple[int, ...]:
        return tuple(map(int, tokens))

    order = listed = numbers

    def same(self, devices: Ints) -> Ints:
        return devices

    def iota(self, extents: tuple[int, ...], order: tuple[int, ...] | None) -> Ints:
        if order is not None and sorted(order) != list(range(len(extents))):
            raise Error(f"T{order} must list each of the {len(extents)} axes before it once.")
        return np.arange(_device_count(extents)).reshape(extents).transpose(order).ravel()

    def copies(self, *words: str) -> int:
        _only_copies(*words)
        return len(words) or 1

    def _target(self, rank: int) -> tuple[int, ...]:
        if len(shape := tuple(given_shape(self.shape))) != rank:
            raise Error(f"This sharding is of a tensor of {rank} axes, but the shape is {shape}.")
        return shape

    def tiled(self, tiles: tuple[int, ...], devices: Any, copies: int | None) -> Sharded:
        if not _device_count(tiles) == len(devices) == len(set(devices)):
            raise Error(
                f"{list(tiles)} has {math.prod(tiles)} places, and needs as many distinct devices, "
                f"but has {len(set(devices))}."
            )
        cuts = tiles[: len(tiles) - (copies or 0)]
        return meshes.from_tiles(
            self._target(len(cuts)), np.reshape(devices, (*cuts, -1)), self.dtype
        )

    def whole(self, word: str, device: str = "") -> Sharded:
        _only_copies(word)
        return Sharded(given_shape(self.shape), given_mesh(self.reading), (), self.dtype)

    def axis(self, name: str, size: str) -> tuple[str, int]:
        return name[1:-1], int(size)

    def axes(self, *axes: tuple[str, int]) -> MeshAxes:
        if not axes:
            raise Error("A mesh with no axes stands for one device, so there are no blocks.")
        return checked_mesh(axes)

    def mesh(self, axes: MeshAxes, ids: Any) -> tuple[MeshAxes, tuple[int, ...]]:
        return axes, () if ids is None else tuple(map(int, ids))

    own_mesh = mesh

    def part(self, name: str, before: str | None, size: str | None) -> _Part:
        return _Part(
            name[1:-1], (before and int(before)) or None, None if size is None else int(size)
        )

    def entry(self, *parts: _Part) -> tuple[_Part, ...]:
        return parts

    def others(self, word: str, parts: tuple[_Part, ...]) -> None:
        _only_copies(*[word] * bool(parts))

    def _defined(self, symbol: str, names: list[str]) -> tuple[MeshAxes, tuple[int, ...]]:
        source = self.reading.source
        found = [each for each in MESH.finditer(source.original) if each[1] == symbol]
        if not found:
            return given_mesh(self.reading, names), ()
        own = Source(source.original, " " * found[-1].start(2) + normalized(found[-1][2]))
        parsed = parsing.parse(own, GRAMMAR, 'sdy.mesh @mesh = <["x"=2, "y"=4]>', "mesh")
        mesh: tuple[MeshAxes, tuple[int, ...]] = parsing.build(self.reading, parsed, self)
        return mesh

    def named(self, own: Any, *rest: Any) -> Sharded:
        entries = [each for each in rest if isinstance(each, tuple)]
        words = [each for each in rest if isinstance(each, str)]
        _only_copies(*words)
        parts = [part for entry in entries for part in entry]
        mesh, ids = self._defined(own, [p.name for p in parts]) if isinstance(own, str) else own
        spec = tuple(tuple(part.name for part in entry) for entry in entries)
        if any(part.size is not None for part in parts):
            mesh, spec = meshes.split(mesh, [[_digit(p, mesh) for p in each] for each in entries])
        shape = given_shape(self.shape) if words else self._target(len(entries))
        return Sharded(shape, mesh, spec, self.dtype, ids)


def _digit(part: _Part, mesh: MeshAxes) -> Digit:
    if not is_among(part.name, dict(mesh)):
        check_spec(((part.name,),), mesh)
    size, weight = meshes.digits_of(mesh)[part.name]
    if part.size is None:
        return Digit(size, weight)
    if not (span := (part.before or 0) * part.size) or size % span:
        raise Error(
            f"{part.name} has {size} devices, which ({part.before}){part.size} must divide."
        )
    return Digit(part.size, weight * size // span)


def tensor_type(text: str) -> tuple[str, tuple[int, ...]] | None:
    """The dtype and the shape of the first array in this text, in HLO's spelling or in MLIR's."""
    if found := TENSOR.search(text):
        return re.sub("^ui", "u", found[2]), tuple(map(int, found[1][:-1].split("x")))
    if found := xla.SHAPE.search(text):
        return found["dtype"], tuple(map(int, re.findall(r"\d+", found["extents"])))
    return None


def read(reading: Reading) -> Sharded:
    # Cleaning takes `@mesh =` and `{devices=` for labels, so this reads the text as it was given.
    plain = normalized(reading.source.original)
    source = Source(reading.source.original, plain).only(RECOGNISE, "shardings")
    stated, shape = tensor_type(RECOGNISE.sub("", plain)) or (None, reading.shape)
    rules = _Rules(reading, shape, reading.element_type(dtypes.optional_name(stated)))
    rules.shape = (shape,) if isinstance(shape, int) else shape
    found: Sharded = parsing.build(reading, parsing.parse(source, GRAMMAR, EXAMPLE), rules)
    return found
