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

from graphscope.base.errors import GraphscopeError, InvariantError, brief_error, reraise
from graphscope.base.files import read_bytes
from graphscope.base.garbage import fewer_collections
from graphscope.base.limits import MAX_FILE_BYTES
from graphscope.ir.graph import Graph, Source
from graphscope.ir.records import Change
from graphscope.ir.steps import CodeLocation, Refusal, Step
from graphscope.trace.file.codec import FORMAT, VERSION, RecordDecoder, expect, expect_items
from graphscope.trace.file.validation import TraceValidator
from graphscope.trace.file.weights import WeightsReader
from graphscope.trace.model import Trace
from graphscope.trace.sections import TraceHeader

_GZIP = b"\x1f\x8b"
_PIECE = 1 << 12
_MALFORMED = (LookupError, TypeError, ValueError, OverflowError, RecursionError, InvariantError)


@fewer_collections()
def open_trace(
    path: str | os.PathLike[str], *, weights: str | os.PathLike[str] | None = None
) -> Trace:
    """Read a trace file. `weights` names its source model, if that is not beside it."""
    path = Path(path)
    if read_bytes(path, 1) and not is_trace(path):
        raise GraphscopeError(f"{path}: this is not a graphscope trace; for a model, use load.")
    reader = TraceReader(path, Path(weights) if weights else None)
    for line in io.BytesIO(_read_unzipped(path)):
        if line.endswith(b"\n") or _is_json(line):  # otherwise the writer was cut off in mid-line
            reader.feed(line)
    if reader.trace is None:
        raise GraphscopeError(f"{path}: the trace is empty, or truncated before its first graph.")
    return reader.trace


def is_trace(path: Path) -> bool:
    """Whether a file, gzipped or not, starts as a trace does."""
    start = _read_unzipped(path, 4096).lstrip()
    return start.startswith(b'{"t"') or (start.startswith(b"{") and FORMAT.encode() in start)


def _read_unzipped(path: Path, count: int | None = None) -> bytes:
    """Read a file, or its first `count` bytes; unpack any gzip, and drop a byte-order mark."""
    data = read_bytes(path, count)
    if data.startswith(_GZIP):
        with reraise(f"{path}: its gzip data is corrupt", zlib.error):
            sizes = accumulate(map(len, _unzip_in_pieces(data)))  # first without keeping any of it
            if any(size > MAX_FILE_BYTES for size in sizes):
                limit = f"{MAX_FILE_BYTES >> 30} GiB, which is the limit"
                raise GraphscopeError(f"{path}: it unpacks to more than {limit}.")
            data = b"".join(_unzip_in_pieces(data))
    return data.removeprefix(b"\xef\xbb\xbf")


def _unzip_in_pieces(data: bytes) -> Iterator[bytes]:
    """Decompress gzip data a piece at a time.

    Unlike the gzip module, this takes a stream that has been cut.
    """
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
    """Builds a trace from its lines, fed one at a time.

    `trace` appears once the first graph has been fed, and grows with each line after it.
    """

    _header: TraceHeader
    _decoder: RecordDecoder
    _graph: Graph
    _validator: TraceValidator | None = None  # our own recording needs none

    def __init__(self, path: Path | None = None, model: Path | None = None) -> None:
        self.trace: Trace | None = None
        self._path, self._model = path, model
        self._lines = 0
        self._has_header = False

    def feed(self, line: bytes) -> None:
        """Parse and apply the next line. Raises GraphscopeError if it is corrupt."""
        self._lines += 1
        if not line.strip():
            return
        try:
            self._read_line(expect(json.loads(line), dict))
        except _MALFORMED as error:
            cause = (
                f"{error} is missing" if isinstance(error, KeyError) else brief_error(error, 120)
            )
            where = self._path or "the recording"
            raise GraphscopeError(f"{where}: line {self._lines} is corrupt ({cause}).") from None

    def _read_line(self, line: dict[str, Any]) -> None:
        """Apply one parsed line to the trace, according to its type."""
        if not self._has_header:
            self._read_header(line)
        elif self.trace is None:
            if line["t"] == "graph":
                changes = self._apply_changes(line["set"])
                if self._validator is not None:
                    self._validator.check_changes(changes)
                self.trace = Trace(self._graph, self._header)
        elif line["t"] in ("step", "end") and not self.trace.passes:
            raise ValueError("no pass has begun")
        elif line["t"] == "begin":
            name, stage, doc = expect_items([line["name"], line["stage"], line.get("doc", "")], str)
            source, inferred = _code_place(line.get("source")), bool(line.get("inferred"))
            self.trace.begin_pass(name, stage, doc, source, inferred)
        elif line["t"] == "step":
            step = self._read_step(line, self.trace)
            if self._validator is not None:
                self._validator.check_step(step)
            self.trace.add_step(step)
        elif line["t"] == "end":
            if line.get("steps", count := len(self.trace.steps)) != count:
                raise ValueError(f"{line['steps']} steps should come before it, not {count}")
            self.trace.passes[-1].fingerprint = line.get("fingerprint")
        elif line["t"] == "done":
            self.trace.finish(None if line["status"] == "ok" else str(line.get("error")))

    def _read_header(self, line: dict[str, Any]) -> None:
        """Check the format and version in the first line, and set up for the lines after it."""
        if line.get("format") != FORMAT:
            raise GraphscopeError(f"{self._path}: this is not a graphscope trace.")
        if expect(line["version"], int) > VERSION:
            raise GraphscopeError(
                f"{self._path}: the trace has format version {line['version']}, and this "
                f"graphscope reads up to version {VERSION}; upgrade graphscope to open it."
            )
        model = line["sources"][0]
        name = expect(model["path"], str)
        beside = [self._path, self._path.parent / Path(name).name] if self._path else []
        files = tuple(path for path in (*beside, self._model) if path is not None)
        source = Source(name, _text_or_none(model["sha256"]), files)
        options = expect(line["options"], dict)
        for names in ("disable", "support"):
            expect_items(options.get(names, []), str)
        backends = {expect(b["name"], str): _text_or_none(b["runs_on"]) for b in line["backends"]}
        rules = {expect(rule["name"], str): expect(rule["doc"], str) for rule in line["rules"]}
        self._header = TraceHeader(options, backends, rules)
        self._decoder = RecordDecoder(WeightsReader(self._path, source, self._model))
        self._graph = Graph(source)
        self._validator = TraceValidator(self._graph) if self._path else None
        self._has_header = True

    def _read_step(self, line: dict[str, Any], trace: Trace) -> Step:
        """Decode a step's line, and apply its changes to the working graph."""
        if line["outcome"] not in ("applied", "refused", "failed"):
            raise ValueError(f"{line['outcome']!r} is not an outcome")
        changes = self._apply_changes(line.get("set", []))
        reason = None
        if fields := line.get("reason"):
            details = self._decoder.fields(expect(fields, dict).get("details", {}))
            reason = Refusal(expect(fields["code"], str), expect(fields["text"], str), **details)
        name, about = expect(line["name"], str), expect_items(line["about"], int)
        details = self._decoder.fields(line.get("details", {}))
        source = _code_place(line["source"]) if "source" in line else trace.passes[-1].source
        number, veto = len(trace.steps) + 1, expect(line["veto"], str) if "veto" in line else None
        return Step(number, name, line["outcome"], about, changes, reason, details, source, veto)

    def _apply_changes(self, entries: Any) -> tuple[Change, ...]:
        """Write encoded records to the working graph, and return the changes that they made."""
        return tuple([self._graph.store.write(*self._decoder.entry(entry)) for entry in entries])


def _code_place(fields: Any) -> CodeLocation | None:
    """Decode a [file, line] pair, or None."""
    return None if fields is None else CodeLocation(expect(fields[0], str), expect(fields[1], int))


def _text_or_none(value: Any) -> str | None:
    return None if value is None else expect(value, str)
