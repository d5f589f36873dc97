"""False alarms and misses of the timing verdict, beside pytest-benchmark's `mean:5%`.

    python benchmarks/timing.py                                     # measure, save and print
    python benchmarks/timing.py --load reports/timing-samples.json  # print again

Needs torch, pytest-benchmark, about 10 GB of memory, and up to 11 minutes of a machine that is
doing nothing else.

Every sample is a real step of a compiled model in a child process. Starting one takes seconds, so
the comparisons draw their processes from a pool; none uses a process twice, and each has timings
of its own. The slower model has more layers.
"""

import argparse
import random
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from statistics import median
from typing import List, Tuple

import msgspec
from pytest_benchmark.stats import Stats
from pytest_benchmark.utils import parse_compare_fail

from harness.runner import Runner, resolve_targets
from harness.runner.rounds import Round, Rounds, Schedule, steadied, time_rounds
from harness.settings import Settings
from harness.store import Manifest, Run, identify
from harness.store.files import write_atomically
from harness.timing import Rules, judge, settle

ROOT = Path(__file__).resolve().parent.parent
SAMPLES_FILE = ROOT / "reports" / "timing-samples.json"
#: A ninth more layers, which the fixed cost of a call dilutes to about a tenth more time.
LAYERS, SLOWER_LAYERS = 9, 10
#: The fixture's defaults, in a run of ten throughput tests.
RULES = Rules(higher_is_better=True, comparisons=20)
STEPS, BASELINES, SAVE_EVERY = 2, 30, 25
MOST_FALSE_ALARMS, LEAST_CAUGHT, LEAST_UNCHANGED = 0.01, 0.95, 200
#: What one comparison of each kind costs, in timings of one process: for fitting the time limit.
PROCESS_TIMINGS = 35


@dataclass
class Comparison:
    slowed: bool
    processes: List[Rounds]
    baseline: Tuple[Rounds, ...] = ()


@dataclass
class Samples:
    machine: str
    pool: int
    schedule: Schedule
    rules: Rules
    seconds: float
    alternating: List[Comparison]
    stored: List[Comparison]


def trial(rounds):
    return rounds.trial(Round.samples_per_second)


def compare(slowed, own, rivals, baseline, schedule, rules):
    """The product's own loop decides how many of the processes are timed."""
    comparison = Comparison(slowed, [], baseline)

    def measure():
        rival = rivals.pop() if rivals else None
        comparison.processes.append(time_rounds(own.pop(), schedule, rival=rival))
        return trial(comparison.processes[-1])

    settle(measure, rules, baseline=[trial(rounds) for rounds in baseline])
    return comparison


def start_pool(stack, runner, folder, counts):
    target = steadied(resolve_targets(Settings(ROOT), ["torch"])[0])

    def start(layers):
        case = identify(ROOT, "benchmarks.timing_model:stack", {"layers": layers})
        child = stack.enter_context(runner.open(target, case))
        child.request("compile", cache=str(folder / "cache"))
        return child

    with ThreadPoolExecutor(2) as threads:
        # The first of each kind fills the cache for the rest.
        pools = [[child] for child in threads.map(start, counts)]
        for pool, (layers, count) in zip(pools, counts.items()):
            pool += threads.map(start, [layers] * (count - 1))
    hardware = runner.origin(target).hardware
    return (*pools, f"{hardware['processor']}, {hardware['cores']} cores")


def fitted_schedule(children, comparisons, seconds):
    """As many rounds as there is time for, up to the fixture's default."""
    schedule, start = Schedule(steps=STEPS), time.monotonic()
    time_rounds(children[0], schedule, rival=children[1])
    one_round = (time.monotonic() - start) / (2 * (schedule.rounds + 1))
    affordable = int(seconds / (comparisons * PROCESS_TIMINGS * one_round)) - 1
    return replace(schedule, rounds=min(max(affordable // 2 * 2, 4), schedule.rounds))


def measure(options, rules):
    """Saves as it goes, so that a run which is cut short can still be printed."""
    start, draw, most = time.monotonic(), random.Random(0), rules.processes * rules.attempts
    kinds = [False] * options.unchanged + [True] * options.slowed
    draw.shuffle(kinds)

    def left():
        return options.seconds - (time.monotonic() - start)

    def save():
        samples.seconds = time.monotonic() - start
        write_atomically(options.save, msgspec.json.encode(samples))
        done = f"{len(samples.alternating)} alternating, {len(samples.stored)} stored"
        print(f"{samples.seconds:4.0f} s: {done}, in {options.save}", file=sys.stderr)

    def in_turns(slowed):
        draw.shuffle(usual)
        own = draw.sample(slower, most) if slowed else usual[most:]
        return compare(slowed, own, usual[:most], (), schedule, rules)

    def against_stored(slowed):
        children, baseline = draw.choice(baselines)
        own = draw.sample(slower if slowed else [c for c in usual if c not in children], most)
        return compare(slowed, own, [], baseline, schedule, rules)

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        runner = Runner(Run.create(folder, Manifest(id="timing", started="")), Settings(ROOT))
        stack.enter_context(runner.exclusive())
        counts = {LAYERS: 2 * most, SLOWER_LAYERS: most}
        usual, slower, machine = start_pool(stack, runner, folder, counts)
        schedule = fitted_schedule(usual, len(kinds), left())
        samples = Samples(machine, 3 * most, schedule, rules, 0.0, [], [])
        save()

        # Timed first and used last, so that the machine has had minutes in which to move.
        groups = [draw.sample(usual, rules.processes) for _ in range(BASELINES)]
        baselines = [(group, tuple(time_rounds(c, schedule) for c in group)) for group in groups]
        for made, make in ((samples.alternating, in_turns), (samples.stored, against_stored)):
            for slowed in takewhile(lambda _: left() > 0, kinds):
                made.append(make(slowed))
                if len(made) % SAVE_EVERY == 0:
                    save()
        save()


def our_verdict(comparison, rules):
    """Attempt by attempt, as when it was measured."""
    trials = [trial(rounds) for rounds in comparison.processes]
    baseline = [trial(rounds) for rounds in comparison.baseline]
    for count in range(rules.processes, len(trials) + 1, rules.processes):
        verdict = judge(trials[:count], rules, baseline=baseline)
        if verdict.outcome != "inconclusive":
            break
    return verdict


def pytest_benchmark_fails(comparison):
    """Its own check, on every step that our verdict saw."""
    old = [each for rounds in comparison.processes for each in rounds.rival]
    old += [each for rounds in comparison.baseline for each in rounds.own]
    new = [each for rounds in comparison.processes for each in rounds.own]
    sides = Stats(), Stats()
    for stats, rounds in zip(sides, (new, old)):
        for each in rounds:
            for seconds in each.steps:
                stats.update(seconds)
    return bool(parse_compare_fail("mean:5%").fails(*(stats.as_dict() for stats in sides)))


def share(count, total):
    return f"{count} of {total} ({count / total:.1%})" if total else "not measured"


def table(title, comparisons, rules, *, has_goal):
    groups = [[c for c in comparisons if c.slowed == slowed] for slowed in (False, True)]
    verdicts = [[our_verdict(c, rules) for c in group] for group in groups]
    counts = [Counter(verdict.outcome for verdict in group) for group in verdicts]

    def row(name, numbers):
        return f"| {name} | {' | '.join(map(share, numbers, map(len, groups)))} |"

    lines = [
        f"### {title}\n",
        "| | Unchanged model | Slower model |",
        "|---|---|---|",
        row("**ir-harness fails the test**", [count["regressed"] for count in counts]),
        *(
            row(f"ir-harness says {outcome}", [count[outcome] for count in counts])
            for outcome in ("inconclusive", "unchanged", "improved")
        ),
        row(
            "**pytest-benchmark `mean:5%` fails it**",
            [sum(map(pytest_benchmark_fails, group)) for group in groups],
        ),
    ]
    if every := verdicts[0] + verdicts[1]:
        lines.append(
            f"\nThe median comparison timed {median(len(v.trials) for v in every):g} trials."
        )
        if seen := [v.detectable for v in every if v.detectable is not None]:
            lines.append(f"The median claim of the smallest visible change was {median(seen):.1%}.")
        if moved := len(every) - len(seen):
            lines.append(f"In {moved} comparisons the reference showed that the machine had moved.")
    if has_goal:
        (alarms, caught), (equal, slowed) = (c["regressed"] for c in counts), map(len, groups)
        met = equal >= LEAST_UNCHANGED and alarms <= MOST_FALSE_ALARMS * equal
        met = met and caught >= LEAST_CAUGHT * slowed > 0
        lines.append(
            f"Goal: at most {MOST_FALSE_ALARMS:.0%} false alarms in {LEAST_UNCHANGED} comparisons "
            f"or more, and {LEAST_CAUGHT:.0%} of slowdowns caught: {'met' if met else 'NOT met'}."
        )
    return "\n".join(lines)


def report(samples):
    pairs = [
        (own.seconds_per_step(), rival.seconds_per_step())
        for comparison in samples.alternating
        for rounds in comparison.processes
        for own, rival in zip(rounds.own, rounds.rival)
        if comparison.slowed
    ]
    size = "The slower model was not timed."
    if pairs:
        size = (
            f"A step takes {median(old for _, old in pairs) * 1000:.2f} ms, and one of the slower "
            f"model {median(new / old for new, old in pairs) - 1:.1%} longer (the median of "
            f"{len(pairs):,} pairs of rounds)."
        )
    schedule, rules = samples.schedule, samples.rules
    method = (
        f"{samples.machine}; {samples.seconds:.0f} s. The pool has {samples.pool} processes, a "
        f"third of them slower. Each is timed for {schedule.rounds} rounds of {schedule.steps} "
        f"steps. {size} The threshold is {rules.threshold:.0%}. The stored baselines are "
        f"{BASELINES}, minutes old, with no history."
    )
    return "\n\n".join(
        [
            method,
            table("Alternating rounds", samples.alternating, rules, has_goal=True),
            table("Against stored baselines", samples.stored, rules, has_goal=False),
        ]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--unchanged", type=int, default=200, help="comparisons of equal models")
    parser.add_argument("--slowed", type=int, default=100, help="comparisons with the slower one")
    parser.add_argument("--attempts", type=int, default=RULES.attempts, help="sets the pool's size")
    parser.add_argument("--seconds", type=float, default=630, help="stop measuring after this long")
    parser.add_argument("--save", type=Path, default=SAMPLES_FILE, help="where the raw samples go")
    parser.add_argument("--load", type=Path, help="judge saved samples, and measure nothing")
    options = parser.parse_args()
    if not options.load:
        measure(options, replace(RULES, attempts=options.attempts))
    print(report(msgspec.json.decode((options.load or options.save).read_bytes(), type=Samples)))


if __name__ == "__main__":
    main()
