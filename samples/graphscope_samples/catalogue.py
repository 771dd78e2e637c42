"""The lists of sample models, plugins and lessons. Importing them builds no model."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnx import ModelProto


@dataclass(frozen=True)
class Sample:
    """A built-in model, which `sample:NAME` opens."""

    name: str  # also the name of its function, with `_` for `-`
    description: str
    backends: tuple[str, ...] = ("npu",)  # used unless the command line names others

    def build(self) -> ModelProto:
        """Build the model as ONNX, with the same seeded weights every time."""
        from graphscope_samples import detectors, models

        model: ModelProto = (vars(models) | vars(detectors))[self.name.replace("-", "_")]()
        return model


SAMPLES = {
    sample.name: sample
    for sample in (
        Sample("inception", "One Inception block: a fold, rewrites, refusals, merges and a cycle."),
        Sample("diamond", "The smallest merge that is refused for a cycle."),
        Sample("resnet", "Two residual blocks, whose BatchNorms all fold away."),
        Sample("loop", "A recurrent cell in a Loop, with an If inside and a dynamic batch."),
        Sample("deep", "201 ops, in which each sample plugin's planted bug strikes once."),
        Sample("tiny-ssd", "The smallest detector, split over a device and the host.", ("acl-cl",)),
        Sample("mobilenet-ssd", "The whole of MobileNet-SSD, with seeded weights.", ("acl-cl",)),
    )
}
DEFAULT = "inception"
PLUGINS = {
    path.stem.replace("_", "-"): path
    for path in sorted(Path(__file__).with_name("plugins").glob("[a-z]*.py"))
}
LESSONS = {  # in the order of the numbers that their files begin with
    path.stem.partition("-")[2]: path
    for path in sorted(Path(__file__).with_name("lessons").glob("*.toml"))
}
LESSON_JOBS = {  # which of the debugger's three jobs each lesson teaches
    **dict.fromkeys(("diffs", "patterns", "sharing"), "watch a compilation"),
    **dict.fromkeys(("islands", "slots", "cycles", "greedy", "detector"), "cure its cuts"),
    "bug": "find its wrong number",
}
