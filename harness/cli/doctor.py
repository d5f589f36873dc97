from __future__ import annotations

import os
import platform
import shutil
import sys
import tempfile
from itertools import chain
from pathlib import Path
from typing import Iterator, Sequence, Tuple

import click

from harness import __version__
from harness.diff.policy import Policy
from harness.errors import HarnessError
from harness.query.health import ignored_rules
from harness.runner import Runner, Target, resolve_targets
from harness.runner.leases import BUDGET_VARIABLE, Leases, ipu_budget
from harness.runner.targets import default_names, known_targets
from harness.settings import Settings, find_settings
from harness.store import Baselines, Manifest, Origin, Run
from harness.text import plural, printable, size

#: "ok", "note" or "wrong", and what was found. Later lines of it are details.
Line = Tuple[str, str]
_LITTLE_ROOM = 1 << 30


@click.command("doctor")
@click.option("--target", "names", multiple=True, metavar="NAME", help="Only this one. Repeats.")
def command(names: tuple[str, ...]) -> None:
    """Say which targets were found, and what is wrong with them or with the project.

    Starts each live target's Python, but compiles nothing and attaches to no IPU. Exits 1 if
    anything is wrong.
    """
    settings = find_settings()
    click.echo(f"ir-harness {__version__}, Python {platform.python_version()} ({sys.executable})")
    wrong = 0
    for verdict, text in chain(_project(settings), _targets(settings, names)):
        first, *rest = map(printable, text.splitlines())
        colour = {"ok": "green", "note": "yellow", "wrong": "red"}[verdict]
        click.echo("\n        ".join([f"{click.style(f'{verdict:<6}', fg=colour)}{first}", *rest]))
        wrong += verdict == "wrong"
    click.echo(f"{plural(wrong, 'problem')}." if wrong else "Nothing is wrong.")
    raise SystemExit(1 if wrong else 0)


def _project(settings: Settings) -> Iterator[Line]:
    cases = settings.root / settings.cases
    if cases.exists():
        yield "ok", f"cases: {cases}"
    else:
        yield "wrong", f"cases: {cases} does not exist. `harness init` starts a project"
    try:
        Policy.from_table(settings.diff)
        ignored_rules(settings.health)
    except HarnessError as error:
        yield "wrong", str(error)
    baselines = Baselines(settings.baselines_folder)
    for name in baselines.sets():
        shelf = baselines.shelf(name)
        try:
            entries = shelf.entries()
            for entry in entries:
                if entry.blob:
                    shelf.blob(entry)  # Checks its digest.
            yield "ok", f"baselines {name}: {plural(len(entries), 'entry', 'entries')}, intact"
        except HarnessError as error:
            yield "wrong", f"baselines {name}: {error}"
    reports = settings.reports_folder
    existing = next(path for path in (reports, *reports.parents) if path.exists())
    free = shutil.disk_usage(existing).free
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        yield "wrong", f"reports: {reports} cannot be written to"
    else:
        yield "note" if free < _LITTLE_ROOM else "ok", f"reports: {reports}, {size(free)} free"


def _targets(settings: Settings, names: Sequence[str]) -> Iterator[Line]:
    try:
        known = known_targets(settings)
        defaults = default_names(settings, known)
        budget = ipu_budget(settings)
    except HarnessError as error:
        yield "wrong", str(error)
        return
    if not known:
        yield "wrong", "no target: none is declared, and there is no SDK, torch or recording"
    seen: set[Target] = set()
    with tempfile.TemporaryDirectory() as folder:
        run = Run.create(Path(folder), Manifest(id="doctor", started=""))
        runner = Runner(run, settings, lambda line: click.echo(printable(line), err=True))
        for name in names or dict.fromkeys([*known, *defaults]):
            try:
                for target in resolve_targets(settings, [name]):
                    if target not in seen:
                        seen.add(target)
                        yield from _target(target, runner, settings)
            except HarnessError as error:
                yield "wrong", str(error).rpartition("\nLog: ")[0] or str(error)
    if any(target.device == "hardware" for target in seen):
        if budget is None:
            cure = f"Set `ipus` or {BUDGET_VARIABLE}"
            yield "note", f"IPU budget: unknown, so one worker at a time has the IPUs. {cure}"
        else:
            yield "ok", f"IPU budget: {budget}, leased in {Leases(budget, print).folder}"
    if defaults:
        yield "ok", f"with no --target, a run uses: {', '.join(defaults)}"


def _target(target: Target, runner: Runner, settings: Settings) -> Iterator[Line]:
    origin = runner.origin(target)
    label = f"target {target.name}"
    if target.replayed:
        yield "ok", f"{label}: replays {origin.baseline_set}"
        return
    facts = {"python": target.python, "sdk": target.sdk, **origin.details, **origin.hardware}
    lines = [f"{name}: {value}" for name, value in facts.items() if value]
    headline = f"{origin.compiler} {origin.version}, {origin.architecture}, device {origin.device}"
    yield "ok", "\n".join([f"{label}: {headline}", *lines])
    yield from (("note", f"{label}: {note}") for note in _notes(target, origin, settings))
    if target.launcher:
        with runner.open(target):
            yield (
                "ok",
                f"{label}: {target.launcher[0]} starts {plural(target.instances, 'instance')}",
            )


def _notes(target: Target, origin: Origin, settings: Settings) -> Iterator[str]:
    if origin.baseline_set not in Baselines(settings.baselines_folder).sets():
        yield f"{origin.baseline_set} has no baselines yet; `harness record` makes them"
    if target.compiler == "poplar" and "poptorch" not in origin.details:
        yield "its python has no poptorch, so only PopART cases compile. Install the SDK's wheel"
    if target.device == "offline":
        yield "an offline target compiles, but outputs and timings are skipped"
    if target.device == "hardware" and not any(name[:3] == "IPU" for name in origin.hardware):
        yield "no IPU could be seen through gcipuinfo; `gc-monitor` says whether there are any"
    if origin.hardware.get("c++") == "none":
        yield "there is no C++ compiler, so outputs and timings are skipped"
