"""Patterns that models have in common. `find` takes them by name, or as parts of your own.

Each is a choice among the forms that the dialects have for it.
"""

from __future__ import annotations

from functools import reduce
from operator import or_

from harness.dialects import DIALECTS
from harness.ir.patterns import Pattern

__all__ = [
    "attention",
    "feed_forward",
    "fused_qkv",
    "gradient_all_reduce",
    "residual_norm",
    "serialised_lamb",
    "serialised_matmul",
    "sparse_accumulate",
    "tied_gather",
]


def _in_any_dialect(name: str) -> Pattern:
    forms = [dialect.patterns[name] for dialect in DIALECTS.values() if name in dialect.patterns]
    return reduce(or_, forms)


#: softmax(query x key) x value, with any scaling, mask and dropout.
attention = _in_any_dialect("attention")
#: Attention whose query, key and value are cut from one product.
fused_qkv = _in_any_dialect("fused_qkv")
#: A dense layer, an activation, and another dense layer. In a traced graph also gated, with the
#: gate as `expand`, but not a pooler and its classifier.
feed_forward = _in_any_dialect("feed_forward")
#: norm(x + f(x)), or x + norm(f(x)). In a traced graph also with a convolution on the shortcut.
#: A model that normalises both a branch and the sum has two matches for one residual.
residual_norm = _in_any_dialect("residual_norm")
#: A lookup in a table that is also a product's weight. One match for each split.
tied_gather = _in_any_dialect("tied_gather")
#: A lookup's gradient, added only to the rows that were looked up.
sparse_accumulate = _in_any_dialect("sparse_accumulate")
#: A product done in pieces, which are then concatenated or summed.
serialised_matmul = _in_any_dialect("serialised_matmul")
#: A LAMB update of one slice of a weight, with norms that are summed over all the slices.
serialised_lamb = _in_any_dialect("serialised_lamb")
#: A gradient summed over replicas. DDP does that outside the graph, so has none.
gradient_all_reduce = _in_any_dialect("gradient_all_reduce")

_NAMES = {globals()[name]: name for name in __all__}
