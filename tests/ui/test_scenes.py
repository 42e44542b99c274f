"""What the pictures say, checked against the maps themselves, with no browser."""

import io
import json

import jax.numpy as jnp
import matplotlib.image
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilexplore as tx
from tests.strategies import any_map, layouts, nestable
from tilexplore import algebra
from tilexplore.maps.text import fill
from tilexplore.ui.explorers.choose import explorer_for
from tilexplore.ui.explorers.operation import OPERATIONS
from tilexplore.ui.render.encode import Encoder
from tilexplore.ui.scene import Mark

HEADLINE = "Sw<3,4,3> o smem_ptr[16b](unset) o (_64,_64):(_64,_1)"


def scene_of(*objects, **options):
    scene = explorer_for(*objects, **options).scene()
    json.dumps(Encoder().scene(scene))
    return scene


def marked(panel, mark):
    return [fill(panel.address, cell) for cell in np.flatnonzero(panel.marks == mark)]


@given(any_map, st.sampled_from(["offset", "tile", "bank"]))
def test_the_picture_is_the_map(m, color):
    scene = scene_of(m, color=color)
    logical, memory = scene.panels[0], scene.panels[-1]
    for item in range(0, len(logical.cells), 7):
        at = tuple(int(axis[item]) for axis in scene.coords)
        here, there = logical.cells[item], memory.cells[item]
        lines = tuple((ln.label, fill(ln.text, item)) for ln in scene.lines if ln.applies(item))
        assert lines[: len(tx.explain(m, at).steps)] == tx.explain(m, at).steps
        if m(at) is None:
            assert (there, logical.marks[here]) == (-1, Mark.PADDING)
            continue
        assert fill(memory.address, there) == f"slot {m(at)}"
        if here >= 0:
            assert fill(logical.label, here) == str(m(at))
            assert (logical.marks[here] == Mark.ALIAS) == (len(m.coordinates(m(at))) > 1)
            assert color == "tile" or logical.colors[here] == memory.colors[there]
    slots = {int(fill(memory.address, cell)[5:]): cell for cell in np.flatnonzero(memory.exists)}
    reached = set(m.offsets().ravel().tolist())
    assert all((memory.marks[cell] == Mark.HOLE) == (x not in reached) for x, cell in slots.items())


def test_bank_colours_follow_the_byte_address():
    m = tx.layout("Sw<3,4,3>_smem_ptr[16b](0x10) o (8,64):(64,1)")
    logical, memory = scene_of(m).panels
    np.testing.assert_array_equal(logical.colors - 1, (16 + 2 * m.offsets().ravel()) // 4 % 32)
    columns = np.ma.masked_equal(memory.colors, 0).reshape(memory.shape)
    np.testing.assert_array_equal(columns.max(axis=0) - 1, np.arange(64) // 2)


def test_nested_modes_and_tiles_are_outlined_and_overhang_is_marked():
    logical = scene_of("((2,2,2),5):((1,2,4),8)", tile=(4, 3)).panels[0]
    rules = {rule.kind: (list(rule.rows), list(rule.cols)) for rule in logical.rules}
    assert rules == {"submode": ([2, 4, 6], []), "mode": ([4], []), "tile": ([4], [3])}
    assert marked(logical, Mark.OVERHANG) == [f"({row}, 5)" for row in range(8)]


def test_a_divide_marks_its_overhang():
    plain = scene_of(algebra.logical_divide("14:1", "4:1"), color="offset").panels[0]
    assert marked(plain, Mark.OVERHANG) == ["(2, 3)", "(3, 3)"]
    assert marked(scene_of(algebra.logical_divide("14:1", "4:1")).panels[-1], Mark.OVERHANG) == [
        "(2, 3)",
        "(3, 3)",
    ]


@settings(max_examples=300)
@given(st.sampled_from(OPERATIONS), st.one_of(layouts(), nestable(), any_map), st.data())
@pytest.mark.filterwarnings("ignore:Copies of the tile")
def test_operands_share_colours_and_values_with_their_result(name, a, data):
    by_mode = st.lists(st.one_of(st.none(), st.integers(1, 4)), min_size=1, max_size=2)
    second = (
        [] if name[-7:] in ("inverse", "oalesce", "plement") else [data.draw(nestable() | by_mode)]
    )
    try:
        result = getattr(algebra, name)(a, *second)
    except tx.Error:
        return
    panels = {panel.title: panel for panel in scene_of(result).panels}
    first, last = panels["A"], panels["Result"]
    for here, there in list(zip(first.cells, last.cells, strict=True))[::5]:
        assert (here < 0) == (last.marks[there] == Mark.OVERHANG) or not last.labelled[there]
        if here >= 0 and first.colors[here] and last.colors[there]:
            assert first.colors[here] == last.colors[there]
        if here >= 0 and first.labelled[here] and name[-6:] in ("divide", "sition", "alesce"):
            assert fill(first.label, here) == fill(last.label, there)


def test_a_chain_has_a_panel_per_stage():
    view = tx.View(jnp.arange(24), "(4,6):(6,1)").T.reshape(3, 8)[1:]
    scene = scene_of(view)
    assert [p.title for p in scene.panels] == ["Slice", "Reshape", "Transpose", "Base", "Memory"]
    item = scene.item_at((0, 1))
    places = [fill(panel.address, panel.cells[item]) for panel in scene.panels]
    assert places == ["(0, 1)", "(1, 1)", "(2, 1)", "(1, 2)", "slot 8"]


@given(any_map, any_map)
def test_a_comparison_marks_where_the_maps_differ(a, b):
    scene = scene_of(a, b)
    left = scene.panels[0]
    for item in range(len(left.cells) if a.size == b.size else 0):
        at = [int(axis[item]) for axis in scene.coords]
        flat = np.ravel_multi_index(at, tuple(a.inputs.values()), order="F")
        assert (left.marks[left.cells[item]] == Mark.FLAG) == (a(flat) != b(flat))
    assert scene.facts[0] == repr(tx.equivalent(a, b)).rstrip(".")


@pytest.mark.parametrize(
    "obj",
    [
        "Sw<3,4,3> o smem_ptr[16b](unset) o (65536,65536):(65536,1)",
        "bf16[65536,65536]{1,0:T(8,128)(2,1)}",
        "(65536,65536):(0,1)",
        "(65536,65536):(1,1)",
        "(65536,65536):(1@1,1@0)",
        "(65536,65536):(1000003,70000000001)",
        "(65536,65536,1024):(-65536,1,4294967296)",
        "4000000000000:3",
        tx.FunctionMap(lambda i, j: i * 65536 + (j ^ i), (65536, 65536)),
        tx.chain("(65536,65536):(1@1,1@0)", "f32[65536,65536]", tx.Swizzle(3, 3, 3)),
    ],
    ids=str,
)
def test_a_huge_map_shows_through_a_window(obj):
    m = tx.layout(obj)
    at = tuple(extent // 3 for extent in m.inputs.values())
    scene = scene_of(m, at=at)
    assert max(len(panel.exists) for panel in scene.panels) <= 2**17
    logical, item = scene.panels[0], scene.item_at(at)
    assert fill(logical.label, logical.cells[item]) == str(m(at)).strip("()").replace(" ", "")
    assert all(panel.cells[item] >= 0 for panel in scene.panels)


@pytest.mark.parametrize(
    "obj",
    ["1:0", "():()", "f32[]", "(0,4):(4,1)", "Sw<2,1,2>", "(2,3,4):(1@0,1@1,1@2)", np.ones((2, 3))],
    ids=str,
)
def test_odd_maps_are_drawn(obj):
    scene = scene_of(obj)
    assert bool(scene.panels) == bool(tx.layout(obj).size)
    assert tx.draw(obj)._repr_png_().startswith(b"\x89PNG")


def test_the_still_has_each_cells_colour():
    scene = scene_of("(4,8):(1,4)", tile=(2, 4))
    image = matplotlib.image.imread(io.BytesIO(tx.draw("(4,8):(1,4)", tile=(2, 4))._repr_png_()))
    pixels = [
        bytes(pixel).hex() for pixel in np.rint(image[..., :3] * 255).astype("u1").reshape(-1, 3)
    ]
    counts = [pixels.count(color[1:]) for color in scene.legend.colors]
    assert len(counts) == 4
    assert min(counts) > 8000


def test_value_follows_the_controls():
    e, seen = tx.explore(HEADLINE), []
    e.observe(lambda change: seen.append(str(change.new)), "value")
    e.update(bits=2)
    e.update(dtype="f32")
    e.update(on="elements")
    e.update(bits=0)
    e.update(text="f32[4,4]")
    assert seen == [
        "Sw<2,4,3> o smem_ptr[16b](unset) o (64,64):(64,1)",
        "Sw<2,4,3> o smem_ptr[32b](unset) o (64,64):(64,1)",
        "Sw<2,4,3> o 0 o (64,64):(64,1)",
        "(64,64):(64,1)",
        "f32[4,4]{1,0}",
    ]
    e.update(text="(4,4):(4,1)", dtype="i8")
    e.update(dtype="f16")
    assert e.value.dtype == "f16"
    e.value = "8:2"
    assert (e.value, e.controls["text"]) == (tx.Layout(8, 2), "8:2")


def test_the_text_always_says_what_is_shown():
    e = tx.explore("Sw<3,4,3>_smem_ptr[16b](0x300) o (8,64):(64,1)")
    for change in ({"bits": 1}, {"bits": 0}, {"bits": 3}, {"on": "elements"}, {"on": "bytes"}):
        e.update(**change)
        assert tx.equivalent(e.controls["text"], e.value)
    assert e.value(0, 0) == 48
    for text, change in [("f32[8,8]", {"bits": 2}), ("(3,5),(20,4)", {"dtype": "f16"})]:
        e = tx.explore(text, dtype="f32")
        e.update(**change)
        shown = e.value
        e.update(text=e.controls["text"] + " ")
        assert e.value == shown


def test_options_wait_for_unknown_values_and_pins_stay_in_range():
    e = tx.explore("(?,4):(1,?)", tile=(2, 2))
    e.update(values=[8, 8])
    assert (e.controls["tile_rows"], e.controls["color"]) == (2, "tile")
    with pytest.raises(tx.Error, match="Cannot pin"):
        e.pinned = (8, 0)
    e.pinned = (7, 3)
    e.update(text="(2,2):(2,1)")
    assert e.pinned is None


def test_a_refused_update_changes_nothing():
    e = tx.explore(HEADLINE)
    before = e.controls
    for bad in ({"shift": 1}, {"text": "(4,"}, {"color": "red"}, {"dtype": "none"}, {"size": 3}):
        with pytest.raises(tx.Error):
            e.update(**bad)
    assert (e.controls, e.value) == (before, tx.layout(HEADLINE))


def test_a_refused_entry_is_kept_until_another_puts_it_right():
    session = tx.explore(algebra.composition("(4,4):(4,1)", "4:2"))._session
    session.enter({"operation": "complement"})
    assert session.error
    session.enter({"b": "32"})
    assert (session.error, str(session.explorer.value)) == ("", "2:16")


@pytest.mark.parametrize(
    "options",
    [{"tile": (2,)}, {"color": "x"}, {"axes": (0, 0)}, {"at": (9, 0)}, {"pin": (4, 0)}, {"x": 1}],
)
def test_bad_options_are_refused(options):
    for verb in (tx.explore, tx.draw):
        with pytest.raises(tx.Error):
            verb("(4,8):(8,1)", **options)


def test_a_layout_shows_itself_with_a_png_fallback():
    data, _ = tx.layout("(4,8):(8,1)")._repr_mimebundle_()
    assert data["text/plain"] == "Layout((4, 8), (8, 1))"
    assert data["image/png"].startswith("iVBOR")
    assert "application/vnd.jupyter.widget-view+json" in data


@pytest.mark.parametrize("name", ["a.html", "a.png", "a.svg", "a.pdf"])
def test_saving_replaces_only_our_own_files(tmp_path, name):
    e, file = tx.explore("(4,8):(8,1)"), tmp_path / name
    file.write_text("my notes")
    with pytest.raises(tx.Error, match="did not write it"):
        e.save(file)
    assert file.read_text() == "my notes"
    e.save(file, overwrite=True)
    first = file.read_bytes()
    e.update(color="tile")
    e.save(file)
    assert file.read_bytes() != first
