"""Comparing a result with the expected one, within a tolerance."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from graphscope.base.wording import plural
from graphscope.ir.types import Array, dtype_name, format_shape
from graphscope.ops.runtime.batches import valid_detections

Symptom = Literal["values", "shape", "dtype", "error", "crash", "hang"]
# By the narrowest float type that a result is computed in; the narrowest comes first.
DEFAULT_RTOL = {"bfloat16": 1e-1, "float16": 1e-2, "float32": 1e-4}
_MOST = 0.6  # of an error's norm; two equal, independent causes have 0.71 each


@dataclass(frozen=True)
class Difference:
    """How a result differs from the expected one, or how the run failed."""

    symptom: Symptom
    text: str
    output: str | None = None
    max_abs_error: float | None = None
    relative_error: float = 0  # the L2 norm of the errors, over that of the expected values
    rounding: float | None = None  # the largest absolute error that rounding was seen to cause
    exceeds_range: bool = False  # the error is larger than any expected value
    pass_name: str = ""  # in which a compiler failed, if it said so

    def persists_in(self, other: Difference | None) -> bool:
        """Tell whether another run of the same model still goes wrong, and not by far less."""
        if other is None:
            return False
        are_values = self.symptom == other.symptom == "values"
        return not are_values or other.relative_error >= _MOST * self.relative_error

    def has_same_symptom(self, other: Difference | None) -> bool:
        """Tell whether `other` is the same kind of failure as this.

        Two errors are the same if they begin with the same words, names and numbers aside.
        """
        if other is None or other.symptom != self.symptom:
            return False
        return self.symptom != "error" or _leading_words(self.text) == _leading_words(other.text)

    def recurs_in(self, other: Difference | None) -> bool:
        """Tell whether another run of the same model has this symptom, and most of this error."""
        return self.has_same_symptom(other) and self.persists_in(other)


def _leading_words(text: str) -> list[str]:
    """Return the first four plain words of a message, skipping names and numbers."""
    return re.findall(r"\b[A-Za-z]{2,}\b(?![\w/:.]*[\d_/])", re.sub(r"'.*?'|\(.*?\)", "", text))[:4]


@dataclass(frozen=True)
class Tolerance:
    """The relative and absolute error allowed, as in numpy's allclose.

    Without `atol`, the tensor's own scale sets it.
    """

    rtol: float
    atol: float | None = None

    def atol_for(self, expected: Array) -> float:
        """Return `atol`, or by default `rtol` times the typical magnitude of `expected`."""
        return self.rtol * typical_magnitude(expected) if self.atol is None else self.atol


def typical_magnitude(array: Array) -> float:
    """Return the median of the finite, non-zero magnitudes, or 0 if there are none.

    Unlike the maximum, it is not inflated by a mask's -1e9 or by one outlier.
    """
    sizes = np.abs(_widen(array)).ravel()
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return float(np.median(sizes)) if sizes.size else 0.0


def is_float(array: Array) -> bool:
    """Tell whether an array holds floating-point or complex numbers."""
    return "float" in array.dtype.name or array.dtype.kind == "c"


def compare(
    name: str, actual: Any, expected: Any, tolerance: Tolerance | None
) -> Difference | None:
    """Return how the tensor, sequence or map `actual` differs from `expected`, if it does.

    With no tolerance, only dtypes and shapes are compared. `name` is the output's, for the text.
    """
    if isinstance(expected, list | dict):
        return _compare_items(name, actual, expected, tolerance)
    if expected is None or actual is None or isinstance(actual, list | dict):
        same = expected is None and actual is None
        return None if same else Difference("dtype", f"{name} is another kind of value", name)
    actual, expected = np.asarray(actual), np.asarray(expected)
    if dtype_name(actual) != dtype_name(expected):
        text = f"{name} is {dtype_name(actual)}, and should be {dtype_name(expected)}"
        return Difference("dtype", text, name)
    if actual.shape != expected.shape:
        found, wanted = format_shape(actual.shape), format_shape(expected.shape)
        return Difference("shape", f"{name} has shape {found}, and should have {wanted}", name)
    if tolerance is None:
        return None
    wrong, errors = _elementwise_errors(actual, expected, tolerance)
    if not wrong.any():
        return None
    at = np.unravel_index(np.argmax(np.where(wrong, errors, -1)), wrong.shape)
    count = f"{wrong.sum():,} of {plural(wrong.size, 'element')}"
    place = f"at {list(map(int, at))} " if at else ""
    example = f"{place}it is {_format_item(actual[at])}, not {_format_item(expected[at])}"
    sizes = np.abs(_widen(expected)) if is_float(expected) else np.array(np.inf)
    error, largest = float(errors.max()), sizes.max(where=~np.isnan(sizes), initial=0)
    text, huge = f"{name} is wrong in {count}: {example}", bool(error > largest or error == np.inf)
    return Difference(
        "values", text, name, error, _norm_ratio(errors, expected), exceeds_range=huge
    )


def _elementwise_errors(
    actual: Array, expected: Array, tolerance: Tolerance
) -> tuple[Array, Array]:
    """Return a mask of the elements out of tolerance, and each element's absolute error."""
    if dtype_name(expected) == "string":
        return actual != expected, np.asarray(actual != expected, float)
    a, e = _widen(actual), _widen(expected)
    with np.errstate(all="ignore"):
        same = (actual == expected) | (np.isnan(a) & np.isnan(e))
        errors = np.where(same, 0, np.nan_to_num(np.abs(a - e), nan=np.inf, posinf=np.inf))
        if not is_float(expected) and tolerance.atol is None:
            return np.asarray(~same), np.maximum(errors, ~same)  # float64 may not tell them apart
        allowed = tolerance.atol_for(expected) + tolerance.rtol * np.abs(e)
        return np.asarray(~same & ~(np.isfinite(errors) & (errors <= allowed))), errors


def _widen(array: Array) -> Array:
    """Convert an array to float64, or to complex128 if it is complex."""
    return np.asarray(array, complex if array.dtype.kind == "c" else float)


def _format_item(item: Any) -> str:
    """Format one element of an array, a float to six digits."""
    return f"{float(item):.6g}" if "float" in type(item).__name__ else str(item)


def _compare_items(
    name: str, actual: Any, expected: Any, tolerance: Tolerance | None
) -> Difference | None:
    """Compare two sequences or maps item by item, and return the first difference."""
    a, e = (dict(enumerate(x)) if isinstance(x, list) else x for x in (actual, expected))
    if not isinstance(a, dict) or a.keys() != e.keys():
        return Difference("shape", f"{name} does not have the same {plural(len(e), 'item')}", name)
    for key in e:
        if found := compare(f"{name}[{key}]", a[key], e[key], tolerance):
            return replace(found, output=name)
    return None


def compare_detections(
    name: str, actual: Any, expected: Array, tolerance: Tolerance, threshold: float
) -> Difference | None:
    """Compare two results of a DetectionOutput, with their rows in any order.

    Rounding may move a score across the threshold, or change which of two all but equal scores
    wins, so a few rows need not have a match.
    """
    if found := compare(name, actual, expected, None):
        return found
    got, wanted = (valid_detections(np.asarray(rows, float)) for rows in (actual, expected))
    slack = 4 * tolerance.rtol if tolerance.atol is None else tolerance.atol
    for rows, others, fault in ((wanted, got, "lacks a"), (got, wanted, "has a spurious")):
        ties = 0
        for row in rows:
            gaps = np.abs(others[(others[:, :2] == row[:2]).all(1), 2:] - row[2:])
            matches = (gaps <= slack * max(1, np.abs(row[3:]).max())).all(1)
            if matches.any() or abs(row[2] - threshold) <= slack:
                continue
            ties += 1
            rivals = (others[:, 0] == row[0]) & (np.abs(others[:, 2] - row[2]) <= slack)
            if not rivals.any() or ties > len(rows) // 5:
                box = ", ".join(f"{number:.3f}" for number in row[3:])
                text = f"{name} {fault} detection: label {row[1]:.0f}, score {row[2]:.3f}, at {box}"
                return Difference("values", text, name, float(gaps.max(1).min(initial=row[2])))
    return None


def is_finite(data: Any) -> bool:
    """Tell whether data is free of NaN and Inf; anything but a float array is."""
    floats = isinstance(data, np.ndarray) and is_float(data)
    return not floats or bool(np.isfinite(_widen(data)).all())


def relative_error(actual: Any, expected: Any) -> float:
    """The L2 norm of the difference over that of `expected`; infinite if they cannot be compared.

    Elements that are the same infinity, or both NaN, count as equal.
    """
    if not all(isinstance(x, np.ndarray) and x.dtype.kind not in "OUS" for x in (actual, expected)):
        return math.inf if compare("", actual, expected, Tolerance(0, 0)) else 0.0
    if actual.shape != expected.shape:
        return math.inf
    return _norm_ratio(_elementwise_errors(actual, expected, Tolerance(0, 0))[1], expected)


def _norm_ratio(errors: Array, expected: Array) -> float:
    """The L2 norm of `errors` over that of the finite numbers in `expected`, or over 1."""
    numbers = np.zeros(1) if expected.dtype.kind in "OUS" else _widen(expected)
    with np.errstate(all="ignore"):
        size = np.linalg.norm(np.nan_to_num(numbers, posinf=0, neginf=0).ravel())
        return float(np.linalg.norm(errors.ravel()) / (size or 1))


def worst_index(actual: Array, expected: Array) -> tuple[int, ...]:
    """The index of the element that differs most in two numeric arrays of one shape."""
    errors = _elementwise_errors(actual, expected, Tolerance(0, 0))[1]
    return tuple(map(int, np.unravel_index(np.argmax(errors), errors.shape)))
