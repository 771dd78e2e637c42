"""The outputs on which right runtimes may differ: random ones, and those that ONNX leaves open."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from graphscope.base.errors import GraphscopeError
from graphscope.ir.records import Op
from graphscope.ir.types import Array
from graphscope.numerics.op_by_op import OpByOp, OpHook
from graphscope.numerics.probe import Feeds
from graphscope.numerics.tolerance import Tolerance, compare
from graphscope.ops.schema import is_random
from graphscope.verification.open_cases import find_open_case

_RANDOM_RUNS = 6  # to see which outputs a model's random ops reach
_EXACTLY = Tolerance(0, 0)


class OpenOutput(NamedTuple):
    """An output that depends on something that the specification leaves open."""

    reason: str
    elements: Array  # a mask of those that do
    is_reordered: bool  # they only change places


class Leeway:
    """What may differ from a model's `outputs` on these inputs, found by running it other ways."""

    def __init__(self, ops: OpByOp, feeds: Feeds, outputs: Mapping[str, Any]) -> None:
        self._ops, self._feeds, self._outputs = ops, feeds, outputs

    @cached_property
    def random_outputs(self) -> dict[str, bool]:
        """The outputs that differ from run to run, each with whether its shape stays fixed."""
        graph = self._ops.graph
        if not (random_ops := [op for op in graph.ops() if is_random(graph, op)]):
            return {}
        plain, found = self._run(self._ops.compute), dict[str, bool]()
        for seed in range(1, 1 + _RANDOM_RUNS):
            drawn = self._run(partial(self._with_seed, {op.id for op in random_ops}, seed))
            for name, expected in plain.items():
                if each := compare(name, drawn.get(name, expected), expected, _EXACTLY):
                    found[name] = found.get(name, True) and each.symptom == "values"
        return found

    def _with_seed(
        self, random_ops: set[int], seed: int, op: Op, operands: Sequence[Any]
    ) -> Sequence[Any]:
        """Compute an op, a random one with this seed: no two runtimes draw the same from one."""
        if op.id in random_ops and not op.bodies:
            number = seed * 7919 + op.id
            attrs = {**op.attrs, "seed": number if op.kind == "Dropout" else float(number)}
            return OpByOp(self._ops.graph).compute(
                replace(op, attrs=MappingProxyType(attrs)), operands
            )
        return self._ops.compute(op, operands)

    @cached_property
    def open_outputs(self) -> dict[str, OpenOutput]:
        """The outputs that change when the open cases are decided another way."""
        reasons: dict[str, None] = {}

        def choose(choice: int, op: Op, operands: Sequence[Any]) -> Sequence[Any]:
            if (case := find_open_case(op, operands)) and case.other_results:
                reasons[case.text] = None
                if choice:
                    return case.other_results(self._ops.compute, choice)
            return self._ops.compute(op, operands)

        plain = self._run(partial(choose, 0))
        others = [self._run(partial(choose, choice)) for choice in (1, -1) if reasons]
        found = {}
        for name, usual in plain.items() if others else ():
            results = [each.get(name) for each in others]
            if isinstance(usual, np.ndarray) and not any(
                compare(name, y, usual, None) for y in results
            ):
                elements = np.any([_differs(y, usual) for y in results], axis=0)
                is_reordered = not any(_differs(_sorted(y), _sorted(usual)).any() for y in results)
                if elements.any():
                    found[name] = OpenOutput(" and ".join(reasons), elements, is_reordered)
        return found

    def settle(self, name: str, actual: Array) -> Array:
        """Return `actual` with its unspecified elements, or their order, as in the reference."""
        _, elements, is_reordered = self.open_outputs[name]
        settled, expected = np.array(actual), self._outputs[name][elements]
        if is_reordered:  # each number takes the place of the reference's of the same rank
            expected[np.argsort(expected)] = np.sort(settled[elements])
        settled[elements] = expected
        return settled

    def _run(self, hook: OpHook) -> dict[str, Any]:
        with suppress(GraphscopeError):
            return self._ops.run(self._feeds, hook)
        return {}


def _differs(a: Any, b: Any) -> Array:
    return np.asarray((a != b) & ((a == a) | (b == b)))


def _sorted(data: Any) -> Array:
    return np.sort(data, axis=None)
