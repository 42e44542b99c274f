"""Exercises on tensor maps, banks, lanes, quantization and DMA."""

import math
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tilexplore.course import judging, pictures
from tilexplore.course.exercises import Exercise
from tilexplore.course.judging import Wrong
from tilexplore.course.pictures import picture
from tilexplore.errors import Error, integer, integers
from tilexplore.gpu.banks import bank_conflicts
from tilexplore.gpu.fragments import fragment
from tilexplore.gpu.im2col import Im2colMap
from tilexplore.gpu.tiled import TensorMap
from tilexplore.maps import arrays
from tilexplore.maps.layout import Layout
from tilexplore.notation.mapping import as_mapping
from tilexplore.notation.read import layout
from tilexplore.npu import rules
from tilexplore.npu.dma import Refused, transfer
from tilexplore.npu.tensor import Tensor


def fix_a_descriptor() -> Exercise:
    shape = (64, 128)

    def outlined(box: Any) -> Any:
        return picture(Layout(shape, (shape[1], 1), dtype="f16"), tile=box)

    def judge(answer: Any) -> Wrong | None:
        box = integers(getattr(answer, "box", answer), "A side of the box", least=1)
        try:
            tensor = TensorMap(shape, box, dtype="f16", swizzle=128)
        except Error as error:
            broken = re.sub(r" (Use|Pad|Shrink|Make) .*", "", str(error))  # less their ways out
            return Wrong(broken, outlined(box) if len(box) == 2 else None)
        cells = math.prod(box)
        return None if cells == 2048 else Wrong(f"It moves {cells:,} elements, not 2,048.", tensor)

    return Exercise(
        'The hardware refuses `TensorMap((64, 128), dtype="f16", box=(16, 128), swizzle=128)`. '
        "Give a box that it takes, of as many elements.",
        (32, 64),
        hints="How many bytes is one row of the box? A swizzle of 128 spans 128 bytes.",
        picture=outlined((16, 128)),
        judge=judge,
    )


def load_a_halo() -> Exercise:
    values = np.arange(1, 129, dtype="f4").reshape(8, 16)
    tensor, wanted = (
        TensorMap((8, 16), (4, 8), dtype="f32"),
        np.pad(values[:3, 12:], ((1, 0), (0, 4))),
    )

    def judge(answer: Any) -> Wrong | None:
        start, _ = tensor._plan.checked(answer, store=False)
        cells = tensor._plan.cells(start, arrays.open_grid(tensor.box))
        tile = np.where(arrays.inside(cells, (8, 16)), values[cells[0] % 8, cells[1] % 16], 0)
        return judging.same_values(
            tile.astype(int), wanted.astype(int), {"tensor": values.astype(int)}
        )

    return Exercise(
        "At which (row, column) must a 4×8 box be loaded, to give this tile?",
        (-1, 12),
        hints="Cells outside the tensor read as 0, and a coordinate may be negative.",
        picture=pictures.numbers({"tensor": values.astype(int)}, None, wanted.astype(int)),
        judge=judge,
    )


def halve_an_image() -> Exercise:
    def patches(**geometry: Any) -> Im2colMap:
        return Im2colMap.from_convolution(np.ones((1, 7, 7, 4), "f4"), 3, **geometry)

    def judge(answer: Any) -> Wrong | None:
        if unknown := answer.keys() - {"stride", "padding", "dilation"}:
            return Wrong(f"There is no {min(unknown)!r}, only stride, padding and dilation.")
        found = patches(**answer)
        rows, cols = found.output_shape[1:]
        return None if (rows, cols) == (4, 4) else Wrong(f"The output is {rows}×{cols}.", found)

    return Exercise(
        "A 3×3 filter turns this 7×7 image into 5×5. Make it 4×4, with a dict of any of `stride`, "
        "`padding` and `dilation`.",
        {"stride": 2, "padding": 1},
        hints="Each side is (7 + 2 × padding − 3) // stride + 1.",
        picture=patches(),
        judge=judge,
    )


def make_a_conflict() -> Exercise:
    def judge(answer: Any) -> Wrong | None:
        addresses = integers(list(answer), "An address", least=0)
        cost = bank_conflicts(addresses, bytes_per_lane=4)
        if len(addresses) != 32:
            return Wrong(f"That is {len(addresses)} lanes, and a warp has 32.", cost)
        return None if cost.ways == 4 else Wrong(f"That takes {cost.ways}, not 4.", cost)

    return Exercise(
        "Give a byte address for each of 32 lanes, so that reading 4 bytes takes exactly 4 "
        "wavefronts.",
        [16 * lane for lane in range(32)],
        hints="Lanes that read the same word do not collide. Addresses 128 apart share a bank.",
        picture=bank_conflicts([4 * lane for lane in range(32)], bytes_per_lane=4),
        judge=judge,
    )


def _conflict_judge(
    shape: tuple[int, int], dtype: str, slots: int, accesses: dict[str, int | None]
) -> Callable[[Any], Wrong | None]:
    def judge(answer: Any) -> Wrong | None:
        m = layout(answer, dtype=dtype)
        if m.extents != shape:
            return Wrong(f"Yours has shape {m.extents}, and the tile {shape}.", m)
        if not m.is_injective:
            return Wrong("Some cells share a slot, so the tile would lose values.", m)
        if m.cosize > slots:
            return Wrong(f"It takes {m.cosize:,} slots, and there is room for {slots:,}.", m)
        for access, width in accesses.items():
            if (cost := bank_conflicts(m, access, bytes_per_lane=width)).ways > 1:
                return Wrong(f"Access by {access} has a {cost.ways}-way conflict.", cost)
        return None

    return judge


def remove_a_conflict() -> Exercise:
    return Exercise(
        "Lay out a 32×32 tile of f32, in at most 1,056 slots, so that neither its rows nor its "
        "columns conflict.",
        "(32,32):(33,1)",
        hints="Each row must start in a different bank. Pad, or swizzle.",
        picture=bank_conflicts(layout("(32,32):(32,1)", dtype="f32"), "columns"),
        judge=_conflict_judge((32, 32), "f32", 1056, {"rows": None, "columns": None}),
    )


def swizzle_for_ldmatrix() -> Exercise:
    return Exercise(
        "Lay out a 16×32 tile of f16, with no spare slot, so that neither `ldmatrix.x4` nor "
        "writing rows at 16 bytes a lane conflicts.",
        "Sw<2,3,3> o 0 o (16,32):(32,1)",
        hints=[
            "Runs of 8 elements must stay together, so the swizzle's base is 3.",
            "Two rows fill the banks once. XOR the number of the pair into that of the run.",
        ],
        picture=bank_conflicts(layout("(16,32):(32,1)", dtype="f16"), "ldmatrix.x4"),
        judge=_conflict_judge((16, 32), "f16", 512, {"ldmatrix.x4": None, "rows": 16}),
    )


def find_the_lane() -> Exercise:
    held = fragment("m16n8k16", "c")

    def judge(answer: Any) -> Wrong | None:
        lane = integer(answer, "A lane")
        cells = [held(lane=lane, register=register) for register in range(4)]
        reason = f"Lane {lane} holds {', '.join(map(str, cells))}."
        return None if (13, 5) in cells else Wrong(reason, picture(held, pin=(0, lane)))

    return Exercise(
        "Which lane holds cell (13, 5) of the 16×8 accumulator of `m16n8k16`?",
        22,
        hints="Four lanes share a row, two columns each. Row 8 starts again from lane 0.",
        picture=pictures.numbers({"the lanes of rows 0 to 2": np.arange(24).reshape(3, 8) // 2}),
        judge=judge,
    )


def shuffle_a_row() -> Exercise:
    lanes = np.arange(32)

    def judge(answer: Any) -> Wrong | None:
        masks = integers(answer, "A mask", least=0)
        for start in (7 * lanes % 32, *np.eye(32, dtype=int)):
            held = start
            for mask in masks:
                held = held + held[lanes ^ mask % 32]
            rows = start.reshape(4, 8)
            wanted = np.repeat(rows.sum(1, keepdims=True), 8, 1)
            if wrong := judging.same_values(held.reshape(4, 8), wanted, {"lanes": rows}):
                return wrong
        return None

    return Exercise(
        "Eight adjacent lanes share a row. In a shuffle, each lane adds the value of lane "
        "`lane ^ mask`. List masks that leave every lane with the sum of its row.",
        [1, 2, 4],
        hints="Each shuffle must double the lanes that a sum covers, and stay in the row.",
        picture=pictures.numbers({"lanes, by row": lanes.reshape(4, 8)}),
        judge=judge,
    )


def tame_the_outliers() -> Exercise:
    from tilexplore.quant.quantized import quantize

    weights = np.random.default_rng(0).normal(0, 0.02, (16, 256)).astype("f4")
    weights[:, 10] = 1

    def judge(answer: Any) -> Wrong | None:
        packed = quantize(weights, answer)
        bits = 8 * packed.nbytes / weights.size
        error = float(np.sqrt(np.mean((packed.dequantize() - weights) ** 2)))
        if bits <= 5 and error < 0.0055:
            return None
        reason = f"It takes {bits:.2f} bits a weight, and errs by {error:.4f}."
        return Wrong(reason, partial(picture, weights, answer))

    return Exercise(
        "Column 10 is an outlier. Give a format or a `tx.Scheme` that takes at most 5 bits a "
        "weight, with a root-mean-square error under 0.0055.",
        "nvfp4",
        hints="Fewer weights should share the outlier's scale. A smaller scale type pays for that.",
        picture=picture(weights, "q4_0"),
        judge=judge,
    )


def repair_a_dma() -> Exercise:
    source = Tensor(None, "hbm", dtype="bf16", element="P, Q # 32", P=4, Q=13)

    def judge(answer: Any) -> Wrong | None:
        element = as_mapping(answer, {"P": 4, "Q": 13})
        try:
            moved = source.to("dm", slice="1 # 64", element=element)
        except Refused as error:  # whose message has the answer
            return Wrong(error.dma._fault.text if error.dma._fault else str(error), error.dma)
        if element.size <= 64:
            return None
        reason = f"It passes, but takes {2 * element.size:,} bytes."
        return Wrong(reason, rules.transfer_of(*moved._chain[-2:]))

    return Exercise(
        "This DMA of bf16, from `P, Q # 32` with P = 4 and Q = 13, is refused. Give a mapping for "
        "`element` that data memory accepts, and that takes at most 128 bytes.",
        "P, Q # 16",
        hints="A packet must be a multiple of 8 bytes, and only plain `#` padding lengthens it.",
        picture=transfer(
            as_mapping("P, Q # 32", {"P": 4, "Q": 13}), "P, Q # 14", None, None, "bf16", 8
        ),
        judge=judge,
    )
