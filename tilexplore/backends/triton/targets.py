"""The GPUs that Triton compiles for."""

import re
from typing import NamedTuple

from tilexplore.errors import Error, brief, integer
from tilexplore.machines import KIB, Machine


class Target(NamedTuple):
    """An architecture: NVIDIA's compute capability times ten, or AMD's "gfx" name.

    `shared_bytes` is the most that one block may ask for.
    """

    name: str
    arch: int | str
    shared_bytes: int

    @property
    def is_nvidia(self) -> bool:
        return isinstance(self.arch, int)

    @property
    def lanes(self) -> int:
        """Of a warp. AMD's data-centre parts have 64."""
        return 64 if str(self.arch).startswith("gfx9") else 32

    @property
    def has_tma(self) -> bool:
        return isinstance(self.arch, int) and self.arch >= 90

    def has_type(self, dtype: str) -> bool:
        return dtype != "f8e4m3" or not isinstance(self.arch, int) or self.arch >= 89

    def warps(self, threads: object) -> int:
        count = integer(threads, "threads", least=1)
        allowed = [2**n for n in range(5, 11) if 2**n >= self.lanes]
        if count not in allowed:
            raise Error(
                f"threads is {count}, but Triton takes a power of two of warps. On {self.name}, "
                f"use one of {', '.join(map(str, allowed))}."
            )
        return count // self.lanes


TARGETS = {
    each.name: each
    for each in (
        Target("A100", 80, 163 * KIB),
        Target("RTX3090", 86, 99 * KIB),
        Target("L4", 89, 99 * KIB),
        Target("RTX4090", 89, 99 * KIB),
        Target("H100", 90, 227 * KIB),
        Target("H200", 90, 227 * KIB),
        Target("B200", 100, 227 * KIB),
        Target("B300", 103, 227 * KIB),
        Target("RTX5090", 120, 99 * KIB),
        Target("MI250X", "gfx90a", 64 * KIB),
        Target("MI300X", "gfx942", 64 * KIB),
        Target("MI355X", "gfx950", 160 * KIB),
    )
}
# For a file that is to run on any of them: no TMA, and every type.
ANY_GPU = Target("any GPU", 89, 99 * KIB)


def target(machine: str | Machine) -> Target:
    """By a GPU's name, or by an architecture's.

    >>> target("h100").arch, target("sm_89").name, target("gfx942").lanes
    (90, 'L4', 64)
    """
    name = machine.name if isinstance(machine, Machine) else machine
    wanted = re.sub(r"^sm(\d+)a?$", r"\1", re.sub(r"[\s_-]", "", str(name).lower()))
    for each in TARGETS.values():
        if isinstance(name, str) and wanted in (each.name.lower(), str(each.arch)):
            return each
    raise Error(
        f"Triton has no target for {brief(name)}. Use one of {', '.join(TARGETS)}, or the "
        'architecture of one, such as "sm_90" or "gfx942".'
    )
