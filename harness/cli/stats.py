from __future__ import annotations

import json

import click

from harness.ir.stats import statistics
from harness.report.stats_text import stats_text
from harness.store.loading import read_program


@click.command("stats")
@click.argument("file")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(file: str, as_json: bool) -> None:
    """Count ops, FLOPs and bytes, for each IPU and stage."""
    stats = statistics(read_program(file))
    click.echo(json.dumps(stats.to_json(), indent=2) if as_json else stats_text(stats))
