"""The SVG of a large graph, which is laid out by us and not by Graphviz."""

import xml.etree.ElementTree as ET
from itertools import combinations

import onnx
import pytest

from support import model

SVG = "{http://www.w3.org/2000/svg}"
SIZE = 300
ODD_NAME = '</text><script>&"卷积'


@pytest.fixture
def picture(cli, monkeypatch):
    ops = (
        f"v{n + 1} = Add(v{n}, v{n - 2})" if n % 3 == 2 else f"v{n + 1} = Sin(v{n})"
        for n in range(SIZE)
    )
    proto = model(f"g (float[2,3] v0) => (float[2,3] v{SIZE}) {{ {' '.join(ops)} }}")
    for n, node in enumerate(proto.graph.node):
        node.name = f"n{n}" if n else ODD_NAME
    onnx.save(proto, "m.onnx")
    monkeypatch.setattr("graphscope.draw.graphviz.images.render_image", None)
    return ET.fromstring(cli("dump", "m.onnx", "--svg", "--view", "ops", "--backend", "npu").data)


def boxes(picture):
    """Each box's left, top, right and bottom, by its name."""
    found = {}
    for group in picture.iterfind(f".//{SVG}g[@class='op']"):
        x, y, w, h = (int(group.find(f"{SVG}rect").get(k)) for k in ("x", "y", "width", "height"))
        found[group.findtext(f"{SVG}title")] = x, y, x + w, y + h
    return found


def test_every_op_has_a_box_below_its_producer_and_clear_of_the_others(picture):
    found = boxes(picture)
    chain = [found[name] for name in (ODD_NAME, *(f"n{n}" for n in range(1, SIZE)))]
    assert all(upper[3] < lower[1] for upper, lower in zip(chain, chain[1:], strict=False))
    for a, b in combinations(found.values(), 2):
        assert a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1]
    assert max(box[3] for box in chain) < int(picture.get("height"))


def test_every_use_has_an_arrow(picture):
    arrows = [path for path in picture.iter(f"{SVG}path") if "m" in path.get("d")]
    assert len(arrows) == SIZE + SIZE // 3 + 1  # each op's operands, and the output


def test_a_name_stays_text(picture):
    assert ODD_NAME in (each.text for each in picture.iter(f"{SVG}text"))
    assert not list(picture.iter(f"{SVG}script"))
