"""What the iterations of one loop may do to a buffer that they share."""

from collections.abc import Mapping

from tilexplore.ir import program
from tilexplore.ir.expressions import Level
from tilexplore.ir.program import Leaf, Loop, Part, Store
from tilexplore.ir.sites import refusal


def check(loop: Loop, names: Mapping[int, str]) -> set[Level]:
    """Gives the levels that pass only because they have no second tile."""
    alone = set()
    uses: list[tuple[Leaf, Part, bool]] = []
    for leaf, _ in program.leaves(loop.body):
        uses += [(leaf, part, False) for part in program.parts_read(leaf)]
        uses += [(leaf, leaf.target, leaf.add)] if isinstance(leaf, Store) else []
    for buffer in dict.fromkeys(store.target.value for store in program.stores_in(loop.body)):
        name = names.get(buffer.number, "a buffer")
        own = [use for use in uses if use[1].value == buffer]
        for level in loop.levels:
            whole = [(leaf, adds) for leaf, part, adds in own if not part.is_cut_by(level)]
            if whole and len(whole) < len(own):
                raise refusal(
                    f"The loop over {level.axis} writes {name}, and uses it both tile by tile and "
                    "across tiles. Index it with the loop's region everywhere in the loop, or use "
                    "two loops.",
                    whole[0][0].site,
                )
            racing = [leaf for leaf, adds in whole if not adds]
            if racing and level.parallel and level.count <= 1:
                alone.add(level)
            elif racing and level.parallel:
                writes = [
                    leaf
                    for leaf in racing
                    if isinstance(leaf, Store) and leaf.target.value == buffer
                ]
                verb = "write" if writes else "read and add to"
                raise refusal(
                    f"The {level.count} parallel tiles of {level.axis} may all {verb} the same "
                    f"cells of {name}, so the result would depend on their order. "
                    + (
                        "Index it by their region, add with +=,"
                        if writes
                        else "Read it after the loop,"
                    )
                    + f" or take {level.axis} in order with walk.",
                    (writes or racing)[0].site,
                )
    return alone
