from __future__ import annotations

from pathlib import Path

import click

from harness.report import write_reports
from harness.store import Run
from harness.text import printable


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
def command(folder: Path) -> None:
    """Write a run's index.html, junit.xml and summary.md again, from its FOLDER alone."""
    run = Run(folder)
    write_reports(run)
    click.echo(printable(str(run.folder / "index.html")))
