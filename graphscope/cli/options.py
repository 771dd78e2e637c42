"""The arguments and options that several verbs share."""

from __future__ import annotations

import contextlib
import inspect
import math
from collections.abc import Callable, Sequence
from functools import partial, wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from graphscope.base.errors import GraphscopeError
from graphscope.base.files import refuse_overwrite
from graphscope.cli.destinations import STDOUT, parse_destination
from graphscope.cli.notes import note
from graphscope.compiler.options import Options
from graphscope.external.adapters import COMPILERS
from graphscope.external.inductor.script import INDUCTOR
from graphscope.external.providers.catalogue import PROVIDERS
from graphscope.ir.graph import Graph
from graphscope.request.code_files import plugin_and_profile_files
from graphscope.request.shape_specs import parse_shapes
from graphscope.request.sources import DEFAULT_SOURCE, Request

_SOURCE_HELP = (
    "A model (ONNX, Caffe, OpenVINO, .pt2), a trace, DOT, a folder of snapshots or sample:NAME; "
    "with --with inductor, a Python script, and after -- its arguments."
)
STEP_HELP = "start, end, a step's number, PASS (after it) or PASS:N."


def output_option(metavar: str, help: str) -> Any:
    """Declare `-o`, in the words of one verb."""
    return typer.Option("-o", "--output-file", metavar=metavar, parser=parse_destination, help=help)


Output = Annotated[Path | None, output_option("PATH", "Write here; - is stdout, as by default.")]
Plugins = Annotated[
    list[str] | None,
    typer.Option(
        "--plugin", metavar="FILE.py", help="Add passes, rules, rewrites, backends and kernels."
    ),
]
Inputs = Annotated[
    list[str] | None,
    typer.Option(
        "--inputs",
        metavar="F",
        help="An .npz, .npy, JSON, PNG or JPEG; NAME=FILE; or a test_data_set_N folder.",
    ),
]
ModulePath = Annotated[
    str | None,
    typer.Option("--module", metavar="PATH", help="Open this module, in the modules view."),
]
Json = Annotated[bool, typer.Option("--json", help="JSON, for scripts.")]
Dot = Annotated[bool, typer.Option("--dot", help="Graphviz text.")]
Svg = Annotated[bool, typer.Option("--svg", help="An SVG picture.")]
Png = Annotated[bool, typer.Option("--png", help="A PNG picture.")]
Text = Annotated[bool, typer.Option("--text", help="Boxes and wires, as in the TUI.")]


def _build_request(
    source: str | None,
    backend: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME_OR_TOML",
            help="Repeatable, in priority order. Other ops fall back to onnxruntime, then numpy.",
        ),
    ] = None,
    place: Annotated[
        list[str] | None,
        typer.Option(metavar="GLOB=BACKEND", help="Pin ops, by name, to a backend."),
    ] = None,
    island: Annotated[
        list[str] | None,
        typer.Option(metavar="GLOB=NAME", help="Keep ops, by name, in an island of their own."),
    ] = None,
    support: Annotated[
        list[str] | None,
        typer.Option(
            metavar="BACKEND:KIND", help="Pretend that the backend supports this op kind."
        ),
    ] = None,
    fusion: Annotated[
        str, typer.Option(metavar="onepass|gapi", help="The strategy for island fusion.")
    ] = "onepass",
    veto: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Forbid one rewrite or merge; `log` prints the ids."),
    ] = None,
    shape: Annotated[
        list[str] | None,
        typer.Option(
            metavar="INPUT=1x3x300x300",
            help="Fix or change an input's shape; or NAME=N, for a dynamic dimension.",
        ),
    ] = None,
    outputs: Annotated[
        list[str] | None,
        typer.Option(
            "--output", metavar="TENSOR", help="Make this an output, and cut the model there."
        ),
    ] = None,
    mean: Annotated[
        list[str] | None,
        typer.Option(metavar="INPUT=a,b,c", help="Subtract these from an input's channels."),
    ] = None,
    scale: Annotated[
        list[str] | None,
        typer.Option(metavar="INPUT=s", help="Multiply an input by this, after the mean."),
    ] = None,
    uint8: Annotated[
        list[str] | None, typer.Option(metavar="INPUT", help="Feed this float32 input as uint8.")
    ] = None,
    freeze: Annotated[
        bool, typer.Option("--freeze", help="Treat overridable initializers as constants.")
    ] = False,
    disable: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Skip a stage, a pass or a rule."),
    ] = None,
    rewrite: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Respell the ops that the device refuses; see `list rewrites`."
        ),
    ] = None,
    plugin: Plugins = None,
    compiler: Annotated[
        str | None,
        typer.Option(
            "--with",
            metavar="COMPILER",
            help=f"Trace an external compiler ({', '.join(COMPILERS)}) or an execution "
            f"provider's partitioner ({', '.join(PROVIDERS)}). {INDUCTOR} runs a Python script, "
            "and traces its torch.compile calls.",
        ),
    ] = None,
    graph: Annotated[
        str | None,
        typer.Option(metavar="ID", help="With --with inductor, which of the script's graphs."),
    ] = None,
    script_argument: Annotated[list[str] | None, typer.Option(hidden=True)] = None,
    option: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="With --with, one of that compiler's own settings."),
    ] = None,
    timeout: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="How long one compilation or run may take."),
    ] = None,
    provider_log: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Take the partition from ONNX Runtime's verbose log."),
    ] = None,
    all_passes: Annotated[
        bool,
        typer.Option("--all-passes", help="With --with, also show passes that changed nothing."),
    ] = False,
    weights: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The .caffemodel, .bin or external data; for a trace, its model."
        ),
    ] = None,
) -> Request:
    """Make a Request of the options that every compiling verb takes. Typer reads its signature."""
    if source is None:
        note(f"no source was given, so this is {DEFAULT_SOURCE}.")
        source = DEFAULT_SOURCE
    options = Options(
        backends=tuple(backend or ()),
        plugins=tuple(plugin or ()),
        disable=tuple(disable or ()),
        veto=tuple(veto or ()),
        support=tuple(support or ()),
        place=_parse_globs("--place", "BACKEND", place or ()),
        islands=_parse_globs("--island", "NAME", island or ()),
        fusion=fusion,
        shapes=parse_shapes(shape or (), partial(_source_graph, Request(source, weights=weights)))
        or None,
        outputs=tuple(outputs or ()),
        mean=dict(_parse_numbers("--mean", spec) for spec in mean or ()) or None,
        scale=dict(_parse_numbers("--scale", spec) for spec in scale or ()) or None,
        uint8=tuple(uint8 or ()),
        freeze=freeze,
        rewrites=tuple(rewrite or ()),
    )
    if compiler and provider_log:
        raise GraphscopeError("--provider-log takes the place of --with, so give only one.")
    if option and not compiler:
        raise GraphscopeError(
            "--option is a setting of the compiler that --with names, so add that."
        )
    if graph is not None and compiler != INDUCTOR:
        raise GraphscopeError(
            f"--graph chooses one of a script's graphs, so it needs --with {INDUCTOR}."
        )
    if timeout is not None and not 0 < timeout < 1e9:
        raise GraphscopeError(f"--timeout takes a number of seconds above 0, not {timeout:g}.")
    settings = dict(map(_parse_option, option or ())) or None
    return Request(
        source,
        options,
        weights,
        compiler,
        all_passes,
        None,
        provider_log,
        settings,
        timeout,
        script_arguments=tuple(script_argument or ()),
        graph_id=graph,
    )


def _parse_option(spec: str) -> tuple[str, str]:
    """Parse `KEY=VALUE`."""
    key, sign, value = spec.partition("=")
    if not (key and sign):
        raise GraphscopeError(f"--option takes KEY=VALUE, not {spec!r}.")
    return key, value


def _source_graph(request: Request) -> Graph:
    """The graph that a request starts from, whatever its source is."""
    return request.trace().at("start") if request.is_trace else request.graph()


def _parse_globs(option: str, what: str, specs: Sequence[str]) -> dict[str, str] | None:
    """Parse repeated `GLOB=CHOICE` values, in the order in which they apply."""
    globs: dict[str, str] = {}
    for spec in specs:
        glob, _, choice = spec.rpartition("=")
        if not (glob and choice):
            raise GraphscopeError(f"{option} takes GLOB={what}, not {spec!r}.")
        globs.pop(glob, None)  # the last one wins, so it must stand last
        globs[glob] = choice
    return globs or None


def _parse_numbers(option: str, spec: str) -> tuple[str, list[float]]:
    """Parse `INPUT=a,b,c`. A number may be a fraction, as in 1/255."""
    name, _, text = spec.rpartition("=")
    with contextlib.suppress(ValueError, ZeroDivisionError):
        fractions = (word.partition("/") for word in text.strip("[]() ").split(","))
        numbers = [float(top) / float(bottom if over else 1) for top, over, bottom in fractions]
        if name and all(map(math.isfinite, numbers)):
            return name, numbers
    raise GraphscopeError(f"{option} takes INPUT=0.5, or INPUT=104,117,123, not {spec!r}.")


def with_compile_options(
    *, default_source: bool = False
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Decorate a verb, so that its Request parameter becomes SOURCE and the compile options."""
    _, *shared = inspect.signature(_build_request, eval_str=True).parameters.values()
    source = inspect.Parameter(
        "source",
        inspect.Parameter.POSITIONAL_OR_KEYWORD,
        default=None if default_source else inspect.Parameter.empty,
        annotation=Annotated[str | None, typer.Argument(metavar="SOURCE", help=_SOURCE_HELP)],
    )

    def decorate(verb: Callable[..., None]) -> Callable[..., None]:
        _, *own = inspect.signature(verb, eval_str=True).parameters.values()

        @wraps(verb)
        def command(**arguments: Any) -> None:
            request = _build_request(**{p.name: arguments.pop(p.name) for p in (source, *shared)})
            if (output := arguments.get("output")) and output != STDOUT:
                named = (
                    request.source,
                    request.weights,
                    request.provider_log,
                    arguments.get("other"),
                )
                refuse_overwrite(
                    output, [*(Path(n) for n in named if n), *plugin_and_profile_files(request)]
                )
            verb(request, **arguments)

        parameters = [source, *own, *shared]
        command.__dict__["__signature__"] = inspect.Signature(parameters)
        command.__annotations__ = {p.name: p.annotation for p in parameters}
        return command

    return decorate
