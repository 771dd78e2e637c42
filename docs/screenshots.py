"""Regenerates docs/images from the real program: `make screenshots`."""

from __future__ import annotations

import asyncio
import os
import re
import shutil
import subprocess
import sys
from contextlib import chdir, closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import hf_hub_download
from playwright.sync_api import sync_playwright

import graphscope as gs
from graphscope.compiler.options import Options
from graphscope.draw.graphviz.images import render_image
from graphscope.lessons.lesson import Lesson, load_lesson
from graphscope.request.sources import Request
from graphscope.session.recording import Recording
from graphscope.session.session import Session
from graphscope_tui.app import GraphscopeApp

IMAGES = Path(__file__).resolve().parent / "images"


async def screenshot(
    name: str,
    request: Request,
    keys: list[str],
    lesson: Lesson | None = None,
    size: tuple[int, int] = (120, 36),
) -> None:
    """Open a request in the TUI, press some keys, and save the screen as a PNG in docs/images."""
    with closing(Session(Recording(request).wait())) as session:
        app = GraphscopeApp(session, lesson, light=False)
        async with app.run_test(size=size) as pilot:
            for key in keys:
                app.press(key)
                await pilot.pause()
                while app.activity or (app.dialog and app.dialog.busy):
                    await pilot.pause(0.1)
            await pilot.pause(0.2)
            svg = app.export_screenshot()
    # Without these the wires drift: spaces collapse, and this font is narrower than the grid.
    svg = svg.replace("<svg ", '<svg xml:space="preserve" ', 1)
    svg = svg.replace("Fira Code", "DejaVu Sans Mono").replace(
        "font-size: 20px", "font-size: 20.26px"
    )
    subprocess.run(["rsvg-convert", "-o", IMAGES / name], input=svg.encode(), check=True)


def report_picture(name: str, *words: str) -> None:
    """Write a report with these arguments, and save the top of its page in docs/images."""
    command = [sys.executable, "-m", "graphscope", "report", *words, "-o", "report.html"]
    subprocess.run(command, check=True)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 1000})
        page.goto(Path("report.html").resolve().as_uri())
        page.screenshot(path=IMAGES / name)


def tutorial() -> None:
    """Take the pictures of start.md, in a folder with its model and its profile."""
    profile = re.findall(r"```toml\n(.*?)```", (IMAGES.parent / "start.md").read_text(), re.DOTALL)
    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    request = Request(
        "minilm.onnx", Options(backends=["edge.toml"], shapes={"input_ids": (1, 128)})
    )
    with TemporaryDirectory() as folder, chdir(folder):
        Path("edge.toml").write_text(profile[0])
        Path("minilm.onnx").symlink_to(model)
        asyncio.run(screenshot("minilm-gelu.png", request, ["v", "/", *"gelu", "enter"]))
        plan = ["w", "down", "space"]
        asyncio.run(screenshot("minilm-why.png", request, plan, size=(150, 36)))
        on_npu = replace(request, options=replace(request.options, backends=["npu"]))
        asyncio.run(screenshot("minilm-modules.png", on_npu, ["G", "w"], size=(150, 34)))
        report_picture(
            "report.png", "minilm.onnx", "--backend=edge.toml", "--shape=input_ids=1,128"
        )


def main() -> None:
    os.environ["COLORTERM"] = "truecolor"
    inception, lesson = Request("sample:inception"), load_lesson("cycles")
    planted = Request("sample:deep", Options(plugins=["sample:swapped-sub"]))
    asyncio.run(screenshot("cycle.png", inception, ["G", "X"]))
    asyncio.run(screenshot("rewrite.png", inception, ["/", *"conv-bn", "enter"]))
    asyncio.run(screenshot("values.png", planted, ["V", "i"]))
    asyncio.run(screenshot("lesson.png", lesson.pages[0].request, ["]"], lesson))
    dot = gs.to_dot(gs.record(gs.load("sample:diamond"), backends=["npu"]).at("fuse-islands:2"))
    (IMAGES / "diamond.png").write_bytes(render_image(dot, "png", "sample:diamond"))
    tutorial()


if __name__ == "__main__":
    main()
