import os
import signal
from pathlib import Path

import pytest
from click.testing import CliRunner

ROOT = Path(__file__).resolve().parent.parent


def pytest_configure():
    """A shell's background job ignores Ctrl-C, and so would the processes that tests start."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _own_leases(tmp_path_factory, monkeypatch):
    """Leases span the machine: tests must not wait on each other's, or on a real run's."""
    monkeypatch.setenv("IR_HARNESS_LOCKS", str(tmp_path_factory.getbasetemp() / "locks"))


@pytest.fixture(autouse=True, scope="session")
def _not_a_worker():
    """A pytest that a test starts must not take itself for one of our xdist workers."""
    for name in ("WORKER", "WORKER_COUNT", "TESTRUNUID"):
        os.environ.pop(f"PYTEST_XDIST_{name}", None)


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared"
    if not (folder / "ir").is_dir():
        pytest.skip("needs the reference material in ../shared, which is not in this repository")
    return folder


@pytest.fixture(params=["ours", "upstream"])
def real_files(request):
    """Loose IR files: the repository's, then those that Graphcore's own tests made."""
    if request.param == "ours":
        data = ROOT / "tests/ir/data"
        return [*sorted(data.glob("same_program/*")), data / "poptorch-debug.log"]
    shared = request.getfixturevalue("shared")
    return [
        *sorted(shared.glob("ir/upstream/*")),
        shared / "regressions/faults/guessed_joins.json.gz",
    ]


@pytest.fixture
def cli():
    """Run the command in this process: `cli("stats", path)` has `.exit_code` and `.output`."""
    from harness.cli import main

    def run(*arguments, stdin=None):
        return CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)

    return run
