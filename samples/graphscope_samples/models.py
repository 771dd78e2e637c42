"""The sample models other than the detectors. Each function builds one, as ONNX."""

from __future__ import annotations

import numpy as np
import onnx.parser
from onnx import ModelProto, numpy_helper

from graphscope_samples.network import OPSET, Network


def inception() -> ModelProto:
    """One Inception block, arranged to show folds, rewrites, refusals, merges and a cycle."""
    net = Network("inception", seed=1)
    x = net.conv("conv1", "image", (3, 16), 3, stride=2)
    x = net.op("Relu", "relu1", net.batch_norm("bn1", x, 16))

    narrow = net.op("Relu", "relu2", net.conv("conv2", x, (16, 8), 1))
    wide = net.op("Relu", "relu3", net.conv("conv3", x, (16, 8), 1))
    wide = net.op("Relu", "relu4", net.batch_norm("bn4", net.conv("conv4", wide, (8, 16), 3), 16))
    # npu has no MaxPool, so this branch leaves the device and comes back: the cycle.
    pooled = net.op("Relu", "relu5", net.conv("conv5", net.max_pool("pool", x), (16, 8), 1))
    x = net.op("Concat", "concat", narrow, wide, pooled, axis=1)

    # The Conv's result has a second reader, so its BatchNorm cannot fold into it.
    x = net.conv("conv6", x, (32, 32), 1)
    x = net.op("Add", "add", net.batch_norm("bn6", x, 32), x)

    x = net.op("Identity", "copy", net.op("GlobalAveragePool", "gap", x))
    x = net.op("Reshape", "flat", x, net.constant("flat_shape", np.array([1, 32], np.int64)))
    weights = net.op("Transpose", "flip", net.weight("fc_w", 10, 32))
    net.op("Softmax", "scores", net.op("Gemm", "fc", x, weights, net.weight("fc_b", 10)))
    return net.model({"image": (1, 3, 32, 32)}, {"scores": (1, 10)})


def diamond() -> ModelProto:
    """Four ops in a diamond, with a MaxPool on one side that npu cannot run."""
    net = Network("diamond", seed=2)
    x = net.conv("conv", "image", (3, 4), 3)
    net.op("Add", "add", net.op("Relu", "relu", x), net.max_pool("pool", x))
    return net.model({"image": (1, 3, 8, 8)}, {"add": (1, 4, 8, 8)})


def resnet() -> ModelProto:
    """A small ResNet: a stem, two residual blocks and a classifier."""
    net = Network("resnet", seed=3)

    def conv_bn(tag: str, x: str, channels: tuple[int, int], size: int, stride: int = 1) -> str:
        x = net.conv(f"conv{tag}", x, channels, size, stride)
        return net.batch_norm(f"bn{tag}", x, channels[1])

    x = net.max_pool("pool", net.op("Relu", "relu0", conv_bn("0", "image", (3, 8), 3)), stride=2)
    for block, (channels, stride) in enumerate([((8, 8), 1), ((8, 16), 2)], start=1):
        y = net.op("Relu", f"relu{block}a", conv_bn(f"{block}a", x, channels, 3, stride))
        y = conv_bn(f"{block}b", y, (channels[1], channels[1]), 3)
        skip = x if stride == 1 else conv_bn(f"{block}s", x, channels, 1, stride)
        x = net.op("Relu", f"relu{block}b", net.op("Add", f"add{block}", y, skip))
    x = net.op("Flatten", "flat", net.op("GlobalAveragePool", "gap", x))
    net.op("Gemm", "logits", x, net.weight("fc_w", 10, 16), net.weight("fc_b", 10), transB=1)
    return net.model({"image": (1, 3, 32, 32)}, {"logits": (1, 10)})


def loop() -> ModelProto:
    """A recurrent cell in a Loop, with an If in its body and a dynamic batch dimension."""
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : {OPSET}]>
        loop (float[batch, 8] x) => (float[batch, 8] y)
        <int64 turns = {{5}}, float limit = {{2}}> {{
            [embed] start = MatMul(x, w_in)
            [recur] last = Loop(turns, , start) <body = cell (
                int64 turn, bool going, float[batch, 8] state
            ) => (bool again, float[batch, 8] next) {{
                [keep] again = Identity(going)
                [flip] w_t = Transpose(w_state)
                [mix] mixed = MatMul(state, w_t)
                [peak] peak = ReduceMax <keepdims = 0> (mixed)
                [test] large = Greater(peak, limit)
                [choose] next = If(large) <
                    then_branch = squash () => (float[batch, 8] squashed) {{
                        [squash] squashed = Tanh(mixed)
                    }},
                    else_branch = grow () => (float[batch, 8] grown) {{
                        [grow] grown = Add(mixed, start)
                    }}
                >
            }}>
            [gate] y = Sigmoid(last)
        }}""")
    random = np.random.RandomState(4)
    for name in ("w_in", "w_state"):
        weight = random.normal(0, 0.4, (8, 8)).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weight, name))
    return model


def deep() -> ModelProto:
    """A chain of 25 blocks, in exactly one of which each sample plugin's bug strikes."""
    net, x = Network("deep", seed=7), "image"
    for n in range(25):
        conv = net.conv(f"conv{n}", x, (4, 4), 3)
        y = net.op("Relu", f"relu{n}", net.batch_norm(f"bn{n}", conv, 4))
        factor = net.constant(f"factor{n}", np.float32(-0.3 if n == 9 else 0.3))
        y = net.conv(f"mix{n}", net.op("Mul", f"scale{n}", y, factor), (4, 4), 1)
        y = net.op("Add", "shared", y, conv) if n == 5 else y
        y = net.op("LeakyRelu", f"leaky{n}", y, alpha=0.2 if n == 20 else 0.01)
        terms = [x, net.op("Neg", f"neg{n}", y)]
        x = net.op("Add", f"add{n}", *(terms[::-1] if n == 14 else terms))
    return net.model({"image": (1, 4, 8, 8)}, {x: (1, 4, 8, 8)})
