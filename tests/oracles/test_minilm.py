"""A real transformer export: Xenova/all-MiniLM-L6-v2, fetched from Hugging Face and cached."""

import os
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

import graphscope as gs
from graphscope.draw.render import frame_to_lines
from graphscope.draw.scene.frame import Frame
from graphscope.ir.names import short_kind
from graphscope.text.op_names import telling_name
from graphscope.text.spans import plain_text
from graphscope.trace.index.trace_index import TraceIndex
from support import assert_outputs, oracle

pytestmark = pytest.mark.slow


def fetch():
    try:
        return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    except Exception as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"cannot fetch MiniLM: {error}")


def sentences(batch, length):
    ids = np.random.RandomState(length).randint(1000, 30000, (batch, length))
    mask = np.ones_like(ids)
    mask[0, length // 2 + 1 :] = 0
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids % 2}


@pytest.mark.parametrize("words", [[], ["--with", "onnxruntime"]])
def test_verify_raises_no_alarm(words, cli):
    assert cli("verify", fetch(), *words, "--json").json()["ok"]


def test_its_overview_fits_a_small_terminal_and_its_sizes_have_names(cli):
    words = (fetch(), "--backend", "npu")
    trace = gs.record(gs.load(fetch()), backends=["npu"])
    for position in (0, len(trace.steps)):
        picture = frame_to_lines(Frame.at(TraceIndex(trace), position), "modules", width=45)
        rows = plain_text(picture).splitlines()[1:]
        assert len(rows) < 20 and max(map(len, rows)) <= 45
    lanes = cli("dump", *words, "--view", "lanes").out
    assert "?" not in lanes and "batch_size×12×sequence_length×sequence_length" in lanes
    ops = trace.at("end").ops()
    assert len({(op.kind, telling_name(op.name, short_kind(op.kind), 12)) for op in ops}) == len(
        ops
    )
    assert "41.1 MB copied" in cli("why", *words, "--shape", "sequence_length=128").out


def test_it_shrinks_to_200_ops_with_equal_outputs(tmp_path):
    path = fetch()
    graph = gs.load(path)
    program = gs.compile(graph)
    kinds = Counter(program.graph.kinds())
    assert kinds.total() <= 200
    assert (kinds["LayerNormalization"], kinds["Gelu"]) == (13, 6)
    gs.save(program.graph, tmp_path / "out.onnx")
    on_numpy = gs.compile(graph, backends=["numpy"])
    fixed = gs.compile(graph, shapes={"input_ids": (2, 9)})
    assert "Shape" not in fixed.graph.kinds()
    for feeds in (sentences(2, 9), sentences(3, 40)):
        expected = oracle(path, feeds)
        assert_outputs(oracle(tmp_path / "out.onnx", feeds), expected)
        for each in (program, on_numpy, fixed):
            assert_outputs(each.run(feeds), expected)
