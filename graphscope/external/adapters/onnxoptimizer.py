"""The adapter for onnxoptimizer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from graphscope.base.errors import brief_error
from graphscope.external.adapters import base
from graphscope.external.adapters.base import OptimiserAdapter, PassFailed, Settings
from graphscope.external.events import Snapshot


class OnnxOptimizer(OptimiserAdapter):
    """Steps onnxoptimizer's default passes, by running ever more of them."""

    name, requirement = "onnxoptimizer", "onnxoptimizer>=0.4.2"
    tested_version = "0.4.2"

    def start(self) -> str:
        import onnxoptimizer

        self._optimize = onnxoptimizer.optimize
        self._passes = list(onnxoptimizer.get_fuse_and_elimination_passes())
        return str(onnxoptimizer.__version__)

    def switches(self, model: str | None) -> dict[str, list[str]]:
        return {name: [] for name in self._passes}

    def optimise(self, model: str, off: Sequence[str], options: Settings) -> Any:
        import onnx

        passes, proto = [name for name in self._passes if name not in off], onnx.load(model)
        return self._optimize(proto, passes, **_keywords(options)) if passes else proto

    def python_for(self, off: Sequence[str], options: Settings) -> list[str]:
        passes = (
            f"[p for p in onnxoptimizer.get_fuse_and_elimination_passes() if p not in {list(off)}]"
        )
        arguments = f", {passes}" * bool(off) + base.keywords_source(_keywords(options))
        return [f"model = onnxoptimizer.optimize(model{arguments})"]

    def repro(self) -> str:
        lines = ("import onnx", "import onnxoptimizer", "", "model = onnx.load(path)")
        return base.repro_function(
            *lines, *self.python_for((), self.options), *base.RETURN_UNOPTIMISED
        )

    def events(self, model: str, folder: str) -> Iterator[Snapshot]:
        """Yield a snapshot after each pass, each optimised afresh from the original.

        Saving between two passes would change what the second does.
        """
        import onnx

        before = original = onnx.load(model)
        for count, name in enumerate(self._passes, start=1):
            self.announce(name)
            try:
                after = self._optimize(original, self._passes[:count], **_keywords(self.options))
            except Exception as error:
                raise PassFailed(name, brief_error(error)) from None
            yield Snapshot(
                name, None if after.graph == before.graph else base.save_snapshot(after, folder)
            )
            before = after


def _keywords(options: Settings) -> dict[str, Any]:
    """The keywords of `optimize` for these settings."""
    return base.typed_options(options, ["fixed_point"])
