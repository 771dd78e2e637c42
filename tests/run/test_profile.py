"""`run --profile`: the time of each op, module and island."""

import onnx
import pytest

from support import floats, model

# One large product, among ops that ONNX Runtime expands into others.
TEXT = """g (float[256,256] x) => (float[256,256] y) {
    ["/small/HardSwish"] a = HardSwish(x)
    ["/large/MatMul"] b = MatMul(a, wide)
    ["/large/MatMul_1"] c = MatMul(b, tall)
    ["/small/Mish"] y = Mish(c)
}"""


@pytest.mark.parametrize("backend", ["onnxruntime", "numpy", "npu"])
def test_every_op_is_timed_and_the_largest_come_first(cli, backend):
    onnx.save(model(TEXT, opset=18, wide=floats(256, 8192), tall=floats(8192, 256)), "m.onnx")
    report = cli("run", "m.onnx", "--backend", backend, "--profile", "--json").json()
    assert sorted(op["kind"] for op in report["ops"]) == ["HardSwish", "MatMul", "MatMul", "Mish"]
    seconds = [op["seconds"] for op in report["ops"]]
    assert seconds == sorted(seconds, reverse=True) and seconds[-1] > 0
    assert [module["path"] for module in report["modules"]] == ["large", "small"]
    assert sum(module["seconds"] for module in report["modules"]) == pytest.approx(sum(seconds))


def test_each_island_has_its_bytes_and_a_profile_says_that_it_is_the_cpu(cli):
    islands = cli("run", "sample:diamond", "--profile", "--json").json()["islands"]
    assert sorted((i["id"], i["backend"], i["bytes_in"], i["bytes_out"]) for i in islands) == [
        (1, "npu", 768, 2048),
        (3, "onnxruntime", 1024, 1024),
        (4, "npu", 2048, 1024),
    ]
    assert (
        "npu is a profile, so these are CPU times" in cli("run", "sample:diamond", "--profile").out
    )
