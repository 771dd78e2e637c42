"""One `verify`: from a request and inputs to a finding."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from graphscope.backends.onnxruntime import nchwc
from graphscope.base.errors import GraphscopeError, RunError
from graphscope.base.files import read_bytes
from graphscope.compiler.devices import converts_at_its_edge
from graphscope.compiler.driver import as_asked
from graphscope.compiler.inputs import bind_inputs, shapes_wanted
from graphscope.compiler.options import ENDS
from graphscope.external.compiler_process import Tool, is_binary_onnx
from graphscope.external.tracing import handed_over
from graphscope.ir.graph import Graph
from graphscope.numerics.feeds import read_feeds_widening_uint8
from graphscope.numerics.tolerance import is_finite
from graphscope.ops.dialects import require_model
from graphscope.request.inputs.seeded import TRIALS, seeded_feeds, with_advice_on_inputs
from graphscope.request.sources import Request, load
from graphscope.text.page import Page
from graphscope.verify.finding import Finding, Suspect
from graphscope.verify.page import explain_finding, explain_right
from graphscope.verify.reference import Expectation, Reference, Standard
from graphscope.verify.suspects.other_compiler import TheirCompiler
from graphscope.verify.suspects.other_model import OtherModel
from graphscope.verify.suspects.our_compiler import OurCompiler


class Verification(ExitStack):
    """`finding` holds what is known so far, even if `run` is interrupted."""

    suspect: Suspect
    expectation: Expectation

    def __init__(
        self, request: Request, inputs: Sequence[str], against: str | None, standard: Standard
    ) -> None:
        super().__init__()
        self.request, self.inputs, self.against, self.standard = request, inputs, against, standard
        self.finding: Finding | None = None
        self.trials = 0

    def run(self) -> None:
        for expectation in self._expectations(self._prepare()):
            self.expectation, self.trials = expectation, self.trials + 1
            if difference := self.suspect.check(self.expectation):
                self.finding = Finding(difference)
                self.suspect.blame(self.finding, self.expectation)
                return

    def explain(self, page: Page, look: str = "") -> None:
        """`look` is the command that opens the trace."""
        if self.finding is not None:
            explain_finding(page, self.suspect.title, self.finding, look)
        else:
            trials = 0 if self.inputs else self.trials
            explain_right(page, self.suspect.title, self.expectation, trials)

    def _prepare(self) -> Reference:
        request, standard = self.request, self.standard
        if request.is_trace:
            raise GraphscopeError(f"{request.source}: verify compiles, so give it the model.")
        if self.against and (request.compiler or set(request.options.given()) - set(ENDS)):
            raise GraphscopeError("--against compiles nothing, so it takes no options for that.")
        name = "onnxruntime" if self.against else request.compiler
        tool = self.enter_context(Tool(name)) if name else None
        source = request.graph()
        nchwc.check_layout(source)
        self._given = self._read_inputs(source)
        request, options = self.request, self.request.options
        graph = as_asked(source, options)
        if tool is None:
            self.suspect = OurCompiler(source, request.pipeline, as_loaded=graph is source)
            standard = standard_for(request, standard)
        elif self.against:
            other = _load_suspect(self.against)
            if isinstance(other, Graph):
                require_model(other)
                other = as_asked(other, options)
            self.suspect = OtherModel(tool, graph, self.against, other, as_loaded=graph is source)
        else:
            graph, model = handed_over(tool, source, options)
            self.suspect = TheirCompiler(tool, graph, model, as_loaded=graph is source)
        reference = Reference(graph, standard)
        if tool is not None:
            tool.started()  # here, or its absence would be judged as its fault
        return reference

    def _read_inputs(self, source: Graph) -> dict[str, Any] | None:
        """Inputs of other sizes than the model's mean the model at those sizes."""
        if not self.inputs:
            return None
        options = self.request.options
        graph = as_asked(source, options)
        feeds = read_feeds_widening_uint8(
            graph, self.inputs, self.request.pipeline.byte_inputs(graph)
        )
        if shapes := shapes_wanted(graph, bind_inputs(graph, feeds)):
            self.request = replace(self.request, options=replace(options, shapes=shapes))
        return feeds

    def _expectations(self, reference: Reference) -> Iterator[Expectation]:
        if self._given is not None:
            yield reference.on(self._given)
            return
        first, free_size = first_that_suits(reference)
        yield first
        for trial in range(1, TRIALS if first.feeds else 0):
            with suppress(GraphscopeError):  # the model is not made for such inputs
                later = reference.on(seeded_feeds(reference.graph, trial, free_size))
                later.unjudged = {name for name, y in later.outputs.items() if not is_finite(y)}
                yield later


def standard_for(request: Request, asked: Standard | None = None) -> Standard:
    """Our compiler may use a plugin's kernels, and a device may compute in float16."""
    pipeline = request.pipeline
    precision = "float16" if any(map(converts_at_its_edge, pipeline.backends)) else "float32"
    return replace(asked or Standard(), precision=precision, plugins=pipeline.plugins)


def first_that_suits(reference: Reference) -> tuple[Expectation, int]:
    """Where sizes are free, the usual ones may be too small for a stride or a window of audio."""
    failures: list[GraphscopeError] = []
    for free_size in (0, 256, 512):
        try:
            return reference.on(seeded_feeds(reference.graph, 0, free_size)), free_size
        except GraphscopeError as error:
            if not failures and not isinstance(error, RunError):
                raise
            failures.append(error)
    raise with_advice_on_inputs(failures[0], reference.graph, reference.on)


def _load_suspect(source: str) -> Graph | GraphscopeError:
    """A model that parses but is invalid is a finding, where one that does not is bad input."""
    try:
        return load(source)
    except GraphscopeError as error:
        from graphscope.formats.onnx.parse import parse_model

        if not is_binary_onnx(path := Path(source)):
            raise
        parse_model(read_bytes(path), source)
        return error
