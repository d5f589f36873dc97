"""The statistics, on seeded data."""

import random
from collections import Counter
from math import exp

import pytest

from harness import HarnessError
from harness.timing import Rules, Trial, judge, settle
from harness.timing.student import upper_quantile


class Machine:
    """Noise at each level: between nights, between processes and between rounds."""

    def __init__(self, seed, *, night=0.0, process=0.01, round=0.02):
        self.random = random.Random(seed)
        self.night, self.process, self.round = night, process, round

    def noise(self, size):
        return exp(self.random.gauss(0, size))

    def rounds(self, level):
        level *= self.noise(self.process)
        return tuple(level * self.noise(self.round) for _ in range(8))

    def alternating(self, factor, mood=0.0):
        def measure():
            moods = [self.noise(mood) for _ in range(8)]
            sides = (self.rounds(factor), self.rounds(1))
            return Trial(*(tuple(v * m for v, m in zip(side, moods)) for side in sides))

        return measure

    def tonight(self, factor=1.0, reference=1.0):
        factor *= self.noise(self.night)
        return lambda: Trial(self.rounds(factor), reference=(reference,))

    def baseline(self):
        measure = self.tonight()
        return [measure() for _ in range(3)]

    def history(self, nights=30):
        first = self.baseline()
        verdicts = (judge(self.baseline(), Rules(), baseline=first) for _ in range(nights))
        return [1 + verdict.stored.unexplained for verdict in verdicts]

    def shared(self, factor=1.0, *, load=0.0, feels=1.0, rival=None):
        """A neighbour that never leaves slows the reference by `load` or more, in logarithms."""

        def measure():
            loads = [load + self.random.uniform(0, 0.4) for _ in range(30)]

            def rounds(level, share):
                return tuple(level * exp(share * each) * self.noise(self.round) for each in loads)

            theirs = rounds(rival, feels) if rival else ()
            return Trial(
                rounds(factor * self.noise(self.process), feels), theirs, *[rounds(1, 1)] * 2
            )

        return measure


def outcomes(verdicts):
    return Counter(verdict.outcome for verdict in verdicts)


@pytest.mark.parametrize(
    "factor, higher_is_better, outcome",
    [
        (1.0, False, "unchanged"),
        (1.02, False, "unchanged"),
        (1.15, False, "regressed"),
        (0.85, False, "improved"),
        (1.15, True, "improved"),
        (0.85, True, "regressed"),
    ],
)
def test_each_outcome_comes_with_the_change_and_its_interval(factor, higher_is_better, outcome):
    machine, rules = Machine(1, process=0.003, round=0.005), Rules(0.06, higher_is_better)
    for verdict in (
        settle(machine.alternating(factor), rules),
        settle(machine.tonight(factor), rules, baseline=machine.baseline()),
    ):
        assert verdict.outcome == outcome
        assert verdict.change == pytest.approx(factor - 1, abs=0.01)
        assert verdict.interval[0] < factor - 1 < verdict.interval[1]
        assert verdict.value / verdict.baseline_value == pytest.approx(factor, abs=0.01)


def test_the_interval_of_alternating_rounds_is_students():
    from scipy.stats import ttest_1samp

    shifts = [0.01, 0.03, -0.02, 0.04, 0.0]
    verdict = judge([Trial((exp(shift),), (1.0,)) for shift in shifts], Rules())
    expected = ttest_1samp(shifts, 0).confidence_interval()
    assert [end + 1 for end in verdict.interval] == pytest.approx([exp(end) for end in expected])


def test_without_a_baseline_one_attempt_is_made():
    verdict = settle(Machine(1).tonight(7), Rules())
    assert (verdict.outcome, verdict.change, len(verdict.trials)) == ("no baseline", None, 3)
    assert verdict.value == pytest.approx(7, rel=0.03)
    assert len(settle(Machine(1).tonight(7), Rules(first_attempts=3)).trials) == 9


def test_many_steps_of_one_process_prove_nothing():
    verdict = judge([Trial((2.0,) * 10_000, (1.0,) * 10_000)], Rules())
    assert verdict.outcome == "inconclusive"


def test_alternation_cancels_what_the_machine_does_to_both_sides():
    machine = Machine(2)
    found = outcomes(settle(machine.alternating(1.1, mood=0.3), Rules()) for _ in range(100))
    assert found["regressed"] >= 97


def test_a_failure_needs_a_rerun_that_agrees():
    slow, usual = Trial((1.5,), (1.0,)), Trial((1.0,), (1.0,))
    assert judge([slow] * 3, Rules()).in_turns.doubt == "no rerun has confirmed the change"
    assert len(settle(lambda: slow, Rules()).trials) == 4
    assert judge([slow] * 4, Rules()).outcome == "regressed"
    assert settle(iter([slow] * 3 + [usual] * 9).__next__, Rules()).outcome == "inconclusive"


def test_one_odd_process_neither_hides_nor_makes_a_regression():
    machine, odd = Machine(3), Trial((0.6,), (1.0,))
    slower, same = machine.alternating(1.1), machine.alternating(1)
    assert judge([odd, *(slower() for _ in range(8))], Rules()).outcome == "regressed"
    assert judge([odd, *(same() for _ in range(8))], Rules()).outcome == "unchanged"


def test_false_alarms_are_bounded_over_a_whole_run():
    # The threshold is far inside the noise here, so only the test of significance protects.
    machine = Machine(4, process=0.1)

    def runs_with_an_alarm(comparisons):
        rules = Rules(threshold=0.001, false_alarms=0.1, attempts=2, comparisons=comparisons)
        runs = ([settle(machine.alternating(1), rules) for _ in range(20)] for _ in range(50))
        return sum("regressed" in outcomes(run) for run in runs)

    assert runs_with_an_alarm(comparisons=20) <= 9  # 5 are expected
    assert runs_with_an_alarm(comparisons=1) >= 35


def test_history_teaches_how_noisy_nights_are():
    machine = Machine(5, night=0.06)
    history = machine.history()

    def alarms(history):
        return outcomes(
            settle(machine.tonight(), Rules(), baseline=machine.baseline(), history=history)
            for _ in range(100)
        )["regressed"]

    assert alarms(history) <= 3
    assert alarms([]) >= 10


def test_a_quiet_history_sharpens_the_verdict_despite_a_step_in_it():
    machine = Machine(6, process=0.001, round=0.001)
    history = machine.history(15) + [2 * value for value in machine.history(15)]
    rules, baseline = Rules(threshold=0.01), machine.baseline()
    assert settle(machine.tonight(1.025), rules, baseline=baseline).outcome == "inconclusive"
    verdict = settle(machine.tonight(1.025), rules, baseline=baseline, history=history)
    assert verdict.outcome == "regressed"


def test_a_slow_drift_fails_against_the_accepted_baseline():
    machine = Machine(7, process=0.005)
    baseline, history, found = machine.baseline(), [], []
    for night in range(60):
        verdict = settle(machine.tonight(1.002**night), Rules(), baseline=baseline, history=history)
        history.append(1 + verdict.stored.unexplained)
        found.append(verdict.outcome)
    assert "regressed" not in found[:15]
    assert set(found[45:]) == {"regressed"}


def test_a_noisy_baseline_widens_the_interval():
    tonight = [Trial((1.1,))] * 6
    steady = [Trial((value,)) for value in (0.999, 1.0, 1.001)]
    noisy = [Trial((value,)) for value in (0.85, 1.0, 1.15)]
    assert judge(tonight, Rules(), baseline=steady).outcome == "regressed"
    assert judge(tonight, Rules(), baseline=noisy).outcome == "inconclusive"


@pytest.mark.parametrize("factor, reference", [(1.3, 1.3), (1.0, 0.8), (0.8, 0.8)])
def test_a_machine_that_has_moved_makes_it_inconclusive(factor, reference):
    machine = Machine(8)
    verdict = settle(machine.tonight(factor, reference), Rules(), baseline=machine.baseline())
    assert verdict.outcome == "inconclusive"
    assert "machine itself has moved" in verdict.stored.doubt
    assert verdict.stored.machine_change == pytest.approx(reference - 1)


@pytest.mark.parametrize("higher_is_better, factor", [(False, 1.08), (True, 1 / 1.08)])
def test_a_small_move_of_the_machine_is_not_charged_to_the_model(higher_is_better, factor):
    baseline, rules = [Trial((1.0,), reference=(1.0,))] * 3, Rules(0.05, higher_is_better)

    def outcome(reference):
        trials = [Trial((factor,), reference=(reference,))] * 6
        return judge(trials, rules, baseline=baseline).outcome

    assert (outcome(1.0), outcome(1.04)) == ("regressed", "inconclusive")


@pytest.mark.parametrize("higher_is_better", [False, True])
@pytest.mark.parametrize("slowdown, reference", [(3, 0.8), (3, 1.3), (1.25, 0.7), (500, 0.5)])
def test_a_moved_machine_explains_no_more_than_it_moved(higher_is_better, slowdown, reference):
    machine, factor = Machine(8), 1 / slowdown if higher_is_better else slowdown
    rules = Rules(higher_is_better=higher_is_better)
    verdict = settle(machine.tonight(factor, reference), rules, baseline=machine.baseline())
    assert verdict.outcome == "regressed"


@pytest.mark.parametrize("feels", [0.0, 0.7, 1.5])
@pytest.mark.parametrize("then, now", [(0, 0.2), (0.2, 0)])
def test_a_case_is_allowed_as_much_of_a_move_as_it_is_seen_to_feel(feels, then, now):
    machine = Machine(11, process=0.005, round=0.005)
    baseline = [machine.shared(load=then, feels=feels)() for _ in range(9)]
    same, slower = (
        settle(machine.shared(factor, load=now, feels=feels), Rules(), baseline=baseline)
        for factor in (1, 1.25)
    )
    assert same.outcome in ("unchanged", "inconclusive")
    assert (slower.outcome, slower.change) == ("regressed", pytest.approx(0.25, abs=0.03))


def test_a_reference_on_faster_software_does_not_make_the_case_look_slower():
    machine = Machine(13, process=0.005, round=0.005)
    baseline = [machine.shared()() for _ in range(9)]
    tonight = machine.shared(exp(0.3), load=-0.3)  # Only the reference has become faster.
    outcomes = [
        settle(tonight, Rules(same_reference=same), baseline=baseline).outcome
        for same in (True, False)
    ]
    assert outcomes == ["regressed", "inconclusive"]


@pytest.mark.parametrize(
    "today, accepted_tonight, outcome, decided_by",
    [
        (1.0, 1.0, "unchanged", "in_turns"),
        (1.1, 1.0, "regressed", "in_turns"),
        (0.8, 0.7, "regressed", "in_turns"),
        (1.25, 1.25, "regressed", "stored"),
        (1.4, 2.0, "regressed", "stored"),
        (0.7, 0.7, "improved", "stored"),
    ],
)
def test_the_accepted_code_shows_the_model_and_its_figure_the_environment(
    today, accepted_tonight, outcome, decided_by
):
    machine = Machine(12, process=0.005)
    baseline = [machine.shared()() for _ in range(9)]
    tonight = machine.shared(today, load=0.15, rival=accepted_tonight)
    verdict = settle(tonight, Rules(), baseline=baseline)
    assert (verdict.outcome, verdict.change) == (outcome, getattr(verdict, decided_by).change)


def test_in_turns_the_stored_figure_is_still_held_to_the_threshold_and_its_doubt_is_kept():
    def outcome(factor, reference):
        trial, stored = Trial((factor,), (factor,), (reference,)), Trial((1.0,), (), (1.0,))
        return settle(lambda: trial, Rules(), baseline=[stored] * 3).outcome

    assert (outcome(1.1, 1), outcome(1.1, 1.1)) == ("regressed", "unchanged")
    assert outcome(1.5, 1.5) == "inconclusive"


def test_a_large_slowdown_fails_though_a_few_rounds_escape_it():
    stalling, steady = Trial((1.0, 2.0, 2.0, 2.0)), Trial((1.0,) * 4)
    verdict = settle(lambda: stalling, Rules(), baseline=[steady] * 3)
    assert (verdict.outcome, verdict.change) == ("regressed", pytest.approx(2**0.75 - 1))


def test_work_on_several_cores_is_not_charged_for_a_crowd_that_the_reference_escapes():
    def outcome(factor, waiting):
        trial, stored = Trial((factor,), waiting=waiting), Trial((1.0,), waiting=0.05)
        return judge([trial] * 6, Rules(), baseline=[stored] * 3).outcome

    assert (outcome(1.6, 0.5), outcome(1.6, 0.05)) == ("inconclusive", "regressed")
    assert outcome(3, 0.5) == "regressed"


def test_processes_timed_during_a_disturbance_are_set_aside():
    machine = Machine(9, process=0.002)
    baseline, disturbed, calm = machine.baseline(), machine.tonight(1.4, 1.4), machine.tonight()
    trials = iter([disturbed(), disturbed(), disturbed(), *(calm() for _ in range(9))])
    assert settle(trials.__next__, Rules(), baseline=baseline).outcome == "unchanged"


@pytest.mark.parametrize("process", [0.01, 0.04])
def test_a_change_of_the_detectable_size_is_nearly_always_caught(process):
    machine, rules = Machine(10, process=process), Rules(comparisons=20)
    claims = sorted(settle(machine.alternating(1), rules).detectable for _ in range(51))
    size = claims[25]
    caught = outcomes(settle(machine.alternating(1 + size), rules) for _ in range(100))
    halved = outcomes(settle(machine.alternating(1 + size / 2), rules) for _ in range(100))
    assert caught["regressed"] >= 75 > 30 >= halved["regressed"]


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: Rules(threshold=5), "a fraction, such as 0.05"),
        (lambda: Rules(threshold="5%"), "a fraction"),
        (lambda: Rules(processes=1), "at least 2"),
        (lambda: Trial(()), "at least one round"),
        (lambda: Trial((1.0, float("nan"))), "positive number"),
        (lambda: Trial((0.0,)), "positive number"),
        (lambda: Trial((1.0,), (1.0, 1.0)), "as many values"),
        (lambda: judge([], Rules()), "at least one trial"),
        (lambda: judge([Trial((1.0,)), Trial((1.0,), (1.0,))], Rules()), "every trial"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(HarnessError, match=message):
        make()


@pytest.mark.parametrize("freedom", [0.3, 1, 2, 3.7, 33.3, 1e3, 1e5, 1e7, 1e12])
def test_quantiles_of_t_are_scipys(freedom):
    from scipy.stats import t

    for tail in (0.25, 0.1, 0.025, 1e-3, 1e-6, 1e-9):
        assert upper_quantile(tail, freedom) == pytest.approx(t.isf(tail, freedom), rel=1e-6)
