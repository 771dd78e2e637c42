"""Running ops and graphs on numpy. Folding and the `numpy` backend both come through here."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np

from graphscope.base.errors import GraphscopeError, WeightsError, brief_error
from graphscope.ir.graph import Graph
from graphscope.ir.records import CONSTANT, ROOT, Op
from graphscope.ir.types import byte_size
from graphscope.ops.dialects import dialect_of
from graphscope.ops.kernels.table import bind_kernel
from graphscope.ops.runtime import control_flow
from graphscope.ops.runtime.batches import join_item_outputs, split_into_items
from graphscope.ops.runtime.op_timing import wanted_op_times
from graphscope.ops.schema import schema_of

# Arrays, but for the few ops on sequences (lists), maps (dicts) and optionals (None when empty).
Runner: TypeAlias = Callable[[Mapping[str, Any]], dict[str, Any]]
BoundOp: TypeAlias = Callable[[Sequence[Any]], Sequence[Any]]
_Binder: TypeAlias = Callable[[Graph, Op], BoundOp | None]


_KEPT_BYTES = 1 << 28


class NoKernel(GraphscopeError):
    """Neither we nor onnx's reference can compute this op."""


def interpret(graph: Graph) -> Runner:
    """A function that runs `graph` op by op on numpy: inputs by name in, outputs by name out."""
    return interpret_with(graph, lambda graph, op: None)


def interpret_with(graph: Graph, custom: _Binder) -> Runner:
    """Like `interpret`, but ask `custom` first for the kernel of each op, in any body."""
    body = _BodyRunner(graph, ROOT, custom)

    def run_item(inputs: Mapping[str, Any]) -> dict[str, Any]:
        operands = []
        for node in body.inputs:
            if node.name in inputs:
                operands.append(inputs[node.name])
            elif "default" in node.attrs:
                operands.append(node.attrs["default"].array())
            elif not graph.is_used(node.outputs[0]):
                operands.append(None)
            else:
                raise GraphscopeError(f"{graph.source.name}: input {node.name!r} was not given.")
        results = body.run({}, operands, wanted_op_times())
        return {node.name: result for node, result in zip(body.outputs, results, strict=True)}

    return lambda inputs: join_item_outputs(
        graph, [*map(run_item, split_into_items(graph, inputs))]
    )


def run_op(graph: Graph, op: Op, operands: Sequence[Any]) -> list[Any]:
    """Run one op on these operands, and return one result for each of its outputs."""
    return call_kernel(op, bind_op(graph, op), operands)


def has_kernel(graph: Graph, op: Op) -> bool:
    """Whether the interpreter can run the op itself, leaving aside the ops in its bodies.

    It needs no weights.
    """
    schema = schema_of(graph, op)
    if schema is not None and op.bodies:
        return control_flow.control_flow_kernel(op, schema.since_version) is not None
    try:
        bind_op(graph, op)
    except NoKernel:
        return False
    except WeightsError:
        pass  # an attribute's data is missing, which only running has to mind
    return True


def bind_op(graph: Graph, op: Op, custom: _Binder | None = None) -> BoundOp:
    """The op's kernel with its attributes applied; `custom` serves its bodies. Raises NoKernel."""
    schema = schema_of(graph, op)
    if schema is None:
        raise NoKernel(f"{op.qualified_kind} is not an op that we know")
    if op.bodies:
        return _bind_control_flow(graph, op, schema.since_version, custom)
    if layer_class := dialect_of(op).layer_class(op):
        return lambda operands: layer_class.from_attributes(op.attrs)(operands)
    if kernel := bind_kernel(op, schema.since_version):
        return kernel
    from graphscope.ops.runtime.reference_kernels import reference_kernel

    if kernel := reference_kernel(graph, op):
        return kernel
    raise NoKernel(f"there is no kernel for {op.qualified_kind} version {schema.since_version}")


def _bind_control_flow(graph: Graph, op: Op, version: int, custom: _Binder | None) -> BoundOp:
    """The kernel of an op with bodies, which takes its operands and then its captured values."""
    flow = control_flow.control_flow_kernel(op, version)
    if flow is None:
        raise NoKernel(f"there is no kernel for {op.qualified_kind} version {version}")
    bodies = {name: _BodyRunner(graph, body, custom) for name, body in op.bodies}
    count = len(op.operands)

    def run(operands: Sequence[Any]) -> Sequence[Any]:
        captured = dict(zip(op.captures, operands[count:], strict=True))
        bound = {
            name: control_flow.BoundBody(
                partial(body.run, captured),
                [graph.value(node.inputs[0]).type for node in body.outputs],
            )
            for name, body in bodies.items()
        }
        return flow(op, operands[:count], bound)

    return run


def call_kernel(op: Op, kernel: BoundOp, operands: Sequence[Any]) -> list[Any]:
    """Run a bound kernel, and return one result for each output. Errors name the op."""
    try:
        with np.errstate(all="ignore"):  # NaN and Inf are results like any other
            results = list(kernel(operands))
    except GraphscopeError:
        raise
    except Exception as error:
        raise GraphscopeError(f"{op.name} ({op.kind}) failed: {brief_error(error)}.") from error
    results += [None] * (len(op.outputs) - len(results))
    return [np.asarray(r) if isinstance(r, np.generic) else r for r in results[: len(op.outputs)]]


class _BodyRunner:
    """Runs one body op by op, with each kernel bound ahead of time."""

    def __init__(self, graph: Graph, body: int, custom: _Binder | None = None) -> None:
        self.inputs = graph.inputs(body)
        self.outputs = graph.outputs(body)
        nodes = graph.nodes(body)
        self._constants = {op.outputs[0]: op.attrs["value"] for op in nodes if op.is_a(CONSTANT)}
        ops = graph.ops(body)
        self._kernels = [
            (op, (custom and custom(graph, op)) or bind_op(graph, op, custom)) for op in ops
        ]
        self._use_counts = Counter(value for op in nodes for value in op.inputs)

    @cached_property
    def _weights(self) -> dict[int | None, Any]:
        """The constants' arrays by value id, kept so that external data is read only once.

        Beyond a limit they are left out, and read for each use.
        """
        sizes = accumulate(byte_size(each.type) or 0 for each in self._constants.values())
        kept = (
            value
            for value, total in zip(self._constants, sizes, strict=True)
            if total <= _KEPT_BYTES
        )
        return {value: self._constants[value].array() for value in kept}

    def _data(self, value: int | None, live: Mapping[int | None, Any]) -> Any:
        if value is None:
            return None
        return live[value] if value in live else self._constants[value].array()

    def run(
        self,
        captured: Mapping[int, Any],
        operands: Sequence[Any],
        seconds: dict[str, float] | None = None,
    ) -> list[Any]:
        """Compute the body's outputs, freeing each intermediate value after its last use.

        Each op's time is put in `seconds`, if that is given.
        """
        live = dict(self._weights)
        given = iter(operands)
        for node in self.inputs:
            key = node.attr("capture")
            live[node.outputs[0]] = next(given) if key is None else captured[key]
        uses_left = dict(self._use_counts)
        for op, kernel in self._kernels:
            start = time.perf_counter()
            results = call_kernel(op, kernel, [self._data(v, live) for v in op.inputs])
            if seconds is not None:
                seconds[op.name] = time.perf_counter() - start
            for value in op.inputs:
                uses_left[value] -= 1
                if not uses_left[value]:
                    live.pop(value, None)
            live.update((v, r) for v, r in zip(op.outputs, results, strict=True) if v in uses_left)
        return [self._data(node.inputs[0], live) for node in self.outputs]
