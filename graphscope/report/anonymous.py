"""Replacing the names in a model or a trace, before a report is made of it.

All else is then computed from the renamed graph, so no text has to be searched for a name.
"""

from __future__ import annotations

import glob
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

from graphscope.base.errors import GraphscopeError
from graphscope.compiler.driver import apply_io_options
from graphscope.compiler.inputs import bind_inputs, new_shapes
from graphscope.external.inductor.events import LIBRARY
from graphscope.external.inductor.summary import ScriptSummary
from graphscope.ir.decisions import as_store
from graphscope.ir.facts import Affinity, SourceModule, fact_fields
from graphscope.ir.graph import Graph, Source
from graphscope.ir.records import Body, Change, Model, Op, Value
from graphscope.ir.steps import Refusal, Step
from graphscope.modules.origins import read_origins
from graphscope.numerics.feeds import read_feeds_widening_uint8
from graphscope.ops.schema import schema_of
from graphscope.passes.globs import names_matching
from graphscope.report.content import ReportSubject
from graphscope.request.sources import Request, load
from graphscope.trace.model import Trace
from graphscope.trace.query import is_of_script
from graphscope.trace.sections import TraceHeader
from graphscope.verification.suspects.saved_tensors import holds_tensors

_KEPT_DETAILS = ("backend", "to")  # the details of a step that are text, and name nothing
_WORD = re.compile(r"[^\W\d]\w*")


def anonymous_subject(subject: ReportSubject) -> ReportSubject:
    """The same subject with no name of an op, a tensor, a module, a dimension or a file in it."""
    request, inputs, against = subject
    names, options = _Names(), request.options
    if request.is_trace or request.is_script:
        if inputs or against is not None:
            raise GraphscopeError(
                f"{request.source}: with --anonymise only its steps are shown, and nothing is run, "
                "so --inputs and --against do not apply."
            )
        return ReportSubject(replace(Request("model"), recorded=names.trace(request.trace())))
    if (
        request.provider_log
        or options.veto
        or (isinstance(against, str) and holds_tensors(against))
    ):
        raise GraphscopeError(
            "--anonymise cannot go with --provider-log, --veto or saved tensors, which go by "
            "names; `record` a trace, and report that."
        )
    source = request.graph()
    graph = apply_io_options(source, options)
    feeds = read_feeds_widening_uint8(graph, inputs) if inputs else {}
    if feeds and (shapes := new_shapes(graph, bind_inputs(graph, feeds))):
        options = replace(options, shapes=shapes)
        graph = apply_io_options(source, options)

    def renamed(globs: Mapping[str, str] | None) -> dict[str, str]:
        known = dict.fromkeys(op.name for op in graph.ops())
        pairs = (
            (name, choice)
            for each, choice in (globs or {}).items()
            for name in names_matching(each, known)
        )
        return {glob.escape(names.of(name)): choice for name, choice in pairs}

    islands = {name: names.of(tag, "group") for name, tag in renamed(options.islands).items()}
    kept = replace(
        options.without_io_options(), place=renamed(options.place) or None, islands=islands or None
    )
    if request.uses_our_compiler and against is None:  # a sample has backends of its own
        kept = replace(kept, backends=request.pipeline.options.backends)
    anonymous = replace(
        request,
        source="model.onnx",
        options=kept,
        weights=None,
        loaded=names.graph(graph, "model.onnx"),
    )
    other = (
        names.graph(apply_io_options(load(against), options), "other.onnx")
        if isinstance(against, str)
        else None
    )
    return ReportSubject(
        anonymous, [{names.of(k): x for k, x in feeds.items()}] if feeds else (), other
    )


class _Names:
    """Gives each name an alias. Equal names get equal aliases, so that two models still align."""

    def __init__(self) -> None:
        self._aliases: dict[tuple[str, str], str] = {}

    def of(self, name: str, prefix: str = "n") -> str:
        return name and self._aliases.setdefault(
            (prefix, name), f"{prefix}{len(self._aliases) + 1}"
        )

    def graph(self, graph: Graph, name: str) -> Graph:
        """A renamed copy of a graph, whose modules keep their structure."""
        copy = Graph(Source(name))
        for table, records in graph.store.tables.items():
            for key, record in records.items():
                copy.store.write(table, key, self._record(graph, key, record))
        for key, origin in read_origins(graph).items():
            note = SourceModule(tuple((self._module(scope), "") for scope, _ in origin.scopes))
            copy.store.write(
                "fact", (key, SourceModule.__name__), fact_fields(note) if note.scopes else None
            )
        return copy

    def trace(self, trace: Trace) -> Trace:
        """A renamed copy of a trace. Of each reason, only the code is kept."""
        options = {
            k: v for k, v in trace.header.options.items() if k in ("compiler", "compiler_version")
        }
        if is_of_script(trace):
            summary = ScriptSummary.of_trace(trace)._replace(breaks=(), recompiles=(), problem="")
            options["script"] = summary.to_data()
        copy = Trace(
            self.graph(trace.first, "model"), TraceHeader(options, trace.header.backends, {})
        )
        for run in trace.passes:
            is_file = run.inferred and not options  # a folder's passes are named after its files
            name = self.of(run.name, "pass") if is_file else run.name
            copy.begin_pass(name, run.stage, "", None, run.inferred)
            for step in run.steps:
                copy.add_step(
                    self._step(trace.first, replace(step, name=name) if is_file else step)
                )
        copy.finish(trace.error and "model: a pass failed.")
        return copy

    def _step(self, graph: Graph, step: Step) -> Step:
        changes = tuple(
            Change(
                c.table, c.key, *(self._record(graph, c.key, each) for each in (c.before, c.after))
            )
            for c in step.changes
        )
        details = {k: v for k, v in step.details.items() if k in _KEPT_DETAILS or not _has_text(v)}
        if store := as_store(step):
            detail = "" if store.backend == LIBRARY else store.detail  # a user's op may be called
            details = store._replace(result=self.of(store.result), detail=detail)._asdict()
        reason = step.reason and Refusal(
            step.reason.code,
            step.reason.code,
            **{k: v for k, v in step.reason.details.items() if not _has_text(v)},
        )
        return replace(
            step, changes=changes, details=details, reason=reason, source=None, veto=None
        )

    def _record(self, graph: Graph, key: Any, record: Any) -> Any:
        """A record of any table with its names replaced; None for a fact that is all names."""
        if isinstance(record, Op):
            attrs = record.attrs
            if record.computes and schema_of(graph, record) is None:  # a DOT node's label, say
                attrs = MappingProxyType({k: v for k, v in attrs.items() if not _has_text(v)})
            return replace(record, name=self.of(record.name), attrs=attrs, source_metadata=None)
        if isinstance(record, Value):
            shape = record.shape and tuple(self._dimension(each) for each in record.shape)
            return Value(record.id, self.of(record.name), record.dtype, shape)
        if isinstance(record, Body):
            return Body(record.id, "body")
        if isinstance(record, Model):
            return Model(record.opsets, record.ir_version)
        if isinstance(key, tuple) and record is not None:
            if key[1] == Affinity.__name__:
                declined = tuple((backend, code, code) for backend, code, _ in record["declined"])
                return fact_fields(
                    Affinity(
                        record["backend"],
                        record["tag"] and self.of(record["tag"], "group"),
                        declined,
                    )
                )
            return None if _has_text(record) else record
        return record

    def _dimension(self, size: Any) -> Any:
        """A dimension with each name in it replaced, so that a formula stays one."""
        if not isinstance(size, str):
            return size
        return _WORD.sub(
            lambda word: word[0] if size[word.end() :].startswith("(") else self.of(word[0], "d"),
            size,
        )

    def _module(self, scope: str) -> str:
        """A module's name with its indices kept, so that layers still repeat."""
        return ".".join(
            part if part.isdigit() else self.of(part, "m") + "x" * bool(part)
            for part in scope.split(".")
        )


def _has_text(data: Any) -> bool:
    """Whether a value is or holds a string."""
    if isinstance(data, Mapping):
        return any(map(_has_text, data.values()))
    return isinstance(data, str | bytes | Path) or (
        isinstance(data, tuple | list) and any(map(_has_text, data))
    )
