"""ir-harness's pytest entry point: options, marks and fixtures.

It imports `harness` only once a test uses one of these fixtures, so it does nothing to other
runs, and a project's own `harness.py` cannot break them.
"""

from __future__ import annotations

import argparse
import sys
import time
from importlib import import_module
from typing import Any, Generator

import pytest

_MARKS = (
    "ipus(n): ir-harness: how many IPUs the test's models run on",
    "compilers(*names): ir-harness: only on targets of these compilers, 'poplar' or 'torch'",
    "live: ir-harness: never on a recorded target",
    "full(*compilers): ir-harness: on live targets (of these compilers), only with --harness-full",
)
_PLUGIN = "ir_harness_session"
_STARTED = pytest.StashKey[float]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("ir-harness").addoption
    add("--harness-target", action="append", metavar="NAME", help="Where to compile. Repeats.")
    add("--harness-against", metavar="VERSION", help="Check against another version's baselines.")
    add("--harness-against-commit", metavar="REF", help="Compare with a commit, not baselines.")
    add("--harness-all-cases", action="store_true", help="With that, compile unchanged cases too.")
    add("--harness-time-against", metavar="NAME", help="Time in turns with this live target.")
    add("--harness-out", metavar="DIR", help="The run's folder.")
    add("--harness-full", action="store_true", help="Also run the live tests marked `full`.")
    add("--harness-structure-only", action="store_true", help="Compile, but run no step.")
    add("--harness-strict", action="store_true", help="Fail on warnings too.")
    add("--harness-run-id", help=argparse.SUPPRESS)


def pytest_configure(config: pytest.Config) -> None:
    for mark in _MARKS:
        config.addinivalue_line("markers", mark)
    # The run is named by this, so every xdist worker is told the same.
    config.stash[_STARTED] = getattr(config, "workerinput", {}).get(
        "ir_harness_started", time.time()
    )


def pytest_sessionstart(session: pytest.Session) -> None:
    if session.config.getoption("harness_out"):
        _session(session.config)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["ir_harness_started"] = node.config.stash[_STARTED]


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    """xdist's controller collects nothing, so it learns from a worker that there was a run."""
    if folder := getattr(node, "workeroutput", {}).get("ir_harness_run"):
        _session(node.config).join(folder)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    # A project's own `target` or `baseline` does not ask for these.
    if "_harness" in metafunc.fixturenames:
        session = _session(metafunc.config)
        if "_harness_target" in metafunc.fixturenames:
            session.parametrize(metafunc)


@pytest.hookimpl(trylast=True, wrapper=True)
def pytest_runtest_call() -> Generator[None, Any, Any]:
    """Also serves tests that use `harness.load` and no fixture."""
    __tracebackhide__ = True
    try:
        return (yield)
    except Exception as error:
        if hasattr(sys.modules.get("harness.errors"), "HarnessError"):
            import_module("harness.plugin.explanations").explain(error)
        raise


pytest_runtest_setup = pytest_runtest_teardown = pytest_runtest_call


def _session(config: pytest.Config) -> Any:
    if not config.pluginmanager.has_plugin(_PLUGIN):
        try:
            from harness.plugin.session import Session
        except ImportError as error:
            message = f"ir-harness cannot load ({error}). Is a harness.py of yours in its way?"
            raise pytest.UsageError(message) from None
        config.pluginmanager.register(Session(config, config.stash[_STARTED]), _PLUGIN)
    return config.pluginmanager.get_plugin(_PLUGIN)


@pytest.fixture
def _harness_target(request: pytest.FixtureRequest) -> Any:
    return request.param


@pytest.fixture
def _harness(request: pytest.FixtureRequest) -> Any:
    return _session(request.config).context(request)


@pytest.fixture
def capture(_harness: Any, _harness_target: Any) -> Any:
    """`capture("package.module:function", **parameters)` compiles a case on the target."""
    return import_module("harness.plugin.captures").CaptureFixture(_harness)


@pytest.fixture
def baseline(_harness: Any) -> Any:
    """`baseline.check(capture)` compares its IR with the accepted one."""
    return import_module("harness.plugin.baseline").BaselineFixture(_harness)


@pytest.fixture
def target(_harness: Any, _harness_target: Any) -> Any:
    """The compiler, version and device that this test is running on."""
    return import_module("harness.plugin.targets").TargetFixture(_harness)


@pytest.fixture
def numerics(_harness: Any, _harness_target: Any) -> Any:
    """Compares outputs, weights and samples, and keeps the results for the report."""
    return import_module("harness.plugin.numerics").NumericsFixture(_harness)


@pytest.fixture
def throughput(_harness: Any, _harness_target: Any) -> Any:
    """Times a case, and judges it against its baseline."""
    return import_module("harness.plugin.throughput").ThroughputFixture(_harness)
