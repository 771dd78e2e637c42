"""Weights that a compiler's snapshots refer to, in place of holding a copy of each.

ONNX Runtime leaves an external tensor where it is, unless it changes it. So a snapshot's reference
stands for the source model's own tensor, which need not be written, read or hashed again.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType

import onnx
from onnx.external_data_helper import set_external_data, uses_external_data

from graphscope.base.errors import reraise
from graphscope.external.compiler_process import CompilerProcess, is_binary_onnx
from graphscope.ir.graph import Graph
from graphscope.ir.records import CONSTANT, ROOT
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import byte_size
from graphscope.process.child import NO_ROOM_ADVICE

_MIN_MODEL_BYTES, _MIN_TENSOR_BYTES = 1 << 20, 1 << 14  # smaller ones are cheap to copy
_ALIGNMENT = 4096


class SharedWeights:
    """`model` is the file to give the compiler: the source's, or a copy with its weights apart."""

    def __init__(self, process: CompilerProcess, graph: Graph, model: Path) -> None:
        self.model, self._by_place = model, dict[object, Tensor]()
        is_large = sum(byte_size(each.type) or 0 for each in graph.tensors()) > _MIN_MODEL_BYTES
        if not (process.adapter.keeps_external_data and is_large and is_binary_onnx(model)):
            return
        constants = [op for op in graph.members(ROOT) if op.is_a(CONSTANT)]
        counts = Counter(op.name for op in constants)
        named = {op.name: op.attrs["value"] for op in constants if counts[op.name] == 1}
        proto = onnx.ModelProto.FromString(model.read_bytes())
        tensors = [each for each in proto.graph.initializer if each.name in named]
        has_data_files = graph.source.files[1:] or any(map(uses_external_data, tensors))
        if not has_data_files:
            self.model = process.new_path(".onnx")
            with reraise(f"{process.folder.parent}: {NO_ROOM_ADVICE[:-1]}", OSError):
                _move_out(tensors, self.model.with_suffix(".data"))
                self.model.write_bytes(proto.SerializeToString())
        self._by_place = {
            _place(each): named[each.name] for each in tensors if uses_external_data(each)
        }

    def restore(self, proto: onnx.ModelProto, snapshot: Graph) -> Graph:
        """Put the source's tensors into the graph that was read from a snapshot, and return it."""
        external = (each for each in proto.graph.initializer if uses_external_data(each))
        known = {each.name: self._by_place.get(_place(each)) for each in external}
        for op in snapshot.members(ROOT) if known else ():
            if op.is_a(CONSTANT) and (tensor := known.get(op.name)):
                attrs = MappingProxyType({"value": _reshaped(tensor, op.attrs["value"].shape)})
                snapshot.store.write("op", op.id, replace(op, attrs=attrs))
        return snapshot


def _move_out(tensors: list[onnx.TensorProto], path: Path) -> None:
    """Move the data of the larger tensors into a file."""
    with path.open("wb") as file:
        for tensor in tensors:
            if len(data := tensor.raw_data) >= _MIN_TENSOR_BYTES:
                tensor.raw_data = b"\0"  # onnx asks only that there is some
                set_external_data(
                    tensor, path.name, file.seek(-file.tell() % _ALIGNMENT, 1), len(data)
                )
                tensor.ClearField("raw_data")
                file.write(data)


def _place(tensor: onnx.TensorProto) -> object:
    fields = {entry.key: entry.value for entry in tensor.external_data}
    return fields.get("location"), fields.get("offset", "0"), tensor.data_type


def _reshaped(tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
    if shape == tensor.shape:
        return tensor
    return Tensor(tensor.dtype, shape, lambda: tensor.array().reshape(shape))
