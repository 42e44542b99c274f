"""The shardings in an HLO or StableHLO module, or in a message, each with its shape and mesh."""

import contextlib
import functools
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from tilexplore import limits
from tilexplore.dumps.found import RESHARD, Dump, Found, Move, Print, Statement, Use
from tilexplore.errors import Error
from tilexplore.notation import sharding, xla, xla_sharding
from tilexplore.notation.verbs import as_sharded
from tilexplore.notation.xla_sharding import HLO, SHARDY

_MESH = r"(?:Abstract)?Mesh\((?:[^()]++|\([^()]*+\))*+\)"
_NAMED = rf"NamedSharding\(mesh={_MESH},\s*spec=\w+\((?:[^()]++|\([^()]*+\))*+\)[^()]*+\)"
_ANY = re.compile(f"{HLO.pattern}|{SHARDY.pattern}|{_NAMED}|{sharding.TYPE.pattern}")
_HINT = re.compile(r"[sS]harding|\d@|devices=|sdy\.")
_COMPUTATION = re.compile(r"(?:ENTRY )?%?([\w.-]++) (?:\(.*)?\{\s*\Z")
_DEVICES = re.compile(r"num_partitions ?= ?\d++|devices=\[[\d,]++|mesh<?\[[^\[\]]{1,400}+")
_WARNING = re.compile(r"from sharding \{")
_ATTRIBUTE = re.compile(r"tensor<[^<>]*>\s*\{[^{}]*\Z")
# An HLO line may give its sharding again, in Shardy's words.
_REPEATED = re.compile(r'xla\.sdy\.\w++="(?:[^"\\]++|\\.)*+"')
MODULE = re.compile(r"\btt\.func\b|\bHloModule\b|\bfunc\.func\b")
# What a mesh axis is taken to have, where the text does not say.
ASSUMED = 2


def _spelt(text: str) -> str:
    """The first array's type, or nothing."""
    found = xla_sharding.tensor_type(text)
    return f"{found[0]}[{','.join(map(str, found[1]))}]" if found and found[1] else ""


@functools.lru_cache(maxsize=1024)
def _whole_type(local: str, cut_by: str) -> str:
    """After partitioning, HLO gives the shape of one device's block."""
    with contextlib.suppress(Error):
        m = as_sharded(f"{local} {cut_by}")
        return (
            f"{m.dtype}[{','.join(map(str, map(math.prod, zip(m.target, m.cuts, strict=True))))}]"
        )
    return local


@functools.lru_cache(maxsize=1024)
def _smallest_type(*texts: str) -> str:
    """A tensor that all of these can cut, for a message that names none."""
    for rank in range(1, 9):
        with contextlib.suppress(Error):
            count = max(len(as_sharded(text, (1,) * rank).ids) for text in texts)
            return f"f32[{','.join([str(count)] * rank)}]"
    return ""


def _devices_in(text: str) -> int:
    """The first count of devices that it gives, or 0."""
    found = _DEVICES.search(text)
    return math.prod(map(int, re.findall(r"[=\[, ](\d{1,9})", found[0])[:32])) if found else 0


@dataclass
class _Context:
    """What the lines so far say of those to come."""

    text: str
    devices: int = 0
    is_partitioned: bool = False
    meshes: dict[str, str] = field(default_factory=dict)

    def take_in(self, line: str) -> None:
        self.devices = _devices_in(line) or self.devices
        if "sdy.mesh" in line and (mesh := xla_sharding.MESH.search(line)):
            self.meshes[mesh[1]] = mesh[0]
        self.is_partitioned |= bool(_WARNING.search(line)) and not self.is_module
        if line[:1] != " " and (computation := _COMPUTATION.match(line)):
            self.is_partitioned = "_spmd" in computation[1]

    @functools.cached_property
    def jax_mesh(self) -> tuple[str, str]:
        """The mesh of the types with an @, and what of it is assumed."""
        if stated := re.search(_MESH, self.text):
            return stated[0], ""
        cuts = (re.findall(r"@(\([^()]*|\w+)", each) for each in sharding.TYPE.findall(self.text))
        names = dict.fromkeys(n for own in cuts for n in re.findall(r"\w+", " ".join(own)))
        sizes = ", ".join(f"{name}={ASSUMED}" for name in list(names)[: limits.RANK])
        return f"Mesh({sizes})", f", if {sizes}"

    @functools.cached_property
    def is_module(self) -> bool:
        return bool(MODULE.search(self.text))

    @functools.cached_property
    def message_type(self) -> str:
        """The array that a message is about. A module has many."""
        named = "" if self.is_module else _spelt(_ANY.sub("", self.text))
        # A warning may be wrapped, and its shape is still that of a block of its first sharding.
        is_local = named and _WARNING.search(self.text) and xla.RESULTS.search(self.text)
        first = _ANY.search(self.text)
        return _whole_type(named, first[0]) if is_local and first else named

    @functools.cached_property
    def assumed_type(self) -> str:
        """A tensor that all the shardings of a message can cut."""
        few = itertools.islice(_ANY.finditer(self.text), 4)
        return "" if self.is_module else _smallest_type(*(self._completed(e[0]) for e in few))

    def _of_results(self, line: str, results: str, written: Sequence[str]) -> list[str | None]:
        types = [_spelt(each[0]) or None for each in xla.SHAPE.finditer(results)]
        # A warning's shardings are all of one array, whose shape is that of a block of the first.
        if _WARNING.search(line):
            return [each and _whole_type(each, written[0]) for each in types[:1]] * len(written)
        if self.is_partitioned:
            return [t and _whole_type(t, cut) for t, cut in zip(types, written, strict=False)]
        return types

    def _types(self, line: str, found: Sequence[re.Match[str]]) -> Sequence[str | None]:
        """That of each sharding on the line: None for a scalar's, and empty if there is none."""
        if xla.SHARDING.search(line) and (result := xla.RESULTS.search(line)):
            return self._of_results(line, result["results"], [each[0] for each in found])
        if "tensor<" not in line:
            return [self.message_type] * len(found)
        if " : " in line:
            results = line.rpartition(" : ")[2].rpartition("->")[2]
            return [_spelt(each) or None for each in re.findall(r"tensor<[^<>]*>", results)]
        owners = (_ATTRIBUTE.search(line, max(e.start() - 400, 0), e.start()) for e in found)
        return [(_spelt(owner[0]) or None) if owner else "" for owner in owners]

    def _completed(self, written: str) -> str:
        """With the mesh that it refers to."""
        if written.startswith("{replicated") and self.devices:
            return f"Mesh(x={self.devices}) P()"
        symbol = re.match(r"<\s*(@[\w.$-]+)", written)
        return f"{written}\n{self.meshes.get(symbol[1], '')}".strip() if symbol else written

    def _print(self, found: re.Match[str], own_type: str) -> Print:
        written, text = found[0], self._completed(found[0])
        if sharding.TYPE.fullmatch(written):
            mesh, remark = self.jax_mesh
            return Print(*found.span(), written + remark, f"{written} {mesh}")
        if own_type:
            return Print(*found.span(), f"{own_type} {written}", f"{own_type} {text}")
        if assumed := self.assumed_type or _smallest_type(text):
            return Print(*found.span(), f"{written}, if it is {assumed}", f"{assumed} {text}")
        return Print(*found.span(), written, text)

    def prints(self, line: str) -> Iterator[Print]:
        line = _REPEATED.sub(lambda each: " " * len(each[0]), line)
        found = list(_ANY.finditer(line))
        types = itertools.chain(self._types(line, found) if found else (), itertools.repeat(""))
        return (
            self._print(e, own) for e, own in zip(found, types, strict=False) if own is not None
        )


def prints(text: str) -> Iterator[Print]:
    if not _HINT.search(text):
        return
    context, offset = _Context(text, _devices_in(text)), 0
    for line in text.split("\n"):
        context.take_in(line)
        for start, stop, name, whole in context.prints(line) if _HINT.search(line) else ():
            yield Print(offset + start, offset + stop, name, whole)
        offset += len(line) + 1


def is_sharding(use: Use) -> bool:
    return bool(_ANY.search(use.found.name))


def subject(uses: Sequence[Use]) -> int:
    """A line is about its first sharding, or else its first layout."""
    return next((n for n, use in enumerate(uses) if is_sharding(use)), 0)


def _only_pair(dump: Dump, named: Mapping[int, Sequence[Use]]) -> dict[int, Sequence[Use]]:
    """The two shardings of a message that has just two, on the line of the first."""
    firsts: dict[Found, tuple[int, Use]] = {}
    for number, own in named.items():
        for use in own:
            firsts.setdefault(use.found, (number, use))
    if len(firsts) != 2 or any(map(MODULE.search, dump.lines)):
        return {}
    (line, first), (later, second) = firsts.values()
    if isinstance(Move(RESHARD, first.found, second.found).cost, Error):
        return {}
    pair = [first, second if later == line else Use(second.found, first.stop, first.stop)]
    # JAX names the sharding that it wants before the one that the argument has.
    return {line: pair[::-1] if "arg sharding" in dump.lines[later - 1] else pair}


def link(dump: Dump) -> None:
    """Make a transfer of each warning of XLA's, and of a message that names just two shardings."""
    named = {n: list(filter(is_sharding, each.uses)) for n, each in dump.statements.items()}
    warned: dict[int, Sequence[Use]] = {
        n: own[:2] for n, own in named.items() if own[1:] and _WARNING.search(dump.lines[n - 1])
    }
    moves: dict[Move, Move] = {}
    for line, pair in (warned or _only_pair(dump, named)).items():
        move = Move(RESHARD, pair[0].found, pair[1].found)
        rest = [use for use in dump.statements[line].uses if use not in pair]
        dump.statements[line] = Statement([*pair, *rest], 1, moves.setdefault(move, move))
