"""Parses ONNX Runtime's verbose log for where each node went, and why.

Only the messages are matched, since each platform and binding puts its own prefix before them.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from graphscope.external.providers.catalogue import CPU, PROVIDERS

ON_PURPOSE = "Force fallback to CPU execution"  # the reason given for arithmetic on sizes
_COLOURS = re.compile(r"(?:\x1b|\\x1b|\^\[|←)\[[0-9;]*m|\0")
_PREFIX = re.compile(r".*?(?:\[[VIWEF]:onnxruntime:[^\]]*\]|\bort(?:::\w+)*:|\bonnxruntime *:) *")
_NEW_SESSION = re.compile(r"\bInitializing session\.")
_PLACED = re.compile(r"(All nodes|Node\(s\)) placed on \[(\w+)\]\. Number of nodes: (\d{1,9})")
_PLACED_NODE = re.compile(r"(?:^|\s)([\w.]++) \((.*)\)\s*$")
_VALIDATION = re.compile(r"Validation (PASSED|FAILED) for \d+ nodes in \w+ \((\w+)\)")
_VALIDATED_NODE = re.compile(r"Operator type: (\w+) Node name: (.*?) ?Node index: (\d{1,9})")
_KIND, _INDEX = r"Operator type: \[(?P<kind>\w+)\]", r"index: \[(?P<index>\d{1,9})\]"
_NAME, _TAKEN = r"name: \[(?P<name>.*?)\]", r"supported: \[(?P<taken>[01])\]"
_VERDICTS = {
    "coreml": re.compile(rf"{_KIND} {_INDEX} {_NAME} {_TAKEN}"),
    "nnapi": re.compile(rf"Node {_TAKEN} {_KIND} {_INDEX} {_NAME} as part of"),
    "qnn": re.compile(rf"Node {_TAKEN} {_INDEX} {_NAME} {_KIND}"),  # before it was a plugin
}
_NO_KERNEL = re.compile(
    r"((\w+) kernel not (?:found in registries|supported\. Fallback to CPU execution provider))"
    r" for Op type: (\w+) node name: ?(.*)"
)
_FORCED = re.compile(rf"{ON_PURPOSE} for node:? (.*?) ?(?:because the CPU|$)")
_COUNT = re.compile(
    r"(?i)number of partitions supported by (\w+)(?: EP)?: (\d{1,9})"
    r"|\[(TensorRT) EP\] (?:Graph is partitioned.* is (\d{1,9})|(Whole|No) graph will run)"
)
_VALIDATOR_ERROR = re.compile(r"<E> (?:\[\d+\] )?(.*)")
_SOUNDS_LIKE_A_REASON = re.compile(r"(?i)support|must|only|cannot|shape|should|required")
_MIN_WRAP = 60  # columns


class LoggedNode(NamedTuple):
    """A node as a log names it. The name may be empty, and the kind and the index unknown."""

    name: str
    kind: str = ""
    index_in_graph: int | None = None


class NodeVerdict(NamedTuple):
    """What a provider said of one node."""

    node: LoggedNode
    is_taken: bool
    reason: str = ""
    leader: LoggedNode | None = None  # the op whose verdict a Q or a DQ shares


@dataclass
class LoggedSession:
    """What a log says about the loading of one model."""

    verdicts: list[NodeVerdict] = field(default_factory=list)  # a later one overrides an earlier
    placed: dict[str, list[LoggedNode]] = field(default_factory=dict)  # by provider
    counts: dict[str, int] = field(default_factory=dict)  # of the nodes placed, by provider
    partitions: dict[str, int] = field(default_factory=dict)  # from summaries, by our name
    speakers: list[str] = field(default_factory=list)  # the providers that gave verdicts


def parse_log(text: str) -> list[LoggedSession]:
    """Parse a log into its sessions, some of which may say nothing."""
    parser = _LogParser()
    for line in _unwrapped(_COLOURS.sub("", text).splitlines()):
        prefix = _PREFIX.match(line) if "ort" in line or "onnxruntime" in line else None
        parser.read(line[prefix.end() :] if prefix else line)
    return parser.sessions


def _unwrapped(lines: list[str]) -> Iterator[str]:
    """Join the lines that a console broke at its width, if it seems to have."""
    lengths = Counter(map(len, lines))
    width = max(lengths, default=0)
    is_wrapped = width >= _MIN_WRAP and lengths[width] > max(3, len(lines) // 5)
    pending = ""
    for line in lines:
        if pending and re.match(r"\d{4}-\d\d-\d\d \d\d:", line):  # the last just filled its line
            yield pending
            pending = ""
        pending += line
        if not is_wrapped or len(line) < width:
            yield pending
            pending = ""
    yield pending


class _LogParser:
    """Reads one message at a time into `sessions`."""

    def __init__(self) -> None:
        self.sessions = [LoggedSession()]
        self._listing, self._unlisted = "", 0  # the provider whose nodes are being listed
        self._unit: list[LoggedNode] = []  # the nodes of QNN's latest validation
        self._unit_kind, self._unit_passed = "", False
        self._validator_error = ""
        self._recent: list[str] = []  # the messages since the last verdict

    def read(self, message: str) -> None:
        """Take in one line, without its prefix."""
        session = self.sessions[-1]
        if _NEW_SESSION.search(message):
            self.sessions.append(LoggedSession())
        elif found := _PLACED.search(message):
            if found[2] in session.counts:  # this log has lost the line that begins a session
                self.sessions.append(session := LoggedSession())
            session.counts[found[2]] = int(found[3])
            self._listing, self._unlisted = found[2], int(found[3]) * (found[1] != "All nodes")
        elif self._unlisted and (found := _PLACED_NODE.search(message)):
            session.placed.setdefault(self._listing, []).append(LoggedNode(found[2], found[1]))
            self._unlisted -= 1
        elif found := _COUNT.search(message):
            count = found[2] or found[4] or int(found[5].lower() == "whole")
            session.partitions[(found[1] or found[3]).lower()] = int(count)
        elif found := _NO_KERNEL.search(message):
            self._add(
                found[2].lower(),
                NodeVerdict(LoggedNode(found[4].strip(), found[3]), False, found[1]),
            )
        elif found := _FORCED.search(message):
            session.verdicts.append(NodeVerdict(LoggedNode(found[1]), False, ON_PURPOSE))
        elif not self._read_validation(message) and not self._read_verdict(message):
            self._recent = [*self._recent[-3:], message.strip()]

    def _add(self, provider: str, verdict: NodeVerdict) -> None:
        session = self.sessions[-1]
        session.verdicts.append(verdict)
        if provider in PROVIDERS and provider not in session.speakers:
            session.speakers.append(provider)

    def _read_validation(self, message: str) -> bool:
        """Read a line of QNN's report on a group of nodes, and return whether it was one."""
        if found := _VALIDATION.search(message):
            self._unit, self._unit_kind, self._unit_passed = [], found[2], found[1] == "PASSED"
            self._validator_error *= not self._unit_passed
        elif found := _VALIDATED_NODE.search(message):
            self._unit.append(node := LoggedNode(found[2], found[1], int(found[3])))
            if self._unit_passed:
                self._add("qnn", NodeVerdict(node, True))
        elif "REASON : " in message:
            reason = message.partition("REASON : ")[2].strip()
            if reason.startswith("Failed to add node") and self._validator_error:
                reason = self._validator_error
            leader = next((node for node in self._unit if node.kind == self._unit_kind), None)
            for node in self._unit:
                self._add(
                    "qnn", NodeVerdict(node, False, reason, None if node == leader else leader)
                )
            self._unit, self._validator_error = [], ""
        elif found := _VALIDATOR_ERROR.search(message):
            self._validator_error = self._validator_error or found[1].strip()
        else:
            return False
        return True

    def _read_verdict(self, message: str) -> bool:
        """Read a verdict whose reasons came before it, and return whether the line was one."""
        for provider, pattern in _VERDICTS.items() if "supported: [" in message else ():
            if found := pattern.search(message):
                node = LoggedNode(found["name"], found["kind"], int(found["index"]))
                reason = next(filter(_SOUNDS_LIKE_A_REASON.search, self._recent), "")
                self._add(provider, NodeVerdict(node, found["taken"] == "1", reason))
                self._recent = []
                return True
        return False


def latest_verdicts(verdicts: Iterable[NodeVerdict]) -> tuple[list[LoggedNode], list[LoggedNode]]:
    """The nodes that were taken in the end, and those that were refused."""
    latest = {each.node.name or each.node: each for each in verdicts}.values()
    return [v.node for v in latest if v.is_taken], [v.node for v in latest if not v.is_taken]


def other_providers(session: LoggedSession) -> list[str]:
    """ONNX Runtime's names of the providers other than the CPU that were given nodes."""
    return [name for name in session.counts if name != CPU]
