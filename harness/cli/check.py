from __future__ import annotations

import json
from itertools import groupby
from typing import Iterator

import click
from msgspec.structs import replace

from harness.cli.levels import level_option
from harness.ir import Program
from harness.ir.levels import level_of
from harness.ir.printing import op_line
from harness.ir.rules import RuleSeverity
from harness.query.health import RULES, Problem, examine, ignored_rules
from harness.settings import find_settings
from harness.store.loading import read_program
from harness.text import plural

_OPS_SHOWN = 5
_PROBLEMS_SHOWN = 20  # of each rule


@click.command("check", epilog=f"Rules: {', '.join(RULES)}.")
@click.argument("file")
@level_option
@click.option("--scheduled", is_flag=True, help="The file lists its ops in schedule order.")
@click.option("--ignore", multiple=True, metavar="RULE", help="Leave out a rule. Repeats.")
@click.option("--strict", is_flag=True, help="Exit 1 on a warning too.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(
    file: str,
    level: str | None,
    scheduled: bool,
    ignore: tuple[str, ...],
    strict: bool,
    as_json: bool,
) -> None:
    """Run the health rules, which need no baseline. Exits 1 on an error."""
    program = level_of(read_program(file), level)
    if scheduled:
        program = replace(program, scheduled=True)
    problems = examine(program, ignore={*ignore, *ignored_rules(find_settings().health)})
    errors = sum(problem.severity == RuleSeverity.ERROR for problem in problems)
    if as_json:
        click.echo(json.dumps({"format": 1, "problems": list(map(_record, problems))}, indent=2))
    else:
        warnings = plural(len(problems) - errors, "warning")
        total = f"{plural(errors, 'error')} and {warnings} in {plural(len(program.ops), 'op')}."
        click.echo("\n".join([*_lines(problems), total, *_order_note(program)]))
    if errors or (strict and problems):
        raise SystemExit(1)


def _record(problem: Problem) -> dict[str, object]:
    return {**vars(problem), "ops": [op.index for op in problem.ops]}


def _lines(problems: tuple[Problem, ...]) -> Iterator[str]:
    for rule, group in groupby(problems, key=lambda problem: problem.rule):
        alike = list(group)
        for problem in alike[:_PROBLEMS_SHOWN]:
            yield f"{problem.severity} [{rule}] {problem.summary}"
            yield from (f"    {op_line(op)}" for op in problem.ops[:_OPS_SHOWN])
            if len(problem.ops) > _OPS_SHOWN:
                yield f"    and {len(problem.ops) - _OPS_SHOWN:,} more"
        if len(alike) > _PROBLEMS_SHOWN:
            yield f"{len(alike) - _PROBLEMS_SHOWN:,} more of [{rule}]. --json lists them all."


def _order_note(program: Program) -> Iterator[str]:
    if program.reordered and not program.scheduled:
        yield (
            "Some op is listed before its producer, as is usual in a POPART_IR_DUMP file. "
            "If this file should be a schedule, pass --scheduled."
        )
