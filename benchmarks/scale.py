"""Two workers against one on live structure cases, and 2,000 recorded cases against 200.

    python benchmarks/scale.py [workers | cases]

Each figure is the wall time of a whole `harness run` in a scratch project, from the start of the
command to its report. The first needs torch and two idle cores.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgspec

from harness.store import Baselines, Run, identify

ROOT = Path(__file__).resolve().parent.parent
LIVE_CASES = 12
FEW, MANY = 200, 2000
RECORDING = "mlp.training-optimizer=sgd"

TESTS = """
import pytest

@pytest.mark.parametrize("width", range(8, 8 + {count}))
def test_mlp(capture, baseline, width):
    mlp = capture("{function}", optimizer="sgd", width=width)
    assert mlp.ir.select(family="matmul")
    baseline.check(mlp)
"""


def lay_out(project, function, count):
    (project / "checks").mkdir()
    (project / "checks/test_mlp.py").write_text(TESTS.format(function=function, count=count))
    (project / "pyproject.toml").write_text("[tool.ir-harness]\ncases = 'checks'\n")


def run(project, count, *options):
    command = [sys.executable, "-m", "harness", "run", *options]
    start = time.perf_counter()
    done = subprocess.run(command, cwd=project, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    outcomes = [result.outcome for result in Run(project / "reports/latest").results()]
    if done.returncode or outcomes != ["passed"] * count:
        sys.exit(done.stdout + done.stderr)
    return seconds


def workers(project):
    (project / "cases").symlink_to(ROOT / "cases")
    lay_out(project, "cases.mlp.model:training", LIVE_CASES)
    run(project, 1, "--target=torch", "checks/test_mlp.py::test_mlp[torch-8]")  # Warms the caches.
    one = run(project, LIVE_CASES, "--target=torch")
    two = run(project, LIVE_CASES, "--target=torch", "-n2")
    print(f"{LIVE_CASES} live cases: 1 worker {one:.1f} s, 2 workers {two:.1f} s")
    print(f"two workers take   {two / one:.0%} of the time")


def recorded(project, count):
    """Each case has a recording of its own, which is read, checked and copied into the run."""
    project.mkdir()
    (project / "net.py").write_text("def mlp(optimizer, width): ...\n")
    lay_out(project, "net:mlp", count)
    source, store = (
        Baselines(r / "baselines").open_set("poplar-3.4-ipu2") for r in (ROOT, project)
    )
    entry = source.get(RECORDING)
    text = source.blob(entry)
    for width in range(8, 8 + count):
        case = identify(project, "net:mlp", {"optimizer": "sgd", "width": width})
        # Different bytes, so that no cache can serve one case with another's program.
        store.put(msgspec.structs.replace(entry, case=case), text + b" " * width)
    return run(project, count, "--target=recorded")


def cases(project):
    few, many = (recorded(project / str(count), count) for count in (FEW, MANY))
    start = recorded(project / "1", 1)
    # Without the start, which would hide a cost that grows.
    each_few, each_many = (few - start) / (FEW - 1), (many - start) / (MANY - 1)
    print(f"recorded cases: 1 in {start:.1f} s, {FEW} in {few:.1f} s, {MANY:,} in {many:.1f} s")
    print(f"ten times the cases {many / few:.1f} times the time")
    print(f"each further case   {each_few * 1000:.1f} ms, then {each_many * 1000:.1f} ms")


def main():
    parts = {"workers": workers, "cases": cases}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
