"""Helpers for a user's own tests: of passes and rules, and of a model's deployment."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphscope.backends.onnxruntime import ONNXRUNTIME
from graphscope.base.errors import CompileError, GraphscopeError
from graphscope.base.wording import plural
from graphscope.compiler.options import Options
from graphscope.compiler.pipeline import Pipeline, rules_pass
from graphscope.compiler.program import Program
from graphscope.ir.graph import Graph, Source
from graphscope.ir.islands import IslandModel
from graphscope.passes.prepare import infer_shapes
from graphscope.plugin import Plugin
from graphscope.python.verbs import verify, why
from graphscope.request.inputs.seeded import seeded_feeds
from graphscope.request.record import record
from graphscope.rewrite.passes import GraphPass
from graphscope.rewrite.rules import Rule
from graphscope.trace.recorder import record_pipeline

__all__ = ["assert_equivalent", "assert_islands", "parse", "run_checked"]


def assert_islands(
    graph: Graph, at_most: int, *, compiler: str | None = None, **options: Any
) -> None:
    """Raise AssertionError, with the answer of `why`, if the graph is cut into more islands.

    The islands of all backends count. `options` and `compiler` are those of `record`.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line
    trace = record(graph, compiler=compiler, **options)
    if trace.error is not None:
        raise AssertionError(trace.error)
    count = len(IslandModel(trace.at("end")).islands)
    if not count and compiler is not None and not trace.header.backends:
        raise GraphscopeError(f"{compiler} makes no islands; an execution provider does.")
    if count > at_most:
        explanation = why(graph, compiler=compiler, **options)
        raise AssertionError(
            f"{plural(count, 'island')}, and at most {at_most:,} may be.\n\n{explanation}"
        )


def assert_equivalent(graph: Graph, against: Any = None, **keywords: Any) -> None:
    """Raise AssertionError, with the answer of `verify`, if that has a finding.

    `against` and `keywords` are those of `graphscope.verify`.
    """
    __tracebackhide__ = True
    if not (verdict := verify(graph, against=against, **keywords)).ok:
        raise AssertionError(str(verdict))


def parse(text: str) -> Graph:
    """Parse a graph from onnx's text syntax. Without a `<...>` header, its opset is 21."""
    from graphscope.formats.onnx.parse import parse_text
    from graphscope.formats.onnx.reader import graph_from_model

    return graph_from_model(parse_text(text, "text"), Source("text"))


def run_checked(
    graph: Graph,
    *work: GraphPass | Rule | Plugin,
    inputs: Mapping[str, Any] | None = None,
    rtol: float = 1e-4,
    atol: float = 1e-5,
) -> Graph:
    """Infer shapes, run just these passes, then these rules, and return the result.

    Raises AssertionError, naming the step, if the outputs after any step differ from those of
    `graph`. Both run on unoptimised ONNX Runtime wherever it has the kernels.
    """
    parts = [
        p
        for w in work
        for p in ((*w.passes, *w.rules, *w.rewrites) if isinstance(w, Plugin) else [w])
    ]
    if not parts or not all(isinstance(each, Rule | GraphPass) for each in parts):
        raise GraphscopeError("run_checked takes a graph, then rules, passes or Plugins.")
    rules = tuple(each for each in parts if isinstance(each, Rule))
    passes = [infer_shapes, *(each for each in parts if isinstance(each, GraphPass))]
    passes.append(rules_pass("apply-rules", "simplify", "", rules))
    trace = record_pipeline(graph, Pipeline(Options(), tuple(passes), (), rules))
    if trace.error is not None:
        raise CompileError(trace.error)
    feeds = seeded_feeds(graph) if inputs is None else inputs
    expected = Program(graph, [ONNXRUNTIME]).run(feeds)
    for step in (step for step in trace.steps if step.outcome == "applied"):
        actual = Program(trace.at(step.number), [ONNXRUNTIME]).run(feeds)
        where = f"after step {step.number} ({step.name})"
        if list(actual) != list(expected):
            raise AssertionError(f"{where} the outputs are {list(actual)}, not {list(expected)}")
        for name, array in expected.items():
            message = f"output {name!r} {where}"
            if isinstance(array, np.ndarray) and array.dtype.kind in "fc":
                np.testing.assert_allclose(
                    actual[name], array, rtol, atol, err_msg=message, strict=True
                )
            else:
                np.testing.assert_equal(actual[name], array, message, strict=True)
    return trace.at("end")
