"""A damaged file gives a result or an error that names it, and what loads can be compiled."""

import random

import numpy as np
import pytest

import graphscope as gs
from formats.mutations import damaged_bytes, damaged_words
from formats.openvino_files import Legacy, f, i
from graphscope.base.errors import CompileError
from support import DATA

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::graphscope.base.errors.GraphscopeWarning"),
]


def recorded(model, weights):
    paths = sorted((DATA / "layers").glob(f"*/model.{model}"))
    stored = (path.with_suffix(f".{weights}") for path in paths)
    return [
        (path.read_bytes(), other.read_bytes() if other.exists() else None)
        for path, other in zip(paths, stored, strict=True)
    ]


def nets():
    arrays = np.load(DATA / "caffe_layers.npz")
    cases = [key.rpartition("/")[0] for key in arrays if key.endswith("/prototxt")]
    return recorded("prototxt", "caffemodel") + [
        (str(arrays[f"{case}/prototxt"]).encode(), arrays[f"{case}/caffemodel"].tobytes())
        for case in cases
    ]


def legacy_ir():
    ir = Legacy()
    blobs = {"weights": f(4, 2, 3, 3), "biases": f(4)}
    x = ir.input("x", (1, 2, 6, 6))
    y = ir.add("Convolution", "conv", [x], [(1, 4, 4, 4)], "kernel=3,3 output=4 group=1", blobs)
    y = ir.add("Pooling", "pool", y, [(1, 4, 2, 2)], "kernel=2,2 strides=2,2 pool-method=avg")
    y = ir.add("Split", "split", y, [(1, 1, 2, 2), (1, 3, 2, 2)], "axis=1")
    y = ir.add("Concat", "join", y[::-1], [(1, 4, 2, 2)], "axis=1")
    y = ir.add("Reshape", "flat", [*y, ir.const(i(1, 16, dtype="i"))], [(1, 16)])
    ir.add("FullyConnected", "fc", y, [(1, 2)], "out-size=2", {"weights": f(2, 16)})
    ir.extra = "<pre-process>" + '<channel><mean value="1"/></channel>' * 2 + "</pre-process>"
    return [(ir.text().encode(), ir.bin)]


FORMATS = {
    "caffe": (nets, "model.prototxt", "model.caffemodel"),
    "current": (lambda: recorded("xml", "bin"), "model.xml", "model.bin"),
    "legacy": (legacy_ir, "model.xml", "model.bin"),
}


def loads(path):
    try:
        graph = gs.load(path)
    except gs.GraphscopeError as error:
        assert str(path.parent / "model.") in str(error)
        assert "\n" not in str(error) and "MemoryError" not in str(error)
        return False
    try:
        gs.compile(graph, backends=["numpy"])
    except gs.GraphscopeError as error:
        assert not isinstance(error, CompileError)
    return True


@pytest.mark.parametrize("damage", ["bytes", "words", "weights"])
@pytest.mark.parametrize("name", FORMATS)
def test_damage_gives_a_result_or_names_the_file(name, damage, tmp_path):
    make, model_name, weights_name = FORMATS[name]
    samples = [sample for sample in make() if sample[1] or damage != "weights"]
    outcomes = set()
    for seed in range(200 if damage == "words" else 80):
        rng, folder = random.Random(seed), tmp_path / str(seed)
        model, weights = rng.choice(samples)
        if damage == "words":
            model = damaged_words(model.decode(), rng, rng.choice(samples)[0].decode()).encode()
            weights = rng.choice([weights, None])
        elif damage == "bytes":
            model = damaged_bytes(model, rng)
        else:
            weights = damaged_bytes(weights, rng)
        folder.mkdir()
        (folder / model_name).write_bytes(model)
        if weights is not None:
            (folder / weights_name).write_bytes(weights)
        outcomes.add(loads(folder / model_name))
    assert outcomes == {True, False}


@pytest.mark.parametrize("name", ["caffe", "current"])
def test_the_smallest_model_is_refused_wherever_it_is_cut(name, tmp_path):
    make, model_name, _ = FORMATS[name]
    model = min((model for model, _ in make()), key=len).rstrip()
    for size in range(len(model)):
        (path := tmp_path / model_name).write_bytes(model[:size])
        assert not loads(path), f"cut at byte {size}"
