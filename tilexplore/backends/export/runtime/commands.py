"""A program that reads its arguments and prints its results, and what it shares with a server."""

import argparse
import os
import re
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from tilexplore.backends.export.runtime.entries import EntryPoint, Kernels
from tilexplore.backends.export.runtime.values import Result, ValueReader, as_binary, as_text

FAILURES = (ArithmeticError, IndexError, MemoryError, OSError, TypeError, ValueError)


def whole_number(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,19}", text):
        raise ValueError(f"{text!r} is not a whole number, 0 or more.")
    return int(text)


def usual_flags() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser()
    add = parser.add_argument
    add("--tuning", metavar="FILE", action="append", default=[], help="lines of NAME=VALUE")
    add("--cache-file", metavar="FILE", help="accepted, and ignored")
    add("-L", "--log", action="store_true", help="accepted, and ignored")
    return parser


def load_tuning(kernels: Kernels, files: list[str]) -> None:
    for file in files:
        lines = Path(file).read_text("utf-8-sig", "replace").splitlines()
        for number, line in enumerate(lines, 1):
            name, sign, value = map(str.strip, line.partition("="))
            try:
                if sign:
                    kernels.tune(name, whole_number(value))
                elif name:
                    raise ValueError(f"expected NAME=VALUE, but found {line[:40]!r}")
            except ValueError as error:
                raise ValueError(f"{file}, line {number}: {error}") from None


def timed_call(
    kernels: Kernels, entry: EntryPoint, arguments: Sequence[Result]
) -> tuple[int, Result]:
    """Microseconds, and the result."""
    start = time.perf_counter_ns()
    result = getattr(kernels, entry["name"])(*arguments)
    return (time.perf_counter_ns() - start) // 1000, result


def exit_after(work: Callable[[Kernels], None], kernels: Kernels) -> None:
    """A failure is a message and status 1."""
    try:
        work(kernels)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except FAILURES as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def run_once(kernels: Kernels) -> None:
    parser = usual_flags()
    add = parser.add_argument
    add("-e", "--entry-point", metavar="NAME", default="main", help=", ".join(kernels.entry_points))
    add("-r", "--runs", metavar="N", type=whole_number, help="warm up, then run N times")
    add("-t", "--write-runtime-to", metavar="FILE", help="microseconds, a line for each run")
    add("-b", "--binary-output", action="store_true")
    flags = parser.parse_args()
    if flags.runs == 0:
        parser.error("--runs must be 1 or more")
    entry = kernels.entry_named(flags.entry_point)
    load_tuning(kernels, flags.tuning)
    reader, arguments = ValueReader(sys.stdin.buffer.read()), []
    for number, kind in enumerate(entry["inputs"]):
        try:
            arguments.append(reader.read_value(kind))
        except ValueError as error:
            raise ValueError(f"Argument #{number} ({kind}), at {error}") from None
    reader.require_end()
    if flags.runs:
        timed_call(kernels, entry, arguments)
    times = []
    for _ in range(flags.runs or 1):
        microseconds, result = timed_call(kernels, entry, arguments)
        times.append(f"{microseconds}\n")
    if flags.write_runtime_to:
        Path(flags.write_runtime_to).write_text("".join(times))
    for value in result if isinstance(result, tuple) else [result]:
        sys.stdout.buffer.write(
            as_binary(value) if flags.binary_output else as_text(value).encode()
        )
        sys.stdout.buffer.write(b"\n")
