"""`.pt2` files. What they should hold is as `torch.export.load` reports it."""

import json
import random
import subprocess
import sys
import zipfile
from collections import Counter

import numpy as np
import pytest

import graphscope as gs
from formats.mutations import damaged_bytes
from support import DATA

CNN, TRANSFORMER = (DATA / f"pytorch/pt2-{name}/model.pt2" for name in ("cnn", "transformer"))


def edited(path, change, member="models/model.json", source=CNN):
    """Copy an archive with one member changed: its JSON in place, or else its bytes."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            data = old.read(name)
            if name.endswith(member) and member.endswith(".json"):
                change(content := json.loads(data))
                data = json.dumps(content)
            elif name.endswith(member):
                data = change(data)
            new.writestr("another root/" + name.partition("/")[2], data)
    return path


def graph_of(program):
    return program["graph_module"]["graph"]


@pytest.mark.parametrize("path", [CNN, TRANSFORMER], ids=["cnn", "transformer"])
def test_it_has_the_ops_modules_and_weights_that_torch_reports(cli, path):
    case, ops = (
        json.loads(path.with_name("case.json").read_text()),
        cli("dump", path, "--json").json()["ops"],
    )
    assert Counter(op["kind"] for op in ops) == case["op_counts"]
    assert {op["name"]: op["module"] for op in ops} == case["scopes"]
    assert {op["source"]["file"] for op in ops} == {"blocks.py"}
    graph = gs.load(path)
    assert len([each.array() for each in graph.tensors()]) == case["weights"]
    assert {op.name: list(graph.value(op.outputs[0]).shape) for op in graph.inputs()} == case[
        "input"
    ]


def test_viewing_imports_no_torch():
    code = (
        f"import sys, graphscope; graphscope.load({str(CNN)!r}); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_diff_sees_a_changed_op_and_a_changed_weight(cli):
    assert cli("diff", CNN, edited("same.pt2", id)).code == 0
    edited("op.pt2", lambda p: graph_of(p)["nodes"][2].update(target="torch.ops.aten.gelu.default"))
    assert "gelu" in cli("diff", CNN, "op.pt2").out
    edited("weight.pt2", lambda data: (np.frombuffer(data, "f") + 2).tobytes(), "weights/weight_0")
    (weight,) = json.loads(cli("diff", CNN, "weight.pt2", "--json").data)["weights"]
    assert (weight["name"], weight["max_abs_diff"]) == ("conv2d", pytest.approx(2))


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("Symbol('s27', positive=True, integer=True)", "s27"),
        ("Mul(Integer(2), Add(Symbol('s0'), Integer(-1)))", "2*(s0 + -1)"),
        ("__import__('pathlib').Path('evaluated').touch()", None),
        ("(" * 1500, None),
    ],
)
def test_a_dynamic_size_is_parsed_and_never_evaluated(cli, tmp_path, text, size):
    def change(program):
        graph_of(program)["tensor_values"]["x"]["sizes"][0] = {"as_expr": {"expr_str": text}}

    graph = gs.load(edited("m.pt2", change))
    assert graph.value(graph.inputs()[0].outputs[0]).shape[0] == size
    assert not (tmp_path / "evaluated").exists()


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"use_pickle": True}, "pickled"), ({"path_name": "../../../etc/passwd"}, "no item named")],
)
def test_a_weight_that_is_not_plain_data_in_the_archive_is_not_read(cli, fields, cause):
    path = edited(
        "m.pt2", lambda c: c["config"]["body.0.weight"].update(fields), "weights_config.json"
    )
    assert cli("dump", path).code == 0
    with pytest.raises(gs.GraphscopeError, match=cause):
        gs.load(path).op("body.0.weight").attrs["value"].array()


def test_a_weight_cannot_reach_outside_its_bytes(cli):
    def change(table):
        table["config"]["body.0.weight"]["tensor_meta"]["strides"][0] = {"as_int": 1 << 30}

    with pytest.raises(gs.GraphscopeError, match="cannot read body.0.weight"):
        gs.load(edited("m.pt2", change, "weights_config.json")).op("body.0.weight").attrs[
            "value"
        ].array()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda p: graph_of(p)["nodes"].reverse(), "nothing before that writes it"),
        (lambda p: graph_of(p).pop("nodes"), "is malformed"),
        (
            lambda p: graph_of(p)["tensor_values"]["x"]["sizes"].extend([{"as_int": 1}] * 99),
            "64 dim",
        ),
    ],
)
def test_a_malformed_graph_gets_a_sentence(cli, change, cause):
    result = cli("dump", edited("m.pt2", change))
    assert (result.code, "m.pt2" in result.err, cause in result.err) == (2, True, True), result.err


def test_a_damaged_file_opens_or_gets_a_sentence(cli, tmp_path):
    def scramble(node):
        while (
            isinstance(
                child := node[
                    key := rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
                ],
                dict | list,
            )
            and child
            and rng.random() < 0.85
        ):
            node = child
        node[key] = rng.choice([None, -1, 1e400, "x", [], {}, [[1]], {"as_int": "y"}, 1 << 70])

    rng, codes = random.Random(0), Counter()
    for n in range(150):
        if n % 5:
            edited("m.pt2", lambda program: scramble(graph_of(program)), source=TRANSFORMER)
        else:
            (tmp_path / "m.pt2").write_bytes(damaged_bytes(CNN.read_bytes(), rng))
        result = cli("diff", "m.pt2", TRANSFORMER) if n % 2 else cli("dump", "m.pt2")
        assert result.code < 2 or "m.pt2" in result.err
        codes[result.code] += 1
    assert codes[0] and codes[2]


def test_a_truncated_file_is_named_as_such(cli, tmp_path):
    (tmp_path / "m.pt2").write_bytes(CNN.read_bytes()[:3000])
    assert "cut short" in cli("dump", "m.pt2").err


def test_it_can_be_reported_and_recorded_but_not_run(cli):
    assert cli("report", CNN, "-o", "r.md").code == cli("record", CNN, "-o", "t.gstrace").code == 0
    assert cli("dump", "t.gstrace", "--json").json() == cli("dump", CNN, "--json").json()
    assert "only shown" in cli("run", CNN).err
