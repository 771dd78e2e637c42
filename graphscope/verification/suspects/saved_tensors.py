"""Tensors that were saved elsewhere, as what `verify --against expected.npz` compares with."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from graphscope.base.errors import GraphscopeError
from graphscope.base.wording import plural
from graphscope.external.inferred_trace import TraceBuilder
from graphscope.ir.graph import Graph
from graphscope.ir.records import OUTPUT, OWN_DOMAIN, ROOT, Op
from graphscope.ir.types import Array
from graphscope.modules.origins import read_origins
from graphscope.numerics.probe import Feeds
from graphscope.numerics.tolerance import Difference, compare, relative_error
from graphscope.request.inputs.array_files import read_arrays
from graphscope.request.inputs.matching import InputSpec
from graphscope.text.spans import join_first
from graphscope.trace.model import Trace
from graphscope.verification.case import ReproCase
from graphscope.verification.finding import Finding, Suspect
from graphscope.verification.reference import (
    ModelRun,
    Reference,
    ReferenceRun,
    VerifySettings,
    probe_reference,
)


def holds_tensors(source: object) -> bool:
    """Whether what a model is verified against is arrays, or a file of them, and not a model."""
    is_file = isinstance(source, str) and Path(source).suffix.lower() in (".npz", ".npy")
    return is_file or isinstance(source, Mapping)


class SavedTensors:
    """The arrays of a file: a model's outputs, and perhaps its inputs and inner tensors."""

    def __init__(self, source: str | Mapping[str, Any]) -> None:
        self.path = Path(source if isinstance(source, str) else "against")
        given = read_arrays(self.path) if isinstance(source, str) else source
        self.arrays = {k: np.asarray(x) for k, x in given.items() if hasattr(x, "__array__")}

    def input_specs(self, graph: Graph) -> list[InputSpec]:
        """The inputs among these arrays. Raises unless it has all that are needed."""
        needed = [op.name for op in graph.required_inputs() if graph.is_used(op.outputs[0])]
        if missing := [name for name in needed if name not in self.arrays]:
            raise GraphscopeError(
                f"{self.path}: it lacks the input {missing[0]!r}, so give the inputs from which "
                "these tensors were computed with --inputs."
            )
        return [{op.name: self.arrays[op.name] for op in graph.inputs() if op.name in self.arrays}]


class SavedTensorsSuspect(Suspect):
    """Finds where a model first departs from tensors that PyTorch or a device gave.

    `compared` is the model with only the outputs that the file has, and `settings` suit the file.
    """

    has_kernels = True

    def __init__(
        self, graph: Graph, saved: SavedTensors, feeds: Feeds, settings: VerifySettings
    ) -> None:
        self._graph, self._feeds, self._file = graph, feeds, saved.path.name
        self._arrays = {k: x for k, x in saved.arrays.items() if k not in feeds}
        self.title, self.sources = graph.source.name, [*graph.source.files, saved.path]
        self.standard = f"as {self._file} has"
        is_half = any(x.dtype == np.float16 for x in self._arrays.values())
        self.settings = replace(
            settings, keeps_types=False, precision="float16" if is_half else "float32"
        )
        self._outputs = self._match_outputs()
        values = {op.name: graph.value(op.inputs[0]).id for op in graph.outputs()}
        judged = {name: values[name] for name in self._outputs} or dict([*self._inner.items()][-1:])
        if not self._arrays:
            raise GraphscopeError(
                f"{saved.path}: it holds only inputs of {self.title}, and no results."
            )
        if not judged:
            raise GraphscopeError(
                f"{saved.path}: none of its arrays ({join_first(list(self._arrays), 4)}) is an "
                f"output of {self.title} ({join_first(list(values), 4)}), a tensor or a module."
            )
        self.compared = _with_outputs(graph, judged)
        if unsaved := [name for name in values if name not in self._outputs]:
            self.notes = [f"{self._file} has nothing for these outputs: {join_first(unsaved, 4)}."]

    def _match_outputs(self) -> dict[str, str]:
        """The key of each output's array: its name; or else by position, or by a unique shape."""
        names = [op.name for op in self._graph.outputs()]
        found = {name: name for name in names if name in self._arrays}
        unnamed, spare = (
            [n for n in names if n not in found],
            [k for k in self._arrays if k not in found],
        )
        spare = [key for key in spare if key not in self._candidates] if unnamed else []
        if len(spare) == len(unnamed):
            return found | dict(zip(unnamed, spare, strict=True))
        outputs = Reference(self._graph, self.settings).run(self._feeds).outputs if spare else {}
        for name in unnamed if spare else ():
            fitting = [key for key in spare if self._arrays[key].shape == np.shape(outputs[name])]
            if len(fitting) == 1 and fitting[0] not in found.values():
                found[name] = fitting[0]
        return found

    @cached_property
    def _candidates(self) -> dict[str, list[int]]:
        """The values that each key may mean: a value's or an op's name, or what leaves a module."""
        graph, found = self._graph, dict[str, list[int]]()
        origins = read_origins(graph)
        paths = {op.id: set(_enclosing(origins[op.id].module)) for op in graph.ops(ROOT)}
        for op in graph.ops(ROOT):
            for value in filter(None, op.outputs):
                readers = (
                    paths.get(graph.outermost(each).id, set()) for each in graph.readers(value)
                )
                left = paths[op.id] - set.intersection(paths[op.id], *readers)
                for key in self._arrays.keys() & {graph.value(value).name, op.name, *left}:
                    found.setdefault(key, []).append(value)
        return found

    @cached_property
    def _inner(self) -> dict[str, int]:
        """The value of each inner tensor in the file, in the model's order, inner modules first."""
        wanted = {k: v for k, v in self._candidates.items() if k not in self._outputs.values()}
        values = {value for each in wanted.values() for value in each}
        data = probe_reference(self._graph, values, self._feeds, self.settings)
        chosen = {}
        for key, candidates in wanted.items():
            saved = self._arrays[key]
            if fitting := [v for v in candidates if np.shape(data[v]) == saved.shape]:
                chosen[key] = min(reversed(fitting), key=lambda v: relative_error(data[v], saved))  # noqa: B023
        order = {v: n for n, op in enumerate(self._graph.ops(ROOT)) for v in op.outputs}
        return dict(sorted(chosen.items(), key=lambda item: (order[item[1]], -item[0].count("."))))

    def load(self, reference: Reference) -> ModelRun:
        return lambda _: self._saved_for(reference.graph)

    def _saved_for(self, graph: Graph) -> dict[str, Array]:
        """The file's array for each output of a graph."""
        return {
            op.name: self._arrays[self._outputs.get(op.name, op.name)] for op in graph.outputs()
        }

    def blame(self, finding: Finding, baseline: ReferenceRun) -> None:
        """Name the first inner tensor that differs, and the ops since the last that agree."""
        finding.difference = self._turned_round(finding.difference, baseline)
        finding.culprit_kind = "tensor"
        if not self._inner:
            finding.cause = (
                f"{self._file} has no inner tensors; save each module's output under its path, and "
                "the first that differs is named"
            )
            return
        inner = Reference(_with_outputs(self._graph, self._inner), baseline.reference.settings)
        run, saved = inner.run(self._feeds), self.load(inner)
        found = {key: run.judge(saved, key) for key in self._inner}
        agreeing = {self._inner[key] for key, difference in found.items() if difference is None}
        # One that differs before a tensor that agrees was saved at another point, as after an
        # in-place ReLU.
        settled = {v for op in self._upstream(agreeing, ()) for v in op.outputs}
        first = next((k for k, v in self._inner.items() if found[k] and v not in settled), None)
        count = f"{list(found.values()).count(None):,} of {plural(len(found), 'inner tensor')}"
        if first is None or (difference := found[first]) is None:
            ends = [
                op.inputs[0]
                for op in baseline.graph.outputs()
                if op.name == finding.difference.output
            ]
            finding.cause = f"it comes after the last of the saved tensors; {count} agree"
        else:
            ends, finding.culprits = [self._inner[first]], [first]
            finding.cause = f"{self._turned_round(difference, run).text}; {count} agree"
        finding.ops = self._upstream(ends, settled)[::-1]

    def _turned_round(self, difference: Difference, run: ReferenceRun) -> Difference:
        """Word a difference so that the model is what is wrong, and the file what is expected."""
        name = str(difference.output)
        computed, saved = run.outputs[name], self._saved_for(run.graph)[name]
        saved = saved.astype(computed.dtype) if isinstance(computed, np.ndarray) else saved
        turned = compare(name, computed, saved, run.reference.tolerance(name)) or difference
        return replace(
            turned, text=f"{turned.text} as in {self._file}", rounding=difference.rounding
        )

    def _upstream(self, values: Any, known: Any) -> list[Op]:
        """The ops that compute `values` from the `known` ones and the inputs, in order."""
        needed, found = set(values), []
        for op in reversed(self._graph.ops(ROOT)):
            if any(value in needed and value not in known for value in op.outputs):
                found.append(op)
                needed.update(op.inputs)
        return found[::-1]

    @cached_property
    def trace(self) -> Trace:
        return TraceBuilder(self._graph).finish()

    def reduce(self, finding: Finding, baseline: ReferenceRun) -> None:
        """Leave the case unset: what made the tensors cannot be run again."""

    def reproduces(self, finding: Finding, case: ReproCase) -> Difference | None:
        return None

    def repro_source(self, case: ReproCase) -> tuple[str, Sequence[str]]:
        return "", ()


def _enclosing(module: str | None) -> Iterator[str]:
    """Yield the paths of a module and of those around it, each also without its first name.

    An export often wraps the model whose modules were hooked.
    """
    names = module.split(".") if module else []
    for end in range(1, len(names) + 1):
        yield from (".".join(names[start:end]) for start in range(min(2, end)))


def _with_outputs(graph: Graph, values: Mapping[str, int]) -> Graph:
    """A copy of a graph whose outputs are these values, by name."""
    copy, first_id = graph.copy(), graph.store.first_free_id()
    for op in graph.outputs():
        copy.store.write("op", op.id, None)
    for rank, (name, value) in enumerate(values.items()):
        output = Op(first_id + rank, name, OUTPUT, OWN_DOMAIN, inputs=(value,), rank=rank)
        copy.store.write("op", output.id, output)
    return copy
