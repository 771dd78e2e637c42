"""Checks each graph that the script compiled, and finds the culprit of the first wrong one."""

from __future__ import annotations

import logging
import warnings

from graphscope.base.errors import brief_error
from graphscope.external.inductor.child.blame import Search
from graphscope.external.inductor.child.compilation import Compilation, Overrides
from graphscope.external.inductor.child.judge import Judge, Wrong
from graphscope.external.inductor.child.reduce import reduce_graph
from graphscope.external.inductor.child.session import SESSION
from graphscope.external.inductor.child.trials import Trials
from graphscope.external.inductor.events import Blamed, Checked, Progress


def verify_graphs(only: str | None, goal: str) -> None:
    """Send a verdict on each graph, or `only` on one, up to the first that is wrong."""
    warnings.simplefilter("ignore")
    logging.disable()
    for compilation in SESSION.compilations:
        if only not in (None, compilation.forward.name, compilation.backward.name):
            continue
        SESSION.send(Progress(f"checking graph {compilation.forward.name}"))
        if _report_failure(compilation):
            return
        if found := _check(compilation):
            trials, wrong = found
            cure = _blame(trials, wrong) if goal != "check" else None
            if goal == "reduce":
                reduce_graph(trials, wrong, cure)
            return


def _report_failure(compilation: Compilation) -> bool:
    """Report that Inductor raised an error, if it did."""
    for log in compilation.logs:
        if log.error is not None:
            SESSION.send(Checked(log.name, 0, wrong=log.error, symptom="error"))
            if began := log.failed_in:
                SESSION.send(Blamed(log.name, "pass", began.name, "it raised the error"))
            return True
    return False


def _check(compilation: Compilation) -> tuple[Trials, Wrong] | None:
    """Check the calls that were kept, send the verdict, and return the first that is wrong."""
    name, has_gradients = compilation.forward.name, compilation.backward.output is not None
    checked, note = 0, "" if compilation.calls else "it was never called"
    for call in compilation.calls:
        try:
            judge = Judge(
                compilation.source, call, compilation.input_labels, gradients=has_gradients
            )
        except Exception as error:
            note = f"it does not run eagerly ({brief_error(error, 120)})"
            continue
        trials = Trials(compilation, judge)
        if judge.is_random:
            if (
                trials.compile(Overrides(options={"fallback_random": True}), "compiling again")
                is False
            ):
                checked, note = (
                    1,
                    "it draws random numbers, so it was compiled again with fallback_random",
                )
            else:
                note = "it draws random numbers, and not in eager's order even with fallback_random"
            break
        assert compilation.run is not None
        try:
            results = judge.run(compilation.run)
        except Exception as error:
            wrong: Wrong | None = Wrong(
                "",
                "error",
                f"eager runs, but the compiled graph raises {type(error).__name__}: "
                f"{brief_error(error, 200)}",
            )
        else:
            wrong = judge.find_wrong(results)
        checked += 1
        if wrong is not None:
            lacks_float64 = wrong.symptom == "values" and judge.wide is None
            note = "it does not run in float64, so eager is the only reference" * lacks_float64
            SESSION.send(
                Checked(
                    name,
                    checked,
                    has_gradients,
                    note,
                    wrong.text,
                    wrong.symptom,
                    wrong.result.rstrip(","),
                    wrong.max_error,
                    wrong.rounding,
                )
            )
            return trials, wrong
    SESSION.send(Checked(name, checked, has_gradients, note))
    return None


def _blame(trials: Trials, wrong: Wrong) -> Overrides | None:
    """Send the culprit, and then a workaround. Returns the changes that it makes."""
    if wrong.symptom == "error" or (culprit := Search(trials, wrong).find()) is None:
        return None
    SESSION.send(culprit.blamed)
    for cure in culprit.cures:
        if trials.compile(cure, "trying a workaround") is False:
            call = f"torch.compile(model, options={cure.options!r})".replace("'", '"')
            lines = cure.statements or (call,)
            SESSION.send(culprit.blamed._replace(workaround=lines, options=cure.options))
            return cure
    return None
