"""Joins the page's ES modules into one script, each in a scope of its own.

A browser will not import modules from file://, and one inline script needs only one hash in the
content security policy. Modules may use `import { a, b } from './path.js';`, and `export` before
a `const`, `function` or `class`.
"""

from __future__ import annotations

import re
from pathlib import Path

_IMPORT = re.compile(r"^import \{([\w$,\s]+)\} from '(\.[^']+)';\n", re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:const|class|function|async function) ([\w$]+))", re.MULTILINE)


def bundle(entry: Path) -> str:
    """The script that runs `entry`, after the modules that it imports.

    Raises `ValueError` for an import cycle, or an imported name that is not exported.
    """
    exports: dict[Path, list[str]] = {}
    scripts: list[str] = []

    def add(path: Path, importers: tuple[Path, ...]) -> None:
        if path in importers:
            raise ValueError(f"import cycle: {' -> '.join(p.name for p in (*importers, path))}")

        def bind(statement: re.Match[str]) -> str:
            names, source = re.findall(r"[\w$]+", statement[1]), path.parent / statement[2]
            source = source.resolve()
            if source not in exports:
                add(source, (*importers, path))
            for name in names:
                if name not in exports[source]:
                    raise ValueError(f"{path.name} imports {name}, which {source.name} lacks")
            return f"const {{ {', '.join(names)} }} = module{list(exports).index(source)};\n"

        text = _IMPORT.sub(bind, path.read_text("utf-8"))
        exports[path] = [name for _, name in _EXPORT.findall(text)]
        body = _EXPORT.sub(r"\1", text) + f"return {{ {', '.join(exports[path])} }};"
        scripts.append(f"const module{len(scripts)} = (() => {{ // {path.name}\n{body}\n}})();\n")

    add(entry.resolve(), ())
    return "".join(scripts)
