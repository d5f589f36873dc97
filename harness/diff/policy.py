"""Which findings fail: the `[tool.ir-harness.diff]` table."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase
from typing import Any, Dict, Iterable, List, Literal, Mapping, Union

import msgspec
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from harness.diff.findings import EVENTS, Cost, Finding, Kind, Measure, Released, Severity
from harness.diff.results import Diff
from harness.errors import HarnessError
from harness.ir.dialect import Risk
from harness.settings import convert_table
from harness.text import listed, printable, suggestion

# These change what is computed or where. That they are cheap says nothing for them.
_NEVER_CHEAP = frozenset(
    {
        Kind.ATTRIBUTE_CHANGED,
        Kind.DTYPE_CHANGED,
        Kind.MOVED,
        Kind.REWIRED,
        Kind.SETTING_CHANGED,
        Kind.VALUE_CHANGED,
        *EVENTS,
    }
)
_WAIVERS_SHOWN = 5
_LIMIT = re.compile(r"(\d+(?:\.\d+)?(?:e\d+)?) *(%|[kmgt]i?|)b?", re.IGNORECASE)


class Waiver(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Accepts the findings that meet every condition given."""

    reason: str
    finding: str = ""
    kind: str = ""
    #: Text that the finding's summary holds.
    summary: str = ""
    #: A glob over case ids.
    case: str = ""
    compiler: str = ""
    #: The versions under test that it holds for, such as ">=3.1,<3.4".
    versions: str = ""

    def __post_init__(self) -> None:
        if not self.reason.strip():
            raise ValueError("a waiver needs a reason")
        if not (self.finding or self.kind or self.summary):
            raise ValueError("a waiver needs `finding`, `kind` or `summary`")
        if self.kind and self.kind not in list(Kind):
            raise ValueError(f"no finding has the kind {self.kind!r}.{suggestion(self.kind, Kind)}")
        try:
            SpecifierSet(self.versions)
        except InvalidSpecifier:
            raise ValueError(f"{self.versions!r} is not a range such as '>=3.1,<3.4'") from None

    @property
    def label(self) -> str:
        conditions = msgspec.structs.asdict(self)
        reason = conditions.pop("reason")
        given = ", ".join(f"{name} {value}" for name, value in conditions.items() if value)
        return printable(f"{given} ({reason})")

    def applies(self, *, case: str = "", compiler: str = "", version: str = "") -> bool:
        """A condition on something unknown, such as the version of a loose file, is not met."""
        return (
            (not self.case or case == self.case or (bool(case) and fnmatchcase(case, self.case)))
            and self.compiler in ("", compiler)
            and (not self.versions or _in_range(version, self.versions))
        )

    def covers(self, finding: Finding | Released) -> bool:
        return (
            self.finding in ("", finding.id)
            and self.kind in ("", finding.kind)
            and self.summary in finding.summary
        )


class Judgement(msgspec.Struct, frozen=True):
    failing: tuple[Finding, ...]
    #: Below `fail-on`, or within the thresholds.
    tolerated: tuple[Finding, ...]
    waived: tuple[tuple[Finding, Waiver], ...]
    #: By finding id, why one that would have failed does not.
    remarks: dict[str, str]
    #: Every waiver that took a finding, or a part of one.
    used: frozenset[Waiver]
    #: Released ids that cover more than they should, with the ids to use instead.
    warnings: tuple[str, ...]


class Policy(msgspec.Struct, frozen=True, rename="kebab", forbid_unknown_fields=True):
    """By default every finding fails."""

    fail_on: Literal["any", "major", "cost", "results", "never"] = "any"
    #: A measure, and the change in it that is too small to fail: 4096, "4 KiB" or "0.5%".
    thresholds: Dict[str, Union[int, float, str]] = {}
    waivers: List[Waiver] = []

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> Policy:
        return convert_table(table, cls, "diff")

    def __post_init__(self) -> None:
        for name, limit in self.thresholds.items():
            if name.replace("-", "_") not in list(Measure):
                known = ", ".join(measure.replace("_", "-") for measure in Measure)
                raise HarnessError(f"no cost is called {name!r}: thresholds are for {known}")
            _parse_limit(limit)

    def judge(
        self, diff: Diff, *, case: str = "", compiler: str = "", version: str = ""
    ) -> Judgement:
        """`version` is that of the compiler which made `diff.after`."""
        compiler = compiler or diff.after.compiler
        waivers = [
            waiver
            for waiver in self.waivers
            if waiver.applies(case=case, compiler=compiler, version=version)
        ]
        failing, tolerated, waived = [], [], []
        remarks = {}
        covered: dict[Waiver, list[Finding]] = {}
        for finding in diff.findings:
            if covering := _covering(finding, waivers):
                waived.append((finding, covering[0]))
                remarks[finding.id] = f"waived: {covering[0].reason}"
                for waiver in covering:
                    covered.setdefault(waiver, []).append(finding)
            elif not self._can_fail(finding):
                tolerated.append(finding)
            elif self._is_cheap(finding):
                tolerated.append(finding)
                remarks[finding.id] = "within the thresholds"
            else:
                failing.append(finding)
        warnings = tuple(filter(None, map(_too_wide, covered, covered.values())))
        return Judgement(
            tuple(failing), tuple(tolerated), tuple(waived), remarks, frozenset(covered), warnings
        )

    def _can_fail(self, finding: Finding) -> bool:
        is_major, changes_results = finding.severity == Severity.MAJOR, finding.risk == Risk.RESULTS
        return {
            "any": True,
            "major": is_major,
            "cost": changes_results or (is_major and finding.risk == Risk.COST),
            "results": changes_results,
            "never": False,
        }[self.fail_on]

    def _is_cheap(self, finding: Finding) -> bool:
        if self.fail_on in ("cost", "results"):
            priced = bool(finding.costs) and finding.risk != Risk.RESULTS
        else:
            priced = bool(finding.costs) and finding.kind not in _NEVER_CHEAP
        return priced and all(map(self.is_small, finding.costs))

    def is_small(self, cost: Cost) -> bool:
        """A saving is measured as a rise is: either is a change to be looked at."""
        for name, limit in self.thresholds.items():
            if name.replace("-", "_") == cost.measure:
                amount, is_share = _parse_limit(limit)
                return (cost.share if is_share else abs(cost.change)) <= amount
        return False


def waiver_text(findings: Iterable[Finding]) -> str:
    """A waiver for each risk to results among the findings, to paste. Empty if there is none."""
    waivers = [
        f'[[tool.ir-harness.diff.waivers]]\nfinding = "{finding.id}"\nreason = ""'
        for finding in findings
        if finding.risk == Risk.RESULTS
    ]
    heading = (
        "To waive a risk to results at these places alone, add to pyproject.toml, with a reason:"
    )
    return "\n".join([heading, *waivers[:_WAIVERS_SHOWN]]) if waivers else ""


def _covering(finding: Finding, waivers: list[Waiver]) -> list[Waiver]:
    """A waiver of the finding, or else one for each finding that the first release made of it."""
    for needed, parts in (((finding,), (finding,)), (finding.failing_parts, finding.released)):
        found = {p: next((waiver for waiver in waivers if waiver.covers(p)), None) for p in parts}
        if needed and all(found[part] for part in needed):
            return list(filter(None, found.values()))
    return []


def _too_wide(waiver: Waiver, findings: list[Finding]) -> str:
    if waiver.finding in ("", *(finding.id for finding in findings)):
        return ""
    if any(finding.risk == Risk.RESULTS for finding in findings):
        what = "a risk to results, wherever it occurs"
    elif len(findings) > 1:
        what = "several findings"
    else:
        return ""
    narrower = listed([f"{finding.id} ({finding.summary})" for finding in findings])
    return printable(f"The waiver of {waiver.finding} covers {what}. Narrower: {narrower}")


def _parse_limit(limit: float | str) -> tuple[float, bool]:
    """The amount, and whether it is a share of the total."""
    match = _LIMIT.fullmatch(str(limit).strip().replace("e+", "e"))
    if not match:
        raise HarnessError(f"the threshold {limit!r} is not like 4096, '4 KiB', '2G' or '0.5%'")
    number, unit = float(match[1]), match[2].lower()
    if unit == "%":
        return number / 100, True
    step = 1024 if unit.endswith("i") else 1000
    return number * step ** ("kmgt".index(unit[0]) + 1 if unit else 0), False


def _in_range(version: str, versions: str) -> bool:
    try:
        return Version(Version(version).base_version) in SpecifierSet(versions)
    except InvalidVersion:
        return False
