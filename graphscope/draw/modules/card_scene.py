"""Builds the cards of one open module, and wires them together."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from graphscope.base.wording import printable
from graphscope.draw.modules.card_maker import CardMaker
from graphscope.draw.modules.cards import Card, CardScene, Output
from graphscope.draw.modules.layer_groups import group_layers, layer_numbers
from graphscope.draw.modules.visibility import is_dissolved, is_small
from graphscope.ir.names import short_kind
from graphscope.ir.order import CycleError, topological_sort
from graphscope.ir.types import Type, format_type
from graphscope.modules.op_table import DATA, SIZES, mix
from graphscope.modules.tree import Module, common_module

_MAX_OP_CARDS = 200  # the rest share one card
_MAX_END_CARDS = 4  # on each of the two sides; likewise
_NO_CARD = -1


class _Edge(NamedTuple):
    """One value on its way to a card, from one, or both. None is outside the open module."""

    source: Card | None
    target: Card | None
    far_op: int  # the id of the op outside, if there is one
    value: int
    nbytes: float
    crosses: bool


@dataclass
class SceneBuilder:
    """Builds the scenes of a frame's modules.

    `chain_cells` is the most that a chain of ops may take of one row. A stack shows the layer that
    holds `wanted`, unless the step or a wrong value is in another.
    """

    maker: CardMaker
    chain_cells: int
    wanted: Module | None = None

    def scene(self, module: Module, *, is_inner: bool = False) -> CardScene:
        """Build a module's scene. One that `is_inner` goes on a stack's card, and has no ends."""
        cards, card_of = self._make_cards(module, is_inner)
        edges = list(self._find_edges(cards, card_of))
        cards, edges = self._join_chains(cards, edges, with_names=not is_inner)
        for edge in edges:
            if edge.source and edge.target and edge.source not in edge.target.sources:
                edge.target.sources.append(edge.source)
        leaving: dict[Card | None, list[_Edge]] = {}
        for edge in edges:
            leaving.setdefault(edge.source, []).append(edge)
        for card in cards:
            card.output = self._output(leaving[card]) if card in leaving else None
        if not is_inner:
            inputs = self._input_cards(module, leaving.get(None, []))
            cards = [*inputs, *cards, *self._output_cards(module, edges)]
        return CardScene(module, _in_order(cards), self.maker.tally(module))

    def _make_cards(self, opened: Module, is_inner: bool) -> tuple[list[Card], np.ndarray]:
        """Make a card for each closed module and loose op, and give each op's card's index."""
        maker, table = self.maker, self.maker.table
        cards, card_of = list[Card](), np.full(len(table.flow.ids), _NO_CARD)
        loose: list[tuple[slice, Module]] = []
        pending, closed = [opened], list[Module]()
        for module in pending:
            if module.kind != "stack" and (module is opened or is_dissolved(module)):
                loose.append((table.span(module, own=True), module))
                pending += module.children
            elif is_small(table, module):
                loose.append((table.span(module), module.parent or opened))
            elif table.count(module):
                closed.append(module)
        base = reduce(common_module, closed) if closed[1:] else opened  # which titles leave out
        for module in closed:
            card_of[table.span(module)] = len(cards)
            around = module if module is opened else module.parent or opened
            cards.append(maker.module_card(module, module.relative_path(base), around))
            if module.kind == "stack":
                self._fill_stack(cards[-1], module, is_inner)
        sizes = [span.start + np.flatnonzero(table.flow.roles[span] == SIZES) for span, _ in loose]
        if any(map(len, sizes)):
            cards.append(maker.bulk_card(np.concatenate(sizes), "on sizes", opened))
        room = len(cards) + _MAX_OP_CARDS
        for span, around in loose:
            ops = span.start + np.flatnonzero(table.flow.roles[span] == DATA)
            for index in ops[: max(0, room - len(cards))].tolist():
                card_of[index] = len(cards)
                key, row = int(table.flow.ids[index]), int(table.flow.rows[index])
                cards.append(maker.op_card(key, row, base, around))
            if len(rest := ops[card_of[ops] == _NO_CARD]):
                card_of[rest] = len(cards)
                cards.append(maker.bulk_card(rest, "more", around))
        for card in (card for card in cards if isinstance(card.subject, Module)):
            card.order = int(np.median(table.flow.rows[table.span(card.subject)]))  # type: ignore[arg-type]
        return cards, card_of

    def _fill_stack(self, card: Card, stack: Module, is_inner: bool) -> None:
        """Turn a closed module's card into that of a stack of layers."""
        numbers = layer_numbers(stack.children)
        card.title = card.title.removesuffix("*") + printable(numbers)
        if not is_inner:
            card.role = "stack"
            card.groups, shown = group_layers(self.maker, stack, self.wanted)
            if shown is not None and isinstance(layer := shown.card.subject, Module):
                shown.inside = self.scene(layer, is_inner=True)

    def _find_edges(self, cards: Sequence[Card], card_of: np.ndarray) -> Iterator[_Edge]:
        """Yield each value that enters or leaves a card, once for each pair of ends."""
        table, flow = self.maker.table, self.maker.table.flow
        sources, targets = card_of[flow.sources], card_of[flow.targets]
        carries_data = (flow.roles[flow.sources] == DATA) & (flow.roles[flow.targets] == DATA)
        edges = np.flatnonzero((sources != targets) & carries_data)
        edges = edges[np.argsort(~table.crossings[edges], kind="stable")]  # one of those is kept
        ends = mix(sources[edges], targets[edges], flow.values[edges])
        edges = np.sort(edges[np.unique(ends, return_index=True)[1]])
        far = flow.ids[np.where(sources[edges] < 0, flow.sources[edges], flow.targets[edges])]
        columns = sources, targets, flow.values, self.maker.edge_bytes, table.crossings
        known: list[Card | None] = [*cards, None]
        for op, source, target, *rest in zip(
            far.tolist(), *(column[edges].tolist() for column in columns), strict=True
        ):
            yield _Edge(known[source], known[target], op, *rest)

    def _join_chains(
        self, cards: list[Card], edges: list[_Edge], *, with_names: bool
    ) -> tuple[list[Card], list[_Edge]]:
        """Put on one card each chain of ops that have one module and one backend."""
        links = {(edge.source, edge.target): None for edge in edges}
        fan_out, fan_in = (Counter(link[n] for link in links) for n in (0, 1))
        chains = [(a, b) for a, b in links if a and b and a.ops and b.ops]
        heads: dict[Card | None, Card] = {}
        for a, b in sorted(chains, key=lambda link: link[1].order):
            head, is_only_link = heads.get(a, a), fan_out[a] == fan_in[b] == 1
            alike = (a.title, a.around, a.ops[0].cell) == (b.title, b.around, b.ops[0].cell)
            cells = sum(
                len(op.text + op.scalar + op.name * with_names) + 4 for op in (*head.ops, *b.ops)
            )
            fits = cells <= self.chain_cells or bool(a.title)
            if is_only_link and alike and fits and b not in heads.values():
                head.ops += b.ops
                head.is_wrong |= b.is_wrong
                heads[b] = head
        moved = (
            e._replace(source=heads.get(e.source, e.source), target=heads.get(e.target, e.target))
            for e in edges
        )
        kept = [card for card in cards if card not in heads]
        return kept, [edge for edge in moved if edge.source is not edge.target]

    def _output(self, edges: Sequence[_Edge]) -> Output:
        """Describe the values of some edges."""
        sizes = {edge.value: edge.nbytes for edge in edges}
        largest = self.maker.frame.type_of(max(sizes, key=sizes.__getitem__))
        total = int(sum(sizes.values())) if min(sizes.values()) >= 0 else None
        shape = self.maker.binding.shape_text(largest.shape)
        return Output(shape, len(sizes) - 1, total, any(edge.crosses for edge in edges))

    def _input_cards(self, opened: Module, edges: Sequence[_Edge]) -> list[Card]:
        """Make cards for what feeds the first cards, and name the other inputs beside readers."""
        readers: dict[str, dict[Card | None, None]] = {}
        named = [(self._far_name(opened, edge.far_op), edge) for edge in edges]
        for name, edge in named:
            readers.setdefault(name, {})[edge.target] = None
        groups: dict[object, list[tuple[str, _Edge]]] = {}
        for name, edge in named:
            shape = self.maker.frame.type_of(edge.value).shape
            key = name if opened.parent else (frozenset(readers[name]), shape)
            is_crowded = key not in groups and len(groups) >= _MAX_END_CARDS
            groups.setdefault(None if is_crowded else key, []).append((name, edge))
        cards: dict[Card, None] = {}
        has_source = {edge.target for edge in edges if edge.target and edge.target.sources}
        for group in sorted(groups.values(), key=lambda each: -max(e.nbytes for _, e in each)):
            card = self._end_card("input", opened, group)
            for target in dict.fromkeys(edge.target for _, edge in group if edge.target):
                if target in has_source:
                    target.far_inputs.append(card.title.removeprefix("from "))
                else:
                    target.sources.append(card)
                    cards[card] = None
                    has_source |= {target} if opened.parent else set()
        return list(cards)

    def _output_cards(self, opened: Module, edges: Sequence[_Edge]) -> list[Card]:
        """Make a card for what each card feeds outside the open module."""
        groups: dict[Card | None, list[tuple[str, _Edge]]] = {}
        for edge in (edge for edge in edges if edge.target is None):
            is_crowded = edge.source not in groups and len(groups) >= 4 * _MAX_END_CARDS
            name = self._far_name(opened, edge.far_op)
            groups.setdefault(None if is_crowded else edge.source, []).append((name, edge))
        cards = [self._end_card("output", opened, group) for group in groups.values()]
        for card, group in zip(cards, groups.values(), strict=True):
            card.sources = list(dict.fromkeys(edge.source for _, edge in group if edge.source))
            card.order = max(source.order for source in card.sources)
            for source in card.sources if opened.parent is None else ():
                is_inner = any(edge.source is source and edge.target for edge in edges)
                source.output = source.output if is_inner else None  # the card has its type
        return cards

    def _end_card(self, role: str, opened: Module, group: Sequence[tuple[str, _Edge]]) -> Card:
        """Make the card for some inputs or outputs, given with the names of their far ends."""
        frame, first = self.maker.frame, group[0][1]
        names = list(dict.fromkeys(name for name, _ in group))
        shown = names[: 2 if sum(map(len, names[:2])) <= self.chain_cells - 16 else 1]
        title = ", ".join(shown) + f" +{len(names) - len(shown):,}" * (len(shown) < len(names))
        output = self._output([edge for _, edge in group])
        if opened.parent is not None:
            title = f"{'from' if role == 'input' else 'to'} {title}"
        elif len(types := {frame.type_of(edge.value) for _, edge in group}) == 1:
            dtype, shape = types.pop()
            typed = format_type(Type(dtype, self.maker.binding.short_shape(shape)))
            output = output._replace(shape=printable(typed), others=0)
        order = min(edge.target.order if edge.target else 0 for _, edge in group)
        return Card(role, printable(title), first.far_op, order, opened, output=output)  # type: ignore[arg-type]

    def _far_name(self, opened: Module, key: int) -> str:
        """Name an op outside the open module: by the module that it is in, if that says more."""
        op = self.maker.frame.graph.op(key)
        if not op.computes:
            return op.name
        home = self.maker.modules.home(key)
        common = common_module(home, opened)
        inside = takewhile(lambda module: module is not common, home.lineage())
        drawn = [each for each in inside if each.kind != "stack" and not is_dissolved(each)]
        if not drawn:
            return f"{home.name} {short_kind(op.kind)}".lstrip()
        shown = drawn[-1]
        is_sibling = shown.parent is common and common.kind == "named" and not is_dissolved(common)
        return shown.relative_path(common.parent if is_sibling and common.parent else common)


def _in_order(cards: list[Card]) -> list[Card]:
    """Sort cards topologically. Where modules feed each other, the wire back is only named."""
    index = {card: n for n, card in enumerate(cards)}
    while True:
        sources = {n: [index[source] for source in card.sources] for card, n in index.items()}
        try:
            return [cards[n] for n in topological_sort(sources, lambda n: cards[n].order)]
        except CycleError as error:
            cycle = [cards[n] for n in error.cycle]
            links = zip(cycle, [*cycle[1:], cycle[0]], strict=True)
            source, target = max(links, key=lambda link: link[0].order - link[1].order)
            target.sources.remove(source)
            target.far_inputs.append(source.title or source.ops[-1].text)
