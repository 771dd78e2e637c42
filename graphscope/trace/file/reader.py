"""Reading a trace, whole or as it grows. It imports and runs nothing that the trace names."""

from __future__ import annotations

import io
import json
import os
import zlib
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

from graphscope.base.errors import GraphscopeError, InvariantError, one_line
from graphscope.base.files import read_bytes
from graphscope.base.limits import MAX_FILE_BYTES
from graphscope.ir.graph import Graph, Source
from graphscope.ir.records import Change
from graphscope.ir.steps import CodePlace, Refusal, Step
from graphscope.trace.file.codec import FORMAT, VERSION, Decoder, items, typed
from graphscope.trace.file.validation import Soundness
from graphscope.trace.file.weights import WeightsReader
from graphscope.trace.model import Trace
from graphscope.trace.sections import Header

_GZIP = b"\x1f\x8b"
_PIECE = 1 << 12
_MALFORMED = (LookupError, TypeError, ValueError, OverflowError, RecursionError, InvariantError)


def open_trace(
    path: str | os.PathLike[str], *, weights: str | os.PathLike[str] | None = None
) -> Trace:
    """Read a trace file. `weights` names its source model, if that is not beside it."""
    path = Path(path)
    if read_bytes(path, 1) and not is_trace(path):
        raise GraphscopeError(f"{path}: this is not a graphscope trace; for a model, use load.")
    reader = TraceReader(path, Path(weights) if weights else None)
    for line in io.BytesIO(_content(path)):
        if line.endswith(b"\n") or _is_json(line):  # otherwise the writer was cut off in mid-line
            reader.feed(line)
    if reader.trace is None:
        raise GraphscopeError(f"{path}: the trace is empty, or truncated before its first graph.")
    return reader.trace


def is_trace(path: Path) -> bool:
    start = _content(path, 4096).lstrip()
    return start.startswith(b'{"t"') or (start.startswith(b"{") and FORMAT.encode() in start)


def _content(path: Path, count: int | None = None) -> bytes:
    data = read_bytes(path, count)
    if data.startswith(_GZIP):
        try:
            sizes = accumulate(map(len, _unzipped(data)))  # first without keeping any of it
            if any(size > MAX_FILE_BYTES for size in sizes):
                limit = f"{MAX_FILE_BYTES >> 30} GiB, which is the limit"
                raise GraphscopeError(f"{path}: it unpacks to more than {limit}.")
            data = b"".join(_unzipped(data))
        except zlib.error as error:
            raise GraphscopeError(
                f"{path}: its gzip data is corrupt ({one_line(error)})."
            ) from None
    return data.removeprefix(b"\xef\xbb\xbf")


def _unzipped(data: bytes) -> Iterator[bytes]:
    """Unlike the gzip module, this takes a stream that has been cut."""
    stream = zlib.decompressobj(wbits=31)
    for start in range(0, len(data), _PIECE):
        if not stream.eof:
            yield stream.decompress(data[start : start + _PIECE])


def _is_json(line: bytes) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True


class TraceReader:
    """`trace` appears once the first graph has been fed, and grows with each line after it."""

    _header: Header
    _decoder: Decoder
    _graph: Graph
    _soundness: Soundness | None = None  # our own recording needs none

    def __init__(self, path: Path | None = None, model: Path | None = None) -> None:
        self.trace: Trace | None = None
        self._path, self._model = path, model
        self._lines = 0
        self._has_header = False

    def feed(self, line: bytes) -> None:
        self._lines += 1
        if not line.strip():
            return
        try:
            self._read(typed(json.loads(line), dict))
        except _MALFORMED as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else one_line(error, 120)
            where = self._path or "the recording"
            raise GraphscopeError(f"{where}: line {self._lines} is corrupt ({cause}).") from None

    def _read(self, line: dict[str, Any]) -> None:
        if not self._has_header:
            self._read_header(line)
        elif self.trace is None:
            if line["t"] == "graph":
                changes = self._apply(line["set"])
                if self._soundness is not None:
                    self._soundness.check_changes(changes)
                self.trace = Trace(self._graph, self._header)
        elif line["t"] in ("step", "end") and not self.trace.passes:
            raise ValueError("no pass has begun")
        elif line["t"] == "begin":
            name, stage, doc = items([line["name"], line["stage"], line.get("doc", "")], str)
            self.trace.begin_pass(
                name, stage, doc, _place(line.get("source")), bool(line.get("inferred"))
            )
        elif line["t"] == "step":
            step = self._read_step(line, self.trace)
            if self._soundness is not None:
                self._soundness.check_step(step)
            self.trace.add_step(step)
        elif line["t"] == "end":
            if line.get("steps", count := len(self.trace.steps)) != count:
                raise ValueError(f"{line['steps']} steps should come before it, not {count}")
            self.trace.passes[-1].fingerprint = line.get("fingerprint")
        elif line["t"] == "done":
            self.trace.finish(None if line["status"] == "ok" else str(line.get("error")))

    def _read_header(self, line: dict[str, Any]) -> None:
        if line.get("format") != FORMAT:
            raise GraphscopeError(f"{self._path}: this is not a graphscope trace.")
        if typed(line["version"], int) > VERSION:
            raise GraphscopeError(
                f"{self._path}: the trace has format version {line['version']}, and this "
                f"graphscope reads up to version {VERSION}; upgrade graphscope to open it."
            )
        model = line["sources"][0]
        name = typed(model["path"], str)
        beside = [self._path, self._path.parent / Path(name).name] if self._path else []
        files = tuple(path for path in (*beside, self._model) if path is not None)
        source = Source(name, _text_or_none(model["sha256"]), files)
        options = typed(line["options"], dict)
        for names in ("disable", "support"):
            items(options.get(names, []), str)
        self._header = Header(
            options,
            {typed(each["name"], str): _text_or_none(each["runs_on"]) for each in line["backends"]},
            {typed(each["name"], str): typed(each["doc"], str) for each in line["rules"]},
        )
        self._decoder = Decoder(WeightsReader(self._path, source, self._model))
        self._graph = Graph(source)
        self._soundness = Soundness(self._graph) if self._path else None
        self._has_header = True

    def _read_step(self, line: dict[str, Any], trace: Trace) -> Step:
        if line["outcome"] not in ("applied", "refused", "failed"):
            raise ValueError(f"{line['outcome']!r} is not an outcome")
        changes = self._apply(line.get("set", []))
        reason = None
        if fields := line.get("reason"):
            details = self._decoder.fields(typed(fields, dict).get("details", {}))
            reason = Refusal(typed(fields["code"], str), typed(fields["text"], str), **details)
        name, about = typed(line["name"], str), items(line["about"], int)
        details = self._decoder.fields(line.get("details", {}))
        source = _place(line["source"]) if "source" in line else trace.passes[-1].source
        number, veto = len(trace.steps) + 1, typed(line["veto"], str) if "veto" in line else None
        return Step(number, name, line["outcome"], about, changes, reason, details, source, veto)

    def _apply(self, entries: Any) -> tuple[Change, ...]:
        return tuple([self._graph.store.write(*self._decoder.entry(entry)) for entry in entries])


def _place(fields: Any) -> CodePlace | None:
    return None if fields is None else CodePlace(typed(fields[0], str), typed(fields[1], int))


def _text_or_none(value: Any) -> str | None:
    return None if value is None else typed(value, str)
