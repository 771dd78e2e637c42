"""The built-in rules.

At one op they are tried in the order of the modules below, and within a module as written.
"""

from graphscope.passes.rules import activation, affine, cast, clip, gemm, layout, neutral, norm, pad
from graphscope.rewrite.rules import Rule

_MODULES = (neutral, cast, layout, pad, gemm, affine, clip, activation, norm)
RULES = tuple(each for mod in _MODULES for each in vars(mod).values() if isinstance(each, Rule))
