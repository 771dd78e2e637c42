"""Builds a Llama-style decoder from its configuration, with seeded weights in a file beside it."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

LAYERS, WIDTH, HEADS, HIDDEN, WORDS = 24, 1280, 20, 3456, 32_000
HEAD = WIDTH // HEADS


class _Builder:
    """Adds nodes whose names are paths of modules, as torch's exporter writes them."""

    def __init__(self, data: BinaryIO, dtype: str) -> None:
        self.data, self.dtype = data, np.dtype(dtype)
        self.type = helper.np_dtype_to_tensor_dtype(self.dtype)
        self.nodes: list[onnx.NodeProto] = []
        self.tensors: list[TensorProto] = []
        self.random = np.random.default_rng(0)

    def op(self, module: str, kind: str, *operands: object, **attributes: object) -> str:
        name = f"{module}/{kind}_{len(self.nodes)}"
        inputs = [each if isinstance(each, str) else self.constant(each) for each in operands]
        self.nodes.append(helper.make_node(kind, inputs, [f"{name}_output"], name, **attributes))
        return f"{name}_output"

    def constant(self, value: object) -> str:
        array = np.asarray(value)
        array = array.astype(self.dtype) if array.dtype == np.float64 else array
        self.tensors.append(numpy_helper.from_array(array, f"constant_{len(self.tensors)}"))
        return self.tensors[-1].name

    def weight(self, module: str, rows: int, columns: int) -> str:
        array = self.random.random((rows, columns), np.float32) * 0.07 - 0.035
        tensor = TensorProto(name=f"{module}.weight", data_type=self.type, dims=array.shape)
        tensor.data_location, offset = TensorProto.EXTERNAL, self.data.tell()
        length = self.data.write(array.astype(self.dtype, copy=False))
        place = {"location": Path(self.data.name).name, "offset": offset, "length": length}
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        self.tensors.append(tensor)
        return tensor.name

    def linear(self, module: str, x: str, rows: int, columns: int) -> str:
        return self.op(module, "MatMul", x, self.weight(module, rows, columns))

    def norm(self, module: str, x: str) -> str:
        wide = self.op(module, "Cast", x, to=TensorProto.FLOAT)
        mean = self.op(module, "ReduceMean", self.op(module, "Pow", wide, np.float32(2)), axes=[-1])
        size = self.op(module, "Sqrt", self.op(module, "Add", mean, np.float32(1e-6)))
        unit = self.op(module, "Cast", self.op(module, "Div", wide, size), to=self.type)
        return self.op(module, "Mul", unit, self.random.uniform(0.8, 1.2, WIDTH))

    def rotate(self, module: str, x: str, cos: str, sin: str) -> str:
        low = self.op(module, "Slice", x, [0], [HEAD // 2], [3])
        high = self.op(module, "Neg", self.op(module, "Slice", x, [HEAD // 2], [HEAD], [3]))
        turned = self.op(module, "Mul", self.op(module, "Concat", high, low, axis=3), sin)
        return self.op(module, "Add", self.op(module, "Mul", x, cos), turned)

    def attention(self, module: str, x: str, cos: str, sin: str, mask: str) -> str:
        parts = (self.linear(f"{module}/{name}_proj", x, WIDTH, WIDTH) for name in "qkv")
        heads = (self.op(module, "Reshape", each, [0, 0, HEADS, HEAD]) for each in parts)
        q, k, v = (self.op(module, "Transpose", each, perm=[0, 2, 1, 3]) for each in heads)
        q, k = (self.rotate(module, each, cos, sin) for each in (q, k))
        scores = self.op(module, "MatMul", q, self.op(module, "Transpose", k, perm=[0, 1, 3, 2]))
        scores = self.op(module, "Add", self.op(module, "Mul", scores, HEAD**-0.5), mask)
        mixed = self.op(module, "MatMul", self.op(module, "Softmax", scores, axis=-1), v)
        mixed = self.op(module, "Transpose", mixed, perm=[0, 2, 1, 3])
        joined = self.op(module, "Reshape", mixed, [0, 0, WIDTH])
        return self.linear(f"{module}/o_proj", joined, WIDTH, WIDTH)

    def mlp(self, module: str, x: str) -> str:
        gate, up = (self.linear(f"{module}/{n}_proj", x, WIDTH, HIDDEN) for n in ("gate", "up"))
        gate = self.op(f"{module}/act", "Mul", gate, self.op(f"{module}/act", "Sigmoid", gate))
        return self.linear(f"{module}/down_proj", self.op(module, "Mul", gate, up), HIDDEN, WIDTH)

    def decoder(self, ids: str, longest: int = 256) -> str:
        x = self.op("/model/embed", "Gather", self.weight("/model/embed", WORDS, WIDTH), ids)
        length = self.op("/model", "Shape", ids, start=1)
        angles = np.outer(range(longest), np.tile(1e4 ** -np.linspace(0, 1, HEAD // 2), 2))
        cos, sin = (self.op("/model", "Slice", f(angles), [0], length) for f in (np.cos, np.sin))
        square = self.op("/model", "Concat", length, length, axis=0)
        mask = self.op("/model", "Slice", np.triu(np.full((longest,) * 2, -1e4), 1), [0, 0], square)
        for layer in (f"/model/layers.{n}" for n in range(LAYERS)):
            normed = self.norm(f"{layer}/input_norm", x)
            x = self.op(layer, "Add", x, self.attention(f"{layer}/attn", normed, cos, sin, mask))
            x = self.op(layer, "Add", x, self.mlp(f"{layer}/mlp", self.norm(f"{layer}/norm", x)))
        logits = self.linear("/lm_head", self.norm("/model/norm", x), WIDTH, WORDS)
        return self.op("/lm_head", "Cast", logits, to=TensorProto.FLOAT)


def write_llama(path: Path, dtype: str) -> int:
    """Write the model in float32 or float16, and return the bytes of its weights."""
    with path.with_suffix(".data").open("wb") as data:
        builder = _Builder(data, dtype)
        builder.decoder("input_ids")
    builder.nodes[-1].output[0] = "logits"
    ids = helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["batch", "sequence"])
    logits = helper.make_tensor_value_info(
        "logits", TensorProto.FLOAT, ["batch", "sequence", WORDS]
    )
    graph = helper.make_graph(builder.nodes, "llama", [ids], [logits], builder.tensors)
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path
    )
    return path.with_suffix(".data").stat().st_size
