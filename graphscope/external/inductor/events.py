"""What the script's process tells its parent. Events about a graph name it, as in `0/1`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, get_args

from graphscope.ir.facts import SourceModule

BACKWARD = "-backward"  # after the id of a forward graph
LIBRARY = "extern"  # the backend of a call of a library's kernel

NEEDS_TORCH = 'needs torch, which is not installed beside graphscope; run pip install "torch>=2.13"'


class Node(NamedTuple):
    """An FX node. A `getitem` of several results is no node, but an operand's port."""

    name: str
    kind: str  # its target; or Input, Constant or Output
    operands: Sequence[tuple[str, int]]  # each producer's name, and which of its results
    attributes: Mapping[str, Any]
    types: Sequence[tuple[str | None, Sequence[int | str | None] | None]]  # of its results
    origin: Sequence[Any] | None = None  # the fields of a SourceModule
    label: str = ""  # the script's name for an input
    traced_from: str = ""  # the node of Dynamo's graph that it stands for

    @property
    def source(self) -> SourceModule | None:
        """Its module and line, if they are known."""
        if self.origin is None:
            return None
        scopes, file, line = self.origin
        return SourceModule(tuple(map(tuple, scopes)), file, line)


class GraphBegan(NamedTuple):
    """Inductor was given a graph: Dynamo's, or a backward one."""

    graph: str
    nodes: Sequence[Node]


class Decomposed(NamedTuple):
    """The graph was traced into ATen ops, which replace every node."""

    graph: str
    nodes: Sequence[Node]
    decompositions: Mapping[str, str]  # the op that was decomposed, by the name of a node


class PassBegan(NamedTuple):
    """The next rewrites are this pass's."""

    graph: str
    stage: str
    name: str
    veto: str | None  # None for changes that no pass owns up to
    code: tuple[str, int] | None


class Rewritten(NamedTuple):
    """A pattern changed the graph; or the pass did, if there is no `pattern`."""

    graph: str
    nodes: Sequence[Node]  # that are new or changed, in the graph's order
    removed: Sequence[str]
    pattern: str = ""
    code: tuple[str, int] | None = None


class Vetoed(NamedTuple):
    """A pass or a pattern was kept from running."""

    graph: str
    veto: str
    nodes: Sequence[str]


class Store(NamedTuple):
    """One of the scheduler's nodes before fusion: a loop nest or a library call, and its result."""

    name: str  # such as op3
    backend: str
    nodes: Sequence[str]  # that it computes, some of which other stores compute too
    root: str  # the node whose result it stores
    cause: str  # why that result is stored
    detail: str  # the sizes of its loops, or the function that it calls


class Lowered(NamedTuple):
    """The graph was lowered to loops."""

    graph: str
    stores: Sequence[Store]


class Fusion(NamedTuple):
    """The scheduler merged two groups of stores, or refused to with this code and reason."""

    graph: str
    left: Sequence[str]
    right: Sequence[str]
    refusal: tuple[str, str] | None = None


class Scheduled(NamedTuple):
    """Fusion is over, and the stores will run in this order."""

    graph: str
    stores: Sequence[str]


class Emitted(NamedTuple):
    """A C++ function is called. It holds the loop nests between two library calls."""

    graph: str
    function: str
    nests: Sequence[tuple[Sequence[str], str]]  # the stores of each, and its code


class GraphEnded(NamedTuple):
    """The graph is compiled, or else failed to be."""

    graph: str
    error: str | None = None


class GraphBreak(NamedTuple):
    """Dynamo could not trace a line, so Python runs it between two graphs."""

    graph: str  # that was being traced
    reason: str
    advice: str
    file: str
    line: int


class Recompile(NamedTuple):
    """A function is compiled again, since these guards of its earlier graphs failed."""

    graph: str
    reasons: Sequence[str]
    file: str
    line: int


class Note(NamedTuple):
    """A sentence for the user."""

    text: str


class Progress(NamedTuple):
    """What is being worked on."""

    text: str


class ScriptEnded(NamedTuple):
    """The script is over. `problem` is empty if it ran to its end or exited with 0."""

    torch_version: str
    problem: str


class Checked(NamedTuple):
    """The verdict on a graph's results."""

    graph: str
    calls: int  # that were checked
    has_gradients: bool = False
    note: str = ""
    wrong: str = ""  # a sentence, if a result is
    symptom: str = ""
    result: str = ""
    max_error: float | None = None
    rounding: float = 0.0  # the most that rounding moves that result


class Blamed(NamedTuple):
    """The decision behind a wrong result. A later such event adds to an earlier one."""

    graph: str
    stage: str
    culprit: str
    evidence: str
    nodes: Sequence[str] = ()
    event: int | None = None  # its place among the graph's events
    file: str = ""
    line: int = 0
    workaround: Sequence[str] = ()  # lines of Python
    options: Mapping[str, Any] | None = None  # of `torch.compile`, if that is the workaround


class Reduced(NamedTuple):
    """The smallest script so far that shows the fault."""

    ops: int
    files: Mapping[str, bytes]


GraphEvent: TypeAlias = (
    GraphBegan
    | Decomposed
    | PassBegan
    | Rewritten
    | Vetoed
    | Lowered
    | Fusion
    | Scheduled
    | Emitted
    | GraphEnded
)
Event: TypeAlias = (
    GraphEvent | GraphBreak | Recompile | Note | Progress | ScriptEnded | Checked | Blamed | Reduced
)
_TYPES = {each.__name__: each for each in get_args(Event)}


def encode(event: Event) -> list[Any]:
    """An event as a message for a channel."""
    return [type(event).__name__, *event]


def decode(message: Sequence[Any]) -> Event:
    """The event in a message."""
    event: Event = _TYPES[message[0]](*message[1:])
    if isinstance(event, GraphBegan | Decomposed | Rewritten):
        return event._replace(nodes=[Node._make(each) for each in event.nodes])
    if isinstance(event, Lowered):
        return event._replace(stores=[Store._make(each) for each in event.stores])
    return event
