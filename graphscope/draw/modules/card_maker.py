"""Makes the card of one op or closed module, as it stands in a frame."""

from __future__ import annotations

from contextlib import suppress

from graphscope.base.errors import WeightsError
from graphscope.base.wording import plural, printable
from graphscope.draw.modules.cards import Card, OpLabel, Tally
from graphscope.draw.modules.marks import step_marks
from graphscope.draw.scene.annotations import Annotations
from graphscope.draw.scene.frame import Frame
from graphscope.draw.scene.scene import Mark
from graphscope.draw.terminal.shades import backend_cell, backend_strip
from graphscope.ir.facts import Affinity
from graphscope.ir.names import count_kinds, short_kind
from graphscope.ir.records import Op
from graphscope.ir.types import Array
from graphscope.modules.tree import Module
from graphscope.ops.dialects import dialect_of


class CardMaker:
    """Makes cards with the marks of a frame's step, and strips of at most `strip_cells`."""

    def __init__(self, frame: Frame, annotations: Annotations, strip_cells: int) -> None:
        self.frame, self.table, self.modules = frame, frame.table, frame.modules
        self.binding, self._strip_cells = annotations.binding, strip_cells
        self.edge_bytes = self.table.edge_bytes(self.binding)
        self.marks = step_marks(frame)
        wrong = annotations.first_wrong
        homes = (self.modules.home(op) for op in wrong if op in self.modules)
        self.wrong = {*wrong, *(module for home in homes for module in home.lineage())}

    def module_card(self, module: Module, title: str, around: Module) -> Card:
        """The card of a closed module."""
        card = Card("module", printable(title), module, module.position, around)
        card.mark, card.is_wrong = self.marks.get(module, Mark.PLAIN), module in self.wrong
        card.tally = self.tally(module)
        return card

    def tally(self, module: Module) -> Tally:
        """Count what a module holds."""
        table = self.table
        span, ops = table.span(module), table.in_order(table.span(module))
        if not (islands := table.island_count(span)):
            kinds = printable(module.module_class) or count_kinds(table.commonest_kinds(ops), 2)
            return Tally(len(ops), 0, [], kinds)
        declined = count_kinds(table.commonest_kinds(ops[table.reasons[ops] >= 0]), 1)
        strip = backend_strip(self.frame, table.backends[ops], self._strip_cells)
        return Tally(len(ops), islands, strip, declined)

    def op_card(self, key: int, row: int, base: Module, around: Module) -> Card:
        """The card of one op, whose title is the path from `base` of any small module around it."""
        graph, home = self.frame.graph, self.modules.home(key)
        op, title = graph.op(key), "" if home is around else home.relative_path(base)
        affinity, island = graph.fact(op, Affinity), self.frame.model.island_of.get(key)
        text, name = (short_kind(op.kind), "") if title else _kind_and_name(op)
        label = OpLabel(
            key,
            printable(text),
            printable(name),
            self._scalar_operand(op),
            self.marks.get(key, Mark.PLAIN),
            backend_cell(self.frame, affinity.backend if affinity else None),
            island.id if island else None,
            printable(affinity.declined[0][2]) if affinity and affinity.declined else "",
            bool(op.bodies),
        )
        return Card(
            "ops", printable(title), key, row, around, is_wrong=key in self.wrong, ops=[label]
        )

    def bulk_card(self, ops: Array, what: str, around: Module) -> Card:
        """The card that only counts some ops of the table."""
        flow = self.table.flow
        keys, kinds = flow.ids[ops].tolist(), count_kinds(self.table.commonest_kinds(ops), 2)
        title = f"{len(ops):,} more ops" if what == "more" else f"{plural(len(ops), 'op')} {what}"
        card = Card("ops", title, keys[0], int(flow.rows[ops].min()), around)
        card.mark = max(self.marks.get(key, Mark.PLAIN) for key in keys)
        is_placed = bool((backends := self.table.backends[ops]).max() >= 0)
        card.tally = Tally(len(ops), 0, backend_strip(self.frame, backends, 8) * is_placed, kinds)
        return card

    def _scalar_operand(self, op: Op) -> str:
        """The value of a binary op's constant operand, if that is one float."""
        tensors = filter(
            None, map(self.frame.graph.constant, op.inputs if op.inputs[2:] == () else ())
        )
        for tensor in (each for each in tensors if each.size == 1 and "float" in each.dtype):
            with suppress(WeightsError):
                return f"{float(tensor.array().item()):.4g}"
        return ""


def _kind_and_name(op: Op) -> tuple[str, str]:
    """An op's kind, and its name without its modules' path. `Add_1` serves as both."""
    name, kind = op.name.partition(";")[0].rpartition("/")[2], short_kind(op.kind)
    if dialect_of(op).names_ops_by_kind and name.startswith(kind):
        return name, ""
    return (kind + name.removeprefix(op.kind), "") if name.startswith(op.kind) else (kind, name)
