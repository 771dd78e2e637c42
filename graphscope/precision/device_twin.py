"""The float16 twin that a device's profile implies, so that a model needs no converting first."""

from __future__ import annotations

from dataclasses import replace

from graphscope.compiler.devices import has_own_precision
from graphscope.compiler.driver import compile_pipeline
from graphscope.compiler.pipeline import Pipeline, plan
from graphscope.ir.graph import Graph
from graphscope.ir.islands import without_placement
from graphscope.passes.devices.precision import convert_precision
from graphscope.rewrite.editor import Editor


def device_twin(source: Graph, pipeline: Pipeline) -> Graph:
    """The model with the ops that its float16 devices take converted, and nothing else changed.

    No rule of ours runs, since one that fuses a norm would hide the ops that overflow.
    """
    options = replace(pipeline.options, disable=["simplify", "lower"], veto=(), rewrites=())
    editor = Editor(compile_pipeline(source, plan(options)).graph.copy(), lambda step: None)
    convert_precision(
        [each.name for each in pipeline.backends if has_own_precision(each)]
    ).function(editor)
    return without_placement(editor.graph)
