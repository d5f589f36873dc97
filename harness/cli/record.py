from __future__ import annotations

from typing import Sequence

import click
import msgspec

from harness.cli.accept import list_changes, tally
from harness.cli.run import PassesToPytest, run_cases
from harness.errors import HarnessError
from harness.runner import Target, resolve_targets
from harness.settings import Settings, find_settings
from harness.store import Baselines, Run, identify
from harness.store.proposals import AcceptEffect, proposals, require_acceptable
from harness.store.transaction import transaction
from harness.text import printable


@click.command("record", cls=PassesToPytest)
@click.option("--target", "names", multiple=True, metavar="NAME", help="A live target. Repeats.")
@click.option("--reason", default="", help="Needed to replace a recording whose IR has changed.")
@click.option(
    "--unverified",
    is_flag=True,
    help="Compile nothing: hold a recorded target's stale recordings to be current, on --reason.",
)
@click.argument("pytest_arguments", nargs=-1, type=click.UNPROCESSED)
def command(
    names: tuple[str, ...], reason: str, unverified: bool, pytest_arguments: tuple[str, ...]
) -> None:
    """Compile the cases, make the recordings that are missing, and renew those that are equal.

    Any other argument goes to pytest.
    """
    settings = find_settings()
    targets = resolve_targets(settings, names)
    if unverified:
        if not (names and reason.strip()) or pytest_arguments:
            raise HarnessError("--unverified takes a recorded --target and a --reason, no more")
        _renew_on_trust(settings, targets, reason)
        return
    live = tuple(target.name for target in targets if not target.replayed)
    if not live or (names and len(live) < len(targets)):
        raise HarnessError("recording needs a live target: see `harness doctor`")
    run = run_cases(settings, pytest_arguments, target=live, full=True, structure_only=True)
    raise SystemExit(_record(run, Baselines(settings.baselines_folder), reason))


def _record(run: Run, baselines: Baselines, reason: str) -> int:
    with transaction(baselines, click.echo) as change:
        found = list(proposals(run, baselines, ["ir"]))
        left = [p for p in found if p.effect is AcceptEffect.CHANGED and not reason.strip()]
        chosen = [p for p in found if p.effect is not AcceptEffect.CHANGED or reason.strip()]
        require_acceptable(chosen)
        for proposal in chosen:
            proposal.stage(change.staged, reason.strip() or "First recording")
    done = list_changes(chosen)
    done["changed and left: replace with --reason"] = list_changes(left)[AcceptEffect.CHANGED]
    captured = {(proposal.target.name, proposal.entry.case.id) for proposal in found}
    troubled = [result for result in run.results() if result.outcome.bad]
    missing = {(result.target, case) for result in troubled for case in result.cases} - captured
    done["did not compile"] = len(missing)
    click.echo(tally(done))
    if left:
        return 1
    return 2 if missing or run.manifest.errors or not captured else 0


def _renew_on_trust(settings: Settings, targets: Sequence[Target], reason: str) -> None:
    baselines = Baselines(settings.baselines_folder)
    if live := [target.name for target in targets if not target.replayed]:
        raise HarnessError(f"{live[0]} is live, so it can verify: leave out --unverified")
    renewed = 0
    with transaction(baselines, click.echo) as change:
        for name in (target.recordings for target in targets):
            for entry in baselines.open_set(name).entries("ir"):
                if not entry.case.function:
                    continue
                try:
                    now = identify(settings.root, entry.case.function, entry.case.parameters)
                except HarnessError as error:
                    click.echo(printable(f"left     {name}/{entry.case.id}: {error}"))
                    continue
                if now.source_digest != entry.case.source_digest:
                    case = msgspec.structs.replace(entry.case, source_digest=now.source_digest)
                    change.staged.renew(entry, case, entry.origin, unverified=reason)
                    renewed += 1
    click.echo(f"{renewed} renewed, and marked unverified")
