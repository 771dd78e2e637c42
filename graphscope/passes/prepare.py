"""The `prepare` stage: passes that fix what is constant, and the type of each value."""

from __future__ import annotations

from collections.abc import Mapping

from graphscope.ir.binding import declared_input_shapes, resolve_shapes
from graphscope.ir.decisions import INFER
from graphscope.ir.records import CONSTANT, NO_ATTRS, OUTPUT, ROOT
from graphscope.ir.steps import Refusal
from graphscope.ir.types import Shape, rank_only, shapes_agree
from graphscope.ops.inference.whole_graph import InferredTypes, infer_graph
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.passes import GraphPass, graph_pass

SET_SHAPES = "set-shapes"


@graph_pass("freeze", stage="prepare")
def freeze(ed: Editor) -> None:
    """Turn overridable initializers into constants. Runs only with --freeze."""
    overridable = [op for op in ed.graph.inputs() if "default" in op.attrs]
    if overridable:
        with ed.step("freeze", *overridable):
            for op in overridable:
                if ed.graph.is_used(op.outputs[0]):
                    constant = ed.builder(op).const_from_tensor(op.attrs["default"], op.name)
                    ed.mutator.replace_uses(op.outputs[0], constant)
                ed.remove(op)


@graph_pass("infer-shapes", stage="prepare")
def infer_shapes(ed: Editor) -> None:
    """Work out the dtype and shape of every value from the inputs."""
    for op, problem in update_types(ed).problems:
        text = f"{op.name} does not accept its operands: {problem}"
        ed.record_refusal(INFER, Refusal("invalid-op", text), op)


def update_types(ed: Editor) -> InferredTypes:
    """Infer and store the type of every value, unless the graph is unchanged since last time."""
    if ed.inferred is not None:
        return ed.inferred
    inferred = infer_graph(ed.graph)
    changed = {v: type_ for v, type_ in inferred.types.items() if ed.graph.value(v).type != type_}
    if changed:
        with ed.step(INFER):
            for value, type_ in changed.items():
                ed.mutator.set_type(value, *type_)
    ed.inferred = inferred
    return inferred


def set_shapes(shapes: Mapping[str, Shape]) -> GraphPass:
    """Make the pass that gives the named inputs, or dynamic dimensions, these sizes."""

    @graph_pass(SET_SHAPES, stage="prepare")
    def apply(ed: Editor) -> None:
        """Set the requested input shapes, and clear the sizes derived from the old ones."""
        graph = ed.graph
        inputs = {op.name: op for op in graph.inputs()}
        wanted = resolve_shapes(declared_input_shapes(graph), shapes)
        with ed.step(SET_SHAPES, *(inputs[name] for name in wanted)):
            stale: set[int | None] = set()
            for name, shape in wanted.items():
                op, value = inputs[name], graph.value(inputs[name].outputs[0])
                if shape != value.shape:
                    stale.add(value.id)
                    ed.mutator.set_type(value, value.dtype, shape)
                if "default" in op.attrs and not shapes_agree(shape, op.attrs["default"].shape):
                    ed.mutator.update(op, attrs=NO_ATTRS)
            _forget_sizes(ed, stale)

    return apply


def _forget_sizes(ed: Editor, stale: set[int | None]) -> None:
    """Reduce to their ranks the shapes downstream of the `stale` values, and those in bodies.

    What the model declares there was for the old shapes, and unknown ops would keep it.
    """
    graph = ed.graph
    for op in graph.all_nodes():
        if stale.isdisjoint(op.inputs) and op.body == ROOT:
            continue
        if op.is_a(OUTPUT) and (shape := op.attr("shape")):
            ed.mutator.set_attrs(op, {**op.attrs, "shape": (None,) * len(shape)})
        for value in (graph.value(v) for v in op.outputs if v is not None):
            if not op.is_a(CONSTANT):
                stale.add(value.id)
                ed.mutator.set_type(value, *rank_only(value.type))
