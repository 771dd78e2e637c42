"""Making new ops inside a step."""

from __future__ import annotations

import re
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from graphscope.base.errors import InvariantError, suggestion
from graphscope.ir.facts import plain
from graphscope.ir.records import CONSTANT, OWN_DOMAIN, Op, RawAttr, Value
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Type
from graphscope.ops.inference.single_op import InferenceError, infer_op, small_constants
from graphscope.ops.own import domain_for
from graphscope.ops.schema import schema_of, standard_kinds
from graphscope.rewrite.mutator import Mutator


class Builder:
    """Given to each rule, and made by `Editor.builder`."""

    def __init__(self, mutator: Mutator, near: Op) -> None:
        self._mutator = mutator
        self._near = near

    def const(self, array: ArrayLike, name: str | None = None) -> Value:
        """A new constant. Do not write to the array afterwards."""
        return self.const_from_tensor(
            Tensor.of(np.asarray(array)), name or f"{self._near.name}_const"
        )

    def op(
        self, kind: str, /, *operands: Value | int | None, name: str | None = None, **attrs: Any
    ) -> Value:
        """A new op with one result, whose type is inferred. None omits an operand or attribute.

        Gelu, HardSwish and the norms can be made at any opset: a stand-in is used if need be.
        """
        graph = self._mutator.graph
        domain, _, kind = kind.rpartition("::")
        domain = domain or domain_for(graph, kind)
        inputs = [None if operand is None else graph.value(operand).id for operand in operands]
        while inputs and inputs[-1] is None:
            inputs.pop()
        label = self._mutator.names.unique(_trimmed(name or f"{self._near.name}_{kind.lower()}"))
        result = self._mutator.new_id()
        op = self._placed(label, kind, domain, tuple(inputs), result, attrs)
        if not domain and schema_of(graph, op) is None:
            hint = (
                "."
                if kind in standard_kinds()
                else f"; {suggestion(kind, sorted(standard_kinds()))}"
            )
            raise InvariantError(f"opset {graph.opset()} has no {kind} op{hint}")
        operand_types = [Type() if v is None else graph.value(v).type for v in inputs]
        try:
            types = infer_op(graph, op, operand_types, small_constants(graph, op))
        except InferenceError as error:
            raise InvariantError(f"the new {kind} op is invalid: {error}") from None
        return self._add(op, Value(result, label, *(types[0] if types else Type())))

    def const_from_tensor(self, tensor: Tensor, name: str) -> Value:
        """A new constant whose data need not have been read. For built-in passes only."""
        result = self._mutator.new_id()
        op = self._placed(name, CONSTANT, OWN_DOMAIN, (), result, {"value": tensor})
        return self._add(op, Value(result, name, *tensor.type))

    def _placed(
        self,
        name: str,
        kind: str,
        domain: str,
        inputs: tuple[int | None, ...],
        result: int,
        attrs: dict[str, Any],
    ) -> Op:
        frozen = {key: _attr(value) for key, value in sorted(attrs.items()) if value is not None}
        return Op(
            self._mutator.new_id(),
            name,
            kind,
            domain,
            inputs,
            (result,),
            MappingProxyType(frozen),
            self._near.body,
            self._near.rank,
        )

    def _add(self, op: Op, result: Value) -> Value:
        self._mutator.put(result)
        self._mutator.put(op)
        self._mutator.step.near[op.id] = self._near
        return result


def _trimmed(name: str) -> str:
    """Each rewrite adds to a name, so along a chain it would grow without end."""
    name = re.sub(r"(_[a-z]+)(?:_\d+)?\1$", r"\1", name)
    return name if len(name) <= 240 else f"{name[:200]}_{name[-30:]}"


def _attr(value: Any) -> Any:
    if isinstance(value, Tensor | RawAttr):
        return value
    if isinstance(value, np.ndarray):
        return Tensor.of(value)
    return int(value) if isinstance(value, bool) else plain(value)
