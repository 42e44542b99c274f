"""The front page: the list of lessons and, in a live site, a box for any layout."""

import html
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

from tilexplore.machines import DATA
from tilexplore.site.in_page import FIRST_TEXT
from tilexplore.ui.explorers.choose import explorer_for
from tilexplore.ui.render import frames, page

TITLE = "Layouts and tiling"
EXAMPLES = {
    "Strides": "(4,6):(6,1)",
    "A CuTe swizzle": "Sw<3,4,3> o smem_ptr[16b](unset) o (_8,_64):(_64,_1)",
    "A tiled MMA": "make_tiled_mma(SM80_16x8x16_F32F16F16F32_TN{}, Layout<Shape<_2,_2>>{})",
    "A Triton type": "tensor<16x32xf32, #ttg.blocked<{sizePerThread = [1, 4], "
    "threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>>",
    "A whole TTGIR dump": (DATA / "examples/transpose.ttgir").read_text("utf-8"),
    "A TMA error": "tmaFormat: 9 dim: 2\nShape: 64 16\nStride: 120\n"
    "tileShapes: 64 8\nswizzleType: 3",
    "A TPU's padding": "bf16[2048,1,2048,128]{0,1,3,2:T(4,128)(2,1)}",
    "A sharding": "f32[16,16] {devices=[2,4]<=[4,2]T(1,0)}",
    "PyTorch's strides": "assert_size_stride(buf0, (2, 6, 4, 4), (96, 1, 24, 6))",
    "An NPU mapping": "axes![A = 4, B = 6]; m![B / 2, A, B % 2]",
}


def link(address: str, text: str) -> str:
    return f'<a href="{html.escape(address)}">{html.escape(text)}</a>'


def contents(titles: Mapping[str, str]) -> str:
    items = "".join(f"<li>{link(*each)}</li>" for each in titles.items())
    return f'<ul class="contents">{items}</ul>'


def box() -> tuple[str, dict[str, Any]]:
    """Its HTML, and its stored picture."""
    explorer = explorer_for(FIRST_TEXT)
    picture = frames.stored(explorer, None) | {"still": page.preview(explorer.scene(), None)}
    examples = "".join(
        link(f"#{urlencode({'text': text})}", name) for name, text in EXAMPLES.items()
    )
    return (
        "<p>Paste any layout, compiler dump or TMA error into the box, and see where each element "
        "lives. The address keeps what you see, so a link shares it.</p>"
        f'<p class="examples">{examples}</p><figure>{page.PLACE}</figure><h2>Lessons</h2>'
    ), picture
