"""The default fusion strategy, which makes one pass over the ops."""

from __future__ import annotations

from graphscope.passes.fusion.merger import Merger

# Growing cannot remove a detour through another backend, shrink an island or lift a veto.
_PERMANENT_REFUSALS = ("cycle", "island-too-large", "vetoed")


def fuse_in_one_pass(merger: Merger) -> None:
    """Try once to merge each op, in order, with each island that feeds it."""
    refused: set[tuple[int, int]] = set()
    for number in range(1, len(merger.assigned) + 1):
        island, feeders = merger.add(number)
        for feeder, via in feeders.items():
            consumer = island.live()
            pair = (feeder.number, consumer.number)
            if feeder.can_join(consumer) and pair not in refused:
                refusal = merger.attempt(feeder, consumer, via, merger.objection(feeder, consumer))
                if refusal is not None and refusal.code in _PERMANENT_REFUSALS:
                    refused.add(pair)
