"""The language, with Graphviz's own parser as the oracle; and the limits."""

import random

import pygraphviz
import pytest

from graphscope import GraphscopeError
from graphscope.formats.dot.parser import parse_dot
from graphscope.formats.dot.tokens import HTML

NAMES = ["a", "b", '"a"', "é_1", "-.5", "7.", '"no" + "de"', r'"q\"\\"', '"x\\\ny"', '"} //"']
TEXTS = [*NAMES, '""', r'"\N\l"', "<<b>x</b>>", '"1\n2"', '"#"']
KEYS = {
    "node": ["label", "shape", "color"],
    "edge": ["label", "headlabel", "tailport", "headport", "style"],
}
GAPS = [" ", " ", "\n", "\t", " /* { */ ", " // }\n", "\n# 1\n"]


def random_dot(seed):
    chance = random.Random(seed)
    pick, kind = chance.choice, chance.choice(["digraph", "DiGraph", "graph", "strict digraph"])

    def some(make, least, most):
        return [make() for _ in range(chance.randint(least, most))]

    def settings(of):
        items = some(lambda: f"{pick([*KEYS[of], 'other'])}={pick(TEXTS)}{pick(' ,;')}", 0, 3)
        return f"[{' '.join(items)}]"

    def operand(depth):
        if depth < 3 and chance.random() < 0.3:
            head = pick(["", "subgraph", "subgraph s", "subgraph cluster1", "subgraph cluster2"])
            return f"{head} {body(depth + 1)}"
        return ",".join(some(lambda: pick(NAMES) + pick(["", "", ":p", ":p:n"]), 1, 2))

    def statement(depth):
        if chance.random() < 0.25:
            return f"{(of := pick([*KEYS]))} {settings(of)}"
        operands = some(lambda: operand(depth), 1, 3)
        told = some(lambda: settings("edge" if operands[1:] else "node"), 0, 2)
        return (" -- " if kind == "graph" else " -> ").join(operands) + "".join(told)

    def body(depth):
        parts = some(lambda: statement(depth) + pick(["", ";"]) + pick(GAPS), 0, 4)
        return "{" + "".join(parts) + "}"

    return f"{kind} {pick(['', 'g'])} {body(0)}"


def every_edge(graph):
    """`edges()` would give the first of several parallel edges each time."""
    gv = pygraphviz.graphviz
    for node in graph.nodes():
        handle = None
        for _ in range(gv.agdegree(graph.handle, node.handle, 0, 1)):
            step = gv.agnxtout if handle else gv.agfstout
            handle = step(graph.handle, handle or node.handle)
            yield pygraphviz.Edge(graph, eh=handle)


def check_against_graphviz(seed):
    text = random_dot(seed)
    ours, theirs = parse_dot(text, "g"), pygraphviz.AGraph().from_string(text)

    def mine(item, kind):
        return [getattr(item, key).removeprefix(HTML) for key in KEYS[kind]]

    def graphvizs(item, kind):
        found = (pygraphviz.graphviz.agget(item.handle, key.encode()) for key in KEYS[kind])
        return [(each or b"").decode() for each in found]

    nodes = [[node.id, *mine(node, "node")] for node in ours.nodes]
    expected = [[str(node), *graphvizs(node, "node")] for node in theirs.nodes()]
    for node in (*nodes, *expected):
        node[1] = node[1] or "\\N"
    assert nodes == expected, text
    edges = [[edge.tail, edge.head, *mine(edge, "edge")] for edge in ours.edges]
    expected = [[*map(str, edge), *graphvizs(edge, "edge")] for edge in every_edge(theirs)]
    assert sorted(edges) == sorted(expected), text
    theirs.close()


def test_random_files_mean_what_they_mean_to_graphviz():
    for seed in range(400):
        check_against_graphviz(seed)


def test_a_node_is_in_its_innermost_cluster_and_a_label_is_inherited():
    text = """digraph { label=top; subgraph cluster_a { x; { subgraph cluster_b { label=in; y } } }
        subgraph cluster_a { y -> z; label=out } subgraph cluster_c { w } x -> v }"""
    found = parse_dot(text, "g")
    assert [(each.label, each.parent) for each in found.clusters] == [
        ("out", None),
        ("in", 0),
        ("top", None),
    ]
    assert {n.id: n.cluster for n in found.nodes} == {"x": 0, "y": 1, "z": 0, "w": 2, "v": None}


def test_a_chain_in_one_statement_is_read_to_its_end():
    assert (
        len(parse_dot("digraph {" + "->".join(map(str, range(20_000))) + "}", "g").edges) == 19_999
    )


def many(stem, count):
    return " ".join(f"{stem}{n}" for n in range(count))


BAD = {
    "line 2: this is not valid DOT near '->'": "digraph {\n a -> -> b }",
    "line 1: this is not valid DOT near '--'": "digraph { a -- b }",
    r"near '\x1b'": "digraph { a \x1b }",
    "line 3: this is not valid DOT (it ends too soon)": "digraph {\r\n a -> b\r\n",
    "line 2: this is not valid DOT (a quoted string is not closed)": 'digraph {\n "a\n }',
    "(a comment is not closed)": "digraph { /* }",
    "(an HTML string is not closed)": "digraph { a [label=<<b>] }",
    "nest more than 64 deep": "digraph {" + "{" * 100_000,
    "more than 1,000,000 edges": f"digraph {{ {{{many('a', 1001)}}} -> {{{many('b', 1000)}}} }}",
    "repeats more than": f"digraph {{ node [label={'x' * 100_000}] {many('a', 1000)} }}",
}


@pytest.mark.parametrize("cause", BAD)
def test_a_refusal_names_the_file_the_line_and_the_cause(cause):
    with pytest.raises(GraphscopeError, match=r"^g\.dot, line \d") as refusal:
        parse_dot(BAD[cause], "g.dot")
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    ("what", "part"), [("nodes", " n{}"), ("edges", " a->b"), ("subgraphs", " {{}}")]
)
def test_a_limit_is_exact(what, part, monkeypatch):
    monkeypatch.setattr("graphscope.formats.dot.parser.MAX_OPS", 9)
    parse_dot("digraph {" + "".join(map(part.format, range(9))) + "}", "g")
    with pytest.raises(GraphscopeError, match=f"more than 9 {what}"):
        parse_dot("digraph {" + "".join(map(part.format, range(10))) + "}", "g")


@pytest.mark.parametrize(
    "body",
    [
        "subgraph s { a; cluster=true }",
        "subgraph s { cluster=false; a }",
        "subgraph s { graph [cluster=1]; a; subgraph t { b } }",
        "subgraph s { a; subgraph t { b } cluster=yes }",
        "{ cluster=True; a } subgraph cluster_c { cluster=no; b }",
    ],
)
def test_the_clusters_are_those_that_graphviz_draws(body):
    text = f"digraph {{ {body} }}"
    drawn = pygraphviz.AGraph(string=text).draw(format="svg", prog="dot")
    assert len(parse_dot(text, "g").clusters) == drawn.count(b'class="cluster"')
