"""Says each change as the model's author would, and lists under it the findings that it explains.

Each module proposes causes with the ops that they account for, and `attribution` gives them their
findings. A finding with any op that no cause accounts for stays a finding of its own.
"""

from __future__ import annotations

from typing import Sequence

from harness.diff.drafts import Draft, roots
from harness.diff.edits import checkpoints, layers, modules, operands, precision, weights
from harness.diff.edits.attribution import attribute_findings, follow_gradients
from harness.diff.edits.sides import Side
from harness.diff.findings import Severity
from harness.diff.graph import Pairing


def describe_edits(pairing: Pairing, others: Sequence[Draft]) -> list[Draft]:
    """The causes. Those of `others` that follow from one have it as their `cause`."""
    before = Side(pairing.before, pairing.forward, is_after=False)
    after = Side(pairing.after, pairing.backward, is_after=True)
    if before.dialect is not after.dialect:
        return []
    before.other, after.other = after, before
    found = [*weights.training(before, after, others)]
    if any(draft.severity == Severity.MAJOR for draft in roots(others)):
        # Where two account for the same ops, the earlier has them.
        for propose in (
            weights.tying,
            checkpoints.recomputation,
            precision.casts,
            layers.exchanges,
            layers.epsilons,
            weights.biases,
            modules.classes,
            modules.residuals,
            modules.calls,
        ):
            found += propose(before, after)
    causes = attribute_findings(before, after, found, others)
    follow_gradients(after, others)
    operands.follow_numbers(pairing, others)
    layers.follow_groups(pairing, after, others)
    # This cycle would keep all of the diff's working state until the next collection.
    del before.other, after.other
    return causes
