"""The Builder, which creates ops and constants inside a step."""

from __future__ import annotations

import re
from types import MappingProxyType
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from graphscope.base.errors import InvariantError, did_you_mean
from graphscope.ir.facts import to_plain_data
from graphscope.ir.records import CONSTANT, OWN_DOMAIN, Op, RawAttr, Value
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Type
from graphscope.ops.inference.single_op import InferenceError, infer_op, small_constants
from graphscope.ops.own import domain_for
from graphscope.ops.schema import schema_of, standard_kinds
from graphscope.rewrite.mutator import Mutator


class Builder:
    """Creates ops and constants at the position of an existing op.

    Each rule is given one, and a pass gets one from `Editor.builder`.
    """

    def __init__(self, mutator: Mutator, near: Op) -> None:
        self._mutator = mutator
        self._near = near

    def const(self, array: ArrayLike, name: str | None = None) -> Value:
        """Create a constant from an array, which must not be written to afterwards."""
        tensor = Tensor.of(np.asarray(array))
        return self.const_from_tensor(tensor, name or f"{self._near.name}_const")

    def op(
        self, kind: str, /, *operands: Value | int | None, name: str | None = None, **attrs: Any
    ) -> Value:
        """Create an op with one result, and return that result with its type inferred.

        None omits an operand or attribute. Gelu, HardSwish and the norms can be made at any opset:
        where the opset lacks one, the op of graphscope's own domain is used.
        """
        graph = self._mutator.graph
        domain, _, kind = kind.rpartition("::")
        domain = domain or domain_for(graph, kind)
        inputs = [None if operand is None else graph.value(operand).id for operand in operands]
        while inputs and inputs[-1] is None:
            inputs.pop()
        name = _shorten_name(name or f"{self._near.name}_{kind.lower()}")
        op = self._new_op(self._mutator.names.unique(name), kind, domain, inputs, attrs)
        if not domain and schema_of(graph, op) is None:
            known = sorted(standard_kinds())
            hint = "." if kind in known else f"; {did_you_mean(kind, known)}"
            raise InvariantError(f"opset {graph.opset()} has no {kind} op{hint}")
        try:
            types = infer_op(graph, op, graph.types(inputs), small_constants(graph, op))
        except InferenceError as error:
            raise InvariantError(f"the new {kind} op is invalid: {error}") from None
        return self._add(op, types[0] if types else Type())

    def const_from_tensor(self, tensor: Tensor, name: str) -> Value:
        """Create a constant from a tensor without loading its data. For built-in passes only."""
        op = self._new_op(name, CONSTANT, OWN_DOMAIN, [], {"value": tensor})
        return self._add(op, tensor.type)

    def _new_op(
        self, name: str, kind: str, domain: str, inputs: list[int | None], attrs: dict[str, Any]
    ) -> Op:
        """Make the record of a one-result op at `near`'s position, without adding it yet."""
        result, key, near = self._mutator.new_id(), self._mutator.new_id(), self._near
        given = {k: _to_attribute(v) for k, v in sorted(attrs.items()) if v is not None}
        frozen = MappingProxyType(given)
        return Op(key, name, kind, domain, tuple(inputs), (result,), frozen, near.body, near.rank)

    def _add(self, op: Op, type_: Type) -> Value:
        """Add an op from `_new_op` to the graph, and return its result, which has this type."""
        result = Value(cast(int, op.outputs[0]), op.name, *type_)
        self._mutator.put(result)
        self._mutator.put(op)
        self._mutator.step.near[op.id] = self._near
        return result


def _shorten_name(name: str) -> str:
    """Drop a repeated suffix from an op's name, and cap its length.

    Each rewrite adds to a name, so along a chain it would otherwise grow without end.
    """
    name = re.sub(r"(_[a-z]+)(?:_\d+)?\1$", r"\1", name)
    return name if len(name) <= 240 else f"{name[:200]}_{name[-30:]}"


def _to_attribute(value: Any) -> Any:
    """Convert a Python or numpy value to the form in which attributes are stored."""
    if isinstance(value, Tensor | RawAttr):
        return value
    if isinstance(value, np.ndarray):
        return Tensor.of(value)
    return int(value) if isinstance(value, bool) else to_plain_data(value)
