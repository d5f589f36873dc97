"""Questions about one program: selections, pipeline facts, patterns and health rules."""

from harness.query.calls import Calls
from harness.query.found import Verdict
from harness.query.matches import Match, Matches
from harness.query.patterns import Pattern, each, op, optional, repeated, value
from harness.query.pipeline import Copies, Copy, Stashes
from harness.query.program import QueryableProgram, queryable
from harness.query.selection import Ops
from harness.query.vocabulary import QueryError

__all__ = [
    "Calls",
    "Copies",
    "Copy",
    "Match",
    "Matches",
    "Ops",
    "Pattern",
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
