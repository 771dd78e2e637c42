"""Describes FX nodes as plain data, and finds which have changed."""

from __future__ import annotations

import functools
import inspect
import operator
import re
from collections.abc import Iterator, Mapping
from dataclasses import astuple
from typing import Any

import torch

from graphscope.external.inductor.events import Node
from graphscope.formats.pytorch.origins import parse_frames, short_path, source_module
from graphscope.ir.facts import SourceModule
from graphscope.ir.records import CONSTANT, INPUT, OUTPUT

_SCALARS = {torch.SymInt: "int64", torch.SymFloat: "float64", torch.SymBool: "bool"}
_ACCESS = re.compile(r"getattr\(|\._(?:modules|parameters|buffers)(?=\[)|['\")\]]")
_MAX_TEXT = 80  # of an attribute that is some other object


class GraphWatcher:
    """Remembers a graph's nodes by name, so that it can say what has changed since it looked."""

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self._calls: dict[str, tuple[Any, Any, Any]] = {}  # each node's target, args and kwargs
        self._ports: dict[str, tuple[str, int]] = {}  # of each `getitem` that is no node

    def is_unchanged(self, node: Any) -> bool:
        """Whether the node is as it was. FX makes new `args` at each change, so this is quick."""
        target, args, kwargs = self._calls.get(node.name, (None, None, None))
        return node.target is target and node.args is args and node.kwargs is kwargs

    def look(self, graph: Any) -> tuple[list[Node], list[str]]:
        """Return the nodes that are new or changed, and the names of those that are gone."""
        changed, stale, present = [], set[str](), set[str]()
        for node in graph.nodes:
            if node.name in stale or not self.is_unchanged(node):
                self._calls[node.name] = node.target, node.args, node.kwargs
                port = self._port_of(node)
                if port != self._ports.pop(node.name, None):
                    stale.update(user.name for user in node.users)
                if port:
                    self._ports[node.name] = port
                    continue
                for new in self._describe(node):
                    if (old := self.nodes.get(new.name)) is None or old[:4] != new[:4]:
                        changed.append(new)
                        self.nodes[new.name] = new
            if node.op == "output":
                present.update(name for name, _ in _outputs(node))
            elif node.name not in self._ports:
                present.add(node.name)
        removed = [name for name in self.nodes if name not in present]
        for name in removed:
            del self.nodes[name]
        return changed, removed

    def _port_of(self, node: Any) -> tuple[str, int] | None:
        """The node and the result that this one picks, if that is all that it does."""
        if node.target is operator.getitem and isinstance(node.args[0], torch.fx.Node):
            source, index = node.args
            has_several = isinstance(_example(source), list | tuple)
            if has_several and isinstance(index, int) and source.name not in self._ports:
                return source.name, index
        return None

    def _describe(self, node: Any) -> Iterator[Node]:
        """Describe a node; or each of the graph's outputs, if it is the node that lists them."""
        if node.op == "output":
            for name, result in _outputs(node):
                yield Node(name, OUTPUT, [self._operand(result)], {}, [], label=name.lstrip("#"))
            return
        example = _example(node)
        types = list(map(_type, example if isinstance(example, list | tuple) else [example]))
        if node.op in ("placeholder", "get_attr"):
            kind = CONSTANT if node.op == "get_attr" or _is_weight(node) else INPUT
            index = getattr(node.meta.get("desc"), "idx", None)
            place = "" if index is None else str(index)
            yield Node(node.name, kind, [], {}, types[:1], None, input_label(node), place)
            return
        operands: list[tuple[str, int]] = []
        torch.fx.map_arg(
            (node.args, node.kwargs), lambda each: operands.append(self._operand(each))
        )
        origin, parents = origin_in(node.meta), node.meta.get("from_node")
        traced_from = parents[-1].name if parents else ""
        fields = astuple(origin) if origin else None
        yield Node(
            node.name, kind_of(node), operands, _attributes(node), types, fields, "", traced_from
        )

    def _operand(self, node: Any) -> tuple[str, int]:
        return self._ports.get(node.name, (node.name, 0))


def _outputs(node: Any) -> Iterator[tuple[str, Any]]:
    """A name that no node can have for each of the graph's results, with its node."""
    for index, result in enumerate(torch.utils._pytree.tree_leaves(node.args)):
        if isinstance(result, torch.fx.Node):
            yield f"#output_{index}" if index else "#output", result


def kind_of(node: Any) -> str:
    """A node's target by name: `aten.add.Tensor`, or `linear` in Dynamo's graph."""
    if isinstance(node.target, str | torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        return str(node.target)
    return str(getattr(node.target, "__name__", type(node.target).__name__))


def updates_list(node: Any) -> bool:
    """Whether it is a foreach op in place, which returns its list in Inductor but not in eager."""
    return re.match(r"aten\._foreach_\w+_\.", kind_of(node)) is not None


def origin_in(meta: Mapping[str, Any]) -> SourceModule | None:
    """The module and line in a node's notes. A backward node has those of its forward node."""
    stack = meta.get("nn_module_stack") or meta.get("fwd_nn_module_stack") or {}
    return _origin(tuple(map(tuple, stack.values())), meta.get("stack_trace") or "")


@functools.cache
def _origin(modules: tuple[tuple[str, Any], ...], traceback: str) -> SourceModule | None:
    if not (frames := parse_frames(traceback) or ()) and not modules:
        return None
    paths = [_attribute_path(path) for path, _ in modules] or [""]
    classes = [c if isinstance(c, str) else f"{c.__module__}.{c.__name__}" for _, c in modules]
    return source_module(paths, classes or [""], frames)


def _attribute_path(source: str) -> str:
    """Write Dynamo's `L['self']._modules['a'][0]` as `a.0`."""
    parts = re.split(r"[.\[]|, ", _ACCESS.sub("", source))
    parts = parts[1:] if parts[0] in ("L", "G") else parts
    return ".".join(parts[parts[:1] == ["self"] :])


def input_label(node: Any) -> str:
    """The script's own name for an input of Dynamo's graph, or else the node's."""
    source = getattr(node.meta.get("grapharg"), "source", None)
    name = getattr(source, "name", "")
    name = name() if callable(name) else name
    return _attribute_path(name) if name and "(" not in name.replace("getattr(", "") else node.name


def _is_weight(node: Any) -> bool:
    is_member = re.search("_(parameters|buffers)_", node.name) is not None
    return is_member or isinstance(_example(node), torch.nn.Parameter)


def _example(node: Any) -> Any:
    """The fake value that torch has noted for a node's result."""
    return node.meta.get("val", node.meta.get("example_value"))


def _type(value: Any) -> tuple[str | None, list[int | str] | None]:
    """A fake value's dtype and shape. Reading a symbolic size as text adds no guard."""
    if not isinstance(value, torch.Tensor) or value.is_nested:
        return (_SCALARS[type(value)], []) if type(value) in _SCALARS else (None, None)
    sizes = map(str, value.shape)
    return str(value.dtype).removeprefix("torch."), [int(s) if s.isdigit() else s for s in sizes]


def _attributes(node: Any) -> dict[str, Any]:
    """The arguments that are not just nodes, under their names where the op has a schema."""
    schema = getattr(node.target, "_schema", None)
    names = dict(enumerate(each.name for each in schema.arguments)) if schema else {}
    named = {names.get(n, f"arg{n}"): value for n, value in enumerate(node.args)} | node.kwargs
    return {name: _plain(value) for name, value in named.items() if not _is_operands(value)}


def _is_operands(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(map(_is_operands, value))
    return value is None or isinstance(value, torch.fx.Node)


def _plain(value: Any) -> Any:
    """An argument as a number, a string or a list of those."""
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if type(value) in (bool, int, str) or (type(value) is float and value == value):
        return value
    if isinstance(value, slice):
        return ":".join(
            "" if each is None else str(each) for each in (value.start, value.stop, value.step)
        ).removesuffix(":")
    text = getattr(value, "__name__", None) or str(value)
    return re.sub(r" at 0x\w+", "", text).removeprefix("torch.")[:_MAX_TEXT]


def code_location(function: Any) -> tuple[str, int] | None:
    """The file and line of a function, with no folder of this machine."""
    code = getattr(inspect.unwrap(getattr(function, "func", function)), "__code__", None)
    return (short_path(code.co_filename), code.co_firstlineno) if code else None
