"""False alarms and misses of the timing verdict, beside pytest-benchmark's `mean:5%`.

    python benchmarks/timing.py --save samples.json    # measure, then print the tables
    python benchmarks/timing.py --load samples.json    # judge those samples again

Needs torch, pytest-benchmark, about 10 GB of memory, and a machine that is doing nothing else.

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
from harness.timing import Rules, judge, settle

ROOT = Path(__file__).resolve().parent.parent
#: A ninth more layers, which the fixed cost of a call dilutes to about a tenth more time.
LAYERS, SLOWER_LAYERS = 36, 40
#: The fixture's defaults, in a run of ten throughput tests.
RULES = Rules(higher_is_better=True, comparisons=20)
STEPS, BASELINES = 3, 30
#: The processes timed for one comparison of each kind, with a margin: for fitting the time limit.
PROCESS_TIMINGS = 27


@dataclass
class Comparison:
    slowed: bool
    processes: List[Rounds]
    baseline: Tuple[Rounds, ...] = ()


@dataclass
class Samples:
    format: int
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
    start = time.monotonic()

    def left():
        return options.seconds - (time.monotonic() - start)

    def say(text):
        print(f"{time.monotonic() - start:4.0f} s  {text}", file=sys.stderr)

    draw, most = random.Random(0), rules.processes * rules.attempts
    kinds = [False] * options.unchanged + [True] * options.slowed
    draw.shuffle(kinds)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        runner = Runner(Run.create(folder, Manifest(id="timing", started="")), Settings(ROOT))
        stack.enter_context(runner.exclusive())
        counts = {LAYERS: 2 * most, SLOWER_LAYERS: most}
        usual, slower, machine = start_pool(stack, runner, folder, counts)
        schedule = fitted_schedule(usual, len(kinds), left())
        say(f"{3 * most} processes are ready; {schedule}")

        # Timed first and used last, so that the machine has had minutes in which to move.
        baselines = []
        for _ in range(BASELINES):
            children = draw.sample(usual, rules.processes)
            baselines.append((children, tuple(time_rounds(c, schedule) for c in children)))

        alternating, stored = [], []
        for slowed in kinds:
            if left() > 0:
                draw.shuffle(usual)
                own = draw.sample(slower, most) if slowed else usual[most:]
                alternating.append(compare(slowed, own, usual[:most], (), schedule, rules))
        say(f"{len(alternating)} comparisons in alternating rounds")
        for slowed in kinds:
            if left() > 0:
                children, baseline = draw.choice(baselines)
                own = draw.sample(
                    slower if slowed else [c for c in usual if c not in children], most
                )
                stored.append(compare(slowed, own, [], baseline, schedule, rules))
        say(f"{len(stored)} comparisons against stored baselines")

        seconds = time.monotonic() - start
        samples = Samples(1, machine, 3 * most, schedule, rules, seconds, alternating, stored)
        if options.save:
            options.save.write_bytes(msgspec.json.encode(samples))
        print(report(samples), flush=True)
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda child: child.close(), usual + slower))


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


def table(title, comparisons, rules):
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
        moved = sum("machine" in verdict.doubt for verdict in every)
        lines.append(
            f"\nThe median comparison used {median(len(v.trials) for v in every):g} processes a "
            f"side and could have seen a change of {median(v.detectable for v in every):.1%}."
            + (f" In {moved}, the reference showed that the machine had moved." if moved else "")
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
            table("Alternating rounds", samples.alternating, rules),
            table("Against stored baselines", samples.stored, rules),
        ]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--unchanged", type=int, default=200, help="comparisons of equal models")
    parser.add_argument("--slowed", type=int, default=100, help="comparisons with the slower one")
    parser.add_argument("--attempts", type=int, default=RULES.attempts, help="sets the pool's size")
    parser.add_argument("--seconds", type=float, default=450, help="stop measuring after this long")
    parser.add_argument("--save", type=Path, help="keep the raw samples in this file")
    parser.add_argument("--load", type=Path, help="judge saved samples, and measure nothing")
    options = parser.parse_args()
    if options.load:
        print(report(msgspec.json.decode(options.load.read_bytes(), type=Samples)))
    else:
        measure(options, replace(RULES, attempts=options.attempts))


if __name__ == "__main__":
    main()
