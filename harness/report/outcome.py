"""What a run came to: its verdict, and its results grouped by cause."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Iterable, Iterator, Sequence

from harness.report import causes
from harness.report.causes import Cause, Remark
from harness.store.records import Manifest, TestResult
from harness.text import plural

REPLAYED = "replayed from recordings: nothing was compiled or run"
_FIXED = {"failed": "Failed last time", "broken": "Could not run last time"}


@dataclass(frozen=True)
class Outcome:
    manifest: Manifest
    results: Sequence[TestResult]
    #: "failed", "broken" or "passed": exit code 1, 2 or 0.
    verdict: str
    failures: Sequence[Cause]
    fixed: Sequence[Cause]
    broken: Sequence[Cause]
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
            failed = f"{plural(counts['failed'], 'test')} failed"
            new = sum(cause.new for cause in self.failures)
            if self.manifest.previous_id:
                return f"{failed}: {plural(new, 'new cause') if new else 'nothing new'}"
            return f"{failed}, with {plural(len(self.failures), 'cause')}"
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
    previous = {past.test: past for past in manifest.previous}
    gather = partial(causes.gather, results=ordered, previous=previous, replayed=replayed)

    def fixes(result: TestResult) -> Iterator[Remark]:
        past = previous.get(result.test)
        if result.outcome == "passed" and past and past.outcome in _FIXED:
            yield Remark(_FIXED[past.outcome])

    finished = {result.test for result in ordered}
    return Outcome(
        manifest,
        ordered,
        verdict=("passed", "failed", "broken")[exit_code],
        failures=gather(causes.failures),
        fixed=gather(fixes),
        broken=gather(causes.breakdowns),
        doubts=gather(causes.doubts),
        skips=gather(causes.skips),
        unfinished=[test for test in manifest.planned if test not in finished],
    )
