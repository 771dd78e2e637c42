"""Recognizes the DOT dumps of XLA, torch.fx, TVM, LLVM, GCC, GStreamer and graphscope.

Each `refine_*` function amends the sketch and returns True, or leaves it alone and returns False.
"""

from __future__ import annotations

import re
from collections import Counter
from functools import cache

from graphscope.formats.dot.document import DotDocument
from graphscope.formats.dot.labels import LabelField, label_lines
from graphscope.formats.dot.sketch import LABEL_TEXT, Sketch, SketchOp, parse_type
from graphscope.formats.dot.tokens import HTML
from graphscope.ir.records import CONSTANT, INPUT, OUTPUT

_TENSOR = re.compile(r"([a-z.]+\d*)\[([^\]]*)\](\{[^}]*\})?")
_WEIGHT = re.compile(r"(?i)weight|bias|running_|moving_|gamma|beta|relay\.Constant")
_GCC_BLOCK = re.compile(r"fn_\d+_basic_block_(\d+)")
_OWN_NODE = re.compile(r"(n|stub)\d+")


def refine_xla(document: DotDocument, sketch: Sketch) -> bool:
    """If this is an XLA HLO dump, read opcodes, names and types from its labels."""
    if not any(line.startswith("Computation ") for line in label_lines(document.label)):
        return False
    sketch.written_by = "XLA"
    sketch.islands = {
        key: title.removeprefix("Fused expression for ") for key, title in sketch.islands.items()
    }
    for op in (op for op in sketch.ops.values() if op.lines):
        name, *rest = op.lines
        if typed := next(filter(None, map(_TENSOR.fullmatch, rest)), None):
            op.results = {"": ("", parse_type(typed[1], typed[2]))}
            rest.remove(typed[0])
        # The opcode has a line only where the name does not start with it.
        stated = bool(rest) and re.fullmatch("[a-z][a-z-]*", rest[0]) is not None
        kind = rest.pop(0) if stated else re.sub(r"[. ]\d+$", "", name)
        op.relabel(kind, name, rest)
        op.caption = "" if stated else name[len(kind) :].strip()
        if kind == "Parameter" and not op.cluster:
            op.role = INPUT
        elif kind == "ROOT":
            op.role = OUTPUT
    return True


def refine_torch_fx(_: DotDocument, sketch: Sketch) -> bool:
    """If this is a torch.fx drawing, read targets, names and types from its labels."""
    if not any("op_code=placeholder" in op.lines for op in sketch.ops.values()):
        return False
    sketch.written_by = "torch.fx"
    for op in sketch.ops.values():
        props = dict(line.split("=", 1) for line in op.lines if re.match(r"\w+=", line))
        if "name" not in props:  # a parameter or a buffer
            typed = re.search(r"(torch\.\w++)\[([^\[\]]*+)\]", " ".join(op.lines))
            op.role, op.name = CONSTANT, op.id
            op.results = {"": ("", parse_type(typed[1], typed[2]))} if typed else {}
            continue
        others = [line for line in op.lines if not re.match(r"(?!(kw)?args)\w+=", line)]
        target = props.get("target") or (others.pop(0) if others else "")
        parts = [part for part in target.split(".") if part]
        kind = parts[-2] if "aten" in parts[:-2] else "".join(parts[-1:])  # not the overload
        op.relabel(kind, props["name"].lstrip("%"), others)
        roles = {"placeholder": INPUT, "output": OUTPUT, "get_attr": CONSTANT}
        op.role, op.caption = roles.get(props.get("op_code", ""), ""), ""
        shape = props["shape"].strip("()") if "shape" in props else None
        op.results = {"": ("", parse_type(props.get("dtype", ""), shape))}
    return True


def refine_relay(document: DotDocument, sketch: Sketch) -> bool:
    """If this is TVM Relay as VisuTVM draws it, mark its inputs, output and fused groups.

    A fused group is a colour, and the output is a node with no name.
    """
    if document.name != "RelayIR":
        return False
    sketch.written_by, consumers = "TVM", {edge.target for edge in sketch.edges}
    colours = Counter(node.color for node in document.nodes)
    for node in document.nodes:
        op = sketch.ops[node.id]
        if node.id not in consumers:
            op.role = CONSTANT if _WEIGHT.search(node.id) else INPUT
        elif not node.id:
            op.role, op.name = OUTPUT, "output"
        elif node.color and colours[node.color] < len(consumers) - 1:
            op.island = node.color
        if node.id == "}":
            op.name = "result"
    return True


def refine_control_flow(document: DotDocument, sketch: Sketch) -> bool:
    """If this is an LLVM or GCC control-flow graph, name each block after its label.

    A block's box shows its terminator.
    """
    is_gcc = bool(sketch.ops) and all(map(_GCC_BLOCK.fullmatch, sketch.ops))
    if not is_gcc and not document.name.startswith("CFG for "):
        return False
    sketch.written_by = "GCC" if is_gcc else "LLVM"
    for op in sketch.ops.values():
        title, *code = [line for f in op.fields if not f.port for line in f.lines] or ["block"]
        title = re.sub(r"^(COUNT|FREQ):\d+ ?", "", title).strip("<>:")
        function = op.cluster.partition(" ")[0]
        op.relabel(title, f"{function}/{title}" if function else title, code)
        exits = [line for line in code if re.match(r"(if|switch|ret|return|br i1)\b", line)]
        op.caption = exits[-1].partition(",")[0] if exits else function * (not code)
        op.island = ""
        ports = {each.port: "".join(each.lines[:1]) for each in op.fields}
        op.results = {p: (f"{op.name}:{ports[p]}", t) for p, (_, t) in op.results.items()}
    return True


def refine_gstreamer(document: DotDocument, sketch: Sketch) -> bool:
    """If this is a GStreamer pipeline, merge the pads of each element into one op.

    In the file, elements are clusters and their pads are the nodes.
    """
    if not document.label.startswith("<Gst"):
        return False
    sketch.written_by, sketch.notes = "GStreamer", []
    clusters, elements, hosts = document.clusters, dict[int, SketchOp](), dict[str, SketchOp]()
    pads = {key: "".join(op.lines[:1]) for key, op in sketch.ops.items()}
    titles = cache(lambda cluster: label_lines(clusters[cluster].label))
    for node in document.nodes:
        cluster, op = node.cluster, sketch.ops[node.id]
        if cluster is not None and not clusters[cluster].label:
            cluster = clusters[cluster].parent
        if cluster is None or len(lines := titles(cluster)) < 2:
            continue
        if any(each.startswith("GstBin") or each.endswith("Bin") for each in lines[:1]):
            op.relabel("pad", f"{lines[1]}.{pads[node.id]}", [])  # data passes these twice
            op.island = ""
            continue
        hosts[node.id] = host = elements.setdefault(cluster, op)
        if host is op:
            outer = clusters[cluster].parent
            op.relabel(lines[0].removeprefix("Gst"), lines[1], lines[3:])
            op.fields, op.island = [LabelField("", lines)], ""
            op.cluster = "" if outer is None else " ".join(titles(outer)[:2])
        else:
            host.merged.append((sketch.ops.pop(node.id).id, "pad"))
    for edge in sketch.edges:
        if edge.source in hosts:
            edge.port, edge.source = pads[edge.source], hosts[edge.source].id
        edge.target = hosts[edge.target].id if edge.target in hosts else edge.target
    return True


def refine_graphscope(document: DotDocument, sketch: Sketch) -> bool:
    """If this is our own `dump --dot`, read kinds, names and types back from its labels."""
    ours = (_OWN_NODE.fullmatch(n.id) and n.label.startswith(HTML) for n in document.nodes)
    if document.name != "model" or not all(ours):
        return False
    sketch.written_by, sketch.islands = "graphscope", {}
    for op in (op for op in sketch.ops.values() if op.lines):
        kind, *rest = op.lines
        op.relabel(kind, rest[0] if rest else kind, rest[1:])
        op.role, op.caption = kind if kind in (INPUT, OUTPUT) else "", ""
        if op.role and LABEL_TEXT in op.attrs:
            dtype, _, dims = op.attrs[LABEL_TEXT].partition(" ")
            op.results = {"": ("", parse_type(dtype, dims.replace("scalar", "") if dims else None))}
    for edge in sketch.edges:
        if re.fullmatch(r"[\w?]+(×[\w?]+)+|\d+", edge.label):
            sketch.ops[edge.source].results.setdefault("", ("", parse_type("", edge.label)))
            edge.label = ""
        edge.position = None
    _rejoin_cycles(sketch)
    return True


def _rejoin_cycles(sketch: Sketch) -> None:
    """Restore each edge that we drew as a "↺ to" and a "↺ from" node since it closes a cycle."""
    stubs = {key: op for key, op in sketch.ops.items() if op.kind in ("↺ to", "↺ from")}
    named = {op.name: key for key, op in sketch.ops.items() if key not in stubs}
    if all(stub.name in named for stub in stubs.values()):
        sketch.edges = [edge for edge in sketch.edges if edge.source not in stubs]
        for edge in (edge for edge in sketch.edges if edge.target in stubs):
            edge.target = named[stubs[edge.target].name]
        sketch.ops = {key: op for key, op in sketch.ops.items() if key not in stubs}
