"""One run of `verify`: from a suspect and its inputs to a finding, or to what was checked."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, suppress

from graphscope.base.errors import GraphscopeError, RunError
from graphscope.base.progress import progress_stage, report_progress
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op
from graphscope.modules.origins import Origin, read_origins
from graphscope.numerics.probe import Feeds
from graphscope.numerics.tolerance import Difference
from graphscope.precision.conversions import detect_conversion
from graphscope.request.command_line import command_for, is_spellable
from graphscope.request.inputs.matching import InputSpec
from graphscope.request.inputs.seeded import seeded_feeds
from graphscope.request.sources import Request
from graphscope.text.page import Page
from graphscope.trace.model import Trace
from graphscope.verification.conversion_check import ConversionCheck
from graphscope.verification.finding import Finding, Suspect
from graphscope.verification.input_sets import InputSet, describe_inputs, seeded_sets
from graphscope.verification.notes import (
    describe_coverage,
    describe_opinions,
    notes_on_agreement,
    quantisation_step,
)
from graphscope.verification.page import (
    explain_finding,
    explain_no_difference,
    explain_provider_share,
    provider_share,
    verdict_json,
)
from graphscope.verification.reference import ModelRun, Reference, ReferenceRun, VerifySettings
from graphscope.verification.second_opinion import Dispute, SecondOpinion
from graphscope.verification.setup import Against, Setup, set_up
from graphscope.verification.suspects.own_compiler import OwnCompilerSuspect
from graphscope.verification.suspects.second_model import SecondModelSuspect


class Verification(ExitStack):
    """Checks a compilation, a second model or saved tensors against the untouched model.

    Use it in a `with`, which ends the external compiler's process. `finding` holds what is known so
    far, even if `run` is interrupted.
    """

    suspect: Suspect
    baseline: ReferenceRun
    _loaded: ModelRun  # the suspect

    def __init__(
        self,
        request: Request,
        inputs: Sequence[InputSpec],
        against: Against,
        settings: VerifySettings,
        trace: Trace | None = None,
    ) -> None:
        """`trace` is the request's, if it has been recorded already."""
        super().__init__()
        self._trace = trace
        self.request, self.inputs, self.against, self.settings = request, inputs, against, settings
        self.finding: Finding | None = None
        self.conversion: ConversionCheck | None = None  # if that is what the verdict is about
        self._sets: list[InputSet] = []  # those that have been checked
        self._opinion = SecondOpinion()

    def run(self, *, needs_conversion: bool = False) -> None:
        """Check the suspect on each set of inputs, and blame the first difference that shows.

        Where the reference itself proves wrong, it is corrected, and all begins again. A
        conversion to a narrower format is judged by its relative error instead; with
        `needs_conversion`, anything else is an error.
        """
        with progress_stage("loading"):
            setup = set_up(
                self.request, self.inputs, self.against, self.settings, self, self._trace
            )
        self.request, self.suspect, reference, self._given_feeds = setup
        with progress_stage("running the models"):
            self.conversion = ConversionCheck.of_second_model(setup, self.inputs)
        if self.conversion is None:
            if needs_conversion:
                _require_conversion(setup)
            while disputes := self._check(reference):
                self._opinion.upheld += disputes
                reference = reference.distrusting(each.op.qualified_kind for each in disputes)
            self._check_devices(setup._replace(reference=reference))
            if self.finding is None and self.request.uses_provider:
                self._require_work_on_provider()
        if self.conversion is not None:
            self.baseline = self.conversion.baseline
            if not self.conversion.verdict.analysis.passes:
                try:
                    self.conversion.explain_failure()
                finally:
                    self.finding = self.conversion.finding()

    def _require_work_on_provider(self) -> None:
        """Raise if the CPU ran the whole model, since its being right then says nothing."""
        provider, taken, count = provider_share(self.suspect.trace)
        if count and not taken:
            raise GraphscopeError(
                f"{self.request.source}: {provider} takes none of its ops, so nothing was checked; "
                f"`why --with {provider}` gives the reasons and a cure."
            )

    def _check_devices(self, setup: Setup) -> None:
        """Give the verdict on a float16 device's precision, unless the compiler is at fault."""
        finding = self.finding
        if finding is None or (finding.intended and finding.pass_name == "convert-precision"):
            if check := ConversionCheck.of_device(setup, self.inputs):
                verdict = check.verdict
                is_right_as_compiled = verdict.usual_run is not None and verdict.usual_run.passes
                if is_right_as_compiled or not verdict.analysis.passes:
                    self.conversion, self.finding = check, None

    def explain(self, page: Page, command: str = "") -> None:
        """Write the verdict on `page`. `command` opens the trace, or is empty to offer none."""
        if self.conversion is not None:
            self.conversion.verdict.explain(page)
            if command and self.conversion.verdict.analysis.culprit:
                page.command(command, "to look", label_width=10)
            return None
        if self.finding is not None:
            return explain_finding(page, self.suspect.title, self.finding, command)
        count = len(self._sets) if self._given_feeds is None else 0
        explain_no_difference(page, self.suspect, len(self.baseline.outputs), count, self._notes())
        if self.request.uses_provider:
            explain_provider_share(page, self.suspect.trace)
        if coverage := describe_coverage(self.baseline, self._opinion):
            page.paragraph(coverage, "soft")

    def command_to_look(self) -> str:
        """The command that shows the finding; empty if there is none."""
        request, against = self.request, self.against
        if not is_spellable(request, [against] * (against is not None)):
            return ""
        if against is None:
            return "" if self.conversion else command_for(request, "tui")
        given = [
            word for spec in self.inputs if isinstance(spec, str) for word in ("--inputs", spec)
        ]
        verb, more = ("tui", given) if self.conversion else ("diff", [])
        return shlex.join(["graphscope", verb, request.source, str(against), *more])

    def report(self) -> dict[str, object]:
        """The verdict as JSON data."""
        if self.conversion is not None:
            verdict = self.conversion.verdict
            return verdict_json(self.finding, list(verdict.notes())) | verdict.report()
        return verdict_json(self.finding, [] if self.finding else self._notes())

    def _notes(self) -> list[str]:
        """What the reader of a clean verdict should know."""
        runs = [each.baseline for each in self._sets]
        return [*self.suspect.notes, *notes_on_agreement(runs, self._opinion)]

    def _check(self, reference: Reference) -> list[Dispute]:
        """Check the suspect, unless the reference has disputed ops; then stop and return those."""
        self._sets, self.finding = [], None
        self._loaded = self.suspect.load(reference)
        try:
            for inputs in self._input_sets(reference):
                self.baseline = inputs.baseline
                report_progress(f"running input set {len(self._sets) + 1}")
                difference = self._judge()
                if difference or not self._sets or self._opinion.has_budget:
                    if disputes := self._audit(is_confirmed=difference is None):
                        return disputes
                self._sets.append(inputs)
                if difference:
                    return self._blame(difference, inputs)
        except GraphscopeError:
            if not self._sets and (disputes := self._ops_that_only_numpy_runs(reference)):
                return disputes
            raise
        return self._check_again(reference)

    def _judge(self) -> Difference | None:
        """Judge the loaded suspect. If a fresh one is right, note which earlier runs upset it."""
        baseline = self.baseline
        difference = baseline.judge(self._loaded)
        earlier = [each.baseline.feeds for each in self._sets]
        if difference and earlier:
            for baseline.earlier_feeds in ([], *([feeds] for feeds in earlier), earlier):
                if found := baseline.judge(self.suspect.load(baseline.reference)):
                    return found
        return difference

    def _check_again(self, reference: Reference) -> list[Dispute]:
        """Run the first set of inputs again, and then one with other sizes on a fresh load."""
        report_progress("running earlier inputs again")
        self.baseline = self._sets[0].baseline
        if difference := self._judge():
            return self._blame(difference, self._sets[0])
        for inputs in [each for each in self._sets if each.has_other_sizes][-1:]:
            self._loaded = self.suspect.load(reference)  # which frees the last one's weights
            if difference := inputs.baseline.judge(self._loaded):
                return self._blame(difference, inputs)
        return []

    def _blame(self, difference: Difference, inputs: InputSet) -> list[Dispute]:
        """Find the culprit. If the reference is wrong about its ops, return those disputes."""
        baseline = self.baseline = inputs.baseline
        finding = self.finding = Finding(difference, inputs=describe_inputs(inputs, self._sets))
        with progress_stage("finding the culprit"):
            self.suspect.blame(finding, baseline)
        unchecked = {op.name for op in finding.ops} - self._opinion.checked
        if unchecked and (disputes := self._audit(unchecked)):
            return disputes
        finding.origins = _origins(baseline.graph, finding.ops)
        finding.quantisation_step = quantisation_step(baseline.graph, difference.output)
        finding.opinions = finding.opinions or describe_opinions(finding, baseline, self._opinion)
        return []

    def _audit(self, blamed: Collection[str] = (), *, is_confirmed: bool = False) -> list[Dispute]:
        """Ask for a second opinion on the baseline, and return the disputes if they change it.

        `is_confirmed` says that the suspect agrees with the baseline. If it has kernels of its own,
        that outvotes a lone dissent.
        """
        baseline, reference = self.baseline, self.baseline.reference
        report_progress("asking numpy for a second opinion")
        disputes = self._opinion.find_disputes(reference.ops, baseline.feeds, blamed)
        if is_confirmed and self.suspect.has_kernels:
            self._opinion.outvoted += [each for each in disputes if not each.sides_with_numpy]
            disputes = [each for each in disputes if each.sides_with_numpy]
        with suppress(GraphscopeError):  # numpy cannot run all that is around them
            if disputes:
                kinds = (each.op.qualified_kind for each in disputes)
                corrected = reference.distrusting(kinds).run(baseline.feeds)
                corrected.ignored = baseline.ignored
                return disputes if corrected.judge(lambda _: baseline.outputs) else []
        return []

    def _input_sets(self, reference: Reference) -> Iterator[InputSet]:
        """Run the reference on the user's inputs, or else on several sets of seeded ones."""
        if self._given_feeds is None:
            yield from seeded_sets(reference)
        else:
            yield InputSet(reference.run(self._given_feeds), "")

    def _ops_that_only_numpy_runs(self, reference: Reference) -> list[Dispute]:
        """The valid ops on which ONNX Runtime fails, if those are why the reference does."""
        with suppress(GraphscopeError):
            feeds: Feeds = self._given_feeds or seeded_feeds(reference.graph)
            try:
                reference.run(feeds)
            except RunError:
                disputes = self._opinion.find_disputes(reference.ops, feeds, failing=True)
                reference.distrusting(each.op.qualified_kind for each in disputes).run(feeds)
                return disputes
        return []


def _require_conversion(setup: Setup) -> None:
    """Raise unless the suspect is a conversion, even a broken one, or a float16 device."""
    suspect = setup.suspect
    if isinstance(suspect, SecondModelSuspect):
        if not isinstance(suspect.other, Graph) or detect_conversion(suspect.graph, suspect.other):
            return
        raise GraphscopeError(
            f"{suspect.title}: it is no float16, bfloat16 or quantised twin of "
            f"{suspect.graph.source.name}, "
            "so --tolerance and --fix do not apply; --rtol and --atol do."
        )
    if (
        not isinstance(suspect, OwnCompilerSuspect)
        or setup.reference.settings.precision == "float32"
    ):
        raise GraphscopeError(
            "--tolerance and --fix apply to a conversion, so give --against a float16 or quantised "
            "model, or --backend a float16 device."
        )


def _origins(graph: Graph, ops: Sequence[Op]) -> list[Origin]:
    """The origins of the ops of the source model that have these ops' names."""
    origins = {graph.op(key).name: origin for key, origin in read_origins(graph).items()}
    return [origins[op.name] for op in ops if op.name in origins]
