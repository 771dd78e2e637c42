import random

import onnx
import pytest

from graphscope_samples import SAMPLES
from layered_models import encoder
from tui_driver import opened, request

pytestmark = pytest.mark.slow

# These start a process each, so they come up less often.
SLOW = list("wWiVrd!eRLaSBIo")
COMMON = "j j j k x v escape escape escape down down up enter".split()


@pytest.mark.parametrize("name", [*SAMPLES, "encoder"])
async def test_thousands_of_random_keys_clicks_and_resizes_find_no_crash(name, monkeypatch, cli):
    if name == "diamond":
        monkeypatch.setenv("NO_COLOR", "1")
    rng, visited = random.Random(name), set()
    onnx.save(encoder(odd=3), "encoder.onnx")
    source = request("encoder.onnx", backends=["npu"]) if name == "encoder" else f"sample:{name}"
    async with opened(source, ascii=name == "loop") as tui:
        app = tui.app
        quick = [key for key in app.keys if key not in (*SLOW, "q", "ctrl+z")]
        monkeypatch.setattr(app, "exit", lambda: None)  # the palette can quit too
        for size in [(120, 36), (30, 8), (4, 3), (160, 50), (59, 20), (80, 24)] * 2:
            await tui.pilot.resize_terminal(*size)
            for _ in range(200):
                app.press(rng.choice(SLOW if rng.random() < 0.004 else rng.choice([quick, COMMON])))
                visited.add((tui.cursor.position, tui.cursor.view))
                if rng.random() < 0.4:
                    app.draw()
            await tui.press()
            await tui.until(lambda size=size: app.screen.size == size)
            await tui.pilot.click(offset=(rng.randrange(size[0]), rng.randrange(size[1])))
        assert app.is_running and len(visited) > 15
