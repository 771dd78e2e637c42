"""The adapter for onnxoptimizer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from graphscope.base.errors import brief_error
from graphscope.external.adapters import base
from graphscope.external.adapters.base import Arrays, CompilerAdapter, PassFailed
from graphscope.external.events import Snapshot


class OnnxOptimizer(CompilerAdapter):
    """Steps onnxoptimizer's default passes, by running ever more of them."""

    name, requirement = "onnxoptimizer", "onnxoptimizer>=0.4.2"
    tested_version = "0.4.2"
    repro = f"""
def run(path, feeds):
    import onnx
    import onnxoptimizer

    model = onnxoptimizer.optimize(onnx.load(path)){base.REPRO_RUN_ON_ORT}"""

    def start(self) -> str:
        import onnxoptimizer

        self._optimize = onnxoptimizer.optimize
        self._passes = list(onnxoptimizer.get_fuse_and_elimination_passes())
        return str(onnxoptimizer.__version__)

    def switches(self, model: str | None) -> dict[str, list[str]]:
        return {name: [] for name in self._passes}

    def run(self, model: str, feeds: Arrays, outputs: Sequence[str], off: Sequence[str]) -> Arrays:
        import onnx

        passes, proto = [name for name in self._passes if name not in off], onnx.load(model)
        return base.run_unoptimised(self._optimize(proto, passes) if passes else proto, feeds)

    def events(self, model: str, folder: str) -> Iterator[Snapshot]:
        """Yield a snapshot after each pass, each optimised afresh from the original.

        Saving between two passes would change what the second does.
        """
        import onnx

        before = original = onnx.load(model)
        for count, name in enumerate(self._passes, start=1):
            try:
                after = self._optimize(original, self._passes[:count])
            except Exception as error:
                raise PassFailed(name, brief_error(error)) from None
            yield Snapshot(
                name, None if after.graph == before.graph else base.save_snapshot(after, folder)
            )
            before = after
