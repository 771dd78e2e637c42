"""Each lesson is played to its end with the keys and the answers that a learner would give."""

import re

import pytest

from graphscope.lessons.lesson import load_lesson
from graphscope_samples import LESSONS
from tui_driver import SIZES, opened

# For each page: what to press, as words. The answers do not come from the engine.
PLAYS = {
    "diffs": ["", "j j", "b b", "1 9 enter"],
    "patterns": ["", "/ a d d 2 enter", "2", "7 enter"],
    "sharing": ["", "2 enter", "2"],
    "islands": ["x", "G", "v", "3 enter"],
    "slots": ["j", "1", "1"],
    "cycles": ["", "2", "/ p o o l enter", "w … enter … enter"],
    "greedy": ["G", "", "5 enter"],
    "detector": ["", "3", "j", "2 enter"],
    "bug": ["V", "! … enter", "V"],
}


async def play(tui, lesson, plays):
    player = tui.app.lessons
    for page, keys in zip(lesson.pages, plays, strict=True):
        await tui.settled()
        assert player.exercise is not None, player.error
        assert player.exercise.solved == (not keys)
        assert page.text.split()[-1].replace("$", "") in tui.screen or "$" in page.text[-9:]
        for key in keys.split():
            await (tui.settled() if key == "…" else tui.press(key))
        await tui.settled()
        assert player.exercise.solved, tui.screen
        assert player.exercise.text.split()[-1] in await tui.press()
        if page is not lesson.pages[-1]:
            await tui.press("]")
    assert player.finished == {lesson.name}


@pytest.mark.parametrize("name", LESSONS)
async def test_a_lesson_plays_to_its_end_on_a_small_terminal(name):
    lesson = load_lesson(name)
    assert lesson.pages[-1].goal or lesson.pages[-1].answer
    async with opened(lesson.pages[0].request, size=SIZES[1], lesson=lesson) as tui:
        await play(tui, lesson, PLAYS[name])


async def test_a_new_pass_with_steps_of_its_own_breaks_no_lesson(tmp_path):
    (tmp_path / "noise.py").write_text(
        "import graphscope as gs\n"
        "never = gs.rule('never', gs.P.op('Relu', 'x'))(lambda m, b: gs.Refusal('no', 'no'))\n"
        "plugin = gs.Plugin(api=1, rules=[never])\n"
    )
    for name in ("sharing", "slots"):
        lesson = load_lesson(name, [str(tmp_path / "noise.py")])
        async with opened(lesson.pages[0].request, lesson=lesson) as tui:
            assert "never" in tui.cursor.index.by_name
            await play(tui, lesson, PLAYS[name])


async def test_a_question_hides_the_future_and_a_wrong_answer_gets_a_hint():
    lesson = load_lesson("cycles")
    async with opened(lesson.pages[0].request, lesson=lesson) as tui:
        screen = await tui.press("]", "j")
        assert "hidden until you have answered" in screen
        assert "✗" not in screen and "4 → 3" not in screen
        assert "What does pool need" in await tui.press("1")
        assert not tui.app.lessons.exercise.solved
        assert "would wait for" in await tui.press("2")


LESSON = """title = "Mine"
source = "sample:diamond"
[[page]]
text = "How many?"
answer = { fact = "islands", at = "end" }
"""


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_a_teacher_can_write_one(encoding, tmp_path):
    (path := tmp_path / "ma leçon.toml").write_bytes(LESSON.replace("\n", "\r\n").encode(encoding))
    lesson = load_lesson(str(path))
    async with opened(lesson.pages[0].request, lesson=lesson) as tui:
        await play(tui, lesson, ["3 enter"])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("text =", "txet =", "page 1: 'txet' is not a key here; did you mean 'text'?"),
        ('"islands"', '"island"', "did you mean 'islands'?"),
        ('"islands"', '"backend"', "needs an op"),
        ('"end"', "3.5", "at takes a STEP or a table"),
        ('title = "Mine"', "", "title is missing"),
        ("[[page]]", "[[page", "line 3"),
        ("[[page]]", 'options = { plugins = ["x.py"] }\n[[page]]', "cannot load x.py"),
        ("[[page]]", "options = { backends = 3 }\n[[page]]", "backends"),
    ],
)
def test_a_faulty_lesson_is_refused_with_its_place(old, new, cause, cli, tmp_path):
    (tmp_path / "l.toml").write_text(LESSON.replace(old, new))
    result = cli("learn", "l.toml")
    assert result.code == 2 and "l.toml: " in result.err and cause in result.err


def test_the_lessons_are_listed(cli):
    assert [row["name"] for row in cli("list", "lessons", "--json").json()["lessons"]] == list(
        PLAYS
    )
    assert "did you mean 'cycles'?" in cli("learn", "cycle").err


def test_the_greedy_lesson_shows_a_loop_that_does_stop_early():
    gapi, onepass, _ = (page.request.program() for page in load_lesson("greedy").pages)
    assert (len(gapi.islands), len(onepass.islands)) == (5, 4)


async def test_playing_to_a_goal_solves_it():
    lesson = load_lesson("islands")
    async with opened(lesson.pages[0].request, lesson=lesson) as tui:
        await tui.press("x", "]", "+", "+", "+", "space")
        await tui.until(lambda: not tui.app.stepper.playing)
        assert tui.app.lessons.exercise.solved


@pytest.mark.parametrize("name", LESSONS)
async def test_the_ops_that_a_question_names_are_whole_on_a_small_terminal(name):
    lesson = load_lesson(name)
    async with opened(lesson.pages[0].request, size=SIZES[1], lesson=lesson) as tui:
        for page in lesson.pages:
            await tui.settled()
            wanted = {page.select, *re.findall(r"\w+", page.text)} if page.answer else set()
            for op in (op for op in tui.cursor.frame.graph.ops() if op.name in wanted):
                pane = tui.app.graph
                assert pane.is_box_visible(pane.drawing.key_for(op.id)), tui.screen
            if page is not lesson.pages[-1]:
                await tui.press(*"]" * (1 + page.is_task))


async def test_a_page_that_is_still_compiling_is_not_skipped():
    lesson = load_lesson("diffs")
    async with opened(lesson.pages[0].request, lesson=lesson) as tui:
        tui.app.lessons.open_picker()
        assert "still compiling" in await tui.press(*"Backends", "enter", "]")
        await tui.settled()
        assert (tui.app.lessons.lesson.name, tui.app.lessons.page_index) == ("islands", 0)
