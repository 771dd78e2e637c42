"""Inputs for a run: from files, or seeded to suit their use."""

from __future__ import annotations

import math
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from graphscope.ir.errors import GraphscopeError, one_line
from graphscope.ir.facts import PerItem
from graphscope.ir.files import read_bytes, whole_file
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.types import Array, is_tensor, numpy_dtype

_RESHAPING = {"Cast", "Expand", "Flatten", "Identity", "Reshape", "Slice", "Squeeze", "Unsqueeze"}
_NOT_IN_NPY = re.compile(r"bfloat16|float[468]_|u?int[24]$")
MAX_SEEDED_ELEMENTS = 1 << 28
TRIALS = 3


def required_inputs(graph: Graph) -> list[Op]:
    return [op for op in graph.inputs() if "default" not in op.attrs]


def read_feeds(graph: Graph, specs: Sequence[str]) -> dict[str, Any]:
    """Each spec is an .npz, an .npy, `NAME=FILE`, or an ONNX `test_data_set_N` folder."""
    feeds: dict[str, Any] = {}
    for spec in specs:
        name, _, file = ("", "", spec) if Path(spec).exists() else spec.rpartition("=")
        path = Path(file)
        found = _read_folder(graph, path) if path.is_dir() else _read_file(path)
        if name or "" in found:
            if name not in found and len(found) != 1:
                raise GraphscopeError(
                    f"{path}: it holds {len(found)} arrays, and none is {name!r}."
                )
            data = found[name] if name in found else next(iter(found.values()))
            found = {name or _only_input(graph, path): data}
        feeds |= found
    return _as_declared(graph, feeds)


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
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, array, allow_pickle=False)


def _as_declared(graph: Graph, arrays: dict[str, Any]) -> dict[str, Any]:
    """Undo what `run -o` does for an .npz: x[0], x[1] for a sequence, float32 for bfloat16."""
    dtypes = {op.name: graph.value(op.outputs[0]).dtype or "" for op in graph.inputs()}
    feeds: dict[str, Any] = {}
    for name, array in sorted(arrays.items(), key=lambda item: (len(item[0]), item[0])):
        item = re.fullmatch(r"(.*)\[\d+\]", name)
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
    return {op.name: _seeded(graph, op, random, trial, free_size) for op in wanted}


def _only_input(graph: Graph, path: Path) -> str:
    names = [op.name for op in required_inputs(graph)]
    if len(names) != 1:
        listed = ", ".join(names) or "none"
        raise GraphscopeError(f"{path}: write NAME=FILE to say which input it is (of {listed}).")
    return names[0]


def _read_file(path: Path) -> dict[str, Array]:
    """An array with no name of its own has the key ""."""
    start = read_bytes(path, 6)
    if not start.startswith((b"PK", b"\x93NUMPY")):
        if path.suffix == ".pb":
            return {"": _read_tensor(path)[1]}
        raise GraphscopeError(f"{path}: this is not an .npz, .npy or .pb file.")
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            return {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, OSError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise GraphscopeError(f"{path}: cannot read its arrays ({one_line(error)}).") from None


def _read_folder(graph: Graph, folder: Path) -> dict[str, Array]:
    known = {op.name for op in graph.inputs()}
    feeds: dict[str, Array] = {}
    by_position = [op.name for op in required_inputs(graph)]
    while (path := folder / f"input_{len(feeds)}.pb").exists():
        name, array = _read_tensor(path)
        if name not in known or name in feeds:
            if len(feeds) >= len(by_position) or by_position[len(feeds)] in feeds:
                raise GraphscopeError(f"{path}: the model has no input left for this tensor.")
            name = by_position[len(feeds)]
        feeds[name] = array
    if not feeds:
        raise GraphscopeError(f"{folder}: the folder has no input_0.pb.")
    return feeds


def _read_tensor(path: Path) -> tuple[str, Array]:
    from onnx import TensorProto, numpy_helper

    data = read_bytes(path)
    try:
        tensor = TensorProto.FromString(data)
        return tensor.name, numpy_helper.to_array(tensor)
    except Exception as error:  # protobuf's DecodeError, or onnx's complaint about the content
        raise GraphscopeError(f"{path}: this is not an ONNX tensor ({one_line(error)}).") from None


def _seeded(
    graph: Graph, op: Op, random: np.random.RandomState, trial: int, free_size: int
) -> Array:
    value = graph.value(op.outputs[0])
    if value.dtype is None or not is_tensor(value.dtype) or value.shape is None:
        raise GraphscopeError(
            f"{graph._source.name}: input {op.name!r} is not a tensor of known type and rank, "
            "so give it with --inputs."
        )
    # A batch of one; an image large enough for five halvings; a short sequence.
    free_size = free_size or (64 if len(value.shape) == 4 else 16)
    shapes = (graph.value(each.outputs[0]).shape for each in graph.inputs())
    batches = {shape[0] for shape in shapes if shape and isinstance(shape[0], str)}
    shape = [
        d if isinstance(d, int) else free_size if n and d not in batches else 1 + (trial == 1)
        for n, d in enumerate(value.shape)
    ]
    if per_item := graph.fact(op, PerItem):
        shape[0] = per_item.batch
    if math.prod(shape) > MAX_SEEDED_ELEMENTS:
        raise GraphscopeError(
            f"{graph._source.name}: input {op.name!r} has {math.prod(shape):,} elements, too many "
            "to seed, so give it with --inputs."
        )
    dtype = numpy_dtype(value.dtype)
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
