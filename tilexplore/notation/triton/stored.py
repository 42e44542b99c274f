"""From the bases of a memory to a map: in which direction, and with how many buffers."""

import math

from tilexplore.errors import Error
from tilexplore.maps import strides, tree
from tilexplore.maps.base import Map
from tilexplore.maps.layout import Layout
from tilexplore.maps.linear import LinearLayout
from tilexplore.maps.slots import Gaps, Slots, padded, with_gaps
from tilexplore.notation.triton.bases import Bases, Shape


def split_buffers(kind: str, shape: Shape, rank: int) -> tuple[Shape, Shape]:
    """Leading axes that an attribute lacks count buffers, each laid out alike."""
    if not 0 < rank <= len(shape):
        raise Error(f"This {kind} has {rank} axes, but the shape {shape} has {len(shape)}.")
    return shape[:-rank], shape[-rank:]


def stacked(buffers: Shape, pitch: int, modes: list[Layout]) -> Layout:
    steps = zip(buffers, tree.row_major(buffers), strict=True)
    return Layout.of_modes([*(Layout(count, step * pitch) for count, step in steps), *modes])


def _with_buffers(bases: Bases, along: str, buffers: Shape, tile: Shape) -> LinearLayout:
    """Each buffer follows the last along one input. Their count is rounded up to a power of two."""
    if any(count.bit_count() > 1 for count in buffers[1:]):
        raise Error(f"Of the buffers {buffers}, only the first count may be no power of two.")
    room = tuple(1 << (count - 1).bit_length() for count in buffers)
    wider = {name: [(*[0] * len(room), *v) for v in own] for name, own in bases.items()}
    wider[along] += [
        tuple((n == axis) << bit for n in range(len(room) + len(tile)))
        for axis in reversed(range(len(room)))
        for bit in range(room[axis].bit_length() - 1)
    ]
    return LinearLayout(wider, (*room, *tile))


def from_memory(bases: Bases, along: str, buffers: Shape, tile: Shape, gaps: Gaps = ()) -> Map:
    """A place in memory to the cell that it holds. An input with one value is left out."""
    bases = {name: own for name, own in bases.items() if own or name in (along, "row")}
    linear = _with_buffers(bases, along, buffers, tile)
    if linear.reached < tree.size(linear.target):
        raise Error(f"This layout has places for only some of the cells of {tile}.")
    count = math.prod(buffers) << len(bases[along])
    if count == linear.inputs[along] and not gaps:
        return linear
    return Slots(linear, along, count, gaps, (*buffers, *tile))


def is_whole(bases: Bases, tile: Shape) -> bool:
    """Whether each block has the whole tile, with each cell at one offset."""
    others = (vector for name, own in bases.items() if name != "offset" for vector in own)
    return not any(map(any, others)) and 1 << len(bases["offset"]) == math.prod(tile)


def to_offsets(bases: Bases, buffers: Shape, tile: Shape, gaps: Gaps = ()) -> Map:
    """A cell to its offset: the inverse of `bases`, as strides wherever it has them."""
    forward = LinearLayout({"offset": bases["offset"]}, tile)
    if not forward.is_injective:
        raise Error(f"This layout needs one offset for each cell of {tile}, and repeats some.")
    steps = [[step for (step,) in own] for own in forward.inverse().bases.values()]
    size = math.prod(tile)
    # Padding adds up over distinct bits, so it changes each stride and nothing else.
    is_strided = all(step.bit_count() == 1 for own in steps for step in own)
    if is_strided and (not buffers or all(interval <= size for interval, _ in gaps)):
        modes = [Layout.of_leaves(strides.merge((2, padded(s, gaps)) for s in o)) for o in steps]
        return stacked(buffers, padded(size, gaps), modes)
    whole = _with_buffers({"offset": bases["offset"]}, "offset", buffers, tile).inverse()
    found = with_gaps(whole, gaps)
    return found if whole.extents == (*buffers, *tile) else found[*map(slice, (*buffers, *tile))]
