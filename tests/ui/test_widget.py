"""The widget as Python and the page see it: observers, pins, threads, interrupts and release."""

import gc
import json
import threading
import weakref

import ipywidgets
import numpy as np
import pytest

import tilexplore as tx
from tilexplore.ui.render import encode
from tilexplore.ui.session import Session


class Page:
    """Speaks to a widget through its comm, as the browser does."""

    def __init__(self, widget):
        self.comm, self.state = widget.comm, widget.get_state()
        self.comm.send = lambda data, buffers: self.state.update(data.get("state", {}))

    def post(self, **data):
        self.comm.handle_msg({"content": {"data": data}, "buffers": []})

    def enter(self, ticket="t", **changes):
        self.post(method="custom", content={"changes": changes, "ticket": ticket})

    @property
    def title(self):
        return json.loads(self.state["_frame"]["scene"])["title"]

    @property
    def controls(self):
        return {each["name"]: each["value"] for each in self.state["_form"]["controls"]}


def heard(widget, name):
    news = []
    widget.observe(lambda change: news.append(change.new), name)
    return news


def test_observers_hear_of_each_new_value_and_of_nothing_else():
    e = tx.explore("(4,8):(8,1)", dtype="f32")
    values = heard(e, "value")
    e.update(color="bank")
    assert values == []
    e.update(dtype="f16")
    e.value = tx.layout("(4,8):(8,1)", dtype="u8")
    Page(e).enter(dtype="f32")
    assert [each.dtype for each in values] == ["f16", "u8", "f32"]
    assert values[-1] is e.value


def test_linked_widgets_follow_each_other():
    a, b = tx.explore("4:1", dtype="f32"), tx.explore("8:1")
    ipywidgets.link((a, "value"), (b, "value"))
    a.update(dtype="f16")
    assert (b.controls["text"], b.value.dtype) == (a.controls["text"], "f16")
    b.update(text="6:2")
    assert str(a.value) == "6:2"


def test_a_pin_outlives_pictures_that_lack_its_cell():
    e = tx.explore("(16,8):(8,1)")
    page, pins = Page(e), heard(e, "pinned")
    page.post(method="update", state={"_pin": ["9", "2"]})
    for text in ("(1,8):(8,1)", "(,8):(8,1)", "(3,8):(8,1)", "8:1"):
        page.enter(text=text)
        assert e.pinned is None
    page.enter(text="(32,8):(8,1)")
    assert pins == [(9, 2), None, (9, 2)]


def test_a_pin_that_is_not_on_show_can_be_cleared():
    e = tx.explore("16:1", pin=9)
    e.update(text="3:1")
    e.pinned = None
    e.update(text="16:1")
    assert (e.pinned, e.get_state()["_pin"]) == (None, None)


@pytest.mark.parametrize(
    "other, expected",
    [
        (lambda e, page: e.update(tile_cols=4), {"tile_rows": 2, "tile_cols": 4}),
        (lambda e, page: page.enter(tile_cols=4), {"tile_rows": 2, "tile_cols": 4}),
        (lambda e, page: setattr(e, "value", "(6,6):(1,6)"), {"text": "(6,6):(1,6)"}),
    ],
    ids=["update", "page", "value"],
)
def test_a_change_waits_for_one_that_another_thread_has_begun(monkeypatch, other, expected):
    e = tx.explore("(8,8):(8,1)")
    page, apply, overtook = Page(e), Session.apply, []
    second = threading.Thread(target=other, args=(e, page))

    def apply_slowly(session, changes):
        if "tile_rows" in changes:
            second.start()
            second.join(0.3)
            overtook.append(not second.is_alive())
        apply(session, changes)

    monkeypatch.setattr(Session, "apply", apply_slowly)
    e.update(tile_rows=2)
    second.join()
    assert overtook == [False]
    assert expected.items() <= e.controls.items()
    assert (page.controls, page.title) == (e.controls, str(e.value))


def test_an_observer_may_wait_for_a_thread_that_uses_the_widget():
    e, read = tx.explore("4:1"), []
    thread = threading.Thread(target=lambda: read.append(e.controls["text"]), daemon=True)
    e.observe(lambda _: (thread.start(), thread.join(20), read.append("joined")), "value")
    e.update(text="8:1")
    assert read == ["8:1", "joined"]


@pytest.mark.parametrize("by_page", [False, True])
@pytest.mark.parametrize(
    "owner, step", [(Session, "apply"), (encode.Encoder, "scene"), (encode, "controls")]
)
@pytest.mark.parametrize("is_done", [False, True])
def test_an_interrupt_leaves_the_page_answered(monkeypatch, by_page, owner, step, is_done):
    e = tx.explore("4:1")
    page, values = Page(e), heard(e, "value")
    step = "enter" if by_page and step == "apply" else step
    real = getattr(owner, step)

    def interrupted(*arguments):
        monkeypatch.undo()
        if is_done:
            real(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(owner, step, interrupted)
    with pytest.raises(KeyboardInterrupt):
        page.enter("asked", text="8:2") if by_page else e.update(text="8:2")
    text = "4:1" if owner is Session and not is_done else "8:2"
    assert (page.title, page.controls["text"], str(e.value)) == (text, text, text)
    assert list(map(str, values)) == [text] * (text != "4:1")
    assert page.state["_form"]["ticket"] == ("asked" if by_page else "")


def test_an_interrupt_while_a_step_is_sent_ends_the_job(monkeypatch):
    e = tx.explore(tx.kernels.copy, np.ones((16, 16), "f4"))
    page = Page(e)

    def interrupted(*_):
        monkeypatch.undo()
        running.extend(each for each in e._session.controls() if each.kind == "progress")
        raise KeyboardInterrupt

    running = []
    monkeypatch.setattr(encode, "controls", interrupted)
    with pytest.raises(KeyboardInterrupt):
        page.enter(sweep=True)
    assert len(running) == 1 and running[0].name not in page.controls


def test_a_failure_is_shown_until_the_next_change(monkeypatch):
    e = tx.explore("4:1")
    page = Page(e)
    with monkeypatch.context() as patch:
        patch.setattr(Session, "enter", lambda *_: 1 / 0)
        page.enter(text="8:1")
    assert "ZeroDivisionError" in page.state["_form"]["error"]
    e.update(text="6:1")
    assert page.state["_form"]["error"] == ""


@pytest.fixture
def no_collector():
    """Large arrays do not wake the cycle collector, so nothing may wait for it."""
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def test_a_dropped_explorer_is_freed_and_closed_at_once(no_collector):
    before = set(ipywidgets.Widget.get_manager_state()["state"])
    e = tx.explore("(256,256):(256,1)", pin=(1, 1))
    e.update(color="bank")
    Page(e).enter(color="tile")
    held = [weakref.ref(each) for each in (e, e.layout, e._session.scene)]
    assert len(set(ipywidgets.Widget.get_manager_state()["state"]) - before) == 2
    del e
    assert [each() for each in held] == [None] * 3
    assert set(ipywidgets.Widget.get_manager_state()["state"]) == before


def test_an_explorer_lives_while_a_box_or_a_page_shows_it(no_collector):
    box = ipywidgets.VBox([tx.explore("4:1")])
    page, held = Page(box.children[0]), weakref.ref(box.children[0])
    page.post(method="custom", content={"views": 1})
    box.children = []
    page.enter(text="8:1")
    assert page.title == "8:1"
    page.post(method="custom", content={"views": 0})
    assert held() is None
