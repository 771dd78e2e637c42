"""The wrappers of torch's functions. Each is given the original, and then its arguments.

They only watch, unless a veto or a trial says otherwise.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from graphscope.external.inductor.child import driver, dynamo, scheduling
from graphscope.external.inductor.child.decompositions import run_decomposition
from graphscope.external.inductor.child.nodes import code_location, kind_of, origin_in, updates_list
from graphscope.external.inductor.child.session import SESSION
from graphscope.external.inductor.events import Emitted, Fusion, Lowered, PassBegan, Scheduled
from graphscope.external.inductor.vetoes import op_name, veto_of_fusion

Original = Callable[..., Any]


def compile_fx(original: Original, *args: Any, **kwargs: Any) -> Any:
    """Inductor's entry point, which also calls itself."""
    if SESSION.active is not None:
        return original(*args, **kwargs)
    keywords = inspect.signature(original).bind(*args, **kwargs).arguments
    module, inputs = keywords.pop("model_"), keywords.pop("example_inputs_")
    return driver.compile_for_script(original, module, inputs, keywords)


def _stage(name: str, original: Original, module: Any, *args: Any, **kwargs: Any) -> Any:
    """The passes of one stage, which call this again for each body."""
    if (log := SESSION.active) is None or log.stage or (name == "pre_grad" and log.is_aten):
        return original(module, *args, **kwargs)
    log.follow(module, name, is_aten=name != "pre_grad")
    log.stage = name
    try:
        result = original(module, *args, **kwargs)
    finally:
        log.stage = ""
    log.follow(module if result is None else result, name, is_aten=name != "pre_grad")
    return result


pre_grad, joint, post_grad = (
    functools.partial(_stage, name) for name in ("pre_grad", "joint", "post_grad")
)


def run_pass(original: Original, observer: Any, pass_fn: Any) -> Any:
    """One pass over the graph."""
    if (log := SESSION.active) is None or not log.watches(observer.gm.graph):
        return original(observer, pass_fn)
    name, veto = observer.passname, f"pass:{log.stage}/{observer.passname}"
    with log.running(PassBegan(log.name, log.stage, name, veto, code_location(pass_fn))):
        if found := log.find_veto(veto, f"pass:{name}"):
            return log.add_veto(found, [])
        return original(observer, pass_fn)


def pattern(original: Original, entry: Any, match: Any, graph: Any, *args: Any) -> Any:
    """A pattern that has matched. Its handler often declines, and then nothing is recorded."""
    if (log := SESSION.active) is None or not log.watches(graph):
        return original(entry, match, graph, *args)
    name, function, nodes = "", None, list(match.nodes)
    with SESSION.observing("patterns"):
        function = getattr(entry, "handler", None) or _search_function(entry)
        name = getattr(entry, "pattern_name", None) or getattr(function, "__name__", "pattern")
    if veto := log.find_veto(f"pattern:{name}"):
        return log.add_veto(veto, [node.name for node in nodes])
    size, neighbours = len(graph.nodes), [*nodes, *(user for node in nodes for user in node.users)]
    result = original(entry, match, graph, *args)
    with SESSION.observing("patterns"):
        is_same = all(not node._erased and log.watcher.is_unchanged(node) for node in neighbours)
        if size != len(graph.nodes) or not is_same:  # or a look at all nodes would be quadratic
            log.look(None, name, function and code_location(function))
    return result


def _search_function(entry: Any) -> Any:
    """The function from which a replacement's pattern was traced."""
    return inspect.getclosurevars(entry.extra_check).nonlocals.get("search_fn")


def decompose(original: Original, proxy_mode: Any, op: Any, *args: Any, **kwargs: Any) -> Any:
    """A look into the table of decompositions, for each op that is traced."""
    return run_decomposition(op, original, proxy_mode, op, *args, **kwargs)


def lower_node(original: Original, lowering: Any, node: Any) -> Any:
    """The lowering of one node. A vetoed one calls eager's kernel."""
    log = SESSION.active
    if log and log.compilation.changes.vetoes and hasattr(node.target, "_schema"):
        lines, origin = log.compilation.changes.fallback_lines, origin_in(node.meta)
        if lines is None or (origin and (origin.file, origin.line) in lines):
            if log.find_veto(f"lowering:{op_name(kind_of(node))}"):
                node.meta["should_fallback"] = True
                if updates_list(node):
                    original(lowering, node)
                    return lowering.map_nodes_to_values(node.args[0], node)
    return original(lowering, node)


def register_operation(original: Original, lowering: Any, operation: Any) -> Any:
    """A result that is stored, in place of being inlined into its readers."""
    name = original(lowering, operation)
    if (log := SESSION.active) and (node := lowering.current_node) is not None:
        with SESSION.observing("the causes of stores"):
            saves = log.compilation.is_training and log is log.compilation.forward
            log.causes[name] = scheduling.cause_of_store(operation, node, saves=saves), node.name
    return name


def fuse_nodes(original: Original, scheduler: Any, nodes: Any) -> Any:
    """All the rounds of fusion. A body has a scheduler of its own, which is not followed."""
    from torch._inductor.virtualized import V

    if (log := SESSION.active) is None or V.graph.name is not None:
        return original(scheduler, nodes)
    log.follow(V.graph.module, "post_grad")
    with SESSION.observing("kernels"):
        log.stores = scheduling.describe_stores(nodes, log.causes)
        log.add(Lowered(log.name, list(log.stores.values())))
        for first, *others in map(scheduling.store_names, nodes):  # a foreach op's are one already
            for other in others:
                log.add(Fusion(log.name, [first], [other]))
    fused = original(scheduler, nodes)
    with SESSION.observing("kernels"):
        log.add(
            Scheduled(log.name, [name for node in fused for name in scheduling.store_names(node)])
        )
    return fused


def _fusion(first: Any, second: Any) -> Fusion | None:
    """The merge of two of the scheduler's nodes, if they are loops of the active graph."""
    names = scheduling.store_names(first), scheduling.store_names(second)
    if (log := SESSION.active) and all(each[0] in log.stores for each in names):
        return Fusion(log.name, *names)
    return None


def fuse(original: Original, scheduler: Any, first: Any, second: Any, *args: Any) -> Any:
    """One merge."""
    with SESSION.observing("merges"):
        if (log := SESSION.active) and (fusion := _fusion(first, second)):
            log.compilation.merges += 1
            log.add(fusion)
    return original(scheduler, first, second, *args)


def why_not(original: Original, why: Any, reason: str, *args: Any) -> Any:
    """The scheduler's own reason for a refusal."""
    if log := SESSION.active:
        with SESSION.observing("the reasons for refusals"):
            log.last_reason = reason % args
    return original(why, reason, *args)


def can_fuse(
    original: Original, scheduler: Any, first: Any, second: Any, *args: Any, **kwargs: Any
) -> Any:
    """The question whether two nodes can merge, which is asked again in each round."""
    if log := SESSION.active:
        log.last_reason = ""
    can = original(scheduler, first, second, *args, **kwargs)
    if log and not can and first is not second and not log.compilation.is_trial:
        with SESSION.observing("refused merges"):
            if fusion := _fusion(first, second):
                _refuse(fusion, scheduling.refusal(log.last_reason, first, second))
    return can


def _refuse(fusion: Fusion, refusal: tuple[str, str] | None) -> None:
    """Record a refusal, unless those two have been refused before."""
    pair = frozenset((tuple(fusion.left), tuple(fusion.right)))
    if (log := SESSION.active) and refusal and pair not in log.refusals:
        log.refusals.add(pair)
        log.add(fusion._replace(refusal=refusal))


def allow_fusion(original: Original, scheduler: Any, first: Any, second: Any) -> Any:
    """The last question before a merge, at which a veto says no."""
    if (log := SESSION.active) and (fusion := _fusion(first, second)):
        changes = log.compilation.changes
        vetoes = changes.vetoes if log.name == SESSION.chosen_graph else ()
        veto = log.find_veto(veto_of_fusion(vetoes, [*fusion.left, *fusion.right]) or "")
        if veto or changes.max_merges == log.compilation.merges:
            from torch._inductor.scheduler import FusionResult

            _refuse(fusion, ("vetoed", veto or ""))
            return FusionResult.fuse(False)
    return original(scheduler, first, second)


def loop_nest(original: Original, group: Any, kernel: Any, nodes: Any) -> Any:
    """The writing of one kernel's loops into the current C++ function."""
    start = len(group.loops_code.getvalue()) if SESSION.active else 0
    result = original(group, kernel, nodes)
    if (log := SESSION.active) and not log.compilation.is_trial:
        with SESSION.observing("loop nests"):
            names = [name for node in nodes for name in scheduling.store_names(node)]
            log.nests.append((names, group.loops_code.getvalue()[start:]))
    return result


def define_kernel(
    original: Original, backend: Any, source: str, nodes: Any, *args: Any, **kwargs: Any
) -> Any:
    """One call of a generated C++ function. Kernels with equal code share a function."""
    name = original(backend, source, nodes, *args, **kwargs)
    if (log := SESSION.active) and not log.compilation.is_trial:
        with SESSION.observing("generated code"):
            whole = [each for node in nodes for each in scheduling.store_names(node)], source
            first_line, nests, log.nests = scheduling.signature(source, name), log.nests, []
            coded = [
                (names, f"{first_line}\n{scheduling.compact_code(code)}") for names, code in nests
            ]
            log.add(Emitted(log.name, name, coded or [whole]))
    return name


def graph_break(
    original: Original, translator: Any, code_options: Any, reason: str, exc: Any
) -> Any:
    """Dynamo's report of a line that it cannot trace."""
    with SESSION.observing("graph breaks"):
        SESSION.send(dynamo.describe_break(exc, code_options))
    return original(translator, code_options, reason, exc)


def recompile(original: Original, entries: Any, frame: Any, *args: Any, **kwargs: Any) -> Any:
    """Dynamo's search for the guards that failed."""
    reasons = original(entries, frame, *args, **kwargs)
    with SESSION.observing("recompiles"):
        if reasons:
            SESSION.send(dynamo.describe_recompile(reasons, frame.f_code))
    return reasons
