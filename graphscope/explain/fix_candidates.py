"""Changes that might give fewer islands, guessed from the partition. `fixes` tries them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from graphscope.backends.hosts import HOSTS
from graphscope.base.name_globs import globs_for
from graphscope.base.wording import plural
from graphscope.compiler.options import Options
from graphscope.explain.partition import Partition
from graphscope.ir.graph import Graph
from graphscope.ir.records import ROOT, Op, created_ops
from graphscope.ops.own import is_layer
from graphscope.plugin import Backend
from graphscope.trace.model import Trace
from graphscope.trace.query import is_rule_step

HEAVY_KINDS = ("Conv", "ConvTranspose", "Gemm", "MatMul", "LSTM", "GRU", "RNN", "Loop", "Scan")
SupportGap = tuple[str, str]  # a backend, and a kind of op that it declined


@dataclass(frozen=True)
class FixCandidate:
    """A change of options that might give fewer islands, and has yet to be tried."""

    text: str
    options: tuple[str, ...]  # the command-line arguments that try it
    changes: Mapping[str, Any]  # the same, as fields of Options
    recompiles: bool = False  # it acts before `assign`, so its trial must run every pass


class FixProposer:
    """Proposes changes of options from the ops that backends declined in a partition."""

    def __init__(
        self, trace: Trace, options: Options, backends: Mapping[str, Backend], partition: Partition
    ) -> None:
        self._trace, self._options, self._backends = trace, options, backends
        self._partition = partition
        self._unsupported = self._find_unsupported()

    def ranked_gaps(self) -> list[SupportGap]:
        """The (backend, op kind) pairs worth supporting, those with the most edges to it first."""
        islands, edges = self._partition.model.island_of, Counter[SupportGap]()
        for op, gaps in self._unsupported.values():
            near = [islands[each.id].backend for each in self._neighbours(op) if each.id in islands]
            for gap in gaps:
                edges[gap] += near.count(gap[0])
        first = next(iter(self._backends))
        return [gap for gap, count in edges.most_common() if count or gap[0] == first]

    def adjacent_gap_pairs(self) -> list[tuple[SupportGap, SupportGap]]:
        """Pairs of kinds that one backend lacks and that are adjacent, the commonest first.

        Such kinds, as Reshape and Transpose often are, help only together.
        """
        pairs = Counter[tuple[SupportGap, SupportGap]]()
        for op, gaps in self._unsupported.values():
            for other in (each for each in self._neighbours(op) if each.id in self._unsupported):
                other_gaps = self._unsupported[other.id][1]
                pairs.update((a, b) for a in gaps for b in other_gaps if a[0] == b[0] and a < b)
        return [pair for pair, _ in pairs.most_common()]

    def add_support(self, gaps: Sequence[SupportGap]) -> FixCandidate:
        """The candidate that makes each backend accept the kinds that it lacks."""
        kinds: dict[str, list[str]] = {}
        for backend, kind in gaps:
            kinds.setdefault(backend, []).append(kind)
        text = "; ".join(f"{', '.join(each)} on {backend}" for backend, each in kinds.items())
        specs = [f"{backend}:{kind}" for backend, kind in gaps]
        arguments = tuple(word for spec in specs for word in ("--support", spec))
        changes = {"support": [*self._options.support, *specs]}
        return FixCandidate(f"support {text}", arguments, changes)

    def other_candidates(self) -> Iterator[FixCandidate]:
        """Yield the candidates that change fusion, placement, constants or rules."""
        if self._options.fusion != "onepass":
            yield FixCandidate("fuse in one pass", ("--fusion", "onepass"), {"fusion": "onepass"})
        yield from self._move_light_ops()
        if any(step.reason and step.reason.code == "overridable" for step in self._trace.steps):
            text = "treat initializers as constants"
            yield FixCandidate(text, ("--freeze",), {"freeze": True}, recompiles=True)
        yield from self._disable_harmful_rule()

    def _move_light_ops(self) -> Iterator[FixCandidate]:
        """Propose moving tiny islands of cheap ops from a device to the host beside them.

        Such an island is not worth its copies.
        """
        host, hosts, model = HOSTS[0].name, {each.name for each in HOSTS}, self._partition.model
        on_devices = [each for each in model.islands.values() if each.backend not in hosts]
        ops: list[Op] = []
        for island in (each for each in on_devices if len(each.ops) <= 2 and not each.tag):
            near = (
                model.island_of.get(each.id) for op in island.ops for each in self._neighbours(op)
            )
            light = not any(op.kind in HEAVY_KINDS for op in island.ops)
            if light and any(each and each.backend == host for each in near):
                ops += island.ops
        if 0 < len(ops) < sum(len(island.ops) for island in on_devices):
            provenance, present = self._trace.lineage.provenance, self._partition.graph.ops(ROOT)
            owners = {each.name: op.name for op in present for each in provenance.ancestry(op)}
            globs = globs_for([op.name for op in ops], owners)
            ops = [op for op in ops if any(op.name in names for names in globs.values())]
            kinds = ", ".join(dict.fromkeys(op.kind for op in ops))
            place = dict.fromkeys(globs, host)
            arguments = tuple(word for name in place for word in ("--place", f"{name}={host}"))
            text = f"move {plural(len(ops), 'light op')} ({kinds}) to {host}"
            yield FixCandidate(text, arguments, {"place": {**(self._options.place or {}), **place}})

    def _disable_harmful_rule(self) -> Iterator[FixCandidate]:
        """Propose disabling the rule that most often fused supported ops into a declined one."""
        rules = Counter[str]()
        for step in (step for step in self._trace.steps if is_rule_step(self._trace, step)):
            made = (op.id for op in created_ops(step.changes))
            gaps = (self._unsupported[key][1] for key in made if key in self._unsupported)
            if gap := next((each[0] for each in gaps if each), None):
                check, graph = self._backends[gap[0]].check, self._graph_before_rules
                if all(key in graph and not check(graph, graph.op(key)) for key in step.about):
                    rules[step.name] += 1
        for rule, _ in rules.most_common(1):
            disable = {"disable": [*self._options.disable, rule]}
            yield FixCandidate(f"do not fuse with {rule}", ("--disable", rule), disable, True)

    @cached_property
    def _graph_before_rules(self) -> Graph:
        runs = (run for run in self._trace.passes if run.name == "apply-rules")
        return self._trace.at(next((run.offset for run in runs), 0))

    def _find_unsupported(self) -> dict[Any, tuple[Op, list[SupportGap]]]:
        """Each declined op by id, with the support that backends would need in order to take it."""
        graph, found = self._partition.graph, dict[Any, tuple[Op, list[SupportGap]]]()
        for blocker in self._partition.blockers():
            if blocker.code == "placed" or blocker.backend not in self._backends:
                continue
            for op in blocker.ops:
                if is_layer(op) and blocker.backend == HOSTS[0].name:
                    continue  # nobody is going to add it there
                # An If or a Loop may have been declined for what it holds.
                declined = [op]
                if inner := graph.nested_nodes(op):
                    check = self._backends[blocker.backend].check
                    declined = [e for e in (op, *inner) if e.computes and check(graph, e)]
                gaps = dict.fromkeys((blocker.backend, each.kind) for each in declined)
                found.setdefault(op.id, (op, []))[1].extend(gaps)
        return found

    def _neighbours(self, op: Op) -> list[Op]:
        """An op's producers and consumers, once for each edge."""
        return self._partition.graph.producers(op) + self._partition.graph.consumers(op)
