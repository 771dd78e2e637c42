"""The adapter for onnxscript's optimizer."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any
from unittest import mock

from graphscope.base.errors import brief_error
from graphscope.external.adapters import base
from graphscope.external.adapters.base import Arrays, CannotStep, CompilerAdapter, PassFailed
from graphscope.external.events import Snapshot

_Watcher = Callable[[str, Any], None]  # given a pass's name and its result
_REWRITING = "RewritePass"


class OnnxScript(CompilerAdapter):
    """Watches onnxscript's optimizer, by wrapping the call of each of its passes."""

    name, requirement = "onnxscript", "onnxscript>=0.7.2"
    tested_version = "0.7.2"
    repro = f"""
def run(path, feeds):
    import onnx
    import onnxscript.optimizer

    model = onnxscript.optimizer.optimize(onnx.load(path)){base.REPRO_RUN_ON_ORT}"""

    def start(self) -> str:
        import onnxscript.optimizer

        if not hasattr(onnxscript.rewriter, "_DEFAULT_REWRITE_RULES"):
            raise CannotStep("its default rules are not where they were")
        return str(onnxscript.__version__)

    def switches(self, model: str | None) -> dict[str, list[str]]:
        names: list[str] = []
        if model is None:
            return {}
        try:
            self._optimize(model, (), lambda name, result: names.append(name))
        except PassFailed as failure:
            names.append(failure.args[0])
        rules = list(dict.fromkeys(name for name, _ in self._rules))
        return {name: rules if name == _REWRITING else [] for name in names}

    def run(self, model: str, feeds: Arrays, outputs: Sequence[str], off: Sequence[str]) -> Arrays:
        return base.run_unoptimised(self._optimize(model, off, lambda *_: None), feeds)

    def events(self, model: str, folder: str) -> Iterator[Snapshot]:
        import onnx_ir

        taken: list[Snapshot] = []
        sizes: list[int] = []

        def watch(name: str, result: Any) -> None:
            sizes.append(sum(1 for _ in result.model.graph.all_nodes()))
            changed = result.modified or len(set(sizes[-2:])) > 1  # not every pass reports it
            proto = onnx_ir.serde.serialize_model(result.model) if changed else None
            taken.append(Snapshot(name, proto and base.save_snapshot(proto, folder)))

        try:
            result = base.save_snapshot(self._optimize(model, (), watch), folder)
        finally:
            yield from taken
        yield Snapshot("remaining", result, "What passes changed without saying so.")

    def _optimize(self, model: str, disabled: Sequence[str], watch: _Watcher) -> Any:
        """Optimise a model file and return the ModelProto, calling `watch` after each pass."""
        import onnx
        import onnxscript.optimizer
        from onnx_ir import passes

        call, inside = passes.PassBase.__call__, list[str]()

        def wrapped(each: Any, given: Any) -> Any:
            name = type(each).__name__
            if inside or isinstance(each, passes.Sequential):  # a part of a pass, or a list of them
                return call(each, given)
            if name in disabled:
                return passes.PassResult(getattr(given, "model", given), False)
            inside.append(name)
            watch(name, result := call(each, given))
            inside.pop()
            return result

        # It refuses an empty list, so skip a rewrite that has no rules left.
        rules = tuple(rule for name, rule in self._rules if name not in disabled)
        disabled = disabled if rules else [*disabled, _REWRITING]
        rules = rules or tuple(rule for _, rule in self._rules)
        with (
            mock.patch.object(passes.PassBase, "__call__", wrapped),
            mock.patch.object(onnxscript.rewriter, "_DEFAULT_REWRITE_RULES", rules),
        ):
            try:
                return onnxscript.optimizer.optimize(onnx.load(model))
            except Exception as error:
                while error.__cause__ and isinstance(error.__cause__, Exception):
                    error = error.__cause__
                raise PassFailed(inside[0] if inside else self.name, brief_error(error)) from None

    @cached_property
    def _rules(self) -> list[tuple[str, Any]]:
        """The default rewrite rules, each with a name.

        Many have no name but that of their variable, and their commuted copies not even that.
        A copy shares its original's replacement.
        """
        from onnxscript import rewriter

        modules = [m for name, m in sys.modules.items() if name.startswith(rewriter.__name__)]
        names = {
            id(rule._replacement_pattern): name
            for module in modules
            for name, rule in vars(module).items()
            if isinstance(rule, rewriter.RewriteRule) and name != "rule"
        }
        return [
            (names.get(id(rule._replacement_pattern)) or rule.name or f"rule_{n}", rule)
            for n, rule in enumerate(rewriter._DEFAULT_REWRITE_RULES)
        ]
