"""`why` about a whole model: its cuts, their causes, a plan for the model, and other fixes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from graphscope.base.errors import GraphscopeError
from graphscope.compiler.driver import apply_io_options
from graphscope.compiler.pipeline import known_rewrites
from graphscope.compiler.plugin_files import load_plugins
from graphscope.explain.fixes import FixResults, find_fixes
from graphscope.explain.pages import causes, overview
from graphscope.explain.pages.fixes import explain_fixes, fixes_report
from graphscope.explain.pages.plan import explain_plan, plan_report
from graphscope.explain.partition import Partition
from graphscope.explain.plan.fixed_model import write_fixed_model
from graphscope.explain.plan.output_check import OutputCheck
from graphscope.explain.plan.search import Plan, find_plan
from graphscope.explain.plan.trials import OwnTrials, ProviderTrials
from graphscope.explain.small_partitions import leave_small_partitions
from graphscope.request.inputs.matching import InputSpec, binding_for
from graphscope.request.sources import Request
from graphscope.text.page import Page
from graphscope.trace.model import Trace
from graphscope.trace.query import is_of_provider


class PartitionAnswer:
    """Why a request's model is cut as it is. Making one tries the cures, which takes a while."""

    def __init__(self, request: Request, trace: Trace, inputs: Sequence[InputSpec] = ()) -> None:
        self._request, self._trace = request, trace
        self._is_provider = is_of_provider(trace)
        partition = self.partition = Partition.of(trace, binding_for(trace, inputs))
        if self._is_provider and trace.error is not None and not partition.count:
            raise GraphscopeError(trace.error)
        if not partition.count and not trace.header.backends:
            raise GraphscopeError(f"{request.source}: it shows no islands, so ask about an OP.")
        if trace.status == "ok" and not partition.count and partition.graph.ops():
            raise GraphscopeError(
                f"{request.source}: it has no islands, since `assign` did not run."
            )
        self.plan: Plan | None = None
        self.fixes: FixResults | None = None
        if request.uses_provider:
            plugins = load_plugins(request.options.plugins)
            options = replace(request.options, plugins=plugins)
            check = OutputCheck(lambda: trace.first, inputs, plugins)  # its inputs are set already
            with request.provider() as compiler:
                trials = ProviderTrials(compiler, options, partition.binding)
                self.plan = find_plan(trials, known_rewrites(plugins), check)
                self.fixes = leave_small_partitions(compiler, self.plan.last)
        elif request.uses_our_compiler and trace.error is None:
            pipeline = request.pipeline
            original = partial(apply_io_options, trace.first, request.options)
            check = OutputCheck(original, inputs, pipeline.plugins)
            own = OwnTrials(trace, pipeline, partition)
            self.plan = find_plan(own, known_rewrites(pipeline.plugins), check)
            self.fixes = find_fixes(trace, pipeline, partition)

    def explain(self, page: Page, fix_command: str = "") -> None:
        """Write the answer. A compact page, whose top is what shows, has the totals last."""
        trace, partition = self._trace, self.partition
        if not trace.header.backends:
            return overview.explain_clusters(page, trace, partition)
        overview.explain_title(page, trace, partition)
        if not page.compact:
            overview.explain_totals(page, trace, partition)
        causes.explain_causes(page, trace, partition)
        if self.plan is None or self.fixes is None:
            page.gap()
            page.paragraph("Fixes are tried by compiling, so give the model for those.", "soft")
        else:
            explain_plan(page, self.plan, is_provider=self._is_provider, fix_command=fix_command)
            explain_fixes(page, self.fixes, has_plan=bool(self.plan.entries))
        if page.compact:
            overview.explain_totals(page, trace, partition)

    def report(self) -> dict[str, Any]:
        """The answer as JSON data."""
        return (
            overview.totals_report(self.partition)
            | causes.causes_report(self._trace, self.partition)
            | {"plan": plan_report(self.plan, is_provider=self._is_provider) if self.plan else []}
            | fixes_report(self.fixes)
        )

    def write_fixed_model(self, path: Path) -> str:
        """Write the source model with the plan applied, and return a sentence on the result."""
        assert self.plan is not None
        if not self._is_provider:
            return write_fixed_model(self.plan, self._trace.first, path, recompile=True)
        with self._request.provider() as compiler:
            return write_fixed_model(self.plan, compiler.loaded, path, recompile=False)
