"""The adapter for ONNX Runtime's optimiser of transformers, `onnxruntime.transformers`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from graphscope.backends.onnxruntime import error_text, runtime
from graphscope.external.adapters import base
from graphscope.external.adapters.attention_misses import Miss, recording_misses
from graphscope.external.adapters.base import (
    CannotStep,
    OptimiserAdapter,
    PassFailed,
    Settings,
    Unavailable,
    patched,
)
from graphscope.external.events import Snapshot

_Watcher = Callable[
    [str, Any, Sequence[Miss]], None
]  # given a pass's name, its model and its misses
_RUNTIME_PASS, _CLEAN_UP = (
    "onnxruntime",
    "clean-up",
)  # what it does before, and between, its fusions
_ARGUMENTS = ("model_type", "num_heads", "hidden_size", "opt_level", "only_onnxruntime")
_RAW_MASK = {"attention_mask_format": "2"}  # in place of a length, which is wrong for left padding
# The flag of FusionOptions that turns a fusion off, by a part of the fusion's name.
_FLAGS = {
    "Attention": "enable_attention",
    "BiasGelu": "enable_bias_gelu",
    "BiasSkipLayerNorm": "enable_bias_skip_layer_norm",
    "EmbedLayer": "enable_embed_layer_norm",
    "SkipLayerNorm": "enable_skip_layer_norm",
    "Gelu": "enable_gelu",
    "LayerNorm": "enable_layer_norm",
    "Rotary": "enable_rotary_embeddings",
}


class OrtTransformers(OptimiserAdapter):
    """Watches `optimize_model`, by wrapping the `apply` that all its fusions share."""

    name, requirement = "ort-transformers", "sympy"  # the rest comes with onnxruntime
    tested_version = "1.32"

    def start(self) -> str:
        version = str(runtime().__version__)
        import_module("sympy")  # without which it fails only in its last pass
        self._optimizer: Any = import_module("onnxruntime.transformers.optimizer")
        # Its modules import each other by their bare names.
        if "fusion_base" not in sys.modules:
            raise CannotStep("its fusions are not where they were")
        self._fusion: Any = sys.modules["fusion_base"].Fusion
        self._homes: dict[str, str] = {}  # the module of each fusion that has run
        return version

    def switches(self, model: str | None) -> dict[str, list[str]]:
        changed: list[str] = []
        last: list[object] = []

        def watch(name: str, proto: Any, _: Sequence[Miss]) -> None:
            if (outline := _outline(proto)) != last and name != _CLEAN_UP:
                changed.append(name)
            last[:] = outline

        try:
            if model is not None:
                self._optimise(model, (), self.options, watch)
        except PassFailed as failure:
            changed.append(failure.args[0])
        return {name: [] for name in (_RUNTIME_PASS, *changed, *self._homes) if name != _CLEAN_UP}

    def optimise(self, model: str, off: Sequence[str], options: Settings) -> Any:
        return self._optimise(model, off, options, None)

    def cures(self, culprits: Collection[str]) -> Sequence[Settings]:
        flags = (next((_FLAGS[part] for part in _FLAGS if part in name), "") for name in culprits)
        masks = [_RAW_MASK] * any("Attention" in name for name in culprits)
        return [*masks, *({flag: "False"} for flag in dict.fromkeys(flags) if flag)]

    def python_for(self, off: Sequence[str], options: Settings) -> list[str]:
        lines = [
            f'sys.modules["{self._homes[name]}"].{name}.apply = lambda self: None'
            for name in off
            if name != _RUNTIME_PASS
        ]
        given = {**options, **({"opt_level": "0"} if _RUNTIME_PASS in off else {})}
        flags = {k: v for k, v in base.typed_options(given).items() if k not in _ARGUMENTS}
        lines += [f"fusion_options.{key} = {value!r}" for key, value in flags.items()]
        if arguments := {k: v for k, v in base.typed_options(given).items() if k in _ARGUMENTS}:
            lines.append(f"optimizer.optimize_model(path{base.keywords_source(arguments)})")
        return lines

    def repro(self) -> str:
        typed = base.typed_options(self.options)
        arguments = base.keywords_source({k: v for k, v in typed.items() if k in _ARGUMENTS})
        arguments += ", optimization_options=fusion_options"
        return base.repro_function(
            "from onnxruntime.transformers import optimizer",
            "",
            f"fusion_options = optimizer.FusionOptions({typed.get('model_type', 'bert')!r})",
            *self.python_for((), {k: v for k, v in self.options.items() if k not in _ARGUMENTS}),
            f"model = optimizer.optimize_model(path{arguments}).model",
            *base.RETURN_UNOPTIMISED,
        )

    def events(self, model: str, folder: str) -> Iterator[Snapshot]:
        taken: list[Snapshot] = []
        last: list[object] = []

        def watch(name: str, proto: Any, misses: Sequence[Miss]) -> None:
            outline = _outline(proto)
            file = base.save_snapshot(proto, folder) if outline != last else None
            last[:] = outline
            if file or name != _CLEAN_UP:
                taken.append(Snapshot(name, file, "", misses))

        try:
            result = self._optimise(model, (), self.options, watch)
        finally:
            yield from taken
        yield Snapshot("remaining", base.save_snapshot(result, folder), "What it does at the end.")

    def _optimise(
        self, model: str, off: Sequence[str], options: Settings, watch: _Watcher | None
    ) -> Any:
        """Optimise a model file and return the ModelProto, calling `watch` after each pass."""
        keywords, running = self._keywords(options), [_RUNTIME_PASS]
        keywords |= {"opt_level": 0} if _RUNTIME_PASS in off else {}
        apply, optimize_by_fusion = self._fusion.apply, self._optimizer.optimize_by_fusion

        def end_pass(proto: Any, following: str, misses: Sequence[Miss] = ()) -> None:
            if watch is not None:
                watch(running[0], proto, misses)
            running[0] = following
            self.announce(following)

        def watched_apply(fusion: Any) -> None:
            name = type(fusion).__name__
            self._homes[name] = type(fusion).__module__
            if name not in off:
                end_pass(fusion.model.model, name)
                with recording_misses(fusion, is_wanted=watch is not None) as misses:
                    apply(fusion)
                end_pass(fusion.model.model, _CLEAN_UP, misses)

        def watched_fusions(proto: Any, *arguments: Any) -> Any:
            end_pass(proto, _CLEAN_UP)
            return optimize_by_fusion(proto, *arguments)

        with (
            patched(self._fusion, "apply", watched_apply),
            patched(self._optimizer, "optimize_by_fusion", watched_fusions),
        ):
            _stand_in_for_torch()
            try:
                self.announce(_RUNTIME_PASS)
                return self._optimizer.optimize_model(model, **keywords).model
            except Exception as error:
                raise PassFailed(running[0], error_text(error)) from None

    def _keywords(self, options: Settings) -> dict[str, Any]:
        """The keywords of `optimize_model`. A setting that is none of them is a FusionOptions'."""
        types, model_type = self._optimizer.MODEL_TYPES, options.get("model_type", "bert")
        if model_type not in types:  # it would return the model as it is
            raise Unavailable(
                f"it has no model_type {model_type!r}; choose from {', '.join(types)}"
            )
        fusion_options = self._optimizer.FusionOptions(model_type)
        typed = base.typed_options(options, [*_ARGUMENTS, *vars(fusion_options)])
        vars(fusion_options).update({k: v for k, v in typed.items() if k not in _ARGUMENTS})
        arguments = {k: v for k, v in typed.items() if k in _ARGUMENTS}
        return {**arguments, "optimization_options": fusion_options}


def _stand_in_for_torch() -> None:
    """Spare it torch, which it imports only to ask whether a GPU would be AMD's."""
    sys.modules.setdefault("torch", SimpleNamespace(version=SimpleNamespace(hip=None)))  # type: ignore[arg-type]


def _outline(model: Any) -> list[object]:
    """What a model's nodes are and how they are wired, which is far cheaper than saving it."""
    from graphscope.formats.onnx.limits import all_nodes

    return [(node.op_type, *node.input, *node.output) for node in all_nodes(model.graph.node)]
