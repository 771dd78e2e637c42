"""Runs an island on the device: inputs are uploaded once, and only its outputs come back."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

from graphscope.backends.opencl.driver import Buffer, Driver
from graphscope.backends.opencl.launches import OpLauncher
from graphscope.backends.opencl.limits import device_operands, is_view
from graphscope.backends.opencl.trial import require_working_driver
from graphscope.base.errors import GraphscopeError, brief_error
from graphscope.ir.graph import Graph
from graphscope.ops.own import MAP
from graphscope.ops.runtime.interpret import Runner


@cache
def shared_driver() -> Driver:
    """Return the process's one Driver, opening it and compiling the kernels on the first call."""
    require_working_driver()
    driver = Driver()
    driver.compile()
    return driver


def build(island: Graph) -> Runner:
    """Upload an island's weights, and return a function that runs it on the device.

    Each run has buffers of its own, so it cannot overwrite one that the host still holds.
    """
    driver, ops = shared_driver(), island.ops()
    inputs = {op.outputs[0]: op.name for op in island.inputs()}
    outputs = {op.name: op.inputs[0] for op in island.outputs()}
    mapped = {op.outputs[0] for op in ops if op.is_a(MAP)}
    mappable = {_viewed_value(island, value) for value in mapped}
    launches = [OpLauncher(driver, island, op, op.outputs[0] in mappable) for op in ops]

    last_use = {value: op.id for op in ops for value in (*device_operands(op), op.outputs[0])}
    last_use |= dict.fromkeys(outputs.values(), 0)  # no op has this id
    weights: dict[int | None, Buffer] = {}
    for value in last_use:
        if value is not None and (tensor := island.constant(value)):
            with _wrap_errors(driver, f"uploading {island.value(value).name}"):
                weights[value] = driver.upload(tensor.array())

    def run(feeds: Mapping[str, Any]) -> dict[str, Any]:
        live = dict(weights)

        def fetch(value: int | None) -> Buffer:
            if value not in live:
                live[value] = driver.upload(feeds[inputs[value]])
            return live[value]

        for op, launch in zip(ops, launches, strict=True):
            with _wrap_errors(driver, f"{op.name} ({op.kind})"):
                live[op.outputs[0]] = launch(*(v and fetch(v) for v in device_operands(op)))
            for value in (*device_operands(op), op.outputs[0]):
                if last_use[value] == op.id:
                    live.pop(value, None)
        with _wrap_errors(driver, "reading the results"):
            return {
                name: (driver.map if value in mapped else driver.download)(fetch(value))
                for name, value in outputs.items()
            }

    return run


def _viewed_value(graph: Graph, value: int | None) -> int | None:
    """Follow views back to the value that owns a value's buffer."""
    while is_view(source := graph.producer(value)):
        value = source.operands[0]
    return value


@contextmanager
def _wrap_errors(driver: Driver, what: str) -> Iterator[None]:
    """Re-raise shape and OpenCL errors as GraphscopeErrors that say `what` failed."""
    try:
        yield
    except (ValueError, OverflowError, driver.cl.Error) as error:
        raise GraphscopeError(f"{what} failed: {brief_error(error)}.") from None
