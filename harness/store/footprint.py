"""What a case or a test may depend on, to tell whether a change in the project can touch it.

It is wider than a source digest: taking an edit for harmless would be a miss, and the opposite
costs only a compile.
"""

from __future__ import annotations

import ast
import hashlib
import os
import re
from functools import lru_cache
from pathlib import Path
from typing import FrozenSet, Iterable, Iterator, Sequence

import msgspec

from harness.errors import HarnessError
from harness.store.source import Module, Reached, find_module, import_places, uses

FUNCTION = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")
_PROSE = {".md", ".rst"}
_IMPORTERS = {"import_module", "__import__", "spec_from_file_location", "run_path", "exec"}


class Footprint(msgspec.Struct, frozen=True):
    #: Of the Python that was followed, and of any settings. Empty if that could not be read.
    digest: str = ""
    #: The files of that Python, relative to the project's root.
    modules: FrozenSet[str] = frozenset()
    #: The packages that it imports from anywhere else.
    imports: FrozenSet[str] = frozenset()
    #: The parts of its strings, any of which may name a file or a folder.
    words: FrozenSet[str] = frozenset()
    #: The "module:function" that it names.
    functions: FrozenSet[str] = frozenset()
    #: It may run any Python file.
    dynamic: bool = False

    def reads(self, changed: tuple[Path, ...], root: Path) -> list[Path]:
        """Those of the files whose change can matter in a way that the digest does not show."""
        return _reads(msgspec.structs.replace(self, digest=""), changed, root)

    def same(self, other: Footprint, changed: tuple[Path, ...], root: Path) -> bool:
        """Whether two versions of a project, which differ in those files, are alike to it."""
        if not self.digest or self.digest != other.digest:
            return False
        return not (self.reads(changed, root) or other.reads(changed, root))


@lru_cache(maxsize=256)
def _reads(footprint: Footprint, changed: tuple[Path, ...], root: Path) -> list[Path]:
    modules = {root / module for module in footprint.modules}
    folders = {module.parent for module in modules} - {root}

    def matters(path: Path) -> bool:
        names = {*Path(os.path.relpath(path, root)).parts, path.stem} - {".."}
        if path.suffix == ".py":
            named = path.name in footprint.words or bool(names & footprint.imports)
            return footprint.dynamic or (named and path not in modules)
        nearby = path.parent in folders or bool(names & footprint.imports)
        return bool(names & footprint.words) or (nearby and not is_prose(path))

    return list(filter(matters, changed))


def is_prose(path: Path) -> bool:
    """Such a file counts as read only where a string names it, or its folder."""
    return path.suffix in _PROSE


def footprint(
    root: Path, texts: Iterable[str], statements: Sequence[tuple[Module, ast.stmt]] = ()
) -> Footprint:
    """Follow some statements, and texts such as a model function's name and its parameters."""
    walk = _Walk(root)
    try:
        for text in texts:
            walk.read(text)
        for module, statement in statements:
            walk.reached.add(module, "")
            walk.reached.add_statement(module, statement)
        walk.finish()
    except HarnessError:
        return Footprint()
    return Footprint(
        walk.reached.digest,
        frozenset(path.relative_to(root).as_posix() for path in walk.reached.modules),
        frozenset(walk.imports),
        frozenset(walk.words),
        frozenset(walk.functions),
        walk.dynamic,
    )


def joined(parts: Sequence[Footprint], settings: object = None) -> Footprint:
    """One for them all, whose digest covers the text of some settings too."""
    digests = [part.digest for part in parts]

    def union(name: str) -> frozenset[str]:
        return frozenset().union(*(getattr(part, name) for part in parts))

    return Footprint(
        hashlib.sha256(ascii((digests, settings)).encode()).hexdigest()[:16] * all(digests),
        union("modules"),
        union("imports"),
        union("words"),
        union("functions"),
        any(part.dynamic for part in parts),
    )


def strings_in(value: object) -> Iterator[str]:
    """Those in a parameter's value, however nested."""
    if isinstance(value, (str, Path)):
        yield str(value)
    elif isinstance(value, (dict, list, tuple)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


class _Walk:
    """Adds to what names lead to: what imports do, registered definitions, and names in text."""

    def __init__(self, root: Path) -> None:
        self.root, self.reached = root, Reached(root)
        self.imports: set[str] = set()
        self.words: set[str] = set()
        self.functions: set[str] = set()
        self.dynamic = False
        self._find = lru_cache(maxsize=None)(find_module)

    def read(self, text: str) -> None:
        if len(text) > 200 or "\n" in text:
            return
        name, _, function = text.partition(":")
        if FUNCTION.fullmatch(text) and (module := self._find(self.root, name)):
            self.functions.add(text)
            self.reached.add(module, function.partition(".")[0])
        else:
            self.words.update(filter(None, text.split("/")))

    def finish(self) -> None:
        reached = self.reached
        modules = statements = 0
        while (modules, statements) != (len(reached.modules), len(reached.statements)):
            new_modules = list(reached.modules.values())[modules:]
            new_statements = list(reached.statements.items())[statements:]
            modules, statements = len(reached.modules), len(reached.statements)
            for module in new_modules:
                self._module(module)
            for statement, module in new_statements:
                self._statement(module, statement)

    def _module(self, module: Module) -> None:
        if parent := self._find(self.root, module.name.rpartition(".")[0]):
            self.reached.add(parent, "")
        named = [(name, each) for name, bound in module.bindings.items() for each in bound]
        for name, statement in [*named, *(("", effect) for effect in module.effects)]:
            if isinstance(statement, (ast.Import, ast.ImportFrom)):
                self._import(module, statement)
            elif self._registers(module, statement):
                self.reached.add(module, name)

    def _statement(self, module: Module, statement: ast.stmt) -> None:
        used = uses(statement)
        self.dynamic |= bool(_IMPORTERS & (used.names | used.attributes))
        if "globals" in used.names:
            self.reached.add(module, "*")
        for node in used.imports:
            self._import(module, node)
        for text in used.strings:
            self.read(text)

    def _import(self, module: Module, statement: ast.Import | ast.ImportFrom) -> None:
        for source, name in import_places(module, statement):
            package = source.partition(".")[0]
            if found := self._find(self.root, source):
                self.reached.add(found, "")
            elif found := self._find(module.path.parent, source):  # pytest puts it on the path.
                self.reached.add(found, name)
            elif package != "harness" and not self._is_ours(package):
                self.imports.add(package)

    def _registers(self, module: Module, statement: ast.stmt) -> bool:
        """One of the project's own decorators may put it where text finds it."""
        for decorator in getattr(statement, "decorator_list", ()):
            while isinstance(decorator, (ast.Call, ast.Attribute)):
                decorator = decorator.func if isinstance(decorator, ast.Call) else decorator.value
            name = getattr(decorator, "id", "")
            for binding in module.bindings.get(name, ()):
                if not isinstance(binding, (ast.Import, ast.ImportFrom)) or "register" in name:
                    return True
                places = import_places(module, binding, name)
                if any(self._is_ours(source.partition(".")[0]) for source, _ in places):
                    return True
        return False

    def _is_ours(self, package: str) -> bool:
        folders = (self.root / package, self.root / "src" / package)
        return bool(self._find(self.root, package)) or any(map(Path.is_dir, folders))
