"""Lists each test's cases and footprint, by running it until it first needs a compiler."""

from __future__ import annotations

import ast
import inspect
import re
from pathlib import Path
from typing import Any, Generator, Iterator

import msgspec
import pytest

from harness.plugin.outcomes import CONTEXT
from harness.plugin.selection import target_of
from harness.runner.subruns import LISTING, AskedCase, Job, ListedTest
from harness.store.files import write_atomically
from harness.store.footprint import FUNCTION, Footprint, footprint, strings_in
from harness.store.runs import stored_id
from harness.store.source import Module, read_module

#: A piece of a model function's name that is put together while the test runs.
_TEMPLATE = re.compile(r"[\w.{}%]*:([^\W\d]|[{%])[\w{}]*|[\w.]*:")
_LOOPS = (ast.For, ast.While, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Listing:
    def __init__(self, job: Job) -> None:
        self._job, self._settings = job, job.settings()
        self._tests: dict[str, ListedTest] = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if "capture" not in getattr(item, "fixturenames", ()):
            pytest.skip("it asks for no case")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        is_last = report.when == "call" or (report.when == "setup" and not report.passed)
        if is_last and isinstance(item, pytest.Function) and "_harness" in item.fixturenames:
            context, target = item.stash.get(CONTEXT, None), target_of(item)
            cases = dict(context.given) if context else {}
            found = Footprint() if report.failed else self._footprint(item, cases, report.passed)
            listed = ListedTest(target.name if target else "", item.fixturenames, cases, found)
            self._tests[stored_id(item.nodeid)] = listed
        return report

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if exitstatus not in (pytest.ExitCode.INTERRUPTED, pytest.ExitCode.USAGE_ERROR):
            write_atomically(Path(self._job.folder, LISTING), msgspec.json.encode(self._tests))

    def _footprint(
        self, item: pytest.Function, cases: dict[str, AskedCase], ended: bool
    ) -> Footprint:
        settings, target = self._settings, target_of(item)
        values = {**getattr(getattr(item, "callspec", None), "params", {}), "_harness_target": None}
        marks = [mark for mark in item.iter_markers() if mark.name != "parametrize"]
        tables = (target and settings.targets.get(target.name), settings.health)
        asked = [(case.function, case.given) for case in cases.values()]
        facts = re.sub(r" at 0x\w+", "", repr((values, marks, asked, tables, settings.custom_ops)))
        statements = list(self._statements(item))
        texts = strings_in([values, asked])
        found = footprint(settings.root, texts, statements, facts.replace(self._job.root, ""))
        nodes = [node for _, statement in statements for node in ast.walk(statement)]
        if cases and not ended and _may_ask_for_unnamed(nodes, found, cases):
            return msgspec.structs.replace(found, dynamic=True)
        return found

    def _statements(self, item: pytest.Function) -> Iterator[tuple[Module, ast.stmt]]:
        """The test's body, its fixtures and the project's hooks.

        Not its decorators: one more parameter must not make all its others count as changed.
        """
        root = self._settings.root
        definitions = item._fixtureinfo.name2fixturedefs.values()
        plugins = item.config.pluginmanager.get_plugins()
        hooks = [
            hook
            for plugin in filter(inspect.ismodule, plugins)
            for name, hook in vars(plugin).items()
            if name.startswith("pytest_") and inspect.isfunction(hook)
        ]
        fixtures = [definition.func for each in definitions for definition in each]
        for function in (item.function, *fixtures, *hooks):
            if module := _module_of(function, root):
                name = function.__qualname__.partition(".")[0]
                for statement in module.bindings.get(name) or module.effects:
                    is_test = function is item.function and isinstance(statement, ast.FunctionDef)
                    body = statement.body if is_test else [statement]  # type: ignore[attr-defined]
                    yield module, _joined(body)


def _joined(body: list[ast.stmt]) -> ast.stmt:
    """As one statement, so that their order counts and a docstring does not."""
    return ast.If(ast.Constant(True), body, [])


def _module_of(function: Any, root: Path) -> Module | None:
    """None for a function from outside the project's own source."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    path = Path(code.co_filename if code else "").resolve()
    if root not in path.parents or "site-packages" in path.parts or not path.is_file():
        return None
    parts = path.relative_to(root).with_suffix("").parts
    return (
        None if parts[0] in ("harness", "pytest_ir_harness") else read_module(".".join(parts), path)
    )


def _may_ask_for_unnamed(nodes: list[ast.AST], found: Footprint, cases: dict[str, Any]) -> bool:
    """Had it gone on, it might have asked for a function whose name stands nowhere in full."""

    def uses(inside: list[ast.AST]) -> int:
        return sum(isinstance(node, ast.Name) and node.id == "capture" for node in inside)

    looped = any(uses(list(ast.walk(node))) for node in nodes if isinstance(node, _LOOPS))
    built = any(_TEMPLATE.fullmatch(word) and not FUNCTION.fullmatch(word) for word in found.words)
    named = any(FUNCTION.fullmatch(str(getattr(node, "value", ""))) for node in nodes)
    return (looped or uses(nodes) > len(cases)) and (built or (looped and not named))
