"""Dumps and messages as a log leaves them: prefixed, wrapped or cut short."""

import pytest

import tilexplore as tx


@pytest.mark.parametrize(
    "prefix", ["[rank0]: ", "E   ", "> ", "2026-01-02T03:04:05.678Z ", "INFO x: "]
)
def test_a_log_s_prefix_on_every_line_changes_nothing(prefix):
    plain = (tx.machines.DATA / "examples/transpose.ttgir").read_text("utf-8")
    prefixed = "".join(prefix + line for line in plain.splitlines(keepends=True))
    assert [e.layout for e in tx.layouts(prefixed)] == [e.layout for e in tx.layouts(plain)]
    assert "32-way" in tx.explore(prefixed)._session.scene.headline[0].text


def test_a_wrapped_print_is_whole_and_one_cut_short_is_listed():
    swizzled = "Sw<3,3,3> o _0 o (_8,_64):(_64,_1)"
    for at in (10, 17, 21, 26, 31):
        first, _ = tx.layouts(f"sA: {swizzled[:at]}\n {swizzled[at:]}\nsB: (4,8):(8,1)")
        assert first.layout == tx.layout(swizzled), at
    first, _ = tx.layouts(f"sA: {swizzled[:-2]}\nsB: (4,8):(8,1)")
    assert first.name == "sA" and first.layout is None and first.reason


def test_a_wrapped_warning_is_the_same_transfer():
    start = "cannot go from sharding {devices=[4,1]<=[4]} to {devices=[1,4]<=[4]} for HLO operation"
    end = "%p = f32[2,8]{1,0} parameter(0), sharding={devices=[4,1]<=[4]}"
    assert [tx.explore(start + gap + end).value.total_bytes for gap in " \n"] == [192, 192]


def test_what_a_text_lacks_is_assumed_aloud_or_asked_for():
    assert len(tx.explore("{devices=[2,1,4]<=[4,2]T(1,0)}").value.ids) == 8
    with pytest.raises(tx.Error, match="has no swizzleType"):
        tx.TensorMap("tmaFormat: 9 dim: 2 Shape: 64 16 Stride: 128 tileShapes: 64 8")
    with pytest.raises(tx.Error, match="no option machine"):
        tx.explore(tx.machines.DATA / "examples/transpose.ttgir", machine="MI300X")
