"""Machines as data. The files in data/machines give each figure with its source."""

import functools
import json
import re
import tomllib
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from tilexplore import dtypes
from tilexplore.errors import Error, brief, flag, integer, label

KIB, MIB, GIB = 2**10, 2**20, 2**30
WARP = 32
# The capacity of a tier that has none to speak of.
UNBOUNDED = 2**62
# The tier of the other devices' memory, at the speed of one device's links in one direction.
INTERCONNECT = "interconnect"
L2, TENSOR_MEMORY = "l2", "tensor memory"
UNCOMPARED = "never compared with a measurement"
DATA = Path(__file__).parent / "data"


def rate(value: Any, what: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < 1e30:
        raise Error(f"{what} must be a positive number, but is {brief(value)}.")
    return float(value)


@dataclass(frozen=True)
class Tier:
    """One level of memory: `count` instances, each with this capacity and peak bandwidth.

    A tensor placed here has a mapping for each of `units`, which choose an instance, and then for
    each of `levels`, inside it. `sizes` has the only sizes that some of them may have.
    """

    capacity_bytes: int
    bytes_per_second: float | None = None
    count: int = 1
    _: KW_ONLY
    units: tuple[str, ...] = ()
    levels: tuple[str, ...] = ("element",)
    sizes: Mapping[str, tuple[int, ...]] = field(default_factory=dict, hash=False)
    dtypes: tuple[str, ...] = ()
    alignment_bytes: int = 1
    has_halves: bool = False

    def __post_init__(self) -> None:
        names = [*self.units, *self.levels]
        is_listed = all(isinstance(each, tuple) for each in (self.units, self.levels, self.dtypes))
        are_names = is_listed and all(isinstance(name, str) and name.islower() for name in names)
        if (
            not are_names
            or not self.levels
            or len(set(names)) < len(names)
            or not set(self.sizes) <= set(names)
        ):
            raise Error(
                "A tier's units and levels are tuples of distinct lower-case names, with sizes "
                f"for some of them; got {brief(self.units)}, {brief(self.levels)} and "
                f"{brief(self.sizes)}."
            )
        for name in names:
            label(name, "The name of a unit or a level")
        vars(self).update(has_halves=flag(self.has_halves, "has_halves"))
        integer(self.alignment_bytes, "A tier's alignment_bytes", least=1)
        integer(self.capacity_bytes, "A tier's capacity_bytes", least=1)
        integer(self.count, "A tier's count", least=1)
        if self.bytes_per_second is not None:
            rate(self.bytes_per_second, "A tier's bytes_per_second")


@dataclass(frozen=True)
class Occupancy:
    """What fits on one multiprocessor at once, and which resources stop there being more."""

    blocks: int
    warps: int
    fraction: float
    limited_by: tuple[str, ...]


class Instruction(NamedTuple):
    """A tensor core's product of `rows` x `depth` and `depth` x `columns` 16-bit cells.

    It takes `warps` warps and a tile of `least_rows`, and reaches `share` of the peak. With
    `most_columns`, it reads its factors from shared memory itself, for up to so many columns.
    """

    name: str
    rows: int
    columns: int
    depth: int
    warps: int = 1
    least_rows: int = 0
    most_columns: int = 0
    share: float = 1.0


class Constants(NamedTuple):
    """What no data sheet says. benchmarks/fit.py fits them, within the bounds that it states."""

    # The shares of their peaks that products, HBM and shared memory sustain.
    compute_share: float = 0.85
    global_share: float = 0.9
    shared_share: float = 0.9
    # What an SM takes from L2 in a cycle, and the cycles that each 128-byte line adds.
    l2_bytes_per_cycle: float = 48.0
    line_cycles: float = 0.5
    # From asking for a tile to its first byte.
    latency_cycles: float = 600.0
    # A step of a walk waits at a barrier, and each warp spends cycles on its addresses.
    barrier_cycles: float = 100.0
    address_cycles: float = 4.0
    # To start a block and drain it, and to start a grid.
    block_cycles: float = 1000.0
    launch_seconds: float = 5e-6
    # Blocks on one SM, and then SMs and HBM, take this norm of their times. 1 is the sum.
    overlap: float = 3.0
    # The share of L2's savings that a wave loses each time that it has filled L2.
    drift: float = 0.01


class Banks(NamedTuple):
    """How shared memory serves a warp's loads, or its stores: `banks` of 4 bytes, in phases.

    For 4, 8 and 16 bytes a lane, `phases` has the lanes of the first. XOR gives the others from it.
    If it `merges`, two phases are one where lanes share addresses in pairs.
    """

    banks: int = 32
    phases: tuple[tuple[int, ...], ...] = (tuple(range(32)), tuple(range(16)), tuple(range(8)))
    merges: bool = False


class Processor(NamedTuple):
    """One SM. `operations` and `exponentials` are results a cycle, shared among its `schedulers`.

    The first of the `instructions` that a tile can use is taken. The defaults are a recent GPU's.
    The `caveat` is shown with each modelled time.
    """

    hertz: float = 1.5e9
    lanes: int = WARP
    schedulers: int = 4
    operations: float = 128
    exponentials: float = 16
    instructions: tuple[Instruction, ...] = (Instruction("mma", 16, 8, 16),)
    constants: Constants = Constants()
    caveat: str = UNCOMPARED
    loads: Banks = Banks(merges=True)
    stores: Banks = Banks()


@dataclass(frozen=True)
class Machine:
    """Tiers of memory by name, and peak FLOPs per second by dtype. The limits are per SM.

    >>> machine("H100").occupancy(256, registers=64, shared_bytes=96 * 1024)
    Occupancy(blocks=2, warps=16, fraction=0.25, limited_by=('shared memory',))
    """

    name: str
    tiers: Mapping[str, Tier] = field(hash=False)
    peak_flops: Mapping[str, float] = field(hash=False)
    _: KW_ONLY
    has_tma: bool = False
    max_warps: int = 64
    max_blocks: int = 32
    max_threads_per_block: int = 1024
    max_registers_per_thread: int = 255
    reserved_shared_bytes: int = 1024
    # The engines that can move a placed tensor from one tier to another; the first is the usual.
    moves: Mapping[tuple[str, str], tuple[str, ...]] = field(default_factory=dict, hash=False)
    _processor: Processor | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        maps = isinstance(self.tiers, Mapping) and isinstance(self.peak_flops, Mapping)
        if not maps or not all(isinstance(tier, Tier) for tier in self.tiers.values()):
            raise Error(
                f"A machine takes {{name: tx.Tier}} and {{dtype: FLOPs per second}}, but got "
                f"{brief(self.tiers)} and {brief(self.peak_flops)}."
            )
        flops = {dtypes.name_of(k): rate(v, "A peak rate") for k, v in self.peak_flops.items()}
        tiers = {label(name, "A tier's name"): tier for name, tier in self.tiers.items()}
        vars(self).update(tiers=tiers, peak_flops=flops, has_tma=flag(self.has_tma, "has_tma"))
        label(self.name, "A machine's name")
        for name in (
            "max_warps",
            "max_blocks",
            "max_threads_per_block",
            "max_registers_per_thread",
        ):
            integer(getattr(self, name), name, least=1)
        integer(self.reserved_shared_bytes, "reserved_shared_bytes", least=0)

    @property
    def _sms(self) -> int:
        return self.tiers["shared"].count if "shared" in self.tiers else 1

    @property
    def _sm(self) -> Processor:
        """A user's machine has the usual processor, as wide as its peak for f32 needs."""
        if self._processor:
            return self._processor
        usual = Processor(constants=_constants("A100"))
        if self._sms == 1:
            # Its peaks are those of a whole chip, whose SMs take their steps side by side.
            free = dict.fromkeys(["latency_cycles", "barrier_cycles", "address_cycles"], 0.0)
            usual = usual._replace(constants=usual.constants._replace(**free, block_cycles=0))
        peaks = self.peak_flops
        if not (flops := peaks.get("f32") or min(peaks.values(), default=0) / 16):
            return usual
        operations = flops / 2 / self._sms / usual.hertz
        return usual._replace(operations=operations, exponentials=max(operations / 8, 16))

    @property
    def _caveat(self) -> str:
        """What was measured on a machine says nothing of a variant."""
        return self._sm.caveat if self == known().get(self.name) else UNCOMPARED

    def capacity(self, tier: str) -> int:
        if tier not in self.tiers:
            raise Error(f"{self.name} has no {tier!r} tier, only {list(self.tiers)}. Add one.")
        return self.tiers[tier].capacity_bytes

    @property
    def shared_bytes_per_block(self) -> int:
        return self.capacity("shared") - self.reserved_shared_bytes

    def occupancy(self, threads: int, *, registers: int = 32, shared_bytes: int = 0) -> Occupancy:
        """For blocks of `threads` threads, each thread with `registers` 32-bit registers."""
        asked = {
            "threads": (integer(threads, "threads", least=1), self.max_threads_per_block),
            "registers": (integer(registers, "registers", least=1), self.max_registers_per_thread),
            "shared_bytes": (
                integer(shared_bytes, "shared_bytes", least=0),
                self.shared_bytes_per_block,
            ),
        }
        if over := [f"{name}={n} is above {most}" for name, (n, most) in asked.items() if n > most]:
            raise Error(f"Such a block cannot start on {self.name}: {'; '.join(over)}. Use less.")
        threads, registers, shared_bytes = (number for number, _ in asked.values())
        lanes = self._sm.lanes
        warps = -(-threads // lanes)
        # Shared memory comes in 128 bytes. Registers come in 8 a lane, from one of 4 quarters.
        shared = -(-(shared_bytes + self.reserved_shared_bytes) // 128) * 128
        per_quarter = self.capacity("registers") // 4 // 4 // (-(-registers // 8) * 8 * lanes)
        room = {
            "blocks": self.max_blocks,
            "warps": self.max_warps // warps,
            "shared memory": self.capacity("shared") // max(shared, 1),
            "registers": 4 * per_quarter // warps,
        }
        blocks = min(room.values())
        limits = tuple(name for name, count in room.items() if count == blocks)
        return Occupancy(blocks, blocks * warps, blocks * warps / self.max_warps, limits)


def _rngd() -> Machine:
    """One chip's tiers, at 1 GHz. A tensor may span any number of chips."""
    sizes = {"cluster": (1, 2), "slice": (64, 128, 256)}
    sliced: dict[str, Any] = {"count": 512, "units": ("chip", "cluster", "slice"), "sizes": sizes}
    laned: dict[str, Any] = sliced | {"sizes": sizes | {"lane": (1, 2, 4, 8)}}
    tiers = {
        "host": Tier(UNBOUNDED, 30e9),
        "hbm": Tier(48 * GIB, 1.5e12, units=("chip",)),
        "dm": Tier(512 * KIB, 4e9, **sliced, alignment_bytes=8),
        "stream": Tier(UNBOUNDED, **sliced, levels=("time", "packet")),
        "trf": Tier(64 * KIB, **laned, levels=("lane", "element"), has_halves=True),
        "vrf": Tier(8 * KIB, **sliced, dtypes=("i32", "f32")),
        "dpe": Tier(UNBOUNDED, **laned, levels=("time", "lane", "packet")),
    }
    moves = {
        ("host", "hbm"): ("pcie",),
        ("hbm", "host"): ("pcie",),
        ("hbm", "hbm"): ("dma", "pcie"),
        ("hbm", "dm"): ("dma",),
        ("dm", "hbm"): ("dma",),
        ("dm", "dm"): ("dma", "parallel"),
        ("dm", "stream"): ("fetch",),
        ("stream", "stream"): ("regroup",),
        ("stream", "dpe"): ("regroup",),
        ("stream", "dm"): ("commit",),
        ("stream", "trf"): ("collect",),
        ("stream", "vrf"): ("collect",),
    }
    return Machine("RNGD", tiers, {}, moves=moves)


@functools.cache
def _fitted() -> dict[str, dict[str, float]]:
    found: dict[str, dict[str, float]] = json.loads((DATA / "constants.json").read_bytes())
    return found


def _constants(name: str) -> Constants:
    return Constants(**_fitted()[name])


def _banks(count: int, phases: list[list[list[int]]]) -> Any:
    lanes = ((n for first, last in runs for n in range(first, last + 1)) for runs in phases)
    return Banks(count, tuple(map(tuple, lanes)))


def _read(path: Path) -> Machine:
    def figures(table: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, (value, _source) in table.items()}

    data = tomllib.loads(path.read_text(encoding="utf-8"))
    tiers = {
        name: Tier(**figures({"capacity_bytes": (UNBOUNDED, "")} | table))
        for name, table in data["tiers"].items()
    }
    instructions = tuple(
        Instruction(**{name: value for name, value in each.items() if name != "source"})
        for each in data["instructions"]
    )
    processor = Processor(
        **figures(data["processor"]),
        **{name: _banks(**figures(table)) for name, table in data.get("banks", {}).items()},
        instructions=instructions,
        constants=_constants(data["constants"]),
        caveat=data.get("caveat", UNCOMPARED),
    )
    peaks, limits = figures(data["peak_flops"]), figures(data["limits"])
    return Machine(data["name"], tiers, peaks, **limits, _processor=processor)


def _key(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).upper()


@functools.cache
def known() -> dict[str, Machine]:
    """Every machine that has a name."""
    found = [*map(_read, sorted((DATA / "machines").glob("*.toml"))), _rngd()]
    return {each.name: each for each in found}


def machine(name: str | Machine) -> Machine:
    """A known machine by name. For a variant, use `dataclasses.replace`."""
    if isinstance(name, Machine):
        return name
    for each in known().values():
        if isinstance(name, str) and _key(name) == _key(each.name):
            return each
    raise Error(f"{brief(name)} is not a known machine. Use {', '.join(known())}, or a tx.Machine.")
