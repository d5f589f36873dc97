"""How often a failed check names the module of a planted fault, and a sound model fails.

    python benchmarks/divergence.py [--cache FOLDER] [-k EXPRESSION]
    python benchmarks/divergence.py --score RUN [RUN ...]

It runs divergence_cases.py under `harness run`, and reads the results. `--cache` keeps Inductor's
kernels from one run to the next. `--score` reads earlier runs, of which the later ones count.

No IR is captured. Faults that enter before Inductor's lowering, or are in a second model, run with
Inductor calling torch's own kernels. The sound runs are 16 pairs of model and precision, with three
seeds and two steps.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from divergence_cases import CACHE_VARIABLE, FAULTS, HELD_BACK

from harness.divergence.record import Direction
from harness.store import Run

ROOT = Path(__file__).resolve().parents[1]


def score_faults(results, held_back):
    right = {"module": 0, "direction": 0, "stage": 0}
    faults = [x for x in FAULTS if (x.name in HELD_BACK) == held_back and x.id in results]
    for fault in faults:
        checks = results[fault.id].failing_checks
        found = checks[0].details.divergence if checks else None
        if not (found and found.culprit):
            print(f"  {fault.id}: {results[fault.id].outcome}, with no culprit")
            continue
        direction = Direction.BACKWARD if "backward" in fault.fault else Direction.FORWARD
        named = found.culprit.module, found.culprit.direction, found.stage
        for what, told, planted in zip(right, named, (fault.module, direction, fault.stage)):
            right[what] += told == planted
            if told != planted:
                print(f"  {fault.id}: named the {what} {told}")
    counts = ", ".join(f"{what} {count}" for what, count in right.items())
    print(f"  {len(faults)} faults, {sum(x.kernels for x in faults)} with C++. Right: {counts}")


def score_sound(results, held_back):
    sound = {k: x for k, x in results.items() if "test_sound" in x.test}
    sound = {k: x for k, x in sound.items() if (k.partition("-")[0] in HELD_BACK) == held_back}
    failed = [name for name, result in sound.items() if result.outcome != "passed"]
    models = sorted({name.rpartition("-")[0] for name in sound})
    print(f"  {len(sound)} sound runs, of {', '.join(models)}. Failed: {len(failed)}", *failed)


def score(folders):
    results = {
        result.test.partition(f"[{result.target}-")[2][:-1]: result
        for folder in folders
        for result in Run(Path(folder)).results()
    }
    for held_back in (False, True):
        print("Models held back:" if held_back else "Models used in development:")
        score_faults(results, held_back)
        score_sound(results, held_back)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--cache", type=os.path.abspath, default=None)
    parser.add_argument("--score", nargs="+")
    parser.add_argument("-k", default="")
    given = parser.parse_args()
    if given.score:
        return score(given.score)
    with tempfile.TemporaryDirectory() as folder:
        out, cases = Path(folder, "run"), "benchmarks/divergence_cases.py"
        command = [sys.executable, "-m", "harness", "run", "--target", "torch", "--out", str(out)]
        variables = {**os.environ, CACHE_VARIABLE: given.cache or ""}
        subprocess.run([*command, cases, "-k", given.k, "--tb=no"], cwd=ROOT, env=variables)
        score([out])


if __name__ == "__main__":
    main()
