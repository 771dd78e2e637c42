"""Ops and islands as ONNX models, for the backends whose runtimes read those."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from graphscope.base.errors import GraphscopeError
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op, Value
from graphscope.ir.types import Array, Type
from graphscope.ops.layers import LAYERS
from graphscope.ops.own import is_own

if TYPE_CHECKING:
    from onnx import ModelProto


def exported_layers() -> set[str]:
    """Those of our layers that are exported as functions, which any such runtime can run."""
    from graphscope.ops.expansions import has_expansion

    return set(filter(has_expansion, LAYERS))


def lone_model(
    graph: Graph, op: Op, operands: Mapping[int, Type | Array], ir_version: int
) -> ModelProto:
    """The op alone, to ask a runtime whether it loads. `operands` are by position: the type of an
    input, or the data of a constant. It holds no names, so like ops give equal bytes."""
    from onnx import helper, numpy_helper

    from graphscope.ops import proto
    from graphscope.ops.expansions import Functions

    node, functions = proto.lone_node(graph, replace(op, name="")), Functions(graph)
    if is_own(op):
        node.op_type = functions.name_for(op)
    inputs, constants = [], []
    for position, operand in operands.items():
        if isinstance(operand, Type):
            inputs.append(helper.make_value_info(f"i{position}", proto.type_to_proto(*operand)))
        else:
            constants.append(numpy_helper.from_array(operand, f"i{position}"))
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    model = helper.make_model(
        helper.make_graph([node], "probe", inputs, outputs, constants),
        opset_imports=proto.opset_protos(graph),
        ir_version=ir_version,
    )
    functions.add_to(model)
    return model


def retyped(island: Graph, types: Mapping[int, Type]) -> Graph:
    """A copy with these types, by value id, and with no shapes on the results of its ops."""
    graph = island.copy()
    # In bodies too, or a runtime would reject a branch that these sizes never take.
    results = (graph.value(v) for op in graph.ops() for v in op.outputs if v is not None)
    for key, type_ in {**{v.id: Type(v.dtype) for v in results}, **types}.items():
        graph.store.write("value", key, Value(key, graph.value(key).name, *type_))
    return graph


@contextmanager
def exported(graph: Graph) -> Iterator[ModelProto | Path]:
    """The model; or, if its weights are too large for one message, a file for the time being."""
    from graphscope.formats.onnx.writer import model_from_graph, needs_external_data, save_model

    if not needs_external_data(graph):
        yield model_from_graph(graph)
        return
    with tempfile.TemporaryDirectory(prefix="graphscope-", ignore_cleanup_errors=True) as folder:
        save_model(graph, Path(folder, "island.onnx"))
        yield Path(folder, "island.onnx")


@contextmanager
def blaming(runtime: str, error_text: Callable[[Exception], str]) -> Iterator[None]:
    """Turn a runtime's own exceptions into one of ours."""
    try:
        yield
    except GraphscopeError:
        raise
    except Exception as error:  # a runtime's exception types share no base of their own
        raise GraphscopeError(f"{runtime} failed: {error_text(error)}.") from None
