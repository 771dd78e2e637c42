"""Getting ready to verify: loading the model and its inputs, and choosing the suspect."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from graphscope.backends.onnxruntime import nchwc
from graphscope.base.errors import GraphscopeError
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
from graphscope.formats.pytorch.archive import is_exported_program
from graphscope.ir.binding import Shapes
from graphscope.ir.graph import Graph
from graphscope.ir.types import format_shape
from graphscope.numerics.feeds import read_feeds_widening_uint8
from graphscope.ops.dialects import require_model
from graphscope.request.inputs.matching import InputSpec
from graphscope.request.sources import Request, load, with_own_files
from graphscope.text.spans import join_first
from graphscope.trace.model import Trace
from graphscope.verification.finding import Suspect
from graphscope.verification.model_pair import prepare_like, require_related, shapes_fixed_by
from graphscope.verification.reference import Reference, VerifySettings
from graphscope.verification.suspects.external_compiler import ExternalCompilerSuspect
from graphscope.verification.suspects.own_compiler import OwnCompilerSuspect
from graphscope.verification.suspects.saved_tensors import (
    SavedTensors,
    SavedTensorsSuspect,
    holds_tensors,
)
from graphscope.verification.suspects.second_model import SecondModelSuspect

# A second model or saved tensors: as a file, or in memory.
Against: TypeAlias = str | Graph | Mapping[str, Any] | None


class Setup(NamedTuple):
    """What a verification works with."""

    request: Request  # with the shapes of the user's inputs
    suspect: Suspect
    reference: Reference
    feeds: dict[str, Any] | None  # the user's


def set_up(
    request: Request,
    inputs: Sequence[InputSpec],
    against: Against,
    settings: VerifySettings,
    stack: ExitStack,
    trace: Trace | None = None,
) -> Setup:
    """Load all that is to be compared. `stack` is given any process that this starts.

    `trace` is the request's, if it has been recorded already.
    """
    given = request
    _check_request(request, against)
    saved = (
        SavedTensors(against)
        if isinstance(against, str | Mapping) and holds_tensors(against)
        else None
    )
    name = request.compiler or ("onnxruntime" if against is not None and not saved else None)
    process = (
        stack.enter_context(CompilerProcess(name, request.compiler_settings)) if name else None
    )
    source = request.graph()
    nchwc.check_layout(source)
    request, feeds = _read_inputs(
        request, source, inputs or (saved.input_specs(source) if saved else ())
    )
    other = _load_second_model(against) if isinstance(against, str | Graph) and not saved else None
    graph = apply_io_options(source, request.options)
    fixed: Shapes = {}
    if isinstance(other, Graph):
        require_related(source, other)
        if fixed := shapes_fixed_by(other, graph):
            request = request.with_options(shapes={**request.options.input_shapes(), **fixed})
            graph = apply_io_options(source, request.options)
    options, settings = request.options, settings_for(request, settings)
    suspect: Suspect
    if saved is not None:
        feeds = feeds or {}
        suspect = SavedTensorsSuspect(graph, saved, feeds, settings)
        graph, settings = suspect.compared, suspect.settings
    elif process is None:
        suspect = OwnCompilerSuspect(
            source,
            request.pipeline,
            request.timeout,
            trace if request is given else None,
            as_loaded=graph is source,
        )
    elif other is not None and isinstance(against, str | Graph):
        prepared = prepare_like(source, other, options) if isinstance(other, Graph) else other
        title = against if isinstance(against, str) else against.source.name
        files = (
            (Path(against),) if isinstance(against, str) else with_own_files(against).source.files
        )
        suspect = SecondModelSuspect(
            process,
            graph,
            title,
            prepared,
            files[:1],
            as_loaded=graph is source,
            is_other_as_loaded=prepared is other,
        )
        if fixed:
            sizes = join_first([f"{name} {format_shape(each)}" for name, each in fixed.items()], 3)
            suspect.notes = [f"{title} takes only {sizes}, so no other sizes were compared."]
    else:
        adapter = process.adapter
        settings = replace(settings, precision=adapter.precision, keeps_types=adapter.keeps_types)
        if request.uses_provider and options.rewrites:
            graph = _respelt(process, source, options)
            model = process.file_for(graph, as_loaded=False)
        else:
            graph, model = prepare_model_file(process, source, options)
        reference = Reference(graph, settings)  # while the compiler starts
        process.wait_until_ready()  # now, or a missing compiler would be judged a wrong result
        suspect = ExternalCompilerSuspect(process, graph, model, as_loaded=graph is source)
        return Setup(request, suspect, reference, feeds)
    return Setup(request, suspect, Reference(graph, settings), feeds)


def settings_for(request: Request, given: VerifySettings | None = None) -> VerifySettings:
    """Complete `given` with the request's plugins, its time limit and its devices' precision."""
    settings = replace(given or VerifySettings(), timeout=request.timeout)
    if request.compiler is not None:
        return settings
    pipeline = request.pipeline
    precision = "float16" if any(map(has_own_precision, pipeline.backends)) else "float32"
    return replace(settings, precision=precision, plugins=pipeline.plugins)


def _check_request(request: Request, against: Against) -> None:
    """Raise if the request gives nothing to verify, or options that cannot apply."""
    if request.is_trace:
        advice = (
            "add --with inductor"
            if is_exported_program(Path(request.source))
            else "give it the model"
        )
        raise GraphscopeError(f"{request.source}: verify compiles and runs, so {advice}.")
    if request.provider_log is not None:
        raise GraphscopeError("a log holds no results, so verify cannot use --provider-log.")
    if against is not None and (
        request.compiler or set(request.options.changed_names()) - set(IO_OPTIONS)
    ):
        raise GraphscopeError("--against compiles nothing, so it takes no options for that.")


def _read_inputs(
    request: Request, source: Graph, inputs: Sequence[InputSpec]
) -> tuple[Request, dict[str, Any] | None]:
    """Read the user's inputs, if any, and return the request too, reshaped to their sizes."""
    if not inputs:
        return request, None
    graph = apply_io_options(source, request.options)
    feeds = read_feeds_widening_uint8(graph, inputs, request.pipeline.uint8_inputs(graph))
    shapes = new_shapes(graph, bind_inputs(graph, feeds))
    return request.with_options(shapes=shapes) if shapes else request, feeds


def _respelt(process: CompilerProcess, source: Graph, options: Options) -> Graph:
    """The model with what a provider refuses respelt, as --rewrite asks."""
    try:
        return ProviderCompiler(LivePartitioner(process, source), source).edit(options).edits.graph
    except ExternalCompilerFailed as failure:
        raise GraphscopeError(f"{source.source.name}: {process.name} failed: {failure}.") from None


def _load_second_model(source: str | Graph) -> Graph | GraphscopeError:
    """Load the model of --against, or return the error if it is ONNX but invalid.

    A model that parses but is invalid is a finding; one that does not parse is bad input.
    """
    try:
        other = load(source) if isinstance(source, str) else source
    except GraphscopeError as error:
        from graphscope.formats.onnx.parse import parse_model

        if not is_binary_onnx(path := Path(str(source))):
            raise
        parse_model(read_bytes(path), str(source))
        return error
    require_model(other)
    return other
