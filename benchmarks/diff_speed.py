"""The diff against `json.loads`, how it grows, and its memory at 100,000 ops."""

import json
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from clock import best_seconds

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from harness.diff import compare
from tests.recordings import recording_text

# The smaller of the two programs has 5,543 ops.
COPIES_FOR_100_000 = 19


def side_by_side(text, copies):
    """So many copies of the model in one program. Only names tell them apart."""
    graphs = {"maingraph": []}
    for n in range(copies):
        own = re.sub(r"subgraph\(", f"subgraph({n + 1}000", text)
        for graph, ops in json.loads(own).items():
            for tensor in (tensor for op in ops for tensor in op["inputs"] + op["outputs"]):
                called = re.match(r"(call_subgraph\(\d+\)/)*", tensor["name"])[0]
                tensor["name"] = f"{called}model{n}_{tensor['name'][len(called) :]}"
            graphs.setdefault(graph, []).extend(ops)
    return json.dumps(graphs, separators=(",", ":"))


def whole_command(texts):
    """Its first line, and its peak resident memory."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("before.json", "after.json")]
        for path, text in zip(paths, texts):
            path.write_text(text, "utf-8")
        command = [sys.executable, "-m", "harness", "diff", "--fail-on", "never", *paths]
        output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return output.splitlines()[0], resource.getrusage(resource.RUSAGE_CHILDREN)


def main():
    texts = [recording_text(sdk, "bert24-checkpoint") for sdk in ("2.6", "3.4")]
    heading, usage = whole_command(side_by_side(text, COPIES_FOR_100_000) for text in texts)
    parse, diff = best_seconds(
        lambda: [json.loads(text) for text in texts], lambda: compare(*texts), rounds=7
    )
    one, ten = ([side_by_side(text, copies) for text in texts] for copies in (1, 10))
    once, tenfold = best_seconds(lambda: compare(*one), lambda: compare(*ten), rounds=3)
    print(f"24-layer BERT, SDK 2.6 against 3.4: {compare(*texts)!r}. Times are CPU time.")
    print(f"json.loads {parse:.3f} s, load and diff {diff:.2f} s")
    print(f"against json.loads  {diff / parse:5.1f} times")
    print(f"ten times the ops   {tenfold / once:5.1f} times the time")
    print(f"harness diff, {heading}:")
    seconds = usage.ru_utime + usage.ru_stime
    print(f"peak memory         {usage.ru_maxrss * 1024 / 1e9:5.2f} GB, in {seconds:.0f} s")


if __name__ == "__main__":
    main()
