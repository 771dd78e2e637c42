"""Our own reason for a provider's refusal, beside the vendor's, which may be vague or untrue."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from graphscope.ir.graph import Graph
from graphscope.ir.records import Op, Value
from graphscope.ir.steps import Refusal
from graphscope.ir.types import static_shape
from graphscope.ops.data_dependent import data_dependent_ops
from graphscope.passes.respelling.attributes import spells_default_activations
from graphscope.passes.respelling.quantised import SpeltGelu, signed_weights

BY_DESIGN, WITH_ANOTHER, DATA_DEPENDENT = "by-design", "part-of-unit", "data-dependent"
DYNAMIC, NO_KERNEL, UNEXPLAINED = "dynamic-shape", "unsupported-op", "refused"
INCURABLE = (BY_DESIGN, WITH_ANOTHER, DATA_DEPENDENT, DYNAMIC)  # by a rewrite of the op itself
_MAX_RANK = 5  # of QNN and CoreML
_NO_KERNEL = re.compile(
    r"(?i)Operators of type|\b(Op|Operator|op_type)\b.*not supported|no .*builder"
)
_VAGUE = re.compile(r"^$|^Failed to add node|kernel not ")
_REPETITION = re.compile(
    r"\w+ node `.*` will not be assigned.*| in the node '.*|(?<=shape) of input \d+"
    r"|\s*\(?/\S+\.(cc|h):\d+\S*"
)


class Trait(NamedTuple):
    """A feature of an op that devices often lack."""

    code: str
    text: str
    hint: str  # a regex for a vendor's reason that is about this
    is_likely: bool = True  # enough to blame it where the vendor says nothing useful


def traits_of(graph: Graph, op: Op) -> Iterator[Trait]:
    """Yield the features of an op that may be why it is refused."""
    values = [graph.value(v) for v in (*op.operands, *op.outputs) if v is not None]
    data = [v for v in values if not graph.constant(v)]
    if any(static_shape(v.shape) is None for v in data):
        yield Trait(
            DYNAMIC,
            "the sizes are not fixed",
            "get shape|dynamic.? ?(shape|dim)|has no.? shape|unknown|Dynamic Range",
            False,
        )
    if any(map(graph.is_overridable, values)):
        text = "its weights are also graph inputs, so they are not constant"
        yield Trait("overridable", text, "dynamic|constant|initializer|static")
    if (rank := max((len(v.shape or ()) for v in data), default=0)) >= _MAX_RANK:
        yield Trait(
            "unsupported-rank", f"it has rank {rank}", "rank|dimensions|[1-5]-?d", rank > _MAX_RANK
        )
    yield from _dtype_traits(graph, op, data)
    yield from _attribute_traits(graph, op)


def _dtype_traits(graph: Graph, op: Op, data: list[Value]) -> Iterator[Trait]:
    def trait(text: str, is_likely: bool = True) -> Trait:
        return Trait("unsupported-dtype", text, "data ?type|input type|elem.?type", is_likely)

    dtypes = [type_.dtype for type_ in graph.types(op.operands)]
    if signed_weights(graph, op):
        is_norm = op.kind.endswith("Normalization")
        yield trait(
            f"its {'scale is' if is_norm else 'weights are'} int8 and its input unsigned", is_norm
        )
    if op.kind == "Pow" and len(set(dtypes)) > 1:
        yield trait(f"its exponent is {dtypes[-1]} and its base {dtypes[0]}")
    elif op.kind == "Gather" and dtypes[0] in ("int8", "uint8"):
        yield trait(f"its table is plain {dtypes[0]}, with no Q/DQ pair around it")
    elif wide := next((v.dtype for v in data if v.dtype in ("int64", "float64")), None):
        yield trait(f"it computes in {wide}")


def _attribute_traits(graph: Graph, op: Op) -> Iterator[Trait]:
    def trait(text: str, hint: str, is_likely: bool = True) -> Trait:
        return Trait("unsupported-attribute", text, hint, is_likely)

    if spells_default_activations(op):
        yield trait("its `activations` are written out, though they are the defaults", "activation")
    if op.kind == "Gemm" and (op.attr("alpha", 1), op.attr("beta", 1)) != (1, 1):
        yield trait(
            f"its alpha is {op.attr('alpha', 1):g} and its beta {op.attr('beta', 1):g}",
            "alpha|beta",
        )
    if op.kind == "Pad" and op.attr("mode", "constant") != "constant":
        yield trait(f"its mode is {op.attr('mode')}", "mode|constant")
    if op.kind == "Einsum":
        yield trait(f"its equation is {op.attr('equation')}", "equation")
    if isinstance(dilations := op.attr("dilations"), tuple) and max(dilations, default=1) > 1:
        yield trait("it is dilated", "dilat", False)
    if op.attr("auto_pad", "NOTSET") != "NOTSET":
        yield trait(f"its auto_pad is {op.attr('auto_pad')}", "auto_?pad", False)
    rank = len(graph.value(op.inputs[0]).shape or ()) if op.inputs and op.inputs[0] else 0
    if op.kind == "LayerNormalization" and rank and op.attr("axis", -1) % rank < rank - 1:
        yield trait("it normalises several axes", "axis|axes|last dim")
    if rank == 3 and op.kind in ("Conv", "ConvTranspose", "MaxPool", "AveragePool"):
        yield trait("it is 1-D", "2-?d|4-?d|rank", False)


class ReasonWriter:
    """Words the refusals of one graph's ops. Like ops get the same words, to be counted."""

    def __init__(self, graph: Graph, provider: str) -> None:
        self._graph, self._provider = graph, provider

    def refusal(self, op: Op, vendor: str, leader: Op | None = None, kind: str = "") -> Refusal:
        """Make a refusal whose text has our reason, and then any of the vendor's in quotes.

        `leader` is the op whose verdict this one shares, and `kind` what ONNX Runtime made of it.
        """
        if leader is not None and leader.id != op.id:
            text = f"{op.kind}: it goes where its {leader.kind} goes"
            return Refusal(WITH_ANOTHER, text, leader=leader.name)
        code, ours = self._diagnose(op, vendor)
        quoted = self._without_names(op, _REPETITION.sub("", vendor).strip())
        subject = op.kind + f", fused into {kind}" * bool(kind and kind != op.kind)
        text = ours if code == DYNAMIC else f"{subject}: {ours}"
        return Refusal(code, text + f'; {self._provider}: "{quoted}"' * bool(quoted))

    def _diagnose(self, op: Op, vendor: str) -> tuple[str, str]:
        """Our code and reason for refusing an op, given the vendor's."""
        if "configured to not take" in vendor:
            return BY_DESIGN, "at an input or an output, it stays on the CPU by design"
        if cause := self._data_dependent.get(op.id):
            source = "" if cause.id == op.id else f", through {cause.kind}"
            return DATA_DEPENDENT, f"its sizes depend on the data{source}"
        traits = list(traits_of(self._graph, op))
        if _NO_KERNEL.search(vendor) and "[" not in vendor.partition("supported")[2]:
            traits = [
                each
                for each in traits
                if each.code != DYNAMIC and re.search(each.hint, vendor, re.I)
            ]
            return traits[0][:2] if traits else (NO_KERNEL, self._missing_kernel(op))
        hinted = (each for each in traits if re.search(each.hint, vendor, re.IGNORECASE))
        if trait := next(hinted, None):
            return trait.code, trait.text
        if not _VAGUE.search(vendor):
            return UNEXPLAINED, "it is refused"
        if trait := next((each for each in traits if each.is_likely), None):
            return trait.code, f"probably because {trait.text}"
        if "kernel not" in vendor or (not vendor and self._provider in ("coreml", "nnapi")):
            return NO_KERNEL, self._missing_kernel(op)
        return UNEXPLAINED, "no reason is given"

    def _missing_kernel(self, op: Op) -> str:
        gelu = SpeltGelu(self._graph, op) if op.qualified_kind == "Erf" else None
        if gelu is None or gelu.x is None:
            return "there is no kernel for it"
        return "it is part of a GELU" + ", with Q/DQ pairs inside it" * gelu.is_quantised

    def _without_names(self, op: Op, text: str) -> str:
        """Take the names of an op and its values out of a vendor's reason."""
        values = (self._graph.value(v).name for v in (*op.inputs, *op.outputs) if v is not None)
        for name in sorted({op.name, *values} - {op.kind, ""}, key=len, reverse=True):
            quoted, labelled = r"(?<=[\[`'])NAME(?=[\]`'])", r"(?<=: )NAME(?![\w/.])"
            for pattern in (quoted, labelled) if name in text else ():
                text = re.sub(pattern.replace("NAME", re.escape(name)), "…", text)
        return text

    @cached_property
    def _data_dependent(self) -> dict[int, Op]:
        return data_dependent_ops(self._graph)
