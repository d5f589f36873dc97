import os
import re
import signal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.bisection.criteria import Criterion, Ends, MetricMoves
from harness.bisection.probes import Observation, Probe, Untestable
from harness.bisection.ranges import Range
from harness.bisection.search import Bisection
from harness.store import Check, TestResult
from harness.store.records import CheckKind, Outcome, Status, TimingDetails
from tests.repositories import git, snapshot, write
from tests.runner.histories import TESTS, History, model
from tests.runner.projects import REPOSITORY, wait_until

TEST = "cases/test_nets.py::test_net[torch-a]"


@pytest.fixture
def history(tmp_path):
    """The culprit is on a merged branch, among commits that are broken or of no concern."""
    history = History(tmp_path)
    history.commit({"cases/a/model.py": model("a", note="x = 1")})
    git(history.root, "checkout", "-qb", "side")
    history.commit({"cases/a/model.py": "def net(:"})
    history.commit({"cases/a/model.py": model("a", note="1 / 0")})
    history.commit({"cases/a/model.py": model("a", note="x = 2")})
    history.commit({"notes.txt": "side"})
    history.culprit = history.commit({"cases/a/model.py": model("a", False)}, "Save some time")
    git(history.root, "checkout", "-q", "main")
    for number in range(6):
        history.commit({"cases/b/model.py": model("b", note=f"x = {number}")})
    git(history.root, "merge", "-q", "--no-edit", "side")
    for number in range(12):
        history.commit({"notes.txt": str(number)})
    return history


def culprit(output):
    return re.search(r"The first bad one is (\S+)", output)[1]


def test_a_metric_and_a_finding_lead_to_the_commit(history):
    write(history.root, {"cases/a/model.py": model("a", note="uncommitted = 1")})
    before = snapshot(history.root)
    span = f"{history.first}..HEAD"
    output = history.harness("bisect", span, "--metric=recomputed_flops", "--case=a.*", exits=0)
    assert history.culprit.startswith(culprit(output)) and "Save some time" in output
    assert set(history.builds) == {"a"} and len(history.builds) <= 6
    assert snapshot(history.root, "reports") == before
    (page,) = history.root.glob("reports/bisect-*/index.html")
    assert not (page.parent / "work").exists()

    finding = re.search(r"^major .*?\[(\w+)\]", output, re.M | re.S)[1]
    assert culprit(history.harness("bisect", span, "--finding", finding, exits=0)) == culprit(
        output
    )


def test_a_failing_test_leads_to_the_commit_after_an_interruption(history):
    command = ("bisect", history.first, "main", "--test", "cases/test_nets.py")
    process = history.start(*command)
    assert any(line.startswith("bad") for line in process.stdout)
    os.killpg(process.pid, signal.SIGINT)
    wait_until(lambda: process.poll() is not None)
    assert process.returncode == 2 and "the same command goes on" in process.communicate()[0]

    output = history.harness(*command, exits=0)
    assert history.culprit.startswith(culprit(output)) and "checkpoint" in output
    assert set(history.builds) == {"a"}
    assert f"running the tests on {history.first[:7]}" not in output


def test_a_new_test_runs_on_each_commits_models(tmp_path):
    history = History(tmp_path, "a")
    bad = history.commit({"cases/a/model.py": model("a", False)})
    history.commit({"cases/a/model.py": model("a", False, note="x = 1")})
    new = TESTS.format(names=["a"])
    write(history.root, {"cases/test_new.py": new})
    output = history.harness("bisect", "HEAD~2..", "--test", "cases/test_new.py", exits=0)
    assert bad.startswith(culprit(output))


def test_ends_that_are_not_good_and_bad(tmp_path):
    history = History(tmp_path, "a")
    history.commit({"cases/a/model.py": model("a", note="x = 1")})
    for arguments, error in {
        ("HEAD~..HEAD", "--test", TEST): "no test fails at the bad end",
        ("HEAD~..HEAD", "--finding", "12345678"): "has no finding 12345678",
        ("HEAD..HEAD~", "--test", TEST): "The good end comes first",
        ("HEAD..nowhere", "--test", TEST): "'nowhere' is no commit",
    }.items():
        assert error in history.harness("bisect", *arguments, exits=2)


@pytest.fixture
def recordings(tmp_path, monkeypatch):
    (tmp_path / "baselines").symlink_to(REPOSITORY / "baselines")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "arguments",
    [
        "recorded --case vit.training --metric stashes",
        "recorded-2.6 recorded-3.1 recorded-3.4 --case vit.training --metric stashes --threshold 4",
        "recorded --case vit.training --finding 637fb74e",
        "baselines/poplar-2.6-ipu2 baselines/poplar-3.1-ipu2 baselines/poplar-3.4-ipu2 "
        "--case vit.training --metric stashes --threshold 50%",
    ],
)
def test_the_sdk_that_began_to_stash_vits_constant(cli, recordings, arguments):
    done = cli("bisect", *arguments.split())
    assert done.exit_code == 0 and "3.1" in culprit(done.output)
    assert "the constant 0.25" in done.output


@pytest.mark.parametrize(
    "arguments, error",
    [
        ("recorded --case vit.training --metric stashes --threshold 70%", "does not pass"),
        ("recorded-3.1 recorded-3.4 --case vit.training --metric stashes", "5 at one and 5 at"),
        ("recorded --case vit.trainig --metric stashes", "vit.training"),
        ("recorded --metric stashes --threshold much", "--threshold is a change"),
        ("recorded-3.1 recorded-9.9 --metric ops", "no target 'recorded-9.9'"),
        ("recorded-3.1 --metric ops", "two or more"),
        ("recorded", "one of --test"),
    ],
)
def test_a_question_with_no_answer(cli, recordings, arguments, error):
    done = cli("bisect", *arguments.split())
    assert done.exit_code == 2 and error in done.output


def timed(rate, change, margin):
    interval = [change - margin, change + margin]
    details = TimingDetails(metric="rate", change=change, interval=interval)
    check = Check(CheckKind.TIMING, Status.PASSED, "", "net", "", details, {"rate": rate})
    result = TestResult(test="t", target="torch", outcome=Outcome.PASSED, checks=[check])
    return Observation({"net": None}, {"t": result})


def test_speed_is_judged_by_its_change_in_turns_and_not_by_the_hours_figure():
    slower = MetricMoves("rate")
    with pytest.raises(Untestable, match="100 at one and 100 at the other"):
        slower.calibrate(timed(100, 0, 0.02), timed(50, -0.01, 0.02))
    slower = MetricMoves("rate")
    assert slower.calibrate(timed(100, 0, 0.02), timed(130, -0.2, 0.02)) == (
        {"net"},
        "rate 80",
        "rate 100",
    )
    assert slower.judge(timed(50, -0.01, 0.02)) == (False, "rate 99")
    assert slower.judge(timed(200, -0.19, 0.02)) == (True, "rate 81")
    with pytest.raises(Untestable, match="no clear rate"):
        slower.judge(timed(100, -0.06, 0.1))


class Numbered(Probe, Criterion):
    """Versions are numbers. What their source shows may have nothing to do with what is bad."""

    def __init__(self, first_bad, broken, sources):
        self.first_bad, self.broken, self.sources = first_bad, broken, sources

    def observe(self, version):
        if int(version) in self.broken:
            raise Untestable
        return int(version)

    def same(self, first, second):
        return self.sources[int(first)] == self.sources[int(second)]

    def calibrate(self, good, bad):
        return Ends(set(), "")

    def judge(self, seen):
        return seen >= self.first_bad, ""


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.integers(1, 11),
    st.sets(st.integers(1, 10), max_size=3),
    st.lists(st.integers(0, 4), min_size=12, max_size=12).map(sorted),
)
def test_the_answer_is_exact_whatever_the_source_suggests(first_bad, broken, sources):
    numbered = Numbered(first_bad, broken, sources)
    result = Bisection(Range(list(map(str, range(12)))), numbered, numbered, lambda _: None).run()
    low = max(n for n in range(first_bad) if n not in broken)
    high = min(n for n in range(first_bad, 12) if n not in broken)
    assert sorted(map(int, result.culprits)) == list(range(low + 1, high + 1))
    assert (result.last_good, result.first_bad) == (str(low), str(high))
