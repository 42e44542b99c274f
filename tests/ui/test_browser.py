"""The widget in real JupyterLab, and the saved page with no network."""

import io
import urllib.error
import urllib.request

import pytest
from PIL import Image
from playwright.sync_api import expect

import tilexplore as tx
from tests.lab import cell_centre, command, python, run_all, watch_errors

pytestmark = pytest.mark.browser
HEADLINE = "Sw<3,4,3> o smem_ptr[16b](unset) o (_64,_64):(_64,_1)"


@pytest.fixture(scope="module")
def page(lab, browser):
    with lab.notebook(browser, ["import tilexplore as tx\ne = tx.explore('4:1')\ne"]) as opened:
        run_all(opened, 1)
        yield opened


def show(page, expression):
    """Put a new object in the widget, and give its first and last panels."""
    before = page.locator(".tx").get_attribute("data-frames")
    assert python(page, f"e.pinned = None; e.value = {expression}") == ""
    expect(page.locator(".tx")).not_to_have_attribute("data-frames", before)
    return page.locator(".tx-panel").first, page.locator(".tx-panel").last


def control(page, name, part):
    return page.locator(f"[data-control={name}] {part}").first


def settle(page):
    page.wait_for_timeout(250)
    expect(page.locator(".tx")).to_have_attribute("aria-busy", "false")


def test_hover_links_both_ways_with_no_message_to_the_kernel(page):
    logical, memory = show(page, repr(HEADLINE))
    page.evaluate("""() => {
      const send = WebSocket.prototype.send;
      window.sent = 0;
      WebSocket.prototype.send = function (data) { window.sent++; send.call(this, data); };
    }""")
    page.mouse.move(*cell_centre(logical, 1, 0))
    expect(memory).to_have_attribute("data-lit", "72")
    expect(page.locator(".tx-readout")).to_contain_text("byte 128 → 144")
    page.mouse.move(*cell_centre(memory, 1, 0))
    expect(logical).to_have_attribute("data-lit", "72")
    expect(page.locator(".tx-readout")).to_contain_text("(1, 8)")
    assert page.evaluate("sent") == 0


def test_click_and_keys_pin_a_cell_for_python(page):
    logical, memory = show(page, "'(4,8):(1,4)'")
    page.mouse.click(*cell_centre(memory, 1, 2))
    settle(page)
    assert python(page, "print(e.pinned)") == "(2, 1)"
    page.mouse.click(*cell_centre(logical, 0, 0))
    for key in ("ArrowDown", "ArrowRight", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(memory).to_have_attribute("data-lit", "9")
    settle(page)
    assert python(page, "print(e.pinned)") == "(1, 2)"
    page.mouse.move(0, 0)
    python(page, "e.pinned = (3, 7)")
    expect(page.locator(".tx-readout.tx-pinned")).to_contain_text("3×1 + 7×4 = 31")


def test_holes_and_aliases_explain_themselves(page):
    logical, memory = show(page, "'(2,4):(0,2)'")
    page.mouse.move(*cell_centre(memory, 0, 1))
    expect(page.locator(".tx-readout")).to_contain_text("slot 1hole")
    page.mouse.move(*cell_centre(memory, 0, 2))
    expect(logical).to_have_attribute("data-lit", "1,5")


def test_bad_text_is_shown_in_place_over_the_last_good_picture(page):
    show(page, "'(4,8):(8,1)'")
    text, bad = control(page, "text", "textarea"), "(4,8):(<img src=x onerror=window.ran=1>"
    text.fill(bad)
    expect(page.locator(".tx-error")).to_contain_text("column 9")
    control(page, "color", "button:has-text('bank')").click()
    expect(page.locator(".tx-legend")).to_contain_text("bank")
    expect(text).to_have_value(bad)
    expect(page.locator(".tx-facts")).to_contain_text("4×8 = 32 cells")
    assert page.locator(".tx img").count() == 0
    text.fill("(?,2):(1,?)")
    control(page, "values", "textarea").fill("3, 5")
    expect(page.locator(".tx-error")).to_be_hidden()
    assert python(page, "print(e.value)") == "(3,2):(1,5)"


def test_sliders_rewrite_the_layout(page):
    show(page, repr(HEADLINE))
    control(page, "bits", "input[type=range]").press("ArrowLeft")
    changed = "Sw<2,4,3> o smem_ptr[16b](unset) o (64,64):(64,1)"
    expect(control(page, "text", "textarea")).to_have_value(changed)
    assert python(page, "print(e.value)") == changed


def test_a_drag_queues_no_stale_frames(page):
    show(page, "'(64,64):(64,1)'")
    before = int(page.locator(".tx").get_attribute("data-frames"))
    control(page, "tile_rows", "input[type=range]").evaluate("""(slider) => {
      for (slider.value = 1; slider.value < 60; slider.dispatchEvent(new Event("input")))
        slider.value++;
    }""")
    settle(page)
    assert int(page.locator(".tx").get_attribute("data-frames")) - before == 2
    assert python(page, "print(e.controls['tile_rows'])") == "60"


def test_zoom_brings_labels_and_dragging_moves_the_window(page):
    logical, _ = show(page, "'(65536,65536):(65536,1)'")
    start = cell_centre(logical, 100, 100)
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*cell_centre(logical, 20, 50), steps=8)
    page.mouse.up()
    settle(page)
    expect(logical).to_have_attribute("data-start", "80,50")
    page.mouse.move(*cell_centre(logical, 0, 1))
    expect(page.locator(".tx-readout")).to_contain_text(f"= {80 * 65536 + 51}")
    expect(logical).to_have_attribute("data-labelled", "false")
    for _ in range(5):
        logical.get_by_label("Zoom in").click()
    expect(logical).to_have_attribute("data-labelled", "true")


def test_slices_of_a_higher_rank(page):
    logical, _ = show(page, "'(4,8,3):(8,1,100)'")
    control(page, "at2", "input[type=range]").press("End")
    expect(logical).to_contain_text("dim2 = 2")
    page.mouse.move(*cell_centre(logical, 1, 1))
    expect(page.locator(".tx-readout")).to_contain_text("= 209")


def test_an_operation_can_be_changed(page):
    show(page, "tx.algebra.logical_divide('14:1', '4:1')")
    expect(page.locator(".tx-legend")).to_contain_text("overhang")
    control(page, "operation", "select").select_option("logical_product")
    expect(page.locator(".tx-facts")).to_contain_text("result: (14,4):(1,14)")


def test_dragging_the_box_fills_shared_memory_and_broken_rules_show(page):
    tensor, shared = show(page, "tx.TensorMap((16, 32), dtype='f32', box=(4, 8), swizzle=32)")
    page.mouse.move(*cell_centre(tensor, 3, 6))
    page.mouse.down()
    page.mouse.move(*cell_centre(tensor, 17, 15), steps=6)
    page.mouse.up()
    settle(page)
    assert python(page, "print(e.controls['at0'], e.controls['at1'])") == "14 8"
    expect(page.locator(".tx-facts")).to_contain_text("16 cells filled")
    page.mouse.move(*cell_centre(shared, 0, 9))
    expect(page.locator(".tx-readout")).to_contain_text("(15, 9) at byte")
    control(page, "box1", "input[type=number]").fill("10")
    page.keyboard.press("Tab")
    expect(page.locator(".tx-error")).to_contain_text("breaks 2 hardware rules")
    expect(page.locator(".tx-facts")).to_contain_text("4×8 tile")


def test_the_fix_button_removes_a_bank_conflict(page):
    show(page, "tx.bank_conflicts('f16[32,64]', 'ldmatrix.x4')")
    expect(page.locator(".tx-facts")).to_contain_text("8-way conflict")
    control(page, "fix", "button").click()
    expect(page.locator(".tx-facts")).to_contain_text("no conflict")
    assert python(page, "print(e.value.layout)").startswith("Sw<3,4,3> o smem_ptr[16b]")


def test_the_journey_lights_an_element_in_every_panel(page):
    tensor = "tx.TensorMap((256, 128), dtype='bf16', box=(128, 64), swizzle=128)"
    _, registers = show(page, f"{tensor}, tx.fragment('m16n8k16', 'a')")
    page.mouse.move(*cell_centre(registers, 4, 0))
    expect(page.locator(".tx-readout")).to_contain_text("byte 144 after")
    lit = [panel.get_attribute("data-lit") for panel in page.locator(".tx-panel").all()]
    assert (len(lit), all(lit), lit[1:4]) == (5, True, ["64", "72", "4"])


@pytest.mark.parametrize("width", [800, 1400])
def test_no_panel_is_clipped(page, width):
    page.set_viewport_size({"width": width, "height": 1000})
    tensor = "tx.TensorMap((999, 512), dtype='bf16', box=(128, 64))"
    for obj in (
        repr(HEADLINE),
        "tx.bank_conflicts(range(0, 1024, 32))",
        f"{tensor}, tx.fragment('m16n8k16')",
    ):
        show(page, obj)
        page.wait_for_timeout(200)
        boxes = [each.bounding_box() for each in page.locator(".tx, .tx-panel").all()]
        edge, *rights = (box["x"] + box["width"] for box in boxes)
        assert max(rights) <= edge


def test_the_canvas_follows_the_theme(page):
    _, memory = show(page, "'4:2'")
    brightness = """(canvas, [left, top, wide, high]) => canvas.getContext("2d")
      .getImageData(left + 1.15 * wide, top + 0.15 * high, 1, 1).data[0]"""
    geometry = list(map(float, memory.get_attribute("data-geometry").split(",")))
    assert memory.locator("canvas").first.evaluate(brightness, geometry) > 200
    command(page, "apputils:change-theme", theme="JupyterLab Dark")
    expect(page.locator(".tx")).to_have_attribute("data-theme", "dark", timeout=20_000)
    assert memory.locator("canvas").first.evaluate(brightness, geometry) < 80


def test_the_lab_needs_its_token_and_opens_on_pictures(lab, browser):
    with pytest.raises(urllib.error.HTTPError, match="403"):
        urllib.request.urlopen(f"{lab.url}/api/contents")
    assert "/lab/tree/01-strides.ipynb" in lab.log.read_text()
    with lab.notebook(browser, name="01-strides.ipynb") as welcome:
        expect(welcome.locator(".jp-RenderedImage img").first).to_be_visible()
        run_all(welcome, 5)
        expect(welcome.locator(".tx-facts").first).to_contain_text("4×6")


def corner(image):
    return Image.open(io.BytesIO(image)).convert("RGB").getpixel((1, 1))


@pytest.mark.parametrize("scripts", ["run", "off", "against the policy"])
@pytest.mark.parametrize(
    "theme, reader, paper", [("dark", "light", (17,) * 3), ("light", "dark", (255,) * 3)]
)
def test_a_saved_page_shows_a_picture_in_its_theme(
    browser, tmp_path, scripts, theme, reader, paper
):
    file = tmp_path / "page.html"
    tx.explore(tx.algebra.complement("4:2", 16)).save(file, theme=theme)
    if scripts == "against the policy":
        policy = """<meta http-equiv="Content-Security-Policy" content="script-src 'none'">"""
        file.write_text(file.read_text("utf-8").replace("<head>", f"<head>{policy}", 1), "utf-8")
    with browser.new_context(color_scheme=reader, java_script_enabled=scripts != "off") as context:
        page = context.new_page()
        page.goto(file.as_uri())
        picture = page.locator(".tx" if scripts == "run" else "main img")
        expect(picture).to_be_visible()
        assert page.locator(".tx, img").count() == 1
        assert corner(picture.screenshot()) == corner(page.screenshot()) == paper


def test_a_saved_page_refuses_an_unknown_theme(tmp_path):
    with pytest.raises(tx.Error, match="dark"):
        tx.explore("4:1").save(tmp_path / "page.html", theme="sepia")
    assert not list(tmp_path.iterdir())


def test_the_canvas_follows_the_attribute_that_colab_sets(browser, tmp_path):
    tx.explore("4:1").save(tmp_path / "page.html")
    with browser.new_page() as page:
        page.goto((tmp_path / "page.html").as_uri())
        expect(page.locator(".tx")).to_have_attribute("data-theme", "light")
        page.evaluate("document.documentElement.setAttribute('theme', 'dark')")
        expect(page.locator(".tx")).to_have_attribute("data-theme", "dark")


def test_a_saved_page_works_offline_and_keeps_text_as_text(browser, tmp_path):
    def sneaky(row, col, stage):
        return 100 * stage + 4 * col + row

    sneaky.__name__ = "</script><img src=x onerror=alert(1)>{title}"
    tx.explore(tx.FunctionMap(sneaky, (4, 8, 2))).save(tmp_path / "page.html")
    page, requests = browser.new_context(offline=True).new_page(), []
    errors = watch_errors(page)
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "page.html").as_uri())
    control(page, "at2", "input[type=range]").press("End")
    control(page, "color", "button:has-text('bank')").click()
    page.mouse.move(*cell_centre(page.locator(".tx-panel").first, 2, 3))
    expect(page.locator(".tx-readout")).to_contain_text("offset114bank18")
    expect(page.locator("h1")).to_contain_text(sneaky.__name__)
    assert not errors
    assert [url for url in requests if not url.startswith("blob:")] == [page.url]
