"""How long a nightly timing verdict takes, from `harness run` in a small project under git.

    python benchmarks/timing_verdict.py

Needs torch, git, and two minutes of a machine that is doing nothing else. Each time is the whole
test's: capturing the IR, finding the accepted code, a cold compile of each side, and every process.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from harness.store import Run

MODEL = Path(__file__).with_name("timing_model.py").read_text()
TEST = """
def test_speed(capture, throughput):
    throughput.check(capture("model:products", layers=18))
"""
HARNESS = sys.executable, "-m", "harness"
GIT = "git", "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"


def night(root, title):
    command = [*HARNESS, "run", "--target", "torch", "test_speed.py"]
    subprocess.run(command, cwd=root, stdout=subprocess.DEVNULL)
    (result,) = Run(root / "reports" / "latest").results()
    timing = result.checks[-1]
    print(f"{title}: {result.seconds:.0f} s. {timing.explanation.partition('.')[0]}.", flush=True)
    print(f"    {timing.summary}", flush=True)


def main():
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "pyproject.toml").write_text("[tool.ir-harness]\n")
        (root / ".gitignore").write_text("reports/\n__pycache__/\n")
        (root / "model.py").write_text(MODEL)
        (root / "test_speed.py").write_text(TEST)
        night(root, "No baseline")
        for command in (
            [*HARNESS, "accept", "--part=ir", "--part=timing", "--reason=First"],
            [*GIT, "init"],
            [*GIT, "add", "-A"],
            [*GIT, "commit", "-m", "Accept"],
        ):
            subprocess.run(command, cwd=root, capture_output=True, check=True)
        night(root, "Unchanged")
        (root / "model.py").write_text(MODEL.replace("range(self.count)", "range(self.count + 2)"))
        night(root, "Model 10% slower")


if __name__ == "__main__":
    main()
