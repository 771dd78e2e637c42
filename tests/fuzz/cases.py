"""What a seed stands for: a model, its inputs, and the options to compile it with."""

from dataclasses import dataclass

import numpy as np
import onnx

from fuzz.builder import ModelBuilder
from fuzz.patterns import PATTERNS, plain_ops
from fuzz.profiles import random_profile

DTYPES = ("float32",) * 14 + ("float16", "float64")


@dataclass(frozen=True)
class Case:
    model: onnx.ModelProto
    feeds: dict[str, np.ndarray]
    profiles: dict[str, str]  # the TOML of each device, by its name
    backends: list[str]  # in order: those devices, and built-in backends
    fusion: str
    float16: bool  # the model or a device computes in it

    def __str__(self):
        shapes = {name: array.shape for name, array in self.feeds.items()}
        options = f"input shapes: {shapes}\nbackends: {self.backends}, fusion: {self.fusion}"
        return "\n".join([onnx.printer.to_text(self.model), options, *self.profiles.values()])


def random_case(seed):
    """Up to three patterns in a row. Seeds take turns at the patterns, so a short run has all."""
    n = ModelBuilder(seed, DTYPES)
    chain = [PATTERNS[seed % len(PATTERNS)], *n.random.choices(PATTERNS, k=n.pick(0, 0, 1, 1, 2))]
    n.random.shuffle(chain)
    for pattern in [plain_ops] * n.chance(0.4) + chain + [plain_ops] * n.chance(0.2):
        if not n.add_pattern(pattern):
            break
    model = n.finish()
    devices = ["first", "second"][: n.pick(0, 0, 1, 1, 1, 2)]
    narrow = [name for name in devices if n.chance(0.2) and not n.rounds_computed_values]
    profiles = {name: random_profile(n.random, name, model, name in narrow) for name in devices}
    backends = devices + n.pick([], [], [], ["numpy"], ["numpy"], ["npu"])
    float16 = bool(narrow) or n.dtype == np.float16
    return Case(model, n.feeds, profiles, backends, n.pick("onepass", "gapi"), float16)
