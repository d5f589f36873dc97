from __future__ import annotations

import json

import click

from harness.cli.levels import level_option
from harness.ir.levels import level_of
from harness.ir.stats import statistics
from harness.report.stats_text import stats_text
from harness.store.loading import read_program


@click.command("stats")
@click.argument("file")
@level_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(file: str, level: str | None, as_json: bool) -> None:
    """Count ops, FLOPs and bytes, for each IPU and stage."""
    program = level_of(read_program(file), level)
    click.echo(
        json.dumps(statistics(program).to_json(), indent=2) if as_json else stats_text(program)
    )
