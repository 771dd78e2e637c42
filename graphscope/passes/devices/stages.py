"""Splits a device's ops between its fixed-function hardware and its software kernels."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from graphscope.ir.facts import DeviceStage, fact_fields
from graphscope.ir.graph import Graph
from graphscope.ir.islands import backend_of
from graphscope.ir.records import ROOT, Op
from graphscope.ir.steps import Refusal
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.passes import GraphPass, graph_pass


def choose_stages(hardware: Mapping[str, Callable[[Graph, Op], Refusal | None]]) -> GraphPass:
    """Make the pass that marks stages, given each device's check of what its hardware takes."""

    @graph_pass("choose-stages", stage="lower")
    def apply(ed: Editor) -> None:
        """Make each op a hardware stage if the device's unit takes it, or else a software stage."""
        groups: dict[DeviceStage, list[Op]] = {}
        for op in ed.graph.ops(ROOT):
            if check := hardware.get(backend_of(ed.graph, op) or ""):
                refusal = check(ed.graph, op)
                reason = refusal.text if refusal and refusal.code != "unsupported-op" else ""
                stage = DeviceStage("software" if refusal else "hardware", reason)
                groups.setdefault(stage, []).append(op)
        for stage in sorted(groups, key=lambda each: (each.unit, not each.reason)):
            with ed.step(f"{stage.unit}-stage", *groups[stage]):
                fields = fact_fields(stage)
                for op in groups[stage]:
                    ed.mutator.set_fact_fields(op, DeviceStage.__name__, fields)

    return apply
