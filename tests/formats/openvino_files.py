"""IR files for the tests: current ones written by OpenVINO, and legacy ones written here."""

import itertools
from pathlib import Path

import numpy as np
import openvino as ov
import openvino.opset15 as ops
import pytest
from openvino.utils.node_factory import NodeFactory

import graphscope as gs
from graphscope.base.errors import WeightsError
from graphscope.ir.records import CONSTANT
from graphscope.ir.types import static_shape
from support import assert_outputs, floats

CORE = ov.Core()
PRECISIONS = {"float32": "FP32", "float16": "FP16", "int32": "I32"}


def f(*shape, low=-2, high=2):
    return floats(*shape, seed=sum(shape) + len(shape), low=low, high=high)


def i(*items, dtype=np.int64):
    return np.array(items, dtype)


def node(kind, *inputs, opset=15, **attrs):
    """Any op of any opset, with its attributes as the XML has them."""
    given = [
        x if isinstance(x, ov.Node | ov.Output) else ops.constant(np.asarray(x)) for x in inputs
    ]
    return NodeFactory(f"opset{opset}").create(kind, given, attrs)


def window(strides=(1, 1), before=(0, 0), after=(0, 0), dilations=(1, 1), auto_pad="explicit"):
    lists = dict(strides=strides, pads_begin=before, pads_end=after, dilations=dilations)
    return {name: list(each) for name, each in lists.items()} | {"auto_pad": auto_pad}


class Cases(dict):
    """Test cases by name: a function that builds the ops, and the arrays that it is given."""

    def add(self, name, *arrays):
        return lambda build: self.update({name: (build, arrays)})


def recurrent_weights(gates, *directions, biases=None):
    """W, R and B for 5 inputs and 3 cells."""
    w, r = f(*directions, gates * 3, 5) / 2, f(*directions, gates * 3, 3) / 2
    return w, r, f(*directions, (biases or gates) * 3)


def model_of(build, arrays, dynamic=False):
    """Inputs x0, x1, ... and outputs y0, y1, ... `build` gives a node, or a list of them."""
    inputs = [ops.parameter([-1] * a.ndim if dynamic else a.shape, a.dtype) for a in arrays]
    built = build(*inputs)
    built = built if isinstance(built, list) else [built]
    outputs = [
        y for each in built for y in (each.outputs() if isinstance(each, ov.Node) else [each])
    ]
    for stem, ports in (("x", [x.output(0) for x in inputs]), ("y", outputs)):
        for n, port in enumerate(ports):
            port.get_tensor().set_names({f"{stem}{n}"})
    return ov.Model(outputs, inputs)


def on_cpu(model, arrays):
    config = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    results = CORE.compile_model(model, "CPU", config)(list(arrays))
    return {f"y{n}": result.copy() for n, result in enumerate(results.to_tuple())}


def saved(model, folder, half=False):
    ov.save_model(model, path := Path(folder) / "model.xml", compress_to_fp16=half)
    return path


def feeds_of(arrays):
    return {f"x{n}": array for n, array in enumerate(arrays)}


def opaque_kinds(graph):
    return [op.kind for op in graph.ops() if op.domain == "openvino"]


def unsized(graph):
    values = (graph.value(v) for op in graph.ops() for v in op.outputs if v is not None)
    return [value.name for value in values if static_shape(value.shape) is None]


def needs_missing_weights(graph):
    try:
        for op in graph.store.ops.values():
            if op.is_a(CONSTANT):
                op.attrs["value"].array()
    except WeightsError:
        return True
    return False


def check_file(path, arrays, expected):
    """It runs on both hosts. With no .bin it keeps its shapes, and runs only if it needs none."""
    graph, feeds = gs.load(path), feeds_of(arrays)
    assert opaque_kinds(graph) == []
    assert_outputs(gs.compile(graph).run(feeds), expected, atol=1e-4)
    assert_outputs(gs.interpret(graph)(feeds), expected, atol=1e-4)
    path.with_suffix(".bin").unlink()
    bare = gs.load(path)
    assert opaque_kinds(bare) == []
    program = gs.compile(bare, backends=["numpy"], disable=["simplify"])
    shapes = [
        [each.value(op.inputs[0]).shape for op in each.outputs()] for each in (graph, program.graph)
    ]
    if not unsized(graph):
        assert shapes[0] == shapes[1]
    if needs_missing_weights(program.graph):
        with pytest.raises(WeightsError, match="--weights"):
            program.run(feeds)
    else:
        assert_outputs(program.run(feeds), expected, atol=1e-4)


class Legacy:
    """A legacy model. A port is (layer id, port id, shape)."""

    def __init__(self, version=5, precision="FP32"):
        self.version, self.precision = version, precision
        self.layers, self.edges, self.bin, self.extra = [], [], b"", ""

    def input(self, name, shape, precision=None):
        return self.add("Input", name, [], [shape], precision=precision)[0]

    def const(self, array):
        name, precision = f"const{len(self.layers)}", PRECISIONS[array.dtype.name]
        return self.add("Const", name, [], [array.shape], "", {"custom": array}, precision)[0]

    def add(self, type_, name, inputs, shapes, data="", blobs=None, precision=None):
        """`data` is written as `kernel=3,3 group=2`."""
        key, ids = len(self.layers), itertools.count(0, 2)

        def port(shape):
            dims = "".join(f"<dim>{size}</dim>" for size in shape)
            return (number := next(ids)), f'<port id="{number}">{dims}</port>'

        ins, outs = [port(each[2]) for each in inputs], [port(shape) for shape in shapes]
        for (layer, source, _), (number, _) in zip(inputs, ins, strict=True):
            ends = f'from-layer="{layer}" from-port="{source}" to-layer="{key}" to-port="{number}"'
            self.edges.append(f"<edge {ends}/>")
        attrs = " ".join('{}="{}"'.format(*word.split("=")) for word in data.split())
        stored = "".join(f"<{role} {self.range_of(a)}/>" for role, a in (blobs or {}).items())
        self.layers.append(
            f'<layer id="{key}" name="{name}" type="{type_}" '
            f'precision="{precision or self.precision}">\n<data {attrs}/>\n'
            f"<input>{''.join(text for _, text in ins)}</input>\n"
            f"<output>{''.join(text for _, text in outs)}</output>\n"
            f"<blobs>{stored}</blobs></layer>"
        )
        return [(key, number, shape) for (number, _), shape in zip(outs, shapes, strict=True)]

    def range_of(self, array):
        """Equal arrays share one."""
        if (data := array.tobytes()) not in self.bin:
            self.bin += data
        return f'offset="{self.bin.index(data)}" size="{len(data)}"'

    def text(self):
        layers, edges = "\n".join(self.layers), "\n".join(self.edges)
        return (
            f'<?xml version="1.0" encoding="UTF-8"?>\n<net name="test" version="{self.version}">\n'
            f"<layers>\n{layers}\n</layers>\n<edges>\n{edges}\n</edges>{self.extra}\n</net>\n"
        )

    def save(self, folder):
        (path := Path(folder) / "model.xml").write_text(self.text())
        path.with_suffix(".bin").write_bytes(self.bin)
        return path
