"""How long `harness history` takes to answer, on a thousand nights of 200 cases.

The history is filled through `History.add` with seeded values. Each time is of the whole command
in a new process, and is also given in multiples of starting Python and importing numpy.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path
from types import SimpleNamespace

from harness.store import Check, Manifest, Origin, TestResult
from harness.store.history import FILE_NAME, History
from harness.store.records import TargetRecord

NIGHTS_OF_AN_SDK = 250
FRAME = """import sys; from harness.store.history import History
print("stepped" * int(History(sys.argv[1]).frame("samples_per_second").step.sum()))"""


def night(number, cases, noise):
    """A run as the history reads it. Each new SDK changes every case."""
    sdk = number // NIGHTS_OF_AN_SDK
    targets = [TargetRecord("ipu", Origin("poplar", f"3.{sdk}", "ipu2", "hardware"))]
    started = f"{date(2020, 1, 1) + timedelta(number)}T02:00:00+00:00"
    results = []
    for case in range(cases):
        metrics = {
            "samples_per_second": noise.gauss(1.1**sdk, 0.01),
            "step_seconds": noise.gauss(0.9**sdk, 0.01),
            "ops": 5000 + sdk,
            "stash_bytes": 1 << 20,
            "headroom": noise.gauss(8, 0.1),
        }
        checks = [Check("timing", "passed", "", f"case-{case}", metrics=metrics)]
        results.append(TestResult(test=str(case), target="ipu", outcome="passed", checks=checks))
    manifest = Manifest(id=f"night-{number}", started=started, targets=targets)
    return SimpleNamespace(manifest=manifest, results=lambda: results)


def best_of_three(*arguments):
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        done = subprocess.run([sys.executable, *arguments], capture_output=True, check=True)
        seconds.append(time.perf_counter() - start)
    return min(seconds), done.stdout


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--nights", type=int, default=1000)
    parser.add_argument("--cases", type=int, default=200)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        history, noise = History(Path(folder, FILE_NAME)), random.Random(0)
        for number in range(options.nights):
            run, start = night(number, options.cases, noise), time.perf_counter()
            history.add(run)
        print(
            f"{options.nights} nights of {options.cases} cases with 5 metrics: "
            f"{history.path.stat().st_size / 1e6:.0f} MB. Adding the last night took "
            f"{time.perf_counter() - start:.2f} s.\n"
        )
        unit, _ = best_of_three("-c", "import numpy")
        print("| Question | Seconds | Times `import numpy` | Steps shown |\n|---|---|---|---|")
        command = ["-m", "harness", "history", "--reports", folder]
        for question, arguments in {
            "Which metrics are there?": command,
            "One metric of one case": [*command, "samples_per_second", "--case", "case-0"],
            "One metric of every case": [*command, "samples_per_second"],
            "The same as CSV": [*command, "samples_per_second", "--csv", "-"],
            "The same as a pandas frame": ["-c", FRAME, history.path],
        }.items():
            seconds, output = best_of_three(*arguments)
            steps = output.count(b"stepped") + output.count(b",True")
            print(f"| {question} | {seconds:.2f} | {seconds / unit:.1f} | {steps} |")


if __name__ == "__main__":
    main()
