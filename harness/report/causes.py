"""Results grouped by cause, so that what thirty cases share is said once."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Callable, Container, Iterable, Iterator, Mapping

from msgspec.structs import replace

from harness.diff import Finding, Severity
from harness.ir.dialect import Risk
from harness.store.details import IrDetails
from harness.store.failures import check_remark, earlier, finding_remarks, has_moved, own_remark
from harness.store.records import CheckKind, Outcome, PastResult, Remark, Status, TestResult

#: Their own summaries hold each case's figures and command.
_NO_BASELINE = {
    CheckKind.NUMERICS: "no numerics baseline for this recipe and kind of device",
    CheckKind.TIMING: "no timing baseline for this hardware and these settings",
}


@dataclass(frozen=True)
class Subject:
    """A case on a target. A test that reached no case stands for one, under its own id."""

    case: str
    target: str
    replayed: bool


@dataclass
class Cause:
    """One finding or one message, with everything that it affects."""

    #: These two are of the first subject.
    remark: Remark
    result: TestResult
    #: What that was in the previous run, if it was there with other values.
    moved_from: Remark | None
    #: Each subject, and whether it is new since the previous run.
    subjects: dict[Subject, bool] = field(default_factory=dict)
    #: Each subject's own id for the finding: a risk to results has one for its places alone.
    ids: dict[Subject, str] = field(default_factory=dict)
    #: Other subjects have other figures.
    varies: bool = False
    #: For a new failure, the command that finds the commit which brought it.
    bisect: str = ""

    @property
    def words(self) -> str:
        now, old = self.remark, self.moved_from
        words = now.summary + f" (waived: {now.waived})" * bool(now.waived)
        if old:
            words += f" (was: {old.summary})" if old.summary != now.summary else " (values moved)"
        return words

    @property
    def summary(self) -> str:
        return self.words + f" (figures from {next(iter(self.subjects)).case})" * self.varies

    @property
    def new(self) -> bool:
        return any(self.subjects.values())

    @property
    def panel(self) -> str:
        """The part of a case's page that tells of it."""
        kind = self.remark.kind
        if kind in (CheckKind.NUMERICS, CheckKind.TIMING):
            return kind.aspect
        return "" if self.remark.finding else "tests"

    @property
    def by_case(self) -> list[tuple[Subject, bool]]:
        """One subject for each case: a new one where there is one."""
        chosen: dict[str, tuple[Subject, bool]] = {}
        for subject, new in self.subjects.items():
            chosen.setdefault(subject.case, (subject, new))
        return list(chosen.values())

    @property
    def targets(self) -> list[str]:
        return sorted({label(subject.target, subject.replayed) for subject in self.subjects})


def gather(
    explain: Callable[[TestResult], Iterable[Remark]],
    results: Iterable[TestResult],
    replayed: Container[str],
    previous: Mapping[str, PastResult] | None = None,
) -> list[Cause]:
    """The causes of what `explain` finds. In each, new subjects come first, then moved ones."""
    seen = []
    for result in results:
        for remark in explain(result):
            old = earlier(remark, (previous or {}).get(result.test))
            moved_from = old if old and has_moved(old, remark) else None
            if remark.status == Status.NO_BASELINE and remark.kind in _NO_BASELINE:
                remark = replace(remark, summary=_NO_BASELINE[remark.kind])
            for case in [remark.case] if remark.case else cases_of(result):
                order = bool(old), not moved_from, case, result.target
                seen.append((order, Cause(remark, result, moved_from)))
    causes: dict[object, Cause] = {}
    for (known, _, case, target), own in sorted(seen, key=itemgetter(0)):
        remark = own.remark
        rule = remark.kind == CheckKind.HEALTH and remark.subject
        subject = Subject(case, target, target in replayed)
        key = remark.group or remark.finding or rule or remark.summary, remark.waived
        cause = causes.setdefault(key, own)
        if cause.ids.setdefault(subject, remark.finding) != remark.finding:
            cause = causes.setdefault((remark.finding, remark.waived), own)
            cause.ids[subject] = remark.finding
        cause.subjects.setdefault(subject, not known)
        cause.varies |= remark.summary != cause.remark.summary
    return _ranked(causes.values())


def _ranked(causes: Iterable[Cause]) -> list[Cause]:
    """The widest first, but in turns: one case's ten findings must not bury another's crash."""
    turns: Counter[object] = Counter()

    def rank(cause: Cause) -> tuple[bool, int, int]:
        remark = cause.remark
        minor = rating(remark) in (Severity.MINOR, Risk.NONE)
        about = minor, frozenset(cause.subjects), cause.panel
        turns[about] += 1
        return minor, turns[about], -len(cause.subjects)

    return sorted(sorted(causes, key=lambda cause: cause.remark.risk != Risk.RESULTS), key=rank)


def machine_faults(result: TestResult) -> Iterator[Remark]:
    if result.outcome == Outcome.BROKEN:
        yield own_remark(result)


def warnings(result: TestResult) -> Iterator[Remark]:
    """Warnings, inconclusive and missing comparisons, and findings that failed nothing."""
    for check in result.checks:
        for text in check.details.warnings if isinstance(check.details, IrDetails) else ():
            yield Remark(text, check.case)
        yield from finding_remarks(check, failing=False)
        if check.status.doubtful and check not in result.failing_checks:
            yield check_remark(check)


def notes(result: TestResult) -> Iterator[Remark]:
    for check in result.checks:
        if isinstance(check.details, IrDetails) and check.details.only_source_changed:
            yield Remark("the model's source changed, but nothing captured did", check.case)


def skips(result: TestResult) -> Iterator[Remark]:
    yield from (check_remark(c) for c in result.checks if c.status == Status.SKIPPED)
    if result.outcome == Outcome.SKIPPED and not result.by_checks:
        yield own_remark(result)


def rating(finding: Finding | Remark) -> str:
    """Its risk, or "minor" if it is that and cannot change results. Release 0.1 stored no risk."""
    is_minor = finding.severity == Severity.MINOR and finding.risk != Risk.RESULTS
    return finding.severity if is_minor or not finding.risk else finding.risk


def label(target: str, replayed: bool) -> str:
    return f"{target} (replayed)" if replayed else target or "no target"


def cases_of(result: TestResult) -> list[str]:
    named = [*result.cases, *(check.case for check in result.checks if check.case)]
    return list(dict.fromkeys(named)) or [result.test]
