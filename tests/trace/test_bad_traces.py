"""Traces from strangers: each gets a result or a sentence, whatever it holds."""

import gzip
import json
import os
import random
import shutil
import zlib

import pytest

import graphscope as gs
from graphscope.describe.ops import explain_loaded_model, explain_op
from graphscope.describe.steps import explain_step
from graphscope.draw.terminal.picture import Picture
from graphscope.session.cursor import Cursor
from graphscope.text.page import Page
from graphscope.text.terminal import TerminalText
from graphscope.trace.index.trace_index import TraceIndex
from support import DATA, floats

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 60))
ODD = [None, True, -1, 0, 2**63, 10**400, 1.5, "", "\x1b[2J\ud800", "Input", [], [[]], {}, [None]]
SAMPLES = {"diamond": ["npu"], "loop": ["npu"], "tiny-ssd": ["vpu"], "inception": ["npu"]}


def lines_of(name, folder):
    gs.record(gs.load(f"sample:{name}"), backends=SAMPLES[name]).save(folder / "t.gstrace")
    return [json.loads(line) for line in (folder / "t.gstrace").read_text().splitlines()]


def write(lines, path):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


def slots(data):
    for key in data if isinstance(data, dict) else range(len(data)):
        yield data, key
        if isinstance(data[key], dict | list):
            yield from slots(data[key])


def mutate(lines, rng):
    """One field of one line. Returns the number of the step that shows it."""
    index = rng.choice([n for n, line in enumerate(lines) if line["t"] not in ("begin", "end")])
    index = rng.choice([index, index, 1, rng.randrange(len(lines))])
    places = list(slots(lines[index]))
    holder, key = rng.choice(places)
    alike = [h[k] for h, k in (*places, *slots(lines[1])) if type(h[k]) is type(holder[key])]
    if rng.random() < 0.2:
        del holder[key]
    else:
        holder[key] = json.loads(json.dumps(rng.choice(rng.choice([ODD, alike, alike]))))
    return sum(line.get("t") == "step" for line in lines[: index + 1])


def look_as_the_tui_does(trace, step):
    cursor = Cursor(TraceIndex(trace))
    for position in {0, step, min(step + 1, cursor.last), cursor.last}:
        cursor.go(position)
        frame, page = cursor.frame, Page()
        if cursor.step:
            explain_step(page, trace, frame, cursor.step)
        else:
            explain_loaded_model(page, trace, frame.graph, cursor.binding)
        for op in frame.graph.store.ops.values():
            explain_op(page, trace, frame, frame.graph, op)
        for cursor.view in ("ops", "islands"):  # noqa: B020
            Picture(cursor.scene).lines()
        assert all(
            span.text.isprintable() for line in TerminalText(40, page).lines for span in line
        )


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.slow
def test_a_mutated_trace_gives_a_result_or_a_sentence(name, cli, tmp_path):
    clean, codes = json.dumps(lines_of(name, tmp_path)), set()
    for seed in range(ROUNDS):
        rng, lines = random.Random(f"{name}{seed}"), json.loads(clean)
        step = mutate(lines, rng)
        write(lines, tmp_path / "t.gstrace")
        verbs = ["log", "log --json", "why", "run", "dump --json", "dump --dot", "dump --onnx"]
        verbs += [f"diff --at {step}", f"dump --view lanes --at {step}", "diff t.gstrace"]
        for verb, *words in map(str.split, ["log", *rng.sample(verbs, 2 if ROUNDS < 99 else 10)]):
            result = cli(verb, "t.gstrace", *words)
            codes.add(result.code)
            assert result.code in (0, 2, 3) and "\x1b" not in result.err, (seed, verb)
            assert "--onnx" in words or b"\x1b" not in result.data, (seed, verb)
            if result.code and verb == "log":
                assert result.code == 3 or "t.gstrace" in result.err
                break
        else:
            trace = gs.open_trace(tmp_path / "t.gstrace")
            look_as_the_tui_does(trace, min(step, len(trace.steps)))
    assert {0, 2} <= codes


def test_a_cycle_is_refused_at_the_step_that_makes_it(tmp_path):
    lines = lines_of("diamond", tmp_path)
    ops = {entry[2]["kind"]: entry for entry in lines[1]["set"] if entry[0] == "op"}
    relu = json.loads(json.dumps(ops["Relu"]))
    relu[2]["inputs"] = ops["Add"][2]["outputs"]
    step = {"t": "step", "name": "twist", "outcome": "applied", "about": [], "set": [relu]}
    write([*lines[:3], step], tmp_path / "t.gstrace")
    with pytest.raises(gs.GraphscopeError, match="line 4 .* a cycle: (relu → add|add → relu)"):
        gs.open_trace(tmp_path / "t.gstrace")


@pytest.mark.parametrize("name", ["t.gstrace", "t.gstrace.gz"])
def test_a_trace_cut_at_any_byte_opens_up_to_its_last_whole_step(name, tmp_path):
    whole = (DATA / "version-1-lowered.gstrace").read_bytes()
    data = gzip.compress(whole) if name.endswith(".gz") else whole
    for size in range(1, len(data), 1 if name.endswith(".gz") else 3):
        (tmp_path / name).write_bytes(cut := data[:size])
        text = zlib.decompressobj(31).decompress(cut) if name.endswith(".gz") else cut
        kept = whole[: len(text) + 1].rpartition(b"\n")[0]
        if b'"t":"graph"' in kept:
            assert len(gs.open_trace(tmp_path / name).steps) == kept.count(b'"t":"step"')
        else:
            with pytest.raises(gs.GraphscopeError, match=name):
                gs.open_trace(tmp_path / name)


def test_a_trace_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("graphscope.trace.file.reader.MAX_FILE_BYTES", 1 << 23)
    data = (DATA / "version-1.gstrace").read_bytes() + b"\n" * (1 << 23)
    (tmp_path / "t.gz").write_bytes(gzip.compress(data))
    with pytest.raises(gs.GraphscopeError, match="t.gz: it unpacks to more than"):
        gs.open_trace(tmp_path / "t.gz")


def test_a_field_that_a_later_release_adds_to_a_fact_is_skipped(tmp_path):
    lines = lines_of("diamond", tmp_path)
    for table, _, record in (entry for line in lines for entry in line.get("set", ())):
        if table == "fact":
            record["colour"] = "red"
    write(lines, tmp_path / "t.gstrace")
    assert gs.to_dot(gs.open_trace(tmp_path / "t.gstrace").at("end")).count("cluster_I") == 3


@pytest.mark.parametrize("linked", ["t.gstrace.weights", "m.onnx"])
def test_weights_are_not_read_through_a_link_out_of_the_traces_folder(linked, tmp_path):
    (folder := tmp_path / "theirs").mkdir()
    gs.save(gs.load("sample:inception"), folder / "m.onnx")
    gs.record(gs.load(folder / "m.onnx")).save(folder / "t.gstrace")
    shutil.move(folder / linked, tmp_path)
    (folder / linked).symlink_to(tmp_path / linked)
    run = gs.interpret(gs.open_trace(folder / "t.gstrace").at("end"))
    with pytest.raises(gs.GraphscopeError, match="outside the trace's folder|--weights"):
        run({"image": floats(1, 3, 32, 32)})


@pytest.mark.parametrize("verb", ["run", "dump --onnx -o out.onnx"])
def test_an_attribute_that_onnx_cannot_hold_is_named_with_its_op(verb, cli, tmp_path):
    lines = lines_of("diamond", tmp_path)
    ops = {entry[2]["kind"]: entry[2] for entry in lines[1]["set"] if entry[0] == "op"}
    ops["MaxPool"]["attrs"]["ceil_mode"] = None
    write(lines, tmp_path / "t.gstrace")
    result = cli(*verb.split(), "t.gstrace")
    assert result.code == 2 and ": pool has ceil_mode = None" in result.err
