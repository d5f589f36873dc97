"""Turning numerical comparisons into checks, and catching those of planted faults."""

from __future__ import annotations

import math
import re
from contextlib import contextmanager
from dataclasses import replace
from typing import Callable, Iterable, Iterator, Optional

import msgspec

from harness.divergence import wording
from harness.divergence.record import Divergence
from harness.numerics import Comparison
from harness.plugin.context import Context
from harness.store.records import Check, CheckKind, NumericsDetails, Status

#: For the report: the failures, then the tensors closest to their limit.
KEPT_RESULTS = 200

#: Finds where the results of a failed check part, if it has anything to run.
Search = Callable[[], Optional[Divergence]]


class _Caught(Exception):
    """Carries a failed check and its search to `must_fail`, past the record."""


class Judge:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.fault_planted = False

    def record(self, *checks: Check, search: Search = lambda: None) -> None:
        """Keep the checks. The first that failed is told where the results part."""
        __tracebackhide__ = True
        failed = next((check for check in checks if check.status == Status.FAILED), None)
        if not self.fault_planted:
            self._context.record(*(_searched(x, search) if x is failed else x for x in checks))
        elif failed:
            raise _Caught(failed, search)

    @contextmanager
    def must_fail(self, match: str) -> Iterator[None]:
        __tracebackhide__ = True
        self.fault_planted = True
        try:
            yield
        except _Caught as caught:
            failed, search = caught.args
            if not _says(failed, match):  # Only a pattern that may be about its culprit pays.
                failed = _searched(failed, search)
            if _says(failed, match):
                summary = f"caught the planted fault: {failed.summary}"
                check = Check(failed.kind, Status.PASSED, summary, failed.case)
            else:
                summary = f"a check failed, but not with {match!r}: {failed.summary}"
                check = Check(
                    CheckKind.NUMERICS, Status.FAILED, summary, failed.case, failed.explanation
                )
        else:
            check = Check(CheckKind.NUMERICS, Status.FAILED, "no check noticed the planted fault")
        finally:
            self.fault_planted = False
        if check.kind == CheckKind.NUMERICS:
            check = msgspec.structs.replace(check, details=NumericsDetails(f"must fail: {match}"))
        self.record(check)


def check_of(
    name: str,
    comparison: Comparison,
    case: str = "",
    variant: str = "",
    between: Iterable[str] = (),
) -> Check:
    headroom = comparison.headroom
    closest = sorted(comparison.results, key=lambda r: (r.passed, r.headroom or 0))
    kept = replace(comparison, results=tuple(closest[:KEPT_RESULTS])).to_json()["tensors"]
    measured = headroom is not None and math.isfinite(headroom)
    return Check(
        kind=CheckKind.NUMERICS,
        status=Status.PASSED if comparison else Status.FAILED,
        summary=f"{name}: {comparison.summary}",
        case=case,
        explanation="\n".join(comparison.notes) if comparison else str(comparison),
        details=NumericsDetails(name, kept, len(comparison.results), variant, list(between)),
        metrics={"headroom": headroom} if measured else {},  # type: ignore[dict-item]
    )


def _searched(check: Check, search: Search) -> Check:
    found = search()
    if found is None or not isinstance(check.details, NumericsDetails):
        return check
    headline, account = wording.headline(found), wording.account(found)
    told = [*account, check.explanation] if headline else [check.explanation, *account]
    return msgspec.structs.replace(
        check,
        summary=f"{headline}; {check.summary}" if headline else check.summary,
        explanation="\n".join(told),
        details=msgspec.structs.replace(check.details, divergence=found),
    )


def _says(check: Check, pattern: str) -> bool:
    return bool(re.search(pattern, f"{check.summary}\n{check.explanation}"))
