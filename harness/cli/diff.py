from __future__ import annotations

import json
import os
import re
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import click

from harness.cli.sides import CaseSource, PairedCases, pair_up
from harness.diff import Diff, compare
from harness.diff.listing import fold, paragraph
from harness.diff.policy import Policy, Waiver, waiver_text
from harness.errors import HarnessError
from harness.report import diff_text
from harness.settings import find_settings
from harness.store.diffs import empty_diff
from harness.store.files import write_text
from harness.text import plural, printable


@click.command("diff")
@click.argument("before")
@click.argument("after")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--pairs", is_flag=True, help="Print JSON that also says which op is which.")
@click.option("--markdown", is_flag=True, help="Print Markdown, for a pull request.")
@click.option("--html", type=click.Path(dir_okay=False, path_type=Path), help="Write a page too.")
@click.option("--all", "everything", is_flag=True, help="List every finding and every place.")
@click.option("--schedule", is_flag=True, help="Also report ops that run in another order.")
@click.option(
    "--fail-on",
    type=click.Choice(["any", "major", "cost", "results", "never"]),
    help="Which findings exit 1. Default: the settings' choice, else any.",
)
@click.option(
    "--threshold",
    "thresholds",
    multiple=True,
    metavar="COST=LIMIT",
    help="Let smaller changes pass, as in stash-bytes=1KiB or flops=0.5%.",
)
@click.option(
    "--compiler-version",
    default="",
    metavar="X.Y",
    help="The version that made AFTER, for waivers, when it is a loose file.",
)
def command(
    before: str,
    after: str,
    as_json: bool,
    pairs: bool,
    markdown: bool,
    html: Path | None,
    everything: bool,
    schedule: bool,
    fail_on: str | None,
    thresholds: tuple[str, ...],
    compiler_version: str,
) -> None:
    """Say what changed between two IR files, or case by case between two folders.

    A folder is a set of baselines, a run, or holds IR files.
    """
    if markdown and (as_json or pairs):
        raise click.UsageError("choose one of --markdown and --json")
    if compiler_version and not re.fullmatch(r"\d+(\.\d+)*(\+[\w.]+)?", compiler_version):
        raise click.UsageError(f"--compiler-version is like 3.4, not {compiler_version!r}")
    policy = _policy(fail_on, thresholds)
    sides = pair_up(before, after)
    diffs, judged = {}, {}
    for name, (old, new) in sides.cases.items():
        diffs[name] = diff = _diff(old, new, schedule)
        judged[name] = policy.judge(diff, case=new.case, version=compiler_version or new.version)
    remarks = {(name, id): text for name in judged for id, text in judged[name].remarks.items()}
    failing = {finding.id: finding for each in judged.values() for finding in each.failing}
    warnings = list(dict.fromkeys(text for each in judged.values() for text in each.warnings))
    unused = [w for w in policy.waivers if not any(w in each.used for each in judged.values())]
    versioned = bool(compiler_version) or any(new.version for _, new in sides.cases.values())
    notes = [
        *_lone_cases(sides, before, after),
        *(_unused(waiver, versioned) for waiver in unused),
        *warnings,
    ]

    if html:
        from harness.report.pages import diff_page

        waived = {(name, f.id): w.reason for name in judged for f, w in judged[name].waived}
        lone = {"only_before": sides.only_before, "only_after": sides.only_after}
        page = diff_page(
            diffs, before=before, after=after, waived=waived, thresholds=policy.thresholds, **lone
        )
        write_text(html, page)
    if as_json or pairs:
        document = _document(diffs, sides, remarks, pairs)
        document.update(unused_waivers=[waiver.label for waiver in unused], warnings=warnings)
        click.echo(json.dumps(document, indent=2))
    elif markdown:
        text = diff_text.markdown(diffs, everything=everything, remarks=remarks)
        click.echo("\n\n".join([text, *map(diff_text.escape, notes)]))
    else:
        colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        text = diff_text.terminal(diffs, colour=colour, everything=everything, remarks=remarks)
        paragraphs = [text, *map(paragraph, notes), waiver_text(failing.values())]
        click.echo("\n\n".join(filter(None, paragraphs)))
    if failing or ((sides.only_before or sides.only_after) and policy.fail_on == "any"):
        raise SystemExit(1)


def _diff(old: CaseSource, new: CaseSource, schedule: bool) -> Diff:
    """Both are read even if their digests are equal, so that a corrupt one is reported."""
    before, after = old.read(), new.read()
    if old.sha256 and old.sha256 == new.sha256:
        return empty_diff(after)
    return compare(before, after, schedule=schedule)


def _policy(fail_on: str | None, thresholds: tuple[str, ...]) -> Policy:
    policy = Policy.from_table(find_settings().diff)
    limits = {name.replace("_", "-"): limit for name, limit in policy.thresholds.items()}
    for threshold in thresholds:
        name, equals, limit = threshold.partition("=")
        if not equals:
            raise HarnessError(f"--threshold takes COST=LIMIT, as in flops=1%, not {threshold!r}")
        limits[name.strip().replace("_", "-")] = limit
    return Policy(fail_on or policy.fail_on, limits, policy.waivers)  # type: ignore[arg-type]


def _document(
    diffs: dict[str, Diff], sides: PairedCases, remarks: dict[tuple[str, str], str], pairs: bool
) -> dict[str, Any]:
    cases = {name: diff.to_json(pairs=pairs) for name, diff in diffs.items()}
    for name, case in cases.items():
        for finding in case["findings"]:
            finding["remark"] = remarks.get((name, finding["id"]), "")
    if list(cases) == [""]:
        return cases[""]
    findings = []
    for listing in fold(diffs, remarks):
        finding = listing.finding.to_json()
        del finding["places"]
        count = sum(own.count for own in listing.cases.values())
        findings.append(
            {
                **finding,
                "count": count,
                "remark": listing.remark,
                "cases": list(listing.cases),
                "ids": list(dict.fromkeys(own.id for own in listing.cases.values())),
            }
        )
    ops: dict[str, Counter[str]] = {key: Counter() for key in ("added", "removed", "changed")}
    for case in cases.values():
        for key, counts in ops.items():
            counts.update(case["ops"][key])
    return {
        "format": next(iter(cases.values()))["format"],
        "equal": not (findings or sides.only_before or sides.only_after),
        "findings": findings,
        "ops": {key: dict(sorted(counts.items())) for key, counts in ops.items()},
        "cases": cases,
        "only_before": sides.only_before,
        "only_after": sides.only_after,
    }


def _lone_cases(sides: PairedCases, before: str, after: str) -> list[str]:
    return [
        printable(f"{plural(len(names), 'case')} only in {folder}: {', '.join(names)}")
        for names, folder in ((sides.only_before, before), (sides.only_after, after))
        if names
    ]


def _unused(waiver: Waiver, versioned: bool) -> str:
    hint = ". Loose files have no version: give --compiler-version"
    unknown = bool(waiver.versions) and not versioned
    return f"This waiver matches nothing here: {waiver.label}{hint * unknown}"
