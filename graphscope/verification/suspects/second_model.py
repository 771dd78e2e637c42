"""A second model as the suspect of `verify --against`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from graphscope.base.bisection import bisect_first_bad
from graphscope.base.errors import GraphscopeError, brief_error
from graphscope.base.files import read_bytes
from graphscope.external.adapters.base import RETURN_UNOPTIMISED, repro_function
from graphscope.external.compiler_process import (
    CompilerProcess,
    ExternalCompilerFailed,
    RenamedResults,
    is_binary_onnx,
    require_weights,
)
from graphscope.external.inferred_trace import TraceBuilder
from graphscope.formats import find_undecoded_name
from graphscope.ir.graph import Graph
from graphscope.ir.islands import extract_subgraph, slot_name
from graphscope.ir.records import CONSTANT, ROOT
from graphscope.ir.steps import Step
from graphscope.numerics.probe import Feeds
from graphscope.numerics.tolerance import Difference
from graphscope.precision.mixed_run import AlignedPair, Ends
from graphscope.precision.model_runner import ModelRunner
from graphscope.precision.output_error import tensor_error
from graphscope.precision.ranking import Candidate, find_candidates, rank_by_harm
from graphscope.trace.model import Trace
from graphscope.verification.case import ReproCase
from graphscope.verification.false_shapes import (
    blame_false_shapes,
)
from graphscope.verification.finding import Finding, Suspect, reason_if_intended, source_ops
from graphscope.verification.model_pair import match_by_position, renamed_inputs
from graphscope.verification.reference import (
    ModelRun,
    Reference,
    ReferenceRun,
    probe_reference,
)
from graphscope.verification.suspects.model_file import (
    LazyRun,
    blame_runtime,
    load_model_file,
    load_on_hosts,
)
from graphscope.verification.wrong_kernels import non_constant

_GraphOrError = Graph | GraphscopeError  # an error if the file is ONNX, but not a valid model
_MANY_OPS = 6  # for one region
_REPRO = repro_function(
    "import onnx", "", 'model = onnx.load(HERE / "against.onnx")', *RETURN_UNOPTIMISED
)


class SecondModelSuspect(Suspect):
    """Finds the region in which a second model, such as an optimiser's output, goes wrong."""

    def __init__(
        self,
        process: CompilerProcess,
        graph: Graph,
        name: str,
        other: _GraphOrError,
        files: Sequence[Path],
        *,
        as_loaded: bool,
        is_other_as_loaded: bool,
    ) -> None:
        """`files` holds the second model's file, or is empty if it was made in memory."""
        self.process, self.graph, self.title, self.other = process, graph, name, other
        self.as_loaded = as_loaded
        # See `CompilerProcess.file_for`.
        is_undecoded = isinstance(other, Graph) and find_undecoded_name(other)
        self._file = (
            next(filter(is_binary_onnx, files), None)
            if is_other_as_loaded and not is_undecoded
            else None
        )
        self.sources = [*graph.source.files, *files]
        if isinstance(other, Graph) and (weights := other.source.files[1:]):
            require_weights(other)
            self.sources += weights

    def load(self, reference: Reference) -> ModelRun:
        return LazyRun(partial(self._load, self.other, self._file, reference))

    def ends(self) -> Ends:
        """The second model's names for the first's inputs and outputs."""
        assert isinstance(self.other, Graph)
        inputs = match_by_position(self.graph.required_inputs(), self.other.required_inputs())
        outputs = match_by_position(self.graph.outputs(), self.other.outputs())
        return Ends(inputs, outputs or {op.name: op.name for op in self.graph.outputs()})

    def load_unmapped(self, reference: Reference) -> ModelRun:
        """Load the second model to take and give its own names and types."""
        assert isinstance(self.other, Graph)
        if self._file is None:
            return load_on_hosts(self.other, reference)
        return load_model_file(self.process, self._file, reference, self.other)

    def _load(self, other: _GraphOrError, file: Path | None, reference: Reference) -> ModelRun:
        """Load `other`, from `file` if there is one, to take and give the first model's names."""
        if isinstance(other, GraphscopeError):
            raise ExternalCompilerFailed(brief_error(other).removeprefix(f"{self.title}: "))
        graph = reference.graph
        inputs = match_by_position(graph.required_inputs(), other.required_inputs())
        outputs = match_by_position(other.outputs(), graph.outputs())
        renamed = {} if inputs else renamed_inputs(graph, other)
        loaded = (
            load_model_file(self.process, file, reference, other)
            if file
            else load_on_hosts(other, reference)
        )

        def run(feeds: Feeds) -> Mapping[str, Any]:
            results = loaded({(inputs or renamed).get(k, k): x for k, x in feeds.items()})
            named = {outputs.get(name, name): data for name, data in results.items()}
            return RenamedResults(named, renamed) if renamed else named

        return run

    @cached_property
    def trace(self) -> Trace:
        """A trace that turns the first model into the second, one changed region at a time."""
        inferred = TraceBuilder(self.graph)
        if isinstance(self.other, Graph):
            inferred.add_snapshot(Path(self.title).name, self.other)
        return inferred.finish()

    def blame(self, finding: Finding, baseline: ReferenceRun) -> None:
        """Bisect the changed regions for the one that causes the difference."""
        sought, other = finding.difference, self.other

        def is_bad(step: Step) -> bool:
            run = LazyRun(partial(self._load, self.trace.at(step.number), None, baseline.reference))
            return sought.persists_in(baseline.judge(run, sought.output))

        if isinstance(other, Graph):
            if self._blame_declarations(finding, baseline, other):
                return
            if self._file and blame_runtime(finding, baseline, other, self.title):
                return
        finding.culprits, finding.culprit_kind = [Path(self.title).name], "model"
        if self.trace.steps and is_bad(self.trace.steps[-1]):
            finding.step = bisect_first_bad(self.trace.steps, is_bad)
            finding.ops = source_ops(self.trace, finding.step)
        if len(finding.ops) > _MANY_OPS and sought.symptom == "values" and isinstance(other, Graph):
            self._narrow_region(finding, baseline, other)
        finding.intended = reason_if_intended(self.graph, finding.difference, finding.ops)

    def _narrow_region(self, finding: Finding, baseline: ReferenceRun, other: Graph) -> None:
        """Of a large region, keep the ops behind the one tensor that does the most harm alone."""
        with suppress(GraphscopeError, KeyError):
            reference, name = baseline.reference, str(finding.difference.output)
            sides = (
                ModelRunner(reference.ops),
                ModelRunner(Reference(other, reference.settings).ops),
            )
            mixed = AlignedPair(*sides, self.ends(), baseline.feeds).first

            def harm_of(some: Sequence[Candidate]) -> float:
                results = mixed.run({each.op.id for each in some}, with_ends=False)
                return tensor_error(results.get(name), baseline.outputs[name])

            sought = finding.difference.relative_error
            ranking = rank_by_harm(find_candidates(mixed), harm_of, sought)
            if ranking and ranking[0].harm >= sought / len(ranking):
                finding.ops = sides[0].in_order(ranking[0].ops)
                made = (op for unit in ranking[0].own_units for op in unit.converted)
                finding.replacements = list(made)[::-1]

    def _blame_declarations(self, finding: Finding, baseline: ReferenceRun, other: Graph) -> bool:
        """If the second model is right without its false declared shapes, blame those."""
        from onnx import ModelProto

        if self._file is None or other.source.files[1:]:
            return False

        def is_right(model: bytes) -> bool:
            path = self.process.write_case_file(model)
            return not baseline.judge(LazyRun(partial(self._load, other, path, baseline.reference)))

        model = ModelProto.FromString(read_bytes(self._file))
        with suppress(GraphscopeError):
            ops = Reference(other, baseline.reference.settings).ops
            return blame_false_shapes(finding, model, ops, baseline.feeds, is_right)
        return False

    def reduce(self, finding: Finding, baseline: ReferenceRun) -> None:
        """Cut the faulty region from both models; if it does not fail alone, keep them whole."""
        from onnx import ModelProto

        from graphscope.formats.onnx.writer import model_from_graph

        case, other = ReproCase.from_run(baseline, as_loaded=self.as_loaded), self.other
        if isinstance(other, Graph) and (self._file is None or other.source.files[1:]):
            case.other = model_from_graph(other)
        elif self._file is not None:
            case.other = ModelProto.FromString(read_bytes(self._file))
        finding.smallest_case = case if case.other else None
        if finding.step is None:
            return
        try:
            part = _extract_region(self.trace, finding.step, baseline)
            if self.reproduces(finding, part):
                finding.smallest_case = part
        except (GraphscopeError, LookupError):
            pass  # the region does not run by itself

    def reproduces(self, finding: Finding, case: ReproCase) -> Difference | None:
        assert case.other is not None
        path = self.process.write_case_file(case.other.SerializeToString())
        run = LazyRun(partial(load_model_file, self.process, path, case.baseline.reference))
        difference = case.baseline.judge(run)
        return difference if finding.difference.has_same_symptom(difference) else None

    def repro_source(self, case: ReproCase) -> tuple[str, Sequence[str]]:
        return _REPRO, ()


def _extract_region(trace: Trace, step: Step, baseline: ReferenceRun) -> ReproCase:
    """Make a case whose two models are a step's ops before it and after it.

    The two have the same inputs and outputs, and are fed the reference's values.
    """
    from graphscope.formats.onnx.writer import model_from_graph

    graphs = trace.at(step.number - 1), trace.at(step.number)
    keys = [c.key for c in step.changes if c.table == "op" and isinstance(c.key, int)]
    sides = [[graph.op(key) for key in keys if key in graph] for graph in graphs]
    sides = [[op for op in ops if op.body == ROOT and not op.is_a(CONSTANT)] for ops in sides]
    produced = {value for ops in sides for op in ops for value in op.outputs}
    reads = (non_constant(g, op.inputs) for g, ops in zip(graphs, sides, strict=True) for op in ops)
    inputs = list(dict.fromkeys(value for each in reads for value in each if value not in produced))
    kept = [op for op in sides[0] if op.computes and op in graphs[1]]
    outputs = [value for op in kept for value in op.outputs if value and graphs[0].is_used(value)]
    parts = (
        extract_subgraph(g, ops, inputs, outputs) for g, ops in zip(graphs, sides, strict=True)
    )
    (before, after), settings = map(model_from_graph, parts), baseline.reference.settings
    data = probe_reference(graphs[0], inputs, baseline.feeds, settings)
    return ReproCase(before, {slot_name(value): data[value] for value in inputs}, settings, after)
