"""The stored details of each kind of check. `records.Check` holds one of these."""

from __future__ import annotations

from typing import Any, Dict, List, Optional

import msgspec

from harness.divergence.record import Divergence
from harness.timing.verdicts import Conclusion, TimingComparison


class FindingRecord(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    kind: str = ""
    severity: str
    summary: str
    count: int = 1
    #: The reason of the waiver that covers it.
    waived: str = ""
    #: Release 0.1 stored none of the rest.
    risk: str = ""
    reason: str = ""
    group: str = ""
    released_ids: List[str] = []
    #: It is below `fail-on`, or within the thresholds.
    tolerated: bool = False


class IrDetails(msgspec.Struct, frozen=True):
    baseline_set: str = ""
    findings: List[FindingRecord] = []
    #: The labels of those that matched. None where nothing was compared.
    waivers: Optional[List[str]] = None
    #: The model's source is not the baseline's, yet the IR is equal.
    only_source_changed: bool = False
    #: As in a `Diff`. These fail nothing, even under --strict.
    notes: List[str] = []
    not_compared: Dict[str, str] = {}
    #: Waivers that cover more than they should. They held before, so they fail nothing either.
    warnings: List[str] = []


class HealthDetails(msgspec.Struct, frozen=True):
    rule: str = ""
    bytes: Optional[int] = None


class NumericsDetails(msgspec.Struct, frozen=True):
    name: str = ""
    #: The worst of those compared, as in `Comparison.to_json`.
    tensors: List[Dict[str, Any]] = []
    compared: int = 0
    #: Of the baseline, if it was compared with one.
    variant: str = ""
    #: Where one case's values came from two compilers or builds: the baseline set of each.
    between: List[str] = []
    #: Where the results part, if the check failed and had executions behind it.
    divergence: Optional[Divergence] = None


class TimingDetails(msgspec.Struct, frozen=True):
    """The change, its interval and `detectable` are those of the comparison that decided."""

    verdict: Optional[Conclusion] = None
    metric: str = ""
    unit: str = ""
    change: Optional[float] = None
    interval: Optional[List[float]] = None
    detectable: Optional[float] = None
    threshold: float = 0.0
    machine_change: Optional[float] = None
    #: It was timed against this target, or else against this set.
    rival: str = ""
    baseline_set: str = ""
    samples: List[float] = []
    baseline_samples: List[float] = []
    step_seconds: List[float] = []
    #: The ids of the IR's findings.
    findings: List[str] = []
    #: The commit with the baseline's code, if that was timed in turns with today's.
    commit: str = ""
    #: If it could not be: why, and how to do better.
    why_not_in_turns: str = ""
    in_turns: Optional[TimingComparison] = None
    stored: Optional[TimingComparison] = None
    rival_samples: List[float] = []
    #: Each exact measure that both sides have, such as "kernels": before, and now.
    measures: Dict[str, List[int]] = {}
    #: How many runs in a row have been inconclusive, this one included.
    inconclusive_runs: int = 0
