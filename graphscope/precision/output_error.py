"""How far a converted model's outputs are off, each judged by its own relative error."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from graphscope.ir.graph import Graph
from graphscope.ir.types import Array
from graphscope.numerics.tolerance import (
    Tolerance,
    compare,
    compare_detections,
    is_float,
    relative_error,
)
from graphscope.ops.runtime.batches import find_detection_output

_GAP = 20  # times; between the sizes of two parts of a tensor that hold different things
_LEAST_SLICE = 8  # elements, for a slice's size to say something
_MOST_RUNS = 3
_MASKED = -1e4  # a mask's number is at most this
SURELY_MASKED = -1e8


class OutputError(NamedTuple):
    """The relative error of an output, or of a part of one."""

    error: float
    output: str = ""
    part: str = ""  # as an index: "[:, 4:]"

    @property
    def name(self) -> str:
        return self.output + self.part


class OutputJudge:
    """Measures results against a model's own outputs, and says whether they pass.

    They pass within `tolerance`; or, if `elementwise` is given, if each element is within that.
    """

    def __init__(
        self,
        graph: Graph,
        expected: Mapping[str, Any],
        tolerance: float,
        elementwise: Tolerance | None,
    ) -> None:
        self.expected, self._tolerance, self._elementwise = expected, tolerance, elementwise
        self._detectors = {op.name: find_detection_output(graph, op) for op in graph.outputs()}
        softmaxes = {
            op.name for op in graph.outputs() if graph.producer(op.inputs[0]).kind == "Softmax"
        }
        self._small_parts = {
            k: None if k in softmaxes else small_part(y) for k, y in expected.items()
        }

    def worst(self, results: Mapping[str, Any]) -> OutputError:
        """The largest error of any output, or of any part that holds much smaller numbers."""
        return max(self.errors(results), default=OutputError(0))

    def errors(self, results: Mapping[str, Any]) -> list[OutputError]:
        """The error of each output, and of each such part."""
        found = []
        for name, expected in self.expected.items():
            actual: Any = results.get(name)
            found.append(OutputError(self._error(name, actual, expected), name))
            if (part := self._small_parts[name]) and np.shape(actual) == expected.shape:
                axis, indices = part
                error = relative_error(np.take(actual, indices, axis), expected.take(indices, axis))
                found.append(OutputError(error, name, index_text(axis, indices)))
        return found

    def passes(self, results: Mapping[str, Any]) -> bool:
        if self._elementwise is None:
            return self.worst(results).error <= self._tolerance
        return not any(
            compare(k, results.get(k), y, self._elementwise) for k, y in self.expected.items()
        )

    def _error(self, name: str, actual: Any, expected: Any) -> float:
        """A relative L2 error; for labels, the share that differ; for detections, 0 or 1."""
        if not isinstance(expected, np.ndarray) or np.shape(actual) != expected.shape:
            items = (
                zip(actual, expected, strict=False)
                if isinstance(actual, list)
                else [(actual, expected)]
            )
            return max((relative_error(*pair) for pair in items), default=0)
        if detector := self._detectors[name]:
            threshold = detector.attr("confidence_threshold", 0)
            return float(
                bool(
                    compare_detections(
                        name, actual, expected, Tolerance(self._tolerance), threshold
                    )
                )
            )
        if is_float(expected) or expected.dtype == np.uint8:  # the second is an image
            return tensor_error(actual, expected)
        return float(np.mean(actual != expected)) if expected.size else 0.0


def tensor_error(actual: Any, expected: Any) -> float:
    """The relative L2 error of a tensor, leaving out the places that are masked in both.

    A mask's -3.4e38 would dwarf all else, and it does no harm as -65504.
    """
    if not isinstance(expected, np.ndarray) or np.shape(actual) != expected.shape:
        return relative_error(actual, expected)
    if expected.dtype == np.float32 == actual.dtype and expected.size:
        if expected.min() <= SURELY_MASKED:
            shown = (expected > SURELY_MASKED) | ~(actual <= _MASKED)
            hidden = np.maximum(expected, _MASKED)  # one that is lost counts, but dwarfs nothing
            return relative_error(actual[shown], hidden[shown])
        with np.errstate(all="ignore"):  # in float32, which is several times as fast
            error = float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))
        if 0 < error < math.inf:
            return error
    return relative_error(actual, expected)


def without_masks(data: Array) -> Array:
    """A tensor's finite numbers as a vector, without those of a mask."""
    numbers = data.astype(np.float64).ravel()
    return numbers[np.isfinite(numbers) & (numbers > SURELY_MASKED)]


def small_part(expected: Any) -> tuple[int, Array] | None:
    """The axis and indices of slices that are far smaller than the rest, as scores beside boxes."""
    if not isinstance(expected, np.ndarray) or not is_float(expected) or not expected.size:
        return None
    squares = np.nan_to_num(np.abs(expected.astype(np.float64)), posinf=0) ** 2
    for axis, length in reversed(list(enumerate(expected.shape))):
        if length < 2 or expected.size < length * _LEAST_SLICE:
            continue
        sizes = np.sqrt(np.moveaxis(squares, axis, 0).reshape(length, -1).mean(1))
        # From the top down, since small numbers are far apart among themselves too.
        ranked = np.sort(sizes)[::-1]
        if (gaps := np.flatnonzero((ranked[:-1] > _GAP * ranked[1:]) & (ranked[1:] > 0))).size:
            is_small = sizes < ranked[gaps[0]]
            if np.count_nonzero(np.diff(is_small)) < _MOST_RUNS:
                return axis, np.flatnonzero(is_small)
    return None


def index_text(axis: int, indices: Array) -> str:
    """Spell one or two runs of indices along an axis, as in `[:, 4:84]`."""
    runs = np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1)
    spans = " and ".join(f"{run[0]}:{run[-1] + 1}" for run in runs)
    return f"[{':, ' * axis}{spans}]"
