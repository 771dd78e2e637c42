"""Ranking a conversion's ops by the harm that each does alone, in a bounded number of trials."""

from __future__ import annotations

import heapq
import math
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

from graphscope.base.errors import GraphscopeError
from graphscope.ir.records import Op
from graphscope.modules.origins import Origin, path_pattern, read_origins
from graphscope.precision.conversions import is_quantising
from graphscope.precision.mixed_run import AlignedPair, MixedPrecisionRun
from graphscope.precision.output_error import tensor_error
from graphscope.precision.units import Unit

_TRIED_SINGLY = 48  # of the ops whose own results are the most off
_MOST_GROUP_TRIALS = 48
_RUINED = 0.5  # a local error; of such ops with one role, a few stand for all
_SAMPLES_OF_A_ROLE = 2
_NO_DIFFERENCE = 1e-5


@dataclass(eq=False)
class Candidate:
    """An op of the original that the conversion has changed, with the units that it owns."""

    op: Op
    origin: Origin
    role: Hashable  # which its repeats in other layers share
    units: list[Unit]  # its own, and the Q/DQ pairs beside it, in order
    local_error: float = 0  # of its result, on the original's operands
    harm: float = 0  # the outputs' error with only this op converted, or a share of its group's

    @property
    def is_ruined(self) -> bool:
        """Whether its own result is far off, even on the original's operands."""
        return self.local_error >= _RUINED

    @property
    def own_units(self) -> list[Unit]:
        return [unit for unit in self.units if not unit.is_pair]

    @property
    def ops(self) -> list[Op]:
        """The original's ops that go with it, itself first: more than one if they were fused."""
        ops = {op.id: op for unit in self.own_units for op in unit.original}
        return [self.op, *(op for op in ops.values() if op.id != self.op.id)]


def find_candidates(mixed: MixedPrecisionRun) -> list[Candidate]:
    """The ops that the conversion has changed, in the model's order, with their local errors."""
    pair, owned = mixed.pair, dict[int, list[Unit]]()
    for unit in pair.units.values():
        for owner in unit.owners:
            owned.setdefault(owner, []).append(unit)
    graph, origins = pair.original.graph, read_origins(pair.original.graph)
    roles, found = _roles(pair, origins), []
    for op in (op for op in pair.original.order if op.id in owned):
        candidate = Candidate(op, origins[op.id], roles[op.id], owned[op.id])
        try:
            slots = mixed.slots({op.id}, with_ends=False, only=candidate.units)
            results = ((data, pair.units[s].value) for s, data in slots.items())
            errors = (tensor_error(data, mixed.data[v]) for data, v in results if v in op.outputs)
            candidate.local_error = max(errors, default=0)
        except GraphscopeError:
            candidate.local_error = math.inf
        is_narrowed = any(
            unit.twin.encoding.dtype != graph.value(unit.value).dtype
            or any(map(is_quantising, unit.converted))
            for unit in candidate.units
        )
        if is_narrowed or candidate.local_error > _NO_DIFFERENCE:
            found.append(candidate)
    return found


def _roles(pair: AlignedPair, origins: Mapping[int, Origin]) -> dict[int, Hashable]:
    """What each op does in its layer: its place in its module, or else its neighbours' kinds."""
    graph, counts, roles = pair.original.graph, Counter[Hashable](), dict[int, Hashable]()
    for op in pair.original.order:
        origin = origins[op.id]
        if origin.module:
            counts[origin.module, op.kind] += 1
            # A model's last norm is named apart from its layers', and has the same weaknesses.
            is_norm = "norm" in (origin.module_class or "").lower()
            place = origin.module_class if is_norm else path_pattern(origin.module)
            roles[op.id] = place, op.kind, counts[origin.module, op.kind]
        else:
            neighbours = (graph.producers(op), graph.consumers(op))
            roles[op.id] = (
                op.kind,
                *(tuple(sorted(each.kind for each in ops)) for ops in neighbours),
            )
    return roles


def rank_by_harm(
    candidates: Sequence[Candidate],
    harm_of: Callable[[Sequence[Candidate]], float],
    tolerance: float,
) -> list[Candidate]:
    """Set each candidate's harm, and return them with the most harmful first.

    Those with the largest local errors are tried singly. The rest are tried together, and a group
    that does harm is halved, since a mask or a cancellation can hide behind a small local error.
    """
    samples: dict[Hashable, list[Candidate]] = {}
    rest, tried = [], 0
    for each in sorted(candidates, key=lambda each: -each.local_error):
        kin = samples.setdefault(each.role, []) if each.is_ruined else []
        if len(kin) >= _SAMPLES_OF_A_ROLE:
            each.harm = min(other.harm for other in kin)
        elif tried < _TRIED_SINGLY or each.is_ruined:
            each.harm, tried = harm_of([each]), tried + 1
            kin.append(each)
        else:
            rest.append(each)
    _share_out_harm(rest, harm_of, tolerance / 4)
    return sorted(candidates, key=lambda each: -each.harm)


def _share_out_harm(
    candidates: list[Candidate], harm_of: Callable[[Sequence[Candidate]], float], harmless: float
) -> None:
    """Halve the most harmful group of these again and again, and give each member its share."""
    groups: list[tuple[float, int, list[Candidate]]] = []
    halves, trials = [candidates] * bool(candidates), 0
    while halves:
        for group in halves:
            harm, trials = harm_of(group), trials + 1
            for each in group:
                each.harm = harm / math.sqrt(len(group))
            if len(group) > 1 and harm > harmless:
                heapq.heappush(groups, (-harm, trials, group))
        worst = heapq.heappop(groups)[2] if groups and trials < _MOST_GROUP_TRIALS else []
        halves = [worst[: len(worst) // 2], worst[len(worst) // 2 :]] if worst else []
