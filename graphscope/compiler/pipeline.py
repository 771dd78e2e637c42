"""Turns the options into a pipeline: the passes that will run, in order."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import TypeVar

from graphscope.backends import builtin_backends, choose_backends, custom
from graphscope.backends.built_in import BuiltInBackend
from graphscope.backends.custom import CustomKernels
from graphscope.backends.what_if import with_extra_kinds
from graphscope.base.errors import GraphscopeError, did_you_mean
from graphscope.compiler.devices import DEVICE_PASSES, device_passes, has_own_precision
from graphscope.compiler.options import Options
from graphscope.compiler.plugin_files import load_plugins
from graphscope.ir.graph import Graph
from graphscope.ir.types import Shape
from graphscope.ops.schema import standard_kinds
from graphscope.passes.assign import assign_backends
from graphscope.passes.ends import preprocess, set_outputs, take_uint8
from graphscope.passes.fusion import STRATEGIES, fuse_islands
from graphscope.passes.prepare import SET_SHAPES, freeze, infer_shapes, set_shapes
from graphscope.passes.respelling import REWRITES
from graphscope.passes.respelling.own_backends import respell_pass
from graphscope.passes.respelling.rewrite import Rewrite
from graphscope.passes.rules import RULES
from graphscope.passes.simplify import simplify_passes
from graphscope.plugin import Backend, Plugin
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.passes import STAGES, GraphPass, graph_pass
from graphscope.rewrite.pattern import all_kinds
from graphscope.rewrite.rules import Rule, RuleSet
from graphscope.rewrite.worklist import rewrite_all

IO_PASSES = (SET_SHAPES, "set-outputs", "preprocess", "take-bytes")  # these run first
_Named = TypeVar("_Named", bound=Rule | Rewrite | GraphPass | Backend)


@dataclass(frozen=True)
class Pipeline:
    """The passes, backends and rules that a set of options selects."""

    options: Options
    passes: tuple[GraphPass, ...]
    backends: tuple[Backend, ...]  # in priority order
    rules: tuple[Rule, ...]  # including disabled ones and the backends'
    plugins: tuple[Plugin, ...] = ()

    def with_shapes(self, shapes: Mapping[str, Shape]) -> Pipeline:
        """Return a copy that first sets these input shapes."""
        rest = [each for each in self.passes if each.name != SET_SHAPES]
        options = replace(self.options, shapes=shapes)
        return replace(self, options=options, passes=(set_shapes(shapes), *rest))

    def uint8_inputs(self, graph: Graph) -> list[str]:
        """Return the float32 inputs that may be fed as uint8, since a pass converts them anyway."""
        prepared = {*(self.options.mean or ()), *(self.options.scale or ())}
        converted = any(map(has_own_precision, self.backends))
        floats = (op for op in graph.inputs() if graph.value(op.outputs[0]).dtype == "float32")
        return [op.name for op in floats if converted or op.name in prepared]

    def with_uint8(self, names: Sequence[str]) -> Pipeline:
        """Return a copy that makes the named inputs uint8."""
        count = len([*takewhile(lambda each: each.name in IO_PASSES, self.passes)])
        return replace(self, passes=(*self.passes[:count], take_uint8(names), *self.passes[count:]))


def plan(options: Options) -> Pipeline:
    """Load the plugins, choose the backends, and order the passes that the options select."""
    plugins = load_plugins(options.plugins)
    offered, place = _resolve_backends(options, known_backends(plugins), _custom_kernels(plugins))
    backends = list({each.name: each for each in (*offered, *place.values())}.values())
    plugin_rules = [rule for each in plugins for rule in each.rules]
    plugin_passes = [replace(p, runs_plugin_code=True) for each in plugins for p in each.passes]
    # A plugin's rules are tried first, or a built-in one could take their match away.
    rules = sorted(_override(RULES, plugin_rules, "rule"), key=lambda r: r not in plugin_rules)
    off = {*options.disable, *([] if options.freeze else [freeze.name])}
    *simplify, apply = simplify_passes([each for each in rules if each.name not in off], off)
    plugin_backends = [each for each in backends if not isinstance(each, BuiltInBackend)]
    builtin = [
        freeze,
        infer_shapes,
        *simplify,
        replace(apply, runs_plugin_code=bool(plugin_rules)),
        replace(
            assign_backends(offered, place, options.islands), runs_plugin_code=bool(plugin_backends)
        ),
        fuse_islands(backends, STRATEGIES[options.fusion]),
        *device_passes(backends),
    ]
    backend_passes = [each for backend in backends for each in _backend_passes(backend, off)]
    passes = _override(builtin, [*backend_passes, *plugin_passes], "pass")
    rules += [each for backend in backends for each in backend.rules]
    _check_kind_case([*plugin_rules, *(rule for each in plugin_backends for rule in each.rules)])
    names = [*STAGES, *DEVICE_PASSES, *(p.name for p in passes), *(r.name for r in rules)]
    _check_disabled(options.disable, names)
    passes = [each for each in passes if not off & {each.name, each.stage}]
    if rewrites := chosen_rewrites(options.rewrites, plugins):
        has_plugin_code = bool(plugin_backends) or any(each.rewrites for each in plugins)
        passes.append(replace(respell_pass(rewrites, offered[0]), runs_plugin_code=has_plugin_code))
    passes.sort(key=lambda each: STAGES.index(each.stage))
    if options.uint8:
        passes.insert(0, take_uint8(options.uint8))
    if options.mean or options.scale:
        passes.insert(0, preprocess(options.per_channel("mean"), options.per_channel("scale")))
    if options.outputs:
        passes.insert(0, set_outputs(options.outputs))
    pipeline = Pipeline(options, tuple(passes), tuple(backends), tuple(rules), tuple(plugins))
    return pipeline.with_shapes(options.input_shapes()) if options.shapes else pipeline


def _custom_kernels(plugins: Sequence[Plugin]) -> CustomKernels | None:
    """Collect the plugins' kernels, or return None if they have none."""
    kernels = {name: kernel for each in plugins for name, kernel in (each.kernels or {}).items()}
    return CustomKernels(kernels) if kernels else None


def _resolve_backends(
    options: Options, known: Sequence[Backend], kernels: CustomKernels | None
) -> tuple[list[Backend], dict[str, Backend]]:
    """Return the backends that are offered every op, and the backend for each `place` glob.

    A backend that `place` names need not be among those offered.
    """
    offered = choose_backends(options.backends, known)
    if kernels and all(each.name != custom.NAME for each in offered):
        offered.append(kernels.backend())
    specs = dict.fromkeys((options.place or {}).values())
    named = {spec: choose_backends([spec], [*known, *offered])[0] for spec in specs}
    chosen = {each.name: each for each in (*named.values(), *offered)}
    for name, kinds in options.added_kinds().items():
        if name not in chosen:
            hint = did_you_mean(name, chosen)
            raise GraphscopeError(f"--support names {name!r}, which is no backend in use; {hint}")
        chosen[name] = with_extra_kinds(chosen[name], kinds)
    chosen = {name: kernels.extend(each) if kernels else each for name, each in chosen.items()}
    place = {glob: chosen[named[spec].name] for glob, spec in (options.place or {}).items()}
    return [chosen[each.name] for each in offered], place


def known_backends(plugins: Sequence[Plugin]) -> list[Backend]:
    """Return the built-in backends and the plugins'."""
    return _override(builtin_backends(), [b for each in plugins for b in each.backends], "backend")


def known_rewrites(plugins: Sequence[Plugin]) -> list[Rewrite]:
    """Return the plugins' rewrites, and then the built-in ones."""
    own = [Rewrite.from_rule(rule) for each in plugins for rule in each.rewrites]
    return sorted(_override(REWRITES, own, "rewrite"), key=lambda each: each not in own)


def chosen_rewrites(names: Sequence[str], plugins: Sequence[Plugin]) -> list[Rewrite]:
    """Return the rewrites that --rewrite names, or raise if one is unknown."""
    known = {each.name: each for each in known_rewrites(plugins)} if names else {}
    for name in (name for name in names if name not in known):
        hint = did_you_mean(name, known)
        raise GraphscopeError(f"--rewrite names {name!r}, which is not in `list rewrites`; {hint}")
    return [known[name] for name in dict.fromkeys(names)]


def rules_pass(name: str, stage: str, doc: str, rules: Sequence[Rule]) -> GraphPass:
    """Make a pass that applies these rules until none fires."""

    @graph_pass(name, stage=stage)
    def apply(ed: Editor) -> None:
        rewrite_all(ed, [RuleSet(ed, rules)])

    return replace(apply, doc=doc)


def _backend_passes(backend: Backend, off: set[str]) -> Iterator[GraphPass]:
    """Yield a backend's own passes, and one that applies those of its rules that are not `off`."""
    passes = list(backend.passes)
    if backend.rules:
        doc = f"Apply the rules of {backend.name} inside its islands."
        rules = [each for each in backend.rules if each.name not in off]
        passes.append(rules_pass(f"lower-{backend.name}", "lower", doc, rules))
    for each in passes:
        yield replace(
            each, backend=backend.name, runs_plugin_code=not isinstance(backend, BuiltInBackend)
        )


def _override(builtin: Sequence[_Named], own: Sequence[_Named], what: str) -> list[_Named]:
    """Combine built-in and plugin items, where a plugin's replaces a built-in of its name.

    That way a new built-in breaks no plugin.
    """
    names = [each.name for each in own]
    for name in names:
        if names.count(name) > 1:
            raise GraphscopeError(f"more than one plugin {what} is named {name!r}.")
    return list({each.name: each for each in (*builtin, *own)}.values())


def _check_disabled(disable: Sequence[str], names: Sequence[str]) -> None:
    """Raise if `disable` holds an unknown name, or a pass that an option asked for."""
    for name in disable:
        if name in IO_PASSES:
            raise GraphscopeError(
                f"cannot disable {name!r}; leave out the option that asks for it."
            )
        if name not in names:
            hint = did_you_mean(name, names)
            raise GraphscopeError(
                f"cannot disable {name!r}, which is no stage, pass or rule; {hint}"
            )


def _check_kind_case(rules: Sequence[Rule]) -> None:
    """Raise if a rule spells a standard op in the wrong case, as it would never fire."""
    for rule in rules:
        by_lowercase = {kind.casefold(): kind for kind in standard_kinds()}
        for kind in all_kinds(rule.pattern):
            if (meant := by_lowercase.get(kind.casefold(), kind)) != kind:
                raise GraphscopeError(
                    f"{rule.source}: rule {rule.name} has {kind!r} for {meant!r}."
                )
