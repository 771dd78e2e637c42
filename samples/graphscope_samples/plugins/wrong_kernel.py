"""Planted bug: the backend `shaky` has a LeakyRelu that ignores `alpha`. Add `--backend shaky`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import graphscope as gs

KERNELS: dict[str, Callable[[Any], Any]] = {
    "Neg": np.negative,
    "LeakyRelu": lambda x: np.where(x < 0, x * np.float32(0.01), x),
}


def check(graph: gs.Graph, op: gs.Op) -> gs.Refusal | None:
    """Refuse any op that shaky has no kernel for."""
    return None if op.kind in KERNELS else gs.Refusal("unsupported-op", f"shaky has no {op.kind}")


def build(island: gs.Graph) -> Callable[[Mapping[str, Any]], dict[str, Any]]:
    """Return a function that runs an island on shaky's kernels."""

    def run(inputs: Mapping[str, Any]) -> dict[str, Any]:
        values = {op.outputs[0]: inputs[op.name] for op in island.inputs()}
        for op in island.ops():
            values[op.outputs[0]] = KERNELS[op.kind](values[op.inputs[0]])
        return {op.name: values[op.inputs[0]] for op in island.outputs()}

    return run


plugin = gs.Plugin(api=1, backends=[gs.Backend(name="shaky", check=check, build=build)])
