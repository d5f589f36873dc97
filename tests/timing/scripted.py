"""Models whose steps take no time, but move the child's clock by what the environment says.

They show what the harness does with timings, repeatably. They show nothing about any compiler.
"""

import fcntl
import os
from pathlib import Path

import numpy as np

from harness import TorchModel
from harness.child import requests, timing
from harness.child.adapter import Adapter

RANK = int(os.environ.get("RANK", 0))
now = 0.0
timing.perf_counter = requests.perf_counter = lambda: now


def spend(variable, default):
    global now
    now += float(os.environ.get(variable, default)) * (1 + RANK)


def usual_step():
    """From a data file, which no source digest sees."""
    path = Path("step.txt")
    return path.read_text() if path.exists() else 0.5


def note(event):
    with open("events.txt", "a") as file:
        file.write(f"{os.environ.get('SIDE', 'own')} {event}\n")


def note_company(work):
    """Whether another worker could start something now."""
    with open(Path(os.environ["IR_HARNESS_LOCKS"], "machine")) as machine:
        try:
            fcntl.flock(machine, fcntl.LOCK_SH | fcntl.LOCK_NB)
            Path(f"{work}.shared").touch()
        except BlockingIOError:
            Path(f"{work}.alone").touch()


class Scripted(Adapter):
    attached = False
    weights = load_weights = save_state = load_state = None

    def compile_structure(self):
        return Path(os.environ.get("IR", "first.json")).read_text()

    def compile_executable(self, cache):
        note_company("compile")
        cached = cache is not None and Path(cache, str(RANK)).exists()
        cached = cached and "NO_CACHE" not in os.environ
        if cache:
            Path(cache, str(RANK)).mkdir(parents=True, exist_ok=True)
        spend(*(("LOAD", 2) if cached else ("COMPILE", 100)))
        self.attach()
        return cached

    def attach(self):
        if not self.attached:
            self.attached = True
            spend("ATTACH", 30)
            note("attach")

    def detach(self):
        if self.attached:
            self.attached = False
            note("detach")

    def step(self, inputs):
        self.attach()
        note_company("step")
        spend("STEP", usual_step())

    def samples_per_step(self):
        return 64

    def recompiles(self):
        place = {"scope": "", "file": "net.py", "line": 3, "reason": "self.calls == 0"}
        count = os.environ.get("RECOMPILES")
        return count and [{**place, "count": int(count)}]

    def count_cycles(self):
        return int(os.environ.get("CYCLES", 1234))


def model():
    requests._adapter_for = lambda *_: Scripted
    return TorchModel(None, [])


class Loader:
    def __iter__(self):
        spend("START", 9)
        for _ in range(100):
            spend("STEP", usual_step())
            yield {"images": np.zeros((8, 3)), "names": ["a"] * 8}


def loader():
    return Loader()
