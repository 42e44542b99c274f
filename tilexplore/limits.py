"""Limits on input, each far above real use. Past one, work is refused before it starts."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from tilexplore.errors import TooLarge

TEXT_LENGTH = 100_000
# In the characters of a whole dump.
DUMP_LENGTH = 2**25
NESTING = 32
LEAVES = 256
RANK = 32
TABLE_CELLS = 2**26
# In a table with a number for each output of each cell.
TABLE_NUMBERS = 2**28
# The candidates that a reverse look-up holds at once, and the numbers in a list of coordinates.
LOOK_UP = 2**22
# A result may have this many cells, or `GROWTH` times those of the array that it is made from.
RESULT_CELLS, GROWTH = 2**30, 64
TILE = 2**30
DEVICES = 2**12
BLOCK = 2**16
REPLAYED_STATEMENTS = 2**20
# The most cells of one tile or output that a replay holds.
REPLAYED_CELLS = 2**28
ORDERED_BLOCKS = 2**20
# In the grid of a Pallas kernel.
GRID_STEPS = 2**23
# How long Triton's compiler is waited for.
COMPILE_SECONDS = 300
# What Run, Sweep and tx.tune take on: bytes of operands, and FLOPs or bytes of traffic.
RUN_BYTES, RUN_WORK = 10**9, 3 * 10**11
TRITON_RUN_BYTES, TRITON_RUN_WORK = 4 * 10**9, 10**14
# Sums of two such numbers still fit NumPy's int64.
MAGNITUDE = 2**62
# No machine has wider addresses, so the top byte of a pointer is a tag and is dropped.
ADDRESSES = 2**56

_table_cells: ContextVar[int] = ContextVar("table_cells", default=TABLE_CELLS)


def table_cells() -> int:
    return _table_cells.get()


def check_table(cells: int, what: str, *, columns: int = 1) -> None:
    if cells > (most := min(table_cells(), TABLE_NUMBERS // max(columns, 1))):
        raise TooLarge(
            f"{what} needs a table of {cells:,} cells, and the limit is {most:,}. "
            "Slice the map first, as in m[:1024, :1024], or call it on the coordinates you need."
        )


def largest_result(given: int) -> int:
    return max(RESULT_CELLS, GROWTH * given)


def check_result(shape: Sequence[int], given: int, what: str, way_out: str) -> None:
    """Padding, broadcasting and windows can ask for far more cells than the `given` ones."""
    if (cells := math.prod(shape)) > largest_result(given):
        raise TooLarge(
            f"{what} would make {cells:,} cells, in shape {tuple(shape)}, from {given:,}. The "
            f"limit is {RESULT_CELLS:,}, or {GROWTH} for each that is given. {way_out}"
        )


@contextmanager
def smaller_tables(cells: int) -> Iterator[None]:
    """Lower the table limit, for callers that would rather have no answer than a slow one."""
    token = _table_cells.set(cells)
    try:
        yield
    finally:
        _table_cells.reset(token)
