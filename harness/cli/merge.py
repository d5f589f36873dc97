from __future__ import annotations

import time
from pathlib import Path

import click

from harness.errors import HarnessError
from harness.report import write_reports
from harness.report.signoff import SignOff
from harness.report.terminal import run_lines
from harness.runner.closing import close_run
from harness.runner.opening import open_run, release
from harness.settings import find_settings
from harness.store import Run, archive
from harness.store.merge import Merge


@click.command("merge")
@click.argument("folders", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="The joined run's folder. By default a dated one in reports.",
)
def command(folders: tuple[Path, ...], out: Path | None) -> None:
    """Join the run FOLDERS of several machines into one run, with one report.

    A clash is refused. A missing shard is named, and its tests are reported as not finished.
    Exits as the whole run would have.
    """
    settings = find_settings()
    for folder in folders:
        if out and out.resolve() == folder.resolve():
            raise HarnessError(f"--out would replace {folder}, which is being merged")
        if archive.in_use(folder):
            raise HarnessError(f"{folder} is still running")
    merge = Merge([Run(folder) for folder in folders])
    typed = ["merge", *map(str, folders)]
    run = open_run(settings, out, archive.dated_id(time.time()), typed, strict=False)
    sign_offs: list[SignOff] = []
    try:
        merge.into(run)
        close_run(run, settings, lambda run: sign_offs.extend(write_reports(run)))
    finally:
        release(run)
    click.echo("\n".join(run_lines(run, sign_offs)))
    raise SystemExit(run.exit_code())
