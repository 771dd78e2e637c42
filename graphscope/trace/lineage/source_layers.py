"""Which layers of a Caffe or OpenVINO model an op stands for, at any point of a trace."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from graphscope.ir.facts import SourceLayer
from graphscope.ir.records import Op
from graphscope.trace.model import Trace


class _Index:
    def __init__(self, trace: Trace) -> None:
        facts = trace.first.store.tables["fact"].items()
        self.layers: dict[int, tuple[SourceLayer, ...]] = {
            op: (SourceLayer(*(str(fields.get(key, "")) for key in ("name", "type", "note"))),)
            for (op, kind), fields in facts
            if kind == SourceLayer.__name__
        }
        self.steps_read = 0

    def catch_up(self, trace: Trace) -> None:
        """An op stands for the layers of those that its step removed. One that was merely
        inserted, such as a conversion, stands for none."""
        for step in trace.steps[self.steps_read :] if self.layers else ():
            edits = [change for change in step.changes if change.table == "op"]
            gone = {change.key for change in edits if change.after is None}
            heritage = (self.layers.get(key, ()) for key in step.about if key in gone)
            layers = tuple(dict.fromkeys(layer for each in heritage for layer in each))
            for _, _, before, after in edits if layers else ():
                if before is None and isinstance(after, Op):
                    self.layers[after.id] = layers
        self.steps_read = len(trace.steps)


_INDEXES: WeakKeyDictionary[Trace, _Index] = WeakKeyDictionary()


def source_layers(trace: Trace, op: Op) -> tuple[SourceLayer, ...]:
    if trace not in _INDEXES:
        _INDEXES[trace] = _Index(trace)
    _INDEXES[trace].catch_up(trace)
    return _INDEXES[trace].layers.get(op.id, ())
