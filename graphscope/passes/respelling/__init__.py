"""The rewrites of `--rewrite`, each of which respells refused ops in one equivalent form.

Where two help equally, `why` prefers the earlier: in the order of the modules below, and within a
module as written.
"""

from graphscope.passes.respelling import (
    activations,
    arithmetic,
    attributes,
    einsum,
    integers,
    layout,
    norms,
    quantised,
    reductions,
)
from graphscope.passes.respelling.rewrite import Rewrite

_MODULES = (
    *(quantised, attributes, einsum, layout, integers),
    *(activations, arithmetic, norms, reductions),
)
REWRITES = tuple(
    each for module in _MODULES for each in vars(module).values() if isinstance(each, Rewrite)
)
