"""Questions about one program: selections, pipeline facts, patterns and health rules."""

from harness.errors import QueryError
from harness.ir.costs import Copy
from harness.ir.patterns import Pattern, each, op, optional, repeated, value
from harness.query.answers import Verdict
from harness.query.calls import Calls
from harness.query.matches import Match, Matches
from harness.query.pipeline import Copies, Stashes
from harness.query.program import QueryableProgram, queryable
from harness.query.selection import Ops

#: What `harness.load` gives.
Program = QueryableProgram

__all__ = [
    "Calls",
    "Copies",
    "Copy",
    "Match",
    "Matches",
    "Ops",
    "Pattern",
    "Program",
    "QueryError",
    "QueryableProgram",
    "Stashes",
    "Verdict",
    "each",
    "op",
    "optional",
    "queryable",
    "repeated",
    "value",
]
