"""The `prepare` stage: settle what is constant, and what type each value has."""

from __future__ import annotations

from graphscope.ir.steps import Refusal
from graphscope.ops.propagate import infer_graph
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.passes import graph_pass


@graph_pass("freeze", stage="prepare")
def freeze(ed: Editor) -> None:
    """Turn overridable initializers into constants. Runs only with --freeze."""
    overridable = [op for op in ed.graph.inputs() if "default" in op.attrs]
    if overridable:
        with ed.step("freeze", *overridable):
            for op in overridable:
                if ed.graph.is_used(op.outputs[0]):
                    constant = ed.builder(op)._constant(op.attrs["default"], op.name)
                    ed.replace(op.outputs[0], constant)
                ed.remove(op)


@graph_pass("infer-shapes", stage="prepare")
def infer_shapes(ed: Editor) -> None:
    """Work out the dtype and shape of every value from the inputs."""
    inferred = infer_graph(ed.graph)
    news = {v: type_ for v, type_ in inferred.types.items() if ed.graph.value(v).type != type_}
    if news:
        with ed.step("infer"):
            for value, type_ in news.items():
                ed.set_type(value, *type_)
    for op, problem in inferred.problems:
        with ed.step("infer", op):
            ed.refuse(Refusal("invalid-op", f"{op.name} does not accept its operands: {problem}"))
