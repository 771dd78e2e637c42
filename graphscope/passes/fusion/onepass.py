"""Each op in turn tries once to join each island that feeds it."""

from __future__ import annotations

from graphscope.passes.fusion.merger import Merger

# Growing cannot remove a detour through another backend, shrink an island or lift a veto.
_LASTING = ("cycle", "island-too-large", "vetoed")


def fuse_in_one_pass(merger: Merger) -> None:
    refused: set[tuple[int, int]] = set()
    for number in range(1, len(merger.assigned) + 1):
        island, feeders = merger.add(number)
        for feeder, wire in feeders.items():
            consumer = island.live()
            pair = (feeder.number, consumer.number)
            if feeder.can_join(consumer) and pair not in refused:
                refusal = merger.attempt(feeder, consumer, wire, merger.objection(feeder, consumer))
                if refusal is not None and refusal.code in _LASTING:
                    refused.add(pair)
