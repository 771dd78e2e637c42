"""A second model as the suspect: what some optimiser made of the first."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from graphscope.base.errors import GraphscopeError, one_line
from graphscope.base.files import read_bytes
from graphscope.external.adapters.base import RUN_OPTIMISED
from graphscope.external.compiler_process import Tool, ToolFailed, is_binary_onnx, require_weights
from graphscope.external.inferred_trace import InferredTrace
from graphscope.formats import undecoded_name
from graphscope.ir.graph import Graph
from graphscope.ir.islands import extract, slot_name
from graphscope.ir.records import CONSTANT, ROOT, Op
from graphscope.ir.steps import Step
from graphscope.numerics.probe import Feeds
from graphscope.numerics.tolerance import Difference
from graphscope.request.inputs.seeded import required_inputs
from graphscope.trace.model import Trace
from graphscope.trace.sections import Header
from graphscope.verify.case import Case
from graphscope.verify.finding import Finding, probable_intent, source_ops
from graphscope.verify.reference import (
    Expectation,
    Reference,
    Standard,
    plain_program,
    probe_reference,
)
from graphscope.verify.search import first_bad
from graphscope.verify.wrong_kernels import varying

_GraphOrError = Graph | GraphscopeError  # an error if the file is ONNX, but not a valid model
# Not the model's fault: it needs what this runtime lacks.
_LACKING = re.compile(
    r"not a registered|Could not find an impl|IR version|Current official support"
)
_MANY_WEIGHTS = 64  # too many to fit float16 by chance
_REPRO = f"""
def run(path, feeds):
    import onnx

    model = onnx.load(HERE / "against.onnx"){RUN_OPTIMISED}"""


class OtherModel:
    def __init__(
        self, tool: Tool, graph: Graph, name: str, other: _GraphOrError, *, as_loaded: bool
    ) -> None:
        """`other` is an error if the file is ONNX, but not a valid model."""
        self.tool, self.graph, self.title, self.other = tool, graph, name, other
        path, self.as_loaded = Path(name), as_loaded
        is_whole = as_loaded or not isinstance(other, Graph)
        is_undecoded = isinstance(other, Graph) and undecoded_name(other)  # see `Tool.file_for`
        self._file = path if is_whole and not is_undecoded and is_binary_onnx(path) else None
        self.sources = [*graph.source.files, path]
        if isinstance(other, Graph) and (weights := other.source.files[1:]):
            require_weights(other)
            self.sources += weights

    def check(self, expectation: Expectation) -> Difference | None:
        return expectation.judge(lambda: self._run(self.other, self._file, expectation))

    def _run(self, other: _GraphOrError, file: Path | None, expectation: Expectation) -> Feeds:
        """The file itself where possible, as our reader forgives what a runtime does not."""
        if isinstance(other, GraphscopeError):
            raise ToolFailed(one_line(other).removeprefix(f"{self.title}: "))
        graph, given = expectation.graph, expectation.feeds
        inputs = _counterparts(required_inputs(graph), required_inputs(other))
        feeds = {inputs.get(name, name): data for name, data in given.items()}
        feeds = {op.name: feeds[op.name] for op in other.inputs() if op.name in feeds}
        try:
            results = file and self.tool.ask("run_as_it_is", str(file.absolute()), feeds)
        except ToolFailed as failure:
            if not _LACKING.search(str(failure)):
                raise
            results = None
        results = results or plain_program(other, expectation.reference.standard).run(feeds)
        outputs = _counterparts(other.outputs(), graph.outputs())
        return {outputs.get(name, name): data for name, data in results.items()}

    @cached_property
    def trace(self) -> Trace:
        inferred = InferredTrace(self.graph, Header({}, {}, {}))
        if isinstance(self.other, Graph):
            inferred.add(Path(self.title).name, self.other)
        return inferred.finish()

    def blame(self, finding: Finding, expectation: Expectation) -> None:
        sought = finding.difference

        def is_bad(step: Step) -> bool:
            graph = self.trace.at(step.number)
            found = expectation.judge(lambda: self._run(graph, None, expectation), sought.output)
            return sought.is_outdone_by(found)

        finding.culprits, finding.role = [Path(self.title).name], "model"
        if self.trace.steps and is_bad(self.trace.steps[-1]):
            finding.step = first_bad(self.trace.steps, is_bad)
            finding.ops = source_ops(self.trace, finding.step)
        finding.intended = probable_intent(finding.difference, finding.ops)
        if sought.symptom == "values" and _has_half(self.other) and not _has_half(self.graph):
            lenient = replace(expectation.reference.standard, precision="float16")
            if not self.check(Reference(self.graph, lenient).on(expectation.feeds)):
                finding.intended = "it holds weights as float16, and is right to that precision"

    def reduce(self, finding: Finding, expectation: Expectation) -> None:
        """The region that differs, cut from both; or else the two as they are."""
        from onnx import ModelProto

        from graphscope.formats.onnx.writer import model_from_graph

        whole, other = Case.of(expectation, as_loaded=self.as_loaded), self.other
        if isinstance(other, Graph) and (self._file is None or other.source.files[1:]):
            finding.smallest = replace(whole, other=model_from_graph(other))
        elif self._file is not None:
            finding.smallest = replace(whole, other=ModelProto.FromString(read_bytes(self._file)))
        if finding.step is None:
            return
        try:
            graphs, feeds = _region(self.trace, finding.step, expectation.feeds, whole.standard)
            before, after = map(model_from_graph, graphs)
            if self.shows(finding, case := Case(before, feeds, whole.standard, after)):
                finding.smallest = case
        except (GraphscopeError, LookupError):
            pass  # it does not stand alone

    def shows(self, finding: Finding, case: Case) -> Difference | None:
        assert case.other is not None
        path = self.tool.case_file(case.other.SerializeToString())
        run = partial(self.tool.ask, "run_as_it_is", str(path), dict(case.feeds))
        difference = case.expectation.judge(run)
        return difference if finding.difference.is_like(difference) else None

    def repro(self, case: Case) -> tuple[str, Sequence[str]]:
        return _REPRO, ()


def _has_half(graph: _GraphOrError) -> bool:
    """By the numbers too, since a converter or a reader may widen the weights again."""
    if not isinstance(graph, Graph):
        return False
    if any(value.dtype == "float16" for value in graph.store.values.values()):
        return True
    tensors = (op.attrs["value"] for op in graph.store.ops.values() if op.is_a(CONSTANT))
    weights = [each for each in tensors if each.dtype == "float32" and each.size >= _MANY_WEIGHTS]
    with np.errstate(over="ignore"):
        arrays = (each.array() for each in weights)
        return bool(weights) and all(np.array_equal(w, w.astype(np.float16)) for w in arrays)


def _counterparts(ops: Sequence[Op], others: Sequence[Op]) -> dict[str, str]:
    """By position, if a converter has renamed them all."""
    names, other_names = [op.name for op in ops], [op.name for op in others]
    renamed = len(names) == len(other_names) and set(names).isdisjoint(other_names)
    return dict(zip(names, other_names, strict=True)) if renamed else {}


def _region(
    trace: Trace, step: Step, feeds: Feeds, standard: Standard
) -> tuple[list[Graph], Feeds]:
    """The step's ops before it and after it, with the same inputs and outputs."""
    graphs = trace.at(step.number - 1), trace.at(step.number)
    keys = [c.key for c in step.changes if c.table == "op" and isinstance(c.key, int)]
    sides = [[graph.op(key) for key in keys if key in graph] for graph in graphs]
    sides = [[op for op in ops if op.body == ROOT and not op.is_a(CONSTANT)] for ops in sides]
    made = {value for ops in sides for op in ops for value in op.outputs}
    reads = (varying(g, op.inputs) for g, ops in zip(graphs, sides, strict=True) for op in ops)
    inputs = list(dict.fromkeys(value for each in reads for value in each if value not in made))
    kept = [op for op in sides[0] if op.computes and op in graphs[1]]
    outputs = [value for op in kept for value in op.outputs if value and graphs[0].is_used(value)]
    parts = [extract(g, ops, inputs, outputs) for g, ops in zip(graphs, sides, strict=True)]
    data = probe_reference(graphs[0], inputs, feeds, standard)
    return parts, {slot_name(value): data[value] for value in inputs}
