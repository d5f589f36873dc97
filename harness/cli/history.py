"""`harness history`: a metric over the runs, and where it stepped."""

from __future__ import annotations

import csv
import io
from pathlib import Path
from statistics import median
from typing import Iterator, Sequence

import click

from harness.errors import HarnessError
from harness.report.commands import bisect_steps
from harness.settings import find_settings
from harness.store import Run
from harness.store.files import write_text
from harness.store.history import COLUMNS, FILE_NAME, History, Series, matches
from harness.store.runs import MANIFEST
from harness.text import number, plural, printable, suggestion

SHOWN_POINTS = 20
_BARS = "▁▂▃▄▅▆▇█"


@click.command()
@click.argument("metric", required=False)
@click.option("--case", default="*", metavar="PATTERN", help="Only these cases.")
@click.option("--target", default="*", metavar="PATTERN", help="Only these targets.")
@click.option("--last", type=click.IntRange(min=1), metavar="N", help="Only the last N runs.")
@click.option(
    "--csv",
    "csv_path",
    type=click.Path(dir_okay=False, allow_dash=True),
    help="Write every point to this file, or to standard output with '-'.",
)
@click.option("--rebuild", is_flag=True, help="First read all the run folders again.")
@click.option(
    "--add",
    type=click.Path(path_type=Path),
    multiple=True,
    metavar="RUN",
    help="First read this run, which is kept elsewhere.",
)
@click.option(
    "--reports",
    type=click.Path(file_okay=False, exists=True, path_type=Path),
    help="The folder of the runs and their history, if not the project's.",
)
def command(
    metric: str | None,
    case: str,
    target: str,
    last: int | None,
    csv_path: str | None,
    rebuild: bool,
    add: tuple[Path, ...],
    reports: Path | None,
) -> None:
    """Show METRIC over the runs, with the run and version at which it stepped.

    Without METRIC, list the metrics.
    """
    reports = reports or find_settings().reports_folder
    history = History(reports / FILE_NAME)
    if rebuild:
        _rebuild(history, reports)
    for folder in add:
        history.add(Run(folder))
    names = _narrowed(history, metric or "*", case, target)
    if metric is None and csv_path is None:
        click.echo("\n".join(_metric_lines(names)))
        return
    found = history.series(metric or "*", case=case, target=target, last=last)
    if csv_path == "-":
        click.echo(_csv(found), nl=False)
    elif csv_path:
        write_text(Path(csv_path), _csv(found))
    else:
        lines = [line for series in found for line in _described(series)]
        if len(found) == 1:
            lines += _points(found[0], last or SHOWN_POINTS)
        click.echo("\n".join(map(printable, lines)))


def _rebuild(history: History, reports: Path) -> None:
    """One unreadable run does not cost the history all the others."""
    runs = []
    manifests = [*reports.glob(f"*/{MANIFEST}"), *reports.glob(f"*/*/{MANIFEST}")]
    for folder in sorted({manifest.parent.resolve() for manifest in manifests}):
        try:
            run = Run(folder)
            run.manifest, run.results()
            runs.append(run)
        except HarnessError as error:
            click.echo(printable(f"Left out: {error}"), err=True)
    aside = history.rebuild(runs)
    if aside:
        click.echo(printable(f"The damaged history is kept as {aside}"), err=True)
    click.echo(printable(f"Read {plural(len(runs), 'run')} into {history.path}"), err=True)


def _narrowed(history: History, *patterns: str) -> list[tuple[str, str, str]]:
    names = history.names()
    if not names:
        raise HarnessError(
            f"{history.path} holds no metrics yet. `harness run` adds them, "
            "and `harness history --rebuild` reads them from the run folders."
        )
    for column, (noun, pattern) in enumerate(zip(("metric", "case", "target"), patterns)):
        known = {name[column] for name in names}
        names = [name for name in names if matches(name[column], pattern)]
        if not names:
            hint = suggestion(pattern, known) or f" There are: {', '.join(sorted(known)[:10])}."
            raise HarnessError(f"No {noun} in the history matches {pattern!r}.{hint}")
    return names


def _metric_lines(names: Sequence[tuple[str, str, str]]) -> Iterator[str]:
    metrics = sorted({name[0] for name in names})
    width = max(map(len, metrics))
    for metric in metrics:
        _, cases, targets = zip(*(name for name in names if name[0] == metric))
        where = ", ".join(sorted(set(targets)))
        yield printable(f"{metric:{width}}  {plural(len(set(cases)), 'case')} on {where}")


def _described(series: Series) -> Iterator[str]:
    values = [point[3] for point in series.points]
    yield (
        f"{series.metric} of {series.case} on {series.target}: {number(values[-1])}  "
        f"{_sparkline(values[-SHOWN_POINTS:])}  {plural(len(values), 'run')}"
    )
    commands = bisect_steps(series)
    edges = [0, *series.steps, len(values)]
    for start, step, stop in zip(edges, edges[1:], edges[2:]):
        old, new = median(values[start:step]), median(values[step:stop])
        run, started, version, _ = series.points[step]
        earlier = series.points[step - 1][2]
        versions = version if version == earlier else f"{earlier} -> {version}"
        change = f" ({(new - old) / abs(old):+.1%})" if old else ""
        yield (
            f"  stepped from {number(old)} to {number(new)}{change} at run {run}, "
            f"{started[:10]}, version {versions}"
            f"{', on other hardware' if step in series.moves else ''}"
        )
        if step in commands:
            yield f"    {commands[step]}"


def _points(series: Series, count: int) -> Iterator[str]:
    yield ""
    for index, (run, started, version, value) in list(enumerate(series.points))[-count:]:
        mark = "  <- step" if index in series.steps else ""
        yield f"{started[:10]}  {run}  {version:>5}  {number(value):>14}{mark}"


def _sparkline(values: Sequence[float]) -> str:
    low, span = min(values), (max(values) - min(values)) or 1
    return "".join(_BARS[round((value - low) / span * (len(_BARS) - 1))] for value in values)


def _csv(found: Sequence[Series]) -> str:
    """Names repeat from row to row, so each is quoted once."""
    labels = {point[:3] for series in found for point in series.points}
    quoted = {label: _cells(label) for label in labels}
    lines = [_cells((*COLUMNS, "step"))]
    for series in found:
        names, steps = _cells((series.target, series.case, series.metric)), set(series.steps)
        lines += [
            f"{names},{quoted[point[:3]]},{point[3]!r},{index in steps}"
            for index, point in enumerate(series.points)
        ]
    return "\n".join(lines) + "\n"


def _cells(texts: Sequence[str]) -> str:
    """A leading apostrophe keeps a spreadsheet from running a name as a formula."""
    line = io.StringIO()
    safe = ("'" * text.lstrip().startswith(tuple("=+-@")) + printable(text) for text in texts)
    csv.writer(line, lineterminator="").writerow(safe)
    return line.getvalue()
