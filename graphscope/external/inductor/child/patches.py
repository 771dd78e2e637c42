"""The private functions of torch's that are wrapped, and the wrapping.

Each is wrapped as its module is imported, so the script imports torch when and how it likes.
"""

from __future__ import annotations

import functools
import importlib.util
import inspect
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec
from operator import attrgetter
from types import ModuleType
from typing import Any, NamedTuple

from graphscope.external.inductor.child.session import SESSION


class Patch(NamedTuple):
    """A function to wrap, with the first parameters that its hook relies on."""

    module: str
    function: str
    parameters: str
    hook: str  # a function in `hooks`, which is given the original and then its arguments
    feature: str  # that is lost without it


_COMPILE, _PATTERNS = "torch._inductor.compile_fx", "torch._inductor.pattern_matcher"
_SCHEDULER, _CPP = "torch._inductor.scheduler", "torch._inductor.codegen.cpp"
_OBSERVER, _GRAPH = "torch.fx.passes.graph_transform_observer", "torch._inductor.graph"
PATCHES = (
    Patch(_COMPILE, "compile_fx", "model_ example_inputs_ inner_compile", "compile_fx", "graphs"),
    Patch(_COMPILE, "_recursive_pre_grad_passes", "gm", "pre_grad", "pre-grad passes"),
    Patch(_COMPILE, "_recursive_joint_graph_passes", "gm", "joint", "joint passes"),
    Patch(_COMPILE, "_recursive_post_grad_passes", "gm", "post_grad", "post-grad passes"),
    *(
        Patch(_OBSERVER, f"GraphTransformObserver.{name}", "self pass_fn", "run_pass", "passes")
        for name in ("apply_gm_pass", "apply_graph_pass")
    ),
    *(
        Patch(_PATTERNS, f"{kind}PatternEntry.apply", "self match graph", "pattern", "patterns")
        for kind in ("Graph", "Lowering", "Replacement")
    ),
    Patch(
        "torch.fx.experimental.proxy_tensor",
        "maybe_handle_decomp",
        "proxy_mode op",
        "decompose",
        "decompositions",
    ),
    Patch(_GRAPH, "GraphLowering.run_node", "self n", "lower_node", "lowerings"),
    Patch(
        _GRAPH,
        "GraphLowering.register_operation",
        "self op",
        "register_operation",
        "the causes of stores",
    ),
    Patch(_SCHEDULER, "Scheduler.fuse_nodes", "self nodes", "fuse_nodes", "kernels"),
    Patch(_SCHEDULER, "Scheduler.fuse_two_nodes", "self node1 node2", "fuse", "merges"),
    Patch(_SCHEDULER, "Scheduler.can_fuse", "self node1 node2", "can_fuse", "refused merges"),
    Patch(_SCHEDULER, "WhyNoFuse.__call__", "self reason", "why_not", "the reasons for refusals"),
    Patch(
        _SCHEDULER,
        "Scheduler.speedup_by_fusion",
        "self node1 node2",
        "allow_fusion",
        "the effect of vetoing a merge",
    ),
    Patch(_CPP, "KernelGroup.finalize_kernel", "self new_kernel nodes", "loop_nest", "loop nests"),
    Patch(
        _CPP,
        "CppScheduling.define_kernel",
        "self src_code nodes",
        "define_kernel",
        "generated code",
    ),
    Patch(
        "torch._dynamo.symbolic_convert",
        "InstructionTranslatorBase.log_graph_break",
        "self code_options reason exc",
        "graph_break",
        "graph breaks",
    ),
    Patch(
        "torch._dynamo.convert_frame",
        "get_and_maybe_log_recompilation_reasons",
        "",
        "recompile",
        "recompiles",
    ),
)
_MODULES = dict.fromkeys(patch.module for patch in PATCHES)


def install() -> None:
    """Have each module patched as soon as it has been imported."""
    sys.meta_path.insert(0, _PatchingFinder())


def note_missing_modules() -> None:
    """Import the modules that torch has not needed yet, so that every patch has been checked."""
    for patch in PATCHES:
        try:
            importlib.import_module(patch.module)
        except ImportError:
            SESSION.note_loss(patch.feature, f"it has no {patch.module}")


class _PatchingFinder:
    """Finds a module as Python would, and has it patched once its code has run."""

    _is_searching = False

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        if name not in _MODULES or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_patch(module: ModuleType) -> None:
            execute(module)
            for patch in PATCHES:
                if patch.module == module.__name__ and not _apply(patch, module):
                    SESSION.note_loss(patch.feature, f"its {patch.function} is not as expected")

        spec.loader.exec_module = execute_and_patch
        return spec  # type: ignore[no-any-return]


def _apply(patch: Patch, module: ModuleType) -> bool:
    """Wrap a function, and return whether it exists and has the parameters that it should."""
    with suppress(AttributeError):
        original, expected = attrgetter(patch.function)(module), patch.parameters.split()
        if list(inspect.signature(original).parameters)[: len(expected)] == expected:

            @functools.wraps(original)
            def wrapper(*args: Any, **kwargs: Any) -> Any:
                return getattr(_hooks(), patch.hook)(original, *args, **kwargs)

            owner, _, name = patch.function.rpartition(".")
            setattr(getattr(module, owner) if owner else module, name, wrapper)
            return True
    return False


@functools.cache
def _hooks() -> ModuleType:
    """The hooks, which import torch, so they must wait until the script has."""
    return importlib.import_module("graphscope.external.inductor.child.hooks")
