"""A run's headline and causes, and how they stand to those of the run before."""

import shlex
import xml.etree.ElementTree as ET

import pytest

from harness.report.junit import junit
from harness.report.summary import summary
from harness.report.terminal import run_lines
from harness.store import Check
from harness.store.failures import carried_forward
from harness.store.records import PastResult
from tests.report.nights import TORCH, Night, node_id, outcome, recorded


def finding(identity="f1", summary="Relu replaced by Gelu", waived="", severity="major", **more):
    found = {"id": identity, "severity": severity, "summary": summary, "waived": waived, **more}
    return Check("ir", "passed" if waived else "failed", "1 finding", details={"findings": [found]})


def cases(causes):
    return [(cause.summary, [subject.case for subject in cause.subjects]) for cause in causes]


def test_failures_are_new_still_failing_or_fixed(tmp_path):
    before = {"still": "failed", "fixed": "failed", "new": "passed", "dodged": "failed"}
    night = Night(tmp_path, TORCH, previous={node_id(TORCH, c): o for c, o in before.items()})
    night.result(TORCH, "still", "failed", message="old trouble")
    night.result(TORCH, "new", "failed", message="new trouble")
    night.result(TORCH, "added", "failed", message="new trouble")
    night.result(TORCH, "fixed")
    night.result(TORCH, "dodged", "skipped", message="no device")

    assert {heading: cases(causes) for _, heading, causes, _ in outcome(night).sections(8)} == {
        "New failures": [("new trouble", ["added", "new"])],
        "Still failing": [("old trouble", ["still"])],
        "Fixed": [("Failed last time", ["fixed"])],
    }


def test_a_finding_shared_by_many_cases_is_one_cause_worded_as_in_a_new_one(tmp_path):
    night = Night(tmp_path, TORCH, previous={node_id(TORCH, "a"): "failed f1"})
    for case in "abc":
        night.result(TORCH, case, "failed", finding(summary=f"Gelu in {case}"))

    (cause,) = outcome(night).failures
    assert {s.case: new for s, new in cause.by_case} == {"a": False, "b": True, "c": True}
    assert cause.summary == "Gelu in b (figures from b)"
    assert outcome(night).headline == "3 tests failed: 1 new cause"


def test_one_change_is_one_cause_though_each_case_has_an_id_of_its_own(tmp_path):
    night = Night(tmp_path, TORCH)
    for case in "ab":
        night.result(TORCH, case, "failed", finding(f"id-{case}", group="g"))
    (cause,) = outcome(night).failures
    assert {s.case: own for s, own in cause.ids.items()} == {"a": "id-a", "b": "id-b"}


@pytest.mark.parametrize(
    "released, news", [(["f1"], "nothing new"), (["f1", "f2"], "1 new cause"), ([], "1 new cause")]
)
def test_a_finding_that_only_has_a_new_id_and_new_words_is_not_new(tmp_path, released, news):
    last = Night(tmp_path / "last", TORCH)
    last.result(TORCH, "a", "failed", finding("f1", "2 Relu replaced"))
    night = Night(tmp_path / "this", TORCH)
    night.run.update(previous_id="last", previous=carried_forward([], last.run.results()))
    night.result(TORCH, "a", "failed", finding("placed", group="g", released_ids=released))
    assert outcome(night).headline == f"1 test failed: {news}"


def test_no_old_cause_is_shown_while_a_new_one_is_left_out(tmp_path):
    night = Night(tmp_path, TORCH, previous={node_id(TORCH, "old"): "failed f1"})
    night.result(TORCH, "old", "failed", finding(summary="long known"))
    for number in range(11):
        night.result(TORCH, f"new{number}", "failed", finding(f"n{number}"))
        assert ("long known" in summary(outcome(night))) == (number < 9)


def test_a_second_regression_does_not_hide_behind_the_first(tmp_path):
    night = Night(tmp_path, TORCH, previous={node_id(TORCH, "a"): "failed f1"})
    night.result(TORCH, "a", "failed", finding())
    assert outcome(night).headline == "1 test failed: nothing new"

    night.result(TORCH, "a", "failed", finding(), finding("f2", "a stash was lost"))
    assert {heading: cases(causes) for _, heading, causes, _ in outcome(night).sections(8)} == {
        "New failures": [("a stash was lost", ["a"])],
        "Still failing": [("Relu replaced by Gelu", ["a"])],
    }


def test_one_cases_many_findings_do_not_bury_anothers_crash(tmp_path):
    night = Night(tmp_path, TORCH)
    night.result(TORCH, "a", "failed", *(finding(f"f{n}", f"finding {n}") for n in range(9)))
    night.result(TORCH, "z", "failed", message="crash")
    for case in "bc":
        night.result(TORCH, case, "failed", finding("m", "views", severity="minor"))
    ranked = [cause.summary for cause in outcome(night).failures]
    assert ranked[:3] == ["finding 0", "crash", "finding 1"] and ranked[-1] == "views"


def test_messages_that_differ_only_in_their_case_or_figures_are_said_once(tmp_path):
    night = Night(tmp_path, TORCH)
    for case in ("mlp", "mlp-wide"):
        health = Check("health", "warning", f"{len(case)} idle copies", details={"rule": "idle"})
        night.result(TORCH, case, "skipped", health, message=f"no recording of {case}; make one")
        busy = f"{case} on torch found the device busy.\nno IPU is free\nLog: {case}/log.txt"
        gist = "found the device busy: no IPU is free"
        night.result(TORCH, case, "broken", aspect="numerics", message=busy, gist=gist)
        timing = Check("timing", "no_baseline", f"{len(case)} samples/s, with no baseline")
        night.result(TORCH, case, "skipped", timing, aspect="speed", message=timing.summary)

    found = outcome(night)
    assert cases([*found.broken, *found.skips, *found.warnings]) == [
        (words, ["mlp", "mlp-wide"])
        for words in (
            "found the device busy: no IPU is free",
            "no recording of this case; make one",
            "no timing baseline for this hardware and these settings",
            "3 idle copies (figures from mlp)",
        )
    ]


def test_a_waived_finding_is_shown_with_its_reason_and_fails_nothing(tmp_path):
    night = Night(tmp_path, TORCH)
    night.result(TORCH, "a", "passed", finding(waived="agreed"))

    assert outcome(night).verdict == "passed"
    assert cases(outcome(night).warnings) == [("Relu replaced by Gelu (waived: agreed)", ["a"])]


@pytest.mark.parametrize(
    "outcomes, fields, headline",
    [
        (["passed", "skipped"], {}, "Nothing broke, but 1 test was skipped"),
        (["skipped"], {}, "Nothing was checked"),
        (
            ["skipped"],
            {"strict": True},
            "Failed: a strict run must check something; 1 test was skipped",
        ),
        (["skipped"], {"strict": True, "shard": "1/2"}, "Nothing was checked"),
        (["broken", "passed"], {}, "Machine trouble: 1 test could not run"),
        (
            ["broken", "failed"],
            {},
            "1 test failed, with 1 cause; machine trouble: 1 test could not run",
        ),
        (
            ["failed"],
            {"errors": ["cannot collect cases/test_b.py"]},
            "1 test failed, with 1 cause; the run could not finish its job",
        ),
        (["failed"], {"planned": ["lost"]}, "1 test failed, with 1 cause; 1 test did not finish"),
        (["passed"], {"finished": ""}, "The run could not finish its job"),
        (["passed"], {"planned": ["lost"]}, "The run could not finish its job"),
        (
            ["passed"],
            {"strict": True, "warnings": ["w"]},
            "Failed: a strict run allows no warnings",
        ),
    ],
)
def test_the_headline_and_junit_agree_with_the_exit_code(tmp_path, outcomes, fields, headline):
    night = Night(tmp_path, TORCH, **fields)
    for number, result in enumerate(outcomes):
        night.result(TORCH, f"case{number}", result)

    assert outcome(night).headline == headline
    root = ET.fromstring(junit(outcome(night)))
    code = 1 if int(root.get("failures")) else 2 if int(root.get("errors")) else 0
    assert code == night.run.exit_code()
    assert int(root.get("tests")) == len(root.findall(".//testcase"))


@pytest.mark.parametrize(
    "message, gist",
    [
        ("def test():\n>   assert 6 == 8\nE   AssertionError: 6 stashes\nE   more", "6 stashes"),
        ("Traceback (most recent call last):\n  File x\nValueError: bad\n", "ValueError: bad"),
        (">   assert len(stashes) == 8\nE   assert 6 == 8", "assert len(stashes) == 8 (6 == 8)"),
        (
            "a on torch raised an error.\nTraceback (last):\n  File x\nKeyError: 1\n"
            "from user code:\n  File y\nSet VERBOSE=1 for more\nLog: z",
            "raised an error: KeyError: 1",
        ),
        ("\nfirst\nsecond", "first"),
        ("", "failed, with no message"),
    ],
)
def test_a_cause_is_the_telling_line_of_a_message(tmp_path, message, gist):
    night = Night(tmp_path, TORCH)
    night.result(TORCH, "a", "failed", message=message)
    assert cases(outcome(night).failures) == [(gist, ["a"])]


def test_a_failed_invariant_is_not_hidden_by_the_findings_beside_it(tmp_path):
    night = Night(tmp_path, TORCH)
    night.result(TORCH, "a", "failed", finding(), message="E   assert 6 == 8")
    assert [c.summary for c in outcome(night).failures] == [
        "assert 6 == 8",
        "Relu replaced by Gelu",
    ]


def ir(status, against="torch-2.13-cpu", count=1):
    found = {"id": "f1", "severity": "major", "summary": "Gelu", "count": count}
    details = {"baseline_set": against, "findings": [found] * (status == "failed")}
    return Check("ir", status, status, details=details)


def timing(status, change=-0.1, rival=""):
    details = {"metric": "speed", "change": change, "threshold": 0.05, "rival": rival}
    return Check("timing", status, f"{change:.0%}", details=details)


def numbers(status, name="outputs", error=1):
    return Check("numerics", status, f"off by {error}", details={"name": name})


STALE = Check("source", "warning", "stale")
NEW, MOVED, SAME, FIXED = "New failures", "Failing with changed values", "Still failing", "Fixed"


@pytest.mark.parametrize(
    "runs, heading",
    [
        ([("failed", ir("failed")), ("passed", ir("passed"))], FIXED),
        ([("failed", ir("failed")), ("passed", ir("no_baseline"))], None),
        ([("failed", ir("failed", "old")), ("passed", ir("passed"))], None),
        ([("failed", ir("failed")), ("passed",)], None),
        ([("failed", ir("failed")), ("skipped", ir("passed"))], None),
        ([("failed", ir("failed")), ("broken",), ("passed",)], None),
        ([("failed", ir("failed")), ("skipped",), ("passed", ir("passed"))], FIXED),
        ([("failed", ir("failed")), ("passed", ir("passed")), ("passed", ir("passed"))], None),
        ([("failed", ir("failed")), ("passed",), ("failed", ir("failed"))], SAME),
        ([("failed", ir("failed", "old")), ("failed", ir("failed"))], NEW),
        ([("failed", ir("failed")), ("failed", ir("failed", count=9))], MOVED),
        ([("failed", timing("failed")), ("passed", timing("inconclusive"))], None),
        ([("failed", timing("failed", rival="old")), ("passed", timing("passed"))], None),
        ([("failed", timing("failed")), ("failed", timing("failed", -0.12))], SAME),
        ([("failed", timing("failed")), ("failed", timing("failed", -0.5))], MOVED),
        ([("failed", numbers("failed")), ("passed", numbers("passed", "weights"))], None),
        ([("failed", numbers("failed")), ("failed", numbers("failed", "weights"))], NEW),
        ([("failed", numbers("failed")), ("failed", numbers("failed", error=99))], MOVED),
        ([("failed", STALE), ("passed", STALE)], None),
        ([("failed", STALE), ("passed",)], FIXED),
    ],
)
def test_a_failure_is_followed_by_its_check_from_run_to_run(tmp_path, runs, heading):
    past = []
    for result, *checks in runs:
        night = Night(tmp_path, TORCH)
        night.run.update(previous=past, previous_id="before")
        night.result(TORCH, "a", result, *checks, by_checks=True)
        past = carried_forward(past, night.run.results())
    assert [section.heading for section in outcome(night).sections(8)] == [heading] * bool(heading)


@pytest.mark.parametrize(
    "before, after, said",
    [
        ("assert 9 == 8", "assert 0 == 8", "assert 0 == 8 (was: assert 9 == 8)"),
        ("few\nE   assert 9 == 8", "few\nE   assert 0 == 8", "few (values moved)"),
        ("<X at 0x7f1> in /tmp/1/a", "<X at 0x7f2> in /tmp/2/a", "<X at 0x7f2> in /tmp/2/a"),
    ],
)
def test_an_assertion_whose_values_moved_says_so(tmp_path, before, after, said):
    night = Night(tmp_path, TORCH)
    night.result(TORCH, "a", "failed", message=f"E   {before}")
    night.run.update(previous=carried_forward([], night.run.results()))
    night.result(TORCH, "a", "failed", message=f"E   {after}")
    assert [(cause.new, cause.summary) for cause in outcome(night).failures] == [(False, said)]


@pytest.mark.parametrize(
    "checks, headline",
    [
        ([ir("passed"), ir("passed")], "✓ Nothing broke"),
        ([ir("no_baseline"), numbers("passed")], "∅ No baseline was compared (1 case)"),
        ([ir("passed"), ir("no_baseline")], "∅ No IR baseline was compared for 1 of 2 cases"),
        (
            [ir("passed"), timing("no_baseline")],
            "∅ No timing baseline was compared for 1 of 1 case",
        ),
        ([timing("inconclusive")], "? 1 timing was inconclusive"),
        (
            [ir("failed"), ir("no_baseline")],
            "✕ 1 test failed, with 1 cause; no IR baseline was compared for 1 of 2 cases",
        ),
    ],
)
def test_the_headline_says_what_was_not_enforced(tmp_path, checks, headline):
    night = Night(tmp_path, TORCH)
    for case, check in zip("ab", checks):
        night.result(TORCH, case, "failed" if check.status == "failed" else "passed", check)
    assert summary(outcome(night)).startswith(f"## {headline}\n")


def test_the_headline_counts_skipped_tests_as_the_tally_does(tmp_path):
    old, by_check = recorded("2.6"), {"by_checks": True, "ran_to_end": True}
    night = Night(tmp_path, TORCH, old)
    night.result(TORCH, "a")
    night.result(old, "a", "skipped", ir("skipped"), **by_check)
    replayed = "Nothing broke, but 1 case was replayed with no baseline to compare"
    assert outcome(night).headline == replayed
    # As under --against-commit, for a case that the commit lacks.
    night.result(TORCH, "new", "skipped", numbers("skipped"), ir("skipped"), **by_check)
    assert outcome(night).headline == f"{replayed} and 2 tests were skipped"
    assert outcome(night).tally == "1 passed, 2 skipped"


def test_only_a_new_failure_since_another_commit_gets_a_bisect_command(tmp_path):
    good, bad = "a" * 40, "b" * 40
    past = {"new": ("passed", good), "same": ("passed", bad), "old": ("failed", good)}
    night = Night(tmp_path, TORCH, commit=bad, edited=True)
    previous = [PastResult(node_id(TORCH, c), o, passed_at=at) for c, (o, at) in past.items()]
    night.run.update(previous_id="last", previous=previous)
    for case in (*past, "added"):
        night.result(TORCH, case, "failed", finding(case), finding(f"{case} too"))

    (command,) = filter(None, (cause.bisect for cause in outcome(night).failures))
    wanted = f"harness bisect {good[:10]}..{bad[:10]} --target torch --test {node_id(TORCH, 'new')}"
    assert shlex.split(command) == wanted.split()
    assert command in summary(outcome(night)) and command in "\n".join(run_lines(night.run))
    assert f"of commit {bad[:10]} with edits" in summary(outcome(night))
