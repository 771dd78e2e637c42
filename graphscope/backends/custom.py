"""The `custom` backend: plugins' kernels for ops that we do not know."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from graphscope.backends.built_in import BuiltInBackend
from graphscope.base.errors import InvariantError
from graphscope.base.wording import plural
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.steps import Refusal
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Type, format_shape, is_tensor, numpy_dtype, shapes_agree
from graphscope.ops.runtime.interpret import BoundOp, Runner, interpret_with
from graphscope.ops.schema import schema_of
from graphscope.plugin import Backend
from graphscope.rewrite.failures import describe_plugin_error
from graphscope.rewrite.passes import source_location

NAME = "custom"


class CustomKernels:
    """The plugins' kernels by op type, which can act as a backend or serve a modelled device."""

    def __init__(self, kernels: Mapping[str, Callable[..., Any]]) -> None:
        self._kernels = {name.casefold(): kernel for name, kernel in kernels.items()}

    def backend(self) -> Backend:
        """Make the `custom` backend, which takes the ops that have one of these kernels."""
        text = "The kernels that plugins give for custom layers."
        return BuiltInBackend(name=NAME, description=text, check=self._check, build=self._build)

    def extend(self, backend: Backend) -> Backend:
        """Make a modelled device compute its custom layers with these kernels.

        Any other backend is returned unchanged.
        """

        def build(island: Graph) -> Runner:
            needed = any(self._find_kernel(island, op) for op in island.ops())
            return self._build(island) if needed else backend.build(island)

        return replace(backend, build=build) if backend.runs_on else backend

    def _find_kernel(self, graph: Graph, op: Op) -> Callable[..., Any] | None:
        """Return the kernel for an op that has no schema, if a plugin gives one.

        Caffe's Python layers all have one type, so they are looked up by their class's name too.
        """
        names = [op.qualified_kind, str(op.attr("layer")) if op.kind == "Python" else "", op.kind]
        found = (self._kernels.get(name.casefold()) for name in names)
        return None if op.bodies or schema_of(graph, op) else next(filter(None, found), None)

    def _check(self, graph: Graph, op: Op) -> Refusal | None:
        """The backend's `check`: refuse an op that has no kernel."""
        if self._find_kernel(graph, op):
            return None
        return Refusal("unsupported-op", f"no plugin has a kernel for {op.kind}")

    def _build(self, island: Graph) -> Runner:
        """The backend's `build`: interpret an island with these kernels."""
        return interpret_with(island, self.bind)

    def bind(self, graph: Graph, op: Op) -> BoundOp | None:
        """Wrap an op's kernel as a function of its operands, which checks the results.

        The kernel is given only the attributes that it names, unless it takes `**kwargs`.
        """
        if (kernel := self._find_kernel(graph, op)) is None:
            return None
        formals = _parameters(kernel)
        takes_all = any(each.kind is each.VAR_KEYWORD for each in formals.values())
        attrs = {
            name: value.array() if isinstance(value, Tensor) else value
            for name, value in op.attrs.items()
            if takes_all or name in formals
        }
        wanted = graph.types(op.outputs)

        def run(operands: Sequence[Any]) -> Sequence[Any]:
            try:
                results = kernel(*map(_read_only, operands), **attrs)
            except Exception as error:
                cause = describe_plugin_error(error, source_location(kernel))
                raise InvariantError(f"the kernel of {op.name} raised {cause}") from error
            results = results if isinstance(results, tuple | list) else [results]
            if len(results) != len(wanted) or any(result is None for result in results):
                count = plural(len(wanted), "array")
                raise InvariantError(f"the kernel of {op.name} must return {count}")
            return [_convert_result(op, *pair) for pair in zip(wanted, results, strict=True)]

        return run


def _parameters(kernel: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """Return a kernel's parameters by name, or none if it has no signature."""
    try:
        return inspect.signature(kernel).parameters
    except ValueError:  # a function written in C need not say
        return {}


def _read_only(data: Any) -> Any:
    """Return a read-only view of an array, which other ops and the caller also hold."""
    if isinstance(data, np.ndarray):
        data = data.view()
        data.flags.writeable = False
    return data


def _convert_result(op: Op, wanted: Type, result: Any) -> Any:
    """Convert a kernel's result to the declared dtype, and raise if its shape is wrong."""
    if wanted.dtype is None or not is_tensor(wanted.dtype):
        return result
    array = np.asarray(result, numpy_dtype(wanted.dtype))
    if not shapes_agree(array.shape, wanted.shape):
        given, declared = format_shape(array.shape), format_shape(wanted.shape)
        raise InvariantError(f"the kernel of {op.name} gave shape {given}, not {declared}")
    return array
