"""Running a model with some of its ops converted and the others not."""

from __future__ import annotations

from collections.abc import Container, Mapping
from typing import Any, NamedTuple

import numpy as np

from graphscope.base.errors import GraphscopeError, WeightsError
from graphscope.ir.types import dtype_name
from graphscope.numerics.probe import Feeds
from graphscope.precision.alignment import align
from graphscope.precision.encodings import convert_floats, is_recoding
from graphscope.precision.model_runner import ModelRunner
from graphscope.precision.units import Unaligned, Unit, split_into_units


class Ends(NamedTuple):
    """The converted model's name for each of the original's inputs and outputs."""

    inputs: Mapping[str, str]
    outputs: Mapping[str, str]


class AlignedPair:
    """A model and its conversion, split into units. `first` mixes them on the first inputs."""

    def __init__(
        self, original: ModelRunner, converted: ModelRunner, ends: Ends, feeds: Feeds
    ) -> None:
        self.original, self.converted, self.ends = original, converted, ends
        a, b, data = original.graph, converted.graph, _run_whole(original, feeds)
        inputs = {op.name: b.value(op.outputs[0]).id for op in b.inputs()}
        outputs = {op.name: b.value(op.inputs[0]).id for op in b.outputs()}
        given = {
            a.value(op.outputs[0]).id: inputs.get(ends.inputs.get(op.name, op.name))
            for op in a.inputs()
        }
        given |= {a.value(op.inputs[0]).id: outputs[ends.outputs[op.name]] for op in a.outputs()}
        known = {
            value: twin
            for value, twin in given.items()
            if twin is not None and value in original.varying
        }
        self.units = split_into_units(original, converted, align(original, converted, data, known))
        self._slots = {unit.twin.value: slot for slot, unit in self.units.items()}
        self.outputs = {
            op.name: self._slot_behind(outputs[ends.outputs[op.name]], a.value(op.inputs[0]).id)
            for op in a.outputs()
            if op.inputs[0] in original.varying
        }
        self.output_dtypes = {
            name: b.value(outputs[ends.outputs[name]]).dtype for name in self.outputs
        }
        self.first = MixedPrecisionRun(self, feeds, data)

    def _slot_behind(self, value: int, original: int) -> int:
        """The slot that one of the converted model's outputs is recoded from."""
        graph = self.converted.graph
        while value not in self._slots and is_recoding(graph, op := graph.producer(value)):
            value = graph.value(op.inputs[0]).id
        if original not in self.units:
            raise Unaligned("their outputs do not correspond")
        return self._slots.get(value, original)


def _run_whole(side: ModelRunner, feeds: Feeds) -> dict[int, Any]:
    """Compute all of a model's values."""
    values = side.inputs_from(feeds)
    side.compute(side.order, values)
    return values


class MixedPrecisionRun:
    """Runs the model on one set of inputs, with chosen ops converted and the rest original.

    `data` has all the original's values.
    """

    def __init__(self, pair: AlignedPair, feeds: Feeds, data: dict[int, Any] | None = None) -> None:
        self.pair, self.data = pair, data or _run_whole(pair.original, feeds)
        graph = pair.original.graph
        self._outputs = {
            op.name: pair.original.data(op.inputs[0], self.data) for op in graph.outputs()
        }

    def run(self, converted: Container[int], *, with_ends: bool) -> dict[str, Any]:
        """Return the outputs with the ops of these ids converted; none if that does not run.

        `with_ends` rounds the inputs and outputs too, if the converted model has narrow ones.
        """
        try:
            slots = self.slots(converted, with_ends=with_ends)
        except WeightsError:
            raise
        except GraphscopeError:
            return {}
        results = dict(self._outputs)
        for name, slot in self.pair.outputs.items():
            data = slots.get(slot, results[name])
            rounded = convert_floats(data, self.pair.output_dtypes[name]) if with_ends else data
            results[name] = convert_floats(rounded, _dtype_of(results[name]))
        return results

    def slots(
        self, converted: Container[int], *, with_ends: bool, only: list[Unit] | None = None
    ) -> dict[int, Any]:
        """Compute the units that are converted or follow one, and return their data by slot.

        With `only`, all other units are taken to give the original's data.
        """
        changed: dict[int, Any] = {}
        memos: tuple[dict[int, Any], dict[int, Any]] = {}, {}  # of ops that several units share
        for unit in only or self.pair.units.values():
            if any(owner in converted for owner in unit.owners):
                changed[unit.slot] = self.as_converted(unit, changed, memos[1])
            elif not unit.reads and not unit.original:  # an input
                if with_ends and unit.twin.encoding.dtype != _dtype_of(
                    data := self.data[unit.value]
                ):
                    encoding = unit.twin.encoding
                    changed[unit.slot] = encoding.decode(encoding.encode(data), _dtype_of(data))
            elif any(slot in changed for slot in unit.original_reads.values()):
                changed[unit.slot] = self._as_original(unit, changed, memos[0])
        return changed

    def as_converted(self, unit: Unit, changed: Mapping[int, Any], values: dict[int, Any]) -> Any:
        """Compute a unit as the converted model does. `values` is given all that it computes."""
        for value, slot in unit.converted_reads.items():
            if value not in values:
                values[value] = self.pair.units[slot].twin.encoding.encode(
                    self._slot(slot, changed)
                )
        self.pair.converted.compute(unit.converted, values)
        held = values[unit.twin.value]
        return unit.twin.encoding.decode(held, _dtype_of(self.data[unit.value]))

    def _as_original(self, unit: Unit, changed: Mapping[int, Any], values: dict[int, Any]) -> Any:
        if unit.is_pair:
            return changed[unit.value]
        values.update(
            {value: self._slot(slot, changed) for value, slot in unit.original_reads.items()}
        )
        self.pair.original.compute(unit.original, values)
        return values[unit.value]

    def _slot(self, slot: int, changed: Mapping[int, Any]) -> Any:
        return changed[slot] if slot in changed else self.data[self.pair.units[slot].value]


def _dtype_of(data: Any) -> str | None:
    return dtype_name(data) if isinstance(data, np.ndarray) else None
