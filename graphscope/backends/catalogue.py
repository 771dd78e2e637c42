"""Which kinds of op a backend takes, for listing. A dtype or attribute may still rule one out."""

from __future__ import annotations

from graphscope.backends import numpy, onnxruntime, openvino, openvino_limits
from graphscope.backends.profile import Profile
from graphscope.ops.schema import standard_kinds
from graphscope.plugin import Backend


def supported_kinds(backend: Backend) -> list[str]:
    """But for a profile, only the standard ops are listed."""
    if isinstance(backend.check, Profile):
        return sorted(backend.check.ops)
    if backend is openvino.OPENVINO:
        return sorted(openvino_limits.KINDS)
    kinds = standard_kinds() - {"Constant"}
    if backend is onnxruntime.ONNXRUNTIME:
        return sorted(kinds & onnxruntime.runnable_kinds())
    return sorted(filter(numpy.has_kind, kinds)) if backend is numpy.NUMPY else []
