"""Trying a model's options against a partitioner: our own compiler's, or a provider's."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from graphscope.backends import choose_backends
from graphscope.base.errors import CompileError, GraphscopeError, brief_error
from graphscope.compiler.options import IO_OPTIONS, Options
from graphscope.compiler.partial import PartialCompilation
from graphscope.compiler.pipeline import IO_PASSES, Pipeline, known_backends, plan
from graphscope.explain.partition import Partition
from graphscope.external.compiler_process import ExternalCompilerFailed
from graphscope.external.providers.compilation import ProviderCompiler
from graphscope.external.providers.partitioner import LivePartitioner
from graphscope.external.providers.reasons import INCURABLE
from graphscope.ir.binding import SizeBinding
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.passes.respelling.own_backends import RESPELL, respelt_kinds
from graphscope.rewrite.passes import GraphPass
from graphscope.trace.lineage.history import provenance_at
from graphscope.trace.model import Trace
from graphscope.trace.recorder import record_pipeline


@dataclass
class Trial:
    """What the partitioner made of the model with some options."""

    options: Options
    partition: Partition
    respelt: dict[str, Counter[str]]  # for each rewrite, the kinds of op that it took
    refused: Callable[[], tuple[Graph, list[Op]]]  # a graph, and its ops that rewrites might cure
    source: Callable[[], Graph]  # the source model with these options' edits
    error: str | None = None  # why it does not compile, though it was partitioned


class TrialRunner(ABC):
    """Tries options on one model. `first` is the trial of the user's own."""

    first: Trial
    is_real = True  # if not, its trials are predictions

    @abstractmethod
    def trial(self, options: Options) -> Trial:
        """Try some options. Raises GraphscopeError if the model then does not compile."""

    def compile_in_full(self, trial: Trial) -> str | None:
        """Finish what a trial left out, and return the error, if there is one."""
        return None


class OwnTrials(TrialRunner):
    """Our own compiler. It simplifies the model again only if its inputs change."""

    def __init__(self, trace: Trace, pipeline: Pipeline, partition: Partition) -> None:
        backends = choose_backends(pipeline.options.backends, known_backends(pipeline.plugins))
        options = replace(pipeline.options, backends=backends, plugins=pipeline.plugins)
        self._trace, self._binding, self._device = trace, partition.binding, partition.device
        self._traces = {_io_key(options): trace}
        self._simplified: dict[str, PartialCompilation] = {}
        self.first = self._as_trial(options, partition, {}, lambda: self.trial(options).source())

    def trial(self, options: Options) -> Trial:
        pipeline = plan(options)
        respelling = [each for each in pipeline.passes if each.name == RESPELL]
        # Our own lowering stays inside islands, so it cannot change their number.
        late = [p for p in pipeline.passes if _is_late(p) and p.name != RESPELL]
        late = [p for p in late if p.stage != "lower" or p.runs_plugin_code]
        respelt = self._simplify(pipeline).then(respelling, options.veto)
        partition = Partition(respelt.then(late, options.veto).graph, self._binding, self._device)
        steps = [step for each in respelt.passes for step in each.steps]
        chosen = set(map(id, steps))

        def source() -> Graph:
            start = PartialCompilation.start(respelt.first)
            return start.edited_like(
                respelt, RESPELL, "", lambda editor: editor.carry_steps(lambda s: id(s) in chosen)
            ).graph

        return self._as_trial(options, partition, respelt_kinds(steps, respelt.graph), source)

    def _as_trial(
        self,
        options: Options,
        partition: Partition,
        respelt: dict[str, Counter[str]],
        source: Callable[[], Graph],
    ) -> Trial:
        refused = [op for op, code, _ in partition.host_ops if code != "placed"]
        return Trial(options, partition, respelt, lambda: (partition.graph, refused), source)

    def _simplify(self, pipeline: Pipeline) -> PartialCompilation:
        """The compilation up to where rewrites begin. Its `first` is the model with new inputs."""
        if (key := _io_key(pipeline.options)) not in self._simplified:
            early = tuple(each for each in pipeline.passes if not _is_late(each))
            trace = self._traces.get(key) or record_pipeline(
                self._trace.first, replace(pipeline, passes=early)
            )
            if trace.error is not None:
                raise CompileError(trace.error)
            preparing = (*IO_PASSES, "freeze", "infer-shapes")
            begin = max((run.end for run in trace.passes if run.name in preparing), default=0)
            late = (
                r.offset for r in trace.passes if r.name == RESPELL or r.stage not in _EARLY_STAGES
            )
            end = next(late, len(trace.steps))
            graph = trace.at(end)
            next_id = max(
                graph.store.first_free_id(),
                max(trace.known_ops) + 1,
                trace.first.store.first_free_id(),
            )
            self._simplified[key] = PartialCompilation(
                trace.at(begin), graph, provenance_at(trace, end), next_id, trace.steps[begin:end]
            )
        return self._simplified[key]


_EARLY_STAGES = ("prepare", "simplify")


def _is_late(graph_pass: GraphPass) -> bool:
    return graph_pass.name == RESPELL or graph_pass.stage not in _EARLY_STAGES


def _io_key(options: Options) -> str:
    return repr([getattr(options, name) or None for name in IO_OPTIONS])


class ProviderTrials(TrialRunner):
    """An execution provider, or the predictions from its log."""

    def __init__(self, compiler: ProviderCompiler, options: Options, binding: SizeBinding) -> None:
        self._compiler, self._options, self._binding = compiler, options, binding
        self.is_real = compiler.partitioner.is_real

    @cached_property
    def first(self) -> Trial:  # type: ignore[override]
        return self._partition(self._options)

    def trial(self, options: Options) -> Trial:
        if (trial := self._partition(options)).error is not None:
            raise GraphscopeError(trial.error)
        return trial

    def _partition(self, options: Options) -> Trial:
        try:
            model = self._compiler.edit(options)
        except ExternalCompilerFailed as failure:
            raise GraphscopeError(f"{self._compiler.partitioner.name} failed: {failure}") from None
        trace = model.trace()

        def refused() -> tuple[Graph, list[Op]]:
            if all(reason.code in INCURABLE for reason in model.answer.refused.values()):
                return model.edits.graph, []
            ops = [op for op, code in model.refused_when_folded() if code not in INCURABLE]
            return model.folded.graph, ops

        partition = Partition.of(trace, self._binding)
        return Trial(
            options, partition, model.respelt, refused, lambda: model.edits.graph, trace.error
        )

    def compile_in_full(self, trial: Trial) -> str | None:
        if isinstance(partitioner := self._compiler.partitioner, LivePartitioner):
            model = self._compiler.edit(trial.options)
            try:
                graph, is_edited = model.edits.graph, model.is_edited
                return partitioner.answer(graph, is_edited=is_edited, in_full=True).failure or None
            except ExternalCompilerFailed as failure:
                return brief_error(failure)
        return None
