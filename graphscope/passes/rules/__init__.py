"""The built-in rules. Where several have the same root, the earlier is tried first."""

from graphscope.passes.rules import activation, affine, cast, clip, gemm, layout, neutral, norm, pad

RULES = (
    *neutral.RULES,
    *cast.RULES,
    *layout.RULES,
    *pad.RULES,
    *gemm.RULES,
    *affine.RULES,
    *clip.RULES,
    *activation.RULES,
    *norm.RULES,
)
