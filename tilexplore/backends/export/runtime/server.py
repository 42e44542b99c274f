"""Futhark's server protocol, before and after several results became one tuple."""

import inspect
import math
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from tilexplore.backends.export.runtime.commands import (
    FAILURES,
    load_tuning,
    timed_call,
    usual_flags,
    whole_number,
)
from tilexplore.backends.export.runtime.entries import DTYPES, Kernels
from tilexplore.backends.export.runtime.values import (
    Result,
    ValueReader,
    as_binary,
    split_type,
    type_of,
)


class Server:
    """The variables that a client has made, and the commands on them.

    `do_x` is the command x, and gives the lines of its reply. One that fails changes nothing.
    """

    def __init__(self, kernels: Kernels) -> None:
        self.kernels = kernels
        self.variables: dict[str, Result] = {}

    def answer(self, line: str) -> list[object]:
        if line.count('"') % 2:
            raise ValueError("Unterminated quotation")
        words = [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|([^\s"]+)', line)]
        if not words:
            raise ValueError("Empty line")
        command = getattr(self, f"do_{words[0]}", None)
        if command is None:
            raise ValueError(f"Unknown command: {words[0]}")
        try:
            inspect.signature(command).bind(*words[1:])
        except TypeError as error:
            raise ValueError(f"Invalid argument count for {words[0]}: {error}") from None
        return list(command(*words[1:]) or ())

    def variable(self, name: str, kind: str = "") -> Result:
        if name not in self.variables:
            raise ValueError(f"Unknown variable: {name}")
        if kind not in ("", own := type_of(self.variables[name])):
            raise ValueError(f"Variable {name} has type {own}, but {kind} is needed.")
        return self.variables[name]

    def require_unused(self, *names: str) -> None:
        for number, name in enumerate(names):
            if name in self.variables or name in names[:number]:
                raise ValueError(f"Variable already exists: {name}")

    def array_named(self, name: str) -> np.ndarray:
        self.do_rank(type_of(self.variable(name)))
        return np.asarray(self.variable(name))

    def cell_of(self, name: str, words: tuple[str, ...]) -> tuple[int, ...]:
        shape, cell = self.array_named(name).shape, tuple(map(whole_number, words))
        if len(cell) != len(shape) or any(at >= n for at, n in zip(cell, shape, strict=True)):
            raise ValueError(f"Index {list(cell)} is out of bounds for shape {list(shape)}.")
        return cell

    def do_entry_points(self) -> Iterable[str]:
        return self.kernels.entry_points

    def do_types(self) -> Iterable[str]:
        entries = self.kernels.entry_points.values()
        used = [kind for e in entries for kind in (*e["inputs"], *e["outputs"], e["output"])]
        return dict.fromkeys([*DTYPES, *used])

    def do_inputs(self, entry: str) -> Iterable[str]:
        return self.kernels.entry_named(entry)["inputs"]

    def do_outputs(self, entry: str) -> Iterable[str]:
        return self.kernels.entry_named(entry)["outputs"]

    def do_output(self, entry: str) -> Iterable[str]:
        return [self.kernels.entry_named(entry)["output"]]

    def do_attributes(self, entry: str) -> Iterable[str]:
        return self.kernels.entry_named(entry)["attributes"]

    def do_call(self, name: str, *words: str) -> Iterable[str]:
        """One name for each result, or one for them all, and then the inputs."""
        entry = self.kernels.entry_named(name)
        count = len(words) - len(entry["inputs"])
        if count not in (1, len(entry["outputs"])):
            raise ValueError(f"Invalid argument count, expected {2 + len(entry['inputs'])}")
        self.require_unused(*words[:count])
        arguments = list(map(self.variable, words[count:], entry["inputs"]))
        microseconds, result = timed_call(self.kernels, entry, arguments)
        results = result if count > 1 and isinstance(result, tuple) else [result]
        self.variables.update(zip(words[:count], results, strict=True))
        return [f"runtime: {microseconds}"]

    def do_restore(self, file: str, *pairs: str) -> None:
        if len(pairs) % 2:
            raise ValueError("Invalid argument count for restore: each variable needs a type")
        self.require_unused(*pairs[::2])
        if Path(file).exists() and not Path(file).is_file():
            raise ValueError(f"{file} is not a regular file.")
        reader, found = ValueReader(Path(file).read_bytes()), {}
        for name, kind in zip(pairs[::2], pairs[1::2], strict=True):
            try:
                values = tuple(map(reader.read_value, kind.strip("()").split(", ")))
            except ValueError as error:
                raise ValueError(f"Failed to restore variable {name}.\n{file}: {error}") from None
            found[name] = values if values[1:] else values[0]
        reader.require_end()
        self.variables.update(found)

    def do_store(self, file: str, *names: str) -> None:
        """In place, as a client may have the file open already."""
        held = [each if isinstance(each, tuple) else [each] for each in map(self.variable, names)]
        Path(file).write_bytes(b"".join(as_binary(value) for values in held for value in values))

    def do_free(self, *names: str) -> None:
        for name in {name: self.variable(name) for name in names}:
            del self.variables[name]

    def do_rename(self, old: str, new: str) -> None:
        self.variable(old)
        self.require_unused(new)
        self.variables[new] = self.variables.pop(old)

    def do_clear(self) -> None:
        """There are no caches, and no profile."""

    do_pause_profiling = do_unpause_profiling = do_clear

    def do_report(self) -> Iterable[str]:
        return ['{"events": [], "memory": {}}']

    def do_set_tuning_param(self, name: str, value: str) -> None:
        self.kernels.tune(name, whole_number(value))

    def do_tuning_params(self, entry: str) -> Iterable[str]:
        prefix = self.kernels.entry_named(entry)["name"] + "."
        return [name for name in self.kernels.tile_sizes if name.startswith(prefix)]

    def do_tuning_param_class(self, name: str) -> Iterable[str]:
        if not any(name in (full, full.partition(".")[2]) for full in self.kernels.tile_sizes):
            raise ValueError(f"Unknown tuning parameter: {name}")
        return ["tile_size"]

    def do_fields(self, kind: str) -> list[str]:
        if self.do_kind(kind) != ["record"]:
            raise ValueError(f"{kind} is not a tuple.")
        return [f"{number} {each}" for number, each in enumerate(kind[1:-1].split(", "))]

    def do_project(self, new: str, name: str, field: str) -> None:
        self.require_unused(new)
        if not isinstance(fields := self.variable(name), tuple):
            raise TypeError(f"{type_of(fields)} is not a tuple.")
        if whole_number(field) >= len(fields):
            raise ValueError(f"{name} has {len(fields)} fields, so none is {field}.")
        self.variables[new] = fields[int(field)]

    def do_type(self, name: str) -> Iterable[str]:
        return [type_of(self.variable(name))]

    def do_kind(self, kind: str) -> list[str]:
        is_tuple = kind.startswith("(") and kind.endswith(")")
        ranks = [split_type(each)[0] for each in (kind[1:-1].split(", ") if is_tuple else [kind])]
        return ["record" if is_tuple else "array" if ranks[0] else "primitive"]

    def do_rank(self, kind: str) -> list[int]:
        if self.do_kind(kind) != ["array"]:
            raise ValueError(f"{kind} is not an array type.")
        return [split_type(kind)[0]]

    def do_elemtype(self, kind: str) -> Iterable[str]:
        self.do_rank(kind)
        return [split_type(kind)[1]]

    def do_shape(self, name: str) -> tuple[int, ...]:
        return self.array_named(name).shape

    def do_index(self, new: str, name: str, *cell: str) -> None:
        self.require_unused(new)
        self.variables[new] = self.array_named(name)[self.cell_of(name, cell)]

    def do_new_array(self, new: str, kind: str, *words: str) -> None:
        self.require_unused(new)
        (rank,), (element,) = self.do_rank(kind), self.do_elemtype(kind)
        shape = list(map(whole_number, words[:rank]))
        if len(words) != rank + math.prod(shape):
            raise ValueError(f"Invalid argument count for {rank} sizes and their elements")
        cells = [self.variable(name, element) for name in words[rank:]]
        self.variables[new] = np.array(cells, DTYPES[element]).reshape(shape)

    def do_set(self, name: str, value: str, *cell: str) -> None:
        """On a copy, as a tuple may hold the same array."""
        array = self.array_named(name).copy()
        array[self.cell_of(name, cell)] = self.variable(value, type_of(array).lstrip("[]"))
        self.variables[name] = array


def serve(kernels: Kernels) -> None:
    load_tuning(kernels, usual_flags().parse_args().tuning)
    server = Server(kernels)
    reply: list[object] = []
    while True:
        sys.stdout.buffer.write(os.fsencode("".join(f"{line}\n" for line in [*reply, "%%% OK"])))
        sys.stdout.buffer.flush()
        if not (line := sys.stdin.buffer.readline()):
            return
        try:
            reply = server.answer(os.fsdecode(line))
        except FAILURES as error:
            reply = ["%%% FAILURE", error]
