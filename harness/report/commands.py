"""The commands that rerun and accept a case, quoted for a POSIX shell."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Iterable

from harness.store.records import TargetRecord

_REASON = ("--reason", "WHY THIS IS RIGHT")


def rerun(target: TargetRecord, tests: Iterable[str]) -> str:
    elsewhere = target.against and target.against != target.origin.baseline_set
    against = _option("--against", target.against) if elsewhere else []
    return shlex.join(
        ["harness", "run", *_option("--target", target.name), *against, "--full", *tests]
    )


def accept_case(folder: Path, target: str, case: str, part: str) -> str:
    return _accept(folder, *_option("--target", target), *_option("--case", case), "--part", part)


def accept_finding(folder: Path, finding: str) -> str:
    return _accept(folder, "--finding", finding)


def _accept(folder: Path, *options: str) -> str:
    """The folder is relative where it can be, as a report is mailed and checkouts move."""
    folder, here = folder.resolve(), Path.cwd().resolve()
    path = str(folder.relative_to(here) if here in folder.parents else folder)
    path = f"./{path}" if path.startswith("-") else path
    return shlex.join(["harness", "accept", path, *options, *_REASON])


def _option(name: str, value: str) -> list[str]:
    return [f"{name}={value}"] if value.startswith("-") else [name, value]
