"""`gs.why`, `gs.verify` and `gs.diff`: what the verbs print, as objects."""

from __future__ import annotations

import inspect
import json
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from graphscope.base.errors import CompileError, GraphscopeError
from graphscope.compare.comparison import compare_graphs
from graphscope.compare.comparison_page import comparison_report, explain_comparison
from graphscope.compare.divergence import first_divergence
from graphscope.compare.divergence_page import divergence_report, explain_divergence
from graphscope.compiler.driver import compile
from graphscope.compiler.options import Options
from graphscope.explain.answer import Question, answer_why
from graphscope.external.inferred_trace import with_types
from graphscope.ir.graph import Graph, require_graph
from graphscope.precision.conversions import parse_tolerance
from graphscope.python.notebook import page_to_html
from graphscope.request.inputs.matching import InputSpec
from graphscope.request.sources import Request
from graphscope.text.page import Page
from graphscope.text.spans import plain_text
from graphscope.text.terminal import TerminalText
from graphscope.trace.model import Trace
from graphscope.verification.job import Verification
from graphscope.verification.reference import VerifySettings

Inputs = Mapping[str, Any] | str | os.PathLike[str] | Sequence[Mapping[str, Any]] | None
_WIDTH = 100  # as the verbs have when they write to a pipe


class Answer:
    """What a verb prints: `str()` gives its text, and `to_dict()` its `--json`."""

    def __init__(self, page: Page, report: Callable[[], Any]) -> None:
        self._page, self._report = page, report

    def to_dict(self) -> dict[str, Any]:
        """The verb's `--json`, as plain data."""
        return dict(json.loads(json.dumps(self._report())))

    def __str__(self) -> str:
        return plain_text(TerminalText(_WIDTH, self._page).lines).rstrip("\n")

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return page_to_html(self._page)


class Verdict(Answer):
    """What `verify` prints. It is true if `ok`, so `assert gs.verify(…)` means what it says."""

    @property
    def ok(self) -> bool:
        """Whether nothing was found."""
        return bool(self._report()["ok"])

    def __bool__(self) -> bool:
        return self.ok


def why(
    graph: Graph,
    op: str | None = None,
    other: str | None = None,
    *,
    rule: str | None = None,
    inputs: Inputs = None,
    compiler: str | None = None,
    **options: Any,
) -> Answer:
    """Explain why a graph is cut into islands; or one op's history; or why two ops are apart.

    `options` are the keywords of `compile`, and `compiler` is what `--with` names.
    """
    request, question = _request("why", graph, compiler, options), Question(op, other, rule)
    question.check()
    with request.sharing_provider():
        trace = request.trace()
        if trace.error is not None and op is None:
            raise CompileError(trace.error)
        page, report, _ = answer_why(request, trace, question, _input_specs(inputs))
        data = report()
    return Answer(page, lambda: data)


def verify(
    graph: Graph,
    *,
    against: Graph | Mapping[str, Any] | str | os.PathLike[str] | None = None,
    inputs: Inputs = None,
    compiler: str | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    tolerance: float | str | None = None,
    **options: Any,
) -> Verdict:
    """Compare a graph's results with those of its compilation, or with `against`.

    That is a second graph, expected arrays by name, or a file of either. `inputs` are arrays by
    name, or a file. `options` are the keywords of `compile`, and `compiler` is what `--with` names.
    """
    request = _request("verify", graph, compiler, options)
    settings = VerifySettings(
        rtol, atol, None if tolerance is None else parse_tolerance(str(tolerance))
    )
    other = os.fspath(against) if isinstance(against, os.PathLike) else against
    with Verification(request, _input_specs(inputs), other, settings) as job:
        job.run(needs_conversion=tolerance is not None)
        job.explain(page := Page(), job.command_to_look())
        data = job.report()
    return Verdict(page, lambda: data)


def diff(a: Graph | Trace, b: Graph | Trace) -> Answer:
    """Say how two graphs differ; or, of two traces, the first decision on which they do."""
    page = Page()
    if isinstance(a, Trace) and isinstance(b, Trace):
        divergence = first_divergence(a, b)
        explain_divergence(page, [a.source.name, b.source.name], [a, b], divergence)
        return Answer(page, lambda: divergence_report([a, b], divergence))
    graphs = [each.at("end") if isinstance(each, Trace) else each for each in (a, b)]
    for graph in graphs:
        require_graph(graph, "diff")
    comparison = compare_graphs(*map(with_types, graphs))
    explain_comparison(page, comparison)
    return Answer(page, lambda: comparison_report(comparison))


def _request(
    function: str, graph: Graph, compiler: str | None, options: Mapping[str, Any]
) -> Request:
    """The request for a function's arguments."""
    require_graph(graph, function)
    if unknown := options.keys() - inspect.signature(compile).parameters.keys():
        raise TypeError(f"{function}() got an unexpected keyword argument {min(unknown)!r}")
    return Request.for_graph(graph, Options(**options), compiler)


def _input_specs(inputs: Inputs) -> list[InputSpec]:
    """The inputs as --inputs would give them."""
    specs: list[Any] = (
        [] if inputs is None else list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    )
    if not all(isinstance(each, str | os.PathLike | Mapping) for each in specs):
        raise GraphscopeError("inputs takes arrays by name, as in inputs={'x': array}, or a file.")
    return [each if isinstance(each, Mapping) else os.fspath(each) for each in specs]
