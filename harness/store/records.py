"""The records kept on disk. docs/reference.md describes the files."""

from __future__ import annotations

from typing import Any, Dict, List, Optional, Tuple

import msgspec

from harness.enums import StrEnum
from harness.store.details import HealthDetails, IrDetails, NumericsDetails, TimingDetails

FORMAT = 1


class Case(msgspec.Struct, frozen=True):
    """A model function with its parameters."""

    id: str
    function: str  # "cases.bert.model:pretraining"
    #: With literal defaults filled in.
    parameters: Dict[str, Any] = {}
    source_digest: str = ""


class Origin(msgspec.Struct, frozen=True):
    """Who compiled, and on what."""

    compiler: str  # "poplar" or "torch"
    version: str  # major.minor
    architecture: str  # "ipu2", "cpu", ...
    device: str  # "hardware", "model", "offline" or "cpu"
    #: Full versions, builds, driver, firmware, and "env NAME" for variables that change graphs.
    #: A change in any of these since the baseline is flagged.
    details: Dict[str, str] = {}
    #: What timings belong to: processor, cores, threads, IPU machine. Never a host name.
    hardware: Dict[str, str] = {}

    @property
    def baseline_set(self) -> str:
        return f"{self.compiler}-{self.version}-{self.architecture}"


class Acceptance(msgspec.Struct, frozen=True):
    reason: str
    date: str
    #: Why the entry is held to fit the case's present source, when no compile has shown that.
    unverified: str = ""


class Entry(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One part of a capture or of a baseline. Bulk data is in a file beside it."""

    format: int
    #: "ir", "numerics" and "timing" can be accepted. Any other part stays in its run.
    part: str
    #: The rest of the key: the device kind and recipe, or the hardware and thread settings.
    variant: str = ""
    case: Case
    origin: Origin
    #: Read from a recording, not compiled by this run.
    replayed: bool = False
    accepted: Optional[Acceptance] = None
    #: JSON has no NaN or infinity: keep those in the blob, or as text.
    data: Dict[str, Any] = {}
    blob: str = ""
    sha256: str = ""

    def has_content_of(self, other: Entry) -> bool:
        """The `data` of IR does not count: it is only how long the compile took."""
        return self.sha256 == other.sha256 and (self.part == "ir" or self.data == other.data)


class Outcome(StrEnum):
    """Of a test, the worst first."""

    FAILED = "failed"
    #: The machine was at fault.
    BROKEN = "broken"
    SKIPPED = "skipped"
    PASSED = "passed"

    @property
    def bad(self) -> bool:
        return self in (Outcome.FAILED, Outcome.BROKEN)


class Status(StrEnum):
    """Of a check."""

    PASSED = "passed"
    FAILED = "failed"
    WARNING = "warning"
    SKIPPED = "skipped"
    INCONCLUSIVE = "inconclusive"
    NO_BASELINE = "no_baseline"

    @property
    def doubtful(self) -> bool:
        """Shown, but a failure only under --strict."""
        return self in (Status.WARNING, Status.INCONCLUSIVE, Status.NO_BASELINE)


class Aspect(StrEnum):
    STRUCTURE = "structure"
    NUMERICS = "numerics"
    SPEED = "speed"


class CheckKind(StrEnum):
    IR = "ir"
    HEALTH = "health"
    #: A recording is older than its model's source.
    SOURCE = "source"
    #: The compiler's build or environment is not the baseline's.
    ORIGIN = "origin"
    #: Supplied weights changed when cast to the model's dtype.
    CAST = "cast"
    #: The model was compiled again while its steps ran.
    RECOMPILES = "recompiles"
    #: Two captures are different programs.
    VARIANTS = "variants"
    NUMERICS = "numerics"
    TIMING = "timing"
    #: The memory of an IPU's tiles.
    MEMORY = "memory"

    @property
    def aspect(self) -> Aspect:
        if self in (CheckKind.NUMERICS, CheckKind.CAST):
            return Aspect.NUMERICS
        return (
            Aspect.SPEED if self in (CheckKind.TIMING, CheckKind.RECOMPILES) else Aspect.STRUCTURE
        )

    @property
    def incidental(self) -> bool:
        """Made unasked, and recorded only when it finds something."""
        return self in (
            CheckKind.HEALTH,
            CheckKind.SOURCE,
            CheckKind.ORIGIN,
            CheckKind.CAST,
            CheckKind.RECOMPILES,
        )


_DETAILS = {
    CheckKind.IR: IrDetails,
    CheckKind.HEALTH: HealthDetails,
    CheckKind.NUMERICS: NumericsDetails,
    CheckKind.TIMING: TimingDetails,
}


class Check(msgspec.Struct, frozen=True, omit_defaults=True):
    """The structured result of one comparison inside a test."""

    kind: CheckKind
    status: Status
    summary: str
    case: str = ""
    #: Longer text for people.
    explanation: str = ""
    #: The class in `details.py` that goes with the kind, or None.
    details: object = None
    #: Finite numbers for the history, such as "ops" or "samples_per_second".
    metrics: Dict[str, float] = {}

    def __post_init__(self) -> None:
        if self.kind in _DETAILS:
            details = msgspec.convert(self.details or {}, _DETAILS[self.kind])
            msgspec.structs.force_setattr(self, "details", details)

    @property
    def subject(self) -> str:
        """With its kind and case, what makes it the same check in another run."""
        details = self.details
        if isinstance(details, TimingDetails):
            return f"{details.metric} against {details.rival or details.baseline_set}"
        if isinstance(details, NumericsDetails):
            return details.name
        if isinstance(details, HealthDetails):
            return details.rule
        return details.baseline_set if isinstance(details, IrDetails) else ""

    @property
    def on_baseline(self) -> bool:
        """It is about a stored baseline, be that there or missing."""
        details = self.details
        if isinstance(details, NumericsDetails):
            return bool(details.variant) or self.status == Status.NO_BASELINE
        return (
            not details.rival if isinstance(details, TimingDetails) else self.kind == CheckKind.IR
        )


class TestResult(msgspec.Struct, frozen=True, kw_only=True):
    __test__ = False

    format: int = FORMAT
    test: str  # pytest's node id
    target: str
    outcome: Outcome
    aspect: Aspect = Aspect.STRUCTURE
    cases: List[str] = []
    message: str = ""
    seconds: float = 0.0
    checks: List[Check] = []
    #: Its body was called and returned.
    ran_to_end: bool = False
    #: A check failed or skipped it, so the message only repeats that check.
    by_checks: Optional[bool] = None
    #: The message in one line, where the error gave one.
    gist: str = ""
    #: An error ended it, as from a model that does not compile, and not an assertion or a check.
    errored: bool = False

    def __post_init__(self) -> None:
        if self.by_checks is None:  # Release 0.1 stored neither this nor `ran_to_end`.
            failed = self.outcome == Outcome.FAILED
            told = [c.summary for c in self.checks if (c.status == Status.FAILED) == failed]
            msgspec.structs.force_setattr(self, "by_checks", any(t in self.message for t in told))
            ended = self.ran_to_end or (self.outcome == Outcome.PASSED and bool(self.cases))
            msgspec.structs.force_setattr(self, "ran_to_end", ended)

    @property
    def failed_by_itself(self) -> bool:
        """An assertion or an error failed the test, whatever its checks found as well."""
        return self.outcome == Outcome.FAILED and not self.by_checks

    @property
    def failing_checks(self) -> list[Check]:
        """Those that failed the test, which under --strict can be the doubtful ones."""
        if self.outcome != Outcome.FAILED:
            return []
        failed = [check for check in self.checks if check.status == Status.FAILED]
        return failed or [c for c in self.checks if c.status.doubtful and self.by_checks]


class TargetRecord(msgspec.Struct, frozen=True):
    name: str
    origin: Origin
    replayed: bool = False
    #: The baseline set that it is checked against.
    against: str = ""
    #: Every test of every case was asked for, so a baseline that none used is unused.
    complete: bool = False

    @property
    def cross_version(self) -> bool:
        """It is checked against another version's baselines."""
        return self.against not in ("", self.origin.baseline_set)


class Remark(msgspec.Struct, frozen=True, omit_defaults=True):
    """One thing that a result has to say: a finding, a check's summary, or its own message."""

    summary: str
    #: These four are those of the check that it comes from, if any.
    case: str = ""
    kind: Optional[CheckKind] = None
    subject: str = ""
    status: Optional[Status] = None
    #: These six are those of the finding, if it is one.
    finding: str = ""
    severity: str = ""
    waived: str = ""
    risk: str = ""
    group: str = ""
    released_ids: List[str] = []
    #: A digest of its figures. A timing has its change and threshold instead.
    values: str = ""
    change: float = 0.0
    threshold: float = 0.0


class PastResult(msgspec.Struct, frozen=True):
    test: str
    outcome: Outcome
    #: What release 0.1 kept: finding ids, and other failures as an aspect or without figures.
    findings: List[str] = []
    failures: Optional[List[str]] = None
    failed: Optional[List[Remark]] = None
    #: The commit of the last run in which it passed.
    passed_at: str = ""

    @property
    def remarks(self) -> list[Remark]:
        """What failed it. An empty field was not kept, and matches anything."""
        if self.failed is not None or self.outcome != Outcome.FAILED:
            return self.failed or []
        kinds: dict[str, CheckKind] = {k.aspect: k for k in (CheckKind.NUMERICS, CheckKind.TIMING)}
        others = [""] if self.failures is None else self.failures
        findings = [Remark("", kind=CheckKind.IR, finding=finding) for finding in self.findings]
        return findings + [Remark(text, kind=kinds.get(text)) for text in others]


class CommitComparison(msgspec.Struct, frozen=True):
    """What `--against-commit` found of the other side. The lists hold case ids."""

    commit: str
    #: Its short hash and subject.
    title: str = ""
    new: List[str] = []
    removed: List[str] = []
    #: Their source and settings are the same on both sides, so they were not compiled.
    unchanged: List[str] = []
    #: How many tests were left out for that reason.
    tests_left_out: int = 0
    #: Files that differ, and that no test is known to read.
    unread_files: List[str] = []


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    id: str
    started: str  # ISO 8601, UTC
    #: Empty while the run is going, and after a crash.
    finished: str = ""
    arguments: List[str] = []
    targets: List[TargetRecord] = []
    strict: bool = False
    #: "2/3" for the second of three.
    shard: str = ""
    #: The tests collected. Any without a result did not finish.
    planned: List[str] = []
    #: The runs that `harness merge` joined.
    merged_from: List[str] = []
    #: Why the run could not do its whole job.
    errors: List[str] = []
    #: Unused baselines, waivers that matched nothing, and the like.
    warnings: List[str] = []
    #: The baselines that no test used, as paths within their folder.
    unused: Optional[List[str]] = None
    #: The settings' `diff` table, for the sign-off's waivers and thresholds.
    diff: Dict[str, Any] = {}
    previous_id: str = ""
    previous: List[PastResult] = []
    #: The project's HEAD, if it is under git, and whether tracked files differed from it.
    commit: str = ""
    edited: bool = False
    compared: Optional[CommitComparison] = None
    #: A run against a commit is no night: it hands the last one's outcomes on to the next.
    handed_on: Optional[Tuple[str, List[PastResult]]] = None
