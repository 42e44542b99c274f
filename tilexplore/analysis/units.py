"""What the statements of a launch ask of each unit of an SM. A ragged tile costs a whole one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tilexplore import dtypes
from tilexplore.analysis.banks import Lanes
from tilexplore.analysis.counting import Counter
from tilexplore.analysis.footprint import workers
from tilexplore.analysis.waves import requested
from tilexplore.ir import primitives
from tilexplore.ir import program as ir
from tilexplore.ir.access import Access
from tilexplore.ir.elementwise import Formula
from tilexplore.ir.ops import Contract, Definition, Elementwise, Load, Op, Reduce, Scan, Store
from tilexplore.ir.program import Path
from tilexplore.ir.values import GLOBAL, REGISTERS, SHARED, Dim, Value
from tilexplore.machines import Instruction, Machine

SECTOR_BYTES, LINE_BYTES = 32, 128
# These go through the unit for special functions.
_SPECIAL = (
    "exp exp2 expm1 log log2 log1p pow div sqrt rsqrt cbrt logistic erf erfc erf_inv sin cos tan "
    "sinh cosh tanh asin acos atan atan2 asinh acosh atanh"
)
SPECIAL = frozenset(_SPECIAL.split())
# To unpack a quantized value and scale it.
DECODING_OPERATIONS = 2
# One multiply-add at a time, with no tensor core.
SCALAR = Instruction("fma", 1, 1, 1)


def peak_flops(machine: Machine, dtype: str) -> float:
    """That of the narrowest type with a stated rate that holds this one, and else of f32."""
    rates, bits = machine.peak_flops, dtypes.bits_of(dtype)
    wider = [dtype]
    if bits <= 8 and not dtype.startswith("f"):
        wider += ["i4"] * (bits <= 4) + ["i8"]
    elif bits < 8:
        wider += ["f8e4m3", "f8e4m3fnuz"]
    if bits <= 8 or dtype in ("f16", "bf16"):
        wider += ["bf16", "f16"]
    slowest = min(rates.values(), default=math.inf)
    return next((rates[each] for each in (*wider, "f32") if each in rates), slowest)


def _side(dim: Dim) -> int:
    """Of a tile that is larger than its array, only the next power of two is computed."""
    return min(dim.allotted, 1 << max(dim.length - 1, 0).bit_length())


def _cells(dims: Sequence[Dim] | set[Dim]) -> int:
    return math.prod(_side(dim) for dim in dims if not dim.is_single)


def _rounded(count: float, step: float) -> float:
    return math.ceil(count / step) * step


def _row_bytes(access: Access) -> float:
    """The bytes that lie side by side in a tile of a row-major operand."""
    cells = 1
    for n, (dim, _, gather) in reversed(list(enumerate(access.indices))):
        if not access.is_repeated(n):
            cells *= 1 if gather else dim.length
            if gather or dim.length < access.value.dims[n].extent:
                break
    packing = access.value.packing
    return max(cells * float(packing.value_bits if packing else access.value.bits) / 8, 1 / 8)


class Product(NamedTuple):
    """A tx.dot as the machine runs it: `shape` is rows, columns and depth, before padding."""

    dtype: str
    instruction: Instruction
    shape: tuple[int, int, int]
    padded: tuple[int, int, int]
    seconds: float


@dataclass
class Work:
    """Sums over all the blocks of a launch, of `warps` warps each."""

    machine: Machine
    warps: int
    counter: Counter
    lanes: Mapping[Value, Lanes]
    products: list[Product] = field(default_factory=list)
    operations: float = 0
    exponentials: float = 0
    shared_bytes: float = 0
    # Those of `shared_bytes` that stand for the wait at a bank in conflict.
    conflict_bytes: float = 0
    # Whole sectors and lines of global memory, read and then written.
    sector_bytes: list[float] = field(default_factory=lambda: [0.0, 0.0])
    lines: list[float] = field(default_factory=lambda: [0.0, 0.0])
    # For each walk that waits for global memory: its steps, and its shallowest buffer.
    walks: dict[int, tuple[float, int]] = field(default_factory=dict)
    # How often each body runs, and its path.
    runs: dict[tuple[int, ...], tuple[int, Path]] = field(default_factory=dict)
    _made_by: dict[Value, Definition] = field(default_factory=dict)

    def add(self, op: Op, path: Path) -> None:
        if (key := tuple(map(id, path))) not in self.runs:
            self.runs[key] = self.counter.total(path), path
        if not (runs := self.runs[key][0]):
            return
        if isinstance(op, Definition):
            self._made_by[op.result] = op
        for access, is_write in op.transfers:
            if access.value.tier == GLOBAL:
                self._transfer(access, path, is_write=is_write)
            elif access.value.tier == SHARED:
                self.shared_bytes += runs * _cells(access.dims) * access.value.bits / 8
        if isinstance(op, Load):
            self._load(op, path, runs)
        elif isinstance(op, Contract):
            self._product(op, max(self.warps // math.prod(workers(path)), 1), runs)
        elif isinstance(op, Elementwise):
            self._formula(op.formula, op.operands, runs)
        elif isinstance(op, Scan):
            # A parallel scan combines each cell twice.
            self._formula(op.formula, (op.source, op.source), 2 * runs)
        elif isinstance(op, Reduce):
            self.operations += runs * _cells(op.source.dims)
        elif isinstance(op, Store) and op.add:
            is_accumulated = isinstance(self._made_by.get(op.source), Contract)
            if not (is_accumulated and op.target.value.tier == REGISTERS):
                self.operations += runs * _cells(op.target.dims)

    def _transfer(self, access: Access, path: Path, *, is_write: bool) -> None:
        row = _row_bytes(access)
        rows = requested(access, path, self.counter) / row
        self.sector_bytes[is_write] += rows * _rounded(row, SECTOR_BYTES)
        self.lines[is_write] += rows * math.ceil(row / LINE_BYTES)

    def _load(self, op: Load, path: Path, runs: int) -> None:
        cells = runs * _cells(op.result.dims)
        if op.result in self.lanes:
            staged = op.result if op.result.stage else op.source.value
            waits = (self.lanes[op.result].ways - 1) * cells * staged.bits / 8
            self.shared_bytes += waits
            self.conflict_bytes += waits
        if op.source.value.packing:
            self.operations += DECODING_OPERATIONS * cells
        walks = [level for level in ir.levels_on(path) if not level.parallel]
        if op.source.value.tier == GLOBAL and walks:
            self._wait(walks[-1].number, runs / math.prod(workers(path)), op.result)
        elif op.result.stage and walks and walks[-1].number in self.walks:
            # A tile that is computed on the way to its stage is fetched as far ahead.
            self._wait(walks[-1].number, 0, op.result)

    def _wait(self, walk: int, steps: float, into: Value) -> None:
        """A walk runs as far ahead as its shallowest stage lets it. With none, depth is 0."""
        before, depth = self.walks.get(walk, (0, 0))
        if into.stage:
            depth = min(depth or into.stage.depth, into.stage.depth)
        self.walks[walk] = max(before, steps), depth

    def _formula(self, formula: Formula, operands: Sequence[Value], runs: int) -> None:
        """A step that takes only a row's values is done once for the row."""
        known = [(set(each.dims), each.dtype) for each in operands]
        for step in formula.steps:
            given = [known[each] for each in step.operands if isinstance(each, int)]
            dims = set[Dim]().union(*(each for each, _ in given))
            known.append((dims, step.dtype))
            if step.primitive in SPECIAL:
                self.exponentials += runs * _cells(dims)
            if step.primitive not in primitives.CASTS or any(t != step.dtype for _, t in given):
                self.operations += runs * _cells(dims)

    def _is_decoded(self, value: Value) -> bool:
        """Whether it is made, cell by cell, from a quantized operand or from narrow codes."""
        seen, fresh = {value}, [value]
        while fresh:
            each = fresh.pop()
            if each.packing or (each.tier == GLOBAL and each.bits <= 8 and each.dtype != "bool"):
                return True
            if isinstance(op := self._made_by.get(each), Load | Elementwise):
                fresh += (sources := {access.value for access in op.reads} - seen)
                seen |= sources
        return False

    def _dtype(self, op: Contract) -> str:
        """Weights that are decoded to f32 take the type of a 16-bit partner, as on a GPU."""
        types = {each.dtype for each in op.operands}
        if op.monoid != "sum" or len(types) == 1:
            return op.flops.dtype
        narrow, wide = sorted(op.operands, key=lambda each: each.bits)
        if narrow.dtype in ("f16", "bf16") and wide.dtype == "f32" and self._is_decoded(wide):
            return narrow.dtype
        floats = [each for each in (wide, narrow) if "f" in each.dtype]
        if len(floats) == 1 and wide.bits <= 8:
            return "bf16"
        return floats[0].dtype if floats and narrow.bits == wide.bits == 16 else op.flops.dtype

    def _staged_bits(self, factor: Value) -> int:
        """Of each cell, if it comes straight from shared memory."""
        op = self._made_by.get(factor)
        is_staged = isinstance(op, Load) and not op.held and op.source.value.tier == SHARED
        return factor.bits if is_staged else 0

    def _product(self, op: Contract, warps: int, runs: int) -> None:
        left, right = (set(each.dims) - set(op.over) for each in op.operands)
        rows, columns, depth = _cells(left - right), _cells(right - left), _cells(op.over)
        runs *= _cells(left & right)
        if not rows * columns * depth * runs:
            return
        dtype = self._dtype(op)
        peak, sm = peak_flops(self.machine, dtype), self.machine._sm
        usable = (e for e in sm.instructions if rows >= e.least_rows and warps >= e.warps)
        # On a GPU, a type that is no faster than f32 has no tensor core.
        is_scalar = sm.schedulers > 1 and peak <= self.machine.peak_flops.get("f32", 0)
        instruction = SCALAR if is_scalar else next(usable)
        deep = max(instruction.depth * 16 // max(dtypes.bits_of(dtype), 8), 1)
        m, n, k = (
            int(_rounded(*pair))
            for pair in zip((rows, columns, depth), (*instruction[1:3], deep), strict=True)
        )
        seconds = runs * 2 * m * n * k / (peak * instruction.share)
        self.products.append(
            Product(dtype, instruction, (rows, columns, depth), (m, n, k), seconds)
        )
        a, b = map(self._staged_bits, op.operands)
        again = min(
            (across - 1) * rows * a + (down - 1) * columns * b
            for down, across in _splits(instruction, m, n, warps)
        )
        self.shared_bytes += runs * again * depth / 8


def _splits(instruction: Instruction, rows: int, columns: int, warps: int) -> list[tuple[int, int]]:
    """The ways to share a product out, down and across. Each part reads its own factors."""
    down, across = rows // instruction.rows, columns // instruction.columns
    if instruction.most_columns:
        groups = warps // instruction.warps
        return [(down, max(-(-columns // instruction.most_columns), groups // down))]
    parts = min(warps, down * across)
    counts = {min(2**power, down) for power in range(parts.bit_length())}
    fitting = [(each, -(-parts // each)) for each in counts if -(-parts // each) <= across]
    return fitting or [(down, across)]
