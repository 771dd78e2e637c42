"""Whatever a model calls its parts, that reaches the terminal as text."""

import re

import onnx
import pytest

from graphscope_samples import SAMPLES
from tui_driver import opened
from tui_driver import request as asking

HOSTILE = "\x1b]0;x\x07\x9b[/b]\r\u202e/../{0}%s"
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]")


def rename(graph):
    graph.name += HOSTILE
    for each in (*graph.input, *graph.output, *graph.initializer, *graph.value_info):
        each.name += HOSTILE
    for number, node in enumerate(graph.node):
        node.name = f"n{number}{HOSTILE}"
        for names in (node.input, node.output):
            names[:] = [name and name + HOSTILE for name in names]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                rename(attribute.g)


@pytest.fixture(params=["inception", "loop", "an unknown op"])
def hostile(request, tmp_path):
    model = SAMPLES.get(request.param, SAMPLES["diamond"]).build()
    rename(model.graph)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = HOSTILE
    if request.param not in SAMPLES:
        node = model.graph.node[2]
        node.op_type = node.domain = HOSTILE
        node.attribute.append(onnx.helper.make_attribute(HOSTILE, HOSTILE))
        model.opset_import.append(onnx.helper.make_opsetid(HOSTILE, 1))
    onnx.save(model, path := tmp_path / "m\x1b[1m.onnx")
    return path


def test_in_every_verb(hostile, cli, tmp_path):
    first, second = f"n0{HOSTILE}", f"n2{HOSTILE}"
    shown, is_unknown_op = "", onnx.load(hostile).graph.node[2].domain == HOSTILE
    for verb, *words in [
        ["log"], ["why"], ["why", second], ["why", first, second], ["why", "n2"],
        ["why", first, "--rule", "conv-bn"], ["dump"], ["dump", "--view", "lanes"],
        ["dump", "--view", "islands"], ["dump", "--dot"], ["dump", "--json"], ["diff"],
        ["diff", "--at", "2"], ["run", "--profile"], ["verify"], ["record", "-o", "t"],
        ["dump", "--each", "step", "-o", "steps"],
    ]:  # fmt: skip
        result = cli(verb, hostile, *words, "--backend", "npu")
        cannot_run = is_unknown_op and verb in ("run", "verify")
        assert result.code == (2 if cannot_run or words == ["n2"] else 0), (verb, words, result.err)
        assert not CONTROL.search(result.out + result.err), (verb, words)
        shown += result.out
    assert r"\x1b]0;x\x07" in shown
    assert {path.name for path in tmp_path.iterdir()} <= {hostile.name, "t", "t.weights", "steps"}
    assert all(re.fullmatch(r"[\w.-]+", path.name) for path in (tmp_path / "steps").iterdir())


async def test_in_the_tui(hostile):
    async with opened(asking(hostile, backends=["npu"])) as tui:
        keys = [*"j" * tui.cursor.last, *"vvvv", *["down"] * 8, "m", "3", "y", "enter", "escape"]
        keys += [*"/n", "escape", "e", "escape", "M", "escape", "W", "escape", "i", "escape", "w"]
        for key in keys:
            await tui.press(key)
            assert not CONTROL.search(await tui.settled()), key
