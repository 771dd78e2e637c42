"""`why` about a script: its graph breaks and recompiles, and what keeps its kernels apart."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from graphscope.base.wording import plural
from graphscope.describe.json_reports import SCHEMA, place_report
from graphscope.explain.separation import Separation
from graphscope.external.inductor.events import BACKWARD, LIBRARY
from graphscope.external.inductor.summary import GraphCounts, ScriptSummary
from graphscope.ir.decisions import StoredResult, as_store
from graphscope.ir.island_paths import find_indirect_path, hops_along, links_between
from graphscope.ir.islands import IslandModel, LiveIsland
from graphscope.ir.names import short_kind
from graphscope.ir.records import Op
from graphscope.ir.steps import CodeLocation, Refusal, Step
from graphscope.modules.module_map import module_map
from graphscope.request.code_files import source_line_text
from graphscope.request.sources import Request
from graphscope.text.page import Page
from graphscope.text.spans import Span, join_first
from graphscope.trace.model import Trace
from graphscope.trace.query import subject_ids

_MAX_PLACES = 3  # that are listed for one cause


class _Boundary(NamedTuple):
    """A wire between two kernels, and why they are not one."""

    producer: Op
    consumer: Op
    reason: Refusal


class KernelAnswer:
    """Why a script has the graphs that it has, and the trace's graph its kernels."""

    def __init__(self, request: Request, trace: Trace) -> None:
        self._request, self._trace = request, trace
        self._summary, self.model = ScriptSummary.of_trace(trace), IslandModel(trace.at("end"))
        self._stores: dict[int, StoredResult] = {}  # by op
        self._refusals: dict[frozenset[LiveIsland], Step] = {}  # the last, for each two kernels
        for step in trace.steps:
            if store := as_store(step):
                self._stores |= dict.fromkeys(step.about, store)
            elif self._stores and step.reason:
                keys = (key for key in subject_ids(step) if key in self.model.island_of)
                self._refusals[frozenset(self.model.island_of[key] for key in keys)] = step

    def separation(self, a: Op, b: Op) -> Separation:
        """Why two ops are not in one kernel, if they are not."""
        model = self.model
        one, other = model.island_of[a.id], model.island_of[b.id]
        if one is other:
            return Separation(None)
        if step := self._refusals.get(frozenset((one, other))):
            return Separation(step.reason, step=step)
        for op, island in ((a, one), (b, other)):
            if island.backend == LIBRARY:
                text = (
                    f"{op.name} is in a call of {self._call(op)}, and no loop can join a library's "
                    "kernel"
                )
                return Separation(Refusal("library-call", text))
        if path := find_indirect_path(model, one, other) or find_indirect_path(model, other, one):
            hops = hops_along(model, path)
            hop = next((each for each in hops if each.island.backend == LIBRARY), hops[0])
            text = f"{hop.link.target.name}, in {hop.island.label}, must run between them"
            return Separation(Refusal("kernel-between", text), hops, hop.link.target)
        if links_between(model, one, other) or links_between(model, other, one):
            text = (
                "the second computes that op again, in place of reading it, so they share no buffer"
            )
            return Separation(Refusal("recomputed", text))
        return Separation(
            Refusal("not-connected", "they share no buffer, so the scheduler never tried them")
        )

    def _call(self, op: Op) -> str:
        return store.detail if (store := self._stores.get(op.id)) else "a library"

    @cached_property
    def _boundaries(self) -> list[_Boundary]:
        """One wire for each two neighbouring loop nests."""
        model, found = self.model, {}
        loops = [each for each in model.islands.values() if each.backend != LIBRARY]
        for island, op in ((each, op) for each in loops for op in each.ops):
            for source in model.graph.producers(op):
                home = model.island_of.get(source.id, island)
                if home is not island and home.backend != LIBRARY and (home, island) not in found:
                    reason = self.separation(source, op).reason
                    found[home, island] = reason and _Boundary(source, op, reason)
        return [each for each in found.values() if each]

    def explain(self, page: Page) -> None:
        """Write the answer."""
        summary = self._summary
        if len(summary.graphs) > 1 or summary.breaks:
            self._explain_graphs(page)
            page.gap()
        counts = next((each for each in summary.graphs if each.id == summary.graph), None)
        page.paragraph(
            _counts_phrase(counts) if counts else "", lead=Span(f"graph {summary.graph}  ", "text!")
        )
        calls = [each.ops for each in self.model.islands.values() if each.backend == LIBRARY]
        if calls:
            page.heading("library calls, which no loop can join")
            by_function = defaultdict[str, list[Op]](list)
            for ops in calls:
                root = self._stores[ops[-1].id].result if ops[-1].id in self._stores else ""
                by_function[self._call(ops[-1])].append(
                    next((op for op in ops if op.name == root), ops[-1])
                )
            self._list_causes(page, by_function)
        if self._boundaries:
            page.heading("neighbouring loop nests that were not fused")
            by_reason = defaultdict[str, list[Op]](list)
            for each in self._boundaries:
                by_reason[each.reason.text].append(each.consumer)
            self._list_causes(page, by_reason)
        if by_cause := self._stores_by_cause():
            page.heading("results that are stored, where others are inlined")
            self._list_causes(page, by_cause)

    def _stores_by_cause(self) -> dict[str, list[Op]]:
        """The op of each result that a loop nest stores, by why it does."""
        found, named = (
            defaultdict[str, list[Op]](list),
            {op.name: op for op in self.model.graph.ops()},
        )
        for store in dict.fromkeys(self._stores.values()):
            if store.backend != LIBRARY and store.result in named:
                found[store.cause].append(named[store.result])
        return found

    def _list_causes(self, page: Page, causes: dict[str, list[Op]]) -> None:
        """Write each cause with its count, and under it the commonest places."""
        width = len(str(max(map(len, causes.values()))))
        for text, ops in page.limited(sorted(causes.items(), key=lambda item: -len(item[1]))):
            with page.link("ops", [op.id for op in ops]):
                page.paragraph(text, lead=Span(f"{len(ops):>{width}} ", "accent!"))
            places = Counter(map(self._kind_and_source, ops))
            for (kind, source), count in places.most_common(_MAX_PLACES):
                label = f"{' ' * (width + 3)}{f'{count} × ' * (count > 1)}{kind}  "
                page.row(Span(label, "soft"), *self._place(source), elastic=2 if source else None)
            if len(places) > _MAX_PLACES:
                page.row(
                    Span(
                        f"{' ' * (width + 3)}and {plural(len(places) - _MAX_PLACES, 'more place')}",
                        "wire",
                    )
                )

    def _kind_and_source(self, op: Op) -> tuple[str, CodeLocation | None]:
        """An op's kind and line; with no line, its module stands beside the kind."""
        origin = module_map(self._trace).origin(op.id)
        module = f" in {origin.module}" if origin.module and not origin.source else ""
        return short_kind(op.kind) + module, origin.source

    def _source(self, op: Op) -> CodeLocation | None:
        return module_map(self._trace).origin(op.id).source

    def _place(self, source: CodeLocation | None) -> Iterator[Span]:
        """A line's short name, and its text if the file is here."""
        if source is not None:
            yield Span(f"{source.file.rpartition('/')[2]}:{source.line}  ", "soft")
            yield Span(source_line_text(self._request, *source), "wire")

    def _explain_graphs(self, page: Page) -> None:
        """Write the script's graphs, and the breaks and recompiles that made them several."""
        summary = self._summary
        causes = [
            plural(len(items), noun)
            for items, noun in ((summary.breaks, "graph break"), (summary.recompiles, "recompile"))
            if items
        ]
        count = sum(not each.id.endswith(BACKWARD) for each in summary.graphs)
        page.row(
            Span(plural(count, "graph"), "text!"),
            Span(f", with {' and '.join(causes)}" * bool(causes)),
        )
        shown = list(page.limited(summary.graphs))
        rows: list[list[str | Span]] = [
            [f"  {each.id}", Span(_counts_phrase(each), "soft")] for each in shown
        ]
        page.table(rows, elastic=1, links=[("graph", each.id) for each in shown])
        if summary.breaks:
            page.heading("graph breaks, where Python runs between two graphs")
        for found in page.limited(summary.breaks):
            self._explain_line(
                page, found.graph, [found.reason], CodeLocation(found.file, found.line)
            )
            if found.advice:
                page.paragraph(f"{found.advice}.", "changed", Span(" " * (len(found.graph) + 2)))
        if summary.recompiles:
            page.heading("recompiles, with the guards that failed")
        for again in page.limited(summary.recompiles):
            reasons = [join_first(again.reasons, 3)]
            if all(each.id != again.graph for each in summary.graphs):
                reasons.append("No graph was made of it, as happens at the limit on recompiles.")
            self._explain_line(page, again.graph, reasons, CodeLocation(again.file, again.line))

    def _explain_line(
        self, page: Page, graph: str, texts: Sequence[str], source: CodeLocation
    ) -> None:
        indent = Span(" " * (len(graph) + 2))
        for n, text in enumerate(texts):
            page.paragraph(text, lead=indent if n else Span(f"{graph}  ", "accent!"))
        page.row(indent, *self._place(source), elastic=2)

    def report(self) -> dict[str, Any]:
        """The answer as JSON data. A backward graph counts as part of its forward one."""
        summary, graphs = self._summary, defaultdict[str, Counter[str]](Counter)
        for each in summary.graphs:
            counts = {
                "kernels": each.functions,
                "loop_nests": each.loop_nests,
                "library_calls": each.library_calls,
            }
            graphs[each.id.removesuffix(BACKWARD)].update(counts)
        return {
            "schema": SCHEMA,
            "graph": summary.graph,
            "graphs": [{"id": name, **counts} for name, counts in graphs.items()],
            "graph_breaks": [
                {
                    "reason": each.reason,
                    "source": place_report(CodeLocation(each.file, each.line)),
                    "graph": each.graph,
                }
                for each in summary.breaks
            ],
            "recompiles": [
                {
                    "reasons": each.reasons,
                    "source": place_report(CodeLocation(each.file, each.line)),
                    "graph": each.graph,
                }
                for each in summary.recompiles
            ],
            "islands": len(self.model.islands),
            "unfused": [
                {
                    "ops": [each.producer.name, each.consumer.name],
                    "reason": {"code": each.reason.code, "text": each.reason.text},
                    "source": place_report(self._source(each.consumer)),
                }
                for each in self._boundaries
            ],
            "stores": [
                {"cause": cause, "ops": [op.name for op in ops]}
                for cause, ops in self._stores_by_cause().items()
            ],
        }


def _counts_phrase(counts: GraphCounts) -> str:
    functions = f" in {plural(counts.functions, 'C++ function')}" * bool(counts.functions)
    return (
        f"{plural(counts.loop_nests, 'loop nest')}{functions}, "
        f"{plural(counts.library_calls, 'library call')}"
    )
