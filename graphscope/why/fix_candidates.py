"""Changes that might give fewer islands, guessed from the partition. `fixes` tries them."""

from __future__ import annotations

import glob
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from graphscope.backends.hosts import HOSTS
from graphscope.compiler.options import Options
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.types import plural
from graphscope.ops.own import is_layer
from graphscope.plugin import Backend
from graphscope.trace.model import Trace
from graphscope.trace.query import is_rule_step
from graphscope.why.partition import Partition

_HEAVY = ("Conv", "ConvTranspose", "Gemm", "MatMul", "LSTM", "GRU", "RNN", "Loop", "Scan")
Lack = tuple[str, str]  # a backend, and a kind of op that it declined


@dataclass(frozen=True)
class Idea:
    text: str
    options: tuple[str, ...]  # the command-line words that try it
    changes: Mapping[str, Any]  # the same, as fields of Options
    whole: bool = False  # it acts before `assign`


class Ideas:
    def __init__(
        self, trace: Trace, options: Options, backends: Mapping[str, Backend], now: Partition
    ) -> None:
        self._trace, self._options, self._backends, self._now = trace, options, backends, now
        self._lacks = self._lacks_by_op()

    def single_kinds(self) -> list[Lack]:
        """Those with the most wires to their backend first."""
        homes, wires = self._now.model.of_op, Counter[Lack]()
        for op, lacks in self._lacks.values():
            near = [homes[each.id].backend for each in self._neighbours(op) if each.id in homes]
            for lack in lacks:
                wires[lack] += near.count(lack[0])
        first = next(iter(self._backends))
        return [lack for lack, count in wires.most_common() if count or lack[0] == first]

    def pairs_of_kinds(self) -> list[tuple[Lack, Lack]]:
        """Kinds that stand side by side, as Reshape and Transpose do, and so help only together."""
        pairs = Counter[tuple[Lack, Lack]]()
        for op, lacks in self._lacks.values():
            for other in (each for each in self._neighbours(op) if each.id in self._lacks):
                theirs = self._lacks[other.id][1]
                pairs.update((a, b) for a in lacks for b in theirs if a[0] == b[0] and a < b)
        return [pair for pair, _ in pairs.most_common()]

    def support(self, lacks: Sequence[Lack]) -> Idea:
        kinds: dict[str, list[str]] = {}
        for backend, kind in lacks:
            kinds.setdefault(backend, []).append(kind)
        text = "; ".join(f"{', '.join(each)} on {backend}" for backend, each in kinds.items())
        specs = [f"{backend}:{kind}" for backend, kind in lacks]
        words = tuple(word for spec in specs for word in ("--support", spec))
        return Idea(f"support {text}", words, {"support": [*self._options.support, *specs]})

    def others(self) -> Iterator[Idea]:
        if self._options.fusion != "onepass":
            yield Idea("fuse in one pass", ("--fusion", "onepass"), {"fusion": "onepass"})
        yield from self._move_light_ops()
        if any(step.reason and step.reason.code == "overridable" for step in self._trace.steps):
            yield Idea("treat initializers as constants", ("--freeze",), {"freeze": True}, True)
        yield from self._keep_parts()

    def _move_light_ops(self) -> Iterator[Idea]:
        """A light op or two on a device, beside the host's islands, is not worth the trip."""
        host, hosts, model = HOSTS[0].name, {each.name for each in HOSTS}, self._now.model
        on_devices = [each for each in model.islands.values() if each.backend not in hosts]
        ops: list[Op] = []
        for island in (each for each in on_devices if len(each.ops) <= 2 and not each.tag):
            near = (model.of_op.get(each.id) for op in island.ops for each in self._neighbours(op))
            light = not any(op.kind in _HEAVY for op in island.ops)
            if light and any(each and each.backend == host for each in near):
                ops += island.ops
        if 0 < len(ops) < sum(len(island.ops) for island in on_devices):
            kinds = ", ".join(dict.fromkeys(op.kind for op in ops))
            place = {glob.escape(op.name): host for op in ops}
            words = tuple(word for name in place for word in ("--place", f"{name}={host}"))
            text = f"move {plural(len(ops), 'light op')} ({kinds}) to {host}"
            yield Idea(text, words, {"place": {**(self._options.place or {}), **place}})

    def _keep_parts(self) -> Iterator[Idea]:
        """A rule may have fused ops that a backend takes into one that it does not."""
        rules = Counter[str]()
        for step in (step for step in self._trace.steps if is_rule_step(self._trace, step)):
            made = (c.key for c in step.changes if c.table == "op" and c.before is None)
            lacks = (self._lacks[key][1] for key in made if key in self._lacks)
            if lack := next((each[0] for each in lacks if each), None):
                check, graph = self._backends[lack[0]].check, self._before_rules
                if all(key in graph and not check(graph, graph.op(key)) for key in step.about):
                    rules[step.name] += 1
        for rule, _ in rules.most_common(1):
            disable = {"disable": [*self._options.disable, rule]}
            yield Idea(f"do not fuse with {rule}", ("--disable", rule), disable, True)

    @cached_property
    def _before_rules(self) -> Graph:
        runs = (run for run in self._trace.passes if run.name == "apply-rules")
        return self._trace.at(next((run.offset for run in runs), 0))

    def _lacks_by_op(self) -> dict[Any, tuple[Op, list[Lack]]]:
        graph, found = self._now.graph, dict[Any, tuple[Op, list[Lack]]]()
        for blocker in self._now.blockers():
            if blocker.code == "placed" or blocker.backend not in self._backends:
                continue
            for op in blocker.ops:
                if is_layer(op) and blocker.backend == HOSTS[0].name:
                    continue  # nobody is going to add it there
                # An If or a Loop may have been declined for what it holds.
                inner = [each for _, body in op.bodies for each in graph.all_nodes(body)]
                check = self._backends[blocker.backend].check
                declined = (
                    [e for e in (op, *inner) if e.computes and check(graph, e)] if inner else [op]
                )
                lacks = dict.fromkeys((blocker.backend, each.kind) for each in declined)
                found.setdefault(op.id, (op, []))[1].extend(lacks)
        return found

    def _neighbours(self, op: Op) -> list[Op]:
        graph = self._now.graph
        writers = [graph.producer(value) for value in op.inputs if value is not None]
        return writers + [reader for value in op.outputs for reader in graph.readers(value)]
