"""Splitting two aligned models into units, each of which can be taken from either.

A unit makes one aligned tensor from others, with whichever ops each model needs for that. A
Q/DQ pair is a unit of its own. It is there while any quantised op beside it is converted, which is
how a quantiser treats the ops that it is told to exclude.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from graphscope.base.errors import GraphscopeError
from graphscope.ir.records import Op
from graphscope.precision.alignment import Twin
from graphscope.precision.conversions import is_quantising
from graphscope.precision.encodings import Encoding, is_recoding
from graphscope.precision.model_runner import ModelRunner


@dataclass(frozen=True, eq=False)
class Unit:
    """One aligned tensor, and how each model computes it.

    Tensors pass between units in slots, in the original's dtype. A slot is numbered as the
    original's value, or for a Q/DQ pair, as its result's negative.
    """

    slot: int
    value: int  # the original's; for a pair, the one that it quantises
    twin: Twin
    original: Sequence[Op] = ()  # none for an input or a pair
    converted: Sequence[Op] = ()
    original_reads: Mapping[int, int] = field(default_factory=dict)  # the slot of each value
    converted_reads: Mapping[int, int] = field(default_factory=dict)
    owners: frozenset[int] = frozenset()  # ids of the original's ops; it is converted if one is

    @property
    def is_pair(self) -> bool:
        return self.slot < 0

    @property
    def reads(self) -> set[int]:
        """The slots that either model reads."""
        return {*self.original_reads.values(), *self.converted_reads.values()}


class Unaligned(GraphscopeError):
    """Two models have too little in common to take parts from each."""


def split_into_units(a: ModelRunner, b: ModelRunner, twins: Mapping[int, Twin]) -> dict[int, Unit]:
    """Return the units by slot, each after those that it reads. Raises Unaligned."""
    import networkx as nx

    slots = {twin.value: value for value, twin in twins.items()}
    pairs = [pair for value, twin in twins.items() for pair in _pairs_on(b, value, twin, slots)]
    slots |= {pair.twin.value: pair.slot for pair in pairs}
    quantised = {pair.slot: pair.value for pair in pairs}
    units = {pair.slot: pair for pair in pairs}
    for value, twin in twins.items():
        (original, a_reads), (converted, b_reads) = a.cone(value, twins), b.cone(twin.value, slots)
        converted_reads = {each: slots[each] for each in b_reads}
        # An op that is kept reads a pair all the same, if another op needs that pair.
        through = {quantised[slot]: slot for slot in converted_reads.values() if slot < 0}
        original_reads = {each: through.get(each, each) for each in a_reads}
        is_same = twin.encoding.dtype == a.graph.value(value).dtype and _only_decodes(
            b, converted, b_reads, original
        )
        owners = frozenset([a.graph.producer(value).id] if original and not is_same else ())
        units[value] = Unit(
            value, value, twin, original, converted, original_reads, converted_reads, owners
        )
    units |= _with_owners(pairs, units)
    flow = nx.DiGraph((read, slot) for slot, unit in units.items() for read in unit.reads)
    flow.add_nodes_from(units)
    position = {value: n for n, op in enumerate(a.order) for value in op.outputs}
    try:
        order = nx.lexicographical_topological_sort(
            flow, lambda s: position.get(units[s].value, -1)
        )
        return {slot: units[slot] for slot in order}
    except nx.NetworkXUnfeasible:
        raise Unaligned("they compute their tensors in orders that contradict each other") from None


def _only_decodes(
    b: ModelRunner, ops: Sequence[Op], reads: Sequence[int], original: Sequence[Op]
) -> bool:
    """Whether these ops widen their operands, and then are the original's: it was not converted."""
    rest = [
        op
        for op in ops
        if not (is_recoding(b.graph, op) and op.inputs[0] in reads and op.kind != "QuantizeLinear")
    ]
    dtypes = {b.graph.value(op.outputs[0]).dtype for op in ops if op not in rest}
    return dtypes == {"float32"} and [op.kind for op in rest] == [op.kind for op in original]


def _pairs_on(b: ModelRunner, value: int, twin: Twin, aligned: Mapping[int, int]) -> list[Unit]:
    """The Q/DQ pairs that quantise a twin, as yet with no owners."""
    graph, pairs = b.graph, []
    for first in graph.readers(twin.value):
        is_static = b.varying.isdisjoint(first.inputs[1:])
        if first.kind == "QuantizeLinear" and is_static and first.outputs[0] not in aligned:
            for second in graph.readers(first.outputs[0]):
                if second.kind == "DequantizeLinear" and second.outputs[0] not in aligned:
                    result = graph.value(second.outputs[0])
                    held = Twin(result.id, Encoding(result.dtype or twin.encoding.dtype))
                    ops = b.cone(result.id, {twin.value})[0]
                    pairs.append(
                        Unit(-result.id, value, held, (), ops, {value: value}, {twin.value: value})
                    )
    return pairs


def _with_owners(pairs: Sequence[Unit], units: Mapping[int, Unit]) -> dict[int, Unit]:
    """Give each pair its owners: the quantised ops beside it, or failing those, any."""
    paired = {pair.value for pair in pairs}
    readers: dict[int, list[Unit]] = {}
    for unit in units.values():
        for slot in unit.converted_reads.values():
            readers.setdefault(slot, []).append(unit)

    def is_quantised(unit: Unit) -> bool:
        floats = (
            s for s in unit.converted_reads.values() if "float" in units[s].twin.encoding.dtype
        )
        slots = list(floats)
        is_between_pairs = bool(slots) and unit.value in paired and all(slot < 0 for slot in slots)
        return is_between_pairs or any(map(is_quantising, unit.converted))

    owned = {}
    for pair in pairs:
        beside = [unit for unit in (units[pair.value], *readers.get(pair.slot, ())) if unit.owners]
        owners = list(filter(is_quantised, beside)) or beside
        owned[pair.slot] = replace(
            pair, owners=frozenset().union(*(each.owners for each in owners))
        )
    return owned
