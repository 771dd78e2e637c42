"""What a model file says of where each op comes from: its module, class and source line."""

from __future__ import annotations

import re
from dataclasses import dataclass

from graphscope.formats.onnx.torch_metadata import MalformedMetadata, read_source_module
from graphscope.ir.facts import SourceLayer, SourceModule
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.ir.steps import CodeLocation

Scopes = tuple[tuple[str, str], ...]  # each module's name and class, from the model itself inwards

MAX_DEPTH = 32
_TOP = (("", ""),)
_FUSED_SUFFIX = re.compile(r"/\w*Fusion\w*/.*")  # ONNX Runtime adds this to an op's own name
_INDEX = re.compile(r"(?<![^._])[0-9]+(?![^.])")


@dataclass(frozen=True, slots=True)
class Origin:
    """The module that an op belongs to, and the line of source that made it, as far as known."""

    scopes: Scopes = ()
    source: CodeLocation | None = None

    @property
    def module(self) -> str | None:
        """The module's dotted path: empty at the top of the model, and None if unknown."""
        return ".".join(name for name, _ in self.scopes[1:]) if self.scopes else None

    @property
    def module_class(self) -> str | None:
        """The name of the module's class, if the file has it."""
        return (self.scopes and self.scopes[-1][1]) or None


def path_pattern(path: str) -> str:
    """A module's path with `*` for each index, which its repeats share: `layer.*.attention`."""
    return _INDEX.sub("*", path)


def read_origins(graph: Graph) -> dict[int, Origin]:
    """Read each computing op's origin, by op id: from its metadata, or else from its names."""
    ops = [op for op in graph.store.ops.values() if op.computes]
    layers = {op.id: layer.name for op in ops if (layer := graph.fact(op, SourceLayer))}
    # Caffe's `conv1` is the main layer of the group that holds `conv1/bn`.
    groups = {name.rpartition("/")[0] for name in layers.values()}
    noted = {op.id: found for op in ops if (found := _source_module(graph, op))}
    origins = {}
    for op in ops:
        name, note = layers.get(op.id, op.name), noted.get(op.id, SourceModule())
        scopes = note.scopes[:MAX_DEPTH] or scopes_in_name(name + "/" * (name in groups))
        if not scopes and op.id not in layers and (result := next(filter(None, op.outputs), None)):
            scopes = scopes_in_name(graph.value(result).name)  # a fused op's result keeps its path
        origins[op.id] = Origin(scopes, CodeLocation(note.file, note.line) if note.file else None)
    return origins


def _source_module(graph: Graph, op: Op) -> SourceModule | None:
    """What torch noted on an op. One that a rewrite made has only its inherited metadata."""
    try:
        return graph.fact(op, SourceModule) or read_source_module(op.source_metadata)
    except MalformedMetadata as error:
        return error.rest


def scopes_in_name(name: str) -> Scopes:
    """The modules that a name such as `/encoder/layer.4/Add` lies in; none if it has no path."""
    if "/" not in name:
        return ()
    name = _FUSED_SUFFIX.sub("", name.partition(";")[0])  # TensorFlow joins fused ops' names
    if "/" not in name:
        return ()
    parts: list[str] = []
    for part in name.split("/", MAX_DEPTH)[:-1]:
        if part.startswith("__module"):  # OpenVINO's import of TorchScript gives the whole path
            parts = re.findall(r"[^.]+(?:\.[0-9]+\b)*", part)[1:MAX_DEPTH]
        elif parts and part.isdigit():
            parts[-1] += f".{part}"
        elif parts and part.startswith(f"{parts[-1]}."):  # TorchScript's /layer1/layer1.0/
            parts.append(part.removeprefix(f"{parts[-1]}."))
        elif part and "::" not in part:
            parts.append(part)
    return _TOP + tuple((part, "") for part in parts)
