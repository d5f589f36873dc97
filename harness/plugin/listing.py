"""Lists each test's cases and footprint, by running it until it first needs a compiler."""

from __future__ import annotations

import ast
import copy
import inspect
import math
import re
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Generator, Iterable, Iterator

import msgspec
import pytest

from harness.plugin.outcomes import CONTEXT
from harness.plugin.selection import target_of, uses
from harness.runner.subruns import LISTING, AskedCase, Job, ListedTest, case_footprint
from harness.store.files import write_atomically
from harness.store.footprint import Footprint, footprint, joined, strings_in
from harness.store.runs import stored_id
from harness.store.source import Module, read_module

#: A piece of a model function's name that is put together while the test runs.
_TEMPLATE = re.compile(r"[\w.{}%]*:([^\W\d]|[{%])[\w{}]*|[\w.]*:")
_LOOPS = (ast.For, ast.While, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Lister:
    def __init__(self, job: Job) -> None:
        self._job, self._settings = job, job.settings()
        self._tests: dict[str, ListedTest] = {}
        self._own = lru_cache(maxsize=None)(self._read_own)
        self._of_text = lru_cache(maxsize=None)(lambda text: footprint(self._settings.root, [text]))
        self._of_cases = lru_cache(maxsize=None)(partial(case_footprint, self._settings))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if not uses(item, "capture"):
            pytest.skip("it asks for no case")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        is_last = report.when == "call" or (report.when == "setup" and not report.passed)
        if is_last and isinstance(item, pytest.Function) and uses(item, "_harness"):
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
        target = target_of(item)
        values = {**getattr(getattr(item, "callspec", None), "params", {}), "_harness_target": None}
        marks = [mark for mark in item.iter_markers() if mark.name != "parametrize"]
        asked = [(case.function, case.given) for case in cases.values()]
        facts = re.sub(r" at 0x\w+", "", repr((values, marks, asked)))
        own, repeats = self._own(tuple(_functions(item)), _is_plain(values))
        named = joined([own, *map(self._of_text, strings_in(values))])
        models = self._of_cases(target.name if target else "", tuple(strings_in(asked)))
        found = joined([named, models], facts.replace(self._job.root, ""))
        # Had it gone on, it might have asked for a function whose name stands nowhere in full.
        built = any(map(_TEMPLATE.fullmatch, own.words))
        unnamed = built or not named.functions >= {case.function for case in cases.values()}
        if cases and not ended and unnamed and repeats > len(cases):
            return msgspec.structs.replace(found, dynamic=True)
        return found

    def _read_own(self, functions: tuple[Any, ...], plain: bool) -> tuple[Footprint, float]:
        """The footprint of a test and its helpers, and how often they may call `capture`.

        If its parameters are `plain`, their values stand for the code that gives them, so that
        adding one does not change all its others.
        """
        root, statements = self._settings.root, []
        for function in functions:
            if module := _module_of(function, root):
                name = function.__qualname__.partition(".")[0]
                found = module.bindings.get(name) or module.effects
                if function is functions[0] and plain:
                    found = [
                        _without_parameters(each) if isinstance(each, ast.FunctionDef) else each
                        for each in found
                    ]
                elif function is functions[0]:
                    found = [*found, *module.bindings.get("pytestmark", ())]
                statements += [(module, statement) for statement in found]
        nodes = [node for _, statement in statements for node in ast.walk(statement)]
        loops = [node for node in nodes if isinstance(node, _LOOPS)]
        looped = any(_uses_of_capture(ast.walk(loop)) for loop in loops)
        return footprint(root, (), statements), math.inf if looped else _uses_of_capture(nodes)


def _functions(item: pytest.Function) -> Iterator[Any]:
    """The test's own, then its fixtures, and the hooks of every plugin that is a module."""
    yield getattr(item.function, "__func__", item.function)
    for definitions in item._fixtureinfo.name2fixturedefs.values():
        yield from (definition.func for definition in definitions)
    for plugin in filter(inspect.ismodule, item.config.pluginmanager.get_plugins()):
        hooks = (hook for name, hook in vars(plugin).items() if name.startswith("pytest_"))
        yield from filter(inspect.isfunction, hooks)


def _is_plain(value: object) -> bool:
    """Whether its repr says all about it, as that of a function, an object or an array does not."""
    if isinstance(value, dict):
        return _is_plain(list(value.items()))
    if isinstance(value, (list, tuple)):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, (str, bytes, int, float, Path))


def _without_parameters(test: ast.FunctionDef) -> ast.FunctionDef:
    def parametrizes(decorator: ast.expr) -> bool:
        return getattr(getattr(decorator, "func", None), "attr", "") == "parametrize"

    bare = copy.copy(test)
    bare.decorator_list = [each for each in test.decorator_list if not parametrizes(each)]
    return bare


def _uses_of_capture(nodes: Iterable[ast.AST]) -> int:
    return sum(isinstance(node, ast.Name) and node.id == "capture" for node in nodes)


@lru_cache(maxsize=None)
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
