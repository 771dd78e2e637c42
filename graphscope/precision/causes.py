"""Naming what a narrow format does to one op: overflow, underflow, clipping or an outlier."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import numpy as np

from graphscope.base.errors import GraphscopeError
from graphscope.base.wording import plural
from graphscope.ir.types import Array, dtype_name, numpy_dtype
from graphscope.numerics.tolerance import is_float, relative_error, typical_magnitude
from graphscope.ops.kernels.table import dtype_limits
from graphscope.precision.conversions import NARROW_FLOATS, Conversion, is_quantising
from graphscope.precision.encodings import Encoding, quantiser_encoding
from graphscope.precision.mixed_run import MixedPrecisionRun
from graphscope.precision.model_runner import ModelRunner
from graphscope.precision.output_error import SURELY_MASKED, index_text, small_part, without_masks
from graphscope.precision.ranking import Candidate
from graphscope.precision.units import Unit

CauseKind = Literal["overflow", "underflow", "clipping", "outlier", "rounding"]
_CHANGED = 0.1  # relative, of a constant
_OUTLIER = 40  # times the median
SMALLEST_NORMAL = {"float16": 2.0**-14, "bfloat16": 2.0**-126}
_BEYOND_ROUNDING = {"float": 0.25, "dynamic": 0.75, "static": 0.75, "weights": 0.75}  # local errors


class Cause(NamedTuple):
    """Why an op's conversion does harm. `kind` is None if precision does not explain it."""

    kind: CauseKind | None
    text: str  # follows the op's name
    is_victim: bool = False  # of an earlier op's overflow
    short: str = ""  # for a table


class Quantised(NamedTuple):
    """A tensor that a conversion quantises, as the original has it."""

    what: str  # such as "its input"
    data: Array
    encoding: Encoding | None  # None if the scale is not one constant


def find_cause(mixed: MixedPrecisionRun, candidate: Candidate, conversion: Conversion) -> Cause:
    """Name the cause of a candidate's harm, by the first test that holds."""
    tensors = list(quantised_tensors(mixed, candidate))
    with suppress(GraphscopeError):
        for unit in candidate.own_units:
            if cause := _float_cause(mixed, unit):
                return cause
    if cause := _clipping(tensors) or _outlier(tensors):
        return cause
    if candidate.local_error > _BEYOND_ROUNDING[conversion.method]:
        return Cause(
            None, "is converted into ops that compute something else, which no rounding explains"
        )
    return Cause(
        "rounding", f"loses {candidate.local_error:.2%} to rounding, with no one number to blame"
    )


def changed_constant(mixed: MixedPrecisionRun, unit: Unit) -> Cause | None:
    """Say how a constant of a unit was ruined on its way into a narrow float, if one was."""
    olds, news = (
        _constants(mixed.pair.original, unit.original),
        _constants(mixed.pair.converted, unit.converted),
    )
    narrow = [each for each in news if each.dtype.name in NARROW_FLOATS]
    for old in olds:
        if not (twins := [each.astype(old.dtype) for each in narrow if each.shape == old.shape]):
            continue
        held = np.clip(old, *dtype_limits(narrow[0].dtype))  # of several, the one that it became
        new = min(
            twins,
            key=lambda each: relative_error(
                np.nan_to_num(each, posinf=held.max(), neginf=held.min()), held
            ),
        )  # noqa: B023
        if relative_error(new, old) > _CHANGED:
            at = np.argmax(np.nan_to_num(np.abs(new - old)))
            was, now = float(old.flat[at]), float(new.flat[at])
            text = f"has a constant of {format_figure(was)}, which became {format_figure(now)}"
            limit = dtype_limits(narrow[0].dtype)[1]
            if abs(was) > limit:
                return Cause(
                    "overflow",
                    f"{text}; {narrow[0].dtype} ends at {format_figure(limit)}",
                    short=f"constant {format_figure(was)}",
                )
            if abs(was) < 1:
                return Cause("underflow", text, short=f"constant {format_figure(was)}")
            return Cause(
                "clipping",
                f"{text}, though {narrow[0].dtype} could hold it",
                short=f"constant {format_figure(was)}",
            )
    return None


def _float_cause(mixed: MixedPrecisionRun, unit: Unit) -> Cause | None:
    """The overflow or underflow of a unit that computes in a narrow float, if there is any."""
    values: dict[int, Any] = {}
    result, expected = mixed.as_converted(unit, {}, values), mixed.data[unit.value]
    dtypes = (dtype_name(data) for data in values.values() if isinstance(data, np.ndarray))
    if (dtype := next((each for each in dtypes if each in NARROW_FLOATS), None)) is None:
        return changed_constant(mixed, unit)
    limit = dtype_limits(numpy_dtype(dtype))[1]
    end = f"{dtype} ends at {format_figure(limit)}"
    for operand in (mixed.data[value] for value in unit.original_reads):
        if (largest := _largest(operand)) > limit:
            return Cause(
                "overflow",
                f"is given {format_figure(largest)}; {end}",
                True,
                f"is given {format_figure(largest)}",
            )
    if cause := changed_constant(mixed, unit):
        return cause
    for data in (mixed.data.get(value) for op in unit.original for value in op.outputs if value):
        if (largest := _largest(data)) > limit:
            assert data is not None
            share = (
                f"{(np.abs(without_masks(data)) > limit).sum():,} of {plural(data.size, 'element')}"
            )
            return Cause(
                "overflow",
                f"reaches {format_figure(largest)} in {share}; {end}",
                short=f"reaches {format_figure(largest)}",
            )
    if (
        isinstance(expected, np.ndarray)
        and is_float(expected)
        and expected.shape == np.shape(result)
    ):
        tiny = (expected != 0) & (np.abs(expected) < SMALLEST_NORMAL[dtype])
        lost = tiny & (np.abs(result - expected) > _CHANGED * np.abs(expected))
        if lost.sum() > _CHANGED * np.count_nonzero(expected):
            typical = format_figure(typical_magnitude(expected[lost]))
            text = (
                f"gives numbers of about {typical} in {lost.sum():,} of "
                f"{plural(lost.size, 'element')}"
            )
            return Cause(
                "underflow",
                f"{text}; {dtype} has few digits or none below {SMALLEST_NORMAL[dtype]:.2g}",
                short=f"gives {typical}",
            )
    return None


def quantised_tensors(mixed: MixedPrecisionRun, candidate: Candidate) -> Iterator[Quantised]:
    """Yield the operands, weights and results of a candidate that the conversion quantises."""
    pair = mixed.pair
    graph = pair.converted.graph
    for unit in candidate.units:
        quantisers = [op for op in unit.converted if is_quantising(op)]
        if unit.is_pair:
            what = "its result" if unit.value in candidate.op.outputs else "its input"
            first = next(op for op in quantisers if op.kind == "QuantizeLinear")
            yield Quantised(what, mixed.data[unit.value], quantiser_encoding(graph, first))
            continue
        for value, slot in unit.converted_reads.items():
            source = pair.units[slot]
            readers = [op for op in quantisers if op.inputs[0] == value]
            if source.twin.encoding.scale is not None:
                yield Quantised("its input", mixed.data[source.value], source.twin.encoding)
            elif readers and "Quantize" in readers[0].kind:
                yield Quantised(
                    "its input", mixed.data[source.value], quantiser_encoding(graph, readers[0])
                )
        for weights in _constants(pair.original, unit.original) if quantisers else ():
            if weights.ndim > 1:
                yield Quantised("its weight tensor", weights, None)
        if unit.twin.encoding.scale is not None:
            yield Quantised("its result", mixed.data[unit.value], unit.twin.encoding)


def _clipping(tensors: list[Quantised]) -> Cause | None:
    """The worst case of numbers outside a quantiser's range, if that costs more than its steps."""
    found = []
    for what, data, encoding in tensors:
        if (
            encoding is not None
            and encoding.scale is not None
            and (numbers := without_masks(data)).size
        ):
            low, high = encoding.range
            cut, step = numbers - np.clip(numbers, low, high), float(encoding.scale.max())
            if np.sqrt(np.mean(cut**2)) > step:
                extreme = format_figure(numbers[np.argmax(np.abs(cut))])
                share = (
                    f"{np.count_nonzero(np.abs(cut) > step):,} of {plural(data.size, 'element')}"
                )
                text = (
                    f"{what} reaches {extreme}, and {share} lie outside its quantiser's "
                    f"{format_figure(low)} to {format_figure(high)}"
                )
                error = relative_error(numbers - cut, numbers)
                found.append(
                    (error, Cause("clipping", f"clips: {text}", short=f"{what} reaches {extreme}"))
                )
    return max(found, key=lambda each: each[0])[1] if found else None


def _outlier(tensors: list[Quantised]) -> Cause | None:
    """The tensor whose largest number is furthest above its median, if that is very far."""
    found = []
    for what, data, _ in tensors:
        numbers = np.abs(data.astype(np.float64))
        largest, median = (
            numbers.max(initial=0, where=np.isfinite(numbers)),
            typical_magnitude(without_masks(data)),
        )
        part = small_part(data) if median and largest <= _OUTLIER * median else None
        if data.size and float(data.min()) < SURELY_MASKED:
            text = (
                f"quantises a mask: {what} holds {format_figure(float(data.min()))}, which leaves "
                "one level for all the rest"
            )
            found.append(
                (np.inf, Cause("outlier", text, short=f"{what.removeprefix('its ')}: a mask"))
            )
        elif part and (small := typical_magnitude(data.take(part[1], part[0]))):
            sizes = (
                f"about {format_figure(small)}, at {index_text(*part)}, and up to "
                f"{format_figure(largest)}"
            )
            text = f"has one scale for {what}, which holds numbers of {sizes}"
            found.append((largest / small, Cause("outlier", text, short="mixes sizes")))
        elif median and largest > _OUTLIER * median:
            times = f"{format_figure(largest / median)} × the median"
            text = (
                f"has outliers: {what} reaches {format_figure(largest)}, {times}, so most of it "
                "gets few levels"
            )
            found.append(
                (
                    largest / median,
                    Cause("outlier", text, short=f"{what.removeprefix('its ')}: {times}"),
                )
            )
    return max(found, key=lambda each: each[0])[1] if found else None


def _constants(side: ModelRunner, ops: Any) -> list[Array]:
    """The float constants that some ops read."""
    reads: Iterator[int] = (value for op in ops for value in op.inputs if value is not None)
    tensors = (side.graph.constant(value) for value in dict.fromkeys(reads))
    return [
        tensor.array() for tensor in tensors if tensor and "float" in tensor.dtype and tensor.size
    ]


def _largest(data: Any) -> float:
    """The largest magnitude in a tensor of floats, masks aside; 0 for anything else."""
    is_numeric = isinstance(data, np.ndarray) and is_float(data)
    return float(np.abs(without_masks(data)).max(initial=0)) if is_numeric else 0


def format_figure(number: float) -> str:
    """A number for a sentence: `627,104`, `0.0312` or `3.4e+38`."""
    return f"{number:,.0f}" if 100 <= abs(number) < 1e7 else f"{number:.3g}"
