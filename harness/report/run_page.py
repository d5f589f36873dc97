"""A run's page: reads every capture, compares it with its baseline and with the other targets."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterator

from msgspec import to_builtins

from harness.diff import Diff, compare
from harness.errors import HarnessError
from harness.ir.model import Program
from harness.report import commands
from harness.report.causes import cases_of, failed_by_itself, gist
from harness.report.document import Parcels
from harness.report.dossier import Dossier, Side, page
from harness.report.matrix import RANK, matrix_of
from harness.report.outcome import Outcome
from harness.report.signoff import Comparison, comparison
from harness.store.history import read_snapshot
from harness.store.records import Check, Entry, TargetRecord, TestResult
from harness.store.runs import DOUBTFUL

if TYPE_CHECKING:
    from harness.store import Run, Shelf

LOG_BYTES = 8_000
MAX_MESSAGE = 20_000
_PARTS = {"ir": "IR", "numerics": "numerics", "timing": "timing"}
_TERMINAL_STYLE = re.compile(r"\x1b\[[0-9;]*m")


def run_page(run: Run, outcome: Outcome) -> str:
    reader = _RunReader(run, outcome)
    cases = [reader.case(name) for name in reader.matrix]
    return page(
        "run.html",
        title=f"{outcome.headline} · {outcome.manifest.id}",
        sides=list(reader.sides.values()),
        cases=cases,
        parcels=reader.parcels,
        outcome=outcome,
        matrix=reader.matrix,
        targets=reader.targets,
        problems=reader.problems,
        comparisons=[c for c in reader.comparisons([d for d, _ in cases]) if c.rows],
    )


class _RunReader:
    def __init__(self, run: Run, outcome: Outcome) -> None:
        self.run, self.strict = run, outcome.manifest.strict
        self.matrix = matrix_of(outcome)
        self.parcels = Parcels()
        self.problems: list[str] = []
        self.records = {t.name: t for t in sorted(outcome.manifest.targets, key=_version_order)}

        self.sides: dict[str, Side] = {}
        self.shelves: dict[str, Shelf] = {}
        #: For each target, the side that holds what it was checked against.
        self.baselines: dict[str, str] = {}
        for name, target in self.records.items():
            own = target.origin.baseline_set
            self.sides[name] = Side(name, target.origin, target.replayed, own)
            self.shelves[name] = run.captures(name)
            against = _baseline_set(target, outcome)
            # A recording is its own version's baseline: there is nothing to compare.
            if against and not (target.replayed and against == own):
                side = self.baselines[name] = f"{against} baselines"
                self.sides[side] = Side(side, baseline_set=against)
                self.shelves[side] = run.baselines(against)
        # A target that could not even be asked for its version has results and no record.
        names = dict.fromkeys([*self.records, *(result.target for result in outcome.results)])
        self.targets = [self.sides.setdefault(name, Side(name)) for name in names]

        self.tests: dict[tuple[str, str], list[TestResult]] = defaultdict(list)
        for result in outcome.results:
            for case in cases_of(result):
                self.tests[case, result.target].append(result)
        self.history: dict[tuple[str, str], list[Any]] = defaultdict(list)
        try:
            for series in read_snapshot(run):
                if len(series.points) > 1:
                    self.history[series.case, series.target].append(series)
        except HarnessError as error:
            self.problems.append(f"No history is shown: {error}")

    def case(self, name: str) -> tuple[Dossier, str]:
        dossier = Dossier(name, self.parcels, states=self.matrix[name])
        tabs = [target.name for target in self.targets if target.name in dossier.states]
        for target in tabs:
            dossier.tests[target] = self.tests[name, target]
            dossier.results[target] = self._results(dossier, target)
        self._compare(dossier, self._programs(dossier))

        def urgency(target: str) -> int:
            return min(RANK["passed"], *(RANK[s] for s in dossier.states[target].values()))

        return dossier, dossier.pack(tabs, min(reversed(tabs), key=urgency))

    def comparisons(self, dossiers: list[Dossier]) -> Iterator[Comparison]:
        sides = [self.sides[name] for name in self.records]
        for at, side in enumerate(sides):
            baseline = self.sides[self.baselines.get(side.name, side.name)]
            if baseline.baseline_set != side.baseline_set:
                yield comparison(baseline, side, dossiers, between=sides[:at])
        # Neighbouring versions first: they are what people upgrade between.
        for first, last in sorted(combinations(range(len(sides)), 2), key=lambda p: p[1] - p[0]):
            yield comparison(sides[first], sides[last], dossiers, between=sides[first + 1 : last])

    def _programs(self, dossier: Dossier) -> dict[str, tuple[Entry, Program]]:
        """A capture that cannot be read costs its own drawings, and nothing else."""
        found = {}
        for side, shelf in self.shelves.items():
            try:
                entry = shelf.get(dossier.name) if _is_case(dossier) else None
                if entry:
                    found[side] = entry, shelf.program(entry)
                    dossier.add_program(side, found[side][1], entry.origin)
                    arguments = (f"{key}={value!r}" for key, value in entry.case.parameters.items())
                    dossier.call = f"{entry.case.function}({', '.join(arguments)})"
            except HarnessError as error:
                problem = f"the IR from {self.sides[side].label} is not shown: {error}"
                dossier.problems.append(problem)
                self.problems.append(f"{dossier.name}: {problem}")
        return found

    def _compare(self, dossier: Dossier, found: dict[str, tuple[Entry, Program]]) -> None:
        """The first diff of a target is the one that its page opens on."""
        names = list(self.records)
        pairs = [(baseline, target) for target, baseline in self.baselines.items()]
        pairs += [(before, after) for after, before in combinations(reversed(names), 2)]
        known: dict[tuple[str, str], Diff] = {}
        for before, after in pairs:
            if before not in found or after not in found:
                continue
            (old, was), (new, now) = found[before], found[after]
            if was.compiler != now.compiler:
                continue
            digests = old.sha256, new.sha256
            if digests not in known and old.sha256 != new.sha256:
                known[digests] = compare(was, now)
            acceptable = before == self.baselines.get(after) and not new.replayed
            dossier.add_diff(
                before,
                after,
                known.get(digests),
                waivers=_waivers(dossier.tests.get(after, [])),
                accept=partial(commands.accept_finding, self.run.folder) if acceptable else None,
            )

    def _results(self, dossier: Dossier, target: str) -> dict[str, Any]:
        tests, record = dossier.tests[target], self.records.get(target)
        has_log = record and _is_case(dossier)
        return {
            "states": list(dossier.states[target].values()),
            "tests": [_test(test, dossier.name, self.sides[target].replayed) for test in tests],
            "commands": list(self._commands(dossier, target)),
            "history": to_builtins(self.history.get((dossier.name, target), [])),
            "log": _log_end(self.shelves[target].log(dossier.name)) if has_log else "",
        }

    def _commands(self, dossier: Dossier, target: str) -> Iterator[tuple[str, str]]:
        tests, side = dossier.tests[target], self.sides[target]
        checks = [check for test in tests for check in test.checks if check.case == dossier.name]
        troubled = [test for test in tests if test.outcome in ("failed", "broken")]
        against = self.records[target].against if target in self.records else ""
        command = commands.rerun(
            target,
            [test.test for test in troubled or tests],
            against=against != side.baseline_set and against,
            time_against=max((check.details.get("rival", "") for check in checks), default=""),
            strict=self.strict,
        )
        yield "Rerun", command
        for part, name in _PARTS.items():
            if not side.replayed and any(c.kind == part and _can_accept(c) for c in checks):
                command = commands.accept_case(self.run.folder, target, dossier.name, part)
                yield f"Accept the {name}", command


def _can_accept(check: Check) -> bool:
    """It is about a stored baseline, which is missing or differs."""
    details = check.details
    if check.status == "no_baseline":
        return True
    if check.kind == "timing":
        return not details.get("rival") and details.get("verdict") != "unchanged"
    if check.kind == "numerics":
        return check.status == "failed" and "variant" in details
    return check.status == "failed" or bool(details.get("findings"))


def _is_case(dossier: Dossier) -> bool:
    """False for a test that stands in for the case that it never reached."""
    return all(test.test != dossier.name for tests in dossier.tests.values() for test in tests)


def _baseline_set(target: TargetRecord, outcome: Outcome) -> str:
    """A version that has no baselines of its own is compared with the nearest that has."""
    checks = (c for r in outcome.results if r.target == target.name for c in r.checks)
    used = (check.details.get("baseline_set") for check in checks if check.kind == "ir")
    return next(filter(None, used), target.against)


def _version_order(target: TargetRecord) -> tuple[Any, ...]:
    """An SDK that could not even tell its version is likely to be the new one."""
    version = [int(number) for number in re.findall(r"\d+", target.origin.version)]
    return target.origin.compiler, not version, version, not target.replayed, target.name


def _waivers(tests: list[TestResult]) -> dict[str, str]:
    checks = [check for test in tests for check in test.checks if check.kind == "ir"]
    findings = [finding for check in checks for finding in check.details.get("findings", ())]
    return {finding["id"]: finding["waived"] for finding in findings if finding.get("waived")}


def _test(test: TestResult, case: str, replayed: bool) -> dict[str, Any]:
    def state(status: str) -> str:
        return "replayed" if replayed and status == "passed" else status

    told_by_checks = test.outcome == "failed" and not failed_by_itself(test)
    doubts = [check.status for check in test.checks if check.status in DOUBTFUL]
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
                "details": check.details,
            }
            for check in test.checks
            if check.case in ("", case) or check.kind == "numerics" or check.status == "failed"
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
