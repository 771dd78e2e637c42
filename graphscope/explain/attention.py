"""`why --with ort-transformers`: which blocks of attention were not fused, and why not."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from graphscope.base.wording import plural
from graphscope.describe.json_reports import SCHEMA
from graphscope.describe.modules import modules_phrase
from graphscope.external.adapters.ort_transformers import OrtTransformers
from graphscope.external.inferred_trace import NO_MATCH
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.modules.module_map import module_map
from graphscope.request.sources import Request
from graphscope.text.page import Page
from graphscope.text.spans import Span, join_first
from graphscope.trace.model import Trace

_NOT_TRIED = (
    "no fusion of attention starts near it; each starts at the LayerNormalization after a block, "
    "and --option model_type=NAME chooses the fusions"
)
_HOW_TO_EXPORT = (
    "Its patterns follow torch's older exporter. A BERT from transformers matches them if it is "
    'loaded with attn_implementation="eager" and exported with dynamo=False. That was not tried on '
    "this model."
)


def is_of_transformer_optimiser(trace: Trace) -> bool:
    """Whether a trace is one of `--with ort-transformers`."""
    return trace.header.options.get("compiler") == OrtTransformers.name


class AttentionAnswer:
    """Why a trace leaves blocks of attention unfused. Making one may optimise the model again."""

    def __init__(self, request: Request, trace: Trace) -> None:
        self._trace, graph = trace, trace.at("end")
        self._fused, left = _count_fused(graph), _unfused_blocks(graph)
        steps = (s for s in trace.steps if s.reason and s.reason.code == NO_MATCH)
        reasons = {key: step.reason.text for step in steps for key in step.about if step.reason}
        self._blocks: dict[str, list[Op]] = {}
        for op in left:
            self._blocks.setdefault(reasons.get(op.id, _NOT_TRIED), []).append(op)
        self._total = self._fused + len(left)
        self._options: dict[str, str] = {}
        self._fused_with_options = 0
        if any("num_heads" in reason for reason in self._blocks) and not request.is_trace:
            self._try_sizes(request, graph, left[0])

    def _try_sizes(self, request: Request, graph: Graph, softmax: Op) -> None:
        """Optimise again, given the number of heads and the width that the model's weights have."""
        norms = (op for op in graph.ops() if op.kind == "SkipLayerNormalization")
        width = next((scale.size for op in norms if (scale := graph.constant(op.inputs[2]))), None)
        shape = graph.value(softmax.outputs[0]).shape or ()
        if width and len(shape) == 4 and isinstance(shape[1], int):
            options = {"num_heads": str(shape[1]), "hidden_size": str(width)}
            given = {**options, **(request.compiler_options or {})}
            trace = replace(request, compiler_options=given).trace()
            if trace.error is None and (fused := _count_fused(trace.at("end"))) > self._fused:
                self._options, self._fused_with_options = options, fused

    def explain(self, page: Page) -> None:
        """Write the count of fused blocks, each reason, and what to do."""
        blocks = plural(self._total, "block")
        text = f"Attention was fused in {self._fused:,} of {blocks}"
        text = text if self._total else "it has no block of attention: no MatMul, Softmax, MatMul"
        page.row(Span(self._trace.source.name, "text!"), Span(f"  {text}"))
        if self._blocks:
            page.heading("not fused")
        for reason, ops in self._blocks.items():
            with page.link("ops", [op.id for op in ops]):
                self._explain_reason(page, reason, ops)
        if self._options:
            page.heading("fix, tried")
            page.paragraph(f"These settings fuse {self._fused_with_options:,} of {blocks}:")
            page.command(" ".join(f"--option {k}={v}" for k, v in self._options.items()))
            keywords = ", ".join(f"{key}={value}" for key, value in self._options.items())
            page.command(f"optimizer.optimize_model(path, {keywords})")
        elif self._blocks:
            page.gap()
            page.paragraph(_HOW_TO_EXPORT, "soft")

    def _explain_reason(self, page: Page, reason: str, ops: Sequence[Op]) -> None:
        indent = Span("     ")
        page.paragraph(reason, lead=Span(f"{len(ops):>4} ", "bad!"))
        if modules := modules_phrase(self._trace, ops):
            page.paragraph(f"in {modules}", "wire", indent)
        origins = (module_map(self._trace).origin(op.id) for op in ops)
        if lines := list(dict.fromkeys(str(each.source) for each in origins if each.source)):
            page.paragraph(f"from {join_first(lines, 2)}", "wire", indent)
        page.paragraph(join_first([op.name for op in ops], 3), "soft", indent)

    def report(self) -> dict[str, Any]:
        """The answer as JSON data."""
        reasons = [{"text": k, "ops": [op.name for op in ops]} for k, ops in self._blocks.items()]
        counts = {"blocks": self._total, "fused": self._fused}
        return {
            "schema": SCHEMA,
            "attention": counts | {"reasons": reasons, "options": self._options},
        }


def _count_fused(graph: Graph) -> int:
    return sum("Attention" in op.kind for op in graph.ops())


def _unfused_blocks(graph: Graph) -> list[Op]:
    """The Softmaxes that have a product shortly before them, and one shortly after."""

    def is_near_product(op: Op, neighbours: Any) -> bool:
        near = [op]
        for _ in range(5):
            near = [each for one in near for each in neighbours(one)]
            if any("MatMul" in each.kind or each.kind == "Einsum" for each in near):
                return True
        return False

    softmaxes = (op for op in graph.ops() if op.kind == "Softmax")
    sides = (graph.producers, graph.consumers)
    return [op for op in softmaxes if all(is_near_product(op, side) for side in sides)]
