"""The versions to search: commits, or an ordered list of targets or of recordings."""

from __future__ import annotations

from pathlib import Path
from typing import Collection, Sequence

from harness.errors import HarnessError
from harness.settings import Settings
from harness.store.git import DEEPEN, Repository


class Range:
    """Versions by name, from the good end to the bad."""

    def __init__(self, names: Sequence[str]) -> None:
        if len(set(names)) < max(len(names), 2):
            raise HarnessError(f"bisect needs two or more different versions, not {list(names)}")
        self.names, self.good, self.bad = list(names), names[0], names[-1]

    def suspects(self, bad: str, good: Collection[str]) -> list[str]:
        """Those that may be the first bad one, `bad` among them. The first halves them best."""
        low, high = max(map(self.names.index, good)), self.names.index(bad)
        order = sorted(range(low + 1, high + 1), key=lambda index: abs(2 * index - low - high))
        return [self.names[index] for index in order]

    def before(self, version: str) -> str:
        return self.names[self.names.index(version) - 1]

    def label(self, version: str) -> str:
        return version

    def title(self, version: str) -> str:
        return version


class Commits(Range):
    """All that the bad end has and the good end lacks, merged branches included."""

    def __init__(self, good: str, bad: str, settings: Settings) -> None:
        self.repository = repository = Repository.find(settings.root)
        super().__init__([repository.resolve(good), repository.resolve(bad)])
        if not repository.is_ancestor(self.good, self.bad):
            swapped = repository.is_ancestor(self.bad, self.good)
            hint = DEEPEN if repository.shallow else "`git merge-base` gives one that is"
            hint = "The good end comes first" if swapped else hint
            raise HarnessError(f"{good} is not an ancestor of {bad}. {hint}")

    def suspects(self, bad: str, good: Collection[str]) -> list[str]:
        return self.repository.suspects(bad, good)

    def before(self, version: str) -> str:
        return self.repository.parents(version)[0]

    def label(self, version: str) -> str:
        return version[:7]

    def title(self, version: str) -> str:
        return self.repository.describe(version)

    def root(self, version: str, work: Path) -> Path:
        return self.repository.checkout(version, work / "checkouts")

    def changed(self, first: str, second: str) -> tuple[Path, ...]:
        return tuple(self.repository.changed(first, second))
