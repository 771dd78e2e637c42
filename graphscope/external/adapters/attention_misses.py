"""Finding out why `onnxruntime.transformers` did not fuse a block of attention.

Its fusions walk up from a norm along fixed paths of op types, and return at the first that fails.
"""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple, TypeAlias

from graphscope.external.adapters.base import patched

Miss: TypeAlias = tuple[str, str]  # the name of a block's Softmax, and why it was not fused
_MAX_DISTANCE = 10  # ops, from a block's Softmax down to the norm at which a fusion starts


class _FailedPath(NamedTuple):
    """A path of op types that a fusion looked for, and how far the model follows it."""

    wanted: Sequence[str]
    matched: Sequence[Any]  # nodes, from the one at which it starts
    found: Sequence[str]  # the types of the ops that stand where the next should

    def __str__(self) -> str:
        path = " ← ".join([self.matched[0].op_type, *self.wanted])
        start = " ← ".join(node.op_type for node in self.matched)
        return f"it looks for {path}, and the model has {start} ← {' or '.join(self.found)}"


@contextmanager
def recording_misses(fusion: Any, *, is_wanted: bool) -> Iterator[list[Miss]]:
    """Yield a list that fills with the blocks that a fusion of attention tries and leaves."""
    misses: list[Miss] = []
    name = type(fusion).__name__
    if not is_wanted or "Attention" not in name or "QOrdered" in name:
        yield misses
        return
    fuse = fusion.fuse

    def watched(node: Any, readers: Any, producers: Any) -> None:
        added = len(fusion.nodes_to_add)
        attempt = _Attempt(fusion, fuse)
        attempt.run(node, readers, producers)
        is_fused = any("Attention" in each.op_type for each in fusion.nodes_to_add[added:])
        if not is_fused and (softmax := _softmax_above(node, producers)):
            misses.append((softmax.name or softmax.output[0], attempt.reason()))

    with patched(fusion, "fuse", watched):
        yield misses


class _Attempt(logging.Handler):
    """One call of a fusion's `fuse`: what it logged, where it gave up, and what failed to match."""

    def __init__(self, fusion: Any, fuse: Any) -> None:
        super().__init__()
        self._model, self._fuse = fusion.model, fuse
        self._match = self._model.match_parent_path
        self._said, self._place = "", ""
        self._failed: list[_FailedPath] = []  # since the last path that matched
        self._claimed: list[Any] = []  # the nodes of the paths that did

    def run(self, node: Any, readers: Any, producers: Any) -> None:
        self._producers = producers
        logger = logging.getLogger(self._fuse.__module__)
        with (
            patched(self._model, "match_parent_path", self._watched_match),
            patched(logger, "handlers", [self]),
            patched(logger, "propagate", False),
            patched(logger, "isEnabledFor", lambda _: True),
        ):
            sys.setprofile(self._on_return)
            try:
                self._fuse(node, readers, producers)
            finally:
                sys.setprofile(None)

    def reason(self) -> str:
        """Say why it gave up: its own words, and the path that the model comes nearest to."""
        nearest = max(self._failed, key=lambda path: len(path.matched), default=None)
        said = (self._said.partition(": ")[2] or self._said).rstrip(".")
        nearest = nearest if "match" in said or not said else None  # it gave up for another reason
        parts = [part for part in (said, nearest and str(nearest)) if part]
        return f"{': '.join(parts) or 'the ops match, but a check declines them'} ({self._place})"

    def emit(self, record: logging.LogRecord) -> None:
        self._said = record.getMessage()

    def _on_return(self, frame: FrameType, event: str, _: object) -> None:
        if event == "return" and frame.f_code is self._fuse.__code__:
            self._place = f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"

    def _watched_match(
        self,
        node: Any,
        parent_op_types: Sequence[str],
        parent_input_index: Any = None,
        *more: Any,
        **named: Any,
    ) -> Any:
        result = self._match(node, parent_op_types, parent_input_index, *more, **named)
        if result is not None:
            self._failed.clear()
            self._claimed += result
            return result
        matched, indices = [node], parent_input_index or [None] * len(parent_op_types)
        for kind, index in zip(parent_op_types, indices, strict=True):
            names = matched[-1].input if index is None else matched[-1].input[index : index + 1]
            parents = [self._producers[name] for name in names if name in self._producers]
            # Of an Add's operands, the one that is not the scores is the mask.
            parents = [each for each in parents if each not in self._claimed] or parents
            if (parent := next((each for each in parents if each.op_type == kind), None)) is None:
                kinds = list(dict.fromkeys(each.op_type for each in parents))
                self._failed.append(
                    _FailedPath(parent_op_types, matched, kinds or ["a constant or an input"])
                )
                break
            matched.append(parent)
        return None


def _softmax_above(norm: Any, producers: Any) -> Any:
    """The nearest Softmax that a norm's operands come from with no other norm between, or None."""
    nodes = [norm]
    for _ in range(_MAX_DISTANCE):
        parents = {id(p): p for node in nodes for name in node.input if (p := producers.get(name))}
        nodes = [node for node in parents.values() if "Norm" not in node.op_type]
        if softmax := next((node for node in nodes if node.op_type == "Softmax"), None):
            return softmax
    return None
