"""Why two ops are in different islands."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from graphscope.ir.decisions import as_merge
from graphscope.ir.facts import UNSUPPORTED
from graphscope.ir.island_paths import Hop, find_indirect_path, hops_along, links_between
from graphscope.ir.islands import IslandModel, LiveIsland, declined_reasons
from graphscope.ir.records import Op
from graphscope.ir.steps import Refusal, Step
from graphscope.rewrite.vetoes import parse_veto
from graphscope.trace.lineage.history import find_op
from graphscope.trace.model import Trace
from graphscope.trace.query import subject_ids


@dataclass(frozen=True)
class Separation:
    """The reason that two ops are in different islands, with the path or step that shows it."""

    reason: Refusal | None  # None if they are together
    hops: list[Hop] = field(default_factory=list)
    cause: Op | None = None  # the op whose backend or island is the cause
    step: Step | None = None  # the refused merge


def diagnose_separation(trace: Trace, model: IslandModel, a: Op, b: Op) -> Separation:
    """Find the reason that two ops are in different islands, if they are."""
    one, other = model.island_of[a.id], model.island_of[b.id]
    if one is other:
        return Separation(None)
    if not trace.header.backends:
        text = "the dump puts them in different clusters, and does not say why"
        return Separation(Refusal("different-clusters", text))
    if one.backend == other.backend == UNSUPPORTED:
        return Separation(Refusal(UNSUPPORTED, "no backend takes them, and such ops never merge"))
    if one.backend != other.backend:
        later = max((a, b), key=lambda op: len(declined_reasons(model.graph, op)))
        text = f"{a.name} is on {one.backend}, and {b.name} on {other.backend}"
        return Separation(Refusal("different-backends", text), cause=later)
    if one.tag != other.tag:
        tags = (f"the user island {i.tag}" if i.tag else "no user island" for i in (one, other))
        text = f"{a.name} is in {next(tags)}, and {b.name} in {next(tags)}"
        return Separation(Refusal("different-user-islands", text))
    if step := _find_vetoed_merge(trace, model, one, other):
        return Separation(step.reason, step=step)
    path = find_indirect_path(model, one, other) or find_indirect_path(model, other, one)
    if path and not all(island.same_affinity(one) for island in path):
        hops = hops_along(model, path)
        hop = next(each for each in hops if not each.island.same_affinity(one))
        text = (
            f"together they would wait for their own output, by way of {hop.link.target.name} "
            f"in {hop.island.label} on {hop.island.backend}"
        )
        step = _find_refused_merge(trace, one, other)
        return Separation(Refusal("cycle", text), hops, hop.link.target, step)
    if path:
        # Only like islands lie between them, so some pair on the way was kept apart outright.
        inner = diagnose_separation(trace, model, path[0].ops[0], path[1].ops[0])
        assert inner.reason is not None
        text = f"{path[1].label} lies between them, and is apart from {path[0].label}"
        text += f": {inner.reason.text}"
        return replace(inner, reason=Refusal(inner.reason.code, text), hops=hops_along(model, path))
    return _why_unmerged(trace, model, one, other)


def _why_unmerged(
    trace: Trace, model: IslandModel, one: LiveIsland, other: LiveIsland
) -> Separation:
    """Find why two compatible islands, with no others between them, were not merged."""
    if not (links_between(model, one, other) or links_between(model, other, one)):
        text = f"no wire joins {one.label} and {other.label}, and only neighbours merge"
        return Separation(Refusal("not-connected", text))
    step = _find_refused_merge(trace, one, other)
    if step is not None and step.reason is not None and step.reason.code != "cycle":
        reason, size = step.reason, len(one.ops) + len(other.ops)
        if "limit" in reason.details and reason.code == "island-too-large":  # they have grown since
            text = f"together they have {size} ops, and max_island_ops is {reason.details['limit']}"
            reason = Refusal(reason.code, text)
        return Separation(reason, step=step)
    if trace.header.options.get("fusion") == "gapi" and any(map(as_merge, trace.steps)):
        text = "they could merge, but G-API's loop stopped before it tried; use --fusion onepass"
        return Separation(Refusal("stopped-early", text))
    return Separation(Refusal("not-tried", "they could merge, but fusion did not try them"))


def _find_vetoed_merge(trace: Trace, model: IslandModel, *pair: LiveIsland) -> Step | None:
    """Find the vetoed merge whose two ops are in these two islands.

    A veto holds its ops apart along any edge, so it may have acted far from either.
    """
    names = {op.name for op in trace.known_ops.values()}
    vetoed = {s.veto: s for s in reversed(trace.steps) if s.veto and s.reason and as_merge(s)}
    for veto, step in vetoed.items():
        _, *ops = parse_veto(veto, names) or (veto,)
        heirs = (trace.lineage.heirs(find_op(trace, name).id) for name in ops)
        homes = [{model.island_of[key] for key in each if key in model.island_of} for each in heirs]
        if len(homes) == 2 and any(a in homes[0] and b in homes[1] for a, b in (pair, pair[::-1])):
            return step
    return None


def _find_refused_merge(trace: Trace, *pair: LiveIsland) -> Step | None:
    """Find the last refused merge along an edge between the two islands."""
    merges = [step for step in trace.steps if as_merge(step)]
    # As fusion left them: lowering may replace their ops, but keeps their numbers.
    homes = IslandModel(trace.at(merges[-1].number)).island_of if merges else {}
    for step in reversed(merges):
        numbers = {homes[key].number for key in subject_ids(step) if key in homes}
        if step.reason is not None and numbers == {island.number for island in pair}:
            return step
    return None
