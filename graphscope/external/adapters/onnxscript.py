"""The adapter for onnxscript's optimizer."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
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

_Watcher = Callable[[str, Any], None]  # given a pass's name and its result
_REWRITING = "RewritePass"
_RULES = "onnxscript.rewriter._DEFAULT_REWRITE_RULES"
_SETTINGS = (
    "inline",
    "input_size_limit",
    "num_iterations",
    "onnx_shape_inference",
    "output_size_limit",
    "stop_if_no_change",
)


class OnnxScript(OptimiserAdapter):
    """Watches onnxscript's optimizer, by wrapping the call of each of its passes."""

    name, requirement = "onnxscript", "onnxscript>=0.7.2"
    tested_version = "0.7.2"

    def start(self) -> str:
        import onnxscript.optimizer

        if not hasattr(onnxscript.rewriter, "_DEFAULT_REWRITE_RULES"):
            raise CannotStep("its default rules are not where they were")
        self._homes: dict[str, str] = {}  # the module of each pass that has run
        return str(onnxscript.__version__)

    def switches(self, model: str | None) -> dict[str, list[str]]:
        import onnx.parser

        names: list[str] = []
        try:
            with tempfile.TemporaryDirectory() as folder:
                model = model or base.save_snapshot(
                    onnx.parser.parse_model(base.PROBE_MODEL), folder
                )
                self._optimize(model, (), self.options, lambda name, result: names.append(name))
        except PassFailed as failure:
            names.append(failure.args[0])
        rules = list(dict.fromkeys(name for name, _ in self._rules))
        return {name: rules if name == _REWRITING else [] for name in names}

    def optimise(self, model: str, off: Sequence[str], options: Settings) -> Any:
        return self._optimize(model, off, options, lambda *_: None)

    def python_for(self, off: Sequence[str], options: Settings) -> list[str]:
        """It has no setting that disables a pass or a rule, so those lines patch it."""
        lines = []
        for name in off:
            if name in self._homes:
                result = "onnx_ir.passes.PassResult(model, False)"
                lines.append(
                    f'sys.modules["{self._homes[name]}"].{name}.call = lambda self, model: {result}'
                )
            else:
                position = next(n for n, (each, _) in enumerate(self._rules) if each == name)
                own = self._variables.get(id(self._rules[position][1]._replacement_pattern))
                rule = 'sys.modules["{}"].{}'.format(*own) if own else f"{_RULES}[{position}]"
                is_other = f"r._replacement_pattern is not {rule}._replacement_pattern"
                lines.append(f"{_RULES} = [r for r in {_RULES} if {is_other}]")
        keywords = base.keywords_source(base.typed_options(options))
        return lines or [f"model = onnxscript.optimizer.optimize(model{keywords})"]

    def repro(self) -> str:
        lines = ("import onnx", "import onnxscript.optimizer", "", "model = onnx.load(path)")
        return base.repro_function(
            *lines, *self.python_for((), self.options), *base.RETURN_UNOPTIMISED
        )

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
            result = base.save_snapshot(self._optimize(model, (), self.options, watch), folder)
        finally:
            yield from taken
        yield Snapshot("remaining", result, "What passes changed without saying so.")

    def _optimize(
        self, model: str, disabled: Sequence[str], options: Settings, watch: _Watcher
    ) -> Any:
        """Optimise a model file and return the ModelProto, calling `watch` after each pass."""
        import onnx
        import onnxscript.optimizer
        from onnx_ir import passes

        call, inside = passes.PassBase.__call__, list[str]()
        keywords = base.typed_options(options, _SETTINGS)

        def wrapped(each: Any, given: Any) -> Any:
            name = type(each).__name__
            if inside or isinstance(each, passes.Sequential):  # a part of a pass, or a list of them
                return call(each, given)
            self._homes[name] = type(each).__module__
            if name in disabled:
                return passes.PassResult(getattr(given, "model", given), False)
            inside.append(name)
            self.announce(name)
            watch(name, result := call(each, given))
            inside.pop()
            return result

        # It refuses an empty list, so skip a rewrite that has no rules left.
        rules = tuple(rule for name, rule in self._rules if name not in disabled)
        disabled = disabled if rules else [*disabled, _REWRITING]
        rules = rules or tuple(rule for _, rule in self._rules)
        with (
            patched(passes.PassBase, "__call__", wrapped),
            patched(onnxscript.rewriter, "_DEFAULT_REWRITE_RULES", rules),
        ):
            try:
                return onnxscript.optimizer.optimize(onnx.load(model), **keywords)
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

        names = {key: name for key, (_, name) in self._variables.items()}
        return [
            (names.get(id(rule._replacement_pattern)) or rule.name or f"rule_{n}", rule)
            for n, rule in enumerate(rewriter._DEFAULT_REWRITE_RULES)
        ]

    @cached_property
    def _variables(self) -> dict[int, tuple[str, str]]:
        """The module and the variable that hold each rule, by the id of its replacement."""
        from onnxscript import rewriter

        return {
            id(rule._replacement_pattern): (home, name)
            for home, module in sys.modules.items()
            if home.startswith(rewriter.__name__)
            for name, rule in vars(module).items()
            if isinstance(rule, rewriter.RewriteRule) and name != "rule"
        }
