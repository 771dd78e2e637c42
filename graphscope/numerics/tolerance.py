"""Whether a result is the expected one, but for rounding."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from graphscope.ir.types import Array, dtype_name, format_shape, plural
from graphscope.ops.runtime.batches import detections_in

Symptom = Literal["values", "shape", "dtype", "error", "crash"]
# By the narrowest float type that a result is computed in; the narrowest comes first.
DEFAULT_RTOL = {"bfloat16": 1e-1, "float16": 1e-2, "float32": 1e-4}
ROUNDING_ERROR = {"bfloat16": 2**-8, "float16": 2**-11, "float32": 2**-23}  # relative


@dataclass(frozen=True)
class Difference:
    symptom: Symptom
    text: str
    output: str | None = None
    max_abs_error: float | None = None
    amplified: bool = False  # the model moves as far when its own numbers are merely rounded
    count: int = 0  # of wrong elements
    gross: bool = False  # the error is larger than any expected value

    def is_outdone_by(self, other: Difference | None) -> bool:
        """Amplified rounding is not the fault that is sought, unless that is all that there is."""
        return other is not None and (self.amplified or not other.amplified)

    def is_like(self, other: Difference | None) -> bool:
        """Two errors are alike if they begin in the same words, names and numbers aside."""
        if other is None or other.symptom != self.symptom or not self.is_outdone_by(other):
            return False
        return self.symptom != "error" or _gist(self.text) == _gist(other.text)


def _gist(text: str) -> list[str]:
    return re.findall(r"\b[A-Za-z]{2,}\b(?![\w/:.]*[\d_/])", re.sub(r"'.*?'|\(.*?\)", "", text))[:4]


@dataclass(frozen=True)
class Tolerance:
    """With `atol`, this is numpy's allclose. Without, the tensor's own scale sets it."""

    rtol: float
    atol: float | None = None

    def floor(self, expected: Array) -> float:
        return self.rtol * scale_of(expected) if self.atol is None else self.atol


def scale_of(array: Array) -> float:
    """A typical size, which a mask's -1e9 or one outlier does not inflate."""
    sizes = np.abs(_numbers(array)).ravel()
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return float(np.median(sizes)) if sizes.size else 0.0


def is_float(array: Array) -> bool:
    return "float" in array.dtype.name or array.dtype.kind == "c"


def compare(
    name: str, actual: Any, expected: Any, tolerance: Tolerance | None
) -> Difference | None:
    """With no tolerance, only the types are compared."""
    if isinstance(expected, list | dict):
        return _compare_items(name, actual, expected, tolerance)
    if expected is None or actual is None or isinstance(actual, list | dict):
        same = expected is None and actual is None
        return None if same else Difference("dtype", f"{name} is another sort of value", name)
    actual, expected = np.asarray(actual), np.asarray(expected)
    if dtype_name(actual) != dtype_name(expected):
        text = f"{name} is {dtype_name(actual)}, and should be {dtype_name(expected)}"
        return Difference("dtype", text, name)
    if actual.shape != expected.shape:
        found, wanted = format_shape(actual.shape), format_shape(expected.shape)
        return Difference("shape", f"{name} has shape {found}, and should have {wanted}", name)
    if tolerance is None:
        return None
    wrong, errors = _wrong(actual, expected, tolerance)
    if not wrong.any():
        return None
    at = np.unravel_index(np.argmax(np.where(wrong, errors, -1)), wrong.shape)
    count = f"{wrong.sum():,} of {plural(wrong.size, 'element')}"
    place = f"at {list(map(int, at))} " if at else ""
    example = f"{place}it is {_show(actual[at])}, not {_show(expected[at])}"
    sizes = np.abs(_numbers(expected)) if is_float(expected) else np.array(np.inf)
    error, largest = float(errors.max()), sizes.max(where=~np.isnan(sizes), initial=0)
    text, gross = f"{name} is wrong in {count}: {example}", bool(error > largest or error == np.inf)
    return Difference("values", text, name, error, count=int(wrong.sum()), gross=gross)


def _wrong(actual: Array, expected: Array, tolerance: Tolerance) -> tuple[Array, Array]:
    if dtype_name(expected) == "string":
        return actual != expected, np.asarray(actual != expected, float)
    a, e = _numbers(actual), _numbers(expected)
    with np.errstate(all="ignore"):
        same = (actual == expected) | (np.isnan(a) & np.isnan(e))
        errors = np.where(same, 0, np.nan_to_num(np.abs(a - e), nan=np.inf, posinf=np.inf))
        if not is_float(expected) and tolerance.atol is None:
            return np.asarray(~same), errors
        allowed = tolerance.floor(expected) + tolerance.rtol * np.abs(e)
        return np.asarray(~same & ~(np.isfinite(errors) & (errors <= allowed))), errors


def _numbers(array: Array) -> Array:
    return np.asarray(array, complex if array.dtype.kind == "c" else float)


def _show(item: Any) -> str:
    return f"{float(item):.6g}" if "float" in type(item).__name__ else str(item)


def _compare_items(
    name: str, actual: Any, expected: Any, tolerance: Tolerance | None
) -> Difference | None:
    """Of a sequence or a map."""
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
    """In any order. Rounding may move a score across the threshold, or change which of two all but
    equal scores wins, so a few rows need not have a twin."""
    if found := compare(name, actual, expected, None):
        return found
    ours, theirs = (detections_in(np.asarray(rows, float)) for rows in (actual, expected))
    slack = 4 * tolerance.rtol if tolerance.atol is None else tolerance.atol
    for rows, others, fault in ((theirs, ours, "lacks a"), (ours, theirs, "has a spurious")):
        ties = 0
        for row in rows:
            gaps = np.abs(others[(others[:, :2] == row[:2]).all(1), 2:] - row[2:])
            twins = (gaps <= slack * max(1, np.abs(row[3:]).max())).all(1)
            if twins.any() or abs(row[2] - threshold) <= slack:
                continue
            ties += 1
            rivals = (others[:, 0] == row[0]) & (np.abs(others[:, 2] - row[2]) <= slack)
            if not rivals.any() or ties > len(rows) // 5:
                box = ", ".join(f"{number:.3f}" for number in row[3:])
                text = f"{name} {fault} detection: label {row[1]:.0f}, score {row[2]:.3f}, at {box}"
                return Difference("values", text, name, float(gaps.max(1).min(initial=row[2])))
    return None


def is_finite(data: Any) -> bool:
    floats = isinstance(data, np.ndarray) and is_float(data)
    return not floats or bool(np.isfinite(_numbers(data)).all())
