"""The Speller, with which a rewrite reads one op and builds its replacement at any opset."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from graphscope.ir.invariants import check_same_type
from graphscope.ir.records import ROOT, Op, Value, created_ops
from graphscope.ir.types import Array, numpy_dtype, static_shape
from graphscope.ops.operands import NotConstant, attr_or_operand
from graphscope.ops.schema import effective_attribute
from graphscope.rewrite import guards
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.refusals import Declined, declined

Operand = Value | Array | float | None
END = 2**31 - 1  # of a slice that runs to the end of its axis; some devices index in 32 bits
_MAX_CONSTANT_ELEMENTS = 1 << 24


def does_not_apply(text: str) -> Declined:
    """The exception for an op that does not have the feature which a rewrite removes."""
    return declined("does-not-apply", text, quiet=True)


class Speller:
    """Reads the refused `op`, and builds ops in its place: `s("Add", s.x, 1)`.

    `for_provider` says that ONNX Runtime will load the result, so its own ops may be used.
    """

    def __init__(self, ed: Editor, op: Op, *, for_provider: bool) -> None:
        self.ed, self.graph, self.op, self.for_provider = ed, ed.graph, op, for_provider
        self.opset = ed.graph.opset() or 0
        self._builder = ed.builder(op)
        self._replaced = [op]

    @property
    def x(self) -> Value:
        """The op's first operand."""
        return self.graph.value(self.op.inputs[0])

    @property
    def result(self) -> Value:
        """The op's first result."""
        return self.graph.value(self.op.outputs[0])

    def operand(self, position: int) -> Value | None:
        """One of the op's operands; None if it is omitted."""
        value = self.op.operands[position] if position < len(self.op.operands) else None
        return None if value is None else self.graph.value(value)

    def operands(self) -> list[Value]:
        """The op's operands, without the omitted ones."""
        return [self.graph.value(value) for value in self.op.operands if value is not None]

    def array(self, value: Value | int | None) -> Array:
        """A value's data. The rewrite is refused if it is not constant."""
        if (tensor := self.graph.constant(value)) is None:
            raise NotConstant(self.graph.value(value).id)
        return tensor.array()

    def attr(self, name: str) -> Any:
        """One of the op's attributes, or its default."""
        return effective_attribute(self.graph, self.op, name)

    def listed(self, name: str, position: int) -> list[Any] | None:
        """A parameter that is an attribute in old opsets and a constant operand in new ones."""
        return attr_or_operand(self.graph, self.op, name, position)

    def rank(self, value: Value) -> int:
        """A value's rank. The rewrite is refused if it is unknown."""
        return len(guards.known_shape(value))

    def sizes(self, value: Value, axes: Sequence[int] | None = None) -> tuple[int, ...]:
        """The sizes of some axes of a value, or all. The rewrite is refused if one varies."""
        shape = guards.known_shape(value)
        sizes = static_shape(shape if axes is None else tuple(shape[axis] for axis in axes))
        if sizes is None or 0 in sizes:
            raise declined("unknown-shape", f"the sizes of {value.name} are not fixed, or are 0")
        return sizes

    def require_floats(self) -> None:
        """Refuse the rewrite unless the op's first operand is a float."""
        guards.require_dtype(self.x, guards.FLOATS, "this form")

    def require_one_result(self) -> None:
        """Refuse the rewrite if any result but the first is read."""
        if any(map(self.graph.is_used, self.op.outputs[1:])):
            raise declined("shared-result", f"other results of {self.op.name} are read too")

    def require_room(self, shape: Sequence[int]) -> None:
        """Refuse the rewrite if a new constant of this shape would be too large."""
        if np.prod(shape, dtype=float) > _MAX_CONSTANT_ELEMENTS:
            raise declined("too-large", f"{self.op.name} would need a very large constant")

    def __call__(self, kind: str, /, *operands: Operand, **attrs: Any) -> Value:
        """Build an op. A plain number becomes a constant of the first value's dtype."""
        dtype = next((each.dtype for each in operands if isinstance(each, Value)), None)
        domain = kind.rpartition("::")[0]
        if domain and self.graph.opset(domain) is None:
            model = self.graph.model
            self.ed.mutator.write(
                "model", ROOT, replace(model, opsets=(*model.opsets, (domain, 1)))
            )
        return self._builder.op(kind, *(self._as_value(each, dtype) for each in operands), **attrs)

    def constant(self, data: Any, dtype: str | None) -> Value:
        """Build a constant of this dtype. The rewrite is refused if a finite float overflows it."""
        if dtype is None:
            raise declined("dtype", f"the type of {self.op.name} is unknown")
        if dtype in guards.FLOATS and np.isfinite(data).all():
            return self._builder.const(guards.cast_weights(np.asarray(data), dtype))
        return self._builder.const(np.asarray(data, numpy_dtype(dtype)))

    def _as_value(self, operand: Operand, dtype: str | None) -> Value | None:
        if isinstance(operand, np.ndarray | np.generic):
            return self._builder.const(operand)
        return self.constant(operand, dtype) if isinstance(operand, int | float) else operand

    def cast(self, x: Value, dtype: str | None) -> Value:
        """Build a Cast, unless `x` has that dtype."""
        from graphscope.ops.proto import DTYPE_CODES

        return x if x.dtype == dtype else self("Cast", x, to=DTYPE_CODES[str(dtype)])

    def scale(self, x: Value, factor: float) -> Value:
        """Build a product with a number, unless that is 1."""
        return x if factor == 1 else self("Mul", x, factor)

    def clip(self, x: Value, low: float, high: float) -> Value:
        """Build a Clip."""
        if self.opset < 11:
            return self("Clip", x, min=float(low), max=float(high))
        return self("Clip", x, low, high)

    def reshape(self, x: Value, sizes: Sequence[int]) -> Value:
        """Build a Reshape, unless `x` has that shape."""
        return x if x.shape == tuple(sizes) else self("Reshape", x, np.array(sizes, np.int64))

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        """Build a Transpose, unless it would move nothing."""
        return x if list(order) == sorted(order) else self("Transpose", x, perm=list(order))

    def slice(self, x: Value, axis: int, start: int, stop: int) -> Value:
        """Build a Slice of one axis."""
        if self.opset < 10:
            return self("Slice", x, starts=[start], ends=[stop], axes=[axis])
        return self("Slice", x, *(np.array([each], np.int64) for each in (start, stop, axis)))

    def over_axes(self, kind: str, x: Value, axes: Sequence[int], **attrs: Any) -> Value:
        """Build a reduction, a Squeeze or an Unsqueeze."""
        if self.opset < (13 if kind in ("ReduceSum", "Squeeze", "Unsqueeze") else 18):
            return self(kind, x, axes=list(axes), **attrs)
        return self(kind, x, np.array(axes, np.int64), **attrs)

    def edit(
        self, operands: Mapping[int, Operand] | None = None, op: Op | None = None, **attrs: Any
    ) -> None:
        """Change some operands, by position, and attributes of the op or of another `op`.

        An attribute that is None is removed. The op keeps its name and its results.
        """
        old, mutator = self.graph.op((op or self.op).id), self.ed.mutator
        inputs = list(old.inputs)
        for position, operand in (operands or {}).items():
            value = self._as_value(operand, self.x.dtype)
            inputs[position] = value.id if value else None
        mutator.update(old, inputs=tuple(inputs))
        given = {k: tuple(v) if isinstance(v, list) else v for k, v in attrs.items()}
        merged = sorted({**old.attrs, **given}.items())
        mutator.set_attrs(old, {name: value for name, value in merged if value is not None})
        self._replaced += mutator.release_operands(old.inputs)

    def replace(self, old: Value | int | None, new: Value) -> None:
        """Make the readers of a value read a new one."""
        check_same_type(self.graph, self.graph.value(old), new)
        self._replaced.append(self.graph.producer(old))
        self.ed.mutator.replace_uses(old, new)

    def finish(self, results: Value | Sequence[Value] | None) -> None:
        """Replace the op's results by these, and remove whatever is left unread."""
        listed = [results] if isinstance(results, Value) else results or ()
        for old, new in zip(self.op.outputs, listed, strict=False):
            if old is not None:
                self.replace(old, new)
        made = created_ops(self.ed.mutator.step.changes.values())
        for op in [*self._replaced, *reversed(made)]:
            self.ed.mutator.remove_if_unused(op)
