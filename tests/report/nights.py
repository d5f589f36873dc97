"""Run folders made through the store, from real recordings, without running pytest."""

import json

from msgspec.structs import replace

from harness.diff import compare
from harness.report.outcome import RunOutcome
from harness.store import FORMAT, Case, Check, Entry, Manifest, Origin, Run, TestResult
from harness.store.records import CheckKind, PastResult, Status, TargetRecord
from tests.recordings import recording, recording_text

NASTY = "=1+1</script><img src=x onerror=alert(1)><!-- ]]> \"'\\N &amp; {{7*7}} \x1b[2J\0"
TORCH = TargetRecord(
    "torch",
    Origin("torch", "2.13", "cpu", "cpu", {"torch": "2.13.0"}, {"threads": "2"}),
    against="torch-2.13-cpu",
)


def recorded(sdk, against=None):
    origin = Origin("poplar", sdk, "ipu2", "offline")
    return TargetRecord(f"recorded-{sdk}", origin, True, f"poplar-{against or sdk}-ipu2")


class Night:
    def __init__(self, folder, *targets, previous=None, **fields):
        """`previous` maps a test to its outcome and then its findings, as in "failed f1 f2"."""
        past = [(test, *words.split()) for test, words in (previous or {}).items()]
        manifest = Manifest(
            id="tonight",
            started="2026-03-02T02:00:00+00:00",
            finished="2026-03-02T02:03:20+00:00",
            targets=list(targets),
            previous_id="last-night" if previous else "",
            previous=[PastResult(test, outcome, findings) for test, outcome, *findings in past],
        )
        self.run = Run.create(folder, replace(manifest, **fields))

    def result(
        self, target, case, outcome="passed", *checks, aspect="structure", message="", **more
    ):
        result = TestResult(
            test=node_id(target, case, aspect),
            target=target.name,
            outcome=outcome,
            aspect=aspect,
            cases=[case] if case else [],
            message=message or "\n".join(c.summary for c in checks if c.status == "failed"),
            checks=[replace(check, case=check.case or case) for check in checks],
            **more,
        )
        self.run.put_result(result)

    def capture(self, target, case, text, *, baseline=None):
        entry = Entry(
            format=FORMAT, part="ir", case=Case(case, "cases.model:build"), origin=target.origin
        )
        self.run.captures(target.name).put(replace(entry, replayed=target.replayed), text.encode())
        if baseline:
            self.run.baselines(target.against).put(entry, baseline.encode())

    def replay(self, target, name, *, case=None, waived=""):
        """What the plugin records of a recording, checked against the target's baselines."""
        case, sdk, against = case or name, target.origin.version, target.against.split("-")[1]
        if against == sdk:
            self.capture(target, case, recording_text(sdk, name))
            skip = Check("ir", "skipped", "a recording is not checked against itself")
            return self.result(target, case, "passed", skip)
        self.capture(
            target, case, recording_text(sdk, name), baseline=recording_text(against, name)
        )
        check = ir_check(target, compare(recording(against, name), recording(sdk, name)), waived)
        return self.result(target, case, check.status, check)


def ir_check(target, diff, waived=""):
    findings = [
        {
            "waived": waived,
            **{key: f.to_json()[key] for key in ("id", "severity", "summary", "risk", "group")},
        }
        for f in diff.findings
    ]
    status = Status.FAILED if findings and not waived else Status.PASSED
    details = {"baseline_set": target.against, "findings": findings}
    return Check(CheckKind.IR, status, f"{len(findings)} findings", details=details)


def node_id(target, case, aspect="structure"):
    return f"cases/test_{aspect}.py::test_it[{target.name}-{case}]"


def named(name, program="mlp-sgd"):
    """A real program's text, with `name` in every op's name, every tensor's and an attribute."""
    graphs = json.loads(recording_text("3.4", program))
    for op in (op for ops in graphs.values() for op in ops):
        op["name"] = name
        op["attributes"][name] = name
        for tensor in op["inputs"] + op["outputs"]:
            tensor["name"] += name
    return json.dumps(graphs)


def outcome(night):
    return RunOutcome(night.run)
