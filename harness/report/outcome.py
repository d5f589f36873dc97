"""What a run came to: its verdict, and its results grouped by cause."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from typing import Callable, Iterable, Iterator, Sequence

from harness.store.records import Check, Manifest, TestResult
from harness.store.runs import DOUBTFUL
from harness.text import plural, printable

REPLAYED = "replayed from recordings: nothing was compiled or run"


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

    summary: str
    #: A finding's id and severity, where the cause is one.
    finding: str = ""
    severity: str = ""
    #: Each subject, and whether it is new since the previous run.
    subjects: dict[Subject, bool] = field(default_factory=dict)

    @property
    def new(self) -> bool:
        return any(self.subjects.values())

    @property
    def by_case(self) -> list[tuple[Subject, bool]]:
        """One subject for each case: a new one where there is one."""
        chosen: dict[str, tuple[Subject, bool]] = {}
        for subject, new in sorted(self.subjects.items(), key=lambda s: (not s[1], s[0].case)):
            chosen.setdefault(subject.case, (subject, new))
        return list(chosen.values())

    @property
    def targets(self) -> list[str]:
        return sorted({subject.where for subject in self.subjects})


@dataclass(frozen=True)
class Outcome:
    manifest: Manifest
    results: Sequence[TestResult]
    #: "failed", "broken" or "passed": exit code 1, 2 or 0.
    verdict: str
    failures: Sequence[Cause]
    fixed: Sequence[Cause]
    broken: Sequence[Cause]
    #: Warnings, inconclusive and missing comparisons, and findings that failed nothing.
    doubts: Sequence[Cause]
    skips: Sequence[Cause]
    #: Tests that were collected and have no result.
    unfinished: Sequence[str]

    @property
    def replayed_targets(self) -> list[str]:
        return [target.name for target in self.manifest.targets if target.replayed]

    @property
    def all_replayed(self) -> bool:
        return 0 < len(self.replayed_targets) == len(self.manifest.targets)

    @property
    def counts(self) -> dict[str, int]:
        """Tests by outcome. A pass on a recording is counted apart from a live one."""
        replayed = set(self.replayed_targets)
        counts = Counter(
            "passed on replay" if r.outcome == "passed" and r.target in replayed else r.outcome
            for r in self.results
        )
        counts["unfinished"] = len(self.unfinished)
        order = ("failed", "broken", "unfinished", "passed", "passed on replay", "skipped")
        return {name: counts[name] for name in order if counts[name]}

    @property
    def headline(self) -> str:
        counts = self.counts
        if "failed" in counts:
            failed = plural(counts["failed"], "test")
            return f"{failed} failed, with {plural(len(self.failures), 'cause')}"
        if self.verdict == "failed":
            return "Failed: a strict run allows no warnings"
        if "broken" in counts:
            return f"Machine trouble: {plural(counts['broken'], 'test')} could not run"
        if self.verdict == "broken":
            return "The run could not finish its job"
        if counts.keys() <= {"skipped"}:
            return "Nothing was checked"
        return "Nothing broke"

    @property
    def duration(self) -> str:
        try:
            moments = self.manifest.started, self.manifest.finished
            started, finished = (datetime.fromisoformat(moment[:19]) for moment in moments)
        except ValueError:
            return ""
        minutes, seconds = divmod(int((finished - started).total_seconds()), 60)
        if minutes >= 60:
            return f"{minutes // 60} h {minutes % 60} min"
        return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"

    @property
    def errors(self) -> list[str]:
        stopped = [] if self.manifest.finished else ["The run stopped early, or is still going."]
        return [*self.manifest.errors, *stopped]

    @property
    def sections(self) -> list[tuple[str, str, Sequence[Cause]]]:
        """State, heading and causes of each list that needs attention, most urgent first."""
        new = [cause for cause in self.failures if cause.new]
        sections = [
            ("failed", "New failures" if self.manifest.previous_id else "Failures", new),
            ("failed", "Still failing", [cause for cause in self.failures if not cause.new]),
            ("broken", "Broken machines", self.broken),
            ("passed", "Fixed", self.fixed),
        ]
        return [section for section in sections if section[2]]


def outcome_of(manifest: Manifest, results: Iterable[TestResult], *, exit_code: int) -> Outcome:
    ordered = sorted(results, key=lambda result: (result.test, result.target))
    replayed = {target.name for target in manifest.targets if target.replayed}
    previous = {past.test: past.outcome for past in manifest.previous}

    def gather(explain: Callable[[TestResult], Iterable[tuple[Cause, str]]]) -> list[Cause]:
        causes: dict[str, Cause] = {}
        for result in ordered:
            for found, case in explain(result):
                cause = causes.setdefault(found.finding or found.summary, found)
                for name in [case] if case else cases_of(result):
                    subject = Subject(name, result.target, result.target in replayed)
                    new = previous.get(result.test) != result.outcome
                    cause.subjects[subject] = new or cause.subjects.get(subject, False)
        return sorted(causes.values(), key=lambda c: (c.severity == "minor", -len(c.subjects)))

    def fixes(result: TestResult) -> Iterator[tuple[Cause, str]]:
        past = previous.get(result.test)
        if result.outcome == "passed" and past in ("failed", "broken"):
            yield Cause("Failed last time" if past == "failed" else "Could not run last time"), ""

    finished = {result.test for result in ordered}
    return Outcome(
        manifest,
        ordered,
        verdict=("passed", "failed", "broken")[exit_code],
        failures=gather(_failures),
        fixed=gather(fixes),
        broken=gather(lambda r: [(Cause(gist(r)), "")] if r.outcome == "broken" else []),
        doubts=gather(_doubts),
        skips=gather(_skips),
        unfinished=[test for test in manifest.planned if test not in finished],
    )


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
    """One line of a test's message: the error where it holds a traceback, else the first."""
    lines = [line for line in result.message.splitlines() if line.strip()]
    marked = [line[1:] for line in lines if line.startswith("E  ")]
    if lines and lines[0].startswith("Traceback"):
        marked = lines[-1:]
    line = (marked or lines or [f"{result.outcome}, with no message"])[0].strip()
    return line.replace("AssertionError: ", "", 1)


def _failures(result: TestResult) -> Iterator[tuple[Cause, str]]:
    if result.outcome != "failed":
        return
    if failed_by_itself(result):
        yield Cause(gist(result)), ""
    for check in result.checks:
        if check.status == "failed":
            for cause in _findings(check, waived=False) or [Cause(check.summary)]:
                yield cause, check.case


def _doubts(result: TestResult) -> Iterator[tuple[Cause, str]]:
    for check in result.checks:
        causes = _findings(check, waived=True)
        if check.status != "failed":
            causes += _findings(check, waived=False)
        if check.status in DOUBTFUL:
            causes.append(Cause(check.summary))
        for cause in causes:
            yield cause, check.case


def _skips(result: TestResult) -> Iterator[tuple[Cause, str]]:
    skipped = [check for check in result.checks if check.status == "skipped"]
    for check in skipped:
        yield Cause(check.summary), check.case
    if result.outcome == "skipped" and all(c.summary not in result.message for c in skipped):
        yield Cause(gist(result)), ""


def _findings(check: Check, *, waived: bool) -> list[Cause]:
    return [
        Cause(
            found["summary"] + (f" (waived: {found['waived']})" if waived else ""),
            found["id"],
            found["severity"],
        )
        for found in check.details.get("findings", ())
        if check.kind == "ir" and bool(found.get("waived")) == waived
    ]
