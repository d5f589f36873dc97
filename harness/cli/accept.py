from __future__ import annotations

from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import Callable, Sequence

import click

from harness.cli.globs import matching
from harness.cli.pruning import prune_baselines
from harness.errors import HarnessError
from harness.ir.dialect import Risk
from harness.report.commands import PLACEHOLDER
from harness.settings import find_settings
from harness.store import Baselines, Run
from harness.store.baselines import PARTS
from harness.store.proposals import AcceptEffect, Proposal, proposals, require_acceptable
from harness.store.transaction import transaction
from harness.text import printable, suggestion


@click.command("accept")
@click.argument("folder", metavar="[RUN]", required=False, type=click.Path(path_type=Path))
@click.option("--reason", default="", help="Why this is right. Kept with each baseline.")
@click.option(
    "--part", "parts", multiple=True, type=click.Choice(PARTS), help="Default: ir; all for --prune."
)
@click.option("--target", "targets", multiple=True, metavar="NAME", help="Only this target.")
@click.option("--case", "cases", multiple=True, metavar="GLOB", help="Only these cases.")
@click.option(
    "--finding", "findings", multiple=True, metavar="ID", help="Only cases with no other change."
)
@click.option("--review", is_flag=True, help="Show each change, and ask.")
@click.option("--dry-run", is_flag=True, help="Only say what would change.")
@click.option("--prune", is_flag=True, help="Instead, remove the baselines that no test used.")
def command(
    folder: Path | None,
    reason: str,
    parts: tuple[str, ...],
    targets: tuple[str, ...],
    cases: tuple[str, ...],
    findings: tuple[str, ...],
    review: bool,
    dry_run: bool,
    prune: bool,
) -> None:
    """Make a finished run's captures the baselines, with no recompile.

    RUN is the latest run by default. Options that choose can repeat.
    """
    if _is_placeholder(reason):
        if not (review or dry_run):
            raise HarnessError(f"write your own reason in place of {PLACEHOLDER!r}")
        reason = ""
    settings = find_settings()
    run = Run((folder or settings.reports_folder / "latest").resolve())
    baselines = Baselines(settings.baselines_folder)
    if not run.manifest.finished:
        raise HarnessError(f"{run.folder} has not finished. Let it end, or resume it")
    if prune:
        if findings or review:
            raise HarnessError("--prune takes neither --finding nor --review. Try --dry-run")
        prune_baselines(run, baselines, parts or PARTS, targets, cases, dry_run=dry_run)
        return

    def choose(say: Callable[[str], object], finished: Sequence[Path] = ()) -> list[Proposal]:
        chosen = _choose(list(proposals(run, baselines, parts or ("ir",))), targets, cases)
        if findings:
            rerun = not {proposal.path for proposal in chosen}.isdisjoint(finished)
            chosen = _with_only(chosen, set(findings), say, must_exist=not rerun)
        require_acceptable(chosen)
        return chosen

    # Asked before the lock is taken, so that a prompt left open holds up nobody.
    reviewed = _review(choose(lambda _: None), reason, dry_run) if review else None
    with nullcontext() if dry_run else transaction(baselines, click.echo) as change:
        chosen = choose(click.echo, change.finished if change else ())
        if reviewed is not None:
            chosen = [p for p in chosen if p.path in reviewed or not p.effect.needs_reason]
        elif not (reason.strip() or dry_run) and any(p.effect.needs_reason for p in chosen):
            raise HarnessError("give a --reason, for whoever reads these baselines next")
        if change:
            for proposal in chosen:
                proposal.stage(change.staged, (reviewed or {}).get(proposal.path, reason))
    click.echo(tally(list_changes(chosen)) + " (a dry run: nothing was written)" * dry_run)


def list_changes(chosen: Sequence[Proposal]) -> Counter[str]:
    """Print a line for each change, and count the proposals by effect."""
    for proposal in chosen:
        if proposal.effect is not AcceptEffect.UNCHANGED:
            click.echo(describe(proposal))
    return Counter(sorted((p.effect for p in chosen), key=list(AcceptEffect).index))


def describe(proposal: Proposal) -> str:
    entry = proposal.entry
    place = f"{entry.origin.baseline_set}/{entry.case.id}"
    return printable(f"{proposal.effect:8} {entry.part:8} {place}")


def tally(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.items() if count) or "No change"


def _choose(found: list[Proposal], targets: Sequence[str], cases: Sequence[str]) -> list[Proposal]:
    names = {proposal.target.name for proposal in found}
    for name in targets:
        if name not in names:
            raise HarnessError(f"the run has no such capture on {name!r}.{suggestion(name, names)}")
    found = [p for p in found if not targets or p.target.name in targets]
    ids = matching({proposal.entry.case.id for proposal in found}, cases, "case in the run")
    found = [proposal for proposal in found if proposal.entry.case.id in ids]
    live = [proposal for proposal in found if not proposal.entry.replayed]
    if found and (not live or set(targets) - {proposal.target.name for proposal in live}):
        raise HarnessError(
            "those captures were replayed from recordings. Only live ones are accepted"
        )
    if not live:
        raise HarnessError("the run has no capture of that part")
    return live


def _with_only(
    found: list[Proposal], findings: set[str], say: Callable[[str], object], *, must_exist: bool
) -> list[Proposal]:
    changes = [(proposal, proposal.diff.findings) for proposal in found if proposal.diff]
    every = [finding for _, own in changes for finding in own]
    seen = {f.id for f in every} | {each.id for f in every for each in f.released}
    for unknown in sorted(findings - seen) if must_exist else ():
        raise HarnessError(f"no case has the finding {unknown!r}.{suggestion(unknown, seen)}")
    chosen = []
    for proposal, own in changes:
        others = [finding.id for finding in own if not finding.is_named_by(findings)]
        # A released id stands for any place, so it could take a broken model unseen.
        risky = [f.id for f in own if f.risk == Risk.RESULTS and f.id not in (*findings, *others)]
        case = proposal.entry.case.id
        if own and not others:
            chosen.append(proposal)
            if risky:
                say(f"warning  {case} has a risk to results, whose own id is {', '.join(risky)}")
        elif len(others) < len(own):
            say(f"left     {case}, which also has {', '.join(sorted(others))}")
    return chosen


def _review(chosen: list[Proposal], reason: str, dry_run: bool) -> dict[Path, str]:
    """The baselines that the user agrees to write, each with its reason."""
    reasons = {}
    for proposal in chosen:
        if proposal.effect.needs_reason:
            _show(proposal)
            choices = click.Choice(["y", "n", "q"], case_sensitive=False)
            answer = click.prompt("Accept? Yes, no or quit", type=choices)
            if answer == "q":
                break
            if answer == "y":
                given = reason.strip() or dry_run
                reasons[proposal.path] = reason if given else _ask_for_reason()
    return reasons


def _ask_for_reason() -> str:
    while not (reason := click.prompt("Reason")).strip() or _is_placeholder(reason):
        pass
    return reason


def _is_placeholder(reason: str) -> bool:
    return reason.strip(" '\"").upper() == PLACEHOLDER


def _show(proposal: Proposal) -> None:
    from harness.report.diff_text import terminal

    click.secho(f"\n{describe(proposal)}", bold=True)
    if proposal.diff:
        click.echo(terminal(proposal.diff, colour=True))
    for result in proposal.run.results() if proposal.entry.part != "ir" else ():
        for check in result.checks:
            about = (result.target, check.case, check.kind)
            if about == (proposal.target.name, proposal.entry.case.id, proposal.entry.part):
                click.echo(printable(f"{check.status}: {check.summary}"))
