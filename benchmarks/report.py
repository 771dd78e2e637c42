"""Time `report` on MiniLM, beside the `why` whose answer it holds."""

import sys
import tempfile
from functools import partial
from pathlib import Path

from harness import medians, report, time_verb
from huggingface_hub import hf_hub_download

if __name__ == "__main__":
    source = [hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), "--backend", "npu"]
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "report.html")
        writing = partial(time_verb, "report", *source, "-o", page)
        written, asked = medians(3, writing, partial(time_verb, "why", *source))
        detail = f"{page.stat().st_size / 1e3:.0f} kB in {written:.1f} s, against {asked:.1f} s"
    sys.exit(not report("report over why, MiniLM", written / asked, detail, most=2))
