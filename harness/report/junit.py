"""A run as JUnit XML: one suite a target. A regression is a failure, a broken machine an error."""

from __future__ import annotations

import re
from collections import Counter
from typing import Iterable
from xml.etree.ElementTree import Element, SubElement, tostring

from harness.report.causes import label
from harness.report.outcome import REPLAYED, RunOutcome
from harness.store.failures import gist
from harness.store.records import Outcome, Status, TargetRecord, TestResult
from harness.text import printable

_TAGS = {Outcome.FAILED: "failure", Outcome.BROKEN: "error", Outcome.SKIPPED: "skipped"}
_NOT_ENFORCED = (Status.NO_BASELINE, Status.INCONCLUSIVE)
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def junit(outcome: RunOutcome) -> bytes:
    targets = {target.name: target for target in outcome.manifest.targets}
    results: dict[str, list[TestResult]] = {name: [] for name in targets}
    for result in [*outcome.results, *_run_problems(outcome)]:
        results.setdefault(result.target, []).append(result)
    root = Element("testsuites", name=_text(outcome.manifest.id))
    for name, own in results.items():
        suite = _suite(name, targets.get(name), own, outcome.headline)
        suite.set("timestamp", outcome.manifest.started[:19])
        root.append(suite)
    root.attrib.update(_totals([result for own in results.values() for result in own]))
    return tostring(root, encoding="utf-8", xml_declaration=True) + b"\n"


def _run_problems(outcome: RunOutcome) -> list[TestResult]:
    """What the tests' own outcomes do not show. CI pages read only test cases."""
    problems = [(test, Outcome.BROKEN, "did not finish") for test in outcome.unfinished]
    if outcome.errors:
        problems.append(("harness::run", Outcome.BROKEN, "\n".join(outcome.errors)))
    if outcome.verdict == Outcome.FAILED and not outcome.failures:
        message = "\n".join([outcome.headline, *outcome.manifest.warnings])
        problems.append(("harness::strict", Outcome.FAILED, message))
    passed = [result for result in outcome.results if result.outcome == Outcome.PASSED]
    if any(check.status in _NOT_ENFORCED for result in passed for check in result.checks):
        problems.append(("harness::enforced", Outcome.SKIPPED, outcome.headline))
    return [TestResult(test=t, target="", outcome=o, message=m) for t, o, m in problems]


def _suite(
    name: str, target: TargetRecord | None, results: list[TestResult], headline: str
) -> Element:
    replayed = bool(target and target.replayed)
    suite = Element("testsuite", _totals(results), name=_text(label(name or "harness", replayed)))
    facts = {"headline": headline}
    if target:
        facts.update(compiler=target.origin.compiler, version=target.origin.version)
        facts.update(replayed=str(replayed).lower(), baselines=target.against)
    properties = SubElement(suite, "properties")
    for key, value in facts.items():
        SubElement(properties, "property", name=key, value=_text(value))
    suite.extend([_test(result, replayed) for result in results])
    return suite


def _test(result: TestResult, replayed: bool) -> Element:
    path, _, name = result.test.partition("::")
    test = Element(
        "testcase",
        classname=_text(re.sub(r"\.py$", "", path).replace("/", ".")),
        # Many CI pages show neither suites nor properties, so the label is in the name too.
        name=_text(label(name or path, replayed)),
        time=f"{result.seconds:.3f}",
    )
    if result.outcome in _TAGS:
        problem = SubElement(test, _TAGS[result.outcome], message=_text(gist(result)))
        problem.text = _text(result.message)
    lines = [f"{check.kind} {check.status}: {check.summary}" for check in result.checks]
    if replayed:
        lines.insert(0, REPLAYED)
    if lines:
        SubElement(test, "system-out").text = _text("\n".join(lines))
    return test


def _totals(results: Iterable[TestResult]) -> dict[str, str]:
    results = list(results)
    counts = Counter(result.outcome for result in results)
    return {
        "tests": str(len(results)),
        "failures": str(counts[Outcome.FAILED]),
        "errors": str(counts[Outcome.BROKEN]),
        "skipped": str(counts[Outcome.SKIPPED]),
        "time": f"{sum(result.seconds for result in results):.3f}",
    }


def _text(text: str) -> str:
    return _NOT_XML.sub(lambda match: printable(match[0]), text)
