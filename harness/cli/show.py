from __future__ import annotations

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Callable

import click

from harness.cli.levels import level_option
from harness.errors import HarnessError
from harness.ir import Op, Program
from harness.ir.levels import level_of, scopes_of
from harness.ir.printing import op_line
from harness.store.loading import read_program
from harness.text import printable, suggestion


@click.command("show")
@click.argument("file")
@level_option
@click.option("--type", "types", multiple=True, help="An op type or family. Repeats.")
@click.option("--name", help="Text, or a glob, in the op's name or scope.")
@click.option("--ipu", type=int)
@click.option("--stage", type=int)
@click.option("--phase", type=int)
@click.option("--recomputed", is_flag=True, help="Only ops that are recomputed.")
@click.option("--no-views", is_flag=True, help="Leave out ops that only change a view.")
@click.option("--attributes", is_flag=True, help="Print attributes too.")
@click.option("--dot", is_flag=True, help="Print Graphviz DOT.")
@click.option("--html", type=click.Path(path_type=Path), help="Write a page of the whole program.")
def command(
    file: str,
    level: str | None,
    types: tuple[str, ...],
    name: str | None,
    recomputed: bool,
    no_views: bool,
    attributes: bool,
    dot: bool,
    html: Path | None,
    **placement: int | None,
) -> None:
    """Print a program, one op a line, with calls inlined."""
    filtered = types or name is not None or recomputed or no_views or {*placement.values()} - {None}
    if html and (filtered or dot):
        raise HarnessError(
            "--html writes the whole program, with a search of its own: give it alone"
        )
    program = level_of(read_program(file), level)
    if html:
        from harness.report.pages import program_page
        from harness.store.files import write_text

        write_text(html, program_page(program, title=file))
        click.echo(printable(f"Wrote {html}"), err=True)
        return
    ops = [
        op
        for op in filter(_of_type(program, types), program.ops)
        if all(wanted in (None, getattr(op, field)) for field, wanted in placement.items())
        and (name is None or any(name in t or fnmatchcase(t, name) for t in _places(op)))
        and (op.recomputed or not recomputed)
        and not (no_views and op.family == "view")
    ]
    if dot:
        from harness.report.dot import to_dot

        click.echo(to_dot(ops))
    elif ops:
        click.echo("\n".join(op_line(op, attributes=attributes) for op in ops))
    else:
        click.echo(f"None of the {len(program.ops):,} ops fits.", err=True)


def _places(op: Op) -> tuple[str, ...]:
    return op.name, *scopes_of(op)


def _of_type(program: Program, types: tuple[str, ...]) -> Callable[[Op], bool]:
    present = {name for op in program.ops for name in _names(op)}
    for name in types:
        if name not in present:
            raise HarnessError(f"no op here has the type {name!r}.{suggestion(name, present)}")
    return lambda op: not types or not _names(op).isdisjoint(types)


def _names(op: Op) -> set[str]:
    return {op.type, op.base_type, op.family, op.traits.kind} - {""}
