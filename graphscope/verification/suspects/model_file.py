"""Running a model that some tool has made, and asking whether ONNX Runtime is at fault instead."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from graphscope.backends.onnxruntime.known_faults import known_fault, would_saturate
from graphscope.base.errors import GraphscopeError
from graphscope.external.compiler_process import CompilerProcess, ExternalCompilerFailed
from graphscope.ir.graph import Graph
from graphscope.numerics.probe import Feeds
from graphscope.numerics.untouched import compile_unoptimised
from graphscope.request.sources import load
from graphscope.verification.finding import Finding
from graphscope.verification.notes import describe_dispute
from graphscope.verification.reference import ModelRun, Reference, ReferenceRun
from graphscope.verification.second_opinion import SecondOpinion

# Not the model's fault: it needs what this runtime lacks.
UNSUPPORTED_BY_RUNTIME = re.compile(
    r"not a registered|Could not find an impl|IR version|Current official support"
)
_SATURATES = "on this CPU, ONNX Runtime's sums of uint8 × int8 products saturate"


class LazyRun:
    """A ModelRun that calls `load` for the real one when it is first run."""

    def __init__(self, load: Callable[[], ModelRun]) -> None:
        self._load = load

    @cached_property
    def _run(self) -> ModelRun:
        return self._load()

    def __call__(self, feeds: Feeds) -> Mapping[str, Any]:
        return self._run(feeds)


def load_model_file(
    process: CompilerProcess, path: Path, reference: Reference, graph: Graph | None = None
) -> ModelRun:
    """Load a file in ONNX Runtime as it is, since our reader forgives what a runtime does not.

    If that runtime is no good for the reference either, the file is run as the reference is.
    `graph` is the file's, if it has been read, and its inputs are then fed by its own names.
    """
    if not reference.needs_numpy:
        try:
            process.call("load_as_it_is", str(path.absolute()))
            return partial(process.run, graph or reference.graph)
        except ExternalCompilerFailed as failure:
            if not UNSUPPORTED_BY_RUNTIME.search(str(failure)):
                raise
    return load_on_hosts(graph or load(path), reference)


def load_on_hosts(graph: Graph, reference: Reference) -> ModelRun:
    """Compile a graph as the reference is compiled. It is fed only the inputs that it has."""
    program = compile_unoptimised(graph, reference.settings.plugins, reference.settings.distrusted)
    names = {op.name for op in graph.inputs()}
    return lambda feeds: program.run({k: x for k, x in feeds.items() if k in names})


def blame_runtime(finding: Finding, baseline: ReferenceRun, made: Graph, maker: str) -> bool:
    """If the model that `maker` made is right but for a kernel of ONNX Runtime's, blame that."""
    with suppress(GraphscopeError):
        reference = Reference(made, baseline.reference.settings)
        graph = reference.ops.graph
        reasons = {op.id: text for op in graph.ops() if (text := known_fault(graph, op))}
        reasons |= {op.id: _SATURATES for op in graph.ops() if would_saturate(graph, op)}
        disputes = SecondOpinion().find_disputes(reference.ops, baseline.feeds, failing=True)
        reasons |= {each.op.id: describe_dispute(each) for each in disputes}
        corrected = reference.distrusting(each.op.qualified_kind for each in disputes)
        if reasons and baseline.judge(load_on_hosts(made, corrected)) is None:
            finding.culprits, finding.culprit_kind = ["onnxruntime"], "kernel"
            finding.ops = [graph.op(key) for key in reasons]
            finding.opinions = f"{maker} is right when run on numpy; {next(iter(reasons.values()))}"
            return True
    return False
