"""Accepted entries, in one set for each compiler, version and device architecture."""

from __future__ import annotations

import re
from datetime import datetime, timezone
from pathlib import Path
from typing import Iterator, NamedTuple

import msgspec

from harness.errors import HarnessError
from harness.store.entries import EntryStore
from harness.store.files import write_text
from harness.store.records import Acceptance, Case, Entry, Origin
from harness.text import suggestion

PARTS = ("ir", "numerics", "timing")
_SET_NAME = re.compile(r"([a-z]+)-(\d+(?:\.\d+)*)-(\w+)")


class SetName(NamedTuple):
    compiler: str
    version: str
    architecture: str

    @classmethod
    def parse(cls, name: str) -> SetName | None:
        match = _SET_NAME.fullmatch(name)
        return cls(*match.groups()) if match else None

    def __str__(self) -> str:
        return "-".join(self)


def version_key(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


class Baselines:
    """A folder of sets. Commands change it only through `harness.store.transaction`."""

    def __init__(self, folder: Path) -> None:
        self.folder = Path(folder)

    def open_set(self, name: str) -> EntryStore:
        return EntryStore(self.folder / name)

    def sets(self) -> list[str]:
        return list(map(str, self.set_names()))

    def nearest(self, origin: Origin) -> str | None:
        """The set to show a version that has none: the latest before it, else the first after."""
        names = [name for name in self.set_names() if name.compiler == origin.compiler]
        names = [name for name in names if name.architecture == origin.architecture] or names
        earlier = [n for n in names if version_key(n.version) <= version_key(origin.version)]
        return str(earlier[-1] if earlier else names[0]) if names else None

    def against(self, origin: Origin, wanted: str) -> str | None:
        """The set that a version or a set's name means. None if it is another compiler's."""
        names = [name for name in self.set_names() if wanted in (str(name), name.version)]
        if not names:
            known = self.sets()
            raise HarnessError(
                f"there are no baselines for {wanted!r} in {self.folder}, which has "
                f"{', '.join(known) or 'none'}.{suggestion(wanted, known)}"
            )
        names = [name for name in names if name.compiler == origin.compiler]
        names.sort(key=lambda name: name.architecture != origin.architecture)
        return str(names[0]) if names else None

    def accept(self, entry: Entry, source: EntryStore, reason: str) -> Entry:
        if entry.replayed:
            raise HarnessError(f"{entry.case.id} was replayed from a recording, not compiled")
        if not reason.strip():
            raise HarnessError("accepting needs a reason, for whoever reads the baseline next")
        today = datetime.now(timezone.utc).date().isoformat()
        # Compile times differ on every run, and would clutter each pull request.
        data = {k: v for k, v in entry.data.items() if (entry.part, k) != ("ir", "compile_seconds")}
        entry = msgspec.structs.replace(entry, accepted=Acceptance(reason, today), data=data)
        store = self.open_set(entry.origin.baseline_set)
        write_summary(store, entry, source)
        return store.copy(entry, source)

    def renew(self, entry: Entry, case: Case, origin: Origin, *, unverified: str = "") -> Entry:
        """Tie a baseline to its case's present source, after an equal compile or on trust."""
        accepted = entry.accepted or Acceptance("", "")
        renewed = msgspec.structs.replace(
            entry,
            case=case,
            origin=origin,
            accepted=msgspec.structs.replace(accepted, unverified=unverified),
        )
        return self.open_set(entry.origin.baseline_set).put(renewed)

    def leftovers(self) -> Iterator[Path]:
        for folder in self.folder.glob("*"):
            if SetName.parse(folder.name):
                yield from EntryStore(folder).leftovers()

    def set_names(self) -> list[SetName]:
        """Of the sets that hold any IR, oldest version first."""
        folders = [folder for folder in self.folder.glob("*") if any(folder.glob("*/ir.json"))]
        names = filter(None, (SetName.parse(folder.name) for folder in folders))
        return sorted(names, key=lambda n: (n.compiler, version_key(n.version), n.architecture))


def summary_is_stale(store: EntryStore, entry: Entry) -> bool:
    """Whether the `.txt` file beside a baseline is missing, or is another baseline's."""
    path = store.path_of(entry).with_suffix(".txt")
    found = path.read_text("utf-8-sig", errors="replace") if path.exists() else ""
    return found.split() != _summary(entry, store).split()  # Editors and git change white space.


def write_summary(store: EntryStore, entry: Entry, source: EntryStore) -> None:
    """`source` holds the entry's blob."""
    write_text(store.path_of(entry).with_suffix(".txt"), _summary(entry, source))


def _summary(entry: Entry, source: EntryStore) -> str:
    if entry.part != "ir":
        return f"{entry.data.get('summary', entry.part)}".rstrip() + "\n"
    from harness.ir.summary import summary

    return summary(source.program(entry))
