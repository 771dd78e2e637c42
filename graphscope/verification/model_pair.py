"""How the inputs and outputs of two models correspond, so that both can be given the same data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from graphscope.base.errors import GraphscopeError
from graphscope.compiler.driver import apply_io_options
from graphscope.compiler.options import Options
from graphscope.ir.binding import Shapes, declared_input_shapes, resolve_shapes
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.types import Shape, format_shape
from graphscope.text.spans import join_first


def match_by_position(ops: Sequence[Op], others: Sequence[Op]) -> dict[str, str]:
    """Map the names of `ops` to those of `others` by position, if all were renamed."""
    names, other_names = [op.name for op in ops], [op.name for op in others]
    renamed = len(names) == len(other_names) and set(names).isdisjoint(other_names)
    return dict(zip(names, other_names, strict=True)) if renamed else {}


def renamed_inputs(graph: Graph, other: Graph) -> dict[str, str]:
    """Map the inputs that `other` has lost to its new ones by position, if they are as many."""
    old, new = ([op.name for op in each.required_inputs()] for each in (graph, other))
    lost = [name for name in old if name not in new]
    gained = [name for name in new if name not in old]
    return dict(zip(lost, gained, strict=True)) if len(lost) == len(gained) else {}


def require_related(graph: Graph, other: Graph) -> None:
    """Raise if two models' inputs agree neither in any name nor, by position, in their ranks."""
    ours, theirs = (
        {op.name: each.value(op.outputs[0]).shape for op in each.required_inputs()}
        for each in (graph, other)
    )
    if not (ours and theirs and ours.keys().isdisjoint(theirs)):
        return
    pairs = zip(ours.values(), theirs.values(), strict=False)
    if len(ours) != len(theirs) or any(a and b and len(a) != len(b) for a, b in pairs):
        listed = (
            join_first([f"{name} {format_shape(shape)}" for name, shape in each.items()], 3)
            for each in (theirs, ours)
        )
        raise GraphscopeError(
            f"{other.source.name}: it takes {next(listed)}, and {graph.source.name} takes "
            f"{next(listed)}, so they are not two versions of one model."
        )


def shapes_fixed_by(other: Graph, graph: Graph) -> Shapes:
    """The shapes of `graph`'s inputs in which `other` has a size for a dynamic dimension."""
    names, declared = renamed_inputs(graph, other), declared_input_shapes(other)
    fixed = dict[str, Shape]()
    for name, shape in declared_input_shapes(graph).items():
        if len(sizes := declared.get(names.get(name, name), ())) == len(shape):
            pairs = zip(shape, sizes, strict=True)
            both = tuple(
                b if isinstance(b, int) and not isinstance(a, int) else a for a, b in pairs
            )
            fixed |= {name: both} if both != shape else {}
    return fixed


def prepare_like(graph: Graph, other: Graph, options: Options) -> Graph:
    """Apply to `other` the input and output options that were given for `graph`.

    They may name a dimension that only `graph` has, or a size that `other` has already.
    """
    names, declared = renamed_inputs(graph, other), declared_input_shapes(other)
    inputs = {op.name for op in other.inputs()}
    wanted = resolve_shapes(declared_input_shapes(graph), options.input_shapes())
    renamed = ((names.get(name, name), shape) for name, shape in wanted.items())
    shapes = {k: shape for k, shape in renamed if k in inputs and declared.get(k) != shape}
    return apply_io_options(other, replace(options, shapes=shapes))
