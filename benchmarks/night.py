"""The CPU time of a whole `harness run`, against that of the compiles in it.

    python benchmarks/night.py [ARGUMENTS OF harness run]

Run it in the project to measure, with one worker. Inductor's caches start empty. A compile is all
that a child and its C++ compilers spend between being asked for IR or an executable and answering.
Everything else counts against the harness: each import of torch, building models, steps, pytest,
checks, replayed recordings and the report.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

COMPILES = ("structure", "compile")
NOTE_VARIABLE = "NIGHT_BENCHMARK_NOTE"


def descendants_seconds():
    seconds = 0.0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            seconds += sum(process.cpu_times()[:4])  # With those that it has waited for.
    return seconds


def pytest_configure(config):
    """This file is also a plugin of the run, which adds up the CPU time of each kind of request."""
    from harness.runner.child import Child

    spent, request_all = Counter(), Child.request_all

    def measured(child, name, /, **arguments):
        before = descendants_seconds()
        answers = request_all(child, name, **arguments)
        spent[name] += descendants_seconds() - before
        return answers

    def note():
        spent["pytest"] = time.process_time()
        Path(os.environ[NOTE_VARIABLE]).write_text(json.dumps(spent))

    Child.request_all = measured
    config.add_cleanup(note)


def main():
    with tempfile.TemporaryDirectory() as folder:
        note = Path(folder, "spent.json")
        Path(folder, "plugins").mkdir()
        Path(folder, "plugins/night_benchmark.py").symlink_to(Path(__file__).resolve())
        path = os.pathsep.join(filter(None, [f"{folder}/plugins", os.environ.get("PYTHONPATH")]))
        env = {**os.environ, "TMPDIR": folder, "PYTHONPATH": path, NOTE_VARIABLE: str(note)}
        run = [sys.executable, "-m", "harness", "run", "--out", f"{folder}/run"]
        start = time.perf_counter()
        subprocess.run([*run, "-p", "night_benchmark", *sys.argv[1:]], env=env, check=True)
        wall, spent = time.perf_counter() - start, Counter(json.loads(note.read_text()))

    whole = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    compiles = sum(spent[name] for name in COMPILES)
    rows = {
        "compiling to IR": spent["structure"],
        "compiling to executables": spent["compile"],
        "pytest: checks, replays and the report": spent["pytest"],
        "building models, with their imports": spent["build"],
    }
    rows["the rest: starting processes, and steps"] = whole - sum(rows.values())
    for label, seconds in rows.items():
        print(f"{label:<42}{seconds:7.1f} s")
    print(f"{whole:.1f} s of CPU in {wall:.0f} s: {whole / compiles:.2f} times the compiles")


if __name__ == "__main__":
    main()
