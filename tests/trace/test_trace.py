import json
import shutil

import onnx
import pytest

import graphscope as gs
from graphscope_samples import SAMPLES
from support import assert_outputs, floats, oracle

FEEDS = {"image": floats(1, 3, 32, 32)}


@pytest.fixture
def stored(tmp_path):
    onnx.save(SAMPLES["inception"].build(), tmp_path / "m.onnx")
    gs.record(gs.load(tmp_path / "m.onnx"), backends=["npu"]).save(tmp_path / "t.gstrace")
    return tmp_path / "t.gstrace"


def test_steps_are_found_by_number_and_by_pass(inception):
    fusion = inception.passes[-1]
    assert gs.to_dot(inception.at("fuse-islands:3")) == gs.to_dot(
        inception.at(fusion.steps[2].number)
    )
    assert gs.to_dot(inception.at("fuse-islands:0")) == gs.to_dot(inception.at("assign-backends"))
    assert gs.to_dot(inception.at("fuse-islands:3")) != gs.to_dot(inception.at("fuse-islands:2"))


@pytest.mark.parametrize(
    "step", ["999", -1, "fuse-island", "fuse-islands:99", "fuse-islands:x", ""]
)
def test_a_step_that_is_not_there_is_an_error(inception, step):
    with pytest.raises(gs.GraphscopeError, match="sample:inception: "):
        inception.at(step)


def test_seeking_past_checkpoints_in_any_order():
    ops = "\n".join(f"v{n + 1} = Identity(v{n})" for n in range(700))
    from graphscope.testing import parse

    trace = gs.record(parse(f"g (float[2] v0) => (float[2] v700) {{ {ops} }}"))
    for done in (600, 3, 255, 256, 700, 511):
        assert len(trace.at(f"drop-identities:{done}").ops()) == 700 - done


@pytest.mark.parametrize("name", ["t.gstrace", "t.gstrace.gz"])
def test_a_trace_reads_back_step_for_step(inception, tmp_path, name):
    inception.save(tmp_path / name)
    again = gs.open_trace(tmp_path / name)
    assert again.status == "ok"
    for old, new in zip(inception.steps, again.steps, strict=True):
        assert (old.name, old.outcome, old.about, old.reason) == (
            new.name,
            new.outcome,
            new.about,
            new.reason,
        )
        assert gs.to_dot(inception.at(old.number)) == gs.to_dot(again.at(old.number))


def test_it_holds_no_paths_and_only_computed_weights_go_beside_it(stored, tmp_path):
    assert str(tmp_path) not in stored.read_text()
    assert len(list(tmp_path.glob("t.gstrace.weights/*"))) == 3  # two filters and a matrix
    graph = gs.open_trace(stored).at("end")
    assert_outputs(gs.interpret(graph)(FEEDS), oracle(tmp_path / "m.onnx", FEEDS))


def test_it_is_viewed_without_weights_and_says_what_running_needs(stored, tmp_path):
    shutil.rmtree(tmp_path / "t.gstrace.weights")
    (tmp_path / "m.onnx").unlink()
    trace = gs.open_trace(stored)
    assert "cluster_I1" in gs.to_dot(trace.at("end"))
    with pytest.raises(gs.GraphscopeError, match="m.onnx, which is not beside it.*--weights"):
        gs.interpret(trace.at("start"))(FEEDS)


def test_another_model_of_the_same_name_is_refused(stored, tmp_path):
    onnx.save(SAMPLES["resnet"].build(), tmp_path / "m.onnx")
    with pytest.raises(gs.GraphscopeError, match="not the model that it was recorded from"):
        gs.interpret(gs.open_trace(stored).at("start"))(FEEDS)


def test_a_cut_trace_opens_up_to_its_last_whole_step(stored):
    data = stored.read_bytes()
    for size in range(data.index(b'{"t":"begin"'), len(data) - 2, 97):
        stored.write_bytes(data[:size])
        trace = gs.open_trace(stored)
        whole = data[: size + 1].rpartition(b"\n")[0]
        assert (trace.status, len(trace.steps)) == ("unfinished", whole.count(b'"t":"step"'))


def edit(path, index, **fields):
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    lines[index] |= fields
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


def test_unknown_fields_are_skipped_and_a_later_version_is_refused(stored):
    edit(stored, 3, colour="red")
    assert gs.open_trace(stored).status == "ok"
    edit(stored, 0, version=2)
    with pytest.raises(gs.GraphscopeError, match="version 2"):
        gs.open_trace(stored)


@pytest.mark.parametrize("entries", [[["op", 9999, {"inputs": [12345]}]], [["nope", 1, {}]], 7])
def test_a_corrupt_line_is_named(stored, entries):
    edit(stored, 3, set=entries)
    with pytest.raises(gs.GraphscopeError, match="t.gstrace: line 4 is corrupt"):
        gs.open_trace(stored)


def test_a_trace_that_has_lost_a_step_is_refused(stored):
    lines = stored.read_text().splitlines(keepends=True)
    lines.remove(next(line for line in lines if '"outcome":"refused"' in line))
    stored.write_text("".join(lines))
    with pytest.raises(gs.GraphscopeError, match="steps should come before it"):
        gs.open_trace(stored)


def test_a_gzipped_namesake_leaves_the_weights_alone(stored, tmp_path):
    gs.record(gs.load("sample:diamond")).save(tmp_path / "t.gstrace.gz")
    graph = gs.open_trace(stored).at("end")
    assert_outputs(gs.interpret(graph)(FEEDS), oracle(tmp_path / "m.onnx", FEEDS))
