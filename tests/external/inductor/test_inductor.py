"""`--with inductor` on torch 2.13.0, whose bugs these tests rely on."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import graphscope as gs
from graphscope.session.recording import Recording
from support import DATA, REPO, check_graph, command
from tui_driver import opened, request

pytestmark = pytest.mark.slow
CASES = {
    p.parent.name: json.loads(p.with_name("case.json").read_text())
    for p in sorted(DATA.glob("pytorch/*/script.py"))
}
WITH = ["--with", "inductor"]
REDUCED = ("tracker", "trainer", "tuned")


def script(name):
    return DATA / "pytorch" / name / "script.py"


def python(path):
    return subprocess.run([sys.executable, path], capture_output=True, text=True)


def steps_of(report):
    return [step | {"pass": run["name"]} for run in report["passes"] for step in run["steps"]]


@pytest.mark.parametrize("name", CASES)
def test_verify_names_an_accepted_culprit_or_none(cli, monkeypatch, name):
    case = CASES[name]
    if "AVX2" in case["what"]:
        if "avx2" not in Path("/proc/cpuinfo").read_text():
            pytest.skip("the fault needs AVX2")
        monkeypatch.setenv("ATEN_CPU_CAPABILITY", "avx2")
    result = cli("verify", script(name), *WITH, "--json", *["--reduce", "bug"] * (name in REDUCED))
    report = json.loads(result.data)
    assert (result.code, report["ok"], report["stage"]) == (
        int(case["wrong"]),
        not case["wrong"],
        case["stage"],
    )
    if case["wrong"]:
        assert report["culprits"][0] in case["culprits"] and report["workaround"]
        assert report["source"] == {"file": "script.py", "line": case["line"]}
        assert report["graph"] == "0/0" + "-backward" * (case.get("graph") == "backward")
    if name in REDUCED:
        assert "the test fails, as it should" in result.err
        assert "graphscope" not in Path("bug/test_repro.py").read_text()


def test_a_workaround_cures_the_script_itself(cli, tmp_path):
    report = json.loads(cli("verify", script("pyramid"), *WITH, "--json").data)
    source = (
        script("pyramid")
        .read_text()
        .replace("torch.manual_seed", report["workaround_python"][0] + "\ntorch.manual_seed")
    )
    (tmp_path / "cured.py").write_text(source + "torch.testing.assert_close(out, model(x))\n")
    done = python("cured.py")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("name", "vetoes"),
    [
        ("encoder", ["pattern:_sfdp_pattern_1_inference", "pattern:_sfdp_pattern_3_inference"]),
        ("monitor", ["pass:joint/constant_fold_uniform_value"]),
        ("scorer", ["decomp:aten.multilabel_margin_loss_forward.default"]),
        ("locator", ["lowering:argmax"]),
    ],
)
def test_a_veto_cures_its_fault(cli, name, vetoes):
    result = cli(
        "verify", script(name), *WITH, *(word for veto in vetoes for word in ("--veto", veto))
    )
    assert (result.code, "matched nothing" in result.err) == (0, False), result.out


def test_a_trace_has_every_stage_and_observing_changes_no_result(cli, tmp_path):
    (tmp_path / "s.py").write_text(
        script("encoder").read_text() + "print(out.numpy().tobytes().hex())\n"
    )
    result = cli("record", "s.py", *WITH, "-o", "t.gstrace")
    assert python("s.py").stdout in result.err
    assert (
        str(tmp_path) not in (text := (tmp_path / "t.gstrace").read_text())
        and sys.prefix not in text
    )

    trace = gs.open_trace("t.gstrace")
    for position in range(len(trace.steps) + 1):
        check_graph(trace.at(position))
    steps = steps_of(cli("log", "t.gstrace", "--json").json())
    assert {"decompose", "lower", "fuse", "codegen"} <= {step["pass"] for step in steps}
    (fused,) = (step for step in steps if step["veto"] == "pattern:_sfdp_pattern_1_inference")
    assert fused["module"] == "attention"
    ops = cli("dump", "t.gstrace", "--json").json()["ops"]
    (attention,) = (op for op in ops if "flash_attention" in op["kind"])
    assert (attention["backend"], attention["source"]["line"]) == ("extern", 8)
    assert {op["module"] for op in ops if op["kind"] == "aten.addmm.default"} == {"query", "key"}
    assert (
        cli("why", "t.gstrace", "--json").json()["graphs"][0]["kernels"]
        == CASES["encoder"]["kernels"]
    )
    assert "library-call" in cli("why", "t.gstrace", "var_mean", "addmm").out
    assert "at::vec" in cli("diff", "t.gstrace", "--at", "codegen:1").out
    assert cli("report", "t.gstrace", "--anonymise", "-o", "r.html").code == 0
    assert "var_mean" in (page := (tmp_path / "r.html").read_text()) and "s.py" not in page

    code = "import sys; sys.modules['torch'] = None; from graphscope.cli import main; main()"
    assert subprocess.run(
        [sys.executable, "-c", code, "dump", "t.gstrace", "--dot"], capture_output=True
    ).stdout.startswith(b"digraph")


def test_why_gives_the_graph_breaks_with_their_lines(cli):
    report, case = cli("why", script("router"), *WITH, "--json").json(), CASES["router"]
    assert [each["source"]["line"] for each in report["graph_breaks"]] == case["break_lines"]
    assert len(report["graphs"]) == case["graphs"]
    assert sum(each["kernels"] for each in report["graphs"]) == case["kernels"]


def test_training_in_bfloat16_with_a_recompile_and_a_failing_end(cli, tmp_path):
    (tmp_path / "s.py").write_text("""\
import torch
torch.manual_seed(0)
weight = torch.randn(256, 64, requires_grad=True)
@torch.compile
def loss(x):
    return (x @ weight).relu().cumsum(1).square().mean()
for rows in (8, 12):
    with torch.autocast("cpu", torch.bfloat16):
        loss(torch.randn(rows, 256)).backward()
torch.compile(lambda x: x.sin() + torch.rand_like(x))(torch.ones(4))
raise ValueError("the end")
""")
    result = cli("report", "s.py", *WITH, "-o", "r.md")
    assert "raised ValueError at line 11 (the end)" in result.err
    text = (tmp_path / "r.md").read_text().replace("\\", "")
    assert "Right" in text and "gradients" in text and "fallback_random" in text
    assert "expected 8, actual 12" in text and "0/1-backward" in text


def test_a_pass_that_raises_is_the_culprit_and_the_trace_is_kept(cli, tmp_path):
    source = script("tuned").read_text().replace("graph.eliminate_dead_code()", "raise KeyError(7)")
    (tmp_path / "s.py").write_text(source)
    report = json.loads(cli("verify", "s.py", *WITH, "--json").data)
    assert (report["symptom"], report["culprits"]) == ("error", ["post_grad_custom_post_pass"])
    assert cli("record", "s.py", *WITH, "-o", "t.gstrace").code == 3
    assert gs.open_trace("t.gstrace").passes[0].name == "decompose"


def test_a_torch_that_lacks_a_hook_loses_only_that_feature(cli, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "from graphscope.external.inductor.child import patches\n"
        "patches.PATCHES = [p._replace(function='Gone.gone') if p.hook == 'fuse' else p for p in "
        "patches.PATCHES]\n"
    )
    result = command("log", script("tracker"), *WITH, "--json", env={"PYTHONPATH": str(tmp_path)})
    assert "merges cannot be shown (its Gone.gone is not as expected)" in result.err
    outcomes = {step["outcome"] for step in steps_of(result.json()) if step["pass"] == "fuse"}
    assert outcomes == {"refused"}


def test_an_exported_program_with_control_flow_is_viewed_and_compiled(cli, tmp_path):
    (tmp_path / "export.py").write_text("""\
import torch
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.arange(6.0).reshape(2, 3).t())
    def forward(self, x):
        x = (x @ self.weight).clamp(max=float("inf")).repeat(2, 1)
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))
shapes = [{0: torch.export.Dim("rows")}]
torch.export.save(torch.export.export(Model(), (torch.ones(4, 3),), dynamic_shapes=shapes), "m.pt2")
""")
    assert python("export.py").returncode == 0
    graph = gs.load("m.pt2")
    assert graph.op("weight").attrs["value"].array().tolist() == [[0, 3], [1, 4], [2, 5]]
    assert graph.op("clamp").attrs["max"] == float("inf")
    rows = graph.value(graph.op("x").outputs[0]).shape[0]
    assert graph.value(graph.op("repeat").outputs[0]).shape == (f"2*{rows}", 2)
    assert [[op.kind for op in graph.ops(body)] for _, body in graph.op("cond").bodies] == [
        ["aten.sin.default"],
        ["aten.cos.default"],
    ]
    assert cli("verify", "m.pt2", *WITH).code == 0


async def test_the_tui_finds_the_wrong_merge_and_vetoes_it(tmp_path):
    counting = f"open({str(tmp_path / 'runs')!r}, 'a').write('x')\n"
    (tmp_path / "s.py").write_text(script("tracker").read_text() + counting)
    async with opened(Recording(request(tmp_path / "s.py", "inductor")).wait(), at="end") as tui:
        assert "cpp_fused" in tui.screen
        await tui.press("w")
        assert "library calls" in await tui.settled()
        assert (tmp_path / "runs").read_text() == "x"
        await tui.press("escape", "V")
        await tui.until("first wrong step")
        assert tui.cursor.step.veto == "fusion:op2_op4+op5"
        await tui.press("!")
        (row,) = (line for line in (await tui.settled()).splitlines() if "outputs  " in line)
        assert row.index("wrong") < row.index("right")


async def test_a_bert_of_twelve_layers_can_be_stepped():
    async with opened(request(REPO / "benchmarks/bert.py", "inductor")) as tui:
        assert "×12" in tui.screen
        for _ in range(4):
            await tui.press("g")
            while tui.cursor.position < tui.cursor.last:
                await tui.press("J", "j", "j")
            await tui.press("v")
        assert "written" in tui.screen.lower()
