"""Running a graph one op at a time, with a say in what each op is given and what it gives."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeAlias

from graphscope.backends.custom import CustomKernels
from graphscope.backends.onnxruntime.known_faults import known_fault
from graphscope.backends.onnxruntime.single_ops import bind_single_op
from graphscope.base.errors import GraphscopeError, WeightsError
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.numerics.probe import Feeds
from graphscope.ops.runtime.interpret import (
    BoundOp,
    Runner,
    bind_op,
    call_kernel,
    has_kernel,
    interpret_with,
)
from graphscope.plugin import Plugin

OpHook: TypeAlias = Callable[[Op, Sequence[Any]], Sequence[Any]]  # from operands to results


class OpByOp:
    """Computes a graph's ops singly: on ONNX Runtime, and on numpy where that is no good.

    So each result is rounded to its own type, as a device would round it. `distrusted` has the
    kinds of op that are to run on numpy in any case.
    """

    def __init__(
        self, graph: Graph, plugins: Sequence[Plugin] = (), distrusted: Collection[str] = ()
    ) -> None:
        self.graph, self._distrusted = graph, distrusted
        self._custom = CustomKernels(
            {k: f for each in plugins for k, f in (each.kernels or {}).items()}
        )
        self._on_runtime: dict[int, BoundOp] = {}
        self._on_numpy: dict[int, BoundOp] = {}
        self._refused: dict[int, bool] = {}
        self._hook: OpHook = self.compute

    def run(self, feeds: Feeds, hook: OpHook | None = None) -> dict[str, Any]:
        """Run the graph, and return its outputs. `hook` is called in place of `compute`.

        It is called for the ops inside an If or a Loop, and not for the If or the Loop.
        """
        self._hook = hook or self.compute
        try:
            return self._interpreter(feeds)
        finally:
            self._hook = self.compute

    def compute(self, op: Op, operands: Sequence[Any]) -> Sequence[Any]:
        """Compute one op on the host that is best for it."""
        if self.avoids_runtime(op) or (op.bodies and has_kernel(self.graph, op)):
            return self.on_numpy(op, operands)
        try:
            return self.on_runtime(op, operands)
        except WeightsError:
            raise
        except GraphscopeError:
            with suppress(GraphscopeError):
                results = self.on_numpy(op, operands)
                self._refused[op.id] = True  # or it would be asked again on every run
                return results
            raise

    def avoids_runtime(self, op: Op) -> bool:
        """Whether ONNX Runtime is not to compute this op."""
        if op.id not in self._refused:
            is_faulty = op.qualified_kind in self._distrusted or known_fault(self.graph, op)
            self._refused[op.id] = bool(is_faulty or self._custom.bind(self.graph, op))
        return self._refused[op.id]

    def on_runtime(self, op: Op, operands: Sequence[Any]) -> Sequence[Any]:
        """Compute one op on ONNX Runtime, or raise a GraphscopeError."""
        if op.id not in self._on_runtime:
            self._on_runtime[op.id] = bind_single_op(self.graph, op)
        return self._on_runtime[op.id](operands)

    def on_numpy(self, op: Op, operands: Sequence[Any]) -> Sequence[Any]:
        """Compute one op on numpy, or raise a GraphscopeError."""
        if op.id not in self._on_numpy:
            self._on_numpy[op.id] = self._custom.bind(self.graph, op) or bind_op(
                self.graph, op, self._bind
            )
        return call_kernel(op, self._on_numpy[op.id], operands)

    @cached_property
    def _interpreter(self) -> Runner:
        return interpret_with(self.graph, self._bind)

    def _bind(self, graph: Graph, op: Op) -> BoundOp | None:
        """Send an op's calls to the hook, unless the interpreter is to run its bodies."""
        if op.bodies and has_kernel(graph, op):
            return None
        return lambda operands: self._hook(op, operands)
