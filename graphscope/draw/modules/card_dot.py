"""Renders the modules view as DOT, with a cluster for each module that is shown open."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count, pairwise

import graphviz

from graphscope.base.wording import format_bytes
from graphscope.draw.graphviz.style import (
    BOX_MARKS,
    HUES,
    SIGNS,
    WIRE,
    escape,
    filled,
    html_label,
    new_digraph,
    small_text,
)
from graphscope.draw.modules.cards import Card, CardScene, Subject, Tally
from graphscope.draw.scene.scene import Mark
from graphscope.modules.tree import Module

_WRONG = BOX_MARKS[Mark.REFUSED] | {"fillcolor": BOX_MARKS[Mark.REMOVED]["fillcolor"]}


def cards_to_dot(
    scene: CardScene, title: str, class_of: Callable[[Subject], str] | None = None
) -> str:
    """Render a module's scene as a DOT graph. `class_of` gives what it shows a class, for SVG."""
    dot = new_digraph()
    _DotWriter(dot, class_of).add_scene(dot, scene)
    if title:  # last, or clusters would inherit it
        dot.attr(label=html_label([escape(title)]), labelloc="t")
    return str(dot.source)


class _DotWriter:
    """Adds scenes to a graph. Edges go in the graph itself, where they move no node's cluster."""

    def __init__(self, root: graphviz.Digraph, class_of: Callable[[Subject], str] | None) -> None:
        self._root, self._numbers, self._class_of = root, count(1), class_of

    def add_scene(self, dot: graphviz.Digraph, scene: CardScene) -> tuple[str, str]:
        """Add a scene's cards and wires, and return the ids of its first and last nodes."""
        clusters = {scene.module: dot}
        ends = {
            card: self._add_card(self._cluster_of(card.around, clusters), card)
            for card in scene.cards
        }
        for module, cluster in reversed(list(clusters.items())[1:]):
            clusters[module.parent or scene.module].subgraph(cluster)
        for card in scene.cards:
            for source in card.sources:
                self._add_wire(source, ends[source], ends[card])
        nodes = list(ends.values()) or [(self._add_node(dot, ["no ops"], {}), "", "")]
        return nodes[0][0], nodes[-1][1] or nodes[-1][0]

    def _cluster_of(
        self, module: Module, clusters: dict[Module, graphviz.Digraph]
    ) -> graphviz.Digraph:
        """The cluster of a module whose contents are shown, made with those around it if new."""
        if module not in clusters and module.parent is not None:
            self._cluster_of(module.parent, clusters)
            clusters[module] = self._new_cluster(
                [escape(module.name)], style="rounded,dashed", color=WIRE
            )
        return clusters[module]

    def _new_cluster(self, lines: list[str], **style: str) -> graphviz.Digraph:
        cluster = graphviz.Digraph(f"cluster_{next(self._numbers)}")
        cluster.attr(label=html_label(lines), labeljust="l", **style)
        return cluster

    def _add_card(self, dot: graphviz.Digraph, card: Card) -> tuple[str, str, str]:
        """Add a card, and return the nodes at which wires enter and leave it, and its cluster."""
        if card.role == "stack":
            return self._add_stack(dot, card)
        title = f"<b>{SIGNS.get(card.mark, '')}{escape(card.title + ' ≠' * card.is_wrong)}</b>"
        style = BOX_MARKS.get(card.mark, {})
        if card.tally is not None:
            counts = card.tally.counts * (card.role == "module")
            lines = [title, small_text(counts, 9), _strip(card.tally)]
            lines.append(
                small_text(
                    "declined: " * bool(card.tally.cells and card.tally.kinds) + card.tally.kinds, 8
                )
            )
        elif card.ops:
            words = (f"{SIGNS.get(op.mark, '')}{op.text} {op.scalar}".strip() for op in card.ops)
            names = card.title or ", ".join(op.name for op in card.ops if op.name)
            lines = [f"<b>{escape(' → '.join(words))}</b>", small_text(names, 9)]
            lines += [small_text(op.declined, 8) for op in card.ops[: len(card.ops) == 1]]
            style = filled(*HUES[hue]) if (hue := card.ops[0].cell.ink) in HUES else {}
            style |= BOX_MARKS.get(max(op.mark for op in card.ops), {})
        else:
            shape = card.output.shape if card.output and card.around.parent is None else ""
            lines, style = [title, small_text(shape, 8)], {"fillcolor": "#eceff4"}
        far = [small_text(f"also reads {name}", 8) for name in card.far_inputs[:3]]
        style = style | (_WRONG if card.is_wrong else {}) | self._classes(card)
        node = self._add_node(dot, [*lines, *far], style)
        return node, node, ""

    def _classes(self, card: Card) -> dict[str, str]:
        """The attribute that tells a page's script what a card shows."""
        if self._class_of is None or card.role in ("input", "output"):
            return {}
        shown = (group.card.subject for group in card.groups if group.inside)
        subjects: list[Subject] = [op.id for op in card.ops]
        subjects = subjects or [next(shown, card.subject)]
        return {
            "class": " ".join(
                [*map(self._class_of, subjects), *["wrong"] * (card.is_wrong and not card.groups)]
            )
        }

    def _add_stack(self, dot: graphviz.Digraph, card: Card) -> tuple[str, str, str]:
        assert card.tally is not None
        layers = sum(len(group.layers) for group in card.groups)
        title = f"{card.title}  ×{layers:,}{' alike' * (not card.groups[1:])}"
        notes = [card.tally.counts, *(f"also reads {name}" for name in card.far_inputs[:3])]
        lines = [f"<b>{escape(title)}</b>", small_text("; ".join(notes), 9)]
        stack = self._new_cluster(
            lines, **filled(WIRE, "#f6f7fa"), penwidth="2", **self._classes(card)
        )
        ends = []
        for group in card.groups:
            name = group.card.title + " differs" * group.is_odd
            if group.inside is None:
                node, *_ = self._add_card(stack, group.card)
                ends.append((node, node))
            elif card.groups[1:]:
                line = BOX_MARKS[Mark.CHANGED]["color"] if group.is_odd else WIRE
                inner = self._new_cluster([escape(name)], **filled(line, "white"), penwidth="1")
                ends.append(self.add_scene(inner, group.inside))
                stack.subgraph(inner)
            else:
                ends.append(self.add_scene(stack, group.inside))
        for (_, upper), (lower, _) in pairwise(ends):
            self._root.edge(upper, lower)
        dot.subgraph(stack)
        return ends[0][0], ends[-1][1], stack.name

    def _add_node(self, dot: graphviz.Digraph, lines: list[str], style: dict[str, str]) -> str:
        dot.node(name := f"n{next(self._numbers)}", html_label(lines), **style)
        return name

    def _add_wire(
        self, source: Card, upper: tuple[str, str, str], lower: tuple[str, str, str]
    ) -> None:
        """Add an edge, which ends at the border of a stack's cluster."""
        words = []
        if (output := source.output) and (source.role != "input" or source.around.parent):
            words = [output.shape + f" +{output.others}" * bool(output.others)]
            if output.nbytes is not None and (output.crosses or source.role != "ops"):
                words.append(format_bytes(output.nbytes) + " copied" * output.crosses)
        lines = [f" {escape(word)} " for word in words if word]
        style = {key: name for key, name in (("ltail", upper[2]), ("lhead", lower[2])) if name}
        style |= {"minlen": "2"} if style else {}
        self._root.edge(upper[1], lower[0], html_label(lines) if lines else None, **style)


def _strip(tally: Tally) -> str:
    """A module's ops as squares in their backends' colours."""
    squares = (f'<font color="{HUES.get(cell.ink, (WIRE,))[0]}">■</font>' for cell in tally.cells)
    return f'<font point-size="8">{"".join(squares)}</font>' * bool(tally.cells)
