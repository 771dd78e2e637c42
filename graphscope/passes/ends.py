"""Passes that change a model's inputs and outputs: --output, --mean, --scale and --uint8."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from graphscope.base.errors import GraphscopeError, OptionError, did_you_mean
from graphscope.base.wording import plural
from graphscope.ir.graph import Graph
from graphscope.ir.records import OUTPUT, OWN_DOMAIN, ROOT, Op, Value
from graphscope.ir.types import format_shape, numpy_dtype
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.passes import GraphPass, graph_pass

Numbers = Mapping[str, tuple[float, ...]]


def set_outputs(names: Sequence[str]) -> GraphPass:
    """Make the pass that replaces the model's outputs by the named tensors."""

    @graph_pass("set-outputs", stage="prepare")
    def apply(ed: Editor) -> None:
        """Make the requested tensors the outputs, and remove the ops that they do not need."""
        graph, old = ed.graph, ed.graph.outputs()
        values = {name: find_tensor(graph, name) for name in names}
        with ed.step("set-outputs", *old):
            ed.mutator.step.can_be_vetoed = False
            for name, value in values.items():
                key = ed.mutator.new_id()
                ed.mutator.put(Op(key, name, OUTPUT, OWN_DOMAIN, (value.id,), rank=key))
            for op in (*old, *reversed(graph.ops(ROOT))):
                if not any(map(graph.is_used, op.outputs)):
                    ed.remove(op)

    return apply


def find_tensor(graph: Graph, name: str) -> Value:
    """Return the value that a tensor's, an output's or an op's name refers to.

    A name that is written several times, as a Caffe top is, means its last write. An op's name
    stands for its first result.
    """
    nodes = sorted(graph.nodes(ROOT), key=lambda op: op.rank)
    found = {op.name: op.outputs[0] for op in nodes if op.computes and op.outputs}
    found |= {graph.value(v).name: v for op in nodes for v in op.outputs if v is not None}
    found |= {op.name: op.inputs[0] for op in graph.outputs()}
    if found.get(name) is None:
        where, hint = graph.source.name, did_you_mean(name, found)
        raise GraphscopeError(f"{where} has no tensor named {name!r}; {hint}")
    return graph.value(found[name])


def preprocess(mean: Numbers, scale: Numbers) -> GraphPass:
    """Make the pass that applies a mean and a scale to the inputs that they name."""

    @graph_pass("preprocess", stage="prepare")
    def apply(ed: Editor) -> None:
        """Put (x - mean) * scale after the inputs that were named."""
        for op in ed.graph.inputs():
            x = _float_input(ed.graph, op) if op.name in {**mean, **scale} else None
            for role, kind, numbers in (("mean", "Sub", mean), ("scale", "Mul", scale)):
                if x is None or op.name not in numbers:
                    continue
                data = _per_channel(x, numbers[op.name], f"--{role} gives {op.name!r}")
                with ed.step(role, op):
                    ed.mutator.step.can_be_vetoed = False
                    b, name = ed.builder(ed.graph.producer(x)), f"{op.name}_{role}"
                    y = b.op(kind, x, b.const(data, f"{name}_value"), name=name)
                    ed.mutator.replace_uses(x, y)
                x = y

    return apply


def _float_input(graph: Graph, op: Op) -> Value:
    """Return an input's value if it is a float, or else the result of its one Cast to a float."""
    from graphscope.ops.proto import DTYPE_NAMES

    x = graph.value(op.outputs[0])
    readers = [reader for reader in graph.readers(x) if reader.kind != "Shape"]
    if "float" not in str(x.dtype) and len(readers) == 1 and readers[0].kind == "Cast":
        y = graph.value(readers[0].outputs[0])
        x = Value(y.id, y.name, DTYPE_NAMES.get(readers[0].attr("to")), x.shape)
    if "float" not in str(x.dtype):
        raise OptionError(f"--mean and --scale need a float input, and {op.name!r} is {x.dtype}.")
    return x


def _per_channel(x: Value, numbers: tuple[float, ...], given: str) -> np.ndarray:
    """Shape one number per channel to broadcast against `x`; `given` begins any error.

    Channels are on axis 1, or else on the last.
    """
    with np.errstate(over="ignore"):
        data, shape = np.array(numbers, numpy_dtype(str(x.dtype))), x.shape or ()
    if not np.isfinite(data).all():
        raise OptionError(f"{given} a value that is too large for {x.dtype}.")
    if data.size == 1:
        return data.reshape(())
    sizes = shape[1:2], shape[-1:]
    dynamic = len(shape) > 1 and not isinstance(shape[1], int) and sizes[1] != (data.size,)
    if sizes[0] == (data.size,) or dynamic:
        return data.reshape(-1, *[1] * (len(shape) - 2))
    if sizes[1] == (data.size,):
        return data
    if len(shape) == 3 and shape[0] == data.size:  # an image with no batch
        return data.reshape(-1, 1, 1)
    known = format_shape(x.shape) or "unknown"
    raise OptionError(f"{given} {plural(data.size, 'value')}, but its shape is {known}.")


def take_uint8(names: Collection[str]) -> GraphPass:
    """Make the pass that changes the named float32 inputs to uint8, followed by a Cast."""

    @graph_pass("take-bytes", stage="prepare")
    def apply(ed: Editor) -> None:
        """Take uint8 for these float32 inputs, and convert it."""
        from graphscope.ops.proto import DTYPE_CODES

        for op in (op for op in ed.graph.inputs() if op.name in names):
            x = ed.graph.value(op.outputs[0])
            if x.dtype != "float32":
                raise OptionError(f"--uint8 is for a float32 input, and {op.name!r} is {x.dtype}.")
            with ed.step("take-bytes", op):
                ed.mutator.step.can_be_vetoed = False
                ed.mutator.set_type(x, "uint8", x.shape)
                wide = ed.builder(op).op("Cast", x, to=DTYPE_CODES["float32"])
                ed.mutator.replace_uses(x, wide)

    return apply
