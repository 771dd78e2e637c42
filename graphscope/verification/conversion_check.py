"""Verifying a model's conversion to a narrower format, which `graphscope.precision` analyses."""

from __future__ import annotations

import glob
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from graphscope.backends.hosts import HOSTS
from graphscope.base.errors import GraphscopeError, WeightsError
from graphscope.base.name_globs import globs_for
from graphscope.compiler.devices import has_own_precision
from graphscope.compiler.inputs import bind_inputs
from graphscope.external.compiler_process import ExternalCompilerFailed
from graphscope.ir.graph import Graph
from graphscope.numerics.feeds import read_feeds_widening_uint8
from graphscope.numerics.probe import Feeds
from graphscope.numerics.tolerance import Difference, Tolerance, compare
from graphscope.precision.analysis import ConversionAnalysis, Limits
from graphscope.precision.conversions import Conversion, detect_conversion
from graphscope.precision.device_twin import device_twin
from graphscope.precision.mixed_run import Ends
from graphscope.precision.verdict import ConversionVerdict, UsualRun, percent
from graphscope.request.inputs.matching import InputSpec
from graphscope.request.inputs.seeded import seeded_feeds
from graphscope.request.sources import save
from graphscope.verification.finding import Finding
from graphscope.verification.input_sets import run_on_seeded_inputs
from graphscope.verification.reference import Reference, ReferenceRun, VerifySettings
from graphscope.verification.setup import Setup
from graphscope.verification.suspects.own_compiler import OwnCompilerSuspect
from graphscope.verification.suspects.second_model import SecondModelSuspect

# With the usual range, since a wider one would be clipped by any sound calibration.
_SEEDED_TRIALS = (3, 5)


class ConversionCheck:
    """The check of a second model that is a conversion, or of the twin that a device implies."""

    def __init__(
        self,
        setup: Setup,
        twin: Graph,
        conversion: Conversion,
        ends: Ends,
        inputs: Sequence[InputSpec],
    ) -> None:
        self._setup, self._settings = setup, setup.reference.settings
        runs = list(self._reference_runs(inputs))
        sets = [(run.feeds, _determined_outputs(run)) for run in runs]
        models = setup.reference.ops, Reference(twin, self._settings).ops
        analysis = ConversionAnalysis(models, ends, conversion, sets, _limits(self._settings))
        self.baseline = next(run for run in runs if run.feeds is analysis.feeds)
        self.verdict = ConversionVerdict(
            analysis, setup.suspect.title, is_seeded=setup.feeds is None and bool(runs[0].feeds)
        )

    @classmethod
    def of_second_model(cls, setup: Setup, inputs: Sequence[InputSpec]) -> ConversionCheck | None:
        """Measure the second model, if it is a conversion and gives outputs of the right shapes."""
        suspect, graph = setup.suspect, setup.reference.graph
        if not isinstance(suspect, SecondModelSuspect) or not isinstance(suspect.other, Graph):
            return None
        if (conversion := detect_conversion(graph, suspect.other)) is None:
            return None
        try:
            check = cls(setup, suspect.other, conversion, suspect.ends(), inputs)
            check._run_as_usual(
                "ONNX Runtime's CPU provider",
                "computes these ops in float32",
                suspect.load_unmapped(setup.reference),
            )
        except WeightsError:
            raise
        except (GraphscopeError, ExternalCompilerFailed, KeyError):
            return None  # which the usual check puts into words
        analysis = check.verdict.analysis
        misfits = (
            compare(k, analysis.results[k], y, None) for k, y in analysis.judge.expected.items()
        )
        return None if any(misfits) else check

    @classmethod
    def of_device(cls, setup: Setup, inputs: Sequence[InputSpec]) -> ConversionCheck | None:
        """Measure the model as its float16 devices would compute it, if there are any."""
        suspect, graph = setup.suspect, setup.reference.graph
        if not isinstance(suspect, OwnCompilerSuspect):
            return None
        if not (
            devices := [each.name for each in suspect.pipeline.backends if has_own_precision(each)]
        ):
            return None
        ends = Ends({}, {op.name: op.name for op in graph.outputs()})
        with suppress(GraphscopeError):  # unfused, it may have an op that only the device can run
            twin = device_twin(suspect.graph, suspect.pipeline)
            check = cls(setup, twin, Conversion("float16", "float"), ends, inputs)
            check.verdict.title = " and ".join(devices)
            check._run_as_usual(
                "graphscope's own compilation", "fuses these ops", suspect.load(setup.reference)
            )
            return check
        return None

    def _reference_runs(self, inputs: Sequence[InputSpec]) -> Iterator[ReferenceRun]:
        """Run the original on each of the user's sets of inputs, or on a few seeded ones."""
        reference = self._setup.reference
        if self._setup.feeds is not None:
            yield from map(
                reference.run, _separate_sets(reference.graph, inputs) or [self._setup.feeds]
            )
            return
        first, size = run_on_seeded_inputs(reference)
        yield first
        for trial in _SEEDED_TRIALS if first.feeds else ():
            with suppress(GraphscopeError):
                yield reference.run(seeded_feeds(reference.graph, trial, size))

    def _run_as_usual(self, who: str, how_it_hides: str, run: Callable[[Feeds], Any]) -> None:
        """Note what the user would see who ran it in the usual way."""
        analysis = self.verdict.analysis
        results = analysis.run_as_converted(run, analysis.feeds, dict(analysis.judge.expected))
        self.verdict.usual_run = UsualRun(
            who,
            how_it_hides,
            analysis.judge.worst(results).error,
            analysis.judge.passes(results),
        )

    def explain_failure(self) -> None:
        """Search for the culprit and the ops to keep. If interrupted, the verdict says so."""
        verdict, analysis = self.verdict, self.verdict.analysis
        verdict.is_interrupted = True
        analysis.explain_failure()
        verdict.is_interrupted = False
        if analysis.keep and analysis.set_count == 1 and (mirrored := _mirrored(analysis.feeds)):
            verdict.mirrored_error = analysis.error_on_other_inputs(mirrored)
        if isinstance(self._setup.suspect, OwnCompilerSuspect):
            verdict.place_options = [shlex.quote(word) for word in self._placement()]

    def _placement(self) -> list[str]:
        """The options that move the kept ops to the host."""
        analysis = self.verdict.analysis
        kept = [op.name for op in analysis.kept_ops]
        globs = globs_for(kept, {op.name: op.name for op in analysis.original.graph.ops()})
        covered = set().union(*globs.values())
        names = [*globs, *(glob.escape(name) for name in kept if name not in covered)]
        return [word for name in names for word in ("--place", f"{name}={HOSTS[0].name}")]

    def finding(self) -> Finding | None:
        """The verdict as a finding, as far as the search has got; None if the conversion passes."""
        verdict, analysis = self.verdict, self.verdict.analysis
        if analysis.passes:
            return None
        name = analysis.worst.output
        found = compare(
            name, analysis.results[name], analysis.judge.expected[name], Tolerance(0, 0)
        )
        difference = replace(found or Difference("values", "", name), text=verdict.summary)
        finding = Finding(difference, [Path(verdict.title).name], "model")
        if culprit := analysis.culprit:
            others = [c for c in (analysis.keep.kept if analysis.keep else ()) if c is not culprit]
            finding.ops, finding.origins = (
                [getattr(c, key) for c in (culprit, *others)] for key in ("op", "origin")
            )
            finding.cause = f"{culprit.op.name} {analysis.causes[culprit].text}"
        if ops := analysis.kept_ops:
            finding.workarounds_in_python = [[analysis.conversion.converter_line(ops)]]
        if verdict.place_options:
            finding.pass_name, finding.workaround = "convert-precision", self._placement()
            finding.culprits = [finding.pass_name]
        return finding

    def write_mended(self, path: Path) -> None:
        """Write the converted model with the kept ops restored, once that has proved to pass."""
        verdict, analysis = self.verdict, self.verdict.analysis
        if not analysis.passes and analysis.keep is None:
            verdict.written = f"nothing to {path}, as no set of ops to keep was found"
            return
        try:
            graph = analysis.mended()
            error, passes = analysis.error_of(Reference(graph, self._settings).ops)
        except WeightsError:
            raise
        except GraphscopeError as failure:
            raise GraphscopeError(
                f"{path}: not written, as the original's ops do not run in the converted model "
                f"({str(failure).rstrip('.')}); give the list to its converter instead."
            ) from None
        save(graph, path)
        verdict.written = f"{path}, which is off by {percent(error)}" + ", and so still fails" * (
            not passes
        )
        if analysis.passes:
            verdict.written = (
                f"There was nothing to mend, so {path} is the converted model as it is."
            )


def _limits(settings: VerifySettings) -> Limits:
    """The error that the user allows. --rtol and --atol, if given, hold for each element."""
    if settings.rtol is None and settings.atol is None:
        return Limits(settings.tolerance)
    return Limits(
        settings.tolerance,
        Tolerance(1e-2 if settings.rtol is None else settings.rtol, settings.atol),
    )


def _determined_outputs(run: ReferenceRun) -> dict[str, Any]:
    """The outputs of a run that are not random."""
    return {name: y for name, y in run.outputs.items() if name not in run.leeway.random_outputs}


def _separate_sets(graph: Graph, inputs: Sequence[InputSpec]) -> list[dict[str, Any]]:
    """A set of inputs for each of several specs, if each has all that the model needs."""
    with suppress(GraphscopeError):
        sets = [read_feeds_widening_uint8(graph, [spec]) for spec in inputs if len(inputs) > 1]
        for feeds in sets:
            bind_inputs(graph, feeds)
        return sets
    return []


def _mirrored(feeds: Feeds) -> dict[str, Any] | None:
    """Inputs with each image mirrored and each sequence reversed; None if they have neither."""

    def axis_of(data: Any) -> int | None:
        rank = np.ndim(data) if isinstance(data, np.ndarray) else 0
        is_tokens = rank == 2 and data.dtype.kind in "iub"
        return 1 if is_tokens or rank == 3 else 2 if rank > 3 else None

    axes = {name: axis_of(data) for name, data in feeds.items()}
    if all(axis is None for axis in axes.values()):
        return None
    return {k: x if axes[k] is None else np.flip(x, axes[k]).copy() for k, x in feeds.items()}
