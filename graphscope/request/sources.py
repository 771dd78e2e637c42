"""Turns a SOURCE (a model, a trace, a dump or a sample) into a graph, a trace or a program."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from graphscope.backends.hosts import modelled_device
from graphscope.backends.onnxruntime import nchwc
from graphscope.base.errors import CompileError, GraphscopeError, did_you_mean
from graphscope.compiler.driver import compile_pipeline
from graphscope.compiler.options import Options
from graphscope.compiler.pipeline import Pipeline, known_backends, plan
from graphscope.compiler.plugin_files import PluginSpec, load_plugins
from graphscope.compiler.program import Program
from graphscope.external.compiler_process import CompilerProcess, CompilerSettings
from graphscope.external.inductor.script import INDUCTOR, Script
from graphscope.external.inductor.tracing import trace_script
from graphscope.external.inferred_trace import TraceBuilder, trace_differences
from graphscope.external.providers.catalogue import find_provider
from graphscope.external.providers.compilation import ProviderCompiler
from graphscope.external.providers.device_log import LogPartitioner
from graphscope.external.providers.partitioner import LivePartitioner, ProviderPartitioner
from graphscope.external.snapshot_folders import trace_folder
from graphscope.external.tracing import trace_compiler
from graphscope.formats import is_view_only, read_model
from graphscope.formats.pytorch.archive import is_exported_program
from graphscope.ir.graph import Graph, Source, require_graph
from graphscope.plugin import Backend
from graphscope.process.time_limit import time_limit
from graphscope.trace.file.reader import is_trace, open_trace
from graphscope.trace.model import Trace
from graphscope.trace.recorder import Recorder, record_pipeline
from graphscope_samples import DEFAULT, SAMPLES, Sample

if TYPE_CHECKING:
    from onnx import ModelProto

SAMPLE_PREFIX = "sample:"
DEFAULT_SOURCE = SAMPLE_PREFIX + DEFAULT
_OPEN_PROVIDER = "_provider"
_AS_LOADED: WeakSet[Graph] = WeakSet()


def load(
    source: str | os.PathLike[str] | ModelProto, *, weights: str | os.PathLike[str] | None = None
) -> Graph:
    """Read a model file, `sample:NAME` or an `onnx.ModelProto`.

    `weights` names the external data file, or its folder, if that is not beside the model.
    """
    data = Path(weights) if weights else None
    if data is not None and not os.path.exists(data):
        raise GraphscopeError(f"{data}: there is no such file.")
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        if sample := _sample(name):
            return _from_proto(sample.build(), name, data)
        if is_trace(Path(name)):
            raise GraphscopeError(f"{name}: this is a trace, not a model; use open_trace.")
        _AS_LOADED.add(graph := read_model(Path(name), data))
        return graph
    if type(source).__name__ != "ModelProto":
        raise GraphscopeError(f"load takes a path or a ModelProto, not a {type(source).__name__}.")
    own = type(source)()
    own.CopyFrom(source)  # weights are read on demand, by when the caller may have changed them
    return _from_proto(own, source.graph.name or "model", data)


def with_own_files(graph: Graph) -> Graph:
    """The graph, with no files unless it is just as they were read: a tool may be given them."""
    return graph if graph in _AS_LOADED else Graph(Source(graph.source.name), graph.store)


def save(graph: Graph, path: str | os.PathLike[str]) -> None:
    """Write a graph as an ONNX model. Weights over 1.5 GB go to `<path>.data`."""
    from graphscope.formats.onnx.writer import save_model

    require_graph(graph, "save")
    save_model(graph, Path(path))


@dataclass(frozen=True)
class Request:
    """A source and what to do with it, as given on the command line."""

    source: str
    options: Options = Options()
    weights: Path | None = None
    compiler: str | None = None  # in place of ours
    all_passes: bool = False  # of an inferred trace, also those that changed nothing
    other: str | None = None  # a second model; the trace's steps then lead from the source to it
    provider_log: Path | None = None  # taken on a device, whose partitioner it stands for
    compiler_options: Mapping[str, str] | None = None
    timeout: float | None = None  # seconds, for each compilation or run
    loaded: Graph | None = None  # the source, if it is in memory
    recorded: Trace | None = None  # likewise
    script_arguments: Sequence[str] = ()
    graph_id: str | None = None  # which of a script's graphs

    @classmethod
    def for_graph(cls, graph: Graph, options: Options, compiler: str | None) -> Request:
        """A request for a graph that a caller has."""
        return cls(graph.source.name, options, compiler=compiler, loaded=with_own_files(graph))

    @cached_property
    def is_trace(self) -> bool:
        """Whether the source is compiled already: a trace, a folder of snapshots, DOT or a pair."""
        if self.loaded is not None or self.recorded is not None:
            return self.recorded is not None
        path = Path(self.source)
        return self.other is not None or (
            _sample(self.source) is None
            and not self.is_script
            and (os.path.isdir(path) or is_trace(path) or is_view_only(path))
        )

    @property
    def is_script(self) -> bool:
        """Whether the source is to be run, so that its calls of `torch.compile` are traced."""
        return self.compiler == INDUCTOR and self.other is None

    def script(self) -> Script:
        """The script and how to run it. Raises if an option does not apply to one."""
        given = {
            "--weights": self.weights,
            "--option": self.compiler_options,
            "a loaded graph": self.loaded,
        }
        unusable = [name for name, value in given.items() if value]
        if unusable := unusable + [name for name in self.options.changed_names() if name != "veto"]:
            raise GraphscopeError(
                f"--with {INDUCTOR} runs a script, which has its own model and settings, so of the "
                f"compile options only --veto applies, and not {unusable[0]}."
            )
        return Script(
            self.source, self.script_arguments, self.options.veto, self.graph_id, self.timeout
        )

    @property
    def uses_our_compiler(self) -> bool:
        """Whether the source is a model that our own compiler is to compile."""
        return self.compiler is None and self.provider_log is None and not self.is_trace

    @property
    def takes_vetoes(self) -> bool:
        """Whether the compiler can be forbidden one of its decisions."""
        return self.uses_our_compiler or self.is_script

    @property
    def uses_provider(self) -> bool:
        """Whether the source is a model that an execution provider, or its log, is to partition."""
        is_provider = self.provider_log is not None or bool(find_provider(self.compiler or ""))
        return is_provider and not self.is_trace

    @property
    def compiler_settings(self) -> CompilerSettings:
        """The settings of the external compiler."""
        return CompilerSettings(self.compiler_options or {}, self.timeout)

    @contextmanager
    def provider(self) -> Iterator[ProviderCompiler]:
        """Start the provider, or read its log. A nested `with` shares it, and its answers."""
        if _OPEN_PROVIDER in vars(self):
            yield vars(self)[_OPEN_PROVIDER]
            return
        with ExitStack() as stack:
            partitioner: ProviderPartitioner
            if self.provider_log is not None:
                partitioner = LogPartitioner(self.provider_log, graph := self.graph())
            else:
                process = CompilerProcess(self.compiler or "", self.compiler_settings)
                partitioner = LivePartitioner(stack.enter_context(process), graph := self.graph())
            compiler = vars(self)[_OPEN_PROVIDER] = ProviderCompiler(partitioner, graph)
            stack.callback(vars(self).pop, _OPEN_PROVIDER)
            yield compiler

    def sharing_provider(self) -> AbstractContextManager[object]:
        """Keep any provider open, so that a plan goes on from the trace's answer."""
        return self.provider() if self.uses_provider else nullcontext()

    def graph(self) -> Graph:
        """Load the source model."""
        return self.loaded or load(self.source, weights=self.weights)

    @cached_property
    def pipeline(self) -> Pipeline:
        """The passes and backends that the options ask for."""
        sample = None if self.loaded else _sample(self.source)
        if sample and not self.options.backends:
            return plan(replace(self.options, backends=sample.backends))
        return plan(self.options)

    def trace(self, on_pass: Callable[[Trace], object] = id) -> Trace:
        """Compile the model and record it, or open a source that is compiled already.

        `on_pass` may be given an external compiler's trace as it grows.
        """
        if self.recorded is not None:
            return self.recorded
        if self.other is not None:
            return trace_differences(*self.graphs_to_compare(), Path(self.other).name)
        if self.is_script:
            return trace_script(self.script(), all_passes=self.all_passes)
        if self.uses_our_compiler:
            with time_limit(self.timeout, self.source):
                return record_pipeline(self.graph(), self.pipeline)
        if self.uses_provider:
            with self.provider() as compiler:
                return compiler.trace(self.options)
        if self.compiler is not None and not self.is_trace:
            settings = self.all_passes, on_pass, self.compiler_settings
            return trace_compiler(self.compiler, self.graph(), self.options, *settings)
        if set(self.options.changed_names()) - {"plugins"} or self.compiler or self.provider_log:
            if is_exported_program(Path(self.source)):
                raise GraphscopeError(
                    f"{self.source}: an exported program takes no compile options; it can be "
                    f"viewed, or compiled as it is with --with {INDUCTOR}."
                )
            raise GraphscopeError(
                f"{self.source}: a trace or a dump is already compiled, so compile options cannot "
                "apply; give its model instead."
            )
        if Path(self.source).is_dir():
            return trace_folder(Path(self.source), all_passes=self.all_passes)
        if is_view_only(Path(self.source)):
            return TraceBuilder(self.graph()).finish()
        return open_trace(self.source, weights=self.weights)

    def graphs_to_compare(self) -> tuple[Graph, Graph]:
        """The source and the `other` as they are; of a trace, its last graph."""
        if self.options.changed_names() or self.compiler or self.provider_log or self.weights:
            raise GraphscopeError(
                "A and B are compared as they are, so they take no compile options or --weights."
            )
        sides = map(Request, (self.source, self.other or self.source))
        a, b = (side.trace().at("end") if side.is_trace else side.graph() for side in sides)
        return a, b

    def program(self, at: str = "end") -> Program:
        """The graph at a step, ready to run. Ops that have no backend yet run on the hosts."""
        if at == "end" and self.uses_our_compiler:
            return self._compile()
        return self.program_and_trace(at)[0]

    def program_and_trace(self, at: str = "end") -> tuple[Program, Trace]:
        """The `program`, and the trace that its graph is from."""
        if at == "end" and self.uses_our_compiler:
            return self._compile(recorder := Recorder()), recorder.trace
        if self.is_script:
            raise GraphscopeError(
                f"{self.source}: a script runs its own graphs, so use python, or verify."
            )
        trace = self.trace()
        if trace.error is not None and at == "end":
            raise CompileError(trace.error)
        return Program(runnable_graph(trace, at), self.backends_for(trace)), trace

    def _compile(self, *observers: Recorder) -> Program:
        with time_limit(self.timeout, self.source):
            program = compile_pipeline(self.graph(), self.pipeline, observers)
        nchwc.check_layout(program.graph)
        return program

    def backends_for(self, trace: Trace) -> Sequence[Backend]:
        """The backends with which to run the graphs of this request's trace."""
        return (
            self.pipeline.backends
            if self.uses_our_compiler
            else _backends_of(trace, self.options.plugins)
        )

    def with_options(self, **options: Any) -> Request:
        """A copy with some options replaced."""
        return replace(self, options=replace(self.options, **options))


def runnable_graph(trace: Trace, at: int | str) -> Graph:
    """The graph at a step, once it is known not to be laid out for another CPU."""
    graph = trace.at(at)
    nchwc.check_layout(graph, trace.header.options.get(nchwc.BLOCK_SIZE_OPTION))
    return graph


def _backends_of(trace: Trace, specs: Sequence[PluginSpec]) -> Sequence[Backend]:
    """Return backends that can run a trace. A profile is not stored, so its host stands in."""
    plugins, hosts = load_plugins(specs), trace.header.backends
    known = {each.name for each in known_backends(plugins)}
    real = [name for name, host in hosts.items() if not host and name in known]
    asked = trace.header.options.get("support", ())
    support = [spec for spec in asked if str(spec).partition(":")[0] in real]
    rounds = converts_precision(trace)
    modelled = [modelled_device(name, host, rounds=rounds) for name, host in hosts.items() if host]
    return plan(Options(backends=[*real, *modelled], plugins=plugins, support=support)).backends


def converts_precision(trace: Trace) -> bool:
    """Whether the trace was compiled for a device that computes in float16."""
    return any(run.name == "convert-precision" for run in trace.passes)


def _sample(name: str) -> Sample | None:
    """The sample that `sample:NAME` names, or None for any other source."""
    if not name.startswith(SAMPLE_PREFIX):
        return None
    key = name.removeprefix(SAMPLE_PREFIX)
    if key not in SAMPLES:
        raise GraphscopeError(f"{name}: there is no such sample; {did_you_mean(key, SAMPLES)}")
    return SAMPLES[key]


def _from_proto(model: ModelProto, name: str, weights: Path | None) -> Graph:
    """Convert an ONNX message that has no file."""
    from graphscope.formats.onnx.reader import graph_from_model

    return graph_from_model(model, Source(name), weights)
