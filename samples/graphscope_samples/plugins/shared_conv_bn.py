"""Planted bug: BatchNorm is folded into a Conv whose result something else reads too."""

import numpy as np

import graphscope as gs


@gs.graph_pass("careless-conv-bn", stage="prepare")
def careless_conv_bn(ed: gs.Editor) -> None:
    """Fold each BatchNorm into the Conv before it."""
    for norm in (op for op in ed.ops() if op.kind == "BatchNormalization"):
        conv = ed.graph.producer(norm.inputs[0])
        tensors = [ed.graph.constant(value) for value in (*conv.inputs[1:], *norm.inputs[1:])]
        arrays = [tensor.array() for tensor in tensors if tensor]
        if conv.kind != "Conv" or len(arrays) != 5:
            continue
        w, scale, shift, mean, variance = arrays
        factor = scale / np.sqrt(variance + np.float32(norm.attr("epsilon", 1e-5)))
        with ed.step("fold", conv, norm):
            b = ed.builder(conv)
            weights = b.const(w * factor[:, None, None, None]), b.const(shift - mean * factor)
            folded = b.op("Conv", conv.inputs[0], *weights, **conv.attrs)
            ed.replace(norm.outputs[0], folded)
            ed.remove(norm)
            ed.replace(conv.outputs[0], folded)  # as if the weights had been changed in place
            ed.remove(conv)


plugin = gs.Plugin(api=1, passes=[careless_conv_bn])
