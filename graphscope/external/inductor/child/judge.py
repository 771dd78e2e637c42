"""Judges a call's results against eager and float64, so that rounding is not blamed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from graphscope.external.inductor.child.calls import Call, Results

_MARGIN = 4  # times the error that rounding was seen to make
_RELATIVE_FLOORS = {torch.float32: 1e-4, torch.float64: 1e-10}  # otherwise two roundings
_NOISY_RUNS, _NOISE_IN_ULPS = 4, 2


class Wrong(NamedTuple):
    """A wrong result."""

    result: str
    symptom: str
    text: str
    max_error: float | None = None
    rounding: float = 0.0
    values: Any = None


class Judge:
    """Knows what a call of one of Dynamo's graphs should give."""

    def __init__(self, source: Any, call: Call, labels: Sequence[str], *, gradients: bool) -> None:
        self.source, self.call, self.labels, self.gradients = source, call, labels, gradients
        self.eager = self.run(source, watch := _RandomnessWatch())
        self.is_random = watch.has_drawn

    def run(self, function: Callable[..., Any], watch: _Mode | None = None) -> Results:
        """Call a function in place of the graph."""
        return self.call.run(
            function,
            self.labels,
            gradients=self.gradients,
            in_float64=isinstance(watch, _Float64),
            watch=watch,
        )

    @cached_property
    def wide(self) -> Results | None:
        """The results in float64, or None if some op cannot compute in it."""
        try:
            return None if self.is_random else self.run(self.source, _Float64())
        except Exception:
            return None

    @cached_property
    def _noisy(self) -> list[Results]:
        """The results of runs in which each op rounds at random."""
        return [self.run(self.source, _RandomRounding(seed)) for seed in range(_NOISY_RUNS)]

    def find_wrong(self, results: Results) -> Wrong | None:
        """The first of these results that is wrong."""
        found = (self._judge(name, results.get(name), each) for name, each in self.eager.items())
        return next(filter(None, found), None)

    def _judge(self, name: str, actual: Any, eager: Any) -> Wrong | None:
        if actual is eager or not isinstance(eager, torch.Tensor | int | float):
            return None
        if actual is None:
            return Wrong(name, "shape", f"{name} is missing")
        actual, eager = (torch.as_tensor(each).detach() for each in (actual, eager))
        for symptom, a, e in (
            ("shape", list(actual.shape), list(eager.shape)),
            ("dtype", actual.dtype, eager.dtype),
        ):
            if a != e:
                return Wrong(name, symptom, f"{name} has the {symptom} {a}, and should have {e}")
        floor = relative_floor(eager.dtype)
        a, e = _comparable(actual), _comparable(eager)
        if not (wrong := ~is_close(a, e, floor)).any():
            return None
        wide = self._like(e, self.wide.get(name)) if self.wide else e
        rounding = 0.0
        for is_noisy in (False, True):  # those runs are made only if eager's error is no excuse
            for run in self._noisy if is_noisy else [self.eager]:
                other = self._like(e, run.get(name))
                if floor:
                    rounding = max(rounding, _largest_finite((other - wide).abs()))
                # What rounding can turn over, or what is never written, is no finding.
                wrong &= (other.isfinite() == e.isfinite()) if floor else (other == e)
            wrong &= ~is_close(a, wide, floor, _MARGIN * rounding)
            if not wrong.any():
                return None
        errors = torch.where(
            wrong, (a.double() - e.double()).abs().nan_to_num(torch.inf, torch.inf), -1
        )
        index = [int(each) for each in torch.unravel_index(errors.argmax(), a.shape)]
        values = (f"{each[tuple(index)].item():{'.6g' if floor else 'd'}}" for each in (a, e))
        found = "it is {}, not {}".format(*values)
        where = (
            f" in {int(wrong.sum()):,} of {a.numel():,} elements: at {index}"
            if a.numel() > 1
            else ":"
        )
        return Wrong(
            name, "values", f"{name} is wrong{where} {found}", float(errors.max()), rounding, a
        )

    @staticmethod
    def _like(eager: Any, other: Any) -> Any:
        """Another run's result in comparable form, or eager's if it has another shape."""
        other = eager if other is None else _comparable(torch.as_tensor(other).detach())
        return other if other.shape == eager.shape else eager


def relative_floor(dtype: Any) -> float:
    """The relative error that is never a finding."""
    if not (dtype.is_floating_point or dtype.is_complex):
        return 0.0
    return float(_RELATIVE_FLOORS.get(dtype.to_real(), 2 * torch.finfo(dtype).eps))


def is_close(actual: Any, expected: Any, floor: float, slack: float = 0.0) -> Any:
    """Which elements agree, within `slack` and `floor` times their size or the usual size."""
    if not floor:
        return actual == expected
    sizes = expected.abs()[expected.isfinite()]
    usual = float(sizes.mean()) if sizes.numel() else 0.0
    return torch.isclose(actual, expected, floor, floor * usual + slack, equal_nan=True)


def _comparable(tensor: Any) -> Any:
    """A dense tensor of float64 or int64 on the CPU."""
    tensor = (tensor.dequantize() if tensor.is_quantized else tensor.to_dense()).cpu()
    tensor = torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor
    return tensor.double() if tensor.is_floating_point() else tensor.long()


def _largest_finite(tensor: Any) -> float:
    return float(tensor.nan_to_num(0, 0).max())


def _widen(value: Any) -> Any:
    """A float tensor or dtype as float64. Anything else is left."""
    if isinstance(value, torch.dtype):
        return torch.float64 if value.is_floating_point else value
    return (
        value.double() if isinstance(value, torch.Tensor) and value.is_floating_point() else value
    )


class _Mode(TorchDispatchMode):  # type: ignore[misc]
    """Sees each ATen op. Control flow and its bodies run as they are."""

    supports_higher_order_operators = True

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not isinstance(op, torch._ops.OpOverload):
            return op(*args, **(kwargs or {}))
        return self.call(op, args, kwargs or {})

    def call(self, op: Any, args: Any, kwargs: Any) -> Any:
        raise NotImplementedError


class _RandomnessWatch(_Mode):
    """Notes whether an op draws random numbers."""

    has_drawn = False

    def call(self, op: Any, args: Any, kwargs: Any) -> Any:
        if torch.Tag.nondeterministic_seeded not in op.tags:
            return op(*args, **kwargs)
        before, result = self._states(), op(*args, **kwargs)  # attention has the tag, for dropout
        self.has_drawn |= not all(map(torch.equal, before, self._states()))
        return result

    @staticmethod
    def _states() -> list[Any]:
        return [
            torch.get_rng_state(),
            *(torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else ()),
        ]


class _Float64(_Mode):
    """Computes every op in float64."""

    def call(self, op: Any, args: Any, kwargs: Any) -> Any:
        if op is torch.ops.aten.view.dtype:
            raise NotImplementedError("the bits of a float are read")
        return tree_map(_widen, op(*tree_map(_widen, args), **tree_map(_widen, kwargs)))


class _RandomRounding(_Mode):
    """Moves each result that had to be rounded by a few ulps, and fills `empty` with junk."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._generator = torch.Generator().manual_seed(seed)

    def call(self, op: Any, args: Any, kwargs: Any) -> Any:
        result = op(*args, **kwargs)
        if "empty" in op.name():
            return result.fill_(
                torch.nan if result.is_floating_point() else 1 + self._generator.initial_seed()
            )
        if op._schema.is_mutable or op.is_view or torch.Tag.nondeterministic_seeded in op.tags:
            return result
        try:
            wide = op(*tree_map(_widen, args), **tree_map(_widen, kwargs))
        except RuntimeError:
            return result
        for rounded, exact in zip(tree_leaves(result), tree_leaves(wide), strict=True):
            if (
                isinstance(rounded, torch.Tensor)
                and rounded.is_floating_point()
                and rounded.layout == torch.strided
                and rounded.shape == exact.shape
            ):
                noise = torch.rand(exact.shape, generator=self._generator).to(exact) * 2 - 1
                moved = exact * (1 + noise * _NOISE_IN_ULPS * torch.finfo(rounded.dtype).eps)
                if (is_inexact := (rounded != exact) & rounded.isfinite()).any():
                    rounded.copy_(torch.where(is_inexact, moved, rounded))
        return result
