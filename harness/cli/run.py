from __future__ import annotations

import subprocess
import sys
from pathlib import Path
from typing import Any, Sequence

import click

from harness.runner import resolve_targets
from harness.runner.closing import close_run
from harness.runner.opening import open_run
from harness.settings import Settings, find_settings
from harness.store import Run
from pytest_ir_harness import new_run_id


@click.command("run", context_settings={"ignore_unknown_options": True})
@click.option("--target", multiple=True, metavar="NAME", help="Where to compile. Repeats.")
@click.option("--against", metavar="VERSION", help="Check against another version's baselines.")
@click.option("--time-against", metavar="NAME", help="Time in turns with this live target.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="The run's folder.")
@click.option("--full", is_flag=True, help="Also run the live tests marked `full`.")
@click.option("--structure-only", is_flag=True, help="Compile, but run no step.")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.argument("pytest_arguments", nargs=-1, type=click.UNPROCESSED)
def command(pytest_arguments: tuple[str, ...], out: Path | None, **options: Any) -> None:
    """Run the cases, and write a run folder with its report.

    Any other argument goes to pytest: test ids, -k, -n and so on.
    """
    raise SystemExit(run_cases(find_settings(), pytest_arguments, out, **options).exit_code())


def run_cases(
    settings: Settings, pytest_arguments: Sequence[str], out: Path | None = None, **options: Any
) -> Run:
    """pytest runs in a process of its own, so that there is a report even if that one dies."""
    resolve_targets(settings, options.get("target", ()))
    strict = options.get("strict", False)
    run = open_run(settings, out, new_run_id(), sys.argv[1:], strict=strict)
    options = {**options, "out": run.folder.resolve(), "run_id": run.manifest.id}
    arguments = [
        *(f"--rootdir={settings.root}", "-q", "--override-ini", f"testpaths={settings.cases}"),
        *(flag for name, value in options.items() for flag in _flags(name, value)),
        *pytest_arguments,
    ]
    status = subprocess.call([sys.executable, "-m", "pytest", *arguments])
    if not run.manifest.finished:
        run.update(errors=[*run.manifest.errors, f"pytest ended early, with status {status}"])
        close_run(run, settings)
    return run


def _flags(name: str, value: Any) -> list[str]:
    flag = f"--harness-{name.replace('_', '-')}"
    values = value if isinstance(value, tuple) else [value]
    return [flag if each is True else f"{flag}={each}" for each in values if each]
