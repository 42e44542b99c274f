"""An explorer's timeline as an animated GIF."""

import io
from collections.abc import Sequence

from PIL import Image

from tilexplore.errors import Error
from tilexplore.ui.explorers.base import Explorer
from tilexplore.ui.files import SIGNATURE
from tilexplore.ui.render import frames, still

FRAME_MS, LAST_MS = 700, 2000
# Sliders that step through time, in explorers that have no timeline.
_STEPPING = ("tap", "phase")


def gif(explorer: Explorer, pin: Sequence[int] | None, theme: str) -> bytes:
    controls = explorer.controls({})
    timelines = [each for each in controls if each.kind == "timeline"]
    timelines += [each for each in controls if each.name in _STEPPING]
    if not timelines:
        raise Error(
            "This picture has no timeline to animate. Save it as .png, .svg, .pdf or .html."
        )
    images = []
    for moment in frames.thinned(timelines[0], frames.MOMENTS):
        scene = explorer.changed({timelines[0].name: moment}).scene()
        figure = still.figure(scene, item=None if pin is None else scene.item_at(pin), theme=theme)
        images.append(Image.open(io.BytesIO(still.encoded(figure, "png"))).convert("RGB"))
    size = max(each.width for each in images), max(each.height for each in images)
    pages = [Image.new("RGB", size, each.getpixel((0, 0))) for each in images]
    for page, image in zip(pages, images, strict=True):
        page.paste(image)
    stream = io.BytesIO()
    pages[0].save(
        stream,
        "GIF",
        save_all=True,
        append_images=pages[1:],
        duration=[*[FRAME_MS] * (len(pages) - 1), LAST_MS],
        loop=0,
        comment=SIGNATURE,
    )
    return stream.getvalue()
