"""A case without the names and the weights of a private model. Importing this imports onnx."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, TensorProto, helper, numpy_helper
from onnx.inliner import inline_local_functions

from graphscope.base.errors import GraphscopeError
from graphscope.formats.onnx.limits import all_nodes
from graphscope.ir.types import Array
from graphscope.verify.case import Case
from graphscope.verify.reduction import bodies
from graphscope.verify.search import smallest

_SETTING = 8  # elements. Integers no longer than this are axes and sizes, and stay.


def anonymise(case: Case, fails: Callable[[Case], bool]) -> tuple[Case, list[str]]:
    """As far as the fault survives it. Also gives what had to stay, in words."""

    def survives(candidate: Case) -> bool:
        try:
            return fails(candidate)
        except GraphscopeError:
            return False

    plain = replace(case, model=_plain(case.model), other=case.other and _plain(case.other))
    if survives(plain):
        case = plain
    renamed = _renamed(case)
    case, stayed = (renamed, []) if survives(renamed) else (case, ["all names"])
    stayed += dict.fromkeys(_beyond_reach(case.model))
    private = [name for name, data in _tensors(case) if _is_data(data)]
    # Two models would differ for no better reason than that their weights were replaced.
    needed = private if case.other else smallest(private, lambda k: survives(_scrambled(case, k)))
    stayed += [f"the values of {name}" for name in dict.fromkeys(needed)]
    return _scrambled(case, needed), stayed


def _plain(model: ModelProto) -> ModelProto:
    """With no functions, and with lists of numbers as tensors, all its data is within reach."""
    model = _copy(inline_local_functions(model) if model.functions else model)
    nodes = list(all_nodes(model.graph.node))
    for node in (node for node in nodes if node.op_type == "Constant"):
        for each in (each for each in node.attribute if each.floats or each.ints):
            data = np.array(each.floats, np.float32) if each.floats else np.array(each.ints)
            each.CopyFrom(helper.make_attribute("value", numpy_helper.from_array(data)))
    used = {"", "ai.onnx", *(node.domain for node in nodes)}
    for unused in [each for each in model.opset_import if each.domain not in used]:
        model.opset_import.remove(unused)
    return model


def _beyond_reach(model: ModelProto) -> Iterator[str]:
    if model.functions:
        yield "its local functions"
    if any(graph.sparse_initializer for graph in _graphs(model)):
        yield "its sparse weights"
    for node in (node for node in all_nodes(model.graph.node) if node.op_type == "Constant"):
        if {each.name for each in node.attribute} - {"value", "value_float", "value_int"}:
            yield f"the values of {node.output[0]}"


def _graphs(model: ModelProto) -> Iterator[GraphProto]:
    graphs = [model.graph]
    for graph in graphs:
        yield graph
        graphs += [body for node in graph.node for body in bodies(node)]


def _copy(model: ModelProto) -> ModelProto:
    copy = ModelProto(ir_version=model.ir_version, graph=model.graph, functions=model.functions)
    copy.opset_import.extend(model.opset_import)
    return copy


def _renamed(case: Case) -> Case:
    """Equal names stay equal, since a clash may be the fault."""
    names: dict[tuple[str, str], str] = {}

    def new(sort: str, name: str) -> str:
        return name and names.setdefault((sort, name), f"{sort}{len(names) + 1}")

    def rewritten(model: ModelProto) -> ModelProto:
        model = _copy(model)
        for graph in _graphs(model):
            graph.name = "graph"
            infos = (*graph.input, *graph.output, *graph.value_info)
            sparse = (t for each in graph.sparse_initializer for t in (each.values, each.indices))
            for each in (*infos, *graph.initializer, *sparse):
                each.name = new("t", each.name)
            for dim in (dim for each in infos for dim in each.type.tensor_type.shape.dim):
                if dim.dim_param:
                    dim.dim_param = new("d", dim.dim_param)
            for node in graph.node:
                node.name = new("op", node.name)
                for ports in (node.input, node.output):
                    ports[:] = [new("t", name) for name in ports]
                for attribute in (each for each in node.attribute if each.HasField("t")):
                    attribute.t.name = ""
            for message in (graph, *infos, *graph.node, *graph.initializer):
                message.ClearField("doc_string")
                message.ClearField("metadata_props")
        return model

    model, other = rewritten(case.model), case.other and rewritten(case.other)
    return Case(model, {new("t", k): data for k, data in case.feeds.items()}, case.standard, other)


def _stored(model: ModelProto) -> Iterator[tuple[str, TensorProto]]:
    for graph in _graphs(model):
        yield from ((tensor.name, tensor) for tensor in graph.initializer)
        for node in graph.node:
            yield from ((node.output[0], each.t) for each in node.attribute if each.HasField("t"))


def _tensors(case: Case) -> Iterator[tuple[str, Any]]:
    yield from case.feeds.items()
    yield from ((name, numpy_helper.to_array(tensor)) for name, tensor in _stored(case.model))


def _is_data(data: Any) -> bool:
    if not isinstance(data, np.ndarray):
        return True
    return data.size > (_SETTING if data.dtype == np.int64 else 1)


def _scrambled(case: Case, kept: Collection[str]) -> Case:
    random, model = np.random.RandomState(0), _copy(case.model)

    def noise(name: str, data: Any) -> Any:
        if name in kept or not _is_data(data):
            return data
        if isinstance(data, list):
            return [noise(name, each) for each in data]
        return _like(data, random)

    for name, tensor in _stored(model):
        data = numpy_helper.to_array(tensor)
        tensor.CopyFrom(numpy_helper.from_array(noise(name, data), tensor.name))
    return replace(case, model=model, feeds={k: noise(k, data) for k, data in case.feeds.items()})


def _like(data: Array, random: np.random.RandomState) -> Array:
    """Only its range is kept, so that a variance stays positive and an index within its table."""
    if data.dtype.kind in "OU":
        return np.full(data.shape, "a", object)
    finite = data[np.isfinite(data.astype(float))].astype(float)
    low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
    drawn = random.uniform(low, high, data.shape)
    return np.asarray(drawn if "float" in data.dtype.name else drawn.round()).astype(data.dtype)
