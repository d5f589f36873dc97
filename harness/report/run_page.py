"""A run's page: reads every capture, compares it with its baseline and with the other targets."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterator

from msgspec import to_builtins

from harness.diff import Diff
from harness.diff.policy import Policy, Waiver
from harness.errors import HarnessError
from harness.report.case_data import CaseData, Source, page
from harness.report.causes import cases_of
from harness.report.commands import SHORT_HASH, accept_case, accept_finding, bisect_steps, rerun
from harness.report.document import PackedData, link
from harness.report.matrix import RANK, matrix_of
from harness.report.outcome import PARTS, RunOutcome
from harness.report.signoff import SignOff, sign_off
from harness.store.baselines import version_key
from harness.store.details import IrDetails, TimingDetails
from harness.store.diffs import stored_diff
from harness.store.failures import finding_remarks, gist
from harness.store.history import read_snapshot
from harness.store.records import Check, CheckKind, Entry, Outcome, Status, TargetRecord, TestResult
from harness.timing import Conclusion

if TYPE_CHECKING:
    from harness.store import EntryStore, Run

LOG_BYTES = 8_000
MAX_MESSAGE = 20_000
_TERMINAL_STYLE = re.compile(r"\x1b\[[0-9;]*m")


def run_page(run: Run, outcome: RunOutcome) -> tuple[str, list[SignOff]]:
    """The page, and its sign-offs."""
    reader = _RunReader(run, outcome)
    cases = [reader.case(name) for name in reader.matrix]
    cases += [
        reader.uncaptured_case(name) for name in outcome.uncaptured if name not in reader.matrix
    ]
    comparisons = [c for c in reader.comparisons([data for data, _ in cases]) if c.rows]
    text = page(
        "run.html",
        title=f"{outcome.headline} · {outcome.manifest.id}",
        sides=list(reader.sides.values()),
        cases=cases,
        packed=reader.packed,
        start=_start(outcome, comparisons),
        outcome=outcome,
        matrix=reader.matrix,
        targets=reader.targets,
        problems=reader.problems,
        comparisons=comparisons,
    )
    return text, comparisons


def _start(outcome: RunOutcome, comparisons: list[SignOff]) -> str:
    """An upgrade opens on its gravest sign-off, unless the run has news that none of them tells.

    A run is an upgrade if it tries a target against another version, or if its targets were
    chosen and are all compared.
    """
    manifest = outcome.manifest
    tried = {c.after.name for c in comparisons if not (c.before.origin or c.before.is_commit)}
    compared = {side.name for c in comparisons if c.before.origin for side in (c.before, c.after)}
    typed = {word.partition("=")[0] for word in manifest.arguments}
    by_default = "run" in typed and "--target" not in typed
    only_compares = compared and compared >= {t.name for t in manifest.targets} and not by_default
    untold = any(result.outcome.bad and result.target not in tried for result in outcome.results)
    if untold or outcome.errors or outcome.unfinished or not (tried or only_compares):
        return ""
    gravest = min(comparisons, key=lambda c: (c.verdict.rank, -c.count))
    return link(compare=gravest.before.name, **{"with": gravest.after.name})


class _RunReader:
    def __init__(self, run: Run, outcome: RunOutcome) -> None:
        self.run, self.outcome, self.strict = run, outcome, outcome.manifest.strict
        self.compared = outcome.manifest.compared
        self.policy = Policy.from_table(outcome.manifest.diff)
        self.matrix = matrix_of(outcome)
        self.packed = PackedData()
        self.problems: list[str] = []
        self.records = {t.name: t for t in sorted(outcome.manifest.targets, key=_version_order)}

        self.sides: dict[str, Source] = {}
        self.stores: dict[str, EntryStore] = {}
        #: For each target, the side that holds what it was checked against.
        self.baselines: dict[str, str] = {}
        for name, target in self.records.items():
            own = target.origin.baseline_set
            self.sides[name] = Source(name, target.origin, target.replayed, own)
            self.stores[name] = run.captures(name)
            against = _baseline_set(target, outcome)
            # A recording is its own version's baseline: there is nothing to compare.
            if against and not (target.replayed and against == own):
                side = self.baselines[name] = against if self.compared else f"{against} baselines"
                self.sides[side] = Source(side, baseline_set=against, is_commit=bool(self.compared))
                self.stores[side] = run.baselines(against)
        # A target that could not even be asked for its version has results and no record.
        names = dict.fromkeys([*self.records, *(result.target for result in outcome.results)])
        self.targets = [self.sides.setdefault(name, Source(name)) for name in names]

        self.tests: dict[tuple[str, str], list[TestResult]] = defaultdict(list)
        for result in outcome.results:
            for case in cases_of(result):
                self.tests[case, result.target].append(result)
        self.history: dict[tuple[str, str], list[Any]] = defaultdict(list)
        try:
            for series in read_snapshot(run):
                if len(series.points) > 1:
                    drawn = {**to_builtins(series), "bisect": bisect_steps(series)}
                    self.history[series.case, series.target].append(drawn)
        except HarnessError as error:
            self.problems.append(f"No history is shown: {error}")

    def case(self, name: str) -> tuple[CaseData, str]:
        case = CaseData(name, self.packed, states=self.matrix[name])
        case.is_new = bool(self.compared and name in self.compared.new)
        tabs = [target.name for target in self.targets if target.name in case.states]
        for target in tabs:
            case.tests[target] = self.tests[name, target]
            case.results[target] = self._results(case, target)
        self._compare(case, self._programs(case))

        def urgency(target: str) -> int:
            return min(RANK["passed"], *(RANK[s] for s in case.states[target].values()))

        return case, case.pack(tabs, min(reversed(tabs), key=urgency))

    def uncaptured_case(self, name: str) -> tuple[CaseData, str]:
        """One that the baselines of --against have, and no test of this run asked for."""
        case = CaseData(name, self.packed, problems=["No test of this run asked for this case."])
        sides = [s for s in self.baselines.values() if self.stores[s].path(name).exists()]
        case.sides = {side: {} for side in sides}
        return case, case.pack(sides[:1], sides[0])

    def comparisons(self, cases: list[CaseData]) -> Iterator[SignOff]:
        sides = [self.sides[name] for name in self.records]
        sign = partial(sign_off, cases=cases, thresholds=self.policy.thresholds)
        for at, side in enumerate(sides):
            baseline = self.sides[self.baselines.get(side.name, side.name)]
            if baseline.baseline_set != side.baseline_set:
                alike = [s for s in sides[:at] if self.baselines.get(s.name) == baseline.name]
                yield sign(baseline, side, between=alike)
        if self.compared:
            return
        # Neighbouring versions first: they are what people upgrade between.
        for first, last in sorted(combinations(range(len(sides)), 2), key=lambda p: p[1] - p[0]):
            yield sign(sides[first], sides[last], between=sides[first + 1 : last])

    def _programs(self, case: CaseData) -> dict[str, Entry]:
        """A capture that cannot be read costs its own drawings, and nothing else."""
        found: dict[str, Entry] = {}
        # Where nothing changed each capture is its baseline, and is described once.
        described: dict[str, dict[str, Any]] = {}
        for side, store in self.stores.items():
            try:
                entry = store.get(case.name) if _is_case(case) else None
                if entry:
                    if entry.sha256 in described:
                        store.blob(entry)  # It may be damaged on this side alone.
                    else:
                        described[entry.sha256] = case.add_program(side, store.program(entry))
                    origin = to_builtins(entry.origin)
                    case.sides[side] = {**described[entry.sha256], "origin": origin}
                    found[side] = entry
                    arguments = (f"{key}={value!r}" for key, value in entry.case.parameters.items())
                    case.call = f"{entry.case.function}({', '.join(arguments)})"
            except HarnessError as error:
                problem = f"the IR from {self.sides[side].label} is not shown: {error}"
                case.problems.append(problem)
                self.problems.append(f"{case.name}: {problem}")
        return found

    def _compare(self, case: CaseData, found: dict[str, Entry]) -> None:
        """The first diff of a target is the one that its page opens on."""
        names = list(self.records)
        pairs = [(baseline, target) for target, baseline in self.baselines.items()]
        pairs += [(before, after) for after, before in combinations(reversed(names), 2)]
        known = {}
        for before, after in pairs:
            if before not in found or after not in found:
                continue
            old, new = found[before], found[after]
            if case.sides[before]["compiler"] != case.sides[after]["compiler"]:
                continue
            digests = old.sha256, new.sha256
            if digests not in known:
                stored = (self.stores[before], old), (self.stores[after], new)
                known[digests] = stored_diff(self.run, *stored)
            acceptable = before == self.baselines.get(after) and not (new.replayed or self.compared)
            case.add_diff(
                before,
                after,
                known[digests],
                waivers=self._waivers(case, after, known[digests]),
                accept=partial(accept_finding, self.run.folder) if acceptable else None,
                rerun=self._rerun_pair(case, before, after) if before in self.records else "",
            )

    def _waivers(self, case: CaseData, target: str, diff: Diff) -> dict[str, str]:
        """The reasons, by finding id. A run of release 0.1 kept only the waivers that it used."""
        checks = (c for test in case.tests.get(target, ()) for c in test.checks)
        found = (
            r for c in checks if c.case == case.name for r in finding_remarks(c, failing=False)
        )
        used = [Waiver(remark.waived, remark.finding) for remark in found if remark.waived]
        version = self.records[target].origin.version
        judged = Policy(waivers=self.policy.waivers or used).judge(
            diff, case=case.name, version=version
        )
        return {finding.id: waiver.reason for finding, waiver in judged.waived}

    def _rerun_pair(self, case: CaseData, before: str, after: str) -> str:
        """A recording is a set of baselines to check against. A live target must run too."""
        source = self.sides[before]
        targets = [after] if source.replayed else [before, after]
        tests = [test.test for target in targets for test in case.tests.get(target, ())]
        if source.replayed:
            return rerun(targets, tests, against=source.baseline_set, strict=self.strict)
        return rerun(targets, tests, **self._run_options(after))

    def _run_options(self, target: str, rival: str = "") -> dict[str, str | bool]:
        """Those that have a target checked against what this run checked it against."""
        if self.compared:
            commit = self.compared.commit[:SHORT_HASH]
            return {"against_commit": commit, "all_cases": True, "strict": self.strict}
        record = self.records.get(target)
        against = record.against if record and record.cross_version else ""
        return {"against": against, "time_against": rival, "strict": self.strict}

    def _results(self, case: CaseData, target: str) -> dict[str, Any]:
        tests, record = case.tests[target], self.records.get(target)
        has_log = record and _is_case(case)
        return {
            "states": list(case.states[target].values()),
            "tests": [_test(test, case.name, self.sides[target].replayed) for test in tests],
            "commands": list(self._commands(case, target)),
            "history": self.history.get((case.name, target), []),
            "log": _log_end(self.stores[target].log(case.name)) if has_log else "",
        }

    def _commands(self, case: CaseData, target: str) -> Iterator[tuple[str, str]]:
        tests, side = case.tests[target], self.sides[target]
        checks = [check for test in tests for check in test.checks if check.case == case.name]
        troubled = [test for test in tests if test.outcome.bad]
        rivals = [c.details.rival for c in checks if isinstance(c.details, TimingDetails)]
        options = self._run_options(target, max(rivals, default=""))
        yield "Rerun", rerun([target], [test.test for test in troubled or tests], **options)
        yield from (("Bisect", each) for each in map(self.outcome.bisect, troubled) if each)
        for part, name in () if side.replayed or self.compared else PARTS.items():
            if any(check.kind == part and _can_accept(check) for check in checks):
                yield f"Accept the {name}", accept_case(self.run.folder, target, case.name, part)


def _can_accept(check: Check) -> bool:
    """It is about a stored baseline, which is missing or differs."""
    details = check.details
    if isinstance(details, TimingDetails):
        return check.on_baseline and details.verdict != Conclusion.UNCHANGED
    found = isinstance(details, IrDetails) and bool(details.findings)
    return check.on_baseline and (found or check.status in (Status.FAILED, Status.NO_BASELINE))


def _is_case(case: CaseData) -> bool:
    """False for a test that stands in for the case that it never reached."""
    return all(test.test != case.name for tests in case.tests.values() for test in tests)


def _baseline_set(target: TargetRecord, outcome: RunOutcome) -> str:
    """A version that has no baselines of its own is compared with the nearest that has."""
    checks = (c for r in outcome.results if r.target == target.name for c in r.checks)
    used = (check.subject for check in checks if check.kind == CheckKind.IR)
    return next(filter(None, used), target.against)


def _version_order(target: TargetRecord) -> tuple[Any, ...]:
    """An SDK that could not even tell its version is likely to be the new one."""
    version = version_key(target.origin.version)
    return target.origin.compiler, not version, version, not target.replayed, target.name


def _test(test: TestResult, case: str, replayed: bool) -> dict[str, Any]:
    def state(status: str) -> str:
        return "replayed" if replayed and status == Status.PASSED else status

    told_by_checks = test.outcome == Outcome.FAILED and test.by_checks
    doubts = [check.status for check in test.checks if check.status.doubtful]
    message = "" if told_by_checks else _abridged(test.message)
    return {
        "id": test.test,
        "state": min([state(test.outcome), *doubts], key=RANK.__getitem__),
        "seconds": test.seconds,
        "gist": gist(test) if "\n" in message.strip() else "",
        "message": message,
        "checks": [
            {
                "kind": check.kind,
                "status": state(check.status),
                "summary": check.summary,
                "explanation": _abridged(check.explanation),
                "details": to_builtins(check.details or {}),
            }
            for check in test.checks
            if check.case in ("", case)
            or check.kind == CheckKind.NUMERICS
            or check.status == Status.FAILED
        ],
    }


def _abridged(text: str) -> str:
    text = _TERMINAL_STYLE.sub("", text)
    if len(text) <= MAX_MESSAGE:
        return text
    half = MAX_MESSAGE // 2
    return f"{text[:half]}\n[{len(text) - MAX_MESSAGE:,} characters left out]\n{text[-half:]}"


def _log_end(path: Path) -> str:
    try:
        with path.open("rb") as log:
            start = log.seek(max(0, path.stat().st_size - LOG_BYTES))
            text = log.read(LOG_BYTES).decode(errors="replace")
    except OSError:
        return ""
    text = _TERMINAL_STYLE.sub("", re.sub(r"\r\n?", "\n", text))
    return f"[{start:,} bytes come before this, in {path.name}]\n{text}" if start else text
