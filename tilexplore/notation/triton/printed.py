"""A linear layout as Triton prints it: `register=1 -> (0, 1)`, and so on for each basis."""

import re
from dataclasses import dataclass

from tilexplore.errors import Error
from tilexplore.maps.linear import LinearLayout, Vector
from tilexplore.notation import parsing
from tilexplore.notation.parsing import Reading
from tilexplore.notation.source import clean

RECOGNISE = re.compile(r"\b[a-z]\w{0,40}(=1\s*->\s*\(| is a size 1 dimension)")
# From the first basis to the end of the list of outputs.
WHOLE = re.compile(rf"(?:- )?(?:{RECOGNISE.pattern})[^\[\]]*+(\[[^\[\]]*+\])?")
GRAMMAR = r"""
    start: ("-"? (basis | unit))+ [outputs]
    basis: NAME "=" INT "->" "(" _list{INT} ")"
    unit: NAME _UNIT
    outputs: _WHERE "[" _list{output} "]"
    output: NAME "(" "size" INT ")"

    _UNIT.2: /is\s+a\s+size\s+1\s+dimension/
    _WHERE.2: /where\s+out\s+dims\s+are\s*:/
    NAME: /[A-Za-z]\w*/
    INT: /[0-9]+/
"""
EXAMPLE = "- register=1 -> (0, 1) - lane=1 -> (1, 0) where out dims are: [dim0 (size 2), ...]"


@dataclass
class _Rules:
    """The builder of a map from the print, with a method for each rule of the grammar."""

    reading: Reading
    bases: dict[str, list[Vector]]

    def basis(self, name: str, value: str, *vector: str) -> None:
        own = self.bases.setdefault(str(name), [])
        if int(value) != 1 << len(own):
            raise Error(f"the next basis of {name} is {1 << len(own)}, not {value}.")
        own.append(tuple(map(int, vector)))

    def unit(self, name: str) -> None:
        if name != "block":
            self.bases.setdefault(str(name), [])

    def output(self, name: str, size: str) -> tuple[str, int]:
        return str(name), int(size)

    def outputs(self, *named: tuple[str, int]) -> dict[str, int]:
        return dict(named)

    def start(self, *parts: dict[str, int] | None) -> LinearLayout:
        """Without its last line, the shape is as far as the bases reach."""
        columns = zip(*(vector for own in self.bases.values() for vector in own), strict=False)
        target = parts[-1] or tuple(1 << max(column).bit_length() for column in columns)
        return LinearLayout(self.bases, target, dtype=self.reading.dtype)


def read(reading: Reading) -> LinearLayout:
    reading.source = clean(reading.source.original, is_labelled=False)
    source = reading.source.only(WHOLE, "linear layouts")
    parsed = parsing.parse(source, GRAMMAR, EXAMPLE)
    found: LinearLayout = parsing.build(reading, parsed, _Rules(reading, {}))
    if reading.shape == found.target:
        reading.shape = None
    return found
