"""Finding the shapes that a model declares for its values, and that they do not have."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from graphscope.base.errors import GraphscopeError
from graphscope.ir.records import Op
from graphscope.ir.types import format_shape
from graphscope.numerics.op_by_op import OpByOp
from graphscope.numerics.probe import Feeds
from graphscope.verification.finding import Finding

if TYPE_CHECKING:
    from onnx import ModelProto, ValueInfoProto


class FalseShape(NamedTuple):
    """A value that does not have its declared shape."""

    name: str
    producer: Op
    text: str


def find_false_shapes(model: ModelProto, ops: OpByOp, feeds: Feeds) -> list[FalseShape]:
    """Run a model's graph, and return its false declarations in the order in which they show.

    A runtime takes all dimensions of one name to be equal, so those are held to that.
    """
    declared = {info.name: _dims(info) for info in _declarations(model)}
    sizes: dict[str, int] = {}
    for info in (
        each for each in model.graph.input if isinstance(feeds.get(each.name), np.ndarray)
    ):
        _contradiction(_dims(info), feeds[info.name].shape, sizes)
    found: dict[str, FalseShape] = {}

    def check(op: Op, operands: Sequence[Any]) -> Sequence[Any]:
        results = ops.compute(op, operands)
        for value, data in zip(op.outputs, results, strict=False):
            if value is not None and isinstance(data, np.ndarray):
                name = ops.graph.value(value).name
                if text := _contradiction(declared.get(name), data.shape, sizes):
                    found.setdefault(name, FalseShape(name, op, f"{name} {text}"))
        return results

    with suppress(GraphscopeError):
        ops.run(feeds, check)
    return list(found.values())


def _without_shapes(model: ModelProto, names: Collection[str]) -> ModelProto:
    """A copy of a model that declares no shapes for these values."""
    copy = type(model)()
    copy.CopyFrom(model)
    for info in _declarations(copy):
        if info.name in names:
            info.type.tensor_type.ClearField("shape")
    return copy


def blame_false_shapes(
    finding: Finding,
    model: ModelProto,
    ops: OpByOp,
    feeds: Feeds,
    is_right: Callable[[bytes], bool],
) -> bool:
    """Blame a model's false declarations, if `is_right` says that it is right without them."""
    if not (false := find_false_shapes(model, ops, feeds)):
        return False
    if not is_right(_without_shapes(model, [each.name for each in false]).SerializeToString()):
        return False
    first, names = false[0], [each.name for each in false]
    finding.culprits, finding.culprit_kind, finding.ops = (
        [first.name],
        "declaration",
        [first.producer],
    )
    more = f"; so are {len(false) - 1:,} more after it" if len(false) > 2 else ""
    finding.cause = first.text + (f"; {names[1]} is false too" if len(false) == 2 else more)
    where = "[*model.graph.value_info, *model.graph.output]"
    chosen = f"(v for v in {where} if v.name in {ascii(names)})"
    line = f'for v in {chosen}: v.type.tensor_type.ClearField("shape")'
    top_level = {info.name for info in (*model.graph.value_info, *model.graph.output)}
    finding.workarounds_in_python = [[line]] if top_level.issuperset(names) else []
    return True


def _declarations(model: ModelProto) -> list[ValueInfoProto]:
    """What a model declares of the values that it computes, in any body."""
    from graphscope.formats.onnx.limits import all_graphs

    graphs = all_graphs(model.graph)
    return [info for graph in graphs for info in (*graph.value_info, *graph.output)]


def _dims(info: ValueInfoProto) -> list[int | str | None] | None:
    """A declaration's dimensions, or None if it has no shape."""
    if not info.type.tensor_type.HasField("shape"):
        return None
    dims = info.type.tensor_type.shape.dim
    return [
        d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else d.dim_param or None
        for d in dims
    ]


def _contradiction(
    dims: Sequence[int | str | None] | None, shape: tuple[int, ...], sizes: dict[str, int]
) -> str | None:
    """Say how a shape contradicts its declaration. New names are bound in `sizes`."""
    if dims is None:
        return None
    text = f"is declared as {format_shape(tuple(dims))}, but is {format_shape(shape)}"
    if len(dims) != len(shape):
        return text
    for dim, size in zip(dims, shape, strict=True):
        if isinstance(dim, str) and sizes.setdefault(dim, size) != size:
            return f"{text} while {dim} is {sizes[dim]}"
        if isinstance(dim, int) and dim != size:
            return text
    return None
