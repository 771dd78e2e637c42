"""Passes that remove identities and dead ops."""

from __future__ import annotations

from graphscope.ir.records import CONSTANT, ROOT
from graphscope.ir.steps import Refusal
from graphscope.ops.schema import schema_of
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.passes import graph_pass


@graph_pass("drop-identities", stage="simplify")
def drop_identities(ed: Editor) -> None:
    """Make the readers of each Identity read its operand."""
    for op in ed.ops():
        if op.qualified_kind == "Identity" and len(op.inputs) == len(op.outputs) == 1:
            if op.inputs[0] is not None and op.outputs[0] is not None:
                with ed.step("bypass", op):
                    ed.mutator.replace_uses(op.outputs[0], op.inputs[0])
                    ed.remove(op)


@graph_pass("drop-dead-ops", stage="simplify")
def drop_dead_ops(ed: Editor) -> None:
    """Remove ops whose results nobody reads."""
    _drop_dead_in(ed, ROOT)
    nodes = ed.graph.all_nodes()
    if unread := [op for op in nodes if op.is_a(CONSTANT) and not ed.graph.is_used(op.outputs[0])]:
        with ed.step("remove-constants", *unread):
            for op in unread:
                ed.remove(op)


def _drop_dead_in(ed: Editor, body: int) -> None:
    """Remove the dead ops of one body, and of the bodies inside it."""
    for op in reversed(ed.graph.ops(body)):  # readers first, so dead chains go in one sweep
        if any(ed.graph.is_used(value) for value in op.outputs):
            for _, inner in op.bodies:
                _drop_dead_in(ed, inner)
            continue
        with ed.step("remove", op):
            if schema_of(ed.graph, op):
                ed.remove(op)
            else:
                text = f"nothing reads {op.name}, but an unknown op may have other effects"
                ed.refuse(Refusal("unknown-op", text))
