"""The law of explorers: a picture depends on its value and settings, never on the way there."""

import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

import tilexplore as tx
from tests.ui import gallery
from tilexplore.ui.controls import as_given
from tilexplore.ui.explorers import choose, registry
from tilexplore.ui.explorers.attention.explorer import AttentionExplorer
from tilexplore.ui.explorers.layout import LayoutExplorer
from tilexplore.ui.explorers.pallas.explorer import PallasExplorer
from tilexplore.ui.explorers.quantization.explorer import QuantizationExplorer
from tilexplore.ui.render import encode
from tilexplore.ui.session import Session

PICTURES = {
    **gallery.PICTURES,
    "padded array": '"bf16[8,1,256]{2,1,0:T(4,128)(2,1)}"',
    "two formats": '"gptq", "awq"',
    "dma": 'hbm.to("dm", slice="1 # 64", element="P, Q # 24").move',
    "large layout": '"(3,1000,600):(600000,1,1000)"',
    "large tensor map": 'tx.TensorMap((900, 512), dtype="f16", box=(16, 32))',
    "thread-value layout": 'tx.fragment("(32,4):(4,1)", shape=(16, 8), dtype="f16")',
}
# Their values do not hold all that they show. test_dumps.py tries the last two.
WITHOUT_VALUE = ("allocator", "model", "dump", "descriptor")
LAYOUTS = ["(8,32):(1,8)", "Sw<2,3,3> o 0 o (16,64):(64,1)", "f16[32,64]", "(4,2,6):(1,24,4)"]
TEXTS = {
    "layout": [*LAYOUTS, "(?,8):(8,1)", "(32,4):(1,32)"],
    "mapping": ["m![B, A]", "m![B]", "A, B # 8"],
    "destination element": ["P, Q # 32", "P, Q # 28", "P, Q # 21", "Q, P # 8", "P, Q = 18"],
    "sharding": ["f32[8,16] Mesh(x=2, y=4) P(x, y)", "Mesh(x=4, y=2) P(y)"],
    "place": ["0", "1"],
    "block_map": ["", "(32,32):(32,1)", "1024:1", "4:1"],
    "values": ["4", "16"],
    "a": [*LAYOUTS, "24:1"],
    "b": [*LAYOUTS[:2], "(2,2)", "4:2", ""],
    "shape": ["16, 32", "8, 8"],
    "mesh": ["x=2, y=2", "x=4", "x=4, y=2"],
    "within": ["", "(8,4):(1,8)"],
    "axes": ["ring=x", "ring=y"],
    **dict.fromkeys(["spec", "from", "to"], ("P(x)", "P(None, x)", "P()", "P(y, x)")),
}


def opened(arguments):
    names = {"opener": choose.explorer_for}
    exec(gallery.SETUP, names)
    return eval(f"opener({arguments})", names)


def pictured(scene):
    encoder = encode.Encoder()
    return json.loads(json.dumps(encoder.scene(scene))), encoder.blobs


def settings_of(explorer):
    """All but the gain and most texts, which are in the value."""
    return {
        each.name: each.value
        for each in explorer.declared({})
        if (each.kind != "text" or each.name in ("within", "block_map"))
        and not each.is_action
        and each.name != "gain"
    }


def afresh(explorer):
    """A new explorer of the value, set as this one is."""
    objects, options = [explorer.value], {}
    if isinstance(explorer, QuantizationExplorer):  # the value no longer has its original
        objects = [explorer.study.original, explorer.value.scheme]
    if isinstance(explorer, LayoutExplorer):
        options = {"color": "offset"}
    fresh, wanted = choose.explorer_for(*objects, **options), settings_of(explorer)
    for _ in range(3):  # one setting may move another
        now = settings_of(fresh)
        fresh = fresh.changed({name: x for name, x in wanted.items() if now.get(name, x) != x})
    return fresh


def entries_for(control):
    if control.kind == "text":
        return st.sampled_from([*(TEXTS.get(control.name) or TEXTS[control.label]), "(8,:"])
    if control.kind == "button":
        return st.just(True)
    if control.options:
        return st.sampled_from(control.options)
    return st.sampled_from([*control.settings[:3], *control.settings[-2:], control.high + 1, -7])


@pytest.mark.parametrize("name", [each for each in PICTURES if each not in WITHOUT_VALUE])
def test_any_entries_lead_to_the_picture_of_a_fresh_explorer(name):
    first, counts = opened(PICTURES[name]), Counter()

    class Entering(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.session = Session(first)

        @rule(data=st.data())
        def enter(self, data):
            session = self.session
            usable = {each.name: each for each in session.controls() if each.group != "measure"}
            chosen = data.draw(st.lists(st.sampled_from(list(usable)), min_size=1, max_size=2))
            before = pictured(session.scene)
            session.enter({name: data.draw(entries_for(usable[name])) for name in chosen})
            counts["entries"] += 1
            counts["new pictures"] += pictured(session.scene) != before

        @invariant()
        def is_as_a_fresh_one(self):
            assert pictured(self.session.scene) == pictured(afresh(self.session.explorer).scene())

        @invariant()
        def explains_what_it_has_not_taken(self):
            taken = {each.name: each.value for each in self.session.explorer.declared({})}
            unheeded = [c for c in self.session.controls() if c.value != taken.get(c.name)]
            assert self.session.error or not unheeded

    examples = max(settings().max_examples // 30, 2)
    budget = settings(max_examples=examples, stateful_step_count=10, phases=[Phase.generate])
    run_state_machine_as_test(Entering, settings=budget)
    assert counts["new pictures"] >= max(counts["entries"] / 6, 5), counts


def test_the_law_is_tried_on_every_explorer():
    tried = {type(opened(each)) for each in PICTURES.values()}
    tried |= set() if gallery.HAS_TRITON else {choose._WHOLES[0].explorer}
    assert tried >= {each.explorer for each in (*registry.REGISTRY, *choose._WHOLES)} | {
        AttentionExplorer,
        PallasExplorer,
    }


def session_of(*objects, **options):
    return Session(choose.explorer_for(*objects, **options))


def shown(session):
    return {each.name: each.value for each in session.controls()}


def test_pasted_text_is_not_altered_by_an_earlier_refusal():
    session = session_of("Sw<3,4,3> o 0 o (8,128):(128,1)")
    session.enter({"shift": 2})
    assert session.error and shown(session)["shift"] == 2
    session.enter({"text": "Sw<2,3,3> o 0 o (8,32):(32,1)"})
    assert (str(session.value), session.error) == ("Sw<2,3,3> o 0 o (8,32):(32,1)", "")


def test_a_chosen_format_is_not_altered_by_an_earlier_refusal():
    session = session_of(np.ones((4, 96), "f4"), "q4_0")
    session.enter({"block1": 0})
    session.enter({"format": "q8_0"})
    assert (session.value.scheme.name, session.error) == ("q8_0", "")


def test_a_later_entry_can_put_a_refused_one_right():
    session = session_of(tx.TensorMap((64, 256), dtype="f16", box=(8, 64), swizzle=128))
    session.enter({"box1": 128})
    assert session.error and session.value.box == (8, 64)
    session.enter({"swizzle": "none"})
    assert (session.value.box, session.error) == ((8, 128), "")


@pytest.mark.parametrize(
    ("given", "text"),
    [
        (tx.layout("(8,32):(32,1)", dtype="f16"), "(16,32):(32,1)"),
        (tx.View(np.zeros(256, "f2"), "(8,32):(32,1)").map.with_dtype("f16"), "(16,32):(32,1)"),
        (tx.fragment("(32,4):(4,1)", shape=(16, 8), dtype="f16"), "(32,4):(1,32)"),
    ],
)
def test_a_dtype_outlasts_an_edit_of_the_text(given, text):
    e = tx.explore(given)
    e.update(text=text)
    assert e.value.dtype == "f16" and e.value != given


def test_the_fix_shows_its_text_over_a_typo():
    session = session_of(tx.bank_conflicts("f16[64,64]", "ldmatrix.x4"))
    session.enter({"text": "(64,64):(64,"})
    session.enter({"fix": True})
    assert session.value.ways == 1 and not session.error
    assert shown(session)["text"] == str(session.value.layout)


def test_typing_past_an_axis_does_not_forget_it():
    session = session_of("axes![A = 3, B = 5]; m![B, A]")
    for text in ("m![B]", "m![B, ", "m![A, B]"):
        session.enter({"text": text})
    assert not session.error and session.value == tx.mapping("A, B", A=3, B=5)


def test_an_entry_for_a_control_that_has_gone_is_dropped():
    session = session_of("(2,4,8):(32,8,1)")
    session.enter({"text": "8:1"})
    session.enter({"at2": 1, "down": "dim0"})
    assert not session.error and not session.refused
    with pytest.raises(tx.Error, match="There is no control at2"):
        session.apply({"at2": 1})


@pytest.mark.parametrize("name", gallery.PICTURES)
def test_an_array_for_any_control_is_refused(name):
    explorer = opened(gallery.PICTURES[name])
    for control in explorer.declared({}):
        if control.read is as_given:  # an array is a map
            continue
        with pytest.raises(tx.Error):
            explorer.changed({control.name: np.full((2, 2), 0.5)}).scene()


@pytest.mark.parametrize("name", gallery.PICTURES)
def test_a_timeline_opens_at_its_start(name):
    controls = opened(gallery.PICTURES[name]).declared({})
    assert not any(each.value for each in controls if each.kind == "timeline")


@pytest.mark.parametrize(
    "pasted",
    [
        "axes![A = 3, B = 5]; m![B, A]",
        "f32[8,16] Mesh(x=2, y=4) P(None, y)",
        "tensor<16x8xf32, #ttg.blocked<{sizePerThread = [1, 1], threadsPerWarp = [4, 8], "
        "warpsPerCTA = [1, 1], order = [1, 0]}>>",
    ],
)
def test_a_paste_of_another_notation_stays_in_the_box_and_can_be_taken_back(pasted):
    session = session_of("(8,32):(32,1)", dtype="f16")
    before = pictured(session.scene)
    session.enter({"text": pasted})
    assert (shown(session)["text"], session.error) == (pasted, "")
    assert pictured(session.scene) == pictured(session_of(pasted).scene)
    session.enter({"text": "(8,:"})
    assert session.error and shown(session)["text"] == "(8,:"
    session.enter({"text": "(8,32):(32,1)"})
    assert not session.error and pictured(session.scene) == before


def test_the_box_follows_the_controls_of_what_was_pasted():
    session = session_of("(8,32):(32,1)")
    session.enter({"text": "f32[8,16] Mesh(x=2, y=4) P(None, y)"})
    session.enter({"spec": "P(x)"})
    assert tx.layout(shown(session)["text"]) == session.value
    assert session.value == tx.layout("f32[8,16] Mesh(x=2, y=4) P(x)")
