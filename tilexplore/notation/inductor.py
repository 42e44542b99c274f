"""What `torch.compile` prints of a tensor: Inductor's calls, and the annotations of an FX graph."""

import re
from dataclasses import dataclass

from tilexplore import dtypes, limits
from tilexplore.errors import Error
from tilexplore.maps.layout import Layout
from tilexplore.notation import parsing
from tilexplore.notation.parsing import Arithmetic, Reading
from tilexplore.notation.source import Source, normalized

_INSIDE = r"[^()\n]*+"
for _ in range(6):
    _INSIDE = rf"(?:[^()]++|\({_INSIDE}\))*+"
_NAMES = r"assert_size_stride|(?:empty|rand|as)_strided(?:_[a-z_]++)?|reinterpret_tensor"
CALL = re.compile(rf"\b(?:{_NAMES})\((?=(?:[\w.]++,\s*+)?(?:size=)?[(\[]){_INSIDE}\)?")
ANNOTATION = re.compile(r"\b[a-z]{1,2}\d\w*+\[[^\[\]\n]{1,400}+\]\[[^\[\]\n]{1,400}+\]")
RECOGNISE = re.compile(f"{CALL.pattern}|{ANNOTATION.pattern}")
GRAMMAR = r"""
    start: NAME "(" (NAME ",")? _size "," _stride ("," (option | _TEXT))* ","? ")"
         | NAME numbers numbers -> annotation
    _size: ("size" "=")? numbers
    _stride: ("stride" "=")? numbers
    option: [NAME "="] (TORCH_TYPE | sum) | NAME "=" _TEXT -> ignored
    numbers: "(" _list{sum}? ")" | "[" _list{sum}? "]"
    ?sum: product | sum "+" product -> plus | sum "-" product -> minus
    ?product: power | product "*" power -> times | product "//" power -> over
    ?power: atom | atom "**" atom
    ?atom: INT -> number | "-" atom -> negative | NAME -> symbol | "(" sum ")"
         | NAME "(" _list{sum} ")" -> call

    TORCH_TYPE.2: /torch\.\w+(?![\w(])/
    _TEXT.2: /'[^'\n]*'|"[^"\n]*"|(torch\.)?device\([^()]*\)|(True|False|None)\b/
    NAME: /[A-Za-z_][\w.]*/
    INT: /[0-9]{1,19}/
"""
EXAMPLE = "assert_size_stride(buf0, (2, 6), (6, 1)) or f32[2, 6][6, 1]"


@dataclass
class _Rules(Arithmetic):
    """The builder of a layout whose strides count elements, with a method for each rule."""

    def symbol(self, name: str) -> int:
        return self.reading.named(str(name))

    def negative(self, value: int) -> int:
        return -value

    def power(self, base: int, exponent: int) -> int:
        if not 0 <= exponent < 64 or abs(value := int(base**exponent)) > limits.MAGNITUDE:
            raise Error(f"{base}**{exponent} is no whole number up to the limit of 2**62.")
        return value

    def call(self, name: str, *values: int) -> int:
        if name.lower() not in ("max", "min"):
            raise Error(f"Of functions, only Max and Min are worked out. Put a number for {name}.")
        return max(values) if name.lower() == "max" else min(values)

    def numbers(self, *values: int) -> tuple[int, ...]:
        return values

    def option(self, name: str | None, value: int | str) -> int | str | None:
        return None if name == "layout" else value

    def ignored(self, name: str) -> None:
        return None

    def start(self, *parts: object) -> Layout:
        shape, strides = (each for each in parts if isinstance(each, tuple))
        options = parts[parts.index(shape) + 2 :]
        stated = next((dtypes.name_of(str(o)) for o in options if isinstance(o, str)), None)
        origin = next((each for each in options if isinstance(each, int)), 0)
        return Layout(shape, strides, origin=origin, dtype=self.reading.element_type(stated))

    def annotation(self, name: str, shape: tuple[int, ...], strides: tuple[int, ...]) -> Layout:
        return self.start(shape, strides, "bool" if name == "b8" else name)


def read(reading: Reading) -> Layout:
    # Here // divides, so this reads the text as it was given, and not as it was cleaned.
    original = reading.source.original
    source = Source(original, normalized(original)).only(RECOGNISE, "tensors")
    found: Layout = parsing.build(reading, parsing.parse(source, GRAMMAR, EXAMPLE), _Rules(reading))
    return found
