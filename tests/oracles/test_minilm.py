"""A real transformer export: Xenova/all-MiniLM-L6-v2, fetched from Hugging Face and cached."""

import os
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

import graphscope as gs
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
