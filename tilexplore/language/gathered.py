"""What `take` gives: the cells that were read, and the way back to them for a write."""

from types import EllipsisType

from tilexplore.ir.access import Access, Gather
from tilexplore.ir.elementwise import Constant
from tilexplore.ir.values import Value
from tilexplore.language import axes
from tilexplore.language.arithmetic import Arithmetic, Number, Whole
from tilexplore.language.boxes import Box, Cuts
from tilexplore.language.recorder import current
from tilexplore.language.tiles import Tile


def gathering(access: Access, axis: str, positions: Tile, fill: Constant | None) -> Access:
    number = axes.index_of(access, axis, "take along")
    gather = Gather(positions._in_registers(), fill)
    gathered = access.with_index(number, access.indices[number]._replace(gather=gather))
    axes.align(*(index.dims for index in gathered.indices))
    return gathered


class Gathered(Tile):
    """Cells of a buffer, at `positions` along `axis`. Reading gives them as they were when taken.

    It is cut, renamed and windowed by doing the same to the `buffer` and the positions.
    """

    def __init__(
        self, cells: Tile, buffer: Tile, axis: str, positions: Tile, fill: Constant | None
    ) -> None:
        super().__init__(cells._access)
        current().tentative.add(cells._root)
        self._buffer, self._axis, self._positions, self._fill = buffer, axis, positions, fill
        # The buffer's version after the last write through this tile, if there was one.
        self._written: int | None = None
        # The tile and the cuts that this one was narrowed from.
        self._origin: tuple[Tile, Cuts] | None = None

    def _like(self, cells: Tile, buffer: Tile, positions: Tile) -> "Gathered":
        return Gathered(cells, buffer, self._axis, positions, self._fill)

    @property
    def _is_mutable(self) -> bool:
        return True

    def _cells(self) -> Tile:
        return Tile(self._readable())

    def _readable(self) -> Access:
        self._require_live()
        if self._written is None:
            return self._access
        return Access.whole(self._load_again())

    def _load_again(self) -> Value:
        current().tentative.add(cells := self._load(self._target()))
        return cells

    def _target(self) -> Access:
        self._require_live()
        return gathering(self._buffer._target(), self._axis, self._positions, self._fill)

    def _store(self, source: Arithmetic | Number, *, add: bool) -> None:
        super()._store(source, add=add)
        self._written = current().versions[self._root]

    @property
    def _root(self) -> Value:
        return self._buffer._root

    def _was_changed_in(self, whole: Tile, cuts: Cuts) -> bool:
        is_part = self._origin is not None and self._origin[0] is whole and self._origin[1] == cuts
        return is_part and self._written == current().versions.get(self._root, 0)

    def _narrowed(self, cuts: Cuts) -> Tile:
        others = {axis: level for axis, level in cuts.items() if axis != self._axis}
        buffer, positions = self._buffer._narrowed(others), self._positions._narrowed(cuts)
        part = self._like(self._cells()._narrowed(cuts), buffer, positions)
        part._origin = self, cuts
        return part

    def __setitem__(self, key: Box | EllipsisType, source: Arithmetic | Number) -> None:
        super().__setitem__(key, source)
        self._written = current().versions[self._root]

    def within(self, axis: str, start: Whole, until: Whole | None = None) -> Tile:
        cells = self._cells().within(axis, start, until)
        if axis in self._positions.axes:
            return cells
        return self._like(cells, self._buffer.within(axis, start, until), self._positions)

    def rename(self, **names: str) -> Tile:
        cells = self._cells().rename(**names)
        if self._axis in names.values():
            return cells

        def renamed(tile: Tile, kept: str = "") -> Tile:
            return tile.rename(
                **{old: names[old] for old in names.keys() & set(tile.axes) - {kept}}
            )

        return self._like(cells, renamed(self._buffer, self._axis), renamed(self._positions))
