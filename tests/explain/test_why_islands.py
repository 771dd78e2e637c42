"""`why` on the partition, `diff` of two traces, and `run --profile`."""

import json

import pytest

from support import DATA, LIGHT

SAMPLE = "sample:inception"
DEVICE = 'name = "dev"\n[ops]\n'


@pytest.mark.parametrize(
    ("words", "best"),
    [
        ((SAMPLE,), "support MaxPool on npu: 6 islands → 4; 32 kB less copied between backends"),
        ((SAMPLE, "--fusion", "gapi", "--veto", "merge:conv6+add"), "support MaxPool"),
        ((LIGHT / "light_inception_v1.onnx", "--backend", "npu"), "support MaxPool on npu"),
        (("sample:loop",), "move 1 light op (Sigmoid) to onnxruntime"),
    ],
)
def test_each_fix_gives_the_count_that_its_options_give(cli, words, best):
    report = cli("why", *words, "--json").json()
    assert report["island_count"] == len(cli("dump", *words, "--json").json()["islands"])
    counts = [fix["island_count"] for fix in report["fixes"]]
    assert counts == sorted(counts) and report["fixes"][0]["text"].startswith(best)
    for fix in (*report["fixes"], report["together"]):
        tried = cli("dump", *words, *fix["options"], "--json").json()
        assert len(tried["islands"]) == fix["island_count"]


def test_bytes_and_blockers(cli):
    report = cli("why", "sample:diamond", "--json").json()
    each_way = 4 * 1 * 4 * 8 * 8
    assert [(c["source"], c["bytes"]) for c in report["crossings"]] == [
        ("npu", each_way),
        ("onnxruntime", each_way),
    ]
    assert [(b["reason"]["code"], b["ops"]) for b in report["blockers"]] == [
        ("unsupported-op", ["pool"])
    ]
    assert "--support npu:MaxPool" in cli("why", "sample:diamond").out


@pytest.mark.parametrize(
    ("ops", "body", "option"),
    [
        ("Relu", "t = Transpose(a)  b = Tanh(t)", "--support dev:Tanh --support dev:Transpose"),
        (
            "Relu Mul HardSigmoid",
            "h = HardSigmoid <alpha = 0.16666667> (a)  b = Mul(a, h)",
            "--disable hard-swish",
        ),
        ("Relu Mul", "n = Neg(w)  b = Mul(a, n)", "--freeze"),
    ],
)
def test_fixes_that_are_not_one_more_kind(cli, tmp_path, ops, body, option):
    (tmp_path / "dev.toml").write_text(DEVICE + "\n".join(f"{op} = {{}}" for op in ops.split()))
    (
        tmp_path / "m.onnxtxt"
    ).write_text(f"""g (float[2,2] x, float[1] w = {{3}}) => (float[2,2] y) {{
        a = Relu(x)  {body}  y = Relu(b) }}""")
    fixes = cli("why", "m.onnxtxt", "--backend", "dev.toml", "--json").json()["fixes"]
    found = {tuple(sorted(fix["options"])): fix["island_count"] for fix in fixes}
    assert found[tuple(sorted(option.split()))] == 1


def test_a_trace_gives_the_causes_without_fixes(cli):
    cli("record", SAMPLE, "-o", "t.gstrace")
    report = cli("why", "t.gstrace", "--json").json()
    assert (report["island_count"], len(report["blockers"]), report["fixes"]) == (6, 3, [])


def test_an_op_gives_its_sources_its_heir_and_each_backends_reason(cli):
    assert cli("why", SAMPLE, "conv4_bn", "--json").json()["sources"] == ["conv4", "bn4"]
    report = cli("why", SAMPLE, "bn4", "--json").json()
    assert [(op["name"], op["backend"]) for op in report["became"]] == [("conv4_bn", "npu")]
    assert [step["name"] for step in report["steps"]] == ["conv-bn", "assign", "merge", "merge"]
    assert "npu has no MaxPool kernel" in cli("why", SAMPLE, "pool").out
    assert "step 3 (fold) removed it" in cli("why", SAMPLE, "flip").out
    assert "recur is in" in cli("why", "sample:loop", "squash").out


def test_two_ops_apart_for_a_cycle_give_the_path_and_the_op_that_causes_it(cli):
    report = cli("why", SAMPLE, "conv1", "concat", "--json").json()
    assert (report["reason"]["code"], report["path"]) == ("cycle", ["relu1", "pool", "conv5"])
    assert report["cause"]["declined"][0]["reason"]["text"] == "npu has no MaxPool kernel"
    assert "◄ the cause" in cli("why", SAMPLE, "concat", "conv1").out


@pytest.mark.parametrize(
    ("words", "code"),
    [
        (["conv2", "conv3"], None),
        (["conv2", "pool"], "different-backends"),
        (["conv2", "relu2", "--island", "conv2=u"], "different-user-islands"),
        (["conv6", "add", "--veto", "merge:conv6+add"], "vetoed"),
        (["conv2", "relu2", "--veto", "merge:conv2+relu2"], "vetoed"),
        (["conv2", "conv3", "--veto", "merge:conv2+conv3", "--support", "npu:MaxPool"], "vetoed"),
        (["relu2", "relu4", "--place", "relu[24]=numpy"], "not-connected"),
        (["conv6", "gap", "--backend", "numpy", "--veto", "merge:add+gap"], "vetoed"),
    ],
)
def test_other_reasons_for_being_apart(cli, words, code):
    report = cli("why", SAMPLE, *words, "--json").json()
    assert (report["same_island"], report["reason"] and report["reason"]["code"]) == (
        not code,
        code,
    )
    assert (code or "the same island") in cli("why", SAMPLE, *words).out


def test_where_gapi_stops_early_why_says_so(cli, tmp_path):
    (tmp_path / "m.onnxtxt").write_text("""g (float[2] x) => (float[2] vd, float[2] ve) {
        [a] va = Relu(x)  [b] vb = Tanh(va)  [c] vc = Add(va, vb)  [d] vd = Mul(vb, va)
        [e] ve = Add(va, vc) }""")
    words = ("m.onnxtxt", "--backend", "npu", "--fusion", "gapi", "--json")
    assert cli("why", *words, "c", "e").json()["reason"]["code"] == "stopped-early"
    fixes = cli("why", *words).json()["fixes"]
    assert (["--fusion", "onepass"], 4) in [(fix["options"], fix["island_count"]) for fix in fixes]


@pytest.mark.parametrize(
    ("words", "named", "outcomes"),
    [
        (["--veto", "conv-bn:conv4+bn4"], "conv-bn of conv4, bn4", ["applied", "refused"]),
        (["--disable", "conv-bn"], "conv-bn of conv1, bn1", ["applied", None]),
        (["--veto", "merge:add+gap"], "merge of add, gap", ["applied", "refused"]),
        (["--support", "npu:MaxPool"], "assign of pool", ["applied", "applied"]),
    ],
)
def test_diff_names_the_first_decision_that_differs(cli, words, named, outcomes):
    cli("record", SAMPLE, "-o", "a.gstrace")
    cli("record", SAMPLE, "-o", "b.gstrace", *words)
    result = cli("diff", "a.gstrace", "b.gstrace")
    assert result.code == 1 and named in result.out
    report = json.loads(cli("diff", "a.gstrace", "b.gstrace", "--json").out)
    assert [report[side]["step"] and report[side]["step"]["outcome"] for side in "ab"] == outcomes


def test_diff_of_the_same_decisions_is_exit_0(cli):
    cli("record", SAMPLE, "-o", "a.gstrace")
    assert cli("diff", "a.gstrace", DATA / "version-1.gstrace", "--json").json()["same"]
    assert cli("diff", "a.gstrace", SAMPLE).code == 1


def test_the_inspector_says_which_slots_a_merge_dropped_or_kept(cli):
    assert "conv1_bn dropped: only I1 reads it" in cli("diff", SAMPLE, "--at", "fuse-islands:1").out
    assert "relu1 kept: also read by I5, I9" in cli("diff", SAMPLE, "--at", "fuse-islands:2").out


def test_a_size_limit_is_named_with_the_size_that_it_would_take(cli, tmp_path):
    (tmp_path / "dev.toml").write_text('name = "dev"\nmax_island_ops = 2\n[ops]\nExp = {}')
    (tmp_path / "m.onnxtxt").write_text("""g (float[2] x) => (float[2] y) {
        [a] t = Exp(x)  u = Exp(t)  v = Exp(u)  [d] y = Exp(v) }""")
    words = ("why", "m.onnxtxt", "--backend", "dev.toml")
    assert "max_island_ops is 2" in cli(*words).out
    assert "together they have 4 ops" in cli(*words, "a", "d").out


def test_a_trace_runs_on_openvino_as_it_was_compiled(cli):
    options = ("--backend", "openvino", "--support", "openvino:Loop")
    cli("record", SAMPLE, "-o", "t.gstrace", *options)
    result = cli("run", "t.gstrace")
    assert (result.code, result.out) == (0, cli("run", SAMPLE, *options).out)
