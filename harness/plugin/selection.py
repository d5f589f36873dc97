"""Which tests run on which targets."""

from __future__ import annotations

from pathlib import Path
from typing import Container, Iterable

import pytest

from harness.backends import BACKENDS
from harness.errors import HarnessError
from harness.runner import Target
from harness.settings import Settings
from harness.store.runs import stored_id
from harness.text import suggestion

#: On a test that another shard runs, whose result a resumed run has kept, or that is unchanged.
ELSEWHERE = pytest.StashKey[bool]()
_NARROWING_OPTIONS = ("keyword", "markexpr", "deselect", "ignore", "ignore_glob", "lf", "stepwise")


def target_of(item: pytest.Item) -> Target | None:
    return getattr(getattr(item, "callspec", None), "params", {}).get("_harness_target")


def uses(item: pytest.Item, *fixtures: str) -> bool:
    """Whether the test asks for any of these fixtures, directly or through another."""
    return not set(fixtures).isdisjoint(getattr(item, "fixturenames", ()))


def choose_tests(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Drop the tests that their marks rule out."""
    kept: list[pytest.Item] = []
    held_back: list[pytest.Item] = []
    for item in items:
        target = target_of(item)
        if target is None or _applies(item, target):
            (held_back if target and _held_back(config, item, target) else kept).append(item)
    items[:] = kept
    if held_back:
        config.hook.pytest_deselected(items=held_back)


def leave_out(config: pytest.Config, items: list[pytest.Item], tests: Container[str]) -> None:
    """Deselect the tests with those ids, whose results are had elsewhere or are not needed."""
    if left_out := [item for item in items if stored_id(item.nodeid) in tests]:
        for item in left_out:
            item.stash[ELSEWHERE] = True
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if ELSEWHERE not in item.stash]


def narrowed_targets(dropped: Iterable[pytest.Item]) -> set[Target]:
    """The targets whose baselines these tests might have used, whoever dropped them."""
    return {
        target
        for item in dropped
        if (target := target_of(item)) and ELSEWHERE not in item.stash
        if _applies(item, target) or (_needs_live(item, target) and uses(item, "baseline"))
    }


def whole_suite(config: pytest.Config, settings: Settings) -> bool:
    """Whether every test of every case was asked for."""
    if any(config.getoption(name, None) for name in _NARROWING_OPTIONS):
        return False
    cases = (settings.root / settings.cases).resolve()
    asked = {Path(config.invocation_params.dir, argument).resolve() for argument in config.args}
    return not config.getoption("harness_structure_only") and bool(asked & {cases, *cases.parents})


def _needs_live(item: pytest.Item, target: Target) -> bool:
    return target.replayed and bool(item.get_closest_marker("live"))


def _applies(item: pytest.Item, target: Target) -> bool:
    if _needs_live(item, target):
        return False
    return all(target.compiler in _compilers(item, mark) for mark in item.iter_markers("compilers"))


def _held_back(config: pytest.Config, item: pytest.Item, target: Target) -> bool:
    if config.getoption("harness_structure_only") and uses(item, "numerics", "throughput"):
        return True
    if target.replayed or config.getoption("harness_full"):
        return False
    return any(target.compiler in _compilers(item, mark) for mark in item.iter_markers("full"))


def _compilers(item: pytest.Item, mark: pytest.Mark) -> tuple[str, ...]:
    """A misspelt name would quietly drop the test."""
    for name in mark.args:
        if name not in BACKENDS:
            known = " or ".join(map(repr, BACKENDS))
            raise HarnessError(
                f"{item.nodeid}: the mark `{mark.name}` takes {known}, not {name!r}."
                + suggestion(str(name), BACKENDS)
            )
    return mark.args or tuple(BACKENDS)
