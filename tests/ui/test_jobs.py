"""Run and Sweep: they end, they are checked, and their results belong to what is on show."""

import itertools
import math

import numpy as np
import pytest
from playwright.sync_api import expect

import tilexplore as tx
from tests.core.kernel_helpers import normal
from tests.lab import command, run_all
from tests.ui.test_tiling import cards, words
from tilexplore.api import timing, tuning
from tilexplore.ui.drawing import Dot, Label


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(tuning, "MEASURED", 4)
    # Smaller tiles win, so that a wrong one would.
    monkeypatch.setattr(timing, "timed", lambda traced: traced.keywords["bk"] / 1e3)


def mean_square(reference):
    @tx.kernel("m k -> m", reference=reference)
    def kernel(x, out, *, bk=8, is_wrong=False, least=1):
        assert bk >= least, "too small"

        for block in tx.parallel(m=4):
            ss = block.zeros("m", "f32")
            for step in block.walk(k=bk):
                ss += (x[step] * x[step]).sum("k")
            out[block] = ss / (bk if is_wrong else tx.size("k"))

    return kernel


def right(x):
    return (x * x).mean(1)


def broken(x):
    return {}["oops"]


def titles(e):
    return [card.title for card in cards(e)]


def ticks(e, count):
    for _ in range(count):
        e._session.enter({"progress": e.controls["progress"] + 1})


@pytest.mark.parametrize("reference", [right, None])
def test_a_sweep_never_crowns_a_wrong_tiling(reference):
    e = tx.explore(mean_square(reference), normal(4, 8), is_wrong=True)
    e.update(sweep=True)
    assert e.value.keywords["bk"] == 8
    how = "are wrong or failed" if reference else "failed, or gave other results than bk=8"
    winner, faults = e._session.scene.headline[-2:]
    assert "best bk=8" in winner.text and not winner.is_bad
    assert faults.text == f"2 of the 3 that were run {how}" and faults.is_bad
    assert ("the reference" in words(e)) == bool(reference)
    e.update(is_wrong=False, sweep=True)
    assert e.value.keywords["bk"] < 8 and "that were run" not in words(e)


def test_a_wrong_run_gives_its_reason_in_the_headline():
    e = tx.explore(mean_square(right), normal(4, 16), is_wrong=True)
    e.update(run=True)
    verdict = e._session.scene.headline[-1]
    assert verdict.is_bad and "2 times the reference" in verdict.text


def test_each_tiling_of_a_sweep_has_its_own_dot_between_ticks():
    e = tx.explore(mean_square(right), normal(4, 8))
    e.update(sweep=True)
    chart = next(card for card in cards(e) if card.title == "Sweep")
    dots = [each for each in chart.shapes if isinstance(each, Dot) and each.sets]
    assert sorted(each.sets["bk"] for each in dots) == [2, 4, 8]
    assert all(math.dist(a.at, b.at) >= 6 for a, b in itertools.combinations(dots, 2))
    labels = [each.text for each in chart.shapes if isinstance(each, Label)]
    assert all(sum(text.endswith(unit) for text in labels) >= 2 for unit in "B%")
    assert {"best", "timed"} <= set(labels)


def test_an_exception_in_the_reference_ends_the_job_and_names_its_line():
    e = tx.explore(mean_square(broken), normal(4, 8))
    e._session.enter({"run": True})
    ticks(e, 2)
    assert "progress" not in e.controls
    assert "KeyError: 'oops'" in words(e) and 'in broken: return {}["oops"]' in words(e)
    e.update(sweep=True)
    assert "3 of the 3 that were run" in words(e) and e.value.keywords["bk"] == 8


def test_a_sweep_skips_what_the_kernel_raises_on_and_a_slider_says_why():
    e = tx.explore(mean_square(right), normal(4, 8), least=4)
    e.update(sweep=True)
    assert e.value.keywords["bk"] == 4 and "AssertionError: too small" in words(e)
    with pytest.raises(tx.Error, match=r"(?s)too small.*assert bk >= least"):
        e.update(bk=2)


@pytest.mark.parametrize("button", ["run", "sweep"])
def test_an_interrupt_ends_a_job(button, monkeypatch):
    def interrupted(traced):
        raise KeyboardInterrupt

    monkeypatch.setattr(timing, "timed", interrupted)
    e = tx.explore(mean_square(right), normal(4, 8))
    with pytest.raises(KeyboardInterrupt):
        e.update(**{button: True})
    assert "progress" not in e.controls and "Stopped" in words(e)


def test_stop_keeps_the_best_so_far():
    e = tx.explore(mean_square(right), normal(4, 16), bk=16)
    e._session.enter({"sweep": True})
    ticks(e, 3)
    e._session.enter({"stop": True})
    sweep = e._session.explorer.measurements.sweep
    measured = [each.tiles["bk"] for each in sweep.trials if each.seconds]
    assert len(measured) == 2 and "progress" not in e.controls
    assert e._session.value.keywords["bk"] == min(measured) < 16 and "best so far" in words(e)


def test_a_slider_move_neither_ends_a_sweep_nor_is_undone_by_it():
    e = tx.explore(mean_square(right), normal(4, 8))
    e._session.enter({"sweep": True})
    ticks(e, 2)
    e.update(bk=5)
    assert e.value.keywords["bk"] == 5 and "Measured best" in words(e)


@pytest.mark.parametrize("change", [{"bk": 2}, {"is_wrong": True}, {"machine": "A100"}])
def test_a_result_shows_only_for_its_own_settings_and_can_be_had_back(change):
    e = tx.explore(mean_square(right), normal(4, 8))
    e.update(run=True)
    before = words(e), e.controls
    e.update(**change)
    assert "Run" not in titles(e)
    e.update(show_run=True)
    assert (words(e), e.controls) == before and "Run" in titles(e)


@pytest.mark.parametrize("change", [{"causal": "top_left"}, {"gain": 4}])
def test_a_sweep_of_attention_does_not_outlive_its_problem(change):
    huge = (2**17, 64, 64)
    e = tx.explore(tx.kernels.attention, huge, huge, huge, view="tiles")
    e.update(sweep=True)
    assert "Sweep" in titles(e)
    e.update(**change)
    assert "Sweep" not in titles(e) and "show_sweep" in e.controls
    assert np.isfinite(e.value.cost().seconds)


SLOW = """import time, numpy as np, tilexplore as tx
@tx.kernel("n -> n", reference=lambda x: time.sleep(1.5) or x)
def slow(x, out, *, bn=16):
    for block in tx.parallel(n=bn):
        out[block] = x[block]
e = tx.explore(slow, np.ones(256, "f4"))
e"""


@pytest.mark.browser
def test_jupyters_interrupt_ends_a_sweep(lab, browser):
    with lab.notebook(browser, [SLOW]) as page:
        run_all(page, 1)
        page.locator("[data-control=sweep] button").click()
        expect(page.locator("[data-control=progress]")).to_contain_text("measuring", timeout=30_000)
        command(page, "notebook:interrupt-kernel")
        expect(page.locator(".tx")).to_contain_text("Stopped early", timeout=30_000)
        expect(page.locator("[data-control=progress]")).to_have_count(0)
