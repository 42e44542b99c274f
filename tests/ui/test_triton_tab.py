"""The Triton tab, its Compile button, and the explorer of a compiled kernel."""

import functools
import subprocess

import jax
import jax.numpy as jnp
import pytest
from playwright.sync_api import expect

import tilexplore as tx
from tests.lab import command, python, run_all
from tests.on_triton.helpers import bf16, require_triton
from tests.ui.test_state import pictured
from tests.ui.test_tiling import cards, words
from tilexplore.backends.triton import compiler
from tilexplore.ui.drawing import Code, Label
from tilexplore.ui.explorers.tiling import jobs

OPERANDS, TILES = (bf16(256, 256), bf16(256, 256)), {"bm": 64, "bn": 64, "bk": 32, "depth": 3}


def matmul(**options):
    return tx.explore(tx.kernels.matmul, *OPERANDS, **TILES, **options)


@functools.cache
def built():
    require_triton()
    return tx.kernels.matmul.trace(*OPERANDS, **TILES).compile()


@pytest.fixture
def instant(monkeypatch):
    """Whatever is compiled gives the one result, after a wait."""

    def compiling(traced, target, threads):
        yield
        return built()

    built()
    monkeypatch.setattr(jobs.compiled, "compiling", compiling)


def code(e):
    return next(s for card in cards(e) for s in card.shapes if isinstance(s, Code))


def labels(e, title):
    card = next(card for card in cards(e) if card.title == title)
    return [each.text for each in card.shapes if isinstance(each, Label)]


def test_the_code_follows_the_sliders_the_target_and_the_timeline_with_no_triton(monkeypatch):
    find = compiler.importlib.util.find_spec
    monkeypatch.setattr(
        compiler.importlib.util, "find_spec", lambda name: None if name == "triton" else find(name)
    )
    e = matmul(view="Triton")
    assert "a_desc.load" in words(e) and "not installed" in words(e)
    e.update(bk=16, depth=2, machine="A100")
    assert "BLOCK_K: tl.constexpr = 16" in words(e) and "num_stages=2" in words(e)
    assert "a_desc" not in words(e) and e.controls["triton_target"] == "A100"
    for moment, wanted in enumerate(["tl.zeros", "tl.load(a_ptr", "tl.load(b_ptr", "tl.dot"]):
        e.update(moment=moment)
        assert wanted in "".join(code(e).lines[row] for row, _, _ in code(e).running)
    e.update(compile=True)
    verdict = e._session.scene.headline[-1]
    assert verdict.is_bad and "tilexplore[gpu]" in verdict.text and "progress" not in e.controls


def test_a_refusal_shows_in_place():
    @tx.kernel("n -> n")
    def turned(x, out, *, bn=4):
        for block in tx.parallel(n=bn):
            out[block] = x[block] * 1j

    e = tx.explore(turned, jnp.ones(8, "complex64"))
    e.update(compile=True)
    assert [card.title for card in cards(e)] == ["It cannot be written in Triton"]
    assert "progress" not in e.controls and e._session.scene.headline[-1].is_bad


def test_compile_shows_what_the_compiler_reports_beside_the_model():
    made, e = built(), matmul()
    e.update(compile=True)
    assert e.controls["view"] == "Triton"
    assert "\n".join(code(e).lines) + "\n" == made.source
    # Three buffers of two tiles, of 64 by 32 in bf16.
    assert labels(e, "Footprint")[-2:] == ["model", f"{3 * 2 * 64 * 32 * 2 // 1024} KiB"]
    assert labels(e, "Footprint")[1:3] == ["Triton", str(made.registers)]
    assert all(f"Yes. {each.detail}" in words(e) for each in made.features.values())
    assert labels(e, "Layouts")[:3] == ["acc", "a", "b"]
    alone = tx.explore(made, view="Triton")
    assert alone.value is made and cards(alone)[1:] == cards(e)[1:]
    assert (
        pictured(tx.explore(made)._session.scene)[1]
        == pictured(tx.explore(made.ttgir)._session.scene)[1]
    )
    for view, text in (("TTGIR", "ttg.nvidia_mma"), ("assembly", "wgmma.mma_async")):
        alone.update(view=view)
        assert text in words(alone)


@pytest.mark.parametrize(
    "change", [{"bk": 16}, {"depth": 2}, {"machine": "A100"}, {"triton_target": "MI300X"}]
)
def test_a_compile_shows_only_for_its_own_settings_even_if_they_change_meanwhile(change, instant):
    e = matmul()
    e._session.enter({"compile": True})
    e.update(**change)
    assert "Layouts" not in [card.title for card in cards(e)] and "triton_layout" not in e.controls
    assert "Triton" not in [each.label for each in e._session.scene.headline]
    e._session.enter({"triton_layout": 0})  # a click on a picture that has gone
    assert "back" not in e.controls and not e._session.error
    e.update(show_compile=True)
    assert e.value.keywords.items() >= TILES.items() and labels(e, "Layouts")
    assert (e.controls["machine"], e.controls["triton_target"]) == ("H100", "H100")


@pytest.mark.parametrize("how", ["stop", "interrupt"])
def test_stop_and_an_interrupt_end_the_compilers_process(how, monkeypatch):
    require_triton()
    started, start = [], subprocess.Popen

    def endless(arguments, **options):
        started.append(start([arguments[0], "-c", "import time; time.sleep(60)"], **options))
        return started[-1]

    def interrupted(job):
        raise KeyboardInterrupt

    monkeypatch.setattr(subprocess, "Popen", endless)
    e = matmul()
    e._session.enter({"compile": True})
    e._session.enter({"progress": 1})
    assert started[0].poll() is None and e.controls["progress"] == 1
    if how == "stop":
        e.update(stop=True)
    else:
        monkeypatch.setattr(jobs.Compile, "advanced", interrupted)
        with pytest.raises(KeyboardInterrupt):
            e.update()
    assert started[0].poll() is not None and "progress" not in e.controls and "Stopped" in words(e)


def attention():
    return tx.explore(tx.kernels.attention, *[(32, 1, 16)] * 3)


@pytest.mark.parametrize("opener", [matmul, attention, lambda: tx.explore(built())])
def test_each_layout_opens_in_its_own_explorer_and_leads_back(opener, instant):
    e = opener()
    if e.value is not built():
        e.update(compile=True)
    before = pictured(e._session.scene), e.controls, e.value
    assert len(built().layouts) == 3
    for number, chosen in enumerate(built().layouts):
        e.update(triton_layout=number)
        ours, theirs = (pictured(x._session.scene) for x in (e, tx.explore(chosen.text)))
        assert (ours[0]["panels"], ours[1]) == (theirs[0]["panels"], theirs[1])
        assert f"{chosen.kind} for {chosen.name} (line {chosen.line})" in ours[0]["facts"][0]
    e.update(color="tile")
    for entry in (3, -1, "d in shared", 0.5):
        with pytest.raises(tx.Error):
            e.update(triton_layout=entry)
    e.update(back=True)
    assert (pictured(e._session.scene), e.controls, e.value) == before


@pytest.mark.parametrize("machine, kind", [("MI300X", "amd_mfma"), ("B200", "tensor_memory")])
def test_every_layout_opens_on_amd_and_on_blackwell(machine, kind):
    require_triton()
    x = jax.ShapeDtypeStruct((256, 256), "bfloat16")
    made = tx.kernels.matmul.trace(x, x, bm=128, bn=64, bk=32).compile(machine)
    assert kind in made.ttgir and all(each.layout for each in tx.layouts(made.ttgir))
    e = tx.explore(made)
    for number in range(len(made.layouts)):
        e.update(triton_layout=number)
        assert len(e._session.scene.panels) == 2


CELL = """import jax, tilexplore as tx
x = jax.ShapeDtypeStruct((256, 256), "bfloat16")
e = tx.explore(tx.kernels.matmul, x, x, bm=64, bn=64, bk=32, depth=3)
e"""
# The compiler's place is taken by a process that only waits.
ENDLESS = """import subprocess
start = subprocess.Popen
subprocess.Popen = lambda given, **options: start(
    [given[0], "-c", "import time; time.sleep(60)"], **options
)"""


@pytest.mark.browser
def test_compile_click_a_layout_go_back_and_interrupt(lab, browser):
    built()
    with lab.notebook(browser, [CELL]) as page:
        run_all(page, 1)
        page.locator("[data-control=compile] button").click()
        page.locator("[data-card=Layouts] .tx-target").click(position={"x": 10, "y": 27})
        expect(page.locator(".tx-facts")).to_contain_text("nvmma_shared for a (line")
        expect(page.locator(".tx-panel")).to_have_count(2)
        page.locator("[data-control=back] button").click()
        expect(page.locator(".tx")).to_contain_text(f"{built().registers} registers")
        python(page, ENDLESS)
        page.locator("[data-control=compile] button").click()
        page.wait_for_function("document.querySelector('.tx progress')?.value > 1")
        command(page, "notebook:interrupt-kernel")
        expect(page.locator(".tx")).to_contain_text("Stopped before Triton had finished")
        expect(page.locator("[data-control=progress]")).to_have_count(0)
