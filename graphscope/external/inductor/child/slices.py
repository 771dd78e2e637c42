"""Cuts some nodes out of Dynamo's graph, as a graph of their own with eager's values for inputs."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import torch

from graphscope.external.inductor.child.calls import Call, copy_arguments
from graphscope.external.inductor.child.judge import Judge

_NO_OPS = ("placeholder", "get_attr", "output")


def computing_nodes(module: Any) -> list[Any]:
    """A graph's nodes, but for its inputs, constants and output."""
    return [node for node in module.graph.nodes if node.op not in _NO_OPS]


def cut(judge: Judge, kept: Collection[Any]) -> Judge:
    """The judge of a graph with only these nodes. Raises if they cannot run by themselves."""
    cutter = _Cutter(judge.source, set(kept))
    with judge.call.modes():
        cutter.run(*judge.call.fresh_arguments())
        call = Call(cutter.arguments, modes_of=judge.call)
    module = torch.fx.GraphModule(judge.source, cutter.part)
    labels = [node.name for node in cutter.part.find_nodes(op="placeholder")]
    return Judge(module, call, labels, gradients=judge.gradients)


class _Cutter(torch.fx.Interpreter):  # type: ignore[misc]
    """Runs the whole graph, and builds `part` and its `arguments` on the way."""

    def __init__(self, module: Any, kept: set[Any]) -> None:
        super().__init__(module)
        self.part, self.arguments = torch.fx.Graph(), list[Any]()
        self._kept, self._copies, self._outputs = kept, dict[Any, Any](), list[Any]()
        self._inputs: dict[int, tuple[Any, Any]] = {}  # by a tensor's id, the tensor and its node

    def run_node(self, node: Any) -> Any:
        if node in self._kept:
            copy = self._copies[node] = self.part.node_copy(node, self._operand)
            copy.meta.pop("example_value", None)
        elif node.op == "output":
            self.part.output(tuple(self._outputs))
        value = super().run_node(node)
        is_needed = not (node.users and self._kept.issuperset(node.users))
        if node in self._kept and is_needed and isinstance(value, torch.Tensor):
            self._outputs.append(self._copies[node])
        return value

    def _operand(self, node: Any) -> Any:
        """The part's node for an operand: its copy, or inputs for its tensors, or its value."""
        if node in self._copies:
            return self._copies[node]
        if isinstance(self.env[node], torch.nn.Module):  # a body
            return self._copies.setdefault(node, self.part.node_copy(node))
        return torch.fx.node.map_aggregate(self.env[node], lambda each: self._input(node, each))

    def _input(self, node: Any, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        if id(value) not in self._inputs:
            placeholders = self.part.find_nodes(op="placeholder")
            with (
                self.part.inserting_after(placeholders[-1])
                if placeholders
                else self.part.inserting_before()
            ):
                made = self.part.placeholder(_short_name(node.name))
            made.target = made.name
            self._inputs[id(value)] = value, made
            (copy,) = copy_arguments([value])
            self.arguments.append(copy if value.is_leaf else copy.clone())
        return self._inputs[id(value)][1]


def _short_name(name: str) -> str:
    """An input's name, without the words that Dynamo puts into it."""
    words = [
        word
        for word in name.split("_")
        if word not in ("", "l", "self", "modules", "parameters", "buffers")
    ]
    return "_".join(words[-3:]) or "x"
