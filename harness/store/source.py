"""Reads a model function's source without importing it: its framework may not be installed."""

from __future__ import annotations

import ast
import hashlib
import os
import sys
from functools import lru_cache
from pathlib import Path
from typing import Any, Iterator, NamedTuple

from harness.errors import HarnessError
from harness.text import suggestion

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
# Fields that only some Pythons have, or that only record spelling.
_IGNORED_FIELDS = {"ctx", "kind", "type_comment", "type_ignores"}


class UnreadableSource(HarnessError):
    """A module is there, but is not valid Python."""


class Module:
    """A module's top-level statements, by the name that each binds."""

    def __init__(self, name: str, path: Path) -> None:
        self.name, self.path = name, path
        self.package = name if path.name == "__init__.py" else name.rpartition(".")[0]
        try:
            body = ast.parse(path.read_bytes(), str(path)).body
        except (SyntaxError, ValueError) as error:
            raise UnreadableSource(f"cannot read {path}: {error}") from None
        self.bindings: dict[str, list[ast.stmt]] = {}
        #: Statements that act on import, whatever is used.
        self.effects: list[ast.stmt] = []
        for statement in body:
            names = _bound_names(statement)
            for bound in names:
                self.bindings.setdefault(bound, []).append(statement)
            if (not names and not _is_docstring(statement)) or "*" in names:
                self.effects.append(statement)


def find_module(root: Path, name: str) -> Module | None:
    """Only the project's own modules: a library's version is part of a capture's origin."""
    if name.split(".")[0] == "harness":
        return None
    for folder in (root, f"{root}/src"):
        stem = os.path.join(folder, *name.split("."))
        for path in (f"{stem}/__init__.py", f"{stem}.py"):
            if name and os.path.isfile(path):
                return read_module(name, Path(path))
    return None


def read_module(name: str, path: Path) -> Module:
    status = path.stat()
    return _module(name, path, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=None)
def _module(name: str, path: Path, *_version: int) -> Module:
    return Module(name, path)


def find_function(root: Path, function: str) -> tuple[Module, str]:
    if not isinstance(function, str):
        raise HarnessError(
            "name the model as text, 'package.module:function': only the compile imports it"
        )
    module_name, _, name = function.partition(":")
    if not all(part.isidentifier() for part in (*module_name.split("."), name)):
        raise HarnessError(f"{function!r} should read 'package.module:function'")
    module = find_module(root, module_name)
    if module is None:
        raise HarnessError(f"{function}: there is no {module_name.replace('.', '/')}.py in {root}")
    if name not in module.bindings and "*" not in module.bindings:
        raise HarnessError(f"{module.path} has no {name!r}.{suggestion(name, module.bindings)}")
    return module, name


@lru_cache(maxsize=4096)
def _tokens(statement: ast.stmt) -> str:
    return "\0".join(_spell(statement))


def source_digest(root: Path, module: Module, name: str) -> str:
    """A digest of the function and of all that it names in the project, in any module.

    Comments, docstrings, layout and unrelated functions do not count, nor does the Python version.
    """
    reached = Reached(root)
    reached.add(module, name)
    return reached.digest


class Reached:
    """The top-level statements that some names lead to, through the project's modules."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.statements: dict[ast.stmt, Module] = {}
        self.modules: dict[Path, Module] = {}
        # What a name was imported as counts, but not how imports are grouped into statements.
        self._imports: set[str] = set()
        self._asked: set[tuple[Path, str]] = set()

    @property
    def digest(self) -> str:
        spelt = sorted([*map(_tokens, self.statements), *self._imports])
        return hashlib.sha256("\n".join(spelt).encode()).hexdigest()[:16]

    def add(self, module: Module, name: str) -> None:
        """The name "*" is all of the module, and "" only what importing it does."""
        pending = [(module, name)]
        while pending:
            module, name = pending.pop()
            if (module.path, name) in self._asked:
                continue
            self._asked.add((module.path, name))
            self.modules[module.path] = module
            named = module.bindings.values() if name == "*" else [module.bindings.get(name, [])]
            for statement in [s for statements in named for s in statements] + module.effects:
                if isinstance(statement, (ast.Import, ast.ImportFrom)):
                    pending += _imported(self.root, module, statement, name)
                    source = getattr(statement, "module", "")
                    aliases = [a for a in statement.names if name in ("*", _alias_name(a))]
                    self._imports.update(f"{source} {a.name} {a.asname}" for a in aliases)
                else:
                    pending += self._include(module, statement)

    def add_statement(self, module: Module, statement: ast.stmt) -> None:
        for place in self._include(module, statement):
            self.add(*place)

    def _include(self, module: Module, statement: ast.stmt) -> Iterator[tuple[Module, str]]:
        """Gives the names that a new statement uses."""
        if statement not in self.statements:
            self.statements[statement] = module
            used = uses(statement)
            yield from ((module, name) for name in used.names)
            for node in used.imports:
                yield from _imported(self.root, module, node, "*")


class Uses(NamedTuple):
    names: set[str]
    attributes: set[str]
    strings: set[str]
    imports: list[ast.Import | ast.ImportFrom]


@lru_cache(maxsize=4096)
def uses(statement: ast.stmt) -> Uses:
    """What stands anywhere in a statement."""
    nodes = list(ast.walk(statement))
    return Uses(
        {node.id for node in nodes if isinstance(node, ast.Name)},
        {node.attr for node in nodes if isinstance(node, ast.Attribute)},
        {n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)},
        [node for node in nodes if isinstance(node, (ast.Import, ast.ImportFrom))],
    )


def _imported(
    root: Path, module: Module, statement: ast.Import | ast.ImportFrom, wanted: str
) -> Iterator[tuple[Module, str]]:
    for module_name, name in import_places(module, statement, wanted):
        if found := find_module(root, module_name):
            yield found, name


def import_places(
    module: Module, statement: ast.Import | ast.ImportFrom, wanted: str = "*"
) -> Iterator[tuple[str, str]]:
    """Each module, and name in it, that an import may mean by the name `wanted`."""
    for alias in statement.names:
        if wanted not in ("*", _alias_name(alias)) and alias.name != "*":
            continue
        if isinstance(statement, ast.Import):
            yield alias.name, "*"
        else:
            parents = module.package.split(".")
            anchor = parents[: len(parents) + 1 - statement.level] if statement.level else []
            source = ".".join(filter(None, [*anchor, statement.module]))
            yield from [(source, alias.name), (f"{source}.{alias.name}", "*")]


def _alias_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.split(".")[0]


def _bound_names(statement: ast.stmt) -> list[str]:
    if isinstance(statement, _DEFINITIONS):
        return [statement.name]
    if isinstance(statement, (ast.Import, ast.ImportFrom)):
        return list(map(_alias_name, statement.names))
    if isinstance(statement, ast.Assign) and all(type(t) is ast.Name for t in statement.targets):
        return [target.id for target in statement.targets]  # type: ignore[attr-defined]
    return []


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _spell(node: Any) -> Iterator[str]:
    """Like `ast.dump`, but the same on every Python."""
    if sys.version_info < (3, 9):
        if isinstance(node, ast.ExtSlice):
            node = ast.Tuple(elts=node.dims)
        elif isinstance(node, ast.Index):
            node = node.value
    if isinstance(node, ast.AST):
        yield type(node).__name__
        for field, value in ast.iter_fields(node):
            if isinstance(value, list):
                value = [item for item in value if not _is_padding(item, node)]
            if field not in _IGNORED_FIELDS and value is not None and value != []:
                yield field
                yield from _spell(value)
        yield ")"
    elif isinstance(node, list):
        for item in node:
            yield from _spell(item)
    else:
        yield ascii(node)


def _is_padding(item: Any, parent: ast.AST) -> bool:
    # Some releases of 3.12 put empty strings into f-strings.
    empty = isinstance(parent, ast.JoinedStr) and getattr(item, "value", None) == ""
    return empty or _is_docstring(item)
