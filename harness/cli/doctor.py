from __future__ import annotations

import os
import platform
import shutil
import sys
import tempfile
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import Iterator, Sequence, Tuple

import click

from harness import __version__
from harness.diff.policy import Policy
from harness.enums import StrEnum
from harness.errors import HarnessError
from harness.query.health import ignored_rules
from harness.runner import CaptureFailed, Runner, Target, resolve_targets
from harness.runner.leases import BUDGET_VARIABLE, Leases, ipu_budget
from harness.runner.targets import default_names, known_targets
from harness.settings import Settings, find_settings
from harness.store import Baselines, Manifest, Origin, Run
from harness.store.baselines import summary_is_stale, write_summary
from harness.store.transaction import PENDING, transaction
from harness.text import plural, printable, size


class Grade(StrEnum):
    """Of one line. The value is its colour."""

    OK = "green"
    NOTE = "yellow"
    WRONG = "red"


#: The text says what was found, with details on any later lines.
Line = Tuple[Grade, str]
_REPAIR = "Run it again, or `harness doctor --repair`"
_LITTLE_ROOM = 1 << 30
_SHOWN = 5


@click.command("doctor")
@click.option("--target", "names", multiple=True, metavar="NAME", help="Only this one. Repeats.")
@click.option("--repair", is_flag=True, help="First finish what a killed `accept` left half done.")
def command(names: tuple[str, ...], repair: bool) -> None:
    """Say which targets were found, and what is wrong with them or with the project.

    Starts each live target's Python, but compiles nothing and attaches to no IPU. Exits 1 if
    anything is wrong.
    """
    settings = find_settings()
    click.echo(f"ir-harness {__version__}, Python {platform.python_version()} ({sys.executable})")
    baselines = Baselines(settings.baselines_folder)
    with transaction(baselines, click.echo) if repair else nullcontext():
        stored = list(_baselines(baselines, repair))
    wrong = 0
    for grade, text in chain(_project(settings), stored, _targets(settings, names)):
        first, *rest = map(printable, text.splitlines())
        label = click.style(f"{grade.name.lower():<6}", fg=grade.value)
        click.echo("\n        ".join([label + first, *rest]))
        wrong += grade is Grade.WRONG
    click.echo(f"{plural(wrong, 'problem')}." if wrong else "Nothing is wrong.")
    raise SystemExit(1 if wrong else 0)


def _project(settings: Settings) -> Iterator[Line]:
    cases = settings.root / settings.cases
    if cases.exists():
        yield Grade.OK, f"cases: {cases}"
    else:
        yield Grade.WRONG, f"cases: {cases} does not exist. `harness init` starts a project"
    try:
        Policy.from_table(settings.diff)
        ignored_rules(settings.health)
    except HarnessError as error:
        yield Grade.WRONG, str(error)
    reports = settings.reports_folder
    existing = next(path for path in (reports, *reports.parents) if path.exists())
    free = shutil.disk_usage(existing).free
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        yield Grade.WRONG, f"reports: {reports} cannot be written to"
    else:
        grade = Grade.NOTE if free < _LITTLE_ROOM else Grade.OK
        yield grade, f"reports: {reports}, {size(free)} free"


def _baselines(baselines: Baselines, repair: bool) -> Iterator[Line]:
    left = [*baselines.folder.glob(PENDING), *baselines.leftovers()]
    if left:
        headline = f"baselines: an accept was interrupted, or is under way. {_REPAIR}"
        yield Grade.WRONG, _listed(headline, left)
    for name in baselines.sets():
        store = baselines.open_set(name)
        paths, damaged, stale = store.paths(), [], []
        for path in paths:
            try:
                if (entry := store.read(path)).blob:
                    store.blob(entry)  # Checks its digest.
                if repair and summary_is_stale(store, entry):
                    write_summary(store, entry, store)
                elif summary_is_stale(store, entry):
                    stale.append(path.with_suffix(".txt"))
            except HarnessError as error:
                damaged.append(error)
        label = f"baselines {name}"
        if damaged:
            yield Grade.WRONG, _listed(f"{label}: {damaged[0]}", damaged[1:])
        if stale:
            headline = f"{label}: missing or stale summaries, as after a killed accept. {_REPAIR}"
            yield Grade.WRONG, _listed(headline, stale)
        if not (damaged or stale):
            yield Grade.OK, f"{label}: {plural(len(paths), 'entry', 'entries')}, intact"


def _listed(headline: str, items: Sequence[object]) -> str:
    more = [f"and {len(items) - _SHOWN} more"] if items[_SHOWN:] else []
    return "\n".join([headline, *map(str, items[:_SHOWN]), *more])


def _targets(settings: Settings, names: Sequence[str]) -> Iterator[Line]:
    try:
        known = known_targets(settings)
        defaults = default_names(settings, known)
        budget = ipu_budget(settings)
    except HarnessError as error:
        yield Grade.WRONG, str(error)
        return
    if not known:
        yield Grade.WRONG, "no target: none is declared, and there is no SDK, torch or recording"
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
            except CaptureFailed as failure:
                yield Grade.WRONG, failure.message  # Without its log, which is temporary.
            except HarnessError as error:
                yield Grade.WRONG, str(error)
    if any(target.device_kind.leased for target in seen):
        if budget is None:
            cure = f"Set `ipus` or {BUDGET_VARIABLE}"
            yield Grade.NOTE, f"IPU budget: unknown, so one worker at a time has the IPUs. {cure}"
        else:
            yield Grade.OK, f"IPU budget: {budget}, leased in {Leases(budget, print).folder}"
    if defaults:
        yield Grade.OK, f"with no --target, a run uses: {', '.join(defaults)}"


def _target(target: Target, runner: Runner, settings: Settings) -> Iterator[Line]:
    origin = runner.origin(target)
    label = f"target {target.name}"
    if target.replayed:
        yield Grade.OK, f"{label}: replays {origin.baseline_set}"
        return
    facts = {"python": target.python, "sdk": target.sdk, **origin.details, **origin.hardware}
    lines = [f"{name}: {value}" for name, value in facts.items() if value]
    headline = f"{origin.compiler} {origin.version}, {origin.architecture}, device {origin.device}"
    yield Grade.OK, "\n".join([f"{label}: {headline}", *lines])
    for package, why in runner.blocked[target.name].items():
        yield Grade.WRONG, f"{label}: cases that import {package} cannot run. With it, {why}"
    yield from ((Grade.NOTE, f"{label}: {note}") for note in _notes(target, origin, settings))
    if target.launcher:
        with runner.open(target):
            instances = plural(target.instances, "instance")
            yield Grade.OK, f"{label}: {target.launcher[0]} starts {instances}"


def _notes(target: Target, origin: Origin, settings: Settings) -> Iterator[str]:
    if origin.baseline_set not in Baselines(settings.baselines_folder).sets():
        yield f"{origin.baseline_set} has no baselines yet; `harness record` makes them"
    yield from target.backend.limitations(origin)
