"""Exercises on strides, views, the algebra, mappings and shardings."""

from typing import Any

import numpy as np

from tilexplore import algebra
from tilexplore.course import judging, pictures
from tilexplore.course.exercises import Exercise
from tilexplore.course.judging import Wrong
from tilexplore.errors import integer, integers
from tilexplore.maps.function import FunctionMap
from tilexplore.maps.layout import Layout
from tilexplore.notation.mapping import mapping
from tilexplore.notation.read import layout
from tilexplore.views.view import View

_PICTURE = "Write the layout for this picture"


def column_major() -> Exercise:
    return Exercise(
        f'{_PICTURE}, in quotes, as in `"(2,3):(3,1)"`.',
        "(4,6):(1,4)",
        hints="A stride is how much the offset grows in one step along its axis.",
    )


def padded_rows() -> Exercise:
    return Exercise(
        f"{_PICTURE}. Its memory has holes.",
        "(3,5):(8,1)",
        hints="The stride of a row need not be its length.",
    )


def broadcast() -> Exercise:
    return Exercise(
        f"{_PICTURE}: twenty coordinates, and only five slots.",
        "(4,5):(0,1)",
        hints="What does a step down add to the offset?",
    )


def blocks() -> Exercise:
    return Exercise(
        f"{_PICTURE}, in any notation.",
        "((2,2),(4,2)):((4,16),(1,8))",
        hints=[
            "Find the blocks that lie whole in memory. Each axis is then (place in a block, "
            "block).",
            "XLA writes tiles of 2×4 as `T(2,4)`.",
        ],
    )


def swizzle() -> Exercise:
    return Exercise(
        f'{_PICTURE}. It is row-major, and then swizzled, as in `"Sw<1,0,2> o 0 o (4,8):(8,1)"`.',
        "Sw<2,1,2> o 0 o (4,8):(8,1)",
        hints=[
            "`Sw<bits,base,shift>` keeps runs of 2**base together. How long are the runs here?",
            "The row number starts at bit 3 of the offset, and that is base + shift.",
        ],
    )


def turn_a_view() -> Exercise:
    def turned(view: Any) -> Any:
        return view[::-1].T

    def judge(answer: Any) -> Wrong | None:
        for shape in ((3, 4), (5, 2)):
            values = np.arange(np.prod(shape)).reshape(shape)
            found = answer(View(values))
            if not isinstance(found, View):
                return Wrong("Return a view, and read nothing.")
            seen = values.ravel()[found.map.offsets()]
            if wrong := judging.same_values(seen, np.rot90(values, -1), {"view": values}):
                return wrong
        return None

    values = np.arange(12).reshape(3, 4)
    return Exercise(
        "Write a function that takes a view of a matrix, and gives one turned a quarter clockwise.",
        turned,
        hints="A slice with a step of −1, and a transpose. Which comes first?",
        picture=pictures.numbers({"view": values}, None, np.rot90(values, -1)),
        judge=judge,
    )


def every_other() -> Exercise:
    matrix, wanted = layout("(4,4):(4,1)"), [0, 8, 2, 10]

    def judge(answer: Any) -> Wrong | None:
        result = algebra.composition(matrix, answer)
        selected = [result(n) for n in range(min(result.size, 8))]
        reason = f"It selects offsets {selected}{' and more' * (result.size > 8)}, not {wanted}."
        return None if selected == wanted else Wrong(reason, result)

    return Exercise(
        f'Give a layout B for which `composition("{matrix}", B)` takes every other row and column: '
        "offsets 0, 8, 2 and 10, in that order.",
        "(2,2):(2,8)",
        hints="B gives flat indices, counted down the columns. Which are (2, 0) and (0, 2)?",
        picture=matrix,
        judge=judge,
    )


def fill_the_gaps() -> Exercise:
    tile, size = layout("(2,2):(1,4)"), 16

    def judge(answer: Any) -> Wrong | None:
        starts = layout(answer)
        if starts.size != size // tile.size:
            return Wrong(f"That makes {starts.size:,} copies, and {size} slots take 4.", starts)

        def copies(cell: int, copy: int) -> Any:
            return tile(cell) + starts(copy)

        whole = FunctionMap(copies, (tile.size, starts.size))
        missed = sorted(set(range(size)) - set(whole.offsets().ravel().tolist()))
        return Wrong(f"No copy reaches offset {missed[0]}.", whole) if missed else None

    return Exercise(
        f"Give a layout of the offsets at which copies of `{tile}` must start, to fill 0 to 15.",
        "(2,2):(2,8)",
        hints="The first hole is at 2. With a copy there, where is the next?",
        picture=tile,
        judge=judge,
    )


def read_a_mapping() -> Exercise:
    return Exercise(
        'Write the mapping for this picture, as in `"A, B"`. A is 4, and B is 6.',
        mapping("B / 3, A, B % 3", A=4, B=6),
        hints="Which axis moves from one position to the next, and for how long?",
    )


def pad_a_mapping() -> Exercise:
    return Exercise(
        "Write the mapping for this picture, with the right kind of padding. A is 3, and B is 5.",
        mapping("B, A #{0} 4", A=3, B=5),
        hints="The number after `#` is the length with the padding.",
    )


def partition_spec() -> Exercise:
    wanted = layout("[8,8] Mesh(x=2, y=4) P(None, (y, x))")

    def judge(answer: Any) -> Wrong | None:
        text = str(answer).strip()
        yours = layout(f"[8,8] Mesh(x=2, y=4) {'P' * text.startswith('(')}{text}")
        if yours.extents != wanted.extents:
            reason = f"Your blocks are {yours.extents[1:]}, not {wanted.extents[1:]}."
            return Wrong(reason, pictures.beside(yours, wanted))
        for device in range(8):
            if (own := yours(device=device)) != (right := wanted(device=device)):
                reason = f"Device {device}'s block starts at {own}, and should start at {right}."
                return Wrong(reason, pictures.beside(yours, wanted))
        return None

    return Exercise(
        'Write the partition spec for this picture, as in `"P(x, None)"`. The mesh is x=2, y=4.',
        "P(None, (y, x))",
        hints="One axis may be cut by two mesh axes, the slower first: `(x, y)`.",
        picture=pictures.secret(wanted),
        judge=judge,
    )


def strided_tile() -> Exercise:
    wanted = layout("(6,8):(8,1)")[2:5, 4:6]
    turned = Layout((2, 3), (1, 8), origin=wanted(0, 0))

    def judge(answer: Any) -> Wrong | None:
        offset, sizes, strides = answer
        sizes, strides = integers(sizes, "A size"), integers(strides, "A stride")
        return judging.same_map(
            Layout(sizes, strides, origin=integer(offset, "The offset")), turned
        )

    return Exercise(
        "`a` is 6×8, row-major. Give the `(offset, sizes, strides)` of `a[2:5, 4:6].T`.",
        (20, (2, 3), (1, 8)),
        hints="The offset is that of the first cell. A transpose swaps both sizes and strides.",
        picture="(6,8):(8,1)",
        judge=judge,
    )
