"""The ids by which `--veto` forbids one of Inductor's decisions."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from graphscope.base.errors import GraphscopeError

STAGES = ("pre_grad", "joint", "post_grad")
_STORES = r"op\d+(?:_op\d+)*"
_FORMS = {
    "pattern": r"\S+",
    "pass": rf"(?:(?:{'|'.join(STAGES)})/)?[^/]+",
    "decomp": r"\w+(?:\.\w+)?",
    "lowering": r"\w+(?:\.\w+)?",
    "fusion": rf"{_STORES}\+{_STORES}",
}


def normalise_veto(veto: str) -> str:
    """A user's veto as steps spell it. Raises if it has none of the forms."""
    kind, _, name = veto.partition(":")
    name = op_name(name) if kind in ("decomp", "lowering") else name
    name = name.replace("joint_graph/", "joint/")
    if not (kind in _FORMS and re.fullmatch(_FORMS[kind], name, re.ASCII)):
        raise GraphscopeError(
            f"--veto {veto}: with inductor, a veto is pattern:NAME, pass:STAGE/NAME, decomp:OP, "
            f"lowering:OP or fusion:op1+op2, where STAGE is one of {', '.join(STAGES)}."
        )
    return f"{kind}:{name}"


def op_name(kind: str) -> str:
    """An op's name with no overload: `add` for `aten.add.Tensor`, `mkldnn.linear` for others."""
    parts = kind.removeprefix("torch.ops.").split(".")
    return parts[1] if parts[0] in ("aten", "prims") and parts[1:] else ".".join(parts[:2])


def fusion_name(left: Sequence[str], right: Sequence[str]) -> str:
    """The name of a merge of two groups of stores, such as `op2_op4+op5`."""
    return f"{'_'.join(left)}+{'_'.join(right)}"


def veto_of_fusion(vetoes: Iterable[str], stores: Iterable[str]) -> str | None:
    """The veto that forbids a kernel of these stores, since it would hold all that it names."""
    fusions, held = (each for each in vetoes if each.startswith("fusion:")), set(stores)
    return next((each for each in fusions if held.issuperset(re.findall(r"op\d+", each))), None)
