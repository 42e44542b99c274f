"""Futhark's two formats for values: text and binary."""

import codecs
import decimal
import math
import re
import struct
from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from tilexplore.backends.export.runtime.entries import DTYPES

GAP = re.compile(rb"\s*(?:--[^\n]*\s*)?")
WORD = re.compile(rb"[-+]?[\w.]*(?:(?<=[eEpP])[-+]\w+)?")
INTEGER = re.compile(r"([-+]?)(?:0[xX]([\da-fA-F][\da-fA-F_]*)|0[bB]([01][01_]*)|(\d[\d_]*))")
DECIMAL = re.compile(r"-?(\d[\d_]*(\.\d[\d_]*)?|\.\d[\d_]*)([eE][-+]?\d[\d_]*)?")
HEX_FLOAT = re.compile(r"-?0[xX][\da-fA-F][\da-fA-F_]*\.[\da-fA-F][\da-fA-F_]*[pP][-+]?\d[\d_]*")
LONGEST_NUMBER = 2000
# An array or a scalar, and what a call gives: one of those, or several.
Value = np.ndarray | np.generic
Result = Value | tuple[Value, ...]


def split_type(kind: str) -> tuple[int, str]:
    """The rank and the element type of a type such as [][]f32."""
    rank = kind.count("[]")
    if kind[2 * rank :] not in DTYPES or rank > 64:
        raise ValueError(f"Unknown type: {kind}")
    return rank, kind[2 * rank :]


def type_of(value: Result) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(type_of, value))})"
    (element,) = (name for name, dtype in DTYPES.items() if dtype == value.dtype)
    return "[]" * len(value.shape) + element


def parse_integer(word: str, element: str) -> int | None:
    found = INTEGER.match(word)
    if not found or word[found.end() :] not in ("", element):
        return None
    sign, in_hex, in_binary, in_decimal = found.groups()
    digits = (in_hex or in_binary or in_decimal).replace("_", "")
    return int(sign + digits, 16 if in_hex else 2 if in_binary else 10)


def parse_float(word: str, element: str) -> float | None:
    if word in (f"{element}.nan", f"{element}.inf", f"-{element}.inf"):
        return float(word.replace(f"{element}.", ""))
    body = word.removesuffix(element)
    if HEX_FLOAT.fullmatch(body):
        try:
            return float.fromhex(body.replace("_", ""))
        except OverflowError:
            return -math.inf if body[0] == "-" else math.inf
    if DECIMAL.fullmatch(body):
        body = body.replace("_", "")
    elif word[:1] != "+" and (whole := parse_integer(word, element)) is not None:
        body = str(whole)
    else:
        return None
    number = float(body)
    # Rounding to 64 bits may land on a tie of a narrower type. Step off it, the way the text lies.
    if number and element != "f64" and (math.frexp(number)[0] * 2**25).is_integer():
        exact = decimal.Decimal(body)
        if exact != number:
            return math.nextafter(number, math.inf if exact > number else -math.inf)
    return number


class ValueReader:
    """A reader of values of expected types, in either format. Every error gives its position."""

    def __init__(self, data: bytes) -> None:
        self.data, self.at = data.removeprefix(codecs.BOM_UTF8), 0

    def fail(self, expected: str) -> NoReturn:
        data, at = self.data, self.at
        line, column = data.count(b"\n", 0, at) + 1, at - data.rfind(b"\n", 0, at)
        found = repr(data[at : at + 20])[1:] if at < len(data) else "the end of the input"
        raise ValueError(
            f"line {line}, column {column} (byte {at}): expected {expected}, but found {found}"
        )

    def skip_gap(self) -> None:
        while (gap := GAP.match(self.data, self.at)) and gap.end() > self.at:
            self.at = gap.end()

    def accept(self, token: bytes) -> bool:
        self.skip_gap()
        is_there = self.data.startswith(token, self.at)
        self.at += len(token) * is_there
        return is_there

    def require_end(self) -> None:
        self.skip_gap()
        if self.at < len(self.data):
            self.fail("the end of the input")

    def read_value(self, kind: str) -> Value:
        rank, element = split_type(kind)
        if self.accept(b"b"):
            return self.read_binary(rank, element)[()]
        if self.accept(b"empty("):
            return self.read_empty(rank, element)
        cells: list[float] = []
        shape = self.read_rows(rank, element, cells)
        with np.errstate(over="ignore"):
            return np.array(cells, DTYPES[element]).reshape(shape)[()]

    def shaped(self, cells: np.ndarray, shape: Sequence[int]) -> np.ndarray:
        if math.prod(filter(None, shape)) * cells.itemsize >= 2**63:
            self.fail(f"a shape that an array can have, not {tuple(shape)}")
        return cells.reshape(shape)

    def read_binary(self, rank: int, element: str) -> np.ndarray:
        header, dtype = bytes([2, rank]) + element.rjust(4).encode(), DTYPES[element]
        if not self.data.startswith(header, self.at):
            self.fail(f"version 2 of a binary {'[]' * rank}{element}, {repr(header)[1:]}")
        self.at += len(header)
        if self.at + 8 * rank > len(self.data):
            self.fail(f"{rank} sizes")
        shape = struct.unpack_from(f"<{rank}Q", self.data, self.at)
        self.at += 8 * rank
        count = math.prod(shape)
        if self.at + count * dtype.itemsize > len(self.data):
            self.fail(f"{count * dtype.itemsize} bytes, for shape {shape}")
        cells = np.frombuffer(self.data, dtype.newbyteorder("<"), count, self.at)
        if element == "bool" and (cells.view(np.uint8) > 1).any():
            self.fail("booleans, each 0 or 1")
        self.at += cells.nbytes
        return self.shaped(cells.astype(dtype), shape)

    def read_empty(self, rank: int, element: str) -> np.ndarray:
        pattern = re.compile(rb"(?:\[\d[\d_]{0,99}\]){%d}(?=%b\))" % (rank, element.encode()))
        found = pattern.match(self.data, self.at)
        sizes = re.findall(rb"\d+", found[0].replace(b"_", b"")) if found else []
        if not found or all(map(int, sizes)):
            self.fail(f"{rank} sizes in brackets, one of them 0, and then {element})")
        self.at = found.end() + len(element) + 1
        return self.shaped(np.empty(0, DTYPES[element]), list(map(int, sizes)))

    def read_rows(self, rank: int, element: str, cells: list[float]) -> tuple[int, ...]:
        """Append the elements to `cells`, and give the shape."""
        if not rank:
            cells.append(self.read_scalar(element))
            return ()
        if not self.accept(b"["):
            self.fail(f"'[', to start a {'[]' * rank}{element}")
        count, inner = 0, None
        while not ((count or rank == 1) and self.accept(b"]")):
            start, shape = self.at, self.read_rows(rank - 1, element, cells)
            if inner not in (None, shape):
                self.at = start
                self.fail(f"a row of shape {inner}, like those before it")
            count, inner = count + 1, shape
            if not self.accept(b",") and not self.data.startswith(b"]", self.at):
                self.fail("',' or ']'")
        return (count, *(inner or ()))

    def read_scalar(self, element: str) -> float:
        self.skip_gap()
        found = WORD.match(self.data, self.at)
        word, dtype = found[0].decode() if found else "", DTYPES[element]
        if len(word) > LONGEST_NUMBER:
            self.fail(f"a number of up to {LONGEST_NUMBER} characters")
        if element == "bool":
            value: float | None = {"true": True, "false": False}.get(word)
        else:
            value = (parse_float if dtype.kind == "f" else parse_integer)(word, element)
        if value is None:
            self.fail(f"a value of type {element}")
        if dtype.kind in "iu" and not (room := np.iinfo(dtype)).min <= value <= room.max:
            self.fail(f"a value of type {element}, from {room.min} to {room.max}")
        self.at += len(word)
        return value


def as_text(value: Value) -> str:
    """A float has the fewest digits that read back as the same one."""
    element = type_of(value).lstrip("[]")

    def spell(part: Value) -> str:
        if isinstance(part, np.ndarray):
            return f"[{', '.join(map(spell, part))}]"
        text = str(part).lower()
        if text in ("nan", "inf", "-inf"):
            return f"{text[:-3]}{element}.{text[-3:]}"
        return text if element == "bool" else text + element

    sizes = "".join(f"[{size}]" for size in value.shape)
    return spell(np.asarray(value)[()]) if value.size else f"empty({sizes}{element})"


def as_binary(value: Value) -> bytes:
    element = type_of(value).lstrip("[]").rjust(4).encode()
    header = struct.pack(f"<cBB4s{value.ndim}Q", b"b", 2, value.ndim, element, *value.shape)
    return header + np.asarray(value, value.dtype.newbyteorder("<")).tobytes()
