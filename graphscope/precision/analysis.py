"""The analysis of a conversion: its error and, if that is too much, the culprit and a cure."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from graphscope.base.errors import GraphscopeError, WeightsError, brief_error
from graphscope.base.progress import report_progress
from graphscope.base.wording import plural
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.numerics.op_by_op import OpByOp
from graphscope.numerics.probe import Feeds
from graphscope.numerics.tolerance import Tolerance
from graphscope.precision.causes import Cause, changed_constant, find_cause
from graphscope.precision.conversions import DEFAULT_TOLERANCE, Conversion
from graphscope.precision.encodings import Encoding, convert_floats, quantised_encodings
from graphscope.precision.keep_search import KeepSearch, KeepTrial
from graphscope.precision.mending import mend
from graphscope.precision.mixed_run import AlignedPair, Ends, MixedPrecisionRun
from graphscope.precision.model_runner import ModelRunner
from graphscope.precision.output_error import OutputError, OutputJudge
from graphscope.precision.ranking import Candidate, find_candidates, rank_by_harm
from graphscope.precision.units import Unaligned

_LARGEST_UNIT = 0.5  # of a model's ops; with more in one unit, the models are not aligned
_SMALL_MODEL = 12  # ops
_MOST_CAUSES = 64


@dataclass(frozen=True)
class Limits:
    """The error that is allowed: relative for each output, or else for each element."""

    tolerance: float | None = None
    elementwise: Tolerance | None = None


class ConversionAnalysis:
    """Judges a conversion on some sets of inputs, as a device would compute it.

    Making one measures the error. `explain_failure` then fills in the rest, and what it has found
    stands if it is interrupted. Each of `runs` is a set of inputs with the original's outputs.
    """

    def __init__(
        self,
        models: tuple[OpByOp, OpByOp],
        ends: Ends,
        conversion: Conversion,
        runs: Sequence[tuple[Feeds, dict[str, Any]]],
        limits: Limits,
    ) -> None:
        self.original, self.converted = models
        self.ends, self.conversion, self.limits = ends, conversion, limits
        self.tolerance = (
            DEFAULT_TOLERANCE[conversion.format] if limits.tolerance is None else limits.tolerance
        )
        judged = []
        for feeds, expected in runs:
            judge = self.judge_for(expected)
            judged.append(
                (feeds, judge, self.run_as_converted(self.converted.run, feeds, expected))
            )
        judged.sort(key=lambda each: (each[1].passes(each[2]), -each[1].worst(each[2]).error))
        self._sets = [(feeds, judge) for feeds, judge, _ in judged]  # the worst first
        self.feeds, self.judge, self.results = judged[0]
        self.worst: OutputError = self.judge.worst(self.results)
        self.passes = self.judge.passes(self.results)
        self.unaligned = ""  # why nothing more can be said
        self.ranking: list[Candidate] = []
        self.causes: dict[Candidate, Cause] = {}
        self.harmless: list[tuple[Op, Cause]] = []
        self.trade: list[KeepTrial] = []
        self.safer: KeepTrial | None = None  # a set completed over repeated modules
        self._search: KeepSearch | None = None
        self._is_completed = False

    @property
    def set_count(self) -> int:
        return len(self._sets)

    def judge_for(self, expected: dict[str, Any]) -> OutputJudge:
        """A judge of results against these outputs of the original."""
        return OutputJudge(self.original.graph, expected, self.tolerance, self.limits.elementwise)

    def run_as_converted(
        self, run: Callable[[Feeds], Any], feeds: Feeds, like: dict[str, Any]
    ) -> dict[str, Any]:
        """Run a model with the converted one's inputs and outputs, as if it had the original's."""
        graph, given = (
            self.converted.graph,
            {self.ends.inputs.get(k, k): x for k, x in feeds.items()},
        )
        encoded = {}
        for op in (op for op in graph.inputs() if op.name in given):
            value, data = graph.value(op.outputs[0]), given[op.name]
            is_float = isinstance(data, np.ndarray) and "float" in data.dtype.name
            encoding = (is_float and self._encodings.get(value.id)) or Encoding(str(value.dtype))
            encoded[op.name] = encoding.encode(data)
        results = run(encoded)
        dtypes = {
            name: getattr(getattr(y, "dtype", None), "name", None) for name, y in like.items()
        }
        return {
            k: convert_floats(results[self.ends.outputs[k]], dtype) for k, dtype in dtypes.items()
        }

    @cached_property
    def _encodings(self) -> dict[int, Encoding]:
        return quantised_encodings(self.converted.graph)

    @cached_property
    def pair(self) -> AlignedPair:
        """The two models, aligned on the worst inputs. Raises a GraphscopeError if that fails."""
        pair = AlignedPair(
            ModelRunner(self.original), ModelRunner(self.converted), self.ends, self.feeds
        )
        size = len(pair.original.order)
        largest = max(
            (
                sum(op.outputs[0] in pair.original.varying for op in unit.original)
                for unit in pair.units.values()
            ),
            default=0,
        )
        if size > _SMALL_MODEL and largest > _LARGEST_UNIT * size:
            raise Unaligned(f"no tensor inside {largest:,} of its {size:,} ops has a twin")
        return pair

    @cached_property
    def candidates(self) -> list[Candidate]:
        """The ops that the conversion has changed, in the model's order."""
        return find_candidates(self.pair.first)

    def explain_failure(self) -> None:
        """Rank the ops by their harm, find a set to keep, and name the causes."""
        report_progress("aligning the two models")
        try:
            mixed, candidates = self.pair.first, self.candidates
        except WeightsError:
            raise
        except GraphscopeError as error:
            self.unaligned = brief_error(error)
            return
        tried = 0

        def harm_of(some: Sequence[Candidate]) -> float:
            nonlocal tried
            report_progress(
                f"ranking {plural(len(candidates), 'op')} by harm: trial {(tried := tried + 1)}"
            )
            return self.judge.worst(mixed.run({each.op.id for each in some}, with_ends=False)).error

        def try_keeping(kept: Collection[Candidate]) -> tuple[float, bool]:
            best = f"; {len(self.keep.kept):,} will do" if self.keep else ""
            report_progress(f"trying to keep {plural(len(kept), 'op')}{best}")
            return self._try_keeping(kept)

        self.ranking = rank_by_harm(candidates, harm_of, self.tolerance)
        self._name_causes(self.ranking[:5])
        self._search = KeepSearch(self.ranking, try_keeping)
        self._search.search()
        self._name_causes(self.keep.kept if self.keep else ())
        self._consider_repeats()
        if self.keep is None or self.culprit is None or not self._is_out_of_range:
            self.trade = self._search.trade()
        self._find_harmless()

    @cached_property
    def _mixed_runs(self) -> list[MixedPrecisionRun]:
        return [
            self.pair.first,
            *(MixedPrecisionRun(self.pair, feeds) for feeds, _ in self._sets[1:]),
        ]

    def _try_keeping(self, kept: Collection[Candidate]) -> tuple[float, bool]:
        """The error with these kept, and whether that passes. It stops at a set that fails."""
        converted, error = {each.op.id for each in self.candidates if each not in kept}, 0.0
        for mixed, (_, judge) in zip(self._mixed_runs, self._sets, strict=True):
            results = mixed.run(converted, with_ends=True)
            error = max(error, judge.worst(results).error)
            if not judge.passes(results):
                return error, False
        return error, True

    def _name_causes(self, candidates: Sequence[Candidate]) -> None:
        """Find the causes of the first of these in the model, and of the most harmful."""
        earliest = [each for each in self.candidates if each in set(candidates)]
        for each in dict.fromkeys([*candidates[:5], *earliest[:_MOST_CAUSES]]):
            if each not in self.causes:
                self.causes[each] = find_cause(self.pair.first, each, self.conversion)

    def _consider_repeats(self) -> None:
        """Where numbers leave the format's range, try the same ops of all repeated modules too."""
        assert self._search is not None
        if (
            self._is_out_of_range
            and self.keep
            and (trial := self._search.completed())
            and trial.passes
        ):
            # Where most of the repeats need it, the others will on other inputs.
            is_needed = 2 * len(self.keep.kept) >= len(trial.kept)
            self._is_completed, self.safer = is_needed or trial.error < self.keep.error / 2, trial

    def _find_harmless(self) -> None:
        """Note constants that changed a great deal, in ops that need not be kept."""
        kept = set(self.keep.kept) if self.keep else set(self.candidates)
        for each in self.candidates if self.conversion.method == "float" else ():
            graph = self.original.graph
            has_scalar = any(v and (t := graph.constant(v)) and t.size == 1 for v in each.op.inputs)
            if has_scalar and each not in kept and len(self.harmless) < 2:
                cause = changed_constant(self.pair.first, each.own_units[0])
                if cause and cause.kind not in {c.kind for _, c in self.harmless}:
                    self.harmless.append((each.op, cause))

    @property
    def keep(self) -> KeepTrial | None:
        """The set of ops to keep, as far as one has been found."""
        best = self._search.best if self._search else None
        return self.safer if self._is_completed else best

    @property
    def kept_ops(self) -> list[Op]:
        """The original's ops that are to be kept, in its order, with those fused with them."""
        return self.ops_of(self.keep.kept if self.keep else ())

    def ops_of(self, candidates: Sequence[Candidate]) -> list[Op]:
        """The ops of some candidates that handle floats, in the model's order."""
        graph, ops = self.original.graph, {op.id: op for each in candidates for op in each.ops}
        floats = [
            op
            for op in ops.values()
            if any("float" in str(t.dtype) for t in graph.types((*op.inputs, *op.outputs)))
        ]
        return self.pair.original.in_order(floats) if floats else []

    @property
    def culprit(self) -> Candidate | None:
        """The first kept op to leave the format's range by itself, or else the most harmful."""
        kept = set(self.keep.kept) if self.keep else set(self.ranking[:5])
        named = [each for each in self.ranking if each in kept and each in self.causes]
        first = (
            (each for each in self.candidates if each in kept and each in self.causes)
            if named
            else iter(())
        )
        out_of_range = (
            each for each in first if self.causes[each].kind in ("overflow", "underflow")
        )
        return next(
            (each for each in out_of_range if not self.causes[each].is_victim),
            named[0] if named else None,
        )

    @property
    def cause(self) -> Cause | None:
        """The culprit's cause."""
        return self.causes[culprit] if (culprit := self.culprit) else None

    @property
    def _is_out_of_range(self) -> bool:
        return self.cause is not None and self.cause.kind in ("overflow", "underflow")

    def mended(self) -> Graph:
        """The converted model with the kept ops in the original precision."""
        if self.keep is None:
            return self.converted.graph
        kept = {each.op.id for each in self.keep.kept}
        return mend(self.pair, kept, {each.op.id for each in self.candidates} - kept)

    def error_of(self, other: OpByOp) -> tuple[float, bool]:
        """The error of another model with the converted one's ends, and whether it passes."""
        results = [
            (judge, self.run_as_converted(other.run, feeds, dict(judge.expected)))
            for feeds, judge in self._sets
        ]
        return max(j.worst(y).error for j, y in results), all(j.passes(y) for j, y in results)

    def error_on_other_inputs(self, feeds: Feeds) -> float | None:
        """The error with the kept ops on inputs that the search has not seen, if they run."""
        with suppress(GraphscopeError):
            mixed = MixedPrecisionRun(self.pair, feeds)
            kept = set(self.keep.kept if self.keep else ())
            results = mixed.run(
                {each.op.id for each in self.candidates if each not in kept}, with_ends=True
            )
            return self.judge_for(mixed.run((), with_ends=False)).worst(results).error
        return None
