"""What a kernel may not do along an axis that devices share out, whatever its values are."""

from tilexplore.ir import program as ir
from tilexplore.ir.access import Index
from tilexplore.ir.orders import Listed
from tilexplore.ir.program import Program
from tilexplore.ir.sites import refusal
from tilexplore.ir.values import Dim


def _objection(index: Index, own: Dim, axis: str, verb: str) -> str | None:
    """`own` is the dim of the value that the index reaches into."""
    names = {index.dim.axis, index.dim.kernel_axis, own.kernel_axis}
    if axis not in names:
        return None
    if len(names) > 1:
        other = min(names - {axis})
        return f"A rename between {axis} and {other} pairs cells that different devices hold."
    if index.is_aligned:
        return None
    means = "take" if index.gather else "within"
    return f"This {means} may {verb} any position along {axis}, and another device may hold it."


def check(program: Program, axis: str) -> None:
    """Refuse a gather, a window or a rename of that axis, and a listed order of its tiles."""
    for op, _ in program.ops:
        for verb, access in [*(("read", each) for each in op.reads), ("write", op.writes)]:
            for index, own in zip(access.indices, access.value.dims, strict=True):
                if problem := _objection(index, own, axis, verb):
                    raise refusal(f"{problem} Keep {axis} off the mesh.", op.site)
    for loop in ir.loops_in(program.body):
        if isinstance(loop.order, Listed) and any(each.axis == axis for each in loop.levels):
            raise refusal(
                f"ordered lists the tiles of all of {axis}, and each device has only some. Use "
                f"grouped, which orders a device's own, or keep {axis} off the mesh.",
                loop.site,
            )
