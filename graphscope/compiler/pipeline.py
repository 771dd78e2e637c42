"""From options to the passes that will run, in order."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from graphscope.backends import builtin_backends, choose_backends
from graphscope.backends.hosts import HOSTS
from graphscope.compiler.options import Options
from graphscope.compiler.plugin_files import load_plugin
from graphscope.ir.errors import GraphscopeError, suggestion
from graphscope.ir.types import Shape
from graphscope.passes.assign import assign_backends
from graphscope.passes.fusion import fuse_islands
from graphscope.passes.prepare import SET_SHAPES, freeze, infer_shapes, set_shapes
from graphscope.passes.rules import RULES
from graphscope.passes.simplify import simplify_passes
from graphscope.plugin import Backend, Plugin
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.passes import STAGES, GraphPass, graph_pass
from graphscope.rewrite.rules import Rule, RuleSet
from graphscope.rewrite.worklist import rewrite_all

_Named = TypeVar("_Named", bound=Rule | GraphPass | Backend)


@dataclass(frozen=True)
class Pipeline:
    options: Options
    passes: tuple[GraphPass, ...]
    backends: tuple[Backend, ...]  # in priority order
    rules: tuple[Rule, ...]  # disabled ones and the backends' too

    def with_shapes(self, shapes: Mapping[str, Shape]) -> Pipeline:
        rest = [each for each in self.passes if each.name != SET_SHAPES]
        options = replace(self.options, shapes=shapes)
        return replace(self, options=options, passes=(set_shapes(shapes), *rest))


def plan(options: Options) -> Pipeline:
    plugins = [load_plugin(spec) for spec in dict.fromkeys(options.plugins)]
    backends = choose_backends(options.backends, known_backends(plugins))
    own_rules = [rule for each in plugins for rule in each.rules]
    own_passes = [replace(p, watched=True) for each in plugins for p in each.passes]
    # A plugin's rules are tried first, or a built-in one could take their match away.
    rules = sorted(_overlaid(RULES, own_rules, "rule"), key=lambda each: each not in own_rules)
    off = {*options.disable, *([] if options.freeze else [freeze.name])}
    *simplify, apply = simplify_passes([each for each in rules if each.name not in off], off)
    foreign = any(backend not in HOSTS and backend.runs_on is None for backend in backends)
    builtin = [
        freeze,
        infer_shapes,
        *simplify,
        replace(apply, watched=bool(own_rules)),
        replace(assign_backends(backends), watched=foreign),
        fuse_islands(backends),
    ]
    of_backends = [each for backend in backends for each in _passes_of(backend, off)]
    passes = _overlaid(builtin, [*of_backends, *own_passes], "pass")
    rules += [each for backend in backends for each in backend.rules]
    _check_disabled(options.disable, [*STAGES, *(p.name for p in passes), *(r.name for r in rules)])
    passes = [each for each in passes if not off & {each.name, each.stage}]
    passes.sort(key=lambda each: STAGES.index(each.stage))
    pipeline = Pipeline(options, tuple(passes), tuple(backends), tuple(rules))
    return pipeline.with_shapes(options.input_shapes()) if options.shapes else pipeline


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
        yield replace(each, backend=backend.name, watched=backend not in HOSTS)


def _overlaid(builtin: Sequence[_Named], own: Sequence[_Named], what: str) -> list[_Named]:
    """A plugin's takes the place of a built-in of the same name, so new built-ins break nobody."""
    names = [each.name for each in own]
    for name in names:
        if names.count(name) > 1:
            raise GraphscopeError(f"more than one plugin {what} is named {name!r}.")
    return list({each.name: each for each in (*builtin, *own)}.values())


def _check_disabled(disable: Sequence[str], names: Sequence[str]) -> None:
    for name in disable:
        if name not in names:
            hint = suggestion(name, names)
            raise GraphscopeError(
                f"cannot disable {name!r}, which is no stage, pass or rule; {hint}"
            )
