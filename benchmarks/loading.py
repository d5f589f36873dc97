"""Loading against `json.loads`, how it grows, and how soon `harness stats` answers."""

import json
import re
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

from clock import best_seconds

from harness.dialects import load
from harness.store import Baselines

SHELF = Baselines(Path(__file__).resolve().parent.parent / "baselines").shelf("poplar-3.4-ipu2")
LARGE = "bert.pretraining-layers_per_ipu=3_7_7_7-outline=false"
SMALL = "mlp.training-optimizer=sgd"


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
    text = SHELF.blob(SHELF.get(LARGE)).decode()
    large = tenfold(text)
    parse, once, ten = best_seconds(
        lambda: json.loads(text), lambda: counted(text), lambda: counted(large), rounds=9
    )
    memory = peak_bytes(lambda: counted(large)) / peak_bytes(lambda: counted(text))
    (small,) = SHELF.case_folder(SMALL).glob("*.gz")
    command = [sys.executable, "-m", "harness", "stats", small]
    (stats,) = best_seconds(
        lambda: subprocess.run(command, check=True, capture_output=True),
        rounds=9,
        clock=time.perf_counter,
    )
    print(f"{len(load(text).ops):,} ops: json.loads {parse:.3f} s, load and count {once:.3f} s")
    print(f"against json.loads   {once / parse:5.1f} times (goal 4)")
    print(
        f"ten times the ops    {ten / once:5.1f} times the time, {memory:.1f} the memory (goal 13)"
    )
    print(f"harness stats, small {stats:5.2f} s (goal 0.3)")


if __name__ == "__main__":
    main()
