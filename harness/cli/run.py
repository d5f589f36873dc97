from __future__ import annotations

import os
import shlex
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Sequence

import click

from harness.errors import HarnessError
from harness.report import write_reports
from harness.runner import resolve_targets
from harness.runner.closing import close_run, reserve_room
from harness.runner.opening import REPLACED, REPORTS, open_run, release, take_over
from harness.runner.resuming import reopen
from harness.runner.shards import parse_shard
from harness.runner.supervision import noting_signals, parse_duration, supervise
from harness.settings import Settings, find_settings
from harness.store import Run, archive
from harness.store.durations import Durations, give_durations, read_durations
from harness.store.files import write_atomically
from harness.store.git import Repository
from harness.text import plural, printable

_TYPED = "harness.typed"
#: pytest's statuses that the run's own results explain: all passed, some failed, none collected.
_ORDINARY = (0, 1, 5)
#: With these pytest only lists or sets up, so no run is made, replaced or pruned.
_CALLS_NO_TEST = {
    *("--collect-only", "--collectonly", "--co", "--setup-plan", "--setupplan", "--setup-only"),
    *("--setuponly", "--fixtures", "--funcargs", "--fixtures-per-test"),
    *("--markers", "--cache-show"),
}
#: The run's arguments as bytes: its manifest holds only what is UTF-8.
_ARGUMENTS = "work/arguments"
_FOLDER = click.Path(file_okay=False, path_type=Path)


class PassesToPytest(click.Command):
    ignore_unknown_options = True

    def get_help_option_names(self, ctx: click.Context) -> list[str]:
        return ["--help"]  # Or click would find a `-h` inside `-kthroughput`.

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[_TYPED] = list(args)
        return super().parse_args(ctx, ["--help" if word == "-h" else word for word in args])


@click.command("run", cls=PassesToPytest)
@click.option("--target", multiple=True, metavar="NAME", help="Where to compile. Repeats.")
@click.option("--against", metavar="VERSION", help="Check against another version's baselines.")
@click.option("--against-commit", metavar="REF", help="Compare with a commit, not with baselines.")
@click.option("--all-cases", is_flag=True, help="With that, compile unchanged cases too.")
@click.option("--time-against", metavar="NAME", help="Time in turns with this live target.")
@click.option("--out", type=_FOLDER, help="The run's folder. By default a dated one in reports.")
@click.option("--full", is_flag=True, help="Also run the live tests marked `full`.")
@click.option("--structure-only", is_flag=True, help="Compile, but run no step.")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--time-limit", metavar="6h", help="Then stop, and report what was done.")
@click.option("--resume", is_flag=True, help="Go on with the last run, or the one in --out.")
@click.option("--shard", metavar="2/3", help="Run this machine's share. See `harness merge`.")
@click.option(
    "--shard-times",
    type=click.Path(path_type=Path),
    help="Balance the shards by an earlier run, or its times.json. Give each shard the same.",
)
@click.option("--keep", type=click.IntRange(1), metavar="N", help="Keep only N dated runs.")
@click.argument("pytest_arguments", nargs=-1, type=click.UNPROCESSED)
@click.pass_context
def command(ctx: click.Context, /, **options: Any) -> None:
    """Run the cases, and write a run folder with its report.

    Any other argument goes to pytest: test ids, -k, -n and so on.
    """
    settings, typed, resumed = find_settings(), ctx.meta[_TYPED], None
    if _CALLS_NO_TEST & set(options["pytest_arguments"]):
        raise SystemExit(_without_a_run(settings, options))
    if options["resume"]:
        out = options["out"]
        resumed = (
            Run(archive.pinned(out)) if out else archive.last_incomplete(settings.reports_folder)
        )
        options = _with_earlier_options(resumed, options)
    if (ref := options["against_commit"]) is not None:  # Before a run is made, or one replaced.
        compared = resumed and resumed.manifest.compared
        commit = compared.commit if compared else Repository.find(settings.root).resolve(ref)
        options["against_commit"] = commit
    keep = options.pop("keep")
    del options["resume"]
    if not resumed:  # The run may need the room.
        _prune(settings, keep)
    run = run_cases(settings, typed=["run", *typed], resumed=resumed, **options)
    if archive.ran_a_test(run):
        _prune(settings, keep)
    raise SystemExit(run.exit_code())


def run_cases(
    settings: Settings,
    pytest_arguments: Sequence[str],
    out: Path | None = None,
    *,
    typed: Sequence[str] | None = None,
    resumed: Run | None = None,
    time_limit: str | None = None,
    shard: str | None = None,
    shard_times: Path | None = None,
    **options: Any,
) -> Run:
    """Run pytest in a process of its own, so that there is a report even if that one dies.

    `typed` is the command line, for resuming. Each of `options` becomes a `--harness-` option.
    """
    limit = None if time_limit is None else parse_duration(time_limit)
    shard = "" if shard is None else "{}/{}".format(*parse_shard(shard))
    # Before `out` is emptied: the times may be those of the run that is in it.
    past = None if resumed else _past_times(shard, shard_times)
    strict = options.get("strict", False)
    typed = typed or sys.argv[1:]
    run = resumed or open_run(settings, out, archive.dated_id(time.time()), typed, strict=strict)
    try:
        if resumed:
            _resume(run, settings, shard)
        else:
            write_atomically(run.folder / _ARGUMENTS, os.fsencode("\0".join(typed)))
        run.update(shard=shard, strict=strict)
        if past:
            give_durations(run, past)
        with noting_signals() as reasons:
            _require_runnable(run, settings, options.get("target", ()), pytest_arguments)
            reserve_room(run)
            options.update(out=run.folder.resolve(), run_id=run.manifest.id, parent=os.getpid())
            pytest = _pytest(settings, options, ["-pharness.plugin.supervised", *pytest_arguments])
            status = supervise(pytest, reasons, limit, lambda: _try_noting(run, reasons[0]))
            _close_after_pytest(run, settings, status, reasons)
    finally:
        release(run)
        if (kept := run.folder / REPLACED).exists():
            click.echo(printable(f"No test ran, so the run that was here is kept in {kept}"))
    return run


def _past_times(shard: str, path: Path | None) -> Durations | None:
    if path and not shard:
        raise HarnessError("--shard-times goes with --shard")
    if shard and not path:
        click.echo("With no --shard-times, the shards get equal numbers of tests.")
    return read_durations(path) if path else None


def _with_earlier_options(run: Run, options: dict[str, Any]) -> dict[str, Any]:
    """The options that began the run, with those typed now in their place."""
    name, *typed = run.manifest.arguments or [""]
    with suppress(OSError):
        name, *typed = os.fsdecode((run.folder / _ARGUMENTS).read_bytes()).split("\0")
    if name == "run":
        earlier = command.make_context("run", typed).params
    else:  # `harness record` began it, or pytest did.
        earlier = {"target": tuple(t.name for t in run.manifest.targets if t.name != "in-process")}
    joined = {name: value or earlier.get(name, value) for name, value in options.items()}
    before, now = earlier.get("pytest_arguments", ()), options["pytest_arguments"]
    return {**joined, "pytest_arguments": now if set(before) <= set(now) else (*before, *now)}


def _resume(run: Run, settings: Settings, shard: str) -> None:
    take_over(run)
    if shard != run.manifest.shard:
        raise HarnessError(f"{run.folder} did not begin as shard {shard}")
    reopen(run, settings)
    click.echo(printable(f"Resuming {run.folder}"))


def _require_runnable(
    run: Run, settings: Settings, targets: Sequence[str], pytest_arguments: Sequence[str]
) -> None:
    """A run that could not start still leaves a report, or yesterday's would stand for it."""
    try:
        resolve_targets(settings, targets)
        if os.path.exists("harness.py"):  # pytest would import it in place of this package.
            raise HarnessError(f"{Path.cwd() / 'harness.py'} hides ir-harness. Rename it")
        cases = settings.root / settings.cases
        # pytest would fall back on every test in the project.
        if not (_names_tests(pytest_arguments) or cases.exists()):
            raise HarnessError(f"{cases} does not exist. `harness init` starts a project")
    except HarnessError as error:
        run.note_error(str(error))
        close_run(run, settings, write_reports)
        raise


def _names_tests(pytest_arguments: Sequence[str]) -> bool:
    return any(os.path.exists(word.partition("::")[0]) for word in pytest_arguments)


def _close_after_pytest(run: Run, settings: Settings, status: int, reasons: list[str]) -> None:
    """Write the report if pytest did not, or if that lacks why it was stopped or ended early."""
    manifest = run.manifest
    reported = manifest.finished and all((run.folder / name).exists() for name in REPORTS)
    error = reasons[0] if reasons else ""
    explained = status in _ORDINARY or manifest.errors or run.exit_code() == 1
    if not (error or (reported and explained)):
        error = f"pytest ended early, with status {status}"
        if not (status or manifest.planned or manifest.compared):
            error = "pytest ran no test. Is --collect-only or --setup-only among its addopts?"
    if error and not (reported and error in manifest.errors):
        click.echo(f"\nharness: {printable(error)}", err=True)
        run.note_error(error)
        close_run(run, settings, write_reports)
        click.echo(printable(f"Report: {run.folder / 'index.html'}"))
    if manifest.planned and run.exit_code() == 2 and archive.is_incomplete(run):
        folder = shlex.quote(str(run.folder))
        click.echo(printable(f"To go on: harness run --resume --out {folder}"))


def _try_noting(run: Run, reason: str) -> None:
    """So that pytest's own last lines give the reason. A full disk must not keep it running."""
    with suppress(HarnessError, OSError):
        run.note_error(reason)


def _without_a_run(settings: Settings, options: dict[str, Any]) -> int:
    chosen = {name: options[name] for name in ("target", "full", "structure_only")}
    return 2 if subprocess.call(_pytest(settings, chosen, options["pytest_arguments"])) else 0


def _prune(settings: Settings, keep: int | None) -> None:
    if keep:
        gone = archive.prune(
            settings.reports_folder, keep=keep, baselines=settings.baselines_folder
        )
        if gone:
            click.echo(f"Removed {plural(len(gone), 'old run')}")


def _pytest(settings: Settings, options: dict[str, Any], arguments: Sequence[str]) -> list[str]:
    # pytest heeds `testpaths` only in the project's root.
    must_name = Path.cwd().resolve() != settings.root.resolve() and not _names_tests(arguments)
    return [
        *(sys.executable, "-m", "pytest", f"--rootdir={settings.root}", "-q"),
        *("--override-ini", f"testpaths={shlex.quote(settings.cases)}"),
        *(flag for name, value in options.items() for flag in _flags(name, value)),
        *[str(settings.root / settings.cases)] * must_name,
        *arguments,
    ]


def _flags(name: str, value: Any) -> list[str]:
    flag = f"--harness-{name.replace('_', '-')}"
    values = value if isinstance(value, tuple) else [value]
    return [flag if each is True else f"{flag}={each}" for each in values if each]
