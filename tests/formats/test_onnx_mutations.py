"""Our samples, damaged at random, give a result or a GraphscopeError."""

import re
from contextlib import suppress
from random import Random

import onnx
import pytest
from onnx import AttributeProto, helper

import graphscope as gs
from graphscope.base.errors import CompileError
from graphscope.formats.onnx.limits import all_nodes
from graphscope.request.inputs.seeded import seeded_feeds
from graphscope_samples import SAMPLES
from support import DATA

NUMBERS = (0, 0, 1, 1, -1, 2, 3, -3, 7, 65, 10**5, 2**31, 2**40, 2**63 - 1, -(2**63))
VALUES = (1, -2, 0.5, float("nan"), "", "x", b"\xff", [0], [1, -1], [0.5], ["a"])
KINDS = """Add Cast Clip Concat Constant ConstantOfShape Conv Expand Gather Gelu Gemm Identity If
Loop MaxPool Pad Range Relu Reshape Resize Scan Shape Size Slice Split Tile Transpose""".split()
NAMES = ("", "\x1b[2J", "a\0b", "é\n", "[b]", "../x", "#0:n")


def damage_node(random, proto):
    nodes = [*all_nodes(proto.graph.node), *(n for f in proto.functions for n in f.node)]
    node = random.choice(nodes)
    values = [name for each in nodes for name in each.input]
    ports = random.choice([node.input, node.input, node.output])
    match random.randrange(7):
        case 0 if ports:
            del ports[random.randrange(len(ports))]
        case 1 if ports:
            ports[random.randrange(len(ports))] = random.choice(["", *values[:1], *values])
        case 2:
            ports.append(random.choice(["", "new", *values]))
        case 3:
            node.op_type = random.choice(KINDS)
        case 4:
            node.name = random.choice(NAMES)
        case 5:
            node.domain = random.choice(["graphscope", "com.microsoft", "ai.onnx.ml", "dot"])
        case _ if node.input:
            node.input[random.randrange(len(node.input))] = random.choice(values)


def damage_attribute(random, proto):
    node = random.choice([n for n in all_nodes(proto.graph.node) if n.attribute] or [None])
    if node is None:
        return damage_node(random, proto)
    attribute = random.choice(node.attribute)
    match random.randrange(8):
        case 0:
            node.attribute.remove(attribute)
        case 1:
            attribute.type = random.choice(AttributeProto.AttributeType.values())
        case 2:
            attribute.CopyFrom(helper.make_attribute(attribute.name, random.choice(VALUES)))
        case 3 if attribute.ints:
            del attribute.ints[random.randrange(len(attribute.ints)) :]
        case 4:
            attribute.ints.append(random.choice(NUMBERS))
            attribute.s = b"other"
        case _ if attribute.ints:
            attribute.ints[random.randrange(len(attribute.ints))] = random.choice(NUMBERS)
        case _:
            attribute.i = random.choice(NUMBERS)
            attribute.f = random.choice([0, -1, 1e30, float("nan"), float("inf")])


def graphs_of(proto):
    attributes = (each for node in all_nodes(proto.graph.node) for each in node.attribute)
    return [proto.graph, *(each.g for each in attributes if each.HasField("g"))]


def damage_tensor(random, proto):
    tensors = [tensor for graph in graphs_of(proto) for tensor in graph.initializer]
    if not tensors:
        return damage_type(random, proto)
    tensor = random.choice(tensors)
    match random.randrange(7):
        case 0:
            tensor.data_type = random.randrange(30)
        case 1:
            tensor.dims.insert(0, random.choice(NUMBERS))
        case 2:
            del tensor.dims[random.randint(0, len(tensor.dims)) :]
        case 3:
            tensor.raw_data = tensor.raw_data[:-1]
        case _:
            shape = random.choice([[], [0], [1], [2], [4], [1, 2], list(tensor.dims)[:1]])
            count = 2 if len(shape) == 2 else min(max([*shape, 1][0], 0), 8)
            shape = [count] if len(shape) == 1 else shape
            code = random.choice([1, 7]) if tensor.data_type not in (1, 7) else tensor.data_type
            numbers = random.choices(NUMBERS, k=count)
            tensor.CopyFrom(helper.make_tensor(tensor.name, code, shape, numbers))


def damage_type(random, proto):
    graph = random.choice(graphs_of(proto))
    infos = random.choice([graph.input, graph.input, graph.output])
    if not infos:
        return
    info = random.choice(infos)
    dims = info.type.tensor_type.shape.dim
    match random.randrange(9):
        case 0:
            infos.remove(info)
        case 1:
            infos.append(info)
        case 2:
            info.type.tensor_type.elem_type = random.randrange(30)
        case 3:
            info.ClearField("type")
        case 4:
            info.type.CopyFrom(helper.make_sequence_type_proto(info.type))
        case 5:
            del dims[random.randint(0, len(dims)) :]
        case 6 if dims:
            random.choice(dims).dim_param = random.choice(NAMES)
        case _:
            (random.choice(dims) if dims else dims.add()).dim_value = random.choice(NUMBERS)


def damage_opset(random, proto):
    proto.opset_import[0].version = random.choice([*range(6, 30), *NUMBERS])


def damaged_fields(random, proto):
    harms = [damage_node, damage_attribute, damage_tensor, damage_type] * 3 + [damage_opset]
    for harm in random.choices(harms, k=random.randint(1, 2)):
        harm(random, proto)
    return proto.SerializeToString()


def damaged_bytes(random, data):
    data = bytearray(data)
    for _ in range(random.randint(1, 3)):
        at, source = random.randrange(len(data)), random.randrange(len(data))
        patches = [random.randbytes(1), b"", data[source : source + random.randint(1, 8)]]
        data[at : at + 1] = random.choices(patches, [6, 1, 1])[0]
    return bytes(data)


def damaged_text(random, proto):
    text = onnx.printer.to_text(proto)
    if random.random() < 0.3:
        return damaged_bytes(random, text.encode())
    parts = re.split(r"(\w+)", text)
    words = [*parts[1::2], *map(str, NUMBERS), "9" * 30, "1e999"]
    parts[random.randrange(1, len(parts), 2)] = random.choice(words)
    return "".join(parts).encode()


DAMAGES = {
    "fields": damaged_fields,
    "bytes": lambda random, proto: damaged_bytes(random, proto.SerializeToString()),
    "text": damaged_text,
}


def use(path):
    trace = gs.record(gs.load(path), backends=["numpy"])
    assert trace.error is None
    trace.save(path.with_suffix(".gstrace"))
    graph = gs.open_trace(path.with_suffix(".gstrace")).at("end")
    gs.to_dot(graph)
    gs.save(graph, path.with_suffix(".out"))
    shapes = [graph.value(v).shape for op in graph.ops() for v in op.inputs if v is not None]
    if all(size < 100 for shape in shapes for size in shape or () if isinstance(size, int)):
        if "Loop" not in graph.kinds():  # which is free to go on for ever
            gs.compile(graph).run(seeded_feeds(graph))


@pytest.mark.parametrize(("damage", "count"), [("fields", 150), ("bytes", 100), ("text", 100)])
@pytest.mark.filterwarnings("ignore:.*not in the UTF-8 encoding")
def test_a_damaged_model_gives_a_result_or_an_error_of_ours(damage, count, tmp_path):
    wholes = [SAMPLES[name].build().SerializeToString() for name in ("diamond", "loop")]
    wholes += [path.read_bytes() for path in sorted(DATA.glob("traps/*/model.onnx"))[::4]]
    path, loaded = tmp_path / "m.onnx", 0
    for seed in range(count):
        random = Random(seed)
        path.write_bytes(DAMAGES[damage](random, onnx.load_from_string(random.choice(wholes))))
        with suppress(gs.GraphscopeError):
            loaded += bool(gs.load(path))
        try:
            use(path)
        except gs.GraphscopeError as error:
            assert not isinstance(error, CompileError), f"seed {seed}"
    assert count // 10 < loaded < count
