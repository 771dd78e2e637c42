"""The verdict on a conversion, with all that is said around the analysis: in words and as JSON."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from graphscope.base.wording import plural
from graphscope.modules.origins import path_pattern
from graphscope.precision.analysis import ConversionAnalysis
from graphscope.precision.keep_search import KeepTrial
from graphscope.precision.ranking import Candidate
from graphscope.text.page import Page
from graphscope.text.spans import Span, join_first

_HEADLINES = {
    "overflow": "Overflow",
    "underflow": "Underflow",
    "clipping": "Clipping",
    "outlier": "Outliers",
    "rounding": "Too much rounding",
}
_LABEL_WIDTH = 10
_RANKED_ROWS = 5
_MOST_OPTIONS = 16  # words
_MOST_PASTED = 400  # names


class UsualRun(NamedTuple):
    """What a user sees who runs the conversion in the usual way, and not op by op."""

    runtime: str
    how_it_hides: str  # a fault of precision
    error: float
    passes: bool


@dataclass
class ConversionVerdict:
    """An analysis, and what else is known. `title` names the converted model or the device."""

    analysis: ConversionAnalysis
    title: str
    is_seeded: bool
    usual_run: UsualRun | None = None
    mirrored_error: float | None = None  # with the kept ops, on the user's inputs mirrored
    place_options: Sequence[str] = ()  # that keep the ops off a device
    is_interrupted: bool = False
    written: str = ""  # what --fix did

    @property
    def summary(self) -> str:
        """How far off the worst output is, and how far it may be."""
        analysis, worst = self.analysis, self.analysis.worst
        size = f"is off by {percent(worst.error)}" if worst.error < math.inf else "has NaN or Inf"
        subject = (
            f"{worst.name}, whose numbers are far smaller than the rest,"
            if worst.part
            else worst.name
        )
        if limits := analysis.limits.elementwise:
            atol = "" if limits.atol is None else f" and atol {limits.atol:g}"
            return f"{subject} {size}; each element is held to rtol {limits.rtol:g}{atol}"
        default = " by default" if analysis.limits.tolerance is None else ""
        return f"{subject} {size}; {percent(analysis.tolerance)} is allowed{default}"

    def explain(self, page: Page, add_plot: Callable[[], None] = lambda: None) -> None:
        """Write the verdict and, if it fails, the culprit, any plot, the ranking and the fix."""
        analysis, form = self.analysis, self.analysis.conversion.format
        if analysis.passes:
            text = f"{self.title}: with every result rounded as {form} has it, {self.summary}."
            is_wrong_here = self.usual_run is not None and not self.usual_run.passes
            lead = "✓ Sound, but wrong here  " if is_wrong_here else "✓ Right  "
            page.paragraph(text, lead=Span(lead, "changed!" if is_wrong_here else "good!"))
        else:
            kind = analysis.cause.kind if analysis.cause else None
            headline = _HEADLINES[kind] if kind else "Wrong values"
            page.row(Span(f"✗ {headline} in {form}", "bad!"), Span(f"  from {self.title}"))
            page.paragraph(f"{self.summary}.", lead=Span("  "))
        for note in self.notes():
            page.paragraph(note, lead=None if analysis.passes else Span("  "))
        if analysis.culprit is not None:
            page.gap()
            self._explain_culprit(page, analysis.culprit)
            add_plot()
            self._explain_ranking(page)
            self._explain_fix(page)
            return
        add_plot()
        if self.written:
            page.paragraph(self.written)

    def notes(self) -> Iterator[str]:
        """Yield what qualifies the verdict."""
        analysis = self.analysis
        if self.usual_run is not None:
            who, how, error, passes = self.usual_run
            is_hidden = not analysis.passes and (passes or error < analysis.worst.error / 5)
            if is_hidden and analysis.conversion.method == "float":
                yield (
                    f"{who} hides {'this' if passes else 'most of this'} (off by "
                    f"{percent(error)}), as it {how}."
                )
            elif analysis.passes and not passes:
                yield (
                    f"On this machine, {who} is off by {percent(error)}; `verify --with "
                    "onnxruntime` finds its kernel."
                )
        if self.is_seeded:
            is_calibrated = analysis.conversion.method == "static"
            what = "calibration" if is_calibrated else "the sizes that real ones reach"
            yield (
                f"The inputs were seeded, which says little about {what}; give real ones with "
                "--inputs."
            )
        if analysis.unaligned:
            yield (
                "No culprit is named, since the two models cannot be aligned: "
                f"{analysis.unaligned}."
            )
        if self.is_interrupted:
            yield "The search was interrupted, so this is the best that it had found."

    def _explain_culprit(self, page: Page, culprit: Candidate) -> None:
        analysis, write = self.analysis, partial(page.field, label_width=_LABEL_WIDTH)
        with page.link("op", culprit.op.id):
            write(
                "culprit",
                f"{culprit.op.name} ({culprit.op.kind}) {analysis.causes[culprit].text}",
                "text!",
            )
        if module := culprit.origin.module:
            kept = analysis.keep.kept if analysis.keep else ()
            others = {each.origin.module for each in kept if each.role == culprit.role} - {module}
            write("module", module + f", and {len(others):,} more like it" * bool(others))
        if culprit.origin.source:
            write("source", str(culprit.origin.source))
        for op, cause in analysis.harmless:
            write("harmless", f"{op.name} ({op.kind}) {cause.text.partition(';')[0]}", "soft")

    def _explain_ranking(self, page: Page) -> None:
        """Write the most harmful ops, if several matter, and not by leaving the format's range."""
        analysis = self.analysis
        shown = [c for c in analysis.ranking[:_RANKED_ROWS] if c.harm > analysis.tolerance / 10]
        if not analysis.trade or len(shown) < 2:
            return
        columns = {"": [str(rank) for rank, _ in enumerate(shown, start=1)]}
        columns["op"] = [each.op.name for each in shown]
        if not any(each.origin.module for each in shown):
            columns["kind"] = [each.op.kind for each in shown]
        elif not all(_last_names(each) in each.op.name.replace("/", ".") for each in shown):
            columns["module"] = [_last_names(each) for each in shown]
        columns["alone"] = [percent(each.harm) for each in shown]
        columns["local"] = [percent(each.local_error) for each in shown]
        columns["cause"] = [analysis.causes[each].short for each in shown]
        page.gap()
        page.table(
            list(zip(*columns.values(), strict=True)),
            right=(0, len(columns) - 3, len(columns) - 2),
            header=list(columns),
            elastic=1,
            links=[("op", each.op.id) for each in shown],
        )
        page.paragraph(
            "alone: the outputs' error with only this op converted; local: its own result's.",
            "soft",
        )
        page.gap()

    def _explain_fix(self, page: Page) -> None:
        analysis, write = self.analysis, partial(page.field, label_width=_LABEL_WIDTH)
        keep, ops = analysis.keep, analysis.kept_ops
        types = analysis.original.graph.types(
            [v for op in ops[:1] for v in (*op.outputs, *op.inputs)]
        )
        wide = next((each.dtype for each in types if "float" in str(each.dtype)), "float32")
        if keep is None and not self.is_interrupted:
            write(
                "fix",
                "none: it fails with every op kept, so the narrow inputs or outputs are too coarse",
            )
        elif keep is not None:
            with page.link("ops", [op.id for op in ops]):
                write(
                    "fix",
                    f"keep {_describe_kept(keep)} in {wide}: {len(ops):,} of "
                    f"{plural(len(analysis.original.graph.ops()), 'op')}",
                )
            write("tried", self._tried(keep))
        if len(analysis.trade) > 1:
            write(
                "trade",
                "keeping "
                + "   ".join(f"{len(t.kept)}: {percent(t.error)}" for t in analysis.trade),
            )
        if analysis.safer is not None and analysis.safer is not keep:
            more = f"the same ops of every such module, {len(analysis.safer.kept):,} in all"
            write(
                "safer", f"{more}, give {percent(analysis.safer.error)} and suit other inputs too"
            )
        if self.written:
            write("wrote", self.written)
        if len(self.place_options) > _MOST_OPTIONS:
            write("options", "--json has those that --place these ops on the host")
        elif self.place_options:
            page.command(" ".join(self.place_options), "options", label_width=_LABEL_WIDTH)
        if 0 < len(ops) <= _MOST_PASTED:
            page.command(
                analysis.conversion.converter_line(ops), "converter", label_width=_LABEL_WIDTH
            )
        elif ops:
            write("converter", "--json has the line, with all the names")

    def _tried(self, keep: KeepTrial) -> str:
        """Say what error the kept ops leave, and on which inputs."""
        count = self.analysis.set_count
        text = f"off by {percent(keep.error)}" + f" at most, on {count} sets of inputs" * (
            count > 1
        )
        if self.mirrored_error is not None:
            text += (
                f"; by {percent(self.mirrored_error)} on these inputs mirrored, which the search "
                "has not seen"
            )
        return text + "; repeat --inputs to fit more sets" * (count == 1)

    def report(self) -> dict[str, Any]:
        """The fields that a conversion adds to the JSON of `verify`."""
        analysis = self.analysis
        with_keep = (
            analysis.worst.error if analysis.passes else analysis.keep and analysis.keep.error
        )
        return {
            "error": min(analysis.worst.error, sys.float_info.max),  # JSON has no infinity
            "cause": analysis.cause.kind if analysis.cause else None,
            "keep": [op.name for op in analysis.kept_ops],
            "error_with_keep": with_keep,
        }


def percent(error: float) -> str:
    """A relative error as a percentage with two or three digits."""
    if error == math.inf:
        return "NaN"
    return (
        f"{100 * error:.2g}%"
        if error < 0.1
        else f"{100 * error:,.0f}%"
        if error < 1e4
        else f"{error:.0e} times"
    )


def _describe_kept(keep: KeepTrial) -> str:
    """Name a few ops, or else the kinds and the modules that many are."""
    kept = keep.kept
    if len(kept) <= 5:
        return join_first([each.op.name for each in kept], 5)
    kinds = join_first(
        list(dict.fromkeys(each.op.kind for each in sorted(kept, key=lambda c: c.op.rank))), 5
    )
    modules = list(dict.fromkeys(each.origin.module for each in kept if each.origin.module))
    patterns = list(dict.fromkeys(map(path_pattern, modules)))
    return (
        f"{kinds} in {plural(len(modules), 'module')} ({join_first(patterns, 2)})"
        if modules
        else f"some {kinds}"
    )


def _last_names(candidate: Candidate) -> str:
    """A module's path from its layer on, which is what tells it from the others."""
    names = (candidate.origin.module or "").split(".")
    first = next((n for n, name in enumerate(names) if name.isdigit()), 1)
    return ".".join(names[max(first - 1, 0) :])
