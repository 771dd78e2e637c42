"""The rewrite of int64 arithmetic, which many GPUs and NPUs lack, into int32."""

from __future__ import annotations

import numpy as np

from graphscope.ir.records import Value
from graphscope.passes.respelling.rewrite import rewrite
from graphscope.passes.respelling.speller import Speller, does_not_apply
from graphscope.rewrite.refusals import declined

# How many operands of each kind hold data. The rest are sizes or axes, which must stay int64.
_DATA_OPERANDS: dict[str, int | None] = {
    **dict.fromkeys("Abs Add Clip Concat Div Equal Gather GatherElements Greater".split()),
    **dict.fromkeys("GreaterOrEqual Less LessOrEqual Max Min Mod Mul Neg Range".split()),
    **dict.fromkeys("Sign Sub Where".split()),
    **dict.fromkeys("CumSum Expand Flatten ReduceMax ReduceMin ReduceSum Reshape".split(), 1),
    **dict.fromkeys("Slice Squeeze Tile Transpose Unsqueeze".split(), 1),
}
_TAKE_INT32_INDICES = ("Gather", "GatherElements", "ScatterElements")


@rewrite("int32", " ".join([*_DATA_OPERANDS, "Cast"]), "compute {ops} in int32, if the values fit")
def int32(s: Speller) -> Value:
    """An op on int64 → the same on int32, which is exact while every value fits"""
    operands = [s.operand(position) for position in range(len(s.op.operands))]
    data = operands[: _DATA_OPERANDS.get(s.op.kind)]
    if s.op.kind == "Cast":
        narrow = _move_cast(s)
    elif any(each and each.dtype == "int64" for each in data):
        narrowed = [each and _narrow(s, each) for each in data]
        narrow = s(s.op.kind, *narrowed, *operands[len(data) :], **s.op.attrs)
    else:
        raise does_not_apply("it does not compute in int64")
    if s.result.dtype != "int64":
        return narrow
    for reader in s.graph.readers(s.result):
        if reader.qualified_kind in _TAKE_INT32_INDICES and reader.inputs[1] == s.result.id:
            s.edit({1: narrow}, reader)
        elif reader.qualified_kind == "Cast":
            s.edit({0: narrow}, reader)
    return s.cast(narrow, "int64")


def _move_cast(s: Speller) -> Value:
    """Build the int32 form of a Cast to int64, if that is read only as indices."""
    readers = s.graph.readers(s.result)
    if s.result.dtype != "int64" or any(op.kind not in _TAKE_INT32_INDICES for op in readers):
        raise does_not_apply("its result is not just int64 indices")
    return s.cast(s.x, "int32")


def _narrow(s: Speller, value: Value) -> Value:
    """Return an int64 value as int32, from before any Cast that made it; or any other as it is."""
    if value.dtype != "int64":
        return value
    if s.graph.constant(value):
        data, limits = s.array(value), np.iinfo(np.int32)
        bounded = data.clip(limits.min, limits.max)
        if s.op.kind != "Clip" and (bounded != data).any():
            raise declined("lossy-cast", f"{value.name} does not fit in int32")
        return s.constant(bounded, "int32")
    if (source := s.graph.producer(value)).qualified_kind == "Cast":
        value = s.graph.value(source.inputs[0])
    return s.cast(value, "int32")
