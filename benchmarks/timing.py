"""False alarms and misses of the nightly timing verdict, beside pytest-benchmark's `mean:5%`.

    python benchmarks/timing.py                                      # measure, save and print
    python benchmarks/timing.py --load reports/timing-samples.jsonl  # print again

Needs torch, pytest-benchmark, about 8 GB of memory, and 25 minutes of a machine that is doing
nothing else.

Every sample is a real step of a compiled model, timed by the product's own loop, and every slowdown
is more work. Starting a process takes longer than timing it, so they come from a pool. A *night* is
a few of them timed one after another. Each night is judged against every baseline of its model, by
the product's own verdict; one that is in doubt goes on into the next night of its kind. The rules
are the defaults for a run of ten tests, with no history. In each condition, 18 unchanged nights and
8 or 9 of each slower kind are judged against their model's 6 baselines, on a pool of 96 processes.

The models are a library's products, Inductor's own kernels, and a training step that is mostly the
framework's overhead. The busy neighbour is two processes that work and rest, up to 6 s at a time.
"""

import argparse
import multiprocessing
import random
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import cycle, product
from math import expm1
from pathlib import Path
from statistics import median
from typing import List

import msgspec
import numpy as np
from pytest_benchmark.stats import Stats
from pytest_benchmark.utils import parse_compare_fail

from harness.runner import Runner, resolve_targets
from harness.runner.rounds import Round, Rounds, Schedule, steadied, time_rounds
from harness.settings import Settings
from harness.store import Manifest, Run, identify
from harness.timing import Rules, Trial, settle
from harness.timing.estimates import alternating
from harness.timing.verdicts import QUICK_TO_START

ROOT = Path(__file__).resolve().parent.parent
SAMPLES_FILE = ROOT / "reports" / "timing-samples.jsonl"
#: The fixture's defaults, in a run of ten throughput tests.
RULES = Rules(higher_is_better=True, comparisons=20, **QUICK_TO_START)
BASELINE, UNCHANGED = "baseline", "Unchanged"
MODEL, LIBRARY, TWICE = "Model 10% slower", "Environment 25% slower", "Environment twice as slow"
LAYERS = 18
#: The layers that make each model that much slower.
MORE_LAYERS = {
    "products": {MODEL: 2, LIBRARY: 5, TWICE: 21},
    "kernels": {MODEL: 2, LIBRARY: 5, TWICE: 21},
    "training": {MODEL: 4, LIBRARY: 9, TWICE: 37},
}
POOL = {UNCHANGED: 14, MODEL: 8, LIBRARY: 7, TWICE: 3}
#: One turn of a model: each night, with the processes that are timed in it.
NIGHTS = [(BASELINE, 9), (UNCHANGED, 6), (MODEL, 6), (LIBRARY, 6), (UNCHANGED, 3), (TWICE, 3)]
QUIET, BUSY = "Quiet", "With a busy neighbour"


@dataclass
class Night:
    condition: str
    model: str
    kind: str
    seconds: float
    processes: List[Rounds]


def neighbour(seed):
    """Multiplies and copies for up to 6 s, then rests for up to 6 s."""
    draw, small, large = random.Random(seed), np.ones((48, 48)), np.ones(1 << 22)
    while True:
        until = time.monotonic() + draw.uniform(0.2, 6)
        while time.monotonic() < until:
            large.copy()
            for _ in range(300):
                small @ small
        time.sleep(draw.uniform(0.2, 6))


@contextmanager
def neighbours(number, draw):
    context = multiprocessing.get_context("spawn")
    started = [context.Process(target=neighbour, args=(draw.random(),)) for _ in range(number)]
    for each in started:
        each.start()
    try:
        yield
    finally:
        for each in started:
            each.terminate()
            each.join()


def start_pool(stack, runner, cache, model, kind):
    """A slower model has other parameters. In a slower environment, the source is the same."""
    target = steadied(resolve_targets(Settings(ROOT), ["torch"])[0])
    more = MORE_LAYERS[model].get(kind, 0)
    layers, env = (LAYERS + more, {}) if kind == MODEL else (LAYERS, {"SLOWER_LIBRARY": str(more)})
    case = identify(ROOT, f"benchmarks.timing_model:{model}", {"layers": layers})
    children = []
    for _ in range(POOL[kind]):
        child = runner.open(target, case, env=env if more else {}, forked=True)
        children.append(stack.enter_context(child))
        child.request("compile", cache=str(cache))
    print(f"started {model}: {kind}", file=sys.stderr)
    return children


def time_night(pools, kind, processes, draw):
    """The rival is the accepted code, in tonight's environment."""
    own = draw.sample(pools[UNCHANGED if kind == BASELINE else kind], processes)
    rivals = pools[kind if kind in (LIBRARY, TWICE) else UNCHANGED]
    for child in own:
        rival = None if kind == BASELINE else draw.choice([c for c in rivals if c is not child])
        yield time_rounds(child, Schedule(), rival=rival)


@contextmanager
def started_pools(cache):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        runner = Runner(Run.create(folder, Manifest(id="timing", started="")), Settings(ROOT))
        stack.enter_context(runner.exclusive())
        yield {
            model: {kind: start_pool(stack, runner, cache, model, kind) for kind in POOL}
            for model in MORE_LAYERS
        }


def measure(pools, conditions, seconds, path):
    """Saves as it goes, so that a run which is cut short can still be printed."""
    draw, end = random.Random(0), time.monotonic() + seconds
    with path.open("wb", buffering=0) as saved:
        for model, condition in cycle(product(pools, conditions)):
            with neighbours(2 * (condition == BUSY), draw):
                for kind, processes in NIGHTS:
                    if (start := time.monotonic()) > end:
                        return
                    timed = list(time_night(pools[model], kind, processes, draw))
                    night = Night(condition, model, kind, time.monotonic() - start, timed)
                    saved.write(msgspec.json.encode(night) + b"\n")


def trial(rounds):
    return rounds.trial(Round.samples_per_second)


def mean_step(processes):
    stats = Stats()
    for seconds in (s for rounds in processes for each in rounds.own for s in each.steps):
        stats.update(seconds)
    return {"mean": stats.mean}


def comparisons(nights, *, in_turns=True, kept=list):
    """Each night's verdict against each baseline, and whether pytest-benchmark's check fails it."""
    series, gate = defaultdict(list), parse_compare_fail("mean:5%")
    for night in nights:
        series[night.condition, night.model, night.kind].append(night)
    baselines = [
        (night.model, kept(list(map(trial, night.processes))), mean_step(night.processes))
        for night in nights
        if night.kind == BASELINE
    ]
    for (_, model, kind), alike in series.items():
        for at, night in enumerate(alike if kind != BASELINE else ()):
            trials = [
                trial(rounds) for each in alike[at:] + alike[:at] for rounds in each.processes
            ]
            trials = trials if in_turns else [replace(each, rival=()) for each in trials]
            # No timing is used twice in one verdict, so a short series allows fewer attempts.
            attempts = min(RULES.attempts, len(trials) // RULES.processes)
            rules = replace(RULES, attempts=max(attempts, 2))
            mean = mean_step(night.processes)
            for _, baseline, stored_mean in (each for each in baselines if each[0] == model):
                if len(trials) >= rules.most_processes:
                    verdict = settle(iter(trials).__next__, rules, baseline=baseline)
                    yield night, verdict, bool(gate.fails(mean, stored_mean))


def table(found):
    kinds = UNCHANGED, MODEL, LIBRARY, TWICE
    groups = [[each for each in found if each[0].kind == kind] for kind in kinds]

    def row(name, cell):
        return f"| {name} | {' | '.join(cell(group) if group else '-' for group in groups)} |"

    def share(counts):
        return lambda group: f"{sum(counts(*each[1:]) for each in group) / len(group):.1%}"

    return [
        f"| | {' | '.join(kinds)} |",
        "|---" * (1 + len(kinds)) + "|",
        row("Nights", lambda group: str(len({id(night) for night, *_ in group}))),
        row("Verdicts", lambda group: str(len(group))),
        row("**ir-harness fails the test**", share(lambda ours, _: ours.outcome == "regressed")),
        row("It says inconclusive", share(lambda ours, _: ours.outcome == "inconclusive")),
        row("It says improved", share(lambda ours, _: ours.outcome == "improved")),
        row("Median trials", lambda group: f"{median(len(v.trials) for _, v, _ in group):g}"),
        row("**pytest-benchmark's `mean:5%` fails it**", share(lambda _, fails: fails)),
    ]


def slowdowns(pools):
    """How much longer each slower kind's steps really take, timed in turns with unchanged ones."""
    for model, pool in pools.items():
        sizes = []
        for kind in (MODEL, LIBRARY, TWICE):
            pairs = zip(cycle(pool[kind]), pool[UNCHANGED])
            timed = [time_rounds(own, Schedule(), rival=rival) for own, rival in pairs]
            sizes.append(alternating([each.trial(Round.seconds_per_step) for each in timed]).shift)
        print(f"{model}: steps take {', '.join(f'{expm1(size):.1%}' for size in sizes)} longer")


def as_released(baseline):
    """What the first release would have stored: 3 processes of 10 rounds, with one reference."""
    return [Trial(each.values[:10], reference=each.reference[:10]) for each in baseline[:3]]


def report(nights):
    def show(title, found):
        print(f"\n### {title}\n", *table(found), sep="\n", flush=True)

    found = list(comparisons(nights))
    for condition in dict.fromkeys(night.condition for night in nights):
        show(condition, [each for each in found if each[0].condition == condition])
    for model in MORE_LAYERS:
        show(f"Only {model}", [each for each in found if each[0].model == model])
    show("Baselines of four processes", list(comparisons(nights, kept=lambda trials: trials[:4])))
    show("Baselines as released", list(comparisons(nights, kept=as_released)))
    show("With no git: the stored figure alone", list(comparisons(nights, in_turns=False)))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seconds", type=float, default=930, help="stop timing after this long")
    parser.add_argument("--save", type=Path, default=SAMPLES_FILE, help="where the raw samples go")
    parser.add_argument("--load", type=Path, help="judge saved samples, and measure nothing")
    options = parser.parse_args()
    if not options.load:
        options.save.parent.mkdir(parents=True, exist_ok=True)
        with started_pools(options.save.with_name("timing-cache")) as pools:
            measure(pools, (QUIET, BUSY), options.seconds, options.save)
            slowdowns(pools)
    lines = (options.load or options.save).read_bytes().splitlines()
    report([msgspec.json.decode(line, type=Night) for line in lines])


if __name__ == "__main__":
    main()
