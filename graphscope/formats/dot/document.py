"""A DOT file's nodes, edges and clusters, as Graphviz parses them in a child process."""

from __future__ import annotations

import contextlib
import json
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from graphscope.ir.errors import GraphscopeError, one_line

HTML = "\x01"  # starts a string that stood in <...>, which the bindings do not tell
_PERCENT = "\x02"  # goes before a leading %, or Graphviz would drop the name
_TOKENS = re.compile(r'"(?:[^"\\]++|\\.)*+"?|/\*.*?(?:\*/|\Z)|(?://|#)[^\n]*+|[<{}]', re.DOTALL)
_PIECE = re.compile(r"(?s)(?:[^\\]|\\.){1,2000}")  # Graphviz gives up on a string of 16 kB
_ANGLES = re.compile("[<>]")


class Node(NamedTuple):
    id: str
    label: str
    shape: str
    color: str
    cluster: int | None  # the innermost


class Edge(NamedTuple):
    tail: str
    head: str
    label: str
    head_label: str
    tail_port: str
    head_port: str
    style: str


class Cluster(NamedTuple):
    id: str
    label: str
    parent: int | None


@dataclass
class Document:
    name: str
    label: str
    directed: bool
    nodes: list[Node]
    edges: list[Edge]  # in the file's order
    clusters: list[Cluster]  # each after its parent
    graphs: int  # in the file, of which this is the first


class Parser:
    """One child for any number of texts. After an error it is of no more use."""

    def __init__(self) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._child = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("child.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(BrokenPipeError), self._errors, self._child as child:
            child.kill()

    def parse(self, text: str, where: str) -> Document:
        assert self._child.stdin is not None and self._child.stdout is not None
        marked, graphs = _marked(text)
        with contextlib.suppress(BrokenPipeError):
            self._child.stdin.write(json.dumps(marked).encode() + b"\n")
            self._child.stdin.flush()
        reply = self._child.stdout.readline()
        if not reply.endswith(b"\n"):
            raise GraphscopeError(self._failure(where))
        found = json.loads(reply.replace(b'"\\u0002', b'"'))
        return Document(
            "" if found["name"].startswith("%") else found["name"],
            found["label"],
            found["directed"],
            [Node(*each) for each in found["nodes"]],
            [Edge(*each) for each in found["edges"]],
            [Cluster(*each) for each in found["clusters"]],
            graphs,
        )

    def _failure(self, where: str) -> str:
        code = self._child.wait()
        self._errors.seek(0)
        said = re.sub(f"[{HTML}{_PERCENT}]", "", self._errors.read().decode(errors="replace"))
        if found := re.search(r"Error:.*? in line (\d+)(.*)", said):
            place = found[2].strip()
            if unclosed := re.match(r"scanning an? (\S+( string)?)", place):
                place = f"(a {unclosed[1]} is not closed)".replace("a HTML", "an HTML")
            place = one_line(place or "(it ends too soon)", 80)
            return f"{where}, line {found[1]}: this is not valid DOT {place}."
        cause = "it took too long" if "Timeout" in said else said.strip().rpartition("\n")[2]
        return f"{where}: Graphviz cannot parse it ({one_line(cause or f'exit code {code}')})."


def _marked(text: str) -> tuple[str, int]:
    """The text with our two marks in it, and the number of graphs that it holds."""
    text = re.sub(f"[\0{HTML}{_PERCENT}]", " ", re.sub("\r\n?", "\n", text))
    parts, copied, at, depth, graphs = [], 0, 0, 0, 0
    while token := _TOKENS.search(text, at):
        at, start = token.end(), token[0][:2]
        if start in ("<", '"%'):
            parts += [text[copied : token.start() + 1], HTML if start == "<" else _PERCENT]
            copied = token.start() + 1
        if start[0] == '"' and len(token[0]) > 4000:
            parts.append(text[copied : token.start() + 1])
            parts.append('" + "'.join(_PIECE.findall(token[0][1:-1])))
            copied = at - 1
        if start == "<":
            at = _end_of_html(text, at)
        graphs += start == "{" and not depth
        depth += (start == "{") - (start == "}")
    return "".join([*parts, text[copied:]]), graphs


def _end_of_html(text: str, start: int) -> int:
    depth = 1
    for angle in _ANGLES.finditer(text, start):
        depth += 1 if angle[0] == "<" else -1
        if not depth:
            return angle.end()
    return len(text)
