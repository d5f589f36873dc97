"""Baselines that no test asks for any more."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from harness.store.baselines import Baselines
from harness.store.entries import EntryStore, file_name
from harness.store.records import Entry, Outcome, TargetRecord
from harness.store.runs import Run


class Unused(NamedTuple):
    target: str
    store: EntryStore
    path: Path
    entry: Entry


def unused_baselines(run: Run, baselines: Baselines) -> list[Unused]:
    """The baselines of the run's targets that none of its tests asked for.

    A target can tell only if it was given every test, none failed and some ran to their end.
    Recordings answer only for cases with IR alone, since tests that need a device never run there.
    """
    manifest, results = run.manifest, run.results()
    if manifest.errors or manifest.shard or set(manifest.planned) - {r.test for r in results}:
        return []
    used = {file_name(case) for r in results for case in (*r.cases, *(c.case for c in r.checks))}
    unsure = {result.target for result in results if result.outcome.bad}
    ran = {result.target for result in results if result.ran_to_end}
    unused = {}
    for target in manifest.targets:
        if target.complete and target.name in ran - unsure:
            store = baselines.open_set(target.origin.baseline_set)
            paths = [path for path in store.paths() if path.parent.name not in used]
            if target.replayed:
                on_a_device = {path.parent for path in paths if path.stem != "ir"}
                paths = [path for path in paths if path.parent not in on_a_device]
            for path in (*paths, *_of_other_recipes(run, target, store)):
                entry = store.read(path)
                if entry.case.function:  # Otherwise a test, maybe elsewhere, compiles it by itself.
                    unused[path] = Unused(target.name, store, path, entry)
    return list(unused.values())


def prunable(run: Run, baselines: Baselines) -> list[Unused]:
    """Those that the run itself found. A baseline made since is unknown to it, not unused."""
    paths = run.manifest.unused
    if paths is None:  # Release 0.1 stored only the text.
        paths = re.findall(r"^unused baseline (\S+):", "\n".join(run.manifest.warnings), re.M)
    found = {baselines.folder / path for path in paths}
    return [unused for unused in unused_baselines(run, baselines) if unused.path in found]


def cut_short(run: Run, target: str) -> list[str]:
    """Tests that were skipped before their end. Run whole, they might use any baseline."""
    skipped = [r for r in run.results() if r.outcome == Outcome.SKIPPED and not r.ran_to_end]
    return [result.test for result in skipped if result.target in (target, "")]


def _of_other_recipes(run: Run, target: TargetRecord, store: EntryStore) -> list[Path]:
    """Numerics for this kind of device, of cases that now keep theirs under another key."""
    met = [run.captures(each.name) for each in run.manifest.targets]
    met.append(run.baselines(target.origin.baseline_set))
    keys = {path.parts[-2:] for each in met for path in each.paths("numerics")}
    ran = {path.parent.name for path in run.captures(target.name).paths("numerics")}
    return [
        path
        for path in store.paths(f"numerics-{target.origin.device}")
        if path.parent.name in ran and path.parts[-2:] not in keys
    ]
