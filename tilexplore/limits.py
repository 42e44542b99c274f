"""Limits on input, each far above real use. Past one, work is refused before it starts."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tilexplore.errors import TooLarge

TEXT_LENGTH = 100_000
NESTING = 32
LEAVES = 256
RANK = 32
TABLE_CELLS = 2**26
TILE = 2**30
DEVICES = 2**12
BLOCK = 2**16
REPLAYED_STATEMENTS = 2**20
# The most cells of one tile or output that a replay holds.
REPLAYED_CELLS = 2**28
ORDERED_BLOCKS = 2**20
# What the explorer's Run button takes on: bytes of operands, and FLOPs or bytes of traffic.
RUN_BYTES, RUN_WORK = 10**9, 3 * 10**11
# Sums of two such numbers still fit NumPy's int64.
MAGNITUDE = 2**62
# No machine has wider addresses, so the top byte of a pointer is a tag and is dropped.
ADDRESSES = 2**56

_table_cells: ContextVar[int] = ContextVar("table_cells", default=TABLE_CELLS)


def table_cells() -> int:
    return _table_cells.get()


def check_table(cells: int, what: str) -> None:
    if cells > table_cells():
        raise TooLarge(
            f"{what} needs a table of {cells:,} cells, and the limit is {table_cells():,}. "
            "Slice the map first, as in m[:1024, :1024], or call it on the coordinates you need."
        )


@contextmanager
def smaller_tables(cells: int) -> Iterator[None]:
    """Lower the table limit, for callers that would rather have no answer than a slow one."""
    token = _table_cells.set(cells)
    try:
        yield
    finally:
        _table_cells.reset(token)
