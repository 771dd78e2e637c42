"""Inputs for a run: from files, or seeded to suit their use."""

from __future__ import annotations

import math
import os
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from graphscope.compiler.inputs import checked_input
from graphscope.ir.errors import GraphscopeError, suggestion
from graphscope.ir.facts import PerItem
from graphscope.ir.files import whole_file
from graphscope.ir.graph import Graph
from graphscope.ir.names import printable
from graphscope.ir.records import Op
from graphscope.ir.types import Array, is_tensor, numpy_dtype
from graphscope.workspace.array_files import read_arrays, read_tensor

_RESHAPING = {"Cast", "Expand", "Flatten", "Identity", "Reshape", "Slice", "Squeeze", "Unsqueeze"}
_NOT_IN_NPY = re.compile(r"bfloat16|float[468]_|u?int[24]$")
_ITEM = re.compile(r"^(.*)\[\d+\]$")
MAX_SEEDED_ELEMENTS = 1 << 28
TRIALS = 3


def required_inputs(graph: Graph) -> list[Op]:
    return [op for op in graph.inputs() if "default" not in op.attrs]


def read_feeds(graph: Graph, specs: Sequence[str], *, typed: bool = True) -> dict[str, Any]:
    """Each spec is an .npz, an .npy, `NAME=FILE`, or an ONNX `test_data_set_N` folder.
    Without `typed`, the graph's input types are yet to change, so they are not checked."""
    feeds: dict[str, Any] = {}
    origins: dict[str, Path] = {}
    known = dict.fromkeys(op.name for op in graph.inputs())
    for spec in specs:
        name, _, file = ("", "", spec) if os.path.exists(spec) else spec.rpartition("=")
        path = Path(file)
        found = _read_folder(graph, path) if os.path.isdir(path) else read_arrays(path)
        if name or "" in found:
            if name not in found and len(found) != 1:
                raise GraphscopeError(
                    f"{path}: it holds {len(found)} arrays, and none is {name!r}."
                )
            data = found[name] if name in found else next(iter(found.values()))
            found = {name or _only_input(graph, path): data}
        for key in found:
            if key not in known and _ITEM.sub(r"\1", key) not in known:
                raise GraphscopeError(
                    f"{path}: {graph._source.name} has no input named {key!r}; "
                    f"{suggestion(key, known)}"
                )
        feeds |= found
        origins |= dict.fromkeys(found, path)
    feeds = _as_declared(graph, feeds)
    for op in (op for op in graph.inputs() if typed and op.name in origins):
        value, data = graph.value(op.outputs[0]), feeds[op.name]
        if getattr(data, "dtype", "") != "uint8":  # a device may take bytes for any input
            checked_input(f"{origins[op.name]}: input {op.name!r}", value, data)
    return feeds


def files_of(specs: Sequence[str]) -> list[Path]:
    return [Path(text) for spec in specs for text in (spec, spec.rpartition("=")[2])]


def flattened(results: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """An .npz holds only arrays, so a sequence becomes y[0], y[1], ... and a map y[key]."""
    for key, data in results.items():
        name = f"{prefix}[{key}]" if prefix else key
        if isinstance(data, list | dict):
            yield from flattened(data if isinstance(data, dict) else dict(enumerate(data)), name)
        elif data is not None:
            yield name, np.asarray(data)


def save_arrays(arrays: Mapping[str, Any], path: Path) -> None:
    """np.savez takes the names as keywords, and so cannot save an output called `file`."""
    with whole_file(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            if array.dtype == object:
                array = array.astype(str)
            elif array.dtype.isbuiltin != 1 and array.dtype.kind != "U":
                array = array.astype(np.float32)  # .npy has no bfloat16 or float8
            if len(entry_name := f"{printable(name)}.npy".encode()) > 0xFFFF:
                raise GraphscopeError(f"{path}: the name {name[:40]!r}… is too long for an .npz.")
            with archive.open(entry_name.decode(), "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, array, allow_pickle=False)


def _as_declared(graph: Graph, arrays: dict[str, Any]) -> dict[str, Any]:
    """Undo what `run -o` does for an .npz: x[0], x[1] for a sequence, float32 for bfloat16."""
    dtypes = {op.name: graph.value(op.outputs[0]).dtype or "" for op in graph.inputs()}
    feeds: dict[str, Any] = {}
    for name, array in sorted(arrays.items(), key=lambda item: (len(item[0]), item[0])):
        item = _ITEM.match(name)
        if (
            item
            and name not in dtypes
            and item[1] not in arrays
            and "seq(" in dtypes.get(item[1], "")
        ):
            feeds.setdefault(item[1], []).append(array)
        elif array.dtype == np.float32 and _NOT_IN_NPY.match(dtypes.get(name, "")):
            feeds[name] = array.astype(numpy_dtype(dtypes[name]))
        else:
            feeds[name] = array
    return feeds


def seeded_feeds(graph: Graph, trial: int = 0, free_size: int = 0) -> dict[str, Any]:
    """Some faults need an exact 0, a window of negatives, a second item, a mask that hides
    something or the other branch, which the later trials have."""
    random = np.random.RandomState(trial)
    values = ((op, graph.value(op.outputs[0])) for op in required_inputs(graph))
    wanted = (op for op, value in values if graph.is_used(value) or value.shape is not None)
    declared = (graph.value(each.outputs[0]).shape for each in graph.inputs())
    batches = {shape[0] for shape in declared if shape and isinstance(shape[0], str)}
    shapes = [(op, _seeded_shape(graph, op, batches, trial, free_size)) for op in wanted]
    # Even an empty array cannot be made with other sizes that large.
    counts = {op.name: math.prod(filter(None, shape)) for op, shape in shapes}
    if (total := sum(counts.values())) > MAX_SEEDED_ELEMENTS:
        raise GraphscopeError(
            f"{graph._source.name}: with {max(counts, key=counts.__getitem__)!r}, the inputs have "
            f"{total:,} elements, too many to seed, so give them with --inputs."
        )
    return {op.name: _seeded(graph, op, shape, random, trial) for op, shape in shapes}


def _only_input(graph: Graph, path: Path) -> str:
    names = [op.name for op in required_inputs(graph)]
    if len(names) != 1:
        listed = ", ".join(names) or "none"
        raise GraphscopeError(f"{path}: write NAME=FILE to say which input it is (of {listed}).")
    return names[0]


def _read_folder(graph: Graph, folder: Path) -> dict[str, Array]:
    known = {op.name for op in graph.inputs()}
    feeds: dict[str, Array] = {}
    by_position = [op.name for op in required_inputs(graph)]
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


def _seeded_shape(graph: Graph, op: Op, batches: set[str], trial: int, free_size: int) -> list[int]:
    value = graph.value(op.outputs[0])
    if value.dtype is None or not is_tensor(value.dtype) or value.shape is None:
        raise GraphscopeError(
            f"{graph._source.name}: input {op.name!r} is not a tensor of known type and rank, "
            "so give it with --inputs."
        )
    # A batch of one; an image large enough for five halvings; a short sequence.
    free_size = free_size or (64 if len(value.shape) == 4 else 16)
    shape = [
        d if isinstance(d, int) else free_size if n and d not in batches else 1 + (trial == 1)
        for n, d in enumerate(value.shape)
    ]
    if per_item := graph.fact(op, PerItem):
        shape[0] = per_item.batch
    return shape


def _seeded(
    graph: Graph, op: Op, shape: list[int], random: np.random.RandomState, trial: int
) -> Array:
    value = graph.value(op.outputs[0])
    dtype = numpy_dtype(str(value.dtype))
    if value.dtype == "string":
        return np.full(shape, "a", object)
    if dtype.kind == "b" or "mask" in op.name.lower():
        ones = np.ones(shape, dtype)
        if trial == 1:  # the second half of each row, or a lone flag
            np.atleast_1d(ones)[..., (shape[-1] + 1) // 2 if ones.size > 1 else 0 :] = 0
        return ones
    if dtype.kind not in "iu":
        data = random.uniform(-1, 1, shape)
        harsher = (
            [data, 8 * data * (random.uniform(0, 1, shape) > 0.2), -abs(data)] if trial else [data]
        )
        return np.asarray(harsher[trial]).astype(dtype)
    limit = _index_limit(graph, value.id) or (256 if dtype.itemsize == 1 else 0)
    if not limit:  # perhaps a count or a size, for which 0 would do nothing
        return np.asarray(random.randint(1, 5, shape), dtype) if trial else np.ones(shape, dtype)
    return np.asarray(random.randint(0, min(limit, np.iinfo(dtype).max + 1), shape), dtype)


def _index_limit(graph: Graph, value: int) -> int | None:
    """The size of the smallest table that the value picks from."""
    limits, queue = [], [value]
    for each in queue:
        for reader in graph.readers(each):
            if reader.kind in _RESHAPING and reader.inputs[0] == each and reader.outputs[0]:
                queue.append(reader.outputs[0])
            elif reader.kind in ("Gather", "GatherElements") and reader.inputs[1:] == (each,):
                table, axis = graph.value(reader.inputs[0]).shape or (), reader.attr("axis", 0)
                size = table[axis] if -len(table) <= axis < len(table) else None
                limits.append(size if isinstance(size, int) else 1)
    return min(limits, default=None)
