"""The contract of an adapter for an external compiler, and helpers that several share."""

from __future__ import annotations

import ast
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from graphscope.backends.onnxruntime import open_session, run_session
from graphscope.base.errors import did_you_mean
from graphscope.external.events import CompilerEvent

Arrays: TypeAlias = Mapping[str, Any]  # a model's inputs or outputs, by name
Settings: TypeAlias = Mapping[str, str]  # as --option gives them
PROBE_MODEL = (
    '<ir_version: 8, opset_import: ["" : 17]> g (float[2] x) => (float[2] y) { y = Relu(x) }'
)


class PassFailed(Exception):
    """A pass of the external compiler failed. The arguments are its name and its message."""


class Unavailable(Exception):
    """The compiler is installed but cannot work here. The message says what to do about it."""


class CannotStep(Exception):
    """The installed version of the compiler lacks a hook that the adapter needs."""


class LoadedModel(NamedTuple):
    """A model that a compiler has made ready to run, any number of times."""

    run: Callable[[Arrays, Sequence[str]], Arrays]  # from inputs, and the names of the outputs
    required: Sequence[Sequence[str]] = ()  # the names of each input that must be fed
    optional: Collection[str] = ()


class CompilerAdapter(ABC):
    """How to trace and run one external compiler.

    The child process makes its own instance, with `arguments`. Every method but `header_options`,
    `cures` and `repro` runs there, and takes and returns only what a Channel can carry. `model` is
    a file's path.
    """

    name: str
    requirement: str  # for pip. Not an extra of ours, as the graphscope on PyPI is another project.
    tested_version: str  # that the adapter was written for
    has_kernels = False  # other than ONNX Runtime's
    keeps_types = True  # if not, its results are cast and reshaped before they are judged
    keeps_external_data = False  # its snapshots refer to the weights that it has not changed
    reads: tuple[str, ...] = ()  # suffixes of the formats that it takes besides ONNX
    backends: tuple[str, ...] = ()  # that its events assign ops to, in order of preference
    precision = "float32"  # in which it may compute a float32 model
    arguments: tuple[str, ...] = ()
    options: Settings = {}
    timeout = 600.0  # seconds, for each call, unless --timeout says otherwise
    announce: Callable[[str], None]  # tells the parent which pass is running, in case it dies
    _loaded: LoadedModel | None = None

    @abstractmethod
    def start(self) -> str:
        """Import the compiler, and return its version. This is called before anything else."""

    @abstractmethod
    def compile(self, model: str, off: Sequence[str], options: Settings) -> LoadedModel:
        """Compile the model with these settings, and without the passes and rules in `off`."""

    @abstractmethod
    def events(self, model: str, folder: str) -> Iterator[CompilerEvent]:
        """Compile the model, and yield snapshots and decisions in the order in which they happen.

        Snapshot files go in `folder`, which is empty. Raise PassFailed if a pass fails, with the
        name "loading" if the model does not load at all. If any op is assigned, assign them all.
        """

    @abstractmethod
    def repro(self) -> str:
        """Return the source of `load(path)`, which gives a function from inputs to outputs.

        It needs only this compiler, and uses `options`.
        """

    def switches(self, model: str | None) -> dict[str, list[str]]:
        """List the passes that can be disabled, each with those of its rules that can.

        Those known to change this model come first, in their order. `model` is None if it has
        killed the process.
        """
        return {}

    def cures(self, culprits: Collection[str]) -> Sequence[Settings]:
        """List the settings that are known to cure some faults, the least costly first."""
        return ()

    def python_for(self, off: Sequence[str], options: Settings) -> list[str]:
        """Spell either disabled passes or settings as lines of the compiler's own Python."""
        return []

    def header_options(self) -> dict[str, Any]:
        """Return what a trace's header should hold besides the compiler's name and version."""
        return {}

    def check_options(self) -> None:
        """Raise if the compiler does not take `options`, by trying them on a trivial model."""
        import onnx.parser

        with tempfile.TemporaryDirectory() as folder:
            self.compile(
                save_snapshot(onnx.parser.parse_model(PROBE_MODEL), folder), (), self.options
            )

    def load(self, model: str, off: Sequence[str], extra: Settings) -> None:
        """Compile a model for `run`, with `extra` settings besides the user's."""
        self._loaded = None  # so that two are never in memory at once
        self._loaded = self.compile(model, off, {**self.options, **extra})

    def load_as_it_is(self, model: str) -> None:
        """Load a model for `run` in ONNX Runtime, with all optimizers off."""
        self._loaded = None
        self._loaded = loaded_session(open_session(Path(model)))

    def run(self, feeds: Arrays, read: Sequence[str], outputs: Sequence[str]) -> list[Any]:
        """Run the model that was last loaded, and return its outputs, and the inputs' new names.

        `read` has the inputs that the source model reads, in order. Those that the compiler has
        renamed are fed by position.
        """
        assert self._loaded is not None
        run, required, optional = self._loaded
        known = {*optional, *(name for names in required for name in names)}
        unfed = [names[0] for names in required if feeds.keys().isdisjoint(names)]
        lost = [name for name in read if name not in known]
        if unfed and len(unfed) != len(lost):
            raise ValueError(f"it asks for an input {unfed[0]!r}, which the model does not have")
        renamed = dict(zip(lost, unfed, strict=True)) if unfed else {}
        named = {renamed.get(name, name): data for name, data in feeds.items()}
        return [run({k: x for k, x in named.items() if k in known}, outputs), renamed]


class OptimiserAdapter(CompilerAdapter):
    """An adapter for a tool that only turns one ONNX model into another."""

    @abstractmethod
    def optimise(self, model: str, off: Sequence[str], options: Settings) -> Any:
        """Optimise a model file without the passes and rules in `off`; return the ModelProto."""

    def compile(self, model: str, off: Sequence[str], options: Settings) -> LoadedModel:
        return loaded_session(open_session(self.optimise(model, off, options).SerializeToString()))

    def write_optimised(self, model: str, off: Sequence[str], extra: Settings, path: str) -> None:
        """Optimise a model file into another, with `extra` settings besides the user's."""
        import onnx

        result = self.optimise(model, off, {**self.options, **extra})
        is_huge = sum(len(each.raw_data) for each in result.graph.initializer) > 1.5e9
        (data := Path(f"{path}.data")).unlink(missing_ok=True)  # onnx would append to it
        onnx.save(result, path, save_as_external_data=is_huge, location=data.name)


def patched(owner: object, name: str, value: object) -> AbstractContextManager[Any]:
    """Replace an attribute for the duration of a `with`."""
    from unittest import mock  # which is slow to import, and which only the child needs

    return mock.patch.object(owner, name, value)


def loaded_session(session: Any) -> LoadedModel:
    """Wrap an ONNX Runtime session. It gives all its outputs, whichever are asked for."""
    optional = [port.name for port in session.get_overridable_initializers()]
    optional += [port.name for port in session.get_inputs() if port.type.startswith("optional")]
    required = [[port.name] for port in session.get_inputs() if port.name not in optional]
    return LoadedModel(partial(_run_for_outputs, session), required, optional)


def _run_for_outputs(session: Any, feeds: Arrays, _: Sequence[str]) -> Arrays:
    names = [port.name for port in session.get_outputs()]
    return dict(zip(names, run_session(session, names, feeds), strict=True))


def typed_options(options: Settings, known: Collection[str] | None = None) -> dict[str, Any]:
    """Read settings as Python values, such as 3, False or ["a"]; anything else stays text."""
    if unknown := [key for key in options if known is not None and key not in known]:
        raise Unavailable(
            f"it has no setting {unknown[0]!r}; {did_you_mean(unknown[0], known or ())}"
        )
    return {key: _literal(text) for key, text in options.items()}


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    except (ValueError, SyntaxError):
        return text


def keywords_source(keywords: Mapping[str, Any]) -> str:
    """Spell keyword arguments as Python, each after a comma."""
    return "".join(f", {key}={value!r}" for key, value in keywords.items())


def save_snapshot(model: Any, folder: str) -> str:
    """Write a ModelProto to a new file in `folder`, and return its path."""
    with tempfile.NamedTemporaryFile(suffix=".onnx", dir=folder, delete=False) as file:
        file.write(model.SerializeToString())
    return file.name


def repro_function(*lines: str) -> str:
    """The source of a `load(path)` with this body."""
    return "\ndef load(path):\n" + "".join(f"    {line}".rstrip() + "\n" for line in lines)


# The end of a `repro` that has made `session`.
RETURN_SESSION = (
    "names = [each.name for each in session.get_outputs()]",
    "return lambda feeds: dict(zip(names, session.run(None, feeds)))",
)
# The end of a `repro` that has made `model`.
RETURN_UNOPTIMISED = (
    "try:",
    "    import onnxruntime as ort",
    "except ImportError:  # onnx's own kernels are slower, and wrong for a few ops",
    "    from onnx.reference import ReferenceEvaluator",
    "",
    "    evaluator = ReferenceEvaluator(model)",
    "    return lambda feeds: dict(zip(evaluator.output_names, evaluator.run(None, feeds)))",
    "options = ort.SessionOptions()",
    "options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL",
    'session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])',
    *RETURN_SESSION,
)
