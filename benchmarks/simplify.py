"""Our `prepare` and `simplify` stages beside onnxscript.optimizer, on all-MiniLM-L6-v2."""

import sys

import onnx
from harness import medians, report, timed

import graphscope as gs


def main() -> bool:
    """Each side starts from its own graph in memory, so neither is timed reading or writing."""
    import onnx_ir
    import onnxscript.optimizer
    from huggingface_hub import hf_hub_download

    proto = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    left = {}

    def ours() -> float:
        graph, later = gs.load(proto), ["assign", "partition", "lower"]
        seconds, program = timed(lambda: gs.compile(graph, disable=later))
        left["ours"] = len(program.graph.ops())
        return seconds

    def theirs() -> float:
        model = onnx_ir.from_proto(proto)
        seconds, _ = timed(lambda: onnxscript.optimizer.optimize(model))
        left["theirs"] = len(model.graph)
        return seconds

    medians(1, ours, theirs)
    a, b = medians(9, ours, theirs)
    detail = (
        f"{len(proto.graph.node)} nodes to {left['ours']} in {a:.2f} s, "
        f"against {left['theirs']} in {b:.2f} s"
    )
    return report(f"time over onnxscript {onnxscript.__version__}", a / b, detail, most=0.5)


if __name__ == "__main__":
    sys.exit(not main())
