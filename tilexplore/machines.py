"""Machines as data. They are models made from published figures, not measurements."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from tilexplore import dtypes
from tilexplore.errors import Error, brief, flag, integer, label

KIB, MIB, GIB = 2**10, 2**20, 2**30
WARP = 32
# The capacity of a tier that has none to speak of.
UNBOUNDED = 2**62
# The tier of the other devices' memory, at the speed of one device's links in one direction.
INTERCONNECT = "interconnect"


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
        warps = -(-threads // WARP)
        # Shared memory comes in 128 bytes. Registers come in 256 per warp, from one of 4 quarters.
        shared = -(-(shared_bytes + self.reserved_shared_bytes) // 128) * 128
        per_quarter = self.capacity("registers") // 4 // 4 // (-(-WARP * registers // 256) * 256)
        room = {
            "blocks": self.max_blocks,
            "warps": self.max_warps // warps,
            "shared memory": self.capacity("shared") // max(shared, 1),
            "registers": 4 * per_quarter // warps,
        }
        blocks = min(room.values())
        limits = tuple(name for name, count in room.items() if count == blocks)
        return Occupancy(blocks, blocks * warps, blocks * warps / self.max_warps, limits)


def _nvidia(
    sms: int, shared_kib: int, l2_mib: int, bandwidth: float, clock: float, link: float
) -> dict[str, Tier]:
    return {
        INTERCONNECT: Tier(UNBOUNDED, link),
        "global": Tier(80 * GIB, bandwidth),
        "l2": Tier(l2_mib * MIB),
        "shared": Tier(shared_kib * KIB, 128 * clock, sms),  # 32 banks of 4 bytes a cycle
        "registers": Tier(256 * KIB, None, sms),
    }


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


# The 80 GB SXM parts. Rates are dense; f32 is without tensor cores, and all others are with.
_KNOWN = {
    "A100": Machine(
        "A100",
        _nvidia(108, 164, 40, 2.039e12, 1.41e9, 300e9),
        {
            "f64": 19.5e12,
            "f32": 19.5e12,
            "tf32": 156e12,
            "f16": 312e12,
            "bf16": 312e12,
            "i8": 624e12,
        },
    ),
    "H100": Machine(
        "H100",
        _nvidia(132, 228, 50, 3.35e12, 1.98e9, 450e9),
        {"f64": 67e12, "f32": 67e12, "tf32": 495e12, "f16": 989e12, "bf16": 989e12}
        | dict.fromkeys(["i8", "f8e4m3", "f8e5m2"], 1979e12),
        has_tma=True,
    ),
    "RNGD": _rngd(),
}


def machine(name: str | Machine) -> Machine:
    """A known machine by name. For a variant, use `dataclasses.replace`."""
    if isinstance(name, Machine):
        return name
    if not isinstance(name, str) or name.upper() not in _KNOWN:
        raise Error(
            f"{brief(name)} is not a known machine. Use {', '.join(_KNOWN)}, or a tx.Machine."
        )
    return _KNOWN[name.upper()]
