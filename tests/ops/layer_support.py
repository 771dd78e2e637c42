"""Runs one layer, in graphscope and in OpenVINO."""

from functools import cache

import numpy as np
import onnx
from onnx import helper

from graphscope.ops.layers import LAYERS
from graphscope.testing import parse


def graph_of(kind, operands, attrs, opset=17, results=1):
    """A graph of one layer, with operands x0, x1, ... and results y0, y1, ..."""
    inputs = [
        helper.make_tensor_value_info(f"x{n}", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for n, x in enumerate(operands)
    ]
    outputs = [helper.make_empty_tensor_value_info(f"y{n}") for n in range(results)]
    names = [[each.name for each in side] for side in (inputs, outputs)]
    node = helper.make_node(kind, *names, domain="graphscope", **attrs)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("graphscope", 1)]
    model = helper.make_model(helper.make_graph([node], "g", inputs, outputs), opset_imports=opsets)
    model.ir_version = 8
    return parse(onnx.printer.to_text(model))


def feeds_of(operands):
    return {f"x{n}": x for n, x in enumerate(operands)}


def run_layer(kind, operands, **attrs):
    """Our result for a layer, or the list of them if it has several."""
    frozen = {name: tuple(v) if isinstance(v, list) else v for name, v in attrs.items()}
    with np.errstate(all="ignore"):
        results = LAYERS[kind].from_attributes(frozen)(operands)
    return results if len(results) > 1 else results[0]


@cache
def _core():
    import openvino

    return openvino.Core()


def run_openvino(kind, operands, opset="opset1", constants=(), **attrs):
    """Run OpenVINO's op of this name, with attributes as OpenVINO spells them."""
    import openvino
    from openvino import opset13
    from openvino.utils.node_factory import NodeFactory

    inputs = [opset13.parameter(x.shape, x.dtype) for x in operands]
    arguments = [*inputs, *map(opset13.constant, constants)]
    node = NodeFactory(opset).create(kind, [each.output(0) for each in arguments], attrs)
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    compiled = _core().compile_model(openvino.Model(node.outputs(), inputs), "CPU", settings)
    results = list(compiled(list(operands)).to_tuple())
    return results if len(results) > 1 else results[0]


def assert_close(actual, expected, atol=1e-5):
    np.testing.assert_allclose(actual, expected, 1e-4, atol, strict=True)


def label(attrs):
    """A test id that lists the attributes."""
    return ",".join(f"{name}={value}" for name, value in attrs.items()).replace(" ", "") or "plain"
