"""A model on its way to a provider: edited as the options ask, and then partitioned."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import groupby

from graphscope.base.errors import InvariantError
from graphscope.compiler.driver import apply_io_options
from graphscope.compiler.options import Options
from graphscope.compiler.partial import PartialCompilation
from graphscope.compiler.pipeline import chosen_rewrites
from graphscope.compiler.plugin_files import load_plugins
from graphscope.external.compiler_process import ExternalCompilerFailed
from graphscope.external.inferred_trace import TraceBuilder, with_types
from graphscope.external.providers.answer import ProviderAnswer
from graphscope.external.providers.partitioner import ProviderPartitioner
from graphscope.external.providers.placement import HOST, decisions
from graphscope.ir.graph import Graph
from graphscope.ir.records import ROOT, Op
from graphscope.passes.respelling.own_backends import RESPELL, respelt_kinds
from graphscope.passes.respelling.rewrite import Rewrite, apply_in_rounds
from graphscope.passes.simplify import simplify_passes
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.passes import GraphPass
from graphscope.trace.model import Trace
from graphscope.trace.sections import TraceHeader

_NOT_FOLDING = ("merge-duplicates", "apply-rules", "fold-ifs")
_FOLDED = "Remove what ONNX Runtime computes or drops before it asks the provider."


class EditedModel:
    """The source model after some edits, with what the provider makes of it."""

    def __init__(
        self, partitioner: ProviderPartitioner, edits: PartialCompilation, *, is_edited: bool
    ) -> None:
        self.partitioner, self.edits, self.is_edited = partitioner, edits, is_edited
        self.respelt: dict[str, Counter[str]] = {}  # for each rewrite, the kinds of op that it took
        self._after_round: dict[tuple[str, ...], tuple[EditedModel, list[str]]] = {}

    @cached_property
    def answer(self) -> ProviderAnswer:
        """The provider's answer. Raises ExternalCompilerFailed."""
        return self.partitioner.answer(self.edits.graph, is_edited=self.is_edited)

    @cached_property
    def folded(self) -> PartialCompilation:
        """The model with its constants and shapes folded, as rewrites need it."""
        passes = [p for p in simplify_passes((), _NOT_FOLDING) if p.name not in _NOT_FOLDING]
        return PartialCompilation.start(self.edits.graph, self.edits.next_id).then(passes)

    def refused_when_folded(self) -> list[tuple[Op, str]]:
        """The ops of the `folded` graph that stand for refused ones, with the refusal's code."""
        refused, provenance = self.answer.refused, self.folded.provenance
        return [
            (op, refused[source.id].code)
            for op in self.folded.graph.ops(ROOT)
            for source in [each for each in provenance.sources(op) if each.id in refused][:1]
        ]

    def after_round(self, rewrites: Sequence[Rewrite]) -> tuple[EditedModel, list[str]]:
        """Apply rewrites once to the refused ops; return the result, and those that fitted."""
        key = tuple(each.name for each in rewrites)
        if key not in self._after_round:
            self._after_round[key] = self._run_round(rewrites)
        return self._after_round[key]

    def _run_round(self, rewrites: Sequence[Rewrite]) -> tuple[EditedModel, list[str]]:
        ops = [self.edits.graph.op(key) for key in self.answer.refused]
        if not any(each.may_apply_to(op) for each in rewrites for op in ops):
            return self, []
        refused, fitted = [op.id for op, _ in self.refused_when_folded()], list[str]()

        def respell(ed: Editor) -> None:
            fitted.extend(r.name for r in rewrites if r.apply(ed, refused, for_provider=True))

        doc = f"Respell the ops that {self.partitioner.name} refuses, as --rewrite asks."
        result = self.folded.then(
            [GraphPass(RESPELL, "simplify", doc, respell, None, runs_plugin_code=True)]
        )
        if not fitted:
            return self, []
        chosen = {id(step) for step in result.passes[-1].steps}
        edits = self.edits.edited_like(
            result, RESPELL, doc, lambda editor: editor.carry_steps(lambda s: id(s) in chosen)
        )
        model = EditedModel(self.partitioner, edits, is_edited=True)
        new = respelt_kinds(result.passes[-1].steps, result.graph)
        model.respelt = self.respelt | {k: self.respelt.get(k, Counter()) + new[k] for k in new}
        return model, fitted

    def trace(self, answer: ProviderAnswer | None = None) -> Trace:
        """Record the edits, and then the given answer, the provider's, or its failure."""
        name, edits = self.partitioner.name, self.edits
        try:
            answer = answer or self.answer
        except ExternalCompilerFailed as failure:
            return self.failed_trace(failure)
        if not all(map(answer.mentions, edits.graph.ops(ROOT))):
            edits = edits.edited_like(
                self.folded,
                "fold",
                _FOLDED,
                lambda editor: editor.carry_foldings(lambda op: not answer.mentions(op), "fold"),
            )
        builder = self._builder(edits, answer)
        try:
            for pass_name, events in groupby(
                decisions(edits.graph, answer, name), lambda e: e.pass_name
            ):
                builder.add_decisions(pass_name, events)
        except InvariantError as error:
            builder.fail(name, f"its answer does not fit the model, as {error}")
        else:
            if answer.failure:
                builder.fail(name, answer.failure.removesuffix("."))
        return builder.finish()

    def failed_trace(self, failure: ExternalCompilerFailed) -> Trace:
        """Record the edits, and then the provider's failure."""
        builder = self._builder(self.edits, ProviderAnswer())
        builder.fail(self.partitioner.name, str(failure))
        return builder.finish()

    def _builder(self, edits: PartialCompilation, answer: ProviderAnswer) -> TraceBuilder:
        """Begin a trace with the passes that edited the model."""
        partitioner = self.partitioner
        options = {
            "compiler": partitioner.name,
            "compiler_version": partitioner.title,
            "partitions": answer.partitions,
            "size_ops_on_cpu": len(answer.size_ops),
            "predicted": self.is_edited and not partitioner.is_real,
        }
        header = TraceHeader(options, {partitioner.name: HOST, HOST: None}, {})
        builder = TraceBuilder(edits.first, header, edits.next_id)
        for finished in (each for each in edits.passes if each.steps):
            builder.add_finished(finished)
        return builder


class ProviderCompiler:
    """Applies options to one model for one provider. It asks about each edited model only once."""

    def __init__(self, partitioner: ProviderPartitioner, loaded: Graph) -> None:
        self.partitioner, self.loaded = partitioner, loaded
        self._prepared: dict[str, EditedModel] = {}
        self.latest: EditedModel | None = None  # the one at which a failure is to be shown

    def edit(self, options: Options) -> EditedModel:
        """Return the model as these options make it. Raises ExternalCompilerFailed."""
        model = self.latest = self._prepare(options)

        def run_round(active: Sequence[Rewrite]) -> list[str]:
            nonlocal model
            model, fitted = model.after_round(active)
            self.latest = model
            return fitted

        plugins = load_plugins(options.plugins)
        apply_in_rounds(
            self.loaded.source.name, chosen_rewrites(options.rewrites, plugins), run_round
        )
        return model

    def trace(self, options: Options) -> Trace:
        """Edit and partition the model, and record both."""
        try:
            return self.edit(options).trace()
        except ExternalCompilerFailed as failure:
            assert self.latest is not None
            return self.latest.failed_trace(failure)

    def _prepare(self, options: Options) -> EditedModel:
        """Return the model with only its inputs and outputs changed."""
        options.refuse_for(self.partitioner.name, ("rewrites", "plugins"))
        if (key := repr(options.io_options().summary())) not in self._prepared:
            prepared = apply_io_options(self.loaded, options)
            is_edited = prepared is not self.loaded
            start = PartialCompilation.start(
                prepared if is_edited else with_types(prepared), self.loaded.store.first_free_id()
            )
            self._prepared[key] = EditedModel(self.partitioner, start, is_edited=is_edited)
        return self._prepared[key]
