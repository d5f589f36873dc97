"""What accepting a run's captures would do to the baselines."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Iterable, Iterator

from harness.enums import StrEnum
from harness.errors import CorruptFile, HarnessError
from harness.store.baselines import Baselines, summary_is_stale, write_summary
from harness.store.diffs import Stored, equivalent, stored_diff
from harness.store.entries import EntryStore
from harness.store.records import Entry, TargetRecord
from harness.store.runs import Run

if TYPE_CHECKING:
    from harness.diff import Diff

#: The kinds of check that use an IR baseline. A timing verdict names the IR's findings.
_ON_IR = ("ir", "timing")


class AcceptEffect(StrEnum):
    NEW = "new"
    CHANGED = "changed"
    #: The same IR, newly confirmed for the case's source or the compiler's build.
    RENEWED = "renewed"
    #: The same baseline, whose summary was missing or stale.
    REPAIRED = "repaired"
    UNCHANGED = "unchanged"

    @property
    def needs_reason(self) -> bool:
        return self in (AcceptEffect.NEW, AcceptEffect.CHANGED)


@dataclass(frozen=True)
class Proposal:
    """One captured entry, beside the baseline that it would become."""

    run: Run
    target: TargetRecord
    entry: Entry
    baselines: Baselines

    @property
    def captures(self) -> EntryStore:
        return self.run.captures(self.target.name)

    @property
    def captured(self) -> Stored:
        return self.captures, self.entry

    @property
    def store(self) -> EntryStore:
        return self.baselines.open_set(self.entry.origin.baseline_set)

    @property
    def path(self) -> Path:
        return self.store.path_of(self.entry)

    @cached_property
    def current(self) -> Entry | None:
        """A corrupt baseline counts as none, so that accepting can mend it."""
        try:
            entry = self.store.get(self.entry.case.id, self.entry.part, self.entry.variant)
            if entry and entry.blob:
                self.store.blob(entry)
        except CorruptFile:
            return None
        return entry

    @cached_property
    def diff(self) -> Diff | None:
        """Against the baseline that it would replace, else the one that the run tried it on."""
        if self.entry.part != "ir":
            return None
        nearest = Baselines(self.run.folder / "baselines").nearest(self.entry.origin)
        tried = map(self.run.baselines, filter(None, (self.target.against, nearest)))
        for store in [self.store] if self.current else tried:
            if before := self.current or store.get(self.entry.case.id):
                return stored_diff(self.run, (store, before), self.captured)
        return None

    @cached_property
    def effect(self) -> AcceptEffect:
        current, entry = self.current, self.entry
        if current is None:
            return AcceptEffect.NEW
        if not (current.has_content_of(entry) or (self.diff and _adds_nothing(self.diff))):
            return AcceptEffect.CHANGED
        if entry.part == "ir" and (
            current.case.source_digest != entry.case.source_digest
            or current.origin.details != entry.origin.details
            or (current.accepted and current.accepted.unverified)
        ):
            return AcceptEffect.RENEWED
        return (
            AcceptEffect.REPAIRED
            if summary_is_stale(self.store, current)
            else AcceptEffect.UNCHANGED
        )

    @property
    def outdated(self) -> bool:
        """The baseline is no longer the one that the run saw: someone has accepted another."""
        entry = self.entry
        seen = self.run.baselines(entry.origin.baseline_set).get(
            entry.case.id, entry.part, entry.variant
        )
        if not (self.current and self.effect is AcceptEffect.CHANGED):
            return False
        return not (seen and seen.has_content_of(self.current))

    def stage(self, staged: Baselines, reason: str) -> None:
        """Write what accepting this changes into a transaction's baselines."""
        entry, current = self.entry, self.current
        if self.effect.needs_reason:
            staged.accept(entry, self.captures, reason)
        elif current and self.effect is not AcceptEffect.UNCHANGED:
            write_summary(staged.open_set(entry.origin.baseline_set), current, self.store)
            if self.effect is AcceptEffect.RENEWED:
                staged.renew(current, entry.case, entry.origin)
            else:
                staged.open_set(entry.origin.baseline_set).put(current)


def gains(diff: Diff) -> bool:
    """The capture holds what its baseline lacks, such as settings, or other defaults."""
    return bool(diff.notes or diff.before.missing.keys() - diff.after.missing.keys())


def _adds_nothing(diff: Diff) -> bool:
    return diff.equal and not gains(diff)


def require_acceptable(chosen: Iterable[Proposal]) -> None:
    """Refuse another compiler's IR, two captures for one baseline, and undoing a newer accept."""
    first: dict[Path, Proposal] = {}
    for proposal in chosen:
        entry, other = proposal.entry, first.setdefault(proposal.path, proposal)
        replaces = proposal.effect.needs_reason
        # A model function may return any text as its IR.
        program = proposal.captures.program(entry) if replaces and entry.part == "ir" else None
        if program is not None and program.compiler != entry.origin.compiler:
            raise HarnessError(f"{entry.case.id} is not the IR of {entry.origin.compiler}")
        contested = replaces or other.effect.needs_reason
        if contested and not equivalent(other.captured, proposal.captured):
            raise HarnessError(
                f"{other.target.name} and {proposal.target.name} share the baseline of "
                f"{entry.case.id}, and differ. Choose one with --target"
            )
        if proposal.outdated:
            raise HarnessError(
                f"the baseline of {entry.case.id} has changed since this run. Run it again"
            )


def keep_replaceable(run: Run, baselines: Baselines) -> None:
    """Copy each baseline that a capture could replace, also where no test has read it.

    A baseline of which the run then has no copy is newer than the run.
    """
    for target in run.manifest.targets:
        name = target.origin.baseline_set
        store, copies = baselines.open_set(name), run.baselines(name)
        for captured in [] if target.replayed else run.captures(target.name).paths():
            place = captured.relative_to(captured.parents[1])
            if (store.folder / place).exists() and not (copies.folder / place).exists():
                with suppress(CorruptFile):  # Accepting may mend it.
                    copies.copy(store.read(store.folder / place), store)


def proposals(run: Run, baselines: Baselines, parts: Iterable[str]) -> Iterator[Proposal]:
    only_run = _compiled_only_to_be_run(run)
    for part in parts:
        for target in run.manifest.targets:
            for entry in run.captures(target.name).entries(part):
                proposal = Proposal(run, target, entry, baselines)
                if part != "ir" or (target.name, entry.case.id) not in only_run or proposal.current:
                    yield proposal


def _compiled_only_to_be_run(run: Run) -> set[tuple[str, str]]:
    """Targets and cases whose IR no test compares, so that a baseline of it would be clutter."""
    asked, structural = set(), set()
    for result in run.results():
        cases = {(result.target, case) for case in result.cases}
        asked |= cases
        structural |= cases if result.aspect == "structure" else set()
        structural |= {(result.target, c.case) for c in result.checks if c.kind in _ON_IR}
    return asked - structural
