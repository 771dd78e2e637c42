"""Cuts a wrong graph down to a few ops, and writes them as a script that needs only torch."""

from __future__ import annotations

import time
from typing import Any

from graphscope.base.bisection import bisect_first_bad, minimise
from graphscope.external.inductor.child.compilation import Overrides
from graphscope.external.inductor.child.judge import Wrong
from graphscope.external.inductor.child.repro import write_repro
from graphscope.external.inductor.child.session import SESSION
from graphscope.external.inductor.child.slices import computing_nodes, cut
from graphscope.external.inductor.child.trials import Trials
from graphscope.external.inductor.events import Reduced

_SECONDS = 240  # after which no more trials are begun


def reduce_graph(trials: Trials, wrong: Wrong, cure: Overrides | None) -> None:
    """Send a script for each smaller set of nodes that is still wrong, and that `cure` mends."""
    deadline = time.monotonic() + _SECONDS

    def is_wrong(nodes: list[Any]) -> bool:
        if not nodes or time.monotonic() > deadline:
            return False
        try:
            part = cut(trials.judge, nodes)
        except Exception:  # they do not run by themselves
            return False
        doing = f"trying {len(nodes)} ops"
        if not trials.compile(Overrides(), doing, part) or (found := trials.last_wrong) is None:
            return False
        if found.symptom != wrong.symptom or (
            cure and trials.compile(cure, doing, part) is not False
        ):
            return False
        SESSION.send(Reduced(len(nodes), write_repro(part, found, trials.compilation.settings)))
        return True

    if is_wrong(nodes := computing_nodes(trials.judge.source)):
        nodes = nodes[: bisect_first_bad(range(1, len(nodes) + 1), lambda n: is_wrong(nodes[:n]))]
        nodes = nodes[-bisect_first_bad(range(1, len(nodes) + 1), lambda n: is_wrong(nodes[-n:])) :]
        minimise(nodes, is_wrong)
