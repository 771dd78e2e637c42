"""Describes ops, values, islands, diffs and whole graphs on a page."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from itertools import zip_longest
from typing import Any

from graphscope.base.errors import WeightsError
from graphscope.base.wording import plural
from graphscope.describe.modules import explain_origin
from graphscope.draw.render import MAX_SMALL_MODEL
from graphscope.draw.scene.frame import Frame
from graphscope.formats.dot.build import FAR_END, DotNode
from graphscope.formats.dot.sketch import LABEL_TEXT
from graphscope.ir.binding import SizeBinding
from graphscope.ir.facts import DeviceStage, KernelCode, PerItem, to_plain_data
from graphscope.ir.graph import Graph
from graphscope.ir.islands import LiveIsland, declined_reasons
from graphscope.ir.names import short_kind
from graphscope.ir.records import CONSTANT, ROOT, Op, RawAttr
from graphscope.ir.tensor import Tensor
from graphscope.ir.types import Type, byte_size, format_type
from graphscope.modules.module_map import module_map
from graphscope.modules.origins import path_pattern
from graphscope.ops.dialects import LOOPS_TO, dialect_of, is_drawing
from graphscope.text.page import Page
from graphscope.text.spans import Span, join_first, pad
from graphscope.trace.diff import GraphDiff
from graphscope.trace.lineage.source_layers import source_layers
from graphscope.trace.model import Trace
from graphscope.trace.query import is_of_provider, is_of_script

_HIDES_WEIGHTS = ContextVar("hides_weights", default=False)
_MAX_CODE_LINES = 300
_MAX_ITEMS = 16  # to show of a list
_LONGEST_KIND = 18  # characters that fit beside a name
_SLOW_TO_SCAN = 500  # ops; a larger island's inputs and outputs would slow every key press


def value_label(graph: Graph, value: int | None) -> str:
    """Name a value as people know it: by its producer, as in `conv1` or `split:1`."""
    if value is None:
        return "nothing"
    op = graph.producer(value)
    if dialect_of(op).names_results(op):
        return graph.value(value).name
    several = len(op.outputs) > 1 and op.outputs[0] != value
    return f"{op.name}:{op.outputs.index(value)}" if several else op.name


def list_ops(page: Page, ops: Sequence[Op], sign: str = "", ink: str = "text") -> None:
    """Write a linked row for each op, up to the page's limit."""
    width = _kind_width(ops)
    for op in page.limited(ops):
        _write_op_row(page, op, sign, ink, width)


def list_changes_by_module(page: Page, trace: Trace, diff: GraphDiff) -> None:
    """Write how many ops a diff removed, added and changed in each module."""
    counts: dict[str, list[int]] = {}
    for column, ops in enumerate((diff.removed, diff.added, [new for _, new in diff.changed])):
        for path in (module_map(trace).origin(op.id).module for op in ops if op.computes):
            counts.setdefault(path_pattern(path or "") or "(top)", [0, 0, 0])[column] += 1
    if counts.keys() - {"(top)"}:
        signs = (("-", "bad"), ("+", "good"), ("~", "changed"))
        rows = [
            [
                *(
                    Span(f"{s}{n:,}" * bool(n), ink)
                    for n, (s, ink) in zip(each, signs, strict=True)
                ),
                Span(path),
            ]
            for path, each in sorted(counts.items(), key=lambda item: -sum(item[1]))
        ]
        page.heading("by module")
        page.table(rows[:_MAX_ITEMS], range(3), elastic=3)
        page.heading("ops")


def list_changes(page: Page, diff: GraphDiff) -> None:
    """Write the ops that a diff removed, added and changed, with each edit."""
    graph = diff.after
    removed, added = _drop_minor_ops(diff.removed), _drop_minor_ops(diff.added)
    changed = [(old, new) for old, new in diff.changed if not new.is_a(CONSTANT)]
    width = _kind_width([*removed, *added, *(op for op, _ in changed)])
    for op in page.limited(removed):
        _write_op_row(page, op, "- ", "bad", width)
    for op in page.limited(added):
        _write_op_row(page, op, "+ ", "good", width)
    for old, new in page.limited(changed):
        _write_op_row(page, new, "~ ", "changed", width)
        for what, was, now in op_edits(diff.before, old, graph, new):
            what = what.replace("input", "in") if page.compact else what
            page.paragraph(f"{was} → {now}", lead=Span(f"  {what}  ", "wire"))


def _drop_minor_ops(ops: list[Op]) -> list[Op]:
    """Leave out constants and the inputs and outputs of bodies, unless there is nothing else.

    They come and go as the detail of some other op.
    """
    return [op for op in ops if op.computes or (op.body == ROOT and not op.is_a(CONSTANT))] or ops


def op_edits(before: Graph, old: Op, after: Graph, new: Op) -> Iterator[tuple[str, str, str]]:
    """Yield what changed, its old text and its new, for each difference between two ops.

    That covers the op's body, operands, captures and attributes.
    """
    if old.body != new.body:
        yield "body", _body_name(before, old), _body_name(after, new)
    for index, (was, now) in enumerate(zip_longest(old.operands, new.operands)):
        if was != now:
            old_name, new_name = _operand_name(before, was), _operand_name(after, now)
            if old.body == new.body or old_name != new_name:
                yield f"input {index}", old_name, new_name
    for key in old.captured | new.captured:
        was, now = old.captured.get(key), new.captured.get(key)
        if was != now:
            yield "capture", _operand_name(before, was), _operand_name(after, now)
    for name in sorted(old.attrs.keys() | new.attrs.keys()):
        if old.attr(name) != new.attr(name):
            yield name, format_attr(old.attr(name)), format_attr(new.attr(name))


def _body_name(graph: Graph, op: Op) -> str:
    """Name the body that holds an op: by its owner, or as "the model"."""
    return "the model" if op.body == ROOT else graph.owner(op.body).name


def format_value(graph: Graph, value: int, page: Page | None = None) -> str:
    """Format a value's type, as `page` abbreviates it, and its data if it is a small constant."""
    tensor = graph.constant(value) if graph.value(value).dtype else None
    dtype, shape = graph.value(value).type
    return (
        format_type(Type(dtype, page.short_shape(shape) if page else shape))
        if tensor is None
        else format_attr(tensor)
    )


@contextmanager
def hiding_weights() -> Iterator[None]:
    """Inside this, no constant's data is written unless it is a scalar, or sizes or axes."""
    token = _HIDES_WEIGHTS.set(True)
    try:
        yield
    finally:
        _HIDES_WEIGHTS.reset(token)


def format_attr(value: Any) -> str:
    """Format an attribute's value for one line, abbreviating tensors and long lists."""
    if isinstance(value, Tensor):
        is_private = _HIDES_WEIGHTS.get() and value.size > 1 and value.dtype != "int64"
        if (
            not is_private
            and len(value.shape) < 2
            and 0 < value.size <= 8
            and (byte_size(value.type) or 0) <= 64
        ):
            with suppress(WeightsError):
                data = map(format_attr, to_plain_data(value.array().ravel()))
                return f"{format_type(Type(value.dtype, value.shape or None))} = {', '.join(data)}"
        return format_type(value.type)
    if isinstance(value, tuple):
        items = [format_attr(item) for item in value[: _MAX_ITEMS + 1]]
        return f"[{join_first(items, _MAX_ITEMS)}]"
    if isinstance(value, RawAttr):
        return plural(len(value.data), "byte")
    return "unset" if value is None else f"{value:.7g}" if isinstance(value, float) else str(value)


def explain_op(page: Page, trace: Trace, frame: Frame, graph: Graph, op: Op) -> None:
    """Write all that is known of an op: its origin, island, operands, results and attributes."""
    dialect = dialect_of(op)
    if dialect.is_drawing and (op.name == op.kind or len(op.kind) > _LONGEST_KIND):
        page.paragraph(op.kind, "text!")  # a label's first line can be of any length
        page.field("name", op.name)
    else:
        page.paragraph(op.name, lead=Span(f"{short_kind(op.kind)} ", "text!"))
    node = graph.fact(op, DotNode)
    if op.computes and dialect.shows_domain:
        page.field("domain", op.domain)
    if node and node.cluster:
        page.field("cluster", node.cluster)
    if not op.computes and FAR_END in op.attrs:
        page.paragraph("This edge closes a cycle, so it is drawn in two halves.", "soft")
    readers = graph.consumers(op) if LOOPS_TO in op.attrs else []
    for end in (reader for reader in readers if FAR_END in reader.attrs):
        page.field("back to", end.attrs[FAR_END])
    explain_origin(page, trace, [op])
    explain_layers(page, trace, op)
    if island := frame.model.island_of.get(op.id):
        page.field("island", f"{island.label}, {plural(len(island.ops), 'op')}")
        _explain_backend(page, trace, frame, island)
    if stage := stage_phrase(graph, op):
        page.field("stage", stage)
    if per_item := graph.fact(op, PerItem):
        page.field("batch", f"{per_item.batch}, run one item at a time")
    for _, _, text in declined_reasons(graph, op):
        page.paragraph(text, lead=Span("✗ ", "bad"))
    if op.bodies:
        page.field("bodies", ", ".join(name for name, _ in op.bodies) + " (enter opens)")
    if node and node.label:
        page.heading("label")
        for line in node.label:
            page.paragraph(line)
    _list_values(page, graph, op, "operands", op.inputs)
    _list_values(page, graph, op, "results", op.outputs)
    hidden = (*dialect.hidden_attributes, *[LABEL_TEXT] * bool(node))
    if op.computes and (names := [name for name in op.attrs if name not in hidden]):
        page.heading("attributes")
        for name in names:
            page.field(name, format_op_attr(graph, op, name))


def _list_values(
    page: Page, graph: Graph, op: Op, heading: str, values: Sequence[int | None]
) -> None:
    """Write an op's "operands" or "results", with each operand linked to its producer."""
    are_operands = heading == "operands"
    labels = dialect_of(op).edge_labels(op) if are_operands else ()
    if values:
        page.heading(heading)
    for index, value in page.limited(list(enumerate(values))):
        text = "omitted"
        if value is not None:
            name = _operand_name(graph, value) if are_operands else graph.value(value).name
            text = f"{name}  {format_value(graph, value, page)}"
            if is_drawing(graph):  # most dumps state no types
                text = text.removesuffix("  ?")
                text += f"  {labels[index]}" if index < len(labels) else ""
        source = graph.producer(value) if value and are_operands else None
        with page.link("op", source.id) if source and not source.is_a(CONSTANT) else nullcontext():
            page.paragraph(text, lead=Span(f"{index} ", "wire"))


def format_op_attr(graph: Graph, op: Op, name: str) -> str:
    """Format one attribute of an op, with a Cast's `to` as a dtype in place of its number."""
    is_dtype = (op.qualified_kind, name) == ("Cast", "to") and op.outputs and op.outputs[0]
    return (is_dtype and graph.value(op.outputs[0]).dtype) or format_attr(op.attrs[name])


def explain_layers(page: Page, trace: Trace, op: Op) -> None:
    """Write the Caffe or OpenVINO layers that an op was made from."""
    for n, layer in enumerate(page.limited(source_layers(trace, op))):
        page.field("" if n else "layer", f"{layer.name} ({layer.type})")
        if layer.note:
            page.field("", f"kept as an unknown op: {layer.note}", "soft")


def stage_phrase(graph: Graph, op: Op) -> str | None:
    """Say which unit of its device an op was staged on, and why; None if it was not."""
    stage = graph.fact(op, DeviceStage)
    return ", as ".join(filter(None, (stage.unit, stage.reason))) if stage else None


def explain_island(page: Page, trace: Trace, frame: Frame, island: LiveIsland) -> None:
    """Write an island's backend, and the values that it reads and writes."""
    page.heading(f"island {island.label}")
    _explain_backend(page, trace, frame, island)
    if len(island.ops) > _SLOW_TO_SCAN:
        return
    for label, values_of in (("reads", frame.model.inputs_of), ("writes", frame.model.outputs_of)):
        names = [value_label(frame.graph, value) for value in values_of(island)]
        more = f" and {len(names) - 6} more" if len(names) > 6 else ""
        page.field(label, ", ".join(names[:6]) + more or "nothing")


def explain_code(page: Page, frame: Frame, island: LiveIsland) -> None:
    """Write the code that another compiler generated for an island, if there is any."""
    facts = (frame.graph.fact(op, KernelCode) for op in island.ops[:_SLOW_TO_SCAN])
    for kernel in filter(None, facts):
        page.heading(f"code of {island.label}")
        for line in kernel.code.splitlines()[:_MAX_CODE_LINES]:
            indent = line[: len(line) - len(line.lstrip())]
            page.paragraph(line.strip(), "soft", Span(indent))
        if (more := kernel.code.count("\n") + 1 - _MAX_CODE_LINES) > 0:
            page.paragraph(f"… and {plural(more, 'more line')}", "wire")


def _explain_backend(page: Page, trace: Trace, frame: Frame, island: LiveIsland) -> None:
    """Write an island's backend, and the name that the user gave the island, if any."""
    page.field("on", backend_phrase(trace, island.backend), frame.hue(island.backend))
    if island.tag:
        page.field("named", island.tag)


def backend_phrase(trace: Trace, backend: str) -> str:
    """Name a backend and, if it is only a profile, the backend that computes for it."""
    host = trace.header.backends.get(backend)
    if host and is_of_provider(trace):
        return f"{backend} (whose ops {host} computes here)"
    return f"{backend} (a profile, computed by {host})" if host else backend


def explain_loaded_model(page: Page, trace: Trace, graph: Graph, binding: SizeBinding) -> None:
    """Write the page for step 0: the model as loaded, the first keys to press and the backends."""
    page.title("As loaded", "text")
    nested = len(graph.ops()) - len(graph.ops(ROOT))
    count = f"{len(graph.ops(ROOT)):,}" + (f", and {nested:,} in bodies" if nested else "")
    page.field("ops", f"{count}; opset {graph.opset()}" if graph.opset() else count)
    for label, text in graph.model.metadata if is_drawing(graph) else ():
        page.field(label, text)
    if loops := sum(FAR_END in op.attrs for op in graph.outputs()):
        page.field("cycles", f"{plural(loops, 'back edge')}, drawn as ↺")
    for label, ops in (("input", graph.required_inputs()), ("output", graph.outputs())):
        for op in page.limited([op for op in ops if FAR_END not in op.attrs]):
            value = graph.value((op.outputs or op.inputs)[0])
            type_ = Type(value.dtype, binding.short_shape(value.shape))
            page.field(label, f"{op.name}  {format_type(type_)}")
    for name, size in page.limited(list(binding.sizes.items())):
        letter = binding.letters[name]
        page.field(letter, f"{name}, " * (letter != name) + f"taken as {size}")
    page.gap()
    if binding.sizes and trace.header.backends and not is_of_script(trace):
        page.paragraph("sets a size", lead=Span("S ", "accent!"))
    if is_drawing(graph) and not trace.steps:
        page.paragraph("selects a node and shows its label", lead=Span("↓ ", "accent!"))
    elif trace.steps or trace.status == "unfinished":
        page.paragraph("takes the first step", lead=Span("j ", "accent!"))
    if is_of_script(trace):
        page.paragraph("explains its graphs and kernels", lead=Span("w ", "accent!"))
    if (
        trace.header.rules or is_of_provider(trace) or is_of_script(trace)
    ):  # no other says what it did not do
        page.paragraph("goes to the next refusal", lead=Span("x ", "accent!"))
    if len(graph.ops(ROOT)) > MAX_SMALL_MODEL:
        page.paragraph("selects a module, and enter opens it", lead=Span("↓ ", "accent!"))
    if is_of_provider(trace):
        page.heading(str(trace.header.options.get("compiler_version")))
    elif compiler := trace.header.options.get("compiler"):
        page.heading(f"{compiler} {trace.header.options.get('compiler_version', '')}")
        if is_of_script(trace):
            return page.paragraph(
                "This is the graph as Dynamo traced it. Kernels are islands.", "soft"
            )
        page.paragraph("Its steps are inferred, by comparing snapshots of the graph.", "soft")
    if trace.header.backends:
        page.heading("backends, in order")
    for number, backend in enumerate(trace.header.backends, start=1):
        page.paragraph(backend_phrase(trace, backend), lead=Span(f"{number} ", "wire"))


def _operand_name(graph: Graph, value: int | None) -> str:
    """Name a value by its producer, after ◇ if it is a constant."""
    return "◇" * (graph.constant(value) is not None) + value_label(graph, value)


def _kind_width(ops: Sequence[Op]) -> int:
    """The width of a column that holds these ops' kinds."""
    return min(15, max((len(short_kind(op.kind)) for op in ops), default=0))


def _write_op_row(page: Page, op: Op, sign: str, ink: str, width: int) -> None:
    """Write an op's sign, kind and name as a row that links to it."""
    with page.link("op", op.id):
        kind = Span(f"{sign}{pad(short_kind(op.kind), width)} ", ink)
        page.row(kind, Span(op.name, "soft"), elastic=1)
