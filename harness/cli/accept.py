from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Sequence

import click

from harness.cli.globs import fitting
from harness.cli.pruning import prune_baselines
from harness.errors import HarnessError
from harness.settings import find_settings
from harness.store import Baselines, Run
from harness.store.baselines import PARTS
from harness.store.proposals import Proposal, proposals, same_content
from harness.text import printable, suggestion


@click.command("accept")
@click.argument("folder", metavar="[RUN]", required=False, type=click.Path(path_type=Path))
@click.option("--reason", default="", help="Why this is right. Kept with each baseline.")
@click.option("--part", "parts", multiple=True, type=click.Choice(PARTS), help="ir by default.")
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
    chosen = _choose(list(proposals(run, baselines, parts or ("ir",))), targets, cases)
    if findings:
        chosen = _with_only(chosen, set(findings))
    changes = [proposal for proposal in chosen if proposal.effect != "unchanged"]
    _refuse_conflicts(chosen)
    for proposal in changes:
        proposal.require_sound()
    if not (reason.strip() or review or dry_run) and any(p.effect != "renewed" for p in changes):
        raise HarnessError("give a --reason, for whoever reads these baselines next")
    done: Counter[str] = Counter()
    for proposal in changes:
        if review and proposal.effect != "renewed":
            answer = _ask(proposal)
            if answer != "yes":
                if answer == "quit":
                    break
                continue
        if not dry_run:
            asks = review and proposal.effect != "renewed" and not reason.strip()
            proposal.accept(click.prompt("Reason") if asks else reason)
        done[proposal.effect] += 1
        click.echo(describe(proposal))
    done["unchanged"] = len(chosen) - len(changes)
    click.echo(tally(done) + " (a dry run: nothing was written)" * dry_run)


def describe(proposal: Proposal) -> str:
    entry = proposal.entry
    place = f"{entry.origin.baseline_set}/{entry.case.id}"
    return printable(f"{proposal.effect:8} {entry.part:8} {place}")


def tally(effects: Counter[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in effects.items() if count) or "No change"


def _choose(found: list[Proposal], targets: Sequence[str], cases: Sequence[str]) -> list[Proposal]:
    names = {proposal.target.name for proposal in found}
    for name in targets:
        if name not in names:
            raise HarnessError(f"the run has no such capture on {name!r}.{suggestion(name, names)}")
    found = [p for p in found if not targets or p.target.name in targets]
    ids = fitting({proposal.entry.case.id for proposal in found}, cases, "case in the run")
    found = [proposal for proposal in found if proposal.entry.case.id in ids]
    live = [proposal for proposal in found if not proposal.entry.replayed]
    if found and (not live or set(targets) - {proposal.target.name for proposal in live}):
        raise HarnessError(
            "those captures were replayed from recordings. Only live ones are accepted"
        )
    if not live:
        raise HarnessError("the run has no capture of that part")
    return live


def _with_only(found: list[Proposal], findings: set[str]) -> list[Proposal]:
    changes = [(p, {f.id for f in p.diff.findings}) for p in found if p.diff]
    seen = {finding for _, ids in changes for finding in ids}
    for finding in sorted(findings - seen):
        raise HarnessError(f"no case has the finding {finding!r}.{suggestion(finding, seen)}")
    for proposal, ids in changes:
        if ids & findings and (others := sorted(ids - findings)):
            click.echo(f"left     {proposal.entry.case.id}, which also has {', '.join(others)}")
    return [proposal for proposal, ids in changes if ids and ids <= findings]


def _refuse_conflicts(chosen: list[Proposal]) -> None:
    """Before anything is written."""
    first: dict[Path, Proposal] = {}
    for proposal in chosen:
        entry = proposal.entry
        rival = first.setdefault(proposal.shelf.path_of(entry), proposal)
        if {rival.effect, proposal.effect} & {"new", "changed"} and not same_content(
            rival.entry, entry
        ):
            raise HarnessError(
                f"{rival.target.name} and {proposal.target.name} share the baseline of "
                f"{entry.case.id}, and differ. Choose one with --target"
            )
        if proposal.overtaken:
            raise HarnessError(
                f"the baseline of {entry.case.id} has changed since this run. Run it again"
            )


def _ask(proposal: Proposal) -> str:
    from harness.report.diff_text import terminal

    click.secho(f"\n{describe(proposal)}", bold=True)
    if proposal.diff:
        click.echo(terminal(proposal.diff, colour=True))
    for result in proposal.run.results() if proposal.entry.part != "ir" else ():
        for check in result.checks:
            about = (result.target, check.case, check.kind)
            if about == (proposal.target.name, proposal.entry.case.id, proposal.entry.part):
                click.echo(printable(f"{check.status}: {check.summary}"))
    answers = {"y": "yes", "n": "no", "q": "quit"}
    choices = click.Choice(list(answers), case_sensitive=False)
    return answers[click.prompt("Accept? Yes, no or quit", type=choices)]
