"""Trials of one wrong call: running a snapshot in place of the kernels, or compiling again."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch

from graphscope.external.inductor.child.compilation import (
    Compilation,
    FxSnapshot,
    GraphLog,
    Overrides,
)
from graphscope.external.inductor.child.judge import Judge, Wrong
from graphscope.external.inductor.child.nodes import updates_list
from graphscope.external.inductor.child.session import SESSION
from graphscope.external.inductor.child.workarounds import temporarily
from graphscope.external.inductor.events import Progress


class Trials:
    """Each trial returns True if the results are wrong, False if right, None if it cannot run."""

    def __init__(self, compilation: Compilation, judge: Judge) -> None:
        self.compilation, self.judge = compilation, judge
        self.last_wrong: Wrong | None = None

    def compile(self, changes: Overrides, doing: str, judge: Judge | None = None) -> bool | None:
        """Compile the graph with changes. Another `judge` brings a graph and a call of its own."""
        SESSION.send(Progress(doing))
        judge, recompile = judge or self.judge, self.compilation.recompile

        def compile_and_run() -> Any:
            assert recompile is not None
            with temporarily(changes.statements):
                with judge.call.modes():
                    trial = recompile(judge.source, judge.call.fresh_arguments(), changes)
                assert trial.run is not None
                return judge.run(trial.run)

        return self._is_wrong(judge, compile_and_run)

    def interpret(self, snapshots: Mapping[GraphLog, FxSnapshot]) -> bool | None:
        """Run these snapshots eagerly, each in place of its graph's generated code."""
        return self._is_wrong(self.judge, lambda: self.run_snapshots(snapshots))

    def run_snapshots(
        self,
        snapshots: Mapping[GraphLog, FxSnapshot],
        watch: Callable[[str, Any], object] | None = None,
    ) -> Any:
        """Return the results of `interpret`. `watch` is given each node's name and value."""
        interpreters = {log: _Interpreter(each, watch) for log, each in snapshots.items()}
        if not snapshots[self.compilation.forward].is_aten:
            return self.judge.run(interpreters[self.compilation.forward].run)
        assert self.compilation.run is not None
        with _in_place_of_kernels(interpreters):
            return self.judge.run(self.compilation.run)

    def _is_wrong(self, judge: Judge, run: Callable[[], Any]) -> bool | None:
        try:
            results = run()
        except Exception:
            return None
        self.last_wrong = judge.find_wrong(results)
        return self.last_wrong is not None


class _Interpreter(torch.fx.Interpreter):  # type: ignore[misc]
    """Runs a snapshot node by node."""

    def __init__(self, snapshot: FxSnapshot, watch: Callable[[str, Any], object] | None) -> None:
        super().__init__(snapshot.module, graph=snapshot.graph)
        self._watch = watch

    def run_node(self, node: Any) -> Any:
        value = super().run_node(node)
        if updates_list(node):
            value = self.map_nodes_to_values(node.args[0], node)
        if self._watch is not None:
            self._watch(node.name, value)
        return value


@contextmanager
def _in_place_of_kernels(interpreters: Mapping[GraphLog, _Interpreter]) -> Iterator[None]:
    """Have the compiled function call these, inside its own wrappers for autograd and aliases."""
    kernels = {log: log.output.current_callable for log in interpreters}
    try:
        for log, interpreter in interpreters.items():
            log.output.current_callable = interpreter.boxed_run
        yield
    finally:
        for log, function in kernels.items():
            log.output.current_callable = function
