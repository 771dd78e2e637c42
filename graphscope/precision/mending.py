"""Making the mended model: the converted one, with some ops back in the original precision."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any

from graphscope.ir.graph import Graph
from graphscope.ir.islands import without_placement
from graphscope.ir.records import CONSTANT, OWN_DOMAIN, ROOT, Op, Value
from graphscope.ir.tensor import Tensor
from graphscope.precision.encodings import Encoding
from graphscope.precision.mixed_run import AlignedPair
from graphscope.precision.units import Unit


def mend(pair: AlignedPair, kept: Collection[int], converted: Collection[int]) -> Graph:
    """Return the converted model with the original's ops of the ids `kept` in it.

    `converted` has the ids of those that stay converted, and so need their Q/DQ pairs.
    """
    mender = _Mender(pair)
    for unit in pair.units.values():
        if unit.is_pair and unit.owners.isdisjoint(converted) and not unit.owners.isdisjoint(kept):
            mender.drop_pair(unit)
        elif not unit.is_pair and not unit.owners.isdisjoint(kept):
            mender.restore(unit)
    return mender.finish()


class _Mender:
    """Edits a copy of the converted graph. The original's ops come in with ids above all others."""

    def __init__(self, pair: AlignedPair) -> None:
        self._pair, self._original = pair, pair.original.graph
        self._graph = without_placement(pair.converted.graph)
        self._offset = self._graph.store.first_free_id()
        self._ids = itertools.count(self._offset + self._original.store.first_free_id())
        self._held = {slot: unit.twin.value for slot, unit in pair.units.items()}  # as converted
        self._wide: dict[int, int] = {}  # by slot, a value in the original's dtype

    def drop_pair(self, unit: Unit) -> None:
        """Let what reads a Q/DQ pair read its operand."""
        self._held[unit.slot] = self._held[unit.value]
        self._wide[unit.slot] = self._widened(unit.value)
        self._redirect(unit.twin.value, self._held[unit.slot])

    def restore(self, unit: Unit) -> None:
        """Compute a unit with the original's ops, and recode its result for those that read it."""
        reads = {value: self._widened(slot) for value, slot in unit.original_reads.items()}
        for op in unit.original:
            self._copy(op, reads)
        wide = self._wide[unit.slot] = unit.value + self._offset
        dtype = self._original.value(unit.value).dtype
        for reader in self._graph.readers(unit.twin.value):
            is_decoding = (
                reader.kind in ("Cast", "DequantizeLinear") and dtype != unit.twin.encoding.dtype
            )
            if is_decoding and self._graph.value(reader.outputs[0]).dtype == dtype:
                self._redirect(self._graph.value(reader.outputs[0]).id, wide)
        self._held[unit.slot] = self._recoded(wide, unit.twin.encoding, None)
        self._redirect(unit.twin.value, self._held[unit.slot])

    def finish(self) -> Graph:
        """Remove all that nothing reads any more, and return the graph."""
        graph, store = self._graph, self._graph.store
        used = {op.domain for op in graph.ops()}
        missing = [
            (d, v) for d, v in self._original.model.opsets if d in used and graph.opset(d) is None
        ]
        store.write("model", ROOT, replace(graph.model, opsets=(*graph.model.opsets, *missing)))
        for op in reversed(graph.nodes(ROOT)):
            is_read = any(value is not None and graph.is_used(value) for value in op.outputs)
            if not is_read and (op.computes or op.is_a(CONSTANT)):
                for each in (*graph.nested_nodes(op), op):
                    store.write("op", each.id, None)
        return graph

    def _widened(self, slot: int) -> int:
        """A value that holds a slot's tensor in the original's dtype."""
        if slot not in self._wide:
            unit = self._pair.units[slot]
            dtype = self._original.value(unit.value).dtype
            self._wide[slot] = self._recoded(self._held[slot], unit.twin.encoding, dtype)
        return self._wide[slot]

    def _recoded(self, value: int, encoding: Encoding, decoded: str | None) -> int:
        """Add the op that encodes a value; or, given a dtype, the one that decodes it to that."""
        from graphscope.ops.proto import DTYPE_CODES

        source, dtype = self._graph.value(value), decoded or encoding.dtype
        if encoding.scale is not None:
            parameters = (
                Tensor.of(each)
                for each in (encoding.scale, encoding.zero_point)
                if each is not None
            )
            constants = [
                self._add(CONSTANT, f"{source.name}_q", [], each.dtype, value=each)
                for each in parameters
            ]
            kind = "DequantizeLinear" if decoded else "QuantizeLinear"
            return self._add(kind, f"{source.name}_{dtype}", [value, *constants], dtype)
        held = encoding.dtype if decoded else source.dtype
        if held == dtype or not all(
            str(each).startswith(("float", "bfloat")) for each in (held, dtype)
        ):
            return value
        return self._add("Cast", f"{source.name}_{dtype}", [value], dtype, to=DTYPE_CODES[dtype])

    def _add(self, kind: str, name: str, inputs: list[int], dtype: str, **attrs: Any) -> int:
        """Add an op with one result, and return that."""
        key, result = next(self._ids), next(self._ids)
        domain = OWN_DOMAIN if kind == CONSTANT else ""
        shape = attrs["value"].shape if kind == CONSTANT else None
        self._graph.store.write("value", result, Value(result, name, dtype, shape))
        op = Op(key, name, kind, domain, tuple(inputs), (result,), MappingProxyType(attrs))
        self._graph.store.write("op", key, op)
        return result

    def _copy(self, op: Op, reads: Mapping[int, int]) -> None:
        """Bring in one of the original's ops, with its constants and its bodies."""
        source, store, offset = self._original, self._graph.store, self._offset
        if op.id + offset in store.ops:
            return
        for value in op.inputs:
            if value is not None and value not in reads and source.producer(value).is_a(CONSTANT):
                self._copy(source.producer(value), reads)
        for value in filter(None, op.outputs):
            store.write("value", value + offset, replace(source.value(value), id=value + offset))
        moved = replace(
            op,
            id=op.id + offset,
            inputs=tuple(v and reads.get(v, v + offset) for v in op.inputs),
            outputs=tuple(v and v + offset for v in op.outputs),
            body=op.body if op.body == ROOT else op.body + offset,
            bodies=tuple((name, body + offset) for name, body in op.bodies),
        )
        store.write("op", moved.id, moved)
        for _, body in op.bodies:
            store.write("body", body + offset, replace(source.store.bodies[body], id=body + offset))
            for member in source.members(body):
                self._copy(member, {})

    def _redirect(self, old: int, new: int) -> None:
        """Make all readers of one value read another."""
        for reader in self._graph.readers(old):
            inputs = tuple(new if value == old else value for value in reader.inputs)
            self._graph.store.write("op", reader.id, replace(reader, inputs=inputs))
