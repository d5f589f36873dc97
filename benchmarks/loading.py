"""Loading against `json.loads`, how it grows, and how soon `harness stats` answers."""

import json
import re
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

from clock import best_seconds

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from harness.dialects import load
from tests.recordings import BASELINES, CASES, recording_text


def peak_bytes(job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def tenfold(text):
    """Ten copies of the ops, each with tensors of its own."""
    ops = text[text.index("[") + 1 : text.rindex("]")]
    copies = (re.sub(r'\{"name":"', f'{{"name":"{n}/', ops) for n in range(10))
    return '{"maingraph" :[' + ",".join(copies) + "]}"


def counted(text):
    program = load(text)
    return program, program.types()


def main():
    text = recording_text("3.4", "bert24-checkpoint-no_outlining")
    large = tenfold(text)
    parse, once, ten = best_seconds(
        lambda: json.loads(text), lambda: counted(text), lambda: counted(large), rounds=9
    )
    memory = peak_bytes(lambda: counted(large)) / peak_bytes(lambda: counted(text))
    (small,) = BASELINES.open_set("poplar-3.4-ipu2").case_folder(CASES["mlp-sgd"]).glob("*.gz")
    command = [sys.executable, "-m", "harness", "stats", small]
    (stats,) = best_seconds(
        lambda: subprocess.run(command, check=True, capture_output=True),
        rounds=9,
        clock=time.perf_counter,
    )
    print(f"{len(load(text).ops):,} ops: json.loads {parse:.3f} s, load and count {once:.3f} s")
    print(f"against json.loads   {once / parse:5.1f} times")
    print(f"ten times the ops    {ten / once:5.1f} times the time, {memory:.1f} the memory")
    print(f"harness stats, small {stats:5.2f} s")


if __name__ == "__main__":
    main()
