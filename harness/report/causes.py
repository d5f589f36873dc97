"""Results grouped by cause, so that what thirty cases share is said once."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Callable, Container, Iterable, Iterator, Mapping, NamedTuple

from harness.store.records import Check, PastResult, TestResult
from harness.store.runs import DOUBTFUL
from harness.text import printable

#: The section of a case's page that tells of each kind of check. The rest are under "tests".
_SECTIONS = {"numerics": "numerics", "timing": "speed"}
#: Their own summaries hold each case's figures and command.
_NO_BASELINE = {
    "numerics": "no numerics baseline for this recipe and kind of device",
    "timing": "no timing baseline for this hardware and these settings",
}


class Remark(NamedTuple):
    """What one result has to say."""

    words: str
    #: Empty for every case of the test.
    case: str = ""
    #: Remarks with one key have one cause, whatever figures their words give.
    key: str = ""
    #: A finding's id and severity, where the remark is one.
    finding: str = ""
    severity: str = ""
    section: str = "tests"
    #: The status of the check that it comes from, if any.
    status: str = ""


@dataclass(frozen=True)
class Subject:
    """A case on a target. A test that reached no case stands for one, under its own id."""

    case: str
    target: str
    replayed: bool

    @property
    def where(self) -> str:
        return label(self.target, self.replayed)


@dataclass
class Cause:
    """One finding or one message, with everything that it affects."""

    #: Of the first subject.
    remark: Remark
    #: Each subject, and whether it is new since the previous run.
    subjects: dict[Subject, bool] = field(default_factory=dict)
    #: Other subjects have other figures.
    varies: bool = False

    @property
    def summary(self) -> str:
        example = f" (figures from {next(iter(self.subjects)).case})"
        return self.remark.words + example * self.varies

    @property
    def new(self) -> bool:
        return any(self.subjects.values())

    @property
    def by_case(self) -> list[tuple[Subject, bool]]:
        """One subject for each case: a new one where there is one."""
        chosen: dict[str, tuple[Subject, bool]] = {}
        for subject, new in self.subjects.items():
            chosen.setdefault(subject.case, (subject, new))
        return list(chosen.values())

    @property
    def targets(self) -> list[str]:
        return sorted({subject.where for subject in self.subjects})


def gather(
    explain: Callable[[TestResult], Iterable[Remark]],
    results: Iterable[TestResult],
    previous: Mapping[str, PastResult],
    replayed: Container[str],
) -> list[Cause]:
    """The causes of what `explain` finds. In each, new subjects come before old ones."""
    seen = [
        (_is_new(remark, result, previous.get(result.test)), case, result.target, remark)
        for result in results
        for remark in explain(result)
        for case in ([remark.case] if remark.case else cases_of(result))
    ]
    causes: dict[str, Cause] = {}
    for new, case, target, remark in sorted(seen, key=lambda s: (not s[0], s[1], s[2])):
        cause = causes.setdefault(remark.key or remark.words, Cause(remark))
        cause.subjects.setdefault(Subject(case, target, target in replayed), new)
        cause.varies |= remark.words != cause.remark.words
    return _ranked(causes.values())


def _ranked(causes: Iterable[Cause]) -> list[Cause]:
    """The widest first, but in turns: one case's ten findings must not bury another's crash."""
    turns: Counter[object] = Counter()

    def rank(cause: Cause) -> tuple[bool, int, int]:
        minor = cause.remark.severity == "minor"
        about = minor, frozenset(cause.subjects), cause.remark.section
        turns[about] += 1
        return minor, turns[about], -len(cause.subjects)

    return sorted(causes, key=rank)


def failures(result: TestResult) -> Iterator[Remark]:
    if result.outcome != "failed":
        return
    if failed_by_itself(result):
        yield _own_remark(result)
    for check in result.checks:
        if check.status == "failed":
            yield from _findings(check, waived=False) or [_remark(check)]


def breakdowns(result: TestResult) -> Iterator[Remark]:
    if result.outcome == "broken":
        yield _own_remark(result)


def doubts(result: TestResult) -> Iterator[Remark]:
    """Warnings, inconclusive and missing comparisons, and findings that failed nothing."""
    for check in result.checks:
        yield from _findings(check, waived=True)
        if check.status != "failed":
            yield from _findings(check, waived=False)
        if check.status in DOUBTFUL:
            yield _remark(check)


def skips(result: TestResult) -> Iterator[Remark]:
    skipped = [check for check in result.checks if check.status == "skipped"]
    yield from map(_remark, skipped)
    told = [check.summary for check in result.checks if check.status in ("skipped", "no_baseline")]
    if result.outcome == "skipped" and all(words not in result.message for words in told):
        yield _own_remark(result)


def label(target: str, replayed: bool) -> str:
    return f"{target} (replayed)" if replayed else target or "no target"


def cases_of(result: TestResult) -> list[str]:
    named = [*result.cases, *(check.case for check in result.checks if check.case)]
    return list(dict.fromkeys(named)) or [result.test]


def failed_by_itself(result: TestResult) -> bool:
    """An assertion or an error failed the test, whatever its checks found as well."""
    failed = [printable(check.summary) for check in result.checks if check.status == "failed"]
    return result.outcome == "failed" and not any(text in result.message for text in failed)


def gist(result: TestResult) -> str:
    """The line of a test's message that says most."""
    lines = [line for line in result.message.splitlines() if line.strip()]
    if not lines:
        return f"{result.outcome}, with no message"
    if marked := [line[1:].strip() for line in lines if line.startswith("E  ")]:
        error = marked[0].replace("AssertionError: ", "", 1)
        # pytest's `assert 6 == 8` gives the values, and only the source says what they are.
        source = [line[1:].strip() for line in lines if line.startswith(">")] or [""]
        bare = all(text.startswith("assert ") for text in (error, source[-1]))
        return (
            f"{source[-1]} ({error[len('assert ') :]})" if bare and error != source[-1] else error
        )
    if lines[-1].startswith("Log: ") and len(lines) > 2:
        # A child process failed: a headline, what it last said, and where its log is.
        return f"{lines[0].rstrip('.')}: {_raised(lines[:-1]) or lines[-2].strip()}"
    return (lines[0].startswith("Traceback") and _raised(lines)) or lines[0].strip()


def _raised(lines: list[str]) -> str:
    """The exception of the last traceback, without the advice and the frames that may follow it."""
    starts = [at for at, line in enumerate(lines) if line.startswith("Traceback")]
    after = lines[starts[-1] :] if starts else []
    return next((line for line in after if re.match(r"[\w.]+(: |$)", line)), "")


def _is_new(remark: Remark, result: TestResult, past: PastResult | None) -> bool:
    """A second regression must not hide behind the first."""
    if past is None or past.outcome != result.outcome:
        return True
    if remark.finding:
        return remark.finding not in past.findings
    known = result.outcome == "failed" and past.failures is not None
    return known and _essence(remark) not in (past.failures or ())


def as_past(result: TestResult) -> PastResult:
    """What the next run needs in order to tell a new cause from an old one."""
    compared = [check for check in result.checks if check.kind == "ir"]
    findings = [found["id"] for check in compared for found in check.details.get("findings", ())]
    others = [_essence(remark) for remark in failures(result) if not remark.finding]
    return PastResult(result.test, result.outcome, findings, others)


def _essence(remark: Remark) -> str:
    """Figures, paths and the worst tensor's name differ every night, for one and the same cause."""
    if remark.section in _SECTIONS.values():
        return remark.section
    return remark.key or re.sub(r"\S*[\d/]\S*", "#", remark.words)


def _own_remark(result: TestResult) -> Remark:
    """Without the names of its case and target, which are shown beside it."""
    words = gist(result)
    for case in result.cases:
        words = re.sub(rf"^{re.escape(f'{case} on {result.target}')}:? ", "", words)
        words = re.sub(rf"(?<= ){re.escape(case)}(?=[ ;,]|$)", "this case", words)
    return Remark(words)


def _remark(check: Check) -> Remark:
    words = _NO_BASELINE.get(check.kind) if check.status == "no_baseline" else None
    return Remark(
        words or check.summary,
        check.case,
        key=check.details.get("rule", ""),
        section=_SECTIONS.get(check.kind, "tests"),
        status=check.status,
    )


def _findings(check: Check, *, waived: bool) -> list[Remark]:
    return [
        Remark(
            found["summary"] + (f" (waived: {found['waived']})" if waived else ""),
            check.case,
            key=found["id"] + found.get("waived", ""),
            finding=found["id"],
            severity=found["severity"],
            section="",
        )
        for found in check.details.get("findings", ())
        if check.kind == "ir" and bool(found.get("waived")) == waived
    ]
