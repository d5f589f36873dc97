"""The commands that rerun and accept a case, quoted for a POSIX shell."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Sequence

#: Where the user is to write a reason. `harness accept` refuses it.
PLACEHOLDER = "WHY THIS IS RIGHT"


def rerun(targets: Sequence[str], tests: Sequence[str], **options: str | bool) -> str:
    """`options` are those of `harness run`. One that is empty or false is left out."""
    # A test that compiles by itself has no target in its id, and none that can be asked for.
    given = [("target", name) for name in targets if any(name in test for test in tests)]
    words = ["harness", "run"]
    for name, value in [*given, *options.items(), ("full", True)]:
        flag = f"--{name.replace('_', '-')}"
        words += [flag] if value is True else _option(flag, value) if value else []
    return shlex.join([*words, *tests])


def accept_case(folder: Path, target: str, case: str, part: str) -> str:
    return _accept(folder, *_option("--target", target), *_option("--case", case), "--part", part)


def accept_finding(folder: Path, finding: str) -> str:
    return _accept(folder, "--finding", finding)


def _accept(folder: Path, *options: str) -> str:
    """The folder is relative where it can be, as a report is mailed and checkouts move."""
    folder, here = folder.resolve(), Path.cwd().resolve()
    path = str(folder.relative_to(here) if here in folder.parents else folder)
    path = f"./{path}" if path.startswith("-") else path
    return shlex.join(["harness", "accept", path, *options, "--reason", PLACEHOLDER])


def _option(name: str, value: str) -> list[str]:
    return [f"{name}={value}"] if value.startswith("-") else [name, value]
