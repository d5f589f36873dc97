"""`harness accept --prune`."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Sequence

import click

from harness.cli.globs import matching
from harness.errors import HarnessError
from harness.store import Baselines, Run
from harness.store.transaction import transaction
from harness.store.unused import Unused, cut_short, prunable
from harness.text import plural, printable, suggestion


def prune_baselines(
    run: Run,
    baselines: Baselines,
    parts: Sequence[str],
    targets: Sequence[str],
    cases: Sequence[str],
    *,
    dry_run: bool,
) -> None:
    if not any(target.complete for target in run.manifest.targets):
        raise HarnessError("only a run of every case can tell what is unused: use `run --full`")
    names = [target.name for target in run.manifest.targets]
    for name in sorted(set(targets) - set(names)):
        raise HarnessError(f"the run has no target {name!r}.{suggestion(name, names)}")
    with nullcontext() if dry_run else transaction(baselines, click.echo) as change:
        chosen = [
            unused
            for unused in prunable(run, baselines)
            if unused.entry.part in parts and unused.target in (targets or names)
        ]
        gone = {record.parent.name for record in change.finished} if change else set()
        ids = matching({unused.entry.case.id for unused in chosen} | gone, cases, "unused baseline")
        chosen = [unused for unused in chosen if unused.entry.case.id in ids]
        if change:
            if not cases:
                _require_no_skips(run, chosen)
            change.removed += [unused.path for unused in chosen]
    for unused in chosen:
        click.echo(printable(f"unused   {unused.path.relative_to(baselines.folder)}"))
    click.echo(f"{plural(len(chosen), 'baseline')} {'would be ' * dry_run}removed")


def _require_no_skips(run: Run, chosen: list[Unused]) -> None:
    for target in dict.fromkeys(unused.target for unused in chosen):
        if skipped := cut_short(run, target):
            raise HarnessError(
                f"{target} skipped {plural(len(skipped), 'test')}, such as {skipped[0]}, which "
                "may need a baseline that looks unused. See --dry-run, then choose with --case"
            )
