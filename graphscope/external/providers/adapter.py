"""The adapter that asks an execution provider which nodes it takes, and runs a model on it."""

from __future__ import annotations

import ctypes
import os
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

from graphscope.backends.onnxruntime import error_text, runtime
from graphscope.external.adapters import base
from graphscope.external.adapters.base import (
    CompilerAdapter,
    LoadedModel,
    PassFailed,
    Settings,
    Unavailable,
)
from graphscope.external.events import CompilerEvent
from graphscope.external.providers.catalogue import CPU, find_provider
from graphscope.external.providers.log_format import parse_log

_ERROR = 3  # a severity of ONNX Runtime's log
_TRACING = re.compile(r"\s*<[VID]>|Qnn_OpConfig|QNN node builder")  # most of QNN's log
_COMPILER_ERROR = re.compile(r"<E> (.*could not create op)")  # names the op that QNN fails on
_QNN_DEVICE = {"soc_model": "57", "htp_arch": "75"}  # a Snapdragon 8 Gen 3
_QNN_DEFAULTS = " and ".join(f"{key}={value}" for key, value in _QNN_DEVICE.items())
_BAD_VALUE = re.compile(  # after which QNN goes on with a default
    r"(?m)^(?:Unrecognized|Invalid HTP).*"
)
_NO_ADAPTER = (
    "it finds no GPU; install a Vulkan driver, or Mesa's lavapipe 26 or later to use the CPU"
)


class ProviderAdapter(CompilerAdapter):
    """Serves any execution provider of the installed ONNX Runtime, or of a plugin package.

    An option that begins with `session.` is the session's, and any other is the provider's.
    """

    tested_version = "onnxruntime 1.32"
    has_kernels = True

    def __init__(self, name: str) -> None:
        provider = find_provider(name)
        assert provider is not None
        self.provider, self.name, self.arguments = provider, provider.name, (name,)
        self.requirement, self.precision = "onnxruntime>=1.32", provider.precision
        self._plugin: Any = None

    def start(self) -> str:
        ort, provider = runtime(), self.provider
        version = f"onnxruntime {ort.__version__}"
        if not hasattr(ort.InferenceSession, "get_provider_graph_assignment_info"):
            raise Unavailable(f"{version} does not report partitions; 1.32 does")
        if provider.runtime_name in ort.get_available_providers():
            return version
        with suppress(ModuleNotFoundError):
            self._plugin = import_module(provider.plugin) if provider.plugin else None
        if self._plugin is None:
            elsewhere = "or give --provider-log a log from a machine that has it"
            raise Unavailable(
                f"{version} has no such provider here; {provider.advice}, {elsewhere}"
            )
        package = provider.plugin.replace("_", "-")
        title = f"{package} {metadata.version(package)}"
        if self.name == "webgpu":
            _allow_software_gpu()
        ort.set_default_logger_severity(0)  # QNN's validator keeps the level that it finds now
        try:
            ort.register_execution_provider_library(
                provider.runtime_name, self._plugin.get_library_path()
            )
        except Exception as error:  # its exception types share no base of their own
            cause = f"{title} does not load in {version} ({error_text(error)})"
            raise Unavailable(f"{cause}; run pip install --upgrade {package} onnxruntime") from None
        ort.set_default_logger_severity(_ERROR)
        if not self._devices:
            raise Unavailable(f"{title} finds no device on this machine")
        if self.name != "qnn":
            return title
        chip = _with_qnn_chip(self.options)
        if "soc_model" in self.options:  # which decides, whatever htp_arch says
            return f"{title}, SoC {chip['soc_model']}"
        return f"{title}, HTP v{chip['htp_arch']}"

    def events(self, model: str, folder: str) -> Iterator[CompilerEvent]:
        """Yield nothing: the parent makes a provider's events of what `partition` gives."""
        yield from ()

    def partition(self, model: str, in_full: bool, extra: Mapping[str, str]) -> list[Any]:
        """Load a model, and return its groups of nodes by provider, the log, and any error.

        If it fails after judging the nodes, there are no groups. Unless it is to be compiled
        `in_full`, QNN stops after partitioning, which is far quicker. `extra` has further options.
        """
        ort, log = runtime(), list[tuple[int, str]]()

        def listen(severity: int, _category: str, _logger: str, _place: str, message: str) -> None:
            if not _TRACING.match(message):
                log.append((severity, message))

        ort.set_default_logger_callback(listen, 0)
        groups, failure = [], ""
        try:
            with tempfile.TemporaryDirectory() as folder:
                session = self._open(model, {**self.options, **extra}, folder, in_full, logged=True)
            groups = [
                (group.ep_name, [(node.name, node.op_type) for node in group.get_nodes()])
                for group in session.get_provider_graph_assignment_info()
            ]
        except Unavailable:
            raise
        except Exception as error:
            failure = error_text(error)
        finally:
            ort.set_default_logger_callback(None)
        text = "\n".join(message for _, message in log)
        for complaint in _BAD_VALUE.findall(text):
            if any(
                re.search(rf"\b{re.escape(each)}\b", complaint) for each in self.options.values()
            ):
                raise Unavailable(f"it does not take that --option ({complaint.rstrip('. ')})")
        if failure and (detail := _COMPILER_ERROR.search(text)):
            failure = f"{detail[1]}; {failure}"
        if all(name == CPU for name, _ in groups) and not any(s.verdicts for s in parse_log(text)):
            errors = [message for severity, message in log if severity >= _ERROR]
            if failure or errors:  # with only `errors`, it fell back to the CPU without a word
                raise PassFailed(self.name, failure or error_text(Exception(errors[-1])))
        return [groups, text, failure]

    def compile(self, model: str, off: Sequence[str], options: Settings) -> LoadedModel:
        return base.loaded_session(self._open(model, options, tempfile.gettempdir(), True))

    def check_options(self) -> None:
        """Raise for a key that QNN would ignore. Values are left to the first partition."""
        if self.name == "qnn" and self._plugin is not None:
            # It has no list of its options, but the name of each is a string in its library.
            library = Path(self._plugin.get_library_path()).read_bytes()
            for key in _split_options(self.options)[1]:
                if f"{key}\0".encode() not in library:
                    raise Unavailable(f"it has no option {key!r}; its defaults are {_QNN_DEFAULTS}")

    @cached_property
    def _devices(self) -> list[Any]:
        devices = runtime().get_ep_devices()
        return [each for each in devices if each.ep_name == self.provider.runtime_name][:1]

    def _open(
        self, model: str, given: Mapping[str, str], folder: str, in_full: bool, logged: bool = False
    ) -> Any:
        """Create a session on the provider, which may write in `folder`."""
        ort, name = runtime(), self.provider.runtime_name
        options = ort.SessionOptions()
        options.log_severity_level = 0 if logged else 4
        entries, own = _split_options(given)
        entries |= {"session.record_ep_graph_assignment_info": "1"}
        for key, value in entries.items():
            options.add_session_config_entry(key, value)
        if self._plugin is None:
            session = ort.InferenceSession(
                model, options, [(name, own), CPU], enable_fallback=False
            )
            if name not in session.get_providers():
                raise Unavailable("ONNX Runtime has it, but cannot load its device's libraries")
            return session
        if self.name == "qnn":
            own = self._qnn_options(own, folder, in_full)
        options.add_provider_for_devices(self._devices, own)
        try:
            return ort.InferenceSession(model, options, enable_fallback=False)
        except Exception as error:
            if "RequestAdapter" in str(error):
                raise Unavailable(_NO_ADAPTER) from None
            raise

    def _qnn_options(self, given: Mapping[str, str], folder: str, in_full: bool) -> dict[str, str]:
        """The options for Qualcomm's HTP, with `op_affinity` in a file if it is given as JSON."""
        options = {"backend_path": self._plugin.get_qnn_htp_path(), **_with_qnn_chip(given)}
        if options.get("op_affinity", "").startswith("{"):
            (path := Path(folder, "affinity.json")).write_text(options["op_affinity"])
            options["op_affinity"] = str(path)
        writer = Path(options["backend_path"]).with_name("libQnnIr.so")
        if not in_full and writer.exists():  # it then writes each partition out, uncompiled
            options |= {"dump_qnn_ir_dlc": "1", "dump_qnn_ir_dlc_dir": folder}
            options["qnn_ir_backend_path"] = str(writer)
        return options

    def repro(self) -> str:
        name, (entries, own) = self.provider.runtime_name, _split_options(self.options)
        lines = ["import onnxruntime as ort", "", "options = ort.SessionOptions()"]
        lines += [f"options.add_session_config_entry{entry!r}" for entry in entries.items()]
        if not self.provider.plugin:
            lines.append(f"session = ort.InferenceSession(path, options, [({name!r}, {own!r})])")
        else:
            lines[1:1] = [f"import {self.provider.plugin} as plugin"]
            lines.append(f"settings = {_with_qnn_chip(own) if self.name == 'qnn' else own!r}")
            lines += ['settings["backend_path"] = plugin.get_qnn_htp_path()'] * (self.name == "qnn")
            lines += [
                f"ort.register_execution_provider_library({name!r}, plugin.get_library_path())",
                f"devices = [each for each in ort.get_ep_devices() if each.ep_name == {name!r}]",
                "options.add_provider_for_devices(devices[:1], settings)",
                "session = ort.InferenceSession(path, options)",
            ]
        return base.repro_function(*lines, *base.RETURN_SESSION)


def _with_qnn_chip(given: Mapping[str, str]) -> dict[str, str]:
    """QNN's options, with the default chip unless they name one."""
    return (_QNN_DEVICE if _QNN_DEVICE.keys().isdisjoint(given) else {}) | dict(given)


def _split_options(given: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """Sort options into the session's and the provider's."""
    entries = {key: value for key, value in given.items() if key.startswith("session.")}
    return entries, {key: value for key, value in given.items() if key not in entries}


def _allow_software_gpu() -> None:
    """Let WebGPU use a driver for the CPU, such as one in this environment's `vulkan` folder."""
    os.environ.setdefault("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1")
    own = Path(sys.prefix, "vulkan")
    for driver in own.glob("share/vulkan/icd.d/lvp_icd.*.json"):
        os.environ.setdefault("VK_ADD_DRIVER_FILES", str(driver))
        ctypes.CDLL(str(own / "lib/libvulkan.so.1"))  # WebGPU then finds it by its name
