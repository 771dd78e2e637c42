"""Time the tracing of a script that compiles a BERT, beside the script alone."""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path

from harness import medians, report, time_python, time_verb

if __name__ == "__main__":
    # Both sides compile the graph, and find its C++ in the cache.
    os.environ.update(TORCHINDUCTOR_FX_GRAPH_CACHE="0", TORCHINDUCTOR_AUTOGRAD_CACHE="0")
    time_python(script := Path(__file__).with_name("bert.py"))
    with tempfile.TemporaryDirectory() as folder:
        words = "record", script, "--with", "inductor", "-o", Path(folder, "bert.gstrace")
        traced, alone = medians(3, partial(time_verb, *words), partial(time_python, script))
    detail = f"{traced:.1f} s against {alone:.1f} s"
    sys.exit(
        not report("tracing a 12-layer BERT, over its script", traced / alone, detail, most=1.3)
    )
