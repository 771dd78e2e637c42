"""Reading a user's input files for a graph that has not been compiled."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from graphscope.ir.graph import Graph
from graphscope.request.inputs.matching import InputSpec, read_feeds


def read_feeds_widening_uint8(
    graph: Graph, specs: Sequence[InputSpec], only: Collection[str] | None = None
) -> dict[str, Any]:
    """Read the files of --inputs, and convert uint8 data to float32 where the input is float32.

    A compiled program may convert such data itself, but the graph it is compared with does not.
    `only` names the inputs that may be converted; by default all may.
    """
    feeds = read_feeds(graph, specs)
    for op in (op for op in graph.inputs() if only is None or op.name in only):
        is_float32 = graph.value(op.outputs[0]).dtype == "float32"
        if is_float32 and getattr(feeds.get(op.name), "dtype", "") == "uint8":
            feeds[op.name] = feeds[op.name].astype(np.float32)
    return feeds
