"""From options to the passes that will run, in order."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import TypeVar

from graphscope.backends import builtin_backends, choose_backends, custom
from graphscope.backends.built_in import BuiltIn
from graphscope.backends.custom import CustomKernels
from graphscope.backends.what_if import supporting
from graphscope.base.errors import GraphscopeError, suggestion
from graphscope.compiler.devices import DEVICE_PASSES, converts_at_its_edge, device_passes
from graphscope.compiler.options import Options
from graphscope.compiler.plugin_files import load_plugin
from graphscope.ir.graph import Graph
from graphscope.ir.types import Shape
from graphscope.ops.schema import standard_kinds
from graphscope.passes.assign import assign_backends
from graphscope.passes.ends import preprocess, set_outputs, take_bytes
from graphscope.passes.fusion import STRATEGIES, fuse_islands
from graphscope.passes.prepare import SET_SHAPES, freeze, infer_shapes, set_shapes
from graphscope.passes.rules import RULES
from graphscope.passes.simplify import simplify_passes
from graphscope.plugin import Backend, Plugin
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.passes import STAGES, GraphPass, graph_pass
from graphscope.rewrite.pattern import all_kinds
from graphscope.rewrite.rules import Rule, RuleSet
from graphscope.rewrite.worklist import rewrite_all

ASKED_FOR = (SET_SHAPES, "set-outputs", "preprocess", "take-bytes")  # first, and never disabled
_Named = TypeVar("_Named", bound=Rule | GraphPass | Backend)


@dataclass(frozen=True)
class Pipeline:
    options: Options
    passes: tuple[GraphPass, ...]
    backends: tuple[Backend, ...]  # in priority order
    rules: tuple[Rule, ...]  # disabled ones and the backends' too
    plugins: tuple[Plugin, ...] = ()

    def with_shapes(self, shapes: Mapping[str, Shape]) -> Pipeline:
        rest = [each for each in self.passes if each.name != SET_SHAPES]
        options = replace(self.options, shapes=shapes)
        return replace(self, options=options, passes=(set_shapes(shapes), *rest))

    def byte_inputs(self, graph: Graph) -> list[str]:
        """The float32 inputs for which uint8 will do, since something converts them anyway."""
        prepared = {*(self.options.mean or ()), *(self.options.scale or ())}
        converted = any(map(converts_at_its_edge, self.backends))
        floats = (op for op in graph.inputs() if graph.value(op.outputs[0]).dtype == "float32")
        return [op.name for op in floats if converted or op.name in prepared]

    def with_bytes(self, names: Sequence[str]) -> Pipeline:
        asked = len([*takewhile(lambda each: each.name in ASKED_FOR, self.passes)])
        return replace(self, passes=(*self.passes[:asked], take_bytes(names), *self.passes[asked:]))


def plan(options: Options) -> Pipeline:
    plugins = [load_plugin(spec) for spec in dict.fromkeys(options.plugins)]
    offered, place = _backends(options, known_backends(plugins), _kernels(plugins))
    backends = list({each.name: each for each in (*offered, *place.values())}.values())
    own_rules = [rule for each in plugins for rule in each.rules]
    own_passes = [replace(p, watched=True) for each in plugins for p in each.passes]
    # A plugin's rules are tried first, or a built-in one could take their match away.
    rules = sorted(_overlaid(RULES, own_rules, "rule"), key=lambda each: each not in own_rules)
    off = {*options.disable, *([] if options.freeze else [freeze.name])}
    *simplify, apply = simplify_passes([each for each in rules if each.name not in off], off)
    own_backends = [each for each in backends if not isinstance(each, BuiltIn)]
    builtin = [
        freeze,
        infer_shapes,
        *simplify,
        replace(apply, watched=bool(own_rules)),
        replace(assign_backends(offered, place, options.islands), watched=bool(own_backends)),
        fuse_islands(backends, STRATEGIES[options.fusion]),
        *device_passes(backends),
    ]
    of_backends = [each for backend in backends for each in _passes_of(backend, off)]
    passes = _overlaid(builtin, [*of_backends, *own_passes], "pass")
    rules += [each for backend in backends for each in backend.rules]
    _check_kinds([*own_rules, *(rule for each in own_backends for rule in each.rules)])
    _check_disabled(
        options.disable,
        [*STAGES, *DEVICE_PASSES, *(p.name for p in passes), *(r.name for r in rules)],
    )
    passes = [each for each in passes if not off & {each.name, each.stage}]
    passes.sort(key=lambda each: STAGES.index(each.stage))
    if options.uint8:
        passes.insert(0, take_bytes(options.uint8))
    if options.mean or options.scale:
        passes.insert(0, preprocess(options.numbers("mean"), options.numbers("scale")))
    if options.outputs:
        passes.insert(0, set_outputs(options.outputs))
    pipeline = Pipeline(options, tuple(passes), tuple(backends), tuple(rules), tuple(plugins))
    return pipeline.with_shapes(options.input_shapes()) if options.shapes else pipeline


def _kernels(plugins: Sequence[Plugin]) -> CustomKernels | None:
    kernels = {name: kernel for each in plugins for name, kernel in (each.kernels or {}).items()}
    return CustomKernels(kernels) if kernels else None


def _backends(
    options: Options, known: Sequence[Backend], kernels: CustomKernels | None
) -> tuple[list[Backend], dict[str, Backend]]:
    """Those that are offered every op, and those that `place` names, which need not be offered."""
    offered = choose_backends(options.backends, known)
    if kernels and all(each.name != custom.NAME for each in offered):
        offered.append(kernels.backend())
    specs = dict.fromkeys((options.place or {}).values())
    named = {spec: choose_backends([spec], [*known, *offered])[0] for spec in specs}
    chosen = {each.name: each for each in (*named.values(), *offered)}
    for name, kinds in options.supported().items():
        if name not in chosen:
            hint = suggestion(name, chosen)
            raise GraphscopeError(f"--support names {name!r}, which is no backend in use; {hint}")
        chosen[name] = supporting(chosen[name], kinds)
    chosen = {name: kernels.lent_to(each) if kernels else each for name, each in chosen.items()}
    place = {glob: chosen[named[spec].name] for glob, spec in (options.place or {}).items()}
    return [chosen[each.name] for each in offered], place


def known_backends(plugins: Sequence[Plugin]) -> list[Backend]:
    return _overlaid(builtin_backends(), [b for each in plugins for b in each.backends], "backend")


def rules_pass(name: str, stage: str, doc: str, rules: Sequence[Rule]) -> GraphPass:
    @graph_pass(name, stage=stage)
    def apply(ed: Editor) -> None:
        rewrite_all(ed, [RuleSet(ed, rules)])

    return replace(apply, doc=doc)


def _passes_of(backend: Backend, off: set[str]) -> Iterator[GraphPass]:
    passes = list(backend.passes)
    if backend.rules:
        doc = f"Apply the rules of {backend.name} inside its islands."
        rules = [each for each in backend.rules if each.name not in off]
        passes.append(rules_pass(f"lower-{backend.name}", "lower", doc, rules))
    for each in passes:
        yield replace(each, backend=backend.name, watched=not isinstance(backend, BuiltIn))


def _overlaid(builtin: Sequence[_Named], own: Sequence[_Named], what: str) -> list[_Named]:
    """A plugin's takes the place of a built-in of the same name, so new built-ins break nobody."""
    names = [each.name for each in own]
    for name in names:
        if names.count(name) > 1:
            raise GraphscopeError(f"more than one plugin {what} is named {name!r}.")
    return list({each.name: each for each in (*builtin, *own)}.values())


def _check_disabled(disable: Sequence[str], names: Sequence[str]) -> None:
    for name in disable:
        if name in ASKED_FOR:
            raise GraphscopeError(
                f"cannot disable {name!r}; leave out the option that asks for it."
            )
        if name not in names:
            hint = suggestion(name, names)
            raise GraphscopeError(
                f"cannot disable {name!r}, which is no stage, pass or rule; {hint}"
            )


def _check_kinds(rules: Sequence[Rule]) -> None:
    """A rule on `relu` would load, and never fire."""
    for rule in rules:
        spelt = {kind.casefold(): kind for kind in standard_kinds()}
        for kind in all_kinds(rule.pattern):
            if (meant := spelt.get(kind.casefold(), kind)) != kind:
                raise GraphscopeError(
                    f"{rule.source}: rule {rule.name} has {kind!r} for {meant!r}."
                )
