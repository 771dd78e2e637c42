"""A partitioner made of a log from the device: its facts, and predictions from them."""

from __future__ import annotations

import warnings
from pathlib import Path

from graphscope.base.decoding import decode_text
from graphscope.base.errors import GraphscopeError, GraphscopeWarning
from graphscope.base.files import read_bytes
from graphscope.external.inferred_trace import with_types
from graphscope.external.providers.answer import ProviderAnswer, answer_from, may_be_inlined
from graphscope.external.providers.catalogue import CPU, PROVIDERS, SUFFIX, Provider, find_provider
from graphscope.external.providers.log_format import (
    LoggedNode,
    LoggedSession,
    latest_verdicts,
    other_providers,
    parse_log,
)
from graphscope.external.providers.node_names import ADDED_KINDS, NodeNames
from graphscope.external.providers.partitioner import ProviderPartitioner
from graphscope.external.providers.prediction import Predictor
from graphscope.ir.graph import Graph
from graphscope.ir.records import ROOT

_HOW = (
    "take it while the session is created, with log_severity_level = 0 in the session's options "
    "and after onnxruntime.set_default_logger_severity(0)"
)
_MIN_KNOWN = 0.7  # of a log's nodes, and of a model's weighty ops, that the other must have
_WEIGHTY_KINDS = ("Conv", "ConvTranspose", "Einsum", "GRU", "Gemm", "LSTM", "MatMul")


class LogPartitioner(ProviderPartitioner):
    """Answers from the session in a log that is about this model."""

    is_real = False

    def __init__(self, path: Path, graph: Graph) -> None:
        self.title, graph = f"from {path.name}", with_types(graph)
        self._path, self._graph, self._names = path, graph, NodeNames(graph)
        if not (text := decode_text(read_bytes(path))).strip():
            raise self._error(
                f"it is empty, so it is not verbose enough, or is not of stderr; {_HOW}"
            )
        self._session = self._choose(parse_log(text))
        provider = _provider_of(self._session)
        assert provider is not None
        self.name = provider.name
        self._logged = self._read(provider)
        self._predictor = Predictor(graph, self._logged)

    def answer(self, graph: Graph, *, is_edited: bool) -> ProviderAnswer:
        return self._predictor.predict(graph) if is_edited else self._logged

    def _error(self, text: str) -> GraphscopeError:
        return GraphscopeError(f"{self._path}: {text}.")

    def _choose(self, sessions: list[LoggedSession]) -> LoggedSession:
        """Return the last of the sessions that fit the model best, or raise if none does."""
        full = [each for each in sessions if each.counts or _judges_every_node(each)]
        if not full:
            raise self._error(
                "it does not say where each node went, so it is not verbose enough, is cut "
                f"short, or is not ONNX Runtime's; {_HOW}"
            )
        if not (full := [each for each in full if _provider_of(each)]):
            raise self._error(
                "it names no provider but the CPU; add the provider to the session, and " + _HOW
            )
        best = max(reversed(full), key=lambda each: self._fit(each)[0])
        share, evidence = self._fit(best)
        if share < _MIN_KNOWN:
            where = self._graph.source.name
            raise self._error(f"it is a log of another model than {where}: {evidence}; {_HOW}")
        if evidence and share == _MIN_KNOWN:
            warnings.warn(f"{self._path}: {evidence}.", GraphscopeWarning, stacklevel=1)
        return best

    def _fit(self, session: LoggedSession) -> tuple[float, str]:
        """How well a session fits the model, from 0 to 1, and the evidence against it."""
        nodes = [verdict.node for verdict in session.verdicts]
        nodes = nodes or [
            node for name, each in session.placed.items() for node in each if _lists_ops(name)
        ]
        kinds = {op.kind for op in self._graph.ops()}
        inner = {op.name for op in self._graph.ops() if op.body != ROOT}
        telling = [n for n in dict.fromkeys(nodes) if n.name or n.index_in_graph is not None]
        found = {node: self._names.find(node) for node in telling if node.name not in inner}
        strangers = [n for n, op in found.items() if op is None and not _may_be_added(n, kinds)]
        refused = (found.get(each.node) for each in session.verdicts if not each.is_taken)
        if any(op and may_be_inlined(self._graph, op) for op in refused):
            strangers = [node for node in strangers if node.name]
        if not (known := sum(op is not None for op in found.values())) and not strangers:
            return _MIN_KNOWN, "it names no node, so it may be of another model"
        if strangers and (share := known / (known + len(strangers))) < 0.9:
            return (
                share / 2,
                f"that has no {strangers[0].kind or 'node'} named {strangers[0].name!r}",
            )
        seen = {op.id for op in found.values() if op}
        weighty = [op for op in self._graph.ops(ROOT) if op.kind in _WEIGHTY_KINDS]
        missing = [op for op in weighty if op.id not in seen]
        is_named = all(node.name for node in telling)
        if missing and is_named and _judges_every_node(session):
            if (share := 1 - len(missing) / len(weighty)) < _MIN_KNOWN:
                return share, f"it says nothing of {missing[0].name}, or it is cut short"
        return 1 - len(strangers) / (10 * len(found)), ""

    def _read(self, provider: Provider) -> ProviderAnswer:
        """Work out where each op went, from the verdicts and the lists of nodes."""
        session, own = self._session, provider.runtime_name
        passed, failed = latest_verdicts(session.verdicts)
        left = [node for name, nodes in session.placed.items() if name != own for node in nodes]
        taken = session.placed.get(own, []) if _lists_ops(own) else []
        if _judges_every_node(session):
            taken = passed
            left = [node for node in left if node.name and self._is_unfused(node)]
        left = [*self._with_names(left), *failed]
        answer = answer_from(
            self._graph, self.name, ((n, None) for n in taken), left, session.verdicts
        )
        ops = [op for op in self._graph.ops(ROOT) if not answer.mentions(op)]
        if session.counts and own not in session.counts and not _judges_every_node(session):
            every = [LoggedNode(op.name, op.kind) for op in self._graph.ops(ROOT)]
            answer = answer_from(self._graph, self.name, (), every, session.verdicts)
        elif not answer.taken and own in session.counts:  # only the others' nodes are listed
            answer.taken = {op.id: None for op in ops if op.id not in answer.size_ops}
        if provider.compiles:
            placed = session.counts.get(own, 0) if session.counts else None
            answer.partitions = session.partitions.get(self.name, placed)
        return answer

    def _is_unfused(self, node: LoggedNode) -> bool:
        op = self._names.find(node)
        return op is not None and op.kind == node.kind

    def _with_names(self, nodes: list[LoggedNode]) -> list[LoggedNode]:
        """Name the nameless nodes, which needs all the ops of their kind to be listed."""
        named = [node for node in nodes if node.name]
        nameless = [node.kind for node in nodes if not node.name]
        for kind in dict.fromkeys(nameless):
            ops = [op for op in self._graph.ops(ROOT) if op.kind == kind]
            if len(ops) > nameless.count(kind):
                raise self._error(
                    f"its {kind} nodes have no names, so they cannot be told apart; take a log of "
                    "the named copy that `graphscope dump MODEL --at start -o named.onnx` writes"
                )
            named += [LoggedNode(op.name, kind) for op in ops]
        return named


def _provider_of(session: LoggedSession) -> Provider | None:
    """The provider that a session prefers. TensorRT leaves nodes to CUDA, which then speaks too."""
    placed = (each for name in other_providers(session) if (each := find_provider(name)))
    named = (PROVIDERS[n] for n in (*session.partitions, *session.speakers) if n in PROVIDERS)
    return max([*placed, *named], key=lambda each: each.compiles, default=None)


def _judges_every_node(session: LoggedSession) -> bool:
    """Whether the log has a verdict on each node, and not only on some refused ones."""
    return any(verdict.node.index_in_graph is not None for verdict in session.verdicts)


def _lists_ops(provider: str) -> bool:
    """Whether the nodes that are placed on a provider are the model's, and not whole partitions."""
    known = find_provider(provider)
    return provider == CPU or (known is not None and not known.compiles)


def _may_be_added(node: LoggedNode, kinds: set[str]) -> bool:
    """Whether ONNX Runtime may have made a node that the model lacks."""
    is_fusion = "Fus" in node.name + node.kind or node.kind.startswith(
        ("Bias", "Skip", "Quick", "QLinear")
    )
    is_renamed = "_token_" in node.name or (not node.name and node.kind in kinds)
    is_partition = node.name.startswith("fused ") or SUFFIX in node.kind
    return node.kind in ADDED_KINDS or is_fusion or is_renamed or is_partition
