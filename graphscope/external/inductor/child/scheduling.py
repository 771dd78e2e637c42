"""Inductor's stores, refusals and generated code, in our words."""

from __future__ import annotations

import re
import sys
import textwrap
import traceback
from collections.abc import Mapping, Sequence
from typing import Any

from torch._inductor import ir

from graphscope.external.inductor.child.nodes import kind_of
from graphscope.external.inductor.events import LIBRARY, Store
from graphscope.external.inductor.vetoes import op_name

_OUTPUT, _IN_PLACE = "it is an output", "it is written in place"
# Why a result is stored, by a function of Inductor's that is on the stack then. The first counts.
_CAUSES = {
    "mutate_to": _IN_PLACE,
    "mark_buffer_mutated": "something that it reads is about to be overwritten",
    "mark_reuse": "it has several readers, and costs too much to compute for each",
    "realize_into": "it is written into its place in a larger tensor",
    "output": _OUTPUT,
}
_LIBRARY_NEEDS = re.compile("require_|realize_input|process_kernel|constrain_")
_REASONS = {
    "intermediate nodes between node1 & node2": (
        "kernel-between",
        "another kernel must run between them",
    ),
    "no shared data": (
        "no-shared-data",
        "they read or write nothing in the same order, so fusing saves nothing",
    ),
    "memory deps did not match": (
        "other-order",
        "the second reads the first's result in another order than it is written",
    ),
    "Nodes are too far away. Fusing them may increase peak memory.": (
        "too-far",
        "they run so far apart that fusing them could raise the peak of memory",
    ),
    "exceeds max fusion": ("too-large", "together they are larger than max_fusion_size"),
}
_INDEX_CAST = re.compile(r"static_cast<int64_t>(\((?:(\d+)L?|[x\dL +*]+)\))")
_REVERSED = "node1 must go before node2"  # the pair is also tried in the right order


def cause_of_store(operation: Any, node: Any, *, saves: bool) -> str:
    """Why Inductor stores a result as it lowers `node`, in a graph that `saves` some for later."""
    cause = _cause(operation, node)
    return f"{cause}, or is saved for the backward graph" if saves and cause == _OUTPUT else cause


def _cause(operation: Any, node: Any) -> str:
    if isinstance(operation, ir.ExternKernel):
        return "a library call writes it"
    if isinstance(data := getattr(operation, "data", None), ir.Reduction | ir.Scan | ir.Sort):
        return "it is a reduction"
    if isinstance(data, ir.Scatter):
        return _IN_PLACE
    callers = [frame.f_code.co_name for frame, _ in traceback.walk_stack(sys._getframe())]
    callers = callers[: callers.index("run_node")] if "run_node" in callers else []
    if cause := next((text for name, text in _CAUSES.items() if name in callers), None):
        return cause
    is_lowered = "call_function" not in callers  # so its readers are what Inductor looks at
    if is_lowered and any(user.op == "output" for user in node.users):
        return _OUTPUT
    if is_lowered and "realize_hint" in callers or any(map(_LIBRARY_NEEDS.match, callers)):
        from torch._inductor.lowering import needs_realized_inputs

        if is_lowered and not any(user.target in needs_realized_inputs for user in node.users):
            return "it is too large to inline into its readers"
        return "a library call needs it in memory"
    return f"the lowering of {op_name(kind_of(node))} stores it"


def describe_stores(
    nodes: Sequence[Any], causes: Mapping[str, tuple[str, str]]
) -> dict[str, Store]:
    """Describe the scheduler's nodes, but for those that only name or reserve memory."""
    stores, parts = {}, [each for group in nodes for each in group.get_nodes()]
    # A loop that prepares an operand for a library call lists the call too.
    calls = {causes.get(each.get_name(), ("", ""))[1] for each in parts if each.is_extern()}
    for node in parts:
        operation, name = node.node, node.get_name()
        if isinstance(operation, ir.MultiOutput) or operation.is_no_op():
            continue
        cause, lowering = causes.get(name, ("", ""))
        origins = [each.name for each in sorted(operation.origins) if each.op == "call_function"]
        if not node.is_extern():
            origins = [each for each in origins if each not in calls] or origins
        roots = (getattr(operation.origin_node, "name", ""), lowering, *origins[-1:])
        if node.is_extern():
            backend, roots = LIBRARY, (lowering, *roots)
            detail = getattr(operation, "python_kernel_name", None) or type(operation).__name__
        else:
            backend, detail = "cpp" if node.get_device().type == "cpu" else "triton", _loops(node)
        root = next((each for each in roots if each in origins), lowering)
        stores[name] = Store(name, backend, origins, root, cause, detail)
    return stores


def store_names(node: Any) -> list[str]:
    """The names of the stores in one of the scheduler's nodes."""
    return [each.get_name() for each in node.get_nodes()]


def refusal(reason: str, first: Any, second: Any) -> tuple[str, str] | None:
    """The code and the sentence for a refused merge. The C++ backend gives no `reason`."""
    if reason == _REVERSED:
        return None
    if reason:
        return _REASONS.get(
            reason, ("refused", reason.replace("node1", "the first").replace("node2", "the second"))
        )
    if first.is_reduction() and first.get_operation_names() & second.ancestors:
        return (
            "reduction",
            "the first is a reduction, which must finish before the second can start",
        )
    if _loops(first) != _loops(second):
        return "loops-differ", f"their loops differ: {_loops(first)} against {_loops(second)}"
    return "refused", "the backend cannot write them as one loop nest, and does not say why"


def _loops(node: Any) -> str:
    """The sizes of a node's loops, such as `16×4, reducing 8`."""
    sizes = node.group[1]
    if not (isinstance(sizes, tuple) and len(sizes) == 2):
        return str(sizes)
    kept, reduced = (
        "×".join(map(str, each if isinstance(each, tuple) else [each])) for each in sizes
    )
    return (kept or "1") + f", reducing {reduced}" * (reduced not in ("", "1"))


def compact_code(code: str) -> str:
    """Generated C++ in less room: with no casts of indices, small indents and no lone braces."""
    code = _INDEX_CAST.sub(lambda found: found[2] or found[1], code)
    code = re.sub(
        r"(?m)^(?:    )+", lambda found: " " * (len(found[0]) // 4), textwrap.dedent(code)
    )
    return re.sub(r"\n *([{}])(?=\n|$)", r" \1", code.strip())


def signature(source: str, name: str) -> str:
    """The first line of a generated function."""
    found = re.search(r'extern "C"[^(]*(\([^)]*\))', source)
    return f'extern "C" void {name}{" ".join(found[1].split()) if found else "(…)"}'
