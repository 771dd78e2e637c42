"""A hash of a whole graph, by which a replay can be checked against the compilation."""

from __future__ import annotations

import hashlib

from graphscope.ir.graph import Graph
from graphscope.ir.records import Key, Record
from graphscope.trace.file.codec import RecordEncoder, dumps
from graphscope.trace.file.weights import describe_tensor


class Fingerprinter:
    """Hashes graphs, as the sum of their records' hashes.

    Each record is hashed once, however many graphs it is seen in.
    """

    def __init__(self) -> None:
        self._encoder = RecordEncoder(describe_tensor)
        self._seen: dict[str, dict[Key, tuple[Record, int]]] = {}

    def __call__(self, graph: Graph) -> str:
        total = 0
        for table, rows in graph.store.tables.items():
            seen = self._seen.setdefault(table, {})
            for key, record in rows.items():
                entry = seen.get(key)
                if entry is None or entry[0] is not record:
                    text = dumps(self._encoder.entry(table, key, record))
                    digest = hashlib.blake2b(text.encode(), digest_size=8).digest()
                    entry = seen[key] = (record, int.from_bytes(digest))
                total += entry[1]
        return f"{total % (1 << 64):016x}"
