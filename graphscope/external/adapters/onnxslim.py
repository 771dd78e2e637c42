"""The adapter for onnxslim."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from importlib.metadata import version
from typing import Any

from graphscope.base.errors import brief_error
from graphscope.external.adapters import base
from graphscope.external.adapters.base import (
    CannotStep,
    OptimiserAdapter,
    PassFailed,
    Settings,
    patched,
)
from graphscope.external.events import Snapshot

_Watcher = Callable[[str, Any], None]  # given a pass's name, and the graph after it
_FOLDING, _FUSION = "constant_folding", "graph_fusion"
# The function of each later pass, by the name that `skip_optimizations` has for it.
_FUNCTIONS = {
    _FUSION: "graph_fusion",
    "dead_node_elimination": "dead_node_elimination",
    "subexpression_elimination": "subexpression_elimination",
    "weight_tying": "tie_weights",
}
_SETTINGS = ("no_shape_infer", "size_threshold", "skip_fusion_patterns", "skip_optimizations")


class OnnxSlim(OptimiserAdapter):
    """Watches onnxslim, by wrapping the function of each of its passes."""

    name, requirement = "onnxslim", "onnxslim>=0.1.99"
    tested_version = "0.1.99"

    def start(self) -> str:
        import onnxslim.core.optimization as passes

        if not all(hasattr(passes, name) for name in (*_FUNCTIONS.values(), "get_fusion_patterns")):
            raise CannotStep("its passes are not where they were")
        self._passes = passes
        return version("onnxslim")

    def switches(self, model: str | None) -> dict[str, list[str]]:
        patterns = list(self._passes.get_fusion_patterns())
        return {name: patterns if name == _FUSION else [] for name in (_FOLDING, *_FUNCTIONS)}

    def optimise(self, model: str, off: Sequence[str], options: Settings) -> Any:
        return self._slim(model, _keywords(off, options), lambda name, graph: None)

    def python_for(self, off: Sequence[str], options: Settings) -> list[str]:
        return [f"model = onnxslim.slim(model{base.keywords_source(_keywords(off, options))})"]

    def repro(self) -> str:
        lines = ("import onnx", "import onnxslim", "", "model = onnx.load(path)")
        return base.repro_function(
            *lines, *self.python_for((), self.options), *base.RETURN_UNOPTIMISED
        )

    def events(self, model: str, folder: str) -> Iterator[Snapshot]:
        """Yield a snapshot after each pass, in each of its rounds."""
        from onnxslim.third_party.onnx_graphsurgeon import export_onnx

        taken: list[Snapshot] = []
        last: list[object] = []

        def watch(name: str, graph: Any) -> None:
            outline = _outline(graph)
            changed = outline != last
            last[:] = outline
            taken.append(
                Snapshot(name, base.save_snapshot(export_onnx(graph), folder) if changed else None)
            )

        try:
            result = self._slim(model, _keywords((), self.options), watch)
        finally:
            yield from taken
        yield Snapshot("remaining", base.save_snapshot(result, folder), "What it does on saving.")

    def _slim(self, model: str, keywords: dict[str, Any], watch: _Watcher) -> Any:
        """Slim a model file and return the ModelProto, calling `watch` after each pass.

        A pass is followed by a clean-up of its own, so it has ended only when the next begins.
        """
        import onnx
        import onnxslim
        import onnxslim.core

        running, depth = [_FOLDING], 0
        optimize_model = onnxslim.core.optimize_model

        def begin(name: str, graph: Any) -> None:
            if running[0] not in keywords.get("skip_optimizations", ()):
                watch(running[0], graph)
            running[0] = name
            self.announce(name)

        def watched(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
            def call(graph: Any, *arguments: Any, **named: Any) -> Any:
                nonlocal depth
                if not depth:  # it calls itself for each subgraph
                    begin(name, graph)
                depth += 1
                result = function(graph, *arguments, **named)
                depth -= 1
                return result

            return call

        def one_round(graph: Any, *arguments: Any) -> Any:
            result = optimize_model(graph, *arguments)
            begin(_FOLDING, graph)
            return result

        with ExitStack() as patches:
            patches.enter_context(patched(onnxslim.core, "optimize_model", one_round))
            for name, function in _FUNCTIONS.items():
                wrapped = watched(name, getattr(self._passes, function))
                patches.enter_context(patched(self._passes, function, wrapped))
            try:
                self.announce(_FOLDING)
                return onnxslim.slim(onnx.load(model), **keywords)
            except Exception as error:
                raise PassFailed(running[0], brief_error(error)) from None


def _keywords(off: Sequence[str], options: Settings) -> dict[str, Any]:
    """The keywords of `slim` for these settings, without the passes and patterns in `off`."""
    keywords = base.typed_options(options, _SETTINGS)
    passes = [name for name in off if name in (_FOLDING, *_FUNCTIONS)]
    patterns = [name for name in off if name not in passes]
    for key, names in (("skip_optimizations", passes), ("skip_fusion_patterns", patterns)):
        given = keywords.pop(key, [])
        if names := [*(given.split(",") if isinstance(given, str) else given), *names]:
            keywords[key] = names
    return keywords


def _outline(graph: Any) -> list[object]:
    """What a graph's nodes are and how they are wired, which is far cheaper than exporting it."""
    graphs = (graph, *graph.subgraphs(recursive=True))
    return [
        (node.op, [each.name for each in (*node.inputs, *node.outputs)])
        for each in graphs
        for node in each.nodes
    ]
