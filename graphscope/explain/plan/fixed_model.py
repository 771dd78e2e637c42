"""Writes the model with a plan applied, and says what that file really compiles to."""

from __future__ import annotations

import warnings
from dataclasses import replace
from pathlib import Path

from graphscope.base.errors import GraphscopeError, GraphscopeWarning, brief_error
from graphscope.base.wording import plural
from graphscope.compiler.driver import run_passes
from graphscope.compiler.pipeline import plan as plan_passes
from graphscope.explain.partition import Partition
from graphscope.explain.plan.search import Plan
from graphscope.ir.graph import Graph
from graphscope.request.sources import load


def write_fixed_model(plan: Plan, loaded: Graph, path: Path, *, recompile: bool) -> str:
    """Write the `loaded` model with the plan's edits, and return a sentence on the result.

    If our own compiler is to `recompile` it, its rules may undo a rewrite; so that is tried.
    """
    from graphscope.formats.onnx.edited import SourceFile

    SourceFile(loaded).save(plan.last.source(), path)
    promised = plan.last.partition
    cures = [cure for entry in plan.entries for cure in entry.cures]
    changes = plural(len(cures), "change") if cures else "no change, as none to the model helps"
    text = f"wrote {path}, with {changes}"
    if sizes := [f"{name}={size}" for cure in cures for name, size in cure.sizes]:
        text += f", for {', '.join(sizes)} only"
    if not recompile:
        result = f"{plural(promised.partitions, 'partition')} on {promised.device}"
        return f"{text}: {result}{', predicted' * (not plan.is_tried)}."
    options = plan.last.options.without_io_options()
    try:
        with warnings.catch_warnings(action="ignore", category=GraphscopeWarning):
            graph = load(path)
            plain, respelt = (
                Partition(run_passes(graph, plan_passes(each)), promised.binding, promised.device)
                for each in (replace(options, rewrites=()), options)
            )
    except GraphscopeError as error:
        return f"{text}; with the same options it does not compile ({brief_error(error)})."
    if plain.count <= respelt.count:
        return f"{text}: {plural(plain.count, 'island')}."
    flags = " ".join(f"--rewrite {name}" for name in options.rewrites)
    return (
        f"{text}: {plural(respelt.count, 'island')} with {flags}, and {plain.count:,} without, "
        "since graphscope's own rules undo some of it."
    )
