"""Regenerates docs/images from the real program: `make screenshots`."""

from __future__ import annotations

import asyncio
import os
import subprocess
from pathlib import Path

import graphscope as gs
from graphscope.views.images import render_image
from graphscope.workspace.cursor import Cursor
from graphscope_tui.app import GraphscopeApp

IMAGES = Path(__file__).parent / "images"


async def screenshot(trace: gs.Trace, step: gs.Step, name: str) -> None:
    app = GraphscopeApp(Cursor(trace, step.number))
    async with app.run_test(size=(120, 36)) as pilot:
        await pilot.pause()
        svg = app.export_screenshot()
    # Without these the wires drift: spaces collapse, and this font is narrower than the grid.
    svg = svg.replace("<svg ", '<svg xml:space="preserve" ', 1)
    svg = svg.replace("Fira Code", "DejaVu Sans Mono").replace(
        "font-size: 20px", "font-size: 20.26px"
    )
    subprocess.run(["rsvg-convert", "-o", IMAGES / name], input=svg.encode(), check=True)


def main() -> None:
    os.environ["COLORTERM"] = "truecolor"
    trace = gs.record(gs.load("sample:inception"), backends=["npu"])
    cycle = next(step for step in trace.steps if step.reason and step.reason.code == "cycle")
    rewrite = [s for s in trace.steps if s.name == "conv-bn" and s.outcome == "applied"][-1]
    asyncio.run(screenshot(trace, cycle, "cycle.png"))
    asyncio.run(screenshot(trace, rewrite, "rewrite.png"))
    dot = gs.to_dot(gs.record(gs.load("sample:diamond"), backends=["npu"]).at("fuse-islands:2"))
    (IMAGES / "diamond.png").write_bytes(render_image(dot, "png", "sample:diamond"))


if __name__ == "__main__":
    main()
