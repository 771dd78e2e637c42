"""Calls Inductor with a Compilation listening: for the script, or again as a trial."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import torch
import torch._functorch.config
from torch._inductor import compile_fx, config

from graphscope.external.inductor.child import decompositions, patches, workarounds
from graphscope.external.inductor.child.calls import record_calls
from graphscope.external.inductor.child.compilation import Compilation, Overrides, quiet_copy
from graphscope.external.inductor.child.dynamo import current_graph
from graphscope.external.inductor.child.nodes import input_label
from graphscope.external.inductor.child.session import SESSION
from graphscope.external.inductor.events import Note

# On a hit in these caches no pass would run. The cache of compiled C++ stays on.
_NO_GRAPH_CACHE = {"fx_graph_cache": False, "fx_graph_remote_cache": False}
_NO_AUTOGRAD_CACHE = {"enable_autograd_cache": False, "enable_remote_autograd_cache": False}


def compile_for_script(
    original: Callable[..., Any], module: Any, inputs: list[Any], keywords: dict[str, Any]
) -> Any:
    """Compile a graph as the script asks, and keep what `verify` will need."""
    _prepare()
    name = current_graph() or f"call{len(SESSION.compilations)}"
    SESSION.compilations = [each for each in SESSION.compilations if each.forward.name != name]
    SESSION.compilations.append(
        compilation := Compilation(name, Overrides(tuple(SESSION.vetoes)), is_trial=False)
    )
    SESSION.chosen_graph = SESSION.chosen_graph or name
    if SESSION.verifies:
        with SESSION.observing("the culprit of a wrong result"):
            _keep_for_trials(compilation, original, module, inputs, keywords)
    run = compilation.run = _compile(compilation, original, module, inputs, keywords)
    return record_calls(run, compilation.calls) if SESSION.verifies else run


@functools.cache
def _prepare() -> None:
    """Before the first compilation, check the patches and apply the vetoes of decompositions."""
    patches.note_missing_modules()
    with SESSION.observing("early decompositions"):
        decompositions.watch_early_decompositions()
    for veto in (each for each in SESSION.vetoes if each.startswith("decomp:")):
        SESSION.used_vetoes.add(veto)
        if op := workarounds.find_op(name := veto.partition(":")[2]):
            workarounds.execute(workarounds.statements_to_keep(op))
        else:
            SESSION.send(Note(f"--veto {veto} matched nothing, since torch has no op {name}"))


def _compile(
    compilation: Compilation,
    original: Callable[..., Any],
    module: Any,
    inputs: list[Any],
    keywords: Mapping[str, Any],
) -> Any:
    """Call Inductor, and return the function that it makes."""
    inner = keywords.get("inner_compile", compile_fx.compile_fx_inner)

    def compile_aten(graph: Any, examples: Any, **options: Any) -> Any:
        """Compile the forward graph or, when its gradient is first needed, the backward one."""
        is_backward = options.get("is_backward")
        log = compilation.backward if is_backward else compilation.forward
        compilation.is_training = not options.get("is_inference")
        with log.compiling(graph) if is_backward else nullcontext(), config.patch(_NO_GRAPH_CACHE):
            log.follow(graph, "joint", "partition" if compilation.is_training else "other")
            log.first_post_grad = max(0, len(log.snapshots) - 1)
            if compilation.changes.interprets:
                return torch._functorch.aot_autograd.make_boxed_func(graph.forward)
            log.output = inner(graph, examples, **options)
        return log.output

    with torch._functorch.config.patch(_NO_AUTOGRAD_CACHE), compilation.forward.compiling(module):
        return original(module, inputs, **{**keywords, "inner_compile": compile_aten})


def _keep_for_trials(
    compilation: Compilation,
    original: Callable[..., Any],
    module: Any,
    inputs: list[Any],
    keywords: Mapping[str, Any],
) -> None:
    """Copy the graph before the passes change it, with the settings that it is compiled under."""
    for node in module.graph.find_nodes(op="placeholder"):
        compilation.input_labels.append(input_label(node))
    compilation.source = quiet_copy(module)
    compilation.settings = config._get_dict(skip_default=True) | (
        keywords.get("config_patches") or {}
    )
    is_dynamic = any(isinstance(each, torch.SymInt) for each in inputs)
    # Real arguments would make a dynamic graph static, and this context a static one dynamic.
    context, examples = (
        (torch._guards.TracingContext.try_get(), list(inputs)) if is_dynamic else (None, [])
    )

    def recompile(source: Any, arguments: list[Any], changes: Overrides) -> Compilation:
        changes = replace(changes, vetoes=(*compilation.changes.vetoes, *changes.vetoes))
        trial = Compilation(compilation.forward.name, changes, is_trial=True)
        patched = {**keywords, "config_patches": {**compilation.settings, **changes.options}}
        keeps_symbols = is_dynamic and source is compilation.source
        with torch._guards.tracing(context if keeps_symbols else None):
            given = examples if keeps_symbols else arguments
            trial.run = _compile(trial, original, quiet_copy(source), given, patched)
        return trial

    compilation.recompile = recompile
