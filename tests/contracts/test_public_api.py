"""What is public must keep working. Lines may be added to these lists, but never changed."""

import gzip
import inspect

import numpy as np
import pytest

import graphscope as gs
import graphscope.testing
from graphscope_samples import SAMPLES
from support import DATA, REPO, assert_outputs, floats, oracle

COMPILE = (
    "(graph, *, backends=(), plugins=(), disable=(), veto=(), support=(), outputs=(), place=None, "
    "islands=None, shapes=None, mean=None, scale=None, fusion='onepass', freeze=False, rewrites=())"
)
SIGNATURES = {
    "why": "(graph, op=None, other=None, *, rule=None, inputs=None, compiler=None, **options)",
    "verify": "(graph, *, against=None, inputs=None, compiler=None, "
    "rtol=None, atol=None, tolerance=None, **options)",
    "diff": "(a, b)",
    "load": "(source, *, weights=None)",
    "save": "(graph, path)",
    "compile": COMPILE,
    "record": COMPILE.removesuffix(")") + ", compiler=None)",
    "open_trace": "(path, *, weights=None)",
    "to_dot": "(graph, *, view='ops', around=None)",
    "interpret": "(graph)",
    "to_networkx": "(graph)",
    "graph_pass": "(name, *, stage)",
    "rule": "(name, pattern)",
    "Refusal": "(code, text, /, **details)",
    "Plugin": "(*, api, passes=(), rules=(), backends=(), kernels=None, rewrites=())",
    "Backend": "(*, name, check, build, description='', runs_on=None, max_island_ops=None, "
    "passes=(), rules=(), can_merge=None)",
    "Program.run": "(self, inputs)",
    "Trace.at": "(self, step)",
    "Trace.save": "(self, path)",
    "testing.parse": "(text)",
    "testing.run_checked": "(graph, *work, inputs=None, rtol=0.0001, atol=1e-05)",
}
METHODS = {
    "Graph": "constant fact inputs is_used kinds op ops opset outputs producer readers value",
    "Editor": "builder merge ops refuse remove replace set_fact set_type step",
    "Builder": "const op",
    "Match": "array op",
    "P": "const either op optional",
}


def test_the_public_names():
    classes = "Graph Op Value Program Trace Step Editor Builder Match P GraphscopeError".split()
    assert set(gs.__all__) == {name for name in SIGNATURES if "." not in name} | set(classes)
    assert graphscope.testing.__all__ == [
        "assert_equivalent",
        "assert_islands",
        "parse",
        "run_checked",
    ]


@pytest.mark.parametrize("name", SIGNATURES)
def test_signatures(name):
    target = gs
    for part in name.split("."):
        target = getattr(target, part)
    parameters = inspect.signature(target).parameters.values()
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
    assert str(bare) == SIGNATURES[name]


@pytest.mark.parametrize("name", METHODS)
def test_classes_keep_the_methods_that_the_docs_promise(name):
    manual = "".join(path.read_text() for path in REPO.glob("docs/*.md"))
    for method in METHODS[name].split():
        assert callable(getattr(getattr(gs, name), method))
        assert f"{method}(" in manual


def test_a_version_1_trace_opens_whole_and_runs():
    trace = gs.open_trace(DATA / "version-1.gstrace")
    assert (trace.status, len(trace.steps)) == ("ok", 25)
    assert trace.steps[19].reason.code == "cycle"
    assert gs.to_dot(trace.at("end")).count("subgraph cluster") == 6
    feeds = {"image": floats(1, 3, 32, 32)}
    assert_outputs(
        gs.interpret(trace.at("end"))(feeds), oracle(SAMPLES["inception"].build(), feeds)
    )


def test_a_version_1_trace_keeps_its_vetoes_sources_and_islands():
    trace = gs.open_trace(DATA / "version-1-lowered.gstrace")
    assert [step.veto for step in trace.steps if step.veto] == [
        "merge:conv+relu",
        "conv-activation:conv+relu",
    ]
    assert trace.steps[-1].source.file == "graphscope/backends/numpy_rules.py"
    assert gs.to_dot(trace.at("end")).count("subgraph cluster") == 2
    y = gs.interpret(trace.at("end"))({"x": np.float32([[[8, 1, 3]]])})["y"]
    assert y.tolist() == [[[-2, 0]]]  # -Relu(Conv(x, [0.5, -2]))


@pytest.mark.parametrize("name", ["float16-device", "failed-plugin", "openvino"])
def test_a_trace_of_the_first_release_opens_whole(name, cli, tmp_path):
    """Saved again it is the same to the byte, fingerprints included, so nothing was dropped."""
    stored = DATA / f"released/{name}.gstrace.gz"
    gs.open_trace(stored).save(tmp_path / "again.gstrace")
    assert (tmp_path / "again.gstrace").read_bytes() == gzip.decompress(stored.read_bytes())
    assert cli("log", stored).code == (3 if name == "failed-plugin" else 0)
