"""Fit the time model's constants to measured timings: python -m benchmarks.fit FILE [--write].

FILE is JSON, {"groups": [...]}. A group is one problem on one machine:

    {"family": "inductor", "machine": "A100", "kernel": "matmul", "dtype": "f16",
     "shape": {"m": 4096, "k": 768, "n": 768},
     "runs": [{"bm": 64, "bn": 128, "bk": 32, "depth": 3, "group": 8, "warps": 4, "us": 18.3}]}

The 16-bit problems of one family are fitted, machine by machine, and scored on problems that the
fit did not see. Every other matmul and attention in the file is only scored.
"""

import argparse
import dataclasses
import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.optimize import least_squares

import tilexplore as tx
from tilexplore import dtypes, machines
from tilexplore.analysis import timing
from tilexplore.analysis.timing import Demand
from tilexplore.machines import Constants

Group = dict[str, Any]

# What hardware can do. No share passes 1, so no fit can beat a peak.
BOUNDS = {
    "compute_share": (0.6, 1.0),
    "global_share": (0.8, 1.0),
    "shared_share": (0.6, 1.0),
    "l2_bytes_per_cycle": (16, 64),
    "line_cycles": (0, 4),
    "latency_cycles": (200, 1500),
    "barrier_cycles": (0, 400),
    "address_cycles": (0, 30),
    "block_cycles": (0, 5000),
    "launch_seconds": (2e-6, 10e-6),
    "overlap": (1, 8),
    "drift": (0, 0.2),
}
FOLDS = 6
# How much more it matters to rank a problem's fast tilings than to get their common level.
RANKING = 2.0
# Sources that name only a generation.
PARTS = {"Hopper": "H100", "Blackwell": "B200", "GB200": "B200"}


def traced(group: Group, run: dict[str, Any]) -> Any:
    shape, dtype = group["shape"], group["dtype"]

    def operand(*sizes: int) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(sizes, dtypes.numpy_dtype(dtype))

    tiles = {name: run[name] for name in ("bm", "bn", "bq", "bk", "depth") if name in run}
    if group["kernel"] == "matmul":
        a, b = operand(shape["m"], shape["k"]), operand(shape["k"], shape["n"])
        return tx.kernels.matmul.trace(a, b, **tiles, group=run["group"] or 1)
    query, key = (
        operand(shape["batch"], shape["length"], heads, shape["dim"])
        for heads in (shape["heads"], shape.get("kv_heads", shape["heads"]))
    )
    return tx.kernels.attention.trace(query, key, key, causal=shape["causal"], **tiles)


class Runs(NamedTuple):
    """Arrays with one entry for each run. `problem` numbers its group."""

    demand: Demand
    seconds: np.ndarray
    problem: np.ndarray

    def where(self, kept: np.ndarray) -> "Runs":
        demand = Demand(*(each[kept] for each in self.demand))
        return Runs(demand, self.seconds[kept], self.problem[kept])

    def modelled(self, constants: Constants) -> np.ndarray:
        return np.asarray(timing.times(self.demand, constants).whole)


def runs_of(groups: Sequence[Group], machine: tx.Machine) -> Runs:
    rows = [
        (*launch.demand, run["us"] / 1e6, number)
        for number, group in enumerate(groups)
        for run in group["runs"]
        for launch in traced(group, run).cost(machine, threads=32 * run["warps"])._launches
    ]
    *demand, seconds, problem = np.array(rows, float).T
    return Runs(Demand(*demand), seconds, problem.astype(int))


def fit(runs: Runs) -> Constants:
    """Least squares on the logarithms, with outliers counted less."""
    low, high = np.array([BOUNDS[name] for name in Constants._fields], float).T
    fastest = np.full(runs.problem.max() + 1, np.inf)
    np.minimum.at(fastest, runs.problem, runs.seconds)
    weights = (fastest[runs.problem] / runs.seconds) ** 2
    totals = np.bincount(runs.problem, weights)[runs.problem]

    def residuals(shares: np.ndarray) -> np.ndarray:
        errors = np.log(runs.modelled(Constants(*low + shares * (high - low))) / runs.seconds)
        common = np.bincount(runs.problem, weights * errors)[runs.problem] / totals
        return np.concatenate([errors, RANKING * weights * (errors - common)])

    start = (np.array(Constants()) - low) / (high - low)
    found = least_squares(residuals, start, bounds=(0, 1), loss="soft_l1", f_scale=0.1, ftol=1e-5)
    digits = np.round(found.x, 4)
    return Constants(*(float(f"{each:.3g}") for each in low + digits * (high - low)))


def held_out(runs: Runs) -> np.ndarray:
    """Each run's time, by constants that were fitted without its problem."""
    modelled = np.empty(len(runs.seconds))
    for fold in range(FOLDS):
        is_held = runs.problem % FOLDS == fold
        modelled[is_held] = runs.where(is_held).modelled(fit(runs.where(~is_held)))
    return modelled


def scores(runs: Runs, modelled: np.ndarray) -> str:
    """The error, and how much slower than the measured best the model's choices are."""
    errors = np.maximum(modelled / runs.seconds, runs.seconds / modelled) - 1
    text = f"median error {np.median(errors):.1%}, 90th percentile {np.quantile(errors, 0.9):.1%}"
    ranked = [
        runs.seconds[own][np.argsort(modelled[own], kind="stable")]
        for own in runs.problem == np.unique(runs.problem)[:, None]
        if own.sum() > 3
    ]
    for label, count in [("first choice", 1), ("best of three", 3)] if ranked else []:
        text += f", {label} {np.mean([each[:count].min() / each.min() - 1 for each in ranked]):.1%}"
    return f"{len(errors)} runs, {text}"


def with_bandwidth(machine: tx.Machine, rate: float | None) -> tx.Machine:
    memory = machine.tiers["global"]
    memory = dataclasses.replace(memory, bytes_per_second=rate or memory.bytes_per_second)
    return dataclasses.replace(machine, tiers={**machine.tiers, "global": memory})


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Fit the time model's constants.")
    parser.add_argument("file", type=Path)
    parser.add_argument("--family", default="inductor", help="the one to fit")
    parser.add_argument(
        "--bandwidth",
        action="append",
        default=[],
        metavar="H100=2.4e12",
        help="the HBM peak of the part that the family was measured on, if it is not ours",
    )
    parser.add_argument("--write", action="store_true", help="replace the package's constants")
    given = parser.parse_args(arguments)
    rates = {name: float(rate) for name, rate in (each.split("=") for each in given.bandwidth)}
    sets = defaultdict(list)
    for group in json.loads(given.file.read_bytes())["groups"]:
        if group["kernel"] in ("matmul", "attention") and group["dtype"] != "tf32":
            name = PARTS.get(group["machine"], group["machine"])
            sets[group["family"], name, dtypes.bits_of(group["dtype"])].append(group)
    path = machines.DATA / "constants.json"
    fitted = json.loads(path.read_bytes())
    for (family, name, bits), groups in sets.items():
        machine = with_bandwidth(
            tx.machine(name), rates.get(name) if family == given.family else None
        )
        runs, label = runs_of(groups, machine), f"{family}, {name}, {bits} bits"
        if (family, bits) != (given.family, 16):
            shipped = runs.modelled(machine._sm.constants)
            print(f"{label}, by the package's constants: {scores(runs, shipped)}")
            continue
        constants = fit(runs)
        fitted[name] = constants._asdict()
        print(f"{label}, fitted: {scores(runs, runs.modelled(constants))}\n  {constants}")
        print(f"{label}, held out: {scores(runs, held_out(runs))}")
    if given.write:
        path.write_text(json.dumps(fitted, indent=2) + "\n")


if __name__ == "__main__":
    main()
