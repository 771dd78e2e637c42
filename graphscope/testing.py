"""Helpers for testing passes and rules."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphscope.backends.onnxruntime import ONNXRUNTIME
from graphscope.base.errors import CompileError, GraphscopeError
from graphscope.compiler.options import Options
from graphscope.compiler.pipeline import Pipeline, rules_pass
from graphscope.compiler.program import Program
from graphscope.ir.graph import Graph, Source
from graphscope.passes.prepare import infer_shapes
from graphscope.plugin import Plugin
from graphscope.request.inputs.seeded import seeded_feeds
from graphscope.rewrite.passes import GraphPass
from graphscope.rewrite.rules import Rule
from graphscope.trace.recorder import record_pipeline

__all__ = ["parse", "run_checked"]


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
    parts = [p for w in work for p in ((*w.passes, *w.rules) if isinstance(w, Plugin) else [w])]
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
