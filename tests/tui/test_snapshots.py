"""Whole screens, as text. After a change that is meant, look at what UPDATE_SNAPSHOTS=1 writes."""

import os
from pathlib import Path

import pytest
from rich.color import ColorType

from graphscope.lessons.lesson import load_lesson
from graphscope_tui.appearance import Appearance
from tui_driver import SIZES, opened

SCREENS = {
    "start": [],
    "rewrite": ["/", *"conv-bn", "enter"],
    "merge": ["G", "X", "k"],
    "cycle": ["G", "X"],
    "islands": ["G", "v"],
    "lanes": ["G", "X", "v", "v"],
    "dot": ["G", "v", "v", "v"],
    "op": ["G", "/", *"pool", "enter", "m"],
    "find": ["/", *"conv"],
    "palette": ["ctrl+p"],
    "help": ["?"],
    "why": ["w"],
    "veto": ["/", *"conv-bn", "enter", "!"],
    "values": ["/", *"image", "enter", "i"],
}


def assert_as_stored(screen, name, size):
    path = Path(__file__).with_name("snapshots") / f"{name}-{size[0]}x{size[1]}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(screen, "utf-8")
    assert screen == path.read_text("utf-8")


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("name", SCREENS)
async def test_a_screen_is_as_stored(name, size):
    async with opened("sample:inception", size=size) as tui:
        await tui.press(*SCREENS[name])
        assert_as_stored(await tui.settled(), name, size)


@pytest.mark.parametrize("size", SIZES)
async def test_a_lesson_is_as_stored(size):
    lesson = load_lesson("cycles")
    async with opened(lesson.pages[0].request, size=size, lesson=lesson) as tui:
        await tui.press("]")
        assert_as_stored(await tui.press(), "lesson", size)


async def test_a_resize_there_and_back_loses_nothing():
    async with opened("sample:inception") as tui:
        await tui.press("G", "X")
        for size in [(20, 5), SIZES[1]]:
            await tui.pilot.resize_terminal(*size)
        assert_as_stored(await tui.press(), "cycle", SIZES[1])


async def test_ascii_has_no_other_character_on_any_screen():
    async with opened("sample:inception", ascii=True) as tui:
        for keys in SCREENS.values():
            await tui.press("escape", "escape", "g", *keys)
            screen = await tui.settled()
            assert screen.isascii(), {each for each in screen if not each.isascii()}
            tui.cursor.view = "ops"


def styles(tui):
    return {s.style for strip in tui.app.screen._compositor.render_strips() for s in strip}


async def test_no_color_sends_none_and_still_marks_the_step(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with opened("sample:inception", "end") as tui:
        assert not any(style.color or style.bgcolor for style in styles(tui))
        assert any(style.reverse for style in styles(tui))


def luminance(colour):
    """As WCAG 2 defines it."""
    linear = [
        c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4
        for c in colour.get_truecolor().normalized
    ]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("colours", ["truecolor", "256"])
@pytest.mark.parametrize("light", [False, True])
def test_text_stands_out_on_every_tint(colours, light):
    palette = Appearance(colours, light).palette
    assert (luminance(palette.style("text").bgcolor) > 0.5) == light
    for tint in palette.tints:
        style = palette.style("text", tint)
        darker, lighter = sorted(map(luminance, (style.color, style.bgcolor)))
        assert (lighter + 0.05) / (darker + 0.05) >= 4, tint
        assert (style.bgcolor.type == ColorType.EIGHT_BIT) == (colours == "256")
