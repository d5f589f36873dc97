"""The records kept on disk. docs/formats.md describes the files."""

from __future__ import annotations

from typing import Any, Dict, List, Optional

import msgspec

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


class Check(msgspec.Struct, frozen=True, omit_defaults=True):
    """The structured result of one comparison inside a test."""

    kind: str  # "ir", "health", "source", "origin", "variants", "numerics" or "timing"
    status: str  # "passed", "failed", "warning", "skipped", "inconclusive" or "no_baseline"
    summary: str
    case: str = ""
    #: Longer text for people.
    explanation: str = ""
    details: Dict[str, Any] = {}
    #: Finite numbers for the history, such as "ops" or "samples_per_second".
    metrics: Dict[str, float] = {}


class TestResult(msgspec.Struct, frozen=True, kw_only=True):
    __test__ = False

    format: int = FORMAT
    test: str  # pytest's node id
    target: str
    outcome: str  # "passed", "failed", "skipped", or "broken" when the machine was at fault
    #: "structure", "numerics" or "speed".
    aspect: str = "structure"
    cases: List[str] = []
    message: str = ""
    seconds: float = 0.0
    checks: List[Check] = []


class TargetRecord(msgspec.Struct, frozen=True):
    name: str
    origin: Origin
    replayed: bool = False
    #: The baseline set that it is checked against.
    against: str = ""
    #: Every test of every case was asked for, so a baseline that none used is unused.
    complete: bool = False


class PastResult(msgspec.Struct, frozen=True):
    test: str
    outcome: str
    #: The ids of its findings, so that a second regression does not hide behind the first.
    findings: List[str] = []
    #: The same for what else failed it, each without its figures.
    failures: Optional[List[str]] = None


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
    previous_id: str = ""
    previous: List[PastResult] = []
