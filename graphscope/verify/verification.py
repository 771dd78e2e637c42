"""One run of `verify`: from a request and inputs to a finding."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from graphscope.backends.onnxruntime import nchwc
from graphscope.base.errors import GraphscopeError, RunError
from graphscope.base.files import read_bytes
from graphscope.compiler.devices import has_own_precision
from graphscope.compiler.driver import apply_io_options
from graphscope.compiler.inputs import bind_inputs, new_shapes
from graphscope.compiler.options import IO_OPTIONS, Options
from graphscope.external.compiler_process import (
    CompilerProcess,
    ExternalCompilerFailed,
    is_binary_onnx,
)
from graphscope.external.providers.compilation import ProviderCompiler
from graphscope.external.providers.partitioner import LivePartitioner
from graphscope.external.tracing import prepare_model_file
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.modules.origins import Origin, read_origins
from graphscope.numerics.feeds import read_feeds_widening_uint8
from graphscope.numerics.tolerance import is_finite
from graphscope.ops.dialects import require_model
from graphscope.request.inputs.seeded import TRIALS, seeded_feeds, with_advice_on_inputs
from graphscope.request.sources import Request, load
from graphscope.text.page import Page
from graphscope.verify.finding import Finding, Suspect
from graphscope.verify.page import explain_finding, explain_no_difference, explain_provider_share
from graphscope.verify.reference import Reference, ReferenceRun, VerifySettings
from graphscope.verify.suspects.external_compiler import ExternalCompilerSuspect
from graphscope.verify.suspects.own_compiler import OwnCompilerSuspect
from graphscope.verify.suspects.second_model import SecondModelSuspect


class Verification(ExitStack):
    """Checks a compilation or a second model against the untouched model.

    Use it in a `with`, which ends the external compiler's process. `finding` holds what is known so
    far, even if `run` is interrupted.
    """

    suspect: Suspect
    baseline: ReferenceRun

    def __init__(
        self, request: Request, inputs: Sequence[str], against: str | None, settings: VerifySettings
    ) -> None:
        super().__init__()
        self.request, self.inputs, self.against, self.settings = request, inputs, against, settings
        self.finding: Finding | None = None
        self.trials = 0

    def run(self) -> None:
        """Check the suspect on each set of inputs, and blame the first difference that shows."""
        for baseline in self._reference_runs(self._prepare()):
            self.baseline, self.trials = baseline, self.trials + 1
            if difference := self.suspect.check(self.baseline):
                self.finding = Finding(difference)
                self.suspect.blame(self.finding, self.baseline)
                self.finding.origins = _origins(baseline.graph, self.finding.ops)
                return

    def explain(self, page: Page, command: str = "") -> None:
        """Write the verdict on `page`. `command` opens the trace, or is empty to offer none."""
        if self.finding is not None:
            explain_finding(page, self.suspect.title, self.finding, command)
        else:
            trials = 0 if self.inputs else self.trials
            explain_no_difference(page, self.suspect.title, self.baseline, trials)
            if self.request.uses_provider:
                explain_provider_share(page, self.suspect.trace)

    def _prepare(self) -> Reference:
        """Load the model and its inputs, choose the suspect, and return the reference."""
        request, settings = self.request, self.settings
        if request.is_trace:
            raise GraphscopeError(f"{request.source}: verify compiles, so give it the model.")
        if request.provider_log is not None:
            raise GraphscopeError("a log holds no results, so verify cannot use --provider-log.")
        if self.against and (
            request.compiler or set(request.options.changed_names()) - set(IO_OPTIONS)
        ):
            raise GraphscopeError("--against compiles nothing, so it takes no options for that.")
        name = "onnxruntime" if self.against else request.compiler
        process = (
            self.enter_context(CompilerProcess(name, request.compiler_settings)) if name else None
        )
        source = request.graph()
        nchwc.check_layout(source)
        self._given_feeds = self._read_inputs(source)
        request, options = self.request, self.request.options
        graph = apply_io_options(source, options)
        as_loaded = graph is source
        if process is None:
            self.suspect = OwnCompilerSuspect(source, request.pipeline, as_loaded=as_loaded)
            settings = settings_for(request, settings)
        elif self.against:
            other = _load_second_model(self.against)
            if isinstance(other, Graph):
                require_model(other)
                other = apply_io_options(other, options)
            self.suspect = SecondModelSuspect(process, graph, self.against, other, as_loaded)
        else:
            settings = replace(settings, precision=process.adapter.precision)
            if request.uses_provider and options.rewrites:
                graph = _respelt(process, source, options)
                model = process.file_for(graph, as_loaded=False)
            else:
                graph, model = prepare_model_file(process, source, options)
            self.suspect = ExternalCompilerSuspect(process, graph, model, as_loaded=graph is source)
        reference = Reference(graph, settings)
        if process is not None:
            process.wait_until_ready()  # now, or a missing compiler would be judged a wrong result
        return reference

    def _read_inputs(self, source: Graph) -> dict[str, Any] | None:
        """Read the user's inputs, if any; if their sizes differ, reshape the request to them."""
        if not self.inputs:
            return None
        options = self.request.options
        graph = apply_io_options(source, options)
        converted = self.request.pipeline.uint8_inputs(graph)
        feeds = read_feeds_widening_uint8(graph, self.inputs, converted)
        if shapes := new_shapes(graph, bind_inputs(graph, feeds)):
            self.request = replace(self.request, options=replace(options, shapes=shapes))
        return feeds

    def _reference_runs(self, reference: Reference) -> Iterator[ReferenceRun]:
        """Run the reference on the user's inputs, or else on a few sets of seeded ones."""
        if self._given_feeds is not None:
            yield reference.run(self._given_feeds)
            return
        first, dynamic_size = run_on_seeded_inputs(reference)
        yield first
        for trial in range(1, TRIALS if first.feeds else 0):
            with suppress(GraphscopeError):  # the model is not made for such inputs
                later = reference.run(seeded_feeds(reference.graph, trial, dynamic_size))
                later.ignored_outputs = {k for k, y in later.outputs.items() if not is_finite(y)}
                yield later


def _respelt(process: CompilerProcess, source: Graph, options: Options) -> Graph:
    """The model with what a provider refuses respelt, as --rewrite asks."""
    try:
        return ProviderCompiler(LivePartitioner(process, source), source).edit(options).edits.graph
    except ExternalCompilerFailed as failure:
        raise GraphscopeError(f"{source.source.name}: {process.name} failed: {failure}.") from None


def _origins(graph: Graph, ops: Sequence[Op]) -> list[Origin]:
    """The origins of the ops of the source model that have these ops' names."""
    origins = {graph.op(key).name: origin for key, origin in read_origins(graph).items()}
    return [origins[op.name] for op in ops if op.name in origins]


def settings_for(request: Request, given: VerifySettings | None = None) -> VerifySettings:
    """Complete `given` with the request's plugins and the precision of its devices."""
    pipeline = request.pipeline
    precision = "float16" if any(map(has_own_precision, pipeline.backends)) else "float32"
    return replace(given or VerifySettings(), precision=precision, plugins=pipeline.plugins)


def run_on_seeded_inputs(reference: Reference) -> tuple[ReferenceRun, int]:
    """Run the reference on seeded inputs, enlarging dynamic dimensions until it succeeds.

    The usual sizes may be too small for a stride or a window of audio. Returns the run and the size
    that worked, which is 0 for the usual ones.
    """
    failures: list[GraphscopeError] = []
    for dynamic_size in (0, 256, 512):
        try:
            return reference.run(seeded_feeds(reference.graph, 0, dynamic_size)), dynamic_size
        except GraphscopeError as error:
            if not failures and not isinstance(error, RunError):
                raise
            failures.append(error)
    raise with_advice_on_inputs(failures[0], reference.graph, reference.run)


def _load_second_model(source: str) -> Graph | GraphscopeError:
    """Load the model of --against, or return the error if it is ONNX but invalid.

    A model that parses but is invalid is a finding; one that does not parse is bad input.
    """
    try:
        return load(source)
    except GraphscopeError as error:
        from graphscope.formats.onnx.parse import parse_model

        if not is_binary_onnx(path := Path(source)):
            raise
        parse_model(read_bytes(path), source)
        return error
