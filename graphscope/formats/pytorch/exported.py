"""Reads a program that `torch.export.save` wrote, for viewing, with no torch."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from graphscope.base.errors import reraise
from graphscope.base.limits import MAX_NESTING, MAX_OPS, op_limit_message
from graphscope.formats.builder import GraphBuilder
from graphscope.formats.pytorch.archive import DTYPES, MALFORMED, Archive, tensor_type
from graphscope.formats.pytorch.origins import MAX_NOTE_CHARACTERS, parse_frames, source_module
from graphscope.ir.facts import SourceModule
from graphscope.ir.graph import Graph, Source
from graphscope.ir.names import Namer
from graphscope.ir.records import CONSTANT, INPUT, OUTPUT, OWN_DOMAIN, ROOT, Body, Model
from graphscope.ir.types import Type
from graphscope.ops.dialects import FX_DOMAIN

_Json = Mapping[str, Any]
_SCALAR_TYPES = {"sym_int": "int64", "sym_float": "float64", "sym_bool": "bool"}
_ENUMS = {
    "as_scalar_type": DTYPES,
    "as_memory_format": dict(
        enumerate(("contiguous", "channels_last", "channels_last_3d", "preserve"), 1)
    ),
    "as_layout": {7: "strided"},
}
_WEIGHT_NAMES = {
    "parameter": "parameter_name",
    "buffer": "buffer_name",
    "tensor_constant": "tensor_constant_name",
}


def read_exported_program(path: Path) -> Graph:
    """Read a `.pt2` file's graph. Its weights are read on demand."""
    archive = Archive(path)
    data = archive.read(archive.graphs[0])
    reader = _Reader(Source(path.name, hashlib.sha256(data).hexdigest(), (path,)), archive)
    if len(archive.graphs) > 1:
        reader.warn(f"it holds {len(archive.graphs)} programs, and this is {archive.graphs[0]}")
    with reraise(f"{path}: {archive.graphs[0]} is malformed", OverflowError, *MALFORMED):
        reader.read_program(json.loads(data))
    return reader.graph


class _Reader(GraphBuilder):
    """Builds a graph with an op for each node. A `getitem` is one of a node's results already."""

    def __init__(self, source: Source, archive: Archive) -> None:
        super().__init__(source)
        self._archive, self._names = archive, Namer()

    def read_program(self, program: _Json) -> None:
        module, weights = program["graph_module"], {}
        notes = (("torch", str(program.get("torch_version"))),)
        self.graph.store.write("model", ROOT, Model(((FX_DOMAIN, 1),), 0, notes))
        for kind, spec in map(_variant, module["signature"]["input_specs"]):
            if kind in _WEIGHT_NAMES:
                weights[spec["arg"]["name"]] = str(spec[_WEIGHT_NAMES[kind]])
        self._read_graph(module["graph"], ROOT, weights, depth=0)

    def _read_graph(self, graph: _Json, body: int, weights: Mapping[str, str], depth: int) -> None:
        """Read a graph into a body. `weights` gives the stored tensor for some of its inputs."""
        if depth > MAX_NESTING:
            raise self.error(f"its graphs nest more than {MAX_NESTING} deep")
        if len(self.graph.store.ops) + len(graph["nodes"]) + len(graph["inputs"]) > MAX_OPS:
            raise self.error(op_limit_message())
        types = {name: tensor_type(meta) for name, meta in graph["tensor_values"].items()}
        for kind, dtype in _SCALAR_TYPES.items():
            types |= dict.fromkeys(graph.get(f"{kind}_values", ()), Type(dtype, ()))
        values: dict[str, int] = {}

        def define(name: str) -> int:
            values[name] = self.write_new_value(name, types.get(name, Type())).id
            return values[name]

        def use(name: str) -> int:
            if name not in values:
                raise self.error(f"{name} is read, but nothing before that writes it")
            return values[name]

        for name in _value_names(graph["inputs"]):
            data = self._archive.weight(weights[name], types[name]) if name in weights else None
            kind, attrs = (INPUT, {}) if data is None else (CONSTANT, {"value": data})
            self.write_op(
                weights.get(name, name), kind, OWN_DOMAIN, (), [define(name)], attrs, body=body
            )
        for node in graph["nodes"]:
            arguments = {
                str(each["name"]) or f"arg{n}": each["arg"] for n, each in enumerate(node["inputs"])
            }
            operands = list(map(use, _value_names(list(arguments.values()))))
            results = list(_value_names(node["outputs"]))
            attrs, bodies = {}, []
            for key, argument in arguments.items():
                if "as_graph" in argument:
                    bodies.append((key, inner := next(self.ids)))
                    self.graph.store.write(
                        "body", inner, Body(inner, str(argument["as_graph"]["name"]))
                    )
                    self._read_graph(argument["as_graph"]["graph"], inner, {}, depth + 1)
                elif (value := _attribute(argument)) is not None:
                    attrs[key] = value
            kind = node["target"].removeprefix("torch.ops.")
            name = self._names.unique(str(node.get("name") or next(iter(results), kind)))
            outputs = list(map(define, results or [name]))  # an assertion has no result
            op = self.write_op(
                name, kind, FX_DOMAIN, operands, outputs, attrs, body=body, bodies=tuple(bodies)
            )
            if origin := _origin(node.get("metadata", {})):
                self.write_fact(op, origin)
        for name in _value_names(graph["outputs"]):
            self.write_op(name, OUTPUT, OWN_DOMAIN, [use(name)], (), {}, body=body)


def _variant(union: _Json) -> tuple[str, Any]:
    """The tag and the content of one of the schema's unions."""
    ((tag, content),) = union.items()
    return tag, content


def _value_names(argument: Any) -> Iterator[str]:
    """The names of the values in an argument, or in a list of them."""
    if isinstance(argument, list):
        for each in argument:
            yield from _value_names(each)
    elif isinstance(argument, dict) and "as_graph" not in argument:
        for key, content in argument.items():
            if key in ("name", "as_name") and isinstance(content, str):
                yield from filter(None, [content])
            else:
                yield from _value_names(content)


def _attribute(argument: _Json) -> Any:
    """An argument as an attribute; None if it is absent, or is only operands."""
    tag, content = _variant(argument)
    if tag == "as_none" or "tensor" in tag or tag in ("as_sym_int", "as_sym_float", "as_sym_bool"):
        return None
    if tag in _ENUMS:
        return _ENUMS[tag].get(content, str(content))
    if tag == "as_device":
        return str(content["type"])
    return _plain(content, is_float="float" in tag)


def _plain(content: Any, *, is_float: bool) -> Any:
    """JSON as an attribute's value. An infinite float is stored as a string."""
    if isinstance(content, list):
        return tuple(_plain(each, is_float=is_float) for each in content)
    if isinstance(content, dict):
        items = _plain(list(content.values()), is_float=False)
        return items[0] if len(items) == 1 else items
    if isinstance(content, int) and content.bit_length() > 64:
        raise ValueError("a number is too large")
    return float(content) if is_float else content


def _origin(metadata: _Json) -> SourceModule | None:
    """A node's modules, which are noted as `key,path,class;…`, and its line."""
    stack = metadata.get("nn_module_stack", "")[:MAX_NOTE_CHARACTERS].split(";")
    modules = [fields for each in stack if len(fields := each.split(",")) == 3]
    frames = parse_frames(metadata.get("stack_trace", "")) or ()
    return source_module([each[1] for each in modules], [each[2] for each in modules], frames)
