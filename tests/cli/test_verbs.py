import subprocess
import sys

import numpy as np
import onnx
import pytest

from graphscope_samples import SAMPLES
from support import LIGHT, assert_outputs, command, cycle_step, floats, model, oracle

SAMPLE = "sample:inception"
FEEDS = {"image": floats(1, 3, 32, 32)}
EXPECTED = oracle(SAMPLES["inception"].build(), FEEDS)


@pytest.mark.parametrize(
    ("flag", "start"),
    [
        ("--dot", b"digraph"),
        ("--svg", b"<?xml"),
        ("--png", b"\x89PNG"),
        ("--json", b"{"),
        ("--onnx", b"\x08"),
    ],
)
def test_dump_writes_each_format_and_says_which_sample_on_stderr(cli, flag, start):
    result = cli("dump", flag)
    assert result.code == 0 and result.data.startswith(start) and SAMPLE in result.err


def test_the_suffix_picks_the_format(cli, tmp_path):
    assert cli("dump", SAMPLE, "-o", "m.onnx").data == b""
    assert_outputs(oracle(tmp_path / "m.onnx", FEEDS), EXPECTED)


def test_dump_json(cli):
    report = cli("dump", "sample:diamond", "--json").json()
    assert report["schema"] == 1
    assert report["ops"][3] == {
        "name": "add", "kind": "Add", "backend": "npu", "island": 4,
        "inputs": ["relu", "pool"], "outputs": ["add"],
        "module": None, "module_class": None, "source": None,
    }  # fmt: skip
    assert report["islands"] == [
        {"id": 1, "backend": "npu", "ops": ["conv", "relu"]},
        {"id": 3, "backend": "onnxruntime", "ops": ["pool"]},
        {"id": 4, "backend": "npu", "ops": ["add"]},
    ]
    assert cli("dump", "sample:diamond", "--json", "--at", "start").json()["islands"] == []


def test_views(cli):
    assert "I9 ort MaxPool" in cli("dump", SAMPLE, "--text", "--view", "islands").out
    assert "●" in cli("dump", SAMPLE, "--view", "lanes").out
    assert "recur › body › choose › then_branch" in cli("dump", "sample:loop").out


@pytest.mark.parametrize(("name", "at"), [("relu1", "end"), ("bn1", "end"), ("conv1_bn", "start")])
def test_around_keeps_the_rows_near_an_op_or_what_stands_for_it(cli, name, at):
    text = cli("dump", SAMPLE, "--around", name, "--at", at).out
    assert "Relu relu1" in text and "…" in text and "Gemm" not in text


def test_each_step_gives_one_file_for_each_merge_attempt(cli, tmp_path, inception):
    assert cli("dump", SAMPLE, "--dot", "--each", "step", "-o", "out").code == 0
    files = sorted((tmp_path / "out").iterdir())
    assert len(files) == len(inception.steps) + 1
    clusters = [path.read_text().count("subgraph") for path in files if "merge" in path.name]
    assert clusters == [18, 17, 16, 15, 14, 13, 12, 11, 11, 10, 9, 8, 7, 6]
    number = cycle_step(inception).number
    assert files[number].read_text() == cli("dump", SAMPLE, "--dot", "--at", number).out


def test_each_pass(cli, tmp_path, inception):
    cli("dump", SAMPLE, "--json", "--each", "pass", "-o", "out")
    names = [path.stem[5:] for path in sorted((tmp_path / "out").iterdir())]
    assert names == ["start", *(run.name for run in inception.passes)]


def test_diff_of_a_step_a_pass_and_a_range(cli, inception):
    first = next(step.number for step in inception.steps if step.name == "conv-bn")
    step = cli("diff", SAMPLE, "--at", first, "--json").json()
    assert [op["name"] for op in step["removed"]] == ["conv1", "bn1"]
    assert step["changed"][0]["edits"] == [
        {"what": "input 0", "before": "bn1", "after": "conv1_bn"}
    ]
    assert len(cli("diff", "sample:resnet", "--at", "apply-rules", "--json").json()["added"]) == 6
    assert len(cli("diff", SAMPLE, "--from", "start", "--json").json()["removed"]) == 6
    text = cli("diff", SAMPLE, "--at", first).out
    assert "- BatchNorm bn1" in text and "┏+" in text
    assert (
        "npu has no MaxPool kernel" in cli("diff", SAMPLE, "--at", cycle_step(inception).number).out
    )


def test_log_json_and_its_filters(cli):
    def steps(*words):
        return [
            s for run in cli("log", SAMPLE, "--json", *words).json()["passes"] for s in run["steps"]
        ]

    assert [step["number"] for step in steps()] == list(range(1, len(steps()) + 1))
    (cycle,) = steps("--pass", "fuse-islands", "--refused")
    assert cycle.keys() == {
        "number",
        "name",
        "outcome",
        "ops",
        "module",
        "reason",
        "veto",
        "source",
    }
    assert (cycle["reason"]["code"], cycle["ops"]) == ("cycle", ["relu4", "concat"])
    assert [step["name"] for step in steps("--op", "bn1")] == ["conv-bn"]
    assert all(
        run["seconds"] > 0 for run in cli("log", SAMPLE, "--json", "--timing").json()["passes"]
    )
    assert "✓" not in cli("log", SAMPLE, "--refused").out


def test_a_recorded_trace_is_a_source_like_any_other(cli, tmp_path):
    np.savez(tmp_path / "in.npz", **FEEDS)
    assert cli("record", SAMPLE, "-o", "any.name").code == 0
    assert cli("log", "any.name").out == cli("log", SAMPLE).out
    for at in ("start", "fuse-islands:4", "end"):
        assert cli("run", "any.name", "--at", at, "--inputs", "in.npz", "-o", "out.npz").code == 0
        assert_outputs(dict(np.load(tmp_path / "out.npz")), EXPECTED)


def test_pdb_at_stops_inside_the_pass(tmp_path):
    words = ["record", SAMPLE, "-o", tmp_path / "t", "--pdb-at", "fuse-islands:2"]
    result = command(*words, input=b"p producer.number, consumer.number\ncontinue\n")
    assert result.code == 0 and "merger.py" in result.out and "(1, 3)" in result.out


@pytest.mark.parametrize("spec", ["in.npz", "in.npy", "image=in.npy", "test_data_set_0"])
def test_run_takes_inputs_in_each_form(cli, tmp_path, spec):
    np.savez(tmp_path / "in.npz", **FEEDS)
    np.save(tmp_path / "in.npy", FEEDS["image"])
    (tmp_path / "test_data_set_0").mkdir()
    onnx.save_tensor(
        onnx.numpy_helper.from_array(FEEDS["image"]), tmp_path / "test_data_set_0/input_0.pb"
    )
    result = cli("run", SAMPLE, "--inputs", spec, "-o", "out.npz")
    assert (result.code, result.err) == (0, "") and result.out.startswith("scores  f32 1×10")
    assert_outputs(dict(np.load(tmp_path / "out.npz")), EXPECTED)


def test_seeded_inputs_are_valid_indices_and_stderr_says_so(cli, tmp_path):
    text = "g (int64[b,s] ids) => (float[b,s,2] file) { file = Gather(table, ids) }"
    onnx.save(model(text, table=floats(3, 2)), tmp_path / "m.onnx")
    result = cli("run", "m.onnx", "-o", "out.npz")
    assert result.code == 0 and "seeded: ids (i64 1×16)" in result.err
    assert len(np.unique(np.load(tmp_path / "out.npz")["file"])) == 6


@pytest.mark.parametrize(
    ("what", "name"),
    [
        ("passes", "fuse-islands"),
        ("rules", "conv-bn"),
        ("backends", "npu"),
        ("ops", "Conv"),
        ("samples", "loop"),
    ],
)
def test_list(cli, what, name):
    assert name in [row["name"] for row in cli("list", what, "--json").json()[what]]
    assert name in cli("list", what).out


def test_list_the_ops_of_one_backend(cli):
    kinds = {row["name"] for row in cli("list", "ops", "--backend", "npu", "--json").json()["ops"]}
    assert "GlobalAveragePool" in kinds and not kinds & {"MaxPool", "Softmax", "Reshape"}


def test_a_closed_pipe_is_no_error():
    argv = [
        sys.executable,
        "-m",
        "graphscope",
        "dump",
        LIGHT / "light_resnet50.onnx",
        "--at",
        "start",
    ]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        child.stdout.read(10)
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == (b"", 0)


def test_run_reads_sequences_and_bfloat16_as_it_writes_them(cli, tmp_path):
    (tmp_path / "m.onnxtxt").write_text("""g (seq(float) s, bfloat16[2] h) => (y, z) {
        y = ConcatFromSequence <axis = 0> (s)  z = Cast <to = 1> (h) }""")
    items = {f"s[{n}]": np.float32([n]) for n in range(12)}
    np.savez(tmp_path / "in.npz", h=np.float32([1.5, -2]), **items)
    assert (
        cli("run", "m.onnxtxt", "--inputs", "in.npz", "-o", "out.npz", "--backend", "numpy").code
        == 0
    )
    saved = np.load(tmp_path / "out.npz")
    assert (saved["y"].tolist(), saved["z"].tolist()) == (list(range(12)), [1.5, -2])


def test_quitting_pdb_is_an_interruption_and_not_a_failed_pass(tmp_path):
    words = ("record", "sample:inception", "-o", tmp_path / "t.gstrace", "--pdb-at", "3")
    result = command(*words, input=b"q\n", timeout=60)
    assert result.code == 130 and "failed" not in result.err


def test_a_source_with_no_verb_opens_the_tui(cli):
    assert "tui needs a terminal" in cli("sample:diamond", "--backend", "npu").err
    assert "missing.onnx: there is no such file" in cli("missing.onnx").err
    assert "No such command 'verfy'" in cli("verfy", "sample:diamond").err
