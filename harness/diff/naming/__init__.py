"""Says each change as the model's author would, and lists under it the findings that it explains.

Each module proposes causes with the ops that they account for, and `adoption` gives them their
findings. A finding with any op that no cause accounts for stays a finding of its own.
"""

from __future__ import annotations

from typing import Sequence

from harness.diff.drafts import Draft, roots
from harness.diff.findings import Severity
from harness.diff.graph import Pairing
from harness.diff.naming import checkpoints, formulas, modules, precision, weights
from harness.diff.naming.adoption import Cause, adopt, follow_gradients
from harness.diff.naming.sides import Side


def name_causes(pairing: Pairing, others: Sequence[Draft]) -> list[Draft]:
    """The causes. Those of `others` that follow from one have it as their `cause`."""
    if pairing.before.program.dialect is not pairing.after.program.dialect:
        return []
    with Side.both(pairing) as (before, after):
        causes = adopt(before, after, _propose(before, after, others), others)
        follow_gradients(after, others)
        formulas.follow_groups(pairing, after, others)
    return causes


def _propose(before: Side, after: Side, others: Sequence[Draft]) -> list[Cause]:
    found = [*weights.training(before, after, others)]
    if any(draft.severity == Severity.MAJOR for draft in roots(others)):
        # Where two account for the same ops, the earlier has them.
        for propose in (
            weights.tying,
            checkpoints.recomputation,
            precision.casts,
            formulas.exchanges,
            formulas.epsilons,
            weights.biases,
            modules.classes,
            modules.residuals,
            modules.calls,
        ):
            found += propose(before, after)
    return found
