"""Finding each tensor's twin in a converted model: by name, or else by structure and data.

The converted model is run op by op. Once a tensor has its twin, the twin is given the original's
data, so that a fault does not keep what follows it from being recognised.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from graphscope.ir.records import Op
from graphscope.ir.types import dtype_name
from graphscope.precision.encodings import Encoding, is_recoding, quantised_encodings
from graphscope.precision.model_runner import ModelRunner
from graphscope.precision.output_error import tensor_error

_ALIKE, _VERY_ALIKE = 0.3, 0.15  # relative errors, for ops of one kind and for any two
_MOST_OPS = 48  # between one aligned tensor and a candidate for the next
_REPLACED = ("BatchNormalization", "Clip", "Conv", "Gemm", "MatMul", "Relu")  # by converters
_AFFIXES = re.compile(
    r"^QLinear|^Q(?=Gemm|Attention)|^DynamicQuantize(?!Linear)|NBits$|BlockQuantized$"
)


class Twin(NamedTuple):
    """The converted model's value that stands for one of the original's."""

    value: int
    encoding: Encoding


def align(
    original: ModelRunner, converted: ModelRunner, data: Mapping[int, Any], ends: Mapping[int, int]
) -> dict[int, Twin]:
    """Return the twin of each of the original's values that has one.

    `data` has the original's values, and `ends` the converted model's for its inputs and outputs.
    """
    return _Aligner(original, converted, data, ends).run()


class _Aligner:
    """The state of one alignment."""

    def __init__(
        self,
        original: ModelRunner,
        converted: ModelRunner,
        data: Mapping[int, Any],
        ends: Mapping[int, int],
    ) -> None:
        self._a, self._b, self._data, self._ends = original, converted, data, ends
        self._encodings = quantised_encodings(converted.graph)
        self._named = self._match_names()
        self._claimed = set(self._named.values())
        self._twins: dict[int, Twin] = {}
        self._values: dict[int, Any] = {}  # the converted model's
        # For each of its values, the nearest aligned tensors whose data it depends on.
        self._sources: dict[int | None, frozenset[int]] = {}
        self._is_direct: set[int | None] = set()  # its values that only recode a twin

    def run(self) -> dict[int, Twin]:
        for op in self._b.graph.inputs():
            if (value := op.outputs[0]) in self._named and self._named[value] in self._data:
                self._pair(self._named[value], value, self._b.graph.value(value).dtype)
            elif value is not None and "default" in op.attrs:
                self._values[value] = op.attrs["default"].array()
        for op in self._b.order:
            self._b.compute([op], self._values)
            reads = [self._sources.get(value, frozenset()) for value in op.inputs]
            sources = (
                frozenset[int]() if op.kind in ("Shape", "Size") else frozenset().union(*reads)
            )
            for value in (v for v in op.outputs if v is not None and v in self._b.varying):
                self._sources[value] = sources
                if is_recoding(self._b.graph, op) and op.inputs[0] in self._is_direct:
                    self._is_direct.add(value)
                if (match := self._find_original(op, value)) is not None:
                    held = self._values[value]
                    self._pair(
                        match, value, dtype_name(held) if isinstance(held, np.ndarray) else None
                    )
        return self._twins

    def _pair(self, original: int, value: int, dtype: str | None) -> None:
        """Record a twin, and give it the original's data."""
        encoding = self._encoding(original, value, dtype)
        self._twins[original] = Twin(value, encoding)
        self._values[value] = encoding.encode(self._data[original])
        self._sources[value] = frozenset([original])
        self._is_direct.add(value)

    def _encoding(self, original: int, value: int, dtype: str | None) -> Encoding:
        is_float = "float" in str(getattr(self._data[original], "dtype", ""))
        return (is_float and self._encodings.get(value)) or Encoding(str(dtype))

    def _match_names(self) -> dict[int, int]:
        """Map the converted model's values to the original's that have their names.

        A name may have gone to a Cast or a DequantizeLinear after the op; the twin comes before.
        """
        a, b = self._a.graph, self._b.graph
        by_name = {b.value(v).name: v for v in self._b.varying if v is not None}
        names = ((v, a.value(v).name) for v in self._a.varying if v is not None)
        pairs = {v: by_name[name] for v, name in names if name in by_name}
        pairs = (pairs if self._are_kept(pairs) else {}) | dict(self._ends)
        taken, named = set(pairs.values()), {}
        for original, value in sorted(pairs.items(), key=lambda pair: pair[0] in self._ends):
            while not is_recoding(a, a.producer(original)) and is_recoding(
                b, op := b.producer(value)
            ):
                before = b.producer(op.inputs[0])
                source = before.inputs[0] if before.kind == "QuantizeLinear" else op.inputs[0]
                if source is None or source in taken or source not in self._b.varying:
                    break
                value = source
            named[value] = original
        return named

    def _are_kept(self, pairs: Mapping[int, int]) -> bool:
        """Whether equal names mostly come from equal kinds of op, and are no mere coincidence."""
        a, b = self._a.graph, self._b.graph
        ops = ((a.producer(old), b.producer(new)) for old, new in pairs.items())
        telling = [
            (x, y)
            for x, y in ops
            if x.kind not in _REPLACED and not y.domain and not is_recoding(b, y)
        ]
        return 4 * sum(x.kind != y.kind for x, y in telling) <= len(telling)

    def _find_original(self, op: Op, value: int) -> int | None:
        """The original's value of which this one is the twin, if there is one."""
        sources = self._sources[value]
        if (named := self._named.get(value)) is not None and named not in self._twins:
            error = self._error(named, value)
            is_likely = error is not None and (error < _ALIKE or self._sources_of(named) == sources)
            if is_likely or named in self._ends:
                return named
        if named is not None:  # two exports may each have a `val_12`
            self._claimed.discard(named)
        if not sources or is_recoding(self._b.graph, op):
            return None
        errors = {
            v: e for v in self._candidates(sources) if (e := self._error(v, value)) is not None
        }
        kind, graph = _AFFIXES.sub("", op.kind), self._a.graph
        kin = [v for v in errors if _AFFIXES.sub("", graph.producer(v).kind) == kind]
        closest = min(errors.values(), default=0)
        # A dynamic quantiser's Mul by the scales ends a MatMul, and is not the Mul after that.
        alike = [v for v in kin if errors[v] < min(_ALIKE, 1.5 * closest + 1e-3)]
        if not alike and all(v in self._is_direct or not self._sources.get(v) for v in op.inputs):
            alike = [v for v in kin if sources <= set(graph.producer(v).inputs)]  # it is the fault
        alike = alike or [v for v in errors if errors[v] < _VERY_ALIKE]
        best = min(alike, key=lambda v: round(min(errors[v], 9), 3), default=None)
        readers = graph.readers(best) if best is not None and op.kind.startswith("Q") else []
        if len(readers) == 1 and readers[0].kind in ("Clip", "Relu"):  # which saturation may do
            clipped = readers[0].outputs[0]
            if clipped in errors and errors[clipped] <= errors[best or 0] + 1e-3:
                return clipped
        return best

    def _error(self, original: int, value: int) -> float | None:
        """How far a value is from one of the original's; None if it is another sort of tensor."""
        wanted, held = self._data.get(original), self._values[value]
        if not isinstance(wanted, np.ndarray) or not isinstance(held, np.ndarray):
            return 0 if type(wanted) is type(held) else None
        decoded = self._encoding(original, value, dtype_name(held)).decode(held, dtype_name(wanted))
        is_same_sort = (decoded.dtype, decoded.shape) == (wanted.dtype, wanted.shape)
        return tensor_error(decoded, wanted) if is_same_sort else None

    def _candidates(self, sources: frozenset[int]) -> Iterator[int]:
        """Yield the original's free values that depend on just these tensors, the nearest first."""
        graph, queue, seen = self._a.graph, [max(sources)], set[int]()
        for value in queue:
            for op in graph.readers(value):
                if (
                    op.computes
                    and op.id not in seen
                    and op.kind != "Shape"
                    and len(seen) < _MOST_OPS
                ):
                    seen.add(op.id)
                    free = [v for v in op.outputs if v is not None and v not in self._twins]
                    free = [v for v in free if v not in self._claimed]
                    queue += free
                    yield from (v for v in free if self._sources_of(v) == sources)

    def _sources_of(self, value: int) -> frozenset[int]:
        """The nearest aligned tensors on whose data one of the original's values depends."""
        graph, found, pending, seen = self._a.graph, set(), [value], {value}
        while pending and len(seen) < 8 * _MOST_OPS:
            op = graph.producer(pending.pop())
            for each in () if op.kind in ("Shape", "Size") else op.inputs:
                if each is not None and each not in seen and each in self._a.varying:
                    seen.add(each)
                    if each in self._twins:
                        found.add(each)
                    else:
                        pending.append(each)
        return frozenset(found)
