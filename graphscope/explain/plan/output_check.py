"""Checks on the CPU that an edited model still gives the outputs of the original."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from graphscope.base.errors import GraphscopeError, RunError, brief_error
from graphscope.compiler.program import Program
from graphscope.ir.graph import Graph
from graphscope.numerics.feeds import read_feeds_widening_uint8
from graphscope.numerics.tolerance import Tolerance, compare, relative_error
from graphscope.numerics.untouched import compile_unoptimised
from graphscope.ops.schema import is_random
from graphscope.plugin import Plugin
from graphscope.request.inputs.matching import InputSpec
from graphscope.request.inputs.seeded import seeded_feeds
from graphscope.request.output_files import flatten_outputs

LONG_AXIS = 512  # for a dynamic dimension that windows or strides outgrow at its default
_Run = tuple[Mapping[str, Any], dict[str, Any]]  # inputs and outputs


class OutputChange(NamedTuple):
    """How far an edit moved the output that it moved most."""

    max_abs_error: float = 0
    largest: float = 0  # magnitude, in that output
    relative: float = 0  # L2 error
    unchecked: str = ""  # why the outputs could not be compared


class OutputCheck:
    """Runs edited models beside the `original`, unoptimised, on given or seeded inputs."""

    def __init__(
        self, original: Callable[[], Graph], inputs: Sequence[InputSpec], plugins: Sequence[Plugin]
    ) -> None:
        self._make_original, self._inputs, self._plugins = original, inputs, plugins
        self._expected: dict[str, dict[str, Any]] = {}  # by the inputs' set and shapes

    @cached_property
    def _graph(self) -> Graph:
        return self._make_original()

    @cached_property
    def _original(self) -> Program:
        return compile_unoptimised(self._graph, self._plugins)

    def measure(self, edited: Graph, *, is_harsh: bool) -> OutputChange:
        """Compare an edited model's outputs. If `is_harsh`, also on inputs of a wider range."""
        if any(is_random(edited, op) for op in edited.ops()):
            return OutputChange(unchecked="the model draws random numbers")
        runs: list[_Run] = []
        try:
            for number in range(1 + (is_harsh and not self._inputs)):
                runs.append(self._run_original_at_any_size(edited, number))
        except GraphscopeError as error:
            if not runs:
                cause = brief_error(error, 120).removeprefix(f"{edited.source.name}: ")
                return OutputChange(unchecked=cause)
        vars(self).pop("_original", None)  # a loaded model holds a copy of its weights
        program, changes = compile_unoptimised(edited, self._plugins), list[OutputChange]()
        for feeds, expected in runs:
            taken = {op.name: feeds[op.name] for op in edited.inputs() if op.name in feeds}
            try:
                actual = dict(flatten_outputs(program.run(taken)))
            except GraphscopeError:
                return OutputChange(np.inf, 0, np.inf)
            changes += [_change(actual.get(name), data) for name, data in expected.items()]
        return max(changes, key=lambda each: each.relative, default=OutputChange())

    def _run_original_at_any_size(self, edited: Graph, number: int) -> _Run:
        """Run the original on one set of inputs; with longer dynamic axes, if it needs those."""
        try:
            return self._run_original(edited, number, 0)
        except RunError:
            return self._run_original(edited, number, LONG_AXIS)

    def _run_original(self, edited: Graph, number: int, free_size: int) -> _Run:
        """Make one set of inputs that suits the edited model, and the original's outputs for it."""
        if self._inputs:
            feeds = read_feeds_widening_uint8(self._graph, self._inputs)
        else:
            feeds = seeded_feeds(edited, number, free_size)
        key = repr(
            (number, [np.shape(data) for data in feeds.values() if not isinstance(data, list)])
        )
        if key not in self._expected:
            self._expected[key] = dict(flatten_outputs(self._original.run(feeds)))
        return feeds, self._expected[key]


def _change(actual: Any, expected: Any) -> OutputChange:
    """Measure the difference in one output."""
    if (found := compare("", actual, expected, Tolerance(0, 0))) is None:
        return OutputChange()
    is_numeric = isinstance(expected, np.ndarray) and expected.dtype.kind not in "OUS"
    sizes = np.abs(np.asarray(expected, float)) if is_numeric else np.zeros(0)
    largest = float(sizes.max(where=np.isfinite(sizes), initial=0))
    return OutputChange(found.max_abs_error or np.inf, largest, relative_error(actual, expected))
