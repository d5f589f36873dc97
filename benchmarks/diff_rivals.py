"""What git diff, DeepDiff and networkx make of the same programs."""

import json
import multiprocessing
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import networkx
from deepdiff import DeepDiff

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from harness.dialects import load
from harness.diff import compare
from harness.text import plural
from tests.diff.programs import scrambled
from tests.recordings import recording_text

PATIENCE = 30


def harness_diff(before, after):
    diff = compare(before, after)
    findings = "equal" if diff.equal else f"{len(diff.major)} major, {len(diff.minor)} minor"
    return f"{findings}, in {plural(len(str(diff).splitlines()), 'line')}"


def git_diff(before, after):
    with tempfile.TemporaryDirectory() as folder:
        for name, text in (("before", before), ("after", after)):
            Path(folder, name).write_text(json.dumps(json.loads(text), indent=2), "utf-8")
        command = ["git", "diff", "--no-index", "--numstat", "before", "after"]
        counts = subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout
    return f"{sum(map(int, counts.split()[:2])):,} changed lines of indented JSON"


def deep_diff(before, after):
    differences = DeepDiff(json.loads(before), json.loads(after))
    return f"{sum(map(len, differences.values())):,} differences"


def networkx_isomorphic(before, after):
    sys.setrecursionlimit(100_000)
    graphs = load(before).to_networkx(), load(after).to_networkx()
    same = networkx.is_isomorphic(*graphs, node_match=lambda a, b: a["type"] == b["type"])
    return "equal" if same else "not equal, with no word of why"


def timed(tool, before, after):
    start = time.perf_counter()
    answer = tool(before, after)
    return f"{time.perf_counter() - start:6.2f} s  {answer}"


def main():
    flat = recording_text("3.4", "bert-checkpoint-no_outlining")
    pairs = {
        "ViT training, SDK 3.1 against 3.4": [
            recording_text(sdk, "vit-train") for sdk in ("3.1", "3.4")
        ],
        "BERT against itself, renamed and shuffled": [
            flat,
            json.dumps(scrambled(json.loads(flat))),
        ],
    }
    for title, texts in pairs.items():
        print(title)
        for tool in (harness_diff, git_diff, deep_diff, networkx_isomorphic):
            with multiprocessing.Pool(1) as pool:
                try:
                    result = pool.apply_async(timed, (tool, *texts)).get(PATIENCE)
                except multiprocessing.TimeoutError:
                    result = f"no answer in {PATIENCE} s"
            print(f"  {tool.__name__:20} {result}")


if __name__ == "__main__":
    main()
