"""A compilation that has run some passes, and can go on from there in several ways."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from graphscope.compiler.observer import Observer
from graphscope.compiler.pass_runner import PassRunner
from graphscope.compiler.source_edits import SourceEditor
from graphscope.ir.graph import Graph
from graphscope.ir.steps import Step
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.passes import GraphPass
from graphscope.rewrite.provenance import Provenance
from graphscope.rewrite.vetoes import Vetoes


class FinishedPass(NamedTuple):
    """A pass and the steps that it took, whose numbers mean nothing."""

    graph_pass: GraphPass
    steps: list[Step]


class _Collector(Observer):
    """Keeps each pass with its steps."""

    def __init__(self) -> None:
        self.passes: list[FinishedPass] = []

    def begin_pass(self, graph_pass: GraphPass) -> None:
        self.passes.append(FinishedPass(graph_pass, []))

    def step(self, step: Step) -> None:
        self.passes[-1].steps.append(step)


@dataclass(frozen=True, eq=False)
class PartialCompilation:
    """A `graph` that `steps` made of `first`. No later step uses an id below `next_id`.

    `passes` has those of the steps that were run through `then`.
    """

    first: Graph
    graph: Graph
    provenance: Provenance
    next_id: int
    steps: Sequence[Step] = ()
    passes: Sequence[FinishedPass] = ()

    @classmethod
    def start(cls, graph: Graph, next_id: int = 0) -> PartialCompilation:
        """Begin with a graph that no pass has touched."""
        provenance = Provenance(graph.store.ops.values())
        return cls(graph, graph, provenance, max(next_id, graph.store.first_free_id()))

    def then(self, passes: Iterable[GraphPass], vetoes: Sequence[str] = ()) -> PartialCompilation:
        """Run more passes, on a copy. Raises CompileError if one fails."""
        runner = PassRunner(self.graph.copy(), [collector := _Collector()])
        ed = runner.editor
        ed.mutator.next_id, ed.provenance, ed.vetoes = (
            self.next_id,
            self.provenance.copy(),
            Vetoes(vetoes),
        )
        for each in passes:
            if each.backend is None or runner.has_ops_on(each.backend):
                runner.run(each)
        steps = [*self.steps, *(step for each in collector.passes for step in each.steps)]
        finished = [*self.passes, *collector.passes]
        return PartialCompilation(
            self.first, ed.graph, ed.provenance, ed.mutator.next_id, steps, finished
        )

    def edited_like(
        self, other: PartialCompilation, name: str, doc: str, edit: Callable[[SourceEditor], None]
    ) -> PartialCompilation:
        """Run a pass that takes over some of the edits of `other`, which began with this graph."""

        def carry(ed: Editor) -> None:
            ed.mutator.next_id = max(self.next_id, other.next_id)
            edit(SourceEditor(ed, other.graph, other.steps))

        return self.then([GraphPass(name, "simplify", doc, carry, None)])
