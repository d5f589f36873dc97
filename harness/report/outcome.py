"""What a run came to: its verdict, its headline, and its results grouped by cause."""

from __future__ import annotations

from collections import Counter
from datetime import datetime
from typing import Any, Iterator, NamedTuple, Sequence

from harness.diff import listing
from harness.report.causes import Cause, gather, machine_faults, notes, skips, warnings
from harness.report.commands import SHORT_HASH, bisect_test
from harness.store import Run
from harness.store.details import IrDetails
from harness.store.failures import failures, is_fixed
from harness.store.records import Check, CheckKind, Outcome, Remark, Status, TestResult
from harness.text import plural

REPLAYED = "replayed from recordings: nothing was compiled or run"
#: The kinds of check that can have a baseline.
PARTS = {CheckKind.IR: "IR", CheckKind.NUMERICS: "numerics", CheckKind.TIMING: "timing"}


class Section(NamedTuple):
    state: Outcome
    heading: str
    causes: Sequence[Cause]
    shown: int


class RunOutcome:
    def __init__(self, run: Run) -> None:
        self.manifest = manifest = run.manifest
        self.results = results = sorted(run.results(), key=lambda r: (r.test, r.target))
        self.exit_code = run.exit_code()
        self.verdict = (Outcome.PASSED, Outcome.FAILED, Outcome.BROKEN)[self.exit_code]
        self.replayed_targets = replayed = [t.name for t in manifest.targets if t.replayed]
        self.all_replayed = 0 < len(replayed) == len(manifest.targets)
        self._previous = {past.test: past for past in manifest.previous}
        self._checks = [check for result in results for check in result.checks]
        self.failures = gather(failures, results, replayed, self._previous)
        # Once for each test. Bisecting one that was failing already would find the older cause.
        told = {past.test for past in manifest.previous if past.outcome == Outcome.FAILED}
        for cause in self.failures:
            if cause.result.test not in told:
                told.add(cause.result.test)
                cause.bisect = self.bisect(cause.result)
        self.fixed, self.broken, self.warnings, self.skips, self.notes = (
            gather(explain, results, replayed)
            for explain in (self._fixes, machine_faults, warnings, skips, notes)
        )
        finished = {result.test for result in results}
        self.unfinished = [test for test in manifest.planned if test not in finished]
        tried = () if manifest.compared else manifest.targets
        self.uncaptured = sorted({case for target in tried for case in run.uncaptured(target)})
        self.without_baseline = self._cases(Status.NO_BASELINE)

    @property
    def counts(self) -> dict[str, int]:
        """Tests by outcome. A pass on a recording is counted apart from a live one."""
        counts = Counter(
            "passed on replay"
            if result.outcome == Outcome.PASSED and result.target in self.replayed_targets
            else result.outcome
            for result in self.results
        )
        counts["unfinished"] = len(self.unfinished)
        order = ("failed", "broken", "unfinished", "passed", "passed on replay", "skipped")
        return {name: counts[name] for name in order if counts[name]}

    @property
    def tally(self) -> str:
        """Empty if there was no test."""
        return ", ".join(f"{count:,} {name}" for name, count in self.counts.items())

    @property
    def state(self) -> Outcome | Status:
        """For the mark beside the headline, which is green only if what ran was enforced."""
        if self.verdict != Outcome.PASSED:
            return self.verdict
        if self.without_baseline:
            return Status.NO_BASELINE
        if self._cases(Status.INCONCLUSIVE):
            return Status.INCONCLUSIVE
        needless = self.manifest.compared and not self.results
        return Outcome.PASSED if self._count(Outcome.PASSED) or needless else Outcome.SKIPPED

    @property
    def headline(self) -> str:
        """What went wrong, if anything did, then what was not enforced."""
        gaps = [*self._missing_baselines(), *self._other_gaps()]
        if self.state == Outcome.SKIPPED:
            return "Nothing was checked"
        if self.state == Outcome.PASSED and (other := self.manifest.compared) and not self.results:
            which = "remaining case" if other.removed else "case"
            return f"No {which} has changed since {other.commit[:SHORT_HASH]}"
        if self.state == Outcome.PASSED:
            return "Nothing broke" + f", but {' and '.join(gaps)}" * bool(gaps)
        text = "; ".join([*self._failure(), *self._incompleteness(), *gaps])
        return text[0].upper() + text[1:]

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
    def remarks(self) -> list[str]:
        """A compiler's new options and changed defaults, then what was not compared."""
        by_case: dict[str, Any] = {}
        for check in self._checks:
            if isinstance(check.details, IrDetails):
                known = by_case.get(check.case, IrDetails())
                by_case[check.case] = IrDetails(
                    notes=known.notes + check.details.notes,
                    not_compared={**known.not_compared, **check.details.not_compared},
                )
        return listing.notes(by_case)

    @property
    def commit(self) -> str:
        """What ran, if the project is under git."""
        manifest = self.manifest
        return manifest.commit[:SHORT_HASH] + " with edits" * manifest.edited

    @property
    def sign_off_purpose(self) -> str:
        if self.manifest.compared:
            return "what changed since the other commit"
        return "advice on upgrading, which sets no exit code"

    @property
    def commit_lists(self) -> dict[str, list[str]]:
        """Against a commit: what was not compared with it, under a heading for each reason."""
        compared = self.manifest.compared
        if not compared:
            return {}
        unread = "Changed files that no test is known to read (--all-cases compiles everything)"
        lists = {
            "New cases": compared.new,
            "Removed cases": compared.removed,
            "Unchanged cases, which were not compiled": compared.unchanged,
            unread: compared.unread_files,
        }
        return {heading: names for heading, names in lists.items() if names}

    def bisect(self, result: TestResult) -> str:
        """The command that finds where a failed test began to fail, if it passed at some commit."""
        past = self._previous.get(result.test)
        tried = any(t.cross_version for t in self.manifest.targets if t.name == result.target)
        if not past or tried or result.outcome != Outcome.FAILED:
            return ""
        return bisect_test(past.passed_at, self.manifest.commit, result.target, result.test)

    def sections(self, limit: int) -> list[Section]:
        """Each list that needs attention, most urgent first, with at most `limit` causes shown."""
        new = [cause for cause in self.failures if cause.new]
        old = [cause for cause in self.failures if not cause.new]
        moved, same = [c for c in old if c.moved_from], [c for c in old if not c.moved_from]
        first = "New failures" if self.manifest.previous_id else "Failures"
        # The failures share the limit, so that no old one is shown in place of a new one.
        sections = [
            Section(Outcome.FAILED, first, new, limit),
            Section(Outcome.FAILED, "Failing with changed values", moved, max(limit - len(new), 0)),
            Section(Outcome.FAILED, "Still failing", same, max(limit - len(new + moved), 0)),
            Section(Outcome.BROKEN, "Broken machines", self.broken, limit),
            Section(Outcome.PASSED, "Fixed", self.fixed, limit),
            Section(Outcome.PASSED, "Edited, with equal IR", self.notes, limit),
        ]
        return [section for section in sections if section.causes]

    def _failure(self) -> Iterator[str]:
        failed = self._count(Outcome.FAILED)
        if failed and self.manifest.previous_id:
            new = sum(cause.new for cause in self.failures)
            moved = sum(bool(cause.moved_from) for cause in self.failures)
            news = [plural(new, "new cause")] * bool(new)
            news += [f"{plural(moved, 'cause')} with changed values"] * bool(moved)
            yield f"{plural(failed, 'test')} failed: {', '.join(news) or 'nothing new'}"
        elif failed:
            yield f"{plural(failed, 'test')} failed, with {plural(len(self.failures), 'cause')}"
        elif self.verdict == Outcome.FAILED:
            wants = "allows no warnings" if self.manifest.warnings else "must check something"
            yield f"failed: a strict run {wants}"

    def _incompleteness(self) -> Iterator[str]:
        """Told beside a failure too, or "nothing new" would cover tests that never ran."""
        if broken := self._count(Outcome.BROKEN):
            yield f"machine trouble: {plural(broken, 'test')} could not run"
        if self.unfinished and self.verdict == Outcome.FAILED:
            yield f"{plural(len(self.unfinished), 'test')} did not finish"
        elif (self.unfinished or self.errors) and not broken:
            yield "the run could not finish its job"

    def _missing_baselines(self) -> Iterator[str]:
        verdicts = (Status.PASSED, Status.FAILED, Status.INCONCLUSIVE)
        if any(check.on_baseline and check.status in verdicts for check in self._checks):
            for kind, part in PARTS.items():
                if missing := len(self._cases(Status.NO_BASELINE, kind=kind)):
                    asked = plural(
                        len(self._cases(Status.NO_BASELINE, *verdicts, kind=kind)), "case"
                    )
                    yield f"no {part} baseline was compared for {missing:,} of {asked}"
        elif self.without_baseline:
            yield f"no baseline was compared ({plural(len(self.without_baseline), 'case')})"

    def _other_gaps(self) -> Iterator[str]:
        def were(count: int, noun: str) -> str:
            return plural(count, f"{noun} was", f"{noun}s were")

        if inconclusive := sum(check.status == Status.INCONCLUSIVE for check in self._checks):
            yield f"{were(inconclusive, 'timing')} inconclusive"
        if replayed := {check.case for result in self.results for check in self._replays(result)}:
            yield f"{were(len(replayed), 'case')} replayed with no baseline to compare"
        if self.uncaptured and self.verdict == Outcome.PASSED:
            yield f"{were(len(self.uncaptured), 'case')} only in the other version's baselines"
        skipped = [result for result in self.results if result.outcome == Outcome.SKIPPED]
        if not all(map(self._lacked_only_a_baseline, skipped)):  # Those have been counted.
            yield f"{were(len(skipped), 'test')} skipped"

    def _replays(self, result: TestResult) -> list[Check]:
        """The IR checks that were skipped because a recording is its own baseline."""
        checks = result.checks if result.target in self.replayed_targets else ()
        return [c for c in checks if (c.kind, c.status) == (CheckKind.IR, Status.SKIPPED)]

    def _lacked_only_a_baseline(self, result: TestResult) -> bool:
        missing = [check for check in result.checks if check.status == Status.NO_BASELINE]
        return bool(result.by_checks and result.ran_to_end and (missing or self._replays(result)))

    def _count(self, outcome: Outcome) -> int:
        return sum(result.outcome == outcome for result in self.results)

    def _cases(self, *statuses: Status, kind: CheckKind | None = None) -> set[str]:
        return {c.case for c in self._checks if c.status in statuses and kind in (None, c.kind)}

    def _fixes(self, result: TestResult) -> Iterator[Remark]:
        past = self._previous.get(result.test)
        if past and is_fixed(result, past):
            failed = past.outcome == Outcome.FAILED
            yield Remark("Failed last time" if failed else "Could not run last time")
