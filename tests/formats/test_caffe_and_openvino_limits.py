"""What a stranger's net or IR may ask for, and where its weights may lie."""

import os
import tracemalloc

import numpy as np
import pytest

import graphscope as gs
from formats.openvino_files import Legacy, f, i
from graphscope.base.errors import GraphscopeWarning, WeightsError
from support import assert_outputs, caffemodel

pytestmark = pytest.mark.filterwarnings("error::graphscope.base.errors.GraphscopeWarning")

X, W = f(1, 3), f(2, 3)
HUGE = 2**31


def net(dims, *layers):
    return f'input: "x" input_shape {{ dim: {list(dims)} }}\n' + "\n".join(layers)


def layer(type_, settings="", bottoms="x", top="y"):
    wires = " ".join(f'bottom: "{each}"' for each in bottoms)
    return f'layer {{ name: "{top}" type: "{type_}" {wires} top: "{top}" {settings} }}'


def dense(outputs):
    settings = f"inner_product_param {{ num_output: {outputs} bias_term: false }}"
    return layer("InnerProduct", settings)


def caffe_files(folder, weights=W):
    (path := folder / "model.prototxt").write_text(net((1, weights.shape[1]), dense(len(weights))))
    (stored := folder / "model.caffemodel").write_bytes(caffemodel({"y": [weights]}))
    return path, stored


def ir_files(folder, weights=W):
    legacy, (outputs, width) = Legacy(), weights.shape
    x, data = legacy.input("x", (1, width)), f"out-size={outputs}"
    legacy.bin = b"odd"  # so that no blob starts on a page
    legacy.add("FullyConnected", "y", [x], [(1, outputs)], data, {"weights": weights})
    return legacy.save(folder), folder / "model.bin"


@pytest.fixture(params=[caffe_files, ir_files])
def write(request, tmp_path):
    (folder := tmp_path / "Mes modèles (2)").mkdir()
    return lambda *weights: request.param(folder, *weights)


def moved_behind_a_link(path, target):
    target.parent.mkdir(exist_ok=True)
    path.symlink_to(path.rename(target))


def assert_runs(graph):
    assert_outputs(gs.interpret(graph)({"x": X}), {"y": X @ W.T})


def test_weights_that_link_out_of_the_folder_are_read_only_when_named(write, tmp_path):
    model, weights = write()
    moved_behind_a_link(weights, tmp_path / "private")
    with pytest.warns(GraphscopeWarning, match=f"{weights.name}: it links to outside.*--weights"):
        graph = gs.load(model)
    with pytest.raises(WeightsError, match="links to outside the model's folder.*--weights"):
        gs.interpret(graph)({"x": X})
    with pytest.raises(gs.GraphscopeError, match="links to outside"):
        gs.load(model, weights=model.parent)
    gs.record(gs.load(model, weights=weights)).save(tmp_path / "t.gstrace")
    assert_runs(gs.open_trace(tmp_path / "t.gstrace").at("start"))


def test_a_link_within_the_folder_is_followed(write):
    model, weights = write()
    moved_behind_a_link(weights, model.parent / "store" / "1")
    assert_runs(gs.load(model))


def test_a_download_cache_links_both_files_into_one_folder(write, tmp_path):
    model, weights = write()
    moved_behind_a_link(model, tmp_path / "blobs" / "1")
    moved_behind_a_link(weights, tmp_path / "blobs" / "2")
    assert_runs(gs.load(model))


def test_a_linked_model_does_not_open_the_folders_under_its_target(write, tmp_path):
    model, weights = write()
    moved_behind_a_link(model, tmp_path / "1")
    moved_behind_a_link(weights, tmp_path / "private" / "2")
    with pytest.warns(GraphscopeWarning, match="links to outside"):
        gs.load(model)


def test_weights_may_be_named_by_their_folder(write, tmp_path):
    model, weights = write()
    weights.rename(tmp_path / weights.name)
    assert_runs(gs.load(model, weights=tmp_path))


def test_a_pipe_is_not_waited_for(write, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(gs.GraphscopeError, match="pipe: this is a pipe"):
        gs.load(write()[0], weights=tmp_path / "pipe")


def test_a_large_blob_is_mapped(write):
    weights = f(2, 1 << 21)
    graph = gs.load(write(weights)[0])
    tracemalloc.start()
    array = graph.constant(graph.op("y").inputs[1]).array()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < weights.nbytes / 10
    np.testing.assert_array_equal(array, weights)


def test_weights_that_are_cut_after_loading_are_an_error(write):
    model, weights = write()
    graph = gs.load(model)
    weights.write_bytes(weights.read_bytes()[:-4])
    with pytest.raises(WeightsError, match="now ends before the weights of layer 'y'"):
        gs.interpret(graph)({"x": X})


PRIORS = "prior_box_param { fixed_size: 4 density: 1e6 }"
GREEDY_NETS = {
    "input": (net([HUGE, HUGE], layer("ReLU")), "over the limit of 64 GiB"),
    "empty input": (net([0, HUGE, HUGE], layer("ReLU")), "over the limit of 64 GiB"),
    "rank": (net([1] * 65, layer("ReLU")), "65 axes, and the limit is 64"),
    "num_output": (net([1, 99], dense(HUGE)), "line 2: layer 'y'.*over the limit"),
    "negative": (net([1, 3], dense(-2)), "layer 'y'.*negative size -2×3"),
    "tiles": (net([1, 99], layer("Tile", f"tile_param {{ tiles: {HUGE} }}")), "over the limit"),
    "channels": (net([1, HUGE], layer("BatchNorm")), "layer 'y'.*table of 4,294,967,296"),
    "priors": (net([1] * 4, layer("PriorBox", PRIORS, "xx")), "over 1,000 boxes a cell"),
    "name": (net([1], layer("ReLU", top="y" * 4097)), "name has over 4,096 characters"),
    "field": (net([1], layer("Mine", "a" * 4097 + ": 1")), "line 2: .* a field's name"),
    "inputs": (net([1], 'layer { type: "Input" top: "x" }'), "'x' is declared twice"),
    "layers": ("layer{}" * 1_000_001, "more than 1,000,000 ops"),
}


@pytest.mark.parametrize("name", GREEDY_NETS)
def test_a_net_past_a_limit_is_refused(name, tmp_path):
    text, message = GREEDY_NETS[name]
    (tmp_path / "m.prototxt").write_text(text)
    with pytest.raises(gs.GraphscopeError, match=f"m.prototxt.*{message}"):
        gs.load(tmp_path / "m.prototxt")


def test_unrolling_is_limited_for_the_whole_net(tmp_path):
    settings = "recurrent_param { num_output: 2 }"
    short = 'layer { type: "Input" top: "s" input_param { shape { dim: [2, 1, 1] } } }'
    cells = layer("LSTM", settings, "ss", "a"), layer("LSTM", settings, "xx", "b")
    (tmp_path / "m.prototxt").write_text(net([4095, 1, 1], short, *cells))
    graph = gs.load(tmp_path / "m.prototxt")
    assert [op.domain for op in graph.ops() if op.kind == "LSTM"] == ["", "", "caffe"]


def test_ops_that_layers_expand_to_are_counted(tmp_path, monkeypatch):
    monkeypatch.setattr("graphscope.formats.layered.net.MAX_OPS", 20)
    product = layer("Eltwise", "eltwise_param { operation: PROD }", "x" * 30)
    (tmp_path / "m.prototxt").write_text(net([1], product))
    with pytest.raises(gs.GraphscopeError, match="layer 'y'.*the model has more than"):
        gs.load(tmp_path / "m.prototxt")


def ir(type_, shapes, data="", out=(1,), version=5):
    legacy = Legacy(version)
    inputs = [legacy.input(f"x{n}", shape) for n, shape in enumerate(shapes)]
    legacy.add(type_, "y", inputs, [out], data)
    return legacy.text()


SMALL_IR = ir("ReLU", [(1,)])
GREEDY_IRS = {
    "input": (ir("ReLU", [(HUGE, HUGE)]), "layer 'x0'.*over the limit of 64 GiB"),
    "port": (ir("Custom", [(1,)], out=(HUGE, HUGE)), "layer 'y'.*over the limit"),
    "rank": (ir("Custom", [(1,)], out=(1,) * 65), "layer 'y'.*65 axes"),
    "tiles": (ir("Tile", [(99,)], f"axis=0 tiles={HUGE}"), "layer 'y'.*over the limit"),
    "repeats": (ir("Tile", [(1,), (HUGE,)], version=11), "too many for sizes"),
    "target": (ir("Broadcast", [(1,), (HUGE,)]), "too many for sizes"),
    "batch": (ir("Gather", [(1,)] * 3, f"batch_dims={HUGE}", version=11), "batch_dims does not"),
    "points": (ir("GatherND", [(1,)] * 2, "batch_dims=-3", version=11), "batch_dims does not"),
    "window": (ir("Norm", [(1,) * 4], f"local_size={HUGE}"), "layer 'y'.*from 1 to 4,096"),
    "cells": (
        ir("RNNCell", [(1, 1)] * 2 + [(HUGE, 1), (1, HUGE)], version=11),
        "not fit 2147483648 cells",
    ),
    "priors": (ir("PriorBox", [(1,) * 4] * 2, "fixed_size=4 density=1e6"), "1,000 boxes a cell"),
    "nesting": (SMALL_IR.replace("<edges>", "<a>" * 64), r"line \d+: its elements nest over 64"),
    "layers": ("<net>" + "<layer/>" * 1_000_001, "more than 1,000,000 ops"),
    "defaults": (
        SMALL_IR.replace("<net ", '<!DOCTYPE net [<!ATTLIST dim a CDATA "b">]><net '),
        "attribute lists",
    ),
    "outer entity": (
        SMALL_IR.replace("<net ", '<!DOCTYPE net [<!ENTITY a SYSTEM "m.bin">]><net '),
        "XML entities",
    ),
}


@pytest.mark.parametrize("name", GREEDY_IRS)
def test_an_ir_past_a_limit_is_refused(name, tmp_path):
    text, message = GREEDY_IRS[name]
    (tmp_path / "m.xml").write_text(text)
    with pytest.raises(gs.GraphscopeError, match=f"m.xml.*{message}"):
        gs.load(tmp_path / "m.xml")


def test_a_one_hot_of_any_depth_does_not_fill_the_memory(tmp_path):
    legacy = Legacy(11)
    x, depth = legacy.input("x", (1,)), legacy.const(i(10**9, dtype="i"))
    legacy.add("OneHot", "y", [x, depth, x, x], [(1, 10**9)], "axis=1")
    with pytest.raises(gs.GraphscopeError, match="layer 'y'.*table of 1,000,000,000 numbers"):
        gs.load(legacy.save(tmp_path))
