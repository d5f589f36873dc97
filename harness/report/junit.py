"""A run as JUnit XML: one suite a target. A regression is a failure, a broken machine an error."""

from __future__ import annotations

import re
from collections import Counter
from typing import Iterable
from xml.etree.ElementTree import Element, SubElement, tostring

from harness.report.causes import gist, label
from harness.report.outcome import REPLAYED, Outcome
from harness.store.records import TargetRecord, TestResult
from harness.text import printable

_TAGS = {"failed": "failure", "broken": "error", "skipped": "skipped"}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def junit(outcome: Outcome) -> bytes:
    targets = {target.name: target for target in outcome.manifest.targets}
    results: dict[str, list[TestResult]] = {name: [] for name in targets}
    for result in [*outcome.results, *_run_problems(outcome)]:
        results.setdefault(result.target, []).append(result)
    root = Element("testsuites", name=_text(outcome.manifest.id))
    for name, own in results.items():
        suite = _suite(name, targets.get(name), own)
        suite.set("timestamp", outcome.manifest.started[:19])
        root.append(suite)
    root.attrib.update(_totals([result for own in results.values() for result in own]))
    return tostring(root, encoding="utf-8", xml_declaration=True) + b"\n"


def _run_problems(outcome: Outcome) -> list[TestResult]:
    """What fails the run without failing a test. CI pages read only test cases."""
    problems = [(test, "broken", "did not finish") for test in outcome.unfinished]
    if outcome.errors:
        problems.append(("harness::run", "broken", "\n".join(outcome.errors)))
    if outcome.verdict == "failed" and not outcome.failures:
        message = "\n".join([outcome.headline, *outcome.manifest.warnings])
        problems.append(("harness::strict", "failed", message))
    return [TestResult(test=t, target="", outcome=o, message=m) for t, o, m in problems]


def _suite(name: str, target: TargetRecord | None, results: list[TestResult]) -> Element:
    replayed = bool(target and target.replayed)
    suite = Element("testsuite", _totals(results), name=_text(label(name or "harness", replayed)))
    if target:
        facts = {
            "compiler": target.origin.compiler,
            "version": target.origin.version,
            "replayed": str(replayed).lower(),
            "baselines": target.against,
        }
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
        "failures": str(counts["failed"]),
        "errors": str(counts["broken"]),
        "skipped": str(counts["skipped"]),
        "time": f"{sum(result.seconds for result in results):.3f}",
    }


def _text(text: str) -> str:
    return _NOT_XML.sub(lambda match: printable(match[0]), text)
