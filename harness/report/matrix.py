"""Cases by targets, with one state each for structure, numerics and speed."""

from __future__ import annotations

from typing import Dict, Iterator

from harness.report.causes import cases_of
from harness.report.outcome import RunOutcome
from harness.store.records import Aspect, Outcome, Status, TestResult

#: Worst first. Each has a glyph of its own, so that colour is never the only sign.
STATES = {
    "failed": ("✕", "failed"),
    "broken": ("▲", "broken machine"),
    "warning": ("!", "warning"),
    "inconclusive": ("?", "inconclusive"),
    "no_baseline": ("∅", "no baseline"),
    "passed": ("✓", "passed"),
    "replayed": ("↻", "holds on replay"),
    "skipped": ("\N{EN DASH}", "skipped"),
    "absent": ("·", "no test"),
}
RANK = {state: rank for rank, state in enumerate(STATES)}

#: Case, then target, then aspect, to state.
Matrix = Dict[str, Dict[str, Dict[str, str]]]


def matrix_of(outcome: RunOutcome) -> Matrix:
    """Cases that need attention come first, the worst at the top; the rest follow by name."""
    replayed = set(outcome.replayed_targets)
    matrix: Matrix = {}
    for result in outcome.results:
        for case, aspect, state in _states(result):
            if state == Outcome.PASSED and result.target in replayed:
                state = "replayed"
            cell = matrix.setdefault(case, {}).setdefault(
                result.target, dict.fromkeys(Aspect, "absent")
            )
            cell[aspect] = min(cell[aspect], state, key=RANK.__getitem__)

    def urgency(case: str) -> tuple[int, str]:
        return min(RANK[used_states({case: matrix[case]})[0]], RANK["passed"]), case

    return {case: matrix[case] for case in sorted(matrix, key=urgency)}


def used_states(matrix: Matrix) -> list[str]:
    """Worst first."""
    used = {state for row in matrix.values() for cell in row.values() for state in cell.values()}
    return [state for state in STATES if state in used]


def _states(result: TestResult) -> Iterator[tuple[str, str, str]]:
    # A failed check says which case and which aspect is at fault; the others are not blamed.
    failing = result.failing_checks
    own = Outcome.SKIPPED if failing and result.by_checks else result.outcome
    for case in cases_of(result):
        yield case, result.aspect, own
        for check in result.checks:
            if check.case in ("", case):
                yield case, check.kind.aspect, Status.FAILED if check in failing else check.status
