"""The answer to a TPU's memory report: how much of an array is padding, why, and what would not."""

import dataclasses

from tilexplore import figures
from tilexplore.maps.base import Map
from tilexplore.maps.padding import Padding, least_padded, padding_of
from tilexplore.maps.xla import XlaLayout
from tilexplore.ui import charts
from tilexplore.ui.drawing import Card, Section
from tilexplore.ui.scene import Headline, Scene

WIDTH, WASTED = 330, "#ccbb44"


def _why(m: XlaLayout, padding: Padding) -> str:
    axes = [f"axis {axis} is padded from {extent:,} to {to:,}" for axis, extent, to in padding.axes]
    return ", and ".join(axes) or f"{m.size:,} cells are padded to {m.allocated:,}"


def _advice(m: XlaLayout, best: XlaLayout) -> str:
    if best is m:
        return "No order of the axes takes less. Reshape it, or use sizes that fill whole tiles."
    left = "less padding" if padding_of(best) else "no padding"
    return (
        f"With axis {best.minor_to_major[0]} fastest and axis {best.minor_to_major[1]} next, it "
        f"has {left}: {best}. In row-major order, that is x.transpose{best.minor_to_major[::-1]}."
    )


def _bar(label: str, m: XlaLayout, data_bytes: int) -> charts.Bar:
    own = padding_of(m)
    wasted = own.wasted_bytes if own else 0
    parts = [(data_bytes, charts.READ), (wasted, WASTED)]
    return charts.Bar(label, parts, figures.capacity(data_bytes + wasted))


def with_padding(scene: Scene, m: Map) -> Scene:
    if not isinstance(m, XlaLayout) or not (padding := padding_of(m)):
        return scene
    best, (data, allocated, _) = least_padded(m), padding
    rows = [_bar("this order", m, data), _bar("best order", best, data)][: 1 + (best is not m)]
    chart = Card("Bytes", "", WIDTH, len(rows) * charts.ROW, charts.bars(rows, allocated, WIDTH))
    advice = charts.text_card("Another order", "", [(_advice(m, best), "ink")], 700)
    taken = f"{figures.capacity(allocated)} for {figures.capacity(data)} of data"
    return dataclasses.replace(
        scene,
        headline=[
            Headline("takes", taken, allocated >= 2 * data),
            Headline("because", _why(m, padding)),
        ],
        sections=[Section("", [chart, advice])],
        keys=charts.keys(
            [(charts.swatch(charts.READ), "data"), (charts.swatch(WASTED), "padding")]
        ),
        cards_first=True,
    )
