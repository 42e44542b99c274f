"""tx.tune: what it crowns, what it refuses, and which back end it times."""

import jax
import numpy as np
import pytest

import tilexplore as tx
from tests.core.kernel_helpers import normal
from tilexplore.api import on_triton, timing, tuning
from tilexplore.backends.triton import launch, targets

X = normal(4, 8)


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Smaller tiles win, so that a wrong one would; and then a depth of 3."""

    def timed(traced):
        return traced.keywords["bk"] / 1e3 + abs(traced.keywords["stages"] - 3) / 1e6

    monkeypatch.setattr(timing, "timed", timed)


@pytest.fixture
def gpu(monkeypatch):
    """An A100 on which XLA stands in for Triton. It lists its launches, and fails for some bk."""

    def function_of(traced, back_end, target):
        def run(*inputs):
            if traced.keywords["bk"] in Device.failing:
                raise ValueError("out of shared memory")
            Device.launches.append((back_end.threads, target.name))
            return traced._plan.function(*inputs)

        return run

    class Device:
        launches, failing = [], []

    monkeypatch.setattr(launch, "is_interpreted", lambda: False)
    monkeypatch.setattr(launch, "present_target", lambda: targets.target("A100"))
    monkeypatch.setattr(on_triton, "function_of", function_of)
    return Device


def right(x):
    return (x * x).mean(1)


def mean_square(reference=right):
    @tx.kernel("m k -> m", reference=reference)
    def kernel(x, out, *, bk=8, stages=1, wrong_below=0):
        for block in tx.parallel(m=4):
            ss = block.zeros("m", "f32")
            for step in block.walk(k=bk):
                tile = x[step].stage(depth=stages)
                ss += (tile * tile).sum("k")
            out[block] = ss / (bk if bk < wrong_below else tx.size("k"))

    return kernel


@pytest.mark.parametrize("reference", [right, None])
def test_the_winner_is_the_fastest_that_is_right(reference, capsys):
    kernel = mean_square(reference)
    tuned = tx.tune(kernel, X, wrong_below=4)
    assert tuned.keywords == {"bk": 4, "stages": 1, "wrong_below": 4}
    assert (tuned.back_end, tuned.seconds) == ("xla", pytest.approx(4.002e-3))
    np.testing.assert_allclose(kernel(X, **tuned.keywords), right(X), 1e-5)
    heading, columns, *rows, check, failure = repr(tuned).splitlines()
    assert heading == "kernel is fastest at bk=4 on CPU, through XLA."
    assert columns.split() == ["bk", "measured", "H100", "model"]
    assert [row.split()[:2] for row in rows] == [["4", "4"], ["8", "8"], ["2", "ruled"]]
    assert ("agrees with its reference" in check) == bool(reference)
    assert failure.startswith("1 ruled out, such as bk=2: 4 of the 4 cells")
    assert "measuring bk=" in capsys.readouterr().err


def test_it_takes_shapes_or_a_traced_kernel_and_agrees_with_sweep():
    traced = mean_square().trace((4, 64), bk=32)
    e = tx.explore(traced)
    e.update(sweep=True)
    assert tx.tune(traced).keywords == e.value.keywords and e.value.keywords["bk"] == 8


@tx.kernel("n -> n")
def untiled(x, out, *, times=2):
    for block in tx.parallel(n=4):
        out[block] = x[block] * times


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tx.tune(np.matmul, X), "takes a kernel and its operands"),
        (lambda: tx.tune(mean_square().trace(X), X), "traced kernel alone"),
        (lambda: tx.tune(untiled, (8,)), "no tile size to tune"),
        (lambda: tx.tune(mean_square(), X, machine="Z80"), "not a known machine"),
        (lambda: tx.tune(mean_square(), X, machine="RNGD"), "RNGD"),
        (lambda: tx.tune(mean_square(), X, bq=2), "no keyword bq"),
        (lambda: tx.tune(mean_square(lambda x: x[:, 0]), X), "3 ruled out, such as bk="),
        (lambda: tx.tune(mean_square(), (4, 2**29)), "smaller shapes. The model alone would"),
        (lambda: tx.tune(mean_square(), (4, 2**20), bk=2**20), "fits H100. Start from smaller"),
        (lambda: jax.jit(lambda x: tx.tune(mean_square(), x))(X), "outside jit"),
    ],
)
def test_it_refuses_with_the_reason(call, message):
    with pytest.raises(tx.Error, match=message):
        call()


def test_on_a_gpu_it_times_triton_and_tunes_the_depth_whatever_its_name(gpu):
    tuned = tx.tune(mean_square().on("triton", threads=64), X, bk=1)
    assert tuned.back_end == "triton" and set(gpu.launches) == {(64, "A100")}
    assert "through Triton" in repr(tuned) and "A100 model" in repr(tuned)
    assert tuned.keywords == {"bk": 1, "stages": 3, "wrong_below": 0}
    timed = [tuple(each.tiles.values()) for each in tuned._sweep.ran]
    assert len(timed) == len(set(timed)) and set(timed) > {(1, 1), (1, 2), (1, 3), (1, 4)}


@pytest.mark.parametrize("reference", [right, None])
def test_a_tiling_that_cannot_start_is_skipped_and_the_next_takes_its_place(
    gpu, monkeypatch, reference
):
    monkeypatch.setattr(tuning, "MEASURED", 2)
    gpu.failing.append(8)
    tuned = tx.tune(mean_square(reference), X)
    assert {each.tiles["bk"] for each in tuned._sweep.ran} == {2, 4}
    assert "skipped by Triton, such as bk=8, stages=1: ValueError: out of shared" in repr(tuned)
    assert "ruled out" not in repr(tuned)


def test_if_triton_starts_none_xla_is_the_way_out(gpu):
    gpu.failing.extend([2, 4, 8])
    with pytest.raises(tx.Error, match=r'(?s)out of shared memory.*kernel.on\("xla"\)'):
        tx.tune(mean_square(), X)
    tuned = tx.tune(mean_square().on("xla"), X)
    assert (tuned.back_end, tuned.keywords["stages"], gpu.launches) == ("xla", 1, [])


def headline(e):
    return " ".join(each.text for each in e._session.scene.headline)


def test_run_and_sweep_use_the_gpu_and_say_so(gpu):
    e = tx.explore(mean_square(), X, bk=1)
    e.update(run=True)
    assert gpu.launches and "a call through Triton" in headline(e)
    e.update(sweep=True)
    assert "best bk=1, stages=3" in headline(e) and e.value.keywords["stages"] == 3
    assert "through Triton" in headline(e) and "show_sweep" not in e.controls


@pytest.mark.parametrize("interpreted", ["1", ""])
def test_with_no_gpu_a_kernel_on_triton_is_timed_on_xla(interpreted, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", interpreted)
    monkeypatch.setattr(on_triton, "function_of", None)
    if jax.default_backend() == "gpu" and not interpreted:
        pytest.skip("there is a GPU")
    kernel = mean_square(None).on("triton")
    assert tx.tune(kernel, X).back_end == "xla"
    e = tx.explore(kernel, X)
    e.update(run=True)
    assert "a call through XLA" in headline(e)
