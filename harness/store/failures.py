"""Why a test failed, and whether that is new, moved, the same or fixed since the run before."""

from __future__ import annotations

import hashlib
import re
from typing import Iterable, Iterator

from msgspec.structs import replace

from harness.store.details import IrDetails, NumericsDetails, TimingDetails
from harness.store.records import Check, Outcome, PastResult, Remark, Status, TestResult

#: Paths and addresses differ in every run, for one and the same failure.
_VOLATILE = re.compile(r"\S*/\S*/\S*|0x[0-9a-f.]+")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?|\b(?:nan|inf)\b")


def failures(result: TestResult) -> Iterator[Remark]:
    """The test's own failure, then one remark for each failing finding or check."""
    if result.failed_by_itself:
        yield own_remark(result)
    for check in result.failing_checks:
        findings = finding_remarks(check, failing=True)
        yield from findings or [check_remark(check)]


def own_remark(result: TestResult) -> Remark:
    """The test's message in a line, without its cases' ids, so that cases can share it."""
    summary = gist(result)
    values = _figures(" ".join(_marked(result, "E  ")) or summary)
    for case in result.cases:
        summary = re.sub(rf"^{re.escape(f'{case} on {result.target}')}:? ", "", summary)
        summary = re.sub(rf"(?<= ){re.escape(case)}(?=[ ;,]|$)", "this case", summary)
    return Remark(summary, values=values)


def check_remark(check: Check) -> Remark:
    remark = Remark(check.summary, check.case, check.kind, check.subject, check.status)
    details = check.details
    if isinstance(details, TimingDetails):
        return replace(remark, change=details.change or 0.0, threshold=details.threshold)
    tensors = details.tensors if isinstance(details, NumericsDetails) else []
    notes = [tensor["note"] for tensor in tensors if not tensor["passed"]]
    return replace(remark, values=_figures(" ".join([check.summary, *notes])))


def finding_remarks(check: Check, *, failing: bool) -> list[Remark]:
    """One for each finding that failed an IR check, or else for each that did not."""
    return [
        Remark(
            found.summary,
            check.case,
            check.kind,
            check.subject,
            finding=found.id,
            severity=found.severity,
            waived=found.waived,
            risk=found.risk,
            group=found.group,
            released_ids=found.released_ids,
            values=_figures(f"{found.summary} {found.count}"),
        )
        for found in (check.details.findings if isinstance(check.details, IrDetails) else ())
        if failing == (check.status == Status.FAILED and not (found.waived or found.tolerated))
    ]


def gist(result: TestResult) -> str:
    """The line of a test's message that says most, from pytest's or Python's own layout."""
    lines = [line.strip() for line in result.message.splitlines() if line.strip()]
    if result.gist or not lines:
        return result.gist or f"{result.outcome}, with no message"
    if errors := _marked(result, "E  "):
        error = errors[0].replace("AssertionError: ", "", 1)
        # pytest's `assert 6 == 8` gives the values, and only the source says what they are.
        source = ["", *_marked(result, ">")][-1]
        bare = error != source and all(text.startswith("assert ") for text in (error, source))
        return f"{source} ({error[len('assert ') :]})" if bare else error
    before, found, traceback = result.message.rpartition("Traceback (")
    raised = re.search(r"^[\w.]+(: .*|$)", traceback, re.MULTILINE) if found else None
    if not raised:
        return lines[0]
    return f"{lines[0].rstrip('.')}: {raised[0]}" if before.strip() else raised[0]


def earlier(failure: Remark, past: PastResult | None) -> Remark | None:
    """The same failure in the test's past, whatever its values were."""
    before = [old for old in (past.remarks if past else ()) if _same_check(old, failure)]
    # Release 0.1 gave the finding other ids, and perhaps several.
    released = {old.finding for old in before if not old.group}.issuperset(failure.released_ids)
    alike = [
        old
        for old in before
        if old.finding in (failure.finding, *(failure.released_ids if released else ()))
        and old.status in (None, failure.status)
        and (old.kind or _without_figures(old.summary) in ("", _without_figures(failure.summary)))
    ]
    return min(alike, key=lambda old: has_moved(old, failure), default=None)


def has_moved(old: Remark, new: Remark) -> bool:
    """No two timings are equal, so one has moved only if it is a further threshold away."""
    if old.change and new.change:
        return abs(new.change - old.change) > new.threshold
    reworded = bool(new.group) and not old.group  # Since release 0.1.
    return not reworded and old.values not in ("", new.values)


def is_fixed(result: TestResult, past: PastResult) -> bool:
    """The test passed, and so did every check that had failed it."""
    checks = list(map(check_remark, result.checks))

    def is_cleared(old: Remark) -> bool:
        statuses = {check.status for check in checks if _same_check(old, check)}
        if old.kind and old.kind.incidental:
            return old.case in result.cases and not statuses
        return old.kind is None or statuses == {Status.PASSED}

    return (
        result.outcome == Outcome.PASSED and past.outcome.bad and all(map(is_cleared, past.remarks))
    )


def carried_forward(
    past: Iterable[PastResult], results: Iterable[TestResult], commit: str = ""
) -> list[PastResult]:
    """Each test's latest state. A failure stays until it is fixed or the test fails again."""
    latest = {each.test: each for each in past}
    for result in results:
        old = latest.get(result.test)
        if (
            result.outcome == Outcome.FAILED
            or not (old and old.outcome.bad)
            or is_fixed(result, old)
        ):
            passed_at = commit if result.outcome == Outcome.PASSED else ""
            latest[result.test] = PastResult(
                result.test,
                result.outcome,
                failed=list(failures(result)),
                passed_at=passed_at or (old.passed_at if old else ""),
            )
    return list(latest.values())


def _same_check(old: Remark, new: Remark) -> bool:
    return old.kind == new.kind and old.case in ("", new.case) and old.subject in ("", new.subject)


def _marked(result: TestResult, mark: str) -> list[str]:
    return [line[1:].strip() for line in result.message.splitlines() if line.startswith(mark)]


def _figures(text: str) -> str:
    numbers = _NUMBER.findall(_VOLATILE.sub("", text))
    return hashlib.sha256(" ".join(numbers).encode()).hexdigest()[:12]


def _without_figures(text: str) -> str:
    return re.sub(r"\S*[\d/]\S*", "#", text)
