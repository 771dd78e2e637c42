"""A request as the command line that makes it."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable, Iterator, Sequence

from graphscope.request.sources import Request


def command_for(request: Request, verb: str, *words: str) -> str:
    """Spell a request as a shell command, with `words` last."""
    source = f"./{request.source}" if request.source.startswith("-") else request.source
    sources = [source, *[request.other] * (request.other is not None)]
    last = ["--", *request.script_arguments] * bool(request.script_arguments)
    return shlex.join(
        ["graphscope", verb, *map(str, sources), *option_words(request), *words, *last]
    )


def is_spellable(request: Request, inputs: Sequence[object] = ()) -> bool:
    """Whether a command line can say all that a request does: it has no object of a caller's."""
    parts = (*inputs, *request.options.backends, *request.options.plugins)
    has_file = request.loaded is None or bool(request.loaded.source.files)
    return has_file and all(isinstance(each, str | os.PathLike) for each in parts)


def option_words(request: Request) -> Iterator[str]:
    """The command-line words for a request's options."""
    options = request.options
    shapes = {
        name: ",".join("?" if size is None else str(size) for size in shape) or "[]"
        for name, shape in options.input_shapes().items()
    }
    numbers = {
        f"--{option}": [
            f"{k}={','.join(map(repr, v))}" for k, v in options.per_channel(option).items()
        ]
        for option in ("mean", "scale")
    }
    lists: dict[str, Iterable[object]] = {
        "--weights": [request.weights] * bool(request.weights),
        "--with": [request.compiler] * bool(request.compiler),
        "--graph": [request.graph_id] * bool(request.graph_id),
        "--option": [f"{key}={value}" for key, value in (request.compiler_options or {}).items()],
        "--timeout": [f"{request.timeout:g}"] if request.timeout else [],
        "--provider-log": [request.provider_log] * bool(request.provider_log),
        "--backend": options.backends,
        "--plugin": options.plugins,
        "--shape": [f"{name}={shape}" for name, shape in shapes.items()],
        "--output": options.outputs,
        **numbers,
        "--uint8": options.uint8,
        "--fusion": [options.fusion] * (options.fusion != "onepass"),
        "--place": [f"{glob}={name}" for glob, name in (options.place or {}).items()],
        "--island": [f"{glob}={name}" for glob, name in (options.islands or {}).items()],
        "--rewrite": options.rewrites,
        "--support": options.support,
        "--disable": options.disable,
        "--veto": options.veto,
    }
    for flag, values in lists.items():
        for value in values:
            yield from (flag, os.fspath(value) if isinstance(value, os.PathLike) else str(value))
    yield from ["--freeze"] * options.freeze + ["--all-passes"] * request.all_passes
