"""The sets of seeded inputs that `verify` tries, each made to show another kind of fault."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from graphscope.base.errors import GraphscopeError, RunError
from graphscope.ir.binding import LARGER_SIZES, SizeBinding, declared_input_shapes, dim_names
from graphscope.ir.graph import Graph
from graphscope.ir.types import format_shape
from graphscope.numerics.probe import Feeds
from graphscope.numerics.tolerance import is_finite
from graphscope.request.inputs.seeded import is_mask, seeded_feeds, with_advice_on_inputs
from graphscope.text.spans import join_first
from graphscope.verification.reference import Reference, ReferenceRun

_SMALL, _ODD = "small, odd sizes", "odd or unequal sizes"  # the sets that have other sizes
_SMALL_SIZES = (9, 7, 5, 11)
_ODD_OFFSETS = (3, -3, 7, -5, 11, -1)


class InputSet(NamedTuple):
    """A run of the reference, and what is special about its inputs."""

    baseline: ReferenceRun
    text: str  # empty for the user's own
    has_other_sizes: bool = False


def run_on_seeded_inputs(reference: Reference) -> tuple[ReferenceRun, int]:
    """Run the reference on seeded inputs, enlarging dynamic dimensions until it succeeds.

    Returns the run and the size that worked, which is 0 for the usual ones.
    """
    failures: list[GraphscopeError] = []
    for size in (0, *LARGER_SIZES):
        try:
            return reference.run(seeded_feeds(reference.graph, 0, size)), size
        except GraphscopeError as error:
            if not failures and not isinstance(error, RunError):
                raise
            failures.append(error)
    raise with_advice_on_inputs(failures[0], reference.graph, reference.run)


def seeded_sets(reference: Reference) -> Iterator[InputSet]:
    """Run the reference on each set of inputs. A later one that it cannot take is left out."""
    first, size = run_on_seeded_inputs(reference)
    yield InputSet(first, "the values that `run` uses")
    for text, candidates in _later_sets(reference.graph, size) if first.feeds else ():
        for feeds in candidates:
            with suppress(GraphscopeError):
                later = _run_later_set(reference, feeds)
                yield InputSet(later, text, has_other_sizes=text in (_SMALL, _ODD))
                break


def _run_later_set(reference: Reference, feeds: Feeds) -> ReferenceRun:
    """Run the reference, and note the outputs for which these inputs make no sense."""
    run = reference.run(feeds)
    run.ignored = {name: True for name, y in run.outputs.items() if not is_finite(y)}
    graph = reference.graph
    given = (feeds[op.name] for op in graph.required_inputs() if is_mask(graph, op))
    masks = (x for x in given if np.ndim(x) == 2 and x.size)
    for padding in (mask == 0 for mask in masks if not mask[-1, 0]):
        # A causal model's first tokens then attend to nothing, and what they give means nothing.
        for name, y in run.outputs.items():
            if isinstance(y, np.ndarray) and y.ndim > 2 and name not in run.ignored:
                if y.shape[:2] == padding.shape:
                    run.ignored[name] = padding.reshape(*padding.shape, *[1] * (y.ndim - 2))
                elif y.ndim == 4 and y.shape[::2] == padding.shape:  # a cache of keys or values
                    run.ignored[name] = padding[:, None, :, None]
    return run


def _later_sets(graph: Graph, size: int) -> Iterator[tuple[str, Iterator[Feeds]]]:
    """Yield what each later set is for, and the ways to make it, the most telling first."""
    declared = declared_input_shapes(graph)
    uses = list(dim_names(declared))
    masks = [op.name for op in graph.required_inputs() if is_mask(graph, op)]
    has_batch = any(axis == 0 for _, axis, _ in uses)
    parts = ["a wider range with exact zeros", *["a batch of 2"] * has_batch]
    parts += ["masks padded on the right, false flags"] * bool(masks)
    yield ", ".join(parts), _made(graph, 1, [{}], size)
    yield "negative numbers", _made(graph, 2, [{}], size)
    if inner := {name: axis for name, axis, _ in reversed(uses) if axis}:
        # Kernels have paths of their own for what is narrower than a vector.
        small = [
            {name: _SMALL_SIZES[n % len(_SMALL_SIZES)] for n, name in enumerate(reversed(inner))},
            {name: _SMALL_SIZES[axis % len(_SMALL_SIZES)] for name, axis in inner.items()},
        ]
        yield _SMALL, _made(graph, 3, small, size)
    if uses:
        usual = SizeBinding.of(declared, other=size).sizes
        yield _ODD, _made(graph, 3, _other_sizes(uses, usual), size)
    if any(len(declared.get(name, ())) > 1 for name in masks):
        yield "masks padded on the left", _made(graph, 4, [{}], size)


def _made(
    graph: Graph, trial: int, choices: Sequence[Mapping[str, int]], size: int
) -> Iterator[dict[str, Any]]:
    """Make a trial's inputs with each choice of sizes in turn."""
    for sizes in choices:
        with suppress(GraphscopeError):  # they are too large
            yield seeded_feeds(graph, trial, size, sizes)


def _other_sizes(
    uses: Sequence[tuple[str, int, int]], usual: Mapping[str, int]
) -> list[dict[str, int]]:
    """Sizes for the dynamic dimensions: all different, then equal along each axis, then even."""
    axes = {name: axis for name, axis, _ in reversed(uses)}
    batches = {name for name, axis, _ in uses if axis == 0}
    inner = [name for name in usual if name not in batches]

    def odd(name: str, number: int) -> int:
        return usual[name] + _ODD_OFFSETS[number % len(_ODD_OFFSETS)]

    choices = [
        {name: odd(name, number) for number, name in enumerate(inner)},
        {name: odd(name, axes[name]) for name in inner},
        {name: usual[name] * (2 + axes[name] % 2) // 2 for name in inner},
    ]
    tried = [each | dict.fromkeys(batches, count) for each in choices for count in (3, 1)]
    return [each for n, each in enumerate(tried) if each not in (*tried[:n], usual)]


def describe_inputs(inputs: InputSet, checked: Sequence[InputSet]) -> str:
    """Say on which inputs a fault shows, and what must have run before."""
    baseline, parts = inputs.baseline, []
    if inputs.text:
        number = 1 + list(checked).index(inputs)
        parts.append(f"seeded set {number}, with {inputs.text}: {_shapes(baseline.feeds)}")
    if earlier := baseline.earlier_feeds:
        before = _shapes(earlier[0]) if len(earlier) == 1 else "the earlier sets"
        before = "the same inputs" if earlier[0] is baseline.feeds else before
        parts.append(f"only after the loaded model has run on {before}")
    return "; ".join(parts)


def _shapes(feeds: Feeds) -> str:
    return join_first([f"{name} {format_shape(np.shape(x))}" for name, x in feeds.items()], 3)
