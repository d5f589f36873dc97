"""What the two arguments of `harness diff` hold, lined up case by case."""

from __future__ import annotations

import re
from functools import partial
from pathlib import Path
from typing import Callable, Dict, NamedTuple

from harness.dialects import load
from harness.errors import HarnessError
from harness.ir import Program
from harness.store import stores_in
from harness.store.entries import EntryStore
from harness.store.loading import read_program
from harness.store.records import Entry
from harness.store.runs import MANIFEST

_STORED_IR = "ir.*.json.gz"
_IR_SUFFIX = re.compile(r"\.json(\.gz)?$")


class CaseSource(NamedTuple):
    """How to read one side's program, and what is known of it unread."""

    read: Callable[[], Program]
    case: str = ""
    compiler: str = ""
    version: str = ""
    #: Of a stored capture. A loose file has none.
    sha256: str = ""


class PairedCases(NamedTuple):
    #: Two files are one case, with no name.
    cases: dict[str, tuple[CaseSource, CaseSource]]
    only_before: list[str]
    only_after: list[str]


_Cases = Dict[str, CaseSource]


def pair_up(before: str, after: str) -> PairedCases:
    if before == after == "-":
        raise HarnessError("only one side can be read from standard input")
    many = [_holds_many(argument) for argument in (before, after)]
    if not any(many):
        return PairedCases({"": (_one(before), _one(after))}, [], [])
    if not all(many):
        folder, other = (before, after) if many[0] else (after, before)
        if other != "-" and not Path(other).exists():
            raise HarnessError(f"{other}: no such file or folder")
        raise HarnessError(f"{folder} is a folder of cases, but {other} is one program")
    olds, news = _targets(Path(before)), _targets(Path(after))
    matches = _match_targets(olds, news)
    sides = PairedCases({}, [], [])
    for old, new in matches:
        label = f"{new if len(news) > 1 else old}: " if max(len(olds), len(news)) > 1 else ""
        was, now = olds[old], news[new]
        sides.cases.update((label + case, (was[case], now[case])) for case in was if case in now)
        sides.only_before.extend(label + case for case in was if case not in now)
        sides.only_after.extend(label + case for case in now if case not in was)
    for side, (targets, lone) in enumerate(((olds, sides.only_before), (news, sides.only_after))):
        for target in sorted(set(targets) - {match[side] for match in matches}):
            lone.extend(f"{target}: {case}" for case in targets[target])
    if not sides.cases:
        raise HarnessError(f"{before} and {after} have no case in common")
    return sides


def programs_in(argument: str) -> dict[str, Callable[[], Program]]:
    """A reader for each case of a set, a folder or a run of one target. One program has no name."""
    if not Path(argument).exists():
        raise HarnessError(f"{argument}: no such file, folder or target")
    if not _holds_many(argument):
        return {"": _one(argument).read}
    targets = _targets(Path(argument))
    if len(targets) != 1:
        raise HarnessError(f"{argument} has {len(targets)} targets. Name a folder in its captures/")
    return {case: source.read for cases in targets.values() for case, source in cases.items()}


def _holds_many(argument: str) -> bool:
    return Path(argument).is_dir() and not any(Path(argument).glob(_STORED_IR))


def _one(argument: str) -> CaseSource:
    path = Path(argument)
    folder = (path.parent if path.name == "ir.json" else path).resolve()
    if folder.is_dir() and any(folder.glob(_STORED_IR)):
        store = EntryStore(folder.parent)
        return _stored(store, store.read(folder / "ir.json"))
    return CaseSource(partial(read_program, argument))


def _stored(store: EntryStore, entry: Entry) -> CaseSource:
    read, origin = partial(store.program, entry), entry.origin
    return CaseSource(read, entry.case.id, origin.compiler, origin.version, entry.sha256)


def _targets(folder: Path) -> dict[str, _Cases]:
    if not (folder / MANIFEST).is_file() and not any(folder.rglob(_STORED_IR)):
        files = sorted(path for path in folder.rglob("*.json*") if _IR_SUFFIX.search(path.name))
        if not files:
            raise HarnessError(f"{folder} is not a run or a set of baselines, and has no IR files")
        cases: _Cases = {}
        for path in files:
            name = _IR_SUFFIX.sub("", path.relative_to(folder).as_posix())
            if name in cases:
                raise HarnessError(f"{folder} has both {name}.json and {name}.json.gz")
            cases[name] = CaseSource(partial(load, path), name)
        return {"": cases}
    return {
        target: {entry.case.id: _stored(store, entry) for entry in store.entries("ir")}
        for target, store in stores_in(folder).items()
    }


def _match_targets(olds: dict[str, _Cases], news: dict[str, _Cases]) -> list[tuple[str, str]]:
    """A lone target meets each of its compiler's. Else they go by name, version or compiler."""
    if len(olds) == 1 == len(news):
        return [(*olds, *news)]  # type: ignore[list-item]

    def origin(cases: _Cases) -> tuple[str, str]:
        return next(((side.compiler, side.version) for side in cases.values()), ("", ""))

    kin = [(o, n) for o in olds for n in news if origin(olds[o])[0] == origin(news[n])[0]]
    if 1 in (len(olds), len(news)):
        return kin
    matches: list[tuple[str, str]] = []
    for old, new in sorted(
        kin, key=lambda m: (m[0] != m[1], origin(olds[m[0]]) != origin(news[m[1]]))
    ):
        if all(old != taken[0] and new != taken[1] for taken in matches):
            matches.append((old, new))
    return sorted(matches)
