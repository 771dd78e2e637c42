"""Reads `--inputs`, and matches the arrays in its files to a model's inputs."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from graphscope.base.errors import GraphscopeError, GraphscopeWarning, did_you_mean
from graphscope.base.wording import plural
from graphscope.compiler.inputs import convert_input
from graphscope.ir.binding import SizeBinding
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.types import Array
from graphscope.request.inputs.array_files import UNNAMED, JsonData, read_arrays, read_tensor
from graphscope.request.inputs.conversion import as_declared
from graphscope.request.inputs.image_files import ImageFile
from graphscope.trace.model import Trace
from graphscope.trace.query import size_binding

InputSpec: TypeAlias = str | Mapping[str, Any]  # a value of --inputs, or arrays by name
_SEQUENCE_ITEM = re.compile(r"(.*)\[(\d{1,9})\]", re.DOTALL)  # as `run -o` names it


def read_feeds(graph: Graph, specs: Sequence[InputSpec]) -> dict[str, Any]:
    """Read inputs by name, in the model's dtypes. Whatever is converted or left out is warned of.

    Each spec is a file, `NAME=FILE`, or an ONNX `test_data_set_N` folder.
    """
    feeds = {}
    for op, path, data in match_inputs(graph, specs):
        value = graph.value(op.outputs[0])
        if isinstance(data, ImageFile):
            data = data.array_for(graph, op)
        feeds[op.name] = data = as_declared(data, value, f"{path}: input {op.name!r}")
        if getattr(data, "dtype", "") != "uint8":  # a device may take bytes for any input
            convert_input(f"{path}: input {op.name!r}", value, data)
    return feeds


def match_inputs(graph: Graph, specs: Sequence[InputSpec]) -> list[tuple[Op, Path, Any]]:
    """Find each input that the specs give, with its file and its data as yet unconverted."""
    inputs = {op.name: op for op in graph.inputs()}
    given: dict[str, tuple[Op, Path, Any]] = {}
    spare: dict[str, Path] = {}
    for spec in specs:
        arrays: Mapping[str, Any]
        if isinstance(spec, str):
            name, path = _split(spec, inputs)
            arrays = _read_folder(graph, path) if os.path.isdir(path) else read_arrays(path)
        else:
            name, path, arrays = "", Path("inputs"), {k: _as_data(x) for k, x in spec.items()}
        arrays = _gather_sequences(graph, _name_arrays(graph, arrays, name, path))
        unknown = [key for key in arrays if key not in inputs]
        if unknown and len(unknown) == len(arrays):
            raise _no_such_input(graph, path, unknown[0], inputs)
        spare |= dict.fromkeys(unknown, path)
        given |= {key: (inputs[key], path, data) for key, data in arrays.items() if key in inputs}
    _check_spare(graph, spare, given)
    return list(given.values())


def _as_data(given: Any) -> Any:
    """What a caller gave for an input, as the reader of a file would have given it."""
    if isinstance(given, list) and given and all(isinstance(x, np.ndarray) for x in given):
        return given  # a sequence
    return np.asarray(given) if hasattr(given, "__array__") else JsonData(given)


def binding_for(trace: Trace, specs: Sequence[InputSpec]) -> SizeBinding:
    """Bind a trace's dynamic dimensions, to the sizes of the inputs that any specs give."""
    given = match_inputs(trace.first, specs) if specs else []
    return size_binding(trace, {op.name: getattr(data, "shape", ()) for op, _, data in given})


def possible_input_files(specs: Sequence[str]) -> list[Path]:
    """Every file that the specs could mean, whatever the model's inputs are called."""
    return [path for spec in specs for _, path in _readings(spec)]


def _readings(spec: str) -> list[tuple[str, Path]]:
    """Every way to split a spec into a name and a path, since both may hold a `=`."""
    signs = (place for place, char in enumerate(spec) if char == "=")
    return [("", Path(spec)), *((spec[:place], Path(spec[place + 1 :])) for place in signs)]


def _split(spec: str, names: Collection[str]) -> tuple[str, Path]:
    """Split a spec into a name and a path, preferring a file that exists, then a known name."""
    return max(_readings(spec), key=lambda each: (os.path.exists(each[1]), each[0] in names))


def _name_arrays(
    graph: Graph, arrays: Mapping[str, Any], name: str, path: Path
) -> Mapping[str, Any]:
    """Apply a spec's NAME, or name the arrays that their file does not."""
    if name:
        if name not in arrays and len(arrays) != 1:
            raise GraphscopeError(f"{path}: it holds {len(arrays)} arrays, and none is {name!r}.")
        return {name: arrays[name] if name in arrays else next(iter(arrays.values()))}
    positional = [UNNAMED] if UNNAMED in arrays else [f"arr_{n}" for n in range(len(arrays))]
    if not arrays or {*arrays} != {*positional} or any(op.name in arrays for op in graph.inputs()):
        return arrays
    names = [op.name for op in graph.required_inputs()]
    listed = ", ".join(names) or "none"
    if len(arrays) == 1 != len(names):
        raise GraphscopeError(f"{path}: write NAME=FILE to say which input it is (of {listed}).")
    if len(arrays) != len(names):
        raise GraphscopeError(
            f"{path}: it holds {len(arrays)} unnamed arrays for {plural(len(names), 'input')} "
            f"({listed}); name them, as in np.savez(file, NAME=array)."
        )
    if len(names) > 1:
        _warn(f"{path}: its arrays have no names, so they are taken in the order {listed}.")
    return {name: arrays[key] for name, key in zip(names, positional, strict=True)}


def _gather_sequences(graph: Graph, arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Turn x[0], x[1], ... into the list x, where that input is a sequence."""
    dtypes = {op.name: graph.value(op.outputs[0]).dtype or "" for op in graph.inputs()}
    gathered: dict[str, Any] = {}
    for name, data in sorted(arrays.items(), key=lambda item: (len(item[0]), item[0])):
        item = None if name in dtypes else _SEQUENCE_ITEM.fullmatch(name)
        if item and item[1] not in arrays and "seq(" in dtypes.get(item[1], ""):
            array = data.array(name) if isinstance(data, JsonData) else data
            gathered.setdefault(item[1], []).append(array)
        else:
            gathered[name] = data
    return gathered


def _check_spare(graph: Graph, spare: Mapping[str, Path], given: Collection[str]) -> None:
    """Warn of arrays that no input takes, or raise if a needed input is missing too."""
    if not spare:
        return
    needed = (op for op in graph.required_inputs() if graph.is_used(op.outputs[0]))
    missing = [
        op.name
        for op in needed
        if op.name not in given and "optional(" not in str(graph.value(op.outputs[0]).dtype)
    ]
    if missing:
        key = next(
            (key for key in spare if "did you mean" in did_you_mean(key, missing)), [*spare][0]
        )
        raise _no_such_input(graph, spare[key], key, missing)
    for path in dict.fromkeys(spare.values()):
        names = [repr(key) for key in spare if spare[key] == path]
        shown = ", ".join(names[:8]) + ", ..." * (len(names) > 8)
        _warn(f"{path}: {graph.source.name} has no input for {shown}, so that is left out.")


def _no_such_input(graph: Graph, path: Path, name: str, names: Collection[str]) -> GraphscopeError:
    """The error for an unknown input name, with the nearest of `names`."""
    where = graph.source.name
    return GraphscopeError(
        f"{path}: {where} has no input named {name!r}; {did_you_mean(name, names)}"
    )


def _warn(text: str) -> None:
    warnings.warn(text, GraphscopeWarning, stacklevel=1)


def _read_folder(graph: Graph, folder: Path) -> dict[str, Array]:
    """Read an ONNX `test_data_set_N` folder, by each tensor's name or else its position."""
    known = {op.name for op in graph.inputs()}
    feeds: dict[str, Array] = {}
    by_position = [op.name for op in graph.required_inputs()]
    while (path := folder / f"input_{len(feeds)}.pb").exists():
        name, array = read_tensor(path)
        if name not in known or name in feeds:
            if len(feeds) >= len(by_position) or by_position[len(feeds)] in feeds:
                raise GraphscopeError(f"{path}: the model has no input left for this tensor.")
            name = by_position[len(feeds)]
        feeds[name] = array
    if not feeds:
        raise GraphscopeError(f"{folder}: the folder has no input_0.pb.")
    return feeds
