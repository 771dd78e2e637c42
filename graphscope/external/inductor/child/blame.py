"""The search for the decision behind a wrong result.

It goes in the order of the compilation: the graphs between the passes, which need no compiling;
then fusion, and vectorisation. Lowerings come last, since calling eager's kernel for an op also
hides the faults of those two.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count, takewhile
from typing import Any, NamedTuple, TypeVar

import torch

from graphscope.base.bisection import bisect_first_bad
from graphscope.external.inductor.child import workarounds
from graphscope.external.inductor.child.calls import GRADIENT_OF
from graphscope.external.inductor.child.compilation import FxSnapshot, GraphLog, Overrides
from graphscope.external.inductor.child.judge import Wrong, is_close, relative_floor
from graphscope.external.inductor.child.nodes import origin_in
from graphscope.external.inductor.child.session import SESSION
from graphscope.external.inductor.child.slices import computing_nodes, cut
from graphscope.external.inductor.child.trials import Trials
from graphscope.external.inductor.events import (
    LIBRARY,
    Blamed,
    Decomposed,
    Fusion,
    Lowered,
    Node,
    Progress,
    Rewritten,
)
from graphscope.external.inductor.vetoes import fusion_name, op_name

T = TypeVar("T")
_State = dict[GraphLog, FxSnapshot]  # what stands in for each graph's generated code

_NO_JOINT_PASSES = Overrides(options={"use_joint_graph_passes": False}, interprets=True)
_SCALAR, _UNFUSED = {"cpp.simdlen": 1}, {"max_fusion_size": 1}
_SWITCHES = {"constant_fold_uniform_value": {"joint_graph_constant_folding": False}}
_MAX_LINES = 8  # to try one by one


class Culprit(NamedTuple):
    """A finding, and the changes that may cure it, the narrowest first."""

    blamed: Blamed
    cures: Sequence[Overrides]


class Search:
    """Finds the culprit of `wrong`, a result of the call that `trials` makes."""

    def __init__(self, trials: Trials, wrong: Wrong) -> None:
        self._trials, self._wrong, self._compilation = trials, wrong, trials.compilation
        self._logs = (
            self._compilation.logs if trials.judge.gradients else [self._compilation.forward]
        )

    def find(self) -> Culprit | None:
        """Run the search."""
        SESSION.send(Progress("running the graph between the passes"))
        states = list(self._states())
        rewrites = [(log, state[log]) for log, state in states]
        verdicts: dict[int, bool | None] = {}

        def is_wrong(n: int) -> bool | None:
            if n not in verdicts:
                verdicts[n] = self._trials.interpret(states[n][1])
            return verdicts[n]

        last = next((n for n in reversed(range(len(states))) if is_wrong(n) is not None), 0)
        if verdicts.get(last):
            # Faults can cancel, so the turn from right to wrong is sought from the end.
            is_the_fault = self._has_same_values(self._trials.last_wrong)
            steps = takewhile((0).__lt__, (last - (1 << power) for power in count()))
            right = next((n for n in steps if is_wrong(n) is False), 0)
            turn = bisect_first_bad(range(right + 1, last + 1), lambda n: is_wrong(n) is not False)
            wrong = next(n for n in range(turn, last + 1) if is_wrong(n))
            culprit = self._vetoed_rewrite(rewrites[turn:wrong]) or self._rewrite_before(
                states[wrong], states[turn - 1][1]
            )
            if culprit and (is_the_fault or any(self._cures(each) for each in culprit.cures)):
                return culprit
        if self._trials.compile(Overrides(), "compiling again") is not True:
            return None
        return (
            self._vetoed_rewrite(rewrites[last + 1 :])
            or self._fusion()
            or self._vectorisation()
            or self._lowering()
        )

    def _states(self) -> Iterator[tuple[GraphLog, _State]]:
        """Each point of the compilation that can be run, with the log whose graph last changed."""
        forward, *others = self._logs
        later = {log: log.snapshots[0] for log in others}
        for n, snapshot in enumerate(forward.snapshots):
            # A joint graph has the gradients' inputs and outputs, so it fits nowhere.
            if not (
                snapshot.is_aten and self._compilation.is_training and n < forward.first_post_grad
            ):
                yield forward, {forward: snapshot, **later}
        for log in others:
            yield from (
                (log, {forward: forward.snapshots[-1], log: each}) for each in log.snapshots[1:]
            )

    def _has_same_values(self, found: Wrong | None) -> bool:
        """Whether a trial went wrong as the compiled graph does."""
        wrong = self._wrong
        if found is None or found[:2] != wrong[:2] or wrong.values is None:
            return found is not None and found.text == wrong.text
        return bool(is_close(found.values, wrong.values, 1e-2).all())

    def _cures(self, changes: Overrides, doing: str = "trying a cure") -> bool:
        return self._trials.compile(changes, doing) is False

    # Decompositions, passes and patterns.

    def _rewrite_before(self, state: tuple[GraphLog, _State], before: _State) -> Culprit | None:
        """Blame the event that made the first wrong state."""
        log, snapshot = state[0], state[1][state[0]]
        if snapshot.is_aten and not before[log].is_aten:
            if self._compilation.is_training and self._cures(_NO_JOINT_PASSES, "tracing again"):
                return self._joint_rewrite()
            return self._decomposition()
        evidence = "run eagerly, the graph is right before this and wrong after it"
        return self._rewrite(log, snapshot, self._changed_at_fault(log, before, state[1]), evidence)

    def _vetoed_rewrite(
        self, rewrites: Sequence[tuple[GraphLog, FxSnapshot]], *, interprets: bool = False
    ) -> Culprit | None:
        """Among rewrites whose results eager cannot run, blame one whose veto is a cure."""
        suspects = {_veto(*each): each for each in reversed(rewrites)}
        vetoes = [veto for veto in reversed(suspects) if veto]
        if found := self._first_needed(
            vetoes, lambda off: Overrides(tuple(off), interprets=interprets), "vetoing rewrites"
        ):
            log, snapshot = suspects[found]
            return self._rewrite(
                log, snapshot, snapshot.changed, "the results are right without it"
            )
        return None

    def _joint_rewrite(self) -> Culprit | None:
        """Blame a rewrite of a training graph, by tracing it again without some of them."""
        log = self._compilation.forward
        joint = [(log, each) for each in log.snapshots[: log.first_post_grad] if each.is_aten]
        return self._vetoed_rewrite(joint, interprets=True)

    def _rewrite(
        self, log: GraphLog, snapshot: FxSnapshot, nodes: Sequence[Node], evidence: str
    ) -> Culprit | None:
        """The finding that the pass or pattern which led to a snapshot is at fault."""
        event, began = log.events[snapshot.event], log.pass_at(snapshot.event)
        if not isinstance(event, Rewritten) or began is None:
            return None
        options: list[dict[str, Any]] = [_SWITCHES[began.name]] if began.name in _SWITCHES else []
        if began.veto:
            earlier = self._compilation.settings.get("disabled_passes")
            options.append({"disabled_passes": ",".join(filter(None, (earlier, began.name)))})
        options += [{"pattern_matcher": False}] * bool(event.pattern)
        options.append({f"use_{began.stage.replace('joint', 'joint_graph')}_passes": False})
        name = event.pattern or (began.name if began.veto else f"{began.stage} passes")
        blamed = _blamed(
            log, "pattern" if event.pattern else "pass", name, evidence, nodes, snapshot.event
        )
        return Culprit(blamed, [Overrides(options=each) for each in options])

    def _changed_at_fault(self, log: GraphLog, before: _State, after: _State) -> Sequence[Node]:
        """Of the nodes that a rewrite changed, those nearest to the first value that it spoils."""
        changed = after[log].changed
        if len({_line(node) for node in changed if node.source}) < 2:
            return changed
        right, spoilt = dict[str, Any](), list[str]()

        def keep(name: str, value: Any) -> None:
            if isinstance(value, torch.Tensor):
                right[name] = value.detach().clone()

        def compare(name: str, value: Any) -> None:
            if not spoilt and name in right and isinstance(value, torch.Tensor):
                floor = relative_floor(value.dtype) ** 0.5
                if (
                    value.shape != right[name].shape
                    or not is_close(value.detach(), right[name], floor).all()
                ):
                    spoilt.append(name)

        with suppress(Exception):
            self._trials.run_snapshots(before, keep)
            self._trials.run_snapshots(after, compare)
        nodes = {node.name: node for node in before[log].graph.nodes}
        nearest_first = [nodes[name] for name in spoilt if name in nodes]
        for node in nearest_first:
            nearest_first += [each for each in node.all_input_nodes if each not in nearest_first]
        distance = {node.name: n for n, node in enumerate(nearest_first)}
        near = sorted(
            (node for node in changed if node.name in distance),
            key=lambda node: distance[node.name],
        )
        return near[1::-1] or changed

    def _decomposition(self) -> Culprit | None:
        """Blame a decomposition, by tracing again with some ops kept whole."""
        depths, log = self._compilation.decompositions, self._compilation.forward

        def keeping(ops: Sequence[Any]) -> Overrides:
            statements = (each for op in ops for each in workarounds.statements_to_keep(op))
            return replace(_NO_JOINT_PASSES, statements=tuple(statements))

        # Outer ones first: keeping one of those whole also hides the decompositions inside it.
        op = self._first_needed(
            sorted(depths, key=depths.__getitem__), keeping, "keeping ops whole"
        )
        event = next(n for n, each in enumerate(log.events) if isinstance(each, Decomposed))
        if op is None:
            evidence = (
                "the graph is wrong once it is traced to ATen ops, whichever of them are kept whole"
            )
            return Culprit(
                Blamed(log.name, "decomposition", "AOTAutograd", evidence, (), event), []
            )
        places = self._compilation.places.get(op, {})
        file, line = place = self._wrong_line(list(places))
        evidence = "run eagerly, the traced graph is wrong with it and right without it"
        blamed = Blamed(
            log.name,
            "decomposition",
            op_name(str(op)),
            evidence,
            [places.get(place, "")],
            event,
            file,
            line,
        )
        return Culprit(blamed, [Overrides(statements=workarounds.statements_to_keep(op))])

    def _wrong_line(self, places: Sequence[tuple[str, int]]) -> tuple[str, int]:
        """The first of these lines whose ops are traced wrongly alone, or else the first."""
        judge = self._trials.judge
        for place in places[:_MAX_LINES] if len(places) > 1 else ():
            origins = ((node, origin_in(node.meta)) for node in computing_nodes(judge.source))
            nodes = [node for node, at in origins if at and (at.file, at.line) == place]
            with suppress(Exception):  # they do not run by themselves
                if self._trials.compile(_NO_JOINT_PASSES, "finding the line", cut(judge, nodes)):
                    return place
        return next(iter(places), ("", 0))

    # The making of kernels.

    def _fusion(self) -> Culprit | None:
        """Blame the first merge with which the results are wrong."""
        events = ((log, n, each) for log in self._logs for n, each in enumerate(log.events))
        merges = [
            (log, n, each)
            for log, n, each in events
            if isinstance(each, Fusion) and not each.refusal
        ]
        if not merges or not self._cures(Overrides(max_merges=0), "turning fusion off"):
            return None

        def is_wrong(limit: int) -> bool:
            return not self._cures(
                Overrides(max_merges=limit), f"allowing {limit} of {len(merges)} merges"
            )

        log, event, merge = merges[bisect_first_bad(range(1, len(merges) + 1), is_wrong) - 1]
        names = dict.fromkeys(
            name for each in (*merge.left, *merge.right) for name in log.stores[each].nodes
        )
        nodes = [log.watcher.nodes[name] for name in names if name in log.watcher.nodes]
        evidence = "the graph is right after every pass, and so are the kernels until this merge"
        blamed = _blamed(
            log, "fusion", fusion_name(merge.left, merge.right), evidence, nodes, event
        )
        return Culprit(blamed, [Overrides(options=_UNFUSED)])

    def _vectorisation(self) -> Culprit | None:
        """Blame the vector code, if scalar code is right."""
        if not self._cures(cure := Overrides(options=_SCALAR), "turning vectorisation off"):
            return None
        log, nodes = self._wrongly_lowered() or (self._logs[-1], [])
        evidence = "the graph is right after every pass, and so is scalar code for it"
        return Culprit(_blamed(log, "codegen", "vectorisation", evidence, nodes, None), [cure])

    def _lowering(self) -> Culprit | None:
        """Blame the first kind of op whose lowering makes the results wrong."""
        if (found := self._wrongly_lowered()) is None:
            return None
        log, nodes = found
        name = op_name(nodes[0].kind)
        event = next((n for n, each in enumerate(log.events) if isinstance(each, Lowered)), None)
        evidence = (
            "the graph is right after every pass; its kernels are wrong even unfused, but right "
            "with eager's kernel for this op"
        )
        cures = [Overrides(statements=(workarounds.fallback_statement(workarounds.find_op(name)),))]
        # If a pass made the op, it can be avoided.
        for n, each in enumerate(log.events):
            if (
                isinstance(each, Rewritten)
                and (began := log.pass_at(n))
                and began.veto
                and nodes[0] in each.nodes
            ):
                cures.append(Overrides(options={"disabled_passes": began.name}))
        return Culprit(_blamed(log, "lowering", name, evidence, nodes, event), cures)

    def _wrongly_lowered(self) -> tuple[GraphLog, list[Node]] | None:
        """The nodes of one kind and line that must be left to eager's kernels, with their log."""
        kinds: dict[str, list[tuple[GraphLog, Node]]] = {}
        for log in self._logs:
            looped = {
                name
                for each in log.stores.values()
                if each.backend != LIBRARY
                for name in each.nodes
            }
            for node in log.watcher.nodes.values():
                if node.name in looped and node.kind.count(".") == 2:
                    kinds.setdefault(f"lowering:{op_name(node.kind)}", []).append((log, node))
        veto = self._first_needed(
            list(kinds), lambda off: Overrides(tuple(off)), "calling eager's kernels"
        )
        if veto is None:
            return None
        found = kinds[veto]
        if len(lines := list(dict.fromkeys(_line(node) for _, node in found))) > 1:
            line = self._first_needed(
                lines, lambda off: Overrides((veto,), fallback_lines=off), "finding the line"
            )
            found = [each for each in found if _line(each[1]) == line] or found
        is_backward = self._wrong.result.startswith(GRADIENT_OF)
        log = found[-1 if is_backward else 0][0]
        return log, [node for each, node in found if each is log]

    def _first_needed(
        self, items: Sequence[T], without: Callable[[Sequence[T]], Overrides], doing: str
    ) -> T | None:
        """The item with which the results turn wrong, as each in turn is allowed.

        If they cannot all be forbidden at once, it is the last one whose absence alone is a cure.
        """
        verdicts: dict[int, bool | None] = {len(items): True}

        def is_bad(allowed: int) -> bool:
            verdicts[allowed] = self._trials.compile(without(items[allowed:]), doing)
            return verdicts[allowed] is not False

        if (
            items
            and not is_bad(0)
            and verdicts[allowed := bisect_first_bad(range(1, len(items) + 1), is_bad)]
        ):
            return items[allowed - 1]
        singles = reversed(items) if None in verdicts.values() else ()
        return next((each for each in singles if self._cures(without([each]), doing)), None)


def _veto(log: GraphLog, snapshot: FxSnapshot) -> str | None:
    """The veto of the rewrite that led to a snapshot, if it has one."""
    event, began = log.events[snapshot.event], log.pass_at(snapshot.event)
    if not isinstance(event, Rewritten) or began is None:
        return None
    return f"pattern:{event.pattern}" if event.pattern else began.veto


def _line(node: Node) -> tuple[str, int]:
    return (source.file, source.line) if (source := node.source) else ("", 0)


def _blamed(
    log: GraphLog, stage: str, culprit: str, evidence: str, nodes: Sequence[Node], event: int | None
) -> Blamed:
    """A finding about these nodes, at the line of the last that has one."""
    file, line = next((_line(node) for node in reversed(nodes) if node.source), ("", 0))
    return Blamed(
        log.name, stage, culprit, evidence, [node.name for node in nodes], event, file, line
    )
