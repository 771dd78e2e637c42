"""Small recognisers. Each amends the sketch and gives True, or else leaves it alone."""

from __future__ import annotations

import re
from collections import Counter
from functools import cache

from graphscope.formats.dot.document import Document
from graphscope.formats.dot.labels import Field, lines_of
from graphscope.formats.dot.sketch import TEXT, Item, Sketch, type_of
from graphscope.formats.dot.tokens import HTML
from graphscope.ir.records import CONSTANT, INPUT, OUTPUT

_TENSOR = re.compile(r"([a-z.]+\d*)\[([^\]]*)\](\{[^}]*\})?")
_WEIGHT = re.compile(r"(?i)weight|bias|running_|moving_|gamma|beta|relay\.Constant")
_GCC_BLOCK = re.compile(r"fn_\d+_basic_block_(\d+)")
_OWN_NODE = re.compile(r"(n|stub)\d+")


def read_xla(document: Document, sketch: Sketch) -> bool:
    if not any(line.startswith("Computation ") for line in lines_of(document.label)):
        return False
    sketch.tool = "XLA"
    sketch.islands = {
        key: title.removeprefix("Fused expression for ") for key, title in sketch.islands.items()
    }
    for item in (item for item in sketch.items.values() if item.lines):
        name, *rest = item.lines
        if typed := next(filter(None, map(_TENSOR.fullmatch, rest)), None):
            item.results = {"": ("", type_of(typed[1], typed[2]))}
            rest.remove(typed[0])
        # The opcode has a line only where the name does not start with it.
        stated = bool(rest) and re.fullmatch("[a-z][a-z-]*", rest[0]) is not None
        kind = rest.pop(0) if stated else re.sub(r"[. ]\d+$", "", name)
        item.restate(kind, name, rest)
        item.caption = "" if stated else name[len(kind) :].strip()
        if kind == "Parameter" and not item.cluster:
            item.role = INPUT
        elif kind == "ROOT":
            item.role = OUTPUT
    return True


def read_torch_fx(_: Document, sketch: Sketch) -> bool:
    if not any("op_code=placeholder" in item.lines for item in sketch.items.values()):
        return False
    sketch.tool = "torch.fx"
    for item in sketch.items.values():
        told = dict(line.split("=", 1) for line in item.lines if re.match(r"\w+=", line))
        if "name" not in told:  # a parameter or a buffer
            typed = re.search(r"(torch\.\w++)\[([^\[\]]*+)\]", " ".join(item.lines))
            item.role, item.name = CONSTANT, item.id
            item.results = {"": ("", type_of(typed[1], typed[2]))} if typed else {}
            continue
        others = [line for line in item.lines if not re.match(r"(?!(kw)?args)\w+=", line)]
        target = told.get("target") or (others.pop(0) if others else "")
        parts = [part for part in target.split(".") if part]
        kind = parts[-2] if "aten" in parts[:-2] else "".join(parts[-1:])  # not the overload
        item.restate(kind, told["name"].lstrip("%"), others)
        roles = {"placeholder": INPUT, "output": OUTPUT, "get_attr": CONSTANT}
        item.role, item.caption = roles.get(told.get("op_code", ""), ""), ""
        shape = told["shape"].strip("()") if "shape" in told else None
        item.results = {"": ("", type_of(told.get("dtype", ""), shape))}
    return True


def read_relay(document: Document, sketch: Sketch) -> bool:
    """As VisuTVM draws it: a fused group is a colour, and the end is a node with no name."""
    if document.name != "RelayIR":
        return False
    sketch.tool, fed = "TVM", {link.target for link in sketch.links}
    colours = Counter(node.color for node in document.nodes)
    for node in document.nodes:
        item = sketch.items[node.id]
        if node.id not in fed:
            item.role = CONSTANT if _WEIGHT.search(node.id) else INPUT
        elif not node.id:
            item.role, item.name = OUTPUT, "output"
        elif node.color and colours[node.color] < len(fed) - 1:
            item.island = node.color
        if node.id == "}":
            item.name = "result"
    return True


def read_control_flow(document: Document, sketch: Sketch) -> bool:
    """LLVM's and GCC's. A block goes by its label, and its box shows how it ends."""
    is_gcc = bool(sketch.items) and all(map(_GCC_BLOCK.fullmatch, sketch.items))
    if not is_gcc and not document.name.startswith("CFG for "):
        return False
    sketch.tool = "GCC" if is_gcc else "LLVM"
    for item in sketch.items.values():
        title, *code = [line for f in item.fields if not f.port for line in f.lines] or ["block"]
        title = re.sub(r"^(COUNT|FREQ):\d+ ?", "", title).strip("<>:")
        function = item.cluster.partition(" ")[0]
        item.restate(title, f"{function}/{title}" if function else title, code)
        ends = [line for line in code if re.match(r"(if|switch|ret|return|br i1)\b", line)]
        item.caption = ends[-1].partition(",")[0] if ends else function * (not code)
        item.island = ""
        ports = {each.port: "".join(each.lines[:1]) for each in item.fields}
        item.results = {p: (f"{item.name}:{ports[p]}", t) for p, (_, t) in item.results.items()}
    return True


def read_gstreamer(document: Document, sketch: Sketch) -> bool:
    """Elements are clusters and their pads are the nodes. Here each element is one op."""
    if not document.label.startswith("<Gst"):
        return False
    sketch.tool, sketch.notes = "GStreamer", []
    clusters, elements, hosts = document.clusters, dict[int, Item](), dict[str, Item]()
    pads = {key: "".join(item.lines[:1]) for key, item in sketch.items.items()}
    titles = cache(lambda home: lines_of(clusters[home].label))
    for node in document.nodes:
        home, item = node.cluster, sketch.items[node.id]
        if home is not None and not clusters[home].label:
            home = clusters[home].parent
        if home is None or len(lines := titles(home)) < 2:
            continue
        if any(each.startswith("GstBin") or each.endswith("Bin") for each in lines[:1]):
            item.restate("pad", f"{lines[1]}.{pads[node.id]}", [])  # data passes these twice
            item.island = ""
            continue
        hosts[node.id] = host = elements.setdefault(home, item)
        if host is item:
            outer = clusters[home].parent
            item.restate(lines[0].removeprefix("Gst"), lines[1], lines[3:])
            item.fields, item.island = [Field("", lines)], ""
            item.cluster = "" if outer is None else " ".join(titles(outer)[:2])
        else:
            host.merged.append((sketch.items.pop(node.id).id, "pad"))
    for link in sketch.links:
        if link.source in hosts:
            link.port, link.source = pads[link.source], hosts[link.source].id
        link.target = hosts[link.target].id if link.target in hosts else link.target
    return True


def read_graphscope(document: Document, sketch: Sketch) -> bool:
    """Our own `dump --dot`: a kind, a name, and then a type or the constants."""
    ours = (_OWN_NODE.fullmatch(n.id) and n.label.startswith(HTML) for n in document.nodes)
    if document.name != "model" or not all(ours):
        return False
    sketch.tool, sketch.islands = "graphscope", {}
    for item in (item for item in sketch.items.values() if item.lines):
        kind, *rest = item.lines
        item.restate(kind, rest[0] if rest else kind, rest[1:])
        item.role, item.caption = kind if kind in (INPUT, OUTPUT) else "", ""
        if item.role and TEXT in item.attrs:
            dtype, _, dims = item.attrs[TEXT].partition(" ")
            item.results = {"": ("", type_of(dtype, dims.replace("scalar", "") if dims else None))}
    for link in sketch.links:
        if re.fullmatch(r"[\w?]+(×[\w?]+)+|\d+", link.label):
            sketch.items[link.source].results.setdefault("", ("", type_of("", link.label)))
            link.label = ""
        link.position = None
    _rejoin_cycles(sketch)
    return True


def _rejoin_cycles(sketch: Sketch) -> None:
    """We draw an edge that closes a cycle as two ends, of which the first names its target."""
    ends = {key: item for key, item in sketch.items.items() if item.kind in ("↺ to", "↺ from")}
    named = {item.name: key for key, item in sketch.items.items() if key not in ends}
    if all(end.name in named for end in ends.values()):
        sketch.links = [link for link in sketch.links if link.source not in ends]
        for link in (link for link in sketch.links if link.target in ends):
            link.target = named[ends[link.target].name]
        sketch.items = {key: item for key, item in sketch.items.items() if key not in ends}
