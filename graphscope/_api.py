"""The public names, which `graphscope` loads on first use."""

from graphscope.compiler.driver import compile
from graphscope.compiler.program import Program
from graphscope.ir.errors import GraphscopeError
from graphscope.ir.graph import Graph
from graphscope.ir.records import Op, Value
from graphscope.ir.steps import Refusal, Step
from graphscope.ops.interpret import interpret
from graphscope.plugin import Backend, Plugin
from graphscope.rewrite.builder import Builder
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.matcher import Match
from graphscope.rewrite.passes import graph_pass
from graphscope.rewrite.pattern import P
from graphscope.rewrite.rules import rule
from graphscope.trace.model import Trace
from graphscope.trace.reader import open_trace
from graphscope.views.render import to_dot
from graphscope.workspace.record import record
from graphscope.workspace.sources import load, save

__all__ = [
    "Backend",
    "Builder",
    "Editor",
    "Graph",
    "GraphscopeError",
    "Match",
    "Op",
    "P",
    "Plugin",
    "Program",
    "Refusal",
    "Step",
    "Trace",
    "Value",
    "compile",
    "graph_pass",
    "interpret",
    "load",
    "open_trace",
    "record",
    "rule",
    "save",
    "to_dot",
]
