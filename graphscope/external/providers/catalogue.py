"""The execution providers that `--with` knows by a short name."""

from __future__ import annotations

from typing import NamedTuple

SUFFIX = "ExecutionProvider"
CPU = f"CPU{SUFFIX}"


class Provider(NamedTuple):
    """One of ONNX Runtime's execution providers."""

    name: str  # ours
    runtime_name: str  # ONNX Runtime's
    advice: str  # how to get it
    compiles: bool = True  # it takes whole partitions, and not single nodes
    plugin: str = ""  # the module that has its library, if ONNX Runtime's own wheels lack it
    precision: str = "float32"  # in which it may compute a float32 model


def _wheel(name: str) -> str:
    return f"install {name} in place of onnxruntime"


_OWN_BUILD = "it needs a build of ONNX Runtime that has it"
PROVIDERS = {
    each.name: each
    for each in (
        Provider(
            "qnn",
            f"QNN{SUFFIX}",
            'run pip install "onnxruntime-qnn>=2.7"',
            plugin="onnxruntime_qnn",
            precision="float16",
        ),
        Provider(
            "webgpu",
            f"WebGpu{SUFFIX}",
            "run pip install onnxruntime-ep-webgpu",
            compiles=False,
            plugin="onnxruntime_ep_webgpu",
        ),
        Provider(
            "coreml", f"CoreML{SUFFIX}", "it comes with onnxruntime on macOS", precision="float16"
        ),
        Provider("cuda", f"CUDA{SUFFIX}", _wheel("onnxruntime-gpu"), compiles=False),
        Provider("tensorrt", f"Tensorrt{SUFFIX}", _wheel("onnxruntime-gpu")),
        Provider("dml", f"Dml{SUFFIX}", f"on Windows, {_wheel('onnxruntime-directml')}", False),
        Provider("nnapi", f"Nnapi{SUFFIX}", "it runs only on Android"),
    )
}


def find_provider(name: str) -> Provider | None:
    """Look a provider up by our name or by ONNX Runtime's, which may be of one that we lack."""
    for each in PROVIDERS.values():
        if name in (each.name, each.runtime_name):
            return each
    if name != CPU and name.endswith(SUFFIX) and name.removesuffix(SUFFIX).isalnum():
        return Provider(name.removesuffix(SUFFIX).lower(), name, _OWN_BUILD, compiles=False)
    return None
