"""`harness bisect`: the first bad commit, target or recording."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
from pathlib import Path
from typing import Sequence

import click

from harness.bisection.cases import cases_with_finding, known_cases, tests_measuring
from harness.bisection.criteria import Criterion, FindingAppears, MetricMoves, TestFails
from harness.bisection.probes import CompileProbe, Probe, StoredProbe, Untestable, Workspace
from harness.bisection.ranges import Commits, Range
from harness.bisection.search import Bisection, MarkedVersion, Transition
from harness.bisection.testing import TestProbe
from harness.cli.globs import matching
from harness.cli.sides import programs_in
from harness.diff import compare
from harness.errors import HarnessError
from harness.ir.stats import MEASURES
from harness.report import diff_text
from harness.report.pages import diff_page
from harness.runner import CaptureFailed, Target, resolve_targets
from harness.runner.targets import known_targets
from harness.settings import Settings, find_settings
from harness.store.files import write_text
from harness.store.locks import try_lock
from harness.text import printable


@click.command("bisect")
@click.argument("versions", nargs=-1, required=True)
@click.option("--test", "tests", multiple=True, metavar="ID", help="Bad if it fails. Repeats.")
@click.option("--finding", metavar="ID", help="Bad if the diff from the good end has it.")
@click.option("--metric", metavar="NAME", help="Bad if it has moved. As in `harness history`.")
@click.option("--threshold", default="", metavar="5%", help="By more than this, or past a value.")
@click.option("--case", default="*", metavar="PATTERN", help="The finding's or metric's cases.")
@click.option("--target", metavar="NAME", help="Where commits are compiled.")
def command(
    versions: tuple[str, ...],
    tests: tuple[str, ...],
    finding: str | None,
    metric: str | None,
    threshold: str,
    case: str,
    target: str | None,
) -> None:
    """Find the first bad one of VERSIONS, and show the diff across that step.

    VERSIONS is a range of commits, GOOD..BAD, or a list from good to bad of targets, sets of
    baselines, runs or IR files. After an interruption, the same command goes on.
    """
    if sum(map(bool, (tests, finding, metric))) != 1:
        raise click.UsageError("say what is bad with one of --test, --finding and --metric")
    if (threshold and not metric) or (tests and case != "*"):
        raise click.UsageError("--threshold goes with --metric, and --case with that or --finding")
    settings = find_settings()
    criterion: Criterion = TestFails()
    if not tests:
        criterion = FindingAppears(finding) if finding else MetricMoves(metric or "", threshold)
    tests = tuple(_from_root(test, settings) for test in tests)
    found, targets = _range(versions, target, tests, settings)
    question = repr((found.names, targets, tests, finding, metric, threshold, case))
    digest = hashlib.sha256(question.encode(errors="replace")).hexdigest()
    folder = settings.reports_folder / f"bisect-{digest[:8]}"
    if not (lock := try_lock(folder / ".lock")):
        raise HarnessError(f"the same bisection is going on in {folder}")
    work = folder / "work"
    with lock:
        workspace = Workspace(
            settings, targets, found if isinstance(found, Commits) else None, work
        )
        try:
            probe = _probe(found, workspace, tests, finding, metric, case)
            result = Bisection(found, probe, criterion, lambda marked: _show(found, marked)).run()
            _conclude(found, probe, result, folder / "index.html")
        except (KeyboardInterrupt, CaptureFailed):
            _progress("What is done is kept: the same command goes on from here.")
            raise
        except HarnessError:  # What it saw may be about to be mended.
            shutil.rmtree(folder, ignore_errors=True)
            raise
        shutil.rmtree(work, ignore_errors=True)
    raise SystemExit(0 if len(result.culprits) == 1 else 2)


def _from_root(test: str, settings: Settings) -> str:
    """A path is taken from here, as by pytest, or else from the root, as in a report."""
    path, colons, rest = test.partition("::")
    place = Path(path) if Path(path).exists() else settings.root / path
    if not place.exists():
        raise HarnessError(f"--test takes a test's id, file or folder, and there is no {path}")
    return os.path.relpath(place.resolve(), settings.root) + colons + rest


def _range(
    words: Sequence[str], target: str | None, tests: Sequence[str], settings: Settings
) -> tuple[Range, list[Target]]:
    """The versions, and the targets that compile them: none if they are paths."""
    names = {*known_targets(settings), "recorded"}
    is_list = any(word in names or os.path.exists(word) for word in words)
    if not is_list and (len(words) == 2 or (len(words) == 1 and ".." in words[0])):
        good, bad = words if len(words) == 2 else re.split(r"\.{2,3}", words[0], maxsplit=1)
        return Commits(good, bad or "HEAD", settings), [_one_target(target, tests, settings)]
    if target:
        raise HarnessError("--target goes with a range of commits, GOOD..BAD")
    if not names.issuperset(words) and any(map(os.path.exists, set(words) - names)):
        return Range(words), []
    if len(words) == 1 and not is_list:
        raise HarnessError(f"give commits as GOOD..BAD, as in {words[0]}..HEAD")
    targets = resolve_targets(settings, words)
    if len({each.compiler for each in targets}) > 1:
        raise HarnessError("the targets must all be of one compiler")
    return Range([each.name for each in targets]), targets


def _one_target(name: str | None, tests: Sequence[str], settings: Settings) -> Target:
    targets = resolve_targets(settings, [name] if name else [])
    named = [t for t in targets if any(t.name in test.partition("[")[2] for test in tests)]
    for choice in (targets, named, [target for target in targets if not target.replayed]):
        if len(choice) == 1:
            return choice[0]
    raise HarnessError(f"choose a --target: {', '.join(target.name for target in targets)}")


def _probe(
    found: Range,
    workspace: Workspace,
    tests: Sequence[str],
    finding: str | None,
    metric: str | None,
    pattern: str,
) -> Probe:
    ends = found.good, found.bad
    needs_tests = not (finding or metric in MEASURES)
    if not workspace.targets:
        if needs_tests:
            raise HarnessError(f"stored IR can be judged by --finding, or by {', '.join(MEASURES)}")
        held = {path: programs_in(path) for path in found.names}
        stored = StoredProbe(held)
        stored.narrow(matching(set(held[found.bad]), [pattern], "case"))
        return stored
    if needs_tests:
        tests = tests_measuring(workspace, metric, pattern) if metric else tests
        probe = TestProbe(workspace, ends, tests, _progress)
        if workspace.commits and not probe.uses_own_tests:
            _progress("The tests are new or edited, so today's run on each commit's models.")
        return probe
    cases = known_cases(workspace)
    chosen = matching(set(cases), [pattern], "case")
    if finding and pattern == "*":
        chosen = chosen & cases_with_finding(workspace.settings, finding) or chosen
    compiles = CompileProbe(workspace, {case: cases[case] for case in sorted(chosen)}, _progress)
    compiles.leave_out_unchanged(*ends)
    return compiles


def _progress(message: str) -> None:
    click.echo(printable(message), err=True)


def _show(found: Range, marked: MarkedVersion) -> None:
    note = f"the same source as {found.label(marked.same_as)}" if marked.same_as else marked.note
    _say(f"{marked.mark:8}{found.title(marked.version)}" + f"  ({note})" * bool(note))


def _conclude(found: Range, probe: Probe, result: Transition, page: Path) -> None:
    if len(result.culprits) == 1:
        _say("", f"The first bad one is {found.title(result.first_bad)}")
    else:
        titles = [f"  {found.title(each)}" for each in result.culprits]
        _say("", "Some could not be judged. The first bad one is among:", *titles)
    before, after = found.label(result.last_good), found.label(result.first_bad)
    try:
        old, new = (probe.observe(each).programs for each in (result.last_good, result.first_bad))
        if not old.keys() & new:
            raise Untestable("no case was compiled on both sides")
    except Untestable as error:
        _say("", f"There is no diff from {before} to {after}: {error}")
        return
    diffs = {case: compare(old[case](), new[case]()) for case in sorted(old.keys() & new)}
    _say("", f"From {before} to {after}:")
    click.echo(diff_text.terminal(diffs))
    write_text(page, diff_page(diffs, before=before, after=after))
    _say("", f"Report: {min(os.path.relpath(page), str(page), key=len)}")


def _say(*lines: str) -> None:
    click.echo("\n".join(map(printable, lines)))
