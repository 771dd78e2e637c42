"""Reports in headless Chromium: the keys, the modules, and that nothing is loaded or goes wrong."""

import os
import shutil
from pathlib import Path

import onnx
import pytest

from support import DATA, model, public_folder

pytestmark = pytest.mark.slow
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture
def open_report(cli):
    """Writes a report and opens it. Afterwards, the page must have logged and fetched nothing."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no chromium on the PATH")
    events = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=OFFLINE).new_page()
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", events.append)
        page.on("dialog", events.append)
        page.on("request", lambda r: r.is_navigation_request() or events.append(r.url))

        def load(*words, place=""):
            assert (result := cli("report", *words, "-o", "r.html")).code == 0, result.err
            page.goto(Path("r.html").absolute().as_uri() + place)
            return page

        yield load
    assert not events


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def step_text(page):
    return page.locator(".detail:visible").inner_text()


def test_the_cuts_of_pp_ocr(open_report):
    page = open_report(public_folder() / "onnx/ppocr-cls/model.onnx", "--backend", "npu")
    assert "58 → 24 → 6 islands" in page.inner_text("#answers")
    press(page, "g", "j", "j")
    assert "conv-bn" in step_text(page) and page.locator(".detail:visible svg .node").count() > 2
    here = page.url
    press(page, "J")
    assert "in apply-rules" not in step_text(page) and page.url != here
    press(page, "g", "x")
    assert "✗" in step_text(page)
    page.locator("#module-view .node.opens").nth(2).click()
    assert "block.1" in page.inner_text("#crumbs") and "HardSwish" in page.inner_text(
        "#module-view"
    )
    press(page, ">")
    assert "block.2" in page.inner_text("#crumbs")
    press(page, "Escape")
    assert "block" not in page.inner_text("#crumbs")


def test_a_bug_of_onnx_runtime(open_report):
    source = DATA / "live/ort-transpose-matmul-vector-buried/model.onnx"
    page = open_report(source, "--with", "onnxruntime")
    assert "MatmulTransposeFusion" in page.inner_text("article.finding")
    page.click("text=Go to the step at fault")
    page.wait_for_selector("a.culprit.chosen")
    assert "in MatmulTransposeFusion" in step_text(page) and "#step-" in page.url
    link = page.url
    page.goto("about:blank")
    page.goto(link)
    assert "in MatmulTransposeFusion" in step_text(page)
    press(page, "Enter", "Escape")
    assert page.locator("#module-view .wrong").count() >= 1


def test_an_overflow_in_float16(open_report):
    folder = DATA / "precision/norm-overflow"
    given = ["--against", folder / "converted.onnx", "--inputs", folder / "inputs.npz"]
    page = open_report(folder / "model.onnx", *given)
    assert "Overflow in float16" in page.inner_text("article.finding")
    page.click("article.finding [data-ops]")
    assert "n90" in page.text_content("#module-view .found")
    svg = page.locator("#module-view svg")
    boxes = [svg.get_attribute("viewBox")]
    press(page, "+")
    boxes.append(svg.get_attribute("viewBox"))
    svg.hover()
    page.mouse.down()
    page.mouse.move(500, 300)
    page.mouse.up()
    assert len({*boxes, svg.get_attribute("viewBox")}) == 3
    press(page, "/", *"n12", "Enter")
    assert "n12" in page.text_content("#module-view .found")
    press(page, "j", "k")


def test_names_stay_text(open_report):
    name = '</script></template><img src=x onerror=alert(1)>"$title'
    proto = model("g (float[1,4] x) => (y) { a = Identity(x) b = Erf(a) y = Relu(b) }")
    for number, node in enumerate(proto.graph.node):
        node.name = f"{number}{name}"
    onnx.save(proto, "m.onnx")
    page = open_report("m.onnx", "--backend", "npu")
    press(page, "/", *"img", "Enter", "g")
    assert name in page.inner_text("#module-list") and name in page.inner_text("#answers")
    assert page.locator("img").count() == 0
