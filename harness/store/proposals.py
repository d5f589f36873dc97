"""What accepting a run's captures would do to the baselines."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Iterable, Iterator

from harness.errors import CorruptFile, HarnessError
from harness.store.baselines import Baselines
from harness.store.records import Entry, TargetRecord
from harness.store.runs import Run
from harness.store.shelf import Shelf

if TYPE_CHECKING:
    from harness.diff import Diff

#: The kinds of check that use an IR baseline. A timing verdict names the IR's findings.
_ON_IR = ("ir", "timing")


@dataclass(frozen=True)
class Proposal:
    """One captured entry, beside the baseline that it would become."""

    run: Run
    target: TargetRecord
    entry: Entry
    baselines: Baselines

    @property
    def captures(self) -> Shelf:
        return self.run.captures(self.target.name)

    @property
    def shelf(self) -> Shelf:
        return self.baselines.shelf(self.entry.origin.baseline_set)

    @cached_property
    def current(self) -> Entry | None:
        """A corrupt baseline counts as none, so that accepting can mend it."""
        try:
            entry = self.shelf.get(self.entry.case.id, self.entry.part, self.entry.variant)
            if entry and entry.blob:
                self.shelf.blob(entry)
        except CorruptFile:
            return None
        return entry

    @cached_property
    def diff(self) -> Diff | None:
        """Against the baseline that it would replace, else the one that the run tried it on."""
        from harness.diff import compare

        if self.entry.part != "ir":
            return None
        nearest = Baselines(self.run.folder / "baselines").nearest(self.entry.origin)
        tried = map(self.run.baselines, filter(None, (self.target.against, nearest)))
        for shelf in [self.shelf] if self.current else tried:
            if before := self.current or shelf.get(self.entry.case.id):
                return compare(shelf.program(before), self.captures.program(self.entry))
        return None

    @cached_property
    def effect(self) -> str:
        """One of "new", "changed", "renewed" (the same IR, newly confirmed) and "unchanged"."""
        current, entry = self.current, self.entry
        if current is None:
            return "new"
        if entry.part != "ir":
            return "unchanged" if same_content(current, entry) else "changed"
        if current.sha256 != entry.sha256 and not (self.diff and self.diff.equal):
            return "changed"
        confirmed = (
            current.case.source_digest == entry.case.source_digest
            and current.origin.details == entry.origin.details
            and not (current.accepted and current.accepted.unverified)
        )
        return "unchanged" if confirmed else "renewed"

    @property
    def overtaken(self) -> bool:
        """The baseline is no longer the one that the run saw: someone has accepted another."""
        entry = self.entry
        seen = self.run.baselines(entry.origin.baseline_set).get(
            entry.case.id, entry.part, entry.variant
        )
        if not (self.current and self.effect == "changed"):
            return False
        return not (seen and same_content(seen, self.current))

    def require_sound(self) -> None:
        """A model function may return any text as its IR."""
        entry = self.entry
        if entry.part == "ir" and self.captures.program(entry).compiler != entry.origin.compiler:
            raise HarnessError(f"{entry.case.id} is not the IR of {entry.origin.compiler}")

    def accept(self, reason: str) -> None:
        if self.effect == "renewed" and self.current:
            self.baselines.renew(self.current, self.entry.case, self.entry.origin)
        elif self.effect != "unchanged":
            self.require_sound()
            self.baselines.accept(self.entry, self.captures, reason)


def same_content(first: Entry, second: Entry) -> bool:
    """An IR entry's data is only how long it took to compile."""
    return first.sha256 == second.sha256 and (first.part == "ir" or first.data == second.data)


def keep_replaceable(run: Run, baselines: Baselines) -> None:
    """Copy each baseline that a capture could replace, also where no test has read it.

    A baseline of which the run then has no copy is newer than the run.
    """
    for target in run.manifest.targets:
        name = target.origin.baseline_set
        shelf, copies = baselines.shelf(name), run.baselines(name)
        for captured in [] if target.replayed else run.captures(target.name).paths():
            place = captured.relative_to(captured.parents[1])
            if (shelf.folder / place).exists() and not (copies.folder / place).exists():
                with suppress(CorruptFile):  # Accepting may mend it.
                    copies.copy(shelf.read(shelf.folder / place), shelf)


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
