"""Planted bug: a partitioner that merges along every edge, and never checks for cycles."""

import graphscope as gs


@gs.graph_pass("fuse-islands", stage="partition")
def merge_with_producers(ed: gs.Editor) -> None:
    """Merge each op with the producers of its inputs."""
    for op in ed.ops():
        for producer in (ed.graph.producer(value) for value in op.inputs if value is not None):
            if producer.kind not in ("Input", "Constant"):
                with ed.step("join", producer, op):
                    ed.merge(producer, op)


plugin = gs.Plugin(api=1, passes=[merge_with_producers])
