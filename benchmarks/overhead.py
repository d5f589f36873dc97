"""What the harness adds to a capture, beyond the compiler's own import and compile.

    python benchmarks/overhead.py [TARGET]

Two compiles differ by more than the harness adds, so a capture is set against its own import,
model and compile, as timed inside its child. Then one with no compiler in it, whose function hands
back the largest recording, is set against a bare process that does the same and keeps nothing.
`night.py` measures a whole run.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

import msgspec

from harness.child.description import COMPILER_VARIABLE
from harness.runner import Runner, resolve_targets
from harness.runner.process import command_line
from harness.settings import find_settings
from harness.store import Baselines, Case, Manifest, Run

ROOT = Path(__file__).resolve().parent.parent
LARGE = "bert.pretraining-layers_per_ipu=3_7_7_7-outline=false"
PAIRS = 16

BARE = """
import os
from harness.child.requests import Requests
requests = Requests()
requests.build({function!r}, {parameters!r}, {device!r}, 0)
requests.structure()
os._exit(0)
"""

SELF_TIMED = """
from time import perf_counter
start = perf_counter()
from cases.mlp.model import training
import {framework}
imported = perf_counter() - start

def model():
    start = perf_counter()
    described = training(optimizer="sgd")
    with open({note!r}, "w") as note:
        note.write(str(imported + perf_counter() - start))
    return described
"""
#: What each compiler's adapter imports, beyond the model.
FRAMEWORKS = {"torch": "torch._inductor.compile_fx", "poplar": "poptorch"}


def seconds(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def bare(target, case):
    device = {"kind": target.device, "architecture": target.architecture}
    code = BARE.format(function=case.function, parameters=case.parameters, device=device)
    command = command_line(target, ["-c", code])
    env = {**os.environ, COMPILER_VARIABLE: target.compiler, **target.env}
    return seconds(
        lambda: subprocess.run(command, cwd=ROOT, env=env, check=True, capture_output=True)
    )


def compare(label, runner, target, case):
    def captured(turn):
        fresh = msgspec.structs.replace(case, source_digest=str(turn))  # Or it would be shared.
        return seconds(lambda: runner.capture(target, fresh))

    def pair(turn):
        """Each goes first in turn, so that a drift favours neither."""
        if turn % 2:
            return bare(target, case), captured(turn)
        ours = captured(turn)
        return bare(target, case), ours

    show(label, list(map(pair, range(PAIRS))))


def compare_within(runner, target, folder):
    note = folder / "seconds.txt"
    code = SELF_TIMED.format(framework=FRAMEWORKS[target.compiler], note=str(note))
    (folder / "self_timed.py").write_text(code)

    def pair(turn):
        start = time.perf_counter()
        entry = runner.capture(target, Case("mlp", "self_timed:model", source_digest=str(turn)))
        whole = time.perf_counter() - start
        return float(note.read_text()) + entry.data["compile_seconds"], whole

    show(f"the MLP on {target.name}", list(map(pair, range(PAIRS))))


def show(label, pairs):
    low, added, high = quantiles(ours - alone for alone, ours in pairs)
    alone = median(alone for alone, _ in pairs)
    print(f"{label:<24} bare {alone:5.2f} s, the harness adds {added:5.2f} s", end=" ")
    print(f"(quartiles {low:.2f} to {high:.2f})")


def main():
    settings = find_settings()
    (target,) = resolve_targets(settings, sys.argv[1:] or ["torch"])
    settings = msgspec.structs.replace(settings, root=ROOT)
    with tempfile.TemporaryDirectory() as folder:
        runner = Runner(Run.create(Path(folder), Manifest(id="overhead", started="")), settings)
        once = seconds(lambda: runner.origin(target))
        print(f"asking {target.name} its version, once a run: {once:.2f} s")
        target = msgspec.structs.replace(target, env={**target.env, "PYTHONPATH": folder})
        compare_within(runner, target, Path(folder))

        store = Baselines(ROOT / "baselines").open_set("poplar-3.4-ipu2")
        text = Path(folder, "ir.json")
        text.write_bytes(store.blob(store.get(LARGE)))
        Path(folder, "large.py").write_text(f"def model():\n    return open({str(text)!r}).read()")
        label = f"{text.stat().st_size / 1e6:.1f} MB of recorded IR"
        fresh = Runner(
            Run(Path(folder)), settings
        )  # A fork would start sooner than a bare process.
        compare(label, fresh, target, Case("large", "large:model"))


if __name__ == "__main__":
    main()
