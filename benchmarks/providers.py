"""Time `why --with qnn` on real models, beside one load of the cured model on that provider."""

import sys
import tempfile
from functools import partial
from pathlib import Path

from harness import medians, report, time_python, time_verb
from huggingface_hub import hf_hub_download

_LOAD = """
import sys, onnxruntime as ort, onnxruntime_qnn as qnn
ort.register_execution_provider_library(qnn.get_ep_name(), qnn.get_library_path())
devices = [each for each in ort.get_ep_devices() if each.ep_name == qnn.get_ep_name()]
options = ort.SessionOptions()
settings = {"backend_path": qnn.get_qnn_htp_path(), "soc_model": "57", "htp_arch": "75"}
options.add_provider_for_devices(devices, settings)
ort.InferenceSession(sys.argv[1], options, enable_fallback=False)
"""


def bench_plan(file: str) -> bool:
    """Report how much longer finding and writing the cure takes than compiling its result."""
    source = hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}")
    with tempfile.TemporaryDirectory() as folder:
        fixed = Path(folder, "fixed.onnx")
        why = partial(time_verb, "why", source, "--with", "qnn", "--fix", fixed)
        planned, loaded = medians(3, why, partial(time_python, "-c", _LOAD, fixed))
    detail = f"{planned:.1f} s, against {loaded:.1f} s"
    return report(f"why --with qnn over one load, {file}", planned / loaded, detail, most=10)


if __name__ == "__main__":
    sys.exit(not all([bench_plan(file) for file in ("model.onnx", "model_quantized.onnx")]))
