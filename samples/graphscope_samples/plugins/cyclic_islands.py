"""Planted bug: a partitioner that merges along every wire, and never asks about cycles."""

import graphscope as gs


@gs.graph_pass("fuse-islands", stage="partition")
def merge_along_wires(ed: gs.Editor) -> None:
    """Merge each op with the ops that feed it."""
    for op in ed.ops():
        for writer in (ed.graph.producer(value) for value in op.inputs if value is not None):
            if writer.kind not in ("Input", "Constant"):
                with ed.step("join", writer, op):
                    ed.merge(writer, op)


plugin = gs.Plugin(api=1, passes=[merge_along_wires])
