"""Which layers of a Caffe or OpenVINO model an op stands for, at any point of a trace."""

from __future__ import annotations

from graphscope.ir.facts import SourceLayer
from graphscope.ir.records import Op
from graphscope.trace.model import Trace


def source_layers(trace: Trace, op: Op) -> tuple[SourceLayer, ...]:
    """The layers that an op was read from, or that the ops which it replaces were."""
    sources = trace.lineage.replaced_sources(op.id) if trace.first.store.facts else ()
    layers = (trace.first.fact(source, SourceLayer) for source in sources)
    return tuple(dict.fromkeys(filter(None, layers)))
