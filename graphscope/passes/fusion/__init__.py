"""Island fusion: the pass that merges neighbouring ops of one backend into islands."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from graphscope.ir.facts import Affinity
from graphscope.ir.records import ROOT, Op
from graphscope.passes.fusion.gapi import fuse_as_gapi
from graphscope.passes.fusion.merger import Merger
from graphscope.passes.fusion.onepass import fuse_in_one_pass
from graphscope.passes.user_islands import report_split_islands
from graphscope.plugin import Backend
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.passes import GraphPass, graph_pass

Strategy = Callable[[Merger], None]
STRATEGIES: Mapping[str, Strategy] = {"onepass": fuse_in_one_pass, "gapi": fuse_as_gapi}


def fuse_islands(backends: Sequence[Backend], strategy: Strategy = fuse_in_one_pass) -> GraphPass:
    """Make the pass that merges islands, in the order that `strategy` chooses."""

    @graph_pass("fuse-islands", stage="partition")
    def fuse(ed: Editor) -> None:
        """Merge neighbouring islands of one backend, unless that would make a cycle."""
        assigned: list[tuple[Op, Affinity]] = []
        for op in ed.graph.ops(ROOT):
            if (affinity := ed.graph.fact(op, Affinity)) is None:
                return
            assigned.append((op, affinity))
        merger = Merger(ed, backends, assigned)
        if len(assigned) > 1 and not merger.merge_all():
            strategy(merger)
            if any(affinity.tag for _, affinity in assigned):
                report_split_islands(ed)

    # Both strategies end, but G-API's may refuse far more merges than there are edges.
    return replace(fuse, budgeted=False, runs_plugin_code=any(each.can_merge for each in backends))
