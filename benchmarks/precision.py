"""Time the analysis of a conversion as the model deepens, beside ONNX Runtime's own debugger."""

import logging
import math
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from harness import medians, report, timed
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization import qdq_loss_debug

import graphscope as gs

WIDTH, ROWS = 64, 40
SHALLOW, DEEP = 25, 100  # blocks, of 11 ops each


def residual_blocks(count: int) -> onnx.ModelProto:
    """Blocks of a norm and two layers. In the third, one channel is far larger than the rest."""
    random, nodes, weights = np.random.default_rng(0), [], {"eps": np.float32(1e-5)}

    def op(kind: str, *inputs: str, **attributes: object) -> str:
        nodes.append(
            helper.make_node(kind, inputs, [f"t{len(nodes)}"], f"n{len(nodes)}", **attributes)
        )
        return nodes[-1].output[0]

    x = "x"
    for block in range(count):
        up, down = (random.normal(0, WIDTH**-0.5, (WIDTH, WIDTH)).astype("f") for _ in range(2))
        gain = np.ones(WIDTH, "f")
        if block == 2:
            gain[0], up[0] = 300, up[0] / 300
        weights |= {f"gain{block}": gain, f"up{block}": up, f"down{block}": down}
        weights[f"damp{block}"] = np.float32(1 if block == 2 else count**-0.5)
        size = op("Sqrt", op("Add", op("ReduceMean", op("Mul", x, x), axes=[-1]), "eps"))
        hidden = op(
            "Tanh", op("MatMul", op("Mul", op("Div", x, size), f"gain{block}"), f"up{block}")
        )
        x = op("Add", x, op("Mul", op("MatMul", hidden, f"down{block}"), f"damp{block}"))
    ends = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [ROWS, WIDTH])] for name in ("x", x)
    )
    tensors = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, "blocks", *ends, tensors)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


class Reader(quantization.CalibrationDataReader):
    def __init__(self, feeds: dict[str, np.ndarray]) -> None:
        self.batches = iter([feeds])

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.batches, None)


def with_loss_debug(original: Path, quantised: Path, feeds: dict[str, np.ndarray]) -> None:
    """Measure each tensor's noise, which is all that `qdq_loss_debug` does."""
    activations = []
    for path in (quantised, original):
        qdq_loss_debug.modify_model_output_intermediate_tensors(
            path, probe := path.with_stem("probe")
        )
        activations.append(qdq_loss_debug.collect_activations(str(probe), Reader(feeds)))
    qdq_loss_debug.compute_activation_error(qdq_loss_debug.create_activation_matching(*activations))


def with_graphscope(original: Path, quantised: Path, feeds: dict[str, np.ndarray]) -> None:
    answer = gs.verify(gs.load(original), against=gs.load(quantised), inputs=feeds).to_dict()
    assert answer["cause"] == "outlier" and answer["keep"] == ["n28"], answer


def time_both(blocks: int) -> list[float]:
    feeds = {"x": np.random.default_rng(1).normal(size=(ROWS, WIDTH)).astype("f")}
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "original.onnx"), Path(folder, "quantised.onnx")
        onnx.save(residual_blocks(blocks), files[0])
        quantization.quantize_static(*files, Reader(feeds), op_types_to_quantize=["MatMul"])
        tools = (partial(tool, *files, feeds) for tool in (with_graphscope, with_loss_debug))
        return medians(3, *(lambda tool=tool: timed(tool)[0] for tool in tools))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    (shallow, _), (deep, peer) = time_both(SHALLOW), time_both(DEEP)
    power = math.log(deep / shallow, DEEP / SHALLOW)
    met = [
        report(
            "growth of a conversion's analysis, as a power of the ops",
            power,
            f"{shallow:.1f} s, then {deep:.1f} s",
            most=1.4,
        ),
        report(
            f"that over qdq_loss_debug, {11 * DEEP:,} ops",
            deep / peer,
            f"against {peer:.2f} s",
            most=20,
        ),
    ]
    sys.exit(not all(met))
