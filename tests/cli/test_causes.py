"""A message blames what really went wrong."""

import resource

import numpy as np
import onnx
import pytest

from graphscope.draw.graphviz import images
from support import command, floats, model

HINT = "If the seeded inputs do not suit it"
FAILURES = {
    "a seeded size": (True, "g (float[n,m] x) => (y) { y = Reshape(x, sizes) }"),
    "a seeded integer": (True, "g (float[2] x, int64[1] s) => (y) { y = Reshape(x, s) }"),
    "a constant index": (False, "g (float[2] x) => (y) { y = GatherElements(x, sizes) }"),
    "a constant axis": (False, "g (float[n,2] x) => (y) { y = CumSum(x, five) }"),
    "a fixed axis": (False, "g (float[n,4] x) => (y) { y = Gather<axis = 1>(x, five) }"),
    "fixed shapes": (False, "g (float[n,2] x, float[n,3] z) => (y) { y = Add(x, z) }"),
    "memory": (False, "g (float[n] x) => (y) { y = Expand(x, huge) }"),
}


@pytest.mark.parametrize("verb", ["run", "verify"])
@pytest.mark.parametrize("cause", FAILURES)
def test_seeded_inputs_are_suspected_only_where_others_could_help(cause, verb, cli, tmp_path):
    suspected, text = FAILURES[cause]
    onnx.save(
        model(text, sizes=np.array([7, 7]), five=np.array(5), huge=np.array([2**44, 1])),
        tmp_path / "m.onnx",
    )
    result = cli(verb, "m.onnx")
    assert (result.code, HINT in result.err) == (2, suspected), result.err


def test_seeded_inputs_are_not_suspected_of_a_build_that_fails(cli, tmp_path):
    (tmp_path / "p.py").write_text("""
import graphscope as gs
def build(island):
    raise gs.GraphscopeError("no device is attached")
plugin = gs.Plugin(api=1, backends=[gs.Backend(name="usb", check=lambda *_: None, build=build)])""")
    onnx.save(model("g (float[n] x) => (y) { y = Neg(x) }"), tmp_path / "m.onnx")
    result = cli("run", "m.onnx", "--plugin", "p.py", "--backend", "usb")
    assert (result.code, result.err.endswith("no device is attached.\n")) == (2, True)


@pytest.mark.parametrize("compiler", ["onnxruntime", "onnxoptimizer"])
def test_a_full_temporary_folder_is_not_the_models_fault(compiler, tmp_path):
    text = "g (float[1,256] x) => (float[1,256] y) { i = Identity(x) y = MatMul(i, w) }"
    onnx.save(model(text, w=floats(256, 256)), tmp_path / "m.onnx")

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    env = {"TMPDIR": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    result = command(
        "log", tmp_path / "m.onnx", "--with", compiler, env=env, preexec_fn=limit_files
    )
    assert result.code == 2
    assert f"{tmp_path}: {compiler} cannot write there" in result.err and "TMPDIR" in result.err


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("os.kill(os.getpid(), 9)", "SIGKILL, as happens when memory runs out"),
        ("os.abort()", "SIGABRT"),
        ("sys.exit(1)", "exit code 1"),
        ("sys.exit('no layout')", "exit code 1: no layout"),
    ],
)
def test_a_font_warning_is_not_why_graphviz_ended(ending, cause, cli, monkeypatch):
    noise = "import os, sys; print('Fontconfig warning: no cache', file=sys.stderr, flush=True)"
    monkeypatch.setattr(images, "_CHILD", f"{noise}; {ending}")
    result = cli("dump", "sample:diamond", "--svg")
    assert (result.code, f"Graphviz failed ({cause});" in result.err) == (2, True)
