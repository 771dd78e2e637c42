"""Replacing the names, weights and inputs of a private model. Importing this imports onnx."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper
from onnx.inliner import inline_local_functions

from graphscope.base.bisection import minimise
from graphscope.base.errors import GraphscopeError
from graphscope.formats.onnx.limits import all_graphs, all_nodes
from graphscope.ir.types import Array
from graphscope.verification.case import ReproCase

_MAX_AXES = 8  # int64 tensors no longer than this are axes or sizes, and are kept


def anonymise(case: ReproCase, fails: Callable[[ReproCase], bool]) -> tuple[ReproCase, list[str]]:
    """Replace the names and data in `case`, as far as `fails` still holds for the result.

    Returns the new case, and a phrase for each thing that it still reveals.
    """

    def still_fails(candidate: ReproCase) -> bool:
        try:
            return fails(candidate)
        except GraphscopeError:
            return False

    model, other = _normalise(case.model), case.other and _normalise(case.other)
    if still_fails(normalised := replace(case, model=model, other=other)):
        case = normalised
    renamed = _replace_names(case)
    case, revealed = (renamed, []) if still_fails(renamed) else (case, ["all names"])
    revealed += dict.fromkeys(_irreplaceable_parts(case.model))
    needed = [name for name, data in _feeds_and_weights(case) if _is_private(data)]
    # Two models would differ for no better reason than that their weights were replaced.
    if not case.other:
        needed = minimise(needed, lambda kept: still_fails(_randomise(case, kept)))
    revealed += [f"the values of {name}" for name in dict.fromkeys(needed)]
    return _randomise(case, needed), revealed


def _normalise(model: ModelProto) -> ModelProto:
    """Inline functions and turn lists of numbers into tensors, so all data can be replaced."""
    model = _copy_without_metadata(inline_local_functions(model) if model.functions else model)
    nodes = list(all_nodes(model.graph.node))
    for node in (node for node in nodes if node.op_type == "Constant"):
        for each in (each for each in node.attribute if each.floats or each.ints):
            data = np.array(each.floats, np.float32) if each.floats else np.array(each.ints)
            each.CopyFrom(helper.make_attribute("value", numpy_helper.from_array(data)))
    used = {"", "ai.onnx", *(node.domain for node in nodes)}
    for unused in [each for each in model.opset_import if each.domain not in used]:
        model.opset_import.remove(unused)
    return model


def _irreplaceable_parts(model: ModelProto) -> Iterator[str]:
    """Yield a phrase for each part of the model that cannot be anonymised."""
    if model.functions:
        yield "its local functions"
    if any(graph.sparse_initializer for graph in all_graphs(model.graph)):
        yield "its sparse weights"
    for node in (node for node in all_nodes(model.graph.node) if node.op_type == "Constant"):
        if {each.name for each in node.attribute} - {"value", "value_float", "value_int"}:
            yield f"the values of {node.output[0]}"


def _copy_without_metadata(model: ModelProto) -> ModelProto:
    """Copy a model, leaving out its producer, doc string and properties."""
    copy = ModelProto(ir_version=model.ir_version, graph=model.graph, functions=model.functions)
    copy.opset_import.extend(model.opset_import)
    return copy


def _replace_names(case: ReproCase) -> ReproCase:
    """Give every node, tensor and dimension a numbered name, and clear doc strings.

    Equal names stay equal, since a clash may be the fault.
    """
    names: dict[tuple[str, str], str] = {}

    def alias(prefix: str, name: str) -> str:
        return name and names.setdefault((prefix, name), f"{prefix}{len(names) + 1}")

    def rename(model: ModelProto) -> ModelProto:
        model = _copy_without_metadata(model)
        for graph in all_graphs(model.graph):
            graph.name = "graph"
            infos = (*graph.input, *graph.output, *graph.value_info)
            sparse = (t for each in graph.sparse_initializer for t in (each.values, each.indices))
            for each in (*infos, *graph.initializer, *sparse):
                each.name = alias("t", each.name)
            for dim in (dim for each in infos for dim in each.type.tensor_type.shape.dim):
                if dim.dim_param:
                    dim.dim_param = alias("d", dim.dim_param)
            for node in graph.node:
                node.name = alias("op", node.name)
                for ports in (node.input, node.output):
                    ports[:] = [alias("t", name) for name in ports]
                for attribute in (each for each in node.attribute if each.HasField("t")):
                    attribute.t.name = ""
            for message in (graph, *infos, *graph.node, *graph.initializer):
                message.ClearField("doc_string")
                message.ClearField("metadata_props")
        return model

    model, other = rename(case.model), case.other and rename(case.other)
    feeds, *earlier = (
        {alias("t", k): x for k, x in each.items()} for each in (case.feeds, *case.earlier_feeds)
    )
    return ReproCase(model, feeds, case.settings, other, earlier)


def _stored_tensors(model: ModelProto) -> Iterator[tuple[str, TensorProto]]:
    """Yield each initializer and tensor attribute, with the name of the value it defines."""
    for graph in all_graphs(model.graph):
        yield from ((tensor.name, tensor) for tensor in graph.initializer)
        for node in graph.node:
            yield from ((node.output[0], each.t) for each in node.attribute if each.HasField("t"))


def _feeds_and_weights(case: ReproCase) -> Iterator[tuple[str, Any]]:
    """Yield the name and data of each input and stored tensor."""
    yield from case.feeds.items()
    for name, tensor in _stored_tensors(case.model):
        yield name, numpy_helper.to_array(tensor)


def _is_private(data: Any) -> bool:
    """Tell whether data must be replaced; scalars and short lists of axes or sizes need not."""
    if not isinstance(data, np.ndarray):
        return True
    return data.size > (_MAX_AXES if data.dtype == np.int64 else 1)


def _randomise(case: ReproCase, kept: Collection[str]) -> ReproCase:
    """Replace the private inputs and weights with random data, except those named in `kept`."""
    random, model = np.random.RandomState(0), _copy_without_metadata(case.model)

    def randomised(name: str, data: Any) -> Any:
        if name in kept or not _is_private(data):
            return data
        if isinstance(data, list):
            return [randomised(name, each) for each in data]
        return _random_like(data, random)

    for name, tensor in _stored_tensors(model):
        data = numpy_helper.to_array(tensor)
        tensor.CopyFrom(numpy_helper.from_array(randomised(name, data), tensor.name))
    feeds, *earlier = (
        {k: randomised(k, x) for k, x in each.items()} for each in (case.feeds, *case.earlier_feeds)
    )
    return replace(case, model=model, feeds=feeds, earlier_feeds=earlier)


def _random_like(data: Array, random: np.random.RandomState) -> Array:
    """Draw random data with the shape, dtype and range of `data`.

    The range is kept so that a variance stays positive and an index within its table.
    """
    if data.dtype.kind in "OU":
        return np.full(data.shape, "a", object)
    finite = data[np.isfinite(data.astype(float))].astype(float)
    low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
    drawn = random.uniform(low, high, data.shape)
    return np.asarray(drawn if "float" in data.dtype.name else drawn.round()).astype(data.dtype)
