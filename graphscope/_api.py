"""The public names, which `graphscope` loads on first use."""

from graphscope.base.errors import GraphscopeError
from graphscope.compiler.driver import compile
from graphscope.compiler.program import Program
from graphscope.draw.render import to_dot
from graphscope.ir.graph import Graph
from graphscope.ir.networkx_export import to_networkx
from graphscope.ir.records import Op, Value
from graphscope.ir.steps import Refusal, Step
from graphscope.ops.runtime.interpret import interpret
from graphscope.plugin import Backend, Plugin
from graphscope.python.verbs import diff, verify, why
from graphscope.request.record import record
from graphscope.request.sources import load, save
from graphscope.rewrite.builder import Builder
from graphscope.rewrite.editor import Editor
from graphscope.rewrite.matcher import Match
from graphscope.rewrite.passes import graph_pass
from graphscope.rewrite.pattern import P
from graphscope.rewrite.rules import rule
from graphscope.trace.file.reader import open_trace
from graphscope.trace.model import Trace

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
    "diff",
    "graph_pass",
    "interpret",
    "load",
    "open_trace",
    "record",
    "rule",
    "save",
    "to_dot",
    "to_networkx",
    "verify",
    "why",
]
